use super::*;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const LIMITS: AttemptLimits = AttemptLimits {
    timeout: Duration::MAX,
    watchdog: seconds(900),
    max_context: None,
    is_interactive: false,
    allowance: Allowance { cost_usd: Some(1.0), tokens: Some(500_000) },
};

fn monitor_events(events: impl IntoIterator<Item = AgentEvent>) -> AttemptMonitor {
    let mut monitor = AttemptMonitor::new(LIMITS, None);
    for (second, event) in (1..).zip(events) {
        monitor.record_output(seconds(second));
        monitor.handle_event(event, seconds(second));
    }
    monitor
}

fn start_tool() -> AgentEvent {
    AgentEvent::ToolStarted { id: "1".into(), name: "Bash".into(), detail: "make".into() }
}

fn end_turn(message: &str) -> AgentEvent {
    AgentEvent::TurnEnded(Ok(message.into()))
}

#[test]
fn the_watchdog_applies_only_while_no_tool_is_running() {
    assert_eq!(monitor_events([start_tool()]).find_next_deadline(), None);
    assert_eq!(
        monitor_events([start_tool(), AgentEvent::ToolEnded(Some("1".into()))])
            .find_next_deadline(),
        Some((seconds(902), TerminationReason::Watchdog))
    );
}

#[test]
fn an_interactive_session_with_pending_input_gets_time_to_start_another_turn() {
    let mut monitor = AttemptMonitor::new(AttemptLimits { is_interactive: true, ..LIMITS }, None);
    let get_deadline = |monitor: &AttemptMonitor| monitor.find_next_deadline().unwrap().0;
    monitor.handle_event(end_turn("OUTCOME: done"), Duration::ZERO);
    assert_eq!(get_deadline(&monitor), OUTPUT_GRACE_PERIOD);
    monitor.handle_event(AgentEvent::InputPending, Duration::ZERO);
    assert_eq!(get_deadline(&monitor), EXIT_TIMEOUT);
}

#[test]
fn background_work_is_awaited_only_without_an_outcome() {
    assert_eq!(
        monitor_events([AgentEvent::BackgroundTaskCount(1), end_turn("Waiting for the build.")])
            .find_next_deadline(),
        None
    );
    assert_eq!(
        monitor_events([AgentEvent::BackgroundTaskCount(1), end_turn("OUTCOME: done")])
            .find_next_deadline(),
        Some((seconds(7), TerminationReason::ExitTimeout))
    );
    assert_eq!(
        monitor_events([end_turn("Hm."), AgentEvent::TurnStarted("again".into())])
            .find_next_deadline(),
        Some((seconds(902), TerminationReason::Watchdog))
    );
}

#[test]
fn the_end_of_background_work_leaves_time_for_the_next_turn() {
    let mut monitor =
        monitor_events([AgentEvent::BackgroundTaskCount(1), end_turn("Waiting for the build.")]);
    monitor.handle_event(AgentEvent::BackgroundTaskCount(0), seconds(300));
    assert_eq!(monitor.find_next_deadline(), Some((seconds(305), TerminationReason::ExitTimeout)));
}

#[test]
fn the_context_limit_follows_the_window() {
    for (window, limit) in [(200_000, 160_000), (1_000_000, 200_000)] {
        assert!(
            !monitor_events([AgentEvent::ContextWindow(window), AgentEvent::ContextSize(limit)])
                .is_context_full()
        );
        assert!(
            monitor_events([AgentEvent::ContextWindow(window), AgentEvent::ContextSize(limit + 1)])
                .is_context_full()
        );
    }
}

#[test]
fn a_full_context_terminates_after_the_tool_call_unless_the_turn_ends() {
    let mut monitor = monitor_events([
        AgentEvent::ContextSize(500_000),
        start_tool(),
        AgentEvent::ToolEnded(Some("1".into())),
    ]);
    assert_eq!(monitor.find_next_deadline(), Some((seconds(3), TerminationReason::ContextFull)));
    let steps = vec!["Bash make".into()];
    monitor.record_termination(TerminationReason::ContextFull);
    assert_eq!(
        monitor.build_result(ProcessExit::Code(143), ""),
        AttemptResult::ContextFull { steps }
    );
    assert_eq!(
        monitor_events([AgentEvent::ContextSize(500_000), end_turn("OUTCOME: done")])
            .find_next_deadline(),
        Some((seconds(7), TerminationReason::ExitTimeout))
    );
}

#[test]
fn a_harness_that_keeps_retrying_is_terminated_with_the_retried_error() {
    let limit = AgentError::UsageLimit { resets_at: None };
    let retrying = || AgentEvent::Retrying { failure: limit.clone(), message: "429".into() };
    let mut monitor = monitor_events([retrying(), retrying()]);
    assert_eq!(monitor.find_next_deadline(), Some((seconds(61), TerminationReason::RetryTimeout)));
    monitor.record_termination(TerminationReason::RetryTimeout);
    assert_eq!(
        monitor.build_result(ProcessExit::Code(130), ""),
        AttemptResult::Failed(limit.clone())
    );
    assert_eq!(monitor_events([retrying(), start_tool()]).find_next_deadline(), None);
}

#[test]
fn waiting_for_the_user_suspends_the_watchdog_and_the_timeout() {
    let mut monitor = AttemptMonitor::new(
        AttemptLimits { timeout: seconds(100), is_interactive: true, ..LIMITS },
        None,
    );
    monitor.handle_event(AgentEvent::AwaitingUser(true), seconds(60));
    assert_eq!(monitor.find_next_deadline(), None);
    monitor.handle_event(AgentEvent::TurnStarted("s".into()), seconds(5000));
    monitor.record_output(seconds(5000));
    assert_eq!(monitor.find_next_deadline(), Some((seconds(5040), TerminationReason::TimedOut)));
    assert_eq!(monitor.build_result(ProcessExit::Code(0), ""), AttemptResult::Closed);
}

#[test]
fn a_stop_phrase_terminates_before_the_next_tool_and_is_the_response() {
    let mut monitor = AttemptMonitor::new(LIMITS, Some("NEXT".into()));
    monitor.handle_event(AgentEvent::Text("I will say NEXT later.".into()), seconds(1));
    monitor.handle_event(AgentEvent::Text("One is done. NEXT".into()), seconds(2));
    assert_eq!(
        monitor.find_next_deadline(),
        Some((seconds(2) + OUTPUT_GRACE_PERIOD, TerminationReason::StopPhrase))
    );
    monitor.handle_event(start_tool(), seconds(2));
    assert_eq!(monitor.find_next_deadline(), Some((seconds(2), TerminationReason::StopPhrase)));
    monitor.record_termination(TerminationReason::StopPhrase);
    let expected_response = parse_response("One is done. NEXT");
    assert_eq!(
        monitor.build_result(ProcessExit::Code(130), ""),
        AttemptResult::Responded(expected_response)
    );
}

#[test]
fn unreported_activity_extends_the_exit_timeout_to_the_watchdog() {
    let monitor = monitor_events([end_turn("A summary"), AgentEvent::UnreportedActivity(true)]);
    assert_eq!(monitor.find_next_deadline(), Some((seconds(901), TerminationReason::ExitTimeout)));
}

#[test]
fn an_exhausted_allowance_ends_the_process_only_if_another_request_would_follow() {
    let by_cost = Usage { cost_usd: Some(1.0), ..Usage::default() };
    let by_tokens = Usage { input: 500_000, ..Usage::default() };
    for usage in [by_cost, by_tokens] {
        let usage_event = || AgentEvent::Usage(usage);
        assert_eq!(
            monitor_events([usage_event(), start_tool()]).find_next_deadline(),
            Some((seconds(2), TerminationReason::OverBudget))
        );
        assert_eq!(
            monitor_events([start_tool(), usage_event(), AgentEvent::ToolEnded(None)])
                .find_next_deadline(),
            Some((seconds(2), TerminationReason::OverBudget))
        );
        assert_eq!(
            monitor_events([usage_event()]).find_next_deadline(),
            Some((seconds(901), TerminationReason::Watchdog))
        );
    }
}

#[test]
fn only_an_interactive_session_is_ended_by_an_estimated_cost() {
    let usage = Usage { input: 100_000, ..Usage::default() };
    for (is_interactive, expected) in
        [(true, Some((seconds(1), TerminationReason::OverBudget))), (false, None)]
    {
        let mut monitor = AttemptMonitor::new(AttemptLimits { is_interactive, ..LIMITS }, None);
        monitor.handle_event(AgentEvent::Usage(usage), seconds(1));
        monitor.handle_event(start_tool(), seconds(1));
        assert_eq!(monitor.find_next_deadline(), expected);
    }
}
