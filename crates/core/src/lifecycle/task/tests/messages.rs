//! How the user's messages and the agent's questions are delivered.

use super::fixture::*;
use crate::lifecycle::session::AttemptReport;
use crate::lifecycle::task::action::TaskEffect;
use crate::lifecycle::task::event::TaskEvent;
use crate::lifecycle::task::spec::TaskSpec;
use crate::lifecycle::test_support::*;
use crate::outcome::{AgentError, AgentQuestion, AttemptResult, ReportedOutcome};

const MESSAGE: &str = "use port 8080";
const USAGE_LIMIT: AttemptResult =
    AttemptResult::Failed(AgentError::UsageLimit { resets_at: None });

/// Returns a runner whose agent has ended with `outcome` without having received `MESSAGE`.
fn end_attempt_without_message(outcome: ReportedOutcome) -> TestRunner {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.messages.push(MESSAGE.into());
    runner.end_attempt_with(make_response(Some(outcome)));
    runner
}

fn count_messages(runner: &TestRunner) -> usize {
    runner.get_prompt().matches(MESSAGE).count()
}

#[test]
fn an_undelivered_message_comes_before_landing_or_blocking() {
    for outcome in [ReportedOutcome::Done, ReportedOutcome::Blocked("which port?".into())] {
        let mut runner = end_attempt_without_message(outcome);
        assert_eq!(runner.describe_pending_action(), "FollowUp");
        assert_eq!(count_messages(&runner), 1);
        runner.finish_work();
        assert_eq!(runner.describe_pending_action(), "Land");
    }
}

#[test]
fn a_follow_up_that_is_repeated_after_a_usage_limit_has_the_message_once() {
    let mut runner = end_attempt_without_message(ReportedOutcome::Done);
    let first_prompt = runner.get_prompt().to_owned();
    runner.end_attempt_with(USAGE_LIMIT);
    assert_eq!(runner.get_prompt(), first_prompt);
}

#[test]
fn a_session_that_has_worked_on_a_message_does_not_get_it_again() {
    let mut runner = end_attempt_without_message(ReportedOutcome::Done);
    let report = AttemptReport { has_used_tools: true, ..make_report(USAGE_LIMIT) };
    runner.end_attempt(report, make_changes());
    assert_eq!(runner.describe_pending_action(), "FollowUp");
    assert_eq!(count_messages(&runner), 0);

    runner.end_attempt_with(AttemptResult::Failed(AgentError::Crash("segfault".into())));
    assert_eq!(runner.describe_pending_action(), "Initial");
    assert_eq!(count_messages(&runner), 1);
}

#[test]
fn a_message_stops_a_landing_that_has_not_moved_the_branch() {
    let message_count = 1;
    for (breakpoint, event) in [
        ("ReadUserInput", TaskEvent::UserInputRead { is_cancelled: false, message_count }),
        ("Land", TaskEvent::LandingCancelledByMessage),
    ] {
        let mut runner = TestRunner::start(TaskSpec::default());
        runner.breakpoint = breakpoint;
        runner.finish_work();
        runner.messages.push(MESSAGE.into());
        runner.send_event(event);
        assert_eq!(count_messages(&runner), 1, "{breakpoint}");
    }
}

#[test]
fn a_message_that_arrives_after_the_branch_has_moved_causes_a_warning() {
    let mut runner = TestRunner::start(TaskSpec::default());
    runner.finish_work();
    runner.messages.push(MESSAGE.into());
    runner.end_landing(LANDED);
    assert!(runner.trace.ends_with("Warn Finish "));
    assert_eq!(runner.describe_pending_action(), "Landed");
}

#[test]
fn the_question_of_a_blocked_agent_is_recorded() {
    let mut runner = end_attempt_without_message(ReportedOutcome::Done);
    runner.end_attempt_with(make_response(Some(ReportedOutcome::Blocked("TCP or UDP?".into()))));
    let question = AgentQuestion { text: "TCP or UDP?".into(), message_count: 1 };
    assert!(runner.effects.contains(&TaskEffect::RecordQuestion(question)));
}
