//! The stored records of a plan's pull requests. Each has its own file, so that a write takes
//! constant time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tickoff_core::plan::TaskKey;
use tickoff_core::pull_requests::{PullRequestRecord, TickRecord};
use tickoff_sys::fs::{self, FileLock};

use crate::state_paths;

const TICKS_FILE: &str = "ticks.json";
const LOCK_FILE: &str = "lock";

/// Only the holder of [`Self::acquire_lock`] may write.
pub struct PullRequestStore {
    directory: PathBuf,
}

#[derive(Clone, Copy)]
pub enum RecordKind {
    /// The pull request with a task's work.
    Task,
    /// The draft on which a task asks for a reply.
    Question,
}

impl RecordKind {
    fn get_file_prefix(self) -> &'static str {
        match self {
            Self::Task => "task-",
            Self::Question => "question-",
        }
    }
}

#[derive(Deserialize, Serialize)]
struct StoredRecord<T> {
    format: u32,
    content: T,
}

impl PullRequestStore {
    pub fn new(state_directory: &Path, scope: &str) -> Self {
        Self { directory: state_paths::get_pull_requests_directory(state_directory, scope) }
    }

    pub async fn acquire_lock(&self) -> Result<FileLock> {
        fs::create_private_dir(&self.directory)?;
        FileLock::acquire(&self.directory.join(LOCK_FILE)).await
    }

    /// Returns whether any runner has polled within `interval`.
    pub fn was_polled_within(&self, interval: Duration) -> bool {
        let poll_time = self.directory.join(LOCK_FILE).metadata().and_then(|file| file.modified());
        poll_time.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed < interval))
    }

    pub fn record_poll(&self, lock: &FileLock) -> Result<()> {
        Ok(lock.duplicate_handle()?.set_modified(SystemTime::now())?)
    }

    /// Fails if a record is unreadable, because its task would get a second pull request.
    pub fn read_records(&self, kind: RecordKind) -> Result<BTreeMap<TaskKey, PullRequestRecord>> {
        let mut records = BTreeMap::new();
        for entry in fs_err::read_dir(&self.directory)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let key =
                name.strip_prefix(kind.get_file_prefix()).and_then(|key| key.strip_suffix(".json"));
            if let Some(key) = key {
                records.insert(TaskKey::from_name(key), self.read_file(&name)?);
            }
        }
        Ok(records)
    }

    pub fn write_record(
        &self,
        kind: RecordKind,
        key: &TaskKey,
        record: &PullRequestRecord,
    ) -> Result<()> {
        self.write_file(&format_file_name(kind, key), record)
    }

    pub fn rename_record(&self, old_key: &TaskKey, new_key: &TaskKey) -> Result<()> {
        let [old_path, new_path] = [old_key, new_key]
            .map(|key| self.directory.join(format_file_name(RecordKind::Task, key)));
        Ok(fs_err::rename(old_path, new_path)?)
    }

    pub fn delete_record(&self, kind: RecordKind, key: &TaskKey) -> Result<()> {
        fs::remove_path(&self.directory.join(format_file_name(kind, key)))
    }

    pub fn read_ticks(&self) -> Result<TickRecord> {
        self.read_file(TICKS_FILE)
    }

    pub fn write_ticks(&self, record: &TickRecord) -> Result<()> {
        self.write_file(TICKS_FILE, record)
    }

    fn read_file<T: Default + DeserializeOwned>(&self, name: &str) -> Result<T> {
        let record = fs::read_record::<StoredRecord<T>>(&self.directory.join(name))?;
        Ok(record.map(|record| record.content).unwrap_or_default())
    }

    fn write_file(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let record = StoredRecord { format: fs::FORMAT_VERSION, content };
        fs::write_record(&self.directory.join(name), &record)
    }
}

fn format_file_name(kind: RecordKind, key: &TaskKey) -> String {
    format!("{}{key}.json", kind.get_file_prefix())
}
