//! The configuration and services that all parts of a run share, in every mode.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tickoff_core::outcome::{IncompleteReason, TaskResult};
use tickoff_core::plan::TaskKey;
use tickoff_sys::process::{CancelReason, CancelSource, CancelToken};
use tokio::time::MissedTickBehavior;

use super::config::RunConfig;
use super::control::RunControl;
use crate::coordination::{PauseStore, RunnerRegistry};
use crate::journal::{ControlRequest, Event, Journal, RunEnded, SkippedTask, TaskLogger};
use crate::slots::TaskContext;

/// How often the console's timers are redrawn, and the inbox is read without a notification.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

pub struct RunContext {
    pub config: RunConfig,
    pub journal: Journal,
    pub cancel_source: Rc<CancelSource>,
    pub cancel_token: CancelToken,
    /// See [`crate::journal::RunStarted::history_id`].
    pub history_id: Option<String>,
    pub state_directory: PathBuf,
    pub log_directory: PathBuf,
    pub registry: RunnerRegistry,
    pub pauses: PauseStore,
    pub control: RunControl,
    /// The environment variables that agents get, but checks and hooks do not.
    pub agent_variables: &'static [(&'static str, &'static str)],
    /// Like a landing, pending work shows that the agent's API has worked in this run.
    pub(super) has_created_pending_work: Cell<bool>,
}

impl RunContext {
    pub fn new(
        config: RunConfig,
        journal: Journal,
        log_directory: PathBuf,
        cancel_source: Rc<CancelSource>,
        registry: RunnerRegistry,
        state_directory: &Path,
        history_id: Option<String>,
    ) -> Self {
        Self {
            config,
            journal,
            cancel_token: cancel_source.create_token(),
            cancel_source,
            history_id,
            state_directory: state_directory.to_owned(),
            log_directory,
            registry,
            pauses: PauseStore::new(state_directory),
            control: RunControl::default(),
            agent_variables: &[],
            has_created_pending_work: Cell::new(false),
        }
    }

    /// Runs `job`, which is not a task but is displayed, logged and charged like one. `name` is its
    /// key and the stem of its log files. `job` returns its value and an optional message for the user.
    pub async fn run_background_job<T>(
        &self,
        name: &str,
        title: &str,
        cancel_token: &CancelToken,
        job: impl AsyncFnOnce(&TaskContext) -> Result<(T, Option<String>)>,
    ) -> Result<T> {
        let task = TaskKey::from_name(name);
        self.journal
            .record(Event::BackgroundJobStarted { task: task.clone(), title: title.into() });
        let file_stem = self.find_unused_log_stem(name);
        let logger = TaskLogger::new(&self.journal, &task, &self.log_directory, file_stem);
        let timeout = self.config.command_timeout;
        let context = TaskContext { logger: &logger, cancel_token, timeout, env: Vec::new() };
        let job_result = job(&context).await;
        let message = job_result.as_ref().ok().and_then(|(_, message)| message.clone());
        self.journal.record(Event::BackgroundJobEnded { task, result: message });
        job_result.map(|(output, _)| output)
    }

    /// Returns `name`, with a number if a job with that name has already written an agent's log.
    fn find_unused_log_stem(&self, name: &str) -> String {
        let mut stem = name.to_owned();
        let mut job_number = 1;
        while self.log_directory.join(format!("{stem}.jsonl")).exists() {
            job_number += 1;
            stem = format!("{name}{job_number}");
        }
        stem
    }

    /// Runs `work`, and meanwhile applies control requests and redraws the console's timers.
    pub async fn with_control_loop<T>(&self, work: impl Future<Output = T>) -> T {
        self.with_request_listener(work, drop).await
    }

    /// Like [`Self::with_control_loop`], but also passes each applied request to `listener`.
    pub(super) async fn with_request_listener<T>(
        &self,
        work: impl Future<Output = T>,
        listener: impl Fn(ControlRequest),
    ) -> T {
        let mut work = std::pin::pin!(work);
        let mut refresh_timer = tokio::time::interval(REFRESH_INTERVAL);
        refresh_timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            tokio::select! {
                output = &mut work => return output,
                () = self.registry.wait_for_request() => {}
                _ = refresh_timer.tick() => self.journal.refresh_display(),
            }
            while let Some(request) = self.registry.take_request() {
                self.apply_request(&request);
                listener(request);
            }
        }
    }

    fn apply_request(&self, request: &ControlRequest) {
        self.journal.record(match request.clone() {
            ControlRequest::Undone { task, commit } => Event::Undone { task, commit },
            request => Event::ControlRequested(request),
        });
        match request {
            ControlRequest::Stop => self.cancel_source.cancel(CancelReason::Interrupt),
            ControlRequest::Retry { ends_waits: true, .. } => self.pauses.reset(),
            _ => {}
        }
        // The scheduler may have ended, and a continued run inherits this runner's abandoned tasks.
        if let ControlRequest::Say { task, .. } | ControlRequest::Retry { task: Some(task), .. } =
            request
            && let Err(error) = self.registry.clear_abandoned_task(task)
        {
            tracing::debug!(%task, %error, "the task remains abandoned");
        }
        self.control.apply_request(request);
    }

    /// Cancels the run because no work can land, with `reason` as its error. Agents' work is saved.
    pub fn abort(&self, reason: String) {
        tracing::debug!("aborting the run");
        self.control.set_abort_reason(reason);
        self.cancel_source.cancel_gracefully();
    }

    /// Returns the result of a task that `error`, which is tickoff's own, has ended.
    pub fn classify_error(&self, error: &anyhow::Error) -> TaskResult {
        let cause = if self.cancel_token.is_cancelled() {
            IncompleteReason::Interrupted
        } else {
            IncompleteReason::Halted
        };
        TaskResult::Open { cause, reason: format!("{error:#}") }
    }

    /// Records the end of the run, and returns its exit code.
    pub fn record_run_end(
        &self,
        succeeded: bool,
        reason: Option<String>,
        skipped: Vec<SkippedTask>,
    ) -> u8 {
        self.record_end_with_pending_work(u8::from(!succeeded), reason, skipped, Vec::new())
    }

    /// Like [`Self::record_run_end`]. `exit_code` applies unless the run was cancelled.
    pub(super) fn record_end_with_pending_work(
        &self,
        exit_code: u8,
        reason: Option<String>,
        skipped: Vec<SkippedTask>,
        pending_tasks: Vec<String>,
    ) -> u8 {
        let abort_reason = self.control.take_abort_reason();
        let exit_code = match self.cancel_token.get_exit_code() {
            _ if abort_reason.is_some() => 1,
            Some(exit_code) => exit_code,
            None => exit_code,
        };
        let mut runners = self.registry.list_runner_summaries();
        // Otherwise each approval would list all earlier ones.
        if self.config.requested_tasks.is_some() {
            runners.truncate(1);
        }
        self.journal.record(Event::RunEnded(RunEnded {
            exit_code,
            reason: abort_reason.or(reason),
            skipped_tasks: skipped,
            has_pull_requests: !pending_tasks.is_empty() && !self.config.ticks_pending_commits,
            pending_tasks,
            runners,
        }));
        exit_code
    }
}
