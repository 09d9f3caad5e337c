//! The branch that work lands on, and its plan.
//!
//! A branch update has several steps: the checkout, the ref, and the tick in the plan file. An intent
//! record is written first, so that after a crash the next runner completes or reverts the update
//! before it reads the plan.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::sync::OnceCell;

use super::checkout::{ActivityWaiter, CheckoutLocker, GitActivity, WorkTree};
use super::intent_log::IntentLog;
use crate::coordination::RunnerRegistry;
use crate::source::{TaskSource, open_missing_source};
use crate::state_paths;
use tickoff_core::lifecycle::TaskProgress;
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_sys::git::{Branch, Oid, Repo};
use tickoff_util::text::compute_digest;

/// How long a read of a changed plan waits for a git command that may be rewriting it.
const PLAN_READ_TIMEOUT: Duration = Duration::from_secs(15);

pub struct BranchTarget {
    pub repo: Rc<Repo>,
    pub source: Rc<dyn TaskSource>,
    /// A hash of the branch and the plan's path, used in the names of refs and state files.
    pub scope: String,
    /// False under `--sandbox`, where the checkout's hooks would run landed code outside the sandbox.
    pub runs_hooks: bool,
    /// Whether another runner was working in `scope` before this process could join it.
    pub(super) had_live_runner: bool,
    intent_file: PathBuf,
    pub(super) checkout_locker: CheckoutLocker,
    /// Whether the git configuration names a filter or a file system monitor.
    pub(super) has_filters: OnceCell<bool>,
    pub(super) created_at: SystemTime,
}

impl BranchTarget {
    pub fn new(repo: Rc<Repo>, source: Rc<dyn TaskSource>) -> Self {
        let scope = compute_plan_scope(&repo.branch_ref, &repo.root, source.path());
        let intent_file = state_paths::get_landing_intent_file(&repo.state_directory, &scope);
        Self {
            had_live_runner: RunnerRegistry::has_live_runners(&repo.state_directory, &scope),
            checkout_locker: CheckoutLocker::new(repo.clone()),
            repo,
            source,
            scope,
            runs_hooks: true,
            intent_file,
            has_filters: OnceCell::new(),
            created_at: SystemTime::now(),
        }
    }

    /// Returns the prefix of all saved work refs of this plan and branch.
    pub fn get_ref_prefix(&self) -> String {
        state_paths::get_work_ref_prefix(&self.scope)
    }

    pub fn get_task_ref(&self, task: &TaskKey) -> String {
        format!("{}{task}", self.get_ref_prefix())
    }

    /// Waits for a branch update in progress, or recovers an interrupted one. git removes a file before
    /// it writes it, so the plan at `path` is briefly missing in each update, and stays missing if
    /// the update is killed at that point.
    pub async fn restore_plan(root: &Path, path: &Path) -> Result<()> {
        let path = std::path::absolute(path)?;
        let directory = path.parent().unwrap_or(root).canonicalize()?;
        let source = open_missing_source(directory.join(path.file_name().unwrap_or_default()))?;
        let target = Self::new(Rc::new(Repo::open(root).await?), source);
        if target.intent_file.exists() {
            target.read_tip_and_plan().await?;
        }
        Ok(())
    }

    /// Returns the plan's path relative to the repository root, or `None` if the plan is outside it.
    pub fn plan_path(&self) -> Option<&Path> {
        self.source.path().strip_prefix(&self.repo.root).ok()
    }

    pub(super) fn get_intent_log(&self) -> IntentLog<'_> {
        IntentLog {
            path: &self.intent_file,
            repo: &self.repo,
            source: &*self.source,
            plan_path: self.plan_path(),
            checkout_locker: &self.checkout_locker,
        }
    }

    /// Returns the branch tip and the current plan, after recovering an interrupted landing.
    pub async fn read_tip_and_plan(&self) -> Result<(Oid, Rc<Plan>)> {
        let mut waiter = ActivityWaiter::new(PLAN_READ_TIMEOUT);
        loop {
            if let Some(tip_and_plan) = Box::pin(self.try_read_tip_and_plan(&mut waiter)).await? {
                return Ok(tip_and_plan);
            }
            waiter.sleep_until_next_poll().await;
        }
    }

    /// Returns `None` during a `git switch`, which writes another branch's plan before it updates HEAD.
    async fn try_read_tip_and_plan(
        &self,
        waiter: &mut ActivityWaiter,
    ) -> Result<Option<(Oid, Rc<Plan>)>> {
        let (lock, _local_guard) = self.repo.branch_lock.acquire().await?;
        self.get_intent_log().recover_interrupted_landing(&lock).await?;
        let mut branch = self.repo.read_branch().await?;
        let can_be_committed = self.plan_path().is_some() && self.source.as_versioned().is_some();
        if is_checked_out_at_root(&self.repo, &branch) && can_be_committed {
            if self.source.is_unchanged() {
                return Ok(Some((branch.tip, self.source.get_cached_plan())));
            }
            let checkout = WorkTree::new(&self.repo, &self.repo.root);
            let index_version = checkout.read_index_version();
            let activity = waiter.detect_activity(&self.repo, &checkout).await?;
            branch = self.repo.read_branch().await?;
            let activity = activity.or_else(|| GitActivity::find_since(&checkout, index_version));
            if activity
                .is_some_and(|activity| !activity.is_stale() && !waiter.has_timed_out(&activity))
            {
                return Ok(None);
            }
        }
        let plan = self.read_plan(&branch).await?;
        Ok(Some((branch.tip, plan)))
    }

    /// Reads the plan of `branch`. If the user has switched to another branch, the file on disk belongs
    /// to that branch, so the committed version is read instead.
    pub(super) async fn read_plan(&self, branch: &Branch) -> Result<Rc<Plan>> {
        match load_plan_from_branch(&self.repo, branch, &*self.source).await? {
            Some(plan) => Ok(plan),
            None => self.source.load_tasks().await,
        }
    }

    /// Returns whether the plan is read from the branch tip instead of the file on disk.
    pub async fn reads_committed_plan(&self) -> Result<bool> {
        let branch = self.repo.read_branch().await?;
        Ok(load_plan_from_branch(&self.repo, &branch, &*self.source).await?.is_some())
    }

    /// Records the target branch and the plan's path in `progress`, so that a later run can
    /// recognize the saved work after either has been renamed.
    pub fn record_origin(&self, progress: &mut TaskProgress) {
        progress.branch_ref = Some(self.repo.branch_ref.clone());
        progress.plan_path = Some(self.plan_path().unwrap_or(self.source.path()).to_owned());
    }
}

fn is_checked_out_at_root(repo: &Repo, branch: &Branch) -> bool {
    branch.checkout.as_ref() == Some(&repo.root)
}

/// Loads the version of `source` at the tip of `branch`. Returns `None` if the tip lacks the plan,
/// or if `branch` is checked out at the root of `repo`, where the files on disk are used.
pub async fn load_plan_from_branch(
    repo: &Repo,
    branch: &Branch,
    source: &dyn TaskSource,
) -> Result<Option<Rc<Plan>>> {
    match source.as_versioned() {
        Some(source) if !is_checked_out_at_root(repo, branch) => {
            source.load_commit(repo, &branch.tip).await
        }
        _ => Ok(None),
    }
}

/// Returns the [`BranchTarget::scope`] of the plan at `plan_path`, in the repository at `root`.
pub fn compute_plan_scope(branch_ref: &str, root: &Path, plan_path: &Path) -> String {
    let relative_path = plan_path.strip_prefix(root).unwrap_or(plan_path);
    compute_digest(&format!("{branch_ref} {}", relative_path.display()))
}
