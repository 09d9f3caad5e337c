//! The commits, wait reasons and actions of tasks.

use serde_json::json;
use tickoff_core::outcome::{AgentQuestion, IncompleteReason};
use tickoff_core::pending::{FollowUpRequest, PendingWork};
use tickoff_core::plan::{Exclusion, TaskKey};

use super::{TestHistory, create_running_history};
use crate::status::actions::list_run_actions;
use crate::status::wait_reasons::list_wait_reasons;
use crate::status::{
    AttentionKind, RunAction, RunPhase, StatusReport, TaskAction, TaskStatus, TaskView,
    UndoAttempt, UndoRecord, list_task_actions,
};

impl TestHistory {
    fn land_task(&mut self, second: i64, commit: &str) {
        let event = json!({"event": "task_ended", "task": "a", "fate": "landed", "commit": commit, "summary": commit});
        self.add_event(second, event);
    }

    fn get_first_task(&self) -> TaskView {
        self.build_report().tasks.swap_remove(0)
    }
}

#[test]
fn follow_up_adds_to_the_commits_and_the_summary() {
    let mut history = create_running_history();
    history.land_task(30, "c1");
    (history.is_first_task_ticked, history.indexed_at) = (true, 35);
    let request = FollowUpRequest { revised_commit: "c1".into(), message_count: 0 };
    history.pending.follow_ups.insert(TaskKey::from_name("a"), request);
    assert!(history.get_first_task().wait_reason.unwrap().starts_with("has a revision request"));

    history.start_task(40);
    history.land_task(50, "c2");
    history.pending.follow_ups.clear();
    let task = history.get_first_task();
    assert_eq!(task.commits, ["c1", "c2"]);
    assert_eq!(task.details.summary.unwrap(), "c1\nc2");
}

#[test]
fn undo_shows_its_progress_and_then_both_commits_until_the_task_lands_again() {
    let mut history = create_running_history();
    history.land_task(30, "c1");
    history.end_run(31, 0);
    history.start_run(40);
    history.overrides.skipped_tasks.insert(TaskKey::from_name("a"));
    history.add_event(41, json!({"event": "undo_started", "task": "a", "job": "undo"}));
    let task = history.get_first_task();
    assert!(matches!(task.undo_attempt, Some(UndoAttempt::Running { .. })));
    assert_eq!(task.actions, [TaskAction::Diff, TaskAction::Log]);

    history.add_event(42, json!({"event": "undone", "task": "a", "commit": "r1"}));
    let task = history.get_first_task();
    let expected = UndoRecord { commit: Some("c1".into()), revert_commit: "r1".into() };
    assert_eq!((task.undone, task.undo_attempt), (Some(expected), None));

    history.overrides.skipped_tasks.clear();
    history.start_task(50);
    history.land_task(60, "c2");
    let task = history.get_first_task();
    assert_eq!((task.commits, task.undone), (vec!["c2".to_owned()], None));
}

#[test]
fn pending_work_needs_approval_until_a_revision_is_requested() {
    let mut history = create_running_history();
    let key = TaskKey::from_name("a");
    let event =
        json!({"event": "task_ended", "task": "a", "fate": "open", "cause": "pending", "why": ""});
    history.add_event(30, event);
    history.pending.work.insert(key.clone(), PendingWork::default());
    let task = history.get_first_task();
    assert_eq!((task.state, task.attention), (TaskStatus::Pending, Some(AttentionKind::Approval)));
    assert!(task.actions.contains(&TaskAction::Approve));

    history.pending.work.get_mut(&key).unwrap().is_pull_request = true;
    assert!(!history.get_first_task().actions.contains(&TaskAction::Approve));

    history.overrides.messages.insert(key, vec!["Rename it.".into()]);
    let task = history.get_first_task();
    assert_eq!((task.state, task.attention), (TaskStatus::Waiting, None));
}

#[test]
fn blocked_task_has_a_question_only_if_that_is_its_reason() {
    for (question, expected) in
        [("no key", AttentionKind::Question), ("Which port?", AttentionKind::Failure)]
    {
        let mut history = create_running_history();
        history.block_task(30);
        let question = AgentQuestion { text: question.into(), message_count: 0 };
        history.overrides.questions.insert(TaskKey::from_name("a"), vec![question]);
        assert_eq!(history.get_first_task().attention, Some(expected));
    }
}

#[test]
fn only_actions_that_work_are_listed() {
    use TaskAction::{Retry, Say, Skip, Tick};

    let build_task = |state| TaskView { state, ..TaskView::default() };
    let cases: [(TaskView, &[TaskAction]); 7] = [
        (TaskView { is_manual: true, ..build_task(TaskStatus::NeedsYou) }, &[Tick, Skip]),
        (build_task(TaskStatus::Done), &[]),
        (build_task(TaskStatus::Landed), &[]),
        (TaskView { cause: Some(IncompleteReason::Red), ..build_task(TaskStatus::Waiting) }, &[]),
        (TaskView { exclusion: Some(Exclusion::Parent), ..build_task(TaskStatus::Waiting) }, &[]),
        (build_task(TaskStatus::NeedsYou), &[Say, Retry, Skip]),
        (build_task(TaskStatus::Skipped), &[Say, Retry]),
    ];
    let loop_report = StatusReport { is_loop: true, ..StatusReport::default() };
    for (task, expected) in cases {
        assert_eq!(list_task_actions(&StatusReport::default(), &task), expected);
        assert!(list_task_actions(&loop_report, &task).is_empty());
    }
}

#[test]
fn only_an_ended_plan_can_be_continued() {
    for (can_continue, phase, expected) in [
        (true, RunPhase::Stopped, true),
        (false, RunPhase::Stopped, false),
        (true, RunPhase::Running, false),
    ] {
        let report = StatusReport { can_continue, phase, ..StatusReport::default() };
        assert_eq!(list_run_actions(&report).contains(&RunAction::Continue), expected);
    }
}

#[test]
fn long_chain_names_the_task_that_blocks_it() {
    let build_task = |index: usize| TaskView {
        id: format!("T{index}"),
        state: if index == 0 { TaskStatus::Skipped } else { TaskStatus::Waiting },
        dependency_indices: Vec::from_iter(index.checked_sub(1)),
        ..TaskView::default()
    };
    let tasks = (0..10_000).map(build_task).collect();
    let reasons = list_wait_reasons(&StatusReport { tasks, ..StatusReport::default() });
    assert_eq!(reasons[1].as_deref(), Some("waits for T0, which was skipped"));
    assert_eq!(reasons[9_999].as_deref(), Some("waits for T9998; T0 was skipped"));
}
