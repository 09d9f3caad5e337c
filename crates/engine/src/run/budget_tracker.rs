//! Evaluates the run's budget against the usage of all runners, their pauses and the clock.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_agent::Agent;
use tickoff_core::lifecycle::{AgentCandidate, AgentSelector, ReservationSpec};
use tickoff_core::outcome::UsageTotals;
use tickoff_core::scheduler::{Budget, BudgetDecision, Pause, PauseReason};
use tickoff_sys::process::CancelToken;

use super::agent_chain::AgentChain;
use super::context::RunContext;
use crate::coordination::{Reservation, ReservationRequest};
use crate::executor::Host;
use crate::journal::{AgentRole, Event};

/// A sleep does not count the time that the machine is suspended, so the clock is read this often.
const MAX_SLEEP_DURATION: Duration = Duration::from_secs(5);
/// The interval for noticing a release by another runner. One by this runner is noticed at once.
const PEER_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub enum ReservationResult<'a> {
    /// The run has neither `--max-cost` nor `--max-tokens`.
    NotNeeded,
    Reserved(Reservation<'a>),
    /// Other attempts have reserved too much of the remaining budget.
    Unavailable,
}

/// Each `login` parameter is the login name of a worker, or `None` for the local host.
#[derive(Clone, Copy)]
pub struct BudgetTracker<'a> {
    run: &'a RunContext,
}

impl<'a> BudgetTracker<'a> {
    pub fn new(run: &'a RunContext) -> Self {
        Self { run }
    }

    /// Returns which of the agents in `chain` may start on a task that has used `task_usage`.
    pub fn evaluate_agents(
        self,
        chain: &AgentChain,
        login: Option<&str>,
        task_usage: &UsageTotals,
    ) -> AgentSelector {
        let run_usage = self.run.registry.sum_usage();
        let now = Timestamp::now();
        self.build_selector(chain, login, |pauses| {
            self.run.config.budget.evaluate(&run_usage, task_usage, pauses, now)
        })
    }

    /// Returns the earliest reset time, if every agent in `chain` has reached a usage limit.
    pub fn get_limit_reset_time(
        self,
        chain: &AgentChain,
        login: Option<&str>,
    ) -> Option<Timestamp> {
        if self.run.pauses.has_no_pauses() {
            return None;
        }
        let allow_overage = self.run.config.budget.allow_overage;
        let unlimited = Budget { allow_overage, ..Budget::default() };
        let no_usage = UsageTotals::default();
        let selector = self.build_selector(chain, login, |pauses| {
            unlimited.evaluate(&no_usage, &no_usage, pauses, Timestamp::now())
        });
        match selector.select_agent(None) {
            (_, BudgetDecision::Wait(pause)) if pause.reason != PauseReason::Outage => {
                Some(pause.until)
            }
            _ => None,
        }
    }

    /// Returns the reason if no further agent may start on any of `hosts`. If `hosts` is empty,
    /// the local host is evaluated.
    pub fn find_exhausted_budget(self, hosts: &[Host]) -> Option<String> {
        let chain = AgentChain::new(&self.run.config, AgentRole::Implementer);
        let find_reason = |login| match self
            .evaluate_agents(&chain, login, &UsageTotals::default())
            .select_agent(None)
        {
            (_, BudgetDecision::RunLimitReached(reason)) => Some(reason),
            _ => None,
        };
        let mut logins = hosts.iter().map(Host::login);
        let reason = find_reason(logins.next().flatten())?;
        logins.all(|login| find_reason(login).is_some()).then_some(reason)
    }

    /// Reserves a share of the run's budget for one attempt.
    pub async fn reserve_budget(self, spec: ReservationSpec) -> Result<ReservationResult<'a>> {
        let budget = self.run.config.budget;
        if budget.max_cost.is_none() && budget.max_tokens.is_none() {
            return Ok(ReservationResult::NotNeeded);
        }
        let request = ReservationRequest {
            budget,
            max_cost_usd: spec.max_cost_usd,
            job_count: self.run.config.scheduler.job_count,
            includes_idle_jobs: spec.includes_idle_jobs,
        };
        let reservation = self.run.registry.try_reserve_budget(request).await?;
        Ok(reservation.map_or(ReservationResult::Unavailable, ReservationResult::Reserved))
    }

    /// Returns when a reservation may have been released, or on cancellation.
    pub async fn wait_for_release(self, cancel_token: &CancelToken) {
        tokio::select! {
            () = self.run.registry.wait_for_release() => {}
            () = self.run.control.sleep(PEER_POLL_INTERVAL, cancel_token) => {}
        }
    }

    /// Returns when `pause` may have ended, or on cancellation.
    pub async fn wait_for_pause(self, pause: Pause, cancel_token: &CancelToken) {
        if self.run.pauses.mark_announced(pause) {
            self.run.journal.record(Event::Paused { until: pause.until, reason: pause.reason });
        }
        let remaining =
            Duration::try_from(pause.until.duration_since(Timestamp::now())).unwrap_or_default();
        self.run.control.sleep(remaining.min(MAX_SLEEP_DURATION), cancel_token).await;
    }

    /// Pauses the account of `agent` for all runners, until `end` or an estimated time.
    pub fn pause_account(
        self,
        agent: &Agent,
        login: Option<&str>,
        reason: PauseReason,
        end: Option<Timestamp>,
    ) {
        tracing::debug!(agent = agent.format_name(), ?reason, ?end, "pausing account");
        let initial_delay = self.run.config.retry_limits.retry_delay;
        self.run.pauses.extend_pause(&self.get_account(agent, login), reason, end, initial_delay);
    }

    /// Excludes the account of the fallback `agent` for the rest of the run.
    pub fn disable_account(self, agent: &Agent, login: Option<&str>) {
        self.run.pauses.disable_account(self.get_account(agent, login));
    }

    fn get_account(self, agent: &Agent, login: Option<&str>) -> String {
        agent.compute_account_id(login.or(self.run.config.login.as_deref()))
    }

    /// Calls `evaluate` with the current pauses of each agent in `chain`.
    fn build_selector(
        self,
        chain: &AgentChain,
        login: Option<&str>,
        evaluate: impl Fn(&[Pause]) -> BudgetDecision,
    ) -> AgentSelector {
        let build_candidate = |agent: &Agent| {
            let account = self.get_account(agent, login);
            let pauses: Vec<_> = PauseReason::ALL
                .into_iter()
                .filter_map(|reason| self.run.pauses.get_latest_pause(&account, reason))
                .collect();
            AgentCandidate {
                decision: evaluate(&pauses),
                is_disabled: self.run.pauses.is_account_disabled(&account),
            }
        };
        AgentSelector::new(
            build_candidate(&chain.primary),
            chain.fallbacks.iter().map(build_candidate),
        )
    }
}
