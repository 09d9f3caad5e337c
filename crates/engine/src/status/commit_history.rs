//! Orders the landings and reverts of one task across runs. Pure.

use jiff::Timestamp;
use tickoff_core::outcome::{LandingDetails, TaskResult};

use super::report::{TaskStatus, TaskView};
use super::run_state::{BranchUpdate, TaskRunState};
use super::task_details::UndoRecord;

#[derive(Default)]
pub(super) struct CommitHistory<'a> {
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    at: Timestamp,
    commit: &'a String,
    /// `None` for a revert.
    details: Option<&'a LandingDetails>,
}

impl<'a> CommitHistory<'a> {
    pub fn add_run(&mut self, task: &'a TaskRunState) {
        self.entries.extend(task.branch_updates.iter().map(|(at, update)| match update {
            BranchUpdate::Landed { commit, details } => {
                Entry { at: *at, commit, details: Some(details) }
            }
            BranchUpdate::Reverted { commit } => Entry { at: *at, commit, details: None },
        }));
        if let (Some(at), Some(TaskResult::Landed { commit: Some(commit), details })) =
            (task.ended_at, &task.result)
        {
            self.entries.push(Entry { at, commit, details: Some(details) });
        }
    }

    /// Sets the commits of `view`, whose state must be final.
    pub fn apply_to(&mut self, view: &mut TaskView) {
        // An undo is a run of its own, which can overlap the run that lands the task again.
        self.entries.sort_by_key(|entry| entry.at);
        // Each live runner repeats the event of a revert.
        self.entries.dedup_by_key(|entry| entry.commit);
        let (revert, entries) = match self.entries.split_last() {
            Some((last, earlier))
                if last.details.is_none() && view.state == TaskStatus::Skipped =>
            {
                (Some(last), earlier)
            }
            _ => (None, &self.entries[..]),
        };
        let landings = entries.rsplit(|entry| entry.details.is_none()).next().unwrap_or_default();
        view.commits = landings.iter().map(|entry| entry.commit.clone()).collect();
        view.undone = revert.map(|revert| UndoRecord {
            commit: view.commits.last().cloned(),
            revert_commit: revert.commit.clone(),
        });
        if view.state == TaskStatus::Landed && landings.len() > 1 {
            merge_details(&mut view.details, landings.iter().filter_map(|entry| entry.details));
        }
    }
}

/// Gives `details`, which are those of the last commit, the summaries and the changed tests of all
/// `landings`. Its evidence stays that of the last commit.
fn merge_details<'a>(
    details: &mut LandingDetails,
    landings: impl Iterator<Item = &'a LandingDetails>,
) {
    let mut summaries = Vec::new();
    let changed_tests = &mut details.evidence.changed_tests;
    for landing in landings {
        summaries.extend(landing.summary.as_deref());
        changed_tests.extend_from_slice(&landing.evidence.changed_tests);
    }
    changed_tests.sort_unstable();
    changed_tests.dedup();
    details.summary = (!summaries.is_empty()).then(|| summaries.join("\n"));
}
