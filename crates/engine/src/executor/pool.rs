//! Limits the number of concurrent agents on each host, and selects the host for a task.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use tickoff_core::scheduler::{self, HostCapacity};
use tickoff_sys::process::CancelToken;
use tokio::sync::watch;

use super::fleet::WorkerFleet;
use super::host::{Host, WorkerInfo};
use crate::journal::Journal;

/// Callers retry at this interval, because no notification is sent when a usage limit ends or a
/// worker's registration expires.
const HOST_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ExecutorPool {
    local_job_count: usize,
    fleet: Option<Rc<dyn WorkerFleet>>,
    /// The number of permits in use, by [`Host::id`].
    active_counts: RefCell<HashMap<String, usize>>,
    /// The number of tasks that have released their permit in order to land.
    landing_count: Cell<usize>,
    is_draining: Cell<bool>,
    /// The value of `--until`.
    deadline: Option<Timestamp>,
    change_notifier: watch::Sender<()>,
}

/// What a task requires of a host.
pub struct HostRequirements<'a> {
    pub harness: &'a str,
    /// Returns the end of the usage limit of a worker's login or, for `None`, of this machine's.
    pub limited_until: &'a dyn Fn(Option<&str>) -> Option<Timestamp>,
}

impl ExecutorPool {
    pub fn new(
        local_job_count: usize,
        fleet: Option<Rc<dyn WorkerFleet>>,
        deadline: Option<Timestamp>,
    ) -> Rc<Self> {
        let change_notifier = fleet.as_ref().map(|fleet| fleet.change_notifier().clone());
        Rc::new(Self {
            local_job_count,
            fleet,
            active_counts: RefCell::default(),
            landing_count: Cell::new(0),
            is_draining: Cell::new(false),
            deadline,
            change_notifier: change_notifier.unwrap_or_default(),
        })
    }

    pub fn local_job_count(&self) -> usize {
        self.local_job_count
    }

    /// Returns whether only one agent runs at a time, and on this machine.
    pub fn is_serial(&self) -> bool {
        self.local_job_count == 1 && self.fleet.is_none()
    }

    pub fn fleet(&self) -> Option<&dyn WorkerFleet> {
        self.fleet.as_deref()
    }

    pub fn set_draining(&self, is_draining: bool) {
        self.is_draining.set(is_draining);
    }

    /// Returns a receiver that is notified when a permit is released or a worker changes.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.change_notifier.subscribe()
    }

    /// Runs [`WorkerFleet::monitor`]. Without a fleet, does nothing forever.
    pub async fn monitor_fleet(
        &self,
        journal: &Journal,
        cancel_token: &CancelToken,
        harness: &str,
    ) -> Infallible {
        match &self.fleet {
            Some(fleet) => fleet.monitor(journal, cancel_token, harness).await,
            None => std::future::pending().await,
        }
    }

    /// Returns how many tasks may run concurrently.
    pub fn get_capacity(&self, requirements: &HostRequirements) -> usize {
        let hosts = self.list_hosts(Some(requirements.harness));
        let capacities = self.list_capacities(&hosts, None, requirements);
        scheduler::get_total_capacity(&capacities, self.landing_count.get())
    }

    /// Returns the hosts that can run agents of `harness` or, if that is `None`, checks.
    pub fn list_hosts(&self, harness: Option<&str>) -> Vec<Host> {
        let mut hosts = Vec::new();
        if self.local_job_count > 0 {
            hosts.push(Host::Local);
        }
        if let Some(fleet) = &self.fleet {
            let mut workers = fleet.list_online_workers();
            workers.retain(|worker| fleet.find_incompatibility(worker, harness).is_none());
            hosts.extend(workers.into_iter().map(Host::Worker));
        }
        hosts
    }

    /// Returns false once the run is draining or past `--until`, when no task waits for a worker.
    pub(super) fn can_wait_for_workers(&self) -> bool {
        !self.is_draining.get() && self.deadline.is_none_or(|deadline| Timestamp::now() < deadline)
    }

    /// Returns whether `worker` accepts no new task, and only waits for its current ones.
    pub(super) fn is_worker_draining(&self, worker: &WorkerInfo) -> bool {
        let hosts = self.list_hosts(None);
        let mut workers = hosts.iter().filter_map(Host::worker);
        workers.any(|online| online.address == worker.address && online.job_count == 0)
    }

    /// Acquires a permit, preferably on `current_host`, which has the task's session. Returns
    /// `None` after [`HOST_WAIT_TIMEOUT`].
    pub(super) async fn acquire_permit(
        self: &Rc<Self>,
        requirements: &HostRequirements<'_>,
        current_host: Option<&Host>,
    ) -> Result<Option<(Host, AgentPermit)>> {
        let select_host = |mut hosts: Vec<Host>| {
            // An open lease proves that the worker is online, even if its registration has expired.
            if let Some(current_host) = current_host
                && !hosts.iter().any(|host| host.id() == current_host.id())
            {
                hosts.push(current_host.clone());
            }
            let capacities = self.list_capacities(&hosts, current_host, requirements);
            scheduler::select_host(&capacities).map(|index| hosts.swap_remove(index))
        };
        let Some(host) = self.wait_for_host(Some(requirements.harness), select_host).await? else {
            return Ok(None);
        };
        *self.active_counts.borrow_mut().entry(host.id().into()).or_default() += 1;
        let state = PermitState::Active { host_id: host.id().into() };
        Ok(Some((host, AgentPermit { pool: self.clone(), state })))
    }

    /// Returns this machine, or else the least busy worker, or `None` after [`HOST_WAIT_TIMEOUT`].
    /// Acquires no permit, because the tasks that hold the permits may be waiting for the caller.
    pub(super) async fn select_any_host(&self, harness: Option<&str>) -> Result<Option<Host>> {
        let select_host = |hosts: Vec<Host>| {
            hosts
                .into_iter()
                .filter(|host| self.get_job_count(host) > 0)
                .min_by_key(|host| (host.worker().is_some(), self.get_active_count(host)))
        };
        self.wait_for_host(harness, select_host).await
    }

    async fn wait_for_host(
        &self,
        harness: Option<&str>,
        select_host: impl Fn(Vec<Host>) -> Option<Host>,
    ) -> Result<Option<Host>> {
        let mut changes = self.subscribe();
        let wait = async {
            loop {
                if let Some(host) = select_host(self.list_hosts(harness)) {
                    return Ok(host);
                }
                self.ensure_compatible_host(harness)?;
                changes.changed().await?;
            }
        };
        tokio::time::timeout(HOST_WAIT_TIMEOUT, wait).await.ok().transpose()
    }

    /// Fails if `local_job_count` is 0 and every known worker is incompatible with `harness`.
    /// An offline worker can be compatible, because it can reconnect.
    fn ensure_compatible_host(&self, harness: Option<&str>) -> Result<()> {
        let (Some(fleet), 0) = (&self.fleet, self.local_job_count) else { return Ok(()) };
        let describe_incompatibility = |worker: &WorkerInfo| {
            Some(format!("{}: {}", worker.name, fleet.find_incompatibility(worker, harness)?))
        };
        let reasons: Option<Vec<_>> =
            fleet.list_known_workers().iter().map(describe_incompatibility).collect();
        match reasons.as_deref() {
            Some([first_reason, ..]) => bail!("no worker can be used. {first_reason}"),
            _ => Ok(()),
        }
    }

    fn list_capacities(
        &self,
        hosts: &[Host],
        current_host: Option<&Host>,
        requirements: &HostRequirements,
    ) -> Vec<HostCapacity> {
        let get_capacity = |host: &Host| HostCapacity {
            job_count: self.get_job_count(host),
            active_count: self.get_active_count(host),
            // Reading a usage limit accesses files, and is unnecessary with a single host.
            limited_until: match hosts {
                [_] => None,
                _ => (requirements.limited_until)(host.login()),
            },
            has_task: current_host.is_some_and(|current_host| current_host.id() == host.id()),
        };
        hosts.iter().map(get_capacity).collect()
    }

    fn get_job_count(&self, host: &Host) -> usize {
        host.worker().map_or(self.local_job_count, |worker| worker.job_count)
    }

    fn get_active_count(&self, host: &Host) -> usize {
        self.active_counts.borrow().get(host.id()).copied().unwrap_or(0)
    }
}

/// The right to run one agent on a host. Dropping it returns it to the pool.
pub(super) struct AgentPermit {
    pool: Rc<ExecutorPool>,
    state: PermitState,
}

enum PermitState {
    Active { host_id: String },
    Landing,
}

impl AgentPermit {
    /// Lets another task start on the host while this one lands.
    pub fn release_for_landing(&mut self) {
        self.decrement_count();
        self.state = PermitState::Landing;
        self.pool.landing_count.update(|count| count + 1);
    }

    fn decrement_count(&self) {
        match &self.state {
            PermitState::Active { host_id } => {
                if let Some(count) = self.pool.active_counts.borrow_mut().get_mut(host_id) {
                    *count -= 1;
                }
            }
            PermitState::Landing => self.pool.landing_count.update(|count| count - 1),
        }
        self.pool.change_notifier.send_replace(());
    }
}

impl Drop for AgentPermit {
    fn drop(&mut self) {
        self.decrement_count();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUIREMENTS: HostRequirements =
        HostRequirements { harness: "claude", limited_until: &|_| None };

    async fn acquire_permit(pool: &Rc<ExecutorPool>) -> AgentPermit {
        pool.acquire_permit(&REQUIREMENTS, None).await.unwrap().unwrap().1
    }

    #[tokio::test]
    async fn dropped_permit_wakes_waiting_task() {
        let pool = ExecutorPool::new(1, None, None);
        let first_permit = acquire_permit(&pool).await;
        let release = async {
            assert_eq!(pool.get_active_count(&Host::Local), 1);
            drop(first_permit);
        };
        let (_second_permit, ()) = tokio::join!(biased; acquire_permit(&pool), release);
        assert_eq!(pool.get_active_count(&Host::Local), 1);
    }

    #[tokio::test]
    async fn landing_task_raises_capacity_by_one_until_it_ends() {
        let pool = ExecutorPool::new(2, None, None);
        let mut permit = acquire_permit(&pool).await;
        permit.release_for_landing();
        permit.release_for_landing();
        assert_eq!(pool.get_active_count(&Host::Local), 0);
        assert_eq!(pool.get_capacity(&REQUIREMENTS), 3);
        drop(permit);
        assert_eq!(pool.get_capacity(&REQUIREMENTS), 2);
    }
}
