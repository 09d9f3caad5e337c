//! Runs the new tests of landed tasks on the old code, in the background.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tokio::sync::watch;

use super::context::RunContext;
use crate::journal::{Event, TaskLogger};
use crate::proof::ProofJob;
use crate::slots::TaskContext;
use crate::workspace::{GitWorkspace, Workspace};

#[derive(Default)]
pub struct ProofQueue {
    /// The first entry stays in the queue while it runs.
    entries: watch::Sender<VecDeque<QueuedProof>>,
    /// The jobs that wait until no task is running, because the next check would have to install its
    /// packages again after them.
    deferred_entries: RefCell<Vec<QueuedProof>>,
    is_run_idle: Cell<bool>,
}

/// A job, and the parts of its task's context that outlive the task.
#[derive(Clone)]
struct QueuedProof {
    job: ProofJob,
    task: TaskKey,
    /// `task` and the red tasks that have landed in its commit, which share its evidence.
    landed_tasks: Vec<TaskKey>,
    log_name: String,
    env: Vec<(&'static str, Option<OsString>)>,
}

impl ProofQueue {
    /// Adds the `job` of the task in `context`, which has landed.
    pub fn push(&self, job: ProofJob, landed_tasks: Vec<TaskKey>, context: &TaskContext<'_>) {
        let entry = QueuedProof {
            job,
            task: context.logger.key.clone(),
            landed_tasks,
            log_name: context.logger.file_stem().to_owned(),
            env: context.env.clone(),
        };
        self.entries.send_modify(|entries| entries.push_back(entry));
    }

    /// Runs one job at a time, forever. Once `run` is cancelled, each job ends without a result.
    pub async fn run_jobs(&self, run: &RunContext, workspace: &Workspace) -> Infallible {
        let mut receiver = self.entries.subscribe();
        while let Some(workspace) = workspace.as_git()
            && let Ok(entry) = receiver
                .wait_for(|entries| !entries.is_empty())
                .await
                .map(|entries| entries[0].clone())
        {
            // An error occurs again when the job runs, which reports it.
            let is_disruptive = workspace.would_replace_packages(&entry.job).await.unwrap_or(false);
            if is_disruptive && !self.is_run_idle.get() {
                self.deferred_entries.borrow_mut().push(entry);
            } else {
                Box::pin(entry.measure_evidence(run, workspace)).await;
            }
            self.entries.send_modify(|entries| drop(entries.pop_front()));
        }
        std::future::pending().await
    }

    /// Sets whether the run has no task to start. The deferred jobs run while that is the case.
    pub fn set_idle(&self, is_idle: bool) {
        self.is_run_idle.set(is_idle);
        if is_idle {
            self.entries.send_modify(|entries| entries.extend(self.deferred_entries.take()));
        }
    }

    /// Waits until [`Self::run_jobs`] has run all jobs, including the deferred ones.
    pub async fn wait_until_empty(&self, run: &RunContext, workspace: &Workspace) -> Result<()> {
        self.set_idle(true);
        if self.entries.borrow().is_empty() {
            return Ok(());
        }
        let wait = async |_: &TaskContext| {
            self.entries.subscribe().wait_for(VecDeque::is_empty).await?;
            Ok(((), None))
        };
        // In a draining pool, a job does not wait for a worker to connect.
        let pool = workspace.executor_pool();
        pool.set_draining(true);
        let title = "running the new tests on the old code";
        let result = run.run_background_job("proof", title, &run.cancel_token, wait).await;
        pool.set_draining(run.control.get_state().is_draining);
        result
    }
}

impl QueuedProof {
    /// The task has landed, so a failure to measure it is only a warning.
    async fn measure_evidence(self, run: &RunContext, workspace: &GitWorkspace) {
        let Self { mut job, task, landed_tasks, log_name, env } = self;
        let logger = TaskLogger::new(&run.journal, &task, &run.log_directory, log_name);
        let timeout = run.config.command_timeout;
        let context =
            TaskContext { logger: &logger, cancel_token: &run.cancel_token, timeout, env };
        if let Err(error) = workspace.run_proof_job(&mut job, &context).await {
            return logger.warn(format!("the new tests have not run on the old code: {error:#}"));
        }
        let fail_to_pass = match job.get_proof() {
            _ if job.has_pending_runs() => return,
            Ok(tests) => tests,
            Err(missing_proof) if missing_proof.is_conclusive() => Vec::new(),
            Err(missing_proof) => {
                return logger.warn(format!("is unproved: {}", missing_proof.format_reason()));
            }
        };
        for task in landed_tasks {
            run.journal
                .record(Event::EvidenceMeasured { task, fail_to_pass: fail_to_pass.clone() });
        }
    }
}
