//! Stores the records from which a later run resumes tasks in place.

use std::path::PathBuf;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_sys::fs;

use crate::slots::InPlaceRecord;
use crate::state_paths;

/// The records of one plan's tasks.
pub struct InPlaceRecordStore {
    pub directory: PathBuf,
    pub plan_path: PathBuf,
}

impl InPlaceRecordStore {
    pub fn read_record(&self, task: &TaskKey) -> Result<Option<InPlaceRecord>> {
        let record: Option<InPlaceRecord> = fs::read_record(&self.get_path(task))?;
        Ok(record.filter(|record| record.plan == self.plan_path))
    }

    pub fn write_record(&self, task: &TaskKey, record: &InPlaceRecord) -> Result<()> {
        fs::write_record(&self.get_path(task), record)
    }

    pub fn remove_record(&self, task: &TaskKey) -> Result<()> {
        fs::remove_path(&self.get_path(task))
    }

    pub fn has_record(&self, task: &TaskKey) -> bool {
        self.get_path(task).exists()
    }

    fn get_path(&self, task: &TaskKey) -> PathBuf {
        state_paths::get_in_place_task_file(&self.directory, task)
    }
}
