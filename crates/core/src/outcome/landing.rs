//! The result of landing a task, and the reasons for which work is returned to its agent.

use serde::{Deserialize, Serialize};
use tickoff_util::command_output::CommandOutput;
use tickoff_util::text::format_list;

use super::evidence::Evidence;
use super::task_result::IncompleteReason;
use crate::test_review::{TestChanges, TestReviewRequest};
use crate::testing::{MissingProof, TestFailures};

/// The result of one attempt to land a task.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum LandingResult {
    /// `commit` is `None` in an in-place run.
    Landed {
        commit: Option<String>,
        evidence: Evidence,
        /// Whether the project's checks have passed on the work, and not only the task's own.
        has_passed_project_checks: bool,
    },
    #[serde(rename = "SentBack")]
    Rejected(Rejection),
    /// The work meets every requirement except the review.
    AwaitsReview,
    /// The work has passed its checks, and changes existing tests in a way that has no verdict yet.
    #[serde(skip)]
    AwaitsTestReview(Box<TestReviewRequest>),
    /// The work has started on the commit of a task that has left the queue, and has to follow it.
    AwaitsBaseTask,
    /// The work meets every requirement except the user's approval, and is stored as `commit`.
    Pending {
        commit: String,
        /// Whether the user has approved it, so that it waits only for its parents.
        is_approved: bool,
    },
    Stopped(IncompleteReason, String),
}

impl LandingResult {
    pub const INTERRUPTED: Self = Self::Stopped(IncompleteReason::Interrupted, String::new());

    /// Returns whether the work has been rebased onto a commit of the branch. The merge queue
    /// reports a problem with the work only after everything ahead of it has landed.
    pub fn is_on_landed_base(&self) -> bool {
        !matches!(
            self,
            Self::Rejected(Rejection::TaskEdited { .. }) | Self::AwaitsBaseTask | Self::Stopped(..)
        )
    }
}

/// A reason not to land the work that the agent can fix.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Rejection {
    Check {
        command: String,
        output: CommandOutput,
        #[serde(default, skip_serializing_if = "TestFailures::is_empty")]
        tests: Box<TestFailures>,
        /// Whether `command` is a lint, format or type command that has joined the check.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_gate: bool,
    },
    Hook {
        output: CommandOutput,
    },
    /// The work conflicts with commits that its agent has not seen.
    Conflict {
        files: Vec<String>,
        details: String,
    },
    /// The work still has conflict markers, or a path that differs from another only in case.
    UnresolvedConflict {
        files: Vec<String>,
        details: String,
    },
    /// The change has content that must not land. Each finding includes its hint.
    Guard {
        findings: Vec<String>,
    },
    /// `--require-tests` applies, and no test is known to fail without the change.
    Unproved(MissingProof),
    Review {
        findings: String,
    },
    /// A reviewer has refused the changes to existing tests that `findings` describe.
    TestChanges {
        findings: Vec<String>,
        /// The reviewer's message.
        review: String,
    },
    /// The user edited the task after the agent received it. `text` is the new text.
    #[serde(rename = "Reworded")]
    TaskEdited {
        text: String,
    },
}

impl Rejection {
    /// Returns the rejection of `changes` by a reviewer whose message is `review`.
    pub fn from_refusal(changes: &TestChanges, review: &str) -> Self {
        Self::TestChanges { findings: changes.format_findings(), review: review.to_owned() }
    }

    /// Returns `headline` with a line for each of the first failing tests and errors of a check.
    pub fn add_test_details(&self, headline: &str) -> String {
        match self {
            Self::Check { tests, .. } => tests.format_with_headline(headline),
            _ => headline.to_owned(),
        }
    }

    pub fn format_headline(&self) -> String {
        match self {
            Self::Check { command, output, is_gate: true, .. } => {
                format!("the gate `{command}` failed ({})", output.status)
            }
            Self::Check { output, .. } => format!("the check failed ({})", output.status),
            Self::Hook { .. } => "a commit hook rejected the commit".to_owned(),
            Self::Conflict { files, .. } | Self::UnresolvedConflict { files, .. } => {
                format!("merge conflict in {}", format_list(files))
            }
            Self::Guard { findings } => format_list(findings),
            Self::Unproved(missing_proof) => {
                format!("a test is required, but {}", missing_proof.format_reason())
            }
            Self::Review { .. } => "the reviewer asks for changes".to_owned(),
            Self::TestChanges { findings, .. } => {
                format!("the reviewer refuses the test changes: {}", format_list(findings))
            }
            Self::TaskEdited { .. } => "the task was edited while the agent was running".to_owned(),
        }
    }
}
