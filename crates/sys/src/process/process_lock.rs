//! Ensures that no process of a previous run is left in a directory.

use std::path::Path;

use anyhow::{Context, Result};

use super::orphans::terminate_recorded_trees;
use crate::fs::FileLock;

/// Waits until no process is left that was spawned with `lock_file` as its `process_lock_file`.
/// A supervisor holds the lock until its tree has exited. Trees of killed supervisors are terminated.
pub async fn wait_for_process_lock(lock_file: &Path) -> Result<()> {
    let _lock = FileLock::acquire(lock_file).await?;
    let directory = lock_file.parent().context("the process lock file has no parent directory")?;
    terminate_recorded_trees(directory, lock_file.file_name().and_then(|name| name.to_str())).await
}
