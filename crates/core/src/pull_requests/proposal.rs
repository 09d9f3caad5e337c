//! What a task's pull request proposes, and what it is based on.

use crate::plan::TaskKey;

/// A task's pending work.
#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub id: String,
    /// The task's text in the plan.
    pub text: String,
    pub commit: String,
    /// Changes only when an agent has run.
    pub original_commit: String,
    /// The message of `commit`.
    pub message: String,
    pub summaries: Vec<String>,
    pub evidence: Option<String>,
    /// The tasks whose pending work this work builds on.
    pub parents: Vec<TaskKey>,
    /// Whether a runner has claimed the task.
    pub is_running: bool,
    /// Whether the task has to run again, for a revision or a rebase.
    pub is_outdated: bool,
}

impl Proposal {
    pub(super) fn is_settled(&self) -> bool {
        !self.is_running && !self.is_outdated
    }
}

/// What a pull request is stacked on.
#[derive(Clone, Debug, PartialEq)]
pub struct Base {
    /// The branch of the first unmerged parent, or else the target branch.
    pub branch: String,
    /// The heads of the unmerged parents.
    pub parent_heads: Vec<String>,
    pub parent_numbers: Vec<u32>,
    /// `parent_heads`, or the target branch's tip if there are none.
    pub heads: Vec<String>,
}
