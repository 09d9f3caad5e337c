//! The result of one run of a check command.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickoff_util::command_output::CommandOutput;

use super::report::{TestId, TestReport, TestStatus};

/// One run of a check command. This type is part of the fleet protocol.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct CheckRun {
    pub exit: CheckExit,
    /// The command's output, which is empty if the run [is clean](Self::is_clean).
    pub output: CommandOutput,
    /// `None` if the command has started no known test runner.
    pub tests: Option<TestReport>,
    /// Whether another check or speculative work ran on the same machine at the same time.
    pub has_overlapped: bool,
    pub duration: Duration,
    /// The lock files that the command had to rewrite, although the commit changes a manifest.
    pub outdated_lock_files: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum CheckExit {
    /// The exit code, or 128 plus the signal number.
    Code(i32),
    TimedOut,
    /// A result file is malformed or too large. [`TestReport::errors`] has the cause.
    UnreadableReport,
}

impl CheckExit {
    pub const SUCCESS: Self = Self::Code(0);
}

impl Default for CheckExit {
    fn default() -> Self {
        Self::SUCCESS
    }
}

impl CheckRun {
    /// Returns whether the run passes without a comparison with any baseline.
    pub fn is_clean(&self) -> bool {
        self.exit == CheckExit::SUCCESS && self.errors().is_empty() && !self.has_failures()
    }

    pub fn errors(&self) -> &[String] {
        self.tests.as_ref().map_or(&[], |tests| &tests.errors)
    }

    pub fn has_failures(&self) -> bool {
        self.iter_failures().next().is_some()
    }

    pub fn iter_failures(&self) -> impl Iterator<Item = &TestId> {
        let cases = self.tests.iter().flat_map(|tests| tests.iter_with_status(TestStatus::Failed));
        cases.map(|case| &case.id)
    }

    pub fn list_failures(&self) -> Vec<TestId> {
        self.iter_failures().cloned().collect()
    }

    pub fn get_status(&self, id: &TestId) -> Option<TestStatus> {
        Some(self.tests.as_ref()?.find_case(id)?.status)
    }

    /// Returns whether the run is complete, and failing tests account for its exit code.
    pub fn is_explained_by_failures(&self) -> bool {
        // A shell uses the higher codes for a missing command and for signals.
        const MAX_RUNNER_EXIT_CODE: i32 = 125;
        matches!(self.exit, CheckExit::Code(1..=MAX_RUNNER_EXIT_CODE))
            && self.tests.as_ref().is_some_and(|tests| tests.explains_exit_code)
            && self.errors().is_empty()
            && self.has_failures()
    }

    /// Returns whether a second run may have another result. A timeout is repeated only if an overlap
    /// may have caused it.
    pub fn is_retryable(&self) -> bool {
        self.exit != CheckExit::TimedOut || self.has_overlapped
    }

    /// Records that the sorted `ids` have passed in another run on the same files.
    pub fn mark_passed(&mut self, ids: &[TestId]) {
        let cases = self.tests.iter_mut().flat_map(|tests| &mut tests.cases);
        for case in cases.filter(|case| ids.binary_search(&case.id).is_ok()) {
            case.status = TestStatus::Passed;
        }
    }
}
