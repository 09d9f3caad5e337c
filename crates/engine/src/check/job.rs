//! The request to run a check once, and the interface of the machines that serve it.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tickoff_runners::RecordOptions;
use tickoff_sys::git::Oid;
use tickoff_util::shell_command::ShellCommand;

use super::outcome::CheckStatus;
use crate::slots::TaskContext;

/// One run of one check on one commit. It is part of the fleet protocol.
#[derive(Clone, Deserialize, Serialize)]
pub struct CheckJob {
    pub run: RunSpec,
    pub commit: Oid,
    /// The commit's parent, if the commit is an agent's work.
    pub parent: Option<Oid>,
    /// Whether the host examines the files that the check modifies or creates, such as lock files.
    pub examines_files: bool,
}

/// How a check is run, on a commit or in a directory.
#[derive(Clone, Deserialize, Serialize)]
pub struct RunSpec {
    pub check: ShellCommand,
    pub purpose: RunPurpose,
    pub priority: CheckPriority,
    pub recording: RecordOptions,
    /// Shortens the timeout of the check's command, but not that of the setup.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum RunPurpose {
    /// The first run of the whole check.
    Check,
    /// Repeats the whole check.
    Recheck,
    /// Repeats some of its tests.
    Rerun,
    /// Measures a commit other than the one that is to land.
    Probe,
}

impl RunPurpose {
    /// Returns the label of the run's log file and transcript entries.
    pub(super) fn get_log_name(self) -> &'static str {
        match self {
            Self::Check => "check",
            Self::Recheck => "recheck",
            Self::Rerun => "rerun",
            Self::Probe => "probe",
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum CheckPriority {
    /// Runs beside other checks, up to `--check-jobs`.
    Normal,
    /// Runs while no other check and no speculative work does, so that a shared port or database
    /// cannot fail it.
    Exclusive,
    /// Runs while no other check runs or waits. Any other check interrupts it, and it then starts again.
    Background,
}

/// A machine that can check out a commit and run a check on it.
pub trait CheckHost {
    async fn run_check(&mut self, job: &CheckJob, context: &TaskContext<'_>)
    -> Result<CheckStatus>;
}
