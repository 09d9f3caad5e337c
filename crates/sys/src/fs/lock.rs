//! File locks. The kernel releases them when their holder dies, so none is ever stale.
//!
//! Lock files are never deleted, because a waiter could then acquire a lock on an unlinked file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::sync::{Mutex, MutexGuard};

/// An exclusive lock on a file, which is released on drop.
pub struct FileLock(File);

impl FileLock {
    /// Locks `path`, and creates it if necessary. Returns `None` if it is already locked.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let file = open_lock_file(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    /// Like [`Self::try_acquire`], but waits until the lock is available.
    pub async fn acquire(path: &Path) -> Result<Self> {
        if let Some(lock) = Self::try_acquire(path)? {
            return Ok(lock);
        }
        let file = open_lock_file(path)?;
        let started_at = Instant::now();
        tracing::debug!(path = %path.display(), "waiting for a lock");
        let lock = tokio::task::spawn_blocking(|| file.lock().map(|()| Self(file))).await??;
        tracing::debug!(path = %path.display(), duration = ?started_at.elapsed(), "acquired a lock");
        Ok(lock)
    }

    /// Returns whether `path` is locked exclusively. Concurrent calls do not affect each other.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Acquires a shared lock, held while the file is open. [`FileLock::acquire`] waits for all such locks.
    pub fn acquire_shared(path: &Path) -> Result<File> {
        let file = open_lock_file(path)?;
        file.lock_shared()?;
        Ok(file)
    }

    /// Returns a handle with which a child process keeps the lock held if this process dies.
    pub fn duplicate_handle(&self) -> Result<File> {
        Ok(self.0.try_clone()?)
    }
}

fn open_lock_file(path: &Path) -> Result<File> {
    Ok(fs_err::File::options().create(true).append(true).read(true).open(path)?.into())
}

/// A file lock shared with other runners, which callers in this process acquire in FIFO order.
pub struct FairLock {
    local_queue: Mutex<()>,
    path: PathBuf,
}

impl FairLock {
    pub fn new(path: PathBuf) -> Self {
        Self { local_queue: Mutex::new(()), path }
    }

    pub async fn acquire(&self) -> Result<(FileLock, MutexGuard<'_, ()>)> {
        let queue_guard = self.local_queue.lock().await;
        Ok((FileLock::acquire(&self.path).await?, queue_guard))
    }
}
