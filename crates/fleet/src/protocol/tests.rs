//! Pins the wire format: each sample must parse, and serialize to the same bytes.

use serde::de::DeserializeOwned;
use tickoff_engine::executor::WorkerInfo;

use super::*;

fn assert_round_trips<T: DeserializeOwned + Serialize>(json_lines: &str) {
    for expected in json_lines.lines() {
        let message: T =
            serde_json::from_str(expected).unwrap_or_else(|error| panic!("{error}: {expected}"));
        assert_eq!(serde_json::to_string(&message).unwrap(), expected);
    }
}

#[test]
fn requests_keep_their_wire_format() {
    assert_round_trips::<WorkerRequest>(include_str!("requests.jsonl"));
}

#[test]
fn responses_keep_their_wire_format() {
    assert_round_trips::<WorkerResponse>(include_str!("responses.jsonl"));
}

#[test]
fn worker_registration_keeps_its_wire_format() {
    assert_round_trips::<WorkerInfo>(
        r#"{"version":"0.2.0","name":"n","clone":"c","address":"a","login":"l","seats":2,"check_jobs":1,"is_confined":true}"#,
    );
}
