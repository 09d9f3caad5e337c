//! The interface through which a task runs agents and checks, wherever they run. An executor
//! performs effects and reports facts; it makes no decision about the task.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;
use tickoff_agent::{Agent, AgentEvent, Attempt, AttemptStats};
use tickoff_core::outcome::AttemptResult;
use tickoff_sys::git::Oid;
use tickoff_util::diagnostic::format_with_hint;

use super::host::Host;
use super::merge_conflict::MergeConflict;
use crate::check::{CheckJob, CheckStatus};
use crate::journal::TaskLogger;
use crate::slots::{PortRange, SavedWork, SnapshotOutcome, TaskContext};

/// Runs agents in one directory. This is the part of [`Executor`] that needs no git repository.
/// An agent's session can be resumed only on the executor on which it started.
#[async_trait(?Send)]
pub trait AgentExecutor {
    fn host(&self) -> &Host;

    /// Returns false once the executor is closed, or its worker is lost.
    fn is_open(&self) -> bool;

    /// Returns the project's root directory, or `None` if that is on a worker.
    fn local_directory(&self) -> Option<PathBuf>;

    /// Returns `None` unless the directory is a slot on this machine.
    fn local_slot_number(&self) -> Option<usize> {
        None
    }

    /// Runs one attempt of `agent` in `subdirectory` of the project, with the variables in
    /// `context.env`. A lost worker is reported as [`AttemptResult::HostUnavailable`].
    async fn run_agent(
        &self,
        attempt: Attempt,
        agent: &Agent,
        subdirectory: &Path,
        context: &TaskContext<'_>,
        on_event: AttemptEventHandler<'_>,
    ) -> Result<(AttemptResult, AttemptStats)>;

    /// Sends the user's message to the running agent. A task's messages are numbered from 1.
    fn send_message(&self, number: usize, text: &str, logger: &TaskLogger<'_>);

    /// Returns how many of the task's messages the last attempt received, including the first
    /// `prompt_message_count`, which were in its prompt.
    fn count_delivered_messages(
        &self,
        prompt_message_count: usize,
        logger: &TaskLogger<'_>,
    ) -> usize;

    /// Stops scheduling agents of `harness` on this executor's worker because of `reason`, and
    /// closes the executor. Does nothing on this machine, which cannot be excluded.
    fn exclude_host(&self, _harness: &str, _reason: &str) {}
}

/// Runs one task's agents and checks in slots of one host.
///
/// An attempt calls `check_out_work`, `run_agent` and `collect_snapshot`, saves the work under the
/// task's ref, and then calls `mark_work_saved`.
#[async_trait(?Send)]
pub trait Executor: AgentExecutor {
    /// Checks out `work` for the next attempt. If `is_guarded`, no secret leaves its machine.
    /// `conflict` is the merge conflict that the agent has to resolve.
    async fn check_out_work(
        &self,
        work: &SavedWork,
        is_guarded: bool,
        conflict: Option<MergeConflict>,
        context: &TaskContext<'_>,
    ) -> Result<()>;

    /// Checks out `tree` on `base` for an agent whose changes are discarded.
    async fn check_out_read_only(
        &self,
        base: &Oid,
        tree: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<()>;

    /// Returns the files that the last attempt left, with their objects in the local repository.
    /// First records the progress of `work`, so that a kill does not cost a second attempt.
    async fn collect_snapshot(
        &self,
        work: &SavedWork,
        context: &TaskContext<'_>,
    ) -> Result<CollectedWork>;

    /// Deletes the crash recovery record of the work, which the task's ref now holds.
    fn mark_work_saved(&self) -> Result<()>;

    async fn run_check(&self, job: &CheckJob, context: &TaskContext<'_>) -> Result<CheckExecution>;

    /// Releases the slot or the worker, even if a session still refers to this executor.
    fn close(&self);

    /// Returns the ports of the task's agent on this machine, which its local checks share.
    fn get_local_ports(&self) -> Option<Rc<PortRange>> {
        None
    }

    /// Returns the local directory that holds unsaved work, if there is one.
    fn find_unsaved_work(&self) -> Option<PathBuf> {
        None
    }

    /// Prepares the slot for a task that starts from `commit`. This is only an optimization.
    async fn preload_commit(&self, _commit: &Oid, _context: &TaskContext<'_>) {}
}

pub enum AttemptEvent<'a> {
    /// The agent is starting in `directory`. `log` is the location of its log, for display.
    Started { slot_number: usize, directory: &'a Path, log: String },
    /// An event of the agent, with the directory in which the agent runs.
    Agent(&'a AgentEvent, &'a Path),
}

pub type AttemptEventHandler<'a> = &'a mut dyn FnMut(AttemptEvent<'_>);

/// The result of [`Executor::collect_snapshot`].
pub enum CollectedWork {
    Snapshot {
        snapshot: SnapshotOutcome,
        /// Descriptions of the secrets whose files stayed on the worker.
        withheld_secrets: Vec<String>,
    },
    Uncommitted(UncommittedWork),
    /// The worker was lost for the given reason. Its last checkpoint may be on the remote.
    WorkerLost(String),
}

/// Work that cannot be committed or transferred, and has to stay where it is.
pub struct UncommittedWork {
    /// The directory or ref that holds the work, for display.
    pub location: String,
    /// The explanation for the user.
    pub reason: String,
    /// The explanation for the agent, if the agent can fix the cause.
    pub repairable_reason: Option<String>,
}

impl UncommittedWork {
    pub fn in_local_directory(directory: &Path, reason: &str) -> Self {
        let hint = "fix that in the task's directory, or delete the directory to start over";
        Self {
            location: directory.display().to_string(),
            reason: format_with_hint(reason, hint),
            repairable_reason: None,
        }
    }
}

/// The result of [`Executor::run_check`].
pub enum CheckExecution {
    Completed(CheckStatus),
    /// The worker was lost for the given reason, so the check has no result.
    WorkerLost(String),
}
