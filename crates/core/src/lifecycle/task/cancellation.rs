//! Decides how a cancellation affects a task's result.

use crate::lifecycle::termination::Termination;
use crate::outcome::{IncompleteReason, TaskResult};

/// What had been cancelled when a task ended.
#[derive(Clone, Debug)]
pub enum CancelScope {
    None,
    /// Only this task, by `tickoff skip`.
    Task,
    /// This task, because its parent with this id has ended without landing.
    Dependant {
        parent_id: String,
    },
    Run,
}

/// Returns the final result of a task. This is not an event of the state machine, because it also
/// applies to a task that fails before its work can be opened.
pub fn resolve_cancellation(result: TaskResult, scope: CancelScope) -> TaskResult {
    match (result, scope) {
        (result @ TaskResult::Open { cause: IncompleteReason::Pending, .. }, _) => result,
        (TaskResult::Open { .. }, CancelScope::Task) => {
            TaskResult::Open { cause: IncompleteReason::Skipped, reason: String::new() }
        }
        (TaskResult::Open { .. }, CancelScope::Dependant { parent_id }) => {
            Termination::parent_abandoned(&parent_id).into()
        }
        (result, _) => result,
    }
}
