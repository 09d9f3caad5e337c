//! `tickoff undo`: reverts a landed task, with the settings that were recorded when it landed.

use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::outcome::{LandingResult, Rejection};
use tickoff_core::plan::TaskKey;
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::Oid;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_list, truncate_line};

use super::control::send_request;
use super::recorded_landing::RecordedLanding;
use crate::coordination::UserOverrides;
use crate::journal::{ControlRequest, Event};
use crate::landing::{
    AppliedRevert, ConflictingCommit, Revert, RevertRequest, describe_landing_failure,
};
use crate::run::{
    RevertConflict, RunConfig, RunContext, TicketSynchronizer, resolve_revert_conflict,
};
use crate::slots::TaskContext;
use crate::source::TaskSource;
use crate::state_paths;
use crate::status::{RunHistory, StatusReport, TaskStatus, TaskView};
use crate::workspace::GitWorkspace;

const MAX_NAME_CHARACTERS: usize = 60;

pub enum UndoStatus {
    /// The task has landed. The lock excludes another undo of it.
    Possible(FileLock),
    /// Another request has undone the task, or is undoing it, as the message says.
    Unnecessary(String),
}

pub struct UndoOptions {
    /// Whether the revert must pass the checks with which the task landed.
    pub runs_checks: bool,
    /// Whether the agent of `restored_config` resolves a conflict, which is otherwise an error.
    pub resolves_conflicts: bool,
    /// The run's configuration, for an agent or for commands that were not recorded.
    pub restored_config: Option<RunConfig>,
}

/// A revert that is ready to land.
pub struct Undo<'a> {
    pub task_id: String,
    task_name: String,
    report: StatusReport,
    revert: Revert,
    resolves_conflicts: bool,
    landing: RecordedLanding<'a>,
    source: Rc<dyn TaskSource>,
    workspace: Rc<GitWorkspace>,
}

pub struct UndoSummary {
    /// The reverted commits, newest first.
    pub reverted_commits: Vec<Oid>,
    pub revert_commit: Oid,
    /// The ids of all tasks that had landed in the reverted commits.
    pub undone_ids: Vec<String>,
    /// The ids of the landed tasks that depend on an undone task.
    pub dependent_ids: Vec<String>,
}

/// Returns whether the task `task_name` can be undone. Fails if it has never landed a commit.
pub fn request_undo(history: &mut RunHistory, task_name: &str) -> Result<UndoStatus> {
    let report = history.build_report(Timestamp::now());
    let lock_file = (report.find_task(task_name)?.commit.as_ref())
        .map(|commit| state_paths::get_undo_lock_file(&history.state_directory, commit));
    let lock = lock_file.map(|path| FileLock::try_acquire(&path)).transpose()?.flatten();
    // The previous holder of the lock may have landed its revert meanwhile.
    history.refresh();
    let report = history.build_report(Timestamp::now());
    let task = report.find_task(task_name)?;
    let id = &task.id;
    match (&task.undone, lock) {
        (Some(undone), _) if task.state != TaskStatus::Landed => Ok(UndoStatus::Unnecessary(
            format!("{id} is already undone, in {:.7}.", undone.revert_commit),
        )),
        (_, lock) if task.state == TaskStatus::Landed && task.commit.is_some() => {
            let message = || UndoStatus::Unnecessary(format!("{id} is already being undone."));
            Ok(lock.map_or_else(message, UndoStatus::Possible))
        }
        _ => Err(describe_missing_commit(task)),
    }
}

fn describe_missing_commit(task: &TaskView) -> anyhow::Error {
    error_with_hint(
        format!("{} has no landed commit", task.id),
        "only a commit that `tickoff report` shows can be undone; revert and untick any other task manually",
    )
}

impl<'a> Undo<'a> {
    /// Prepares the revert of the task `task_name` in `history`. Also returns the configuration of
    /// the run in which [`Self::revert_task`] must be called.
    pub async fn prepare(
        history: &'a RunHistory,
        task_name: &str,
        options: UndoOptions,
    ) -> Result<(Self, RunConfig)> {
        let report = history.build_report(Timestamp::now());
        let task = report.find_task(task_name)?;
        let commit = task.commit.as_ref().ok_or_else(|| describe_missing_commit(task))?;
        let landing = RecordedLanding::find(history)?;
        if landing.uses_pull_requests() {
            return Err(error_with_hint(
                format!("{} cannot be undone here, because --pr-per-task lands no commit", task.id),
                "revert its pull request on GitHub, or request a change with `tickoff revise`",
            ));
        }
        let mut config = landing.build_run_config(options.restored_config)?;
        if !options.runs_checks {
            config.checks.clear();
        }
        let source = landing.open_source().await?;
        let workspace = landing.open_workspace(&source, &config).await?;
        let get_latest_commit = |key: &TaskKey| find_landed_task(&report, key)?.commit.clone();
        let undo = Self {
            task_id: task.id.clone(),
            task_name: task.format_name(MAX_NAME_CHARACTERS),
            revert: Revert::load(workspace.target(), &task.key, commit, get_latest_commit).await?,
            resolves_conflicts: options.resolves_conflicts,
            landing,
            source,
            workspace,
            report,
        };
        Ok((undo, config))
    }

    /// Lands the revert, and marks the undone tasks as skipped.
    pub async fn revert_task(&self, run: &RunContext) -> Result<UndoSummary> {
        // The name also identifies an agent's saved resolution, which is valid for these commits only.
        let job_name = format!("undo-{:.7}", self.revert.commits[0].id);
        for task in &self.revert.tasks {
            let job = TaskKey::from_name(&job_name);
            run.journal.record(Event::UndoStarted { task: task.clone(), job });
        }
        let job = async |context: &TaskContext| {
            let mut conflict = None;
            let result = self.land_while_skipped(run, &mut conflict, context).await;
            match &result {
                Ok(commit) => self.record_success(run, commit).await?,
                Err(error) => self.record_failure(run, error, conflict),
            }
            Ok((result?, None))
        };
        let title = format!("undoing {}", self.task_name);
        let commit = run.run_background_job(&job_name, &title, &run.cancel_token, job).await?;
        Ok(self.build_summary(commit))
    }

    /// Skips the tasks before they are unticked, or a live runner would start them again at once.
    async fn land_while_skipped(
        &self,
        run: &RunContext,
        conflict: &mut Option<Vec<ConflictingCommit>>,
        context: &TaskContext<'_>,
    ) -> Result<Oid> {
        let (tasks, state_store) = (&self.revert.tasks, &self.landing.state_store);
        let skip = |overrides: &mut UserOverrides| overrides.skipped_tasks.extend(tasks.clone());
        state_store.update_overrides(skip).await?;
        let result = Box::pin(self.land_revert(run, conflict, context)).await;
        // If the tasks are open despite the failure, another revert has landed, and its skip remains.
        if result.is_err() && !self.are_tasks_open().await? {
            let unskip = |overrides: &mut UserOverrides| {
                overrides.skipped_tasks.retain(|key| !tasks.contains(key));
            };
            state_store.update_overrides(unskip).await?;
        }
        result
    }

    /// Sets `conflict` to the commits in the way, if the revert conflicts.
    async fn land_revert(
        &self,
        run: &RunContext,
        conflict: &mut Option<Vec<ConflictingCommit>>,
        context: &TaskContext<'_>,
    ) -> Result<Oid> {
        let request = RevertRequest {
            revert: &self.revert,
            checks: &run.config.checks,
            is_guarded: run.config.is_guarded,
            resolution: None,
        };
        let result = match self.workspace.land_revert(request, context).await? {
            (LandingResult::Rejected(Rejection::Conflict { .. }), Some(applied)) => {
                let objects = &self.workspace.target().repo.objects;
                let commits = self.revert.find_conflicting_commits(objects, &applied).await?;
                self.handle_conflict(run, &applied, conflict.insert(commits), context).await?
            }
            (result, _) => result,
        };
        let hint = "undo the tasks that build on it first, or pass --no-check";
        match result {
            LandingResult::Landed { commit: Some(commit), .. } => Ok(commit),
            LandingResult::Rejected(_) => {
                Err(describe_landing_failure(result, hint).context("without that task"))
            }
            _ => Err(describe_landing_failure(result, hint)),
        }
    }

    async fn handle_conflict(
        &self,
        run: &RunContext,
        applied: &AppliedRevert,
        commits: &[ConflictingCommit],
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let later_commits =
            Vec::from_iter(commits.iter().map(|commit| self.describe_commit(commit)));
        if !self.resolves_conflicts {
            let files = format_list(&applied.conflicted_files);
            let lines: String = later_commits.iter().map(|line| format!("\n  {line}")).collect();
            return Err(error_with_hint(
                format!("later work has changed the same lines of {files}:{lines}"),
                format!(
                    "undo that work first, in this order, or have an agent resolve the conflict with `tickoff undo {} --resolve`",
                    self.task_id
                ),
            ));
        }
        let conflict = RevertConflict {
            task_name: &self.task_name,
            revert: &self.revert,
            applied,
            later_commits: &later_commits,
        };
        let env = vec![("TICKOFF_TASK_ID", Some(format!("undo-{}", self.task_id).into()))];
        let context = TaskContext { env, ..*context };
        Box::pin(resolve_revert_conflict(run, &self.workspace, &conflict, &context)).await
    }

    /// Names `commit` by its task, or by its subject if it has no task in this plan.
    fn describe_commit(&self, commit: &ConflictingCommit) -> String {
        let task = commit.tasks.iter().rev().find_map(|key| find_landed_task(&self.report, key));
        let name = match task {
            Some(task) => task.format_name(MAX_NAME_CHARACTERS),
            None => format!("\"{}\"", truncate_line(&commit.subject, MAX_NAME_CHARACTERS)),
        };
        format!("{name} (commit {})", commit.abbreviated_id)
    }

    async fn record_success(&self, run: &RunContext, commit: &Oid) -> Result<()> {
        let RecordedLanding { history, state_store, .. } = &self.landing;
        let tasks = &self.revert.tasks;
        for task in tasks {
            run.journal.record(Event::Undone { task: task.clone(), commit: commit.clone() });
        }
        state_store.ensure_history_id(Some(history.history_id.clone())).await?;
        state_store
            .update_pending(|pending| tasks.iter().for_each(|task| pending.remove_task(task)))
            .await?;
        // A runner that has landed one of the tasks would list it in its summary.
        let runners = history.list_live_runners();
        for task in tasks.iter().cloned() {
            send_request(&runners, &ControlRequest::Undone { task, commit: commit.clone() })?;
        }
        TicketSynchronizer { run, source: &*self.source, state_store }.finish().await;
        Ok(())
    }

    fn record_failure(
        &self,
        run: &RunContext,
        error: &anyhow::Error,
        conflict: Option<Vec<ConflictingCommit>>,
    ) {
        let commits = conflict.iter().flatten();
        let conflicting_tasks: Vec<_> = commits.flat_map(|commit| commit.tasks.clone()).collect();
        for task in &self.revert.tasks {
            run.journal.record(Event::UndoFailed {
                task: task.clone(),
                reason: format!("{error:#}"),
                has_conflict: conflict.is_some(),
                conflicting_tasks: conflicting_tasks.clone(),
            });
        }
    }

    async fn are_tasks_open(&self) -> Result<bool> {
        let plan = self.workspace.read_plan().await?;
        let is_open = |key| plan.get_task(key).is_some_and(|task| !task.is_done);
        Ok(self.revert.tasks.iter().all(is_open))
    }

    fn build_summary(&self, revert_commit: Oid) -> UndoSummary {
        let tasks = &self.report.tasks;
        let is_undone = |task: &TaskView| self.revert.tasks.contains(&task.key);
        let mut undone_ids = Vec::new();
        let mut dependent_ids = Vec::new();
        for task in tasks {
            let mut dependencies =
                task.dependency_indices.iter().filter_map(|&index| tasks.get(index));
            if is_undone(task) {
                undone_ids.push(task.id.clone());
            } else if task.state == TaskStatus::Landed && dependencies.any(is_undone) {
                dependent_ids.push(task.id.clone());
            }
        }
        let reverted_commits = self.revert.list_commit_ids();
        UndoSummary { reverted_commits, revert_commit, undone_ids, dependent_ids }
    }
}

fn find_landed_task<'a>(report: &'a StatusReport, key: &TaskKey) -> Option<&'a TaskView> {
    report.tasks.iter().find(|task| task.key == *key && task.state == TaskStatus::Landed)
}
