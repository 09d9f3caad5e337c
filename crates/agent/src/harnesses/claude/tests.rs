//! Tests on output captured from Claude Code 2.1.358, with its `init` events shortened.

use tickoff_core::outcome::AgentError;
use tickoff_core::outcome::Usage;

use super::{Claude, errors};
use crate::event::AgentEvent;
use crate::harness::Harness;
use crate::replay::{Replay, create_parser};

fn replay(name: &str, previous_usage: Usage) -> Replay {
    Replay::from_capture(create_parser(&Claude, previous_usage), &format!("claude/{name}"), 0)
}

fn replay_events(name: &str) -> Vec<AgentEvent> {
    replay(name, Usage::default()).0
}

#[test]
fn a_finished_session_names_its_tools_and_ends_with_its_message() {
    let events = replay_events("success-tools");
    let name = |event: &AgentEvent| {
        if let AgentEvent::ToolStarted { name, .. } = event { Some(name.clone()) } else { None }
    };
    assert_eq!(
        events.iter().filter_map(name).collect::<Vec<_>>(),
        ["Write", "Edit", "Bash", "Bash"]
    );
    assert!(matches!(events[..], [AgentEvent::TurnStarted(_), .., AgentEvent::TurnEnded(Ok(_))]));
}

#[test]
fn a_resumed_session_counts_only_what_it_added() {
    let added_usage =
        replay("resume-second", replay("resume-first", Usage::default()).get_last_usage())
            .get_last_usage();
    assert_eq!(
        (added_usage.input, added_usage.output, added_usage.cache_write, added_usage.cache_read),
        (6, 47, 112, 25356)
    );
    assert!((added_usage.cost_usd.unwrap() - 0.006_595_2).abs() < 1e-9);
}

#[test]
fn a_silent_fallback_from_auto_mode_is_detected_before_the_first_tool() {
    let events = replay_events("permission-denied");
    assert!(
        matches!(&events[1], AgentEvent::TurnEnded(Err(AgentError::Fatal(reason))) if reason.contains("claude-haiku-4-5"))
    );
    assert!(events.contains(&AgentEvent::ToolDenied("Write".into())));
}

#[test]
fn an_api_error_is_a_failure_although_its_subtype_is_success() {
    assert!(
        matches!(replay_events("api-error").last(), Some(AgentEvent::TurnEnded(Err(AgentError::Crash(reason)))) if reason.contains("400"))
    );
}

#[test]
fn an_authentication_error_is_detected_at_the_first_retry() {
    assert!(matches!(
        replay_events("auth-failure")[1..3],
        [AgentEvent::BilledKey(_), AgentEvent::TurnEnded(Err(AgentError::Fatal(_)))]
    ));
    assert!(
        matches!(replay_events("not-logged-in").last(), Some(AgentEvent::TurnEnded(Err(AgentError::Fatal(reason)))) if reason.contains("/login"))
    );
}

#[test]
fn subagent_messages_do_not_count_as_session_context() {
    let count = |predicate: fn(&AgentEvent) -> bool| {
        replay_events("subagent").iter().filter(|event| predicate(event)).count()
    };
    let messages = count(|event| matches!(event, AgentEvent::Usage(Usage { cost_usd: None, .. })));
    assert!(count(|event| matches!(event, AgentEvent::ContextSize(_))) < messages);
}

#[test]
fn each_turn_of_a_process_has_its_own_message() {
    assert_eq!(
        replay_events("background-task")
            .iter()
            .filter(|event| matches!(event, AgentEvent::TurnEnded(Ok(_))))
            .count(),
        2
    );
}

#[test]
fn a_limit_an_outage_and_an_exhausted_budget_are_distinguished() {
    let resets_at = jiff::Timestamp::from_second(1_798_943_624).ok();
    assert_eq!(
        replay_events("usage-limit").pop(),
        Some(AgentEvent::TurnEnded(Err(AgentError::UsageLimit { resets_at })))
    );
    assert!(matches!(
        replay_events("overloaded").pop(),
        Some(AgentEvent::TurnEnded(Err(AgentError::Outage(_))))
    ));
    assert_eq!(
        replay_events("max-budget").pop(),
        Some(AgentEvent::TurnEnded(Err(AgentError::OverBudget)))
    );
}

#[test]
fn overage_is_reported_and_is_not_a_failure() {
    let events = replay_events("overage");
    assert_eq!(
        events
            .iter()
            .filter(|event| matches!(event, AgentEvent::Overage { resets_at: Some(_) }))
            .count(),
        1
    );
    assert!(matches!(events.last(), Some(AgentEvent::TurnEnded(Ok(_)))));
}

#[test]
fn a_reset_is_read_from_a_clock_time_in_another_zone() {
    let limit = errors::classify_error(
        "",
        "You've hit your limit · resets 9:30am (Asia/Tokyo)",
        "2027-01-03T23:00:00Z".parse().unwrap(),
    );
    assert_eq!(
        limit,
        Some(AgentError::UsageLimit { resets_at: "2027-01-04T00:30:00Z".parse().ok() })
    );
}

#[test]
fn the_notice_about_a_gateway_model_is_not_an_error() {
    let notice = r#"[claude-code:unrecognized_model] {"model":"custom"}"#;
    assert_eq!(Claude.classify_startup_error(notice), None);
}

#[test]
fn a_prompt_that_a_hook_rejects_blocks_the_task_with_the_hooks_text() {
    let replay = replay("prompt-blocked", Usage::default());
    let message = replay.get_last_turn().unwrap();
    assert!(message.starts_with("OUTCOME: blocked: UserPromptSubmit"), "{message}");
    assert!(message.ends_with("Prompts must name a ticket"), "{message}");
}
