//! The decisions of `tickoff audit`: which of an agent's findings are valid, and which are new tasks.

mod finding;
mod response;
mod tasks;

pub use self::finding::{Citation, Finding, FindingKind};
pub use self::response::parse_audit_response;
pub use self::tasks::select_new_tasks;
