//! Job control: stops and continues every process tree with the runner, and measures unsuspended time.
//!
//! Each tree is in a session of its own, so the terminal's SIGTSTP reaches none of them. The runner
//! stops them itself, synchronously: no timer can fire until the suspended time has been recorded.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{self as os, Pid, Signal};
use signal_hook::consts::{SIGCONT, SIGTSTP};
use signal_hook::iterator::Signals;
use tokio::sync::Notify;

use super::platform::{CurrentPlatform, Platform, get_process_api};
use super::table::{ProcessId, ProcessInfo, select_trees};
use super::tracker::load_selector;
use super::tree_id::TreeId;

/// Bounds the wait for a process in uninterruptible sleep, which stops as soon as it wakes.
const MAX_STOP_ROUNDS: usize = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// The states that the last SIGCONT or SIGTSTP has requested.
const RUNNING: usize = 0;
const SUSPENDED: usize = 1;

thread_local! {
    static TREES: RefCell<Vec<RegisteredTree>> = const { RefCell::new(Vec::new()) };
    static SUSPENDED_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

struct RegisteredTree {
    supervisor: Pid,
    id: TreeId,
    record_path: Option<PathBuf>,
}

/// Includes a supervisor and its descendants in every suspension, until it is dropped.
pub(super) struct SuspensionRegistration(TreeId);

impl SuspensionRegistration {
    pub fn new(supervisor: Pid, id: TreeId, record_path: Option<PathBuf>) -> Self {
        TREES.with_borrow_mut(|trees| trees.push(RegisteredTree { supervisor, id, record_path }));
        Self(id)
    }
}

impl Drop for SuspensionRegistration {
    fn drop(&mut self) {
        TREES.with_borrow_mut(|trees| trees.retain(|tree| tree.id != self.0));
    }
}

/// Suspends the run at each SIGTSTP.
pub fn listen_for_suspension() -> Result<()> {
    if is_terminal_without_job_control() {
        return Ok(());
    }
    let requested_state = Arc::new(AtomicUsize::new(RUNNING));
    signal_hook::flag::register_usize(SIGTSTP, requested_state.clone(), SUSPENDED)?;
    signal_hook::flag::register_usize(SIGCONT, requested_state.clone(), RUNNING)?;
    let mut signals = Signals::new([SIGTSTP])?;
    let sender = Arc::new(Notify::new());
    let receiver = sender.clone();
    // SIGTSTP also stops a child between `vfork` and `exec`, and the main thread is blocked until
    // that child continues. So another thread has to continue it.
    std::thread::Builder::new().spawn(move || {
        for _ in signals.forever() {
            let api = get_process_api();
            api.list_children(os::getpid())
                .iter()
                .for_each(|child| api.signal_process(child, Signal::CONT));
            sender.notify_one();
        }
    })?;
    tokio::task::spawn_local(async move {
        loop {
            receiver.notified().await;
            suspend_run(&requested_state);
        }
    });
    Ok(())
}

/// Returns true under `ssh -t` or `docker run -it`, where no shell could continue the run. The kernel
/// discards the SIGTSTP of such a process group, unless a handler is installed.
fn is_terminal_without_job_control() -> bool {
    CurrentPlatform::is_in_group_of_session_leader() && std::fs::File::open("/dev/tty").is_ok()
}

/// Stops all trees and this process. Returns after SIGCONT, when the trees are running again.
fn suspend_run(requested_state: &AtomicUsize) {
    let start = Instant::now();
    let stopped = stop_trees();
    tracing::debug!(process_count = stopped.len(), "received SIGTSTP; suspended the run");
    // A SIGCONT that has already arrived would not wake this process.
    if requested_state.swap(RUNNING, Ordering::SeqCst) == SUSPENDED {
        _ = os::kill_process(os::getpid(), Signal::STOP);
    }
    // Children are continued first, so that no parent shell sees a stopped job.
    stopped
        .iter()
        .rev()
        .for_each(|process| get_process_api().signal_process(process, Signal::CONT));
    SUSPENDED_TIME.set(SUSPENDED_TIME.get() + start.elapsed());
    tracing::debug!(duration = ?start.elapsed(), "continued the run");
}

/// Stops all process trees, and returns the stopped processes, parents first. SIGSTOP is used because
/// SIGTSTP can be caught, and has no effect on an orphaned process group.
fn stop_trees() -> Vec<ProcessId> {
    let mut stopped = Vec::new();
    let mut seen = HashSet::new();
    // A process can fork until it has stopped, so the listing is repeated.
    for _ in 0..MAX_STOP_ROUNDS {
        let mut running = list_processes_to_stop();
        running.retain(|process| !process.is_stopped);
        if running.is_empty() {
            break;
        }
        for ProcessInfo { id, .. } in running {
            get_process_api().signal_process(&id, Signal::STOP);
            if seen.insert(id) {
                stopped.push(id);
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    stopped
}

/// Returns the processes of all trees, parents first.
fn list_processes_to_stop() -> Vec<ProcessInfo> {
    let api = get_process_api();
    let mut processes = api.list_processes();
    if api.can_adopt_orphans() {
        return select_trees(processes, is_supervisor);
    }
    let mut selector = TREES.with_borrow(|trees| {
        load_selector(trees.iter().map(|tree| (tree.id, tree.record_path.as_deref())))
    });
    processes.retain(is_supervisor);
    selector.sessions.extend(processes.iter().map(|supervisor| supervisor.id.pid));
    // Without a parent-death signal, nothing would continue a stopped supervisor if the runner is killed.
    api.find_tree_members(&selector).into_iter().filter(|process| !is_supervisor(process)).collect()
}

/// The parent is compared too, because the pid of a reaped supervisor can be reused.
fn is_supervisor(process: &ProcessInfo) -> bool {
    process.parent_pid == Some(os::getpid())
        && TREES.with_borrow(|trees| trees.iter().any(|tree| tree.supervisor == process.id.pid))
}

/// Measures the time during which the run is not suspended.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    start: Instant,
    suspended_before_start: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { start: Instant::now(), suspended_before_start: SUSPENDED_TIME.get() }
    }

    pub fn elapsed(self) -> Duration {
        self.start.elapsed().saturating_sub(SUSPENDED_TIME.get() - self.suspended_before_start)
    }

    /// Returns when [`Self::elapsed`] has reached `deadline`.
    pub async fn sleep_until(self, deadline: Duration) {
        while let Some(remaining) = deadline.checked_sub(self.elapsed()) {
            tokio::time::sleep(remaining).await;
        }
    }
}
