//! One task of a plan, and the items that resemble tasks but are not run.

use std::fmt;

use serde::{Deserialize, Serialize};
use tickoff_util::text::truncate_line;

use super::key::TaskKey;

#[derive(Clone, Debug, Default)]
pub struct Task {
    /// The position in [`super::Plan::tasks`]. Assigned by [`super::Plan::new`], like `key`.
    pub index: usize,
    pub key: TaskKey,
    /// The id that the plan gives the task, or else its one-based position.
    pub id: String,
    /// The first line of the task, without its status.
    pub title: String,
    /// The one-based line number in a plan that is one file, or else 0.
    pub line: usize,
    /// The file name or URL of a task that has no `line`.
    pub location: String,
    /// Among ready tasks, the lowest value starts first.
    pub priority: u32,
    pub is_done: bool,
    /// Whether the task counts as done because its tracker has withdrawn it.
    pub is_cancelled: bool,
    /// Whether no agent runs the task, because a person must do it or it has an `exclusion`.
    pub is_manual: bool,
    pub exclusion: Option<Exclusion>,
    /// Whether the task may run concurrently with the adjacent parallel tasks of its phase.
    pub is_parallel: bool,
    pub phase: Phase,
}

impl Task {
    /// Returns whether the plan assigns the task to a person.
    pub fn is_for_person(&self) -> bool {
        self.is_manual && self.exclusion.is_none()
    }

    /// Returns whether the task stays open until the user changes it in its tracker.
    pub fn is_unrunnable(&self) -> bool {
        matches!(self.exclusion, Some(Exclusion::Reason(_)))
    }

    /// Returns where the user finds the task, for a message.
    pub fn format_location(&self) -> String {
        match (self.line, &*self.location) {
            (0, "") => self.id.clone(),
            (0, location) => truncate_line(location, usize::MAX),
            (line, _) => format!("line {line}"),
        }
    }
}

/// Why an open task of a tracker is not run. It blocks only the tasks that depend on it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exclusion {
    /// A clause such as `its status is "deferred"`.
    Reason(String),
    /// The task has open children, and is completed with the last of them.
    Parent,
}

impl fmt::Display for Exclusion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Reason(reason) => write!(formatter, "not run: {reason}"),
            Self::Parent => formatter.write_str("done with its last subtask"),
        }
    }
}

/// Identifies a group of sibling tasks. The source chooses the numbers, which are only compared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Phase {
    pub section: Option<usize>,
    pub parent: Option<usize>,
}

/// An item that resembles a task and is not run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IgnoredItem {
    pub line: usize,
    #[serde(rename = "why")]
    pub reason: String,
    pub kind: IgnoredKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IgnoredKind {
    /// The plan itself says that the item is done, is not required, or is not work.
    Excluded,
    /// Requested work that has no status to update, so the plan can never be finished.
    OpenWork,
}

impl IgnoredKind {
    pub fn new(is_open_work: bool) -> Self {
        if is_open_work { Self::OpenWork } else { Self::Excluded }
    }
}
