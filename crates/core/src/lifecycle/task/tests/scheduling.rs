//! What happens before an attempt: restoring saved work, and waiting for a host and for budget.

use super::fixture::*;
use crate::lifecycle::session::{SessionEffect, SessionEvent};
use crate::lifecycle::task::action::{TaskAction, TaskEffect};
use crate::lifecycle::task::cancellation::{CancelScope, resolve_cancellation};
use crate::lifecycle::task::event::{AttemptInputs, HostAvailability, TaskEvent, WorkInspection};
use crate::lifecycle::task::spec::TaskSpec;
use crate::lifecycle::termination::Termination;
use crate::lifecycle::test_support::*;
use crate::outcome::{IncompleteReason, Rejection, TaskResult};
use crate::plan::TaskKey;
use crate::scheduler::PauseReason;

/// Returns a runner whose task has reached the action named `breakpoint`.
fn run_until(breakpoint: &'static str, spec: TaskSpec) -> TestRunner {
    let mut runner = TestRunner::new(spec);
    runner.breakpoint = breakpoint;
    runner.send_start();
    runner.breakpoint = "";
    runner
}

#[test]
fn finished_work_lands_without_an_agent_unless_it_is_outdated() {
    for (saved_hash, was_modified_externally, message_count, expected) in [
        ("current", false, 0, "Land"),
        ("previous", false, 0, "Initial"),
        ("current", true, 0, "Initial"),
        ("current", false, 1, "Initial"),
    ] {
        let spec = TaskSpec { content_hash: "current".into(), ..TaskSpec::default() };
        let mut runner = run_until("InspectWork", spec);
        runner.progress.is_finished = true;
        runner.progress.content_hash = saved_hash.into();
        runner.send_event(TaskEvent::WorkInspected(WorkInspection {
            has_saved_work: true,
            was_modified_externally,
            message_count,
        }));
        assert_eq!(runner.describe_pending_action(), expected);
        assert!(runner.effects.contains(&TaskEffect::ReportResuming));
    }
}

#[test]
fn work_that_the_user_has_to_resolve_blocks_the_task() {
    let mut runner = TestRunner::new(TaskSpec::default());
    runner.send_event(TaskEvent::Started { blocker: Some("nested repository".into()) });
    let expected = Termination::blocked("nested repository").into();
    assert_eq!(runner.actions, [TaskAction::Finish(expected)]);
}

#[test]
fn in_place_the_first_agent_waits_for_the_check_of_the_base() {
    let runner = TestRunner::start(TaskSpec { is_in_place: true, ..TaskSpec::default() });
    assert!(runner.trace.starts_with("WaitForBaseline InspectWork"), "{}", runner.trace);
}

#[test]
fn a_conflict_is_saved_and_red_tasks_are_merged_from_the_last() {
    let [first, second] = ["T1", "T2"].map(TaskKey::from_name);
    let spec = TaskSpec { red_tasks: vec![first.clone(), second.clone()], ..TaskSpec::default() };
    let mut runner = run_until("UpdateBase", spec);
    let conflict = Rejection::Conflict { files: vec!["a.rs".into()], details: String::new() };
    runner.send_event(TaskEvent::WorkMerged { conflict: Some(conflict) });
    assert!(runner.trace.contains("UpdateBase SaveWork StackOn"), "{}", runner.trace);
    assert_eq!(runner.actions[2..4], [TaskAction::StackOn(second), TaskAction::StackOn(first)]);
    assert!(runner.progress.repair_prompt.unwrap().contains("a.rs"));
}

#[test]
fn a_task_waits_for_a_host_only_while_one_can_become_usable() {
    for (is_cancelled, is_draining, has_hosts, exhausted_budget, expected) in [
        (false, false, false, None, "Initial"),
        (false, true, true, None, "Initial"),
        (false, true, false, None, "Interrupted"),
        (true, false, true, None, "Interrupted"),
        (false, false, true, Some("--max-cost".to_owned()), "RunBudgetExceeded"),
    ] {
        let mut runner = run_until("AcquireHost", TaskSpec::default());
        runner.send_event(TaskEvent::HostUnavailable(HostAvailability {
            is_cancelled,
            is_draining,
            has_hosts,
            exhausted_budget,
        }));
        assert_eq!(runner.describe_pending_action(), expected);
    }
}

#[test]
fn a_task_that_is_removed_during_a_wait_starts_no_agent() {
    let host_unavailable = TaskEvent::HostUnavailable(HostAvailability {
        is_cancelled: false,
        is_draining: false,
        has_hosts: true,
        exhausted_budget: None,
    });
    let paused = make_budget_status(&[make_wait(PauseReason::UsageLimit, 9)]);
    for (breakpoint, event) in [
        ("AcquireHost", host_unavailable),
        ("CheckBudget", TaskEvent::Session(SessionEvent::BudgetChecked(paused))),
    ] {
        let mut runner = run_until(breakpoint, TaskSpec::default());
        runner.breakpoint = "ReloadTask";
        runner.send_event(event);
        runner.send_event(TaskEvent::TaskReloaded { is_open: false });
        assert_eq!(runner.describe_pending_action(), "Removed", "{breakpoint}");
    }
}

#[test]
fn finished_work_that_is_recovered_from_a_worker_lands_without_an_agent() {
    let mut runner = run_until("AcquireHost", TaskSpec::default());
    runner.progress.is_finished = true;
    runner.send_event(TaskEvent::HostAcquired { is_new_host: true });
    assert_eq!(runner.describe_pending_action(), "Land");
}

#[test]
fn a_new_host_gets_a_new_session() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.breakpoint = "AcquireHost";
    runner.end_attempt_with(make_response(None));
    runner.send_event(TaskEvent::HostAcquired { is_new_host: true });
    assert_eq!(runner.describe_pending_action(), "Initial");
}

#[test]
fn a_limit_that_is_reached_during_the_setup_postpones_the_attempt() {
    let mut runner = run_until("PrepareAttempt", TaskSpec::default());
    runner.breakpoint = "AcquireHost";
    runner.send_event(TaskEvent::AttemptPrepared(AttemptInputs {
        agents: make_selector(&[make_wait(PauseReason::UsageLimit, 9)]),
        is_cancelled: false,
        content_hash: String::new(),
        messages: Vec::new(),
        has_all_predecessors: false,
        questions: Vec::new(),
    }));
    assert!(runner.effects.contains(&TaskEffect::Session(SessionEffect::ReleaseBudget)));
    assert!(runner.trace.ends_with("SaveWork AcquireHost "));
}

#[test]
fn only_a_task_that_is_cancelled_alone_and_has_not_landed_is_skipped() {
    let interrupted = TaskResult::from(Termination::interrupted());
    let skipped = TaskResult::from(Termination::new(IncompleteReason::Skipped, ""));
    let landed = TaskResult::from_commit(None);
    for (result, scope, expected) in [
        (&interrupted, CancelScope::Task, &skipped),
        (&interrupted, CancelScope::Run, &interrupted),
        (&landed, CancelScope::Task, &landed),
    ] {
        assert_eq!(&resolve_cancellation(result.clone(), scope), expected);
    }
}
