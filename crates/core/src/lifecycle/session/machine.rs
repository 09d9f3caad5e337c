//! Decides which agent runs next, in which harness session, with which prompt, and when.

use std::time::Duration;

use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::format_count;

use super::messages::{
    AttemptOutcome, AttemptReport, AttemptSpec, BudgetStatus, ContinuationKind, PendingPrompt,
    ReservationSpec, ResumedSession, SessionEffect, SessionEvent, SessionPhase, SessionStep,
};
use crate::lifecycle::agent_selector::AgentSelector;
use crate::lifecycle::retry_policy::{Continuation, RetryDecision, RetryLimits, RetryPolicy};
use crate::lifecycle::termination::Termination;
use crate::outcome::{
    AgentError, AgentResponse, AttemptResult, IncompleteReason, Rejection, WorkLoss,
};
use crate::prompt;
use crate::scheduler::{BudgetDecision, Pause};

/// Where a task stands with the agent of `--escalate`.
#[derive(Clone, Copy, PartialEq)]
enum Escalation {
    Unavailable,
    Available,
    Active,
}

/// Sequences the attempts of one task, query or loop iteration. Each cycle starts with
/// [`SessionPhase::CheckBudget`].
pub struct SessionStateMachine {
    retry_policy: RetryPolicy,
    has_api_worked: bool,
    escalation: Escalation,
    /// Only one session is a fork, because the primed context may be why another is needed.
    has_forked: bool,
    /// Whether the first attempt may continue a session of an earlier run, in place of a fork.
    has_stored_session: bool,
    agent_index: usize,
    /// `None` if the next attempt starts a new session.
    resumed_session: Option<ResumedSession>,
    /// The next prompt for `resumed_session`. A response clears it.
    follow_up: Option<String>,
    /// The follow-up that has no response yet, for a new session. A repair is not stored here,
    /// because the caller's initial prompt already describes it.
    unanswered_follow_up: Option<String>,
    /// The cost limit from the last budget check.
    max_cost_usd: Option<f64>,
    is_waiting_for_budget: bool,
    /// The last attempt was stopped because it had used its share of the run's budget.
    has_exhausted_allowance: bool,
    /// The number of consecutive attempts that reached a usage limit with no reset time, and used
    /// no tool.
    unscheduled_limit_count: u32,
    /// The harness's own text for the last attempt's failure.
    error_message: String,
}

impl SessionStateMachine {
    /// `has_api_worked` is whether any task has landed in this run.
    pub fn new(limits: RetryLimits, has_api_worked: bool) -> Self {
        Self {
            retry_policy: RetryPolicy::new(limits, has_api_worked),
            has_api_worked,
            escalation: Escalation::Unavailable,
            has_forked: false,
            has_stored_session: false,
            agent_index: 0,
            resumed_session: None,
            follow_up: None,
            unanswered_follow_up: None,
            max_cost_usd: None,
            is_waiting_for_budget: false,
            has_exhausted_allowance: false,
            unscheduled_limit_count: 0,
            error_message: String::new(),
        }
    }

    /// Lets the work go to the agent of `--escalate` once.
    pub fn enable_escalation(&mut self) {
        self.escalation = Escalation::Available;
    }

    pub fn enable_stored_session(&mut self) {
        self.has_stored_session = true;
    }

    pub fn handle_event(&mut self, event: SessionEvent) -> SessionStep {
        match event {
            SessionEvent::BudgetChecked(status) => self.handle_budget_status(&status),
            SessionEvent::BudgetReserved => {
                self.is_waiting_for_budget = false;
                SessionPhase::RunAttempt.into()
            }
            SessionEvent::BudgetUnavailable { is_draining: true } => {
                SessionPhase::Stop(Termination::interrupted()).into()
            }
            SessionEvent::BudgetUnavailable { is_draining: false } => self.wait_for_budget(),
            SessionEvent::AttemptEnded(report) => self.handle_attempt(*report),
        }
    }

    /// Returns the attempt to run in [`SessionPhase::RunAttempt`].
    pub fn get_attempt_spec(&self) -> AttemptSpec {
        let prompt = match (&self.resumed_session, &self.follow_up, &self.unanswered_follow_up) {
            (Some(_), Some(follow_up), _) => PendingPrompt::FollowUp(follow_up.clone()),
            (_, _, Some(question)) => PendingPrompt::Initial { suffix: format!("\n{question}\n") },
            (_, _, None) => PendingPrompt::Initial { suffix: String::new() },
        };
        AttemptSpec {
            agent_index: self.agent_index,
            resumed_session: self.resumed_session.clone(),
            may_fork: self.resumed_session.is_none() && !self.has_forked,
            prompt,
            max_cost_usd: self.max_cost_usd,
        }
    }

    /// Starts the next cycle or stops, as `decision` says.
    pub fn apply_decision(&mut self, decision: RetryDecision) -> SessionStep {
        match decision {
            RetryDecision::Continue(continuation) => SessionStep {
                effects: self.prepare_continuation(continuation),
                next_phase: SessionPhase::CheckBudget,
            },
            RetryDecision::Stop(termination) => SessionPhase::Stop(termination).into(),
        }
    }

    /// Decides whether the agent may repair `rejection`, with `prompt` as its instructions.
    pub fn decide_repair(&mut self, rejection: &Rejection, prompt: String) -> RetryDecision {
        self.retry_policy.handle_rejection(rejection, prompt)
    }

    /// Returns the continuation with the agent of `--escalate`, if that has not had the work yet.
    pub(in crate::lifecycle) fn decide_escalation(&self, reason: &str) -> Option<Continuation> {
        let reason = reason.lines().next().unwrap_or_default().to_owned();
        (self.escalation == Escalation::Available).then_some(Continuation::Escalate { reason })
    }

    /// Decides whether to try again after work was lost for a reason other than the agent.
    pub(in crate::lifecycle) fn decide_recovery(&mut self, loss: &WorkLoss) -> RetryDecision {
        match loss {
            WorkLoss::DirectoryDeleted => {
                self.retry_policy.handle_crash("its slot was deleted while it worked")
            }
            WorkLoss::WorkerLost(reason) => self.retry_policy.handle_lost_host(reason),
        }
    }

    /// Makes the next attempt start a new harness session.
    pub(in crate::lifecycle) fn discard_session(&mut self) {
        self.resumed_session = None;
        self.follow_up = None;
    }

    /// Repeats the budget check while a reservation is held. Returns whether the attempt may start.
    pub(in crate::lifecycle) fn confirm_budget(&mut self, agents: &AgentSelector) -> bool {
        matches!(self.select_agent(agents), BudgetDecision::Allow(_))
    }

    /// Switches to the agent that can start now, if there is one. The agent of a resumable session
    /// is preferred, because it already has the context.
    fn select_agent(&mut self, agents: &AgentSelector) -> BudgetDecision {
        let preferred_index = self.resumed_session.is_some().then_some(self.agent_index);
        let (agent_index, decision) = agents.select_agent(preferred_index);
        if let BudgetDecision::Allow(max_cost_usd) = decision {
            self.max_cost_usd = max_cost_usd;
            if agent_index != self.agent_index {
                self.agent_index = agent_index;
                self.discard_session();
            }
        }
        decision
    }

    fn handle_budget_status(&mut self, status: &BudgetStatus) -> SessionStep {
        let decision = self.select_agent(&status.agents);
        if status.is_cancelled {
            return SessionPhase::Stop(Termination::interrupted()).into();
        }
        if status.was_paused {
            return SessionPhase::CheckBudget.into();
        }
        let termination = match decision {
            BudgetDecision::Allow(max_cost_usd) => {
                // Stopping at the allowance discards a partial response, so an agent that was
                // stopped leaves no share of the budget for idle jobs.
                let includes_idle_jobs = !self.has_exhausted_allowance;
                let reservation = ReservationSpec { max_cost_usd, includes_idle_jobs };
                return SessionPhase::ReserveBudget(reservation).into();
            }
            BudgetDecision::Wait(_) if status.is_draining => Termination::interrupted(),
            BudgetDecision::Wait(pause) => {
                let effects = vec![SessionEffect::WaitForPause(pause)];
                return SessionStep { effects, next_phase: SessionPhase::CheckBudget };
            }
            BudgetDecision::RunLimitReached(reason) => {
                Termination::new(IncompleteReason::RunBudgetExceeded, reason)
            }
            BudgetDecision::TaskLimitReached(reason) => {
                Termination::new(IncompleteReason::TaskBudgetExceeded, reason)
            }
        };
        SessionPhase::Stop(termination).into()
    }

    fn wait_for_budget(&mut self) -> SessionStep {
        let mut effects = Vec::new();
        if !self.is_waiting_for_budget {
            self.is_waiting_for_budget = true;
            let reason = "waits for budget that other agents have reserved";
            effects.push(report_continuation(ContinuationKind::Wait, reason));
        }
        effects.push(SessionEffect::WaitForBudgetRelease);
        SessionStep { effects, next_phase: SessionPhase::CheckBudget }
    }

    fn handle_attempt(&mut self, mut report: AttemptReport) -> SessionStep {
        let mut effects = Vec::new();
        self.has_exhausted_allowance = report.has_exhausted_allowance
            && report.result == AttemptResult::Failed(AgentError::OverBudget);
        self.error_message.clone_from(&report.error_message);

        self.has_forked |= report.is_fork;
        // The task has not failed, so the new session uses none of its retries.
        if let Some(error) = report.find_fork_error() {
            let reason = if self.has_stored_session {
                format!("its earlier session cannot continue: {error}")
            } else {
                format!("its fork of the primed session failed: {error}")
            };
            let retry = Continuation::Retry { reason, delay: Duration::ZERO, is_outage: false };
            let outcome = AttemptOutcome::Failed(RetryDecision::Continue(retry));
            return SessionPhase::InspectOutcome(outcome).into();
        }
        // An invalid login on one worker must not stop the work on other hosts. An error of the agent
        // of `--escalate`, such as an unknown model, must not exclude workers that other tasks need.
        if let AttemptResult::Failed(AgentError::Fatal(reason)) = &report.result
            && let Some(worker_name) = &report.worker_name
            && self.agent_index == 0
            && self.escalation != Escalation::Active
        {
            effects.push(SessionEffect::ExcludeHost { reason: reason.clone() });
            report.result =
                AttemptResult::HostUnavailable(format!("{worker_name} cannot be used: {reason}"));
        }
        if report.has_started {
            self.update_session(&report);
            if let Some(message) = self.detect_permanent_limit(&report) {
                report.result = AttemptResult::Failed(AgentError::Fatal(message));
            }
        }
        // The primary agent's limit will reset, so a fatal error of a fallback does not stop the run.
        if let AttemptResult::Failed(AgentError::Fatal(reason)) = &report.result
            && self.agent_index > 0
        {
            effects.push(SessionEffect::DisableFallback { reason: reason.clone() });
            report.result = AttemptResult::Failed(AgentError::UsageLimit { resets_at: None });
        }

        let outcome = self.classify_result(report.result, report.agents.as_ref());
        SessionStep { effects, next_phase: SessionPhase::InspectOutcome(outcome) }
    }

    /// Decides whether the next attempt can resume the session of `report`, and with which prompt.
    fn update_session(&mut self, report: &AttemptReport) {
        if matches!(report.result, AttemptResult::Responded(_)) {
            self.follow_up = None;
            self.unanswered_follow_up = None;
        }
        let is_limited =
            matches!(report.result, AttemptResult::Failed(AgentError::UsageLimit { .. }));
        let is_empty = is_limited && !report.has_used_tools && self.resumed_session.is_none();
        // A full session without an outcome is resumed, because a new one would not know which
        // message the follow-up refers to.
        let has_outcome = matches!(
            report.result,
            AttemptResult::Responded(AgentResponse { outcome: Some(_), .. })
        );
        if is_empty || report.is_context_full && has_outcome {
            return self.discard_session();
        }
        let previous = self.resumed_session.take();
        let mut usage = previous.as_ref().map(|session| session.usage).unwrap_or_default();
        usage += report.usage;
        let Some(id) = report.session_id.clone().or(previous.map(|session| session.id)) else {
            return self.discard_session();
        };
        self.resumed_session = Some(ResumedSession { id, usage });
        let is_partly_done = is_limited && report.has_used_tools || self.has_exhausted_allowance;
        if is_partly_done && report.session_id.is_some() {
            self.follow_up = Some(prompt::RESUME_PROMPT.into());
        }
    }

    /// Counts usage limits with no reset time. Returns an error message once they count as permanent.
    fn detect_permanent_limit(&mut self, report: &AttemptReport) -> Option<String> {
        let is_unscheduled = matches!(
            report.result,
            AttemptResult::Failed(AgentError::UsageLimit { resets_at })
                if resets_at.is_none_or(|reset| reset <= report.ended_at)
        );
        let pause_count = std::mem::take(&mut self.unscheduled_limit_count);
        if !is_unscheduled || report.has_used_tools {
            return None;
        }
        if !Pause::is_limit_permanent(pause_count, self.retry_policy.limits.retry_delay) {
            self.unscheduled_limit_count = pause_count + 1;
            return None;
        }
        let mut message = format!(
            "{} still reports a usage limit with no reset time after {}",
            report.agent_name,
            format_count(pause_count as usize, "pause")
        );
        if !report.error_message.is_empty() {
            message += &format!(": {}", report.error_message);
        }
        Some(format_with_hint(message, "check the account's limits, or add --fallback"))
    }

    fn classify_result(
        &mut self,
        result: AttemptResult,
        agents: Option<&AgentSelector>,
    ) -> AttemptOutcome {
        let policy = &mut self.retry_policy;
        AttemptOutcome::Failed(match result {
            AttemptResult::Responded(response) => return AttemptOutcome::Responded(response),
            AttemptResult::Failed(AgentError::Crash(reason)) => policy.handle_crash(&reason),
            AttemptResult::Failed(AgentError::Outage(reason)) => policy.handle_outage(&reason),
            AttemptResult::Failed(AgentError::UsageLimit { resets_at }) => {
                RetryDecision::Continue(Continuation::WaitForReset { resets_at })
            }
            AttemptResult::Failed(AgentError::OverBudget) => self.handle_cost_limit(agents),
            // Other tasks can still land with the primary agent.
            AttemptResult::Failed(AgentError::Fatal(reason))
                if self.escalation == Escalation::Active =>
            {
                let reason = format!("the agent of --escalate cannot run: {reason}");
                RetryDecision::Stop(Termination::blocked(reason))
            }
            AttemptResult::Failed(AgentError::Fatal(reason)) => {
                RetryDecision::Stop(Termination::new(IncompleteReason::Halted, reason))
            }
            AttemptResult::ContextFull { steps } => policy.handle_full_context(steps),
            AttemptResult::Closed => policy.handle_closed_session(),
            AttemptResult::HostUnavailable(reason) => policy.handle_lost_host(&reason),
            AttemptResult::TimedOut => policy.handle_timeout(),
            AttemptResult::Interrupted => RetryDecision::Stop(Termination::interrupted()),
        })
    }

    /// Names the limit at which the agent stopped, or resumes the agent if budget remains.
    fn handle_cost_limit(&self, agents: Option<&AgentSelector>) -> RetryDecision {
        let decision = agents.map(|agents| agents.select_agent(None).1);
        RetryDecision::Stop(match decision {
            Some(BudgetDecision::RunLimitReached(reason)) => {
                Termination::new(IncompleteReason::RunBudgetExceeded, reason)
            }
            Some(BudgetDecision::TaskLimitReached(reason)) => {
                Termination::new(IncompleteReason::TaskBudgetExceeded, reason)
            }
            _ if self.has_exhausted_allowance => {
                return RetryDecision::Continue(Continuation::RenewAllowance);
            }
            // The limit comes from the user's own arguments for the harness.
            _ => Termination::new(
                IncompleteReason::TaskBudgetExceeded,
                "the agent reached its cost limit",
            ),
        })
    }

    /// Sets the session and the prompt for `continuation`, and returns what must precede it.
    fn prepare_continuation(&mut self, continuation: Continuation) -> Vec<SessionEffect> {
        match continuation {
            Continuation::Ask(follow_up) => {
                self.unanswered_follow_up = Some(prompt::format_follow_up(&follow_up));
                self.follow_up.clone_from(&self.unanswered_follow_up);
                vec![report_continuation(ContinuationKind::Ask, follow_up.format_headline())]
            }
            Continuation::Repair { headline, prompt } => {
                self.follow_up = Some(prompt);
                vec![report_continuation(ContinuationKind::Repair, headline)]
            }
            Continuation::Escalate { reason } => {
                *self = Self::new(self.retry_policy.limits, self.has_api_worked);
                self.escalation = Escalation::Active;
                vec![SessionEffect::Escalate { reason }]
            }
            Continuation::Retry { reason, delay, is_outage } => {
                self.discard_session();
                let kind = ContinuationKind::Retry;
                let mut effects = vec![SessionEffect::ReportContinuation { kind, reason, delay }];
                if is_outage {
                    effects.push(SessionEffect::PauseForOutage(delay));
                }
                effects.push(SessionEffect::Sleep(delay));
                effects
            }
            Continuation::Handoff { .. } => {
                self.discard_session();
                let reason = "the context is full; a fresh session takes over";
                vec![report_continuation(ContinuationKind::Handoff, reason)]
            }
            Continuation::ChangeHost { reason } => {
                self.discard_session();
                vec![report_continuation(ContinuationKind::ChangeHost, reason)]
            }
            Continuation::WaitForReset { resets_at } => {
                let mut reason = "reached the usage limit; its work is saved".to_owned();
                if resets_at.is_none() && !self.error_message.is_empty() {
                    reason += &format!(" ({})", self.error_message);
                }
                vec![
                    SessionEffect::PauseForUsageLimit { resets_at },
                    report_continuation(ContinuationKind::Wait, reason),
                ]
            }
            Continuation::RenewAllowance => {
                let reason = "used its share of the budget; it resumes with a new share";
                vec![report_continuation(ContinuationKind::Wait, reason)]
            }
        }
    }
}

fn report_continuation(kind: ContinuationKind, reason: impl Into<String>) -> SessionEffect {
    SessionEffect::ReportContinuation { kind, reason: reason.into(), delay: Duration::ZERO }
}
