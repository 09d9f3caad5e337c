//! One task's work in a git repository: saved under a ref, and checked out on the task's executor.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_core::outcome::{ChangeSummary, Concern, LandingResult, Rejection, WorkLoss};
use tickoff_core::pending::{PendingBase, PendingWork};
use tickoff_core::plan::{PlanEditKind, TaskKey};
use tickoff_sys::git::{Oid, format_tree_revision};
use tickoff_util::text::format_list;

use super::repair_turns::TurnHandle;
use super::repository::GitWorkspace;
use crate::executor::{
    AgentExecutor, CollectedWork, ExecutorHandle, HostRequirements, MergeConflict, UncommittedWork,
};
use crate::landing::{
    BaseConflict, LandingRequirements, Measurement, PendingTarget, TaskSubmission,
    build_base_commit, merge_work, rebase_work,
};
use crate::proof::ProofJob;
use crate::slots::{
    EditedPlanFile, SIDE_COMMIT_REFS, SavedWork, SnapshotOutcome, TaskContext, TreeSnapshot,
    drop_restored_commits,
};
use crate::transfer::TransferRef;
use crate::workspace::status::{PLAN_MOVED_NOTE, WorkStatus};

/// See [`crate::workspace::TaskWork`] for the public methods.
pub struct GitTaskWork {
    workspace: Rc<GitWorkspace>,
    key: TaskKey,
    handle: ExecutorHandle,
    pub saved_work: SavedWork,
    /// The results of the last landing of `saved_work` that has passed its checks.
    measurement: Option<Measurement>,
    /// Whether `saved_work` differs from its base, or has side commits.
    has_changes: bool,
    is_guarded: bool,
    uncommitted_work: Option<UncommittedWork>,
    /// The merge conflict that the next agent has to resolve.
    conflict: Option<MergeConflict>,
    repair_turn: TurnHandle,
    /// The warnings that have been printed, because each attempt finds the same leftover files.
    reported_warnings: HashSet<String>,
}

impl GitTaskWork {
    pub async fn open(
        workspace: Rc<GitWorkspace>,
        is_guarded: bool,
        context: &TaskContext<'_>,
    ) -> Result<Self> {
        let target = workspace.target();
        let key = context.logger.key.clone();
        let task_ref = target.get_task_ref(&key);
        let uncommittable = workspace.slots().recover_work(&task_ref).await?;
        let uncommitted_work = uncommittable
            .map(|work| UncommittedWork::in_local_directory(&work.directory, &work.reason));
        target.repo.remove_stale_ref_lock(&task_ref)?;

        let transfers = &workspace.executors.transfers;
        if let Some(mut transfer) = transfers.find_active_transfer(&task_ref)? {
            let recovery = recover_transfer(&workspace, &mut transfer);
            let recovery = context.cancel_token.run_until_cancelled(recovery).await;
            let recovery = recovery.context("interrupted while recovering a worker's work")??;
            // An incomplete transfer stays active, as the worker may reconnect before the next attempt.
            if recovery.is_complete {
                transfers.mark_obsolete(&transfer)?;
            }
        }

        let mut saved_work = match SavedWork::find(&target.repo, &task_ref).await? {
            Some(saved_work) => saved_work,
            None => SavedWork::empty(task_ref, target.repo.read_branch().await?.tip),
        };
        target.record_origin(&mut saved_work.progress);
        tracing::debug!(task = %key, commit = saved_work.commit, "opened the task's work");
        Ok(Self {
            handle: workspace.create_executor_handle(),
            repair_turn: workspace.repair_turns.create_handle(key.clone()),
            workspace,
            key,
            saved_work,
            measurement: None,
            has_changes: false,
            is_guarded,
            uncommitted_work,
            conflict: None,
            reported_warnings: HashSet::new(),
        })
    }

    pub fn get_status(&self) -> WorkStatus {
        let has_work = self.saved_work.commit.is_some();
        let location = if let Some(work) = &self.uncommitted_work {
            Some(work.location.clone())
        } else if let Some(path) =
            self.handle.executor().and_then(|executor| executor.find_unsaved_work())
        {
            Some(path.display().to_string())
        } else {
            has_work.then(|| self.saved_work.reference.clone())
        };
        WorkStatus {
            has_work,
            location,
            blocker: self.uncommitted_work.as_ref().map(|work| work.reason.clone()),
            was_modified_externally: false,
        }
    }

    pub async fn update_base(
        &mut self,
        queued_base: Option<&Oid>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rejection>> {
        if self.saved_work.commit.is_none() {
            return Ok(None);
        }
        let target = self.workspace.target();
        let base = match queued_base {
            Some(commit) => commit.clone(),
            None => target.read_tip_and_plan().await?.0,
        };
        let unmerged = self.saved_work.clone();
        let conflict = rebase_work(
            &mut self.saved_work,
            &base,
            &target.repo.objects,
            &mut self.handle,
            context,
        )
        .await?;
        if let Some(conflict) = &conflict {
            self.conflict = MergeConflict::new(unmerged, conflict);
        }
        self.save().await?;
        Ok(conflict)
    }

    pub async fn stack_on(
        &mut self,
        red_task: &TaskKey,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rejection>> {
        let target = self.workspace.target();
        let red_work = SavedWork::find(&target.repo, &target.get_task_ref(red_task)).await?;
        let Some(SavedWork { base, commit: Some(commit), progress, .. }) = red_work else {
            return Ok(None);
        };
        let work = &mut self.saved_work;
        // If the red task has run again since it was last merged, only its new changes are merged.
        let stacked = work.progress.stacked_tasks.iter().find(|task| task.key == *red_task);
        let merge_base = stacked.map_or(&base, |task| &task.commit);
        if *merge_base == commit {
            return Ok(None);
        }
        let ours = work.commit.as_ref().unwrap_or(&work.base);
        let commits = [merge_base, ours, &commit];
        let merged = merge_work(&target.repo.objects, commits, &mut self.handle, context).await?;
        let conflict =
            merged.conflict.map(|(files, details)| Rejection::Conflict { files, details });
        work.tree = merged.tree;
        work.progress.has_conflicted |= conflict.is_some();
        work.progress.stack_on(red_task, progress, commit);
        self.has_changes = true;
        self.save().await?;
        Ok(conflict)
    }

    pub async fn acquire_executor(
        &mut self,
        requirements: &HostRequirements<'_>,
        queued_base: Option<&Oid>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rc<dyn AgentExecutor>>> {
        let Some(executor) = self.handle.acquire_executor(requirements, context).await? else {
            return Ok(None);
        };
        // This comes after the wait, so that a disconnected worker has had time to push its work.
        let recovery = self.finish_orphaned_transfer(context);
        if context.cancel_token.run_until_cancelled(recovery).await.transpose()?.is_none() {
            return Ok(None);
        }
        // The branch may have moved during the wait.
        if self.saved_work.commit.is_none() {
            let repo = &self.workspace.target().repo;
            let base = match queued_base {
                Some(commit) => commit.clone(),
                None => repo.read_branch().await?.tip,
            };
            rebase_work(&mut self.saved_work, &base, &repo.objects, &mut self.handle, context)
                .await?;
        }
        Ok(Some(executor))
    }

    pub fn prefer_slot(&mut self, number: usize) {
        self.handle.preferred_slot_number = Some(number);
    }

    pub fn release_permit_and_turn(&mut self) {
        self.handle.release_permit_for_landing();
        self.repair_turn.release_turn();
    }

    pub async fn has_base_landed(&self) -> Result<bool> {
        let repo = &self.workspace.target().repo;
        let base = &self.saved_work.base;
        if repo.git.is_ancestor(base, &repo.branch_ref).await? {
            return Ok(true);
        }
        // A commit is created again if only its message changes, as it does after a test review.
        let Ok(tree) = repo.objects.resolve_revision(&format_tree_revision(base)).await else {
            return Ok(false);
        };
        let range = format!("{base}..{}", repo.branch_ref);
        let log = repo.git.command(["rev-list", "--format=%T", &range, "--"]).read_text().await?;
        Ok(log.lines().any(|line| line == tree))
    }

    pub async fn prepare_attempt(&mut self, context: &TaskContext<'_>) -> Result<()> {
        let executor = self.handle.require_executor()?;
        // A checkout would overwrite the only copy of the work.
        if self.uncommitted_work.is_some() && !self.handle.is_on_worker() {
            return Ok(());
        }
        let conflict = self.conflict.take();
        executor.check_out_work(&self.saved_work, self.is_guarded, conflict, context).await?;
        if self.handle.is_on_worker() {
            return Ok(());
        }
        self.saved_work.pin_base(&self.workspace.target().repo).await
    }

    pub async fn collect_changes(&mut self, context: &TaskContext<'_>) -> Result<ChangeSummary> {
        // The agent's cost is already counted, so the next agent may start during the transfer.
        if self.handle.is_on_worker() && self.saved_work.progress.is_finished {
            self.handle.release_permit_for_landing();
        }
        self.uncommitted_work = None;
        let executor = self.handle.require_executor()?;
        match executor.collect_snapshot(&self.saved_work, context).await? {
            CollectedWork::Snapshot { snapshot, withheld_secrets } => {
                let changes = self.apply_snapshot(snapshot, context).await?;
                Ok(ChangeSummary { withheld_secrets, ..changes })
            }
            CollectedWork::Uncommitted(work) => {
                let concern = work.repairable_reason.clone().map(Concern::Uncommittable);
                let changes = ChangeSummary {
                    uncommittable_reason: Some(work.reason.clone()),
                    concerns: Vec::from_iter(concern),
                    ..ChangeSummary::default()
                };
                self.uncommitted_work = Some(work);
                Ok(changes)
            }
            CollectedWork::WorkerLost(reason) => Ok(ChangeSummary {
                loss: Some(WorkLoss::WorkerLost(reason)),
                ..ChangeSummary::default()
            }),
        }
    }

    pub async fn save(&mut self) -> Result<()> {
        if self.uncommitted_work.is_some() {
            return Ok(());
        }
        let work = &mut self.saved_work;
        if self.has_changes || work.progress.is_finished || work.commit.is_some() {
            work.save(&self.workspace.target().repo).await?;
            tracing::debug!(task = %self.key, commit = work.commit, "saved the task's work");
        }
        work.unpin_base(&self.workspace.target().repo).await?;
        self.handle.executor().map_or(Ok(()), |executor| executor.mark_work_saved())
    }

    pub async fn prepare_review(&self, context: &TaskContext<'_>) -> Result<()> {
        let SavedWork { base, tree, .. } = &self.saved_work;
        self.handle.require_executor()?.check_out_read_only(base, tree, context).await
    }

    pub async fn format_patch(&self) -> Result<String> {
        let SavedWork { base, tree, .. } = &self.saved_work;
        self.workspace.target().repo.git.format_patch(base, tree).await
    }

    pub async fn land(
        &mut self,
        requirements: &LandingRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let unmerged = self.begin_submission(requirements);
        let result = self.submit_in_turn(&unmerged, requirements, context).await?;
        match &result {
            LandingResult::Rejected(rejection) => {
                self.conflict = MergeConflict::new(unmerged, rejection);
            }
            LandingResult::AwaitsReview | LandingResult::AwaitsTestReview(_) => {}
            _ => self.repair_turn.release_turn(),
        }
        Ok(result)
    }

    pub async fn build_pending_base(
        &mut self,
        base: &PendingBase,
        context: &TaskContext<'_>,
    ) -> Result<Result<Oid, BaseConflict>> {
        build_base_commit(self.workspace.target(), base, &mut self.handle, context).await
    }

    pub async fn create_pending_commit(
        &mut self,
        target: &PendingTarget<'_>,
        requirements: &LandingRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<Result<PendingWork, LandingResult>> {
        let unmerged = self.begin_submission(requirements);
        self.repair_turn.release_turn();
        let submission = TaskSubmission {
            key: &self.key,
            work: &mut self.saved_work,
            measurement: &mut self.measurement,
            requirements,
        };
        let merge_queue = &self.workspace.merge_queue;
        let result = merge_queue.check_task(submission, target, &mut self.handle, context).await?;
        match &result {
            Ok(_) => self.save().await?,
            Err(LandingResult::Rejected(rejection)) => {
                self.conflict = MergeConflict::new(unmerged, rejection);
            }
            Err(_) => {}
        }
        Ok(result)
    }

    /// Returns the work as it is before the submission rebases it.
    fn begin_submission(&mut self, requirements: &LandingRequirements<'_>) -> SavedWork {
        // A local landing without checks is fast and keeps its permit, so that the next task
        // starts from this one's commit.
        if requirements.has_checks() || self.handle.is_on_worker() {
            self.handle.release_permit_for_landing();
        }
        // A measurement of another tree is discarded, so that it is not used as a prediction.
        self.measurement.take_if(|measurement| measurement.key.tree != self.saved_work.tree);
        self.saved_work.clone()
    }

    /// Submits `unmerged` to the merge queue. While another task repairs a file in which it conflicts,
    /// it waits and is then submitted again, because that repair changes the conflict.
    async fn submit_in_turn(
        &mut self,
        unmerged: &SavedWork,
        requirements: &LandingRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let objects = &self.workspace.target().repo.objects;
        let mut required_files = self.repair_turn.list_reserved_changes(unmerged, objects).await?;
        loop {
            if !required_files.is_empty() && !self.repair_turn.request_turn(&required_files) {
                self.handle.release_permit_for_landing();
                if !self.repair_turn.wait_for_turn(&required_files, context).await {
                    return Ok(LandingResult::INTERRUPTED);
                }
            }
            let merge_queue = &self.workspace.merge_queue;
            let submission = TaskSubmission {
                key: &self.key,
                work: &mut self.saved_work,
                measurement: &mut self.measurement,
                requirements,
            };
            let result = merge_queue.land_task(submission, &mut self.handle, context).await?;
            let LandingResult::Rejected(Rejection::Conflict { files, .. }) = &result else {
                return Ok(result);
            };
            if self.repair_turn.request_turn(files) {
                self.repair_turn.record_repair();
                return Ok(result);
            }
            required_files.clone_from(files);
            self.saved_work = unmerged.clone();
        }
    }

    pub fn take_proof_job(&mut self) -> Option<ProofJob> {
        Some(self.measurement.take()?.proof_job).filter(ProofJob::has_pending_runs)
    }

    /// Continues from whatever a lost worker has pushed, and accepts no later push from it.
    async fn finish_orphaned_transfer(&mut self, context: &TaskContext<'_>) -> Result<()> {
        let transfers = &self.workspace.executors.transfers;
        let Some(mut transfer) = transfers.find_active_transfer(&self.saved_work.reference)? else {
            return Ok(());
        };
        if let Some(work) = recover_transfer(&self.workspace, &mut transfer).await?.new_work {
            self.saved_work = work;
            self.has_changes = true;
        }
        if transfer.final_tree.is_some() {
            context.logger.warn(format!(
                "continues without its latest work, which is saved in an offline worker's clone at {}",
                transfer.reference
            ));
        }
        transfers.mark_obsolete(&transfer)
    }

    async fn apply_snapshot(
        &mut self,
        snapshot: SnapshotOutcome,
        context: &TaskContext<'_>,
    ) -> Result<ChangeSummary> {
        if let SnapshotOutcome::Deleted(saved_commits) = &snapshot {
            self.has_changes |= !saved_commits.is_empty();
            self.saved_work.progress.saved_commits.extend_from_slice(saved_commits);
            self.report_saved_commits(context).await?;
        }
        let SnapshotOutcome::Captured(snapshot) = snapshot else {
            let loss = Some(WorkLoss::DirectoryDeleted);
            return Ok(ChangeSummary { loss, ..ChangeSummary::default() });
        };
        snapshot.apply_to(&mut self.saved_work);
        self.has_changes = snapshot.has_work();
        let TreeSnapshot {
            has_changes, edited_plan_files, plan_was_moved, concerns, warnings, ..
        } = *snapshot;
        for warning in warnings {
            self.warn_once(warning, context);
        }
        self.report_saved_commits(context).await?;
        let has_ticked_own_task = self.report_plan_edits(&edited_plan_files, context).await?;
        if plan_was_moved {
            self.saved_work.progress.add_note(PLAN_MOVED_NOTE.into());
        }
        Ok(ChangeSummary {
            has_changes: has_changes || plan_was_moved,
            has_ticked_own_task,
            concerns,
            ..ChangeSummary::default()
        })
    }

    async fn report_saved_commits(&mut self, context: &TaskContext<'_>) -> Result<()> {
        let target = self.workspace.target();
        drop_restored_commits(&target.repo, &mut self.saved_work, target.plan_path()).await?;
        let commits = &self.saved_work.progress.saved_commits;
        if !commits.is_empty() {
            let warning = format!(
                "the agent's commit or stash {} is not part of its work, and is saved under {SIDE_COMMIT_REFS}",
                format_list(commits)
            );
            self.warn_once(warning, context);
        }
        Ok(())
    }

    /// Returns whether the agent's `files` tick this task, and warns about any other edit.
    async fn report_plan_edits(
        &self,
        files: &[EditedPlanFile],
        context: &TaskContext<'_>,
    ) -> Result<bool> {
        let target = self.workspace.target();
        let Some(source) = target.source.as_versioned() else { return Ok(false) };
        let mut edits = Vec::new();
        for EditedPlanFile { path, content } in files {
            let path = Path::new(path);
            let old = target.repo.git.read_file_at(&self.saved_work.base, path).await?;
            let absolute_path = target.repo.root.join(path);
            edits.push(source.classify_edit(&absolute_path, old.as_deref(), content, &self.key));
        }
        let has_kind = |kind| edits.iter().any(|edit| edit.kind == kind);
        if has_kind(PlanEditKind::OtherTasksTicked) {
            context.logger.warn("the agent ticked other tasks' boxes; they stay open");
        } else if has_kind(PlanEditKind::ContentChanged) {
            context.logger.warn("the agent edited the plan; the edit is undone");
        }
        Ok(edits.iter().any(|edit| edit.has_ticked_own_task))
    }

    fn warn_once(&mut self, warning: String, context: &TaskContext<'_>) {
        if self.reported_warnings.insert(warning.clone()) {
            context.logger.warn(warning);
        }
    }
}

struct TransferRecovery {
    /// Whether the worker has nothing more to push.
    is_complete: bool,
    new_work: Option<SavedWork>,
}

/// Recovers the work of a `transfer` whose lease has ended, from its worker if that is online.
async fn recover_transfer(
    workspace: &GitWorkspace,
    transfer: &mut TransferRef,
) -> Result<TransferRecovery> {
    let is_recalled = match workspace.executor_pool().fleet() {
        Some(fleet) => fleet.recall_work(transfer).await?,
        None => false,
    };
    let new_work = workspace.executors.transfers.recover_work(transfer).await?;
    let is_finished = new_work.as_ref().is_some_and(|work| work.progress.is_finished);
    Ok(TransferRecovery { is_complete: is_recalled || is_finished, new_work })
}
