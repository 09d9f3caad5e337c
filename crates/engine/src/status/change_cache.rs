//! Reads the diffstat and the new dependencies of commits from git, once for each commit.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use tickoff_core::dependencies::{declares_dependencies, list_added_dependencies};
use tickoff_sys::git::{CommitStat, Git, Oid};

use super::task_changes::{FileStat, NewDependency, TaskChanges};

/// Limits the output of one git process, which is held in memory.
const COMMITS_PER_PROCESS: usize = 500;

#[derive(Default)]
pub(super) struct ChangeCache {
    /// `None` for a commit that the repository no longer has.
    changes: HashMap<Oid, Option<TaskChanges>>,
    /// The commit that each ref named in the last load.
    ref_targets: HashMap<String, Oid>,
}

impl ChangeCache {
    /// Returns the sum of the changes of `revisions`, or `None` if none of them is loaded.
    pub fn sum_changes<'a>(&self, revisions: impl Iterator<Item = &'a str>) -> Option<TaskChanges> {
        let mut loaded = revisions.filter_map(|revision| {
            let commit = self.ref_targets.get(revision).map_or(revision, String::as_str);
            self.changes.get(commit)?.as_ref()
        });
        let mut sum = loaded.next()?.clone();
        loaded.for_each(|later| sum.append(later));
        Some(sum)
    }

    /// Loads the `revisions` that are new or have moved, without the files at or below
    /// `excluded_paths`. Returns whether there were any.
    pub async fn load_revisions(
        &mut self,
        git: &Git,
        revisions: Vec<&str>,
        excluded_paths: &[PathBuf],
    ) -> Result<bool> {
        let (refs, mut commits): (Vec<_>, Vec<_>) =
            revisions.into_iter().partition(|revision| revision.starts_with("refs/"));
        let targets = refs.iter().zip(git.resolve_commits(&refs).await?);
        let ref_targets: HashMap<_, _> =
            targets.filter_map(|(&name, target)| Some((name.to_owned(), target?))).collect();
        commits.extend(ref_targets.values().map(String::as_str));
        commits.retain(|commit| !self.changes.contains_key(*commit));
        for chunk in commits.chunks(COMMITS_PER_PROCESS) {
            let stats = git.read_commit_stats(chunk, excluded_paths).await?;
            let changes = summarize_commits(git, &stats).await?;
            self.changes.extend(chunk.iter().map(|&commit| commit.to_owned()).zip(changes));
        }
        let has_changed = !commits.is_empty() || ref_targets != self.ref_targets;
        self.ref_targets = ref_targets;
        Ok(has_changed)
    }
}

async fn summarize_commits(
    git: &Git,
    stats: &[Option<CommitStat>],
) -> Result<Vec<Option<TaskChanges>>> {
    let files = stats.iter().flatten().flat_map(|stat| &stat.files);
    // git has not counted the lines of a file that is binary or too large to parse.
    let manifests = files.filter(|file| file.added.is_some() && declares_dependencies(&file.path));
    let oids: Vec<_> = manifests.flat_map(|file| [&*file.old_oid, &*file.new_oid]).collect();
    let blobs = git.read_blobs(&oids).await?;
    let get_text =
        |oid: &Oid| String::from_utf8_lossy(blobs.get(oid).map_or(&[][..], Vec::as_slice));

    let summarize = |stat: &CommitStat| {
        let mut changes = TaskChanges::default();
        for file in &stat.files {
            let path = file.path.to_string_lossy().into_owned();
            if blobs.contains_key(&file.new_oid) {
                let [old, new] = [&file.old_oid, &file.new_oid].map(get_text);
                for name in list_added_dependencies(&file.path, &old, &new) {
                    changes.new_dependencies.push(NewDependency { manifest: path.clone(), name });
                }
            }
            changes.add_file(FileStat { path, added: file.added, deleted: file.deleted });
        }
        changes
    };
    Ok(stats.iter().map(|stat| stat.as_ref().map(summarize)).collect())
}
