//! The settings that apply to every command that is spawned in one directory.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::sandbox_rules::Sandbox;

/// The working directory, environment and sandbox in which commands are spawned.
#[derive(Clone, Debug, Default)]
pub struct SpawnContext {
    pub directory: PathBuf,
    /// Changes to the environment. A value of `None` removes the variable.
    pub env: Vec<(&'static str, Option<OsString>)>,
    /// A file that stays locked while any process spawned with this context is alive.
    pub process_lock_file: Option<PathBuf>,
    /// Whether the command gets time to finish after tickoff has died.
    pub outlives_runner: bool,
    pub sandbox: Option<Sandbox>,
}

impl SpawnContext {
    /// Appends `subdirectory` to `directory`, and creates the result if it does not exist.
    pub fn with_subdirectory(mut self, subdirectory: &Path) -> Result<Self> {
        self.directory.extend(subdirectory);
        fs_err::create_dir_all(&self.directory)?;
        Ok(self)
    }

    /// Removes the sandbox, for an internal command that runs no project code.
    pub fn without_sandbox(self) -> Self {
        Self { sandbox: None, ..self }
    }
}
