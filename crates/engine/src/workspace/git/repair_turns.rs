//! Makes the tasks of one runner wait for their turn to repair a conflict. [`RepairQueue`] decides.

use std::cell::Cell;
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::RepairQueue;
use tickoff_sys::git::ObjectStore;
use tickoff_util::text::format_list;
use tokio::sync::watch;

use crate::journal::Stage;
use crate::slots::{SavedWork, TaskContext};

/// The state that all tasks share.
#[derive(Default)]
pub struct RepairTurns {
    queue: watch::Sender<RepairQueue>,
    /// The number of conflicts that have gone to an agent since the scheduler last asked.
    new_conflict_count: Cell<usize>,
}

/// One task's access to [`RepairTurns`]. Dropping it ends the task's turn.
pub struct TurnHandle {
    turns: Rc<RepairTurns>,
    task: TaskKey,
}

impl RepairTurns {
    pub fn create_handle(self: &Rc<Self>, task: TaskKey) -> TurnHandle {
        TurnHandle { turns: self.clone(), task }
    }

    pub fn take_conflict_count(&self) -> usize {
        self.new_conflict_count.take()
    }
}

impl TurnHandle {
    /// Requests a turn for `files`, and returns whether the task has it now.
    pub fn request_turn(&self, files: &[String]) -> bool {
        self.turns.queue.send_modify(|queue| queue.request_turn(&self.task, files));
        self.turns.queue.borrow().has_turn(&self.task)
    }

    /// Waits for the turn that was requested for `files`. Returns false if the task is cancelled.
    pub async fn wait_for_turn(&self, files: &[String], context: &TaskContext<'_>) -> bool {
        let text = format!("another task repairs a conflict in {}", format_list(files));
        context.logger.append_transcript("waiting", &text);
        context.logger.record_stage(Stage::WaitingForRepair);
        let mut changes = self.turns.queue.subscribe();
        let wait = async { changes.wait_for(|queue| queue.has_turn(&self.task)).await.is_ok() };
        context.cancel_token.run_until_cancelled(wait).await.is_some()
    }

    /// Records that the task's agent gets a conflict.
    pub fn record_repair(&self) {
        self.turns.queue.send_modify(|queue| queue.record_repair(&self.task));
        self.turns.new_conflict_count.update(|count| count + 1);
    }

    pub fn release_turn(&self) {
        self.turns.queue.send_modify(|queue| queue.release_turn(&self.task));
    }

    /// Returns the files that `work` changes and another task has reserved.
    pub async fn list_reserved_changes(
        &self,
        work: &SavedWork,
        objects: &ObjectStore,
    ) -> Result<Vec<String>> {
        let mut files = self.turns.queue.borrow().list_reserved_files(&self.task);
        if !files.is_empty() {
            let changes = objects.diff_trees(&work.base, &work.tree).await?;
            files.retain(|file| changes.iter().any(|change| change.path.as_os_str() == &**file));
        }
        Ok(files)
    }
}

impl Drop for TurnHandle {
    fn drop(&mut self) {
        self.release_turn();
    }
}
