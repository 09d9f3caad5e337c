//! Stores each commit's baseline in a file, so that its children need not measure it again, even in
//! another runner. This is a cache: a missing or unreadable file costs one more run of the check.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use anyhow::Result;
use tickoff_core::testing::Baseline;
use tickoff_sys::fs;
use tickoff_sys::git::Oid;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::compute_digest;
use tokio::sync::watch;

/// The newest files are kept: at least `MIN_FILE_COUNT`, and more within the other two limits.
const MIN_FILE_COUNT: usize = 4;
const MAX_FILE_COUNT: usize = 64;
const MAX_TOTAL_BYTES: u64 = 64 << 20;

type CommitCheck = (Oid, ShellCommand);

pub struct BaselineStore {
    directory: PathBuf,
    /// The values of `--check-report`. They affect the results, so each file's name depends on them.
    report_globs: Vec<String>,
    /// The measurements that this runner has started. One ends with its last guard.
    /// The key has the commit, and not the tree, so that no two commits can wait for each other.
    measurements: RefCell<HashMap<CommitCheck, Weak<watch::Sender<()>>>>,
}

/// Makes [`BaselineStore::wait_for_measurement`] wait until it is dropped.
pub struct MeasurementGuard {
    _sender: Rc<watch::Sender<()>>,
}

impl BaselineStore {
    pub fn new(directory: PathBuf, report_globs: Vec<String>) -> Self {
        Self { directory, report_globs, measurements: RefCell::default() }
    }

    pub fn start_measurement(&self, commit: &Oid, check: &ShellCommand) -> MeasurementGuard {
        let mut measurements = self.measurements.borrow_mut();
        measurements.retain(|_, sender| sender.strong_count() > 0);
        let entry = measurements.entry((commit.clone(), check.clone())).or_default();
        let sender = entry.upgrade().unwrap_or_default();
        *entry = Rc::downgrade(&sender);
        MeasurementGuard { _sender: sender }
    }

    pub async fn wait_for_measurement(&self, commit: &Oid, check: &ShellCommand) {
        let key = (commit.clone(), check.clone());
        let sender = self.measurements.borrow().get(&key).and_then(Weak::upgrade);
        if let Some(mut receiver) = sender.map(|sender| sender.subscribe()) {
            _ = receiver.changed().await;
        }
    }

    pub fn read_baseline(&self, key: &str, check: &ShellCommand) -> Option<Baseline> {
        fs::read_record(&self.get_path(key, check))
            .inspect_err(|error| tracing::debug!(%error, "ignoring an unreadable baseline"))
            .ok()?
    }

    /// Replaces the stored baseline, or removes it if `baseline` is `None`.
    pub fn write_baseline(&self, key: &str, check: &ShellCommand, baseline: Option<&Baseline>) {
        let path = self.get_path(key, check);
        let write = || -> Result<()> {
            let Some(baseline) = baseline else { return fs::remove_path(&path) };
            fs::create_private_dir(&self.directory)?;
            fs::write_record(&path, baseline)?;
            self.remove_old_files()
        };
        if let Err(error) = write() {
            tracing::debug!(%error, "cannot store a baseline");
        }
    }

    fn get_path(&self, key: &str, check: &ShellCommand) -> PathBuf {
        let identity = (&check.command, &check.directory, &self.report_globs);
        self.directory.join(format!("{key}-{}.json", compute_digest(&format!("{identity:?}"))))
    }

    fn remove_old_files(&self) -> Result<()> {
        let read_metadata = |path: PathBuf| {
            let metadata = path.metadata().ok()?;
            Some((Reverse(metadata.modified().ok()?), metadata.len(), path))
        };
        let paths = fs::list_files_with_extension(&self.directory, "json");
        let mut files: Vec<_> = paths.filter_map(read_metadata).collect();
        files.sort();
        let mut total_bytes = 0;
        for (index, (_, byte_count, path)) in files.into_iter().enumerate() {
            total_bytes += byte_count;
            if index >= MAX_FILE_COUNT || index >= MIN_FILE_COUNT && total_bytes > MAX_TOTAL_BYTES {
                fs::remove_path(&path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn create_store() -> (tempfile::TempDir, BaselineStore, ShellCommand) {
        let directory = tempfile::tempdir().unwrap();
        let store = BaselineStore::new(directory.path().join("baselines"), Vec::new());
        (directory, store, ShellCommand::new("make test", ""))
    }

    #[test]
    fn baseline_belongs_to_one_key_command_and_list_of_globs() {
        let (_directory, store, check) = create_store();
        store.write_baseline("a", &check, Some(&Baseline::default()));
        assert!(store.read_baseline("a", &check).is_some());
        assert!(store.read_baseline("b", &check).is_none());
        assert!(store.read_baseline("a", &ShellCommand::new("make test", "web")).is_none());
        let other_store = BaselineStore::new(store.directory.clone(), vec!["*.xml".into()]);
        assert!(other_store.read_baseline("a", &check).is_none());

        store.write_baseline("a", &check, None);
        assert!(store.read_baseline("a", &check).is_none());
    }

    #[test]
    fn corrupt_file_counts_as_missing() {
        let (_directory, store, check) = create_store();
        store.write_baseline("a", &check, Some(&Baseline::default()));
        std::fs::write(store.get_path("a", &check), "{").unwrap();
        assert!(store.read_baseline("a", &check).is_none());
    }

    #[test]
    fn number_and_size_of_files_are_bounded() {
        let (_directory, store, check) = create_store();
        for index in 0..2 * MAX_FILE_COUNT {
            store.write_baseline(&index.to_string(), &check, Some(&Baseline::default()));
        }
        let list_files = || Vec::from_iter(fs::list_files_with_extension(&store.directory, "json"));
        assert_eq!(list_files().len(), MAX_FILE_COUNT);

        for path in list_files() {
            std::fs::File::create(path).unwrap().set_len(MAX_TOTAL_BYTES).unwrap();
        }
        store.remove_old_files().unwrap();
        assert_eq!(list_files().len(), MIN_FILE_COUNT);
    }

    #[tokio::test]
    async fn wait_ends_with_the_last_guard_of_the_measurement() {
        let (_directory, store, check) = create_store();
        let commit = Oid::from("a");
        let guard = store.start_measurement(&commit, &check);
        drop(store.start_measurement(&commit, &check));
        let wait =
            || tokio::time::timeout(Duration::ZERO, store.wait_for_measurement(&commit, &check));
        assert!(wait().await.is_err());
        drop(guard);
        assert!(wait().await.is_ok());
    }
}
