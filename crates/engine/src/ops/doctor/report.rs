//! Forwards the findings of `tickoff doctor`, and records whether any is an error.

use std::cell::Cell;

use anyhow::Result;

use crate::ops::finding::{Finding, FindingSink, Severity};

pub struct DoctorReport {
    pub(super) sink: FindingSink,
    has_error: Cell<bool>,
}

impl DoctorReport {
    pub fn new(sink: FindingSink) -> Self {
        Self { sink, has_error: Cell::new(false) }
    }

    pub fn add_finding(&self, finding: Finding) {
        if finding.severity == Severity::Error {
            self.has_error.set(true);
        }
        (self.sink)(&finding);
    }

    pub(super) fn add_result(&self, category: &'static str, result: Result<String>) {
        self.add_finding(match result {
            Ok(message) => Finding::ok(category, message),
            Err(error) => Finding::error(category, &error),
        });
    }

    pub(super) fn add_missing_check(&self) {
        let message = tickoff_util::diagnostic::format_with_hint(
            "none, so work would land untested",
            "set one with --check, or in tickoff.toml",
        );
        self.add_finding(Finding::warning("check", message));
    }

    /// Returns whether a run would fail.
    pub fn has_error(&self) -> bool {
        self.has_error.get()
    }
}
