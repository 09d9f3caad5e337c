//! Performs the phases and effects of a session. Core's `SessionStateMachine` makes the decisions.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickoff_agent::{
    Agent, Allowance, Attempt, AttemptLimits, AttemptStats, ParentSession, SessionState,
};
use tickoff_core::lifecycle::{
    AgentSelector, AttemptReport, AttemptSpec, BudgetStatus, ContinuationKind, ReservationSpec,
    ResumedSession, SessionEffect, SessionEvent, SessionPhase, SessionStateMachine, SessionStep,
    StoredSession, get_max_primed_tokens,
};
use tickoff_core::outcome::{AgentError, AttemptResult, Usage, UsageTotals};
use tickoff_core::prompt;
use tickoff_core::scheduler::PauseReason;
use tickoff_util::text::{format_list, truncate_line};

use super::client::{PromptSpec, SessionClient, SessionResult};
use super::event_recorder::{AgentEventRecorder, AttemptScope};
use super::summary::SessionSummary;
use crate::coordination::Reservation;
use crate::executor::AgentExecutor;
use crate::journal::{AgentRole, Event, FollowUpKind};
use crate::run::agent_chain::AgentChain;
use crate::run::budget_tracker::{BudgetTracker, ReservationResult};
use crate::run::context::RunContext;
use crate::slots::TaskContext;

const MAX_SESSION_NAME_CHARS: usize = 100;

/// Runs the attempts of one role on one task, query or loop iteration, and accounts for their usage.
pub struct AgentSession<'a> {
    run: &'a RunContext,
    context: &'a TaskContext<'a>,
    budget: BudgetTracker<'a>,
    pub chain: AgentChain,
    /// The usage that counts towards `--max-task-cost`.
    pub task_usage: UsageTotals,
    /// `None` until `attach_executor`.
    executor: Option<Rc<dyn AgentExecutor>>,
    /// The index in `chain` of the last attempt's agent.
    agent_index: usize,
    /// The session of which the current harness session is a fork.
    parent_session: Option<ParentSession>,
    /// The usage of the current harness session before this run adopted it.
    adopted_usage: Usage,
    /// Describes the current harness session.
    summary: SessionSummary,
    /// Held from `reserve_budget` until the attempt's usage is published.
    reservation: Option<Reservation<'a>>,
}

impl<'a> AgentSession<'a> {
    pub fn new(run: &'a RunContext, context: &'a TaskContext<'a>, chain: AgentChain) -> Self {
        Self {
            run,
            context,
            budget: BudgetTracker::new(run),
            chain,
            task_usage: UsageTotals::default(),
            executor: None,
            agent_index: 0,
            parent_session: None,
            adopted_usage: Usage::default(),
            summary: SessionSummary::default(),
            reservation: None,
        }
    }

    pub fn create_state_machine(&self) -> SessionStateMachine {
        let runners = self.run.registry.list_runner_summaries();
        let has_api_worked = self.run.has_created_pending_work.get()
            || runners.iter().any(|runner| runner.landed_count > 0);
        let mut machine = SessionStateMachine::new(self.chain.limits, has_api_worked);
        if self.chain.escalation.is_some() {
            machine.enable_escalation();
        }
        machine
    }

    /// Runs attempts on `executor` until `client` has its output, or the state machine stops.
    ///
    /// A task does not call this, because `TaskStateMachine` adds its own steps to the same phases.
    pub async fn run_until_complete<C: SessionClient>(
        &mut self,
        executor: Rc<dyn AgentExecutor>,
        client: &mut C,
    ) -> Result<SessionResult<C::Output>> {
        self.attach_executor(executor);
        let mut machine = self.create_state_machine();
        let mut step = SessionStep::from(SessionPhase::CheckBudget);
        loop {
            for effect in step.effects {
                self.perform_effect(effect).await;
            }
            let phase: &str = (&step.next_phase).into();
            tracing::debug!(task = %self.context.logger.key, phase, "session phase");
            step = match step.next_phase {
                SessionPhase::CheckBudget => machine.handle_event(self.check_budget().await),
                SessionPhase::ReserveBudget(spec) => {
                    machine.handle_event(self.reserve_budget(spec).await?)
                }
                SessionPhase::RunAttempt => {
                    let spec = machine.get_attempt_spec();
                    let agent = self.chain.get_agent(spec.agent_index);
                    let prompt = client.prepare_attempt(agent, &spec.prompt)?;
                    let report = self.run_attempt(spec, prompt).await?;
                    machine.handle_event(SessionEvent::AttemptEnded(report))
                }
                SessionPhase::InspectOutcome(outcome) => {
                    match client.inspect_outcome(outcome, &mut machine).await? {
                        ControlFlow::Break(output) => return Ok(SessionResult::Completed(output)),
                        ControlFlow::Continue(decision) => machine.apply_decision(decision),
                    }
                }
                SessionPhase::Stop(termination) => return Ok(SessionResult::Stopped(termination)),
            };
        }
    }

    pub fn is_attached_to(&self, executor: &Rc<dyn AgentExecutor>) -> bool {
        self.executor.as_ref().is_some_and(|current| Rc::ptr_eq(current, executor))
    }

    /// Runs further attempts on `executor`, and records a move to or from a worker.
    pub fn attach_executor(&mut self, executor: Rc<dyn AgentExecutor>) {
        if self.is_attached_to(&executor) {
            return;
        }
        let worker = executor.host().worker().map(|worker| worker.name.clone());
        if worker.is_some() || self.get_login().is_some() {
            let logger = self.context.logger;
            logger.append_transcript("worker", worker.as_deref().unwrap_or("this machine"));
            self.run.journal.record(Event::TaskPlaced { task: logger.key.clone(), worker });
        }
        self.executor = Some(executor);
    }

    /// Performs `SessionPhase::CheckBudget`.
    pub async fn check_budget(&self) -> SessionEvent {
        let was_paused = self.run.control.wait_while_paused(self.context.cancel_token).await;
        let status = BudgetStatus {
            agents: self.evaluate_agents(),
            is_cancelled: self.context.cancel_token.is_cancelled(),
            is_draining: self.run.control.get_state().is_draining,
            was_paused,
        };
        tracing::debug!(task = %self.context.logger.key, ?status, "checked budget");
        SessionEvent::BudgetChecked(status)
    }

    pub fn evaluate_agents(&self) -> AgentSelector {
        self.budget.evaluate_agents(&self.chain, self.get_login(), &self.task_usage)
    }

    /// Performs `SessionPhase::ReserveBudget`.
    pub async fn reserve_budget(&mut self, spec: ReservationSpec) -> Result<SessionEvent> {
        match self.budget.reserve_budget(spec).await? {
            ReservationResult::NotNeeded => {}
            ReservationResult::Reserved(reservation) => self.reservation = Some(reservation),
            ReservationResult::Unavailable => {
                let is_draining = self.run.control.get_state().is_draining;
                return Ok(SessionEvent::BudgetUnavailable { is_draining });
            }
        }
        Ok(SessionEvent::BudgetReserved)
    }

    /// Performs `SessionPhase::RunAttempt`, and releases the reservation.
    pub async fn run_attempt(
        &mut self,
        spec: AttemptSpec,
        prompt: PromptSpec,
    ) -> Result<Box<AttemptReport>> {
        let executor = self.executor.clone().context("the session has no executor")?;
        let logger = self.context.logger;
        self.agent_index = spec.agent_index;
        let number = logger.start_attempt();
        let is_fork = prompt.parent_session.is_some();
        if spec.resumed_session.is_none() {
            self.parent_session.clone_from(&prompt.parent_session);
            self.adopted_usage = Usage::default();
            self.summary = SessionSummary::default();
        }
        let attempt = self.build_attempt(spec, prompt);
        let reservation = self.reservation.take();
        logger.append_transcript("prompt", &prompt::omit_notes(&attempt.prompt));

        let mut context = TaskContext { env: self.context.env.clone(), ..*self.context };
        context.env.extend(
            self.run.agent_variables.iter().map(|&(name, value)| (name, Some(value.into()))),
        );
        context.env.push(("TICKOFF_ATTEMPT", Some(number.to_string().into())));
        context.env.push(("TICKOFF_ROLE", Some(self.chain.role.as_str().into())));
        let scope = AttemptScope {
            run: self.run,
            logger,
            number,
            role: self.chain.role,
            agent: self.get_agent(),
            is_fallback: self.agent_index > 0,
            host: executor.host(),
            reservation: reservation.as_ref(),
        };
        let mut recorder = AgentEventRecorder::new(scope, &attempt.session);
        let (result, stats) = executor
            .run_agent(
                attempt,
                self.get_agent(),
                &self.run.config.subdirectory,
                &context,
                &mut |event| {
                    recorder.record_event(event);
                },
            )
            .await?;
        let has_started = recorder.has_started();
        tracing::debug!(
            task = %logger.key,
            number,
            agent_index = self.agent_index,
            has_started,
            has_used_tools = stats.has_used_tools,
            is_context_full = stats.is_context_full,
            usage = ?stats.usage,
            "attempt ended"
        );
        if has_started {
            self.summary.add_attempt(&result, &stats);
            self.publish_usage(number, &result, &stats);
        }
        // A peer must see the usage before the release, or it could reserve the same budget.
        drop(reservation);

        let is_over_budget = result == AttemptResult::Failed(AgentError::OverBudget);
        let report = AttemptReport {
            result,
            has_started,
            is_fork,
            has_used_tools: stats.has_used_tools,
            has_exhausted_allowance: stats.has_exhausted_allowance,
            is_context_full: stats.is_context_full,
            session_id: stats.session_id,
            usage: stats.usage,
            first_request_usage: stats.first_request_usage,
            error_message: stats.error_message,
            agent_name: self.get_agent().format_name(),
            worker_name: executor.host().worker().map(|worker| worker.name.clone()),
            ended_at: Timestamp::now(),
            agents: is_over_budget.then(|| self.evaluate_agents()),
        };
        Ok(Box::new(report))
    }

    pub async fn perform_effect(&mut self, effect: SessionEffect) {
        let TaskContext { logger, cancel_token, .. } = *self.context;
        tracing::debug!(task = %logger.key, ?effect, "session effect");
        match effect {
            SessionEffect::ReportContinuation { kind, reason, delay } => {
                self.report_follow_up(get_follow_up_kind(kind), reason, delay);
            }
            SessionEffect::Escalate { reason } => {
                self.chain.escalate();
                self.agent_index = 0;
                let reason = format!("goes to {}: {reason}", self.get_agent().format_name());
                self.report_follow_up(FollowUpKind::Escalate, reason, Duration::ZERO);
            }
            SessionEffect::PauseForOutage(delay) => {
                self.pause_account(PauseReason::Outage, Some(Timestamp::now() + delay));
            }
            SessionEffect::PauseForUsageLimit { resets_at } => {
                self.pause_account(PauseReason::UsageLimit, resets_at);
            }
            SessionEffect::Sleep(delay) => self.run.control.sleep(delay, cancel_token).await,
            SessionEffect::WaitForPause(pause) => {
                self.budget.wait_for_pause(pause, cancel_token).await;
            }
            SessionEffect::WaitForBudgetRelease => self.budget.wait_for_release(cancel_token).await,
            SessionEffect::ReleaseBudget => self.reservation = None,
            SessionEffect::DisableFallback { reason } => {
                logger.warn(format!("the fallback agent is disabled: {reason}"));
                self.budget.disable_account(self.get_agent(), self.get_login());
            }
            SessionEffect::ExcludeHost { reason } => {
                if let Some(executor) = &self.executor {
                    executor.exclude_host(&self.get_agent().harness_name, &reason);
                }
            }
        }
    }

    /// Makes the attempt `spec` resume the session `id` of an earlier run, which has used `usage`.
    pub fn adopt_session(&mut self, spec: &mut AttemptSpec, id: String, usage: Usage) {
        self.adopted_usage = usage;
        spec.resumed_session = Some(ResumedSession { id, usage: Usage::default() });
    }

    /// Returns the last harness session, if a later run on this machine can continue it.
    pub fn to_stored_session(&self, content_hash: &str) -> Option<StoredSession> {
        let mut usage = self.summary.usage;
        usage += self.adopted_usage;
        usage += self.parent_session.as_ref().map(|parent| parent.usage).unwrap_or_default();
        Some(StoredSession {
            harness: self.get_agent().harness_name.clone(),
            id: self.summary.id.clone().filter(|_| !self.summary.is_context_full)?,
            directory: self.executor.as_ref()?.local_directory()?,
            slot_number: self.executor.as_ref()?.local_slot_number()?,
            usage,
            content_hash: content_hash.into(),
        })
    }

    /// Describes the last harness session. The summary is empty if a fallback ran that session.
    pub fn into_primary_summary(self) -> SessionSummary {
        if self.agent_index == 0 { self.summary } else { SessionSummary::default() }
    }

    fn get_agent(&self) -> &Agent {
        self.chain.get_agent(self.agent_index)
    }

    /// Returns the login name of the current worker, or `None` for the local host.
    fn get_login(&self) -> Option<&str> {
        self.executor.as_ref()?.host().login()
    }

    fn pause_account(&self, reason: PauseReason, end: Option<Timestamp>) {
        self.budget.pause_account(self.get_agent(), self.get_login(), reason, end);
    }

    fn build_attempt(&self, spec: AttemptSpec, prompt: PromptSpec) -> Attempt {
        let is_interactive = self.get_agent().options.is_interactive;
        let name = if is_interactive {
            let runner = self.run.registry.get_own_summary();
            format!("({}) {} · {}", runner.id, runner.runner_name, prompt.session_title)
        } else {
            format!("tickoff {}", prompt.session_title)
        };
        let parent = self.parent_session.clone();
        let session = match spec.resumed_session {
            Some(mut resumed) => {
                resumed.usage += self.adopted_usage;
                SessionState { id: resumed.id, has_started: true, usage: resumed.usage, parent }
            }
            None => SessionState { parent, ..SessionState::generate() },
        };
        let max_context = match self.chain.role {
            // Reading on would be wasted, because a larger session is not forked.
            AgentRole::Primer => Some(get_max_primed_tokens(self.run.config.max_context)),
            _ => self.run.config.max_context,
        };
        let allowance = self.get_allowance(spec.max_cost_usd);
        Attempt {
            session,
            session_name: truncate_line(&name, MAX_SESSION_NAME_CHARS),
            instructions: prompt.system_prompt,
            prompt: prompt.prompt,
            max_cost: allowance.cost_usd,
            prices: self.run.config.prices.clone(),
            limits: AttemptLimits {
                timeout: self.chain.limits.timeout,
                watchdog: self.run.config.watchdog_timeout,
                max_context,
                is_interactive,
                allowance,
            },
            stop_phrase: prompt.stop_phrase,
        }
    }

    /// Returns the reserved allowance, limited to `max_cost_usd`.
    fn get_allowance(&self, max_cost_usd: Option<f64>) -> Allowance {
        let reserved = self.reservation.as_ref().map(|reservation| reservation.allowance);
        let reserved = reserved.unwrap_or_default();
        let cost_usd = reserved.cost_usd.into_iter().chain(max_cost_usd).reduce(f64::min);
        Allowance { cost_usd, ..reserved }
    }

    /// Adds the usage of the attempt with this `number` to the task's and the run's totals.
    fn publish_usage(&mut self, number: usize, result: &AttemptResult, stats: &AttemptStats) {
        let logger = self.context.logger;
        let has_response = matches!(result, AttemptResult::Responded(_));
        let totals = UsageTotals::from_attempt(stats.usage, has_response);
        self.task_usage += &totals;
        self.run.registry.record_usage(&totals);
        let denied: Vec<_> = stats.denied_tools.iter().cloned().collect();
        // A primed session is offered tools that it must not use.
        if !denied.is_empty() && !self.get_agent().options.is_primer {
            logger.warn(format!("the agent was denied {}", format_list(&denied)));
        }
        self.run.journal.record(Event::AttemptEnded {
            task: logger.key.clone(),
            attempt_number: number,
            usage: stats.usage,
            denied_tools: denied,
        });
    }

    fn report_follow_up(&self, action: FollowUpKind, reason: String, delay: Duration) {
        let logger = self.context.logger;
        logger.append_transcript(action.as_str(), &reason);
        let task = logger.key.clone();
        let delay_ms = u64::try_from(delay.as_millis()).unwrap_or(u64::MAX);
        self.run.journal.record(Event::FollowUpScheduled { task, action, reason, delay_ms });
    }
}

fn get_follow_up_kind(kind: ContinuationKind) -> FollowUpKind {
    match kind {
        ContinuationKind::Ask => FollowUpKind::Ask,
        ContinuationKind::Repair => FollowUpKind::Repair,
        ContinuationKind::Retry => FollowUpKind::Retry,
        ContinuationKind::Handoff => FollowUpKind::Restart,
        ContinuationKind::Wait => FollowUpKind::Wait,
        ContinuationKind::ChangeHost => FollowUpKind::Move,
    }
}
