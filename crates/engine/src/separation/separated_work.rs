//! What a task's work does to the tests, compared with its base and with its stacked red tasks.
//! Those are earlier tasks that have added failing tests, and that land in the same commit.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use tickoff_core::guard::{Finding, ViolationKind};
use tickoff_core::separation::{ChangedTest, FileDiff, SeparatedFile};
use tickoff_sys::git::{ObjectStore, Oid};
use tickoff_util::shell_command::ShellCommand;

use super::comparison::TreeComparison;
use super::file_diff::compute_file_diff;
use crate::detection::find_gate_changes;
use crate::merge::TreeMerge;
use crate::slots::SavedWork;

pub struct SeparatedWork {
    base_comparison: TreeComparison,
    /// The comparison with the base plus the work of the red tasks, whose tests also count as existing.
    red_comparison: Option<TreeComparison>,
    changed_tests: Vec<ChangedTest>,
}

/// Separates the changes from `work.base` to `work.tree`. `checks` are all commands that apply.
pub async fn separate_work(
    objects: &ObjectStore,
    work: &SavedWork,
    checks: &[ShellCommand],
) -> Result<SeparatedWork> {
    let plan_path = work.progress.plan_path.as_deref();
    let compare_with = async |old_tree| {
        TreeComparison::load(objects, [old_tree, &work.tree], plan_path, checks).await
    };
    let base_comparison = compare_with(&work.base).await?;
    let red_tree = write_red_tree(objects, work).await?;
    let red_comparison = match &red_tree {
        Some(tree) => Some(compare_with(tree).await?),
        None => None,
    };
    let changed_tests =
        base_comparison.files.iter().flat_map(|file| file.parts.changed_tests.clone()).collect();
    Ok(SeparatedWork { base_comparison, red_comparison, changed_tests })
}

/// Returns the base of `work` with the changes of its stacked red tasks, if it has any.
async fn write_red_tree(objects: &ObjectStore, work: &SavedWork) -> Result<Option<Oid>> {
    let mut red_tree = None;
    for task in &work.progress.stacked_tasks {
        let tip = red_tree.as_ref().unwrap_or(&work.base);
        let parent = objects.resolve_revision(&format!("{}^", task.commit)).await?;
        let merge = TreeMerge::merge_commits(objects, [&parent, tip, &task.commit]).await?.result;
        red_tree = Some(match merge.conflict {
            None => merge.tree,
            // The red task's own versions are used, because a file with markers would not run.
            Some(_) => {
                objects
                    .apply_changes(tip, &objects.diff_trees(&parent, &task.commit).await?)
                    .await?
            }
        });
    }
    Ok(red_tree)
}

impl SeparatedWork {
    /// Adds a finding for each file that removes a gate of `base_checks` or edits its settings.
    /// `checks` are those that apply to the work.
    pub fn inspect_gates(&mut self, base_checks: &[ShellCommand], checks: &[ShellCommand]) {
        let TreeComparison { files, findings, .. } = &mut self.base_comparison;
        let changes: Vec<_> = files.iter().map(|file| &file.change).collect();
        findings.extend(find_gate_changes(&changes, base_checks, checks));
    }

    fn iter_comparisons(&self) -> impl Iterator<Item = &TreeComparison> {
        [&self.base_comparison].into_iter().chain(&self.red_comparison)
    }

    fn list_paths(&self, is_selected: impl Fn(&SeparatedFile) -> bool) -> Vec<String> {
        let files = self.iter_comparisons().flat_map(|comparison| &comparison.files);
        let paths =
            files.filter(|file| is_selected(&file.parts)).map(|file| file.change.path.clone());
        BTreeSet::from_iter(paths).into_iter().collect()
    }

    /// Returns the files whose change can alter the result of an existing test or of the check.
    pub fn list_edited_paths(&self) -> Vec<String> {
        self.list_paths(|parts| parts.is_edit)
    }

    /// Returns the edited files whose old tests cannot be combined with the new source.
    pub fn list_inseparable_paths(&self) -> Vec<String> {
        self.list_paths(|parts| parts.is_inseparable)
    }

    /// Returns the guard's findings about tests, the check and tickoff's settings.
    pub fn list_findings(&self) -> Vec<Finding> {
        let mut descriptions = HashSet::new();
        let findings = self.iter_comparisons().flat_map(|comparison| &comparison.findings);
        findings.filter(|finding| descriptions.insert(finding.to_string())).cloned().collect()
    }

    /// Writes the trees that have the new source with old tests. Returns none if no test is edited,
    /// and two if both the base's tests and those of a red task are.
    pub async fn write_old_tests_trees(&self, objects: &ObjectStore) -> Result<Vec<Oid>> {
        let mut trees = Vec::new();
        for comparison in self.iter_comparisons() {
            trees.extend(comparison.write_old_tests_tree(objects).await?);
        }
        trees.dedup();
        Ok(trees)
    }

    /// Returns the diffs of the files that are edited or have a finding, sorted by path. If a test is
    /// removed, they include the added tests, which may replace it.
    pub fn list_test_diffs(&self) -> Vec<FileDiff> {
        let mut diffs = Vec::new();
        for TreeComparison { files, findings, .. } in self.iter_comparisons() {
            let reported_paths: HashSet<_> = findings.iter().map(|finding| &finding.path).collect();
            let removes_test = findings
                .iter()
                .any(|finding| matches!(finding.kind, ViolationKind::TestRemoved(_)));
            for file in files {
                let may_replace_test = removes_test && !file.parts.changed_tests.is_empty();
                let has_finding = reported_paths.contains(&file.change.path);
                if file.parts.is_edit || has_finding || may_replace_test {
                    diffs.push(compute_file_diff(file, !has_finding));
                }
            }
        }
        diffs.sort_by(|left, right| left.path.cmp(&right.path));
        diffs.dedup();
        diffs
    }

    /// Returns whether the work changes anything but tests, check inputs and documentation.
    pub fn changes_source(&self) -> bool {
        self.base_comparison.files.iter().any(|file| file.parts.changes_source)
    }

    /// The tests that the work adds or edits, without those that only move.
    pub fn changed_tests(&self) -> &[ChangedTest] {
        &self.changed_tests
    }

    /// Writes the tree that has the old source with the new tests, unless it equals the base.
    pub async fn write_new_tests_tree(&self, objects: &ObjectStore) -> Result<Option<Oid>> {
        self.base_comparison.write_new_tests_tree(objects).await
    }
}
