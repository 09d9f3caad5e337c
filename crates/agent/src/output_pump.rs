//! Connects a running agent process to its parser and its monitor, until the process exits.

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use tickoff_sys::process::{
    CancelToken, LogFile, ProcessExit, ProcessTree, Stopwatch, format_line,
};
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tracing::debug;

use crate::event::AgentEvent;
use crate::harness::{AgentInput, OutputParser};
use crate::monitor::AttemptMonitor;
use crate::pipes::{self, PipeEvent};
use crate::prices::CostMeter;
use crate::session_file::SessionFile;

/// How long to read output after the agent exits, in case an escaped process holds the pipe open.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an agent may take to end its turn after a cancellation through its protocol.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);
/// The stored length of a non-JSON line. It exceeds the length at which [`format_line`] truncates,
/// so that a secret across that boundary is still redacted.
const MAX_PLAIN_LINE_BYTES: usize = 16 << 10;

/// Parses an agent's output, and passes each event to the monitor and to `on_event`.
pub struct OutputPump<F> {
    /// The futures that read the pipes and wait for deadlines share this on one thread.
    state: RefCell<PumpState<F>>,
    session_file: RefCell<Option<SessionFile>>,
    /// Notified after each event, because an event can move the monitor's next deadline.
    event_received: Notify,
    stopwatch: Stopwatch,
}

struct PumpState<F> {
    parser: Box<dyn OutputParser>,
    monitor: AttemptMonitor,
    cost_meter: CostMeter,
    on_event: F,
    session_id: Option<String>,
    /// Sends to the agent's standard input. Dropping it closes that stream.
    reply_sender: Option<UnboundedSender<String>>,
    last_plain_line: Vec<u8>,
}

/// The state after the process has exited and all of its output is parsed.
pub struct PumpOutput {
    pub exit: ProcessExit,
    pub monitor: AttemptMonitor,
    /// The last line of standard output that was not a JSON object. It may be an error message.
    pub last_plain_line: String,
}

impl<F: FnMut(&AgentEvent)> OutputPump<F> {
    pub fn new(
        parser: Box<dyn OutputParser>,
        session_file: Option<SessionFile>,
        monitor: AttemptMonitor,
        cost_meter: CostMeter,
        on_event: F,
    ) -> Self {
        let state = PumpState {
            parser,
            monitor,
            cost_meter,
            on_event,
            session_id: None,
            reply_sender: None,
            last_plain_line: Vec::new(),
        };
        Self {
            state: RefCell::new(state),
            session_file: RefCell::new(session_file),
            event_received: Notify::new(),
            stopwatch: Stopwatch::start(),
        }
    }

    /// Writes `input` to `process_tree` and parses its output. Terminates the process at the monitor's
    /// deadline, or if `cancel_token` is cancelled.
    pub async fn run_until_exit(
        self,
        process_tree: &mut ProcessTree,
        input: AgentInput,
        stdout_log: &mut LogFile,
        stderr_log: LogFile,
        cancel_token: &CancelToken,
    ) -> Result<PumpOutput> {
        let (stdin, stdout, stderr) = process_tree.take_pipes();
        let (stdin_sender, stdin_receiver) = unbounded_channel();
        let mut line_source = None;
        match input {
            AgentInput::Text(text) => {
                stdin_sender.send(text)?;
                drop(stdin_sender);
            }
            AgentInput::Bidirectional(text) => {
                stdin_sender.send(text)?;
                self.state.borrow_mut().reply_sender = Some(stdin_sender);
            }
            AgentInput::Terminal(source) => line_source = Some(source),
        }
        self.dispatch_events(|parser| parser.initial_event());

        let exit = {
            let read_output = async {
                let read_stdout =
                    pipes::read_lines(stdout, stdout_log, |event| self.handle_stdout(event));
                let read_stderr =
                    pipes::read_lines(stderr, stderr_log, |event| self.handle_stderr(event));
                tokio::join!(read_stdout, read_stderr);
            };
            // This never completes: it runs until the process exits or is terminated.
            let serve_process = async {
                let write_stdin = pipes::write_messages(stdin, stdin_receiver);
                let poll_source = pipes::poll_lines(line_source.as_mut(), |line| {
                    self.handle_stdout(PipeEvent::Line(line));
                });
                tokio::join!(write_stdin, poll_source);
                std::future::pending().await
            };
            let termination_request = async {
                tokio::select! {
                    () = async {
                        self.wait_for_deadline().await;
                        self.cancel_turn().await;
                    } => {}
                    () = serve_process => {}
                }
            };
            let wait_for_exit = process_tree.wait(Duration::MAX, cancel_token, termination_request);
            wait_and_drain_output(wait_for_exit, read_output).await?
        };
        if let Some(source) = &mut line_source {
            source.poll(&mut |line| self.handle_stdout(PipeEvent::Line(line)));
        }
        self.read_session_file();
        Ok(self.finish(exit))
    }

    fn handle_stdout(&self, event: PipeEvent) {
        self.state.borrow_mut().monitor.record_output(self.stopwatch.elapsed());
        let PipeEvent::Line(line) = event else { return };
        if !line.is_empty() && !line.starts_with(b"{") {
            let length = line.len().min(MAX_PLAIN_LINE_BYTES);
            line[..length].clone_into(&mut self.state.borrow_mut().last_plain_line);
        }
        self.read_session_file();
        self.dispatch_events(|parser| parser.parse_line(line));
    }

    /// A harness prints a line at the end of each tool call, by which time it has recorded the
    /// request that made the call. Reading before each line therefore needs no timer.
    fn read_session_file(&self) {
        let session_id = self.state.borrow().session_id.clone();
        if let (Some(file), Some(session_id)) = (&mut *self.session_file.borrow_mut(), session_id) {
            file.poll(&session_id, |record| {
                self.dispatch_events(|parser| parser.parse_session_record(record));
            });
        }
    }

    fn handle_stderr(&self, event: PipeEvent) {
        if let PipeEvent::Line(line) = event {
            self.dispatch_events(|parser| parser.parse_stderr_line(&String::from_utf8_lossy(line)));
        }
    }

    /// Calls `parse` with the parser, and dispatches the events that it returns.
    fn dispatch_events<E: IntoIterator<Item = AgentEvent>>(
        &self,
        parse: impl FnOnce(&mut dyn OutputParser) -> E,
    ) {
        let state = &mut *self.state.borrow_mut();
        for mut event in parse(&mut *state.parser) {
            log_event(&event);
            if let AgentEvent::Usage(usage) = &mut event
                && let Some(model) = state.cost_meter.fill_cost(usage, state.parser.model())
            {
                (state.on_event)(&AgentEvent::UnpricedModel(model));
            }
            match (&event, &state.reply_sender) {
                // Sending fails only if the process is exiting, and then needs no reply.
                (AgentEvent::Reply(line), Some(sender)) => _ = sender.send(line.clone()),
                (AgentEvent::TurnEnded(_), _) => state.reply_sender = None,
                (AgentEvent::TurnStarted(id), _) => state.session_id = Some(id.clone()),
                _ => {}
            }
            (state.on_event)(&event);
            state.monitor.handle_event(event, self.stopwatch.elapsed());
            self.event_received.notify_one();
        }
    }

    /// Returns when a deadline of the monitor has passed, after recording its reason.
    async fn wait_for_deadline(&self) {
        loop {
            let next_deadline = self.state.borrow().monitor.find_next_deadline();
            let Some((deadline, reason)) = next_deadline else {
                self.event_received.notified().await;
                continue;
            };
            if deadline <= self.stopwatch.elapsed() {
                debug!(?reason, ?deadline, "terminating the agent");
                self.state.borrow_mut().monitor.record_termination(reason);
                return;
            }
            tokio::select! {
                () = self.stopwatch.sleep_until(deadline) => {}
                () = self.event_received.notified() => {}
            }
        }
    }

    /// Asks the agent to end its turn, so that it stops its tools and reports its usage. Returns
    /// when it has, or after `CANCEL_TIMEOUT`.
    async fn cancel_turn(&self) {
        let Some(line) = self.state.borrow_mut().parser.cancel_turn() else { return };
        self.dispatch_events(|_| [AgentEvent::Reply(line)]);
        let wait_for_turn_end = async {
            while self.state.borrow().reply_sender.is_some() {
                self.event_received.notified().await;
            }
        };
        _ = tokio::time::timeout(CANCEL_TIMEOUT, wait_for_turn_end).await;
    }

    fn finish(self, mut exit: ProcessExit) -> PumpOutput {
        if let ProcessExit::Code(code) = &mut exit {
            if self.state.borrow().parser.is_benign_exit_code(*code) {
                debug!(code = *code, "ignoring the exit code of a recovered error");
                *code = 0;
            }
            self.dispatch_events(|parser| parser.finish(*code));
        }
        let state = self.state.into_inner();
        PumpOutput {
            exit,
            monitor: state.monitor,
            last_plain_line: format_line(&state.last_plain_line),
        }
    }
}

/// Runs both futures and returns the result of `wait_for_exit`. After that has completed,
/// `read_output` has at most `OUTPUT_DRAIN_TIMEOUT` left.
async fn wait_and_drain_output<T>(
    wait_for_exit: impl Future<Output = T>,
    read_output: impl Future<Output = ()>,
) -> T {
    let mut wait_for_exit = pin!(wait_for_exit);
    let mut read_output = pin!(read_output);
    let exit = tokio::select! {
        () = &mut read_output => return wait_for_exit.await,
        exit = &mut wait_for_exit => exit,
    };
    let stopwatch = Stopwatch::start();
    tokio::select! {
        () = read_output => {}
        () = stopwatch.sleep_until(OUTPUT_DRAIN_TIMEOUT) => {
            debug!("the agent's output is still open after its exit");
        }
    }
    exit
}

/// Logs the events that affect the monitor's decisions, without any text from the agent or the API.
fn log_event(event: &AgentEvent) {
    match event {
        AgentEvent::TurnStarted(session_id) => debug!(session_id, "turn started"),
        AgentEvent::TurnEnded(result) => debug!(is_error = result.is_err(), "turn ended"),
        AgentEvent::Retrying { .. } => debug!("the harness is retrying a request"),
        AgentEvent::ToolDenied(tool) => debug!(tool, "tool call denied"),
        AgentEvent::AwaitingUser(_)
        | AgentEvent::BackgroundTaskCount(_)
        | AgentEvent::ContextWindow(_)
        | AgentEvent::Overage { .. } => debug!(?event, "agent event"),
        _ => {}
    }
}
