//! Merges commits, and resolves the conflicts in text files that a rule of `tickoff_core::merge` covers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tickoff_core::merge::{
    MAX_FILE_BYTES, MergeRule, MergedFile, has_text_rule, merge_file, revert_file,
};
use tickoff_sys::git::{MergeResult, ObjectStore, Oid, TreeChange, TreeEntry};

/// A merge whose conflicts are resolved one file at a time.
pub struct TreeMerge<'a> {
    pub objects: &'a ObjectStore,
    /// The merge base, the tip and the work.
    pub commits: [&'a Oid; 3],
    /// The merged tree, and the conflicts that remain in it.
    pub result: MergeResult,
    pub resolved_files: Vec<ResolvedFile>,
}

pub struct ResolvedFile {
    pub path: String,
    pub rules: BTreeSet<MergeRule>,
}

impl<'a> TreeMerge<'a> {
    /// Applies the changes from `base` to `work` on top of `tip`, where `commits` is
    /// `[base, tip, work]`.
    pub async fn merge_commits(objects: &'a ObjectStore, commits: [&'a Oid; 3]) -> Result<Self> {
        Self::merge_with_rules(objects, commits, merge_file).await
    }

    /// Like [`Self::merge_commits`], where `work` is the revert of `base`.
    pub async fn revert_commit(objects: &'a ObjectStore, commits: [&'a Oid; 3]) -> Result<Self> {
        Self::merge_with_rules(objects, commits, revert_file).await
    }

    async fn merge_with_rules(
        objects: &'a ObjectStore,
        commits: [&'a Oid; 3],
        resolve: fn(&str, [&[u8]; 3]) -> Option<MergedFile>,
    ) -> Result<Self> {
        let [base, tip, work] = commits;
        let result = objects.merge_commits(base, tip, work).await?;
        let mut merge = Self { objects, commits, result, resolved_files: Vec::new() };
        let mut paths = merge.list_conflicted_paths();
        paths.retain(|path| has_text_rule(path));
        for path in merge.select_paths_without_driver(paths).await? {
            if let Some(versions) = merge.read_versions(&path, MAX_FILE_BYTES).await?
                && let Some(merged) = resolve(&path, versions.each_ref().map(Vec::as_slice))
            {
                let blob = objects.write_blob(merged.content.as_bytes())?;
                merge.resolve_file(ResolvedFile { path, rules: merged.rules }, blob).await?;
            }
        }
        Ok(merge)
    }

    pub fn list_conflicted_paths(&self) -> Vec<String> {
        self.result.conflict.as_ref().map(|(paths, _)| paths.clone()).unwrap_or_default()
    }

    /// Returns the content of `path` in each of `commits`. The base's is empty if both sides have
    /// created the file. Returns `None` if a version exceeds `max_bytes`, or if the conflict is not
    /// only about content.
    pub async fn read_versions(
        &self,
        path: &str,
        max_bytes: usize,
    ) -> Result<Option<[Vec<u8>; 3]>> {
        let mut entries = Vec::new();
        for commit in self.commits {
            entries.push(self.objects.find_entry(commit, Path::new(path)).await?);
        }
        let [base, Some(ours), Some(theirs)] = &entries[..] else { return Ok(None) };
        // If another file was renamed to `path`, git has also merged the versions of that file.
        if ours.mode != theirs.mode || base.is_none() && self.may_involve_rename().await? {
            return Ok(None);
        }
        let mut versions = <[Vec<u8>; 3]>::default();
        for (version, entry) in versions.iter_mut().zip(&entries) {
            let Some(entry) = entry else { continue };
            if !entry.is_file() || self.objects.read_size(&entry.oid).await? > max_bytes {
                return Ok(None);
            }
            *version = self.objects.read_object(&entry.oid).await?;
        }
        Ok(Some(versions))
    }

    /// Replaces the conflicted `file` with `blob`.
    pub async fn resolve_file(&mut self, file: ResolvedFile, blob: Oid) -> Result<()> {
        self.result.tree = self.replace_blob(&self.result.tree, &file.path, blob).await?;
        if let Some((paths, messages)) = &mut self.result.conflict {
            paths.retain(|path| *path != file.path);
            // git's messages about a content conflict end with the path.
            let suffix = format!(" {}\n", file.path);
            *messages =
                messages.split_inclusive('\n').filter(|line| !line.ends_with(&suffix)).collect();
        }
        self.result.conflict.take_if(|(paths, _)| paths.is_empty());
        self.resolved_files.push(file);
        Ok(())
    }

    /// Returns `tree` with `blob` as the content of its file `path`.
    pub async fn replace_blob(&self, tree: &Oid, path: &str, blob: Oid) -> Result<Oid> {
        let path = PathBuf::from(path);
        let old = self.objects.find_entry(tree, &path).await?;
        let old = old.with_context(|| format!("the merged tree has no file {}", path.display()))?;
        let new = TreeEntry { mode: old.mode.clone(), oid: blob };
        self.objects.apply_changes(tree, &[TreeChange { path, old, new }]).await
    }

    /// Returns the changes that the work makes to the merge base.
    pub async fn list_work_changes(&self) -> Result<Vec<TreeChange>> {
        let [base, _, work] = self.commits;
        self.objects.diff_trees(base, work).await
    }

    /// Returns whether the work deletes a file, or edits one that the tip no longer has.
    async fn may_involve_rename(&self) -> Result<bool> {
        let [_, tip, _] = self.commits;
        for TreeChange { path, old, new } in self.list_work_changes().await? {
            if new.is_absent()
                || !old.is_absent() && self.objects.find_entry(tip, &path).await?.is_none()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the `paths` that git has merged as text. With `-merge`, `binary` or a merge driver in
    /// `.gitattributes`, the project has chosen another way to merge a file.
    async fn select_paths_without_driver(&self, paths: Vec<String>) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let command = self.objects.git().command(["check-attr", "-z", "--stdin", "merge"]);
        let output = command.input(paths.join("\0") + "\0").read_text().await?;
        let fields: Vec<_> = output.split('\0').collect();
        let records = fields.as_chunks::<3>().0.iter();
        Ok(records
            .filter(|[_, _, driver]| matches!(*driver, "unspecified" | "set" | "text"))
            .map(|[path, _, _]| (*path).to_owned())
            .collect())
    }
}
