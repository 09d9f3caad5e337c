//! Describes what an idle run with `--wait` waits for. Pure.

use tickoff_core::plan::{Plan, Task};
use tickoff_core::scheduler::BlockedTask;
use tickoff_util::text::{format_count, format_list, truncate_line};

/// `needs_retry` tells whether an open task starts again only at the user's request. If `is_halted`,
/// nothing else lets the run continue.
pub fn describe_wait(
    plan: &Plan,
    is_halted: bool,
    pending_tasks: &[&Task],
    blocked_tasks: &[BlockedTask],
    needs_retry: impl Fn(&Task) -> bool,
    is_manual_due: impl Fn(&Task) -> bool,
) -> String {
    let format_ids = |predicate: &dyn Fn(&Task) -> bool| {
        let tasks = plan.iter_open_tasks().filter(|task| predicate(task));
        let ids: Vec<_> = tasks.map(|task| truncate_line(&task.id, usize::MAX)).collect();
        (!ids.is_empty()).then(|| format_list(&ids))
    };
    let pending_ids: Vec<_> =
        pending_tasks.iter().map(|task| truncate_line(&task.id, usize::MAX)).collect();
    let alternatives = [
        format_ids(&needs_retry).map(|ids| format!("`tickoff say` or `tickoff retry` for {ids}")),
        (!pending_ids.is_empty()).then(|| format!("your review of {}", format_list(&pending_ids))),
        format_ids(&is_manual_due).map(|ids| format!("the tick of {ids}")),
        Some("a new task".to_owned()),
    ];
    let alternatives: Vec<_> =
        alternatives.into_iter().flatten().take(if is_halted { 1 } else { usize::MAX }).collect();
    let mut text = format!("waiting for {}", alternatives.join(", or "));
    // A user who adds a task must learn that it does not start.
    if let Some(blocked) = blocked_tasks.first() {
        let blocker_index = blocked.blocker_index;
        let count = blocked_tasks.iter().filter(|task| task.blocker_index == blocker_index).count();
        let id = truncate_line(&plan.tasks[blocker_index].id, usize::MAX);
        text += &format!("; {id} blocks {}", format_count(count, "task"));
    }
    match plan.describe_ignored_work() {
        Some(work) => format!("{text}; {work}"),
        None => text,
    }
}
