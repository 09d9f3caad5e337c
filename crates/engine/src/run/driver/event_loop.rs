//! Feeds events to the dispatcher, and performs its actions.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::outcome::TaskResult;
use tickoff_core::pending::{PendingGraph, PendingInputs};
use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::{QueuedCommit, TaskStart};
use tickoff_sys::process::CancelSource;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::background_jobs::{BackgroundJobs, unwrap_join_result};
use super::background_push::{PublishScope, publish_on_request};
use super::change_detector::{ChangeDetector, get_poll_interval};
use super::dispatcher::Dispatcher;
use super::events::{NextStep, PlanVersion, RunAction, RunEvent, RunSnapshot, WakeConditions};
use super::plan_tracker::PlanTracker;
use super::primer::ForkDemand;
use super::shutdown::finish_run;
use crate::coordination::UserOverrides;
use crate::executor::HostRequirements;
use crate::journal::{AgentRole, ControlRequest, Event};
use crate::run::agent_chain::AgentChain;
use crate::run::budget_tracker::BudgetTracker;
use crate::run::config::CheckAt;
use crate::run::context::RunContext;
use crate::run::plan_run::PlanRun;
use crate::run::planning::{GraphInference, InferenceResult, StoredGraph};
use crate::run::pull_requests::PullRequestSynchronizer;
use crate::run::task::{SpeculativeBase, WorkUnit, run_task};

/// How long a run with `--wait` waits before it repeats a scheduling pass that has failed.
const PASS_RETRY_DELAY: Duration = Duration::from_secs(10);

/// Runs tasks until none can start, or with `--wait` until the run is stopped, and returns the exit code.
/// Calls `publish` at the end, unless the run was cancelled or its final check failed, and with `--wait`
/// also as work lands.
pub async fn run_plan(
    plan_run: PlanRun,
    publish: impl AsyncFn(&RunContext, PublishScope) -> Result<()>,
) -> u8 {
    let plan_run = Rc::new(plan_run);
    let run = &plan_run.run;
    let ticket_synchronizer = plan_run.get_ticket_synchronizer();
    // Replies that were posted between runs belong in the first prompts.
    ticket_synchronizer.deliver_replies().await;
    if let Some(synchronizer) = PullRequestSynchronizer::new(&plan_run) {
        synchronizer.start().await;
    }
    let (request_sender, requests) = mpsc::unbounded_channel();
    let event_loop = EventLoop::new(plan_run.clone(), requests);
    // Sending fails only after the loop has ended, when no request can have an effect.
    let forward_request = |request| _ = request_sender.send(request);
    let work = run.with_request_listener(event_loop.run(publish), forward_request);
    let pool = plan_run.workspace.executor_pool();
    let harness = &run.config.agent.harness_name;
    tokio::select! {
        biased;
        never = pool.monitor_fleet(&run.journal, &run.cancel_token, harness) => match never {},
        never = plan_run.proof_queue.run_jobs(run, &plan_run.workspace) => match never {},
        never = Box::pin(ticket_synchronizer.run_in_background()) => match never {},
        never = PullRequestSynchronizer::run_in_background(&plan_run) => match never {},
        exit_code = work => exit_code,
    }
}

struct EventLoop {
    plan_run: Rc<PlanRun>,
    dispatcher: Dispatcher,
    plan_tracker: PlanTracker,
    requests: mpsc::UnboundedReceiver<ControlRequest>,
    /// The running tasks and the planner. Each returns the event that reports its end.
    jobs: JoinSet<RunEvent>,
    running_tasks: HashMap<TaskKey, RunningTask>,
    /// Reports the commits that were enqueued after the last pass. A run in place has no queue.
    queue_changes: Option<watch::Receiver<()>>,
    background_jobs: BackgroundJobs,
    /// Requests a publication during the run. `None` if the branch is published only at the end.
    publish_sender: Option<watch::Sender<()>>,
}

struct RunningTask {
    cancel_source: Rc<CancelSource>,
    /// Tells the tasks that have started on this task's commit whether it has landed.
    landing_sender: watch::Sender<Option<bool>>,
}

impl EventLoop {
    fn new(plan_run: Rc<PlanRun>, requests: mpsc::UnboundedReceiver<ControlRequest>) -> Self {
        let plan_tracker = PlanTracker::new(plan_run.clone());
        let plan_name = plan_run.source.name().to_owned();
        let config = &plan_run.run.config;
        let publishes_early = config.waits_for_work && config.check_at == CheckAt::Each;
        Self {
            dispatcher: Dispatcher::new(plan_name, config.scheduler, plan_tracker.version.clone())
                .with_waiting(config.waits_for_work)
                .with_requested_tasks(config.requested_tasks.as_deref()),
            publish_sender: publishes_early.then(watch::Sender::default),
            plan_tracker,
            requests,
            jobs: JoinSet::new(),
            running_tasks: HashMap::new(),
            queue_changes: plan_run.workspace.as_git().map(|git| git.queue().subscribe()),
            background_jobs: BackgroundJobs::new(plan_run.clone()),
            plan_run,
        }
    }

    async fn run(mut self, publish: impl AsyncFn(&RunContext, PublishScope) -> Result<()>) -> u8 {
        let plan_run = self.plan_run.clone();
        let publish_requests = self.publish_sender.as_ref().map(watch::Sender::subscribe);
        let publish_early = async {
            if let Some(requests) = publish_requests {
                publish_on_request(&plan_run, requests, &publish).await;
            }
        };
        tokio::join!(self.schedule_until_finished(), publish_early);
        tokio::join!(self.background_jobs.cancel_and_join(), self.jobs.join_all());
        // This unlocks the primed session's slot, so that it can be removed.
        self.plan_run.priming.borrow_mut().discard_session(Timestamp::now());
        self.plan_tracker.write_index();
        let plan = &self.plan_tracker.version.plan;
        let publish_branch = async |run: &RunContext| publish(run, PublishScope::Branch).await;
        finish_run(&self.plan_run, plan, self.dispatcher.build_summary(), publish_branch).await
    }

    async fn schedule_until_finished(&mut self) {
        loop {
            let change_detector = ChangeDetector::new(&self.plan_run);
            if let Err(error) = self.run_scheduling_pass().await {
                let run = &self.plan_run.run;
                if run.cancel_token.is_cancelled()
                    || run.control.get_state().is_draining
                    || self.plan_run.find_exhausted_budget().is_some()
                {
                    self.dispatch_event(RunEvent::StopRequested);
                }
                self.dispatch_event(RunEvent::SchedulingFailed(format!("{error:#}")));
            }
            self.background_jobs.update_primer(&self.dispatcher, &self.plan_tracker.version.plan);
            let next_step = self.dispatcher.get_next_step();
            tracing::debug!(?next_step, "scheduling pass ended");
            match next_step {
                NextStep::Wait(conditions) => {
                    self.wait_for_next_pass(&conditions, &change_detector).await
                }
                // A request has arrived while the plan was being read.
                NextStep::Finish if !self.requests.is_empty() => self.dispatch_pending_events(),
                NextStep::Finish => break,
            }
        }
        self.requests.close();
        if let Err(error) = self.plan_run.run.registry.end_scheduling() {
            tracing::debug!(%error, "a late request waits for the next run");
        }
        self.publish_sender = None;
    }

    /// Reads the state and dispatches it. The claim lock is held from reading the peers until the
    /// claim is written, so a task that a peer has released is seen with its tick.
    async fn run_scheduling_pass(&mut self) -> Result<()> {
        let plan_run = self.plan_run.clone();
        let PlanRun { run, workspace, state_store, .. } = &*plan_run;
        let _claim_lock = run.registry.acquire_claim_lock().await?;
        // Results are dispatched before the plan is read, so that the plan has their ticks.
        self.dispatch_pending_events();
        for _ in 0..workspace.as_git().map_or(0, |git| git.take_conflict_count()) {
            self.dispatch_event(RunEvent::ConflictFound);
        }
        let mut peers = run.registry.read_peer_state();
        let UserOverrides { skipped_tasks, messages, .. } = state_store.read_overrides();
        let pending_state = state_store.read_pending();
        let is_parallel = measure_capacity(&plan_run) > 1 || peers.has_live_runners;
        self.plan_tracker.refresh_plan(is_parallel).await?;
        let PlanVersion { plan, graph, .. } = &self.plan_tracker.version;
        let inputs =
            PendingInputs { plan, graph, skipped_tasks: &skipped_tasks, messages: &messages };
        peers.pending = PendingGraph::new(pending_state, &inputs);
        peers.skipped = skipped_tasks;
        let mut queue = self.read_queue().await?;
        // A task starts either on queued commits or on pending ones.
        if !peers.pending.is_empty() {
            queue.clear();
        }
        let control = run.control.get_state();
        workspace.executor_pool().set_draining(control.is_draining);
        self.dispatch_event(RunEvent::StateRead(Box::new(RunSnapshot {
            version: self.plan_tracker.version.clone(),
            peers,
            queue,
            is_speculative: plan_run.get_speculative_workspace().is_some(),
            capacity: measure_capacity(&plan_run),
            is_parallel,
            is_paused: control.is_paused,
            is_draining: control.is_draining,
            is_cancelled: run.cancel_token.is_cancelled(),
            exhausted_budget: plan_run.find_exhausted_budget(),
            now: Timestamp::now(),
        })));
        Ok(())
    }

    async fn read_queue(&mut self) -> Result<Vec<QueuedCommit>> {
        if let Some(queue_changes) = &mut self.queue_changes {
            queue_changes.mark_unchanged();
        }
        match self.plan_run.get_speculative_workspace() {
            Some(workspace) => workspace.list_queued_commits().await,
            None => Ok(Vec::new()),
        }
    }

    /// Returns when another scheduling pass is needed. `change_detector` is from before the last one.
    async fn wait_for_next_pass(
        &mut self,
        conditions: &WakeConditions,
        change_detector: &ChangeDetector,
    ) {
        let plan_run = self.plan_run.clone();
        let run = &plan_run.run;
        let retry_time = Instant::now() + PASS_RETRY_DELAY;
        let mut pool_changes = plan_run.workspace.executor_pool().subscribe();
        let poll_interval = get_poll_interval(&plan_run);
        let mut poll_timer =
            tokio::time::interval_at(Instant::now() + poll_interval, poll_interval);
        poll_timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while conditions.on_capacity_above.is_none_or(|limit| measure_capacity(&plan_run) <= limit)
        {
            tokio::select! {
                biased;
                Some(event) = self.jobs.join_next() => return self.dispatch_event(unwrap_join_result(event)),
                Some(request) = self.requests.recv() => return self.dispatch_request(request),
                () = run.registry.wait_for_peer_change(), if conditions.on_peer_change => return,
                () = wait_for_change(&mut self.queue_changes), if conditions.on_queued_commit => return,
                _ = run.cancel_token.cancelled(), if conditions.on_cancellation => return,
                _ = poll_timer.tick() => self.plan_tracker.write_index_if_due(),
                _ = pool_changes.changed() => {}
            }
            let is_past_deadline =
                run.config.budget.until.is_some_and(|until| until <= Timestamp::now());
            if change_detector.has_plan_changed(&plan_run)
                || conditions.on_peer_change && change_detector.has_registry_changed(&plan_run)
                || conditions.is_waiting_for_work
                    && (is_past_deadline || change_detector.may_plan_have_changed(&plan_run))
                || conditions.retries_pass && retry_time <= Instant::now()
            {
                return;
            }
        }
        // A task releases its permit just before it enqueues its commit. Its dependants may be more
        // urgent than the tasks that are ready now.
        if conditions.on_queued_commit
            && let Some(workspace) = plan_run.workspace.as_git()
        {
            workspace.queue().wait_for_pending_commits().await;
        }
    }

    /// Dispatches results before requests, so that a retry applies to a task that has just ended.
    fn dispatch_pending_events(&mut self) {
        while let Some(event) = self.jobs.try_join_next() {
            self.dispatch_event(unwrap_join_result(event));
        }
        self.background_jobs.remove_ended_jobs();
        while let Ok(request) = self.requests.try_recv() {
            self.dispatch_request(request);
        }
    }

    fn dispatch_request(&mut self, request: ControlRequest) {
        match request {
            ControlRequest::Skip { task, .. } => self.dispatch_event(RunEvent::SkipRequested(task)),
            ControlRequest::Approve { task, .. }
            | ControlRequest::Say { task, .. }
            | ControlRequest::Retry { task: Some(task), ends_waits: false, .. } => {
                self.dispatch_event(RunEvent::RetryRequested(task));
            }
            // Other requests change the control state, which is part of the next snapshot.
            _ => {}
        }
    }

    fn dispatch_event(&mut self, event: RunEvent) {
        for action in self.dispatcher.handle_event(event) {
            self.perform_action(action);
        }
    }

    fn perform_action(&mut self, action: RunAction) {
        let run = &self.plan_run.run;
        match action {
            RunAction::ClaimTasks(starts) => self.claim_tasks(starts),
            RunAction::StartTask { start, number } => self.start_task(start, number),
            RunAction::CancelTask(task) => {
                if let Some(running_task) = self.running_tasks.get(&task) {
                    tracing::debug!(%task, "cancelling a task");
                    running_task.cancel_source.cancel_gracefully();
                }
            }
            RunAction::ReleaseClaim { task, result } => {
                if let Some(running_task) = self.running_tasks.remove(&task) {
                    let has_landed = matches!(result, TaskResult::Landed { .. });
                    running_task.landing_sender.send_replace(Some(has_landed));
                }
                let completed_count = self.dispatcher.get_completed_count();
                if let Err(error) = run.registry.release_plan_task(&task, &result, completed_count)
                {
                    tracing::debug!(%task, %error, "the claim remains until this runner exits");
                }
                if let Some(pull_requests) = &self.plan_run.pull_requests {
                    pull_requests.handle_task_result(&task, &result);
                }
                if matches!(result, TaskResult::Landed { .. }) {
                    self.request_publication();
                    self.background_jobs.run_maintenance(&task);
                }
            }
            RunAction::ClearAbandonedTask(task) => {
                if let Err(error) = run.registry.clear_abandoned_task(&task) {
                    tracing::debug!(%task, %error, "only this runner can retry the task");
                }
            }
            RunAction::InferGraph(task_indices) => self.start_inference(task_indices),
            RunAction::CheckBase => self.background_jobs.start_base_check(),
            RunAction::WarmUpSlots { slot_count } => self.background_jobs.start_warm_up(slot_count),
            RunAction::BeginWait(text) => {
                // A command that the user gives in reply needs the current tasks.
                self.plan_tracker.write_index();
                self.plan_run.run.journal.record(Event::WaitingForWork { text });
                self.plan_run.proof_queue.set_idle(true);
                // This covers a revert, and the work of an earlier run.
                self.request_publication();
            }
            RunAction::RecordEvent(event) => run.journal.record(*event),
            RunAction::Warn(warning) => run.journal.warn(warning),
        }
    }

    fn request_publication(&self) {
        if let Some(sender) = &self.publish_sender {
            sender.send_replace(());
        }
    }

    fn claim_tasks(&mut self, starts: Vec<TaskStart>) {
        let tasks = &self.plan_tracker.version.plan.tasks;
        let keys = starts.iter().map(|start| tasks[start.task_index].key.clone()).collect();
        let event = match self.plan_run.run.registry.claim_tasks(keys) {
            Ok(()) => RunEvent::TasksClaimed(starts),
            Err(error) => RunEvent::SchedulingFailed(format!("{error:#}")),
        };
        self.dispatch_event(event);
    }

    fn start_task(&mut self, start: TaskStart, number: usize) {
        let PlanVersion { plan, graph, .. } = &self.plan_tracker.version;
        let task = plan.tasks[start.task_index].key.clone();
        self.background_jobs.record_task_start(&task, number);
        self.plan_run.proof_queue.set_idle(false);
        tracing::debug!(%task, number, ?start, "starting a task");
        let observe_commit = |commit: &QueuedCommit| {
            let running_task = self.running_tasks.get(&commit.task)?;
            Some((commit.clone(), running_task.landing_sender.subscribe()))
        };
        let base =
            SpeculativeBase::new(start.base_commits.iter().filter_map(observe_commit).collect());
        let unit = WorkUnit::new(plan, graph, start, base, number);
        let plan_run = self.plan_run.clone();
        let cancel_source = plan_run.run.cancel_source.create_child();
        let cancel_token = cancel_source.create_token();
        let landing_sender = watch::Sender::new(None);
        self.running_tasks.insert(task, RunningTask { cancel_source, landing_sender });
        self.jobs.spawn_local(async move {
            RunEvent::TaskEnded(run_task(&plan_run, &unit, &cancel_token).await)
        });
    }

    fn start_inference(&mut self, task_indices: Vec<usize>) {
        let plan_run = self.plan_run.clone();
        let plan = self.plan_tracker.version.plan.clone();
        let cancel_token = self.background_jobs.create_cancel_token();
        let demand = ForkDemand { plan_run: &plan_run, dispatcher: &self.dispatcher };
        let permit = demand.request_permit(&plan);
        self.jobs.spawn_local(async move {
            let PlanRun { run, workspace, state_store, .. } = &*plan_run;
            let infer = async {
                let inference = GraphInference {
                    run,
                    plan: &plan,
                    state_store,
                    reader: &workspace.create_reader()?,
                    cancel_token: &cancel_token,
                    stored_graph: StoredGraph::Reuse,
                };
                inference.infer_batch(&task_indices, permit).await
            };
            RunEvent::InferenceEnded(infer.await.unwrap_or_else(|error| {
                run.journal
                    .warn(format!("dependency inference failed; using file order: {error:#}"));
                InferenceResult::Failed
            }))
        });
    }
}

/// Returns how many tasks may run on the hosts that are available now.
fn measure_capacity(plan_run: &PlanRun) -> usize {
    let run = &plan_run.run;
    let chain = AgentChain::new(&run.config, AgentRole::Implementer);
    let requirements = HostRequirements {
        harness: &chain.primary.harness_name,
        limited_until: &|login| BudgetTracker::new(run).get_limit_reset_time(&chain, login),
    };
    plan_run.workspace.executor_pool().get_capacity(&requirements)
}

/// Returns only if there is a `receiver`, and it has been notified.
async fn wait_for_change(receiver: &mut Option<watch::Receiver<()>>) {
    if let Some(receiver) = receiver
        && receiver.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
