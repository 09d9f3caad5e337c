//! The decisions about the pull request of `--pr`. A marker in its body records its plan's state.

use super::marker::{append_marker, find_marker};
use super::pull_request::PullRequestState;
use super::rest::PullRequestSummary;

const FINISHED_MARKER: &str = "report finished";
const UNFINISHED_MARKER: &str = "report unfinished";

pub struct BranchReport {
    pub markdown: String,
    pub is_finished: bool,
    /// The issues that the merge is to close.
    pub closed_issue_ids: Vec<String>,
}

impl BranchReport {
    pub fn format_body(&self) -> String {
        let marker = if self.is_finished { FINISHED_MARKER } else { UNFINISHED_MARKER };
        append_marker(&self.markdown, marker)
    }

    /// A draft whose plan had already finished was converted by a person, and stays a draft.
    pub fn should_mark_ready(&self, open: &PullRequestSummary) -> bool {
        self.is_finished && open.is_draft && find_marker(&open.body) != Some(FINISHED_MARKER)
    }
}

impl PullRequestSummary {
    /// Returns whether `--pr` has opened this pull request, and it has not been merged.
    pub fn is_unmerged_report(&self) -> bool {
        self.state != PullRequestState::Merged
            && matches!(find_marker(&self.body), Some(FINISHED_MARKER | UNFINISHED_MARKER))
    }

    /// Returns the message for a branch at `commit` that needs no other pull request, because this
    /// one was merged or closed with that commit.
    pub fn describe_final_state(&self, commit: &str) -> Option<String> {
        let state = match self.state {
            PullRequestState::Open => return None,
            PullRequestState::Closed => "closed",
            PullRequestState::Merged => "merged",
        };
        (self.head_commit == commit).then(|| {
            format!("the pull request was {state}, and nothing has landed since\n{}", self.url)
        })
    }
}
