//! Requests to GitHub through its CLI, `gh`. [`tickoff_core::github`] interprets the responses.

mod api;
mod permissions;
mod pull_requests;

pub use self::api::{GitHubApi, encode_component};
pub use self::permissions::PermissionCache;
pub use self::pull_requests::{PullRequestClient, list_pull_requests};
