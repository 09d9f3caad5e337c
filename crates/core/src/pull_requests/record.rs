//! What tickoff stores about pull requests. A write to GitHub is recorded before it is made, so that
//! the next run can complete it without repeating it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::plan::TaskKey;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct PullRequestRecord {
    /// The first pending commit. It survives a rewording of the task and a replacement.
    pub id: String,
    /// The head branch. No other pull request ever uses it, so it identifies a lost `number`.
    pub branch: String,
    pub number: Option<u32>,
    /// The pull request that this one replaces.
    pub replaced_number: Option<u32>,
    /// The last known state of `branch`. After a replacement it is that of the previous branch.
    pub publication: Option<Publication>,
    /// A push that may or may not have succeeded.
    pub unconfirmed_publication: Option<Publication>,
    /// The heads of `branch` that tickoff's pushes have replaced. A rebase does not descend from them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub replaced_heads: BTreeSet<String>,
    pub conflict: Option<Conflict>,
    /// Whether the work has reached the target branch.
    pub is_in_target: bool,
    /// Whether the pull request was seen closed while its base branch existed.
    pub is_rejected: bool,
    /// The digest of the title and the body that tickoff wrote last.
    pub description_digest: String,
    /// The ids of the feedback, the failures and the notices that need no further action.
    pub handled_ids: BTreeSet<String>,
    pub revision_count: usize,
    /// The number of revisions for failed checks and conflicts since the last one for a review.
    pub repair_count: usize,
    pub unsent_revision: Option<Message>,
    pub unsent_comment: Option<Message>,
}

impl PullRequestRecord {
    pub fn new(key: &TaskKey, commit: &str) -> Self {
        Self { id: commit.into(), branch: format!("tickoff/{key}-{commit:.7}"), ..Self::default() }
    }

    /// Returns the record of a new pull request for the task `key`, with the same commits.
    pub fn to_replacement(&self, key: &TaskKey) -> Self {
        Self {
            branch: format!("tickoff/{key}-after-{}", self.number.unwrap_or_default()),
            id: self.id.clone(),
            replaced_number: self.number,
            publication: self.publication.clone(),
            ..Self::default()
        }
    }

    /// Returns the commit that a push has to preserve, given that `branch` is at `remote_head`.
    pub fn get_kept_head<'a>(&'a self, remote_head: Option<&'a String>) -> Option<&'a String> {
        match &self.publication {
            Some(publication) => publication.has_outside_commits.then_some(&publication.head),
            None => remote_head,
        }
    }

    pub fn resolve_push(&mut self, has_succeeded: bool) {
        if let Some(publication) = self.unconfirmed_publication.take().filter(|_| has_succeeded) {
            self.publication = Some(publication);
            self.conflict = None;
        }
    }

    /// Queues `comment`, unless one with its id has been queued before.
    pub fn add_notice(&mut self, comment: Message) {
        if self.handled_ids.insert(comment.id.clone()) {
            self.unsent_comment = Some(comment);
        }
    }
}

/// A version of a head branch.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Publication {
    pub head: String,
    /// The commit from which `head` differs by the task's work only.
    pub base: String,
    /// The heads of the parents' branches that `base` contains.
    pub parent_heads: Vec<String>,
    /// The pending commit whose changes `head` has.
    pub pending_commit: String,
    /// Differs from that of the pending work if an agent has run since.
    pub original_commit: String,
    /// Whether `head` has commits that tickoff did not push. The branch is then never rewritten.
    pub has_outside_commits: bool,
}

/// A failed attempt to apply `pending_commit` to a base that consists of `base_heads`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Conflict {
    pub pending_commit: String,
    pub base_heads: Vec<String>,
}

/// Text for an agent or a comment. Its receiver ignores a second message with the same `id`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Message {
    pub id: String,
    pub text: String,
}
