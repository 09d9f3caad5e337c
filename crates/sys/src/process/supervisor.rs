//! The process between tickoff and a command, which terminates the command's whole process tree.
//!
//! It forwards SIGINT and SIGTERM, and kills the tree at once on [`KILL_REQUEST_SIGNAL`]. Its
//! parent-death signal is SIGCONT, the only signal that also wakes a supervisor that is stopped with
//! a suspended run. It signals only the command's process group and its own descendants.
//! Where it cannot adopt orphans, it tracks its descendants instead, and polls for its parent's death.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{self as os, Pid, Signal, WaitOptions};
use tokio::signal::unix::{Signal as SignalStream, SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::log_file::LogFile;
use super::orphans::terminate_trees;
use super::platform::{CurrentPlatform, Platform, get_process_api};
pub use super::supervisor_arguments::SUBCOMMAND;
use super::supervisor_arguments::SupervisorArguments;
use super::table::TreeSelector;
use super::terminal::SavedTermios;
use super::tracker::DescendantTracker;
use crate::fs::FileLock;

/// The signal that makes a supervisor kill its tree without a grace period.
pub(super) const KILL_REQUEST_SIGNAL: Signal = Signal::QUIT;

/// The time between a termination request and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
/// The grace period for processes that a command left behind, and for all once tickoff has died.
const SHORT_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// The grace period for a command with `outlives_runner` after tickoff has died.
const LONG_GRACE_PERIOD: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Applies only where there is no parent-death signal.
const RUNNER_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Bounds the wait for the end of the output, if an unkillable process holds the pipe open.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs this process as a supervisor, and returns the command's exit code. `arguments` follow [`SUBCOMMAND`].
pub async fn main(arguments: &[OsString]) -> Result<ExitCode> {
    let describe_usage = || format!("{SUBCOMMAND} is internal");
    let arguments = SupervisorArguments::parse(arguments).with_context(describe_usage)?;
    let (program, program_arguments) = arguments.argv.split_first().with_context(describe_usage)?;

    let mut signals = SignalStreams::listen()?;
    let api = get_process_api();
    api.adopt_orphans()?;
    // Without a controlling terminal, no descendant can read the user's keystrokes.
    os::setsid()?;
    // The supervisor restores the terminal, so that it is restored even if tickoff is killed.
    let saved_terminal = SavedTermios::from_stdin();
    let _process_lock =
        arguments.process_lock_file.as_deref().map(FileLock::acquire_shared).transpose()?;
    if is_runner_dead(&arguments) {
        return Ok(ExitCode::FAILURE);
    }

    let tracker = (!api.can_adopt_orphans())
        .then(|| DescendantTracker::start(arguments.tree_id, arguments.record_path.as_deref()))
        .transpose()
        .context("cannot track the descendants of a command")?;
    let mut command = Command::new(program);
    command.args(program_arguments).process_group(0);
    let logger = if arguments.is_logged { Some(start_logger(&mut command)?) } else { None };
    let child = match arguments.tree_id {
        Some(id) => api.spawn_in_tree(&mut command, id),
        None => command.spawn(),
    };
    // `command` holds the write end of the logger's pipe.
    drop(command);
    let child = child.with_context(|| format!("cannot start {}", program.display()))?;

    let mut supervisor = Supervisor {
        arguments: &arguments,
        leader: Pid::from_child(&child),
        has_terminal: saved_terminal.is_some(),
        has_lost_runner: false,
        kill_deadline: None,
        tracker,
    };
    let exit_code = supervisor.wait_for_leader(&mut signals).await;
    supervisor.terminate_remaining_processes().await;
    if let Some(logger) = logger {
        _ = timeout(DRAIN_TIMEOUT, logger).await;
    }
    Ok(ExitCode::from(exit_code))
}

struct SignalStreams {
    interrupt: SignalStream,
    terminate: SignalStream,
    kill_request: SignalStream,
    hangup: SignalStream,
    child_changed: SignalStream,
    resized: SignalStream,
    continued: SignalStream,
}

impl SignalStreams {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            kill_request: signal(SignalKind::from_raw(KILL_REQUEST_SIGNAL.as_raw()))?,
            hangup: signal(SignalKind::hangup())?,
            child_changed: signal(SignalKind::child())?,
            resized: signal(SignalKind::window_change())?,
            continued: signal(SignalKind::from_raw(Signal::CONT.as_raw()))?,
        })
    }
}

/// The state of a supervisor whose command has started. Errors from sending signals are ignored,
/// because the receiver may have exited already.
struct Supervisor<'a> {
    arguments: &'a SupervisorArguments,
    /// The command's process, which leads its own process group.
    leader: Pid,
    has_terminal: bool,
    has_lost_runner: bool,
    /// The time at which the command is killed. `None` until its termination is requested.
    kill_deadline: Option<Instant>,
    /// `None` if this process adopts its orphaned descendants.
    tracker: Option<Arc<DescendantTracker>>,
}

impl Supervisor<'_> {
    /// Handles `signals` until the leader exits, and returns its exit code.
    async fn wait_for_leader(&mut self, signals: &mut SignalStreams) -> u8 {
        loop {
            let kill_deadline = self.kill_deadline;
            tokio::select! {
                _ = signals.child_changed.recv() => {
                    if let Some(exit_code) = reap_children(self.leader).leader_exit_code {
                        return exit_code;
                    }
                    if self.has_terminal {
                        // No shell could continue the command after Ctrl-Z.
                        _ = os::kill_process_group(self.leader, Signal::CONT);
                    }
                }
                _ = signals.resized.recv() => self.forward_signal(Signal::WINCH),
                _ = signals.interrupt.recv() => self.start_termination(Some(Signal::INT), GRACE_PERIOD),
                _ = signals.terminate.recv() => self.start_termination(Some(Signal::TERM), GRACE_PERIOD),
                _ = signals.kill_request.recv() => self.start_termination(None, Duration::ZERO),
                _ = signals.hangup.recv() => self.handle_runner_death(),
                _ = signals.continued.recv() => self.check_runner(),
                () = sleep(RUNNER_POLL_INTERVAL), if self.tracker.is_some() => self.check_runner(),
                () = sleep_until(kill_deadline.unwrap_or_else(Instant::now)), if kill_deadline.is_some() => {
                    _ = os::kill_process_group(self.leader, Signal::KILL);
                    _ = os::kill_process(self.leader, Signal::KILL);
                    sleep(POLL_INTERVAL).await;
                }
            }
        }
    }

    /// Handles the runner's death, once.
    fn check_runner(&mut self) {
        if !self.has_lost_runner && is_runner_dead(self.arguments) {
            self.has_lost_runner = true;
            self.handle_runner_death();
        }
    }

    fn handle_runner_death(&mut self) {
        if self.arguments.outlives_runner {
            self.start_termination(None, LONG_GRACE_PERIOD);
        } else {
            self.start_termination(Some(Signal::TERM), SHORT_GRACE_PERIOD);
        }
    }

    /// Sends `signal`, if there is one, and schedules SIGKILL after at most `grace_period`.
    fn start_termination(&mut self, signal: Option<Signal>, grace_period: Duration) {
        if let Some(tracker) = &self.tracker {
            // The signal may orphan descendants that have started since the last sample.
            tracker.sample_descendants();
        }
        if let Some(signal) = signal {
            self.forward_signal(signal);
        }
        if is_runner_dead(self.arguments) {
            // The runner may have been killed while the run was suspended.
            self.continue_descendants();
        }
        self.kill_deadline = Some(self.compute_kill_deadline(grace_period));
    }

    /// Sends SIGCONT to every descendant, children before their parents.
    fn continue_descendants(&self) {
        let api = get_process_api();
        for process in api.find_tree_members(&self.build_selector()).iter().rev() {
            if process.id.pid != os::getpid() {
                api.signal_process(&process.id, Signal::CONT);
            }
        }
    }

    /// Returns a selector for this process, which leads its session, and its descendants.
    fn build_selector(&self) -> TreeSelector {
        match &self.tracker {
            Some(tracker) => tracker.build_selector(),
            None => TreeSelector { sessions: [os::getpid()].into(), ..TreeSelector::default() },
        }
    }

    /// Returns the end of `grace_period`, or the current deadline if that is earlier.
    fn compute_kill_deadline(&self, grace_period: Duration) -> Instant {
        let deadline = Instant::now() + grace_period;
        self.kill_deadline.map_or(deadline, |current| current.min(deadline))
    }

    fn forward_signal(&self, signal: Signal) {
        if self.arguments.is_sandboxed {
            CurrentPlatform::signal_sandboxed_command(self.leader, signal);
        } else {
            _ = os::kill_process_group(self.leader, signal);
        }
    }

    /// Terminates the processes that the leader left behind when it exited.
    async fn terminate_remaining_processes(&self) {
        let kill_deadline = self.compute_kill_deadline(SHORT_GRACE_PERIOD);
        if self.tracker.is_some() {
            // A process that cannot be terminated must not replace the command's exit code.
            _ = terminate_trees(|| self.build_selector(), kill_deadline - Instant::now()).await;
        } else {
            terminate_descendants(self.leader, kill_deadline).await;
        }
    }
}

fn is_runner_dead(arguments: &SupervisorArguments) -> bool {
    os::getppid() != arguments.runner_pid
}

/// Gives `command` a pipe for its output, and copies from it to the log on standard output.
fn start_logger(command: &mut Command) -> Result<JoinHandle<()>> {
    let (reader, writer) = io::pipe()?;
    command.stdout(writer.try_clone()?).stderr(writer);
    let file = io::stdout().as_fd().try_clone_to_owned()?.into();
    let mut log = LogFile::from_file(file).with_failure_lines();
    Ok(tokio::task::spawn_blocking(move || {
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        // A log that cannot be written must not change the command's result.
        if io::copy(&mut reader, &mut log).is_err() {
            _ = io::copy(&mut reader, &mut io::sink());
        }
    }))
}

/// Terminates this process's children, then the orphans that it inherits from them, until none is left.
async fn terminate_descendants(leader: Pid, kill_deadline: Instant) {
    let mut signalled = HashSet::new();
    // The deadline applies to a process that cannot be signalled, such as one under sudo.
    while reap_children(leader).has_children && Instant::now() < kill_deadline + GRACE_PERIOD {
        for child in get_process_api().list_children(os::getpid()).into_iter().map(|id| id.pid) {
            if Instant::now() >= kill_deadline {
                _ = os::kill_process(child, Signal::KILL);
            } else if signalled.insert(child) {
                _ = os::kill_process(child, Signal::TERM);
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

struct ReapResult {
    leader_exit_code: Option<u8>,
    has_children: bool,
}

/// Reaps every child that has exited, without blocking.
fn reap_children(leader: Pid) -> ReapResult {
    let mut code = None;
    loop {
        match os::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == leader => {
                let status = status.exit_status().or(status.terminating_signal().map(|n| 128 + n));
                code = Some(status.and_then(|status| u8::try_from(status).ok()).unwrap_or(1));
            }
            Ok(Some(_)) => {}
            result => return ReapResult { leader_exit_code: code, has_children: result.is_ok() },
        }
    }
}
