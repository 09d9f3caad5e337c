use std::time::Duration;

use super::machine::SessionStateMachine;
use super::messages::*;
use crate::lifecycle::retry_policy::{Continuation, RetryDecision};
use crate::lifecycle::termination::Termination;
use crate::lifecycle::test_support::*;
use crate::outcome::{AgentError, AttemptResult, IncompleteReason, ReportedOutcome};
use crate::prompt::{self, FollowUp};
use crate::scheduler::{BudgetDecision, PauseReason};

const USAGE_LIMIT: AttemptResult =
    AttemptResult::Failed(AgentError::UsageLimit { resets_at: None });

fn create_machine() -> SessionStateMachine {
    SessionStateMachine::new(LIMITS, true)
}

fn check_budget(machine: &mut SessionStateMachine, decisions: &[BudgetDecision]) -> SessionStep {
    machine.handle_event(SessionEvent::BudgetChecked(make_budget_status(decisions)))
}

fn end_attempt(machine: &mut SessionStateMachine, report: AttemptReport) -> SessionStep {
    machine.handle_event(SessionEvent::AttemptEnded(Box::new(report)))
}

fn get_decision(step: SessionStep) -> RetryDecision {
    match step.next_phase {
        SessionPhase::InspectOutcome(AttemptOutcome::Failed(decision)) => decision,
        phase => panic!("expected a failed attempt, got {phase:?}"),
    }
}

fn make_fatal_report() -> AttemptReport {
    make_report(AttemptResult::Failed(AgentError::Fatal("invalid login".into())))
}

#[test]
fn a_budget_check_reserves_waits_or_stops() {
    let make_status = |decision| make_budget_status(&[decision]);
    let make_stop = |cause, reason| SessionPhase::Stop(Termination::new(cause, reason));
    let wait = make_wait(PauseReason::UsageLimit, 9);
    let reservation = ReservationSpec { max_cost_usd: Some(1.5), includes_idle_jobs: true };
    for (status, expected) in [
        (make_status(BudgetDecision::Allow(Some(1.5))), SessionPhase::ReserveBudget(reservation)),
        (make_status(wait.clone()), SessionPhase::CheckBudget),
        (BudgetStatus { was_paused: true, ..make_status(ALLOW) }, SessionPhase::CheckBudget),
        (
            BudgetStatus { is_draining: true, ..make_status(wait) },
            make_stop(IncompleteReason::Interrupted, ""),
        ),
        (
            BudgetStatus { is_cancelled: true, was_paused: true, ..make_status(ALLOW) },
            make_stop(IncompleteReason::Interrupted, ""),
        ),
        (
            make_status(BudgetDecision::RunLimitReached("run".into())),
            make_stop(IncompleteReason::RunBudgetExceeded, "run"),
        ),
        (
            make_status(BudgetDecision::TaskLimitReached("task".into())),
            make_stop(IncompleteReason::TaskBudgetExceeded, "task"),
        ),
    ] {
        let step = create_machine().handle_event(SessionEvent::BudgetChecked(status.clone()));
        assert_eq!(step.next_phase, expected, "{status:?}");
    }
}

#[test]
fn a_wait_for_reserved_budget_is_reported_once() {
    let mut machine = create_machine();
    let mut refuse =
        |is_draining| machine.handle_event(SessionEvent::BudgetUnavailable { is_draining });
    assert!(matches!(refuse(false).effects[..], [SessionEffect::ReportContinuation { .. }, _]));
    assert_eq!(refuse(false).effects, [SessionEffect::WaitForBudgetRelease]);
    assert_eq!(refuse(true).next_phase, SessionPhase::Stop(Termination::interrupted()));
}

#[test]
fn a_session_is_resumed_only_if_it_has_useful_context() {
    let done = make_report(make_response(Some(ReportedOutcome::Done)));
    for (report, is_resumed) in [
        (done.clone(), true),
        (AttemptReport { session_id: None, ..done.clone() }, false),
        (AttemptReport { is_context_full: true, ..done }, false),
        (AttemptReport { is_context_full: true, ..make_report(make_response(None)) }, true),
        (make_report(USAGE_LIMIT), false),
        (AttemptReport { has_used_tools: true, ..make_report(USAGE_LIMIT) }, true),
    ] {
        let mut machine = create_machine();
        end_attempt(&mut machine, report.clone());
        assert_eq!(machine.get_attempt_spec().resumed_session.is_some(), is_resumed, "{report:?}");
    }
}

#[test]
fn an_unanswered_follow_up_is_repeated_to_a_new_session() {
    let mut machine = create_machine();
    let question = prompt::format_follow_up(&FollowUp::NoOutcome);
    end_attempt(&mut machine, make_report(make_response(None)));
    machine.apply_decision(RetryDecision::Continue(Continuation::Ask(FollowUp::NoOutcome)));
    assert_eq!(machine.get_attempt_spec().prompt, PendingPrompt::FollowUp(question.clone()));

    let crash = make_report(AttemptResult::Failed(AgentError::Crash("segfault".into())));
    let decision = get_decision(end_attempt(&mut machine, crash));
    machine.apply_decision(decision);
    let suffix = format!("\n{question}\n");
    assert_eq!(machine.get_attempt_spec().prompt, PendingPrompt::Initial { suffix });

    end_attempt(&mut machine, make_report(make_response(None)));
    assert_eq!(machine.get_attempt_spec().prompt, PendingPrompt::Initial { suffix: String::new() });
}

#[test]
fn a_repair_prompt_is_repeated_if_the_harness_discarded_the_interrupted_turn() {
    for (session_id, expected_prompt) in
        [(Some("session-1".into()), prompt::RESUME_PROMPT), (None, "Repair it")]
    {
        let mut machine = create_machine();
        end_attempt(&mut machine, make_report(make_response(Some(ReportedOutcome::Done))));
        let repair = Continuation::Repair { headline: String::new(), prompt: "Repair it".into() };
        machine.apply_decision(RetryDecision::Continue(repair));
        let report = AttemptReport {
            session_id,
            has_exhausted_allowance: true,
            agents: Some(make_selector(&[ALLOW])),
            ..make_report(AttemptResult::Failed(AgentError::OverBudget))
        };
        let decision = get_decision(end_attempt(&mut machine, report));
        machine.apply_decision(decision);
        let expected = PendingPrompt::FollowUp(expected_prompt.into());
        assert_eq!(machine.get_attempt_spec().prompt, expected);
    }
}

#[test]
fn an_outage_pauses_the_account_for_the_retry_delay() {
    let mut machine = create_machine();
    let outage = make_report(AttemptResult::Failed(AgentError::Outage("529".into())));
    let decision = get_decision(end_attempt(&mut machine, outage));
    let delay = Duration::from_secs(2);
    assert_eq!(
        machine.apply_decision(decision).effects[1..],
        [SessionEffect::PauseForOutage(delay), SessionEffect::Sleep(delay)]
    );
}

#[test]
fn a_fallback_keeps_its_session_after_the_primary_agent_is_available_again() {
    let mut machine = create_machine();
    check_budget(&mut machine, &[make_wait(PauseReason::UsageLimit, 9), ALLOW]);
    end_attempt(&mut machine, make_report(make_response(None)));
    check_budget(&mut machine, &[ALLOW, ALLOW]);
    let spec = machine.get_attempt_spec();
    assert_eq!((spec.agent_index, spec.resumed_session.is_some()), (1, true));

    check_budget(&mut machine, &[ALLOW, make_wait(PauseReason::UsageLimit, 9)]);
    let spec = machine.get_attempt_spec();
    assert_eq!((spec.agent_index, spec.resumed_session), (0, None));
}

#[test]
fn a_fatal_error_of_the_local_primary_agent_halts_the_run() {
    let decision = get_decision(end_attempt(&mut create_machine(), make_fatal_report()));
    let expected = Termination::new(IncompleteReason::Halted, "invalid login");
    assert_eq!(decision, RetryDecision::Stop(expected));
}

#[test]
fn a_fatal_error_on_a_worker_excludes_that_worker() {
    let report = AttemptReport { worker_name: Some("w1".into()), ..make_fatal_report() };
    let step = end_attempt(&mut create_machine(), report);
    assert_eq!(step.effects, [SessionEffect::ExcludeHost { reason: "invalid login".into() }]);
    let reason = "w1 cannot be used: invalid login".into();
    assert_eq!(get_decision(step), RetryDecision::Continue(Continuation::ChangeHost { reason }));
}

#[test]
fn a_fatal_error_of_a_fallback_disables_that_fallback() {
    let mut machine = create_machine();
    check_budget(&mut machine, &[make_wait(PauseReason::UsageLimit, 9), ALLOW]);
    let report = AttemptReport { worker_name: Some("w1".into()), ..make_fatal_report() };
    let step = end_attempt(&mut machine, report);
    assert_eq!(step.effects, [SessionEffect::DisableFallback { reason: "invalid login".into() }]);
    let expected = Continuation::WaitForReset { resets_at: None };
    assert_eq!(get_decision(step), RetryDecision::Continue(expected));
}

#[test]
fn a_usage_limit_that_never_resets_halts_the_run_unless_the_agent_makes_progress() {
    let count_waits = |has_used_tools| {
        let mut machine = create_machine();
        let report = AttemptReport { has_used_tools, ..make_report(USAGE_LIMIT) };
        (0..100)
            .map(|_| get_decision(end_attempt(&mut machine, report.clone())))
            .take_while(|decision| matches!(decision, RetryDecision::Continue(_)))
            .count()
    };
    assert_eq!(count_waits(false), 17);
    assert_eq!(count_waits(true), 100);
}

#[test]
fn an_agent_at_its_cost_limit_is_resumed_only_if_budget_remains() {
    let make_stop = |cause, reason| RetryDecision::Stop(Termination::new(cause, reason));
    for (decision, has_exhausted_allowance, expected) in [
        (ALLOW, true, RetryDecision::Continue(Continuation::RenewAllowance)),
        (
            ALLOW,
            false,
            make_stop(IncompleteReason::TaskBudgetExceeded, "the agent reached its cost limit"),
        ),
        (
            BudgetDecision::RunLimitReached("run".into()),
            true,
            make_stop(IncompleteReason::RunBudgetExceeded, "run"),
        ),
        (
            BudgetDecision::TaskLimitReached("task".into()),
            true,
            make_stop(IncompleteReason::TaskBudgetExceeded, "task"),
        ),
    ] {
        let report = AttemptReport {
            has_exhausted_allowance,
            agents: Some(make_selector(&[decision])),
            ..make_report(AttemptResult::Failed(AgentError::OverBudget))
        };
        assert_eq!(get_decision(end_attempt(&mut create_machine(), report)), expected);
    }
}

#[test]
fn a_fork_that_fails_to_start_is_replaced_at_once_by_a_session_that_is_no_fork() {
    for (has_used_tools, expected_delay) in [(false, Duration::ZERO), (true, LIMITS.retry_delay)] {
        let mut machine = create_machine();
        assert!(machine.get_attempt_spec().may_fork);
        let crash = make_report(AttemptResult::Failed(AgentError::Crash("exit code 1".into())));
        let report = AttemptReport { is_fork: true, has_used_tools, ..crash };
        let decision = get_decision(end_attempt(&mut machine, report));
        assert!(matches!(
            decision,
            RetryDecision::Continue(Continuation::Retry { delay, .. }) if delay == expected_delay
        ));
        machine.apply_decision(decision);
        let spec = machine.get_attempt_spec();
        assert_eq!((spec.may_fork, spec.resumed_session), (false, None));
    }
}

#[test]
fn escalation_happens_once_and_starts_a_new_session_with_new_repairs() {
    let mut machine = create_machine();
    assert_eq!(machine.decide_escalation("it failed"), None);
    machine.enable_escalation();
    end_attempt(&mut machine, make_report(make_response(Some(ReportedOutcome::Done))));
    let can_repair = |machine: &mut SessionStateMachine| {
        let decision = machine.decide_repair(&make_check_failure(), String::new());
        matches!(decision, RetryDecision::Continue(_))
    };
    while can_repair(&mut machine) {}

    let escalation = machine.decide_escalation("it failed\noutput").unwrap();
    let step = machine.apply_decision(RetryDecision::Continue(escalation));
    assert_eq!(step.effects, [SessionEffect::Escalate { reason: "it failed".into() }]);
    assert_eq!(machine.get_attempt_spec().resumed_session, None);
    assert!(can_repair(&mut machine));
    assert_eq!(machine.decide_escalation("it failed"), None);
}
