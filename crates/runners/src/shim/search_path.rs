//! Creates the directory of shims, and finds the real programs that they hide on `PATH`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use crate::record::RECORDS_DIRECTORY;
use crate::settings;

/// The directory of the shims, inside the recorder's directory.
const SHIM_DIRECTORY: &str = "bin";

static EXECUTABLE_PATH: OnceLock<PathBuf> = OnceLock::new();

/// Sets the target of the shims, which must call [`run_shim`](super::run_shim). No shim is created
/// without it. A process reads its own path at startup, because an upgrade invalidates the value.
pub fn register_executable(path: PathBuf) {
    EXECUTABLE_PATH.get_or_init(|| path);
}

/// The directories of a `PATH` variable.
pub struct SearchPath(Vec<PathBuf>);

impl SearchPath {
    pub fn parse(value: &OsStr) -> Self {
        Self(env::split_paths(value).collect())
    }

    /// Creates a shim for each of `names` in the recorder's `directory`. A program that is not
    /// installed gets none, because scripts test for its presence.
    pub fn prepend_shims<'a>(
        &mut self,
        directory: &Path,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let shim_directory = directory.join(SHIM_DIRECTORY);
        fs_err::create_dir(&shim_directory)?;
        if let Some(executable) = EXECUTABLE_PATH.get() {
            for name in names.filter(|name| self.find_program(name).is_some()) {
                fs_err::os::unix::fs::symlink(executable, shim_directory.join(name))?;
            }
        }
        self.0.insert(0, shim_directory);
        Ok(())
    }

    /// Returns the program that the shim `name` hides. Directories before the shim's come last,
    /// because a program in them may be a wrapper that has started the shim.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let shim_index = self.0.iter().position(|path| is_shim_directory(path)).unwrap_or(0);
        let (preceding, following) = self.0.split_at(shim_index);
        let directories = following.iter().chain(preceding).filter(|path| !is_shim_directory(path));
        // The prefix turns an empty entry, which means the working directory, into a path.
        let mut programs = directories.map(|path| Path::new(".").join(path).join(name));
        programs.find(|path| is_executable(path) && !is_link_to_shim(path))
    }

    pub fn without_shims(mut self) -> Self {
        self.0.retain(|path| !is_shim_directory(path));
        self
    }

    pub fn format(&self) -> Result<OsString> {
        Ok(env::join_paths(&self.0)?)
    }
}

/// Returns whether `path` holds shims, including those of a tickoff process that started this one.
fn is_shim_directory(path: &Path) -> bool {
    path.ends_with(SHIM_DIRECTORY)
        && [RECORDS_DIRECTORY, settings::FILE_NAME]
            .iter()
            .all(|name| path.with_file_name(name).exists())
}

/// A script may have linked the result of `command -v` into another directory on `PATH`.
fn is_link_to_shim(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|target| EXECUTABLE_PATH.get() == Some(&target))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_real_program_is_the_first_executable_after_the_shims() {
        let root = tempfile::tempdir().unwrap();
        let names = ["wrapper", "a/bin", "b/bin", "data", "real/bin"];
        let directories = names.map(|name| root.path().join(name));
        for directory in &directories {
            let mode = if directory.ends_with("data") { 0o644 } else { 0o755 };
            std::fs::create_dir_all(directory).unwrap();
            std::fs::write(directory.join("go"), "").unwrap();
            std::fs::set_permissions(directory.join("go"), PermissionsExt::from_mode(mode))
                .unwrap();
        }
        for path in ["a/records", "a/settings.json", "b/records", "b/settings.json"] {
            std::fs::write(root.path().join(path), "").unwrap();
        }
        let search_path = SearchPath(directories.into());
        assert_eq!(search_path.find_program("go"), Some(root.path().join("real/bin/go")));
        assert_eq!(search_path.find_program("cargo"), None);
        assert_eq!(search_path.without_shims().0.len(), 3);
    }
}
