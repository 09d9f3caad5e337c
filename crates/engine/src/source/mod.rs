//! Loads a plan from where the user keeps it, and writes status updates back.
//!
//! To add a file format, implement [`tickoff_core::plan::PlanFormat`]. To add a tracker that keeps
//! its own data, implement `TicketClient` in `tickets`. [`open_source`] selects a format, and
//! [`TicketLocation`] a tracker.

mod discovery;
mod file_layout;
mod file_source;
mod file_store;
mod open;
mod task_source;
mod tickets;

pub use self::discovery::{DiscoveredPlan, PlanContent, discover_plans};
pub use self::file_layout::read_plan_modification_time;
pub use self::file_store::TIMESTAMP_RESOLUTION;
pub use self::open::{open_missing_source, open_source};
pub use self::task_source::{
    OutsideTracker, TaskSource, VersionedSource, generate_change_id, is_plan_file,
};
pub use self::tickets::{TicketLocation, TicketProject};
