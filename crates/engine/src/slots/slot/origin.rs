//! Separates an agent's change from the effect of checking out or resetting to another commit.
//!
//! The origin of a slot's files is the user's commit from which the agent edited them. If that is
//! not the task's base, comparing the files with the base would revert all commits between the two.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_core::outcome::Concern;
use tickoff_sys::git::{ObjectStore, Oid};

use super::history::AgentHistory;
use super::snapshot::TreeSnapshot;
use super::stage::{Stager, StagingResult};
use crate::source::is_plan_file;

/// Stages the files as a change to their origin, which is the fork point in `history` from which
/// the fewest lines differ. `changed_paths` is the result of [`super::stage::scan_changed_paths`].
pub async fn stage_against_origin(
    stager: &Stager<'_>,
    history: &AgentHistory,
    changed_paths: Option<&[PathBuf]>,
) -> Result<StagingResult> {
    let result = match changed_paths {
        Some(paths) => stager.stage_paths(paths, &history.fork_point).await?,
        None => stager.stage_files(&history.fork_point).await?,
    };
    let StagingResult::Staged(staged) = &result else { return Ok(result) };
    if history.previous_fork_points.is_empty() {
        return Ok(result);
    }
    let git = &stager.work_tree.repository.user_repo().git;
    let mut origin = &history.fork_point;
    let mut min_line_count = git.count_changed_lines(origin, &staged.tree, stager.plan).await?;
    for candidate in &history.previous_fork_points {
        let line_count = git.count_changed_lines(candidate, &staged.tree, stager.plan).await?;
        if line_count < min_line_count {
            min_line_count = line_count;
            origin = candidate;
        }
    }
    if *origin == history.fork_point { Ok(result) } else { stager.stage_files(origin).await }
}

/// Applies the difference between `origin` and `snapshot.tree` to `base`. Adds a concern if the
/// result may lack a change that the agent intended.
pub async fn rebase_snapshot(
    objects: &ObjectStore,
    history: &AgentHistory,
    origin: &Oid,
    base: &Oid,
    plan: Option<&Path>,
    snapshot: &mut TreeSnapshot,
) -> Result<()> {
    tracing::debug!(%origin, %base, "rebasing work from another commit onto the base");
    let agent_tree = &snapshot.tree;
    let agent_commit = objects.write_commit(agent_tree, &[origin], "The agent's change\n").await?;
    let merged = objects.merge_commits(origin, base, &agent_commit).await?;
    snapshot.has_changes = !objects.diff_trees(base, &merged.tree).await?.is_empty();
    snapshot.is_merging |= merged.conflict.is_some();

    let changed_from_base: HashSet<_> =
        list_changed_paths(objects, base, agent_tree, plan).await?.into_iter().collect();
    let changed_since_origin = list_changed_paths(objects, origin, base, plan).await?;
    let has_file_of_base =
        changed_since_origin.iter().any(|path| !changed_from_base.contains(path));
    let is_origin_ambiguous = has_file_of_base
        || *origin != history.fork_point
        || history.has_pulled
        || !snapshot.has_changes;
    let changed_by_rebase = list_changed_paths(objects, agent_tree, &merged.tree, plan).await?;
    if merged.conflict.is_some() || is_origin_ambiguous && !changed_by_rebase.is_empty() {
        snapshot.concerns.push(Concern::MovedHead {
            commit: format!("{origin:.10}"),
            files: changed_by_rebase.iter().map(|path| path.display().to_string()).collect(),
        });
    }
    snapshot.tree = merged.tree;
    Ok(())
}

/// Returns the paths other than `plan` that differ between the trees `old` and `new`.
async fn list_changed_paths(
    objects: &ObjectStore,
    old: &Oid,
    new: &Oid,
    plan: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    let paths = objects.diff_trees(old, new).await?.into_iter().map(|change| change.path);
    Ok(paths.filter(|path| !is_plan_file(path, plan)).collect())
}
