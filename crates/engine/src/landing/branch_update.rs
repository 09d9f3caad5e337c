//! Updates the branch to a candidate commit, while the user may be running git in any work tree.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tickoff_sys::git::{Git, Repo, TreeChange, find_operation_in_progress, has_checked_out};
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};

use super::candidate::{Candidate, RefUpdateResult};
use super::checkout::{
    ActivityWaiter, FastForward, FastForwardError, GitActivity, IndexLock, StepResult, WorkTree,
    find_modified_conflicts, find_untracked_conflicts,
};
use super::intent::{LandingIntent, ReplacedEntry};
use super::intent_log::IntentLog;
use super::target::BranchTarget;
use crate::slots::{SavedWork, TaskContext};
use crate::source::is_plan_file;

/// How long a landing waits for a git command before it prints a warning.
const WARNING_DELAY: Duration = Duration::from_secs(1);
/// How long a git command may take from reading a ref to its first lock file.
const COMMAND_STARTUP_TIME: Duration = Duration::from_millis(50);
/// How long after a change of HEAD another one is likely.
const RECENT_SWITCH_PERIOD: Duration = Duration::from_secs(10);

pub struct BranchUpdater<'a> {
    target: &'a BranchTarget,
    repo: &'a Repo,
    intent_log: IntentLog<'a>,
}

impl<'a> BranchUpdater<'a> {
    pub fn new(target: &'a BranchTarget) -> Self {
        Self { target, repo: &target.repo, intent_log: target.get_intent_log() }
    }

    /// Updates the branch and its checkout to `candidate`. Waits for git commands that are running,
    /// for at most the timeout of `context`.
    pub async fn advance_branch(
        &self,
        candidate: &Candidate,
        context: &TaskContext<'_>,
    ) -> Result<RefUpdateResult> {
        let mut waiter = ActivityWaiter::new(context.timeout);
        let mut has_warned = false;
        loop {
            let activity =
                match Box::pin(self.try_advance_branch(candidate, &mut waiter, context)).await? {
                    Break(result) => {
                        tracing::debug!(commit = %candidate.commit, ?result, "branch update ended");
                        return Ok(result);
                    }
                    Continue(activity) => activity,
                };
            if waiter.has_timed_out(&activity) || context.cancel_token.is_cancelled() {
                return Ok(RefUpdateResult::Refused(activity.description));
            }
            tracing::debug!(activity = activity.description, "waiting for git");
            if !has_warned && waiter.get_elapsed() >= WARNING_DELAY {
                context.logger.warn(format!("waiting to land: {}", activity.description));
                has_warned = true;
            }
            waiter.sleep_until_next_poll().await;
        }
    }

    /// Makes one attempt. Returns `Continue` with the git command that prevents it, if there is one.
    async fn try_advance_branch(
        &self,
        candidate: &Candidate,
        waiter: &mut ActivityWaiter,
        context: &TaskContext<'_>,
    ) -> Result<ControlFlow<RefUpdateResult, GitActivity>> {
        let has_filters = *self.target.has_filters.get_or_init(|| self.detect_filters()).await;
        let (repository_lock, _local_guard) = self.repo.branch_lock.acquire().await?;
        self.intent_log.recover_interrupted_landing(&repository_lock).await?;
        let started_at = SystemTime::now();
        // Operations are also detected before locking, as the lock would make a rebase step fail.
        if let Some(operation) = self.find_operation(None) {
            return Ok(Continue(operation));
        }
        // `git gc --prune=now` may be about to delete the candidate, which no ref points at.
        let gc = GitActivity::from_gc(self.repo);
        if let Some(gc) = gc.filter(|gc| !gc.is_stale() && !waiter.has_timed_out(gc)) {
            return Ok(Continue(gc));
        }
        if !self.has_all_objects(candidate).await {
            self.ensure_work_is_complete(candidate).await?;
            return Ok(Break(RefUpdateResult::TipChanged));
        }
        let (branch, mut index_lock) = match self.target.checkout_locker.try_lock(waiter).await? {
            Break(locked_branch) => locked_branch,
            Continue(activity) => return Ok(Continue(activity)),
        };
        // Without a checkout of the branch, the lock only prevents a switch to it.
        let switch_lock = if branch.checkout.is_none() { index_lock.take() } else { None };
        if branch.tip != candidate.parent {
            return Ok(Break(RefUpdateResult::TipChanged));
        }
        if let Some(operation) = self.find_operation(index_lock.as_ref()) {
            return Ok(Continue(operation));
        }

        let mut intent = LandingIntent::new(candidate, &*self.target.read_plan(&branch).await?);
        self.intent_log.write_intent(&intent)?;
        let fast_forward = FastForward {
            repo: self.repo,
            parent: &candidate.parent,
            commit: &candidate.commit,
            runs_hooks: self.target.runs_hooks,
            has_filters,
            repository_lock: &repository_lock,
            context,
        };
        let step_result =
            self.update_checkout_and_ref(&mut intent, index_lock.as_ref(), &fast_forward).await?;
        drop(switch_lock);
        if step_result.is_success()
            && index_lock.is_none()
            && WorkTree::was_any_file_modified(
                self.repo,
                &["index.lock", "index", "HEAD"],
                started_at,
            )
        {
            index_lock = self.update_switched_checkout(&mut intent, &fast_forward).await?;
        }
        let is_checkout_untouched =
            matches!(step_result, StepResult::Failed(FastForwardError::UncommittedFiles(_)));
        if !is_checkout_untouched && let Some(lock) = index_lock.take() {
            let has_kept_files = self.intent_log.reconcile_checkout(&intent, &lock).await?;
            let checkout = lock.work_tree.clone();
            drop(lock);
            if has_kept_files && step_result.is_success() {
                fast_forward.run_post_merge_hook(&checkout).await?;
            }
        }
        drop(index_lock);
        let result = self.classify_result(candidate, step_result).await?;
        self.intent_log
            .finish_intent(&intent, matches!(result, Break(RefUpdateResult::Updated)))
            .await?;
        Ok(result)
    }

    /// Returns whether all new objects of the candidate exist. It starts no process, because objects
    /// are read through one that is already running.
    async fn has_all_objects(&self, Candidate { parent, commit, .. }: &Candidate) -> bool {
        let objects = &self.repo.objects;
        let Ok(changes) = objects.diff_trees(parent, commit).await else { return false };
        for TreeChange { new, .. } in changes {
            if !new.is_absent() && !new.is_submodule() && objects.read_size(&new.oid).await.is_err()
            {
                return false;
            }
        }
        true
    }

    /// Fails if the saved work of `candidate` lacks objects, so that the commit cannot be recreated.
    async fn ensure_work_is_complete(&self, candidate: &Candidate) -> Result<()> {
        if SavedWork::are_refs_complete(&self.repo.git, &candidate.saved_work_refs).await? {
            return Ok(());
        }
        Err(error_with_hint(
            "objects of the task's work are missing from the repository, as after `git gc --prune=now`",
            "run the plan again to redo the task",
        ))
    }

    async fn classify_result(
        &self,
        candidate: &Candidate,
        step_result: StepResult,
    ) -> Result<ControlFlow<RefUpdateResult, GitActivity>> {
        Ok(match step_result {
            StepResult::Succeeded => Break(RefUpdateResult::Updated),
            StepResult::Failed(_) if candidate.has_landed(self.repo).await? => {
                Break(RefUpdateResult::Updated)
            }
            StepResult::Failed(_) if self.repo.read_branch().await?.tip != candidate.parent => {
                Break(RefUpdateResult::TipChanged)
            }
            StepResult::Failed(error) if error.is_lock_contention() => {
                Continue(GitActivity::new(error.to_string()))
            }
            StepResult::Failed(error) => Break(RefUpdateResult::Refused(error.to_string())),
        })
    }

    /// Returns whether git runs a filter or a file system monitor when it writes files.
    async fn detect_filters(&self) -> bool {
        let pattern = r"^(filter\.|core\.fsmonitor$)";
        self.repo
            .git
            .command(["config", "--name-only", "--get-regexp", pattern])
            .run()
            .await
            .is_ok()
    }

    /// Returns an unfinished merge, rebase or similar command on the branch. A rebase detaches HEAD,
    /// and resets the branch when it ends or is aborted.
    fn find_operation(&self, index_lock: Option<&IndexLock>) -> Option<GitActivity> {
        let repo = self.repo;
        let git_dir = index_lock.map_or(&repo.git_dir, |lock| &lock.work_tree.git_dir);
        let is_rebased = repo.is_being_rebased();
        let is_on_branch = index_lock.is_some() || has_checked_out(&repo.root, repo.branch_name());
        let description = match find_operation_in_progress(git_dir) {
            Some(operation) if is_on_branch || is_rebased => {
                format!("a git {operation} is in progress in your checkout")
            }
            _ if is_rebased => "a git rebase of the branch is in progress".into(),
            _ => return None,
        };
        Some(GitActivity::from_operation(description))
    }

    async fn update_checkout_and_ref(
        &self,
        intent: &mut LandingIntent,
        index_lock: Option<&IndexLock>,
        fast_forward: &FastForward<'_>,
    ) -> Result<StepResult> {
        if let Some(lock) = index_lock
            && let StepResult::Failed(error) =
                self.update_checkout(intent, lock, fast_forward).await?
        {
            return Ok(StepResult::Failed(error));
        }
        let step_result =
            fast_forward.update_branch(index_lock.map(|lock| &lock.work_tree)).await?;
        // A git command that has read the previous tip gets time to fail on the lock, or to write
        // the files by which it is detected.
        if self.has_user_switched_recently() {
            tokio::time::sleep(COMMAND_STARTUP_TIME).await;
        }
        Ok(step_result)
    }

    fn has_user_switched_recently(&self) -> bool {
        let since = self.target.created_at.max(SystemTime::now() - RECENT_SWITCH_PERIOD);
        WorkTree::new(self.repo, &self.repo.root).read_modification_time("HEAD") > Some(since)
    }

    /// Updates a work tree that was switched to the branch while its ref moved. That `git switch`
    /// may have checked out the previous tip. Returns the lock of the updated work tree.
    async fn update_switched_checkout(
        &self,
        intent: &mut LandingIntent,
        fast_forward: &FastForward<'_>,
    ) -> Result<Option<IndexLock>> {
        let FastForward { parent, commit, context, .. } = fast_forward;
        let (branch, index_lock) = self.target.checkout_locker.wait_for_lock().await?;
        let Some(lock) = index_lock else { return Ok(None) };
        if branch.tip != **commit {
            return Ok(None);
        }
        let StepResult::Failed(error) = self.update_checkout(intent, &lock, fast_forward).await?
        else {
            return Ok(Some(lock));
        };
        let branch_name = self.repo.branch_name();
        context.logger.warn(format_with_hint(
format!("your checkout was switched to {branch_name} as commit {commit:.12} landed, and lacks its files: {error}"),
format!("before you commit, run `git read-tree -m -u {parent:.12} {commit:.12}`"),
));
        Ok(None)
    }

    /// Updates the files and the index. The tick and the work enter the index in one step.
    async fn update_checkout(
        &self,
        intent: &mut LandingIntent,
        lock: &IndexLock,
        fast_forward: &FastForward<'_>,
    ) -> Result<StepResult> {
        let FastForward { parent, commit, .. } = fast_forward;
        let mut changes = self.repo.objects.diff_trees(parent, commit).await?;
        let copy = lock.work_tree.copy_index()?;
        let mut conflicts = find_untracked_conflicts(&copy.git, &changes).await?;
        if conflicts.is_empty() {
            let step_result = fast_forward.update_files(lock, &copy, &changes).await?;
            if !step_result.is_rejected_local_change() {
                return Ok(step_result);
            }
        }

        // `read-tree` also rejects an unmodified file whose timestamp has changed.
        copy.git.command(["update-index", "-q", "--refresh"]).run_with_exit_codes(&[1]).await?;
        self.replace_plan_entries(intent, &mut changes, &copy.git).await?;
        let mut step_result = StepResult::Succeeded;
        if conflicts.is_empty() {
            step_result = fast_forward.update_files(lock, &copy, &changes).await?;
            if !step_result.is_rejected_local_change() {
                return Ok(step_result);
            }
        }
        conflicts.extend(find_modified_conflicts(&copy.git, &changes, parent).await?);
        conflicts.sort();
        conflicts.dedup();
        Ok(if conflicts.is_empty() {
            step_result
        } else {
            StepResult::Failed(FastForwardError::UncommittedFiles(conflicts))
        })
    }

    /// Stages the new version of each plan file that the index has, and removes it from `changes`.
    /// `read-tree` rejects an edited file, but skips it if its index entry is already the new one.
    async fn replace_plan_entries(
        &self,
        intent: &mut LandingIntent,
        changes: &mut Vec<TreeChange>,
        git: &Git,
    ) -> Result<()> {
        let plan_path = self.target.plan_path();
        let mut new_entries = Vec::new();
        intent.replaced_entries.clear();
        for TreeChange { path, new, .. } in changes.iter() {
            if is_plan_file(path, plan_path)
                && let Some(entry) = git.read_index_entry(path).await?
            {
                let hiding_option = git.find_hiding_option(path).await?.map(Into::into);
                let replaced = ReplacedEntry { path: path.clone(), entry, hiding_option };
                intent.replaced_entries.push(replaced);
                new_entries.push((path.as_path(), new));
            }
        }
        if new_entries.is_empty() {
            return Ok(());
        }
        self.intent_log.write_intent(intent)?;
        git.set_index_entries(&new_entries).await?;
        let replaced = &intent.replaced_entries;
        changes.retain(|change| replaced.iter().all(|entry| entry.path != change.path));
        Ok(())
    }
}
