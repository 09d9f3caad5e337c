//! Selects the tasks of one request to the planner, and the ids by which the response refers to them.

use std::collections::HashMap;

use super::inferred_graph::InferredGraph;
use crate::plan::task::Task;
use crate::plan::task_list::Plan;

/// The maximum number of tasks in one request. A longer response is slow and unreliable.
const MAX_BATCH_SIZE: usize = 60;

/// The maximum distance between the indices of a requested task and of a task that is listed as its
/// context. The planner cannot name a task beyond it, so file order applies to those.
pub const MAX_CONTEXT_DISTANCE: usize = 300;

pub struct PlannerRequest {
    /// The indices of the tasks that need an entry, ascending.
    pub task_indices: Vec<usize>,
    /// The indices of the other open tasks that the prompt lists by title, ascending.
    pub context_indices: Vec<usize>,
    /// For each task of the plan, an id that no other task has.
    pub unique_ids: Vec<String>,
    /// For each task of the plan, the one-based number of its section.
    pub section_numbers: Vec<usize>,
}

impl PlannerRequest {
    /// Creates the request for `task_indices`, which must be a result of [`select_batch`].
    pub fn new(plan: &Plan, cache: &InferredGraph, task_indices: Vec<usize>) -> Self {
        let has_record = cache.create_validity_predicate(plan);
        let first_index = task_indices.first().copied().unwrap_or_default();
        let last_index = task_indices.last().copied().unwrap_or_default();
        let is_context = |&index: &usize| {
            // A later task without a record gets its own request, which lists these tasks.
            first_index <= index + MAX_CONTEXT_DISTANCE
                && index <= last_index + MAX_CONTEXT_DISTANCE
                && (index <= last_index + MAX_BATCH_SIZE || has_record(index))
                && task_indices.binary_search(&index).is_err()
        };
        // An inferred edge from a task that is not run, such as its copy under another tag of a
        // tracker, would block the dependent in every run.
        let open_indices =
            plan.iter_open_tasks().filter(|task| !task.is_unrunnable()).map(|task| task.index);
        Self {
            context_indices: open_indices.filter(is_context).collect(),
            unique_ids: list_unique_ids(plan),
            section_numbers: list_section_numbers(plan),
            task_indices,
        }
    }
}

/// Returns the prefix of the ascending `task_indices` for the next request. Batches have similar
/// sizes, so that no session is started for a remainder of a few tasks.
pub fn select_batch(task_indices: &[usize]) -> &[usize] {
    let Some(&first_index) = task_indices.first() else { return task_indices };
    let batch_count = task_indices.len().div_ceil(MAX_BATCH_SIZE);
    let batch = &task_indices[..task_indices.len().div_ceil(batch_count)];
    &batch[..batch.partition_point(|index| index - first_index <= MAX_CONTEXT_DISTANCE)]
}

/// Returns the section number of each task. A section is a run of adjacent tasks of one phase.
pub(super) fn list_section_numbers(plan: &Plan) -> Vec<usize> {
    let phases: Vec<_> = plan.tasks.iter().map(|task| task.phase).collect();
    let sections = phases.chunk_by(PartialEq::eq);
    sections.zip(1..).flat_map(|(tasks, number)| tasks.iter().map(move |_| number)).collect()
}

/// Returns the id of each task, with its one-based position appended if several tasks have that id.
fn list_unique_ids(plan: &Plan) -> Vec<String> {
    let mut id_counts: HashMap<&str, usize> = HashMap::new();
    for task in &plan.tasks {
        *id_counts.entry(&task.id).or_default() += 1;
    }
    let format_id = |task: &Task| match id_counts[task.id.as_str()] {
        1 => task.id.clone(),
        _ => format!("{}@{}", task.id, task.index + 1),
    };
    plan.tasks.iter().map(format_id).collect()
}
