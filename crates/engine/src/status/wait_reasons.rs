//! Explains why each open task is not running. Pure.

use std::collections::{HashMap, VecDeque};

use tickoff_core::plan::Exclusion;
use tickoff_util::text::format_list;

use super::report::{RunPhase, StatusReport, TaskStatus, TaskView};
use super::task_details::AttentionKind;

/// Returns a clause such as "waits for T3, which has a question" for each task of `report` that waits.
pub(super) fn list_wait_reasons(report: &StatusReport) -> Vec<Option<String>> {
    let blockers = find_blockers(&report.tasks);
    let pending_tasks = report.tasks.iter().filter(|task| task.state == TaskStatus::Pending);
    let pending_ids: HashMap<_, _> = pending_tasks.map(|task| (&task.key, &task.id)).collect();
    let describe = |(task, blocker): (&TaskView, Option<usize>)| match task.state {
        TaskStatus::Waiting => {
            Some(describe_wait(report, task, blocker.map(|index| &report.tasks[index])))
        }
        TaskStatus::Pending if task.is_approved() => {
            let parents = task.pending.iter().flat_map(|pending| &pending.parents);
            let ids: Vec<_> = parents.filter_map(|key| pending_ids.get(key)).collect();
            Some(match format_list(&ids).as_str() {
                "" => format!("is approved, {}", describe_run_state(report)),
                ids => format!("is approved, and lands after {ids}"),
            })
        }
        TaskStatus::Pending if task.is_awaiting_merge() => {
            Some("waits for the merge of its pull request".into())
        }
        TaskStatus::Pending => Some("waits for your review".into()),
        TaskStatus::Skipped => Some(match &task.undone {
            Some(undo) => {
                format!("was undone in {:.7}, and waits for `tickoff retry`", undo.revert_commit)
            }
            None => "was skipped, and waits for `tickoff retry`".into(),
        }),
        TaskStatus::NotRun => task.reason.as_ref().map(|reason| format!("is not run, as {reason}")),
        _ => None,
    };
    report.tasks.iter().zip(blockers).map(describe).collect()
}

/// Returns for each waiting task the index of the nearest direct or indirect dependency that only
/// the user can advance. One breadth-first search from all such tasks keeps this linear.
fn find_blockers(tasks: &[TaskView]) -> Vec<Option<usize>> {
    let mut dependants = vec![Vec::new(); tasks.len()];
    let mut queue = VecDeque::new();
    for (index, task) in tasks.iter().enumerate() {
        if describe_blocker(task).is_some() {
            queue.push_back((index, index));
        } else if task.state == TaskStatus::Waiting {
            for &dependency in task.dependency_indices.iter().filter(|&&other| other < tasks.len())
            {
                dependants[dependency].push(index);
            }
        }
    }
    let mut blockers = vec![None; tasks.len()];
    while let Some((index, blocker)) = queue.pop_front() {
        for &dependant in &dependants[index] {
            if blockers[dependant].is_none() {
                blockers[dependant] = Some(blocker);
                queue.push_back((dependant, blocker));
            }
        }
    }
    blockers
}

/// Returns `None` unless `task` keeps its dependants from starting until the user acts.
fn describe_blocker(task: &TaskView) -> Option<&'static str> {
    Some(match (task.state, task.attention) {
        (TaskStatus::NeedsYou, Some(AttentionKind::Question)) => "has a question",
        (TaskStatus::NeedsYou, Some(AttentionKind::Manual)) => "is a manual task",
        (TaskStatus::NeedsYou, _) => "has not landed and needs you",
        (TaskStatus::Skipped, _) if task.undone.is_some() => "was undone",
        (TaskStatus::Skipped, _) => "was skipped",
        (TaskStatus::NotRun, _) => "is not run",
        _ => return None,
    })
}

fn describe_wait(report: &StatusReport, task: &TaskView, blocker: Option<&TaskView>) -> String {
    if task.exclusion == Some(Exclusion::Parent) {
        return "is done with its last subtask".into();
    }
    if task.is_held() {
        return "lands with the task that makes its test pass".into();
    }
    // A dependant starts on pending work, so that is no reason to wait.
    let is_open = |dependency: &&TaskView| {
        !matches!(dependency.state, TaskStatus::Landed | TaskStatus::Done | TaskStatus::Pending)
    };
    let dependencies = task.dependency_indices.iter().filter_map(|&index| report.tasks.get(index));
    let open_ids: Vec<_> = dependencies.filter(is_open).map(|open| open.id.as_str()).collect();
    let ids = format_list(&open_ids);
    match blocker.and_then(|blocker| Some((blocker.id.as_str(), describe_blocker(blocker)?))) {
        Some((id, state)) if open_ids == [id] => format!("waits for {id}, which {state}"),
        Some((id, state)) => format!("waits for {ids}; {id} {state}"),
        None if !open_ids.is_empty() => format!("waits for {ids}"),
        None if task.is_manual => "is a manual task".into(),
        None if task.is_being_revised => {
            format!("has a revision request, {}", describe_run_state(report))
        }
        None => format!("is ready, {}", describe_run_state(report)),
    }
}

/// Returns the clause that explains why a task that could start has not.
fn describe_run_state(report: &StatusReport) -> &'static str {
    match report.phase {
        RunPhase::Running if report.wait.is_some() => "but all agents are paused",
        RunPhase::Running => "and waits for its turn",
        RunPhase::Paused => "but the run is paused",
        RunPhase::Draining => "but the run is draining",
        RunPhase::Finished | RunPhase::Unfinished => "but the run has ended",
        RunPhase::Stopped => "but the run was stopped",
        RunPhase::Killed => "but the run was killed",
    }
}
