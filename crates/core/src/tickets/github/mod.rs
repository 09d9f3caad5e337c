//! GitHub's issues. The engine makes the requests.

mod conversion;
mod issue;
mod trust;

pub use self::conversion::IssueSelection;
pub use self::issue::{Comments, Issue, format_comments_query, format_issues_query};
