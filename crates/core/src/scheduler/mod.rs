//! Decides which task starts, on which host, and whether its agent may start. This module uses no
//! clock, file or process.
//!
//! [`Scheduler`] selects the tasks to start, [`select_host`] places them, and [`Budget`] decides
//! whether an agent may start. [`LoopState`] decides when a prompt loop ends.

mod budget;
mod check_batch;
mod failure_streak;
mod forecast;
mod loop_state;
mod overlap;
mod pause;
mod pending_tasks;
mod placement;
mod readiness;
mod repair_queue;
mod selection;
mod speculation;
#[cfg(test)]
mod speculation_tests;
mod task_scheduler;
mod task_state;
#[cfg(test)]
mod tests;

pub use self::budget::{Budget, BudgetDecision};
pub use self::check_batch::{BatchAction, BatchEntry, BatchEvent, BatchResult, BatchScheduler};
pub use self::failure_streak::FailureStreak;
pub use self::forecast::{estimate_speedup, forecast_speedups};
pub use self::loop_state::{IterationResult, LoopLimits, LoopState, LoopStatus};
pub use self::pause::{Pause, PauseReason};
pub use self::placement::{HostCapacity, get_total_capacity, select_host};
pub use self::readiness::{BlockedTask, TaskStart};
pub use self::repair_queue::RepairQueue;
pub use self::speculation::{BaseTask, QueuedCommit};
pub use self::task_scheduler::{Scheduler, SchedulerConfig};
pub use self::task_state::PeerState;
