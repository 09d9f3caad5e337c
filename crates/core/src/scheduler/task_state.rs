//! What a runner knows about the tasks of a run: from its own results, and from other runners.

use std::collections::HashSet;

use crate::pending::{PendingGraph, PendingStatus};
use crate::plan::TaskKey;

/// The state of a task in one run. A task that has not been started has no state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SchedulingState {
    Running,
    /// The task is running, and its commit is in this runner's merge queue.
    Queued,
    /// The task has been ticked. If the user unticks it, it starts again.
    Landed,
    /// The task is finished, but uncommitted files in the user's checkout prevent its landing.
    WaitingForCheckout {
        /// The number of tasks that had ended when it entered this state.
        ended_count: usize,
    },
    /// The task is finished, with a test that is expected to fail until a later task is done.
    Red {
        /// The number of tasks that had landed when it entered this state.
        landed_count: usize,
    },
    /// The task does not start again in this run, unless the user retries it.
    Exhausted,
    /// The user has skipped the task. Only tasks that declare a dependency on it wait for it.
    Skipped,
    /// The task has pending work, or has landed and needs a follow-up commit.
    Pending(PendingStatus),
}

impl SchedulingState {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running | Self::Queued)
    }
}

/// The tasks whose state is determined outside this runner: by other runners, or by the user.
#[derive(Clone, Debug, Default)]
pub struct PeerState {
    pub has_live_runners: bool,
    pub running: HashSet<TaskKey>,
    /// The tasks that have failed in another runner.
    pub failed: HashSet<TaskKey>,
    pub red: HashSet<TaskKey>,
    /// The tasks that the user has skipped.
    pub skipped: HashSet<TaskKey>,
    pub pending: PendingGraph,
}

impl PeerState {
    /// Returns the state of the task `key`, given its `local_state` in this runner.
    pub(super) fn merge_state(
        &self,
        key: &TaskKey,
        local_state: Option<SchedulingState>,
    ) -> Option<SchedulingState> {
        let state = match local_state {
            _ if self.running.contains(key) => Some(SchedulingState::Running),
            Some(SchedulingState::Running) => Some(SchedulingState::Running),
            _ if self.skipped.contains(key) => Some(SchedulingState::Skipped),
            _ if self.failed.contains(key) => Some(SchedulingState::Exhausted),
            // Only the runner that holds a red task retries it.
            None if self.red.contains(key) => {
                Some(SchedulingState::Red { landed_count: usize::MAX })
            }
            _ => local_state,
        };
        match (state, self.pending.get_status(key)) {
            (Some(SchedulingState::Running | SchedulingState::Skipped), _) | (_, None) => state,
            // A failure of the landing or of the rework counts like any other.
            (
                Some(
                    SchedulingState::Exhausted
                    | SchedulingState::WaitingForCheckout { .. }
                    | SchedulingState::Red { .. },
                ),
                Some(PendingStatus::ReadyToLand | PendingStatus::ReadyForRework),
            ) => state,
            (_, Some(status)) => Some(SchedulingState::Pending(status)),
        }
    }
}
