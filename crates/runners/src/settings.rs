//! The file through which a recorder configures its hooks and shims.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use tickoff_core::testing::TestId;
use tickoff_sys::fs;

pub const FILE_NAME: &str = "settings.json";

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct RecordSettings {
    /// The canonical path of the work tree.
    pub project_root: PathBuf,
    /// The tests to run, without the numbers that distinguish equal ids.
    pub selection: Option<Vec<TestId>>,
    pub continues_after_failures: bool,
}

impl RecordSettings {
    pub fn load(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE_NAME);
        fs::read_record(&path)?.with_context(|| format!("{} does not exist", path.display()))
    }

    pub fn save(&self, directory: &Path) -> Result<()> {
        fs::write_record(&directory.join(FILE_NAME), self)
    }
}
