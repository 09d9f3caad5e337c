//! The review of what a change does to the existing tests and to the check: the measured findings,
//! the request that a reviewer gets, and the verdicts that are stored with the task's work.

mod finding;
mod patch;
mod request;
mod results;
mod verdict;

pub use self::finding::TestFinding;
pub use self::patch::{format_file_diff, shorten_patch};
pub use self::request::{TaskDescription, TestChanges, TestReviewRequest};
pub use self::results::{OldCheckFailure, list_hidden_failures, list_lost_tests};
pub use self::verdict::{TestVerdict, TestVerdicts};
