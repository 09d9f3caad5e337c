//! What one run has learned about its checks.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tickoff_core::testing::TestId;
use tickoff_util::shell_command::ShellCommand;

#[derive(Default)]
pub struct CheckHistory {
    records: HashMap<ShellCommand, CheckRecord>,
    /// Whether checks have interfered with each other, and therefore run one at a time.
    pub is_concurrency_disabled: bool,
}

#[derive(Default)]
pub struct CheckRecord {
    /// The tests that fail on the branch, as far as this runner knows. No verdict depends on them.
    pub known_failures: Vec<TestId>,
    /// The tests that have both passed and failed without any task's change.
    pub flaky_tests: BTreeSet<TestId>,
    pub gate_state: GateState,
    /// Whether the base passes only without the environment that records per-test results.
    pub disables_instrumentation: bool,
    /// See [`super::CheckResult::longest_duration`].
    pub longest_duration: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum GateState {
    #[default]
    Untested,
    Passed,
    Dropped,
}

impl CheckHistory {
    pub fn get_record(&mut self, check: &ShellCommand) -> &mut CheckRecord {
        self.records.entry(check.clone()).or_default()
    }
}
