//! Fast-forwards the branch to work that was merged on its remote.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use tickoff_core::plan::StatusUpdate;
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, TreeChange};
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};

use super::branch_update::BranchUpdater;
use super::candidate::{Candidate, RefUpdateResult};
use super::target::BranchTarget;
use super::tick::group_updates_by_file;
use crate::slots::TaskContext;
use crate::source::is_plan_file;

/// `git merge-file` exits with the number of conflicts, up to this.
const MAX_CONFLICT_EXIT_CODE: i32 = 127;

/// Updates the branch and its checkout to `commit`, unless it contains it. `ticks` are those that the
/// plan on disk has, and the branch's version may lack.
pub async fn fast_forward_branch(
    target: &BranchTarget,
    commit: &Oid,
    ticks: &[StatusUpdate],
    context: &TaskContext<'_>,
) -> Result<()> {
    let repo = &target.repo;
    loop {
        let tip = target.read_tip_and_plan().await?.0;
        if tip == *commit || repo.git.is_ancestor(commit, &tip).await? {
            return Ok(());
        }
        if !repo.git.is_ancestor(&tip, commit).await? {
            return Err(error_with_hint(
                "the branches have diverged",
                "run `git pull --rebase --autostash`",
            ));
        }
        if repo.read_branch().await?.checkout.as_ref() == Some(&repo.root) {
            for TreeChange { path, .. } in repo.objects.diff_trees(&tip, commit).await? {
                if is_plan_file(&path, target.plan_path()) {
                    merge_plan_file(target, &path, [&tip, commit], ticks, context).await?;
                }
            }
        }
        let candidate = Candidate {
            commit: commit.clone(),
            parent: tip,
            saved_work_refs: Vec::new(),
            status_updates: Vec::new(),
            plan_is_tracked: true,
        };
        match BranchUpdater::new(target).advance_branch(&candidate, context).await? {
            RefUpdateResult::Updated => return Ok(()),
            RefUpdateResult::TipChanged if repo.read_branch().await?.tip != candidate.parent => {}
            RefUpdateResult::TipChanged => bail!("objects of commit {commit:.12} are missing"),
            RefUpdateResult::Refused(reason) => bail!(reason),
        }
    }
}

/// Applies the change of `path` between `commits` to the file on disk, if that has uncommitted edits.
/// A branch update leaves such a file alone, which would hide the tasks that others have added.
async fn merge_plan_file(
    target: &BranchTarget,
    path: &Path,
    commits: [&Oid; 2],
    ticks: &[StatusUpdate],
    context: &TaskContext<'_>,
) -> Result<()> {
    let (repo, file) = (&target.repo, target.repo.root.join(path));
    let (Some(source), Some(old), Some(new), Some(current)) = (
        target.source.as_versioned(),
        repo.git.read_file_at(commits[0], path).await?,
        repo.git.read_file_at(commits[1], path).await?,
        fs::ignore_not_found(fs_err::read(&file))?,
    ) else {
        return Ok(());
    };
    if current == old {
        return Ok(());
    }
    // With the same ticks in all three versions, those on adjacent lines cannot conflict.
    let plan = target.source.get_cached_plan();
    let ticks =
        group_updates_by_file(&repo.root, source, &plan, ticks).remove(path).unwrap_or_default();
    let mut inputs = Vec::new();
    for content in [current.clone(), old, new] {
        let content = source.apply_updates_to_content(&content, &plan, &ticks).unwrap_or(content);
        let mut input = tempfile::NamedTempFile::new_in(&repo.state_directory)?;
        input.write_all(&content)?;
        inputs.push(input);
    }
    let command = repo.git.command(["merge-file", "--stdout"]);
    let command = inputs.iter().fold(command, |command, input| command.arg(input.path()));
    let output = command.run_with_exit_codes(&Vec::from_iter(1..=MAX_CONFLICT_EXIT_CODE)).await?;
    if !output.status.success() {
        context.logger.journal.warn(format_with_hint(
            format!(
                "{} keeps its uncommitted edits, and lacks the remote's, which conflict",
                path.display()
            ),
            "compare them with `git diff` before you commit it",
        ));
    } else if output.stdout != current && fs_err::read(&file)? == current {
        let permissions = fs_err::metadata(&file)?.permissions();
        fs::write_atomically(&file, &output.stdout)?;
        fs_err::set_permissions(&file, permissions)?;
    }
    Ok(())
}
