//! The task source for trackers that keep their own data. `source` and `synchronization`
//! implement the protocol that [`tickoff_core::tickets`] describes, and each tracker implements
//! `TicketClient`.

mod beads;
mod client;
mod github;
mod github_branches;
mod history;
mod open;
mod source;
mod synchronization;

pub use self::open::{BEADS_DIRECTORY, TicketLocation, TicketProject};
