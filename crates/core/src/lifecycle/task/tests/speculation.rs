//! A task whose base commit has the unlanded work of other tasks.

use super::fixture::*;
use crate::lifecycle::task::action::TaskEffect;
use crate::lifecycle::task::event::{BaseResolution, DependencyResult, TaskEvent};
use crate::lifecycle::task::spec::TaskSpec;
use crate::lifecycle::test_support::*;
use crate::outcome::{AttemptResult, LandingResult, Rejection, ReportedOutcome};
use crate::plan::TaskKey;
use crate::scheduler::BaseTask;

fn make_keys(names: &[&str]) -> Vec<TaskKey> {
    names.iter().copied().map(TaskKey::from_name).collect()
}

/// The task depends on `parent`, and not on `other`.
fn make_base_tasks(names: &[&str]) -> Vec<BaseTask> {
    let make_task =
        |&name: &&str| BaseTask { key: TaskKey::from_name(name), is_parent: name == "parent" };
    names.iter().map(make_task).collect()
}

fn start_dependant() -> TestRunner {
    let base_tasks = make_base_tasks(&["other", "parent"]);
    TestRunner::start(TaskSpec { base_tasks, ..TaskSpec::default() })
}

fn send_queued_event(runner: &mut TestRunner, abandoned_names: &[&str]) {
    assert_eq!(runner.describe_pending_action(), "WaitForBaseTasks");
    runner.send_event(TaskEvent::BaseTasksQueued { abandoned_tasks: make_keys(abandoned_names) });
}

#[test]
fn finished_work_queues_behind_its_base_tasks_unless_a_parent_is_abandoned() {
    for (abandoned_names, expected) in
        [(&[][..], "Land"), (&["other"], "Land"), (&["parent"], "Deferred")]
    {
        let mut runner = start_dependant();
        runner.finish_work();
        send_queued_event(&mut runner, &[]);
        runner.end_landing(LandingResult::AwaitsBaseTask);
        send_queued_event(&mut runner, abandoned_names);
        assert_eq!(runner.describe_pending_action(), expected);
        assert!(runner.progress.is_finished);
    }
}

#[test]
fn an_unverifiable_response_counts_only_if_the_base_commit_lands() {
    let respond = |outcome| make_response(Some(outcome));
    for (result, expected_if_landed) in [
        (respond(ReportedOutcome::Unchanged("it exists".into())), "Land"),
        (respond(ReportedOutcome::Blocked("it does not build".into())), "Blocked"),
        (AttemptResult::TimedOut, "TimedOut"),
    ] {
        let abandoned_tasks = make_keys(&["parent"]);
        for (resolution, expected) in [
            (BaseResolution { has_landed: true, ..Default::default() }, expected_if_landed),
            (BaseResolution::default(), "FollowUp"),
            (BaseResolution { abandoned_tasks, ..Default::default() }, "Deferred"),
            (BaseResolution { is_cancelled: true, ..Default::default() }, "Interrupted"),
        ] {
            let mut runner = start_dependant();
            runner.end_attempt_with(result.clone());
            assert_eq!(runner.describe_pending_action(), "ResolveBase");
            assert!(!runner.progress.is_finished);
            runner.send_event(TaskEvent::BaseResolved(resolution));
            assert_eq!(runner.describe_pending_action(), expected, "{result:?}");
            let is_question = |effect: &TaskEffect| matches!(effect, TaskEffect::RecordQuestion(_));
            assert_eq!(runner.effects.iter().any(is_question), expected == "Blocked");
        }
    }
}

#[test]
fn a_reported_dependency_defers_the_task_without_waiting_for_its_base() {
    let mut runner = start_dependant();
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Needs("T9".into()))));
    assert_eq!(runner.describe_pending_action(), "Deferred");
}

#[test]
fn a_refused_dependency_blocks_the_task_only_after_its_base_has_landed() {
    let mut runner = start_dependant();
    runner.breakpoint = "AddDependency";
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Needs("T9".into()))));
    runner.send_event(TaskEvent::DependencyRecorded(DependencyResult::Refused));
    assert_eq!(runner.describe_pending_action(), "ResolveBase");
    let resolution = BaseResolution { has_landed: true, ..Default::default() };
    runner.send_event(TaskEvent::BaseResolved(resolution));
    runner.send_event(TaskEvent::DependencyRecorded(DependencyResult::Refused));
    assert_eq!(runner.describe_pending_action(), "Blocked");
}

#[test]
fn a_question_blocks_the_task_without_waiting_for_its_base() {
    let mut runner = start_dependant();
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Blocked("which one?".into()))));
    assert_eq!(runner.describe_pending_action(), "Blocked");
    assert_eq!(runner.progress.base_tasks, make_base_tasks(&["other", "parent"]));
}

#[test]
fn a_message_that_arrives_during_the_wait_removes_the_blocker() {
    let mut runner = start_dependant();
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Blocked(
        "it does not build".into(),
    ))));
    runner.messages.push("ignore that".into());
    let resolution = BaseResolution { has_landed: true, message_count: 1, ..Default::default() };
    runner.send_event(TaskEvent::BaseResolved(resolution));
    assert!(runner.get_prompt().contains("ignore that"));
}

#[test]
fn a_conflict_names_the_abandoned_task_and_later_responses_need_no_wait() {
    let mut runner = start_dependant();
    runner.finish_work();
    send_queued_event(&mut runner, &["other"]);
    let conflict = Rejection::Conflict { files: vec!["a.rs".into()], details: String::new() };
    runner.end_landing(LandingResult::Rejected(conflict));
    assert!(runner.get_prompt().contains("changes of other, which have not landed"));
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Blocked("no".into()))));
    assert_eq!(runner.describe_pending_action(), "Blocked");
}

#[test]
fn saved_work_needs_another_attempt_only_if_a_parent_or_a_red_task_has_left_its_base() {
    let with_landed = |names| TaskSpec { landed_tasks: make_keys(names), ..TaskSpec::default() };
    for (spec, expected) in [
        (with_landed(&["other", "parent"][..]), "Land"),
        (with_landed(&["parent"]), "Land"),
        (with_landed(&["other"]), "Initial"),
        (TaskSpec { red_tasks: make_keys(&["other"]), ..with_landed(&["parent"]) }, "Initial"),
        (
            TaskSpec { base_tasks: make_base_tasks(&["parent"]), ..with_landed(&[]) },
            "WaitForBaseTasks",
        ),
    ] {
        let mut runner = TestRunner::new(spec);
        runner.progress.is_finished = true;
        runner.progress.base_tasks = make_base_tasks(&["other", "parent"]);
        runner.send_start();
        assert_eq!(runner.describe_pending_action(), expected);
        assert_eq!(runner.progress.repair_prompt.is_some(), expected == "Initial");
    }
}

#[test]
fn a_turn_on_the_base_of_restored_finished_work_is_also_confirmed() {
    let mut runner = TestRunner::new(TaskSpec::default());
    runner.progress.is_finished = true;
    runner.progress.base_tasks = make_base_tasks(&["other"]);
    runner.send_start();
    runner.send_event(TaskEvent::LandingCancelledByMessage);
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Unchanged("it exists".into()))));
    assert_eq!(runner.describe_pending_action(), "ResolveBase");
}
