//! A commit that is ready to land, and the result of updating the branch to it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tickoff_core::plan::StatusUpdate;
use tickoff_sys::git::{Oid, Repo};

/// A commit that may land when it has passed its checks. It is stored in the intent record.
#[derive(Clone, Deserialize, Serialize)]
pub struct Candidate {
    pub commit: Oid,
    /// The commit that the branch must be at. For a batch, it is the parent of the first commit.
    pub parent: Oid,
    /// The refs of its saved work, which are deleted when it has landed.
    #[serde(rename = "references")]
    pub saved_work_refs: Vec<String>,
    #[serde(rename = "ticks")]
    pub status_updates: Vec<StatusUpdate>,
    /// Whether `commit` contains the plan, and therefore `status_updates`.
    pub plan_is_tracked: bool,
}

impl Candidate {
    /// Returns a candidate that lands `self` and then `next` in one ref update.
    pub fn append_candidate(mut self, next: &Self) -> Self {
        self.saved_work_refs.extend_from_slice(&next.saved_work_refs);
        self.status_updates.extend_from_slice(&next.status_updates);
        Self { commit: next.commit.clone(), ..self }
    }

    /// Returns whether the target branch of `repo` contains the commit.
    pub async fn has_landed(&self, repo: &Repo) -> Result<bool> {
        repo.git.is_ancestor(&self.commit, &repo.branch_ref).await
    }
}

#[derive(Debug, PartialEq)]
pub enum RefUpdateResult {
    Updated,
    /// The commit must be created again, because the branch is no longer at its parent or because
    /// `git gc` has deleted its objects.
    TipChanged,
    /// The user's checkout cannot be updated, for the given reason.
    Refused(String),
}
