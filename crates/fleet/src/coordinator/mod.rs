//! The coordinator's end of a fleet, which implements the engine's [`WorkerFleet`].

mod filter;
mod lease;
mod remote_executor;

use std::collections::HashSet;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tickoff_engine::executor::{Executor, WorkerFleet, WorkerInfo};
use tickoff_engine::journal::{Event, Journal, WorkerSummary};
use tickoff_engine::transfer::{RemoteClient, TransferRef, TransferRefStore};
use tickoff_sys::git::Repo;
use tickoff_sys::process::CancelToken;
use tokio::sync::watch;

use self::filter::WorkerFilter;
use self::lease::Lease;
use self::remote_executor::RemoteExecutor;
use crate::monitor::{disable_retries_on_cancel, report_connection_changes};
use crate::protocol::{JobConfig, VERSION};
use crate::registry::WorkerRegistry;
use crate::transport::{Multiplexer, NatsConfig, NatsConnection};

/// The expiry of a registration causes no notification, so the registry is also polled.
const REGISTRY_POLL_INTERVAL: Duration = Duration::from_secs(5);

pub struct Coordinator {
    connection: Rc<NatsConnection>,
    multiplexer: Rc<Multiplexer>,
    registry: Rc<WorkerRegistry>,
    filter: Rc<WorkerFilter>,
    remote: RemoteClient,
    lease_timeout: Duration,
    job_config: JobConfig,
}

impl Coordinator {
    /// Fails unless the server is usable, and `remote` accepts transfer refs.
    pub async fn connect(
        nats_config: &NatsConfig,
        repo: &Repo,
        remote: RemoteClient,
        lease_timeout: Duration,
        job_config: JobConfig,
    ) -> Result<Rc<dyn WorkerFleet>> {
        let connection = NatsConnection::connect(nats_config, repo).await?;
        remote.verify_push_access(&repo.objects).await?;
        Ok(Rc::new(Self {
            multiplexer: Multiplexer::open(connection.clone(), None).await?,
            registry: WorkerRegistry::open(connection.clone()).await?,
            filter: Rc::new(WorkerFilter::new(job_config.requires_sandbox)),
            connection,
            remote,
            lease_timeout,
            job_config,
        }))
    }

    fn open_lease(&self, worker: &WorkerInfo) -> Lease {
        let channel = self.multiplexer.open_channel(&worker.address, self.lease_timeout);
        Lease::new(worker.clone(), channel, self.registry.clone(), self.filter.clone())
    }

    async fn report_worker_changes(&self, journal: &Journal, harness: &str) -> Infallible {
        let mut changes = self.change_notifier().subscribe();
        let mut reported_workers = None;
        let mut reported_mismatches = HashSet::new();
        loop {
            let mut workers = Vec::new();
            for worker in self.list_online_workers() {
                // An exclusion is reported by the task that causes it.
                if let Some(reason) = self.filter.find_mismatch(&worker)
                    && reported_mismatches.insert(worker.address.clone())
                {
                    journal.warn(format!("{} is incompatible: {reason}", worker.name));
                }
                let is_compatible = self.find_incompatibility(&worker, Some(harness)).is_none();
                if is_compatible && worker.job_count > 0 {
                    workers.push(WorkerSummary { name: worker.name, job_count: worker.job_count });
                }
            }
            workers.sort_by(|left, right| left.name.cmp(&right.name));
            if reported_workers.as_ref() != Some(&workers) {
                reported_workers = Some(workers.clone());
                journal.record(Event::FleetChanged { workers });
            }
            _ = tokio::time::timeout(REGISTRY_POLL_INTERVAL, changes.changed()).await;
        }
    }
}

#[async_trait(?Send)]
impl WorkerFleet for Coordinator {
    fn server_name(&self) -> &str {
        &self.connection.name
    }

    fn list_online_workers(&self) -> Vec<WorkerInfo> {
        self.registry.list_online_workers()
    }

    fn list_known_workers(&self) -> Vec<WorkerInfo> {
        self.registry.list_known_workers()
    }

    fn find_incompatibility(&self, worker: &WorkerInfo, harness: Option<&str>) -> Option<String> {
        self.filter.find_incompatibility(worker, harness)
    }

    fn change_notifier(&self) -> &watch::Sender<()> {
        self.registry.change_notifier()
    }

    fn open_executor(
        &self,
        worker: &WorkerInfo,
        transfers: Rc<TransferRefStore>,
    ) -> Rc<dyn Executor> {
        Rc::new(RemoteExecutor::new(self.open_lease(worker), self.job_config.clone(), transfers))
    }

    async fn recall_work(&self, transfer: &TransferRef) -> Result<bool> {
        let has_work = |worker: &WorkerInfo| {
            transfer.worker_clone_id.as_ref() == Some(&worker.clone_id) && worker.version == VERSION
        };
        match self.list_online_workers().into_iter().find(has_work) {
            Some(worker) => self.open_lease(&worker).recall_work(&transfer.reference).await,
            None => Ok(false),
        }
    }

    async fn monitor(
        &self,
        journal: &Journal,
        cancel_token: &CancelToken,
        harness: &str,
    ) -> Infallible {
        tokio::select! {
            never = report_connection_changes(&self.connection, journal) => never,
            never = self.report_worker_changes(journal, harness) => never,
            never = disable_retries_on_cancel(&self.remote, journal, cancel_token) => never,
        }
    }

    async fn close(&self) {
        self.multiplexer.close().await;
    }
}
