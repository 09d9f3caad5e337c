//! Converts the inferred edges and gates of a graph to dependencies that a plan can declare.

use super::inferred_graph::InferredGraph;
use super::node::{EdgeReason, Node};
use super::task_graph::{Graph, MAX_LISTED_BARRIER_TASKS};
use crate::plan::task_list::Plan;

/// The dependencies to add to the text of one task.
#[derive(Debug, PartialEq)]
pub struct DependencyList {
    pub task_index: usize,
    /// The indices of open tasks, ascending. It is empty if the task depends on none.
    pub dependencies: Vec<usize>,
    /// Whether the task had no complete list, so that this one replaces file order.
    is_first_list: bool,
}

/// Returns the lists that `plan` lacks to declare all edges of `graph`. A barrier becomes a
/// dependency on each of its tasks for which no other of its tasks waits. If those are many, it
/// becomes one on all of its tasks, which are adjacent and so can be written as a range.
///
/// A declared edge to a checkpoint would disable it, so such edges are omitted.
pub fn list_undeclared_dependencies(plan: &Plan, graph: &Graph) -> Vec<DependencyList> {
    let sequence = &graph.sequence;
    let mut is_declarable: Vec<_> = plan.tasks.iter().map(|task| !task.is_done).collect();
    // For each task index, the position of the first node whose list contains it.
    let mut first_dependents = vec![usize::MAX; sequence.len()];
    // For each prefix length, the longest barrier of a node in that prefix that has a list.
    let mut implied_lengths = vec![0];
    let is_writable = find_writable_tasks(plan, graph);
    // A declared edge to a later task moves its dependent in the plan's own order, which would
    // change the barriers of the tasks that still follow that order.
    let allows_forward_edges = graph.iter_open_nodes().all(|node| node.is_inferred);
    let mut lists = Vec::new();
    for (position, node) in sequence.iter().enumerate() {
        let task = &plan.tasks[node.task_index];
        if node.is_checkpoint && !task.is_done {
            is_declarable[task.index] = false;
        }
        implied_lengths.push(implied_lengths[position]);
        if !is_writable[task.index] {
            continue;
        }
        let barrier = &sequence[implied_lengths[node.barrier_length]..node.barrier_length];
        let is_transitive = |index: usize| first_dependents[index] < node.barrier_length;
        let mut dependencies = list_predecessors(plan, node, barrier, is_transitive);
        let is_new_forward_edge = |&index: &usize| {
            index > task.index && node.find_explicit_reason(index) != Some(EdgeReason::Declared)
        };
        if !allows_forward_edges && dependencies.iter().any(is_new_forward_edge) {
            continue;
        }
        dependencies.retain(|&index| is_declarable[index]);
        lists.extend(create_list(node, dependencies));
        implied_lengths[position + 1] = implied_lengths[position].max(node.barrier_length);
        for index in node.iter_explicit_predecessors() {
            first_dependents[index] = first_dependents[index].min(position);
        }
    }
    lists
}

/// Returns, for each task index, whether a list can express the task's inferred dependencies.
fn find_writable_tasks(plan: &Plan, graph: &Graph) -> Vec<bool> {
    let mut is_writable = vec![false; plan.tasks.len()];
    let mut checkpoint_phases = Vec::new();
    for node in graph.iter_open_nodes() {
        let phase = plan.tasks[node.task_index].phase;
        if node.is_checkpoint {
            checkpoint_phases.push(phase);
        }
        // A list would replace file order, and so bypass a checkpoint in the same phase.
        is_writable[node.task_index] = node.is_inferred && !checkpoint_phases.contains(&phase);
    }
    is_writable
}

/// Returns the explicit predecessors of `node`, and the tasks of `barrier`. Those that are
/// `is_transitive` are omitted if that leaves a short list.
fn list_predecessors(
    plan: &Plan,
    node: &Node,
    barrier: &[Node],
    is_transitive: impl Fn(usize) -> bool,
) -> Vec<usize> {
    if node.is_entry_declared {
        return node.dependencies.clone();
    }
    let mut indices: Vec<_> = node.iter_explicit_predecessors().collect();
    // An open checkpoint keeps the barrier that ends with it.
    let ends_with_checkpoint = barrier
        .last()
        .is_some_and(|last| last.is_checkpoint && !plan.tasks[last.task_index].is_done);
    if !ends_with_checkpoint {
        let barrier_indices = barrier.iter().map(|earlier| earlier.task_index);
        let is_direct = |&index: &usize| !is_transitive(index);
        let direct_open_indices =
            barrier_indices.clone().filter(is_direct).filter(|&index| !plan.tasks[index].is_done);
        let is_long = direct_open_indices.count() > MAX_LISTED_BARRIER_TASKS;
        indices.extend(barrier_indices.filter(|index| is_long || is_direct(index)));
    }
    indices
}

/// Returns `None` if `node` has a complete list that contains all `dependencies`.
fn create_list(node: &Node, mut dependencies: Vec<usize>) -> Option<DependencyList> {
    dependencies.sort_unstable();
    dependencies.dedup();
    let is_first_list = !node.has_dependency_list;
    if !is_first_list {
        dependencies
            .retain(|&index| node.find_explicit_reason(index) != Some(EdgeReason::Declared));
    }
    (is_first_list || !dependencies.is_empty()).then_some(DependencyList {
        task_index: node.task_index,
        dependencies,
        is_first_list,
    })
}

/// Keeps `cache` valid for `new_plan`, which is `old_plan` with `lists` and task ids inserted.
pub fn record_written_dependencies(
    cache: &mut InferredGraph,
    old_plan: &Plan,
    new_plan: &Plan,
    lists: &[DependencyList],
) {
    // The user has edited the plan since. The records of the changed tasks are then just invalid.
    if new_plan.tasks.len() != old_plan.tasks.len() {
        return;
    }
    cache.migrate_records(old_plan, new_plan);
    for list in lists {
        cache.mark_written(new_plan, list.task_index, list.is_first_list);
    }
}
