//! One task in the graph, with its incoming edges.

use std::ops::Range;

/// The reason why one task waits for another.
#[derive(Clone, Debug, PartialEq)]
pub enum EdgeReason {
    /// The plan declares the dependency.
    Declared,
    /// An agent reported the dependency while it worked on the task.
    Learned,
    /// The planner inferred the dependency, for the given reason.
    Inferred(String),
    /// The planner marked a heading between the two tasks as a gate, for the given reason.
    Gate(String),
    /// The planner inferred that the task waits for all tasks above it.
    AfterAll,
    SamePath,
    Phase,
    FileOrder,
}

/// An open task that a node waits for.
#[derive(Debug, PartialEq)]
pub struct Edge {
    pub task_index: usize,
    pub reason: EdgeReason,
    /// Whether the edge stands for a large barrier that ends with this task.
    pub includes_earlier_tasks: bool,
}

/// What the planner has answered about the current text of an open task.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum InferenceState {
    #[default]
    Unrequested,
    /// The response had no valid entry for the task. It is not requested again.
    Unresolved,
    /// The task has an entry, or needs none because no agent runs it.
    Resolved,
}

/// A task waits for its `dependencies`, for `shares_path_with`, and for a prefix of
/// [`super::Graph::sequence`], called its barrier. Storing the length of that prefix instead of an
/// edge for each task keeps the size of the graph linear.
#[derive(Debug, Default)]
pub struct Node {
    pub task_index: usize,
    /// The indices of the tasks that must land first.
    pub dependencies: Vec<usize>,
    /// The reason for each of `dependencies` that the plan does not declare.
    pub(super) edge_reasons: Vec<(usize, EdgeReason)>,
    /// The indices of earlier tasks that name one of the same paths.
    pub shares_path_with: Vec<usize>,
    pub barrier_length: usize,
    /// The reason for the barrier, if waves or the inferred graph have determined it.
    pub(super) barrier_reason: Option<EdgeReason>,
    /// The longest barrier of any task within this barrier. Edges to those tasks are transitive.
    pub(super) implied_barrier_length: usize,
    /// Like `implied_barrier_length`, for open tasks only. A done task no longer waits for any.
    pub(super) open_implied_barrier_length: usize,
    /// The part of the barrier that the inferred graph has removed, as positions in the sequence of
    /// the plan's own order.
    pub(super) bypassed_range: Range<usize>,
    /// The length of the prefix in which every manual task blocks this one, checkpoint or not.
    pub manual_barrier_length: usize,
    /// The length of the prefix in which a failed task blocks this one even with `--keep-going`,
    /// because the barrier is a gate, a wave or an inferred dependency on all tasks above.
    pub required_barrier_length: usize,
    /// Whether the planner's dependencies replace file order for this task.
    pub is_inferred: bool,
    pub inference_state: InferenceState,
    /// Whether the task's text has a complete list of dependencies.
    pub(super) has_dependency_list: bool,
    /// Whether `tickoff graph --write` has added the task's current entry to that list.
    pub(super) is_entry_declared: bool,
    /// Whether this is a manual task on which no task declares a dependency. It blocks all later tasks.
    pub is_checkpoint: bool,
    /// The files that the planner expects the task to change.
    pub predicted_files: Vec<String>,
    /// The planner's estimate of the duration, or 1.
    pub estimated_minutes: u32,
    /// The sum of `estimated_minutes` over this task and the longest chain of tasks that wait for
    /// it, through an edge or a barrier.
    pub critical_path_minutes: u64,
}

impl Node {
    /// Returns the indices of the tasks that this node waits for, except those in its barrier.
    pub(super) fn iter_explicit_predecessors(&self) -> impl Iterator<Item = usize> {
        self.dependencies.iter().chain(&self.shares_path_with).copied()
    }

    /// Returns the reason for the edge from the task at `task_index`, if it is an explicit predecessor.
    pub(super) fn find_explicit_reason(&self, task_index: usize) -> Option<EdgeReason> {
        if let Some((_, reason)) = self.edge_reasons.iter().find(|(index, _)| *index == task_index)
        {
            Some(reason.clone())
        } else if self.dependencies.contains(&task_index) {
            Some(EdgeReason::Declared)
        } else {
            self.shares_path_with.contains(&task_index).then_some(EdgeReason::SamePath)
        }
    }

    /// Makes the barrier at least `length` long, also for manual tasks.
    pub(super) fn extend_barrier(&mut self, length: usize, reason: EdgeReason) {
        if reason != EdgeReason::Phase {
            self.required_barrier_length = self.required_barrier_length.max(length);
        }
        if length >= self.barrier_length {
            self.barrier_length = length;
            self.barrier_reason = Some(reason);
            self.bypassed_range.start = length.min(self.bypassed_range.end);
        }
        self.manual_barrier_length = self.manual_barrier_length.max(length);
    }

    /// Restores the part of the barrier that the inferred graph has removed.
    pub(super) fn restore_file_order(&mut self) {
        if !self.bypassed_range.is_empty() {
            self.barrier_length = std::mem::take(&mut self.bypassed_range).end;
            self.barrier_reason = None;
        }
        self.is_inferred = false;
    }

    /// Adds an edge from the task at `task_index`, unless there is one already.
    pub(super) fn add_dependency(&mut self, task_index: usize, reason: EdgeReason) {
        if !self.dependencies.contains(&task_index) {
            self.dependencies.push(task_index);
            self.edge_reasons.push((task_index, reason));
        }
    }
}
