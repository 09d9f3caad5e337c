//! The changes that tickoff makes to a task's status, and the classification of an agent's edit.

use serde::{Deserialize, Serialize};

use super::key::TaskKey;
use super::task::Task;
use super::task_list::Plan;

/// The status change that one commit makes to one task. It is stored in the landing intent.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct StatusUpdate {
    pub task: TaskKey,
    pub notes: Vec<String>,
    /// The summaries for the commit message. They are not written to the plan.
    #[serde(default)]
    pub summaries: Vec<String>,
    /// Whether the update reopens the task and removes `notes`, instead of completing it.
    #[serde(rename = "is_undone")]
    pub is_undo: bool,
}

impl StatusUpdate {
    /// Returns whether `task` does not have the status that this update sets.
    pub fn is_pending(&self, task: &Task) -> bool {
        self.to_change().is_pending(task)
    }

    pub fn to_change(&self) -> StatusChange<'_> {
        let notes = &self.notes;
        if self.is_undo { StatusChange::Reopen { notes } } else { StatusChange::Complete { notes } }
    }
}

#[derive(Clone, Copy)]
pub enum StatusChange<'a> {
    /// Marks an open task as done, and adds `notes`.
    Complete { notes: &'a [String] },
    /// Marks a done task and all its steps as open, and removes `notes`.
    Reopen { notes: &'a [String] },
    /// Removes the ticks that a done task has gained since the given version of the plan.
    RevertTo(&'a Plan),
}

impl StatusChange<'_> {
    /// Returns whether `task` has the status to which this change applies.
    pub fn is_pending(self, task: &Task) -> bool {
        match self {
            Self::Complete { .. } => !task.is_done,
            Self::Reopen { .. } | Self::RevertTo(_) => task.is_done,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum TaskSelector<'a> {
    /// The task's key in this process.
    Key(&'a TaskKey),
    /// The result of [`Plan::compute_canonical_key`], which is valid in any process.
    CanonicalKey(&'a TaskKey),
}

impl TaskSelector<'_> {
    pub fn find_task(self, plan: &Plan) -> Option<&Task> {
        match self {
            Self::Key(key) => plan.get_task(key),
            Self::CanonicalKey(key) => plan.find_by_canonical_key(key),
        }
    }
}

/// How an agent changed the copy of the plan in its working directory.
#[derive(Debug, PartialEq)]
pub struct PlanEdit {
    pub kind: PlanEditKind,
    pub has_ticked_own_task: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlanEditKind {
    /// The only changes are ticks of the agent's own task.
    OwnTicksOnly,
    OtherTasksTicked,
    ContentChanged,
}
