//! The references that every action of a task needs.

use tickoff_core::lifecycle::TaskProgress;
use tickoff_core::plan::TaskKey;

use super::work_unit::WorkUnit;
use crate::run::plan_run::PlanRun;
use crate::slots::TaskContext;

#[derive(Clone, Copy)]
pub struct TaskScope<'a> {
    pub plan_run: &'a PlanRun,
    pub unit: &'a WorkUnit,
    pub context: &'a TaskContext<'a>,
}

impl<'a> TaskScope<'a> {
    pub fn get_key(self) -> &'a TaskKey {
        &self.unit.get_task().key
    }

    /// Returns the red tasks whose work is part of this task's, and then this task.
    pub fn list_landing_keys(self, progress: &'a TaskProgress) -> Vec<&'a TaskKey> {
        progress.stacked_tasks.iter().map(|task| &task.key).chain([self.get_key()]).collect()
    }
}
