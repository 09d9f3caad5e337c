//! The budget, attempt and retry cycle that tasks, read-only queries and loops share.

mod machine;
mod messages;
#[cfg(test)]
mod tests;

pub use self::machine::SessionStateMachine;
pub use self::messages::{
    AttemptOutcome, AttemptReport, AttemptSpec, BudgetStatus, ContinuationKind, PendingPrompt,
    ReservationSpec, ResumedSession, SessionEffect, SessionEvent, SessionPhase, SessionStep,
};
