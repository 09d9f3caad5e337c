//! Constructors for the tests of the state machines and for the simulation.

use std::time::Duration;

use jiff::Timestamp;

use super::agent_selector::{AgentCandidate, AgentSelector};
use super::retry_policy::RetryLimits;
use super::session::{AttemptReport, BudgetStatus};
use crate::outcome::{
    AgentResponse, AttemptResult, Evidence, LandingResult, Rejection, ReportedOutcome, Usage,
};
use crate::scheduler::{BudgetDecision, Pause, PauseReason};

pub const LIMITS: RetryLimits = RetryLimits {
    max_repairs: 2,
    max_retries: 3,
    timeout: Duration::from_secs(60),
    retry_delay: Duration::from_secs(2),
    extends_outage_retries: false,
};

pub const ALLOW: BudgetDecision = BudgetDecision::Allow(None);

pub const LANDED: LandingResult = LandingResult::Landed {
    commit: None,
    evidence: Evidence::from_check(true),
    has_passed_project_checks: true,
};

pub fn make_wait(reason: PauseReason, until_second: i64) -> BudgetDecision {
    let until = Timestamp::from_second(until_second).unwrap();
    BudgetDecision::Wait(Pause { until, reason, estimate_count: 0 })
}

/// Returns a selector with one enabled agent for each of `decisions`.
pub fn make_selector(decisions: &[BudgetDecision]) -> AgentSelector {
    let mut candidates = decisions
        .iter()
        .map(|decision| AgentCandidate { decision: decision.clone(), is_disabled: false });
    AgentSelector::new(candidates.next().unwrap(), candidates)
}

pub fn make_budget_status(decisions: &[BudgetDecision]) -> BudgetStatus {
    BudgetStatus {
        agents: make_selector(decisions),
        is_cancelled: false,
        is_draining: false,
        was_paused: false,
    }
}

pub fn make_response(outcome: Option<ReportedOutcome>) -> AttemptResult {
    AttemptResult::Responded(AgentResponse { outcome, ..AgentResponse::default() })
}

/// Returns the report of a local attempt that opened a session and used no tool.
pub fn make_report(result: AttemptResult) -> AttemptReport {
    AttemptReport {
        result,
        has_started: true,
        is_fork: false,
        has_used_tools: false,
        has_exhausted_allowance: false,
        is_context_full: false,
        session_id: Some("session-1".into()),
        usage: Usage::default(),
        first_request_usage: None,
        error_message: String::new(),
        agent_name: "claude".into(),
        worker_name: None,
        ended_at: Timestamp::UNIX_EPOCH,
        agents: None,
    }
}

pub fn make_check_failure() -> Rejection {
    Rejection::Check {
        command: "make test".into(),
        output: Default::default(),
        tests: Box::default(),
        is_gate: false,
    }
}
