//! Builds the commit from which a task starts if it depends on pending work.

use anyhow::Result;
use tickoff_core::pending::{PendingBase, PendingParent, PendingWork};
use tickoff_core::plan::TaskKey;
use tickoff_sys::git::{Oid, format_tree_revision};

use super::host::LandingHost;
use super::rebase::merge_work;
use super::target::BranchTarget;
use super::tick::apply_updates_to_tree;
use crate::slots::TaskContext;

const MERGE_MESSAGE: &str = "Merge pending work\n";

/// Pending work that does not apply to the branch tip and to the other work in a base.
pub struct BaseConflict {
    pub task: TaskKey,
    pub files: Vec<String>,
    /// The work in the base that precedes `task`, and that its commit lacks.
    pub missing_parents: Vec<PendingParent>,
    /// Whether its commit lacks the branch tip.
    pub is_behind_tip: bool,
}

/// Returns a commit with the work of the branch tip and of all ancestors in `base`.
///
/// It applies each ancestor's own change in turn. A merge of their commits would conflict wherever
/// two ticks are adjacent, and with each ancestor that has since landed as another commit.
pub async fn build_base_commit(
    target: &BranchTarget,
    base: &PendingBase,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<Result<Oid, BaseConflict>> {
    let repo = &target.repo;
    let (tip, plan) = target.read_tip_and_plan().await?;
    if let [parent] = &base.parents[..]
        && repo.git.is_ancestor(&tip, &parent.commit).await?
    {
        return Ok(Ok(parent.commit.clone()));
    }
    let mut merged_commit = tip.clone();
    for (index, work) in base.ancestors.iter().enumerate() {
        let own_change =
            repo.objects.write_commit(&work.tree, &[&work.base], MERGE_MESSAGE).await?;
        let commits = [&work.base, &merged_commit, &own_change];
        let merged = merge_work(&repo.objects, commits, host, context).await?;
        if let Some((files, _)) = merged.conflict {
            let preceding_work = &base.ancestors[..index];
            return describe_conflict(target, &tip, work, preceding_work, files).await.map(Err);
        }
        merged_commit = repo.objects.write_commit(&merged.tree, &[&tip], MERGE_MESSAGE).await?;
    }

    let ticked_work = base.ancestors.iter().filter(|work| !work.is_pull_request);
    let updates: Vec<_> = ticked_work.flat_map(|work| &work.status_updates).cloned().collect();
    let tree = format_tree_revision(&merged_commit);
    let ticked = apply_updates_to_tree(repo, &tree, &*target.source, &plan, &updates).await?;
    let parent_commits = base.parents.iter().map(|parent| &parent.commit);
    let parents: Vec<_> = [&tip].into_iter().chain(parent_commits).collect();
    repo.objects.write_commit(&ticked.tree, &parents, MERGE_MESSAGE).await.map(Ok)
}

async fn describe_conflict(
    target: &BranchTarget,
    tip: &Oid,
    work: &PendingWork,
    preceding_work: &[PendingWork],
    files: Vec<String>,
) -> Result<BaseConflict> {
    let git = &target.repo.git;
    let mut missing_parents = Vec::new();
    for other in preceding_work {
        if !git.is_ancestor(&other.commit, &work.commit).await? {
            missing_parents.push(other.to_parent());
        }
    }
    let is_behind_tip = !git.is_ancestor(tip, &work.commit).await?;
    Ok(BaseConflict { task: work.task.clone(), files, missing_parents, is_behind_tip })
}
