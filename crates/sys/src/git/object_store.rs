//! Reads, writes, compares and merges git objects without a work tree or an index.
//!
//! The tree operations read only the subtrees that differ, so their cost does not depend on the
//! size of the repository.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::batch::{BatchProcess, Pipes};
use super::client::Git;
use super::conflict_labels::{TIP_LABEL, WORK_LABEL, relabel_content, replace_label};
use super::loose_objects::LooseObjectWriter;
use super::object_format::ObjectFormat;
use super::tree::{self, Oid, Tree, TreeChange, TreeEntry, format_tree_revision, get_subtree_id};

/// The maximum size of a file whose conflict markers are relabelled.
const MAX_RELABELED_BYTES: usize = 32 << 20;

pub struct MergeResult {
    /// The merged tree. Conflicted files contain conflict markers.
    pub tree: Oid,
    /// The conflicted paths and git's messages about them.
    pub conflict: Option<(Vec<String>, String)>,
}

/// A repository's objects. They are read through a long-running git process.
pub struct ObjectStore {
    git: Git,
    /// The committer, as `Name <address>`.
    committer: String,
    read_process: BatchProcess,
    writer: LooseObjectWriter,
    /// The id and the content of the last written blob. A tick reads the plan that the previous wrote.
    last_blob: RefCell<Option<(Oid, Vec<u8>)>>,
}

impl ObjectStore {
    /// `identity` is the output of `git var GIT_COMMITTER_IDENT`.
    pub(super) fn new(git: &Git, writer: LooseObjectWriter, identity: &str) -> Self {
        Self {
            git: git.clone(),
            committer: identity.split_inclusive('>').next().unwrap_or_default().into(),
            read_process: BatchProcess::new(git, &["cat-file", "--batch-command"]),
            writer,
            last_blob: RefCell::default(),
        }
    }

    pub fn format(&self) -> ObjectFormat {
        self.writer.format
    }

    /// Returns whether the repository's files are to be flushed to the disk.
    pub(super) fn is_durable(&self) -> bool {
        self.writer.is_durable
    }

    /// Returns the object id of the revision `name`, such as `<id>^{tree}`.
    pub async fn resolve_revision(&self, name: &str) -> Result<Oid> {
        self.read_process
            .send_request(async |pipes| Ok(query_header(pipes, "info", name).await?.0))
            .await
    }

    pub async fn read_size(&self, name: &str) -> Result<usize> {
        self.read_process
            .send_request(async |pipes| Ok(query_header(pipes, "info", name).await?.1))
            .await
    }

    pub async fn read_object(&self, name: &str) -> Result<Vec<u8>> {
        if let Some((id, content)) = &*self.last_blob.borrow()
            && id == name
        {
            return Ok(content.clone());
        }
        let read = async |pipes: &mut Pipes| {
            let (_, size) = query_header(pipes, "contents", name).await?;
            pipes.read_body(size).await
        };
        self.read_process.send_request(read).await
    }

    pub fn write_blob(&self, content: &[u8]) -> Result<Oid> {
        let id = self.writer.write_object("blob", content)?;
        self.last_blob.replace(Some((id.clone(), content.to_vec())));
        Ok(id)
    }

    /// Writes a commit for tickoff's internal refs. It runs no hooks and is not signed.
    pub async fn write_commit(&self, tree: &str, parents: &[&Oid], message: &str) -> Result<Oid> {
        let tree = self.resolve_revision(tree).await?;
        let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let signature = format!("{} {} +0000", self.committer, jiff::Timestamp::now().as_second());
        let text =
            format!("tree {tree}\n{parents}author {signature}\ncommitter {signature}\n\n{message}");
        self.writer.write_object("commit", text.as_bytes())
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    /// Returns the newest commits in `base..tip` that change `files`, or any file if that is empty.
    /// Each is its abbreviated hash, its subject, and the values of its `trailer`.
    pub async fn list_commits(
        &self,
        [base, tip]: [&str; 2],
        files: &[String],
        trailer: &str,
    ) -> Result<Vec<[String; 3]>> {
        let format =
            format!("--format=%h%x00%s%x00%(trailers:key={trailer},valueonly,separator=%x20)");
        let range = format!("{base}..{tip}");
        let command = ["rev-list", "--max-count=20", "--no-commit-header", &format, &range, "--"];
        let rev_list =
            self.git.command(command.into_iter().chain(files.iter().take(100).map(|file| &**file)));
        let parse_line =
            |line: &str| Vec::from_iter(line.split('\0').map(Into::into)).try_into().ok();
        Ok(rev_list.read_text().await?.lines().filter_map(parse_line).collect())
    }

    /// Returns the files that differ between `old` and `new`, which are trees or commits.
    pub async fn diff_trees(&self, old: &str, new: &str) -> Result<Vec<TreeChange>> {
        let mut changes = Vec::new();
        let mut pending = vec![(Path::new("").to_owned(), [old, new].map(|id| Some(id.into())))];
        while let Some((directory, [old, new])) = pending.pop() {
            let old = self.read_tree(old.as_ref()).await?;
            let new = self.read_tree(new.as_ref()).await?;
            for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                let sides = [old.get(name), new.get(name)];
                if sides[0] == sides[1] {
                    continue;
                }
                let path = directory.join(name);
                let subtree = sides.map(|side| get_subtree_id(side).cloned());
                if subtree != [None, None] {
                    pending.push((path.clone(), subtree));
                }
                let files = sides.map(|side| side.filter(|entry| !entry.is_directory()));
                changes.extend(files[0].or(files[1]).map(|existing| {
                    let [old, new] = files
                        .map(|file| file.map_or_else(|| existing.to_absent(), TreeEntry::clone));
                    TreeChange { path, old, new }
                }));
            }
        }
        changes.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Ok(changes)
    }

    /// Returns the entry at `path` in `tree`, which may be a commit.
    pub async fn find_entry(&self, tree: &Oid, path: &Path) -> Result<Option<TreeEntry>> {
        let mut current = Some(TreeEntry::directory(tree.clone()));
        for name in path {
            current = self.read_tree(get_subtree_id(current.as_ref())).await?.remove(name);
        }
        Ok(current)
    }

    /// Writes the tree of `base` with `changes` applied, and returns its id.
    pub async fn apply_changes(&self, base: &Oid, changes: &[TreeChange]) -> Result<Oid> {
        let edits = changes.iter().map(|change| (&*change.path, &change.new)).collect();
        self.write_tree(&self.build_edited_tree(Some(base), edits).await?)
    }

    /// Writes a tree with only the old files of `changes`, and one with only the new files. They go
    /// to the object directory `directory`, so that they leave no garbage in the repository.
    pub(super) async fn write_partial_trees(
        &self,
        changes: &[TreeChange],
        directory: &Path,
    ) -> Result<[Oid; 2]> {
        let writer =
            LooseObjectWriter { directory: directory.into(), is_durable: false, ..self.writer };
        let store = Self::new(&self.git, writer, &self.committer);
        let old_files = changes.iter().map(|change| (&*change.path, &change.old)).collect();
        let new_files = changes.iter().map(|change| (&*change.path, &change.new)).collect();
        Ok([
            store.write_tree(&store.build_edited_tree(None, old_files).await?)?,
            store.write_tree(&store.build_edited_tree(None, new_files).await?)?,
        ])
    }

    /// Applies `edits` to the tree `directory`, and writes the changed subtrees but not the result.
    async fn build_edited_tree(
        &self,
        directory: Option<&Oid>,
        edits: Vec<(&Path, &TreeEntry)>,
    ) -> Result<Tree> {
        let mut tree = self.read_tree(directory).await?;
        let mut direct_edits = Vec::new();
        let mut nested_edits = BTreeMap::<&OsStr, Vec<_>>::new();
        for (path, entry) in edits {
            let mut names = path.iter();
            match (names.next().unwrap_or_default(), names.as_path()) {
                (name, rest) if rest == "" => direct_edits.push((name, entry)),
                (name, rest) => nested_edits.entry(name).or_default().push((rest, entry)),
            }
        }
        for (name, edits) in nested_edits {
            let subtree =
                Box::pin(self.build_edited_tree(get_subtree_id(tree.get(name)), edits)).await?;
            self.set_subtree(&mut tree, name, &subtree)?;
        }
        for (name, entry) in direct_edits {
            if !entry.is_absent() {
                tree.insert(name.into(), entry.clone());
            // A directory may have replaced the file in the loop above.
            } else if get_subtree_id(tree.get(name)).is_none() {
                tree.remove(name);
            }
        }
        Ok(tree)
    }

    /// Sets the entry `name` to `subtree`, or removes the entry if `subtree` is empty, as git requires.
    fn set_subtree(&self, tree: &mut Tree, name: &OsStr, subtree: &Tree) -> Result<()> {
        if subtree.is_empty() {
            tree.remove(name);
        } else {
            tree.insert(name.into(), TreeEntry::directory(self.write_tree(subtree)?));
        }
        Ok(())
    }

    /// Reads the tree or commit `name`. Returns an empty tree for `None`.
    async fn read_tree(&self, name: Option<&Oid>) -> Result<Tree> {
        let Some(name) = name else { return Ok(Tree::new()) };
        let bytes = self.read_object(&format_tree_revision(name)).await?;
        tree::decode_tree(&bytes, self.format().get_hash_length())
    }

    fn write_tree(&self, tree: &Tree) -> Result<Oid> {
        self.writer.write_object("tree", &tree::encode_tree(tree)?)
    }

    pub fn write_empty_tree(&self) -> Result<Oid> {
        self.write_tree(&Tree::new())
    }

    /// Applies the changes from `base` to `work` on top of `tip`.
    pub async fn merge_commits(&self, base: &Oid, tip: &Oid, work: &Oid) -> Result<MergeResult> {
        match self.merge_disjoint_trees([base, tip, work].map(Some)).await? {
            Some(tree) => Ok(MergeResult { tree: self.write_tree(&tree)?, conflict: None }),
            None => self.merge_with_git(base, tip, work).await,
        }
    }

    /// Merges without running git. Returns `None` if both sides changed the same file, or one removed
    /// a directory that the other changed. Only then can git's rename detection change the result.
    async fn merge_disjoint_trees(
        &self,
        [base, tip, work]: [Option<&Oid>; 3],
    ) -> Result<Option<Tree>> {
        let base = self.read_tree(base).await?;
        let tip = self.read_tree(tip).await?;
        let work = self.read_tree(work).await?;
        let mut merged = tip.clone();
        for name in BTreeSet::from_iter(base.keys().chain(work.keys())) {
            let sides @ [base_entry, tip_entry, work_entry] =
                [&base, &tip, &work].map(|tree| tree.get(name));
            if work_entry == base_entry {
                continue;
            }
            if tip_entry == base_entry {
                merged.remove(name);
                merged.extend(work_entry.map(|entry| (name.clone(), entry.clone())));
                continue;
            }
            let subtree_ids @ [_, Some(_), Some(_)] = sides.map(get_subtree_id) else {
                return Ok(None);
            };
            if base_entry.is_some_and(|entry| !entry.is_directory()) {
                return Ok(None);
            }
            let Some(subtree) = Box::pin(self.merge_disjoint_trees(subtree_ids)).await? else {
                return Ok(None);
            };
            self.set_subtree(&mut merged, name, &subtree)?;
        }
        Ok(Some(merged))
    }

    async fn merge_with_git(&self, base: &Oid, tip: &Oid, work: &Oid) -> Result<MergeResult> {
        // A synthetic tip whose parent is `base` fixes the merge base, even if the user has rewritten
        // the branch. `--merge-base` would do the same, but requires git 2.40.
        let synthetic_tip =
            self.write_commit(&format_tree_revision(tip), &[base], "The branch\n").await?;
        let command =
            self.git.command(["merge-tree", "--write-tree", "--name-only", &synthetic_tip, work]);
        let output = command.run_with_exit_codes(&[1]).await?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (names, messages) = text.split_once("\n\n").unwrap_or((&text, ""));
        let mut names = names.lines().map(str::to_owned);
        let tree = names.next().with_context(|| {
            format!("git merge-tree failed: {}", String::from_utf8_lossy(&output.stderr).trim())
        })?;
        if output.status.success() {
            return Ok(MergeResult { tree, conflict: None });
        }
        let files: Vec<_> = names.collect();
        let tree = self.relabel_markers(&tree, &files, [&synthetic_tip, work]).await?;
        let details =
            replace_label(&replace_label(messages, &synthetic_tip, TIP_LABEL), work, WORK_LABEL);
        Ok(MergeResult { tree, conflict: Some((files, details)) })
    }

    /// Returns the files to which `tree` adds a conflict marker. In a file for which `may_quote_markers`
    /// returns true, only the markers of [`ObjectStore::merge_commits`] count.
    pub async fn find_added_conflict_markers(
        &self,
        base: &str,
        tree: &str,
        may_quote_markers: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>> {
        // git also merges the lines of a file that is marked `-diff`.
        let options = ["-r", "-U0", "--text", "-G^(<{7}|>{7})", "--no-prefix"];
        let command =
            self.git.command([&["diff-tree"][..], &options, &[base, tree, "--"]].concat());
        let patch = command.read_text().await?;
        let mut files = Vec::new();
        let mut file = "";
        for line in patch.lines() {
            if let Some(name) = line.strip_prefix("+++ ") {
                file = name.trim_end();
            } else if (line.starts_with("+<<<<<<<") || line.starts_with("+>>>>>>>"))
                && (line.contains(TIP_LABEL)
                    || line.contains(WORK_LABEL)
                    || !may_quote_markers(file))
            {
                files.push(file.to_owned());
            }
        }
        files.dedup();
        Ok(files)
    }

    /// Returns each path that `tree` adds to `base`, with another in `tree` that differs only in
    /// case. Reads only the directories that differ.
    pub async fn find_case_collisions(&self, base: &Oid, tree: &Oid) -> Result<Vec<[PathBuf; 2]>> {
        let mut collisions = Vec::new();
        let mut pending = vec![(PathBuf::new(), Some(base.clone()), tree.clone())];
        while let Some((directory, old_id, new_id)) = pending.pop() {
            let old = self.read_tree(old_id.as_ref()).await?;
            let new = self.read_tree(Some(&new_id)).await?;
            let (existing_names, added_names): (Vec<_>, Vec<_>) =
                new.keys().partition(|name| old.contains_key(*name));
            let fold_case = |name: &OsString| name.to_string_lossy().to_lowercase();
            let mut names: HashMap<_, _> =
                existing_names.into_iter().map(|name| (fold_case(name), name)).collect();
            for name in added_names {
                let first_name = *names.entry(fold_case(name)).or_insert(name);
                if first_name != name {
                    collisions.push([directory.join(name), directory.join(first_name)]);
                }
            }
            for (name, entry) in &new {
                if entry.is_directory() && old.get(name) != Some(entry) {
                    let old_id = get_subtree_id(old.get(name)).cloned();
                    pending.push((directory.join(name), old_id, entry.oid.clone()));
                }
            }
        }
        Ok(collisions)
    }

    /// Returns `tree` with labels in place of the two `revisions` in the markers of `files`.
    async fn relabel_markers(
        &self,
        tree: &Oid,
        files: &[String],
        revisions: [&str; 2],
    ) -> Result<Oid> {
        let mut changes = Vec::new();
        for path in files.iter().map(PathBuf::from) {
            let Some(old) = self.find_entry(tree, &path).await?.filter(TreeEntry::is_file) else {
                continue;
            };
            if self.read_size(&old.oid).await? <= MAX_RELABELED_BYTES {
                let content = relabel_content(&self.read_object(&old.oid).await?, revisions);
                let new = TreeEntry { mode: old.mode.clone(), oid: self.write_blob(&content)? };
                changes.push(TreeChange { path, old, new });
            }
        }
        self.apply_changes(tree, &changes).await
    }
}

/// Sends `command` for the object `name`, and returns the id and size from the response header.
async fn query_header(pipes: &mut Pipes, command: &str, name: &str) -> Result<(Oid, usize)> {
    let header = pipes.query_line(format!("{command} {name}").as_bytes()).await?;
    let fields = header.split_once(' ').zip(header.rsplit(' ').next());
    let parsed = fields.and_then(|((id, _), size)| Some((id.into(), size.parse().ok()?)));
    parsed.with_context(|| format!("there is no object {name}"))
}
