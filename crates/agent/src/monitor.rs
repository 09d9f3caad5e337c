//! Decides from an agent's events when to terminate its process, and what its result is. Pure.
//!
//! Times are relative to the start of the process. CPU use does not count as activity, because a
//! stuck agent can spin.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickoff_core::outcome::{
    AgentError, AgentResponse, AttemptResult, ReportedOutcome, Usage, UsageTotals,
};
use tickoff_sys::process::ProcessExit;
use tickoff_util::text::{format_duration, truncate_line, truncate_middle};

use crate::allowance::Allowance;
use crate::event::AgentEvent;
use crate::phrase::is_phrase_declared;
use crate::response::parse_response;

/// How long a process may run after its last turn has ended.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets the terminal show a response, or the harness report its usage, before termination.
const OUTPUT_GRACE_PERIOD: Duration = Duration::from_millis(250);
/// The delay from a full context to termination, so that a response in progress still counts.
const RESPONSE_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// How long a harness may retry a request. Some would wait an hour although a fallback is available.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
/// Quality degrades beyond this size, whatever the size of the context window.
const MAX_CONTEXT_TOKENS: u64 = 200_000;
/// The smallest context window in use. It applies if the harness reports none.
const DEFAULT_WINDOW_TOKENS: u64 = 200_000;
/// The number of messages and tool calls that a handoff to the next session lists.
const MAX_RECENT_STEPS: usize = 20;

/// The limits at which an agent process is terminated.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct AttemptLimits {
    /// The maximum run time, excluding time spent waiting for the user.
    pub timeout: Duration,
    /// The maximum time without output while no tool is running.
    pub watchdog: Duration,
    /// The context limit in tokens. If `None`, it is derived from the model's context window.
    pub max_context: Option<u64>,
    /// The process uses the user's terminal, and runs until the user or tickoff ends it.
    #[serde(rename = "attended")]
    pub is_interactive: bool,
    #[serde(default)]
    pub allowance: Allowance,
}

impl AttemptLimits {
    fn is_allowance_exhausted(&self, usage: Usage) -> bool {
        // An interactive session has no cost limit of its own, and reports its cost only on exit.
        let cost_usd = if self.is_interactive {
            UsageTotals::from_attempt(usage, false).get_charged_cost()
        } else {
            usage.cost_usd.unwrap_or(0.0)
        };
        self.allowance.is_exhausted(cost_usd, usage.count_tokens())
    }
}

/// The reason for which tickoff terminates an agent process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TerminationReason {
    /// The turn ended with an error that no retry can resolve.
    FatalError,
    /// The process is still running after its last turn.
    ExitTimeout,
    /// The agent declared the stop phrase.
    StopPhrase,
    /// The harness has retried a request for `RETRY_TIMEOUT`.
    RetryTimeout,
    /// The process produced no output for `AttemptLimits::watchdog`.
    Watchdog,
    ContextFull,
    /// The allowance is exhausted, and the agent would make another request.
    OverBudget,
    /// The process has run for `AttemptLimits::timeout`.
    TimedOut,
}

/// A time at which to terminate the process, and the reason.
type Deadline = (Duration, TerminationReason);

/// What an agent process reported, apart from its result.
#[derive(Default, Deserialize, Serialize)]
pub struct AttemptStats {
    #[serde(rename = "session")]
    pub session_id: Option<String>,
    pub usage: Usage,
    /// The first value of `usage` that has tokens. It covers one request if the harness reports each.
    #[serde(skip)]
    pub first_request_usage: Option<Usage>,
    /// The last reported size of the context, or 0.
    #[serde(skip)]
    pub context_tokens: u64,
    /// The arguments of the agent's calls of its tool for reading a file.
    #[serde(skip)]
    pub read_paths: BTreeSet<PathBuf>,
    #[serde(rename = "denied")]
    pub denied_tools: BTreeSet<String>,
    #[serde(rename = "used_tools")]
    pub has_used_tools: bool,
    /// The context has exceeded its limit.
    #[serde(rename = "is_full")]
    pub is_context_full: bool,
    /// The process has used all of `AttemptLimits::allowance`.
    #[serde(default)]
    pub has_exhausted_allowance: bool,
    /// The harness's text for its latest failure.
    #[serde(default)]
    pub error_message: String,
}

pub struct AttemptMonitor {
    limits: AttemptLimits,
    /// The process is terminated once the agent declares this phrase.
    stop_phrase: Option<String>,
    stats: AttemptStats,
    state: MonitorState,
    /// Set once tickoff terminates the process.
    termination_reason: Option<TerminationReason>,
}

#[derive(Default)]
struct MonitorState {
    window_tokens: Option<u64>,
    last_output_at: Duration,
    /// The ids of the tool calls that have started and not ended.
    open_tool_ids: HashSet<String>,
    has_unreported_activity: bool,
    background_task_count: usize,
    /// `None` while a turn is running.
    ended_turn: Option<EndedTurn>,
    stop_phrase_match: Option<StopPhraseMatch>,
    retried_error: Option<RetriedError>,
    awaiting_user_since: Option<Duration>,
    /// The total of all completed waits for the user.
    user_wait_time: Duration,
    /// When to terminate the process because its context is full.
    context_deadline: Option<Duration>,
    /// When a tool call was first open with the allowance exhausted.
    budget_deadline: Option<Duration>,
    recent_steps: VecDeque<String>,
}

struct EndedTurn {
    /// The final message, or the error.
    result: Result<String, AgentError>,
    /// When the turn ended, or when the number of background tasks changed after that.
    idle_since: Duration,
    /// Whether a message from the user may start another turn.
    has_pending_input: bool,
}

struct StopPhraseMatch {
    /// The message that declared the phrase.
    message: String,
    deadline: Duration,
}

/// An error whose request the harness is retrying.
struct RetriedError {
    error: AgentError,
    since: Duration,
}

impl AttemptMonitor {
    pub fn new(limits: AttemptLimits, stop_phrase: Option<String>) -> Self {
        Self {
            limits,
            stop_phrase,
            stats: AttemptStats::default(),
            state: MonitorState::default(),
            termination_reason: None,
        }
    }

    /// Restarts the watchdog.
    pub fn record_output(&mut self, now: Duration) {
        self.state.last_output_at = now;
    }

    pub fn record_termination(&mut self, reason: TerminationReason) {
        self.termination_reason = Some(reason);
    }

    pub fn handle_event(&mut self, event: AgentEvent, now: Duration) {
        // Events that the termination causes must not replace the earlier result.
        if self.is_terminating() && !matches!(event, AgentEvent::Usage(_)) {
            return;
        }
        if shows_successful_request(&event) {
            self.state.retried_error = None;
        }
        match event {
            AgentEvent::TurnStarted(session_id) => {
                self.stats.session_id = Some(session_id);
                self.state.ended_turn = None;
                self.state.set_awaiting_user(false, now);
            }
            AgentEvent::TurnEnded(result) => {
                self.state.open_tool_ids.clear();
                self.state.ended_turn =
                    Some(EndedTurn { result, idle_since: now, has_pending_input: false });
                self.state.context_deadline = None;
            }
            AgentEvent::Text(text) => self.handle_text(text, now),
            AgentEvent::ToolStarted { id, name, detail } => {
                self.stats.has_used_tools = true;
                self.state.record_step(truncate_line(&format!("{name} {detail}"), 200));
                self.state.start_tool(id, now);
                if name.eq_ignore_ascii_case("read") {
                    self.stats.read_paths.insert(detail.into());
                }
            }
            AgentEvent::ToolEnded(id) => self.state.end_tool(id.as_deref(), now),
            AgentEvent::ToolDenied(tool) => {
                self.stats.denied_tools.insert(truncate_line(&tool, 60));
            }
            AgentEvent::Usage(usage) => {
                self.stats.usage = usage;
                // A request that was rejected, as at a usage limit, reports no tokens.
                if usage.count_tokens() > 0 {
                    self.stats.first_request_usage.get_or_insert(usage);
                }
                self.stats.has_exhausted_allowance |= self.limits.is_allowance_exhausted(usage);
            }
            AgentEvent::ContextSize(tokens) => {
                self.stats.context_tokens = tokens;
                if self.is_context_full() {
                    self.state.context_deadline.get_or_insert(now + RESPONSE_GRACE_PERIOD);
                } else {
                    self.state.context_deadline = None;
                }
            }
            AgentEvent::ContextWindow(tokens) => {
                self.state.window_tokens = Some(tokens);
                // The context size may have been reported before the window.
                if !self.is_context_full() {
                    self.state.context_deadline = None;
                }
            }
            AgentEvent::ErrorMessage(message) => {
                self.stats.error_message = truncate_line(&message, 400)
            }
            AgentEvent::Retrying { failure, message } => {
                self.stats.error_message = truncate_line(&message, 400);
                let since = self.state.retried_error.as_ref().map_or(now, |retried| retried.since);
                self.state.retried_error = Some(RetriedError { error: failure, since });
            }
            AgentEvent::BackgroundTaskCount(task_count) => {
                self.state.background_task_count = task_count;
                // The end of a background task starts another turn.
                if let Some(turn) = &mut self.state.ended_turn {
                    turn.idle_since = now;
                }
            }
            AgentEvent::InputPending => {
                if let Some(turn) = &mut self.state.ended_turn {
                    turn.has_pending_input = true;
                }
            }
            AgentEvent::UnreportedActivity(is_possible) => {
                self.state.has_unreported_activity = is_possible;
            }
            AgentEvent::AwaitingUser(is_awaiting) => self.state.set_awaiting_user(is_awaiting, now),
            AgentEvent::Overage { .. }
            | AgentEvent::UnpricedModel(_)
            | AgentEvent::Reply(_)
            | AgentEvent::BilledKey(_) => {}
        }
        // A tool call implies another request. A message without one is the response, and may finish.
        if self.stats.has_exhausted_allowance && !self.state.open_tool_ids.is_empty() {
            self.state.budget_deadline.get_or_insert(now);
        }
    }

    fn handle_text(&mut self, text: String, now: Duration) {
        self.state.record_step(format!("said: {}", truncate_line(&text, 600)));
        if let Some(stop_phrase) = &self.stop_phrase
            && self.state.stop_phrase_match.is_none()
            && is_phrase_declared(&text, stop_phrase)
        {
            let deadline = now + OUTPUT_GRACE_PERIOD;
            self.state.stop_phrase_match = Some(StopPhraseMatch { message: text, deadline });
        }
    }

    fn is_terminating(&self) -> bool {
        self.termination_reason.is_some()
            || matches!(
                self.state.ended_turn,
                Some(EndedTurn { result: Err(AgentError::Fatal(_)), .. })
            )
    }

    /// Returns whether the context exceeds `max_context`, or by default 80% of the context window.
    fn is_context_full(&self) -> bool {
        let window_tokens = self.state.window_tokens.unwrap_or(DEFAULT_WINDOW_TOKENS);
        let default_limit = MAX_CONTEXT_TOKENS.min(window_tokens / 5 * 4);
        self.stats.context_tokens > self.limits.max_context.unwrap_or(default_limit)
    }

    /// Returns when and why to terminate the process if no further event arrives.
    pub fn find_next_deadline(&self) -> Option<Deadline> {
        let turn_deadline = match &self.state.ended_turn {
            Some(turn) => self.find_exit_deadline(turn),
            None => self.find_running_turn_deadline(),
        };
        let timeout = self.find_timeout().map(|time| (time, TerminationReason::TimedOut));
        turn_deadline.into_iter().chain(timeout).min_by_key(|&(time, _)| time)
    }

    fn find_timeout(&self) -> Option<Duration> {
        if self.state.awaiting_user_since.is_some() {
            return None;
        }
        let time = self.limits.timeout.saturating_add(self.state.user_wait_time);
        (time < Duration::MAX).then_some(time)
    }

    /// Returns the deadline for a process that is still running after `turn`.
    fn find_exit_deadline(&self, turn: &EndedTurn) -> Option<Deadline> {
        let may_continue = self.state.stop_phrase_match.is_none();
        let awaits_background_task = |message: &str| {
            self.state.background_task_count > 0 && parse_response(message).outcome.is_none()
        };
        let delay = match &turn.result {
            Err(AgentError::Fatal(_)) => {
                return Some((turn.idle_since, TerminationReason::FatalError));
            }
            Ok(message) if may_continue && awaits_background_task(message) => return None,
            _ if may_continue && self.state.has_unreported_activity => self.limits.watchdog,
            _ if self.limits.is_interactive && !turn.has_pending_input => OUTPUT_GRACE_PERIOD,
            _ => EXIT_TIMEOUT,
        };
        Some((turn.idle_since.checked_add(delay)?, TerminationReason::ExitTimeout))
    }

    fn find_running_turn_deadline(&self) -> Option<Deadline> {
        let state = &self.state;
        let stop_phrase_deadline =
            state.stop_phrase_match.as_ref().map(|declaration| declaration.deadline);
        let retry_deadline =
            state.retried_error.as_ref().map(|retried| retried.since + RETRY_TIMEOUT);
        // If two times are equal, the first reason applies.
        let candidates = [
            (stop_phrase_deadline, TerminationReason::StopPhrase),
            (state.budget_deadline, TerminationReason::OverBudget),
            (state.context_deadline, TerminationReason::ContextFull),
            (retry_deadline, TerminationReason::RetryTimeout),
            (self.find_watchdog_deadline(), TerminationReason::Watchdog),
        ];
        candidates
            .into_iter()
            .filter_map(|(time, reason)| Some((time?, reason)))
            .min_by_key(|&(time, _)| time)
    }

    fn find_watchdog_deadline(&self) -> Option<Duration> {
        let state = &self.state;
        let is_silence_expected = state.awaiting_user_since.is_some()
            || !state.open_tool_ids.is_empty()
            || state.has_unreported_activity;
        if is_silence_expected {
            return None;
        }
        state.last_output_at.checked_add(self.limits.watchdog)
    }

    /// Returns the result from both `exit` and the last turn, because either can look successful after
    /// a failure. `error_output` is what the harness printed outside its event stream.
    pub fn build_result(&self, exit: ProcessExit, error_output: &str) -> AttemptResult {
        let response = self.find_response(exit);
        // Finished work counts even if a cancellation or the timeout came before the process exited.
        let outcome = response.as_ref().and_then(|response| response.outcome.as_ref());
        if !outcome.is_some_and(ReportedOutcome::is_finished) {
            if exit == ProcessExit::Interrupted {
                return AttemptResult::Interrupted;
            }
            if self.termination_reason == Some(TerminationReason::TimedOut) {
                return AttemptResult::TimedOut;
            }
        }
        match response {
            Some(response) => AttemptResult::Responded(response),
            None => self.build_result_without_response(exit, error_output),
        }
    }

    /// Parses the final message of the last turn, or else the message that declared the stop phrase.
    fn find_response(&self, exit: ProcessExit) -> Option<AgentResponse> {
        let has_failed = self.termination_reason.is_none()
            && matches!(exit, ProcessExit::Code(code) if code != 0);
        let message = match &self.state.ended_turn {
            Some(EndedTurn { result: Ok(message), .. }) if !has_failed => message,
            _ => &self.state.stop_phrase_match.as_ref()?.message,
        };
        Some(parse_response(message))
    }

    fn build_result_without_response(
        &self,
        exit: ProcessExit,
        error_output: &str,
    ) -> AttemptResult {
        let error = match (self.termination_reason, self.state.find_reported_error()) {
            (Some(TerminationReason::OverBudget), _) => AgentError::OverBudget,
            (Some(TerminationReason::ContextFull), _) => {
                return AttemptResult::ContextFull {
                    steps: self.state.recent_steps.clone().into(),
                };
            }
            (Some(TerminationReason::Watchdog), _) => {
                let watchdog = format_duration(self.limits.watchdog);
                AgentError::Crash(format!("agent produced no output for {watchdog} (--watchdog)"))
            }
            (_, Some(error)) => error.clone(),
            _ if self.limits.is_interactive && exit == ProcessExit::Code(0) => {
                return AttemptResult::Closed;
            }
            _ => AgentError::Crash(describe_crash(exit, error_output)),
        };
        AttemptResult::Failed(error)
    }

    /// Returns whether the process exited by itself before its first tool call.
    pub fn has_exited_during_startup(&self) -> bool {
        !self.stats.has_used_tools && self.termination_reason.is_none()
    }

    /// Returns whether tickoff terminated a turn that may continue with more budget or after a limit.
    pub fn has_terminated_resumable_turn(&self) -> bool {
        use TerminationReason::{OverBudget, RetryTimeout};
        matches!(self.termination_reason, Some(OverBudget | RetryTimeout))
    }

    pub fn into_stats(self) -> AttemptStats {
        AttemptStats { is_context_full: self.is_context_full(), ..self.stats }
    }
}

impl MonitorState {
    fn start_tool(&mut self, id: String, now: Duration) {
        self.open_tool_ids.insert(id);
        self.ended_turn = None;
        self.set_awaiting_user(false, now);
        // No tool may run after the stop phrase.
        if let Some(declaration) = &mut self.stop_phrase_match {
            declaration.deadline = now;
        }
    }

    /// Ends the tool call with `id`, or every call if `id` is `None`.
    fn end_tool(&mut self, id: Option<&str>, now: Duration) {
        match id {
            Some(id) => _ = self.open_tool_ids.remove(id),
            None => self.open_tool_ids.clear(),
        }
        // If the context is full, the process is terminated before it sends the whole context again.
        if self.context_deadline.is_some() && self.open_tool_ids.is_empty() {
            self.context_deadline = Some(now);
        }
    }

    fn set_awaiting_user(&mut self, is_awaiting: bool, now: Duration) {
        if is_awaiting {
            self.awaiting_user_since.get_or_insert(now);
        } else if let Some(since) = self.awaiting_user_since.take() {
            self.user_wait_time += now.saturating_sub(since);
        }
    }

    fn record_step(&mut self, step: String) {
        if self.recent_steps.len() == MAX_RECENT_STEPS {
            self.recent_steps.pop_front();
        }
        self.recent_steps.push_back(step);
    }

    /// Returns the error that ended the last turn, or else the one that the harness was retrying.
    fn find_reported_error(&self) -> Option<&AgentError> {
        match &self.ended_turn {
            Some(EndedTurn { result: Err(error), .. }) => Some(error),
            _ => self.retried_error.as_ref().map(|retried| &retried.error),
        }
    }
}

fn shows_successful_request(event: &AgentEvent) -> bool {
    matches!(
        event,
        AgentEvent::Text(_)
            | AgentEvent::ToolStarted { .. }
            | AgentEvent::ToolEnded(_)
            | AgentEvent::UnreportedActivity(_)
    )
}

fn describe_crash(exit: ProcessExit, error_output: &str) -> String {
    let description = match exit {
        ProcessExit::Code(code @ 1..) => format!("the agent ended with exit code {code}"),
        _ => "the agent ended without an answer".to_owned(),
    };
    let excerpt = truncate_line(&truncate_middle(error_output, 500), 600);
    if excerpt.is_empty() { description } else { format!("{description}: {excerpt}") }
}
