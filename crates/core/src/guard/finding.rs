//! One location at which a change weakens the tests, the check or tickoff's settings.

use std::fmt;

use super::violation_kind::ViolationKind;
use crate::file_change::FileChange;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub path: String,
    pub line: usize,
    pub kind: ViolationKind,
}

impl Finding {
    pub(super) fn new(change: &FileChange, line: usize, kind: ViolationKind) -> Self {
        Self { path: change.path.clone(), line, kind }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{} {}", self.path, self.line, self.kind)
    }
}
