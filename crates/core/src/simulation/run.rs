//! Interleaves the tasks of several runners at random, and asserts the scheduler's invariants.

use std::collections::HashSet;

use proptest::prelude::RngExt as _;

use super::environment::{Environment, SavedTask};
use super::merge_queue::{Branch, SimulatedQueue};
use super::random_plan::{RandomPlan, Workload, create_rng};
use super::runner::{SimulatedRunner, StepContext};
use crate::lifecycle::{CancelScope, TaskAction, resolve_cancellation};
use crate::outcome::{IncompleteReason, TaskResult};
use crate::plan::{Graph, Plan, TaskKey, TaskOrder};
use crate::scheduler::{PeerState, SchedulerConfig, TaskStart};

const MAX_STEPS: usize = 100_000;
const KILL_PROBABILITY: f64 = 0.003;
/// One job, and the queued tasks that its agent has started on.
const MAX_TASKS_OF_ONE_JOB: usize = 4;

/// How often the runs have reached the situations that the invariants are about.
#[derive(Debug, Default)]
pub struct Coverage {
    pub finished_plan_count: u32,
    pub speculative_start_count: u32,
    pub stopped_dependant_count: u32,
    /// The number of ref updates that have landed several commits after one check.
    pub batch_count: u32,
    pub failed_batch_count: u32,
}

pub struct Simulation<'a> {
    coverage: &'a mut Coverage,
    environment: Environment,
    branch: Branch,
    plan: Plan,
    graph: Graph,
    dependencies: Vec<Vec<usize>>,
    order: TaskOrder,
    config: SchedulerConfig,
    max_batch_size: usize,
    check_job_count: usize,
    runners: Vec<SimulatedRunner>,
    /// Indexed like the plan's tasks.
    saved_tasks: Vec<SavedTask>,
    abandoned_tasks: HashSet<usize>,
    /// Nothing has happened that could leave a ready task unstarted.
    must_start_all_ready: bool,
    /// The starts, landings, results and kills so far, which are printed if an assertion fails.
    history: Vec<String>,
}

impl Drop for Simulation<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let titles = Vec::from_iter(self.plan.tasks.iter().map(|task| &task.title));
            eprintln!("{:?} {:?} {titles:?}\n{}", self.order, self.config, self.history.join("\n"));
        }
    }
}

impl<'a> Simulation<'a> {
    pub fn new(seed: u32, workload: Workload, coverage: &'a mut Coverage) -> Self {
        let mut rng = create_rng(seed);
        let RandomPlan { plan, dependencies, order, config, max_batch_size, check_job_count } =
            RandomPlan::generate(&mut rng, workload);
        let graph = Graph::new(&plan, order);
        assert_eq!(graph.errors, [""; 0]);
        let runner_count = rng.random_range(1..4);
        let mut simulation = Self {
            coverage,
            runners: Vec::new(),
            environment: Environment::new(rng, workload),
            branch: Branch::default(),
            saved_tasks: vec![SavedTask::default(); plan.tasks.len()],
            plan,
            graph,
            dependencies,
            order,
            config,
            max_batch_size,
            check_job_count,
            abandoned_tasks: HashSet::new(),
            must_start_all_ready: config.max_tasks.is_none(),
            history: Vec::new(),
        };
        simulation.runners = (0..runner_count).map(|_| simulation.create_runner(config)).collect();
        simulation
    }

    fn create_runner(&self, config: SchedulerConfig) -> SimulatedRunner {
        SimulatedRunner::new(config, SimulatedQueue::new(self.max_batch_size, self.check_job_count))
    }

    /// Runs until no runner has a task.
    pub fn run_to_end(mut self) {
        self.start_ready_tasks();
        for _ in 0..MAX_STEPS {
            let busy_runners: Vec<_> = (0..self.runners.len())
                .filter(|&index| !self.runners[index].tasks.is_empty())
                .collect();
            if busy_runners.is_empty() {
                self.assert_no_runnable_task_remains();
                let is_finished = self.plan.iter_open_tasks().next().is_none();
                self.coverage.finished_plan_count += u32::from(is_finished);
                return;
            }
            let rng = &mut self.environment.rng;
            let runner_index = busy_runners[rng.random_range(0..busy_runners.len())];
            if rng.random_bool(KILL_PROBABILITY) {
                self.kill_runner(runner_index);
            } else {
                self.advance_runner(runner_index);
            }
        }
        panic!("the run did not end in {MAX_STEPS} steps");
    }

    fn start_ready_tasks(&mut self) {
        for runner_index in 0..self.runners.len() {
            let peers = self.get_peer_state(runner_index);
            let runner = &mut self.runners[runner_index];
            let capacity = runner.get_capacity();
            runner.scheduler.set_capacity(capacity);
            if self.order != TaskOrder::File {
                runner.scheduler.set_queue(runner.queue.list_commits());
            }
            for start in runner.scheduler.start_ready_tasks(&self.plan, &self.graph, &peers) {
                self.history.push(format!("runner {runner_index}: {start:?}"));
                self.assert_task_may_start(&start);
                self.coverage.speculative_start_count += u32::from(!start.base_commits.is_empty());
                let saved = self.saved_tasks[start.task_index].clone();
                self.runners[runner_index].start_task(&self.plan, &start, saved);
            }
            let max_task_count = MAX_TASKS_OF_ONE_JOB.max(2 * self.config.job_count);
            assert!(self.runners[runner_index].tasks.len() <= max_task_count);
        }
    }

    fn get_peer_state(&self, runner_index: usize) -> PeerState {
        let mut peers = PeerState::default();
        for (_, peer) in self.runners.iter().enumerate().filter(|&(index, _)| index != runner_index)
        {
            peers.running.extend(peer.tasks.iter().map(|task| task.key.clone()));
            peers.failed.extend(peer.failed.iter().cloned());
        }
        peers
    }

    fn assert_task_may_start(&self, start: &TaskStart) {
        let task = start.task_index;
        let is_in_base = |index: usize| {
            start.base_commits.iter().any(|commit| commit.task == self.plan.tasks[index].key)
        };
        let mut running: Vec<_> =
            self.runners.iter().flat_map(|runner| &runner.tasks).map(|other| &other.task).collect();
        assert!(!self.plan.tasks[task].is_done, "a ticked task started");
        assert!(running.iter().all(|other| other.index != task), "two agents ran on one task");
        assert!(!self.abandoned_tasks.contains(&task), "a failed task started again");
        assert!(
            self.dependencies[task]
                .iter()
                .all(|&index| self.plan.tasks[index].is_done || is_in_base(index)),
            "a task started without the work of its dependency"
        );
        // After a checkout conflict, a task can restart while the tasks that bypassed it run.
        if self.config.keep_going && !self.must_start_all_ready {
            return;
        }
        let has_landed = |index: usize| self.plan.tasks[index].is_done;
        running.retain(|other| {
            !other.is_cancelled && !has_landed(other.index) && !is_in_base(other.index)
        });
        let names_shared_file = |task: usize| self.plan.tasks[task].title.contains("shared.rs");
        match self.order {
            TaskOrder::File => assert!(running.is_empty(), "two tasks ran at once in file order"),
            TaskOrder::Auto if names_shared_file(task) => {
                let is_shared = running.iter().any(|other| names_shared_file(other.index));
                assert!(!is_shared, "two tasks ran on one path");
            }
            _ => {}
        }
    }

    fn advance_runner(&mut self, runner_index: usize) {
        let tasks = &self.runners[runner_index].tasks;
        let position = self.environment.rng.random_range(0..tasks.len());
        if let Some(TaskAction::Finish(result)) = &tasks[position].task.pending_action {
            let result = result.clone();
            self.end_task(runner_index, position, result);
            return self.start_ready_tasks();
        }
        let mut runners = self.runners.iter().enumerate();
        let mut context = StepContext {
            is_queue_locked: runners
                .any(|(index, runner)| index != runner_index && !runner.queue.is_empty()),
            environment: &mut self.environment,
            branch: &mut self.branch,
            landed_tasks: Vec::new(),
            has_enqueued: false,
        };
        let runner = &mut self.runners[runner_index];
        runner.advance_task(position, &mut context);
        self.coverage.failed_batch_count += std::mem::take(&mut runner.queue.failed_batch_count);
        let StepContext { landed_tasks, has_enqueued, .. } = context;
        self.coverage.batch_count += u32::from(landed_tasks.len() > 1);
        for key in &landed_tasks {
            self.tick_task(runner_index, key);
        }
        if has_enqueued {
            self.start_ready_tasks();
        }
    }

    fn tick_task(&mut self, runner_index: usize, key: &TaskKey) {
        self.history.push(format!("runner {runner_index}: {key} is ticked"));
        let mut tasks = self.runners[runner_index].tasks.iter();
        let task = &tasks.find(|task| task.key == *key).unwrap().task;
        let is_done = |&index: &usize| self.plan.tasks[index].is_done;
        assert!(!is_done(&task.index), "a task landed twice");
        assert!(
            self.dependencies[task.index].iter().chain(&task.saved.parents).all(is_done),
            "work landed without the work that it depends on"
        );
        assert!(
            task.saved.unchanged_commit.as_ref().is_none_or(|commit| self.branch.contains(commit)),
            "a task was ticked as unchanged on a commit that has not landed"
        );
        self.plan.tasks[task.index].is_done = true;
        self.graph = Graph::new(&self.plan, self.order);
    }

    fn end_task(&mut self, runner_index: usize, position: usize, mut result: TaskResult) {
        let runner = &mut self.runners[runner_index];
        let ended = runner.tasks.swap_remove(position);
        if ended.task.is_cancelled {
            result = resolve_cancellation(result, CancelScope::Dependant { parent_id: "".into() });
            self.coverage.stopped_dependant_count += 1;
        }
        if let TaskResult::Open { cause, .. } = &result
            && matches!(cause, IncompleteReason::Blocked | IncompleteReason::TimedOut)
        {
            let has_base_landed = ended.task.has_base_landed(&self.branch);
            assert!(has_base_landed, "a task was blocked on a commit that has not landed");
        }
        self.history.push(format!("runner {runner_index}: {} {result:?}", ended.key));
        ended.result.set(Some(matches!(result, TaskResult::Landed { .. })));
        let dependants = runner.scheduler.record_result(&ended.key, &result);
        for other in &mut runner.tasks {
            other.task.is_cancelled |= dependants.contains(&other.key);
        }
        self.saved_tasks[ended.task.index] = ended.task.saved;
        self.record_result(runner_index, ended.task.index, &result);
    }

    fn record_result(&mut self, runner_index: usize, task: usize, result: &TaskResult) {
        let runner = &mut self.runners[runner_index];
        let key = self.plan.tasks[task].key.clone();
        runner.failed.remove(&key);
        match result {
            TaskResult::Landed { .. } => assert!(self.plan.tasks[task].is_done),
            TaskResult::Open { cause: IncompleteReason::Deferred, .. } => {}
            TaskResult::Open { cause: IncompleteReason::CheckoutConflict, .. } => {
                runner.failed.insert(key);
                self.must_start_all_ready = false;
            }
            TaskResult::Open { cause, .. } if cause.is_task_specific() => {
                runner.failed.insert(key);
                self.abandoned_tasks.insert(task);
                self.must_start_all_ready &= !runner.scheduler.has_repeated_failure();
            }
            TaskResult::Open { reason, .. } => {
                assert!(!reason.starts_with("internal error"), "{reason}");
                self.must_start_all_ready = false;
            }
        }
    }

    /// Replaces a runner with a new one. Its saved work and its published failures remain.
    fn kill_runner(&mut self, runner_index: usize) {
        self.history.push(format!("runner {runner_index} is killed"));
        let replacement = self.create_runner(self.config);
        let killed = std::mem::replace(&mut self.runners[runner_index], replacement);
        for running in killed.tasks {
            self.saved_tasks[running.task.index] = running.task.saved;
        }
        let mut idle_runner =
            self.create_runner(SchedulerConfig { max_tasks: Some(0), ..self.config });
        idle_runner.failed = killed.failed;
        self.runners.push(idle_runner);
        self.start_ready_tasks();
    }

    fn assert_no_runnable_task_remains(&self) {
        let is_open = |task: usize| !self.plan.tasks[task].is_done;
        let open_tasks: Vec<_> = (0..self.plan.tasks.len()).filter(|&task| is_open(task)).collect();
        if self.config.max_tasks.is_none() && self.runners[0].scheduler.has_succeeded(&self.plan) {
            assert_eq!(open_tasks, [0; 0], "the run succeeded with an open task");
        }
        let is_stopped_by_order = self.order != TaskOrder::Free
            && !self.config.keep_going
            && !self.abandoned_tasks.is_empty();
        if !self.must_start_all_ready || is_stopped_by_order {
            return;
        }
        for task in open_tasks {
            let is_blocked = self.abandoned_tasks.contains(&task)
                || self.dependencies[task].iter().any(|&index| is_open(index));
            assert!(is_blocked, "a ready task was not started");
        }
    }
}
