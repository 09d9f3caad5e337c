//! Runs agents and checks in slots on this machine, for a coordinator or for a worker daemon.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tickoff_agent::{Agent, Attempt, AttemptStats};
use tickoff_core::outcome::AttemptResult;
use tickoff_sys::git::{Oid, format_tree_revision};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::directory::{DirectoryExecutor, open_message_queue};
use super::host::Host;
use super::interface::{
    AgentExecutor, AttemptEventHandler, CheckExecution, CollectedWork, Executor, UncommittedWork,
};
use super::merge_conflict::MergeConflict;
use crate::check::{CheckHost, CheckJob, CheckLimiter, CheckStatus, LocalCheckHost};
use crate::journal::TaskLogger;
use crate::slots::{PortRange, SavedWork, SetupSpec, Slot, SlotPool, SnapshotOutcome, TaskContext};

/// The slots and the check limit that all tasks on this machine share.
pub struct LocalResources {
    pub slots: Rc<SlotPool>,
    pub check_limiter: CheckLimiter,
}

impl LocalResources {
    pub fn new(slots: SlotPool, check_job_count: usize) -> Rc<Self> {
        Rc::new(Self { slots: Rc::new(slots), check_limiter: CheckLimiter::new(check_job_count) })
    }

    pub fn get_check_job_count(&self) -> usize {
        self.check_limiter.get_max_concurrency()
    }

    /// Runs `job` in a check slot, with the `ports` of the task's agent. On a worker, `setup` is
    /// the coordinator's setup.
    pub async fn run_check(
        &self,
        job: &CheckJob,
        ports: Option<Rc<PortRange>>,
        setup: Option<SetupSpec>,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        let mut host =
            LocalCheckHost { pool: &self.slots, limiter: &self.check_limiter, ports, setup };
        host.run_check(job, context).await
    }
}

/// Holds one agent slot until it is closed or dropped.
pub struct LocalExecutor {
    resources: Rc<LocalResources>,
    /// `None` once closed. A task uses its slot sequentially, so the lock is never contended.
    slot: Mutex<Option<Slot>>,
    /// The plan's path relative to the repository's root, if the plan is in the repository.
    plan_path: Option<PathBuf>,
}

impl LocalExecutor {
    /// Claims an agent slot. A new slot is checked out at `commit`.
    pub async fn open(
        resources: Rc<LocalResources>,
        commit: &Oid,
        plan_path: Option<PathBuf>,
        context: &TaskContext<'_>,
    ) -> Result<Self> {
        let slot = resources.slots.claim_agent_slot(commit, context).await?;
        Ok(Self::from_slot(resources, slot, plan_path))
    }

    pub(super) fn from_slot(
        resources: Rc<LocalResources>,
        slot: Slot,
        plan_path: Option<PathBuf>,
    ) -> Self {
        Self { resources, slot: Mutex::new(Some(slot)), plan_path }
    }

    /// Fails if the executor is closed.
    pub fn lock_slot(&self) -> Result<MappedMutexGuard<'_, Slot>> {
        let guard = self.slot.try_lock().context("the task's slot is in use")?;
        MutexGuard::try_map(guard, Option::as_mut).ok().context("the task's slot was released")
    }

    /// Sets the slot's files to `tree` on `base`, and runs the setup. A failed setup is not an
    /// error, because the agent may have to fix a lock file that it changed.
    async fn reset_slot(&self, base: &Oid, tree: &Oid, context: &TaskContext<'_>) -> Result<()> {
        self.lock_slot()?.reset(base, tree, context).await.map(drop)
    }

    /// Like [`Self::reset_slot`], for a `base` whose last `unlanded_count` commits may be broken.
    /// A failed setup is an error only if it also fails before those commits.
    pub async fn reset_slot_for_work(
        &self,
        base: &Oid,
        tree: &Oid,
        unlanded_count: usize,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let result = self.reset_slot(base, tree, context).await;
        if result.is_ok() || unlanded_count == 0 || context.cancel_token.is_cancelled() {
            return result;
        }
        let objects = &self.resources.slots.repo().objects;
        let Ok(landed) = objects.resolve_revision(&format!("{base}~{unlanded_count}")).await else {
            return result;
        };
        let landed_tree = format_tree_revision(&landed);
        if let Err(error) = self.reset_slot(&landed, &landed_tree, context).await {
            // A running check may hold a port or a database that the setup needs.
            let pause = self.resources.check_limiter.pause_checks();
            let _pause = context.cancel_token.run_until_cancelled(pause).await.ok_or(error)??;
            self.reset_slot(&landed, &landed_tree, context).await?;
            return self.reset_slot(base, tree, context).await;
        }
        self.reset_slot(base, tree, context).await
    }
}

#[async_trait(?Send)]
impl AgentExecutor for LocalExecutor {
    fn host(&self) -> &Host {
        &Host::Local
    }

    fn is_open(&self) -> bool {
        !self.slot.try_lock().is_ok_and(|slot| slot.is_none())
    }

    fn local_directory(&self) -> Option<PathBuf> {
        Some(self.lock_slot().ok()?.directory().to_owned())
    }

    fn local_slot_number(&self) -> Option<usize> {
        Some(self.lock_slot().ok()?.number())
    }

    async fn run_agent(
        &self,
        attempt: Attempt,
        agent: &Agent,
        subdirectory: &Path,
        context: &TaskContext<'_>,
        on_event: AttemptEventHandler<'_>,
    ) -> Result<(AttemptResult, AttemptStats)> {
        // The slot is unlocked while the agent runs, so that a worker can take checkpoints.
        let executor = {
            let slot = self.lock_slot()?;
            DirectoryExecutor::new(slot.get_spawn_context(), slot.number())
        };
        executor.run_agent(attempt, agent, subdirectory, context, on_event).await
    }

    fn send_message(&self, number: usize, text: &str, logger: &TaskLogger<'_>) {
        open_message_queue(logger).enqueue(number, text);
    }

    fn count_delivered_messages(
        &self,
        prompt_message_count: usize,
        logger: &TaskLogger<'_>,
    ) -> usize {
        open_message_queue(logger).count_delivered(prompt_message_count)
    }
}

#[async_trait(?Send)]
impl Executor for LocalExecutor {
    async fn check_out_work(
        &self,
        work: &SavedWork,
        _is_guarded: bool,
        conflict: Option<MergeConflict>,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let unlanded_count = work.progress.base_tasks.len();
        self.reset_slot_for_work(&work.base, &work.tree, unlanded_count, context).await?;
        let mut slot = self.lock_slot()?;
        slot.assign_work(work, self.plan_path.as_deref()).await?;
        if let Some(conflict) = conflict {
            conflict.stage_in_index(self.resources.slots.repo(), &work.base, &slot).await?;
        }
        Ok(())
    }

    async fn check_out_read_only(
        &self,
        base: &Oid,
        tree: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        self.reset_slot(base, tree, context).await?;
        self.lock_slot()?.assign_read_only(tree).await
    }

    async fn collect_snapshot(
        &self,
        work: &SavedWork,
        _context: &TaskContext<'_>,
    ) -> Result<CollectedWork> {
        let mut slot = self.lock_slot()?;
        if let Err(error) = slot.write_work_record(work, self.plan_path.as_deref()) {
            // The previous record still protects the work.
            tracing::debug!(slot = slot.number(), %error, "cannot update the work record");
        }
        Ok(match slot.capture_snapshot(work, self.plan_path.as_deref()).await? {
            SnapshotOutcome::Uncommittable { reason, is_repairable } => {
                let mut uncommitted =
                    UncommittedWork::in_local_directory(slot.directory(), &reason);
                uncommitted.repairable_reason = is_repairable.then_some(reason);
                CollectedWork::Uncommitted(uncommitted)
            }
            snapshot => CollectedWork::Snapshot { snapshot, withheld_secrets: Vec::new() },
        })
    }

    fn mark_work_saved(&self) -> Result<()> {
        self.lock_slot()?.remove_work_record()
    }

    async fn run_check(&self, job: &CheckJob, context: &TaskContext<'_>) -> Result<CheckExecution> {
        let status = self.resources.run_check(job, self.get_local_ports(), None, context).await?;
        Ok(CheckExecution::Completed(status))
    }

    fn close(&self) {
        if let Some(slot) = self.slot.try_lock().ok().and_then(|mut slot| slot.take()) {
            self.resources.slots.release_slot(slot);
        }
    }

    fn get_local_ports(&self) -> Option<Rc<PortRange>> {
        self.lock_slot().ok()?.ports()
    }

    fn find_unsaved_work(&self) -> Option<PathBuf> {
        let slot = self.lock_slot().ok()?;
        slot.has_work_record().then(|| slot.directory().to_owned())
    }

    async fn preload_commit(&self, commit: &Oid, context: &TaskContext<'_>) {
        let tree = format_tree_revision(commit);
        let reset = async { self.lock_slot()?.reset_without_setup(commit, &tree, context).await };
        if let Err(error) = reset.await {
            // The next task in this slot gets the same error, and reports it.
            tracing::debug!(commit, %error, "cannot preload the commit");
        }
    }
}

impl Drop for LocalExecutor {
    fn drop(&mut self) {
        self.close();
    }
}
