//! Golden tests of the records that slots write. Released versions have written the same JSON, so
//! a change to an expected value here loses users' data.

use std::path::Path;

use serde_json::{Value, json};
use tickoff_core::lifecycle::TaskProgress;

use super::in_place_record::InPlaceRecord;
use super::location::{LocationRecord, SlotKind};
use super::saved_work::SavedWork;
use super::work_record::{DocumentDigests, WorkRecord};

/// Returns stored progress in which no field has its default value, so that an unread field shows.
fn build_progress_json() -> Value {
    json!({
        "format": 1,
        "id": "A",
        "title": "A: Do A",
        "wording": "dc8c3fb3ab",
        "finished": true,
        "notes": ["note"],
        "subject": "subject",
        "problem": "problem",
        "hand_over": "handoff summary",
        "conflicted": true,
        "red": "red reason",
        "carried": [{
            "key": "b-do-b-0123456789",
            "wording": "0123456789",
            "notes": ["stacked note"],
            "summaries": ["stacked summary"],
            "why": "stacked reason",
            "commit": "c0",
        }],
        "is_approved": true,
        "told": 2,
        "withheld": ["secret name"],
        "reported_findings": ["reported"],
        "confirmed_findings": ["confirmed"],
        "branch": "refs/heads/main",
        "plan": "plan.md",
        "ignored_files": ["build/a.py"],
        "saved_commits": ["abc1234 subject"],
        "summaries": ["summary"],
        "unchanged": "unchanged reason",
        "replies": ["reply"],
        "review_findings": "findings",
    })
}

fn build_progress() -> TaskProgress {
    serde_json::from_value(build_progress_json()).unwrap()
}

#[test]
fn task_progress_keeps_every_stored_field() {
    assert_eq!(json!(build_progress()), build_progress_json());
}

#[test]
fn work_record_has_the_released_format() {
    let work = SavedWork {
        reference: "refs/tickoff/a".into(),
        base: "b0".into(),
        tree: "t0".into(),
        commit: Some("c0".into()),
        progress: build_progress(),
        agent_head: Some("not stored".into()),
        progress_error: None,
    };
    let documents = DocumentDigests::from([("spec.md".into(), "d0".into())]);
    let expected = json!({
        "format": 1,
        "work": {
            "reference": "refs/tickoff/a",
            "base": "b0",
            "tree": "t0",
            "commit": "c0",
            "progress": build_progress_json(),
        },
        "plan": "plan.md",
        "documents": {"spec.md": "d0"},
    });
    assert_eq!(json!(WorkRecord::new(&work, Some(Path::new("plan.md")), &documents)), expected);
}

#[test]
fn location_record_has_the_released_format() {
    for (kind, kind_name) in [(SlotKind::Agent, "agent"), (SlotKind::Check, "check")] {
        let mut record = LocationRecord::new(kind, Path::new("/slot"), Path::new("/1.git"));
        record.worktree_git_dir = Some("/w".into());
        let expected = json!({
            "format": 1,
            "kind": kind_name,
            "directory": "/slot",
            "git_dir": "/1.git",
            "worktree_git_dir": {"Unix": b"/w"},
        });
        assert_eq!(json!(record), expected);
    }
}

#[test]
fn in_place_record_has_the_released_format() {
    let record = InPlaceRecord {
        plan: "/project/plan.md".into(),
        progress: build_progress(),
        in_attempt: true,
        fingerprint: u64::MAX,
    };
    let expected = json!({
        "plan": "/project/plan.md",
        "progress": build_progress_json(),
        "in_attempt": true,
        "files": u64::MAX,
    });
    assert_eq!(json!(record), expected);
}
