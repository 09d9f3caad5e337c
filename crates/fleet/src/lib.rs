//! Runs one plan on many machines. This is the only crate that uses NATS. `docs/fleet.md` explains
//! the design.
//!
//! The [`Coordinator`] decides which worker gets a task, when the worker has lost it, and what
//! lands. A [`WorkerDaemon`] runs one attempt or check at a time for each task that it holds.
//! Requests and responses are sent through NATS JetStream, and code through the git remote.

mod coordinator;
mod monitor;
mod protocol;
mod registry;
mod transport;
mod worker;

pub use self::coordinator::Coordinator;
pub use self::protocol::JobConfig;
pub use self::transport::NatsConfig;
pub use self::worker::{WorkerConfig, WorkerDaemon};
