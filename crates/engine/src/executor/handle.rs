//! Holds one task's permit and executor, and opens another executor when the task changes hosts.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use tickoff_core::lifecycle::MAX_HOST_CHANGES;
use tickoff_sys::git::Oid;

use super::host::Host;
use super::interface::{CheckExecution, Executor};
use super::local::{LocalExecutor, LocalResources};
use super::pool::{AgentPermit, ExecutorPool, HostRequirements};
use crate::check::{CheckHost, CheckJob, CheckStatus};
use crate::journal::Stage;
use crate::landing::LandingHost;
use crate::slots::{PortRange, Slot, TaskContext};
use crate::transfer::TransferRefStore;

/// What a run needs in order to open an executor on any of its hosts.
pub struct ExecutorResources {
    pub pool: Rc<ExecutorPool>,
    pub local: Rc<LocalResources>,
    pub transfers: Rc<TransferRefStore>,
    /// The plan's path relative to the repository's root, if the plan is in the repository.
    pub plan_path: Option<PathBuf>,
    /// The value of `--check-here`.
    pub runs_checks_locally: bool,
}

pub struct ExecutorHandle {
    resources: Rc<ExecutorResources>,
    executor: Option<Rc<dyn Executor>>,
    permit: Option<AgentPermit>,
    /// The local slot that the first executor uses if it is free.
    pub preferred_slot_number: Option<usize>,
}

impl ExecutorHandle {
    pub fn new(resources: Rc<ExecutorResources>) -> Self {
        Self { resources, executor: None, permit: None, preferred_slot_number: None }
    }

    pub fn executor(&self) -> Option<&Rc<dyn Executor>> {
        self.executor.as_ref()
    }

    pub fn require_executor(&self) -> Result<&Rc<dyn Executor>> {
        self.executor().context("the task has no executor")
    }

    pub fn is_on_worker(&self) -> bool {
        self.executor().is_some_and(|executor| executor.host().worker().is_some())
    }

    /// Acquires a new permit, and returns an executor on its host: the current one if possible.
    /// Returns `None` if the task is cancelled, or no permit becomes free within a short timeout.
    pub async fn acquire_executor(
        &mut self,
        requirements: &HostRequirements<'_>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Rc<dyn Executor>>> {
        self.permit = None;
        let pool = self.resources.pool.clone();
        // A draining worker must not have to wait for the end of a usage limit.
        if let Some(Host::Worker(worker)) = self.get_current_host()
            && pool.is_worker_draining(worker)
            && (requirements.limited_until)(Some(&worker.login)).is_some()
        {
            self.close_executor();
        }
        let current_host = self.get_current_host().cloned();
        let acquire = pool.acquire_permit(requirements, current_host.as_ref());
        let acquired = context.cancel_token.run_until_cancelled(acquire).await.transpose()?;
        let Some((host, permit)) = acquired.flatten() else { return Ok(None) };
        let executor = self.open_executor(host, context).await?;
        self.permit = Some(permit);
        Ok(Some(executor))
    }

    /// Lets another task start on this task's host.
    pub fn release_permit_for_landing(&mut self) {
        if let Some(permit) = &mut self.permit {
            permit.release_for_landing();
        }
    }

    /// Waits for a host that can run `harness`, or checks if that is `None`, without a permit.
    /// Returns `None` if the task is cancelled, or if the run is ending and has no such host.
    pub(super) async fn wait_for_any_host(
        &self,
        harness: Option<&str>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Host>> {
        let pool = &self.resources.pool;
        let wait = async {
            loop {
                let host = pool.select_any_host(harness).await?;
                if host.is_some() || !pool.can_wait_for_workers() {
                    return Ok(host);
                }
                context.logger.record_stage(Stage::Waiting);
            }
        };
        context.cancel_token.run_until_cancelled(wait).await.unwrap_or(Ok(None))
    }

    /// Returns the current executor if it is open on `host`, and otherwise replaces it.
    pub(super) async fn open_executor(
        &mut self,
        host: Host,
        context: &TaskContext<'_>,
    ) -> Result<Rc<dyn Executor>> {
        if self.get_current_host().is_some_and(|current_host| current_host.id() == host.id()) {
            return self.require_executor().cloned();
        }
        self.close_executor();
        let ExecutorResources { pool, local, transfers, plan_path, .. } = &*self.resources;
        let worker_name = host.worker().map(|worker| &worker.name);
        tracing::debug!(task = %context.logger.key, worker = worker_name, "opening an executor");
        let executor = match host.worker().zip(pool.fleet()) {
            Some((worker, fleet)) => fleet.open_executor(worker, transfers.clone()),
            None if let Some(number) = self.preferred_slot_number.take()
                && let Some(slot) = local.slots.try_claim_agent_slot(number).await? =>
            {
                Rc::new(LocalExecutor::from_slot(local.clone(), slot, plan_path.clone()))
            }
            None => {
                let tip = local.slots.repo().read_branch().await?.tip;
                Rc::new(LocalExecutor::open(local.clone(), &tip, plan_path.clone(), context).await?)
            }
        };
        Ok(self.executor.insert(executor).clone())
    }

    /// Returns `None` if the task has no executor, or has lost its worker.
    fn get_current_host(&self) -> Option<&Host> {
        self.executor().filter(|executor| executor.is_open()).map(|executor| executor.host())
    }

    fn is_local(&self) -> bool {
        matches!(self.get_current_host(), Some(Host::Local))
            || self.resources.pool.fleet().is_none()
    }

    fn get_local_ports(&self) -> Option<Rc<PortRange>> {
        self.executor()?.get_local_ports()
    }

    fn close_executor(&mut self) {
        if let Some(executor) = self.executor.take() {
            executor.close();
        }
    }
}

impl CheckHost for ExecutorHandle {
    /// Runs `job` on the task's host, and again on another host whenever the worker is lost.
    async fn run_check(
        &mut self,
        job: &CheckJob,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        let local = self.resources.local.clone();
        if self.resources.runs_checks_locally {
            return local.run_check(job, self.get_local_ports(), None, context).await;
        }
        for _ in 0..MAX_HOST_CHANGES {
            if self.get_current_host().is_none() {
                self.close_executor();
                match self.wait_for_any_host(None, context).await? {
                    None => return Ok(CheckStatus::Cancelled),
                    // A local check needs no agent slot, and so no executor.
                    Some(Host::Local) => return local.run_check(job, None, None, context).await,
                    Some(worker) => self.open_executor(worker, context).await?,
                };
            }
            match self.require_executor()?.run_check(job, context).await? {
                CheckExecution::Completed(status) => return Ok(status),
                CheckExecution::WorkerLost(reason) => {
                    context.logger.warn(format!("is checked on another machine, because {reason}"));
                }
            }
        }
        bail!("the check has lost its worker {MAX_HOST_CHANGES} times")
    }
}

impl LandingHost for ExecutorHandle {
    fn has_setup(&self) -> bool {
        self.is_local() && self.resources.local.slots.provisioning().setup.command.is_some()
    }

    fn runs_checks_locally(&self) -> bool {
        self.is_local() || self.resources.runs_checks_locally
    }

    fn count_check_permits(&self) -> usize {
        let ExecutorResources { pool, local, runs_checks_locally, .. } = &*self.resources;
        let hosts = if *runs_checks_locally { vec![Host::Local] } else { pool.list_hosts(None) };
        let get_job_count = |host: &Host| {
            host.worker().map_or(local.get_check_job_count(), |worker| worker.check_job_count)
        };
        hosts.iter().map(get_job_count).sum()
    }

    async fn with_check_slot<T>(
        &mut self,
        action: impl AsyncFnOnce(&mut Slot) -> Result<T>,
    ) -> Result<T> {
        self.resources.local.slots.with_check_slot(self.get_local_ports(), action).await
    }

    async fn preload_commit(&mut self, commit: &Oid, context: &TaskContext<'_>) {
        if let Some(executor) = &self.executor {
            executor.preload_commit(commit, context).await;
        }
    }
}

impl Drop for ExecutorHandle {
    fn drop(&mut self) {
        self.close_executor();
    }
}
