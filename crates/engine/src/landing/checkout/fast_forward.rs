//! The git commands that fast-forward the files and the ref of the target branch.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::{Git, GitCommand, Oid, PartialIndex, RacyEntries, Repo, TreeChange};
use tickoff_sys::process::{CommandResult, SpawnContext, run_logged};
use tickoff_util::text::{format_list, truncate_line};

use super::index_lock::IndexLock;
use super::work_tree::{IndexCopy, WorkTree};
use crate::slots::TaskContext;

const REFLOG_MESSAGE: &str = "tickoff: Fast-forward";

/// The result of one step of a fast-forward. Its failure is expected, and is not an `Err`.
pub enum StepResult {
    Succeeded,
    Failed(FastForwardError),
}

impl StepResult {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Succeeded)
    }

    /// Returns whether `read-tree` rejected a local change, which it does before it writes anything.
    /// git does not translate the messages of its plumbing commands.
    pub fn is_rejected_local_change(&self) -> bool {
        let Self::Failed(FastForwardError::Git(output)) = self else { return false };
        let phrases = ["not uptodate", "would be overwritten", "would be removed"];
        phrases.iter().any(|phrase| output.contains(phrase))
    }
}

pub enum FastForwardError {
    /// The user's uncommitted files that the update would overwrite. Nothing has been written.
    UncommittedFiles(Vec<PathBuf>),
    /// The output of a failed git command. It may have written files: see [`super::revert_partial_update`].
    Git(String),
    /// git has written the files, and the index could not be replaced, as on a full disk.
    IndexWrite(anyhow::Error),
}

impl std::fmt::Display for FastForwardError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::UncommittedFiles(files) => {
                let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
                write!(f, "it would overwrite your uncommitted {}", format_list(&names))
            }
            Self::Git(output) => write!(f, "git refused: {}", truncate_line(output, 400)),
            Self::IndexWrite(error) => {
                write!(f, "your checkout's index cannot be updated: {error:#}")
            }
        }
    }
}

impl FastForwardError {
    pub fn is_lock_contention(&self) -> bool {
        matches!(self, Self::Git(output) if output.contains(".lock"))
    }
}

/// The git commands that move the branch from `parent` to `commit`. Each holds `repository_lock`
/// until it ends, even if the runner dies, so the next runner never sees one in progress.
pub struct FastForward<'a> {
    pub repo: &'a Repo,
    pub parent: &'a Oid,
    pub commit: &'a Oid,
    pub runs_hooks: bool,
    /// Whether writing a file can start a program of the user's.
    pub has_filters: bool,
    pub repository_lock: &'a FileLock,
    pub context: &'a TaskContext<'a>,
}

impl FastForward<'_> {
    /// Applies `changes` to the files, starting from the index `copy`. On success, replaces the real
    /// index.
    pub async fn update_files(
        &self,
        lock: &IndexLock,
        copy: &IndexCopy,
        changes: &[TreeChange],
    ) -> Result<StepResult> {
        let WorkTree { git, .. } = &lock.work_tree;
        let directory = lock.work_tree.generate_copy_path();
        let paths: Vec<_> = changes.iter().map(|change| &*change.path).collect();
        let objects = &self.repo.objects;
        let index = PartialIndex::extract(
            git,
            objects,
            &paths,
            RacyEntries::Include,
            &copy.path,
            directory,
        )?;
        let command =
            index.build_read_tree_command(&[], [self.parent, self.commit], changes).await?;
        lock.begin_file_update()?;
        let step_result = if self.has_filters {
            self.run_supervised(&command.into_command(), git).await?
        } else {
            self.run_directly(command).await?
        };
        if step_result.is_success()
            && let Err(error) = index.merge_into(&lock.work_tree.get_index_path())
        {
            return Ok(StepResult::Failed(FastForwardError::IndexWrite(error)));
        }
        if step_result.is_success() || step_result.is_rejected_local_change() {
            lock.end_file_update()?;
        }
        Ok(step_result)
    }

    /// Updates the ref. `checkout` is the work tree that has the branch, whose HEAD also gets a reflog
    /// entry.
    pub async fn update_branch(&self, checkout: Option<&WorkTree>) -> Result<StepResult> {
        let branch_ref = &self.repo.branch_ref;
        let arguments = ["update-ref", "-m", REFLOG_MESSAGE, branch_ref, self.commit, self.parent];
        match checkout {
            Some(checkout @ WorkTree { git, .. })
                if self.may_run_hook(checkout, "reference-transaction") =>
            {
                self.run_supervised(git.build_user_command().args(arguments), git).await
            }
            Some(WorkTree { git, .. }) => self.run_directly(git.command(arguments)).await,
            None => self.run_directly(self.repo.git.command(arguments)).await,
        }
    }

    /// Runs the `post-merge` hook. As in `git merge`, it finds the previous tip in `ORIG_HEAD`,
    /// and its result is ignored.
    pub async fn run_post_merge_hook(&self, checkout: &WorkTree) -> Result<()> {
        if self.may_run_hook(checkout, "post-merge") {
            let git = &checkout.git;
            self.run_directly(git.command(["update-ref", "ORIG_HEAD", self.parent])).await?;
            let mut command = git.build_user_command();
            command.args(["hook", "run", "--ignore-missing", "post-merge", "--", "0"]);
            self.run_supervised(&command, git).await?;
        }
        Ok(())
    }

    fn may_run_hook(&self, checkout: &WorkTree, name: &str) -> bool {
        // A relative `core.hooksPath` names another directory in another work tree.
        let is_other_work_tree = checkout.git.work_tree != self.repo.root;
        self.runs_hooks
            && (is_other_work_tree
                || self.repo.has_hooks_in_config()
                || self.repo.hooks_directory.join(name).exists())
    }

    async fn run_directly(&self, command: GitCommand) -> Result<StepResult> {
        let result = command.with_lock(self.repository_lock)?.run().await;
        Ok(match result {
            Ok(()) => StepResult::Succeeded,
            Err(error) => StepResult::Failed(FastForwardError::Git(format!("{error:#}"))),
        })
    }

    /// Runs a `command` that starts the user's programs, which can hang or leave processes behind.
    async fn run_supervised(&self, command: &Command, git: &Git) -> Result<StepResult> {
        let spawn_context = SpawnContext {
            directory: git.work_tree.clone(),
            outlives_runner: true,
            ..SpawnContext::default()
        };
        let TaskContext { logger, cancel_token, timeout, .. } = self.context;
        let log_path = logger.get_log_path("merge.log");
        let cancel_token = cancel_token.ignoring_first_request();
        let stdin = self.repository_lock.duplicate_handle()?.into();
        let result = run_logged(command, stdin, &spawn_context, &log_path, *timeout, &cancel_token);
        let output = match result.await? {
            CommandResult::Passed => return Ok(StepResult::Succeeded),
            CommandResult::Interrupted => "it was interrupted".into(),
            CommandResult::Failed(_, output) => output.excerpt,
        };
        Ok(StepResult::Failed(FastForwardError::Git(output)))
    }
}
