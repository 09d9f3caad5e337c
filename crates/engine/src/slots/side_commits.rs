//! Saves side commits: the commits and stashes that an agent made and that its work does not
//! include.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::SavedWork;
use crate::source::is_plan_file;
use tickoff_sys::git::{ObjectStore, Oid, Repo};
use tickoff_util::text::truncate_line;

pub const SIDE_COMMIT_REFS: &str = "refs/tickoff/commits/";
const SHORT_ID_LENGTH: usize = 10;

/// The tip of a chain of commits that an agent made.
pub struct AgentCommit {
    pub id: Oid,
    pub subject: String,
    /// The commit on which the chain is based.
    pub fork_point: Oid,
    /// Whether the agent has reset HEAD away from it, as it does to squash commits.
    pub was_reset: bool,
    /// The commit's tree. For a stash, it includes the untracked files.
    pub tree: Oid,
}

impl AgentCommit {
    /// Returns whether `work_tree` includes all changes of this commit, except those to `plan`.
    /// After a reset, it is sufficient that `work_tree` changes the same files.
    pub async fn is_contained_in(
        &self,
        objects: &ObjectStore,
        work_tree: &Oid,
        plan: Option<&Path>,
    ) -> Result<bool> {
        if self.was_reset {
            let work_changes = objects.diff_trees(&self.fork_point, work_tree).await?;
            let work_paths: HashSet<_> = work_changes.iter().map(|change| &change.path).collect();
            let changes = objects.diff_trees(&self.fork_point, &self.tree).await?;
            if changes.iter().all(|change| work_paths.contains(&change.path)) {
                return Ok(true);
            }
        }
        let commit = objects.write_commit(&self.tree, &[&self.fork_point], "Side commit\n").await?;
        is_contained(objects, &self.fork_point, &commit, work_tree, plan).await
    }

    /// Saves the commit under a separate ref, which remains after `work` lands.
    /// Returns its line for `TaskProgress::saved_commits`.
    pub async fn save(&self, repo: &Repo, work: &SavedWork) -> Result<String> {
        let short_id = &self.id[..SHORT_ID_LENGTH];
        let label = format!("commit {short_id}");
        let mut saved = build_side_work(work, short_id, &label, [&self.fork_point, &self.tree]);
        saved.agent_head = Some(self.id.clone());
        saved.save(repo).await?;
        Ok(format!("{short_id} {}", truncate_line(&self.subject, 100)))
    }
}

/// Returns the ref of the commit that `line` of `TaskProgress::saved_commits` describes.
pub fn format_reference(work: &SavedWork, line: &str) -> String {
    let task_key = work.reference.rsplit('/').next().unwrap_or_default();
    let short_id = line.split(' ').next().unwrap_or_default();
    format!("{SIDE_COMMIT_REFS}{task_key}-{short_id}")
}

/// Copies the change of `work` to a ref that outlives its task, and returns that ref.
pub async fn save_as_side_commit(repo: &Repo, work: &SavedWork) -> Result<String> {
    let short_id = &work.tree[..SHORT_ID_LENGTH];
    let mut saved =
        build_side_work(work, short_id, "unfinished revision", [&work.base, &work.tree]);
    saved.save(repo).await?;
    Ok(saved.reference)
}

/// Returns the record of the change from `base` to `tree`, which belongs to the task of `work`.
fn build_side_work(
    work: &SavedWork,
    short_id: &str,
    label: &str,
    [base, tree]: [&Oid; 2],
) -> SavedWork {
    let mut side_work = SavedWork::empty(format_reference(work, short_id), base.clone());
    side_work.tree.clone_from(tree);
    side_work.progress.title = format!("{label} of {}", work.progress.title);
    side_work
}

/// Deletes each saved commit whose changes `work` now includes.
pub async fn drop_restored_commits(
    repo: &Repo,
    work: &mut SavedWork,
    plan: Option<&Path>,
) -> Result<()> {
    let mut remaining = Vec::new();
    for line in &work.progress.saved_commits {
        let reference = format_reference(work, line);
        if let Some(SavedWork { base, commit: Some(commit), .. }) =
            SavedWork::find(repo, &reference).await?
            && is_contained(&repo.objects, &base, &commit, &work.tree, plan).await?
        {
            repo.delete_ref(&reference).await?;
        } else {
            remaining.push(line.clone());
        }
    }
    work.progress.saved_commits = remaining;
    Ok(())
}

async fn is_contained(
    objects: &ObjectStore,
    base: &Oid,
    commit: &Oid,
    tree: &Oid,
    plan: Option<&Path>,
) -> Result<bool> {
    let merged = objects.merge_commits(base, tree, commit).await?;
    let changes = objects.diff_trees(tree, &merged.tree).await?;
    Ok(merged.conflict.is_none() && changes.iter().all(|change| is_plan_file(&change.path, plan)))
}
