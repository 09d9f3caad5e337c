//! Decides which commands work on a task or a run now. Every view offers exactly these. Pure.

use super::report::{RunAction, RunPhase, StatusReport, TaskStatus, TaskView};
use super::task_details::{AttentionKind, TaskAction, UndoAttempt};

pub fn list_task_actions(report: &StatusReport, task: &TaskView) -> Vec<TaskAction> {
    let mut actions = list_control_actions(report, task).to_vec();
    let is_in_slot = report.branch.is_some()
        && !task.is_background_job
        && matches!(task.state, TaskStatus::Running | TaskStatus::Landing);
    if is_in_slot || task.iter_revisions().next().is_some() {
        actions.push(TaskAction::Diff);
    }
    if !task.spans.is_empty() {
        actions.push(TaskAction::Log);
    }
    actions
}

/// Returns the actions that change the state of `task`.
fn list_control_actions(report: &StatusReport, task: &TaskView) -> &'static [TaskAction] {
    use TaskAction::{Answer, Approve, Retry, Revise, Say, Skip, Tick, Undo};

    if report.is_loop || task.is_background_job || task.is_held() {
        return &[];
    }
    match task.state {
        TaskStatus::Done => &[],
        TaskStatus::Landed => match (&task.commit, &task.undo_attempt) {
            (None, _) | (_, Some(UndoAttempt::Running { .. })) => &[],
            (Some(_), _) if task.pull_request.is_some() => &[Revise],
            (Some(_), _) => &[Revise, Undo],
        },
        TaskStatus::Skipped if task.is_manual => &[Retry],
        TaskStatus::Skipped => &[Say, Retry],
        TaskStatus::NotRun => &[],
        _ if task.exclusion.is_some() => &[],
        _ if task.is_manual => &[Tick, Skip],
        TaskStatus::Pending if task.is_approved() || task.is_awaiting_merge() => &[Revise, Skip],
        TaskStatus::Pending => &[Approve, Revise, Skip],
        TaskStatus::NeedsYou if task.attention == Some(AttentionKind::Question) => {
            &[Answer, Retry, Skip]
        }
        TaskStatus::NeedsYou => &[Say, Retry, Skip],
        TaskStatus::Running | TaskStatus::Landing | TaskStatus::Waiting => &[Say, Skip],
    }
}

pub(super) fn list_run_actions(report: &StatusReport) -> Vec<RunAction> {
    use RunAction::{Continue, Drain, Pause, Resume, Stop};

    let mut actions = match report.phase {
        RunPhase::Running => vec![Pause, Drain, Stop],
        RunPhase::Paused => vec![Resume, Drain, Stop],
        RunPhase::Draining => vec![Resume, Stop],
        RunPhase::Finished => Vec::new(),
        _ if !report.can_continue => Vec::new(),
        RunPhase::Unfinished | RunPhase::Stopped | RunPhase::Killed => vec![Continue],
    };
    if report.wait.is_some() {
        actions.push(RunAction::EndWait);
    }
    if !report.is_loop {
        actions.push(RunAction::AddTask);
    }
    actions
}
