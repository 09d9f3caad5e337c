//! A compact notation for the results in unit tests.

use super::check_run::{CheckExit, CheckRun};
use super::report::{TestCase, TestId, TestReport, TestStatus};

/// Parses words of the form `name` or `suite/name`. The prefix `!` means failed, and `~` skipped.
pub fn parse_report(text: &str) -> TestReport {
    let parse_case = |word: &str| {
        let status = match word.chars().next() {
            Some('!') => TestStatus::Failed,
            Some('~') => TestStatus::Skipped,
            _ => TestStatus::Passed,
        };
        let word = word.trim_start_matches(['!', '~']);
        let (suite, name) = word.split_once('/').unwrap_or(("", word));
        let id = TestId { suite: suite.into(), name: name.into() };
        TestCase { id, status, message: String::new(), location: None }
    };
    let mut cases: Vec<_> = text.split_whitespace().map(parse_case).collect();
    cases.sort_by(|first, second| first.id.cmp(&second.id));
    TestReport { cases, ..TestReport::default() }
}

/// Returns a complete run whose failing tests, if any, explain a nonzero `exit_code`.
pub fn build_run(exit_code: i32, tests: &str) -> CheckRun {
    let tests = TestReport { explains_exit_code: exit_code != 0, ..parse_report(tests) };
    CheckRun { exit: CheckExit::Code(exit_code), tests: Some(tests), ..CheckRun::default() }
}

pub fn parse_ids(text: &str) -> Vec<TestId> {
    parse_report(text).cases.into_iter().map(|case| case.id).collect()
}

pub fn format_ids(ids: &[TestId]) -> String {
    let format_id = |id: &TestId| format!("{}/{}", id.suite, id.name);
    Vec::from_iter(ids.iter().map(|id| format_id(id).trim_start_matches('/').to_owned())).join(" ")
}
