//! The decisions of `--pr-per-task`: which step brings a task's pull request into agreement with its
//! pending work, and which feedback goes back to its agent.

mod description;
mod feedback;
mod proposal;
mod question;
mod reconciliation;
mod record;
#[cfg(test)]
mod tests;
mod ticks;

pub use self::description::{
    Description, describe_question_request, describe_tick_request, format_failure_notice,
    format_withdrawal,
};
pub use self::feedback::{Revision, RevisionCause, format_outside_conflict};
pub use self::proposal::{Base, Proposal};
pub use self::question::QuestionAction;
pub use self::reconciliation::{Action, Reconciliation};
pub use self::record::{Conflict, Message, Publication, PullRequestRecord};
pub use self::ticks::{TickAction, TickRecord};
