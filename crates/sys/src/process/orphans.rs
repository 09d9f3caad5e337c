//! Finds and terminates the processes of a tree whose supervisor has been killed.
//!
//! Every process of a tree inherits its [`TreeId`]. While the tree runs, the runner holds a lock on
//! a [`TreeRecord`] with that id. An unlocked record therefore names a tree that may have orphans.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Signal, getpid, test_kill_process};

use super::platform::get_process_api;
use super::spawn_context::SpawnContext;
use super::suspension::Stopwatch;
use super::table::{ProcessId, TreeSelector, select_trees};
use super::tracker::load_selector;
use super::tree_id::TreeId;
use crate::fs::{self, FileLock};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_duration, format_list};

const RECORD_DIRECTORY: &str = "processes";
/// The time between SIGTERM and SIGKILL.
pub(super) const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// Bounds the wait for a process in uninterruptible sleep, which SIGKILL does not end.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Holds the records of trees that have no `SpawnContext::process_lock_file`.
static DEFAULT_STATE_DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

/// A locked file named `<name of the process lock file>-<id>`. Only the `tracker` module writes to it.
pub(super) struct TreeRecord {
    path: PathBuf,
    _lock: File,
}

impl TreeRecord {
    /// Returns `None` if the tree needs no record or none can be written. A write error is not
    /// propagated, so that commands still start on a full disk.
    pub fn create(id: TreeId, spawn_context: &SpawnContext) -> Option<Self> {
        let (state_directory, name) = match &spawn_context.process_lock_file {
            // Such a tree may finish after the runner has died, so the next run must not terminate it.
            _ if spawn_context.outlives_runner => return None,
            Some(lock_file) => (lock_file.parent()?, lock_file.file_name()?.to_str()?),
            None => (DEFAULT_STATE_DIRECTORY.get()?.as_path(), "run"),
        };
        let directory = state_directory.join(RECORD_DIRECTORY);
        Self::create_in(&directory, &format!("{name}-{}", id.get()))
            .inspect_err(|error| tracing::debug!(%error, "cannot record a process tree"))
            .ok()
    }

    fn create_in(directory: &Path, file_name: &str) -> std::io::Result<Self> {
        // This fails if the directory exists. Any other error recurs when the file is created.
        _ = fs::create_new_private_dir(directory);
        // The file is named after it is locked, or another runner could treat it as stale.
        let file = tempfile::NamedTempFile::new_in(directory)?;
        file.as_file().lock()?;
        let path = directory.join(file_name);
        Ok(Self { _lock: file.persist(&path)?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes the record. No process of the tree may be left.
    pub fn remove(self) {
        if let Err(error) = fs_err::remove_file(&self.path) {
            tracing::debug!(%error, "cannot remove the record of a process tree");
        }
    }
}

/// Sets the directory that records trees without a `SpawnContext::process_lock_file`.
pub fn set_state_directory(state_directory: &Path) {
    DEFAULT_STATE_DIRECTORY.get_or_init(|| state_directory.to_owned());
}

/// Terminates the processes that dead runners have recorded in `state_directory`.
pub async fn terminate_orphans(state_directory: &Path) -> Result<()> {
    terminate_recorded_trees(state_directory, None).await
}

/// Terminates the trees whose records in `state_directory` are unlocked. The records of the process
/// lock file `released_lock_name` count as unlocked, because a dying runner releases its locks one by one.
pub(super) async fn terminate_recorded_trees(
    state_directory: &Path,
    released_lock_name: Option<&str>,
) -> Result<()> {
    let entries = state_directory.join(RECORD_DIRECTORY).read_dir().into_iter().flatten().flatten();
    let stale_records = entries.filter_map(|entry| {
        let path = entry.path();
        let (name, id) = path.file_name()?.to_str()?.rsplit_once('-')?;
        let id = TreeId::parse(id)?;
        (Some(name) == released_lock_name || !FileLock::is_held(&path)).then_some((id, path))
    });
    let stale_records: Vec<_> = stale_records.collect();
    if !stale_records.is_empty() {
        let selector =
            load_selector(stale_records.iter().map(|(id, path)| (*id, Some(path.as_path()))));
        terminate_trees(|| selector.clone(), GRACE_PERIOD).await?;
    }
    // Another runner may have removed the same records.
    stale_records
        .iter()
        .try_for_each(|(_, path)| fs::ignore_not_found(fs_err::remove_file(path)).map(drop))
}

/// Sends SIGTERM, and SIGKILL after `grace_period`, to the other processes that match a selector, and
/// waits until they have exited. `build_selector` is called repeatedly, because they can fork meanwhile.
pub(super) async fn terminate_trees(
    build_selector: impl Fn() -> TreeSelector,
    grace_period: Duration,
) -> Result<()> {
    let api = get_process_api();
    let stopwatch = Stopwatch::start();
    let mut seen: HashSet<ProcessId> = HashSet::new();
    // A descendant with another id, as under a nested tickoff, stays known after its parent exits.
    let mut signalled: HashSet<ProcessId> = HashSet::new();
    loop {
        let members = api.find_tree_members(&build_selector()).into_iter().map(|member| member.id);
        let members: HashSet<_> = members.filter(|member| member.pid != getpid()).collect();
        if members.is_empty() && signalled.is_empty() {
            return Ok(());
        }
        let mut orphans = select_trees(api.list_processes(), |process| {
            members.contains(&process.id) || signalled.contains(&process.id)
        });
        // A process of another user, as under sudo, cannot be signalled.
        orphans.retain(|orphan| test_kill_process(orphan.id.pid).is_ok());
        // A member that has exited between the two listings may have left a new child.
        let has_new_members = members.iter().any(|member| !seen.contains(member));
        if orphans.is_empty() && !has_new_members {
            return Ok(());
        }
        seen.extend(members);
        if stopwatch.elapsed() > EXIT_TIMEOUT {
            let pids = Vec::from_iter(orphans.iter().map(|orphan| orphan.id.pid.to_string()));
            let pids = format_list(&pids);
            let timeout = format_duration(EXIT_TIMEOUT);
            return Err(error_with_hint(
                format!("orphaned processes ({pids}) have not exited {timeout} after SIGKILL"),
                "check whether they are blocked on a file system, then run the command again",
            ));
        }
        for orphan in orphans {
            let is_new = signalled.insert(orphan.id);
            if stopwatch.elapsed() > grace_period {
                api.signal_process(&orphan.id, Signal::KILL);
            } else if is_new {
                tracing::debug!(pid = %orphan.id.pid, "terminating an orphaned process");
                api.signal_process(&orphan.id, Signal::TERM);
                api.signal_process(&orphan.id, Signal::CONT);
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
