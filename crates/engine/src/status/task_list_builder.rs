//! Builds a report's tasks by applying the state of each run to the task index. Pure.

use std::collections::HashMap;

use jiff::Timestamp;
use tickoff_core::outcome::{Answer, IncompleteReason, LandingDetails, TaskResult};
use tickoff_core::pending::PendingState;
use tickoff_core::plan::{Exclusion, TaskKey};

use super::attention::classify_attention;
use super::commit_history::CommitHistory;
use super::report::{Span, TaskStatus, TaskView};
use super::run_state::{RunState, TaskRunState, compute_elapsed};
use super::task_details::PendingCommit;
use crate::coordination::UserOverrides;
use crate::journal::{Stage, TaskIndex};

/// The state of the run that reports a task.
pub struct RunnerContext<'a> {
    pub state: &'a RunState,
    /// An index into `StatusReport::runners`.
    pub index: usize,
    pub is_live: bool,
    /// The time of the run's last event, or the current time if it is live.
    pub end: Timestamp,
    /// Whether the run ended before every live runner started. Those runners retry its abandoned tasks.
    pub is_superseded: bool,
}

pub struct TaskListBuilder<'a> {
    task_index: Option<&'a TaskIndex>,
    /// The tasks of `task_index` in its order, followed by those that only a journal has.
    rows: Vec<Row<'a>>,
    row_indices: HashMap<&'a TaskKey, usize>,
}

struct Row<'a> {
    view: TaskView,
    commit_history: CommitHistory<'a>,
    /// The time of the event that `view.state` reflects.
    updated_at: Timestamp,
}

impl<'a> TaskListBuilder<'a> {
    pub fn new(task_index: Option<&'a TaskIndex>) -> Self {
        let entries = task_index.map_or(&[][..], |task_index| &task_index.tasks);
        let mut rows = Vec::with_capacity(entries.len());
        let mut positions = HashMap::with_capacity(entries.len());
        for entry in entries {
            positions.insert(&entry.key, rows.len());
            rows.push(Row::new(TaskView {
                key: entry.key.clone(),
                id: entry.id.clone(),
                title: entry.title.clone(),
                section: entry.section.clone(),
                dependency_indices: entry.dependency_indices.clone(),
                is_manual: entry.is_manual,
                exclusion: entry.exclusion.clone(),
                ..TaskView::default()
            }));
        }
        Self { task_index, rows, row_indices: positions }
    }

    /// Adds what `runner` did for `task`. Time and usage accumulate, and the newest state replaces any other.
    pub fn add_task(&mut self, task: &'a TaskRunState, runner: &RunnerContext) {
        if task.is_background_job && !is_running(task, runner) {
            return;
        }
        let row = self.get_or_insert_row(task);
        row.add_totals(task, runner);
        row.commit_history.add_run(task);
        if task.pull_request.is_some() {
            row.view.pull_request.clone_from(&task.pull_request);
        }
        row.add_answers(task.answers.iter().cloned());
        let updated_at = task.ended_at.unwrap_or(runner.end);
        if updated_at < row.updated_at {
            return;
        }
        // A run can refer to a task that it does not work on, for example to undo it.
        if task.result.is_some() || !task.spans.is_empty() {
            row.updated_at = updated_at;
            row.set_state(task, runner);
            row.view.undo_attempt = None;
        }
        if task.undo.is_some() {
            row.view.undo_attempt = runner.state.describe_undo(task, runner.is_live);
        }
    }

    /// Returns the tasks, after applying the user's edits of the plan, `overrides` and `pending`.
    pub fn finish(mut self, overrides: &UserOverrides, pending: &PendingState) -> Vec<TaskView> {
        if let Some(task_index) = self.task_index {
            for (index, row) in self.rows.iter_mut().enumerate() {
                let plan_status = match task_index.tasks.get(index) {
                    Some(entry) if pending.follow_ups.contains_key(&entry.key) => {
                        PlanStatus::Revised
                    }
                    Some(entry) if entry.is_done => PlanStatus::Ticked,
                    Some(_) => PlanStatus::Open,
                    None => PlanStatus::Deleted,
                };
                row.reconcile_with_plan(plan_status, task_index.indexed_at, overrides);
            }
            self.apply_pending_work(overrides, pending);
            // A deleted task is shown only while it runs or if it has landed. The rows of `task_index`
            // keep their indices, to which `dependency_indices` refers.
            let deleted_rows = self.rows.split_off(task_index.tasks.len());
            self.rows.extend(deleted_rows.into_iter().filter(|row| {
                matches!(
                    row.view.state,
                    TaskStatus::Running | TaskStatus::Landing | TaskStatus::Landed
                )
            }));
        }
        self.rows.into_iter().map(|row| row.into_view(overrides)).collect()
    }

    fn apply_pending_work(&mut self, overrides: &UserOverrides, pending: &PendingState) {
        for (key, work) in &pending.work {
            let Some(&index) = self.row_indices.get(key) else { continue };
            let view = &mut self.rows[index].view;
            if work.is_revision_requested(overrides.messages.get(key).map_or(0, Vec::len)) {
                view.is_being_revised = true;
            } else if view.state == TaskStatus::Waiting {
                view.state = TaskStatus::Pending;
                view.details.clone_from(&work.details);
                view.pending = Some(PendingCommit {
                    commit: work.commit.clone(),
                    is_approved: work.is_approved,
                    reapproval_reason: work.reapproval_reason.clone(),
                    is_pull_request: work.is_pull_request,
                    parents: work.parents.iter().map(|parent| parent.task.clone()).collect(),
                });
            }
            // The red tasks in a pending commit need no action of their own.
            for update in &work.status_updates {
                if let Some(&index) = self.row_indices.get(&update.task)
                    && let view = &mut self.rows[index].view
                    && (view.state, view.cause)
                        == (TaskStatus::NeedsYou, Some(IncompleteReason::Red))
                {
                    view.state = TaskStatus::Waiting;
                }
            }
        }
    }

    fn get_or_insert_row(&mut self, task: &'a TaskRunState) -> &mut Row<'a> {
        let index = *self.row_indices.entry(&task.key).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(Row::new(TaskView {
                key: task.key.clone(),
                id: task.id.clone(),
                title: task.title.clone(),
                is_background_job: task.is_background_job,
                ..TaskView::default()
            }));
        }
        &mut self.rows[index]
    }
}

/// The status of a task in the task index.
#[derive(Clone, Copy)]
enum PlanStatus {
    Open,
    Ticked,
    /// The task is ticked, and the user has asked for a follow-up commit.
    Revised,
    Deleted,
}

impl Row<'_> {
    fn new(view: TaskView) -> Self {
        Self { view, commit_history: CommitHistory::default(), updated_at: Timestamp::MIN }
    }

    /// Adds the fields that depend on the task's final state.
    fn into_view(mut self, overrides: &UserOverrides) -> TaskView {
        // The journal has the answers of a landed task, with the secrets of its run redacted.
        if self.view.state != TaskStatus::Landed || self.view.answers.is_empty() {
            self.add_answers(overrides.list_answers(&self.view.key));
        }
        let mut view = self.view;
        self.commit_history.apply_to(&mut view);
        if matches!(view.state, TaskStatus::Landed | TaskStatus::Done | TaskStatus::Pending) {
            view.failure = None;
        }
        let last_question = overrides.questions.get(&view.key).and_then(|asked| asked.last());
        view.attention = classify_attention(&view, last_question);
        view
    }

    fn add_answers(&mut self, answers: impl IntoIterator<Item = Answer>) {
        for answer in answers {
            if !self.view.answers.contains(&answer) {
                self.view.answers.push(answer);
            }
        }
    }

    fn add_totals(&mut self, task: &TaskRunState, runner: &RunnerContext) {
        let view = &mut self.view;
        view.usage_summary.add_totals(&task.usage_totals, task.is_in_attempt && !runner.is_live);
        for span in &task.spans {
            let end = span.end.unwrap_or(runner.end);
            view.elapsed_seconds += compute_elapsed(span.start, end).as_secs_f64();
            let index = view.spans.partition_point(|other| other.started_at < span.start);
            let log = span.log_prefix.clone();
            view.spans.insert(
                index,
                Span {
                    runner_index: runner.index,
                    started_at: span.start,
                    ended_at: end,
                    log_prefix: log,
                },
            );
        }
    }

    fn set_state(&mut self, task: &TaskRunState, runner: &RunnerContext) {
        let view = &mut self.view;
        view.state = compute_status(task, runner);
        view.work_location.clone_from(&task.work_location);
        if task.reopen_command.is_some() {
            view.reopen_command.clone_from(&task.reopen_command);
        }
        view.failure.clone_from(&task.failure);
        view.activity = None;
        view.repair_reason = None;
        view.context_tokens = None;
        view.cause = None;
        view.reason = None;
        view.commit = None;
        view.details = LandingDetails::default();
        match &task.result {
            None if runner.is_live => {
                view.activity = Some(task.format_activity());
                view.repair_reason.clone_from(&task.repair_reason);
                view.context_tokens = task.context_tokens;
            }
            None => {}
            Some(TaskResult::Landed { commit, details }) => {
                view.commit.clone_from(commit);
                view.details.clone_from(details);
            }
            Some(TaskResult::Open { cause, reason }) => {
                view.cause = Some(*cause);
                view.reason = (!reason.is_empty()).then(|| reason.clone());
            }
        }
    }

    /// Lets the plan, as read at `indexed_at`, take precedence over an older event, because the user
    /// may tick, untick and delete tasks.
    fn reconcile_with_plan(
        &mut self,
        plan_status: PlanStatus,
        indexed_at: Timestamp,
        overrides: &UserOverrides,
    ) {
        let view = &mut self.view;
        view.is_being_revised = matches!(plan_status, PlanStatus::Revised);
        let is_plan_newer = indexed_at > self.updated_at;
        let is_released =
            || overrides.release_times.get(&view.key).is_some_and(|&at| at > self.updated_at);
        match (plan_status, view.state) {
            (_, TaskStatus::Running | TaskStatus::Landing) => {}
            (PlanStatus::Ticked | PlanStatus::Deleted, TaskStatus::Landed) => {}
            (PlanStatus::Open, TaskStatus::Landed) if !is_plan_newer => {}
            (PlanStatus::Ticked, _) if is_plan_newer => {
                view.state = TaskStatus::Done;
                view.cause = None;
                view.reason = None;
            }
            _ if overrides.skipped_tasks.contains(&view.key) => view.state = TaskStatus::Skipped,
            (PlanStatus::Open | PlanStatus::Revised, TaskStatus::Landed) => {
                view.state = TaskStatus::Waiting
            }
            (_, TaskStatus::NeedsYou) if !view.is_manual && is_released() => {
                view.state = TaskStatus::Waiting
            }
            _ => {}
        }
        if let Some(Exclusion::Reason(reason)) = &view.exclusion
            && matches!(view.state, TaskStatus::NeedsYou | TaskStatus::Waiting)
        {
            view.state = TaskStatus::NotRun;
            view.reason = Some(reason.clone());
        }
        if view.state != TaskStatus::Landed {
            view.details = LandingDetails::default();
        }
    }
}

fn is_running(task: &TaskRunState, runner: &RunnerContext) -> bool {
    task.result.is_none() && runner.is_live
}

/// Returns the status of `task` as far as the journal of `runner` shows it.
fn compute_status(task: &TaskRunState, runner: &RunnerContext) -> TaskStatus {
    let is_landing = matches!(
        task.stage,
        Some(
            Stage::WaitingForBase
                | Stage::WaitingForRepair
                | Stage::Queued
                | Stage::Committing
                | Stage::Checking
        )
    );
    match &task.result {
        None if !runner.is_live => TaskStatus::Waiting,
        None if is_landing && !task.is_background_job => TaskStatus::Landing,
        None => TaskStatus::Running,
        Some(TaskResult::Landed { .. }) => TaskStatus::Landed,
        Some(TaskResult::Open { .. }) if runner.is_superseded => TaskStatus::Waiting,
        Some(TaskResult::Open { cause, .. }) => match cause {
            IncompleteReason::Interrupted
            | IncompleteReason::Deferred
            | IncompleteReason::Pending
            | IncompleteReason::Removed
            | IncompleteReason::Skipped => TaskStatus::Waiting,
            IncompleteReason::Red if runner.is_live => TaskStatus::Waiting,
            _ => TaskStatus::NeedsYou,
        },
    }
}
