//! What an attempt left in a task's working directory.

use super::concern::Concern;

/// The state of a task's working directory after an attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChangeSummary {
    pub has_changes: bool,
    pub has_ticked_own_task: bool,
    /// Set if the work no longer exists, regardless of what the agent reported.
    pub loss: Option<WorkLoss>,
    /// The agent is asked about each kind of concern once.
    pub concerns: Vec<Concern>,
    /// The reason why the work cannot be committed and must stay in its directory.
    pub uncommittable_reason: Option<String>,
    /// The secrets that prevented files from being transferred from the agent's host.
    pub withheld_secrets: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkLoss {
    /// The working directory was deleted while the agent was running.
    DirectoryDeleted,
    /// The worker that had the files was lost, for the given reason.
    WorkerLost(String),
}
