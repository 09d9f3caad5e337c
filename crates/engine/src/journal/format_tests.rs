//! Freezes the journal's format. Readers skip a line that they cannot parse, so only these tests
//! detect a renamed field.

use std::collections::BTreeSet;

use serde_json::Value;
use tickoff_agent::Permissions;
use tickoff_core::outcome::{IncompleteReason, TaskResult};
use tickoff_core::plan::TaskOrder;
use tickoff_core::scheduler::PauseReason;
use tickoff_sys::fs;

use super::{
    AgentRole, ControlRequest, Event, FollowUpKind, JournalRecord, RunMode, Stage, TaskIndex,
    TaskLogEntry,
};
use crate::golden::{assert_round_trip, assert_variant_names, list_variant_names};

/// One line for each event, run mode, task result and control request.
const GOLDEN_JOURNAL: &str = include_str!("golden.jsonl");

#[test]
fn events_are_written_in_the_stored_format() {
    for line in GOLDEN_JOURNAL.lines() {
        assert_round_trip::<JournalRecord>(line);
    }
}

#[test]
fn golden_journal_has_every_variant() {
    let records: Vec<Value> = GOLDEN_JOURNAL.lines().map(|line| line.parse().unwrap()).collect();
    let variants_by_tag = [
        ("event", list_variant_names::<Event>(r#"{"event":"unknown"}"#)),
        ("mode", list_variant_names::<RunMode>(r#"{"mode":"unknown"}"#)),
        ("fate", list_variant_names::<TaskResult>(r#"{"fate":"unknown"}"#)),
        ("order", list_variant_names::<ControlRequest>(r#"{"order":"unknown"}"#)),
    ];
    for (tag, names) in variants_by_tag {
        assert!(!names.is_empty());
        let covered: BTreeSet<_> =
            records.iter().filter_map(|record| record[tag].as_str()).collect();
        for name in names {
            assert!(covered.contains(name.as_str()), "golden.jsonl has no line with {tag} {name}");
        }
    }
}

#[test]
fn enum_values_are_written_in_the_stored_format() {
    assert_variant_names::<Stage>(
        "waiting setting_up resuming waiting_for_base waiting_for_repair queued committing checking",
    );
    assert_variant_names::<FollowUpKind>("ask repair escalate retry hand_over wait move");
    assert_variant_names::<AgentRole>("worker reviewer planner primer");
    assert_variant_names::<PauseReason>("usage_limit overage outage");
    assert_variant_names::<Permissions>("auto bypass harness");
    assert_variant_names::<TaskOrder>("auto phases file free");
    assert_variant_names::<IncompleteReason>(
        "blocked merge_conflict failed timed_out in_the_way red pending deferred deferred_blocked manual skipped removed \
         interrupted too_costly out_of_budget halted",
    );
}

#[test]
fn task_index_is_written_in_the_stored_format() {
    assert_round_trip::<TaskIndex>(concat!(
        r#"{"format":1,"at":"2027-01-01T00:00:00Z","#,
        r#""tasks":[{"key":"b","id":"B","title":"Do B","done":false,"is_manual":true,"after":[0]}],"#,
        r#""terms":{"plan":"/plan.md","checks":[{"command":"make","dir":"api"}],"#,
        r#""setup":{"command":"npm ci","dir":""},"links":[".env"],"slot_directory":"/slots","#,
        r#""step_limit":{"secs":1800,"nanos":0},"sandbox":{"write":["/w"],"read":["/r"],"env":["X"]}}}"#,
    ));
}

#[test]
fn task_log_entries_are_written_in_the_fleet_format() {
    assert_round_trip::<TaskLogEntry>(r#"{"Entry":{"label":"agent","text":"Done."}}"#);
    assert_round_trip::<TaskLogEntry>(r#"{"Stage":"checking"}"#);
    assert_round_trip::<TaskLogEntry>(r#"{"Warning":"a warning"}"#);
}

#[test]
fn every_field_of_every_released_journal_is_read() {
    let releases =
        fs_err::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/formats")).unwrap();
    let samples =
        releases.flat_map(|release| fs::list_files_with_extension(&release.unwrap().path(), "txt"));
    let text: String = samples.map(|sample| fs_err::read_to_string(sample).unwrap()).collect();
    let lines: Vec<_> = text.lines().filter(|line| line.contains(r#","event":""#)).collect();
    assert!(lines.len() > 100);
    for line in lines {
        let record: JournalRecord =
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        let read = serde_json::to_value(record).unwrap();
        let stored = line.parse().unwrap();
        assert!(contains_all_fields(&read, &stored), "{line}\nis read as\n{read}");
    }
}

fn contains_all_fields(read: &Value, stored: &Value) -> bool {
    match stored {
        Value::Object(fields) => {
            fields.iter().all(|(name, field)| contains_all_fields(&read[name], field))
        }
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| contains_all_fields(&read[index], item))
        }
        _ => read == stored,
    }
}
