//! Finds the manifests that determine which language environments a project needs.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use tickoff_util::text::contains_word;

use crate::detection::is_python_manifest;

/// Directories that hold dependencies or build output, which are too large to search.
const GENERATED_DIRECTORIES: &str = "build dist env node_modules target vendor venv";

/// Finds the Cargo, Ruby and Python manifests in `root` and up to two directories below it,
/// shallowest first. Paths are relative to `root`.
pub fn find_manifests(root: &Path) -> Vec<PathBuf> {
    const MAX_DEPTH: usize = 3;
    /// Keeps startup fast in a large repository.
    const MAX_ENTRY_COUNT: usize = 2_000;
    let mut manifests = Vec::new();
    let mut entry_count = 0;
    let mut directories = VecDeque::from([PathBuf::new()]);
    while entry_count < MAX_ENTRY_COUNT
        && let Some(directory) = directories.pop_front()
    {
        for entry in root.join(&directory).read_dir().into_iter().flatten().flatten() {
            entry_count += 1;
            let path = directory.join(entry.file_name());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let name = entry.file_name().to_string_lossy().into_owned();
                let is_source =
                    !name.starts_with('.') && !contains_word(GENERATED_DIRECTORIES, &name);
                if is_source && path.iter().count() < MAX_DEPTH {
                    directories.push_back(path);
                }
            } else if path.ends_with("Cargo.toml")
                || path.ends_with("Gemfile")
                || is_python_manifest(&path)
            {
                manifests.push(path);
            }
        }
    }
    manifests.sort_by_key(|path| (path.iter().count(), path.clone()));
    manifests
}
