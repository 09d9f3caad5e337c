//! Follows the unlanded tasks in the commit that a task has started from.

use tickoff_core::plan::{StatusUpdate, TaskKey};
use tickoff_core::scheduler::QueuedCommit;
use tickoff_sys::git::Oid;
use tokio::sync::watch;

use crate::landing::SpeculativeQueue;

/// Observes one run of a task. The value is `None` while it runs, and then whether it has landed.
pub type LandingReceiver = watch::Receiver<Option<bool>>;

/// It has no commits for a task that starts from the branch tip.
pub struct SpeculativeBase {
    /// The commits that were in the queue at the start, oldest first. The last one is the base.
    commits: Vec<(QueuedCommit, LandingReceiver)>,
}

impl SpeculativeBase {
    pub fn new(commits: Vec<(QueuedCommit, LandingReceiver)>) -> Self {
        Self { commits }
    }

    /// Returns the commit to start from, or `None` for the branch tip once all tasks have ended.
    pub(super) fn get_commit(&self) -> Option<&Oid> {
        let (last, _) = self.commits.last()?;
        (!self.has_ended()).then_some(&last.commit)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.iter_running_tasks().next().is_none()
    }

    /// Returns the ticks and notes of the tasks whose work is in the base, unless they have failed.
    pub(super) fn iter_status_updates(&self) -> impl Iterator<Item = &StatusUpdate> {
        let commits = self.commits.iter().filter(|(_, state)| *state.borrow() != Some(false));
        commits.flat_map(|(commit, _)| &commit.status_updates)
    }

    /// Returns the tasks that have ended without landing.
    pub(super) fn list_abandoned_tasks(&self) -> Vec<TaskKey> {
        let commits = self.commits.iter().filter(|(_, state)| *state.borrow() == Some(false));
        commits.map(|(commit, _)| commit.task.clone()).collect()
    }

    /// Returns whether every task that is still running is among `queued_tasks`.
    pub(super) fn is_ended_or_queued(&self, queued_tasks: &[TaskKey]) -> bool {
        self.iter_running_tasks().all(|(key, _)| queued_tasks.contains(key))
    }

    pub(super) async fn wait_until_ended(&self) {
        for (_, receiver) in self.iter_running_tasks() {
            wait_for_end(receiver).await;
        }
    }

    /// Returns when every task has ended or is in `queue`.
    pub(super) async fn wait_until_queued(&self, queue: &SpeculativeQueue) {
        let mut queue_changes = queue.subscribe();
        while let Some(receiver) = self.find_unqueued_task(&queue.list_tasks()) {
            tokio::select! {
                () = wait_for_end(receiver) => {}
                _ = queue_changes.changed() => {}
            }
        }
    }

    fn find_unqueued_task(&self, queued_tasks: &[TaskKey]) -> Option<&LandingReceiver> {
        let (_, receiver) =
            self.iter_running_tasks().find(|(key, _)| !queued_tasks.contains(key))?;
        Some(receiver)
    }

    fn iter_running_tasks(&self) -> impl Iterator<Item = (&TaskKey, &LandingReceiver)> {
        let commits = self.commits.iter().filter(|(_, state)| state.borrow().is_none());
        commits.map(|(commit, receiver)| (&commit.task, receiver))
    }
}

async fn wait_for_end(receiver: &LandingReceiver) {
    // The sender is dropped only after it has sent the result.
    _ = receiver.clone().wait_for(Option::is_some).await;
}
