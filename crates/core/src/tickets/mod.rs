//! Tickets in a tracker outside the repository, whose status cannot be part of a commit.
//!
//! The trailers on the branch decide whether a task is done, and the tracker is updated afterwards.
//! tickoff then acknowledges the commit in a comment on the ticket. An open ticket without that
//! comment has yet to be closed, and one with it has been reopened by a person.

pub mod beads;
mod comment;
pub mod github;
mod history;
mod reconciliation;
mod ticket;

pub use self::comment::{Comment, format_code_block};
pub use self::history::{Change, LOG_FORMAT, LandingHistory, REVERT_PREFIX, format_log_record};
pub use self::reconciliation::{Reconciliation, Reply, TicketUpdate, TicketWrite};
pub use self::ticket::Ticket;
