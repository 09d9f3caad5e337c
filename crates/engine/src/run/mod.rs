//! Runs a plan or a prompt loop. [`run_plan`] is the main loop of a plan, and [`RunContext`] holds
//! what every mode shares.

mod agent_chain;
mod baseline;
mod budget_tracker;
mod config;
mod context;
mod control;
mod driver;
mod plan_run;
mod planning;
mod priming;
mod prompt_loop;
mod proof_queue;
mod pull_request_connection;
mod pull_requests;
mod revert_session;
mod session;
mod task;
mod ticket_sync;

pub use self::baseline::{CheckFailure, list_base_warnings};
pub use self::config::{CheckAt, RunConfig};
pub use self::context::RunContext;
pub use self::control::{ControlState, RunControl};
pub use self::driver::{PublishScope, run_plan};
pub use self::plan_run::PlanRun;
pub use self::planning::{GraphInference, PlannerQuery, StoredGraph};
pub use self::priming::PrimingPermit;
pub use self::prompt_loop::{LoopPrompt, PromptLoop, PromptSource, run_prompt_loop};
pub use self::pull_request_connection::PullRequestConnection;
pub use self::pull_requests::complete_manual_task;
pub(crate) use self::revert_session::{RevertConflict, resolve_revert_conflict};
pub use self::session::SessionResult;
pub use self::task::TaskOptions;
pub use self::ticket_sync::TicketSynchronizer;
