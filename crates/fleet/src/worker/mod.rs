//! The worker's end of a fleet: `tickoff worker`.

mod context;
mod daemon;
mod identity;
mod job;
mod lease_handler;

pub use self::daemon::{WorkerConfig, WorkerDaemon};
