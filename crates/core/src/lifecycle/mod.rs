//! Makes every decision about a task, from its start to its result.
//!
//! [`TaskStateMachine`] takes a [`TaskEvent`] and returns the [`TaskStep`] to perform next. It
//! contains a [`SessionStateMachine`], which sequences the budget checks, attempts and retries of
//! an agent, and which read-only queries and `tickoff loop` use on its own. Neither performs any
//! action, so both are tested without a process, a file or a clock.

mod agent_selector;
mod cooldown;
mod fork_estimate;
mod priming;
mod progress;
mod retry_policy;
mod session;
mod stored_session;
mod task;
mod termination;
#[cfg(test)]
pub(crate) mod test_support;

pub use self::agent_selector::{AgentCandidate, AgentSelector};
pub use self::cooldown::Cooldown;
pub use self::fork_estimate::ForkEstimate;
pub use self::priming::{FileDrift, PrimingPolicy, get_max_primed_tokens};
pub use self::progress::{StackedTask, TaskProgress};
pub use self::retry_policy::{Continuation, MAX_HOST_CHANGES, RetryDecision, RetryLimits};
pub use self::session::{
    AttemptOutcome, AttemptReport, AttemptSpec, BudgetStatus, ContinuationKind, PendingPrompt,
    ReservationSpec, ResumedSession, SessionEffect, SessionEvent, SessionPhase,
    SessionStateMachine, SessionStep,
};
pub use self::stored_session::{SessionReuse, SessionTarget, StoredSession};
pub use self::task::{
    AttemptInputs, BaseResolution, CancelScope, DependencyResult, HostAvailability,
    RequestingAgent, ReviewKind, ReviewResult, TaskAction, TaskEffect, TaskEvent, TaskSpec,
    TaskStateMachine, TaskStep, WorkInspection, resolve_cancellation,
};
pub use self::termination::Termination;
