//! The parts of a `TaskView` that a user needs to review the task. Pure.

use std::path::PathBuf;

use serde::Serialize;
use tickoff_core::plan::TaskKey;
use tickoff_core::testing::TestCase;

/// Why a task is listed first in a report. The variants are in the order of their sections.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionKind {
    Question,
    Failure,
    Approval,
    Manual,
    /// The task has landed, and changes existing tests.
    ChangedTests,
    /// The task has landed, and no test is known to fail without it.
    Unproved,
}

impl AttentionKind {
    pub fn get_heading(self) -> &'static str {
        match self {
            Self::Question => "Questions",
            Self::Failure => "Failures",
            Self::Approval => "Awaiting approval",
            Self::Manual => "Manual tasks",
            Self::ChangedTests => "Changed tests",
            Self::Unproved => "Unproved work",
        }
    }
}

/// Something that the user can do with one task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskAction {
    /// `tickoff say`, for a task that has asked a question.
    Answer,
    Say,
    Retry,
    Skip,
    Tick,
    Approve,
    Revise,
    Undo,
    Diff,
    Log,
}

impl TaskAction {
    pub fn get_label(self) -> &'static str {
        match self {
            Self::Answer => "Answer",
            Self::Say => "Send",
            Self::Retry => "Retry",
            Self::Skip => "Skip",
            Self::Tick => "Tick",
            Self::Approve => "Approve",
            Self::Revise => "Revise",
            Self::Undo => "Undo",
            Self::Diff => "Diff",
            Self::Log => "Log",
        }
    }
}

/// The commits of a task that has been reverted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UndoRecord {
    /// The task's last commit. `None` if the journal of its landing has been deleted.
    pub commit: Option<String>,
    pub revert_commit: String,
}

/// An undo that has not landed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum UndoAttempt {
    Running { activity: String },
    Failed { reason: String, has_conflict: bool },
}

/// A task's checked commit that has not landed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PendingCommit {
    pub commit: String,
    pub is_approved: bool,
    /// Why an earlier approval does not cover `commit`, as a sentence.
    pub reapproval_reason: Option<String>,
    /// Whether the merge of a pull request replaces the approval.
    pub is_pull_request: bool,
    /// The pending tasks whose work the commit builds on.
    pub parents: Vec<TaskKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PullRequestLink {
    pub number: u64,
    pub url: String,
}

/// The last failed check of a task that has not landed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CheckFailure {
    /// The first failing tests. Empty if the check has no per-test results.
    pub tests: Vec<FailedTest>,
    /// The number of failing tests, including those that `tests` omits.
    pub test_count: usize,
    /// The file with the check's full output, unless it has printed nothing.
    #[serde(rename = "log")]
    pub log_path: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FailedTest {
    pub name: String,
    /// `path:line`, relative to the project root.
    pub location: Option<String>,
    pub message: String,
}

impl From<&TestCase> for FailedTest {
    fn from(case: &TestCase) -> Self {
        Self {
            name: case.id.to_string(),
            location: case.location.clone(),
            message: case.message.clone(),
        }
    }
}
