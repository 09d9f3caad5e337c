//! Detects a git command that is running in one of the user's work trees, and waits for it.
//!
//! Lock files show only a part of a command. `git switch`, `reset` and `merge` release
//! `index.lock` before they update HEAD, and hold no lock in between. That state shows as an index
//! that is newer than HEAD's reflog and differs from HEAD's tree.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::Pid;

use super::index_lock::remove_stale_index_lock;
use super::work_tree::WorkTree;
use tickoff_sys::git::{Oid, Repo};

/// How long a landing waits for a lock file.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a landing waits for a merge or a rebase, which may be waiting for the user.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(2);
/// The maximum delay from an index update to the update of HEAD, if the index matches a commit.
const SWITCH_DELAY: Duration = Duration::from_secs(10);
/// The same delay for any other index, which usually has the user's staged changes.
const STAGING_DELAY: Duration = Duration::from_millis(250);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct GitActivity {
    pub description: String,
    age: Duration,
    timeout: Duration,
}

impl GitActivity {
    /// Creates the activity of a command that is expected to end without user input.
    pub fn new(description: String) -> Self {
        Self { description, age: Duration::ZERO, timeout: LOCK_TIMEOUT }
    }

    pub fn from_operation(description: String) -> Self {
        Self { timeout: OPERATION_TIMEOUT, ..Self::new(description) }
    }

    pub fn from_work_tree(work_tree: &WorkTree) -> Self {
        Self::new(format!("a git command is running in {}", work_tree.git.work_tree.display()))
    }

    /// Returns `None` if there is no file at `path`.
    pub fn from_lock_file(path: &Path) -> Option<Self> {
        let age = compute_age(path.symlink_metadata().ok()?.modified().ok()?);
        let description =
            format!("{} exists; remove it if no git command is running", path.display());
        Some(Self { age, ..Self::new(description) })
    }

    /// Finds a command that holds a lock in `work_tree`, or has replaced the index since
    /// `index_version` was read.
    pub fn find_since(
        work_tree: &WorkTree,
        index_version: Option<(u64, SystemTime)>,
    ) -> Option<Self> {
        let paths = ["index.lock", "HEAD.lock"].map(|name| work_tree.git_dir.join(name));
        paths.iter().find_map(|path| Self::from_lock_file(path)).or_else(|| {
            (work_tree.read_index_version() != index_version)
                .then(|| Self::from_work_tree(work_tree))
        })
    }

    /// Returns `None` unless `gc.pid`, which `git gc` writes, names a live process.
    pub fn from_gc(repo: &Repo) -> Option<Self> {
        let path = repo.common_dir.join("gc.pid");
        let pid = std::fs::read_to_string(&path).ok()?.split(' ').next()?.parse().ok()?;
        // Another user's process exists, although it cannot be signalled.
        if rustix::process::test_kill_process(Pid::from_raw(pid)?) == Err(Errno::SRCH) {
            return None;
        }
        Some(Self { description: "git gc is running".into(), ..Self::from_lock_file(&path)? })
    }

    /// Returns whether the activity is older than its timeout. It is then ignored unless it blocks the
    /// next step.
    pub fn is_stale(&self) -> bool {
        self.age > self.timeout
    }
}

/// The state of one wait for git commands to end.
pub struct ActivityWaiter {
    started: Instant,
    max_timeout: Duration,
    /// When each tree that the index has held stops counting as activity. An editor that keeps
    /// refreshing the index therefore cannot prolong the wait.
    deadlines: HashMap<Oid, Instant>,
}

impl ActivityWaiter {
    pub fn new(max_timeout: Duration) -> Self {
        Self { started: Instant::now(), max_timeout, deadlines: HashMap::new() }
    }

    pub fn get_elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn has_timed_out(&self, activity: &GitActivity) -> bool {
        self.get_elapsed() >= activity.timeout.min(self.max_timeout)
    }

    pub async fn sleep_until_next_poll(&self) {
        let interval = (self.get_elapsed() / 4).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
        tokio::time::sleep(interval).await;
    }

    /// Returns the git command that is running in `work_tree`. The caller must hold the repository lock.
    pub async fn detect_activity(
        &mut self,
        repo: &Repo,
        work_tree: &WorkTree,
    ) -> Result<Option<GitActivity>> {
        remove_stale_index_lock(work_tree)?;
        let index_version = work_tree.read_index_version();
        if let Some(activity) = GitActivity::find_since(work_tree, index_version) {
            return Ok(Some(activity));
        }
        if self.is_head_update_pending(repo, work_tree).await {
            return Ok(Some(GitActivity::from_work_tree(work_tree)));
        }
        // A command may have started during that test.
        Ok(GitActivity::find_since(work_tree, index_version))
    }

    async fn is_head_update_pending(&mut self, repo: &Repo, work_tree: &WorkTree) -> bool {
        let Some(index_time) = work_tree.read_modification_time("index") else { return false };
        let index_age = compute_age(index_time);
        // After a landing or a commit, this returns before any process starts.
        if Some(index_time) <= work_tree.read_modification_time("logs/HEAD")
            || index_age > SWITCH_DELAY
        {
            return false;
        }
        // An index with conflicts has no tree, and no landing can change it.
        let Ok(Some(tree)) = find_staged_tree(work_tree).await else { return false };
        if !self.deadlines.contains_key(&tree) {
            let is_committed = is_tree_of_recent_commit(repo, &tree).await;
            let delay = if is_committed { SWITCH_DELAY } else { STAGING_DELAY };
            self.deadlines.insert(tree.clone(), Instant::now() + delay.saturating_sub(index_age));
        }
        Instant::now() < self.deadlines[&tree]
    }
}

/// Returns the tree of the index, if it differs from HEAD's.
async fn find_staged_tree(work_tree: &WorkTree) -> Result<Option<Oid>> {
    let copy = work_tree.copy_index()?;
    let (index_tree, head_tree) = tokio::try_join!(
        copy.git.command(["write-tree"]).read_text(),
        copy.git.command(["rev-parse", "HEAD^{tree}"]).read_text(),
    )?;
    Ok((index_tree != head_tree).then_some(index_tree))
}

async fn is_tree_of_recent_commit(repo: &Repo, tree: &Oid) -> bool {
    let list_trees = |selection| {
        let options = ["rev-list", "--no-commit-header", "--format=%T", selection];
        repo.git
            .command(options.into_iter().chain(["--branches", "--remotes", "--tags"]))
            .read_text()
    };
    let listings = tokio::join!(list_trees("--no-walk"), list_trees("--max-count=1000"));
    [listings.0, listings.1].into_iter().flatten().any(|trees| trees.contains(tree))
}

fn compute_age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}
