//! The state machine of one task.

mod action;
mod cancellation;
mod evaluation;
mod event;
mod machine;
mod response_policy;
mod review;
mod spec;
mod speculation;
mod state;
#[cfg(test)]
mod tests;

pub use self::action::{RequestingAgent, ReviewKind, TaskAction, TaskEffect, TaskStep};
pub use self::cancellation::{CancelScope, resolve_cancellation};
pub use self::event::{
    AttemptInputs, BaseResolution, DependencyResult, HostAvailability, ReviewResult, TaskEvent,
    WorkInspection,
};
pub use self::machine::TaskStateMachine;
pub use self::spec::TaskSpec;
