//! Opens a task's work, runs the task, and records its start and its result.

use anyhow::Result;
use tickoff_core::lifecycle::{CancelScope, Termination, resolve_cancellation};
use tickoff_core::outcome::{LandingDetails, TaskResult};
use tickoff_core::plan::{Task, TaskKey};
use tickoff_sys::process::CancelToken;
use tickoff_util::text::truncate_line;

use super::options::TaskOptions;
use super::pending::PendingRecords;
use super::runner::TaskRunner;
use super::scope::TaskScope;
use super::work_unit::WorkUnit;
use crate::journal::{Event, TaskLogger};
use crate::run::agent_chain::AgentChain;
use crate::run::plan_run::PlanRun;
use crate::slots::{InvalidProgress, TaskContext};
use crate::workspace::TaskWork;

const MAX_JOURNAL_TITLE_CHARS: usize = 500;
/// The operating system limits the size of an environment variable.
const MAX_ENV_TITLE_BYTES: usize = 16_000;

pub struct TaskCompletion {
    pub task: TaskKey,
    pub result: TaskResult,
    /// The red tasks that have landed in this task's commit. A red task adds a test that fails until
    /// a later task is done, so its work cannot land alone.
    pub stacked_tasks: Vec<(TaskKey, LandingDetails)>,
}

/// Runs `unit` to its result. `cancel_token` is cancelled with the run, by `tickoff skip`, and
/// when a task on whose work `unit` depends ends without landing.
pub async fn run_task(
    plan_run: &PlanRun,
    unit: &WorkUnit,
    cancel_token: &CancelToken,
) -> TaskCompletion {
    let run = &plan_run.run;
    let Task { key, id, title, .. } = unit.get_task();
    let log_name = format!("{:03}", unit.number);
    run.journal.record(Event::TaskStarted {
        task: key.clone(),
        id: id.clone(),
        title: truncate_line(title, MAX_JOURNAL_TITLE_CHARS),
        log: log_name.clone(),
        base_tasks: unit.start.base_commits.iter().map(|commit| commit.task.clone()).collect(),
        parent_tasks: unit.start.list_parent_keys(&unit.plan),
    });
    let logger = TaskLogger::new(&run.journal, key, &run.log_directory, log_name);
    let env_title = &title[..title.floor_char_boundary(MAX_ENV_TITLE_BYTES)];
    let context = TaskContext {
        logger: &logger,
        cancel_token,
        timeout: run.config.command_timeout,
        env: vec![
            ("TICKOFF_TASK_ID", Some(id.into())),
            ("TICKOFF_TASK_TITLE", Some(env_title.into())),
        ],
    };

    let mut work = None;
    let result =
        open_and_run_task(TaskScope { plan_run, unit, context: &context }, &mut work).await;
    let result = result.unwrap_or_else(|error| {
        if error.is::<InvalidProgress>() {
            Termination::blocked(format!("{error:#}")).into()
        } else {
            run.classify_error(&error)
        }
    });
    let cancel_scope = get_cancel_scope(unit, &run.cancel_token, cancel_token);
    let result = resolve_cancellation(result, cancel_scope);
    let (work_location, stacked_tasks) = match (work, &result) {
        (Some(work), TaskResult::Open { .. }) => (work.get_status().location, Vec::new()),
        (Some(work), TaskResult::Landed { details, .. }) => {
            (None, list_stacked_tasks(&work, details))
        }
        (None, _) => (None, Vec::new()),
    };

    if let TaskResult::Open { cause, .. } = &result {
        tracing::debug!(task = %key, ?cause, ?work_location, "task ended without landing");
    }
    append_result_to_transcript(&logger, &result);
    run.journal.record(Event::TaskEnded {
        task: key.clone(),
        result: result.clone(),
        work_location,
    });
    TaskCompletion { task: key.clone(), result, stacked_tasks }
}

/// Stores the opened work in `work`, so that the caller can report its location after an error.
async fn open_and_run_task(
    scope: TaskScope<'_>,
    work: &mut Option<TaskWork>,
) -> Result<TaskResult> {
    let (options, chain) = match resolve_options(scope) {
        Ok(resolved) => resolved,
        Err(error) => return Ok(Termination::blocked(format!("{error:#}")).into()),
    };
    if let Some(result) = PendingRecords::new(scope).recover_follow_up().await? {
        return Ok(result);
    }
    let is_guarded = scope.plan_run.run.config.is_guarded && !options.no_guard;
    let work = work.insert(scope.plan_run.workspace.open_task(is_guarded, scope.context).await?);
    TaskRunner::new(scope, work, chain).run_state_machine().await
}

fn resolve_options(scope: TaskScope<'_>) -> Result<(TaskOptions, AgentChain)> {
    let options = TaskOptions::parse(&scope.unit.plan, scope.unit.get_task())?;
    let chain = options.build_agent_chain(&scope.plan_run.run.config)?;
    Ok((options, chain))
}

fn get_cancel_scope(
    unit: &WorkUnit,
    run_token: &CancelToken,
    task_token: &CancelToken,
) -> CancelScope {
    if run_token.is_cancelled() {
        CancelScope::Run
    } else if let Some(parent) = unit.find_abandoned_parent() {
        CancelScope::Dependant { parent_id: parent.id.clone() }
    } else if task_token.is_cancelled() {
        CancelScope::Task
    } else {
        CancelScope::None
    }
}

fn list_stacked_tasks(work: &TaskWork, details: &LandingDetails) -> Vec<(TaskKey, LandingDetails)> {
    let stacked_tasks = work.progress().stacked_tasks.iter();
    stacked_tasks.map(|task| (task.key.clone(), task.get_landing_details(details))).collect()
}

fn append_result_to_transcript(logger: &TaskLogger<'_>, result: &TaskResult) {
    match result {
        TaskResult::Landed { commit, details } => {
            let mut lines = details.format_lines();
            lines.insert(0, commit.as_deref().unwrap_or("in place").to_owned());
            logger.append_transcript("landed", &lines.join("\n"));
        }
        TaskResult::Open { cause, reason } => {
            logger.append_transcript(cause.get_status_label(), reason);
        }
    }
}
