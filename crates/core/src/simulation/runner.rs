//! One simulated runner. It performs the actions of a task that involve its other tasks: those that
//! need a permit, the merge queue or a base task.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use proptest::prelude::RngExt as _;

use super::environment::{Environment, SavedTask, SimulatedTask};
use super::merge_queue::{Branch, SimulatedQueue};
use crate::lifecycle::{BaseResolution, HostAvailability, TaskAction, TaskEvent, TaskSpec};
use crate::outcome::{Evidence, LandingResult};
use crate::plan::{Plan, TaskKey};
use crate::scheduler::{
    HostCapacity, QueuedCommit, Scheduler, SchedulerConfig, TaskStart, get_total_capacity,
};

/// `None` while one run of a task continues, and then whether it has landed.
type SharedResult = Rc<Cell<Option<bool>>>;

#[derive(Clone, Copy, PartialEq)]
enum PermitState {
    None,
    Active,
    Landing,
}

pub struct RunningTask {
    pub task: SimulatedTask,
    pub key: TaskKey,
    pub result: SharedResult,
    base_commits: Vec<(QueuedCommit, SharedResult)>,
    permit: PermitState,
    /// The task's last commit, and the result that its verification has if its parent lands.
    submission: Option<(QueuedCommit, LandingResult)>,
}

/// What the runners share, and what one step has done to it.
pub struct StepContext<'a> {
    pub environment: &'a mut Environment,
    pub branch: &'a mut Branch,
    /// Whether another runner holds the queue's lock.
    pub is_queue_locked: bool,
    pub landed_tasks: Vec<TaskKey>,
    pub has_enqueued: bool,
}

pub struct SimulatedRunner {
    pub scheduler: Scheduler,
    pub queue: SimulatedQueue,
    pub tasks: Vec<RunningTask>,
    /// The tasks that this runner has published as failed, which its peers do not start.
    pub failed: HashSet<TaskKey>,
    job_count: usize,
}

impl SimulatedRunner {
    pub fn new(config: SchedulerConfig, queue: SimulatedQueue) -> Self {
        Self {
            scheduler: Scheduler::new(config),
            queue,
            tasks: Vec::new(),
            failed: HashSet::new(),
            job_count: config.job_count,
        }
    }

    pub fn get_capacity(&self) -> usize {
        let host = HostCapacity { job_count: self.job_count, ..HostCapacity::default() };
        get_total_capacity(&[host], self.count_permits(PermitState::Landing))
    }

    pub fn start_task(&mut self, plan: &Plan, start: &TaskStart, saved: SavedTask) {
        let observe_commit = |commit: &QueuedCommit| {
            let base_task = self.tasks.iter().find(|task| task.key == commit.task).unwrap();
            (commit.clone(), base_task.result.clone())
        };
        let base_commits = start.base_commits.iter().map(observe_commit).collect();
        let done_tasks = plan.tasks.iter().filter(|task| task.is_done);
        let spec = TaskSpec {
            base_tasks: start.list_base_tasks(plan),
            landed_tasks: done_tasks.map(|task| task.key.clone()).collect(),
            ..TaskSpec::default()
        };
        self.tasks.push(RunningTask {
            task: SimulatedTask::new(start, spec, saved),
            key: plan.tasks[start.task_index].key.clone(),
            result: SharedResult::default(),
            base_commits,
            permit: PermitState::None,
            submission: None,
        });
    }

    /// Performs the pending action of the task at `position`, unless that has to wait.
    pub fn advance_task(&mut self, position: usize, context: &mut StepContext) {
        let has_free_permit = self.tasks[position].permit == PermitState::Active
            || self.count_permits(PermitState::Active) < self.job_count;
        let are_checks_running =
            context.environment.has_slow_checks && self.tasks.iter().any(RunningTask::is_working);
        let running = &mut self.tasks[position];
        let event = match running.task.pending_action {
            Some(TaskAction::AcquireHost(_)) => {
                Some(running.acquire_host(has_free_permit, context.environment))
            }
            Some(TaskAction::UpdateBase) => Some(running.update_base(context.branch)),
            Some(TaskAction::WaitForBaseTasks) => running.poll_base_tasks(&self.queue),
            Some(TaskAction::ResolveBase) => running.poll_base(context.branch),
            Some(TaskAction::Land) if are_checks_running && running.submission.is_some() => None,
            Some(TaskAction::Land) => running.poll_landing(&mut self.queue, context),
            _ => Some(context.environment.perform_pending_action(&mut running.task)),
        };
        if let Some(event) = event {
            context.environment.send_event(event, &mut running.task);
        }
        context.environment.send_message_randomly(&mut running.task);
    }

    fn count_permits(&self, state: PermitState) -> usize {
        self.tasks.iter().filter(|task| task.permit == state).count()
    }
}

impl RunningTask {
    /// Returns false if the task waits for the merge queue or for a base task.
    fn is_working(&self) -> bool {
        !matches!(
            self.task.pending_action,
            Some(TaskAction::Land | TaskAction::WaitForBaseTasks | TaskAction::ResolveBase)
        )
    }

    fn acquire_host(&mut self, has_free_permit: bool, environment: &mut Environment) -> TaskEvent {
        let is_cancelled = self.task.is_cancelled;
        if has_free_permit && !is_cancelled && environment.rng.random_bool(0.95) {
            self.permit = PermitState::Active;
            return TaskEvent::HostAcquired { is_new_host: environment.rng.random_bool(0.1) };
        }
        self.permit = PermitState::None;
        TaskEvent::HostUnavailable(HostAvailability {
            is_cancelled,
            is_draining: false,
            has_hosts: true,
            exhausted_budget: None,
        })
    }

    fn release_permit(&mut self) {
        if self.permit == PermitState::Active {
            self.permit = PermitState::Landing;
        }
    }

    fn update_base(&mut self, branch: &Branch) -> TaskEvent {
        let queued_base = self.base_commits.last().filter(|_| !self.has_base_ended());
        self.task.rebase_work(queued_base.map(|(queued, _)| queued.commit.clone()), branch);
        TaskEvent::WorkMerged { conflict: None }
    }

    fn poll_base_tasks(&mut self, queue: &SimulatedQueue) -> Option<TaskEvent> {
        self.release_permit();
        (self.task.is_cancelled || self.can_follow(queue))
            .then(|| TaskEvent::BaseTasksQueued { abandoned_tasks: self.list_abandoned_tasks() })
    }

    fn poll_base(&mut self, branch: &Branch) -> Option<TaskEvent> {
        self.release_permit();
        let resolution = BaseResolution {
            has_landed: self.task.has_base_landed(branch),
            abandoned_tasks: self.list_abandoned_tasks(),
            is_cancelled: self.task.is_cancelled,
            message_count: self.task.count_messages(),
        };
        (self.task.is_cancelled || self.has_base_ended())
            .then_some(TaskEvent::BaseResolved(resolution))
    }

    fn poll_landing(
        &mut self,
        queue: &mut SimulatedQueue,
        context: &mut StepContext,
    ) -> Option<TaskEvent> {
        self.release_permit();
        let result = match self.submission.take() {
            Some((queued, _)) if context.branch.contains(&queued.commit) => LandingResult::Landed {
                commit: Some(queued.commit),
                evidence: Evidence::from_check(true),
                has_passed_project_checks: true,
            },
            submission if self.task.is_cancelled || self.task.has_undelivered_message() => {
                if let Some((queued, _)) = submission {
                    queue.remove_commit(&queued.commit);
                }
                if !self.task.is_cancelled {
                    return Some(TaskEvent::LandingCancelledByMessage);
                }
                LandingResult::INTERRUPTED
            }
            Some((queued, result)) => self.poll_submission(queued, result, queue, context)?,
            None if context.is_queue_locked => return None,
            None if !self.can_follow(queue) => LandingResult::AwaitsBaseTask,
            None => {
                let result = context.environment.generate_landing_result(&self.task);
                let queued = queue.enqueue_commit(&self.key, &result, context.branch);
                self.submission = Some((queued, result));
                context.has_enqueued = true;
                return None;
            }
        };
        Some(TaskEvent::LandingEnded { result, message_count: self.task.count_messages() })
    }

    /// Returns `result` once `queued` has failed on a parent that has landed. If the parent will not
    /// land, the submission is discarded.
    fn poll_submission(
        &mut self,
        queued: QueuedCommit,
        result: LandingResult,
        queue: &mut SimulatedQueue,
        context: &mut StepContext,
    ) -> Option<LandingResult> {
        let is_rejected = queue.is_rejected(&queued.commit);
        if is_rejected && context.branch.contains(&queued.parent) {
            if result.is_on_landed_base() {
                self.task.record_landed_base();
            }
            return Some(result);
        }
        if queue.has_commit(&queued.commit) {
            context.landed_tasks = queue.advance_commit(&queued.commit, context.branch);
            self.submission = Some((queued, result));
        } else if is_rejected && queue.has_commit(&queued.parent) {
            self.submission = Some((queued, result));
        }
        None
    }

    fn can_follow(&self, queue: &SimulatedQueue) -> bool {
        let mut commits = self.base_commits.iter();
        commits.all(|(queued, result)| result.get().is_some() || queue.has_task(&queued.task))
    }

    fn has_base_ended(&self) -> bool {
        self.base_commits.iter().all(|(_, result)| result.get().is_some())
    }

    fn list_abandoned_tasks(&self) -> Vec<TaskKey> {
        let commits = self.base_commits.iter().filter(|(_, result)| result.get() == Some(false));
        commits.map(|(queued, _)| queued.task.clone()).collect()
    }
}
