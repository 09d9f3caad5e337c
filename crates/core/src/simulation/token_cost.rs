//! Measures the tokens that speculative starts add to a chain of tasks with one job.
//!
//! The scheduler is real, and the costs are assumed. Their unit is one percent of a task.

use std::collections::HashSet;

use proptest::prelude::RngExt as _;
use proptest::test_runner::TestRng;

use super::random_plan::create_rng;
use crate::markdown::parse_plan;
use crate::outcome::{IncompleteReason, TaskResult};
use crate::plan::{Graph, Plan, TaskKey, TaskOrder};
use crate::scheduler::{PeerState, QueuedCommit, Scheduler, SchedulerConfig};

const TASK_COST: u32 = 100;
const REPAIR_COST: u32 = 30;
/// The cost of a new session that reads the saved work of a stopped task.
const RESTART_COST: u32 = 50;
/// The probability that a task which has failed its check is blocked until the user retries it.
const BLOCK_PROBABILITY: f64 = 0.2;
/// The probability that a dependant needs a repair because its parent had one.
const DEPENDANT_REPAIR_PROBABILITY: f64 = 0.5;
const TOTAL_TASK_COUNT: usize = 6_000;

#[derive(Clone, Copy)]
struct Scenario {
    task_count: usize,
    /// How many tasks an agent can finish during one check.
    tasks_per_check: usize,
    /// The probability that a task fails its first check.
    failure_probability: f64,
}

#[derive(Default)]
struct Totals {
    /// The cost of the same run without speculation.
    serial_cost: u32,
    added_cost: u32,
    speculative_start_count: u32,
}

struct ChainRun {
    plan: Plan,
    graph: Graph,
    scheduler: Scheduler,
    queue: Vec<QueuedCommit>,
    started_tasks: HashSet<TaskKey>,
    failed_tasks: HashSet<TaskKey>,
}

impl ChainRun {
    fn new(task_count: usize) -> Self {
        let text: String = (0..task_count).map(|index| format!("- [ ] T{index}\n")).collect();
        let plan = parse_plan(text.as_bytes()).unwrap();
        let config = SchedulerConfig { job_count: 1, keep_going: false, max_tasks: None };
        Self {
            graph: Graph::new(&plan, TaskOrder::Auto),
            plan,
            scheduler: Scheduler::new(config),
            queue: Vec::new(),
            started_tasks: HashSet::new(),
            failed_tasks: HashSet::new(),
        }
    }

    fn run_to_end(mut self, scenario: Scenario, rng: &mut TestRng, totals: &mut Totals) {
        while !self.scheduler.has_succeeded(&self.plan) {
            while self.queue.len() <= scenario.tasks_per_check && self.run_next_task(totals) {}
            let key = self.queue[0].task.clone();
            if !rng.random_bool(scenario.failure_probability) || !self.failed_tasks.insert(key) {
                self.land_first_task();
                continue;
            }
            totals.serial_cost += REPAIR_COST;
            if rng.random_bool(BLOCK_PROBABILITY) {
                totals.added_cost += self.block_first_task();
            } else {
                totals.added_cost += self.repair_first_task(rng);
                self.land_first_task();
            }
        }
    }

    /// Runs the agent of the next task and queues its commit. Returns false if no task may start.
    fn run_next_task(&mut self, totals: &mut Totals) -> bool {
        self.scheduler.set_queue(self.queue.clone());
        let peers = PeerState::default();
        let starts = self.scheduler.start_ready_tasks(&self.plan, &self.graph, &peers);
        let Some(start) = starts.first() else { return false };
        let task = self.plan.tasks[start.task_index].key.clone();
        if self.started_tasks.insert(task.clone()) {
            totals.serial_cost += TASK_COST;
            totals.speculative_start_count += u32::from(!start.base_commits.is_empty());
        }
        self.queue.push(QueuedCommit { commit: task.to_string(), task, ..QueuedCommit::default() });
        true
    }

    fn land_first_task(&mut self) {
        let QueuedCommit { task, commit, .. } = self.queue.remove(0);
        let index = self.plan.get_task(&task).unwrap().index;
        self.plan.tasks[index].is_done = true;
        self.scheduler.record_result(&task, &TaskResult::from_commit(Some(commit)));
    }

    /// Returns the cost for the dependants.
    fn repair_first_task(&mut self, rng: &mut TestRng) -> u32 {
        for queued in &mut self.queue {
            queued.commit.push('+');
        }
        let dependants = self.queue.iter().skip(1);
        dependants
            .filter(|_| rng.random_bool(DEPENDANT_REPAIR_PROBABILITY))
            .map(|_| REPAIR_COST)
            .sum()
    }

    /// Returns the cost for the dependants.
    fn block_first_task(&mut self) -> u32 {
        let create_result = |cause| TaskResult::Open { cause, reason: String::new() };
        let key = std::mem::take(&mut self.queue).remove(0).task;
        let dependants =
            self.scheduler.record_result(&key, &create_result(IncompleteReason::Blocked));
        for dependant in &dependants {
            self.scheduler.record_result(dependant, &create_result(IncompleteReason::Deferred));
        }
        self.scheduler.allow_retry(&key);
        dependants.iter().map(|_| RESTART_COST).sum()
    }
}

/// Returns the added tokens and the speculative starts of `scenario`, each in percent.
fn measure_scenario(scenario: Scenario) -> (f64, f64) {
    let mut rng = create_rng(0);
    let mut totals = Totals::default();
    for _ in 0..TOTAL_TASK_COUNT / scenario.task_count {
        ChainRun::new(scenario.task_count).run_to_end(scenario, &mut rng, &mut totals);
    }
    let added_percent = 100.0 * f64::from(totals.added_cost) / f64::from(totals.serial_cost);
    let speculative_percent =
        100.0 * f64::from(totals.speculative_start_count) / TOTAL_TASK_COUNT as f64;
    let Scenario { task_count, tasks_per_check, failure_probability } = scenario;
    println!(
        "{task_count} tasks, {tasks_per_check} per check, failure rate {failure_probability}: \
         {added_percent:.1}% more tokens, {speculative_percent:.0}% speculative starts"
    );
    (added_percent, speculative_percent)
}

#[test]
fn speculation_adds_at_most_five_percent_at_a_failure_rate_of_fifteen_percent() {
    for (task_count, tasks_per_check) in [(20, 1), (20, 3), (100, 1), (100, 3)] {
        let scenario = Scenario { task_count, tasks_per_check, failure_probability: 0.15 };
        let (added_percent, speculative_percent) = measure_scenario(scenario);
        assert!(added_percent <= 5.0 && speculative_percent >= 50.0);
    }
}

#[test]
fn frequent_failures_reduce_speculation_so_that_its_cost_stays_bounded() {
    let scenario = Scenario { task_count: 100, tasks_per_check: 3, failure_probability: 0.6 };
    let (added_percent, speculative_percent) = measure_scenario(scenario);
    assert!(added_percent <= 5.0 && speculative_percent < 50.0);
}

#[test]
fn without_failures_every_task_but_the_first_starts_speculatively() {
    let scenario = Scenario { task_count: 20, tasks_per_check: 3, failure_probability: 0.0 };
    assert_eq!(measure_scenario(scenario), (0.0, 95.0));
}
