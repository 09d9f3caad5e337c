//! Decides what a plan run does next. This module is synchronous and has no side effects.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use tickoff_core::outcome::{IncompleteReason, TaskResult};
use tickoff_core::pending::PendingStatus;
use tickoff_core::plan::{InferenceState, Plan, Task, TaskKey};
use tickoff_core::scheduler::{FailureStreak, PeerState, Scheduler, SchedulerConfig, TaskStart};
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::{quote_for_shell, truncate_line};

use super::events::{
    NextStep, PlanVersion, RunAction, RunEvent, RunSnapshot, RunSummary, WakeConditions,
};
use super::inference::{AgentLoad, InferenceTracker};
use super::wait_reason::describe_wait;
use crate::journal::{Event, SkippedTask};
use crate::run::task::TaskCompletion;

pub struct Dispatcher {
    plan_name: String,
    config: SchedulerConfig,
    scheduler: Scheduler,
    inference: InferenceTracker,
    /// The inputs of the last scheduling pass.
    snapshot: RunSnapshot,
    started_count: usize,
    /// Why the last pass could start no task. Each pass tries again, as the user may fix the plan.
    scheduling_error: Option<String>,
    is_waiting_for_peers: bool,
    /// Whether the run stays alive when no task can start. A stop or an exhausted budget clears it.
    waits_for_work: bool,
    /// What the run has reported that it waits for, since it last started a task.
    reported_wait: Option<String>,
    /// The results of red tasks that have landed in another task's commit and are not reported yet.
    stacked_results: HashMap<TaskKey, TaskResult>,
    /// The open manual tasks that have been reported as due.
    reported_manual_tasks: HashSet<TaskKey>,
    /// The output of the current call of `handle_event`.
    actions: Vec<RunAction>,
}

impl Dispatcher {
    pub fn new(plan_name: String, config: SchedulerConfig, version: PlanVersion) -> Self {
        Self {
            plan_name,
            config,
            scheduler: Scheduler::new(config),
            inference: InferenceTracker::default(),
            snapshot: RunSnapshot {
                version,
                peers: PeerState::default(),
                queue: Vec::new(),
                is_speculative: false,
                capacity: 0,
                is_parallel: false,
                is_paused: false,
                is_draining: false,
                is_cancelled: false,
                exhausted_budget: None,
                now: Timestamp::UNIX_EPOCH,
            },
            started_count: 0,
            scheduling_error: None,
            is_waiting_for_peers: false,
            waits_for_work: false,
            reported_wait: None,
            stacked_results: HashMap::new(),
            reported_manual_tasks: HashSet::new(),
            actions: Vec::new(),
        }
    }

    pub fn with_waiting(self, waits_for_work: bool) -> Self {
        Self { waits_for_work, ..self }
    }

    /// With `keys`, the run starts only those tasks, and the pending work that is related to them.
    pub fn with_requested_tasks(mut self, keys: Option<&[TaskKey]>) -> Self {
        if let Some(keys) = keys {
            self.scheduler.restrict_to_tasks(keys);
        }
        self
    }

    /// Updates the state for `event`, and returns the actions to perform in order.
    pub fn handle_event(&mut self, event: RunEvent) -> Vec<RunAction> {
        match event {
            RunEvent::TaskEnded(completion) => self.handle_task_end(completion),
            RunEvent::InferenceEnded(result) => {
                self.inference.record_result(result, self.snapshot.now)
            }
            RunEvent::ConflictFound => self.scheduler.record_conflict(),
            RunEvent::SkipRequested(task) => self.actions.push(RunAction::CancelTask(task)),
            RunEvent::RetryRequested(task) => {
                self.scheduler.allow_retry(&task);
                self.actions.push(RunAction::ClearAbandonedTask(task));
            }
            RunEvent::StateRead(snapshot) => self.begin_pass(*snapshot),
            RunEvent::TasksClaimed(starts) => self.start_tasks(starts),
            RunEvent::SchedulingFailed(error) => self.end_pass(Some(error)),
            RunEvent::StopRequested => self.waits_for_work = false,
        }
        std::mem::take(&mut self.actions)
    }

    /// Returns whether the run continues after the last scheduling pass, and what it waits for.
    pub fn get_next_step(&self) -> NextStep {
        let RunSnapshot { version, peers, capacity, .. } = &self.snapshot;
        let is_idle = self.scheduler.is_idle();
        let is_waiting_for_work = self.is_waiting_for_work();
        if !is_waiting_for_work && self.is_out_of_work() {
            return NextStep::Finish;
        }
        NextStep::Wait(WakeConditions {
            on_peer_change: self.scheduler.get_free_capacity() > 0,
            on_queued_commit: self.snapshot.is_speculative
                && self.scheduler.has_unstarted_task(&version.plan, peers),
            on_cancellation: is_idle,
            is_waiting_for_work,
            retries_pass: is_waiting_for_work && self.scheduling_error.is_some(),
            on_capacity_above: self.scheduling_error.is_none().then_some(*capacity),
        })
    }

    /// Returns whether no task is running, and none starts unless the user or the plan changes something.
    fn is_out_of_work(&self) -> bool {
        let RunSnapshot { version, peers, is_paused, .. } = &self.snapshot;
        let will_start_later = || {
            (self.inference.is_running() || *is_paused)
                && self.scheduler.has_unstarted_task(&version.plan, peers)
                || *is_paused && self.scheduler.has_unstarted_rework(peers)
        };
        self.scheduler.is_idle()
            && (!self.can_start_more() || (peers.running.is_empty() && !will_start_later()))
    }

    fn is_waiting_for_work(&self) -> bool {
        let RunSnapshot { is_cancelled, is_draining, exhausted_budget, .. } = &self.snapshot;
        self.waits_for_work
            && !(*is_cancelled || *is_draining || exhausted_budget.is_some())
            && !self.scheduler.has_reached_max_tasks()
            && self.is_out_of_work()
    }

    /// Returns the plan of the last scheduling pass, and its tasks that are expected to start later.
    pub fn list_upcoming_tasks(&self) -> (&Plan, Vec<&Task>) {
        let RunSnapshot { version, peers, is_cancelled, is_draining, exhausted_budget, .. } =
            &self.snapshot;
        let PlanVersion { plan, graph, .. } = version;
        if *is_cancelled || *is_draining || exhausted_budget.is_some() {
            return (plan, Vec::new());
        }
        (plan, self.scheduler.list_upcoming_tasks(plan, graph, peers))
    }

    /// Returns this runner's capacity, plus the number of tasks that other runners are running.
    pub fn count_all_jobs(&self) -> usize {
        self.snapshot.capacity + self.snapshot.peers.running.len()
    }

    pub fn get_completed_count(&self) -> usize {
        self.scheduler.get_completed_count()
    }

    pub fn build_summary(&self) -> RunSummary {
        let PlanVersion { plan, graph, .. } = &self.snapshot.version;
        let get_id = |task: usize| plan.tasks[task].id.clone();
        let blocked_tasks = self.scheduler.list_blocked_tasks(plan, graph, &self.snapshot.peers);
        let blocked_tasks = blocked_tasks.into_iter().map(|blocked| SkippedTask {
            id: get_id(blocked.task_index),
            blocked_by: get_id(blocked.blocker_index),
        });
        let repeated_failure = self.scheduler.get_repeated_failure();
        RunSummary {
            has_succeeded: self.has_succeeded(),
            pending_ids: self.list_pending_tasks().map(|task| task.id.clone()).collect(),
            scheduling_error: self.scheduling_error.clone(),
            repeated_failure: repeated_failure.map(|streak| self.describe_failure_streak(streak)),
            blocked_tasks: blocked_tasks.collect(),
        }
    }

    fn has_succeeded(&self) -> bool {
        let RunSnapshot { version, peers, .. } = &self.snapshot;
        if peers.pending.is_empty() && !self.scheduler.is_restricted() {
            self.scheduler.has_succeeded(&version.plan)
        } else {
            self.scheduler.has_exhausted_work(&version.plan, peers)
        }
    }

    /// Returns the tasks whose work is pending and up to date, in plan order.
    fn list_pending_tasks(&self) -> impl Iterator<Item = &Task> {
        let RunSnapshot { version, peers, .. } = &self.snapshot;
        version.plan.tasks.iter().filter(|task| {
            peers.pending.state().work.contains_key(&task.key)
                && peers.pending.get_status(&task.key) == Some(PendingStatus::UpToDate)
        })
    }

    fn describe_failure_streak(&self, streak: &FailureStreak) -> String {
        let plan = &self.snapshot.version.plan;
        let get_id =
            |key: &TaskKey| plan.get_task(key).map_or(key.to_string(), |task| task.id.clone());
        format!(
            "{} consecutive tasks ({}) failed with the same error: {}",
            streak.tasks.len(),
            Vec::from_iter(streak.tasks.iter().map(get_id)).join(", "),
            truncate_line(streak.message.lines().next().unwrap_or_default(), 200),
        )
    }

    fn handle_task_end(&mut self, completion: TaskCompletion) {
        let TaskCompletion { task, result, stacked_tasks } = completion;
        if let TaskResult::Open { cause: IncompleteReason::RunBudgetExceeded, .. } = result {
            self.waits_for_work = false;
        }
        let dependants = self.scheduler.record_result(&task, &result);
        self.actions.extend(dependants.into_iter().map(RunAction::CancelTask));
        if let TaskResult::Landed { commit, .. } = &result {
            self.inference.record_landing(&task);
            for (stacked_task, details) in stacked_tasks {
                if self.snapshot.peers.pending.state().has_task(&task) {
                    self.scheduler.record_red_task(&stacked_task);
                }
                let stacked_result = TaskResult::Landed { commit: commit.clone(), details };
                self.stacked_results.insert(stacked_task, stacked_result);
            }
        }
        self.actions.push(RunAction::ReleaseClaim { task, result });
    }

    fn begin_pass(&mut self, snapshot: RunSnapshot) {
        self.snapshot = snapshot;
        if let Some(error) = self.snapshot.version.graph.errors.first() {
            return self.end_pass(Some(format!("{}, {error}", self.plan_name)));
        }
        self.scheduler.set_capacity(self.snapshot.capacity);
        self.scheduler.set_queue(self.snapshot.queue.clone());
        if self.waits_for_work {
            self.scheduler.end_obsolete_halt(&self.snapshot.version.plan);
        }
        self.scheduler.extend_requested_tasks(&self.snapshot.peers);
        self.report_tasks_done_by_others();
        self.report_due_manual_tasks();

        let RunSnapshot { version, peers, is_paused, is_draining, is_cancelled, .. } =
            &self.snapshot;
        if *is_cancelled || *is_draining {
            return self.end_pass(None);
        }
        if *is_paused || self.snapshot.exhausted_budget.is_some() {
            // Both apply to agents, and approved work lands without one.
            let starts = self.scheduler.select_approved_tasks(&version.graph, peers);
            if !starts.is_empty() {
                return self.actions.push(RunAction::ClaimTasks(starts));
            }
        }
        if *is_paused || self.has_succeeded() {
            return self.end_pass(None);
        }
        if let Some(reason) = &self.snapshot.exhausted_budget {
            return self.end_pass(Some(reason.clone()));
        }
        let starts = self.scheduler.select_ready_tasks(&version.plan, &version.graph, peers);
        if starts.is_empty() {
            self.start_tasks(starts);
        } else {
            self.actions.push(RunAction::ClaimTasks(starts));
        }
    }

    /// Starts the claimed tasks, and the background jobs that run beside them.
    fn start_tasks(&mut self, starts: Vec<TaskStart>) {
        let RunSnapshot { version, peers, capacity, is_parallel, .. } = &self.snapshot;
        let is_first_start = self.started_count == 0 && !starts.is_empty();
        self.scheduler.mark_running(&version.plan, &starts);
        let load = AgentLoad {
            agent_count: capacity + peers.running.len(),
            has_idle_agent: self.scheduler.get_free_capacity() > 0,
            started_positions: starts.iter().map(|start| start.position).collect(),
        };
        for start in starts {
            self.started_count += 1;
            self.reported_wait = None;
            self.actions.push(RunAction::StartTask { start, number: self.started_count });
        }
        if *is_parallel
            && !self.snapshot.is_paused
            && self.scheduler.has_unstarted_task(&version.plan, peers)
            && let Some(task_indices) = self.inference.try_start(version, &load, self.snapshot.now)
        {
            self.actions.push(RunAction::InferGraph(task_indices));
        }
        if is_first_start {
            self.start_startup_jobs();
        }
        self.end_pass(None);
    }

    fn start_startup_jobs(&mut self) {
        let PlanVersion { plan, graph, .. } = &self.snapshot.version;
        if !graph.has_inferred_data
            && graph
                .iter_open_nodes()
                .any(|node| node.inference_state == InferenceState::Unresolved)
        {
            let plan_argument = quote_for_shell(&self.plan_name);
            self.actions.push(RunAction::Warn(format_with_hint(
                "the last dependency inference returned no graph; using file order",
                format!("`tickoff graph {plan_argument} --refresh` repeats the inference"),
            )));
        }
        self.actions.push(RunAction::CheckBase);

        let max_concurrency = if self.inference.is_running() {
            plan.iter_open_tasks().count()
        } else {
            graph.get_max_concurrency(plan)
        };
        let SchedulerConfig { job_count: jobs, max_tasks, .. } = self.config;
        // A task keeps its slot while it is checked, so a speculative start needs another one.
        let slot_count = (max_concurrency.min(jobs) + usize::from(self.snapshot.is_speculative))
            .min(plan.iter_open_tasks().count())
            .min(max_tasks.unwrap_or(usize::MAX));
        if slot_count > self.started_count && !self.scheduler.is_restricted() {
            self.actions.push(RunAction::WarmUpSlots { slot_count });
        }
    }

    fn end_pass(&mut self, error: Option<String>) {
        let is_idle = self.scheduler.is_idle();
        // An idle run ends now, and reports the error as its result.
        if let Some(error) = &error
            && self.scheduling_error.is_none()
            && !is_idle
        {
            self.actions.push(RunAction::Warn(format!("no further task starts: {error}")));
        }
        self.scheduling_error = error;

        let was_waiting_for_peers = self.is_waiting_for_peers;
        self.is_waiting_for_peers =
            is_idle && self.can_start_more() && !self.snapshot.peers.running.is_empty();
        if self.is_waiting_for_peers && !was_waiting_for_peers {
            self.actions.push(RunAction::RecordEvent(Box::new(Event::WaitingForPeers)));
        }
        if self.is_waiting_for_work() {
            self.scheduler.forget_landed_tasks(&self.snapshot.version.plan);
            // A base that fails the check ends the run, so the user must learn of it at the start.
            if self.started_count == 0 && self.reported_wait.is_none() {
                self.actions.push(RunAction::CheckBase);
            }
            self.report_wait();
        }
    }

    /// Tells the user what the run waits for, unless that is unchanged.
    fn report_wait(&mut self) {
        let RunSnapshot { version, peers, .. } = &self.snapshot;
        let text = match &self.scheduling_error {
            Some(error) => format!("waiting until this error is fixed: {error}"),
            None => describe_wait(
                &version.plan,
                self.scheduler.is_halted(),
                &Vec::from_iter(self.list_pending_tasks()),
                &self.scheduler.list_blocked_tasks(&version.plan, &version.graph, peers),
                |task| self.scheduler.needs_retry(task, peers),
                |task| self.reported_manual_tasks.contains(&task.key),
            ),
        };
        if self.reported_wait.as_ref() != Some(&text) {
            self.reported_wait = Some(text.clone());
            self.actions.push(RunAction::BeginWait(text));
        }
    }

    fn can_start_more(&self) -> bool {
        self.scheduler.get_free_capacity() > 0
            && self.scheduling_error.is_none()
            && !self.snapshot.is_cancelled
            && !self.snapshot.is_draining
    }

    /// Ends the red tasks that another task has landed, and the manual tasks that a person has done.
    fn report_tasks_done_by_others(&mut self) {
        let plan = &self.snapshot.version.plan;
        let is_done = |key: &TaskKey| plan.get_task(key).is_none_or(|task| task.is_done);
        let manual_tasks = self.reported_manual_tasks.extract_if(is_done);
        for task in self.scheduler.take_landed_red_tasks(plan).into_iter().chain(manual_tasks) {
            let result =
                self.stacked_results.remove(&task).unwrap_or_else(|| TaskResult::from_commit(None));
            self.actions
                .push(RunAction::ReleaseClaim { task: task.clone(), result: result.clone() });
            let event = Event::TaskEnded { task, result, work_location: None };
            self.actions.push(RunAction::RecordEvent(Box::new(event)));
        }
    }

    fn report_due_manual_tasks(&mut self) {
        let PlanVersion { plan, graph, .. } = &self.snapshot.version;
        for index in self.scheduler.list_due_manual_tasks(plan, graph, &self.snapshot.peers) {
            let task = &plan.tasks[index];
            if self.reported_manual_tasks.insert(task.key.clone()) {
                self.actions.push(RunAction::RecordEvent(Box::new(Event::ManualTaskReached {
                    task: task.key.clone(),
                    id: task.id.clone(),
                    title: truncate_line(&task.title, 500),
                })));
            }
        }
    }
}
