//! Tests of the tasks that start on queued commits.

use serde_json::json;

use super::*;
use crate::markdown::parse_plan;
use crate::outcome::{IncompleteReason, TaskResult};
use crate::plan::{Graph, Plan, TaskKey, TaskOrder, create_overlay};

struct TestScheduler {
    scheduler: Scheduler,
    plan: Plan,
    graph: Graph,
    queue: Vec<QueuedCommit>,
    peers: PeerState,
}

impl TestScheduler {
    fn new(text: &str, order: TaskOrder, job_count: usize) -> Self {
        let plan = parse_plan(text.as_bytes()).unwrap();
        let config = SchedulerConfig { job_count, keep_going: false, max_tasks: None };
        Self {
            scheduler: Scheduler::new(config),
            graph: Graph::new(&plan, order),
            plan,
            queue: Vec::new(),
            peers: PeerState::default(),
        }
    }

    fn get_key(&self, id: &str) -> TaskKey {
        self.plan.tasks.iter().find(|task| task.id == id).unwrap().key.clone()
    }

    /// Returns each start as its id and its base tasks, with those that are no parent in lowercase.
    fn start_tasks(&mut self) -> String {
        self.scheduler.set_queue(self.queue.clone());
        let starts = self.scheduler.start_ready_tasks(&self.plan, &self.graph, &self.peers);
        let describe_base_task = |task: BaseTask| {
            let id = &self.plan.get_task(&task.key).unwrap().id;
            if task.is_parent { id.clone() } else { id.to_lowercase() }
        };
        let describe_start = |start: &TaskStart| {
            let base_tasks = start.list_base_tasks(&self.plan).into_iter();
            let base: String = base_tasks.map(describe_base_task).collect();
            format!("{}({base})", self.plan.tasks[start.task_index].id)
        };
        Vec::from_iter(starts.iter().map(describe_start)).join(" ")
    }

    fn enqueue_task(&mut self, id: &str) -> String {
        self.queue.push(QueuedCommit { task: self.get_key(id), ..QueuedCommit::default() });
        self.start_tasks()
    }

    fn stop_task(&mut self, id: &str, cause: IncompleteReason) -> Vec<TaskKey> {
        self.queue.clear();
        let key = self.get_key(id);
        self.scheduler.record_result(&key, &TaskResult::Open { cause, reason: String::new() })
    }
}

const CHAIN: &str = "- [ ] A: a\n- [ ] B: b\n- [ ] C: c\n- [ ] D: d\n- [ ] E: e\n";

#[test]
fn a_chain_starts_on_queued_commits_up_to_the_maximum_depth() {
    for job_count in [1, 8] {
        let mut run = TestScheduler::new(CHAIN, TaskOrder::Auto, job_count);
        assert_eq!(run.start_tasks(), "A()");
        let starts = ["A", "B", "C"].map(|id| run.enqueue_task(id));
        assert_eq!(starts, ["B(A)", "C(AB)", ""]);
    }
}

#[test]
fn a_task_starts_on_the_last_commit_that_it_needs() {
    let text = "- [ ] A: a\n- [ ] B: b\n- [ ] C: c\n- [ ] D: d (depends on B)\n\
                - [ ] E: e (depends on D)\n";
    let mut run = TestScheduler::new(text, TaskOrder::Free, 8);
    assert_eq!(run.start_tasks(), "A() B() C()");
    let starts = ["A", "B", "C", "D"].map(|id| run.enqueue_task(id));
    assert_eq!(starts, ["", "D(aB)", "", "E(aBcD)"]);
    assert_eq!(run.stop_task("A", IncompleteReason::Blocked), []);
    assert_eq!(run.stop_task("B", IncompleteReason::Blocked), ["D", "E"].map(|id| run.get_key(id)));
}

#[test]
fn one_job_starts_an_independent_task_on_the_previous_commit() {
    let mut run = TestScheduler::new(CHAIN, TaskOrder::Free, 1);
    assert_eq!([run.start_tasks(), run.enqueue_task("A")], ["A()", "B(a)"]);
    // A has left the queue for a repair.
    run.queue.clear();
    assert_eq!(run.enqueue_task("B"), "");
}

#[test]
fn a_task_starts_on_a_queued_task_that_probably_modifies_the_same_file() {
    let mut run = TestScheduler::new("- [ ] A: a\n- [ ] B: b\n", TaskOrder::Auto, 1);
    let entries = ["A", "B"].map(|id| json!({ "id": id, "after": [], "files": ["lib.rs"] }));
    let overlay = create_overlay(&run.plan, &json!({ "tasks": entries }));
    run.graph = Graph::with_overlay(&run.plan, TaskOrder::Auto, &overlay);
    assert_eq!(run.start_tasks(), "A()");
    run.scheduler.set_capacity(4);
    assert_eq!(run.enqueue_task("A"), "B(a)");
}

#[test]
fn a_manual_task_and_the_tasks_after_it_wait_for_the_landing() {
    let text = "- [ ] A: a\n- [ ] B: b (manual)\n- [ ] C: c\n";
    let mut run = TestScheduler::new(text, TaskOrder::Auto, 4);
    assert_eq!([run.start_tasks(), run.enqueue_task("A")], ["A()", ""]);
    assert!(run.scheduler.list_due_manual_tasks(&run.plan, &run.graph, &run.peers).is_empty());
}

#[test]
fn no_task_starts_on_the_commit_of_a_skipped_task() {
    let mut run = TestScheduler::new(CHAIN, TaskOrder::Auto, 4);
    run.start_tasks();
    run.peers.skipped.insert(run.get_key("A"));
    assert_eq!(run.enqueue_task("A"), "");
}

#[test]
fn a_task_that_depends_on_a_red_task_starts_on_the_commit_that_has_its_work() {
    let text = "- [ ] A: a\n- [ ] B: b (depends on A)\n- [ ] C: c (depends on A)\n";
    let mut run = TestScheduler::new(text, TaskOrder::Free, 4);
    run.start_tasks();
    run.stop_task("A", IncompleteReason::Red);
    assert_eq!([run.start_tasks(), run.enqueue_task("B")], ["B()", "C(B)"]);
}

#[test]
fn after_a_failure_one_job_waits_for_the_next_landing() {
    let mut run = TestScheduler::new(CHAIN, TaskOrder::Free, 1);
    assert_eq!([run.start_tasks(), run.enqueue_task("A")], ["A()", "B(a)"]);
    run.stop_task("A", IncompleteReason::Blocked);
    assert_eq!(run.enqueue_task("B"), "");
}
