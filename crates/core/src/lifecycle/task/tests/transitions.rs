//! What follows from attempts, landings and reviews.

use super::fixture::*;
use crate::lifecycle::task::action::TaskAction;
use crate::lifecycle::task::event::{DependencyResult, ReviewResult, TaskEvent};
use crate::lifecycle::task::spec::TaskSpec;
use crate::lifecycle::termination::Termination;
use crate::lifecycle::test_support::*;
use crate::outcome::ReportedOutcome::{Blocked, Done, Needs, Red, Unchanged};
use crate::outcome::{
    AgentError, AgentResponse, AttemptResult, ChangeSummary, Concern, IncompleteReason,
    LandingResult, Rejection, ReportedOutcome, WorkLoss,
};
use crate::plan::TaskKey;
use crate::prompt;
use crate::test_review::{TestChanges, TestReviewRequest, TestVerdict};

/// The result of one attempt, landing or review.
#[derive(Clone)]
enum Step {
    Attempt(AttemptResult, ChangeSummary),
    Landing(LandingResult),
    Review(fn() -> ReviewResult),
}

fn respond_with(outcome: ReportedOutcome) -> Step {
    Step::Attempt(make_response(Some(outcome)), make_changes())
}

fn finish_with(changes: ChangeSummary) -> Step {
    Step::Attempt(make_response(Some(Done)), changes)
}

fn fail_with(result: AttemptResult) -> Step {
    Step::Attempt(result, make_changes())
}

fn reject_with(rejection: Rejection) -> Step {
    Step::Landing(LandingResult::Rejected(rejection))
}

fn make_conflict() -> Rejection {
    Rejection::Conflict { files: vec!["a.rs".into()], details: String::new() }
}

/// Runs each row's steps on a new task, and compares the action after each step with the row's text.
#[track_caller]
fn assert_transitions(spec: &TaskSpec, rows: &[(Vec<Step>, &str)]) {
    for (index, (steps, expected)) in rows.iter().enumerate() {
        let mut runner = TestRunner::start(spec.clone());
        let mut descriptions = Vec::new();
        for step in steps.iter().cloned() {
            match step {
                Step::Attempt(result, changes) => runner.end_attempt(make_report(result), changes),
                Step::Landing(result) => runner.end_landing(result),
                Step::Review(make_result) => {
                    runner.send_event(TaskEvent::ReviewEnded(make_result()));
                }
            }
            descriptions.push(runner.describe_pending_action());
        }
        assert_eq!(descriptions.join(" "), *expected, "row {index}");
    }
}

#[test]
fn a_task_that_lands_at_once_performs_each_action_once() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.finish_work();
    assert!(runner.progress.is_finished);
    runner.end_landing(LANDED);
    assert_eq!(
        runner.trace.trim_end(),
        "InspectWork UpdateBase AcquireHost AttachHost CheckBudget ReserveBudget PrepareAttempt \
         RunAttempt CollectChanges SaveWork ReportQueued WaitForBaseline ReadUserInput Land Finish"
    );
}

#[test]
fn only_finished_work_lands_and_an_unclear_response_gets_one_follow_up() {
    let no_changes = ChangeSummary::default();
    let ticked = ChangeSummary { has_ticked_own_task: true, ..no_changes.clone() };
    let no_outcome = |changes: &ChangeSummary| Step::Attempt(make_response(None), changes.clone());
    let unchanged = make_response(Some(Unchanged("it exists".into())));
    assert_transitions(
        &TaskSpec::default(),
        &[
            (vec![respond_with(Done)], "Land"),
            (vec![respond_with(Red("no parser yet".into()))], "Land"),
            (vec![Step::Attempt(unchanged, no_changes.clone())], "Land"),
            (vec![no_outcome(&ChangeSummary { has_changes: true, ..ticked.clone() })], "Land"),
            (vec![no_outcome(&ticked); 2], "FollowUp Blocked"),
            (vec![no_outcome(&make_changes()); 2], "FollowUp Blocked"),
            (vec![finish_with(no_changes); 2], "FollowUp Blocked"),
            (vec![respond_with(Blocked("no phone".into()))], "Blocked"),
            (vec![respond_with(Needs("T2".into()))], "Deferred"),
            (
                vec![
                    no_outcome(&make_changes()),
                    respond_with(Done),
                    reject_with(make_check_failure()),
                    no_outcome(&make_changes()),
                ],
                "FollowUp Land FollowUp FollowUp",
            ),
        ],
    );
}

#[test]
fn failures_are_retried_by_kind() {
    let crash = fail_with(AttemptResult::Failed(AgentError::Crash("segfault".into())));
    let outage = fail_with(AttemptResult::Failed(AgentError::Outage("529".into())));
    let limit = fail_with(AttemptResult::Failed(AgentError::UsageLimit { resets_at: None }));
    let full_context = fail_with(AttemptResult::ContextFull { steps: Vec::new() });
    assert_transitions(
        &TaskSpec::default(),
        &[
            (vec![crash.clone(); 4], "Initial Initial Initial Failed"),
            (
                vec![outage.clone(), outage.clone(), outage, crash],
                "Initial Initial Initial Initial",
            ),
            (vec![limit; 5], "Initial Initial Initial Initial Initial"),
            (vec![full_context; 4], "Initial Initial Initial Blocked"),
            (vec![fail_with(AttemptResult::HostUnavailable("offline".into()))], "Initial"),
            (vec![fail_with(AttemptResult::TimedOut)], "TimedOut"),
            (vec![fail_with(AttemptResult::Interrupted)], "Interrupted"),
            (vec![fail_with(AttemptResult::Failed(AgentError::Fatal("login".into())))], "Halted"),
        ],
    );
}

#[test]
fn the_state_of_the_files_overrides_the_reported_outcome() {
    let concern = ChangeSummary {
        concerns: vec![Concern::IgnoredFiles(vec!["data.csv".into()])],
        ..make_changes()
    };
    let uncommittable = ChangeSummary {
        concerns: vec![Concern::Uncommittable("nested repository".into())],
        uncommittable_reason: Some("nested repository".into()),
        ..make_changes()
    };
    let withheld = ChangeSummary { withheld_secrets: vec![".env".into()], ..make_changes() };
    let lose_work = |loss| finish_with(ChangeSummary { loss: Some(loss), ..make_changes() });
    assert_transitions(
        &TaskSpec::default(),
        &[
            (vec![finish_with(concern); 2], "FollowUp Land"),
            (vec![finish_with(uncommittable.clone()); 2], "FollowUp Blocked"),
            (vec![Step::Attempt(AttemptResult::Closed, uncommittable)], "Blocked"),
            (vec![finish_with(withheld); 3], "FollowUp FollowUp Blocked"),
            (vec![lose_work(WorkLoss::DirectoryDeleted); 4], "Initial Initial Initial Failed"),
            (vec![lose_work(WorkLoss::WorkerLost("offline".into()))], "Initial"),
        ],
    );
}

#[test]
fn a_rejected_landing_is_repaired_unless_the_task_is_red() {
    let repeat_rejection =
        |rejection| [respond_with(Done), reject_with(rejection)].into_iter().cycle();
    let red = respond_with(Red("no parser yet".into()));
    let stopped = LandingResult::Stopped(IncompleteReason::CheckoutConflict, String::new());
    assert_transitions(
        &TaskSpec::default(),
        &[
            (
                repeat_rejection(make_check_failure()).take(6).collect(),
                "Land FollowUp Land FollowUp Land Blocked",
            ),
            (vec![red.clone(), reject_with(make_check_failure())], "Land Red"),
            (vec![red, reject_with(make_conflict())], "Land FollowUp"),
            (vec![respond_with(Done), Step::Landing(stopped)], "Land CheckoutConflict"),
        ],
    );
}

#[test]
fn an_early_task_is_deferred_instead_of_blocked_unless_it_has_a_question() {
    let block_with = |reason: &str, prose: &str| {
        let outcome = Some(Blocked(reason.into()));
        let response = AgentResponse { outcome, prose: prose.into(), ..AgentResponse::default() };
        vec![fail_with(AttemptResult::Responded(response))]
    };
    let reject_three_times = |rejection| {
        [respond_with(Done), reject_with(rejection)].into_iter().cycle().take(6).collect()
    };
    assert_transitions(
        &TaskSpec { is_early: true, ..TaskSpec::default() },
        &[
            (block_with("no route serves /search?q=a", "I tried `parse()?`."), "DeferredBlocked"),
            (block_with("5.0 or 6.0? Both work.", ""), "Blocked"),
            (block_with("see above", "**Which port?**"), "Blocked"),
            (block_with("哪个版本？请选择", ""), "Blocked"),
            (vec![respond_with(Unchanged(String::new()))], "Deferred"),
            (vec![finish_with(ChangeSummary::default()); 2], "FollowUp Deferred"),
            (reject_three_times(make_check_failure()), "Land FollowUp Land FollowUp Land Deferred"),
            (reject_three_times(make_conflict()), "Land FollowUp Land FollowUp Land FollowUp"),
        ],
    );
}

#[test]
fn a_review_approves_rejects_or_moves_to_another_host() {
    fn make_failure(is_host_lost: bool) -> ReviewResult {
        let termination = Termination::new(IncompleteReason::Failed, "offline");
        ReviewResult::Stopped { termination, is_host_lost }
    }
    for landing in [LandingResult::AwaitsReview, LandingResult::AwaitsTestReview(Box::default())] {
        let review_with = |make_result| {
            vec![respond_with(Done), Step::Landing(landing.clone()), Step::Review(make_result)]
        };
        assert_transitions(
            &TaskSpec::default(),
            &[
                (review_with(|| ReviewResult::Approved), "Land Review Land"),
                (
                    review_with(|| ReviewResult::ChangesRequested { findings: "a.rs:1".into() }),
                    "Land Review FollowUp",
                ),
                (review_with(|| make_failure(true)), "Land Review Review"),
                (review_with(|| make_failure(false)), "Land Review Failed"),
            ],
        );
    }
}

#[test]
fn a_test_verdict_is_saved_before_the_next_step_and_outlasts_further_attempts() {
    let refusal = ReviewResult::ChangesRequested { findings: "keep test_adds".into() };
    for (result, expected_action, expected_verdict) in [
        (ReviewResult::Approved, "Land", TestVerdict::Approved),
        (refusal, "FollowUp", TestVerdict::Refused("keep test_adds".into())),
    ] {
        let mut runner = TestRunner::start(TaskSpec::default());
        runner.finish_work();
        runner.end_landing(LandingResult::AwaitsTestReview(Box::default()));
        runner.trace.clear();
        runner.send_event(TaskEvent::ReviewEnded(result));
        assert!(runner.trace.starts_with("SaveWork"), "{}", runner.trace);
        assert_eq!(runner.describe_pending_action(), expected_action);
        assert!(!runner.progress.is_approved, "a test review has replaced --review");
        if expected_action == "Land" {
            runner.end_landing(LandingResult::Rejected(make_conflict()));
        }
        let verdict = runner.progress.test_verdicts.find_verdict(&TestReviewRequest::default());
        assert_eq!(verdict, Some(&expected_verdict));
    }
}

#[test]
fn a_test_review_without_a_verdict_records_none_and_keeps_the_work_finished() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.finish_work();
    runner.end_landing(LandingResult::AwaitsTestReview(Box::default()));
    let termination = Termination::blocked("the response is invalid");
    runner.send_event(TaskEvent::ReviewEnded(ReviewResult::Stopped {
        termination,
        is_host_lost: false,
    }));
    assert_eq!(runner.describe_pending_action(), "Blocked");
    assert!(runner.progress.is_finished && runner.progress.test_verdicts.is_empty());
}

#[test]
fn a_further_attempt_withdraws_the_approval() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.finish_work();
    runner.end_landing(LandingResult::AwaitsReview);
    runner.send_event(TaskEvent::ReviewEnded(ReviewResult::Approved));
    assert!(runner.progress.is_approved);
    runner.end_landing(LandingResult::Rejected(make_conflict()));
    assert!(!runner.progress.is_approved);
}

#[test]
fn rejected_work_stays_finished_only_if_it_can_pass_unchanged() {
    for (rejection, is_finished) in [
        (make_check_failure(), true),
        (Rejection::Hook { output: Default::default() }, true),
        (Rejection::Guard { findings: Vec::new() }, true),
        (Rejection::from_refusal(&TestChanges::default(), ""), true),
        (make_conflict(), false),
        (Rejection::TaskEdited { text: String::new() }, false),
    ] {
        let mut runner = TestRunner::start(TaskSpec::default());
        runner.finish_work();
        runner.breakpoint = "AcquireHost";
        runner.end_landing(LandingResult::Rejected(rejection.clone()));
        assert_eq!(runner.progress.is_finished, is_finished, "{rejection:?}");
        assert!(runner.progress.repair_prompt.is_some());
    }
}

#[test]
fn a_repair_prompt_has_the_clean_copy_notice_and_the_red_outcome_notice() {
    for is_in_place in [false, true] {
        let mut runner = TestRunner::start(TaskSpec { is_in_place, ..TaskSpec::default() });
        runner.progress.stacked_tasks.push(make_stacked_task("T1"));
        runner.finish_work();
        runner.end_landing(LandingResult::Rejected(make_check_failure()));
        assert_eq!(runner.get_prompt().contains("clean copy"), !is_in_place);
        assert!(runner.get_prompt().ends_with(prompt::RED_OUTCOME_NOTICE));
    }
}

#[test]
fn the_work_of_a_deleted_red_task_is_removed_before_landing() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.progress.stacked_tasks = vec![make_stacked_task("T1"), make_stacked_task("T2")];
    runner.breakpoint = "FindDeletedTasks";
    runner.finish_work();
    runner.send_event(TaskEvent::DeletedTasksFound(vec![TaskKey::from_name("T1")]));
    assert!(runner.get_prompt().contains("The user has deleted the task"));
    assert_eq!(runner.progress.stacked_tasks.len(), 1);
}

#[test]
fn a_task_that_needs_another_is_deferred_only_if_it_can_wait() {
    for (result, is_early, expected) in [
        (DependencyResult::Added, false, "Deferred"),
        (DependencyResult::Refused, true, "Blocked"),
        (DependencyResult::UnknownTask, false, "Blocked"),
        (DependencyResult::UnknownTask, true, "Deferred"),
    ] {
        let mut runner = TestRunner::start(TaskSpec { is_early, ..TaskSpec::default() });
        runner.breakpoint = "AddDependency";
        runner.end_attempt_with(make_response(Some(Needs("T2".into()))));
        assert_eq!(runner.get_pending_action(), &TaskAction::AddDependency("T2".into()));
        runner.send_event(TaskEvent::DependencyRecorded(result));
        assert_eq!(runner.describe_pending_action(), expected, "{result:?}");
    }
}

#[test]
fn invalid_options_block_the_task_and_keep_its_work_finished() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.finish_work();
    runner.send_event(TaskEvent::OptionsInvalid("line 2".into()));
    assert_eq!(runner.describe_pending_action(), "Blocked");
    assert!(runner.progress.is_finished);
}

#[test]
fn an_unexpected_event_halts_the_task() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.end_landing(LANDED);
    assert_eq!(runner.describe_pending_action(), "Halted");
}
