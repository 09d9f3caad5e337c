//! What tickoff has measured about a landed task.

use serde::{Deserialize, Serialize};
use tickoff_util::text::{format_count, truncate_line};

/// The same tests can fail for every task of a plan, so a task's record names only this many.
const MAX_RECORDED_KNOWN_FAILURES: usize = 20;
const MAX_SHOWN_NAMES: usize = 3;
const MAX_SHOWN_NAME_CHARS: usize = 100;

/// Tests are named as [`TestId`](crate::testing::TestId) displays them. Where the check has no
/// per-test results, a file's path stands for its tests.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Evidence {
    pub status: EvidenceStatus,
    /// The tests that fail without the change and pass with it.
    pub fail_to_pass: Vec<String>,
    /// The existing tests, scripts and settings whose change a reviewer has approved.
    pub changed_tests: Vec<String>,
    /// The tests that fail both without the change and with it.
    pub known_failures: Vec<String>,
    /// The number of further such tests, which [`Self::truncate_known_failures`] has removed.
    #[serde(rename = "omitted_known_failures")]
    pub omitted_known_failure_count: usize,
    /// The tests that failed in the task's check, and are also unstable without the change.
    pub flaky: Vec<String>,
    /// The later commit on which the project's checks have run instead of this task's own commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_commit: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceStatus {
    /// The task has not landed, or a person or an older version of tickoff has ticked it.
    #[default]
    Unknown,
    /// No check ran.
    Unchecked,
    /// The check passed, but no test fails without the change.
    Unproved,
    /// The check passed, and the change's tests have not been run on the old code.
    Unmeasured,
    /// The check passed, and `fail_to_pass` is not empty.
    Proved,
}

impl Evidence {
    /// Returns the evidence of landed work about which only `is_checked` is known.
    pub const fn from_check(is_checked: bool) -> Self {
        Self {
            status: if is_checked { EvidenceStatus::Unproved } else { EvidenceStatus::Unchecked },
            fail_to_pass: Vec::new(),
            changed_tests: Vec::new(),
            known_failures: Vec::new(),
            omitted_known_failure_count: 0,
            flaky: Vec::new(),
            checked_commit: None,
        }
    }

    pub fn is_unchecked(&self) -> bool {
        self.status == EvidenceStatus::Unchecked
    }

    /// Adds the result of running the change's tests on the old code, and updates `status`.
    pub fn add_fail_to_pass(&mut self, tests: impl IntoIterator<Item = String>) {
        self.fail_to_pass.extend(tests);
        self.fail_to_pass.sort_unstable();
        self.fail_to_pass.dedup();
        self.status = if self.fail_to_pass.is_empty() {
            EvidenceStatus::Unproved
        } else {
            EvidenceStatus::Proved
        };
    }

    /// Replaces all known failures after the first `MAX_RECORDED_KNOWN_FAILURES` with their number.
    pub fn truncate_known_failures(&mut self) {
        let omitted_count = self.known_failures.len().saturating_sub(MAX_RECORDED_KNOWN_FAILURES);
        self.omitted_known_failure_count += omitted_count;
        self.known_failures.truncate(MAX_RECORDED_KNOWN_FAILURES);
        self.known_failures.shrink_to_fit();
    }

    /// Returns one printable line such as "proved by test_sum; 2 known failures", or `None` if the
    /// status is unknown.
    pub fn format_line(&self) -> Option<String> {
        let mut parts = vec![match self.status {
            EvidenceStatus::Unknown => return None,
            EvidenceStatus::Unchecked => "unchecked: no check ran".to_owned(),
            EvidenceStatus::Unproved => "unproved: no test fails without the change".to_owned(),
            EvidenceStatus::Unmeasured => "unproved: no test has run on the old code".to_owned(),
            EvidenceStatus::Proved => format!("proved by {}", format_names(&self.fail_to_pass)),
        }];
        parts.extend(self.list_exceptions());
        Some(parts.join("; "))
    }

    /// Returns [`Self::format_line`] if it says more than the label of `status`. Lists of tasks omit
    /// the other lines, which would all be equal.
    pub fn format_notable_line(&self) -> Option<String> {
        let is_notable = !self.fail_to_pass.is_empty() || !self.list_exceptions().is_empty();
        self.format_line().filter(|_| is_notable)
    }

    /// Describes what the landing has tolerated: changed tests, flaky tests, known failures, and a
    /// check of another commit.
    pub fn list_exceptions(&self) -> Vec<String> {
        let mut parts = Vec::new();
        if !self.changed_tests.is_empty() {
            parts.push(format!("approved changes to {}", format_names(&self.changed_tests)));
        }
        if !self.flaky.is_empty() {
            parts.push(format!("flaky: {}", format_names(&self.flaky)));
        }
        match self.known_failures.len().saturating_add(self.omitted_known_failure_count) {
            0 => {}
            count => parts.push(format_count(count, "known failure")),
        }
        if let Some(commit) = &self.checked_commit {
            parts.push(format!("checked in a batch, at {commit:.7}"));
        }
        parts
    }
}

impl EvidenceStatus {
    /// Returns the word with which views mark a task.
    pub fn get_label(self) -> Option<&'static str> {
        match self {
            Self::Unknown => None,
            Self::Unchecked => Some("unchecked"),
            Self::Unproved | Self::Unmeasured => Some("unproved"),
            Self::Proved => Some("proved"),
        }
    }
}

fn format_names(names: &[String]) -> String {
    let shown = names.iter().take(MAX_SHOWN_NAMES);
    let shown: Vec<_> = shown.map(|name| truncate_line(name, MAX_SHOWN_NAME_CHARS)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        omitted_count => format!("{} and {omitted_count} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_names(count: usize) -> Vec<String> {
        (1..=count).map(|number| format!("test_{number}")).collect()
    }

    #[test]
    fn line_states_the_status_and_each_exception() {
        let mut evidence = Evidence {
            changed_tests: vec!["ci.sh".into()],
            known_failures: build_names(2),
            checked_commit: Some("0123456789abcdef".into()),
            flaky: vec!["test_\x1b[2Jclock\nskew".into()],
            ..Evidence::from_check(true)
        };
        evidence.add_fail_to_pass(build_names(5));
        assert_eq!(
            evidence.format_line().unwrap(),
            "proved by test_1, test_2, test_3 and 2 more; approved changes to ci.sh; \
             flaky: test_clock skew; 2 known failures; checked in a batch, at 0123456"
        );
        assert_eq!(Evidence::from_check(false).format_line().unwrap(), "unchecked: no check ran");
        assert_eq!(Evidence::default().format_line(), None);
    }

    #[test]
    fn empty_measurement_keeps_the_tests_that_are_already_proof() {
        let mut evidence = Evidence { status: EvidenceStatus::Unmeasured, ..Evidence::default() };
        evidence.add_fail_to_pass([]);
        assert_eq!(evidence.status, EvidenceStatus::Unproved);
        for count in [1, 2, 0] {
            evidence.add_fail_to_pass(build_names(count));
        }
        assert_eq!(evidence.status, EvidenceStatus::Proved);
        assert_eq!(evidence.fail_to_pass, build_names(2));
    }

    #[test]
    fn truncation_keeps_the_number_of_known_failures() {
        let mut evidence = Evidence { known_failures: build_names(1000), ..Evidence::default() };
        evidence.truncate_known_failures();
        assert_eq!(evidence.known_failures, build_names(MAX_RECORDED_KNOWN_FAILURES));
        assert_eq!(evidence.list_exceptions(), ["1000 known failures"]);
    }
}
