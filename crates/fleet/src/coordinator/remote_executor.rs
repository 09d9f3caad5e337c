//! Runs one task's agents and checks on a worker, and transfers the code in both directions.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tickoff_agent::{Agent, AgentEvent, Attempt, AttemptStats};
use tickoff_core::outcome::{AttemptResult, Rejection};
use tickoff_core::testing::CheckRun;
use tickoff_engine::check::{CheckJob, CheckStatus};
use tickoff_engine::executor::{
    AgentExecutor, AttemptEvent, AttemptEventHandler, CheckExecution, CollectedWork, Executor,
    Host, MergeConflict, UncommittedWork,
};
use tickoff_engine::journal::TaskLogger;
use tickoff_engine::slots::{SavedWork, SnapshotOutcome, TaskContext};
use tickoff_engine::transfer::{TransferCommit, TransferDirection, TransferRef, TransferRefStore};
use tickoff_sys::git::Oid;
use tickoff_util::diagnostic::format_with_hint;

use super::lease::{Lease, WorkerLost};
use crate::protocol::{
    AgentJob, Job, JobConfig, JobKind, SnapshotResult, WorkerRequest, WorkerResponse,
};

type SnapshotResponse = Result<Option<SnapshotResult>, WorkerLost>;

pub struct RemoteExecutor {
    host: Host,
    lease: Lease,
    job_config: JobConfig,
    transfers: Rc<TransferRefStore>,
    checkout: RefCell<Option<RemoteCheckout>>,
    /// The ref of the task's work, while it holds nothing that the local repository lacks. It
    /// becomes obsolete when the work is saved.
    work_transfer: Cell<Option<TransferRef>>,
    /// The ref for a check or a read-only agent. It becomes obsolete at the next such job.
    read_only_transfer: Cell<Option<TransferRef>>,
    /// The last attempt's snapshot, if `run_agent` has already received it.
    buffered_snapshot: Cell<Option<SnapshotResponse>>,
    /// The number of the last message that an agent has received.
    delivered_message_count: Cell<usize>,
}

/// The code that was pushed for the next attempt.
#[derive(Clone)]
struct RemoteCheckout {
    reference: String,
    commit: Oid,
    base: Oid,
    tree: Oid,
    unlanded_count: usize,
    is_guarded: bool,
}

impl RemoteExecutor {
    pub fn new(lease: Lease, job_config: JobConfig, transfers: Rc<TransferRefStore>) -> Self {
        Self {
            host: Host::Worker(lease.worker.clone()),
            lease,
            job_config,
            transfers,
            checkout: RefCell::default(),
            work_transfer: Cell::default(),
            read_only_transfer: Cell::default(),
            buffered_snapshot: Cell::default(),
            delivered_message_count: Cell::default(),
        }
    }

    /// Pushes `tree` on `base` for the next attempt, which adds to `work` if there is any.
    async fn push_checkout(
        &self,
        base: &Oid,
        tree: &Oid,
        work: Option<SavedWork>,
        is_guarded: bool,
        context: &TaskContext<'_>,
    ) -> Result<TransferRef> {
        let TransferCommit { commit, tree, withheld_secrets } =
            TransferCommit::create(&self.transfers.repo.objects, base, tree, is_guarded).await?;
        for secret in withheld_secrets {
            context.logger.warn(secret);
        }
        let unlanded_count = work.as_ref().map_or(0, |work| work.progress.base_tasks.len());
        let clone_id = self.lease.worker.clone_id.clone();
        let push = self.transfers.push_commit(commit.clone(), Some(clone_id), work);
        let transfer = context.run_critical_section(push).await?;
        let reference = transfer.reference.clone();
        let checkout = RemoteCheckout {
            reference,
            commit,
            base: base.clone(),
            tree,
            unlanded_count,
            is_guarded,
        };
        self.checkout.replace(Some(checkout));
        Ok(transfer)
    }

    fn release_read_only_transfer(&self) {
        if let Some(transfer) = self.read_only_transfer.take()
            && let Err(error) = self.transfers.mark_obsolete(&transfer)
        {
            // The transfer's record is already obsolete on disk, so a later run deletes the ref.
            tracing::debug!(reference = transfer.reference, %error, "cannot release a transfer");
        }
    }

    fn start_job(&self, kind: JobKind, reference: String, title: String, context: &TaskContext) {
        tracing::debug!(worker = self.lease.worker.name, reference, "starting a job");
        let env = context
            .env
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.as_ref()?.to_str()?.into())))
            .collect();
        let job = Job { config: self.job_config.clone(), reference, title, env, kind };
        self.lease.channel.send(&WorkerRequest::StartJob(Box::new(job)));
    }

    fn start_agent_job(
        &self,
        attempt: Attempt,
        agent: &Agent,
        context: &TaskContext,
    ) -> Result<()> {
        let checkout = self.checkout.borrow().clone().context("no code was sent to the worker")?;
        let RemoteCheckout { reference, commit, base, tree, unlanded_count, is_guarded } = checkout;
        let title = attempt.session_name.trim_start_matches("tickoff ").to_owned();
        let job = AgentJob {
            attempt,
            commit,
            base,
            tree,
            unlanded_count,
            harness: agent.harness_name.clone(),
            model: agent.options.model.clone(),
            permissions: agent.options.permissions,
            is_read_only: agent.options.is_read_only,
            is_guarded,
        };
        self.start_job(JobKind::Agent(Box::new(job)), reference, title, context);
        Ok(())
    }

    async fn receive_snapshot(&self, context: &TaskContext<'_>) -> SnapshotResponse {
        let handle_response = |response| match response {
            WorkerResponse::SnapshotCollected(result) => Some(result),
            _ => None,
        };
        let result = self.lease.wait_for_result(context, handle_response).await?;
        if let Some(SnapshotResult::PushFailed { error, .. }) = &result {
            self.lease.exclude_worker(None, error);
        }
        Ok(result)
    }
}

#[async_trait(?Send)]
impl AgentExecutor for RemoteExecutor {
    fn host(&self) -> &Host {
        &self.host
    }

    fn is_open(&self) -> bool {
        self.lease.channel.is_open()
    }

    fn local_directory(&self) -> Option<PathBuf> {
        None
    }

    /// Ignores `_subdirectory`, because the worker reads it from the [`JobConfig`].
    async fn run_agent(
        &self,
        attempt: Attempt,
        agent: &Agent,
        _subdirectory: &Path,
        context: &TaskContext<'_>,
        on_event: AttemptEventHandler<'_>,
    ) -> Result<(AttemptResult, AttemptStats)> {
        self.buffered_snapshot.set(None);
        self.start_agent_job(attempt, agent, context)?;
        let mut partial_stats = AttemptStats::default();
        let mut agent_directory = PathBuf::new();
        let handle_response = |response| {
            match response {
                WorkerResponse::AgentStarted { slot_number, directory, log_path } => {
                    let log = format!("{log_path} on {}", self.lease.worker.name);
                    on_event(AttemptEvent::Started { slot_number, directory: &directory, log });
                    agent_directory = directory;
                }
                WorkerResponse::AgentEvent(AgentEvent::Usage(usage)) => partial_stats.usage = usage,
                WorkerResponse::AgentEvent(event) => {
                    on_event(AttemptEvent::Agent(&event, &agent_directory));
                }
                WorkerResponse::MessagesDelivered(count) => self.delivered_message_count.set(count),
                WorkerResponse::AttemptEnded(result, stats) => return Some((result, stats)),
                _ => {}
            }
            None
        };
        let (result, stats) = match self.lease.wait_for_result(context, handle_response).await {
            Ok(ended) => ended,
            Err(WorkerLost(reason)) => {
                self.buffered_snapshot.set(Some(Ok(None)));
                let result = match context.cancel_token.is_cancelled() {
                    true => AttemptResult::Interrupted,
                    false => AttemptResult::HostUnavailable(reason),
                };
                return Ok((result, partial_stats));
            }
        };
        // Only a finished task releases its permit before the transfer. After any other result, the
        // lease may be closed before `collect_snapshot`.
        if !result.is_finished() || agent.options.is_read_only {
            self.buffered_snapshot.set(Some(self.receive_snapshot(context).await));
        }
        if result == AttemptResult::Interrupted && !context.cancel_token.is_cancelled() {
            let WorkerLost(reason) = self.lease.close_with_reason("has stopped");
            return Ok((AttemptResult::HostUnavailable(reason), stats));
        }
        Ok((result, stats))
    }

    fn send_message(&self, number: usize, text: &str, _logger: &TaskLogger<'_>) {
        self.lease.channel.send(&WorkerRequest::SendMessage { number, text: text.into() });
    }

    fn count_delivered_messages(
        &self,
        prompt_message_count: usize,
        _logger: &TaskLogger<'_>,
    ) -> usize {
        self.delivered_message_count.get().max(prompt_message_count)
    }

    fn exclude_host(&self, harness: &str, reason: &str) {
        self.lease.exclude_and_close(Some(harness), reason);
    }
}

#[async_trait(?Send)]
impl Executor for RemoteExecutor {
    /// Ignores `_conflict`: a worker's agent sees a merge conflict only as markers in the files.
    async fn check_out_work(
        &self,
        work: &SavedWork,
        is_guarded: bool,
        _conflict: Option<MergeConflict>,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let push =
            self.push_checkout(&work.base, &work.tree, Some(work.clone()), is_guarded, context);
        self.work_transfer.set(Some(push.await?));
        Ok(())
    }

    async fn check_out_read_only(
        &self,
        base: &Oid,
        tree: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        self.release_read_only_transfer();
        let transfer = self.push_checkout(base, tree, None, false, context).await?;
        self.read_only_transfer.set(Some(transfer));
        Ok(())
    }

    /// Unless the snapshot is fetched, the transfer stays active, so that its work can be recovered.
    async fn collect_snapshot(
        &self,
        work: &SavedWork,
        context: &TaskContext<'_>,
    ) -> Result<CollectedWork> {
        let mut transfer = self.work_transfer.take().context("no work was sent to the worker")?;
        let response = match self.buffered_snapshot.take() {
            Some(response) => response,
            None => self.receive_snapshot(context).await,
        };
        let result = match response {
            Ok(Some(result)) => result,
            Ok(None) => {
                let snapshot = SnapshotOutcome::Deleted(Vec::new());
                return Ok(CollectedWork::Snapshot { snapshot, withheld_secrets: Vec::new() });
            }
            Err(WorkerLost(reason)) => return Ok(CollectedWork::WorkerLost(reason)),
        };
        // With this record, a later run recovers the finished work after a kill or a failed fetch,
        // without a second attempt.
        if let Some(tree) = get_final_tree(&result) {
            transfer.final_tree = Some(tree.clone());
            transfer.work = Some(work.clone());
            self.transfers.write_record(&transfer)?;
        }

        let worker_name = &self.lease.worker.name;
        match result {
            SnapshotResult::Pushed {
                snapshot: SnapshotOutcome::Uncommittable { reason, .. },
                directory,
                ..
            } => {
                let hint =
                    "fix that in the task's directory; the next run continues without that work";
                Ok(CollectedWork::Uncommitted(UncommittedWork {
                    location: format!("{} on {worker_name}", directory.display()),
                    reason: format_with_hint(reason, hint),
                    repairable_reason: None,
                }))
            }
            SnapshotResult::Pushed { snapshot, withheld_secrets, .. } => {
                let fetch = self.transfers.remote.fetch_objects(
                    &transfer.reference,
                    Some(&transfer.commit),
                    TransferDirection::ToCoordinator,
                );
                context.run_critical_section(fetch).await?;
                self.work_transfer.set(Some(transfer));
                Ok(CollectedWork::Snapshot { snapshot, withheld_secrets })
            }
            SnapshotResult::PushFailed { error, .. } => {
                Ok(CollectedWork::Uncommitted(UncommittedWork {
                    location: format!("{}  # in the clone of {worker_name}", transfer.reference),
                    reason: format!("{worker_name} {error}"),
                    repairable_reason: None,
                }))
            }
        }
    }

    fn mark_work_saved(&self) -> Result<()> {
        match self.work_transfer.take() {
            Some(transfer) => self.transfers.mark_obsolete(&transfer),
            None => Ok(()),
        }
    }

    async fn run_check(&self, job: &CheckJob, context: &TaskContext<'_>) -> Result<CheckExecution> {
        self.release_read_only_transfer();
        let push = self.transfers.push_commit(job.commit.clone(), None, None);
        let transfer = context.run_critical_section(push).await?;
        let title = format!("checking {:.7}", job.commit);
        self.start_job(JobKind::Check(job.clone()), transfer.reference.clone(), title, context);
        self.read_only_transfer.set(Some(transfer));

        let handle_response = |response| match response {
            WorkerResponse::CheckEnded(status) => Some(status),
            _ => None,
        };
        let WorkerLost(reason) = match self.lease.wait_for_result(context, handle_response).await {
            Ok(mut status @ (CheckStatus::Completed(_) | CheckStatus::Rejected(_))) => {
                if let CheckStatus::Completed(CheckRun { output, .. })
                | CheckStatus::Rejected(Rejection::Check { output, .. }) = &mut status
                    && !output.log.is_empty()
                {
                    output.log += &format!(" on {}", self.lease.worker.name);
                }
                return Ok(CheckExecution::Completed(status));
            }
            _ if context.cancel_token.is_cancelled() => {
                return Ok(CheckExecution::Completed(CheckStatus::Cancelled));
            }
            Ok(CheckStatus::Cancelled) => self.lease.close_with_reason("has stopped"),
            Err(lost) => lost,
        };
        Ok(CheckExecution::WorkerLost(reason))
    }

    fn close(&self) {
        self.lease.channel.close();
        self.release_read_only_transfer();
    }
}

/// Returns the attempt's tree, if it has changes and can be recovered with none of them missing.
fn get_final_tree(result: &SnapshotResult) -> Option<&Oid> {
    match result {
        SnapshotResult::Pushed {
            snapshot: SnapshotOutcome::Captured(snapshot),
            withheld_secrets,
            ..
        } if snapshot.has_changes && withheld_secrets.is_empty() => Some(&snapshot.tree),
        SnapshotResult::Pushed { .. } => None,
        SnapshotResult::PushFailed { tree, .. } => Some(tree),
    }
}
