//! Selects the tasks to start, from the dependency graph and the results so far.

mod review;

use std::collections::{HashMap, HashSet};

use super::failure_streak::FailureStreak;
use super::pending_tasks::select_pending_base;
use super::readiness::{BlockedTask, Readiness, ScanOptions, TaskStart, scan_readiness};
use super::selection::SelectionPolicy;
use super::speculation::{QueuedCommit, SpeculationPolicy};
use super::task_state::{PeerState, SchedulingState};
use crate::outcome::{IncompleteReason, TaskResult};
use crate::pending::PendingStatus;
use crate::plan::{Graph, Plan, Task, TaskKey};

/// An unticked task runs again. This limit stops two tasks that keep unticking each other.
const MAX_LANDINGS_PER_TASK: usize = 3;

#[derive(Clone, Copy, Debug)]
pub struct SchedulerConfig {
    /// The maximum number of running tasks.
    pub job_count: usize,
    /// Whether a task may start although an earlier task in file order cannot land.
    pub keep_going: bool,
    /// The number of new tasks that have to land or become pending before the run ends.
    pub max_tasks: Option<usize>,
}

pub struct Scheduler {
    config: SchedulerConfig,
    states: HashMap<TaskKey, SchedulingState>,
    landing_counts: HashMap<TaskKey, usize>,
    running_count: usize,
    landed_count: usize,
    /// The number of tasks that count towards `max_tasks`.
    completed_count: usize,
    /// The running tasks that have started with a [`TaskStart::pending_status`].
    restarted_tasks: HashMap<TaskKey, PendingStatus>,
    /// If set, only these tasks start, and the pending work that is related to them.
    requested_tasks: Option<HashSet<TaskKey>>,
    /// The number of tasks that have landed or become [`SchedulingState::Exhausted`].
    ended_count: usize,
    /// Whether a task has ended with an error that would also affect every other task.
    has_fatal_error: bool,
    failure_streak: FailureStreak,
    /// The commits on which tasks may start, oldest first.
    queue: Vec<QueuedCommit>,
    speculation: SpeculationPolicy,
    selection: SelectionPolicy,
}

impl Scheduler {
    pub fn new(config: SchedulerConfig) -> Self {
        Self {
            config,
            states: HashMap::new(),
            landing_counts: HashMap::new(),
            running_count: 0,
            landed_count: 0,
            completed_count: 0,
            restarted_tasks: HashMap::new(),
            requested_tasks: None,
            ended_count: 0,
            has_fatal_error: false,
            failure_streak: FailureStreak::default(),
            queue: Vec::new(),
            speculation: SpeculationPolicy::new(),
            selection: SelectionPolicy::default(),
        }
    }

    /// Returns the tasks to start now. The caller claims them, and then calls [`Self::mark_running`].
    pub fn select_ready_tasks(
        &self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
    ) -> Vec<TaskStart> {
        let mut starts = self.select_approved_tasks(graph, peers);
        let free_job_count = if self.is_halted() { 0 } else { self.count_free_jobs() };
        let status = PendingStatus::ReadyForRework;
        starts.extend(self.select_pending_tasks(graph, peers, status, free_job_count));
        let free_capacity = self.get_free_capacity().saturating_sub(starts.len());
        let mut new_starts = self.select_new_tasks(plan, graph, peers, free_capacity);
        if starts.is_empty() && new_starts.is_empty() && self.is_idle() && peers.running.is_empty()
        {
            new_starts = self.select_retryable_tasks(plan, graph, peers);
        }
        for start in &mut new_starts {
            let key = &plan.tasks[start.task_index].key;
            start.pending_status = peers.pending.get_status(key);
            start.pending_base = match start.pending_status {
                Some(_) => peers.pending.build_rework_base(key),
                None => select_pending_base(&peers.pending, plan, graph, start),
            };
        }
        starts.append(&mut new_starts);
        starts
    }

    fn select_new_tasks(
        &self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
        free_capacity: usize,
    ) -> Vec<TaskStart> {
        let mut starts = if self.is_restricted() {
            let ready = self.scan_tasks(plan, graph, peers, usize::MAX).ready.into_iter();
            let is_requested =
                |start: &TaskStart| self.is_requested(&plan.tasks[start.task_index].key);
            ready.filter(is_requested).take(free_capacity).collect()
        } else if graph.has_inferred_data && free_capacity > 0 {
            let readiness = self.scan_tasks(plan, graph, peers, usize::MAX);
            self.selection.select_tasks(readiness, plan, graph, free_capacity)
        } else {
            self.scan_tasks(plan, graph, peers, free_capacity).ready
        };
        for start in &mut starts {
            start.base_commits = self.select_base_commits(plan, graph, start).to_vec();
        }
        starts
    }

    /// Returns the shortest prefix of the queue that has the parents of `start`. To prevent
    /// conflicts, it also has each task that probably modifies one of the same files.
    fn select_base_commits(
        &self,
        plan: &Plan,
        graph: &Graph,
        start: &TaskStart,
    ) -> &[QueuedCommit] {
        // With one job, each task starts from the commit of the previous task.
        if self.config.job_count == 1 {
            return &self.queue;
        }
        let files = &graph.sequence[start.position].predicted_files;
        let shares_files = |commit: &QueuedCommit| {
            let mut nodes = graph.sequence.iter();
            let node = nodes.find(|node| plan.tasks[node.task_index].key == commit.task);
            node.is_some_and(|node| node.predicted_files.iter().any(|file| files.contains(file)))
        };
        let is_needed = |commit: &QueuedCommit| {
            start.is_parent_commit(plan, commit) || !files.is_empty() && shares_files(commit)
        };
        let length = self.queue.iter().rposition(is_needed).map_or(0, |index| index + 1);
        &self.queue[..length]
    }

    /// Returns the finished tasks that may be able to land now, because the user has had time to move
    /// their files, or another task may have made a red test pass.
    fn select_retryable_tasks(
        &self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
    ) -> Vec<TaskStart> {
        let is_retryable = |task: &Task| match self.states.get(&task.key) {
            _ if task.is_done || peers.skipped.contains(&task.key) => false,
            _ if matches!(self.get_state(task, peers), Some(SchedulingState::Pending(_))) => false,
            Some(&SchedulingState::WaitingForCheckout { ended_count }) => {
                ended_count < self.ended_count
            }
            Some(&SchedulingState::Red { landed_count }) => landed_count < self.landed_count,
            _ => false,
        };
        let nodes = graph.sequence.iter().enumerate();
        nodes
            .filter(|(_, node)| is_retryable(&plan.tasks[node.task_index]))
            .map(|(position, node)| TaskStart {
                task_index: node.task_index,
                position,
                ..TaskStart::default()
            })
            .take(self.get_free_capacity())
            .collect()
    }

    pub fn mark_running(&mut self, plan: &Plan, starts: &[TaskStart]) {
        for start in starts {
            let key = &plan.tasks[start.task_index].key;
            self.states.insert(key.clone(), SchedulingState::Running);
            self.restarted_tasks.extend(start.pending_status.map(|status| (key.clone(), status)));
            let commits = start.base_commits.iter();
            let parents = commits.filter(|commit| start.is_parent_commit(plan, commit));
            self.speculation.record_start(key, parents);
        }
        self.running_count += starts.len();
        self.selection.record_starts(starts.len());
    }

    /// Selects the ready tasks and marks them as running, for a test in which no claim can fail.
    #[cfg(test)]
    pub fn start_ready_tasks(
        &mut self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
    ) -> Vec<TaskStart> {
        let starts = self.select_ready_tasks(plan, graph, peers);
        self.mark_running(plan, &starts);
        starts
    }

    /// Records that the running task `key` has ended with `result`. Returns the running tasks that
    /// the caller has to stop, because they depend on its work and that has not landed.
    pub fn record_result(&mut self, key: &TaskKey, result: &TaskResult) -> Vec<TaskKey> {
        self.running_count -= 1;
        self.queue.retain(|commit| commit.task != *key);
        self.update_state(key, result);
        self.speculation.record_result(key, result)
    }

    fn update_state(&mut self, key: &TaskKey, result: &TaskResult) {
        let is_new_task = self.restarted_tasks.remove(key).is_none();
        let state = match result {
            TaskResult::Landed { .. } => {
                self.completed_count += usize::from(is_new_task);
                // Only the user restarts a task, so the limit on landings does not apply.
                if !is_new_task {
                    self.landing_counts.remove(key);
                }
                self.record_landing(key)
            }
            // From now on, the task's record determines its state.
            TaskResult::Open { cause: IncompleteReason::Pending, .. } => {
                self.completed_count += usize::from(is_new_task);
                self.failure_streak.record_landing();
                self.states.remove(key);
                return;
            }
            TaskResult::Open { cause: IncompleteReason::CheckoutConflict, .. } => {
                SchedulingState::WaitingForCheckout { ended_count: self.ended_count }
            }
            TaskResult::Open { cause: IncompleteReason::Red, .. } => {
                SchedulingState::Red { landed_count: self.landed_count }
            }
            TaskResult::Open {
                cause: IncompleteReason::Deferred | IncompleteReason::DeferredBlocked,
                ..
            } => {
                self.selection.record_misprediction();
                self.states.remove(key);
                return;
            }
            TaskResult::Open { cause: IncompleteReason::Skipped, .. } => {
                self.states.remove(key);
                return;
            }
            TaskResult::Open { cause, reason } => {
                self.failure_streak.record_failure(key, *cause, reason);
                self.has_fatal_error |=
                    matches!(cause, IncompleteReason::Halted | IncompleteReason::RunBudgetExceeded);
                self.ended_count += 1;
                SchedulingState::Exhausted
            }
        };
        self.states.insert(key.clone(), state);
    }

    /// Records that pending work has landed the red task `key`, which may be red since an earlier run.
    pub fn record_red_task(&mut self, key: &TaskKey) {
        self.states.insert(key.clone(), SchedulingState::Red { landed_count: usize::MAX });
    }

    /// Records that a merge conflict has gone to an agent.
    pub fn record_conflict(&mut self) {
        self.selection.record_misprediction();
    }

    fn record_landing(&mut self, key: &TaskKey) -> SchedulingState {
        self.landed_count += 1;
        self.ended_count += 1;
        self.failure_streak.record_landing();
        let landing_count = self.landing_counts.entry(key.clone()).or_default();
        *landing_count += 1;
        if *landing_count < MAX_LANDINGS_PER_TASK {
            SchedulingState::Landed
        } else {
            SchedulingState::Exhausted
        }
    }

    /// Lets the task `key`, which could not land, start again at the user's request. This also ends a
    /// halt, whose cause the user may have fixed. A red task is not affected, because another task
    /// may be landing its work.
    pub fn allow_retry(&mut self, key: &TaskKey) {
        if let Some(keys) = &mut self.requested_tasks {
            keys.insert(key.clone());
        }
        let state = self.states.get(key);
        if matches!(
            state,
            Some(SchedulingState::Exhausted | SchedulingState::WaitingForCheckout { .. })
        ) {
            self.states.remove(key);
            self.end_halt();
        }
    }

    /// Ends a halt if no task is left that the user could retry, because all were ticked or removed.
    pub fn end_obsolete_halt(&mut self, plan: &Plan) {
        let has_failed =
            |task: &Task| self.states.get(&task.key) == Some(&SchedulingState::Exhausted);
        if self.is_halted() && !plan.iter_open_tasks().any(has_failed) {
            self.end_halt();
        }
    }

    /// Forgets the tasks that have landed and are not open again. The run must be idle: tasks that keep
    /// unticking each other never let it be, so only the user's unticks escape the limit on landings.
    pub fn forget_landed_tasks(&mut self, plan: &Plan) {
        let open_keys: HashSet<_> = plan.iter_open_tasks().map(|task| &task.key).collect();
        for (key, _) in self.landing_counts.extract_if(|key, _| !open_keys.contains(key)) {
            self.states.remove(&key);
        }
    }

    fn end_halt(&mut self) {
        self.has_fatal_error = false;
        self.failure_streak = FailureStreak::default();
    }

    /// Returns the identical failures that have halted the run, if any.
    pub fn get_repeated_failure(&self) -> Option<&FailureStreak> {
        self.failure_streak.has_reached_limit().then_some(&self.failure_streak)
    }

    pub fn has_repeated_failure(&self) -> bool {
        self.failure_streak.has_reached_limit()
    }

    /// Returns whether the open `task` starts again only if the user retries it or sends it a message.
    pub fn needs_retry(&self, task: &Task, peers: &PeerState) -> bool {
        matches!(
            self.get_state(task, peers),
            Some(
                SchedulingState::Exhausted
                    | SchedulingState::WaitingForCheckout { .. }
                    | SchedulingState::Skipped
            )
        )
    }

    /// Returns the number of new tasks that have landed or become pending.
    pub fn get_completed_count(&self) -> usize {
        self.completed_count
    }

    pub fn has_reached_max_tasks(&self) -> bool {
        self.config.max_tasks.is_some_and(|max_tasks| self.completed_count >= max_tasks)
    }

    /// Returns whether no task starts until the user retries one that has failed.
    pub fn is_halted(&self) -> bool {
        self.has_fatal_error || self.has_repeated_failure()
    }

    pub fn is_idle(&self) -> bool {
        self.running_count == 0
    }

    /// Returns how many more tasks may start now.
    pub fn get_free_capacity(&self) -> usize {
        self.get_remaining_start_count().min(self.count_free_jobs())
    }

    fn count_free_jobs(&self) -> usize {
        match self.config.job_count {
            // The next task starts on the commits of all running tasks.
            1 => usize::from(
                self.running_count == self.queue.len() && self.queue.len() <= self.get_max_depth(),
            ),
            job_count => job_count.saturating_sub(self.running_count),
        }
    }

    /// After a failure, speculation resumes with the next landing, because the cause may affect
    /// every task.
    fn get_max_depth(&self) -> usize {
        if self.failure_streak.tasks.is_empty() { self.speculation.get_max_depth() } else { 0 }
    }

    /// Returns how many more tasks may start in this run, if all running tasks land.
    fn get_remaining_start_count(&self) -> usize {
        match self.config.max_tasks {
            _ if self.is_halted() => 0,
            Some(max_tasks) => {
                let new_task_count = self.running_count - self.restarted_tasks.len();
                max_tasks.saturating_sub(self.completed_count + new_task_count)
            }
            None => usize::MAX,
        }
    }

    /// Sets the maximum number of running tasks, which changes as workers join and leave.
    pub fn set_capacity(&mut self, capacity: usize) {
        self.config.job_count = capacity;
    }

    /// Sets the commits of running tasks on which other tasks may start, oldest first.
    pub fn set_queue(&mut self, queue: Vec<QueuedCommit>) {
        self.queue = queue;
    }

    pub fn list_blocked_tasks(
        &self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
    ) -> Vec<BlockedTask> {
        self.scan_tasks(plan, graph, peers, usize::MAX).blocked
    }

    /// Returns whether all tasks have landed, or `max_tasks` have and none has failed.
    pub fn has_succeeded(&self, plan: &Plan) -> bool {
        let has_failed =
            |key| self.states.get(key).is_some_and(|state| *state != SchedulingState::Landed);
        let has_reached_max_tasks = self.has_reached_max_tasks();
        !self.is_halted()
            && plan.iter_open_tasks().all(|task| has_reached_max_tasks && !has_failed(&task.key))
    }

    /// Returns the indices of the manual tasks whose dependencies have landed.
    pub fn list_due_manual_tasks(
        &self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
    ) -> Vec<usize> {
        if !plan.iter_open_tasks().any(|task| task.is_manual) {
            return Vec::new();
        }
        self.scan_tasks(plan, graph, peers, usize::MAX).due_manual_tasks
    }

    /// Returns the red tasks that `plan` shows as done, and counts them as landed. They have landed
    /// in the commit of another task.
    pub fn take_landed_red_tasks(&mut self, plan: &Plan) -> Vec<TaskKey> {
        let is_done = |key: &TaskKey| plan.get_task(key).is_some_and(|task| task.is_done);
        let has_landed = |key: &TaskKey, state: &SchedulingState| {
            matches!(state, SchedulingState::Red { .. }) && is_done(key)
        };
        // A commit is on the branch before its task ends, and that task has the red tasks' results.
        let is_ending = |(key, state)| state == &SchedulingState::Running && is_done(key);
        if !self.states.iter().any(|(key, state)| has_landed(key, state))
            || self.states.iter().any(is_ending)
        {
            return Vec::new();
        }
        let landed_tasks = self.states.extract_if(|key, state| has_landed(key, state));
        let mut keys: Vec<_> = landed_tasks.map(|(key, _)| key).collect();
        keys.sort_by_key(|key| plan.get_task(key).map(|task| task.line));
        self.landed_count += keys.len();
        self.completed_count += keys.len();
        keys
    }

    /// Returns whether this run may still start a task that no runner has started.
    pub fn has_unstarted_task(&self, plan: &Plan, peers: &PeerState) -> bool {
        self.get_remaining_start_count() > 0
            && plan.iter_open_tasks().any(|task| self.is_unstarted(task, peers))
    }

    /// Returns the tasks that have not started, and that this run will start without an action of the
    /// user if all running tasks land.
    pub fn list_upcoming_tasks<'a>(
        &self,
        plan: &'a Plan,
        graph: &Graph,
        peers: &PeerState,
    ) -> Vec<&'a Task> {
        let get_state = |task: &Task| self.get_state(task, peers);
        let options =
            ScanOptions { are_manual_tasks_due: true, ..self.get_scan_options(usize::MAX) };
        let blocked = scan_readiness(plan, graph, get_state, options).blocked;
        let blocked: HashSet<_> = blocked.iter().map(|blocked| blocked.task_index).collect();
        plan.iter_open_tasks()
            .filter(|task| self.is_unstarted(task, peers) && !blocked.contains(&task.index))
            .take(self.get_remaining_start_count())
            .collect()
    }

    fn is_unstarted(&self, task: &Task, peers: &PeerState) -> bool {
        self.is_requested(&task.key) && !task.is_manual && self.get_state(task, peers).is_none()
    }

    fn get_state(&self, task: &Task, peers: &PeerState) -> Option<SchedulingState> {
        let state = peers.merge_state(&task.key, self.states.get(&task.key).copied());
        // A skipped task is about to leave the queue.
        let is_queued = state == Some(SchedulingState::Running)
            && self.queue.iter().any(|commit| commit.task == task.key)
            && !peers.skipped.contains(&task.key);
        if is_queued { Some(SchedulingState::Queued) } else { state }
    }

    fn scan_tasks(
        &self,
        plan: &Plan,
        graph: &Graph,
        peers: &PeerState,
        max_ready_count: usize,
    ) -> Readiness {
        // The state of a done task matters only while it runs, and most of a long plan is done.
        let running_done_tasks = self.list_running_done_tasks(plan, peers);
        let get_state = |task: &Task| {
            let is_relevant = !task.is_done || running_done_tasks.contains(&task.index);
            is_relevant.then(|| self.get_state(task, peers)).flatten()
        };
        scan_readiness(plan, graph, get_state, self.get_scan_options(max_ready_count))
    }

    /// Returns the indices of the ticked tasks that this or another runner is running.
    fn list_running_done_tasks(&self, plan: &Plan, peers: &PeerState) -> Vec<usize> {
        let local_keys = self.states.iter().filter(|(_, state)| state.is_running());
        let keys = local_keys.map(|(key, _)| key).chain(&peers.running);
        let tasks = keys.filter_map(|key| plan.get_task(key));
        tasks.filter(|task| task.is_done).map(|task| task.index).collect()
    }

    fn get_scan_options(&self, max_ready_count: usize) -> ScanOptions {
        ScanOptions {
            keep_going: self.config.keep_going,
            max_depth: self.get_max_depth(),
            max_ready_count,
            are_manual_tasks_due: false,
        }
    }
}
