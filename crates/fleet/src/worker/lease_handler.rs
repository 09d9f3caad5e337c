//! The worker's end of the channel of one task. Its jobs run one at a time, in one slot.

use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_engine::check::CheckStatus;
use tickoff_engine::executor::LocalExecutor;
use tickoff_engine::journal::{Event, TaskLogger};
use tickoff_engine::run::RunContext;
use tickoff_engine::slots::TaskContext;
use tickoff_sys::process::{CancelSource, CancelToken};
use tickoff_util::text::truncate_line;

use super::context::WorkerContext;
use super::job::JobExecution;
use crate::protocol::{Job, SnapshotResult, WorkerRequest, WorkerResponse};
use crate::transport::Channel;

/// A coordinator can set only these variables.
const ALLOWED_VARIABLES: [&str; 5] =
    ["TICKOFF_TASK_ID", "TICKOFF_TASK_TITLE", "TICKOFF_ATTEMPT", "TICKOFF_ROLE", "BD_READONLY"];

pub struct LeaseHandler<'a> {
    pub run: &'a RunContext,
    pub worker: &'a WorkerContext,
    pub channel: Channel,
    /// If false, the worker is paused or draining, and handles only recalls on this channel.
    pub accepts_jobs: bool,
}

impl LeaseHandler<'_> {
    /// Returns when the channel ends, or the worker is cancelled.
    pub async fn handle_requests(self) {
        let mut executor = None;
        let cancel_token = &self.run.cancel_token;
        while let Some(request) =
            cancel_token.run_until_cancelled(self.channel.receive()).await.flatten()
        {
            let result = match request {
                WorkerRequest::StartJob(_) if !self.accepts_jobs => return,
                WorkerRequest::StartJob(job) => self.run_job(&job, &mut executor).await,
                WorkerRequest::RecallWork(reference) => {
                    let result = self.worker.push_saved_work(&reference).await;
                    result.map(|()| WorkerResponse::WorkRecalled)
                }
                // The job that this was sent to has already ended.
                WorkerRequest::SendMessage { .. } | WorkerRequest::CancelJob => continue,
            };
            let response =
                result.unwrap_or_else(|error| WorkerResponse::Failed(format!("{error:#}")));
            self.channel.send(&response);
        }
    }

    async fn run_job(
        &self,
        job: &Job,
        executor: &mut Option<LocalExecutor>,
    ) -> Result<WorkerResponse> {
        let Self { run, worker, channel, .. } = self;
        worker.started_job_count.update(|count| count + 1);
        let name = format!("{:03}", worker.started_job_count.get());
        tracing::debug!(job = name, reference = job.reference, "accepted a job");
        let task = TaskKey::from_name(&name);
        let title = truncate_line(&job.title, 100);
        run.journal.record(Event::BackgroundJobStarted { task: task.clone(), title });
        let cancel_source = run.cancel_source.create_child();
        worker.active_jobs.send_modify(|jobs| {
            jobs.insert(job.reference.clone(), cancel_source.clone());
        });

        let forward_entry = |entry| channel.send(&WorkerResponse::LogEntry(entry));
        let mut logger = TaskLogger::new(&run.journal, &task, &run.log_directory, name);
        logger.forwarder = Some(&forward_entry);
        logger.start_attempt();
        let context = TaskContext {
            logger: &logger,
            cancel_token: &cancel_source.create_token(),
            timeout: job.config.command_timeout,
            env: select_variables(job),
        };
        let execution = JobExecution::new(worker, job, channel, &context);
        let result = tokio::select! {
            biased;
            never = self.handle_requests_during_job(&execution, &cancel_source) => match never {},
            result = execution.run_job(executor) => result,
        };

        worker.active_jobs.send_modify(|jobs| {
            jobs.remove(&job.reference);
        });
        let summary = self.summarize_result(&result, context.cancel_token);
        run.journal.record(Event::BackgroundJobEnded { task, result: Some(summary) });
        result
    }

    /// Delivers messages. Any other request, and the end of the channel, cancel the job.
    async fn handle_requests_during_job(
        &self,
        execution: &JobExecution<'_>,
        cancel_source: &CancelSource,
    ) -> Infallible {
        while let Some(request) = self.channel.receive().await {
            match request {
                WorkerRequest::SendMessage { number, text } => {
                    execution.enqueue_message(number, &text)
                }
                _ => cancel_source.cancel_gracefully(),
            }
        }
        cancel_source.cancel_gracefully();
        std::future::pending().await
    }

    /// Returns the text that follows the job's title on the worker's console.
    fn summarize_result(
        &self,
        result: &Result<WorkerResponse>,
        cancel_token: &CancelToken,
    ) -> String {
        match result {
            _ if self.channel.has_expired() => "has lost its lease, and is stopped".into(),
            _ if cancel_token.is_cancelled() => "is stopped".into(),
            Ok(WorkerResponse::CheckEnded(CheckStatus::Completed(run))) if run.is_clean() => {
                "passes".into()
            }
            Ok(WorkerResponse::CheckEnded(_)) => "fails".into(),
            Ok(WorkerResponse::SnapshotCollected(Some(SnapshotResult::PushFailed {
                error,
                ..
            }))) => error.clone(),
            Ok(_) => "is submitted".into(),
            Err(error) => format!("{error:#}"),
        }
    }
}

fn select_variables(job: &Job) -> Vec<(&'static str, Option<OsString>)> {
    let get_value = |name| {
        let variable = job.env.iter().find(|(job_name, _)| job_name == name);
        variable.map(|(_, value)| value.into())
    };
    ALLOWED_VARIABLES.map(|name| (name, get_value(name))).into()
}
