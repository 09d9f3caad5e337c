//! Reads and writes a task's records of pending work and of a requested follow-up commit.

use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::Result;
use tickoff_core::lifecycle::{TaskProgress, Termination};
use tickoff_core::outcome::{IncompleteReason, LandingResult, TaskResult};
use tickoff_core::pending::{FollowUpRequest, PendingState, PendingWork};
use tickoff_core::plan::TaskKey;
use tickoff_sys::git::Oid;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::format_list;

use super::scope::TaskScope;
use crate::coordination::PlanStateStore;
use crate::landing::{BaseConflict, find_task_commit};
use crate::workspace::TaskWork;

pub struct PendingRecords<'a> {
    scope: TaskScope<'a>,
    store: &'a PlanStateStore,
    key: &'a TaskKey,
}

impl<'a> PendingRecords<'a> {
    pub fn new(scope: TaskScope<'a>) -> Self {
        Self { scope, store: &scope.plan_run.state_store, key: scope.get_key() }
    }

    pub fn read_follow_up(&self) -> Option<FollowUpRequest> {
        self.scope.unit.start.pending_status?;
        self.store.read_pending().follow_ups.remove(self.key)
    }

    /// Returns the task's result if a runner was killed after it had landed the requested follow-up.
    pub async fn recover_follow_up(&self) -> Result<Option<TaskResult>> {
        let (Some(request), Some(workspace)) =
            (self.read_follow_up(), self.scope.plan_run.workspace.as_git())
        else {
            return Ok(None);
        };
        let Some(commit) =
            find_task_commit(workspace.target(), self.key, Some(&request.revised_commit)).await?
        else {
            return Ok(None);
        };
        self.store.record_landing(self.key, &commit, request.message_count).await?;
        Ok(Some(TaskResult::from_commit(Some(commit))))
    }

    /// Returns the commit with the pending work that the task starts from, if there is any. If that
    /// work conflicts, it requests a rebase of the conflicting task, and returns this task's result.
    pub async fn build_base(
        &self,
        work: &mut TaskWork,
    ) -> Result<ControlFlow<TaskResult, Option<Oid>>> {
        let TaskScope { unit, context, .. } = self.scope;
        if unit.start.pending_base.parents.is_empty() {
            return Ok(Continue(None));
        }
        let BaseConflict { task, files, missing_parents, is_behind_tip } =
            match work.build_pending_base(&unit.start.pending_base, context).await? {
                Ok(commit) => return Ok(Continue(Some(commit))),
                Err(conflict) => conflict,
            };
        let id = unit.plan.get_task(&task).map_or_else(|| task.to_string(), |task| task.id.clone());
        let reason = format!("the pending work of {id} has a conflict in {}", format_list(&files));
        // A rebase would create the same commit again.
        if missing_parents.is_empty() && !is_behind_tip {
            let hint = format!("approve or skip {id}, and retry this task");
            return Ok(Break(Termination::blocked(format_with_hint(reason, hint)).into()));
        }
        self.store.update_pending(|state| state.require_rebase(&task, missing_parents)).await?;
        let reason = format!("{reason}, which is resolved first");
        Ok(Break(Termination::new(IncompleteReason::Deferred, reason).into()))
    }

    /// Returns the records before the work of `progress` is submitted.
    pub async fn prepare_landing(&self, progress: &TaskProgress) -> Result<PendingState> {
        if self.scope.unit.start.pending_status.is_none() {
            return Ok(PendingState::default());
        }
        let update = |state: &mut PendingState| {
            if let Some(request) = state.follow_ups.get_mut(self.key) {
                request.message_count = progress.delivered_message_count;
            }
            state.clone()
        };
        self.store.update_pending(update).await
    }

    /// Stores `work`, whose commit the saved work with `progress` already keeps reachable.
    pub async fn store_work(
        &self,
        mut work: PendingWork,
        progress: &TaskProgress,
    ) -> Result<LandingResult> {
        let base = &self.scope.unit.start.pending_base;
        work.parents.clone_from(&base.parents);
        work.dependencies.clone_from(&base.dependencies);
        self.scope.plan_run.run.has_created_pending_work.set(true);
        let commit = work.commit.clone();
        let insert = |state: &mut PendingState| {
            if state.work.get(self.key).is_some_and(|old| work.is_unchanged_revision_of(old)) {
                self.scope.context.logger.warn("the agent has changed no file for your request");
            }
            let is_approved = state.is_approved(self.key, &work.original_commit);
            work.reapproval_reason =
                state.explain_reapproval(&work, progress.pending_rejection.as_deref());
            state.insert_work(work);
            LandingResult::Pending { commit, is_approved }
        };
        self.store.update_pending(insert).await
    }
}
