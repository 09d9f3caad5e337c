//! Brings merged work into the local branch, and marks its task as done.

use anyhow::{Context, Result};
use tickoff_core::outcome::TaskResult;
use tickoff_core::pending::PendingWork;
use tickoff_core::plan::{StatusUpdate, TaskKey, TaskSelector};

use super::pass::{Pass, Progress};
use super::store::PullRequestStore;
use crate::journal::{Event, PullRequestChange};
use crate::landing::{BranchTarget, fast_forward_branch};
use crate::slots::{SavedWork, save_as_side_commit};

impl Pass<'_> {
    /// Later tasks start from the local branch, so it follows the remote's.
    pub async fn update_local_branch(&self) -> Result<()> {
        let ticks = self.store.read_ticks()?.updates;
        let Self { target, state, context, .. } = self;
        let result = fast_forward_branch(target, &state.target_tip, &ticks, context).await;
        let (branch, remote) = (&state.target_branch, &self.connection.remote.name);
        result.with_context(|| format!("cannot update {branch} from {remote}"))
    }

    /// Each step can be repeated, and the records are deleted last.
    pub async fn complete_task(&mut self, key: &TaskKey) -> Result<Progress> {
        let target = self.target;
        if !self.builder.is_ancestor(&self.state.target_tip, &target.repo.branch_ref).await? {
            return Ok(Progress::Stop);
        }
        let work = self.pending.work[key].clone();
        if let Some(progress) = self.continue_unmerged_revision(&work).await? {
            return Ok(progress);
        }
        let state_store = &self.plan_run.state_store;
        {
            let _claim_lock = self.plan_run.run.registry.acquire_claim_lock().await?;
            if !self.is_unchanged(key)
                || !mark_as_done(target, self.store, &work.status_updates).await?
            {
                return Ok(Progress::Stop);
            }
            self.keep_unfinished_revision(&work).await?;
            for update in &work.status_updates {
                target.repo.delete_ref(&target.get_task_ref(&update.task)).await?;
            }
            self.report_merge(&work);
            state_store.update_pending(|state| state.remove_task(key)).await?;
        }
        self.state.proposals.remove(key);
        self.delete_record(key).await?;
        Ok(Progress::Stop)
    }

    /// Keeps the changes of a revision that was blocked or had failed when `work` was merged.
    async fn keep_unfinished_revision(&self, work: &PendingWork) -> Result<()> {
        let repo = &self.target.repo;
        let saved = SavedWork::find(repo, &self.target.get_task_ref(&work.task)).await?;
        let Some(saved) = saved.filter(|saved| saved.tree != work.tree) else { return Ok(()) };
        let reference = save_as_side_commit(repo, &saved).await?;
        let text =
            format!("was merged without its unfinished revision, which is saved as {reference}");
        self.plan_run.run.journal.record(Event::Warned { task: Some(work.task.clone()), text });
        Ok(())
    }

    fn report_merge(&self, work: &PendingWork) {
        let key = &work.task;
        let request = self.state.get_pull_request(key);
        let commit = request
            .filter(|request| self.state.merged_into_target.contains(&request.number))
            .and_then(|request| request.merge_commit.clone());
        self.report_change(key, PullRequestChange::Merged);
        let result = TaskResult::Landed { commit, details: work.details.clone() };
        let event = Event::TaskEnded { task: key.clone(), result, work_location: None };
        self.plan_run.run.journal.record(event);
    }

    /// Gives a revision that the merge has missed a pull request of its own. Returns `None` if there
    /// is no such revision.
    async fn continue_unmerged_revision(&mut self, work: &PendingWork) -> Result<Option<Progress>> {
        let key = &work.task;
        let (Some(publication), Some(merged_head)) =
            (&self.state.records[key].publication, self.state.get_head(key))
        else {
            return Ok(None);
        };
        let builder = &self.builder;
        let was_pushed_after_merge = self.state.has_missed_last_push(key)
            || *merged_head != publication.head
                && builder.is_ancestor(merged_head, &publication.head).await?;
        if !was_pushed_after_merge && work.original_commit == publication.original_commit {
            return Ok(None);
        }
        let old = if was_pushed_after_merge { merged_head } else { &publication.head };
        let tip = self.state.target_tip.clone();
        let remainder =
            match builder.apply_change([&work.base, &work.commit], &publication.base).await? {
                Ok(revised) => builder.apply_change([old, &revised], &tip).await?,
                conflict => conflict,
            };
        if remainder == Ok(builder.read_tree(&tip).await?) {
            return Ok(None);
        }
        if self.rerun_task(key, remainder.ok().map(|tree| [tip, tree])).await? {
            self.update_record(key, |record| {
                *record = record.to_replacement(key);
                record.publication = None;
            })?;
        }
        Ok(Some(Progress::Stop))
    }
}

/// Ticks a manual task as if it had been merged. A commit on the local branch would make that diverge.
pub async fn complete_manual_task(target: &BranchTarget, key: &TaskKey) -> Result<()> {
    let store = PullRequestStore::new(&target.repo.state_directory, &target.scope);
    let _lock = store.acquire_lock().await?;
    let update = StatusUpdate {
        task: key.clone(),
        notes: Vec::new(),
        summaries: Vec::new(),
        is_undo: false,
    };
    mark_as_done(target, &store, &[update]).await.map(drop)
}

/// Queues `updates` for the pull request of ticks, and applies them without a commit. Returns false
/// if their tasks stay open until that pull request is merged.
async fn mark_as_done(
    target: &BranchTarget,
    store: &PullRequestStore,
    updates: &[StatusUpdate],
) -> Result<bool> {
    let mut ticks = store.read_ticks()?;
    ticks.add_updates(updates);
    store.write_ticks(&ticks)?;
    let source = &target.source;
    let reads_committed_plan = target.reads_committed_plan().await?;
    let plan = target.read_tip_and_plan().await?.1;
    for update in updates {
        if !plan.get_task(&update.task).is_some_and(|task| update.is_pending(task)) {
            continue;
        }
        match source.as_outside_tracker() {
            // The branch lacks the trailers that would close the ticket, as after some squash merges.
            Some(tracker) => tracker.close_ticket(&update.task).await?,
            None if reads_committed_plan => return Ok(false),
            None => {
                source.update_status(TaskSelector::Key(&update.task), update.to_change()).await?
            }
        }
    }
    Ok(true)
}
