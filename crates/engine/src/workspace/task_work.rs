//! One task's work, from the task's start until it lands or the task ends.

use std::rc::Rc;

use anyhow::{Result, bail};
use tickoff_core::lifecycle::TaskProgress;
use tickoff_core::outcome::{ChangeSummary, LandingResult, Rejection};
use tickoff_core::pending::{PendingBase, PendingWork};
use tickoff_core::plan::TaskKey;
use tickoff_sys::git::Oid;

use super::git::GitTaskWork;
use super::in_place::InPlaceTaskWork;
use super::status::WorkStatus;
use crate::executor::{AgentExecutor, HostRequirements};
use crate::landing::{BaseConflict, LandingRequirements, PendingTarget};
use crate::proof::ProofJob;
use crate::slots::TaskContext;

/// Each attempt calls `acquire_executor`, `prepare_attempt`, `collect_changes` and `save`.
pub enum TaskWork {
    Git(Box<GitTaskWork>),
    InPlace(Box<InPlaceTaskWork>),
}

impl TaskWork {
    pub fn progress(&self) -> &TaskProgress {
        match self {
            Self::Git(work) => &work.saved_work.progress,
            Self::InPlace(work) => &work.progress,
        }
    }

    pub fn progress_mut(&mut self) -> &mut TaskProgress {
        match self {
            Self::Git(work) => &mut work.saved_work.progress,
            Self::InPlace(work) => &mut work.progress,
        }
    }

    /// Returns the files that the next agent gets, or `None` in place.
    pub fn get_tree(&self) -> Option<&Oid> {
        match self {
            Self::Git(work) => Some(&work.saved_work.tree),
            Self::InPlace(_) => None,
        }
    }

    pub fn get_status(&self) -> WorkStatus {
        match self {
            Self::Git(work) => work.get_status(),
            Self::InPlace(work) => work.get_status(),
        }
    }

    /// Rebases the saved work onto `queued_base` or else the branch's tip, and saves it. Returns the
    /// merge conflict, if any. Work in place needs no rebase.
    pub async fn update_base(
        &mut self,
        queued_base: Option<&Oid>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rejection>> {
        match self {
            Self::Git(work) => work.update_base(queued_base, context).await,
            Self::InPlace(_) => Ok(None),
        }
    }

    /// Includes the current work of `red_task` in this work. Returns the merge conflict, if any.
    pub async fn stack_on(
        &mut self,
        red_task: &TaskKey,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rejection>> {
        match self {
            Self::Git(work) => work.stack_on(red_task, context).await,
            Self::InPlace(work) => work.stack_on(red_task).map(|()| None),
        }
    }

    /// Returns the executor for the next agent, or `None` if the task is cancelled or no permit
    /// becomes free within a short timeout. If this recovers work from a lost worker, that work
    /// replaces the current work and its progress. Empty work moves to `queued_base`, or else to the
    /// branch's tip.
    pub async fn acquire_executor(
        &mut self,
        requirements: &HostRequirements<'_>,
        queued_base: Option<&Oid>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rc<dyn AgentExecutor>>> {
        match self {
            Self::Git(work) => work.acquire_executor(requirements, queued_base, context).await,
            Self::InPlace(work) => work.acquire_executor(context).await.map(Some),
        }
    }

    /// Makes the task's first local executor use the slot `number`, if that is free.
    pub fn prefer_slot(&mut self, number: usize) {
        if let Self::Git(work) = self {
            work.prefer_slot(number);
        }
    }

    /// Lets another agent start on the task's host, or repair its files. The task keeps its slot.
    pub fn release_permit_and_turn(&mut self) {
        if let Self::Git(work) = self {
            work.release_permit_and_turn();
        }
    }

    /// Returns whether the branch has the commit that the work is based on, or one with its tree.
    pub async fn has_base_landed(&self) -> Result<bool> {
        match self {
            Self::Git(work) => work.has_base_landed().await,
            Self::InPlace(_) => Ok(true),
        }
    }

    /// Checks out the work for an agent, and records the attempt for crash recovery.
    pub async fn prepare_attempt(&mut self, context: &TaskContext<'_>) -> Result<()> {
        match self {
            Self::Git(work) => work.prepare_attempt(context).await,
            Self::InPlace(work) => work.prepare_attempt().await,
        }
    }

    /// Adds the agent's changes to the work, and reverts its tick. The progress should already
    /// include the agent's response, which then survives a kill before [`Self::save`].
    pub async fn collect_changes(&mut self, context: &TaskContext<'_>) -> Result<ChangeSummary> {
        match self {
            Self::Git(work) => work.collect_changes(context).await,
            Self::InPlace(work) => work.collect_changes(context).await,
        }
    }

    /// Stores the work and its progress, so that a later run can continue from them.
    pub async fn save(&mut self) -> Result<()> {
        match self {
            Self::Git(work) => work.save().await,
            Self::InPlace(work) => work.save(),
        }
    }

    /// Checks out the work for a reviewer, whose changes are discarded.
    pub async fn prepare_review(&self, context: &TaskContext<'_>) -> Result<()> {
        self.require_git_work()?.prepare_review(context).await
    }

    /// Returns the diff of the work against its base.
    pub async fn format_patch(&self) -> Result<String> {
        self.require_git_work()?.format_patch().await
    }

    fn require_git_work(&self) -> Result<&GitTaskWork> {
        match self {
            Self::Git(work) => Ok(work),
            Self::InPlace(_) => {
                bail!("a review requires a git repository: a run in place has no diff")
            }
        }
    }

    /// Checks the work and, if it meets `requirements`, lands it and ticks the task.
    pub async fn land(
        &mut self,
        requirements: &LandingRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        match self {
            Self::Git(work) => work.land(requirements, context).await,
            Self::InPlace(work) => work.land(requirements, context).await,
        }
    }

    /// Returns a commit with the branch tip and the pending work of `base`, unless they conflict.
    pub async fn build_pending_base(
        &mut self,
        base: &PendingBase,
        context: &TaskContext<'_>,
    ) -> Result<Result<Oid, BaseConflict>> {
        Box::pin(self.require_git_work_mut()?.build_pending_base(base, context)).await
    }

    /// Checks the work and, if it meets `requirements`, saves it with a commit that can land later.
    pub async fn create_pending_commit(
        &mut self,
        target: &PendingTarget<'_>,
        requirements: &LandingRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<Result<PendingWork, LandingResult>> {
        let work = self.require_git_work_mut()?;
        Box::pin(work.create_pending_commit(target, requirements, context)).await
    }

    fn require_git_work_mut(&mut self) -> Result<&mut GitTaskWork> {
        match self {
            Self::Git(work) => Ok(work),
            Self::InPlace(_) => bail!("pending work requires commits, which a run in place lacks"),
        }
    }

    /// Returns the job for the work that has just landed, if its new tests still have to run on the
    /// old code. In place, the old code no longer exists.
    pub fn take_proof_job(&mut self) -> Option<ProofJob> {
        match self {
            Self::Git(work) => work.take_proof_job(),
            Self::InPlace(_) => None,
        }
    }
}
