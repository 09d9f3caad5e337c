//! `--push` and `--pr`: publishes the branch when a run ends, and with `--wait` as work lands.

mod publisher;
mod pull_request;

pub(crate) use self::publisher::find_push_remote;
pub use self::publisher::{PublishMode, Publisher};
