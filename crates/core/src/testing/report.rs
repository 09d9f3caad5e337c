//! The per-test results of one run of a check command, in a form that is the same for all runners.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Identifies a test on every commit and in every slot, so it contains no absolute path, line
/// number or duration.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct TestId {
    /// The file, class, package or test binary. It is empty if the runner reports none.
    pub suite: String,
    pub name: String,
}

impl fmt::Display for TestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.suite.as_str() {
            "" => formatter.write_str(&self.name),
            suite => write!(formatter, "{suite}::{}", self.name),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TestStatus {
    Passed,
    Failed,
    /// The test was skipped, or was marked as expected to fail.
    Skipped,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct TestCase {
    pub id: TestId,
    pub status: TestStatus,
    /// The failure message. It is empty for a test that has not failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The position of the failure as `path:line`, relative to the project root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct TestReport {
    /// The tests, sorted by id. No id occurs twice.
    pub cases: Vec<TestCase>,
    /// The reasons why `cases` is incomplete, such as a build error, a crash or an early stop.
    pub errors: Vec<String>,
    /// Whether a runner's failing tests may have caused a nonzero exit code of the command. If
    /// this is false, a nonzero exit code has a cause other than the tests in `cases`.
    pub explains_exit_code: bool,
}

impl TestReport {
    pub fn find_case(&self, id: &TestId) -> Option<&TestCase> {
        let index = self.cases.binary_search_by(|case| case.id.cmp(id)).ok()?;
        Some(&self.cases[index])
    }

    pub fn iter_with_status(&self, status: TestStatus) -> impl Iterator<Item = &TestCase> {
        self.cases.iter().filter(move |case| case.status == status)
    }
}
