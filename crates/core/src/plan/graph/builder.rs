//! The passes that compute the nodes of a graph, in the order in which they run.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::inferred_graph::ValidRecords;
use super::node::{EdgeReason, InferenceState, Node};
use super::order::TaskOrder;
use super::paths::find_paths;
use crate::merge::is_mergeable_by_rule;
use crate::plan::details::DeclaredDependencies;
use crate::plan::key::TaskKey;
use crate::plan::task_list::Plan;

/// Returns a node for each task, in task index order, and moves the `declared` edges into it.
pub fn create_nodes(plan: &Plan, declared: &mut [DeclaredDependencies]) -> Vec<Node> {
    // Only declared edges count here, so that an agent's report cannot disable a checkpoint.
    let referenced_indices: HashSet<_> =
        declared.iter().flat_map(|entry| &entry.task_indices).copied().collect();
    let nodes = plan.tasks.iter().zip(declared).map(|(task, entry)| Node {
        task_index: task.index,
        dependencies: std::mem::take(&mut entry.task_indices),
        is_checkpoint: task.is_for_person() && !referenced_indices.contains(&task.index),
        has_dependency_list: entry.is_complete,
        estimated_minutes: 1,
        ..Node::default()
    });
    nodes.collect()
}

/// Adds the `learned` edges between open tasks to `nodes`, which must be in task index order.
pub fn add_learned_dependencies(
    nodes: &mut [Node],
    plan: &Plan,
    learned: &BTreeMap<TaskKey, Vec<TaskKey>>,
) {
    if learned.is_empty() {
        return;
    }
    let indices: HashMap<_, _> =
        plan.iter_open_tasks().map(|task| (&task.key, task.index)).collect();
    for (key, dependencies) in learned {
        let Some(&index) = indices.get(key) else { continue };
        for &dependency in dependencies.iter().filter_map(|key| indices.get(key)) {
            nodes[index].add_dependency(dependency, EdgeReason::Learned);
        }
    }
}

/// Marks the lists that `tickoff graph --write` wrote as incomplete. They are a planner's result, so
/// a task that has started too early must still be able to return to file order.
pub fn mark_written_lists(
    nodes: &mut [Node],
    declared: &mut [DeclaredDependencies],
    records: &ValidRecords,
) {
    for (index, record) in records.by_task.iter().enumerate() {
        if record.is_some_and(|record| record.is_written && record.entry.is_some()) {
            nodes[index].has_dependency_list = true;
            declared[index].is_complete = false;
        }
    }
}

/// Sets the barrier of each node from `order`, the phases and the parallel markers.
pub fn assign_barriers(
    sequence: &mut [Node],
    plan: &Plan,
    order: TaskOrder,
    declared: &[DeclaredDependencies],
) {
    let mut phase_start = 0;
    let mut parallel_group_start = 0;
    for position in 0..sequence.len() {
        let previous = &plan.tasks[sequence[position.saturating_sub(1)].task_index];
        let node = &mut sequence[position];
        let task = &plan.tasks[node.task_index];
        if previous.phase != task.phase {
            phase_start = position;
        }
        if phase_start == position || !previous.is_parallel {
            parallel_group_start = position;
        }
        node.barrier_length = match order {
            TaskOrder::Free => 0,
            TaskOrder::File => position,
            _ if declared[task.index].is_complete => phase_start,
            _ if task.is_parallel => parallel_group_start,
            TaskOrder::Auto | TaskOrder::Phases => position,
        };
        node.manual_barrier_length =
            if order.allows_inference() { phase_start } else { node.barrier_length };
    }
}

/// Replaces the barrier of each node with the earlier waves, which the plan declares.
pub fn assign_wave_barriers(
    sequence: &mut [Node],
    order: TaskOrder,
    declared: &[DeclaredDependencies],
) {
    let get_wave = |node: &Node| declared[node.task_index].wave;
    let mut wave_start = 0;
    for wave in sequence.chunk_by_mut(|first, second| get_wave(first) == get_wave(second)) {
        for node in wave.iter_mut() {
            let phase_start =
                if order == TaskOrder::Phases { node.manual_barrier_length } else { 0 };
            node.barrier_length = phase_start;
            node.manual_barrier_length = phase_start;
            node.extend_barrier(wave_start, EdgeReason::Declared);
        }
        wave_start += wave.len();
    }
}

/// Sets [`Node::implied_barrier_length`] and [`Node::open_implied_barrier_length`] for each node.
pub fn assign_implied_barriers(sequence: &mut [Node], plan: &Plan) {
    // For each prefix length, the longest barrier of a node in that prefix, and of an open node.
    let mut max_lengths = vec![0];
    let mut max_open_lengths = vec![0];
    for (position, node) in sequence.iter_mut().enumerate() {
        let is_done = plan.tasks[node.task_index].is_done;
        let open_length = if is_done { 0 } else { node.barrier_length };
        max_lengths.push(node.barrier_length.max(max_lengths[position]));
        max_open_lengths.push(open_length.max(max_open_lengths[position]));
        node.implied_barrier_length = max_lengths[node.barrier_length];
        node.open_implied_barrier_length =
            if is_done { node.barrier_length } else { max_open_lengths[node.barrier_length] };
    }
}

/// Adds an edge between open tasks that name the same path and could otherwise run concurrently.
/// Two tasks with a planner's entry get none, because [`Node::predicted_files`] separates them.
pub fn add_shared_path_edges(sequence: &mut [Node], plan: &Plan) {
    let is_open = |node: &Node| !plan.tasks[node.task_index].is_done;
    let has_entry = |node: &Node| node.inference_state == InferenceState::Resolved;
    // A node that waits for all earlier nodes gets no edge, so the text of a long plan is scanned
    // only up to its last other node.
    let is_concurrent =
        |(position, node): (usize, &Node)| is_open(node) && node.barrier_length < position;
    let Some(last_position) = sequence.iter().enumerate().rposition(is_concurrent) else { return };
    let sequence = &mut sequence[..=last_position];
    if sequence.iter().filter(|node| is_open(node)).all(has_entry) {
        return;
    }
    let mut mentions: HashMap<_, PathMentions> = HashMap::new();
    for (position, node) in sequence.iter_mut().enumerate().filter(|(_, node)| is_open(node)) {
        let current = (position, node.task_index);
        let text = plan.get_text(&plan.tasks[node.task_index]);
        for path in find_paths(&text).filter(|path| !is_mergeable_by_rule(path)) {
            let PathMentions { with_entry, without_entry } = mentions.entry(path).or_default();
            let count_in_barrier = |others: &[(usize, usize)]| {
                others.partition_point(|&(other, _)| other < node.barrier_length)
            };
            let with_entry_start = count_in_barrier(with_entry);
            let without_entry_start = count_in_barrier(without_entry);
            let mut others = without_entry.split_off(without_entry_start);
            if has_entry(node) {
                without_entry.extend(&others);
                with_entry.push(current);
            } else {
                others.extend(with_entry.drain(with_entry_start..));
                without_entry.push(current);
            }
            let other_indices = others.into_iter().map(|(_, index)| index);
            node.shares_path_with.extend(other_indices.filter(|&index| index != current.1));
        }
    }
}

/// The nodes that name one path, each as its position and its task index, ascending. A node leaves
/// its list when a node without an entry gets an edge from it, and so represents it.
#[derive(Default)]
struct PathMentions {
    with_entry: Vec<(usize, usize)>,
    without_entry: Vec<(usize, usize)>,
}

/// Sets [`Node::critical_path_minutes`] for each open node of `sequence`.
pub fn compute_critical_paths(sequence: &mut [Node], plan: &Plan) {
    // The longest critical path among the nodes that wait for each task, and for each prefix length.
    let mut dependent_minutes = vec![0; sequence.len()];
    let mut prefix_minutes = vec![0; sequence.len() + 1];
    for (position, node) in sequence.iter_mut().enumerate().rev() {
        let barrier_minutes = prefix_minutes[position + 1];
        prefix_minutes[position] = prefix_minutes[position].max(barrier_minutes);
        if plan.tasks[node.task_index].is_done {
            continue;
        }
        let minutes = dependent_minutes[node.task_index].max(barrier_minutes)
            + u64::from(node.estimated_minutes);
        node.critical_path_minutes = minutes;
        prefix_minutes[node.barrier_length] = prefix_minutes[node.barrier_length].max(minutes);
        for index in node.iter_explicit_predecessors() {
            dependent_minutes[index] = dependent_minutes[index].max(minutes);
        }
    }
}

/// Returns whether an open task waits for another because of a barrier that an inferred graph could
/// remove. The barriers must be those of the plan's own order.
pub fn has_removable_barrier(sequence: &[Node], plan: &Plan, order: TaskOrder) -> bool {
    let mut first_open_position = None;
    for (position, node) in sequence.iter().enumerate() {
        let task = &plan.tasks[node.task_index];
        let is_phase_start = node.manual_barrier_length == position;
        if is_phase_start && order == TaskOrder::Phases {
            first_open_position = None;
        }
        if !task.is_done {
            let first_open = *first_open_position.get_or_insert(position);
            if !task.is_manual && first_open < node.barrier_length {
                return true;
            }
        }
    }
    false
}
