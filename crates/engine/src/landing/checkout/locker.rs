//! Locks the work tree that has the target branch, at a time when no git command is using it.

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::{Result, bail};
use tickoff_sys::git::{Branch, Repo, find_operation_in_progress};

use super::activity::{ActivityWaiter, GitActivity, LOCK_TIMEOUT};
use super::index_lock::{IndexLock, IndexLocker};
use super::work_tree::WorkTree;

/// The branch, and the lock of the work tree that has it checked out. If none has it, the lock is
/// that of the user's checkout, which could otherwise be switched to the branch.
type LockedBranch = (Branch, Option<IndexLock>);

pub struct CheckoutLocker {
    repo: Rc<Repo>,
    index_locker: IndexLocker,
}

impl CheckoutLocker {
    pub fn new(repo: Rc<Repo>) -> Self {
        Self { repo, index_locker: IndexLocker::new() }
    }

    /// Locks the checkout unless a git command is switching to or from the branch. The caller must hold
    /// the repository lock.
    pub async fn try_lock(
        &self,
        waiter: &mut ActivityWaiter,
    ) -> Result<ControlFlow<LockedBranch, GitActivity>> {
        let repo = &*self.repo;
        let started_at = SystemTime::now();
        let ref_lock = repo.common_dir.join(format!("{}.lock", repo.branch_ref));
        if let Some(activity) = GitActivity::from_lock_file(&ref_lock) {
            return Ok(Continue(activity));
        }
        let branch = repo.read_branch().await?;
        let checkout = WorkTree::new(repo, branch.checkout.as_ref().unwrap_or(&repo.root));
        if branch.checkout.is_none() {
            let others = WorkTree::list_all(repo).into_iter();
            for work_tree in others.filter(|other| other.git_dir != checkout.git_dir) {
                let activity = waiter.detect_activity(repo, &work_tree).await?;
                if let Some(activity) = activity.filter(|activity| !activity.is_stale()) {
                    return Ok(Continue(activity));
                }
            }
        }
        let index_version = checkout.read_index_version();
        let lock = match waiter.detect_activity(repo, &checkout).await? {
            Some(activity) if branch.checkout.is_none() && activity.is_stale() => None,
            Some(activity) => return Ok(Continue(activity)),
            // git refuses to switch during a rebase, whose next step would fail on the lock.
            None if branch.checkout.is_none()
                && find_operation_in_progress(&checkout.git_dir).is_some() =>
            {
                None
            }
            None => match self.index_locker.try_lock(&checkout)? {
                Some(lock) if checkout.read_index_version() == index_version => Some(lock),
                _ => return Ok(Continue(GitActivity::from_work_tree(&checkout))),
            },
        };
        // Reading a branch that is not checked out starts a process, so it is avoided if possible.
        if branch.checkout.is_none()
            && !WorkTree::was_any_file_modified(repo, &["index", "HEAD"], started_at)
        {
            return Ok(Break((branch, lock)));
        }
        let current = repo.read_branch().await?;
        if current.checkout != branch.checkout {
            return Ok(Continue(GitActivity::from_work_tree(&checkout)));
        }
        Ok(Break((current, lock)))
    }

    /// Waits for the checkout's lock, for the mandatory steps after a ref update. Returns no lock if no
    /// work tree has the branch. The caller must hold the repository lock.
    pub async fn wait_for_lock(&self) -> Result<LockedBranch> {
        let mut waiter = ActivityWaiter::new(LOCK_TIMEOUT);
        loop {
            match self.try_lock(&mut waiter).await? {
                Break((branch, lock)) => {
                    let lock = if branch.checkout.is_some() { lock } else { None };
                    return Ok((branch, lock));
                }
                Continue(activity) if waiter.has_timed_out(&activity) => {
                    bail!("cannot complete the last landing: {}", activity.description)
                }
                Continue(_) => waiter.sleep_until_next_poll().await,
            }
        }
    }
}
