//! Reads changed files for the guard, from git's objects.

mod changed_file;
mod secret_scan;

use std::collections::HashMap;

use anyhow::Result;

use self::changed_file::{ChangedFile, MAX_LOADED_BYTES};
use tickoff_core::file_change::FileChange;
use tickoff_core::guard::{self, Violation};
use tickoff_sys::git::{ObjectStore, TreeChange, TreeEntry};

/// Larger files are generated or data, so the rules for tests and checks skip them.
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_TOTAL_TEXT_BYTES: usize = 256 << 20;

/// The changes between two trees, each with its `FileChange` at the same index.
pub struct ChangeSet<'a> {
    objects: &'a ObjectStore,
    changes: &'a [TreeChange],
    pub file_changes: Vec<FileChange>,
}

impl ChangeSet<'_> {
    /// Returns a violation for each file that gains a conflict marker.
    pub async fn find_conflict_markers(&self, task_text: &str) -> Result<Vec<Violation>> {
        let mut violations = Vec::new();
        for file in self.list_files() {
            let FileChange { path, old_size, new_size, is_moved, .. } = file.file_change;
            let is_too_large = *old_size.max(new_size) > MAX_LOADED_BYTES;
            if !file.tree_change.new.is_file() || *is_moved || is_too_large {
                continue;
            }
            let new_content = file.load_new_content().await?;
            if !new_content.contains(&0) {
                let old_content = file.load_old_content().await?;
                let old_text = String::from_utf8_lossy(&old_content);
                let new_text = String::from_utf8_lossy(&new_content);
                violations.extend(guard::find_added_marker(path, &old_text, &new_text, task_text));
            }
        }
        Ok(violations)
    }

    /// Returns the most severe violation of each file that adds a secret which the commit `base`
    /// lacks. Searches only the paths that satisfy `is_selected`.
    pub async fn find_secret_violations(
        &self,
        base: &str,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<Vec<Violation>> {
        secret_scan::find_violations(&self.list_files(), base, is_selected).await
    }

    /// Returns the violations of [`Self::find_secret_violations`] that are always rejected, even if
    /// the agent confirms them.
    pub async fn find_secrets(
        &self,
        base: &str,
        is_selected: impl Fn(&str) -> bool,
    ) -> Result<Vec<Violation>> {
        let mut violations = self.find_secret_violations(base, is_selected).await?;
        violations.retain(secret_scan::is_rejected);
        Ok(violations)
    }

    fn list_files(&self) -> Vec<ChangedFile<'_>> {
        let objects = self.objects;
        let pairs = self.changes.iter().zip(&self.file_changes);
        pairs
            .map(|(tree_change, file_change)| ChangedFile { objects, tree_change, file_change })
            .collect()
    }
}

/// Reads the text of the files in `changes`, up to the size limits.
pub async fn load_change_set<'a>(
    objects: &'a ObjectStore,
    changes: &'a [TreeChange],
) -> Result<ChangeSet<'a>> {
    let mut remaining_bytes = MAX_TOTAL_TEXT_BYTES;
    let mut read_entry = async |entry: &TreeEntry| {
        let size = if has_blob(entry) { objects.read_size(&entry.oid).await? } else { 0 };
        if !entry.is_file() {
            return anyhow::Ok((size, Some(String::new())));
        }
        if size > MAX_TEXT_BYTES.min(remaining_bytes) {
            return Ok((size, None));
        }
        let bytes = objects.read_object(&entry.oid).await?;
        remaining_bytes -= size;
        Ok((size, (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned())))
    };
    let mut file_changes = Vec::new();
    for (TreeChange { path, old, new }, is_moved) in changes.iter().zip(detect_moves(changes)) {
        let (old_size, old_text) = read_entry(old).await?;
        let (new_size, new_text) = read_entry(new).await?;
        let (old_text, new_text) = old_text.zip(new_text).unwrap_or_default();
        file_changes.push(FileChange {
            path: path.to_string_lossy().into_owned(),
            old: (!old.is_absent()).then_some(old_text),
            new: (!new.is_absent()).then_some(new_text),
            old_size,
            new_size,
            is_moved,
            is_submodule: new.is_submodule(),
        });
    }
    Ok(ChangeSet { objects, changes, file_changes })
}

fn has_blob(entry: &TreeEntry) -> bool {
    !entry.is_absent() && !entry.is_submodule()
}

/// Pairs deletions with additions of the same object, and returns which changes are in a pair.
fn detect_moves(changes: &[TreeChange]) -> Vec<bool> {
    let mut deletion_indexes = HashMap::<_, Vec<_>>::new();
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.new.is_absent()) {
        deletion_indexes.entry(&change.old.oid).or_default().push(index);
    }
    let mut is_moved = vec![false; changes.len()];
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.old.is_absent()) {
        if let Some(source_index) = deletion_indexes.get_mut(&change.new.oid).and_then(Vec::pop) {
            is_moved[source_index] = true;
            is_moved[index] = true;
        }
    }
    is_moved
}
