//! The separated files of the difference between two trees.

use std::path::Path;

use anyhow::Result;
use tickoff_core::file_change::FileChange;
use tickoff_core::guard::{self, Finding};
use tickoff_core::separation::{BaseFiles, Classifier, FileContent, SeparatedFile, separate_files};
use tickoff_sys::git::{ObjectStore, Oid, TreeChange, TreeEntry, format_tree_revision};
use tickoff_util::shell_command::ShellCommand;

use crate::slots::load_change_set;
use crate::source::is_plan_file;

/// A larger file is not followed as a script of the check.
const MAX_SCRIPT_BYTES: usize = 512 << 10;

/// One changed path: its git entries, its texts, and its separation into tests and source.
pub struct ComparedFile {
    tree_change: TreeChange,
    pub change: FileChange,
    pub parts: SeparatedFile,
}

impl ComparedFile {
    /// Describes a change that has no text, such as one of a binary file, a link or a mode.
    pub fn describe_entries(&self) -> String {
        let describe_entry = |entry: &TreeEntry, size| match entry.is_absent() {
            true => "no file".to_owned(),
            false => format!("{size} bytes (mode {}, object {})", entry.mode, entry.oid),
        };
        let old = describe_entry(&self.tree_change.old, self.change.old_size);
        let new = describe_entry(&self.tree_change.new, self.change.new_size);
        format!("There is no text to compare. Before: {old}. After: {new}.\n")
    }
}

pub struct TreeComparison {
    old_tree: Oid,
    new_tree: Oid,
    pub files: Vec<ComparedFile>,
    pub findings: Vec<Finding>,
}

impl TreeComparison {
    /// Compares two trees or commits, except for the plan at `plan_path`.
    pub async fn load(
        objects: &ObjectStore,
        [old_tree, new_tree]: [&Oid; 2],
        plan_path: Option<&Path>,
        checks: &[ShellCommand],
    ) -> Result<Self> {
        let mut tree_changes = objects.diff_trees(old_tree, new_tree).await?;
        tree_changes.retain(|change| !is_plan_file(&change.path, plan_path));
        let changes = load_change_set(objects, &tree_changes).await?.file_changes;
        let classifier = load_classifier(objects, old_tree, &changes, checks).await?;
        let mut findings = Vec::from_iter(guard::find_settings_change(&changes));
        if !checks.is_empty() {
            findings.extend(guard::find_check_weakening(&changes, &classifier));
        }
        let separated_files = separate_files(&changes, &classifier);
        let mut files = Vec::new();
        for ((tree_change, change), mut parts) in
            tree_changes.into_iter().zip(changes).zip(separated_files)
        {
            if only_makes_executable(&tree_change) {
                parts.is_edit = false;
                parts.with_old_tests = FileContent::New;
            }
            // Without a check, no test runs, so no edit can hide a failure.
            parts.is_edit &= !checks.is_empty();
            parts.is_inseparable &= !checks.is_empty();
            tracing::debug!(change.path, ?parts.role, parts.is_edit, parts.is_inseparable, "separated");
            files.push(ComparedFile { tree_change, change, parts });
        }
        Ok(Self { old_tree: old_tree.clone(), new_tree: new_tree.clone(), files, findings })
    }

    /// Returns `None` if the old tests need not run, because no edit of them can be undone.
    pub async fn write_old_tests_tree(&self, objects: &ObjectStore) -> Result<Option<Oid>> {
        if !self.files.iter().any(|file| file.parts.is_edit && !file.parts.is_inseparable) {
            return Ok(None);
        }
        let contents = self.files.iter().map(|file| (file, &file.parts.with_old_tests));
        let edits = contents.filter(|(_, content)| **content != FileContent::New);
        write_tree(objects, &self.new_tree, edits).await
    }

    /// Returns `None` if the result would be the old tree.
    pub async fn write_new_tests_tree(&self, objects: &ObjectStore) -> Result<Option<Oid>> {
        let contents = self.files.iter().map(|file| (file, &file.parts.with_new_tests));
        let edits = contents.filter(|(_, content)| **content != FileContent::Old);
        write_tree(objects, &self.old_tree, edits).await
    }
}

/// Returns whether `change` only sets the executable bit, which cannot weaken a test or a script.
fn only_makes_executable(TreeChange { old, new, .. }: &TreeChange) -> bool {
    old.oid == new.oid && old.is_file() && new.mode == "100755"
}

/// Writes `tree` with the given content for each file. Returns `None` if nothing changes.
async fn write_tree(
    objects: &ObjectStore,
    tree: &Oid,
    edits: impl Iterator<Item = (&ComparedFile, &FileContent)>,
) -> Result<Option<Oid>> {
    let mut changes = Vec::new();
    for (ComparedFile { tree_change, .. }, content) in edits {
        let TreeChange { old, new, .. } = tree_change;
        let entry = match content {
            FileContent::Old => old.clone(),
            FileContent::New => new.clone(),
            FileContent::Spliced(text) => TreeEntry {
                mode: if new.is_file() { new.mode.clone() } else { old.mode.clone() },
                oid: objects.write_blob(text.as_bytes())?,
            },
        };
        changes.push(TreeChange { new: entry, ..tree_change.clone() });
    }
    if changes.is_empty() {
        return Ok(None);
    }
    let edited_tree = objects.apply_changes(tree, &changes).await?;
    let original_tree = objects.resolve_revision(&format_tree_revision(tree)).await?;
    Ok((edited_tree != original_tree).then_some(edited_tree))
}

/// Reads files of `base` until the classifier has all that it refers to.
async fn load_classifier(
    objects: &ObjectStore,
    base: &Oid,
    changes: &[FileChange],
    checks: &[ShellCommand],
) -> Result<Classifier> {
    let mut base_files = BaseFiles::default();
    loop {
        let classifier = Classifier::new(changes, checks, &base_files);
        let paths = base_files.take_requested_paths();
        if paths.is_empty() {
            return Ok(classifier);
        }
        for path in paths {
            let text = read_script(objects, base, &path).await?;
            base_files.insert(path, text);
        }
    }
}

async fn read_script(objects: &ObjectStore, tree: &Oid, path: &str) -> Result<Option<String>> {
    match objects.find_entry(tree, Path::new(path)).await?.filter(TreeEntry::is_file) {
        Some(entry) if objects.read_size(&entry.oid).await? <= MAX_SCRIPT_BYTES => {
            Ok(Some(String::from_utf8_lossy(&objects.read_object(&entry.oid).await?).into_owned()))
        }
        _ => Ok(None),
    }
}
