//! Derives findings from test results. Each `comparison` is that of the change's own commit.

use tickoff_util::command_output::CommandOutput;

use super::finding::TestFinding;
use crate::testing::{TestComparison, TestFailures, TestId};

/// Returns the tests that ran on the base, and no longer run.
pub fn list_lost_tests(comparison: &TestComparison) -> Vec<TestFinding> {
    let vanished = comparison.vanished.iter().cloned().map(TestFinding::Vanished);
    vanished.chain(comparison.skipped.iter().cloned().map(TestFinding::Skipped)).collect()
}

/// Returns the `known_failures` of the old tests on the new code that do not fail in the change's
/// commit. The change has then altered the test, instead of fixing the code.
pub fn list_hidden_failures(
    known_failures: &[TestId],
    comparison: &TestComparison,
) -> Vec<TestFinding> {
    let is_hidden = |test: &&TestId| {
        [&comparison.known_failures, &comparison.flaky]
            .iter()
            .all(|tolerated| tolerated.binary_search(test).is_err())
    };
    let create_finding =
        |test: &TestId| TestFinding::OldTestFails { test: test.clone(), message: String::new() };
    known_failures.iter().filter(is_hidden).map(create_finding).collect()
}

/// A failed run of the old tests on the new code.
pub struct OldCheckFailure {
    pub command: String,
    pub output: CommandOutput,
    pub tests: TestFailures,
}

impl OldCheckFailure {
    /// Returns at least one finding. `paths` are the files whose old versions have been restored.
    pub fn into_findings(
        self,
        paths: Vec<String>,
        comparison: &TestComparison,
    ) -> Vec<TestFinding> {
        let Self { command, output, tests } = self;
        let create_finding = |test: &TestId| {
            let case = tests.cases.iter().find(|case| case.id == *test);
            let message = case.map(|case| case.message.clone()).unwrap_or_default();
            TestFinding::OldTestFails { test: test.clone(), message }
        };
        let mut findings: Vec<_> = tests.new_failures.iter().map(create_finding).collect();
        if findings.is_empty() || !tests.errors.is_empty() {
            findings.push(TestFinding::OldCheckFails { command, paths, output });
        }
        findings.extend(list_hidden_failures(&tests.known_failures, comparison));
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_review::TestChanges;

    fn make_ids(names: &str) -> Vec<TestId> {
        let make_id = |name: &str| TestId { suite: String::new(), name: name.into() };
        names.split_whitespace().map(make_id).collect()
    }

    #[test]
    fn a_failed_run_names_its_tests_or_else_the_restored_files() {
        let comparison = TestComparison {
            known_failures: make_ids("broken"),
            flaky: make_ids("clock"),
            ..TestComparison::default()
        };
        for (new_failures, known_failures, has_errors, expected) in [
            ("", "", false, "sums.py"),
            ("adds", "", false, "adds"),
            ("adds", "", true, "adds sums.py"),
            ("adds", "broken clock", false, "adds"),
            ("adds", "broken edited", false, "adds edited"),
        ] {
            let tests = TestFailures {
                new_failures: make_ids(new_failures),
                known_failures: make_ids(known_failures),
                errors: Vec::from_iter(has_errors.then(|| "build error".to_owned())),
                ..TestFailures::default()
            };
            let failure = OldCheckFailure {
                command: "pytest".into(),
                output: CommandOutput::default(),
                tests,
            };
            let findings = failure.into_findings(vec!["sums.py".into()], &comparison);
            let changed_tests = TestChanges::new(findings, String::new()).list_changed_tests();
            assert_eq!(changed_tests.join(" "), expected);
        }
    }
}
