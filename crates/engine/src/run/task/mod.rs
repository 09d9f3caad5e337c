//! Runs one task, by performing the actions of core's `TaskStateMachine`.

mod entry_point;
mod fork;
mod landing;
mod options;
mod pending;
mod prompts;
mod review;
mod runner;
mod scope;
mod speculative_base;
mod stored_session;
mod user_messages;
mod work_unit;

pub use self::entry_point::{TaskCompletion, run_task};
pub use self::options::TaskOptions;
pub use self::prompts::format_system_prompt;
pub use self::speculative_base::SpeculativeBase;
pub use self::work_unit::WorkUnit;
