//! Identifies the machines on which agents and checks can run.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub enum Host {
    Local,
    Worker(WorkerInfo),
}

impl Host {
    pub fn worker(&self) -> Option<&WorkerInfo> {
        match self {
            Self::Local => None,
            Self::Worker(worker) => Some(worker),
        }
    }

    /// Returns the worker's login, or `None` for this machine.
    pub fn login(&self) -> Option<&str> {
        self.worker().map(|worker| worker.login.as_str())
    }

    /// Returns a key that is unique to the host's process. It is empty for this machine.
    pub(super) fn id(&self) -> &str {
        self.worker().map_or("", |worker| &worker.address)
    }
}

/// What a worker publishes about itself. Every version of tickoff must be able to parse the record
/// of every other, in order to report the version mismatch.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct WorkerInfo {
    pub version: String,
    pub name: String,
    /// Identifies the worker's clone, and so stays the same after a restart.
    #[serde(rename = "clone")]
    pub clone_id: String,
    /// The address at which the worker's process receives messages.
    pub address: String,
    /// Workers with the same login share a usage limit.
    pub login: String,
    /// The number of concurrent agents. It is 0 while the worker accepts no new task.
    #[serde(rename = "seats")]
    pub job_count: usize,
    /// The number of concurrent checks.
    #[serde(rename = "check_jobs")]
    pub check_job_count: usize,
    #[serde(rename = "is_confined")]
    pub is_sandboxed: bool,
}
