//! The error for test results that cannot be read.

use std::fmt::{self, Display};
use std::path::PathBuf;

/// A result file is missing, malformed or too large. The check does not count as passed.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct ReportError {
    pub path: PathBuf,
    pub cause: String,
}

impl ReportError {
    pub fn new(path: impl Into<PathBuf>, cause: impl Display) -> Self {
        Self { path: path.into(), cause: cause.to_string() }
    }
}

impl Display for ReportError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot read the test results in {}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for ReportError {}
