//! The commits that `tickoff undo` reverts, their revert on any base, and the commits in its way.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use tickoff_core::plan::TaskKey;
use tickoff_core::plan::trailers::{REVISION_TRAILER, TASK_TRAILER, UNDO_TRAILER, parse_trailer};
use tickoff_sys::git::{ObjectStore, Oid, format_tree_revision};
use tickoff_util::diagnostic::error_with_hint;

use super::host::LandingHost;
use super::message::parse_task_trailers;
use super::rebase::finish_merge;
use super::target::BranchTarget;
use crate::merge::TreeMerge;
use crate::slots::TaskContext;
use crate::source::is_plan_file;

/// The commits of a task, and of the tasks that have landed in one of them.
pub struct Revert {
    /// Newest first. There is at least one.
    pub commits: Vec<RevertedCommit>,
    pub tasks: Vec<TaskKey>,
}

pub struct RevertedCommit {
    pub id: Oid,
    pub message: String,
    /// A child of the commit that reverts all of its files except the plan.
    inverse: Oid,
}

/// A revert that has been applied to `base`.
#[derive(Clone)]
pub struct AppliedRevert {
    pub base: Oid,
    pub tree: Oid,
    /// The files of `tree` whose conflicts no rule has resolved.
    pub conflicted_files: Vec<String>,
}

/// A commit that cannot be applied without the reverted ones.
pub struct ConflictingCommit {
    pub abbreviated_id: String,
    pub subject: String,
    pub tasks: Vec<TaskKey>,
}

impl Revert {
    /// Finds the commits from `latest_commit` of `task` back to its first. `get_latest_commit` returns
    /// that of another task. Fails if a commit is not on the branch.
    pub async fn load(
        target: &BranchTarget,
        task: &TaskKey,
        latest_commit: &Oid,
        get_latest_commit: impl Fn(&TaskKey) -> Option<Oid>,
    ) -> Result<Self> {
        let repo = &target.repo;
        let mut tasks = vec![task.clone()];
        let mut commits_with_depth = Vec::new();
        let mut visited_ids = HashSet::new();
        let mut unvisited_ids = vec![latest_commit.clone()];
        while let Some(id) = unvisited_ids.pop() {
            if !visited_ids.insert(id.clone()) {
                continue;
            }
            ensure_on_branch(target, &id, &repo.branch_ref).await?;
            let commit = RevertedCommit::load(target, id).await?;
            unvisited_ids.extend(list_trailers(&commit.message, REVISION_TRAILER).map(Into::into));
            for key in parse_task_trailers(&commit.message) {
                if !tasks.contains(&key) {
                    unvisited_ids.extend(get_latest_commit(&key));
                    tasks.insert(tasks.len() - 1, key);
                }
            }
            let count = repo.git.command(["rev-list", "--count", &commit.id, "--"]);
            commits_with_depth.push((count.read_text().await?.parse::<usize>()?, commit));
        }
        commits_with_depth.sort_by_key(|(depth, _)| Reverse(*depth));
        let commits = commits_with_depth.into_iter().map(|(_, commit)| commit).collect();
        Ok(Self { commits, tasks })
    }

    pub fn get_oldest_commit(&self) -> &RevertedCommit {
        self.commits.last().expect("a revert has at least one commit")
    }

    pub fn list_commit_ids(&self) -> Vec<Oid> {
        self.commits.iter().map(|commit| commit.id.clone()).collect()
    }

    /// Reverts each commit on `base`, and resolves the conflicts that need no agent.
    pub(super) async fn apply_to_commit(
        &self,
        target: &BranchTarget,
        base: &Oid,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<AppliedRevert> {
        let objects = &target.repo.objects;
        let mut applied = AppliedRevert {
            base: base.clone(),
            tree: format_tree_revision(base),
            conflicted_files: Vec::new(),
        };
        let mut tip = base.clone();
        for RevertedCommit { id, inverse, .. } in &self.commits {
            ensure_on_branch(target, id, base).await?;
            let merge = TreeMerge::revert_commit(objects, [id, &tip, inverse]).await?;
            let result = finish_merge(merge, host, context).await?;
            applied
                .conflicted_files
                .extend(result.conflict.into_iter().flat_map(|(files, _)| files));
            applied.tree = result.tree;
            tip = objects.write_commit(&applied.tree, &[&tip], "Reverted\n").await?;
        }
        applied.conflicted_files.sort();
        applied.conflicted_files.dedup();
        Ok(applied)
    }

    /// Returns the commits that cause the conflicts of `applied`, newest first. They are found by
    /// applying the later commits without the reverted ones, because most changes to a file are unrelated.
    pub async fn find_conflicting_commits(
        &self,
        objects: &ObjectStore,
        applied: &AppliedRevert,
    ) -> Result<Vec<ConflictingCommit>> {
        let files = &applied.conflicted_files;
        let candidates = self.list_later_commits(objects, applied).await?;
        let mut conflicting_ids = HashSet::new();
        let mut tip = self.get_oldest_commit().inverse.clone();
        for ConflictingCommit { abbreviated_id, .. } in candidates.iter().rev() {
            let commit = objects.resolve_revision(abbreviated_id).await?;
            let Ok(parent) = objects.resolve_revision(&format!("{commit}^")).await else {
                continue;
            };
            let merge = TreeMerge::merge_commits(objects, [&parent, &tip, &commit]).await?;
            if merge.list_conflicted_paths().iter().any(|path| files.contains(path)) {
                conflicting_ids.insert(abbreviated_id.clone());
            } else {
                tip = objects.write_commit(&merge.result.tree, &[&tip], "Applied\n").await?;
            }
        }
        let is_cause = |commit: &ConflictingCommit| {
            conflicting_ids.is_empty() || conflicting_ids.contains(&commit.abbreviated_id)
        };
        Ok(candidates.into_iter().filter(is_cause).collect())
    }

    /// Returns the later commits that change a conflicted file and are not undone, newest first.
    async fn list_later_commits(
        &self,
        objects: &ObjectStore,
        applied: &AppliedRevert,
    ) -> Result<Vec<ConflictingCommit>> {
        let range = [self.get_oldest_commit().id.as_str(), &applied.base];
        let mut excluded_tasks: HashSet<_> = self.tasks.iter().cloned().collect();
        let mut commits = Vec::new();
        for [abbreviated_id, subject, _] in
            objects.list_commits(range, &applied.conflicted_files, TASK_TRAILER).await?
        {
            let message = read_commit_message(objects, &abbreviated_id).await?;
            let undone_tasks: Vec<_> =
                list_trailers(&message, UNDO_TRAILER).map(TaskKey::from_name).collect();
            let tasks = parse_task_trailers(&message);
            if undone_tasks.is_empty() && !tasks.iter().any(|task| excluded_tasks.contains(task)) {
                commits.push(ConflictingCommit { abbreviated_id, subject, tasks });
            }
            excluded_tasks.extend(undone_tasks);
        }
        Ok(commits)
    }
}

impl RevertedCommit {
    async fn load(target: &BranchTarget, id: Oid) -> Result<Self> {
        let objects = &target.repo.objects;
        // The plan is excluded, because its checkboxes are never merged.
        let mut changes = objects.diff_trees(&id, &format!("{id}^")).await?;
        changes.retain(|change| !is_plan_file(&change.path, target.plan_path()));
        let inverse_tree = objects.apply_changes(&id, &changes).await?;
        Ok(Self {
            message: read_commit_message(objects, &id).await?,
            inverse: objects.write_commit(&inverse_tree, &[&id], "Undone\n").await?,
            id,
        })
    }
}

async fn ensure_on_branch(target: &BranchTarget, commit: &str, tip: &str) -> Result<()> {
    if target.repo.git.is_ancestor(commit, tip).await? {
        return Ok(());
    }
    Err(error_with_hint(
        format!("its commit {commit:.12} is no longer on the branch"),
        "revert it and untick it by hand",
    ))
}

fn list_trailers<'a>(message: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    message.lines().filter_map(move |line| parse_trailer(line, key))
}

async fn read_commit_message(objects: &ObjectStore, commit: &str) -> Result<String> {
    let object = objects.read_object(commit).await?;
    let text = String::from_utf8_lossy(&object);
    Ok(text.split_once("\n\n").map_or("", |(_, message)| message.trim_end()).to_owned())
}
