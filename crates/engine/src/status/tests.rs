//! Builds reports from synthetic journals.

mod review;

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};
use tickoff_core::outcome::EvidenceStatus;
use tickoff_core::pending::PendingState;
use tickoff_core::plan::TaskKey;

use super::controller::ControlCommand;
use super::report_builder::ReportBuilder;
use super::run_state::RunState;
use super::{RunPhase, StatusReport, TaskStatus};
use crate::coordination::UserOverrides;
use crate::golden::list_variant_names;
use crate::journal::{JournalRecord, TaskIndex};

/// The second at which each report is built.
const NOW: i64 = 100;

fn to_timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// The runs of a plan with the tasks `a` and `b`.
#[derive(Default)]
struct TestHistory {
    runs: Vec<RunState>,
    live_runner_ids: Vec<String>,
    overrides: UserOverrides,
    pending: PendingState,
    is_first_task_ticked: bool,
    indexed_at: i64,
}

impl TestHistory {
    /// Applies `event` to the newest run.
    fn add_event(&mut self, second: i64, event: Value) {
        let event = serde_json::from_value(event).unwrap();
        let record = JournalRecord { format: 1, at: to_timestamp(second), event };
        self.runs.last_mut().unwrap().apply_record(&record);
    }

    fn start_run(&mut self, second: i64) {
        self.runs.push(RunState::default());
        let id = format!("r{}", self.runs.len());
        self.live_runner_ids.push(id.clone());
        let event = json!({
            "event": "run_started", "version": "0.2.0", "id": id, "nickname": "mint",
            "command": "tickoff plan.md", "mode": "plan", "plan": "plan.md", "scope": "scope",
            "open": 2, "done": 0, "branch": "main", "jobs": 1, "order": "file",
            "is_check_detected": false, "checks_only_at_end": false, "harness": "Codex",
            "fallbacks": [], "permissions": "auto", "logs": "/logs",
        });
        self.add_event(second, event);
    }

    fn end_run(&mut self, second: i64, exit_code: u8) {
        let event =
            json!({"event": "run_ended", "exit_code": exit_code, "skipped": [], "runners": []});
        self.add_event(second, event);
        self.live_runner_ids.pop();
    }

    /// Starts the task `a` and its first attempt.
    fn start_task(&mut self, second: i64) {
        let task = json!({"event": "task_started", "task": "a", "id": "A", "title": "Add a parser", "log": "001"});
        self.add_event(second, task);
        let attempt = json!({
            "event": "attempt_started", "task": "a", "attempt": 1, "slot": 1, "log": "001",
            "role": "worker", "has_screen": false,
        });
        self.add_event(second, attempt);
    }

    fn block_task(&mut self, second: i64) {
        let event = json!({"event": "task_ended", "task": "a", "fate": "open", "cause": "blocked", "why": "no key"});
        self.add_event(second, event);
    }

    fn build_report(&self) -> StatusReport {
        let task_index: TaskIndex = serde_json::from_value(json!({
            "format": 1,
            "at": to_timestamp(self.indexed_at),
            "tasks": [
                {"key": "a", "id": "A", "title": "Add a parser", "done": self.is_first_task_ticked, "is_manual": false, "after": []},
                {"key": "b", "id": "B", "title": "Test the parser", "done": false, "is_manual": false, "after": [0]},
            ],
            "terms": {"plan": "plan.md", "checks": [], "links": [], "step_limit": {"secs": 1, "nanos": 0}},
        }))
        .unwrap();
        let builder =
            ReportBuilder::new(self.runs.iter(), &self.live_runner_ids, to_timestamp(NOW));
        builder.build(Path::new("/project"), Some(&task_index), &self.overrides, &self.pending)
    }

    fn get_first_status(&self) -> TaskStatus {
        self.build_report().tasks[0].state
    }
}

/// Returns the members of all `objects`. A later one replaces an earlier one with the same key.
fn merge_objects(objects: [&Value; 3]) -> Value {
    Value::Object(objects.iter().flat_map(|object| object.as_object().unwrap().clone()).collect())
}

/// Returns a history whose only run started at second 10, and its task `a` at second 20.
fn create_running_history() -> TestHistory {
    let mut history = TestHistory::default();
    history.start_run(10);
    history.start_task(20);
    history
}

#[test]
fn report_is_written_in_the_documented_format() {
    let mut history = create_running_history();
    let usage =
        json!({"input": 1, "output": 2, "cache_write": 3, "cache_read": 4, "cost_usd": 0.25});
    for event in [
        json!({"event": "session_opened", "task": "a", "session": "s1", "reopen": "codex resume s1"}),
        json!({"event": "attempt_ended", "task": "a", "attempt": 1, "usage": usage, "denied": []}),
        json!({"event": "task_ended", "task": "a", "fate": "landed", "commit": "d6dcf84", "summary": "Added."}),
        json!({"event": "fleet_changed", "workers": [{"name": "one", "jobs": 2}]}),
        json!({"event": "paused", "until": to_timestamp(120), "reason": "outage"}),
    ] {
        history.add_event(30, event);
    }
    let no_usage =
        json!({"input": 0, "output": 0, "cache_write": 0, "cache_read": 0, "cost_usd": null});
    let no_evidence = json!({
        "status": "unknown", "fail_to_pass": [], "changed_tests": [], "known_failures": [],
        "omitted_known_failures": 0, "flaky": [],
    });
    let landed_task = json!({
        "key": "a", "id": "A", "title": "Add a parser", "state": "landed", "cause": null, "why": null,
        "commit": "d6dcf84", "summary": "Added.", "unchanged": null, "is_unchecked": false,
        "evidence": no_evidence, "repair": null,
        "work": null, "reopen": "codex resume s1", "activity": null, "context": null,
        "seconds": 10.0, "attempts": 1, "attempts_of_unknown_cost": 0, "usage": usage, "after": [],
        "cached_share": 0.5,
        "spans": [{"runner": 0, "from": "1970-01-01T00:00:20Z", "to": "1970-01-01T00:00:30Z", "log": "001"}],
    });
    let waiting_task = json!({
        "key": "b", "id": "B", "title": "Test the parser", "state": "waiting", "cause": null, "why": null,
        "commit": null, "summary": null, "unchanged": null, "is_unchecked": false,
        "evidence": no_evidence, "repair": null,
        "work": null, "reopen": null, "activity": null, "context": null,
        "seconds": 0.0, "attempts": 0, "attempts_of_unknown_cost": 0, "usage": no_usage, "after": [0],
        "cached_share": null, "spans": [],
    });
    let review_fields = json!({
        "section": null, "attention": null, "wait_reason": null, "commits": [], "undone": null,
        "pending": null, "undo_attempt": null, "pull_request": null, "answers": [], "changes": null,
        "failure": null,
    });
    let landed_fields =
        json!({"commits": ["d6dcf84"], "actions": ["revise", "undo", "diff", "log"]});
    let waiting_fields =
        json!({"wait_reason": "is ready, but all agents are paused", "actions": ["say", "skip"]});
    let landed_task = merge_objects([&landed_task, &review_fields, &landed_fields]);
    let waiting_task = merge_objects([&waiting_task, &review_fields, &waiting_fields]);
    let no_cost = json!({"attempts": 0, "attempts_of_unknown_cost": 0, "usage": no_usage, "cached_share": null});
    let costs = json!({
        "landed_tasks": {"attempts": 1, "attempts_of_unknown_cost": 0, "usage": usage, "cached_share": 0.5},
        "other_tasks": no_cost, "reviewers": no_cost, "planner": no_cost, "primer": no_cost,
    });
    let expected = json!({
        "format": 1, "subject": "plan.md", "branch": "main", "phase": "running", "progress": "1/2 done",
        "started": "1970-01-01T00:00:10Z", "at": "1970-01-01T00:01:40Z",
        "seconds": 90.0, "attempts": 1, "attempts_of_unknown_cost": 0, "usage": usage,
        "cached_share": 0.5, "costs": costs,
        "wait": {"until": "1970-01-01T00:02:00Z", "reason": "outage"}, "why": null,
        "command": "tickoff plan.md", "name": "mint",
        "actions": ["pause", "drain", "stop", "end_wait", "add_task"],
        "runners": [{"id": "r1", "name": "mint", "phase": "running", "logs": "/logs"}],
        "workers": [{"name": "one", "jobs": 2}], "known_failures": [],
        "tasks": [landed_task, waiting_task],
    });
    assert_eq!(serde_json::to_value(history.build_report()).unwrap(), expected);
}

#[test]
fn measurement_updates_the_evidence_before_or_after_the_task_ends() {
    let landing = json!({
        "event": "task_ended", "task": "a", "fate": "landed", "commit": "d6dcf84",
        "evidence": {"status": "unmeasured", "fail_to_pass": ["fixed"]},
    });
    let measurement = json!({"event": "evidence_measured", "task": "a", "fail_to_pass": ["added"]});
    for events in [[&landing, &measurement], [&measurement, &landing]] {
        let mut history = create_running_history();
        for event in events {
            history.add_event(30, event.clone());
        }
        let evidence = &history.build_report().tasks[0].details.evidence;
        assert_eq!(evidence.status, EvidenceStatus::Proved);
        assert_eq!(evidence.fail_to_pass, ["added", "fixed"]);
    }
}

#[test]
fn unchecked_task_of_an_old_journal_has_unchecked_evidence() {
    let mut history = create_running_history();
    let event = json!({"event": "task_ended", "task": "a", "fate": "landed", "is_unchecked": true});
    history.add_event(30, event);
    assert_eq!(history.build_report().tasks[0].details.evidence.status, EvidenceStatus::Unchecked);
}

#[test]
fn enum_values_are_written_in_the_documented_format() {
    let phases = [
        RunPhase::Running,
        RunPhase::Paused,
        RunPhase::Draining,
        RunPhase::Finished,
        RunPhase::Unfinished,
        RunPhase::Stopped,
        RunPhase::Killed,
    ];
    assert_eq!(
        json!(phases),
        json!(["running", "paused", "draining", "finished", "unfinished", "stopped", "killed"])
    );
    let statuses = [
        TaskStatus::NeedsYou,
        TaskStatus::Pending,
        TaskStatus::Running,
        TaskStatus::Landing,
        TaskStatus::Waiting,
        TaskStatus::Skipped,
        TaskStatus::Landed,
        TaskStatus::Done,
    ];
    assert_eq!(
        json!(statuses),
        json!([
            "needs_you",
            "pending",
            "running",
            "landing",
            "waiting",
            "skipped",
            "landed",
            "done"
        ])
    );
    assert_eq!(
        list_variant_names::<ControlCommand>(r#"{"action":"unknown"}"#),
        [
            "say",
            "approve",
            "revise",
            "skip",
            "retry",
            "undo",
            "tick",
            "continue",
            "continue_with_limits",
            "pause",
            "resume",
            "drain",
            "stop"
        ]
    );
}

#[test]
fn phase_follows_control_requests_and_the_exit_code() {
    let mut history = create_running_history();
    for (request, expected) in
        [("pause", RunPhase::Paused), ("drain", RunPhase::Draining), ("resume", RunPhase::Running)]
    {
        history.add_event(30, json!({"event": "steered", "order": request}));
        assert_eq!(history.build_report().phase, expected);
    }
    // A history with an open task is unfinished even if its run succeeded.
    for (exit_code, expected) in
        [(0, RunPhase::Unfinished), (1, RunPhase::Unfinished), (130, RunPhase::Stopped)]
    {
        history.end_run(40, exit_code);
        assert_eq!(history.build_report().phase, expected);
    }
}

#[test]
fn attempt_of_a_killed_run_has_an_unknown_cost() {
    let mut history = create_running_history();
    assert_eq!(history.get_first_status(), TaskStatus::Running);
    history.live_runner_ids.clear();

    let report = history.build_report();
    assert_eq!(report.phase, RunPhase::Killed);
    assert_eq!(report.tasks[0].state, TaskStatus::Waiting);
    assert_eq!(report.usage_summary.unpriced_attempt_count, 1);
}

#[test]
fn blocked_task_needs_the_user_until_it_is_released_or_a_later_run_starts() {
    let mut history = create_running_history();
    history.block_task(30);
    for (released_at, expected) in [(35, TaskStatus::Waiting), (25, TaskStatus::NeedsYou)] {
        history.overrides.release_times.insert(TaskKey::from_name("a"), to_timestamp(released_at));
        assert_eq!(history.get_first_status(), expected);
    }
    history.end_run(40, 1);
    assert_eq!(history.get_first_status(), TaskStatus::NeedsYou);
    history.start_run(50);
    assert_eq!(history.get_first_status(), TaskStatus::Waiting);
}

#[test]
fn skip_and_manual_tick_take_precedence_over_an_older_result() {
    let mut history = create_running_history();
    history.block_task(30);
    history.overrides.skipped_tasks.insert(TaskKey::from_name("a"));
    assert_eq!(history.get_first_status(), TaskStatus::Skipped);
    history.is_first_task_ticked = true;
    history.indexed_at = 40;
    assert_eq!(history.get_first_status(), TaskStatus::Done);
}

#[test]
fn landed_task_waits_again_if_a_newer_plan_has_it_open() {
    let mut history = create_running_history();
    history.add_event(30, json!({"event": "task_ended", "task": "a", "fate": "landed"}));
    assert_eq!(history.get_first_status(), TaskStatus::Landed);
    history.indexed_at = 40;
    assert_eq!(history.get_first_status(), TaskStatus::Waiting);
}

#[test]
fn duration_counts_overlapping_runs_once_and_omits_gaps() {
    let mut history = TestHistory::default();
    for (start, end) in [(10, 30), (20, 40), (60, 70)] {
        history.start_run(start);
        history.end_run(end, 1);
    }
    assert_eq!(history.build_report().active_seconds, 40.0);
}

#[test]
fn task_is_found_by_its_id_or_an_unambiguous_part_of_its_title() {
    let report = create_running_history().build_report();
    let find_id = |name| report.find_task(name).ok().map(|task| task.id.as_str());
    assert_eq!(find_id("B"), Some("B"));
    assert_eq!(find_id("add a"), Some("A"));
    assert_eq!(find_id("parser"), None);
    assert_eq!(find_id("missing"), None);
}

#[test]
fn evicted_tasks_are_counted_and_their_late_events_leave_no_entry() {
    let mut history = TestHistory::default();
    history.start_run(0);
    for key in ["running", "a", "b", "c"] {
        let event =
            json!({"event": "task_started", "task": key, "id": key, "title": "", "log": ""});
        history.add_event(1, event);
    }
    for (second, key) in [(2, "c"), (3, "b"), (4, "a")] {
        let event =
            json!({"event": "task_ended", "task": key, "fate": "landed", "is_unchecked": true});
        history.add_event(second, event);
        history.runs[0].evict_landed_tasks(1);
    }
    history.add_event(5, json!({"event": "evidence_measured", "task": "c", "fail_to_pass": []}));
    let run_state = &mut history.runs[0];
    run_state.evict_landed_tasks(1);
    assert_eq!(Vec::from_iter(run_state.tasks.iter().map(|task| &task.id)), ["running", "a"]);
    assert_eq!(run_state.get_task(&TaskKey::from_name("a")).unwrap().id, "a");
    let counts = run_state.count_landings();
    assert_eq!((counts.total, counts.unchecked), (3, 3));
}
