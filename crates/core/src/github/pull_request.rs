//! The state of a pull request, as one poll of the GraphQL API reports it.

use serde::Deserialize;
use tickoff_util::text::truncate_line;

use super::checks::{CHECKS_FRAGMENT, Check, Commit, format_checks_query};
use super::discussion::{DISCUSSION_VERSION_FIELDS, DiscussionVersion, Feedback};
use super::graphql::{Connection, format_repository_query};

pub(super) const MAX_URL_CHARACTERS: usize = 300;

const FIELDS: &str = "
  number url state isDraft mergeable headRefName headRefOid baseRefName mergeCommit { oid }
  commits(last: 1) {
    nodes { commit { oid statusCheckRollup { contexts(first: 100) { ...checks } } } }
  }";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullRequest {
    pub number: u32,
    pub url: String,
    pub state: PullRequestState,
    pub is_draft: bool,
    pub head_branch: String,
    pub head_commit: String,
    pub base_branch: String,
    /// The base branch's tip after the merge, whatever its method.
    pub merge_commit: Option<String>,
    /// It is also `false` until GitHub has tried the merge.
    pub has_conflicts: bool,
    /// The latest run of each check on `head_commit`.
    pub checks: Vec<Check>,
    /// Oldest first. It is empty unless the pull request is open.
    pub feedback: Vec<Feedback>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum PullRequestState {
    #[default]
    Open,
    /// Closed without a merge.
    Closed,
    Merged,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequestNode {
    pub number: u32,
    url: String,
    pub state: PullRequestState,
    is_draft: bool,
    mergeable: String,
    head_ref_name: String,
    head_ref_oid: String,
    base_ref_name: String,
    merge_commit: Option<Commit>,
    commits: Connection<PullRequestCommit>,
    #[serde(flatten)]
    pub discussion_version: DiscussionVersion,
}

#[derive(Deserialize)]
struct PullRequestCommit {
    commit: Commit,
}

/// The result of [`PullRequestNode::format_next_checks_query`].
#[derive(Deserialize)]
pub struct ChecksPage {
    object: Option<Commit>,
}

/// Returns the query for the pull requests with these `numbers`, as the fields of `repository`.
pub fn format_pull_requests_query(numbers: &[u32]) -> String {
    let format_field =
        |number| format!("p{number}: pullRequest(number: {number}) {{ ...state }}\n");
    let fields: String = numbers.iter().map(format_field).collect();
    let query = format_repository_query("", &fields);
    format!(
        "{query}\nfragment state on PullRequest {{{FIELDS}{DISCUSSION_VERSION_FIELDS}\n}}{CHECKS_FRAGMENT}"
    )
}

impl PullRequestNode {
    /// Returns `None` if the head has no further page of checks.
    pub fn format_next_checks_query(&self) -> Option<String> {
        format_checks_query(self.find_head()?)
    }

    pub fn append_checks(&mut self, page: ChecksPage) {
        if let Some(Some(node)) = self.commits.nodes.last_mut() {
            node.commit.append_checks(page.object);
        }
    }

    pub fn into_pull_request(self, feedback: Vec<Feedback>) -> PullRequest {
        PullRequest {
            checks: self.find_head().map(Commit::list_checks).unwrap_or_default(),
            number: self.number,
            url: truncate_line(&self.url, MAX_URL_CHARACTERS),
            state: self.state,
            is_draft: self.is_draft,
            head_branch: self.head_ref_name,
            head_commit: self.head_ref_oid,
            base_branch: self.base_ref_name,
            merge_commit: self.merge_commit.map(|commit| commit.oid),
            has_conflicts: self.mergeable == "CONFLICTING",
            feedback,
        }
    }

    /// Compares the ids, so that the checks of an older commit are never attributed to the head.
    fn find_head(&self) -> Option<&Commit> {
        let commit = &self.commits.iter().next_back()?.commit;
        (commit.oid == self.head_ref_oid).then_some(commit)
    }
}
