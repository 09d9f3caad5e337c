//! Runs a plan with `--require-approval`, while a user approves, revises and skips its tasks at random
//! and the runner is killed.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::RngExt as _;

use super::environment::{Environment, SavedTask, SimulatedTask};
use super::random_plan::{RandomPlan, Workload, create_rng};
use crate::lifecycle::{RequestingAgent, TaskAction, TaskEvent, TaskSpec};
use crate::outcome::{IncompleteReason, LandingResult, TaskResult};
use crate::pending::{FollowUpRequest, PendingGraph, PendingInputs, PendingState, PendingWork};
use crate::plan::{Graph, Plan, StatusUpdate, TaskKey, TaskOrder};
use crate::scheduler::{PeerState, Scheduler, SchedulerConfig, TaskStart};

const MAX_STEPS: usize = 100_000;
const MAX_RUNS: usize = 200;
const KILL_PROBABILITY: f64 = 0.003;
const USER_ACTION_PROBABILITY: f64 = 0.04;

/// How often the runs have reached the situations that the invariants are about.
#[derive(Debug, Default)]
pub struct ApprovalCoverage {
    pub merged_base_count: u32,
    /// The number of clean rebases after which the work was still approved.
    pub retained_approval_count: u32,
    /// The number of times that an agent has changed approved work.
    pub revoked_approval_count: u32,
    pub follow_up_count: u32,
}

struct RunningTask {
    task: SimulatedTask,
    start: TaskStart,
    /// Whether the work has a reason to go to an agent, other than a message.
    needs_agent: bool,
}

pub struct ApprovalSimulation<'a> {
    coverage: &'a mut ApprovalCoverage,
    environment: Environment,
    plan: Plan,
    graph: Graph,
    dependencies: Vec<Vec<usize>>,
    order: TaskOrder,
    config: SchedulerConfig,
    scheduler: Scheduler,
    running_tasks: Vec<RunningTask>,
    /// Indexed like the plan's tasks.
    saved_tasks: Vec<SavedTask>,
    /// Indexed like the plan's tasks: the version of the work that the user has last approved.
    approved_versions: Vec<Option<usize>>,
    state: PendingState,
    skipped_tasks: HashSet<TaskKey>,
    messages: BTreeMap<TaskKey, Vec<String>>,
    commit_count: usize,
    has_failed_task: bool,
}

impl<'a> ApprovalSimulation<'a> {
    pub fn new(seed: u32, coverage: &'a mut ApprovalCoverage) -> Self {
        let mut rng = create_rng(seed);
        let RandomPlan { plan, dependencies, order, config, .. } =
            RandomPlan::generate(&mut rng, Workload::Mixed);
        let config = SchedulerConfig { max_tasks: None, ..config };
        Self {
            coverage,
            // This workload has no cost limit, so every plan can finish.
            environment: Environment::new(rng, Workload::SlowChecks),
            graph: Graph::new(&plan, order),
            saved_tasks: vec![SavedTask::default(); plan.tasks.len()],
            approved_versions: vec![None; plan.tasks.len()],
            plan,
            dependencies,
            order,
            config,
            scheduler: Scheduler::new(config),
            running_tasks: Vec::new(),
            state: PendingState::default(),
            skipped_tasks: HashSet::new(),
            messages: BTreeMap::new(),
            commit_count: 0,
            has_failed_task: false,
        }
    }

    /// Runs the plan without the user, then with random actions, and then approves until it is done.
    pub fn run_to_end(mut self) {
        self.run_until_idle(0.0);
        assert!(
            self.has_failed_task
                || self.scheduler.has_exhausted_work(&self.plan, &self.read_peer_state()),
            "an unattended run stopped before all tasks were pending"
        );
        for _ in 0..4 {
            (0..3).for_each(|_| self.act_as_user());
            self.run_until_idle(USER_ACTION_PROBABILITY);
        }
        self.skipped_tasks.clear();
        for _ in 0..MAX_RUNS {
            if self.plan.iter_open_tasks().next().is_none() && self.state.is_empty() {
                return;
            }
            (0..self.plan.tasks.len()).for_each(|index| self.approve_task(index));
            self.run_until_idle(0.0);
        }
        panic!("approvals did not finish the plan: {:?}", self.state);
    }

    fn run_until_idle(&mut self, user_action_probability: f64) {
        self.restart_runner();
        for _ in 0..MAX_STEPS {
            if self.running_tasks.is_empty() {
                return;
            }
            let rng = &mut self.environment.rng;
            let position = rng.random_range(0..self.running_tasks.len());
            if rng.random_bool(KILL_PROBABILITY) {
                self.restart_runner();
            } else if rng.random_bool(user_action_probability) {
                self.act_as_user();
                self.start_ready_tasks();
            } else {
                self.advance_task(position);
            }
        }
        panic!("the run did not end in {MAX_STEPS} steps");
    }

    fn restart_runner(&mut self) {
        while let Some(running) = self.running_tasks.pop() {
            self.saved_tasks[running.task.index] = running.task.saved;
        }
        self.scheduler = Scheduler::new(self.config);
        self.start_ready_tasks();
    }

    fn read_peer_state(&self) -> PeerState {
        let Self { plan, graph, skipped_tasks, messages, .. } = self;
        let inputs = PendingInputs { plan, graph, skipped_tasks, messages };
        PeerState {
            pending: PendingGraph::new(self.state.clone(), &inputs),
            skipped: skipped_tasks.clone(),
            ..PeerState::default()
        }
    }

    fn start_ready_tasks(&mut self) {
        let peers = self.read_peer_state();
        for start in self.scheduler.start_ready_tasks(&self.plan, &self.graph, &peers) {
            self.assert_task_may_start(&start);
            self.coverage.merged_base_count += u32::from(start.pending_base.parents.len() > 1);
            let key = &self.plan.tasks[start.task_index].key;
            let spec = TaskSpec {
                has_pending_base: !start.pending_base.parents.is_empty(),
                follow_up: self.state.follow_ups.get(key).cloned(),
                ..TaskSpec::default()
            };
            let saved = self.saved_tasks[start.task_index].clone();
            let mut task = SimulatedTask::new(&start, spec, saved);
            task.set_messages(self.messages.get(key).cloned().unwrap_or_default());
            let needs_agent = !task.progress_mut().is_finished;
            self.running_tasks.push(RunningTask { task, start, needs_agent });
        }
    }

    fn assert_task_may_start(&self, start: &TaskStart) {
        let index = start.task_index;
        let key = &self.plan.tasks[index].key;
        assert!(self.running_tasks.iter().all(|other| other.task.index != index));
        assert!(!self.plan.tasks[index].is_done || self.state.follow_ups.contains_key(key));
        let base_tasks: HashSet<_> = start.pending_base.iter_tasks().collect();
        for dependency in self.dependencies[index].iter().map(|&index| &self.plan.tasks[index]) {
            assert!(
                dependency.is_done || base_tasks.contains(&dependency.key),
                "{key} started without the work of {}",
                dependency.key
            );
        }
    }

    fn advance_task(&mut self, position: usize) {
        let RunningTask { task, needs_agent, .. } = &mut self.running_tasks[position];
        let event = match &task.pending_action {
            Some(TaskAction::Finish(result)) => {
                let result = result.clone();
                return self.end_task(position, &result);
            }
            Some(TaskAction::UpdateBase) => TaskEvent::WorkMerged { conflict: None },
            Some(TaskAction::AcquireHost(agent)) => {
                if *agent == RequestingAgent::TaskAgent {
                    *needs_agent |= task.has_undelivered_message();
                    assert!(*needs_agent, "finished work went to an agent without a reason");
                }
                TaskEvent::HostAcquired { is_new_host: false }
            }
            Some(TaskAction::Land) if task.has_undelivered_message() => {
                TaskEvent::LandingCancelledByMessage
            }
            Some(TaskAction::Land) => {
                let message_count = task.count_messages();
                TaskEvent::LandingEnded { result: self.submit_work(position), message_count }
            }
            _ => self.environment.perform_pending_action(task),
        };
        self.environment.send_event(event, &mut self.running_tasks[position].task);
    }

    fn submit_work(&mut self, position: usize) -> LandingResult {
        let RunningTask { task, start, needs_agent } = &mut self.running_tasks[position];
        let result = self.environment.generate_landing_result(task);
        if !matches!(result, LandingResult::Landed { .. }) {
            *needs_agent = true;
            return result;
        }
        let (index, version) = (task.index, task.saved.version);
        let key = self.plan.tasks[index].key.clone();
        let progress = task.progress_mut();
        let message_count = progress.delivered_message_count;
        self.commit_count += 1;
        let commit = self.commit_count.to_string();
        if start.pending_base.parents.is_empty()
            && self.state.may_land(&key, progress.pending_commit.as_deref(), true)
        {
            assert_eq!(self.approved_versions[index], Some(version), "unapproved work landed");
            self.land_work(index, &commit, message_count);
            self.running_tasks[position].task.saved = SavedTask::default();
            return result;
        }

        let original_commit = progress.pending_commit.get_or_insert_with(|| commit.clone()).clone();
        task.save_work();
        let was_approved = self.state.work.get(&key).is_some_and(|work| work.is_approved);
        let is_approved = self.state.is_approved(&key, &original_commit);
        self.coverage.retained_approval_count += u32::from(is_approved);
        self.coverage.revoked_approval_count += u32::from(was_approved && !is_approved);
        let update = StatusUpdate {
            task: key.clone(),
            notes: Vec::new(),
            summaries: Vec::new(),
            is_undo: false,
        };
        self.state.insert_work(PendingWork {
            task: key,
            commit: commit.clone(),
            original_commit,
            parents: start.pending_base.parents.clone(),
            dependencies: start.pending_base.dependencies.clone(),
            status_updates: vec![update],
            content_hash: self.plan.compute_content_hash(&self.plan.tasks[index]),
            message_count,
            // The simulation has no files, so this field holds the version that the user sees.
            tree: version.to_string(),
            ..PendingWork::default()
        });
        LandingResult::Pending { commit, is_approved }
    }

    fn land_work(&mut self, index: usize, commit: &str, delivered_count: usize) {
        let is_done = |&index: &usize| self.plan.tasks[index].is_done;
        assert!(self.dependencies[index].iter().all(is_done), "work landed before its dependency");
        self.coverage.follow_up_count += u32::from(is_done(&index));
        let key = &self.plan.tasks[index].key;
        assert_eq!(self.count_messages(key), delivered_count, "a request was lost");
        self.state.record_landing(key, commit, [delivered_count; 2]);
        self.plan.tasks[index].is_done = true;
        self.graph = Graph::new(&self.plan, self.order);
    }

    fn end_task(&mut self, position: usize, result: &TaskResult) {
        let RunningTask { task, .. } = self.running_tasks.swap_remove(position);
        if let TaskResult::Open { cause, reason } = result {
            assert!(!reason.starts_with("internal error"), "{reason}");
            self.has_failed_task |= *cause != IncompleteReason::Pending;
        }
        self.scheduler.record_result(&self.plan.tasks[task.index].key, result);
        self.saved_tasks[task.index] = task.saved;
        self.start_ready_tasks();
    }

    fn act_as_user(&mut self) {
        let rng = &mut self.environment.rng;
        let index = rng.random_range(0..self.plan.tasks.len());
        let key = self.plan.tasks[index].key.clone();
        let is_running = self.running_tasks.iter().any(|running| running.task.index == index);
        match rng.random_range(0..10) {
            0..6 => self.approve_task(index),
            6..9 => self.revise_task(index, is_running),
            _ if is_running || self.skipped_tasks.remove(&key) => {}
            _ => _ = self.skipped_tasks.insert(key),
        }
    }

    fn approve_task(&mut self, index: usize) {
        let key = &self.plan.tasks[index].key;
        let work = self.state.work.get(key);
        if let Some(work) =
            work.filter(|work| !work.is_revision_requested(self.count_messages(key)))
        {
            self.approved_versions[index] = work.tree.parse().ok();
            self.state.approve_work(key);
            self.scheduler.allow_retry(key);
        }
    }

    fn revise_task(&mut self, index: usize, is_running: bool) {
        let key = self.plan.tasks[index].key.clone();
        let message_count = self.count_messages(&key);
        if self.plan.tasks[index].is_done && !is_running {
            let request = FollowUpRequest { revised_commit: "landed".into(), message_count };
            self.state.request_follow_up(&key, request);
        }
        if !self.state.has_task(&key) {
            return;
        }
        // Like `tickoff say`, this leaves an approval in place.
        let messages = self.messages.entry(key.clone()).or_default();
        messages.push(format!("<message {message_count}>"));
        for running in self.running_tasks.iter_mut().filter(|running| running.task.index == index) {
            running.task.set_messages(messages.clone());
        }
        self.scheduler.allow_retry(&key);
    }

    fn count_messages(&self, key: &TaskKey) -> usize {
        self.messages.get(key).map_or(0, Vec::len)
    }
}
