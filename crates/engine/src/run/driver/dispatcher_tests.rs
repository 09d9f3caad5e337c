//! Tests of the dispatcher, with actions compared in a short text form.

use std::rc::Rc;

use tickoff_core::markdown::parse_plan;
use tickoff_core::outcome::{IncompleteReason, TaskResult};
use tickoff_core::plan::{Graph, Plan, TaskKey, TaskOrder};
use tickoff_core::scheduler::{PeerState, QueuedCommit, SchedulerConfig};

use super::dispatcher::Dispatcher;
use super::events::{NextStep, PlanVersion, RunAction, RunEvent, RunSnapshot};
use crate::journal::Event;
use crate::run::planning::InferenceResult;
use crate::run::task::TaskCompletion;

const THREE_TASKS: &str = "- [ ] A: a\n- [ ] B: b\n- [ ] C: c\n";

/// Changes the inputs of a scheduling pass.
type SnapshotEdit = fn(&mut RunSnapshot);

struct TestRun {
    dispatcher: Dispatcher,
    plan_text: String,
    order: TaskOrder,
    jobs: usize,
    can_write_claims: bool,
}

impl TestRun {
    fn new(plan_text: &str, order: TaskOrder, jobs: usize) -> Self {
        let config = SchedulerConfig { job_count: jobs, keep_going: false, max_tasks: None };
        let dispatcher =
            Dispatcher::new("plan.md".into(), config, create_version(plan_text, order));
        Self { dispatcher, plan_text: plan_text.into(), order, jobs, can_write_claims: true }
    }

    fn parse_plan(&self) -> Plan {
        parse_plan(self.plan_text.as_bytes()).unwrap()
    }

    /// Handles `event` and the replies to claims. Returns all other actions, separated by commas.
    fn dispatch(&mut self, event: RunEvent) -> String {
        let mut descriptions = Vec::new();
        for action in self.dispatcher.handle_event(event) {
            descriptions.push(match action {
                RunAction::ClaimTasks(starts) if self.can_write_claims => {
                    self.dispatch(RunEvent::TasksClaimed(starts))
                }
                RunAction::ClaimTasks(_) => {
                    self.dispatch(RunEvent::SchedulingFailed("disk full".into()))
                }
                action => describe_action(&action, &self.parse_plan()),
            });
        }
        descriptions.join(", ")
    }

    fn schedule_with(&mut self, edit: SnapshotEdit) -> String {
        let mut snapshot = RunSnapshot {
            version: create_version(&self.plan_text, self.order),
            peers: PeerState::default(),
            queue: Vec::new(),
            is_speculative: false,
            capacity: self.jobs,
            is_parallel: self.jobs > 1,
            is_paused: false,
            is_draining: false,
            is_cancelled: false,
            exhausted_budget: None,
            now: jiff::Timestamp::UNIX_EPOCH,
        };
        edit(&mut snapshot);
        self.dispatch(RunEvent::StateRead(Box::new(snapshot)))
    }

    fn schedule(&mut self) -> String {
        self.schedule_with(|_| {})
    }

    fn get_key(&self, id: &str) -> TaskKey {
        self.parse_plan().tasks.iter().find(|task| task.id == id).unwrap().key.clone()
    }

    fn tick_task(&mut self, id: &str) {
        self.plan_text = self.plan_text.replace(&format!("[ ] {id}:"), &format!("[x] {id}:"));
    }

    fn end_task(&mut self, id: &str, result: TaskResult) -> String {
        let completion =
            TaskCompletion { task: self.get_key(id), result, stacked_tasks: Vec::new() };
        self.dispatch(RunEvent::TaskEnded(completion))
    }

    fn land_task(&mut self, id: &str) -> String {
        self.tick_task(id);
        self.end_task(id, TaskResult::from_commit(None))
    }

    fn stop_task(&mut self, id: &str, cause: IncompleteReason) -> String {
        self.end_task(id, TaskResult::Open { cause, reason: "no database".into() })
    }

    fn is_finished(&self) -> bool {
        self.dispatcher.get_next_step() == NextStep::Finish
    }
}

fn create_version(plan_text: &str, order: TaskOrder) -> PlanVersion {
    let plan = Rc::new(parse_plan(plan_text.as_bytes()).unwrap());
    PlanVersion { graph: Rc::new(Graph::new(&plan, order)), overlay: Rc::default(), plan }
}

fn describe_action(action: &RunAction, plan: &Plan) -> String {
    let get_id = |key| &plan.get_task(key).unwrap().id;
    match action {
        RunAction::ClaimTasks(_) => "claim".into(),
        RunAction::StartTask { start, .. } => format!("start {}", plan.tasks[start.task_index].id),
        RunAction::CancelTask(task) => format!("cancel {}", get_id(task)),
        RunAction::ReleaseClaim { task, .. } => format!("release {}", get_id(task)),
        RunAction::ClearAbandonedTask(task) => format!("clear {}", get_id(task)),
        RunAction::InferGraph(_) => "infer graph".into(),
        RunAction::BeginWait(text) => text.clone(),
        RunAction::CheckBase => "check base".into(),
        RunAction::WarmUpSlots { slot_count } => format!("warm up {slot_count}"),
        RunAction::Warn(warning) => format!("warn: {warning}"),
        RunAction::RecordEvent(event) => match &**event {
            Event::TaskEnded { task, .. } => format!("report ended {}", get_id(task)),
            Event::ManualTaskReached { id, .. } => format!("report manual {id}"),
            Event::WaitingForPeers => "report waiting".into(),
            _ => panic!("unexpected journal event"),
        },
    }
}

fn run_first_task_in_peer(snapshot: &mut RunSnapshot) {
    snapshot.peers.running.insert(snapshot.version.plan.tasks[0].key.clone());
}

#[test]
fn first_pass_depends_on_the_snapshot() {
    let cases: [(&str, SnapshotEdit, &str, bool); 7] = [
        ("default", |_| {}, "start A, check base", false),
        ("paused", |snapshot| snapshot.is_paused = true, "", false),
        ("draining", |snapshot| snapshot.is_draining = true, "", true),
        ("cancelled", |snapshot| snapshot.is_cancelled = true, "", true),
        ("no budget", |snapshot| snapshot.exhausted_budget = Some("spent".into()), "", true),
        ("peer runs A", run_first_task_in_peer, "report waiting", false),
        (
            "parallel",
            |snapshot| snapshot.is_parallel = true,
            "start A, infer graph, check base",
            false,
        ),
    ];
    for (name, edit, expected_actions, expected_finished) in cases {
        let mut run = TestRun::new(THREE_TASKS, TaskOrder::Auto, 1);
        assert_eq!(run.schedule_with(edit), expected_actions, "{name}");
        assert_eq!(run.is_finished(), expected_finished, "{name}");
    }
}

#[test]
fn next_pass_depends_on_the_result_of_a_task() {
    for (cause, expected_actions, expected_finished) in [
        (IncompleteReason::Blocked, "start B", false),
        (IncompleteReason::Deferred, "start A", false),
        (IncompleteReason::Halted, "", true),
        (IncompleteReason::RunBudgetExceeded, "", true),
    ] {
        let mut run = TestRun::new(THREE_TASKS, TaskOrder::Free, 1);
        run.schedule();
        assert_eq!(run.stop_task("A", cause), "release A");
        assert_eq!(run.schedule(), expected_actions, "{cause:?}");
        assert_eq!(run.is_finished(), expected_finished, "{cause:?}");
    }
}

#[test]
fn run_succeeds_when_all_tasks_have_landed() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::File, 1);
    for id in ["A", "B", "C"] {
        assert!(run.schedule().starts_with(&format!("start {id}")));
        run.land_task(id);
    }
    assert_eq!(run.schedule(), "");
    assert!(run.is_finished());
    assert!(run.dispatcher.build_summary().has_succeeded);
}

#[test]
fn task_whose_claim_fails_starts_in_a_later_pass() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::Free, 2);
    run.schedule();
    run.land_task("A");
    run.can_write_claims = false;
    assert_eq!(run.schedule(), "warn: no further task starts: disk full");
    assert_eq!(run.schedule(), "");
    run.can_write_claims = true;
    assert_eq!(run.schedule(), "start C");
    assert_eq!(run.dispatcher.build_summary().scheduling_error, None);
}

#[test]
fn idle_run_ends_with_the_error_of_a_failed_claim() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::File, 1);
    run.can_write_claims = false;
    assert_eq!(run.schedule(), "");
    assert!(run.is_finished());
    let summary = run.dispatcher.build_summary();
    assert_eq!(summary.scheduling_error.as_deref(), Some("disk full"));
}

#[test]
fn retry_ends_a_halt_after_identical_failures() {
    let plan_text = format!("{THREE_TASKS}- [ ] D: d\n- [ ] E: e\n");
    let mut run = TestRun::new(&plan_text, TaskOrder::Free, 4);
    run.schedule();
    for id in ["A", "B", "C"] {
        run.stop_task(id, IncompleteReason::Blocked);
    }
    assert_eq!(run.schedule(), "");
    assert_eq!(
        run.dispatcher.build_summary().repeated_failure.unwrap(),
        "3 consecutive tasks (A, B, C) failed with the same error: no database"
    );

    // A message for a running task is not a retry.
    run.dispatch(RunEvent::RetryRequested(run.get_key("D")));
    assert_eq!(run.schedule(), "");
    assert_eq!(run.dispatch(RunEvent::RetryRequested(run.get_key("B"))), "clear B");
    assert_eq!(run.schedule(), "start B, start E");
    assert_eq!(run.dispatcher.build_summary().repeated_failure, None);
}

#[test]
fn skip_cancels_the_task() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::File, 1);
    run.schedule();
    assert_eq!(run.dispatch(RunEvent::SkipRequested(run.get_key("A"))), "cancel A");
}

#[test]
fn failed_inference_is_not_repeated_for_the_same_plan() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::Auto, 2);
    assert_eq!(run.schedule(), "start A, infer graph, check base, warm up 2");
    run.stop_task("A", IncompleteReason::Blocked);
    assert_eq!(run.schedule(), "");
    assert!(!run.is_finished(), "the graph may unblock B and C");
    run.dispatch(RunEvent::InferenceEnded(InferenceResult::Failed));
    assert_eq!(run.schedule(), "");
    assert!(run.is_finished());
    assert_eq!(run.dispatcher.build_summary().blocked_tasks.len(), 2);
}

#[test]
fn wait_for_peers_is_reported_once() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::File, 1);
    assert_eq!(run.schedule_with(run_first_task_in_peer), "report waiting");
    assert_eq!(run.schedule_with(run_first_task_in_peer), "");
}

#[test]
fn manual_task_is_reported_when_it_is_due_and_when_it_is_ticked() {
    let mut run = TestRun::new("- [ ] A: a\n- [ ] M: m [manual]\n", TaskOrder::Free, 1);
    assert_eq!(run.schedule(), "report manual M, start A, check base");
    assert_eq!(run.schedule(), "");
    run.tick_task("M");
    assert_eq!(run.schedule(), "release M, report ended M");
}

#[test]
fn red_task_is_reported_when_another_task_lands_it() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::File, 1);
    run.schedule();
    run.stop_task("A", IncompleteReason::Red);
    assert_eq!(run.schedule(), "start B");
    run.tick_task("A");
    run.land_task("B");
    assert_eq!(run.schedule(), "release A, report ended A, start C");
}

#[test]
fn red_task_is_reported_only_after_the_task_that_lands_it_has_ended() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::File, 1);
    run.schedule();
    run.stop_task("A", IncompleteReason::Red);
    run.schedule();
    run.tick_task("A");
    run.tick_task("B");
    assert_eq!(run.schedule(), "");
    run.land_task("B");
    assert_eq!(run.schedule(), "release A, report ended A, start C");
}

#[test]
fn invalid_graph_stops_scheduling_until_the_plan_is_fixed() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::Free, 2);
    run.schedule();
    run.land_task("A");
    let valid_text = run.plan_text.clone();
    run.plan_text += "- [ ] D: d (depends on E)\n- [ ] E: e (depends on D)\n";
    assert!(run.schedule().starts_with("warn: no further task starts: plan.md, "));
    run.plan_text = valid_text;
    assert_eq!(run.schedule(), "start C");
}

fn create_waiting_run(plan_text: &str) -> TestRun {
    let run = TestRun::new(plan_text, TaskOrder::Free, 1);
    TestRun { dispatcher: run.dispatcher.with_waiting(true), ..run }
}

#[test]
fn a_waiting_run_reports_each_reason_once() {
    let mut run = create_waiting_run("- [ ] A: a\n");
    run.schedule();
    run.stop_task("A", IncompleteReason::Blocked);
    assert_eq!(run.schedule(), "waiting for `tickoff say` or `tickoff retry` for A, or a new task");
    assert_eq!((run.schedule(), run.is_finished()), (String::new(), false));
    run.dispatch(RunEvent::RetryRequested(run.get_key("A")));
    assert_eq!(run.schedule(), "start A");
    run.land_task("A");
    assert_eq!(run.schedule(), "waiting for a new task");
    run.plan_text += "- [ ] B: b [manual]\n";
    assert_eq!(run.schedule(), "report manual B, waiting for the tick of B, or a new task");
}

#[test]
fn a_waiting_run_reports_a_new_task_that_cannot_start() {
    let mut run = create_waiting_run("- [ ] A: a\n");
    run.order = TaskOrder::File;
    run.schedule();
    run.stop_task("A", IncompleteReason::Blocked);
    run.schedule();
    run.plan_text += "- [ ] B: b\n";
    assert!(run.schedule().ends_with("; A blocks 1 task"));
}

#[test]
fn a_waiting_run_ends_on_cancellation_drain_or_an_exhausted_budget() {
    let edits: [SnapshotEdit; 3] = [
        |snapshot| snapshot.is_cancelled = true,
        |snapshot| snapshot.is_draining = true,
        |snapshot| snapshot.exhausted_budget = Some("--until".into()),
    ];
    for edit in edits {
        let mut run = create_waiting_run("- [x] A: a\n");
        assert_eq!((run.schedule_with(edit), run.is_finished()), (String::new(), true));
    }
}

#[test]
fn a_dependant_starts_on_a_queued_commit_and_is_cancelled_if_that_does_not_land() {
    let mut run = TestRun::new(THREE_TASKS, TaskOrder::Auto, 1);
    let actions = run.schedule_with(|snapshot| snapshot.is_speculative = true);
    assert_eq!(actions, "start A, check base, warm up 2");
    let next_step = run.dispatcher.get_next_step();
    assert!(matches!(next_step, NextStep::Wait(conditions) if conditions.on_queued_commit));
    let enqueue_first_task: SnapshotEdit = |snapshot| {
        let task = snapshot.version.plan.tasks[0].key.clone();
        snapshot.queue.push(QueuedCommit { task, ..QueuedCommit::default() });
    };
    assert_eq!(run.schedule_with(enqueue_first_task), "start B");
    assert_eq!(run.stop_task("A", IncompleteReason::Blocked), "cancel B, release A");
    assert_eq!(run.stop_task("B", IncompleteReason::Deferred), "release B");
    assert_eq!(run.schedule(), "");
    assert!(run.is_finished());
}

#[test]
fn a_halt_of_a_waiting_run_ends_with_its_last_failed_task() {
    let mut run = create_waiting_run("- [ ] A: a\n- [ ] B: b\n");
    run.schedule();
    run.stop_task("A", IncompleteReason::Halted);
    assert_eq!(run.schedule(), "waiting for `tickoff say` or `tickoff retry` for A");
    run.tick_task("A");
    assert_eq!(run.schedule(), "start B");
}

#[test]
fn a_waiting_run_repeats_a_task_as_often_as_the_user_unticks_it() {
    let mut run = create_waiting_run("- [ ] A: a\n");
    for _ in 0..5 {
        assert!(run.schedule().starts_with("start A"));
        run.land_task("A");
        assert_eq!(run.schedule(), "waiting for a new task");
        run.plan_text = run.plan_text.replace("[x]", "[ ]");
    }
}
