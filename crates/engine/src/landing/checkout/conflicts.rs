//! Finds the user's uncommitted files that a landing would overwrite.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use tickoff_sys::fs;
use tickoff_sys::git::{Git, Oid, TreeChange};

/// Returns the files at, above or below a path that `changes` add. `git read-tree` would overwrite
/// them if they are ignored.
pub async fn find_untracked_conflicts(git: &Git, changes: &[TreeChange]) -> Result<Vec<PathBuf>> {
    let fold_case = |path: &Path| path.to_string_lossy().to_lowercase();
    let removed = changes.iter().filter(|change| change.new.is_absent());
    let removed: HashMap<_, _> =
        removed.map(|change| (fold_case(&change.path), &change.path)).collect();
    // On a case-insensitive file system, the new path of a renamed file resolves to the old file.
    let is_removed = |file: &PathBuf| {
        removed
            .get(&fold_case(file))
            .is_some_and(|&path| path == file || !fs::exists_with_exact_case(&git.work_tree, file))
    };
    let mut conflicts = Vec::new();
    for change in changes.iter().filter(|change| change.old.is_absent()) {
        let mut files = list_files_occupying(&git.work_tree, change);
        files.retain(|file| !is_removed(file));
        // git skips a file if its index entry is already the new one.
        if !files.is_empty()
            && git.read_index_entry(&change.path).await?.as_ref() != Some(&change.new)
        {
            conflicts.append(&mut files);
        }
    }
    conflicts.dedup();
    Ok(conflicts)
}

/// Returns paths relative to `root`.
fn list_files_occupying(root: &Path, change: &TreeChange) -> Vec<PathBuf> {
    let mut prefix = PathBuf::new();
    for component in &change.path {
        prefix.push(component);
        match root.join(&prefix).symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {}
            Ok(_) => return vec![prefix],
            Err(_) => return Vec::new(),
        }
    }
    // A submodule takes over an existing directory.
    if change.new.is_submodule() {
        return Vec::new();
    }
    let entries = ignore::WalkBuilder::new(root.join(prefix)).standard_filters(false).build();
    let files =
        entries.flatten().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}

/// Returns the paths of `changes` whose file or index entry differs from `parent`. The index must
/// have been refreshed.
pub async fn find_modified_conflicts(
    git: &Git,
    changes: &[TreeChange],
    parent: &Oid,
) -> Result<Vec<PathBuf>> {
    let modified =
        git.command(["diff-index", "-z", "--name-only", parent, "--"]).read_paths().await?;
    let modified: HashSet<_> = modified.into_iter().collect();
    Ok(changes
        .iter()
        .map(|change| &change.path)
        .filter(|path| modified.contains(*path))
        .cloned()
        .collect())
}
