//! Finds the ready and the blocked tasks, in one pass over a graph's sequence.
//!
//! A task is identified by its index in the plan. Its position is its index in the sequence.

use std::collections::HashSet;

use super::speculation::{BaseTask, QueuedCommit};
use super::task_state::SchedulingState;
use crate::pending::{PendingBase, PendingStatus};
use crate::plan::{Exclusion, Graph, Node, Plan, Task, TaskKey};

#[derive(Default)]
pub struct Readiness {
    pub ready: Vec<TaskStart>,
    /// The positions of the tasks that this or another runner is running, except queued ones.
    pub running: Vec<usize>,
    pub blocked: Vec<BlockedTask>,
    /// The manual tasks whose dependencies have landed.
    pub due_manual_tasks: Vec<usize>,
}

/// A task that is ready to start. Tasks are identified by their index in the plan.
#[derive(Debug, Default, PartialEq)]
pub struct TaskStart {
    pub task_index: usize,
    /// The task's index in the graph's sequence.
    pub position: usize,
    /// The tasks that precede it in file order, but cannot land.
    pub bypassed_tasks: Vec<usize>,
    /// The red tasks on whose work it starts.
    pub stacked_tasks: Vec<usize>,
    /// The queued tasks that it waits for, directly or through each other.
    pub queued_parents: Vec<usize>,
    /// The queued commits on which it starts, oldest first. Without any, it starts on the branch.
    pub base_commits: Vec<QueuedCommit>,
    pub pending_base: PendingBase,
    /// Why the task starts again, if it has pending work or needs a follow-up commit.
    pub pending_status: Option<PendingStatus>,
}

impl TaskStart {
    pub fn list_base_tasks(&self, plan: &Plan) -> Vec<BaseTask> {
        let to_base_task = |commit: &QueuedCommit| BaseTask {
            key: commit.task.clone(),
            is_parent: self.is_parent_commit(plan, commit),
        };
        self.base_commits.iter().map(to_base_task).collect()
    }

    /// Returns the keys of `queued_parents`, in plan order.
    pub fn list_parent_keys(&self, plan: &Plan) -> Vec<TaskKey> {
        let mut indices = self.queued_parents.clone();
        indices.sort_unstable();
        indices.into_iter().map(|index| plan.tasks[index].key.clone()).collect()
    }

    pub(super) fn is_parent_commit(&self, plan: &Plan, commit: &QueuedCommit) -> bool {
        self.queued_parents.iter().any(|&parent| plan.tasks[parent].key == commit.task)
    }
}

#[derive(Clone, Copy)]
pub struct ScanOptions {
    /// See [`super::SchedulerConfig::keep_going`].
    pub keep_going: bool,
    /// The maximum length of [`TaskStart::queued_parents`].
    pub max_depth: usize,
    /// The scan stops when this many tasks are ready.
    pub max_ready_count: usize,
    /// Whether a manual task blocks others before its dependencies have landed, as it will later.
    pub are_manual_tasks_due: bool,
}

/// An open task that cannot start, because the task `blocker` cannot land.
#[derive(Debug, PartialEq)]
pub struct BlockedTask {
    pub task_index: usize,
    pub blocker_index: usize,
}

/// What a task means for the tasks that depend on it.
#[derive(Clone, Copy, PartialEq)]
enum DependencyState {
    Satisfied,
    /// The task may still land in this run.
    Pending,
    /// The task has not landed, but other tasks can start on its commit.
    Queued,
    Blocked(Blocker),
}

/// A task that cannot land in this run for a reason of its own.
#[derive(Clone, Copy, PartialEq)]
struct Blocker {
    task_index: usize,
    /// Whether it also blocks tasks that only follow it in file order.
    blocks_by_file_order: bool,
}

#[derive(Clone, Copy)]
struct PositionedTask {
    position: usize,
    task_index: usize,
}

impl PositionedTask {
    /// Returns whether `node` waits for this task directly.
    fn precedes(&self, node: &Node) -> bool {
        self.position < node.barrier_length
            || node.dependencies.contains(&self.task_index)
            || node.shares_path_with.contains(&self.task_index)
    }
}

/// What the pass has found in the tasks before the current one.
struct ReadinessScan<'a> {
    graph: &'a Graph,
    /// Indexed by task.
    states: Vec<DependencyState>,
    /// Indexed by task: whether an earlier task that shares a path with it is pending or queued.
    has_unlanded_path: Vec<bool>,
    first_pending_position: usize,
    /// Indexed by task: whether it is complete, except for an approval of pending work.
    awaits_approval: Vec<bool>,
    first_approval_position: usize,
    /// The first position that blocks later tasks by file order, and the task that causes it.
    first_order_blocker: Option<(usize, Blocker)>,
    /// The position of the first manual task that is due, and that task.
    first_manual_task: Option<(usize, Blocker)>,
    /// The first task that has ended without landing.
    first_failed_task: Option<PositionedTask>,
    blocked: Vec<PositionedTask>,
    /// Chains of red tasks on which no later task has been stacked yet.
    red_chains: Vec<Vec<PositionedTask>>,
    /// Each queued task, with the queued parents of a task that waits for it.
    queued: Vec<(PositionedTask, Vec<usize>)>,
}

/// Classifies the tasks of `graph`.
pub fn scan_readiness(
    plan: &Plan,
    graph: &Graph,
    get_state: impl Fn(&Task) -> Option<SchedulingState>,
    options: ScanOptions,
) -> Readiness {
    let ScanOptions { keep_going, max_depth, max_ready_count, are_manual_tasks_due } = options;
    let mut readiness = Readiness::default();
    let occupied_path_tasks = find_tasks_with_occupied_path(plan, graph, &get_state);
    let mut scan = ReadinessScan {
        graph,
        states: vec![DependencyState::Satisfied; plan.tasks.len()],
        has_unlanded_path: vec![false; plan.tasks.len()],
        first_pending_position: usize::MAX,
        awaits_approval: vec![false; plan.tasks.len()],
        first_approval_position: usize::MAX,
        first_order_blocker: None,
        first_manual_task: None,
        first_failed_task: None,
        blocked: Vec::new(),
        red_chains: Vec::new(),
        queued: Vec::new(),
    };
    for (position, node) in graph.sequence.iter().enumerate() {
        if readiness.ready.len() == max_ready_count {
            break;
        }
        let task = &plan.tasks[node.task_index];
        let state = get_state(task);
        // The tick of a running task does not count, because its work has not landed.
        if task.is_done && !state.is_some_and(SchedulingState::is_running) {
            continue;
        }
        let current = PositionedTask { position, task_index: node.task_index };
        // Other tasks start on its commit, as they would on the branch.
        if state == Some(SchedulingState::Pending(PendingStatus::UpToDate)) {
            scan.record_awaited_approval(current);
            continue;
        }
        scan.record_shared_paths(node);
        let can_start = matches!(state, None | Some(SchedulingState::Landed)) && !task.is_manual;
        let mut stacked = scan.take_red_tasks(position, node, can_start);
        let block_dependents = |blocks_by_file_order| {
            DependencyState::Blocked(Blocker {
                task_index: current.task_index,
                blocks_by_file_order,
            })
        };
        let queued_parents = scan.list_queued_parents(node);
        let prerequisite_state = match scan.get_dependency_state(node, &queued_parents) {
            DependencyState::Pending | DependencyState::Queued
                if task.is_manual && are_manual_tasks_due =>
            {
                DependencyState::Satisfied
            }
            prerequisite_state => prerequisite_state,
        };
        let dependency_state = match (state, prerequisite_state) {
            (Some(SchedulingState::Running), _) => {
                readiness.running.push(position);
                DependencyState::Pending
            }
            (Some(SchedulingState::Queued), _) => {
                scan.record_queued_task(current, &stacked, queued_parents);
                DependencyState::Queued
            }
            (Some(SchedulingState::Red { .. }), _) => {
                stacked.push(current);
                scan.red_chains.push(stacked);
                continue;
            }
            (Some(SchedulingState::Exhausted | SchedulingState::WaitingForCheckout { .. }), _) => {
                scan.first_failed_task.get_or_insert(current);
                block_dependents(!keep_going)
            }
            (Some(SchedulingState::Skipped), _) => block_dependents(false),
            _ if task.is_unrunnable() => block_dependents(false),
            (_, DependencyState::Blocked(blocker)) => {
                readiness.blocked.push(BlockedTask {
                    task_index: current.task_index,
                    blocker_index: blocker.task_index,
                });
                DependencyState::Blocked(blocker)
            }
            (_, DependencyState::Pending) | (Some(SchedulingState::Pending(_)), _) => {
                DependencyState::Pending
            }
            (_, DependencyState::Satisfied)
                if task.exclusion == Some(Exclusion::Parent) && scan.needs_approval(node) =>
            {
                scan.record_awaited_approval(current);
                DependencyState::Satisfied
            }
            _ if task.exclusion == Some(Exclusion::Parent) => DependencyState::Pending,
            // A person sees only the work that has landed.
            (_, DependencyState::Queued) if task.is_manual || queued_parents.len() > max_depth => {
                DependencyState::Pending
            }
            (_, DependencyState::Satisfied) if task.is_manual => {
                if !scan.needs_approval(node) {
                    readiness.due_manual_tasks.push(current.task_index);
                }
                let blocker =
                    Blocker { task_index: current.task_index, blocks_by_file_order: false };
                scan.first_manual_task.get_or_insert((position, blocker));
                block_dependents(node.is_checkpoint)
            }
            _ if occupied_path_tasks.contains(&current.task_index) => DependencyState::Pending,
            (_, DependencyState::Satisfied | DependencyState::Queued) => {
                let bypassed =
                    scan.blocked.iter().filter(|other| other.position < node.barrier_length);
                readiness.ready.push(TaskStart {
                    task_index: current.task_index,
                    position,
                    bypassed_tasks: bypassed.map(|other| other.task_index).collect(),
                    stacked_tasks: stacked.iter().map(|other| other.task_index).collect(),
                    queued_parents,
                    ..TaskStart::default()
                });
                DependencyState::Pending
            }
        };
        // Red work lands with the task that is stacked on it, or not at all.
        for positioned_task in stacked.into_iter().chain([current]) {
            scan.record_state(positioned_task, dependency_state);
        }
    }
    readiness
}

/// Returns the tasks that share a path with a running task later in the sequence. That order arises
/// from an edit of the plan, or from a tick, because a done task's dependencies no longer count.
fn find_tasks_with_occupied_path(
    plan: &Plan,
    graph: &Graph,
    get_state: impl Fn(&Task) -> Option<SchedulingState>,
) -> HashSet<usize> {
    let mut task_indices = HashSet::new();
    for node in graph.sequence.iter().rev().filter(|node| !node.shares_path_with.is_empty()) {
        if task_indices.contains(&node.task_index)
            || get_state(&plan.tasks[node.task_index]).is_some_and(SchedulingState::is_running)
        {
            task_indices.extend(node.shares_path_with.iter().copied());
        }
    }
    task_indices
}

impl ReadinessScan<'_> {
    /// Returns the combined state of everything that `node` waits for.
    fn get_dependency_state(&self, node: &Node, queued_parents: &[usize]) -> DependencyState {
        if let Some(blocker) = self.find_blocker(node) {
            return DependencyState::Blocked(blocker);
        }
        let has_pending_path = |&task: &usize| match self.states[task] {
            DependencyState::Pending => true,
            DependencyState::Queued => false,
            DependencyState::Satisfied | DependencyState::Blocked(_) => {
                self.has_unlanded_path[task]
            }
        };
        let is_pending = self.first_pending_position < node.barrier_length
            || node.shares_path_with.iter().any(has_pending_path)
            || node.dependencies.iter().any(|&task| self.states[task] == DependencyState::Pending);
        if is_pending {
            DependencyState::Pending
        } else if queued_parents.is_empty() {
            DependencyState::Satisfied
        } else {
            DependencyState::Queued
        }
    }

    fn record_awaited_approval(&mut self, task: PositionedTask) {
        self.awaits_approval[task.task_index] = true;
        self.first_approval_position = self.first_approval_position.min(task.position);
    }

    /// Returns whether `node` waits for work that lands only after an approval.
    fn needs_approval(&self, node: &Node) -> bool {
        self.first_approval_position < node.barrier_length
            || node.dependencies.iter().any(|&task| self.awaits_approval[task])
    }

    /// Returns the queued tasks that `node` waits for, directly or through each other, ascending.
    fn list_queued_parents(&self, node: &Node) -> Vec<usize> {
        let direct_parents = self.queued.iter().filter(|(task, _)| task.precedes(node));
        let mut parents: Vec<_> = direct_parents.flat_map(|(_, chain)| chain).copied().collect();
        parents.sort_unstable();
        parents.dedup();
        parents
    }

    /// A task that waits for one of `red_tasks` waits for `task`, whose commit has their work.
    fn record_queued_task(
        &mut self,
        task: PositionedTask,
        red_tasks: &[PositionedTask],
        mut queued_parents: Vec<usize>,
    ) {
        queued_parents.push(task.task_index);
        let tasks = red_tasks.iter().copied().chain([task]);
        self.queued.extend(tasks.map(|task| (task, queued_parents.clone())));
    }

    /// A node has an edge only to the last task that names its path. If that task is blocked, an
    /// earlier one can still be running.
    fn record_shared_paths(&mut self, node: &Node) {
        let is_unlanded = |&task: &usize| {
            matches!(self.states[task], DependencyState::Pending | DependencyState::Queued)
                || self.has_unlanded_path[task]
        };
        self.has_unlanded_path[node.task_index] = node.shares_path_with.iter().any(is_unlanded);
    }

    fn find_blocker(&self, node: &Node) -> Option<Blocker> {
        let get_blocker = |task: &usize| match self.states[*task] {
            DependencyState::Blocked(blocker) => Some(blocker),
            _ => None,
        };
        let by_manual_task =
            self.first_manual_task.filter(|&(position, _)| position < node.manual_barrier_length);
        let by_file_order = self
            .first_order_blocker
            .filter(|&(position, _)| position < node.barrier_length)
            .or(by_manual_task)
            .map(|(_, blocker)| blocker);
        let by_shared_path = || {
            let mut blockers = node.shares_path_with.iter().filter_map(get_blocker);
            blockers.find(|blocker| blocker.blocks_by_file_order)
        };
        let by_gate = self
            .first_failed_task
            .filter(|failed| failed.position < node.required_barrier_length)
            .and_then(|failed| get_blocker(&failed.task_index));
        let by_dependency = node.dependencies.iter().find_map(get_blocker);
        by_dependency.or(by_file_order).or(by_gate).or_else(by_shared_path)
    }

    /// Removes and returns the red tasks on which `node` is stacked, as the first task that waits for
    /// them. If no task declares a dependency on a red task, the next task in the sequence is stacked
    /// on it, provided that it `can_start`.
    fn take_red_tasks(
        &mut self,
        position: usize,
        node: &Node,
        can_start: bool,
    ) -> Vec<PositionedTask> {
        let has_dependents =
            |task: usize| self.graph.sequence.iter().any(|node| node.dependencies.contains(&task));
        let is_stacked_here = |red: &PositionedTask| {
            red.precedes(node)
                || can_start && red.position + 1 == position && !has_dependents(red.task_index)
        };
        self.red_chains
            .extract_if(.., |chain| chain.iter().any(is_stacked_here))
            .flatten()
            .collect()
    }

    fn record_state(&mut self, positioned_task: PositionedTask, state: DependencyState) {
        let PositionedTask { position, task_index: task } = positioned_task;
        self.states[task] = state;
        match state {
            DependencyState::Satisfied | DependencyState::Queued => {}
            DependencyState::Pending => {
                self.first_pending_position = self.first_pending_position.min(position);
            }
            DependencyState::Blocked(blocker) => {
                self.blocked.push(positioned_task);
                let is_first = self.first_order_blocker.is_none_or(|(first, _)| position < first);
                if blocker.blocks_by_file_order && is_first {
                    self.first_order_blocker = Some((position, blocker));
                }
            }
        }
    }
}
