//! The scheduler's decisions about work that the user reviews: which pending work starts again, and
//! what a run for requested tasks may start.

use super::Scheduler;
use crate::pending::PendingStatus;
use crate::plan::{Exclusion, Graph, Plan, Task, TaskKey};
use crate::scheduler::pending_tasks::list_pending_starts;
use crate::scheduler::readiness::TaskStart;
use crate::scheduler::task_state::{PeerState, SchedulingState};

impl Scheduler {
    /// Limits the run to `keys`, and to the tasks that the user requests later.
    pub fn restrict_to_tasks(&mut self, keys: &[TaskKey]) {
        self.requested_tasks = Some(keys.iter().cloned().collect());
    }

    /// Adds the pending work that is related to the requested tasks. This has to happen in each pass,
    /// because a relation ends when the parent lands.
    pub fn extend_requested_tasks(&mut self, peers: &PeerState) {
        if let Some(keys) = &mut self.requested_tasks {
            *keys = peers.pending.list_related_tasks(keys);
        }
    }

    pub fn is_restricted(&self) -> bool {
        self.requested_tasks.is_some()
    }

    pub(super) fn is_requested(&self, key: &TaskKey) -> bool {
        self.requested_tasks.as_ref().is_none_or(|keys| keys.contains(key))
    }

    /// Returns the approved tasks to land now. They need no agent, so they do not wait for a free job.
    pub fn select_approved_tasks(&self, graph: &Graph, peers: &PeerState) -> Vec<TaskStart> {
        let status = PendingStatus::ReadyToLand;
        let landing_count = self.restarted_tasks.values().filter(|other| **other == status).count();
        let max_count = self.config.job_count.max(1).saturating_sub(landing_count);
        self.select_pending_tasks(graph, peers, status, max_count)
    }

    /// Returns whether this run may still start the rework of a task.
    pub fn has_unstarted_rework(&self, peers: &PeerState) -> bool {
        let status = PendingStatus::ReadyForRework;
        peers.pending.iter_tasks(status).any(|(key, _)| self.can_restart(key, status, peers))
    }

    pub(super) fn select_pending_tasks(
        &self,
        graph: &Graph,
        peers: &PeerState,
        status: PendingStatus,
        max_count: usize,
    ) -> Vec<TaskStart> {
        let can_start = |key: &TaskKey| self.can_restart(key, status, peers);
        list_pending_starts(&peers.pending, graph, status, can_start, max_count)
    }

    fn can_restart(&self, key: &TaskKey, status: PendingStatus, peers: &PeerState) -> bool {
        let state = peers.merge_state(key, self.states.get(key).copied());
        state == Some(SchedulingState::Pending(status)) && self.is_requested(key)
    }

    /// Returns whether the run has done all that it can or may do before the user approves work.
    pub fn has_exhausted_work(&self, plan: &Plan, peers: &PeerState) -> bool {
        let is_expected_state = |task: &Task| match self.get_state(task, peers) {
            _ if !self.is_requested(&task.key) => true,
            Some(SchedulingState::Pending(PendingStatus::UpToDate)) => true,
            _ if task.is_done => peers.pending.get_status(&task.key).is_none(),
            None => {
                task.is_manual
                    || task.exclusion == Some(Exclusion::Parent)
                    || self.has_reached_max_tasks()
            }
            Some(_) => false,
        };
        !self.is_halted() && plan.tasks.iter().all(is_expected_state)
    }
}
