//! Where a task's agents and checks run: on this machine or on a fleet's worker.
//!
//! `interface.rs` defines the traits. [`ExecutorPool`] limits the agents on each host, and a task's
//! [`ExecutorHandle`] acquires a permit from it and opens an executor on that host. The remote
//! implementation is in the `tickoff-fleet` crate.

mod directory;
mod fleet;
mod handle;
mod host;
mod interface;
mod local;
mod merge_conflict;
mod pool;
mod reader;

pub use self::directory::{DirectoryExecutor, open_message_queue};
pub use self::fleet::WorkerFleet;
pub use self::handle::{ExecutorHandle, ExecutorResources};
pub use self::host::{Host, WorkerInfo};
pub use self::interface::{
    AgentExecutor, AttemptEvent, AttemptEventHandler, CheckExecution, CollectedWork, Executor,
    UncommittedWork,
};
pub use self::local::{LocalExecutor, LocalResources};
pub use self::merge_conflict::MergeConflict;
pub use self::pool::{ExecutorPool, HostRequirements};
pub use self::reader::ProjectReader;
