//! Selects the pending work that starts again, and the pending work on which a new task starts.

use std::collections::HashSet;

use super::overlap::count_overlaps;
use super::readiness::TaskStart;
use crate::pending::{PendingBase, PendingGraph, PendingStatus};
use crate::plan::{Graph, Plan, TaskKey};

/// Returns the starts of up to `max_count` tasks that have `status`, and for which `can_start` holds.
pub(super) fn list_pending_starts(
    pending: &PendingGraph,
    graph: &Graph,
    status: PendingStatus,
    can_start: impl Fn(&TaskKey) -> bool,
    max_count: usize,
) -> Vec<TaskStart> {
    let to_start = |(key, position): (&TaskKey, usize)| TaskStart {
        task_index: graph.sequence[position].task_index,
        position,
        pending_status: Some(status),
        pending_base: pending.build_rework_base(key),
        ..TaskStart::default()
    };
    let tasks = pending.iter_tasks(status).filter(|(key, _)| can_start(key));
    tasks.take(max_count).map(to_start).collect()
}

/// Returns the pending work that `start` waits for, directly or through other open tasks. To prevent
/// conflicts, the base also has each pending task that probably modifies one of the same files.
pub(super) fn select_pending_base(
    pending: &PendingGraph,
    plan: &Plan,
    graph: &Graph,
    start: &TaskStart,
) -> PendingBase {
    if pending.is_empty() {
        return PendingBase::default();
    }
    let start_node = &graph.sequence[start.position];
    let mut needed_indices: HashSet<_> = start.stacked_tasks.iter().copied().collect();
    needed_indices.insert(start.task_index);
    let mut dependency_indices = needed_indices.clone();
    let mut barrier_length = 0;
    let mut dependencies = Vec::new();
    let mut keys = Vec::new();
    for (position, node) in graph.sequence.iter().enumerate().rev() {
        let task = &plan.tasks[node.task_index];
        let is_needed = position < barrier_length || needed_indices.contains(&node.task_index);
        let is_dependency = dependency_indices.contains(&node.task_index);
        if task.is_done {
            continue;
        } else if pending.get_status(&task.key) == Some(PendingStatus::UpToDate) {
            keys.extend(
                (is_needed || count_overlaps(start_node, &[node]) > 0).then_some(&task.key),
            );
            dependencies.extend(is_dependency.then_some(&task.key));
        } else if is_needed {
            dependency_indices.extend(node.dependencies.iter().filter(|_| is_dependency));
            barrier_length = barrier_length.max(node.barrier_length);
            needed_indices.extend(node.dependencies.iter().chain(&node.shares_path_with));
        }
    }
    pending.build_base(&keys, &dependencies)
}
