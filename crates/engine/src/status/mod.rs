//! Shows and controls a project's runs from another process, by reading their journals.

mod actions;
mod attention;
mod change_cache;
mod commit_history;
pub mod controller;
pub mod diff;
mod history;
mod landing_counts;
mod project_state;
mod report;
mod report_builder;
pub mod run_state;
mod task_changes;
mod task_details;
mod task_list_builder;
#[cfg(test)]
mod tests;
pub mod transcript;
mod wait_reasons;

pub use self::actions::list_task_actions;
pub use self::history::RunHistory;
pub use self::landing_counts::LandingCounts;
pub use self::project_state::ProjectState;
pub use self::report::{
    CostBreakdown, RunAction, RunPhase, StatusReport, TaskStatus, TaskView, UsageSummary,
};
pub use self::task_changes::{FileStat, NewDependency, TaskChanges};
pub use self::task_details::{
    AttentionKind, CheckFailure, FailedTest, PendingCommit, PullRequestLink, TaskAction,
    UndoAttempt, UndoRecord,
};
