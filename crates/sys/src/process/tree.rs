//! Spawns a command under a supervisor, and waits for its whole process tree.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::signal::unix::{SignalKind, signal};

use super::cancel::{CancelReason, CancelToken};
use super::log_file::LogFile;
use super::orphans::{GRACE_PERIOD, TreeRecord, terminate_trees};
use super::platform::{CurrentPlatform, Platform};
use super::spawn_context::SpawnContext;
use super::supervisor::KILL_REQUEST_SIGNAL;
use super::supervisor_arguments::SupervisorArguments;
use super::suspension::{Stopwatch, SuspensionRegistration};
use super::trace::{format_arguments, format_option_names};
use super::tracker::load_selector;
use super::tree_id::TreeId;

/// The variables that contain tickoff's own credentials. No command inherits them.
const CREDENTIAL_VARIABLES: [&str; 2] = ["TICKOFF_NOTIFY", "TICKOFF_NATS_TOKEN"];

/// The way in which a process tree ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProcessExit {
    /// The exit code, or 128 plus the signal number, as a shell reports it.
    Code(i32),
    TimedOut,
    Interrupted,
}

/// The signal that asks a command to exit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TerminationSignal {
    /// SIGINT.
    Interrupt,
    /// SIGTERM.
    Terminate,
}

impl From<TerminationSignal> for Signal {
    fn from(signal: TerminationSignal) -> Self {
        match signal {
            TerminationSignal::Interrupt => Self::INT,
            TerminationSignal::Terminate => Self::TERM,
        }
    }
}

pub struct StdioStreams {
    pub stdin: Stdio,
    pub stdout: Stdio,
    pub stderr: Stdio,
}

/// A running command and all its descendants. Dropping it asks them to exit.
pub struct ProcessTree {
    supervisor: Child,
    id: TreeId,
    started_at: Instant,
    record: Option<TreeRecord>,
    /// The signal that the command receives on timeout or on a termination request.
    pub termination_signal: TerminationSignal,
    /// Whether the command uses tickoff's terminal, and therefore receives SIGWINCH.
    pub has_terminal: bool,
    _registration: Option<SuspensionRegistration>,
    _temp_directory: Option<TempDir>,
}

impl ProcessTree {
    /// Spawns `command` with `streams`. Its arguments may contain a prompt, so only option names are traced.
    pub fn spawn(command: &Command, context: &SpawnContext, streams: StdioStreams) -> Result<Self> {
        Self::spawn_supervisor(command, context, streams, false)
    }

    /// Spawns `command` with its output in `log`. The supervisor copies the output, so the command
    /// can still write after the runner has died.
    pub(super) fn spawn_logged(
        command: &Command,
        context: &SpawnContext,
        stdin: Stdio,
        log: LogFile,
    ) -> Result<Self> {
        let file = log.into_file();
        let streams = StdioStreams { stdin, stdout: file.try_clone()?.into(), stderr: file.into() };
        Self::spawn_supervisor(command, context, streams, true)
    }

    fn spawn_supervisor(
        command: &Command,
        context: &SpawnContext,
        streams: StdioStreams,
        is_logged: bool,
    ) -> Result<Self> {
        let id = TreeId::generate();
        let mut argv = vec![command.get_program().to_owned()];
        argv.extend(command.get_args().map(OsString::from));
        let mut temp_directory = None;
        if let Some(sandbox) = &context.sandbox {
            let sandboxed =
                CurrentPlatform::build_sandboxed_command(sandbox, &context.directory, argv)?;
            argv = sandboxed.argv;
            temp_directory = sandboxed.temp_directory;
        }
        let executable = CurrentPlatform::get_current_executable()?;
        let record = TreeRecord::create(id, context);
        let record_path = record.as_ref().map(|record| record.path().to_owned());
        let arguments = SupervisorArguments {
            record_path: record_path.clone(),
            tree_id: Some(id),
            is_logged,
            runner_pid: Some(rustix::process::getpid()),
            outlives_runner: context.outlives_runner,
            is_sandboxed: context.sandbox.is_some(),
            process_lock_file: context.process_lock_file.clone(),
            argv,
        };
        let mut supervisor_command = tokio::process::Command::new(executable);
        supervisor_command.arg0("tickoff").args(arguments.into_arguments());
        supervisor_command.current_dir(&context.directory);
        supervisor_command.stdin(streams.stdin).stdout(streams.stdout).stderr(streams.stderr);
        set_environment(&mut supervisor_command, command, context);

        let program = Path::new(command.get_program()).display();
        let supervisor = supervisor_command.spawn().with_context(|| {
            format!("cannot start {program} in {}", context.directory.display())
        })?;
        tracing::debug!(
            tree_id = id.get(),
            supervisor_pid = supervisor.id(),
            %program,
            arguments = ?if is_logged { format_arguments(command.get_args()) } else { format_option_names(command.get_args()) },
            directory = %context.directory.display(),
            is_sandboxed = context.sandbox.is_some(),
            "spawned a process tree"
        );
        // A command that must not be interrupted must not be suspended either.
        let registration = if context.outlives_runner {
            None
        } else {
            get_pid(&supervisor).map(|pid| SuspensionRegistration::new(pid, id, record_path))
        };
        Ok(Self {
            supervisor,
            id,
            started_at: Instant::now(),
            record,
            termination_signal: TerminationSignal::Terminate,
            has_terminal: false,
            _registration: registration,
            _temp_directory: temp_directory,
        })
    }

    /// Returns the ends of the streams that were spawned as pipes.
    pub fn take_pipes(&mut self) -> (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>) {
        (self.supervisor.stdin.take(), self.supervisor.stdout.take(), self.supervisor.stderr.take())
    }

    /// Waits for the tree to exit. Terminates it after `timeout`, on cancellation, or when
    /// `termination_request` completes. Time during which the run is suspended does not count.
    pub async fn wait(
        &mut self,
        timeout: Duration,
        cancel_token: &CancelToken,
        termination_request: impl Future<Output = ()>,
    ) -> Result<ProcessExit> {
        let resize_target = if self.has_terminal { get_pid(&self.supervisor) } else { None };
        let termination_signal = Signal::from(self.termination_signal);
        let (status, exit) = tokio::select! {
            biased;
            status = self.supervisor.wait() => {
                let status = status?;
                (status, classify_exit(status, cancel_token))
            }
            reason = cancel_token.cancelled() => {
                let signal = self.select_cancel_signal(reason);
                (self.terminate(signal, cancel_token).await?, ProcessExit::Interrupted)
            }
            () = Stopwatch::start().sleep_until(timeout) => {
                (self.terminate(termination_signal, cancel_token).await?, ProcessExit::TimedOut)
            }
            () = termination_request => {
                let exit = ProcessExit::Code(128 + termination_signal.as_raw());
                (self.terminate(termination_signal, cancel_token).await?, exit)
            }
            never = forward_resizes(resize_target) => match never {},
        };
        let duration = self.started_at.elapsed();
        tracing::debug!(tree_id = self.id.get(), ?exit, %status, ?duration, "process tree exited");
        self.clean_up(status).await?;
        Ok(exit)
    }

    /// An interactive program treats SIGINT as a keystroke, so it always receives SIGTERM.
    fn select_cancel_signal(&self, reason: CancelReason) -> Signal {
        match reason {
            CancelReason::Interrupt | CancelReason::Internal if !self.has_terminal => Signal::INT,
            _ => Signal::TERM,
        }
    }

    /// Sends `signal` and waits for the supervisor. The user's second request kills the tree at once.
    async fn terminate(
        &mut self,
        signal: Signal,
        cancel_token: &CancelToken,
    ) -> Result<ExitStatus> {
        self.send_signal(signal);
        tokio::select! {
            status = self.supervisor.wait() => Ok(status?),
            () = cancel_token.wait_until_forced() => {
                self.send_signal(KILL_REQUEST_SIGNAL);
                Ok(self.supervisor.wait().await?)
            }
        }
    }

    /// Removes the tree's record. A supervisor that a signal killed has not terminated its tree, so
    /// that is done first.
    async fn clean_up(&mut self, supervisor_status: ExitStatus) -> Result<()> {
        if supervisor_status.signal().is_some() {
            let selector = load_selector([(self.id, self.record.as_ref().map(TreeRecord::path))]);
            terminate_trees(|| selector.clone(), GRACE_PERIOD).await?;
        }
        if let Some(record) = self.record.take() {
            record.remove();
        }
        Ok(())
    }

    fn send_signal(&self, signal: Signal) {
        if let Some(pid) = get_pid(&self.supervisor) {
            let result = rustix::process::kill_process(pid, signal);
            tracing::debug!(tree_id = self.id.get(), ?signal, ?result, "signalled a supervisor");
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.send_signal(Signal::TERM);
    }
}

/// Applies the environment changes of the sandbox, `context` and `command`, in that order.
fn set_environment(
    supervisor_command: &mut tokio::process::Command,
    command: &Command,
    context: &SpawnContext,
) {
    if let Some(sandbox) = &context.sandbox {
        for name in &sandbox.removed_variables {
            supervisor_command.env_remove(name);
        }
        supervisor_command.envs(sandbox.env.iter().cloned());
    }
    supervisor_command.env("PWD", &context.directory);
    for name in CREDENTIAL_VARIABLES {
        supervisor_command.env_remove(name);
    }
    // A tickoff process that the command starts would write its trace into the command's output.
    supervisor_command.env_remove("TICKOFF_LOG");
    let context_env = context.env.iter().map(|(name, value)| (name.as_ref(), value.as_deref()));
    for (name, value) in context_env.chain(command.get_envs()) {
        match value {
            Some(value) => supervisor_command.env(name, value),
            None => supervisor_command.env_remove(name),
        };
    }
}

/// Interprets the `status` of a supervisor that exited without a signal from this process.
fn classify_exit(status: ExitStatus, cancel_token: &CancelToken) -> ProcessExit {
    let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
    // Ctrl-C also reaches a supervisor that has not yet left tickoff's process group.
    if code != 0 && cancel_token.is_cancelled() {
        ProcessExit::Interrupted
    } else {
        ProcessExit::Code(code)
    }
}

/// Returns `None` once `child` is reaped, so the pid cannot have been reused.
fn get_pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.cast_signed())
}

/// Sends each SIGWINCH on to `supervisor`, if there is one.
async fn forward_resizes(supervisor: Option<Pid>) -> Infallible {
    if let Some(supervisor) = supervisor
        && let Ok(mut resizes) = signal(SignalKind::window_change())
    {
        while resizes.recv().await.is_some() {
            _ = rustix::process::kill_process(supervisor, Signal::WINCH);
        }
    }
    std::future::pending().await
}

/// Returns a command that runs `script` with `sh -c`.
pub fn build_shell_command(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}
