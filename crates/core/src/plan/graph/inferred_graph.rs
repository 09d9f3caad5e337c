//! The cache of a planner's responses. It has one record for each task, so an edit of the plan
//! invalidates only the records of the edited tasks.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::plan::key::TaskKey;
use crate::plan::task::Task;
use crate::plan::task_list::Plan;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct InferredGraph {
    /// Releases up to 0.3.0 stored other fields, whose edges assumed that every heading is a
    /// barrier. Such a file is read as an empty cache.
    #[serde(default)]
    records: BTreeMap<TaskKey, TaskRecord>,
}

/// The result of asking the planner about one task.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct TaskRecord {
    /// Identifies the task after an edit of its title has changed its key.
    id: String,
    /// The record is valid while [`Plan::compute_inference_hash`] returns this value.
    text_hash: String,
    /// The planner's reason, if the task's section starts with a gate. Every record of the section
    /// has it, so that the gate survives edits of the section's first task.
    #[serde(default, rename = "gate", skip_serializing_if = "Option::is_none")]
    pub gate_reason: Option<String>,
    /// Whether the task's declared dependencies are inferred ones, from `tickoff graph --write`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_written: bool,
    /// `None` if the response had no valid entry for the task.
    pub entry: Option<PlannerEntry>,
}

impl TaskRecord {
    fn is_valid_for(&self, plan: &Plan, task: &Task) -> bool {
        (!task.is_done || self.gate_reason.is_some())
            && self.text_hash == plan.compute_inference_hash(task)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct PlannerEntry {
    /// The tasks that must land first, each with the planner's reason.
    #[serde(rename = "after")]
    pub dependencies: Vec<(TaskKey, String)>,
    /// Whether the task waits for all tasks above it.
    #[serde(default, rename = "after_all", skip_serializing_if = "std::ops::Not::not")]
    pub is_after_all: bool,
    /// Whether the plan now declares this entry's dependencies, including those of its barrier.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_declared: bool,
    pub files: Vec<String>,
    pub minutes: u32,
}

/// The valid parts of one response. All keys of the maps are task indices.
#[derive(Debug, Default)]
pub struct PlannerResponse {
    pub(super) entries: BTreeMap<usize, PlannerEntry>,
    pub(super) gate_reasons: HashMap<usize, String>,
    /// The edges from `before` lists: the index of the task that waits, and its new dependency.
    pub(super) reverse_edges: Vec<(usize, (TaskKey, String))>,
}

impl PlannerResponse {
    pub fn has_entry(&self, task_index: usize) -> bool {
        self.entries.contains_key(&task_index)
    }
}

/// The records that are valid for one version of a plan.
pub(super) struct ValidRecords<'a> {
    /// Indexed by task. A done task has a record only if that marks a gate.
    pub by_task: Vec<Option<&'a TaskRecord>>,
    /// Maps the current and the former keys of the tasks to their indices.
    pub indices_by_key: HashMap<&'a TaskKey, usize>,
}

impl InferredGraph {
    /// Returns those of `task_indices` whose open tasks have no valid record.
    pub fn filter_unrequested(&self, plan: &Plan, task_indices: &[usize]) -> Vec<usize> {
        let has_record = self.create_validity_predicate(plan);
        task_indices.iter().copied().filter(|&index| !has_record(index)).collect()
    }

    /// Returns a predicate for the indices of the tasks that have a valid record. Unlike
    /// [`Self::find_valid_records`], it hashes only the tasks for which it is called.
    pub(super) fn create_validity_predicate(&self, plan: &Plan) -> impl Fn(usize) -> bool {
        let records = self.list_records_by_task(plan, &self.match_keys(plan));
        move |index| {
            records[index].is_some_and(|record| record.is_valid_for(plan, &plan.tasks[index]))
        }
    }

    /// Replaces the records of the tasks at `task_indices` with the content of `response`. Removes
    /// the records of deleted and done tasks.
    pub fn merge_response(
        &mut self,
        plan: &Plan,
        task_indices: &[usize],
        mut response: PlannerResponse,
    ) {
        self.migrate_keys(plan, plan);
        for task in task_indices.iter().map(|&index| &plan.tasks[index]) {
            let record = TaskRecord {
                id: task.id.clone(),
                text_hash: plan.compute_inference_hash(task),
                gate_reason: response.gate_reasons.remove(&task.index),
                is_written: self.records.get(&task.key).is_some_and(|record| record.is_written),
                entry: response.entries.remove(&task.index),
            };
            self.records.insert(task.key.clone(), record);
        }
        for (index, dependency) in response.reverse_edges {
            if let Some(TaskRecord { entry: Some(entry), .. }) =
                self.records.get_mut(&plan.tasks[index].key)
                && !entry.dependencies.iter().any(|(key, _)| *key == dependency.0)
            {
                entry.dependencies.push(dependency);
            }
        }
    }

    /// Records that the plan now declares the inferred dependencies of the task at `task_index`.
    /// They leave the cache, so that the user can remove one by editing the plan.
    pub(super) fn mark_written(&mut self, plan: &Plan, task_index: usize, is_first_list: bool) {
        let Some(record) = self.records.get_mut(&plan.tasks[task_index].key) else { return };
        record.is_written |= is_first_list;
        if let Some(entry) = &mut record.entry {
            entry.dependencies.clear();
            entry.is_after_all = false;
            entry.is_declared = true;
        }
    }

    /// Stores the records of `old_plan` under the keys and ids of `new_plan`, which must have the
    /// same tasks at the same indices. A valid record remains valid.
    pub(super) fn migrate_records(&mut self, old_plan: &Plan, new_plan: &Plan) {
        self.migrate_keys(old_plan, new_plan);
        for (old_task, new_task) in old_plan.tasks.iter().zip(new_plan.tasks.iter()) {
            if let Some(record) = self.records.get_mut(&new_task.key)
                && record.text_hash == old_plan.compute_inference_hash(old_task)
            {
                record.text_hash = new_plan.compute_inference_hash(new_task);
            }
        }
    }

    /// The part of [`Self::migrate_records`] that leaves the hashes unchanged.
    fn migrate_keys(&mut self, old_plan: &Plan, new_plan: &Plan) {
        let indices_by_key = self.match_keys(old_plan);
        let migrate_edge = |(key, reason): &(TaskKey, String)| {
            Some((new_plan.tasks[*indices_by_key.get(key)?].key.clone(), reason.clone()))
        };
        let mut records = Vec::with_capacity(self.records.len());
        for (key, record) in &self.records {
            let Some(&index) = indices_by_key.get(key) else { continue };
            let task = &new_plan.tasks[index];
            if task.is_done && record.gate_reason.is_none() {
                continue;
            }
            let mut record = TaskRecord { id: task.id.clone(), ..record.clone() };
            if let Some(entry) = &mut record.entry {
                entry.dependencies = entry.dependencies.iter().filter_map(migrate_edge).collect();
            }
            records.push((task.key.clone(), record));
        }
        self.records = BTreeMap::from_iter(records);
    }

    pub(super) fn find_valid_records<'a>(&'a self, plan: &'a Plan) -> ValidRecords<'a> {
        let indices_by_key = self.match_keys(plan);
        let mut by_task = self.list_records_by_task(plan, &indices_by_key);
        for (record, task) in by_task.iter_mut().zip(plan.tasks.iter()) {
            *record = record.filter(|record| record.is_valid_for(plan, task));
        }
        ValidRecords { by_task, indices_by_key }
    }

    /// Returns the record of each task, whether or not it is valid.
    fn list_records_by_task(
        &self,
        plan: &Plan,
        indices_by_key: &HashMap<&TaskKey, usize>,
    ) -> Vec<Option<&TaskRecord>> {
        let mut by_task = vec![None; plan.tasks.len()];
        for (key, record) in &self.records {
            if let Some(&index) = indices_by_key.get(key) {
                by_task[index] = Some(record);
            }
        }
        by_task
    }

    /// Returns the index of the task for each key of `plan`. A record whose key is not in `plan`
    /// belongs to the task that has its id and no record, so the edges to a renamed task remain.
    fn match_keys<'a>(&'a self, plan: &'a Plan) -> HashMap<&'a TaskKey, usize> {
        let mut indices: HashMap<_, _> =
            plan.tasks.iter().map(|task| (&task.key, task.index)).collect();
        let unmatched_records = self.records.iter().filter(|(key, _)| !indices.contains_key(key));
        let mut former_keys: HashMap<_, _> =
            unmatched_records.map(|(key, record)| (&record.id, key)).collect();
        for task in &plan.tasks {
            if !former_keys.is_empty()
                && !self.records.contains_key(&task.key)
                && let Some(key) = former_keys.remove(&task.id)
            {
                indices.insert(key, task.index);
            }
        }
        indices
    }
}
