//! Helpers for the directories of subprojects.

use std::path::{Component, Path, PathBuf};

use tickoff_util::text::quote_for_shell;

/// Directories whose projects are not part of the repository's test suite, or need a device,
/// a browser or a special toolchain.
pub const EXCLUDED_DIRECTORIES: &str = "android bench benches benchmark benchmarks demo demos doc docs \
    e2e example examples fixtures fuzz ios playground samples templates testdata third_party vendor";

/// Returns `command` in a subshell that runs in `directory`, so that it can be joined with `&&`.
pub fn wrap_in_directory(directory: &Path, command: &str) -> String {
    if directory.as_os_str().is_empty() {
        return command.into();
    }
    format!("(cd {} && {command})", quote_for_shell(&directory.to_string_lossy()))
}

/// Removes `.` and `..` from `path` without accessing the file system.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normalized.pop(),
            component => normalized.push(component),
        }
    }
    normalized
}
