//! The access that a harness needs outside its working directory. Only its own process is granted it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::secrets;
use crate::fs;
use crate::process::{PathAccess, Sandbox};
use tickoff_util::text::contains_word;

/// The files and variables that one harness needs inside the sandbox.
#[derive(Default)]
pub struct SandboxRequirements {
    /// Writable directories that hold the harness's credentials and sessions.
    pub state_directories: Vec<PathBuf>,
    /// Entries of `state_directories` that would run code in the user's own sessions, or instruct them.
    /// The names are separated by spaces, and a directory's name ends with a slash.
    pub read_only_entries: &'static str,
    /// Patterns for further read-only entries, which cannot be created in advance.
    pub read_only_patterns: &'static [&'static str],
    /// Read-only files that the harness would create at its first start, with their content.
    pub initial_files: Vec<(PathBuf, &'static str)>,
    /// Files that hold the credentials of the harness or of its model provider.
    pub credential_files: Vec<PathBuf>,
    /// Patterns for the environment variables that the harness authenticates with.
    pub credential_variables: Vec<String>,
}

impl SandboxRequirements {
    /// Returns the directory that `variable` names, or else `default_directory` in the user's home.
    pub fn resolve_directory(variable: &str, default_directory: &str) -> Option<PathBuf> {
        let configured =
            std::env::var_os(variable).filter(|directory| !directory.is_empty()).map(PathBuf::from);
        configured.or_else(|| Some(std::env::home_dir()?.join(default_directory)))
    }

    /// Returns the requirements of a harness that may use any provider.
    pub fn with_api_keys() -> Self {
        Self::default().with_variables(&["*_API_KEY"])
    }

    pub fn with_variables(mut self, patterns: &[&str]) -> Self {
        self.credential_variables.extend(patterns.iter().map(|&pattern| pattern.into()));
        self
    }

    pub fn with_google_cloud(mut self) -> Self {
        self.credential_files.extend(Self::resolve_directory("CLOUDSDK_CONFIG", ".config/gcloud"));
        self.credential_files
            .extend(std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from));
        self.with_variables(&["GOOGLE_*", "CLOUDSDK_*"])
    }

    /// Creates the required files and directories, and returns `sandbox` with access to them.
    pub fn apply_to(&self, mut sandbox: Sandbox) -> Result<Sandbox> {
        self.initial_files
            .iter()
            .try_for_each(|(file, content)| create_if_missing(file, content))?;
        for directory in &self.state_directories {
            fs::create_private_dir(directory)?;
            let settings = self.read_only_entries.split_whitespace();
            settings.clone().try_for_each(|name| create_placeholder(directory, name))?;
            let is_setting = |entry: &fs_err::DirEntry| {
                // Settings may refer to a script in the same directory, such as a status line command.
                is_script(&entry.path())
                    || secrets::matches_any_pattern(
                        &entry.file_name().to_string_lossy(),
                        self.read_only_patterns,
                    )
            };
            let matching_paths =
                fs_err::read_dir(directory)?.flatten().filter(is_setting).map(|entry| entry.path());
            let read_only_paths = settings.map(|name| directory.join(name)).chain(matching_paths);
            sandbox = sandbox
                .with_access(PathAccess::Write, [directory])
                .with_access(PathAccess::Read, read_only_paths);
        }
        sandbox.removed_variables.retain(|name| {
            !secrets::matches_any_pattern(&name.to_string_lossy(), &self.credential_variables)
        });
        Ok(sandbox.with_access(PathAccess::Read, &self.credential_files))
    }
}

/// Creates the entry `name` empty if it is missing, because only an existing path can be made read-only.
fn create_placeholder(directory: &Path, name: &str) -> Result<()> {
    match name.strip_suffix('/') {
        Some(directory_name) if directory.join(directory_name).symlink_metadata().is_ok() => Ok(()),
        Some(directory_name) => Ok(fs_err::create_dir_all(directory.join(directory_name))?),
        None => create_if_missing(
            &directory.join(name),
            if name.ends_with(".json") { "{}\n" } else { "" },
        ),
    }
}

/// Writes `content` to `file`, unless anything exists at that path. Does not follow a symbolic link.
fn create_if_missing(file: &Path, content: &str) -> Result<()> {
    fs_err::create_dir_all(file.parent().unwrap_or(file))?;
    match fs_err::File::create_new(file) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        file => Ok(file?.write_all(content.as_bytes())?),
    }
}

fn is_script(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o100 != 0)
        || contains_word("sh bash zsh py js mjs cjs ts", &extension)
}
