//! What the clients of outside services share: running a CLI, and retrying during an outage.

mod backoff;
mod command;

pub use self::backoff::{Outage, compute_retry_delay, retry_briefly};
pub use self::command::{capture_output, capture_to_file, format_error};
