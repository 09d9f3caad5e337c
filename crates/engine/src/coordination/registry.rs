//! Registers this runner among its peers, and publishes its claims, usage and reservations.
//!
//! Each runner holds a lock file while it is alive, and writes a record next to it. The record's
//! claims are valid only while the lock is held, so none is ever stale. After changing its record,
//! a runner wakes the others.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use tickoff_agent::Allowance;
use tickoff_core::outcome::{TaskResult, Usage, UsageTotals};
use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::PeerState;
use tickoff_sys::fs::{self, FairLock, FileLock, list_files_with_extension};
use tokio::sync::{MutexGuard, Notify};

use super::budget_share::{ReservationRequest, compute_allowance};
use super::inbox::Inbox;
use super::peer_runner::PeerRunner;
use super::runner_name::acquire_runner_name;
use super::runner_record::{ReservationRecord, RunnerRecord};
use super::wakeup::{WakeupSocket, send_wakeup};
use crate::journal::{ControlRequest, RunnerSummary};
use crate::state_paths;

/// The scope in which every run in place registers, because they exclude each other.
pub const IN_PLACE_RUNNER_SCOPE: &str = "in-place";

/// This runner's membership among the runners of one scope, which is one plan on one branch.
pub struct RunnerRegistry {
    directory: PathBuf,
    claim_lock: FairLock,
    record: RefCell<RunnerRecord>,
    peer_socket: WakeupSocket,
    control_socket: WakeupSocket,
    /// The ids of the peers whose exit a thread is waiting for.
    watched_peers: RefCell<HashSet<String>>,
    /// The locks that show that this runner is alive, and that reserve its name.
    locks: Vec<FileLock>,
    reservation_released: Notify,
    /// Whether no other runner can join. A standalone runner runs one agent at a time.
    is_standalone: bool,
}

impl RunnerRegistry {
    /// Registers this runner in `scope`. If no runner is alive there, the previous records are removed.
    /// Fails if a live runner already has the requested `name`.
    pub async fn join(state_directory: &Path, scope: &str, name: Option<&str>) -> Result<Self> {
        Self::register(state_directory, scope, name, false).await
    }

    /// Like [`Self::join`], but if `keeps_exited_runners`, their usage and their abandoned tasks
    /// still apply, as if one of them were alive.
    pub async fn register(
        state_directory: &Path,
        scope: &str,
        name: Option<&str>,
        keeps_exited_runners: bool,
    ) -> Result<Self> {
        let directory = get_scope_directory(state_directory, scope);
        fs::create_private_dir(&directory)?;
        let claim_lock = FairLock::new(directory.with_extension("lock"));
        let guard = claim_lock.acquire().await?;
        if !keeps_exited_runners && !Self::has_live_runners(state_directory, scope) {
            fs::remove_path(&directory)?;
            fs::create_private_dir(&directory)?;
        }
        let uuid = uuid::Uuid::new_v4();
        let id = format!("{:.8}", uuid.to_string());
        let random_index = uuid.as_bytes()[15].into();
        let (runner_name, name_lock) =
            acquire_runner_name(state_directory, name, random_index)?.unzip();
        let mut locks = vec![FileLock::acquire(&directory.join(format!("{id}.lock"))).await?];
        locks.extend(name_lock);
        drop(guard);

        let peer_socket = WakeupSocket::bind().await?;
        let control_socket = WakeupSocket::bind().await?;
        let runner_name = runner_name.unwrap_or_else(|| id.clone());
        tracing::debug!(id, runner_name, scope, "registered the runner");
        let runner = RunnerSummary {
            id,
            runner_name,
            landed_count: 0,
            usage_totals: UsageTotals::default(),
        };
        let record = RunnerRecord::new(runner, peer_socket.get_port()?, control_socket.get_port()?);
        let registry = Self {
            directory,
            claim_lock,
            record: RefCell::new(record),
            peer_socket,
            control_socket,
            watched_peers: RefCell::default(),
            locks,
            reservation_released: Notify::new(),
            is_standalone: false,
        };
        registry.publish_record()?;
        Ok(registry)
    }

    /// Creates a registry for a run that shares neither tasks nor budget limits with any other.
    pub async fn create_standalone(state_directory: &Path, name: Option<&str>) -> Result<Self> {
        fs::create_private_dir(state_directory)?;
        let mut number = 1;
        loop {
            let scope = format!("alone-{number}");
            let lock_file = state_paths::get_standalone_lock_file(state_directory, &scope);
            if let Some(lock) = FileLock::try_acquire(&lock_file)? {
                let mut registry = Self::join(state_directory, &scope, name).await?;
                registry.locks.push(lock);
                registry.is_standalone = true;
                return Ok(registry);
            }
            number += 1;
        }
    }

    pub fn has_live_runners(state_directory: &Path, scope: &str) -> bool {
        list_held_lock_files(&get_scope_directory(state_directory, scope)).next().is_some()
    }

    /// Returns the live runners of all scopes.
    pub fn list_live_runners(state_directory: &Path) -> Vec<PeerRunner> {
        let directory = state_paths::get_registries_directory(state_directory);
        let scopes = directory.read_dir().into_iter().flatten().flatten();
        scopes
            .flat_map(|scope| list_held_lock_files(&scope.path()))
            .filter_map(PeerRunner::read)
            .collect()
    }

    /// Returns the summaries of the runners in `scope`, alive or not.
    pub fn list_scope_summaries(state_directory: &Path, scope: &str) -> Vec<RunnerSummary> {
        let directory = get_scope_directory(state_directory, scope);
        let read_summary = |path: PathBuf| {
            let record: RunnerRecord = fs::read_record(&path).ok()??;
            let is_alive = FileLock::is_held(&path.with_extension("lock"));
            Some(if is_alive { record.runner } else { record.into_final_summary() })
        };
        list_files_with_extension(&directory, "json").filter_map(read_summary).collect()
    }

    /// Returns the number of tasks that count towards `-n`, for all runners in `scope`.
    pub fn count_completed_tasks(state_directory: &Path, scope: &str) -> usize {
        let directory = get_scope_directory(state_directory, scope);
        let read_count =
            |path: PathBuf| fs::read_record::<RunnerRecord>(&path).ok()??.completed_count;
        list_files_with_extension(&directory, "json").filter_map(read_count).sum()
    }

    /// Removes and returns the oldest request in this runner's inbox.
    pub fn take_request(&self) -> Option<ControlRequest> {
        Inbox::from_lock_file(&self.get_lock_path(&self.record.borrow())).take_request()
    }

    /// Returns when a request has been sent, unless the sender's datagram cannot reach this process.
    pub async fn wait_for_request(&self) {
        self.control_socket.wait().await;
    }

    pub fn get_own_summary(&self) -> RunnerSummary {
        self.record.borrow().runner.clone()
    }

    /// Returns the summary of this runner, followed by those of all its peers, alive or not.
    pub fn list_runner_summaries(&self) -> Vec<RunnerSummary> {
        let mut summaries = vec![self.get_own_summary()];
        for record in self.read_peer_records() {
            summaries.push(if self.is_alive(&record) {
                record.runner
            } else {
                record.into_final_summary()
            });
        }
        summaries
    }

    /// Returns the usage of this runner and all its peers, alive or not.
    pub fn sum_usage(&self) -> UsageTotals {
        RunnerSummary::sum_usage(&self.list_runner_summaries())
    }

    /// Acquires the lock that must be held to read the peers' records, then read the plan, and then
    /// claim tasks. That order guarantees that a task which a peer has landed is read as ticked.
    pub async fn acquire_claim_lock(&self) -> Result<(FileLock, MutexGuard<'_, ()>)> {
        self.claim_lock.acquire().await
    }

    /// Returns the tasks that other runners hold, and starts to watch those runners for their exit.
    pub fn read_peer_state(&self) -> PeerState {
        let mut peers = PeerState::default();
        for record in self.read_peer_records() {
            if self.is_alive(&record) {
                self.watch_for_exit(&record);
                peers.has_live_runners = true;
                peers.running.extend(record.running_tasks);
            }
            peers.failed.extend(record.abandoned_tasks);
            peers.red.extend(record.red_tasks);
        }
        peers
    }

    /// Returns the tasks that this runner and its live peers have claimed.
    pub fn list_running_tasks(&self) -> HashSet<TaskKey> {
        let mut tasks = self.read_peer_state().running;
        tasks.extend(self.record.borrow().running_tasks.iter().cloned());
        tasks
    }

    /// Claims `tasks` for this runner. If the record cannot be written, none of them is claimed.
    pub fn claim_tasks(&self, tasks: Vec<TaskKey>) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        tracing::debug!(?tasks, "claiming tasks");
        let previous_claims = self.record.borrow().running_tasks.clone();
        let result = self.update_record(|record| record.running_tasks.extend(tasks));
        if result.is_err() {
            self.record.borrow_mut().running_tasks = previous_claims;
        }
        result
    }

    /// Ends the claim on `task`, which has ended with `result`.
    pub fn release_task(&self, task: &TaskKey, result: &TaskResult) -> Result<()> {
        self.update_record(|record| record.release_task(task, result))
    }

    /// Like [`Self::release_task`], and records the tasks that now count towards `-n`.
    pub fn release_plan_task(
        &self,
        task: &TaskKey,
        result: &TaskResult,
        completed_count: usize,
    ) -> Result<()> {
        self.update_record(|record| {
            record.release_task(task, result);
            record.completed_count = Some(completed_count);
        })
    }

    /// Lets other runners start `task`, which this runner had abandoned.
    pub fn clear_abandoned_task(&self, task: &TaskKey) -> Result<()> {
        self.update_record(|record| _ = record.abandoned_tasks.remove(task))
    }

    pub fn end_scheduling(&self) -> Result<()> {
        self.update_record(|record| record.has_ended_scheduling = true)
    }

    /// Like [`Self::clear_abandoned_task`] for exited runners, whose records apply while any runner is alive.
    pub fn clear_abandoned_task_of_exited_runners(
        state_directory: &Path,
        scope: &str,
        task: &TaskKey,
    ) -> Result<()> {
        clear_abandoned_task_in_records(&get_scope_directory(state_directory, scope), task)
    }

    /// Like [`Self::clear_abandoned_task_of_exited_runners`] for this runner's scope.
    pub fn clear_abandoned_task_of_exited_peers(&self, task: &TaskKey) -> Result<()> {
        clear_abandoned_task_in_records(&self.directory, task)
    }

    /// Sends `request` to every live runner of this scope, including this one.
    pub fn broadcast_request(&self, request: &ControlRequest) -> Result<()> {
        let mut runners = list_held_lock_files(&self.directory).filter_map(PeerRunner::read);
        runners.try_for_each(|runner| runner.send_request(request))
    }

    /// Adds `usage_totals` to this runner's record. The totals in memory stay correct if the write fails.
    pub fn record_usage(&self, usage_totals: &UsageTotals) {
        if let Err(error) = self.update_record(|record| record.runner.usage_totals += usage_totals)
        {
            tracing::debug!(%error, "cannot publish the runner's usage");
        }
    }

    /// Reserves a share of the budget for one attempt. Returns `None` if too much of the remaining budget is reserved.
    pub async fn try_reserve_budget(
        &self,
        mut request: ReservationRequest,
    ) -> Result<Option<Reservation<'_>>> {
        let _lock = self.acquire_claim_lock().await?;
        if self.record.borrow().job_count != request.job_count {
            self.update_record(|record| record.job_count = request.job_count)?;
        }
        request.includes_idle_jobs &= !self.is_standalone;
        // An attempt publishes its usage before it releases its reservation, so reading in the
        // opposite order can count it twice but never miss it.
        let mut live_records: Vec<_> =
            self.read_peer_records().filter(|record| self.is_alive(record)).collect();
        live_records.push(self.record.borrow().clone());
        let allowance = compute_allowance(&request, &live_records, &self.sum_usage());
        tracing::debug!(?allowance, "computed a share of the budget");
        let Some(allowance) = allowance else { return Ok(None) };

        // This is created before the write, so that its drop removes the entry if the write fails.
        let reservation =
            Reservation { registry: self, id: uuid::Uuid::new_v4().as_u128(), allowance };
        let entry = ReservationRecord { id: reservation.id, allowance, usage: Usage::default() };
        self.update_record(|record| record.reservations.push(entry))?;
        Ok(Some(reservation))
    }

    /// Returns when this runner releases a reservation.
    pub async fn wait_for_release(&self) {
        self.reservation_released.notified().await;
    }

    /// Returns when a peer has changed its record or exited.
    pub async fn wait_for_peer_change(&self) {
        self.peer_socket.wait().await;
    }

    /// Returns a time that changes with any record. It covers peers whose datagrams cannot reach this
    /// process, such as those in a container.
    pub fn read_modification_time(&self) -> Option<SystemTime> {
        self.directory.metadata().and_then(|metadata| metadata.modified()).ok()
    }

    /// Applies `change` in memory, and publishes it. If that fails, the next successful write includes it.
    fn update_record(&self, change: impl FnOnce(&mut RunnerRecord)) -> Result<()> {
        change(&mut self.record.borrow_mut());
        self.publish_record()
    }

    /// Writes this runner's record, and wakes its live peers.
    fn publish_record(&self) -> Result<()> {
        self.write_record()?;
        for peer in self.read_peer_records().filter(|peer| self.is_alive(peer)) {
            send_wakeup(peer.peer_port);
        }
        Ok(())
    }

    fn write_record(&self) -> Result<()> {
        fs::write_record(&self.get_own_record_path(), &*self.record.borrow())
    }

    fn read_peer_records(&self) -> impl Iterator<Item = RunnerRecord> {
        let own_path = self.get_own_record_path();
        let read_peer_record = |path: PathBuf| {
            fs::read_record(&path).unwrap_or_else(|error| {
                tracing::debug!(error = format!("{error:#}"), "ignored the record of a peer");
                None
            })
        };
        list_files_with_extension(&self.directory, "json")
            .filter(move |path| *path != own_path)
            .filter_map(read_peer_record)
    }

    fn get_own_record_path(&self) -> PathBuf {
        self.directory.join(format!("{}.json", self.record.borrow().runner.id))
    }

    fn get_lock_path(&self, record: &RunnerRecord) -> PathBuf {
        self.directory.join(format!("{}.lock", record.runner.id))
    }

    fn is_alive(&self, peer: &RunnerRecord) -> bool {
        FileLock::is_held(&self.get_lock_path(peer))
    }

    /// Starts a thread that wakes this runner when `peer` exits, unless there is one already.
    fn watch_for_exit(&self, peer: &RunnerRecord) {
        if self.watched_peers.borrow_mut().insert(peer.runner.id.clone()) {
            let own_port = self.record.borrow().peer_port;
            let lock_file = self.get_lock_path(peer);
            std::thread::spawn(move || {
                FileLock::acquire_shared(&lock_file).map(|_| send_wakeup(own_port))
            });
        }
    }
}

/// One attempt's share of the budget, which is released on drop.
pub struct Reservation<'a> {
    registry: &'a RunnerRegistry,
    id: u128,
    pub allowance: Allowance,
}

impl Reservation<'_> {
    /// Stores the `usage` that the attempt has reported so far.
    pub fn record_usage(&self, usage: Usage) {
        for entry in &mut self.registry.record.borrow_mut().reservations {
            if entry.id == self.id {
                entry.usage = usage;
            }
        }
        // The value is read only after a kill, so a failed write must not end the attempt.
        if let Err(error) = self.registry.write_record() {
            tracing::debug!(%error, "cannot store the usage of a reservation");
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let result = self
            .registry
            .update_record(|record| record.reservations.retain(|entry| entry.id != self.id));
        if let Err(error) = result {
            tracing::debug!(%error, "cannot publish the release of a reservation");
        }
        self.registry.reservation_released.notify_waiters();
    }
}

fn clear_abandoned_task_in_records(scope_directory: &Path, task: &TaskKey) -> Result<()> {
    let record_files = list_files_with_extension(scope_directory, "json");
    for file in record_files.filter(|file| !FileLock::is_held(&file.with_extension("lock"))) {
        if let Ok(Some(mut record)) = fs::read_record::<RunnerRecord>(&file)
            && record.abandoned_tasks.remove(task)
        {
            fs::write_record(&file, &record)?;
        }
    }
    Ok(())
}

fn get_scope_directory(state_directory: &Path, scope: &str) -> PathBuf {
    state_paths::get_registries_directory(state_directory).join(scope)
}

/// Returns the lock file of each live runner in `scope_directory`.
fn list_held_lock_files(scope_directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    list_files_with_extension(scope_directory, "lock").filter(|path| FileLock::is_held(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn claims_are_valid_only_while_their_runner_is_alive() {
        let state_directory = tempfile::tempdir().unwrap();
        let first = RunnerRegistry::join(state_directory.path(), "scope", None).await.unwrap();
        let second = RunnerRegistry::join(state_directory.path(), "scope", None).await.unwrap();
        let task = TaskKey::from_name("a");
        first.claim_tasks(vec![task.clone()]).unwrap();
        assert!(second.read_peer_state().running.contains(&task));

        drop(first);
        while second.read_peer_state().has_live_runners {
            second.wait_for_peer_change().await;
        }
        assert!(second.read_peer_state().running.is_empty());
    }

    #[tokio::test]
    async fn claim_that_cannot_be_written_is_not_published_later() {
        let state_directory = tempfile::tempdir().unwrap();
        let first = RunnerRegistry::join(state_directory.path(), "scope", None).await.unwrap();
        let second = RunnerRegistry::join(state_directory.path(), "scope", None).await.unwrap();
        let record_path = first.get_own_record_path();
        fs::remove_path(&record_path).unwrap();
        fs::create_private_dir(&record_path).unwrap();
        assert!(first.claim_tasks(vec![TaskKey::from_name("a")]).is_err());

        fs::remove_path(&record_path).unwrap();
        first.claim_tasks(vec![TaskKey::from_name("b")]).unwrap();
        assert_eq!(Vec::from_iter(second.read_peer_state().running), [TaskKey::from_name("b")]);
    }
}
