//! Sends control requests to a runner in another process.

use std::path::PathBuf;

use anyhow::Result;
use tickoff_sys::fs::{self, FileLock};

use super::inbox::Inbox;
use super::runner_record::RunnerRecord;
use super::wakeup::send_wakeup;
use crate::journal::{ControlRequest, RunnerSummary};

/// A live runner, as another process sees it.
pub struct PeerRunner {
    pub runner: RunnerSummary,
    lock_file: PathBuf,
    control_port: u16,
}

impl PeerRunner {
    /// Reads the runner that holds `lock_file`. Returns `None` until it has written its record.
    pub(super) fn read(lock_file: PathBuf) -> Option<Self> {
        let record: RunnerRecord = fs::read_record(&lock_file.with_extension("json")).ok()??;
        Some(Self { runner: record.runner, lock_file, control_port: record.control_port })
    }

    /// Puts `request` in the runner's inbox, and wakes the runner.
    pub fn send_request(&self, request: &ControlRequest) -> Result<()> {
        Inbox::from_lock_file(&self.lock_file).send_request(request)?;
        send_wakeup(self.control_port);
        Ok(())
    }

    /// Waits until the runner has taken all requests or has exited. Returns false on timeout.
    pub async fn wait_for_receipt(&self) -> bool {
        let has_exited = || !FileLock::is_held(&self.lock_file);
        Inbox::from_lock_file(&self.lock_file).wait_for_receipt(has_exited).await
    }

    /// Returns whether the runner is alive and may still start a task.
    pub fn is_scheduling(&self) -> bool {
        let record = fs::read_record::<RunnerRecord>(&self.lock_file.with_extension("json"));
        FileLock::is_held(&self.lock_file)
            && record.ok().flatten().is_some_and(|record| !record.has_ended_scheduling)
    }

    /// Blocks the thread until the runner has exited.
    pub fn wait_for_exit(&self) -> Result<()> {
        FileLock::acquire_shared(&self.lock_file).map(drop)
    }
}
