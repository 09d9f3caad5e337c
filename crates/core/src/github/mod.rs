//! GitHub's API responses and pull requests. The engine makes the requests.

mod branch_report;
mod checks;
mod closing_keywords;
mod discussion;
pub(crate) mod graphql;
mod job_log;
mod marker;
mod pull_request;
mod repository;
mod response;
mod rest;
pub(crate) mod trust;

pub use self::branch_report::BranchReport;
pub use self::checks::{Check, CheckState};
pub use self::closing_keywords::neutralize_closing_keywords;
pub use self::discussion::{CodeLocation, Discussion, DiscussionVersion, Feedback, FeedbackKind};
pub use self::job_log::JobLog;
pub use self::marker::{append_marker, find_marker};
pub use self::pull_request::{
    PullRequest, PullRequestNode, PullRequestState, format_pull_requests_query,
};
pub use self::repository::{Repository, RepositoryName};
pub use self::response::{RateLimit, Response};
pub use self::rest::{
    ListedPullRequest, NewPullRequest, PullRequestSummary, PullRequestUpdate, format_comment,
};
