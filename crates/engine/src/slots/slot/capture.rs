//! Reads an agent's work from a slot, wherever the agent has left HEAD.

use std::path::Path;

use anyhow::Result;
use tickoff_core::outcome::Concern;
use tickoff_sys::fs;
use tickoff_sys::git::{self, Git, Oid, Repo};
use tickoff_util::text::format_list;

use super::assignment::Assignment;
use super::history::AgentHistory;
use super::index_flags::{self, IndexStat};
use super::repository::SlotRepository;
use super::setup::SetupState;
use super::snapshot::{SnapshotOutcome, TreeSnapshot};
use super::stage::{self, Stager, StagingResult, UncommittableFiles};
use super::work_tree::WorkTree;
use super::{git_config, ignored_files, origin};
use crate::slots::sandbox_escape;
use crate::slots::saved_work::SavedWork;

/// Returns the agent's change to `work.base`, and updates `work_tree` and `setup` with what the
/// slot is now known to contain.
pub async fn capture_snapshot(
    work_tree: &mut WorkTree,
    setup: &mut SetupState,
    assignment: &mut Assignment,
    work: &SavedWork,
    plan: Option<&Path>,
) -> Result<SnapshotOutcome> {
    let repository = &work_tree.repository;
    if !repository.clone.has_git_dir() {
        tracing::debug!(slot = repository.number, "the slot's git directory was deleted");
        return Ok(SnapshotOutcome::Deleted(Vec::new()));
    }
    let has_lost_git_file = !repository.clone.is_intact();
    fs_err::create_dir_all(&repository.directory)?;
    let is_merging = is_merge_in_progress(repository.git_dir());
    let config_warning = revert_config(work_tree).await?;
    if has_lost_git_file && has_lost_most_files(repository).await? {
        tracing::debug!(slot = repository.number, "the slot's files were deleted");
        return Ok(SnapshotOutcome::Deleted(save_all_commits(repository, work).await?));
    }
    repository.clone.repair_git_state()?;
    repository.validate_nested_repositories().await?;
    let history = AgentHistory::read(repository, &work.base).await?;
    if let Some(reason) = remove_clean_worktrees(repository).await? {
        return Ok(SnapshotOutcome::Uncommittable { reason, is_repairable: true });
    }

    let is_index_unchanged = assignment.index_stat.take() == IndexStat::read(repository);
    let has_all_files =
        is_index_unchanged || index_flags::unhide_existing_files(repository).await?;
    let stager = Stager { work_tree, assignment, plan };
    let changed_paths = stage::scan_changed_paths(repository).await?;
    let (staging_result, ignored_paths) = tokio::join!(
        origin::stage_against_origin(&stager, &history, changed_paths.as_deref()),
        repository.git.list_ignored_paths(changed_paths.as_deref().unwrap_or_default())
    );
    let staged = match staging_result? {
        StagingResult::Staged(staged) => staged,
        StagingResult::Uncommittable(UncommittableFiles { reason, is_repairable }) => {
            return Ok(SnapshotOutcome::Uncommittable { reason, is_repairable });
        }
    };
    let matches_files = has_all_files && !staged.differs_from_files;
    work_tree.checked_out_tree = matches_files.then(|| staged.tree.clone());
    setup.track_manifest_edits(repository, &staged.tree).await?;

    let mut snapshot = TreeSnapshot {
        tree: staged.tree,
        has_changes: staged.has_changes,
        edited_plan_files: staged.edited_plan_files,
        plan_was_moved: staged.plan_was_moved,
        is_merging,
        warnings: Vec::from_iter(config_warning),
        ..TreeSnapshot::default()
    };
    ignored_files::report_unignored_files(repository, assignment, &mut snapshot).await?;
    let user_repo = repository.user_repo();
    if staged.base != work.base {
        let objects = &user_repo.objects;
        origin::rebase_snapshot(objects, &history, &staged.base, &work.base, plan, &mut snapshot)
            .await?;
    }
    save_side_commits(user_repo, &history, work, plan, &mut snapshot).await?;
    ignored_files::save_ignored_files(work_tree, assignment, &ignored_paths?, work, &mut snapshot)?;
    tracing::debug!(
        slot = repository.number,
        tree = snapshot.tree,
        has_changes = snapshot.has_changes,
        concern_count = snapshot.concerns.len(),
        "captured snapshot"
    );
    Ok(SnapshotOutcome::Captured(Box::new(snapshot)))
}

/// Returns the tree of a running agent's change to `base`, using a copy of its index.
pub async fn capture_live_tree(stager: &Stager<'_>, base: &Oid) -> Result<Option<Oid>> {
    let repository = &stager.work_tree.repository;
    // A sandboxed agent could replace a nested repository after it has been validated.
    if repository.is_sandboxed()
        && !sandbox_escape::list_gitlinks(&repository.git).await?.is_empty()
    {
        return Ok(None);
    }
    let index_copy = repository.git_dir().join("tickoff-index");
    fs::remove_path(&index_copy)?;
    // A hard link keeps the index's timestamp, from which git decides which files to read again.
    fs_err::hard_link(repository.get_index_path(), &index_copy)?;
    let result = stager.stage_files_with(&repository.git.with_index(index_copy), base).await?;
    // Files from another commit would appear as work that reverts the base.
    let history = AgentHistory::read(repository, base).await?;
    let is_on_base = history.fork_point == *base && history.previous_fork_points.is_empty();
    let StagingResult::Staged(staged) = result else { return Ok(None) };
    Ok((staged.has_changes && is_on_base && repository.clone.is_intact()).then_some(staged.tree))
}

/// Returns the tree of the slot's files, or `None` if they cannot be committed.
pub async fn capture_tree(stager: &Stager<'_>, base: &Oid) -> Result<Option<Oid>> {
    let repository = &stager.work_tree.repository;
    repository.clone.repair_git_state()?;
    repository.validate_nested_repositories().await?;
    Ok(match stager.stage_files(base).await? {
        StagingResult::Staged(staged) => Some(staged.tree),
        StagingResult::Uncommittable(_) => None,
    })
}

fn is_merge_in_progress(git_dir: &Path) -> bool {
    git::find_operation_in_progress(git_dir).is_some() || git_dir.join("MERGE_MSG").exists()
}

/// Reverts the agent's changes to the git configuration, which would affect how its files are read.
/// Returns a warning that names the keys.
async fn revert_config(work_tree: &WorkTree) -> Result<Option<String>> {
    let Some(original) = &work_tree.config_before_use else {
        // The slot is from a killed run, and the repository may have been moved since.
        git_config::write_initial_config(&work_tree.repository)?;
        return Ok(None);
    };
    let keys = git_config::revert_agent_settings(&work_tree.repository, original).await?;
    if keys.is_empty() {
        return Ok(None);
    }
    let keys = format_list(&keys);
    Ok(Some(format!("the agent set the git configuration {keys} in its slot; it is discarded")))
}

/// Returns whether at least half of the tracked files are missing. A slot that was deleted while
/// its agent ran must not be read as work that deletes every file.
async fn has_lost_most_files(repository: &SlotRepository) -> Result<bool> {
    let tracked_files = repository.git.command(["ls-files", "-z"]).read_paths().await?;
    let missing_count = tracked_files.iter().filter(|path| !repository.has_path(path)).count();
    Ok(2 * missing_count >= tracked_files.len().max(1))
}

/// Removes the linked worktrees that the agent added, whose commits are in the slot's repository.
/// Stops at the first that has uncommitted changes, and returns a description of it.
async fn remove_clean_worktrees(repository: &SlotRepository) -> Result<Option<String>> {
    for directory in repository.clone.list_worktrees() {
        let git = Git::new(&directory);
        let status = git.command(["status", "--porcelain", "-unormal"]).read_text().await;
        if !status.is_ok_and(|status| status.is_empty()) {
            let name =
                directory.strip_prefix(&repository.directory).unwrap_or(&directory).display();
            return Ok(Some(format!("the git worktree {name} has uncommitted changes")));
        }
        fs::remove_path(&directory)?;
    }
    Ok(None)
}

/// Keeps the agent's commits reachable from `snapshot`, and saves each side commit that
/// `snapshot.tree` does not include under a separate ref.
async fn save_side_commits(
    repo: &Repo,
    history: &AgentHistory,
    work: &SavedWork,
    plan: Option<&Path>,
    snapshot: &mut TreeSnapshot,
) -> Result<()> {
    if history.tips.is_empty() {
        return Ok(());
    }
    let tips: Vec<_> = history.tips.iter().collect();
    let agent_head =
        repo.objects.write_commit(&snapshot.tree, &tips, "The agent's commits\n").await?;
    snapshot.agent_head = Some(agent_head);
    for commit in &history.side_commits {
        if !commit.is_contained_in(&repo.objects, &snapshot.tree, plan).await? {
            snapshot.saved_commits.push(commit.save(repo, work).await?);
        }
    }
    if !snapshot.saved_commits.is_empty() {
        snapshot.concerns.push(Concern::SideCommits(snapshot.saved_commits.clone()));
    }
    Ok(())
}

/// Saves all of the agent's commits from a slot whose files were deleted, and which the next reset
/// recreates. Returns their lines for `TaskProgress::saved_commits`.
async fn save_all_commits(repository: &SlotRepository, work: &SavedWork) -> Result<Vec<String>> {
    // With HEAD at the base, every tip is a side commit.
    repository.clone.detach_head(&work.base)?;
    let mut lines = Vec::new();
    for commit in AgentHistory::read(repository, &work.base).await?.side_commits {
        lines.push(commit.save(repository.user_repo(), work).await?);
    }
    Ok(lines)
}
