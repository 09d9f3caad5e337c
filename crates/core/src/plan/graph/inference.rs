//! Replaces file order with a planner's edges and gates.
//!
//! The input is the sequence of the plan's own order, with its barriers. Each node with an entry
//! gets its edges and a shorter barrier. Edges to later nodes are then removed if they are in a
//! cycle, and the sequence is sorted again, so that each node follows all that it waits for.

use std::collections::HashSet;

use super::inferred_graph::{PlannerEntry, TaskRecord, ValidRecords};
use super::node::{EdgeReason, InferenceState, Node};
use super::order::TaskOrder;
use super::planner_request::{MAX_CONTEXT_DISTANCE, list_section_numbers};
use crate::plan::key::TaskKey;
use crate::plan::task_list::Plan;
use crate::strong_components::number_components;

/// The start of a section that no task passes until all tasks above it have landed.
#[derive(Debug, PartialEq)]
pub struct Gate {
    /// The index of the section's first task.
    pub task_index: usize,
    pub reason: EdgeReason,
}

/// Returns the gates in source order. With [`TaskOrder::Phases`], every section has one.
pub fn list_gates(plan: &Plan, order: TaskOrder, records: &ValidRecords) -> Vec<Gate> {
    let mut gates = Vec::new();
    let mut task_index = 0;
    for section in list_section_numbers(plan).chunk_by(usize::eq) {
        let section_records = &records.by_task[task_index..][..section.len()];
        let find_reason = |record: &Option<&TaskRecord>| record.as_ref()?.gate_reason.clone();
        let reason = match order {
            TaskOrder::Phases => Some(EdgeReason::Phase),
            _ => section_records.iter().find_map(find_reason).map(EdgeReason::Gate),
        };
        if let Some(reason) = reason
            && task_index > 0
        {
            gates.push(Gate { task_index, reason });
        }
        task_index += section.len();
    }
    gates
}

/// Applies `records` and `gates` to `sequence`, whose barriers must be those of the plan's own order.
pub fn apply_records(
    sequence: &mut Vec<Node>,
    plan: &Plan,
    records: &ValidRecords,
    gates: &[Gate],
    started_too_early: &HashSet<TaskKey>,
) {
    let gate_barriers = compute_gate_barriers(sequence, gates);
    // The positions of the open checkpoints, and of the open tasks that have no entry.
    let mut blocking_positions = Vec::new();
    for (position, node) in sequence.iter_mut().enumerate() {
        let task = &plan.tasks[node.task_index];
        if task.is_done {
            continue;
        }
        let record = records.by_task[task.index];
        let entry = record.and_then(|record| record.entry.as_ref()).filter(|_| !task.is_manual);
        node.inference_state = match record {
            _ if task.exclusion.is_some() => InferenceState::Resolved,
            None => InferenceState::Unrequested,
            Some(_) if entry.is_none() && !task.is_manual => InferenceState::Unresolved,
            Some(_) => InferenceState::Resolved,
        };
        if let Some(entry) = entry {
            add_entry(node, entry, plan, records);
            if !started_too_early.contains(&task.key) {
                shorten_barrier(node, position, &blocking_positions);
            }
        }
        if let Some((length, gate)) = gate_barriers[position] {
            node.extend_barrier(length, gate.reason.clone());
        }
        if entry.is_some_and(|entry| entry.is_after_all) {
            node.extend_barrier(position, EdgeReason::AfterAll);
        }
        if node.is_checkpoint || node.inference_state != InferenceState::Resolved {
            blocking_positions.push(position);
        }
    }

    let mut positions = vec![0; sequence.len()];
    for (position, node) in sequence.iter().enumerate() {
        positions[node.task_index] = position;
    }
    let has_forward_edge = |node: &Node| {
        node.dependencies.iter().any(|&index| positions[index] > positions[node.task_index])
    };
    if sequence.iter().any(has_forward_edge) {
        while remove_cyclic_edges(sequence, plan, &positions) {}
        move_dependencies_forward(sequence, &positions);
    }
}

/// Returns, for each position, the length of the shortest prefix that contains all earlier nodes
/// from above the node's last gate, and that gate.
fn compute_gate_barriers<'a>(
    sequence: &[Node],
    gates: &'a [Gate],
) -> Vec<Option<(usize, &'a Gate)>> {
    // Pairs of a gate count and the last position with that count. Both are ascending.
    let mut stack: Vec<(usize, usize)> = Vec::new();
    let mut barriers = Vec::with_capacity(sequence.len());
    for (position, node) in sequence.iter().enumerate() {
        let gate_count = gates.partition_point(|gate| gate.task_index <= node.task_index);
        stack.truncate(stack.partition_point(|&(count, _)| count < gate_count));
        barriers.push(stack.last().map(|&(_, last)| (last + 1, &gates[gate_count - 1])));
        stack.push((gate_count, position));
    }
    barriers
}

fn add_entry(node: &mut Node, entry: &PlannerEntry, plan: &Plan, records: &ValidRecords) {
    node.predicted_files = entry.files.clone();
    node.estimated_minutes = entry.minutes;
    node.is_entry_declared = entry.is_declared;
    for (key, reason) in &entry.dependencies {
        let Some(&index) = records.indices_by_key.get(key) else { continue };
        if index < node.task_index || index > node.task_index && !plan.tasks[index].is_done {
            node.add_dependency(index, EdgeReason::Inferred(reason.clone()));
        }
    }
}

/// Shortens the barrier of `node` to the tasks that its entry cannot replace: those up to the last
/// of `blocking_positions`, and those that were too distant for the planner's prompt.
fn shorten_barrier(node: &mut Node, position: usize, blocking_positions: &[usize]) {
    let blocking_count = blocking_positions.partition_point(|&other| other < node.barrier_length);
    let blocked_length = blocking_positions[..blocking_count].last().map_or(0, |last| last + 1);
    let distant_length = position.saturating_sub(MAX_CONTEXT_DISTANCE).min(node.barrier_length);
    let length = blocked_length.max(distant_length);
    node.bypassed_range = length..node.barrier_length;
    node.barrier_length = length;
    node.barrier_reason = Some(EdgeReason::FileOrder);
    node.manual_barrier_length = node.manual_barrier_length.min(length);
    node.is_inferred = true;
}

/// Removes the edges to later nodes that are in a cycle, which are all inferred. Returns whether
/// there were any. Their nodes return to file order, which can create another cycle.
fn remove_cyclic_edges(sequence: &mut [Node], plan: &Plan, positions: &[usize]) -> bool {
    let components = find_components(sequence, plan, positions);
    let mut has_removed_edges = false;
    for (position, node) in sequence.iter_mut().enumerate() {
        let is_cyclic = |index: usize| {
            positions[index] > position && components[positions[index]] == components[position]
        };
        let removed: Vec<_> = node.dependencies.extract_if(.., |index| is_cyclic(*index)).collect();
        node.edge_reasons.retain(|&(index, _)| !is_cyclic(index));
        has_removed_edges |= !removed.is_empty();
        // A task from above is later in the sequence only because of a declared or learned edge.
        // That edge disproves the inferred one, and gives no reason to doubt the rest of the entry.
        if removed.iter().any(|&index| index > node.task_index) {
            node.restore_file_order();
        }
    }
    has_removed_edges
}

/// Returns the number of the strongly connected component of each position.
fn find_components(sequence: &[Node], plan: &Plan, positions: &[usize]) -> Vec<usize> {
    // One vertex for each prefix length keeps the number of edges linear.
    let get_prefix_vertex = |length: usize| sequence.len() + length;
    let mut edges = Vec::new();
    for (position, node) in sequence.iter().enumerate() {
        edges.push((get_prefix_vertex(position + 1), get_prefix_vertex(position)));
        edges.push((get_prefix_vertex(position + 1), position));
        if !plan.tasks[node.task_index].is_done {
            edges.push((position, get_prefix_vertex(node.barrier_length)));
        }
        edges.extend(node.dependencies.iter().map(|&index| (position, positions[index])));
    }
    number_components(get_prefix_vertex(sequence.len()) + 1, edges)
}

/// Moves each dependency that is later than its dependent directly before that dependent. A barrier
/// then gains only tasks for which its own tasks wait, so no task waits longer than before.
fn move_dependencies_forward(sequence: &mut Vec<Node>, positions: &[usize]) {
    let mut remaining: Vec<_> = sequence.drain(..).map(Some).collect();
    // Maps each prefix length of the old sequence to the length of the prefix that now contains it.
    let mut new_lengths = vec![0];
    for root in 0..remaining.len() {
        // A depth-first search. Each node is paired with the number of its visited dependencies.
        let mut stack = Vec::from_iter(remaining[root].take().map(|node| (node, 0)));
        while let Some((mut node, visited_count)) = stack.pop() {
            if let Some(&index) = node.dependencies.get(visited_count) {
                stack.push((node, visited_count + 1));
                stack.extend(remaining[positions[index]].take().map(|node| (node, 0)));
                continue;
            }
            // Only the barrier of a done task can exceed `root`, because there are no cycles.
            node.barrier_length = new_lengths[node.barrier_length.min(root)];
            node.manual_barrier_length = new_lengths[node.manual_barrier_length.min(root)];
            node.required_barrier_length = new_lengths[node.required_barrier_length];
            sequence.push(node);
        }
        new_lengths.push(sequence.len());
    }
}
