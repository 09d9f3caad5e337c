//! A task that the scheduler has selected, with the version of the plan that it was selected from.

use std::collections::HashSet;
use std::rc::Rc;

use tickoff_core::lifecycle::{TaskProgress, TaskSpec};
use tickoff_core::pending::FollowUpRequest;
use tickoff_core::plan::{Graph, Plan, StatusUpdate, Task, TaskKey};
use tickoff_core::scheduler::TaskStart;

use super::speculative_base::SpeculativeBase;

pub struct WorkUnit {
    pub(super) plan: Rc<Plan>,
    pub(super) start: TaskStart,
    pub(super) base: SpeculativeBase,
    /// The position among the tasks that this run has started, from 1. It names the log files.
    pub(super) number: usize,
    /// The indices of earlier open tasks, which only the inferred graph lets this task precede.
    pub(super) open_predecessors: Vec<usize>,
}

impl WorkUnit {
    pub fn new(
        plan: &Rc<Plan>,
        graph: &Graph,
        start: TaskStart,
        base: SpeculativeBase,
        number: usize,
    ) -> Self {
        let pending_tasks: HashSet<_> = start.pending_base.iter_tasks().collect();
        let is_missing = |index: &usize| {
            let task = &plan.tasks[*index];
            // Work that has passed its checks once has not started too early.
            start.pending_status.is_none()
                && !task.is_done
                && !pending_tasks.contains(&task.key)
                && !start.stacked_tasks.contains(index)
                && !base.iter_status_updates().any(|update| update.task == task.key)
        };
        let open_predecessors = graph
            .iter_bypassed_predecessors(&graph.sequence[start.position])
            .filter(is_missing)
            .collect();
        Self { plan: plan.clone(), start, base, number, open_predecessors }
    }

    /// Returns a parent of the task that has ended without landing.
    pub(super) fn find_abandoned_parent(&self) -> Option<&Task> {
        let abandoned_tasks = self.base.list_abandoned_tasks();
        let mut parents = self.start.queued_parents.iter().map(|&index| &self.plan.tasks[index]);
        parents.find(|parent| abandoned_tasks.contains(&parent.key))
    }

    /// Returns the ticks and notes of the unlanded tasks in the commit that the task starts from.
    pub(super) fn iter_base_updates(&self) -> impl Iterator<Item = &StatusUpdate> {
        let pending_work = self.start.pending_base.ancestors.iter();
        self.base.iter_status_updates().chain(pending_work.flat_map(|work| &work.status_updates))
    }

    /// Returns whether all `open_predecessors` are done in `current_plan`.
    pub(super) fn are_predecessors_done(&self, current_plan: &Plan) -> bool {
        self.open_predecessors.iter().all(|&index| {
            current_plan.get_task(&self.plan.tasks[index].key).is_some_and(|task| task.is_done)
        })
    }

    pub fn get_task(&self) -> &Task {
        &self.plan.tasks[self.start.task_index]
    }

    /// Returns the task as `current_plan` has it, or as it was selected if it has been deleted.
    pub(super) fn find_current_task<'a>(&'a self, current_plan: &'a Plan) -> (&'a Plan, &'a Task) {
        match current_plan.get_task(&self.get_task().key) {
            Some(task) => (current_plan, task),
            None => (&self.plan, self.get_task()),
        }
    }

    pub(super) fn build_spec(
        &self,
        progress: &TaskProgress,
        is_in_place: bool,
        follow_up: Option<FollowUpRequest>,
    ) -> TaskSpec {
        let task = self.get_task();
        let get_key = |&index: &usize| self.plan.tasks[index].key.clone();
        let is_done = |key: &&TaskKey| self.plan.get_task(key).is_some_and(|task| task.is_done);
        let saved_base_tasks = progress.base_tasks.iter().map(|task| &task.key);
        TaskSpec {
            id: task.id.clone(),
            title: task.title.clone(),
            content_hash: self.plan.compute_content_hash(task),
            red_tasks: self.start.stacked_tasks.iter().map(get_key).collect(),
            base_tasks: self.start.list_base_tasks(&self.plan),
            landed_tasks: saved_base_tasks.filter(is_done).cloned().collect(),
            is_early: !self.open_predecessors.is_empty(),
            is_in_place,
            has_pending_base: !self.start.pending_base.parents.is_empty(),
            follow_up,
        }
    }
}
