//! Decides what each piece of pending work needs next, and which pending work a base has to contain.
//!
//! Pending work follows its recorded parents, and not the plan's graph, because that graph differs
//! between runs: it depends on the number of jobs, and on what the planner has inferred.

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::graphmap::DiGraphMap;
use petgraph::visit::DfsPostOrder;

use super::record::{PendingParent, PendingState, PendingWork};
use crate::plan::{Graph, Plan, Task, TaskKey};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PendingStatus {
    /// The commit is current, and waits for its own approval or for that of a parent.
    UpToDate,
    /// The work is approved, and its parents have landed.
    ReadyToLand,
    /// The work has to be revised or rebased, and its parents are up to date.
    ReadyForRework,
    /// Another task has to land or to become pending first.
    WaitingForParent,
}

/// The pending work on which a task starts. It is empty for a task that starts from the branch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PendingBase {
    /// Each task follows its parents.
    pub ancestors: Vec<PendingWork>,
    /// The `ancestors` that are not the parent of another.
    pub parents: Vec<PendingParent>,
    /// See [`PendingWork::dependencies`].
    pub dependencies: Vec<TaskKey>,
}

impl PendingBase {
    pub fn iter_tasks(&self) -> impl Iterator<Item = &TaskKey> {
        self.ancestors.iter().flat_map(PendingWork::iter_tasks)
    }
}

pub struct PendingInputs<'a> {
    pub plan: &'a Plan,
    pub graph: &'a Graph,
    pub skipped_tasks: &'a HashSet<TaskKey>,
    /// All messages that the user has sent about each task.
    pub messages: &'a BTreeMap<TaskKey, Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct PendingGraph {
    state: PendingState,
    /// The unlanded tasks that have a record. Each follows its parents.
    entries: Vec<Entry>,
    /// The index in `entries` of each task, and of each red task that lands in its commit.
    entry_indices: HashMap<TaskKey, usize>,
}

#[derive(Clone, Debug)]
struct Entry {
    key: TaskKey,
    /// The task's index in the graph's sequence, or `None` if the task or one of its dependencies is
    /// skipped or withdrawn, or if it is deleted.
    position: Option<usize>,
    status: PendingStatus,
    /// Indices of entries that have a `position`.
    parents: Vec<usize>,
}

/// The plan's tasks, with their positions in the graph's sequence.
type TaskLookup<'a> = HashMap<&'a TaskKey, (usize, &'a Task)>;

impl PendingGraph {
    pub fn new(mut state: PendingState, inputs: &PendingInputs<'_>) -> Self {
        if state.is_empty() {
            return Self::default();
        }
        let nodes = inputs.graph.sequence.iter();
        let tasks = nodes.map(|node| &inputs.plan.tasks[node.task_index]).enumerate();
        let lookup: TaskLookup =
            tasks.map(|(position, task)| (&task.key, (position, task))).collect();
        let is_done = |key: &TaskKey| lookup.get(key).is_some_and(|(_, task)| task.is_done);
        state.follow_ups.retain(|key, _| lookup.contains_key(key));
        state.work.retain(|key, _| !is_done(key) || state.follow_ups.contains_key(key));

        let keys = sort_topologically(&state, &lookup);
        let mut graph = Self { state, ..Self::default() };
        for key in keys {
            graph.push_entry(key, &lookup, inputs);
        }
        graph
    }

    fn push_entry(&mut self, key: TaskKey, lookup: &TaskLookup, inputs: &PendingInputs<'_>) {
        let index = self.entries.len();
        let work = self.state.work.get(&key);
        let ResolvedParents { parents, has_changed, is_incomplete, has_inactive_dependency } =
            work.map(|work| self.resolve_parents(work, lookup, inputs)).unwrap_or_default();
        let active_task = lookup
            .get(&key)
            .filter(|(_, task)| is_active(task, inputs) && !has_inactive_dependency);
        let is_up_to_date =
            |&parent: &usize| self.entries[parent].status == PendingStatus::UpToDate;
        let status = match (active_task, work) {
            (None, _) => PendingStatus::WaitingForParent,
            (Some(_), None) => PendingStatus::ReadyForRework,
            (Some((_, task)), Some(work)) => {
                let message_count = inputs.messages.get(&key).map_or(0, Vec::len);
                if is_incomplete || !parents.iter().all(is_up_to_date) {
                    PendingStatus::WaitingForParent
                } else if work.is_revision_requested(message_count)
                    || work.content_hash != inputs.plan.compute_content_hash(task)
                {
                    PendingStatus::ReadyForRework
                } else if work.is_approved && parents.is_empty() {
                    PendingStatus::ReadyToLand
                } else if has_changed || work.is_outdated {
                    PendingStatus::ReadyForRework
                } else {
                    PendingStatus::UpToDate
                }
            }
        };
        if let Some(work) = work.filter(|_| active_task.is_some()) {
            self.entry_indices.extend(work.iter_tasks().map(|task| (task.clone(), index)));
        }
        self.entry_indices.insert(key.clone(), index);
        let position = active_task.map(|&(position, _)| position);
        self.entries.push(Entry { key, position, status, parents });
    }

    /// Omits the parents of `work` that have landed, and replaces those that will not land with their
    /// own parents.
    fn resolve_parents(
        &self,
        work: &PendingWork,
        lookup: &TaskLookup,
        inputs: &PendingInputs<'_>,
    ) -> ResolvedParents {
        let mut resolved = ResolvedParents::default();
        let parents = work.parents.iter().map(|parent| (&parent.task, Some(&parent.commit)));
        let dependencies = work.dependencies.iter().map(|key| (key, None));
        for (key, recorded_commit) in parents.chain(dependencies) {
            let task = lookup.get(key).map(|&(_, task)| task);
            let entry = self.entry_indices.get(key).map(|&index| (index, &self.entries[index]));
            match (task, entry) {
                (Some(task), _) if task.is_done => {}
                (_, Some((index, entry))) if entry.position.is_some() => {
                    let commit = self.state.work.get(&entry.key).map(|work| &work.commit);
                    resolved.has_changed |= recorded_commit.is_some() && recorded_commit != commit;
                    resolved.parents.push(index);
                }
                // The parent's work was discarded, so its task starts again.
                (Some(task), None) if is_active(task, inputs) => resolved.is_incomplete = true,
                (Some(_), _) if recorded_commit.is_none() => {
                    resolved.has_inactive_dependency = true
                }
                _ => {
                    resolved.has_changed = true;
                    resolved
                        .parents
                        .extend(entry.into_iter().flat_map(|(_, entry)| &entry.parents));
                }
            }
        }
        resolved.parents.sort_unstable();
        resolved.parents.dedup();
        resolved
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn state(&self) -> &PendingState {
        &self.state
    }

    /// Returns `None` unless the task `key` has pending work or a requested follow-up.
    pub fn get_status(&self, key: &TaskKey) -> Option<PendingStatus> {
        let entry = &self.entries[*self.entry_indices.get(key)?];
        Some(match entry.status {
            status if entry.key == *key || status == PendingStatus::UpToDate => status,
            // A red task starts only as part of the task that has its work.
            _ => PendingStatus::WaitingForParent,
        })
    }

    /// Returns the tasks with `status`, and their positions in the graph's sequence.
    pub fn iter_tasks(&self, status: PendingStatus) -> impl Iterator<Item = (&TaskKey, usize)> {
        let entries = self.entries.iter().filter(move |entry| entry.status == status);
        entries.filter_map(|entry| Some((&entry.key, entry.position?)))
    }

    /// Returns the base that has the work of the tasks `keys`, which are up to date. The new work
    /// depends on those of them that are in `dependencies`.
    pub fn build_base(&self, keys: &[&TaskKey], dependencies: &[&TaskKey]) -> PendingBase {
        let find_index = |key: &&TaskKey| self.entry_indices.get(*key);
        let dependencies = dependencies.iter().filter_map(find_index);
        PendingBase {
            dependencies: dependencies.map(|&index| self.entries[index].key.clone()).collect(),
            ..self.collect_base(keys.iter().filter_map(find_index))
        }
    }

    /// Returns the base for the next version of the work of the task `key`.
    pub fn build_rework_base(&self, key: &TaskKey) -> PendingBase {
        let entry = self.entry_indices.get(key).map(|&index| &self.entries[index]);
        let mut base = self.collect_base(entry.into_iter().flat_map(|entry| &entry.parents));
        if let Some(work) = self.state.work.get(key) {
            let is_unlanded = |key: &&TaskKey| base.iter_tasks().any(|task| task == *key);
            base.dependencies = work.dependencies.iter().filter(is_unlanded).cloned().collect();
        }
        base
    }

    fn collect_base<'a>(&self, indices: impl Iterator<Item = &'a usize>) -> PendingBase {
        let mut is_required = vec![false; self.entries.len()];
        indices.for_each(|&index| is_required[index] = true);
        let is_inherited = self.find_ancestors(&is_required);
        let mut base = PendingBase::default();
        for (index, entry) in self.entries.iter().enumerate() {
            if (is_required[index] || is_inherited[index])
                && let Some(work) = self.state.work.get(&entry.key)
            {
                base.parents.extend((!is_inherited[index]).then(|| work.to_parent()));
                base.ancestors.push(work.clone());
            }
        }
        base
    }

    /// Returns for each entry whether it is an ancestor of one for which `is_selected` is true.
    fn find_ancestors(&self, is_selected: &[bool]) -> Vec<bool> {
        let mut is_ancestor = vec![false; self.entries.len()];
        for (index, entry) in self.entries.iter().enumerate().rev() {
            if is_selected[index] || is_ancestor[index] {
                entry.parents.iter().for_each(|&parent| is_ancestor[parent] = true);
            }
        }
        is_ancestor
    }

    /// Returns `keys`, the pending work that they are based on, and the work that is based on those.
    pub fn list_related_tasks(&self, keys: &HashSet<TaskKey>) -> HashSet<TaskKey> {
        let is_named: Vec<_> = self.entries.iter().map(|entry| keys.contains(&entry.key)).collect();
        let is_ancestor = self.find_ancestors(&is_named);
        let mut related_keys = keys.clone();
        for (entry, is_ancestor) in self.entries.iter().zip(is_ancestor) {
            let work = self.state.work.get(&entry.key);
            let mut parents = work.into_iter().flat_map(PendingWork::iter_prerequisites);
            if is_ancestor || parents.any(|parent| related_keys.contains(parent)) {
                related_keys.insert(entry.key.clone());
            }
        }
        related_keys
    }
}

#[derive(Default)]
struct ResolvedParents {
    /// Indices of entries.
    parents: Vec<usize>,
    /// Whether a base with `parents` would have other work than the recorded one.
    has_changed: bool,
    /// Whether a parent is open and has no pending work.
    is_incomplete: bool,
    has_inactive_dependency: bool,
}

fn is_active(task: &Task, inputs: &PendingInputs<'_>) -> bool {
    (task.is_done || task.exclusion.is_none()) && !inputs.skipped_tasks.contains(&task.key)
}

/// Returns the tasks of `state`, each after its parents and otherwise in the order of the sequence.
fn sort_topologically(state: &PendingState, lookup: &TaskLookup) -> Vec<TaskKey> {
    let mut keys: Vec<_> = state.work.keys().chain(state.follow_ups.keys()).collect();
    keys.sort_by_key(|key| lookup.get(key).map(|&(position, _)| position));
    let mut graph = DiGraphMap::<&TaskKey, ()>::new();
    for &key in &keys {
        graph.add_node(key);
        for parent in state.work.get(key).into_iter().flat_map(PendingWork::iter_prerequisites) {
            graph.add_edge(key, parent, ());
        }
    }
    let mut sorted_keys = Vec::new();
    let mut traversal = DfsPostOrder::empty(&graph);
    for key in keys {
        traversal.move_to(key);
        while let Some(key) = traversal.next(&graph) {
            sorted_keys.extend(state.has_task(key).then(|| key.clone()));
        }
    }
    sorted_keys
}
