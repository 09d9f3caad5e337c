//! Which exhausted repairs give a task to the agent of `--escalate`.

use super::fixture::TestRunner;
use crate::lifecycle::session::SessionStateMachine;
use crate::lifecycle::task::spec::TaskSpec;
use crate::lifecycle::test_support::*;
use crate::outcome::{LandingResult, Rejection};

#[test]
fn a_task_is_escalated_unless_the_cause_lies_outside_its_work() {
    for (rejection, is_early, expected) in [
        (make_check_failure(), false, "Initial"),
        (Rejection::Guard { findings: Vec::new() }, false, "Initial"),
        (make_check_failure(), true, "Deferred"),
        (Rejection::TaskEdited { text: String::new() }, false, "Blocked"),
    ] {
        let mut session = SessionStateMachine::new(LIMITS, true);
        session.enable_escalation();
        let mut runner =
            TestRunner::with_session(TaskSpec { is_early, ..TaskSpec::default() }, session);
        runner.send_start();
        for _ in 0..=LIMITS.max_repairs {
            runner.finish_work();
            runner.end_landing(LandingResult::Rejected(rejection.clone()));
        }
        assert_eq!(runner.describe_pending_action(), expected, "{rejection:?}");
        assert_eq!(runner.progress.is_escalated, expected == "Initial");
    }
}
