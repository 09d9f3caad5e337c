//! Tests of task selection and of the duration estimate.

use super::*;
use crate::outcome::{IncompleteReason, TaskResult};
use crate::plan::{Graph, Plan, TaskOrder, create_overlay};

/// A scheduler with its plan. Each method that ends a task returns the ids of the tasks that start next.
struct TestScheduler {
    scheduler: Scheduler,
    plan: Plan,
    order: TaskOrder,
}

const CONFIG: SchedulerConfig =
    SchedulerConfig { job_count: 2, keep_going: false, max_tasks: None };

impl TestScheduler {
    fn new(text: &str, order: TaskOrder, config: SchedulerConfig) -> Self {
        Self {
            scheduler: Scheduler::new(config),
            plan: crate::markdown::parse_plan(text.as_bytes()).unwrap(),
            order,
        }
    }

    fn start_tasks(&mut self) -> Vec<String> {
        let starts = self.scheduler.start_ready_tasks(
            &self.plan,
            &Graph::new(&self.plan, self.order),
            &PeerState::default(),
        );
        starts.iter().map(|start| self.plan.tasks[start.task_index].id.clone()).collect()
    }

    fn land_task(&mut self, id: &str) -> Vec<String> {
        let task = self.plan.tasks.iter().find(|task| task.id == id).unwrap();
        self.scheduler.record_result(&task.key, &TaskResult::from_commit(None));
        let index = task.index;
        self.plan.tasks[index].is_done = true;
        self.start_tasks()
    }

    fn stop_task(&mut self, id: &str, cause: IncompleteReason) -> Vec<String> {
        let task = self.plan.tasks.iter().find(|task| task.id == id).unwrap();
        self.scheduler.record_result(&task.key, &TaskResult::Open { cause, reason: String::new() });
        self.start_tasks()
    }

    fn list_blocked_tasks(&self) -> Vec<BlockedTask> {
        self.scheduler.list_blocked_tasks(
            &self.plan,
            &Graph::new(&self.plan, self.order),
            &PeerState::default(),
        )
    }
}

const NO_TASKS: [&str; 0] = [];
const B_DEPENDS_ON_A: &str = "- [ ] A: a\n- [ ] B: b (depends on A)\n- [ ] C: c\n";

#[test]
fn task_starts_as_soon_as_it_is_ready() {
    let mut run = TestScheduler::new(
        "- [ ] A: a\n- [ ] B: b\n- [ ] C: c (depends on A)\n",
        TaskOrder::Free,
        CONFIG,
    );
    assert_eq!(run.start_tasks(), ["A", "B"]);
    assert_eq!(run.land_task("A"), ["C"]);
}

#[test]
fn barrier_waits_for_the_whole_group() {
    let mut run =
        TestScheduler::new("- [ ] [P] a\n- [ ] [P] b\n- [ ] c\n", TaskOrder::Auto, CONFIG);
    assert_eq!(run.start_tasks(), ["1", "2"]);
    assert_eq!(run.land_task("2"), NO_TASKS);
    assert_eq!(run.land_task("1"), ["3"]);
    run.land_task("3");
    assert!(run.scheduler.has_succeeded(&run.plan));
}

#[test]
fn failure_blocks_later_tasks_in_file_order() {
    let mut run = TestScheduler::new(B_DEPENDS_ON_A, TaskOrder::Auto, CONFIG);
    run.start_tasks();
    assert_eq!(run.stop_task("A", IncompleteReason::Blocked), NO_TASKS);
    assert_eq!(
        run.list_blocked_tasks(),
        [
            BlockedTask { task_index: 1, blocker_index: 0 },
            BlockedTask { task_index: 2, blocker_index: 0 }
        ]
    );
}

#[test]
fn with_keep_going_failure_blocks_only_declared_dependents() {
    let mut run = TestScheduler::new(
        B_DEPENDS_ON_A,
        TaskOrder::Auto,
        SchedulerConfig { keep_going: true, ..CONFIG },
    );
    run.start_tasks();
    assert_eq!(run.stop_task("A", IncompleteReason::Blocked), ["C"]);
    assert_eq!(run.list_blocked_tasks(), [BlockedTask { task_index: 1, blocker_index: 0 }]);
}

#[test]
fn blocked_task_does_not_hide_a_running_task_on_the_same_path() {
    let plan =
        "- [ ] A: [P] a\n- [ ] B: [P] x.rs\n- [ ] C: [P] x.rs (depends on A)\n- [ ] D: [P] x.rs\n";
    let config = SchedulerConfig { keep_going: true, ..CONFIG };
    let mut run = TestScheduler::new(plan, TaskOrder::Auto, config);
    assert_eq!(run.start_tasks(), ["A", "B"]);
    assert_eq!(run.stop_task("A", IncompleteReason::Blocked), NO_TASKS);
    assert_eq!(run.land_task("B"), ["D"]);
}

#[test]
fn tick_of_a_running_task_does_not_release_its_dependents() {
    let plan = "- [ ] A: a\n- [ ] B: b (depends on A)\n";
    let mut run = TestScheduler::new(plan, TaskOrder::Free, CONFIG);
    assert_eq!(run.start_tasks(), ["A"]);
    run.plan.tasks[0].is_done = true;
    assert_eq!(run.start_tasks(), NO_TASKS);

    let graph = Graph::new(&run.plan, run.order);
    let peers =
        PeerState { running: [run.plan.tasks[0].key.clone()].into(), ..PeerState::default() };
    assert!(Scheduler::new(CONFIG).start_ready_tasks(&run.plan, &graph, &peers).is_empty());
    assert_eq!(run.land_task("A"), ["B"]);
}

#[test]
fn max_tasks_limits_started_tasks() {
    let mut run = TestScheduler::new(
        &"- [ ] a\n".repeat(4),
        TaskOrder::Free,
        SchedulerConfig { max_tasks: Some(1), ..CONFIG },
    );
    assert_eq!(run.start_tasks(), ["1"]);
    assert_eq!(run.stop_task("1", IncompleteReason::Failed), ["2"]);
    assert_eq!(run.land_task("2"), NO_TASKS);
    assert!(!run.scheduler.has_succeeded(&run.plan));
}

#[test]
fn task_waiting_for_the_checkout_is_retried_when_no_other_can_run() {
    let mut run = TestScheduler::new("- [ ] a\n- [ ] b\n", TaskOrder::Free, CONFIG);
    run.start_tasks();
    assert_eq!(run.stop_task("1", IncompleteReason::CheckoutConflict), NO_TASKS);
    assert_eq!(run.land_task("2"), ["1"]);
    assert_eq!(run.stop_task("1", IncompleteReason::CheckoutConflict), NO_TASKS);
}

#[test]
fn nothing_starts_after_a_halt() {
    let mut run = TestScheduler::new(&"- [ ] a\n".repeat(3), TaskOrder::Free, CONFIG);
    run.start_tasks();
    assert_eq!(run.stop_task("1", IncompleteReason::Halted), NO_TASKS);
}

#[test]
fn halt_for_repeated_failure_persists_when_another_task_lands() {
    let mut run = TestScheduler::new(&"- [ ] a\n".repeat(5), TaskOrder::Free, CONFIG);
    run.start_tasks();
    for id in ["2", "3", "4"] {
        run.stop_task(id, IncompleteReason::Blocked);
    }
    assert_eq!(run.land_task("1"), NO_TASKS);
    assert!(run.scheduler.has_repeated_failure());
}

#[test]
fn inferred_graph_of_uneven_tasks_finishes_within_ten_percent_of_the_lower_bound() {
    use proptest::prelude::RngExt;
    let mut rng = proptest::test_runner::TestRng::deterministic_rng(Default::default());
    let plan = crate::markdown::parse_plan("- [ ] a\n".repeat(24).as_bytes()).unwrap();
    let measure_duration_ratio = |_| {
        let mut create_entry = |id: usize| {
            let after: Vec<_> = (1..id).filter(|_| rng.random_bool(0.08)).collect();
            serde_json::json!({"id": id, "after": after, "minutes": rng.random_range(1..20)})
        };
        let response =
            serde_json::json!({"tasks": (1..=24).map(&mut create_entry).collect::<Vec<_>>()});
        let graph = Graph::with_overlay(&plan, TaskOrder::Auto, &create_overlay(&plan, &response));
        let total_minutes =
            graph.sequence.iter().map(|node| f64::from(node.estimated_minutes)).sum::<f64>();
        let critical_path_minutes =
            graph.sequence.iter().map(|node| node.critical_path_minutes).max().unwrap() as f64;
        let lower_bound = critical_path_minutes.max((total_minutes / 4.0).ceil());
        total_minutes / estimate_speedup(&plan, &graph, 4).unwrap() / lower_bound
    };
    let max_ratio = (0..200).map(measure_duration_ratio).fold(0.0, f64::max);
    assert!(max_ratio <= 1.1, "{max_ratio}");
}

#[test]
fn a_task_that_moves_ahead_of_a_running_task_with_the_same_path_waits_for_it() {
    let running_task = "- [ ] B: [P] edit shared.rs\n";
    let mut run = TestScheduler::new(running_task, TaskOrder::Auto, CONFIG);
    assert_eq!(run.start_tasks(), ["B"]);
    let text = format!("- [ ] A: [P] extend shared.rs\n{running_task}");
    run.plan = crate::markdown::parse_plan(text.as_bytes()).unwrap();
    assert_eq!(run.start_tasks(), NO_TASKS);
    assert_eq!(run.land_task("B"), ["A"]);
}

#[test]
fn upcoming_tasks_exclude_those_after_a_manual_task_a_failure_or_the_task_limit() {
    let list_upcoming_ids = |run: &TestScheduler| {
        let graph = Graph::new(&run.plan, run.order);
        let tasks = run.scheduler.list_upcoming_tasks(&run.plan, &graph, &PeerState::default());
        String::from_iter(tasks.iter().map(|task| task.id.as_str()))
    };
    let text = "- [ ] A: a\n- [ ] B: b\n- [ ] C: c\n- [ ] D: [manual] d\n- [ ] E: e\n";
    for (max_tasks, expected) in [(None, "BC"), (Some(2), "B"), (Some(1), "")] {
        let config = SchedulerConfig { max_tasks, ..CONFIG };
        let mut run = TestScheduler::new(text, TaskOrder::File, config);
        run.start_tasks();
        assert_eq!(list_upcoming_ids(&run), expected);
        run.stop_task("A", IncompleteReason::Blocked);
        assert_eq!(list_upcoming_ids(&run), "");
    }
}
