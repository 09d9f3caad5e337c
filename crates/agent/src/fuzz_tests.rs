//! Property test: no output makes a parser panic or report a negative or infinite cost.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tickoff_core::outcome::UsageTotals;
use tickoff_sys::process::ProcessExit;

use crate::event::AgentEvent;
use crate::harness::OutputParser;
use crate::harnesses::{HarnessRegistry, list_built_in_harnesses};
use crate::monitor::{AttemptLimits, AttemptMonitor};
use crate::options::AgentOptions;
use crate::request::{LaunchRequest, SessionState};
use crate::response::parse_review_verdict;

fn create_parsers() -> Vec<Box<dyn OutputParser>> {
    let mut registry = HarnessRegistry::default();
    registry
        .register_custom("plain", toml::from_str("command = 'x'\ndone-on-exit = true").unwrap());
    let names = list_built_in_harnesses().into_iter().map(|(name, _)| name);
    let headless = names.chain(["plain"]).map(|name| (name, false));
    let create_parser = |(name, is_interactive)| {
        let agent = registry
            .create_agent(name, AgentOptions { is_interactive, ..AgentOptions::default() })
            .unwrap();
        agent
            .harness
            .build_launch_spec(&LaunchRequest::with_placeholders(
                &agent.options,
                &SessionState::generate(),
            ))
            .parser
    };
    headless.chain([("claude", true)]).map(create_parser).collect()
}

fn parse_and_check(output: &[u8], exit_code: i32) {
    for mut parser in create_parsers() {
        let mut events = Vec::from_iter(parser.initial_event());
        for line in output.split(|&byte| byte == b'\n') {
            events.extend(parser.parse_line(line));
            events.extend(parser.parse_session_record(&crate::json::parse_or_null(line)));
            events.extend(parser.parse_stderr_line(&String::from_utf8_lossy(line)));
        }
        events.extend(parser.finish(exit_code));

        let limits = AttemptLimits {
            timeout: Duration::MAX,
            watchdog: Duration::MAX,
            max_context: None,
            is_interactive: false,
            allowance: Default::default(),
        };
        let mut monitor = AttemptMonitor::new(limits, Some("ALL DONE".into()));
        for event in events {
            if let AgentEvent::Text(text) = &event {
                _ = parse_review_verdict(text);
            }
            if let AgentEvent::Usage(usage) = event {
                let cost = UsageTotals::from_attempt(usage, true).get_charged_cost();
                assert!((0.0..1e18).contains(&cost), "{cost}");
            }
            monitor.handle_event(event, Duration::ZERO);
            _ = monitor.find_next_deadline();
        }
        _ = monitor.build_result(ProcessExit::Code(exit_code), "");
    }
}

/// Returns the captured streams, and a synthetic one for each parser that has no capture.
fn load_sessions() -> Vec<Vec<Value>> {
    let update = |update| json!({"method": "session/update", "params": {"update": update}});
    let acp = vec![
        json!({"id": 0, "result": {"agentCapabilities": {"loadSession": true}}}),
        json!({"id": 1, "result": {"sessionId": "s"}}),
        update(json!({"sessionUpdate": "agent_message_chunk", "content": {"text": "a"}})),
        update(
            json!({"sessionUpdate": "usage_update", "size": 1, "cost": {"amount": 1, "currency": "USD"}}),
        ),
        json!({"id": 3, "result": {"usage": {"inputTokens": 1, "outputTokens": 1, "thoughtTokens": 1}}}),
    ];
    let timestamp = "9000-01-01T00:00:00Z";
    let interactive = vec![
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "s"}),
        json!({"type": "assistant", "timestamp": timestamp, "message": {"id": "m", "usage": {"input_tokens": 1}}}),
        json!({"hook_event_name": "Stop", "last_assistant_message": "OUTCOME: done"}),
        json!({"hook_event_name": "StopFailure", "error": "rate_limit", "last_assistant_message": "a"}),
        json!({"type": "cost-state", "modelUsage": {"m": {"inputTokens": 1}}, "totalCostUSD": 1}),
    ];
    let harnesses =
        fs_err::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/streams")).unwrap();
    let mut files: Vec<_> = harnesses
        .flat_map(|directory| {
            tickoff_sys::fs::list_files_with_extension(&directory.unwrap().path(), "jsonl")
        })
        .collect();
    files.sort();
    let read_events = |file| {
        fs_err::read_to_string(file).unwrap().lines().map(|line| line.parse().unwrap()).collect()
    };
    files.iter().map(read_events).chain([acp, interactive]).collect()
}

fn list_edge_values() -> Vec<Value> {
    let edge_value = json!([
        null,
        true,
        [],
        {},
        [[null]],
        0,
        -1,
        u64::MAX,
        1e308,
        -1e308,
        "",
        "İé日\u{0}\u{1b}[",
        "OUTCOME:",
        "outcome: needs İ",
        "usage limit, resets 99:99pm (x)",
        "retry after 9999999999999h",
    ]);
    edge_value.as_array().unwrap().clone()
}

/// Replaces each nested value of `value` with `edge_value` if `is_chosen` returns true.
fn replace_values(value: &mut Value, edge_value: &Value, is_chosen: &mut impl FnMut() -> bool) {
    match value {
        _ if is_chosen() => *value = edge_value.clone(),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| replace_values(field, edge_value, is_chosen))
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| replace_values(item, edge_value, is_chosen))
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn edge_values_and_truncation_do_not_panic(
        mut session in prop::sample::select(load_sessions()),
        edge_value in prop::sample::select(list_edge_values()),
        choices in prop::collection::vec(prop::bool::weighted(0.15), 97),
        truncation: Option<Index>,
        exit_code in 0..256,
    ) {
        let mut choices = choices.into_iter().cycle();
        session.iter_mut().for_each(|event| replace_values(event, &edge_value, &mut || choices.next() == Some(true)));
        let output: String = session.iter().map(|event| format!("{event}\n")).collect();
        let length = truncation.map_or(output.len(), |truncation| truncation.index(output.len()));
        parse_and_check(&output.as_bytes()[..length], exit_code);
    }
}
