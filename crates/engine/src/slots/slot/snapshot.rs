//! The result of reading an agent's work from a slot. Workers send it to their coordinator.

use serde::{Deserialize, Serialize};
use tickoff_core::outcome::Concern;
use tickoff_sys::git::Oid;

use crate::slots::saved_work::SavedWork;

#[derive(Deserialize, Serialize)]
pub enum SnapshotOutcome {
    #[serde(rename = "Taken")]
    Captured(Box<TreeSnapshot>),
    /// The work cannot be committed, so it stays in the slot.
    #[serde(rename = "Stranded")]
    Uncommittable {
        reason: String,
        /// Whether the agent can remove the cause.
        is_repairable: bool,
    },
    /// The slot's files were deleted. Holds the lines for `TaskProgress::saved_commits`.
    #[serde(rename = "Lost")]
    Deleted(Vec<String>),
}

#[derive(Default, Deserialize, Serialize)]
pub struct TreeSnapshot {
    pub tree: Oid,
    /// Whether `tree` differs from the base of the work.
    #[serde(rename = "changed")]
    pub has_changes: bool,
    /// The files of the plan that the agent changed. `tree` has the original plan.
    pub edited_plan_files: Vec<EditedPlanFile>,
    pub plan_was_moved: bool,
    /// A merge was in progress or had a conflict, so `tree` may contain conflict markers.
    #[serde(rename = "merging")]
    pub is_merging: bool,
    /// Possible mistakes to report to the agent.
    pub concerns: Vec<Concern>,
    /// Messages for the user.
    pub warnings: Vec<String>,
    pub(super) ignored_files: Vec<String>,
    pub(super) saved_commits: Vec<String>,
    /// A commit from which all of the agent's commits are reachable. A worker does not send it.
    #[serde(skip)]
    pub(super) agent_head: Option<Oid>,
}

#[derive(Deserialize, Serialize)]
pub struct EditedPlanFile {
    /// Relative to the repository root.
    pub path: String,
    /// Empty if the file was deleted.
    pub content: Vec<u8>,
}

impl TreeSnapshot {
    pub fn apply_to(&self, work: &mut SavedWork) {
        work.tree.clone_from(&self.tree);
        work.agent_head.clone_from(&self.agent_head);
        work.progress.has_conflicted |= self.is_merging;
        work.progress.ignored_files.clone_from(&self.ignored_files);
        for line in &self.saved_commits {
            if !work.progress.saved_commits.contains(line) {
                work.progress.saved_commits.push(line.clone());
            }
        }
    }

    /// Returns whether the agent has left anything that a later attempt needs.
    pub fn has_work(&self) -> bool {
        self.has_changes || self.agent_head.is_some() || !self.ignored_files.is_empty()
    }
}
