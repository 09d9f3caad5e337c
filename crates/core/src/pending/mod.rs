//! Pending work has met every requirement for landing except the user's approval.
//!
//! [`PendingState`] is what a plan's runners and the user's commands share about it. A
//! [`PendingGraph`] derives from it which work has to land, to be revised or to be rebased.

mod graph;
mod record;
#[cfg(test)]
mod tests;

pub use self::graph::{PendingBase, PendingGraph, PendingInputs, PendingStatus};
pub use self::record::{CheckedState, FollowUpRequest, PendingParent, PendingState, PendingWork};
