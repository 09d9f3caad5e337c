//! The results of one run of a check, and of a list of checks.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickoff_core::outcome::{Evidence, Rejection};
use tickoff_core::testing::{CheckRun, TestComparison, TestId, TestReport};
use tickoff_util::shell_command::ShellCommand;

/// The result of one run. It is part of the fleet protocol.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum CheckStatus {
    /// The command has run, whether or not it has passed.
    Completed(CheckRun),
    /// The setup has failed on the commit.
    Rejected(Rejection),
    Cancelled,
}

/// The result of a list of checks, which ends at the first one that does not pass.
#[derive(Debug, PartialEq)]
pub enum CheckOutcome {
    Passed(CheckReport),
    Failed(Rejection),
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CheckReport {
    /// The checks in the order in which they ran, without the gates that were dropped.
    pub results: Vec<CheckResult>,
}

/// A check that has passed.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckResult {
    pub check: ShellCommand,
    /// The per-test results. Each failure is tolerated, and a pass on a rerun counts as a pass.
    pub tests: Option<Rc<TestReport>>,
    pub comparison: TestComparison,
    /// The duration of the run that has passed.
    pub duration: Duration,
    /// The longest such duration of this check so far, which usually includes a full build.
    pub longest_duration: Duration,
}

impl CheckReport {
    pub fn merge_comparisons(&self) -> TestComparison {
        let comparisons = self.results.iter().map(|result| &result.comparison);
        comparisons.fold(TestComparison::default(), TestComparison::merge)
    }

    /// Prepares the report of a batch for one of its commits, as any of them may have added a test.
    /// A proof then finds the commit's tests by their names, as it does without a baseline.
    pub fn discard_added_tests(&mut self) {
        for CheckResult { comparison, .. } in &mut self.results {
            comparison.added.clear();
            comparison.has_baseline = false;
        }
    }

    /// Returns what the checks alone show about a change.
    pub fn to_evidence(&self) -> Evidence {
        let format_ids = |ids: &[TestId]| Vec::from_iter(ids.iter().map(TestId::to_string));
        let comparison = self.merge_comparisons();
        let mut evidence = Evidence {
            known_failures: format_ids(&comparison.known_failures),
            flaky: format_ids(&comparison.flaky),
            ..Evidence::from_check(!self.results.is_empty())
        };
        if !comparison.fixed.is_empty() {
            evidence.add_fail_to_pass(format_ids(&comparison.fixed));
        }
        evidence
    }
}
