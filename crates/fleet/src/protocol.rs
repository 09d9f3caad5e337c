//! The messages that a coordinator and a worker exchange on the channel of one task. They contain
//! no credentials, no harness arguments and nothing from either process's environment.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickoff_agent::{AgentEvent, Attempt, AttemptStats, Permissions};
use tickoff_core::outcome::AttemptResult;
use tickoff_engine::check::{CheckJob, CheckStatus};
use tickoff_engine::journal::TaskLogEntry;
use tickoff_engine::slots::{SetupSpec, SnapshotOutcome};
use tickoff_sys::git::Oid;

/// The protocol may change in any release, so both ends must run the same version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Deserialize, Serialize)]
pub enum WorkerRequest {
    #[serde(rename = "Begin")]
    StartJob(Box<Job>),
    /// Cancels any job on this ref, and pushes its work.
    #[serde(rename = "Recall")]
    RecallWork(String),
    /// Delivers the user's message to the running agent.
    #[serde(rename = "Mail")]
    SendMessage { number: usize, text: String },
    /// Cancels the running job, which still sends its responses.
    #[serde(rename = "Stop")]
    CancelJob,
}

#[derive(Deserialize, Serialize)]
pub struct Job {
    #[serde(rename = "terms")]
    pub config: JobConfig,
    /// The transfer ref that holds the code, and to which the worker pushes its work.
    pub reference: String,
    /// The title that the worker's console shows.
    pub title: String,
    /// The variables that identify the task and the attempt.
    pub env: Vec<(String, String)>,
    #[serde(rename = "duty")]
    pub kind: JobKind,
}

/// The settings that are the same for all jobs of a run.
#[derive(Clone, Deserialize, Serialize)]
pub struct JobConfig {
    pub setup: SetupSpec,
    /// The timeout of each check and setup.
    #[serde(rename = "step_limit")]
    pub command_timeout: Duration,
    /// The directory in which agents start, relative to the repository's root.
    #[serde(rename = "prefix")]
    pub subdirectory: PathBuf,
    #[serde(rename = "plan")]
    pub plan_path: Option<PathBuf>,
    /// The interval at which a worker pushes unfinished work.
    #[serde(rename = "checkpoint")]
    pub checkpoint_interval: Duration,
    /// Whether only workers that were started with `--sandbox` may be used.
    #[serde(rename = "is_confined")]
    pub requires_sandbox: bool,
}

#[derive(Deserialize, Serialize)]
pub enum JobKind {
    #[serde(rename = "Attempt")]
    Agent(Box<AgentJob>),
    Check(CheckJob),
}

#[derive(Deserialize, Serialize)]
pub struct AgentJob {
    pub attempt: Attempt,
    /// The commit of the job's ref, which has `tree` and the parent `base`.
    pub commit: Oid,
    pub base: Oid,
    pub tree: Oid,
    /// The number of commits at the end of the history of `base` that have not landed.
    pub unlanded_count: usize,
    pub harness: String,
    pub model: Option<String>,
    pub permissions: Permissions,
    /// Whether the agent's changes are discarded.
    pub is_read_only: bool,
    /// Whether files with secrets must stay on the worker.
    pub is_guarded: bool,
}

#[derive(Deserialize, Serialize)]
pub enum WorkerResponse {
    #[serde(rename = "Mark")]
    LogEntry(TaskLogEntry),
    #[serde(rename = "Started")]
    AgentStarted {
        #[serde(rename = "slot")]
        slot_number: usize,
        #[serde(rename = "dir")]
        directory: PathBuf,
        #[serde(rename = "log")]
        log_path: String,
    },
    #[serde(rename = "Signal")]
    AgentEvent(AgentEvent),
    /// The number of the last message that the agent has received.
    #[serde(rename = "Read")]
    MessagesDelivered(usize),
    /// Precedes the push, so that the coordinator can reuse the permit during the transfer.
    #[serde(rename = "Attempted")]
    AttemptEnded(AttemptResult, AttemptStats),
    /// Follows each attempt. It is `None` if the agent was read-only, or never started.
    #[serde(rename = "Collected")]
    SnapshotCollected(Option<SnapshotResult>),
    #[serde(rename = "Checked")]
    CheckEnded(CheckStatus),
    #[serde(rename = "Recalled")]
    WorkRecalled,
    /// The worker could not start or complete the request, because of this error.
    Failed(String),
}

/// The result of capturing and pushing an attempt's files.
#[derive(Deserialize, Serialize)]
pub enum SnapshotResult {
    /// If `snapshot` is captured, the remote has its tree, without the files that add secrets.
    #[serde(rename = "Sent")]
    Pushed {
        snapshot: SnapshotOutcome,
        #[serde(rename = "dir")]
        directory: PathBuf,
        #[serde(rename = "withheld")]
        withheld_secrets: Vec<String>,
    },
    /// The worker's clone keeps `tree` under the job's ref until it is recalled.
    #[serde(rename = "Unpushed")]
    PushFailed {
        tree: Oid,
        #[serde(rename = "why")]
        error: String,
    },
}

#[cfg(test)]
mod tests;
