//! The inputs and outputs of the session state machine.

use std::time::Duration;

use jiff::Timestamp;
use strum::IntoStaticStr;

use crate::lifecycle::agent_selector::AgentSelector;
use crate::lifecycle::retry_policy::RetryDecision;
use crate::lifecycle::termination::Termination;
use crate::outcome::{AgentError, AgentResponse, AttemptResult, Usage};
use crate::scheduler::Pause;

/// The result of the [`SessionPhase`] that the caller has performed.
#[derive(Debug, IntoStaticStr)]
pub enum SessionEvent {
    BudgetChecked(BudgetStatus),
    BudgetReserved,
    /// Other attempts have reserved too much of the remaining budget.
    BudgetUnavailable {
        is_draining: bool,
    },
    AttemptEnded(Box<AttemptReport>),
}

/// The facts that determine whether an attempt may start now.
#[derive(Clone, Debug)]
pub struct BudgetStatus {
    pub agents: AgentSelector,
    pub is_cancelled: bool,
    pub is_draining: bool,
    /// The check had to wait for `tickoff resume`.
    pub was_paused: bool,
}

/// The facts about one attempt that has ended.
#[derive(Clone, Debug)]
pub struct AttemptReport {
    pub result: AttemptResult,
    /// False if the host was lost before it started the agent.
    pub has_started: bool,
    /// The attempt started its session as a fork of the primed session, or from a stored session.
    pub is_fork: bool,
    pub has_used_tools: bool,
    /// The attempt used all of the budget that was reserved for it.
    pub has_exhausted_allowance: bool,
    pub is_context_full: bool,
    /// The session ID that the harness reported. `None` if no session has the attempt's prompt.
    pub session_id: Option<String>,
    pub usage: Usage,
    /// The usage of the attempt's first model request, which shows what the prompt cache held.
    pub first_request_usage: Option<Usage>,
    /// The harness's own text for the failure. It can be empty.
    pub error_message: String,
    pub agent_name: String,
    /// `None` for the local host.
    pub worker_name: Option<String>,
    pub ended_at: Timestamp,
    /// The agents' availability after the attempt. It is needed only if `result` is `OverBudget`.
    pub agents: Option<AgentSelector>,
}

impl AttemptReport {
    /// Returns the error of a fork that failed before its first tool call.
    pub fn find_fork_error(&self) -> Option<&str> {
        match &self.result {
            AttemptResult::Failed(AgentError::Crash(reason) | AgentError::Fatal(reason))
                if self.is_fork && !self.has_used_tools =>
            {
                Some(reason)
            }
            _ => None,
        }
    }
}

/// The caller performs `effects` in order, and then `next_phase`.
#[derive(Debug, PartialEq)]
pub struct SessionStep {
    pub effects: Vec<SessionEffect>,
    pub next_phase: SessionPhase,
}

impl From<SessionPhase> for SessionStep {
    fn from(next_phase: SessionPhase) -> Self {
        Self { effects: Vec::new(), next_phase }
    }
}

/// The phases of one cycle, in order.
#[derive(Debug, IntoStaticStr, PartialEq)]
pub enum SessionPhase {
    /// Wait while the run is paused, and report [`SessionEvent::BudgetChecked`].
    CheckBudget,
    /// Report [`SessionEvent::BudgetReserved`] or [`SessionEvent::BudgetUnavailable`].
    ReserveBudget(ReservationSpec),
    /// Run the attempt that `get_attempt_spec` describes, and report [`SessionEvent::AttemptEnded`].
    RunAttempt,
    /// Inspect what the attempt did. To continue, pass a decision to `apply_decision`.
    InspectOutcome(AttemptOutcome),
    Stop(Termination),
}

#[derive(Debug, PartialEq)]
pub enum AttemptOutcome {
    Responded(AgentResponse),
    /// There is no response. Holds the retry policy's decision, which has not been applied yet.
    Failed(RetryDecision),
}

/// An action that produces no event. "The agent" is that of the last attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum SessionEffect {
    /// Records in the journal why another attempt follows.
    ReportContinuation {
        kind: ContinuationKind,
        reason: String,
        delay: Duration,
    },
    /// Pauses the agent's account for all runners.
    PauseForOutage(Duration),
    /// Pauses the agent's account for all runners, until `resets_at` or an estimated time.
    PauseForUsageLimit {
        resets_at: Option<Timestamp>,
    },
    Sleep(Duration),
    WaitForPause(Pause),
    /// Waits until another attempt may have released its reservation.
    WaitForBudgetRelease,
    ReleaseBudget,
    /// Replaces the primary agent and its fallbacks with the agent of `--escalate`, and reports it.
    Escalate {
        reason: String,
    },
    /// Stops using the agent, which is a fallback, for the rest of the run.
    DisableFallback {
        reason: String,
    },
    /// Stops using the agent's harness on the current worker, and disconnects from that worker.
    ExcludeHost {
        reason: String,
    },
}

/// Why another attempt follows, as the journal classifies it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContinuationKind {
    Ask,
    Repair,
    Retry,
    Handoff,
    Wait,
    ChangeHost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReservationSpec {
    /// The smaller remainder of `--max-cost` and `--max-task-cost`.
    pub max_cost_usd: Option<f64>,
    /// Whether to leave a share of the budget for each job that is not running yet.
    pub includes_idle_jobs: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AttemptSpec {
    /// 0 is the primary agent, and each higher index is a fallback.
    pub agent_index: usize,
    /// `None` starts a new session.
    pub resumed_session: Option<ResumedSession>,
    /// Whether the attempt starts a new session that may be a fork of the primed session.
    pub may_fork: bool,
    pub prompt: PendingPrompt,
    pub max_cost_usd: Option<f64>,
}

/// A harness session that an earlier attempt started.
#[derive(Clone, Debug, PartialEq)]
pub struct ResumedSession {
    pub id: String,
    /// The total of the session's earlier attempts.
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PendingPrompt {
    /// The caller's full description of the work, followed by `suffix`.
    Initial { suffix: String },
    /// The complete prompt for a session that already has the description.
    FollowUp(String),
}

impl PendingPrompt {
    /// Returns the whole prompt. `format_description` is called only for an initial prompt.
    pub fn render_text(&self, format_description: impl FnOnce() -> String) -> String {
        match self {
            Self::Initial { suffix } => format_description() + suffix,
            Self::FollowUp(text) => text.clone(),
        }
    }
}
