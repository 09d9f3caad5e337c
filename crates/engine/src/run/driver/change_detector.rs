//! Detects the changes of the plan and of other runners that send no notification.

use std::time::{Duration, SystemTime};

use tickoff_sys::git::{Oid, read_loose_ref};

use crate::run::plan_run::PlanRun;
use crate::source::TIMESTAMP_RESOLUTION;

/// Returns how often a [`ChangeDetector`] is polled. A run with `--wait` must react within a second.
pub fn get_poll_interval(plan_run: &PlanRun) -> Duration {
    Duration::from_millis(if plan_run.run.config.waits_for_work { 250 } else { 1000 })
}

/// The state of the files before a scheduling pass.
pub struct ChangeDetector {
    plan_time: Option<SystemTime>,
    /// Whether the plan was so recent that another write could have the same time.
    is_plan_time_ambiguous: bool,
    /// The plan of a branch that is not checked out changes with the branch.
    branch_tip: Option<Oid>,
    registry_time: Option<SystemTime>,
}

impl ChangeDetector {
    pub fn new(plan_run: &PlanRun) -> Self {
        let plan_time = plan_run.source.get_modified_time();
        let plan_age = plan_time.and_then(|time| time.elapsed().ok());
        Self {
            plan_time,
            is_plan_time_ambiguous: plan_age.is_some_and(|age| age < TIMESTAMP_RESOLUTION),
            branch_tip: read_branch_tip(plan_run),
            registry_time: plan_run.run.registry.read_modification_time(),
        }
    }

    pub fn has_plan_changed(&self, plan_run: &PlanRun) -> bool {
        plan_run.source.get_modified_time() != self.plan_time
    }

    /// Returns whether the plan may have changed without a new modification time. Only an idle run
    /// needs to know, because the end of a task causes another pass.
    pub fn may_plan_have_changed(&self, plan_run: &PlanRun) -> bool {
        self.is_plan_time_ambiguous || read_branch_tip(plan_run) != self.branch_tip
    }

    pub fn has_registry_changed(&self, plan_run: &PlanRun) -> bool {
        plan_run.run.registry.read_modification_time() != self.registry_time
    }
}

fn read_branch_tip(plan_run: &PlanRun) -> Option<Oid> {
    let repo = &plan_run.workspace.as_git()?.target().repo;
    read_loose_ref(&repo.common_dir.join(&repo.branch_ref))
}
