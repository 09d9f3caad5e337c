//! Runs agents as core's `SessionStateMachine` directs, for tasks, queries and loops.

mod agent_session;
mod client;
mod event_recorder;
mod file_snapshot;
mod query;
mod summary;

pub use self::agent_session::AgentSession;
pub use self::client::{PromptSpec, SessionClient, SessionResult};
pub use self::query::ReadOnlyQuery;
