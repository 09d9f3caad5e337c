//! Turns the events of a running agent into journal events, transcript entries and pauses.

use std::path::Path;
use std::sync::Once;

use jiff::Timestamp;
use tickoff_agent::{Agent, AgentEvent, SessionState};
use tickoff_core::outcome::AgentError;
use tickoff_core::scheduler::PauseReason;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::truncate_line;

use crate::coordination::Reservation;
use crate::executor::{AttemptEvent, Host};
use crate::journal::{AgentRole, Event, TaskLogger};
use crate::run::budget_tracker::BudgetTracker;
use crate::run::context::RunContext;

const MAX_TOOL_NAME_CHARS: usize = 60;
const MAX_TOOL_DETAIL_CHARS: usize = 200;

/// Identifies the attempt whose events are recorded.
pub struct AttemptScope<'a> {
    pub run: &'a RunContext,
    pub logger: &'a TaskLogger<'a>,
    pub number: usize,
    pub role: AgentRole,
    pub agent: &'a Agent,
    pub is_fallback: bool,
    pub host: &'a Host,
    pub reservation: Option<&'a Reservation<'a>>,
}

pub struct AgentEventRecorder<'a> {
    scope: AttemptScope<'a>,
    has_started: bool,
    /// The session ID that the journal already has.
    recorded_session_id: Option<String>,
    last_text: String,
}

impl<'a> AgentEventRecorder<'a> {
    pub fn new(scope: AttemptScope<'a>, session: &SessionState) -> Self {
        Self {
            scope,
            has_started: false,
            recorded_session_id: session.has_started.then(|| session.id.clone()),
            last_text: String::new(),
        }
    }

    /// Returns false if the host was lost before it started the agent.
    pub fn has_started(&self) -> bool {
        self.has_started
    }

    pub fn record_event(&mut self, event: AttemptEvent) {
        match event {
            AttemptEvent::Started { slot_number, log, .. } => self.record_start(slot_number, log),
            AttemptEvent::Agent(event, directory) => self.record_agent_event(event, directory),
        }
    }

    fn record_start(&mut self, slot_number: usize, log: String) {
        let AttemptScope { run, logger, number, role, agent, is_fallback, .. } = self.scope;
        self.has_started = true;
        run.journal.record(Event::AttemptStarted {
            task: logger.key.clone(),
            attempt_number: number,
            slot_number,
            log,
            role,
            is_interactive: agent.options.is_interactive,
            fallback: is_fallback.then(|| agent.format_name()),
        });
    }

    /// `directory` is the agent's working directory.
    fn record_agent_event(&mut self, event: &AgentEvent, directory: &Path) {
        match event {
            AgentEvent::Text(text) | AgentEvent::TurnEnded(Ok(text)) => self.record_text(text),
            AgentEvent::TurnStarted(session_id) => self.record_session(session_id, directory),
            AgentEvent::ToolStarted { name, detail, .. } => {
                self.record_tool(name, detail, directory);
            }
            &AgentEvent::ContextSize(tokens) => {
                let task = self.scope.logger.key.clone();
                self.scope.run.journal.record(Event::ContextMeasured { task, token_count: tokens });
            }
            &AgentEvent::Usage(usage) => {
                if let Some(reservation) = self.scope.reservation {
                    reservation.record_usage(usage);
                }
            }
            AgentEvent::BilledKey(source) => self.report_billed_key(source),
            AgentEvent::UnpricedModel(model) => self.report_unpriced_model(model),
            &AgentEvent::Overage { resets_at } => {
                self.pause_account(PauseReason::Overage, resets_at);
            }
            // Pausing immediately keeps other tasks from starting while this one's work is saved.
            &AgentEvent::TurnEnded(Err(AgentError::UsageLimit { resets_at })) => {
                self.pause_account(PauseReason::UsageLimit, resets_at);
            }
            _ => {}
        }
    }

    fn record_text(&mut self, text: &str) {
        // A harness can report the final message twice.
        if text.trim() == self.last_text {
            return;
        }
        self.last_text = text.trim().into();
        let label = match self.scope.role {
            AgentRole::Implementer => "agent",
            role => role.as_str(),
        };
        self.scope.logger.append_transcript(label, text);
    }

    fn record_session(&mut self, session_id: &str, directory: &Path) {
        if self.recorded_session_id.as_deref() == Some(session_id) {
            return;
        }
        self.recorded_session_id = Some(session_id.into());
        let AttemptScope { run, logger, agent, host, .. } = self.scope;
        let mut reopen = agent.harness.format_reopen_command(session_id, directory);
        if let (Some(command), Some(worker)) = (&mut reopen, host.worker()) {
            *command += &format!("  # on {}", worker.name);
        }
        let task = logger.key.clone();
        run.journal.record(Event::SessionOpened {
            task,
            session_id: session_id.into(),
            reopen_command: reopen,
        });
    }

    fn record_tool(&self, name: &str, detail: &str, directory: &Path) {
        let AttemptScope { run, logger, .. } = self.scope;
        let detail = detail.replace(&format!("{}/", directory.display()), "");
        logger.append_transcript(name, &detail);
        run.journal.record(Event::ToolUsed {
            task: logger.key.clone(),
            tool: truncate_line(name, MAX_TOOL_NAME_CHARS),
            detail: truncate_line(&detail, MAX_TOOL_DETAIL_CHARS),
        });
    }

    fn pause_account(&self, reason: PauseReason, end: Option<Timestamp>) {
        let AttemptScope { run, agent, host, .. } = self.scope;
        BudgetTracker::new(run).pause_account(agent, host.login(), reason, end);
    }

    /// Warns once per run.
    fn report_unpriced_model(&self, model: &str) {
        static NOTICE: Once = Once::new();
        let model = truncate_line(model, MAX_TOOL_DETAIL_CHARS);
        NOTICE.call_once(|| {
            self.scope.run.journal.warn(format_with_hint(
                format!("--prices has no entry for the model `{model}`, so its cost is unknown"),
                format!("add --prices '{model}=INPUT/OUTPUT', in USD per million tokens"),
            ));
        });
    }

    /// Warns once per run, unless the notice at startup has already named an API key.
    fn report_billed_key(&self, source: &str) {
        static NOTICE: Once = Once::new();
        NOTICE.call_once(|| {
            if self.scope.agent.find_billed_key().is_none() {
                self.scope.run.journal.warn(self.scope.agent.format_billing_notice(source));
            }
        });
    }
}
