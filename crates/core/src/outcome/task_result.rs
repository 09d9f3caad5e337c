//! The final result of a task in one run.

use serde::{Deserialize, Serialize};

use super::landing_details::LandingDetails;

/// The result of a task in one run.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum TaskResult {
    Landed {
        commit: Option<String>,
        #[serde(flatten)]
        details: LandingDetails,
    },
    Open {
        cause: IncompleteReason,
        #[serde(rename = "why")]
        reason: String,
    },
}

impl TaskResult {
    /// Returns the result of work about which only `commit` is known.
    pub fn from_commit(commit: Option<String>) -> Self {
        Self::Landed { commit, details: LandingDetails::default() }
    }
}

/// The reason why a task is still open.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IncompleteReason {
    /// The task needs the user: the agent reported a question or a blocker, or no repair remains.
    Blocked,
    /// Newer work has conflicted with every repair of the task. This is no fault of its agent.
    MergeConflict,
    /// The task has used all its retries.
    Failed,
    TimedOut,
    /// The work is complete, but it conflicts with the state of the user's checkout.
    #[serde(rename = "in_the_way")]
    CheckoutConflict,
    /// The work is complete, and includes a test that fails until a later task is done.
    Red,
    /// The work is complete and checked, and lands when the user has approved it.
    Pending,
    /// The task runs again after another task has landed.
    Deferred,
    /// The agent is blocked, possibly only because the task started ahead of file order. The reason
    /// is reported, and the task runs again in file order.
    DeferredBlocked,
    /// The task must be done by a person.
    Manual,
    /// The user skipped the task.
    Skipped,
    /// The user deleted or ticked the task while it was running.
    Removed,
    Interrupted,
    /// The task exceeded the budget for one task.
    #[serde(rename = "too_costly")]
    TaskBudgetExceeded,
    /// The run exceeded one of its budgets, so no other task starts.
    #[serde(rename = "out_of_budget")]
    RunBudgetExceeded,
    /// An error occurred that would affect every task, so no other task starts.
    Halted,
}

impl IncompleteReason {
    /// Returns the status word that the console and the reports show.
    pub fn get_status_label(self) -> &'static str {
        match self {
            Self::Blocked | Self::MergeConflict => "blocked",
            Self::Failed => "failed",
            Self::TimedOut => "timeout",
            Self::CheckoutConflict => "waiting",
            Self::Red => "held",
            Self::Pending => "pending",
            Self::Deferred | Self::DeferredBlocked => "deferred",
            Self::Skipped => "skipped",
            Self::Manual => "manual",
            Self::Removed => "dropped",
            Self::Interrupted => "stopped",
            Self::TaskBudgetExceeded | Self::RunBudgetExceeded => "budget",
            Self::Halted => "error",
        }
    }

    /// Returns whether the reason depends on the task alone, so that a peer runner would get the
    /// same result.
    pub fn is_task_specific(self) -> bool {
        !matches!(
            self,
            Self::Interrupted
                | Self::RunBudgetExceeded
                | Self::Halted
                | Self::Red
                | Self::Pending
                | Self::Deferred
                | Self::DeferredBlocked
                | Self::Skipped
        )
    }
}
