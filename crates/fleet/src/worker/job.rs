//! Executes one job on a worker: fetches its code, runs the agent or the check, and pushes the work.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use tickoff_agent::{Agent, AgentEvent, AttemptStats};
use tickoff_core::outcome::{AgentError, AttemptResult};
use tickoff_engine::check::CheckStatus;
use tickoff_engine::executor::{
    AgentExecutor, AttemptEvent, Executor, LocalExecutor, open_message_queue,
};
use tickoff_engine::slots::{SavedWork, SetupSpec, SnapshotOutcome, TaskContext};
use tickoff_engine::transfer::{TransferCommit, TransferDirection};
use tickoff_sys::git::{Oid, format_tree_revision};
use tickoff_sys::process::{CancelSource, CancelToken};
use tickoff_util::secrets::redact;
use tickoff_util::text::truncate_middle;

use super::context::WorkerContext;
use crate::protocol::{AgentJob, Job, JobKind, SnapshotResult, WorkerResponse};
use crate::transport::Channel;

/// Longer texts are truncated for the coordinator. The worker's own log is complete.
const MAX_EVENT_TEXT_BYTES: usize = 16_000;

pub struct JobExecution<'a> {
    worker: &'a WorkerContext,
    job: &'a Job,
    channel: &'a Channel,
    context: &'a TaskContext<'a>,
    /// The last known commit of the job's ref on the remote.
    remote_commit: Cell<Option<Oid>>,
    /// The number of the first message that arrived during this job.
    first_message_number: Cell<Option<usize>>,
}

impl<'a> JobExecution<'a> {
    pub fn new(
        worker: &'a WorkerContext,
        job: &'a Job,
        channel: &'a Channel,
        context: &'a TaskContext<'a>,
    ) -> Self {
        Self {
            worker,
            job,
            channel,
            context,
            remote_commit: Cell::default(),
            first_message_number: Cell::default(),
        }
    }

    /// Returns the job's last response. `executor` is kept between the jobs of one lease.
    pub async fn run_job(&self, executor: &mut Option<LocalExecutor>) -> Result<WorkerResponse> {
        let result = self.fetch_and_run(executor).await;
        // A `Failed` response would exclude this worker, although the cancellation caused the error.
        if result.is_err() && self.context.cancel_token.is_cancelled() {
            return Ok(match self.job.kind {
                JobKind::Check(_) => WorkerResponse::CheckEnded(CheckStatus::Cancelled),
                JobKind::Agent(_) => self.end_without_agent(AttemptResult::Interrupted),
            });
        }
        result
    }

    /// Queues the user's message, which may arrive before the agent has started.
    pub fn enqueue_message(&self, number: usize, text: &str) {
        self.first_message_number.set(self.first_message_number.get().or(Some(number)));
        open_message_queue(self.context.logger).enqueue(number, text);
    }

    async fn fetch_and_run(&self, executor: &mut Option<LocalExecutor>) -> Result<WorkerResponse> {
        let &Self { worker, job, context, .. } = self;
        let common_commit = worker.latest_base.borrow().clone();
        // If the request's lease has expired, its ref is deleted, so no agent starts for it.
        let direction = TransferDirection::ToWorker;
        let fetch = worker.remote.fetch_objects(&job.reference, common_commit.as_ref(), direction);
        context
            .cancel_token
            .run_until_cancelled(fetch)
            .await
            .context("the job was cancelled")??;

        let setup = if worker.runs_setup { job.config.setup.clone() } else { SetupSpec::default() };
        match &job.kind {
            JobKind::Check(check_job) => {
                let ports = executor.as_ref().and_then(LocalExecutor::get_local_ports);
                let status = worker
                    .local_resources
                    .run_check(check_job, ports, Some(setup), context)
                    .await?;
                Ok(WorkerResponse::CheckEnded(status))
            }
            JobKind::Agent(agent_job) => {
                // A slot with unsaved work must not be overwritten.
                executor.take_if(|executor| executor.find_unsaved_work().is_some());
                let executor = match executor {
                    Some(executor) => executor,
                    None => {
                        let plan_path = job.config.plan_path.clone();
                        let local = worker.local_resources.clone();
                        let open = LocalExecutor::open(local, &agent_job.base, plan_path, context);
                        executor.insert(open.await?)
                    }
                };
                executor.lock_slot()?.set_setup_spec(setup);
                self.run_attempt(agent_job, executor).await
            }
        }
    }

    async fn run_attempt(
        &self,
        agent_job: &AgentJob,
        executor: &LocalExecutor,
    ) -> Result<WorkerResponse> {
        let &Self { worker, job, context, .. } = self;
        let agent = match worker.create_agent(agent_job) {
            Ok(agent) => agent,
            Err(error) => {
                let error = AgentError::Fatal(format!("{error:#}"));
                return Ok(self.end_without_agent(AttemptResult::Failed(error)));
            }
        };
        let permissions = agent.options.permissions;
        if permissions != agent_job.permissions && !agent_job.is_read_only {
            let warning = format!("runs with -P {permissions}, the maximum that its worker allows");
            context.logger.warn(warning);
        }
        worker.latest_base.replace(Some(agent_job.base.clone()));
        self.remote_commit.set(Some(agent_job.commit.clone()));
        let AgentJob { base, tree, unlanded_count, .. } = agent_job;
        executor.reset_slot_for_work(base, tree, *unlanded_count, context).await?;
        let acquire_permit = worker.agent_permits.acquire();
        let Some(permit) = context.cancel_token.run_until_cancelled(acquire_permit).await else {
            return Ok(self.end_without_agent(AttemptResult::Interrupted));
        };
        if agent_job.is_read_only {
            executor.lock_slot()?.assign_read_only(&agent_job.tree).await?;
            self.run_agent(agent_job, &agent, executor).await?;
            return Ok(WorkerResponse::SnapshotCollected(None));
        }

        let mut work = SavedWork::empty(job.reference.clone(), agent_job.base.clone());
        work.tree.clone_from(&agent_job.tree);
        work.progress.title.clone_from(&job.title);
        executor.lock_slot()?.assign_work(&work, job.config.plan_path.as_deref()).await?;
        let checkpoint_source = CancelSource::default();
        let run_agent = async {
            let result = self.run_agent(agent_job, &agent, executor).await;
            drop(permit);
            checkpoint_source.cancel_gracefully();
            result
        };
        let checkpoints =
            self.push_checkpoints(agent_job, executor, checkpoint_source.create_token());
        let (result, ()) = tokio::join!(run_agent, checkpoints);
        result?;
        let snapshot = self.push_snapshot(agent_job, work, executor).await?;
        Ok(WorkerResponse::SnapshotCollected(Some(snapshot)))
    }

    /// Runs the agent, and sends its events and its result to the coordinator.
    async fn run_agent(
        &self,
        agent_job: &AgentJob,
        agent: &Agent,
        executor: &LocalExecutor,
    ) -> Result<()> {
        let &Self { job, channel, context, .. } = self;
        let attempt = agent_job.attempt.clone();
        let (result, stats) =
            executor
                .run_agent(attempt, agent, &job.config.subdirectory, context, &mut |event| {
                    match event {
                        AttemptEvent::Started { slot_number, directory, log } => {
                            let directory = directory.to_owned();
                            channel.send(&WorkerResponse::AgentStarted {
                                slot_number,
                                directory,
                                log_path: log,
                            });
                        }
                        AttemptEvent::Agent(event, _) => self.forward_event(event),
                    }
                })
                .await?;
        if let Some(number) = self.first_message_number.get() {
            let count = executor.count_delivered_messages(number.saturating_sub(1), context.logger);
            channel.send(&WorkerResponse::MessagesDelivered(count));
        }
        channel.send(&WorkerResponse::AttemptEnded(result, stats));
        Ok(())
    }

    /// Sends `result` for an agent that never started, and returns the job's last response.
    fn end_without_agent(&self, result: AttemptResult) -> WorkerResponse {
        self.channel.send(&WorkerResponse::AttemptEnded(result, AttemptStats::default()));
        WorkerResponse::SnapshotCollected(None)
    }

    /// Sends `event` to the coordinator. If the channel is congested, only events that affect the
    /// budget or a usage limit are sent.
    fn forward_event(&self, event: &AgentEvent) {
        let sanitize =
            |text: &str| truncate_middle(&redact(text), MAX_EVENT_TEXT_BYTES).into_owned();
        let event = match event {
            AgentEvent::Text(text) => AgentEvent::Text(sanitize(text)),
            AgentEvent::TurnEnded(Ok(text)) => AgentEvent::TurnEnded(Ok(sanitize(text))),
            AgentEvent::ToolStarted { id, name, detail } => AgentEvent::ToolStarted {
                id: id.clone(),
                name: name.clone(),
                detail: sanitize(detail),
            },
            AgentEvent::TurnStarted(_) | AgentEvent::ContextSize(_) => event.clone(),
            AgentEvent::Usage(_) | AgentEvent::Overage { .. } | AgentEvent::TurnEnded(Err(_)) => {
                return self.channel.send(&WorkerResponse::AgentEvent(event.clone()));
            }
            _ => return,
        };
        self.channel.send_unless_congested(&WorkerResponse::AgentEvent(event));
    }

    /// Pushes the slot's files periodically until `cancel_token` is cancelled, so that another host
    /// can continue from them if this worker is lost.
    async fn push_checkpoints(
        &self,
        agent_job: &AgentJob,
        executor: &LocalExecutor,
        cancel_token: CancelToken,
    ) {
        let config = &self.job.config;
        let mut pushed_tree = agent_job.tree.clone();
        let mut push_checkpoint = async || {
            let plan_path = config.plan_path.as_deref();
            let tree = executor.lock_slot()?.capture_live_tree(&agent_job.base, plan_path).await?;
            if let Some(tree) = tree.filter(|tree| *tree != pushed_tree) {
                self.push_tree(agent_job, &tree).await?;
                pushed_tree = tree;
            }
            anyhow::Ok(())
        };
        let interval = config.checkpoint_interval;
        while cancel_token.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
            if let Err(error) = push_checkpoint().await {
                tracing::debug!(reference = self.job.reference, %error, "cannot push a checkpoint");
            }
        }
    }

    async fn push_tree(&self, agent_job: &AgentJob, tree: &Oid) -> Result<TransferCommit> {
        let WorkerContext { repo, remote, .. } = self.worker;
        let transfer =
            TransferCommit::create(&repo.objects, &agent_job.base, tree, agent_job.is_guarded)
                .await?;
        let expected = self.remote_commit.take();
        let is_pushed =
            remote.update_existing_ref(&self.job.reference, expected, &transfer.commit).await?;
        ensure!(is_pushed, "the task was reassigned to another machine");
        self.remote_commit.set(Some(transfer.commit.clone()));
        Ok(transfer)
    }

    /// Pushes the attempt's files. Work that is not pushed completely is saved under a local ref.
    async fn push_snapshot(
        &self,
        agent_job: &AgentJob,
        mut work: SavedWork,
        executor: &LocalExecutor,
    ) -> Result<SnapshotResult> {
        let mut slot = executor.lock_slot()?;
        let mut snapshot = {
            let _guard = self.worker.snapshot_lock.lock().await;
            slot.capture_snapshot(&work, self.job.config.plan_path.as_deref()).await?
        };
        let mut withheld_secrets = Vec::new();
        match &mut snapshot {
            SnapshotOutcome::Captured(captured) => {
                work.tree = match captured.has_changes {
                    true => captured.tree.clone(),
                    false => format_tree_revision(&agent_job.base),
                };
                let push_result = self.push_tree(agent_job, &work.tree).await;
                let is_complete =
                    push_result.as_ref().is_ok_and(|transfer| transfer.withheld_secrets.is_empty());
                if captured.has_changes && !is_complete {
                    work.save(&self.worker.repo).await?;
                }
                slot.remove_work_record()?;
                match push_result {
                    Ok(transfer) => {
                        captured.tree = transfer.tree;
                        withheld_secrets = transfer.withheld_secrets;
                    }
                    Err(error) => {
                        let error = format!("{error:#}");
                        return Ok(SnapshotResult::PushFailed { tree: work.tree, error });
                    }
                }
            }
            SnapshotOutcome::Deleted(_) => slot.remove_work_record()?,
            SnapshotOutcome::Uncommittable { .. } => {}
        }
        Ok(SnapshotResult::Pushed {
            snapshot,
            directory: slot.directory().to_owned(),
            withheld_secrets,
        })
    }
}
