//! Finds the file that a runner names with a path relative to an unknown directory.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct SourceLocation {
    pub path: PathBuf,
    pub line_number: u32,
}

impl SourceLocation {
    pub fn parse(path: &str, line_number: &str) -> Option<Self> {
        Some(Self { path: path.into(), line_number: line_number.parse().ok()? })
    }

    /// Returns `path:line` with the result of [`find_source_file`].
    pub fn resolve(&self, directory: &Path, project_root: &Path) -> Option<String> {
        let path = find_source_file(&self.path, directory, project_root)?;
        Some(format!("{path}:{}", self.line_number))
    }
}

/// Looks for `path` in `directory` and its ancestors, and returns it relative to `project_root`.
pub fn find_source_file(path: &Path, directory: &Path, project_root: &Path) -> Option<String> {
    let mut directories = directory.ancestors().take_while(|path| path.starts_with(project_root));
    let file = directories.find_map(|directory| directory.join(path).canonicalize().ok())?;
    Some(file.strip_prefix(project_root).ok()?.to_string_lossy().into_owned())
}
