//! The dependency graph of one plan version, and the queries on it.

use std::collections::{BTreeMap, HashSet};

use tickoff_util::text::format_list;

use super::builder;
use super::inference::{self, Gate};
use super::inferred_graph::InferredGraph;
use super::node::{Edge, EdgeReason, InferenceState, Node};
use super::order::TaskOrder;
use super::overlay::DependencyOverlay;
use super::sort::sort_topologically;
use crate::plan::details::DependencyDeclarations;
use crate::plan::key::TaskKey;
use crate::plan::task_list::Plan;

/// A barrier with more direct predecessors than this is displayed as its last task.
pub(super) const MAX_LISTED_BARRIER_TASKS: usize = 8;

#[derive(Debug, Default)]
pub struct Graph {
    /// A node for every task, in wave and source order except that each follows its dependencies.
    pub sequence: Vec<Node>,
    /// Cycles, and unknown or ambiguous ids. A run does not start if there are any.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether the nodes have a planner's values in `predicted_files` and `estimated_minutes`.
    pub has_inferred_data: bool,
    /// Whether the plan's own order has a barrier that an inferred graph could remove.
    pub can_benefit_from_inference: bool,
    /// The gates of the inferred graph, in source order.
    pub gates: Vec<Gate>,
    /// The task indices in the order that `sequence` would have without the inferred graph.
    default_sequence: Vec<usize>,
    /// The positions of the open tasks in `sequence`, ascending.
    open_positions: Vec<usize>,
}

impl Graph {
    pub fn new(plan: &Plan, order: TaskOrder) -> Self {
        Self::with_overlay(plan, order, &DependencyOverlay::default())
    }

    pub fn with_overlay(plan: &Plan, order: TaskOrder, overlay: &DependencyOverlay) -> Self {
        let DependencyOverlay {
            inferred_graph: inferred,
            learned_dependencies: learned,
            started_too_early,
        } = overlay;
        let inferred = inferred.as_ref();
        let graph = Self::build(plan, order, learned, inferred, started_too_early);
        if graph.errors.is_empty() || learned.is_empty() {
            return graph;
        }
        // A dependency that the user declared later may form a cycle with a learned one.
        Self::build(plan, order, &BTreeMap::new(), inferred, started_too_early)
    }

    /// Returns whether the graph of `plan` with the `learned` dependencies has no errors.
    pub fn can_add_dependencies(plan: &Plan, learned: &BTreeMap<TaskKey, Vec<TaskKey>>) -> bool {
        Self::build(plan, TaskOrder::Free, learned, None, &HashSet::new()).errors.is_empty()
    }

    fn build(
        plan: &Plan,
        order: TaskOrder,
        learned: &BTreeMap<TaskKey, Vec<TaskKey>>,
        inferred: Option<&InferredGraph>,
        started_too_early: &HashSet<TaskKey>,
    ) -> Self {
        let DependencyDeclarations { by_task: mut declared, mut errors, warnings } =
            plan.resolve_dependencies();
        let mut nodes = builder::create_nodes(plan, &mut declared);
        builder::add_learned_dependencies(&mut nodes, plan, learned);

        let get_wave = |index: usize| declared[index].wave.filter(|_| order != TaskOrder::File);
        let has_waves = !nodes.is_empty() && get_wave(0).is_some();
        let sorted = sort_topologically(&nodes, get_wave);
        errors.extend(sorted.cycles.iter().map(|cycle| describe_cycle(plan, cycle)));
        // Waves declare every barrier, so a planner could remove none.
        let can_infer = order.allows_inference() && !has_waves && sorted.cycles.is_empty();
        let records =
            inferred.filter(|_| can_infer).map(|inferred| inferred.find_valid_records(plan));
        if let Some(records) = &records {
            builder::mark_written_lists(&mut nodes, &mut declared, records);
        }
        let mut sequence = sorted.reorder_nodes(nodes);

        builder::assign_barriers(&mut sequence, plan, order, &declared);
        if has_waves {
            builder::assign_wave_barriers(&mut sequence, order, &declared);
        }
        let can_benefit_from_inference =
            can_infer && builder::has_removable_barrier(&sequence, plan, order);
        let mut gates = Vec::new();
        if let Some(records) = &records {
            gates = inference::list_gates(plan, order, records);
            inference::apply_records(&mut sequence, plan, records, &gates, started_too_early);
        }
        builder::assign_implied_barriers(&mut sequence, plan);
        if order.allows_inference() {
            builder::add_shared_path_edges(&mut sequence, plan);
        }
        let has_inferred_data = sequence.iter().any(|node| {
            node.inference_state == InferenceState::Resolved
                && !plan.tasks[node.task_index].is_manual
        });
        if has_inferred_data {
            builder::compute_critical_paths(&mut sequence, plan);
        }
        let is_open = |&position: &usize| !plan.tasks[sequence[position].task_index].is_done;
        Self {
            open_positions: (0..sequence.len()).filter(is_open).collect(),
            default_sequence: sorted.task_indices,
            sequence,
            errors,
            warnings,
            has_inferred_data,
            can_benefit_from_inference,
            gates,
        }
    }

    /// Returns the nodes of the open tasks, in the order of `sequence`.
    pub fn iter_open_nodes(&self) -> impl Iterator<Item = &Node> {
        self.open_positions.iter().map(|&position| &self.sequence[position])
    }

    /// Returns an upper bound on the number of open tasks that can run concurrently.
    pub fn get_max_concurrency(&self, plan: &Plan) -> usize {
        let open_nodes: Vec<_> = self
            .sequence
            .iter()
            .enumerate()
            .filter(|(_, node)| !plan.tasks[node.task_index].is_done)
            .collect();
        let are_independent = |&&[(position, first), (_, next)]: &&[(usize, &Node); 2]| {
            next.barrier_length <= position
                && !next.iter_explicit_predecessors().any(|index| index == first.task_index)
        };
        1 + open_nodes.array_windows().filter(are_independent).count()
    }

    /// Returns the indices of the tasks that `node` waits for directly, ascending. A wait for an
    /// open task is direct if only done tasks are between the two.
    pub fn list_predecessors(&self, node: &Node) -> Vec<usize> {
        self.collect_predecessors(node, node.implied_barrier_length)
    }

    /// Like [`Self::list_predecessors`], but represents a large barrier by its last open task, or by
    /// its open tasks and its last task if most of it is done.
    pub fn list_abbreviated_predecessors(&self, node: &Node) -> Vec<usize> {
        match self.find_barrier_task(node) {
            Some(last_index) => {
                let others = node.iter_explicit_predecessors().filter(|&index| index != last_index);
                others.chain([last_index]).collect()
            }
            None if node.barrier_length - node.implied_barrier_length
                > MAX_LISTED_BARRIER_TASKS =>
            {
                self.collect_predecessors(node, node.barrier_length - 1)
            }
            None => self.list_predecessors(node),
        }
    }

    /// Returns the explicit and the direct open predecessors of `node`, and the tasks of its barrier
    /// from `start_position` on.
    fn collect_predecessors(&self, node: &Node, start_position: usize) -> Vec<usize> {
        let open_positions = self.get_direct_open_positions(node).iter().copied();
        let positions = open_positions.chain(start_position..node.barrier_length);
        let mut indices: Vec<_> =
            positions.map(|position| self.sequence[position].task_index).collect();
        indices.extend(node.iter_explicit_predecessors());
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    /// Returns the positions of the open tasks in the barrier of `node` that no other one's contains.
    fn get_direct_open_positions(&self, node: &Node) -> &[usize] {
        let count_open = |length| self.open_positions.partition_point(|&other| other < length);
        &self.open_positions
            [count_open(node.open_implied_barrier_length)..count_open(node.barrier_length)]
    }

    /// Returns the index of the last open task in the barrier of `node`, if it has too many to list.
    pub fn find_barrier_task(&self, node: &Node) -> Option<usize> {
        let positions = self.get_direct_open_positions(node);
        (positions.len() > MAX_LISTED_BARRIER_TASKS)
            .then(|| self.sequence[positions[positions.len() - 1]].task_index)
    }

    /// Returns the open tasks among [`Self::list_abbreviated_predecessors`], with their reasons.
    pub fn list_open_edges(&self, plan: &Plan, node: &Node) -> Vec<Edge> {
        let barrier_task = self.find_barrier_task(node);
        let create_edge = |task_index: usize| {
            let includes_earlier_tasks = barrier_task == Some(task_index);
            let reason = node
                .find_explicit_reason(task_index)
                .filter(|_| !includes_earlier_tasks)
                .or_else(|| node.barrier_reason.clone())
                .unwrap_or_else(|| get_default_reason(plan, task_index, node.task_index));
            Edge { task_index, reason, includes_earlier_tasks }
        };
        let indices = self.list_abbreviated_predecessors(node).into_iter();
        indices.filter(|&index| !plan.tasks[index].is_done).map(create_edge).collect()
    }

    /// Returns the indices of the tasks that `node` would wait for without the inferred graph.
    pub fn iter_bypassed_predecessors(&self, node: &Node) -> impl Iterator<Item = usize> {
        self.default_sequence[node.bypassed_range.clone()].iter().copied()
    }

    /// Returns a predicate for the nodes whose bypassed predecessors include the task `task_index`.
    pub fn create_bypass_predicate(&self, task_index: usize) -> impl Fn(&Node) -> bool {
        let position = self.default_sequence.iter().position(|&index| index == task_index);
        move |node| position.is_some_and(|position| node.bypassed_range.contains(&position))
    }
}

/// Returns the reason for a barrier of the plan's own order between the tasks at the two indices.
fn get_default_reason(plan: &Plan, first_index: usize, second_index: usize) -> EdgeReason {
    if plan.tasks[first_index].phase == plan.tasks[second_index].phase {
        EdgeReason::FileOrder
    } else {
        EdgeReason::Phase
    }
}

fn describe_cycle(plan: &Plan, task_indices: &[usize]) -> String {
    let ids: Vec<_> = task_indices.iter().map(|&index| &plan.tasks[index].id).collect();
    let location = plan.tasks[task_indices[0]].format_location();
    format!("{location}: a dependency cycle: {}", format_list(&ids))
}
