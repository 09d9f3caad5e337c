//! The interface between the engine and the storage of a plan.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use tickoff_core::github::Repository;
use tickoff_core::outcome::AgentQuestion;
use tickoff_core::plan::{
    Graph, NewTask, Plan, PlanEdit, StatusChange, StatusUpdate, Task, TaskKey, TaskSelector,
    refuse_dependency_write,
};
use tickoff_core::tickets::Reply;
use tickoff_sys::git::{Oid, Repo};
use tickoff_util::text::compute_digest;

/// The result of an asynchronous method. `async fn` would prevent the use of `dyn TaskSource`.
pub type SourceFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + 'a>>;

/// A store of tasks. The user may edit it at any time, so it is loaded again for every decision.
///
/// A source caches the version that it loaded last. A task keeps its key from one version to the next.
pub trait TaskSource {
    /// Returns the name of the plan as the user specified it.
    fn name(&self) -> &str;

    /// Returns the absolute path that identifies the plan and reopens it, with symbolic links
    /// resolved. Nothing at or below it is part of an agent's work. It need not exist.
    fn path(&self) -> &Path;

    /// Returns `None` if a commit cannot contain a status update. The update is then made with
    /// [`Self::update_status`] after the commit has landed.
    fn as_versioned(&self) -> Option<&dyn VersionedSource> {
        None
    }

    /// Returns `None` unless the tasks are tickets in a service that keeps its own data.
    fn as_outside_tracker(&self) -> Option<&dyn OutsideTracker> {
        None
    }

    /// Loads, caches and returns the current version. An unchanged version is the same allocation.
    fn load_tasks(&self) -> SourceFuture<'_, Rc<Plan>>;

    fn get_cached_plan(&self) -> Rc<Plan>;

    /// Returns the whole cached version as text.
    fn get_cached_text(&self) -> String {
        self.get_cached_plan().format_checklist()
    }

    /// Returns whether the current version is the cached one.
    fn is_unchanged(&self) -> bool;

    fn get_modified_time(&self) -> Option<SystemTime>;

    /// Fails if a status update could not be written.
    fn ensure_writable(&self) -> Result<()>;

    /// Applies `change` to the selected task of the current version, and preserves concurrent edits.
    /// Does nothing if the task does not exist or the change is not pending.
    fn update_status<'a>(
        &'a self,
        selector: TaskSelector<'a>,
        change: StatusChange<'a>,
    ) -> SourceFuture<'a, ()>;

    /// Writes the inferred dependencies of `graph`, which was built from `plan`. Fails if `plan` is
    /// no longer the current version.
    fn write_dependencies<'a>(
        &'a self,
        _plan: &'a Plan,
        _graph: &'a Graph,
    ) -> SourceFuture<'a, ()> {
        Box::pin(async { Err(refuse_dependency_write()) })
    }

    /// Appends one open task, and returns its id. The first line of `text` is its title, and the rest
    /// is its description. `text` declares no status, dependency or option.
    fn add_task<'a>(&'a self, text: &'a str) -> SourceFuture<'a, String>;

    /// Fails if tasks could not be appended to the cached version.
    fn ensure_appendable(&self) -> Result<()>;

    /// Appends the tasks that `select_tasks` returns for the current version, in the section with
    /// the title `section`, and preserves concurrent edits. Returns the number of appended tasks.
    fn append_tasks<'a>(
        &'a self,
        section: &'a str,
        select_tasks: &'a dyn Fn(&Plan) -> Vec<NewTask>,
    ) -> SourceFuture<'a, usize>;
}

/// A source whose tasks are in files, of which commits, the index and slots have other versions.
pub trait VersionedSource {
    /// Caches and returns the version in `commit`. Returns `None` if it does not contain the plan.
    fn load_commit<'a>(
        &'a self,
        repo: &'a Repo,
        commit: &'a Oid,
    ) -> SourceFuture<'a, Option<Rc<Plan>>>;

    /// Returns the version in `commit` with the keys of the cached version, without caching it.
    /// Returns `None` if `commit` contains no valid version.
    fn parse_commit<'a>(
        &'a self,
        repo: &'a Repo,
        commit: &'a Oid,
    ) -> SourceFuture<'a, Option<Rc<Plan>>>;

    /// Returns the absolute path of the file that holds the status of `task`.
    fn get_task_path(&self, task: &Task) -> PathBuf;

    /// Sets the time that every version of the files records for `updates`.
    fn set_update_time(&self, updates: &[StatusUpdate], time: Timestamp);

    /// Applies `updates`, whose keys are those of `plan`, to `content`, which is any version of
    /// their tasks' file. Returns `None` if no update is pending or `content` cannot be parsed.
    fn apply_updates_to_content(
        &self,
        content: &[u8],
        plan: &Plan,
        updates: &[StatusUpdate],
    ) -> Option<Vec<u8>>;

    /// Classifies the edit from `old` to `new` that the agent of the task `key` made to its copy of
    /// the file at the absolute `path`. `old` is `None` if the file did not exist.
    fn classify_edit(&self, path: &Path, old: Option<&[u8]>, new: &[u8], key: &TaskKey)
    -> PlanEdit;

    /// Writes the cached version if the plan no longer exists. Returns whether it was written.
    fn restore_if_missing(&self) -> Result<bool>;
}

/// A source whose tickets are read and written in the background, because that is slow and can fail.
#[async_trait(?Send)]
pub trait OutsideTracker {
    /// Returns when [`Self::synchronize`] may have something to do.
    async fn wait_until_due(&self);

    /// Makes the current or the next call of [`Self::wait_until_due`] return.
    fn request_synchronization(&self);

    /// Polls the tracker if that is due, updates the tickets whose status differs from the branch,
    /// and posts those of the unanswered `questions` that are new. It can be repeated or interrupted.
    async fn synchronize(&self, questions: &BTreeMap<TaskKey, AgentQuestion>) -> Result<()>;

    /// Closes the ticket of a task whose work has reached the branch without its trailers.
    async fn close_ticket(&self, key: &TaskKey) -> Result<()>;

    fn list_replies(&self) -> Vec<Reply>;

    /// Keeps each GitHub issue open until the pull request with its work is merged. The branch is
    /// pushed to `head_repository`.
    fn require_merge(&self, head_repository: &Repository);

    /// Returns the ids of the GitHub issues that have landed, and wait for that merge.
    fn list_unmerged_issues(&self) -> Vec<String>;

    /// Returns a warning if landed tickets are still open after [`Self::synchronize`] has succeeded.
    fn describe_unpublished_tickets(&self) -> Option<String>;

    /// Returns the environment variables that keep an agent from changing tickets.
    fn list_agent_variables(&self) -> &'static [(&'static str, &'static str)];
}

/// Returns a value for the trailer [`tickoff_core::plan::trailers::CHANGE_TRAILER`].
pub fn generate_change_id() -> String {
    compute_digest(&uuid::Uuid::new_v4().to_string())
}

/// Returns whether `path` is at or below `plan_path`, which is a [`TaskSource::path`] with the same base.
pub fn is_plan_file(path: &Path, plan_path: Option<&Path>) -> bool {
    plan_path.is_some_and(|plan_path| path.starts_with(plan_path))
}
