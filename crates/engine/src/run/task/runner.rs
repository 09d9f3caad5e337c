//! Performs the actions of a task's state machine, and reports their results. It decides nothing.

use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_core::lifecycle::{
    AttemptInputs, AttemptSpec, BaseResolution, DependencyResult, HostAvailability,
    RequestingAgent, StoredSession, TaskAction, TaskEffect, TaskEvent, TaskStateMachine,
    WorkInspection,
};
use tickoff_core::outcome::TaskResult;
use tickoff_core::pending::PendingStatus;
use tickoff_core::plan::TaskKey;
use tickoff_sys::git::Oid;
use tokio::sync::MutexGuard;

use super::fork::Fork;
use super::landing::land_work;
use super::pending::PendingRecords;
use super::prompts::build_task_prompt;
use super::review::run_review;
use super::scope::TaskScope;
use super::stored_session::RestoredAttempt;
use super::user_messages::UserMessages;
use crate::check::SpeculationGuard;
use crate::executor::{AgentExecutor, HostRequirements};
use crate::journal::Stage;
use crate::run::agent_chain::AgentChain;
use crate::run::budget_tracker::BudgetTracker;
use crate::run::session::AgentSession;
use crate::workspace::TaskWork;

pub struct TaskRunner<'a> {
    scope: TaskScope<'a>,
    work: &'a mut TaskWork,
    session: AgentSession<'a>,
    messages: UserMessages<'a>,
    /// The result of the last `AcquireHost` that succeeded.
    executor: Option<Rc<dyn AgentExecutor>>,
    /// Kept until the task ends, because a repair resumes the fork.
    fork: Option<Fork>,
    /// Whether the tasks that this one started ahead of were done when its last landing ended.
    has_all_predecessors: bool,
    /// Held from `PrepareAttempt` to the end of `RunAttempt`, if a base task is still running.
    speculation_guard: Option<SpeculationGuard>,
    /// The commit with the pending work that the task starts from.
    pending_base: Option<Oid>,
    /// The session that the first attempt continues, if the task has been finished before.
    stored_session: Option<StoredSession>,
    has_run_attempt: bool,
    /// Lets approved work land without the base check, if its measurement still holds.
    baseline_bypass: Option<MutexGuard<'a, ()>>,
}

impl<'a> TaskRunner<'a> {
    pub fn new(scope: TaskScope<'a>, work: &'a mut TaskWork, chain: AgentChain) -> Self {
        Self {
            scope,
            work,
            session: AgentSession::new(&scope.plan_run.run, scope.context, chain),
            messages: UserMessages::new(scope),
            executor: None,
            fork: None,
            has_all_predecessors: false,
            speculation_guard: None,
            pending_base: None,
            stored_session: scope
                .unit
                .start
                .pending_status
                .and_then(|_| scope.plan_run.state_store.read_session(scope.get_key())),
            has_run_attempt: false,
            baseline_bypass: None,
        }
    }

    /// Runs the task to its result. Fails if an effect or an action fails, and keeps the saved work.
    pub async fn run_state_machine(mut self) -> Result<TaskResult> {
        let task = self.scope.get_key();
        let is_in_place = self.scope.plan_run.workspace.is_in_place();
        let records = PendingRecords::new(self.scope);
        self.pending_base = match records.build_base(self.work).await? {
            ControlFlow::Continue(commit) => commit,
            ControlFlow::Break(result) => return Ok(result),
        };
        let follow_up = records.read_follow_up();
        let spec = self.scope.unit.build_spec(self.work.progress(), is_in_place, follow_up);
        let mut session_machine = self.session.create_state_machine();
        if let Some(stored) = &self.stored_session {
            self.work.prefer_slot(stored.slot_number);
            session_machine.enable_stored_session();
        }
        let mut machine = TaskStateMachine::new(spec, session_machine);
        let mut event = TaskEvent::Started { blocker: self.work.get_status().blocker };
        // Only names are logged, because the values contain prompts and responses.
        loop {
            tracing::debug!(%task, event = <&str>::from(&event), "task event");
            let step = machine.handle_event(event, self.work.progress_mut());
            if !matches!(step.action, TaskAction::RunAttempt { .. }) {
                self.speculation_guard = None;
            }
            for effect in step.effects {
                tracing::debug!(%task, effect = <&str>::from(&effect), "task effect");
                self.perform_effect(effect).await?;
            }
            let state = machine.get_state_name();
            tracing::debug!(%task, state, action = <&str>::from(&step.action), "task action");
            event = match self.perform_action(step.action).await? {
                ControlFlow::Continue(event) => event,
                ControlFlow::Break(result) => {
                    self.store_session();
                    return Ok(result);
                }
            };
        }
    }

    /// Keeps the agent's session for a revision of the work.
    fn store_session(&self) {
        let plan_run = self.scope.plan_run;
        if !self.has_run_attempt || plan_run.workspace.is_in_place() {
            return;
        }
        let session = self.session.to_stored_session(&self.work.progress().content_hash);
        if let Err(error) =
            plan_run.state_store.write_session(self.scope.get_key(), session.as_ref())
        {
            tracing::debug!(%error, "a revision will start a new session");
        }
    }

    async fn perform_effect(&mut self, effect: TaskEffect) -> Result<()> {
        let TaskScope { plan_run, context, .. } = self.scope;
        match effect {
            TaskEffect::WaitForBaseline => {
                if self.scope.unit.start.pending_status == Some(PendingStatus::ReadyToLand) {
                    self.baseline_bypass = plan_run.baseline.try_bypass();
                }
                if self.baseline_bypass.is_none() {
                    plan_run.wait_before_queueing().await;
                }
            }
            TaskEffect::ReportResuming => context.logger.record_stage(Stage::Resuming),
            TaskEffect::ReportWaiting => context.logger.record_stage(Stage::Waiting),
            TaskEffect::ReportQueued => context.logger.record_stage(Stage::Queued),
            TaskEffect::Warn(message) => context.logger.warn(message),
            TaskEffect::AttachHost => {
                self.session.attach_executor(self.get_executor()?);
                // Before this, the check could have taken the slot of the stored session.
                plan_run.baseline.request_check();
            }
            TaskEffect::Session(effect) => self.session.perform_effect(effect).await,
            TaskEffect::SaveWork => self.work.save().await?,
            TaskEffect::RecordQuestion(question) => self.messages.record_question(question).await?,
        }
        Ok(())
    }

    async fn perform_action(
        &mut self,
        action: TaskAction,
    ) -> Result<ControlFlow<TaskResult, TaskEvent>> {
        let TaskScope { plan_run, unit, context } = self.scope;
        let event = match action {
            TaskAction::InspectWork => {
                let status = self.work.get_status();
                TaskEvent::WorkInspected(WorkInspection {
                    has_saved_work: status.has_work,
                    was_modified_externally: status.was_modified_externally,
                    message_count: self.messages.count_messages(),
                })
            }
            TaskAction::UpdateBase => {
                let base = self.pending_base.as_ref().or(unit.base.get_commit());
                let conflict = self.work.update_base(base, context).await?;
                TaskEvent::WorkMerged { conflict }
            }
            TaskAction::StackOn(key) => {
                TaskEvent::WorkMerged { conflict: self.work.stack_on(&key, context).await? }
            }
            TaskAction::AcquireHost(user) => self.acquire_host(user).await?,
            TaskAction::ReloadTask => {
                let plan = plan_run.workspace.read_plan().await?;
                let is_follow_up = self.work.progress().revised_commit.is_some();
                let is_open = plan
                    .get_task(self.scope.get_key())
                    .is_some_and(|task| is_follow_up || !task.is_done && task.exclusion.is_none());
                TaskEvent::TaskReloaded { is_open }
            }
            TaskAction::CheckBudget => TaskEvent::Session(self.session.check_budget().await),
            TaskAction::ReserveBudget(spec) => {
                TaskEvent::Session(self.session.reserve_budget(spec).await?)
            }
            TaskAction::PrepareAttempt => self.prepare_attempt().await?,
            TaskAction::RunAttempt { spec, message_count } => {
                self.run_attempt(spec, message_count).await?
            }
            TaskAction::CollectChanges => {
                let changes = self.work.collect_changes(context).await?;
                tracing::debug!(
                    task = %self.scope.get_key(),
                    has_changes = changes.has_changes,
                    has_ticked_own_task = changes.has_ticked_own_task,
                    loss = ?changes.loss,
                    "collected changes"
                );
                TaskEvent::ChangesCollected {
                    changes,
                    message_count: self.messages.count_messages(),
                }
            }
            TaskAction::AddDependency(name) => {
                TaskEvent::DependencyRecorded(self.add_dependency(&name).await?)
            }
            TaskAction::RequireFileOrder => {
                plan_run.state_store.require_file_order(self.scope.get_key()).await?;
                TaskEvent::DependencyRecorded(DependencyResult::Added)
            }
            TaskAction::FindDeletedTasks(keys) => self.find_deleted_tasks(keys).await?,
            TaskAction::WaitForBaseTasks => self.wait_for_base_tasks().await,
            TaskAction::ResolveBase => TaskEvent::BaseResolved(self.resolve_base().await?),
            TaskAction::ReadUserInput => TaskEvent::UserInputRead {
                is_cancelled: context.cancel_token.is_cancelled(),
                message_count: self.messages.count_messages(),
            },
            TaskAction::Land => {
                let event = land_work(self.scope, self.work, self.pending_base.as_ref()).await?;
                self.has_all_predecessors =
                    unit.are_predecessors_done(&plan_run.source.get_cached_plan());
                event
            }
            TaskAction::Review { number, kind } => {
                let executor = self.get_executor()?;
                let result =
                    run_review(self.scope, self.work, executor, &mut self.session, number, &kind)
                        .await?;
                TaskEvent::ReviewEnded(result)
            }
            TaskAction::Finish(result) => return Ok(ControlFlow::Break(result)),
        };
        Ok(ControlFlow::Continue(event))
    }

    fn get_executor(&self) -> Result<Rc<dyn AgentExecutor>> {
        self.executor.clone().context("the task has no executor")
    }

    async fn acquire_host(&mut self, requesting_agent: RequestingAgent) -> Result<TaskEvent> {
        let TaskScope { plan_run, context, .. } = self.scope;
        let budget = BudgetTracker::new(&plan_run.run);
        let chain = match requesting_agent {
            RequestingAgent::TaskAgent => &self.session.chain,
            RequestingAgent::Reviewer => &self.session.chain.derive_reviewers(&plan_run.run.config),
        };
        let requirements = HostRequirements {
            harness: &chain.primary.harness_name,
            limited_until: &|login| budget.get_limit_reset_time(chain, login),
        };
        let queued_base = self.pending_base.as_ref().or(self.scope.unit.base.get_commit());
        let executor = self.work.acquire_executor(&requirements, queued_base, context).await?;
        if let Some(executor) = executor {
            let is_new_host = !self.session.is_attached_to(&executor);
            self.executor = Some(executor);
            return Ok(TaskEvent::HostAcquired { is_new_host });
        }
        let hosts = plan_run.workspace.executor_pool().list_hosts(Some(requirements.harness));
        Ok(TaskEvent::HostUnavailable(HostAvailability {
            is_cancelled: context.cancel_token.is_cancelled(),
            is_draining: plan_run.run.control.get_state().is_draining,
            has_hosts: !hosts.is_empty(),
            exhausted_budget: budget.find_exhausted_budget(&hosts),
        }))
    }

    async fn prepare_attempt(&mut self) -> Result<TaskEvent> {
        let TaskScope { plan_run, unit, context } = self.scope;
        if let Some(workspace) = plan_run.workspace.as_git()
            && !unit.base.has_ended()
        {
            self.speculation_guard = workspace.start_speculation(context).await;
        }
        self.work.prepare_attempt(context).await?;
        let current_plan = plan_run.source.get_cached_plan();
        let (plan, task) = unit.find_current_task(&current_plan);
        let mut overrides = plan_run.state_store.read_overrides();
        Ok(TaskEvent::AttemptPrepared(AttemptInputs {
            agents: self.session.evaluate_agents(),
            is_cancelled: context.cancel_token.is_cancelled(),
            content_hash: plan.compute_content_hash(task),
            messages: overrides.messages.remove(&task.key).unwrap_or_default(),
            has_all_predecessors: self.has_all_predecessors,
            questions: overrides.questions.remove(&task.key).unwrap_or_default(),
        }))
    }

    async fn run_attempt(
        &mut self,
        mut spec: AttemptSpec,
        message_count: usize,
    ) -> Result<TaskEvent> {
        let executor = self.get_executor()?;
        let plan_run = self.scope.plan_run;
        let mut prompt = build_task_prompt(self.scope, self.work, &spec.prompt);
        self.has_run_attempt = true;
        let is_restored = self.stored_session.take().is_some_and(|stored| {
            let progress = self.work.progress();
            RestoredAttempt { scope: self.scope, progress, executor: &*executor, message_count }
                .try_continue(stored, &mut self.session, &mut spec, &mut prompt)
        });
        let fork = if spec.may_fork && !is_restored {
            let agent = self.session.chain.get_agent(spec.agent_index);
            Fork::try_start(plan_run, self.work, &*executor, agent, &mut prompt).await
        } else {
            None
        };
        let mut report = tokio::select! {
            report = self.session.run_attempt(spec, prompt) => report?,
            never = self.messages.forward_messages(&*executor, message_count) => match never {},
        };
        report.is_fork |= is_restored;
        if let Some(fork) = fork {
            self.fork.insert(fork).record_result(plan_run, &report);
        }
        let delivered_message_count =
            executor.count_delivered_messages(message_count, self.scope.context.logger);
        Ok(TaskEvent::AttemptEnded { report, delivered_message_count })
    }

    async fn wait_for_base_tasks(&mut self) -> TaskEvent {
        let TaskScope { plan_run, unit, .. } = self.scope;
        if let Some(workspace) = plan_run.workspace.as_git()
            && !unit.base.is_ended_or_queued(&workspace.queue().list_tasks())
        {
            self.wait_without_permit(unit.base.wait_until_queued(workspace.queue())).await;
        }
        TaskEvent::BaseTasksQueued { abandoned_tasks: unit.base.list_abandoned_tasks() }
    }

    async fn resolve_base(&mut self) -> Result<BaseResolution> {
        let TaskScope { unit, context, .. } = self.scope;
        if !unit.base.has_ended() {
            self.wait_without_permit(unit.base.wait_until_ended()).await;
        }
        Ok(BaseResolution {
            has_landed: self.work.has_base_landed().await?,
            abandoned_tasks: unit.base.list_abandoned_tasks(),
            is_cancelled: context.cancel_token.is_cancelled(),
            message_count: self.messages.count_messages(),
        })
    }

    /// Waits for `base_event` or a cancellation. A base task may need this task's permit or its
    /// repair turn.
    async fn wait_without_permit(&mut self, base_event: impl Future<Output = ()>) {
        let context = self.scope.context;
        self.work.release_permit_and_turn();
        context.logger.record_stage(Stage::WaitingForBase);
        context.cancel_token.run_until_cancelled(base_event).await;
    }

    async fn add_dependency(&self, name: &str) -> Result<DependencyResult> {
        let plan_run = self.scope.plan_run;
        let plan = plan_run.workspace.read_plan().await?;
        let Some(dependency) = plan.find_task(name) else {
            return Ok(DependencyResult::UnknownTask);
        };
        let key = self.scope.get_key();
        let is_added = plan_run.state_store.add_dependency(&plan, key, &dependency.key).await?;
        Ok(if is_added { DependencyResult::Added } else { DependencyResult::Refused })
    }

    async fn find_deleted_tasks(&self, mut keys: Vec<TaskKey>) -> Result<TaskEvent> {
        let plan = self.scope.plan_run.workspace.read_plan().await?;
        keys.retain(|key| plan.get_task(key).is_none());
        Ok(TaskEvent::DeletedTasksFound(keys))
    }
}
