//! One measured fact about a change's effect on the existing tests or on the check.

use std::collections::HashMap;
use std::fmt;

use tickoff_util::command_output::CommandOutput;
use tickoff_util::text::format_list;

use crate::guard::{Finding, ViolationKind};
use crate::testing::TestId;

#[derive(Clone, Debug, PartialEq)]
pub enum TestFinding {
    /// A rule of the guard matches the text of the diff.
    Textual(Finding),
    /// The previous version of `test` fails on the new code. `message` may be empty.
    OldTestFails { test: TestId, message: String },
    /// With the previous version of `paths`, `command` fails on the new code and names no test.
    OldCheckFails { command: String, paths: Vec<String>, output: CommandOutput },
    /// The test passed or failed on the base, and is absent from the results of the change.
    Vanished(TestId),
    /// The test passed or failed on the base, and is now skipped.
    Skipped(TestId),
    /// The tests or settings in this file have changed, and cannot be restored without its source.
    Inseparable(String),
    /// This file has changed, and `--check-at end` defers the check that could run its old version.
    CheckDeferred(String),
}

impl TestFinding {
    /// Returns the names of the tests that the finding is about, or else the paths of their files.
    pub(super) fn list_subjects(&self) -> Vec<String> {
        match self {
            Self::OldTestFails { test, .. } | Self::Vanished(test) | Self::Skipped(test) => {
                vec![test.to_string()]
            }
            Self::Textual(Finding { path, kind, .. }) if let Some(name) = get_test_name(kind) => {
                vec![format!("{path}::{name}")]
            }
            Self::Textual(Finding { path, .. })
            | Self::Inseparable(path)
            | Self::CheckDeferred(path) => vec![path.clone()],
            Self::OldCheckFails { paths, .. } => paths.clone(),
        }
    }

    /// Returns a text that is the same whenever the same fact is measured, on any base.
    pub(super) fn format_key(&self) -> String {
        match self {
            Self::Textual(Finding { path, kind, line: _ }) => format!("{path} {kind}"),
            finding => finding.to_string(),
        }
    }

    /// Returns the failure message or the command's output. It can differ between two runs.
    pub fn get_output(&self) -> &str {
        match self {
            Self::OldTestFails { message, .. } => message,
            Self::OldCheckFails { output, .. } => &output.excerpt,
            _ => "",
        }
    }
}

/// Removes each textual finding about a lost test that the test results show too. One result accounts
/// for only one finding, because tests in different files can have the same name.
pub(super) fn remove_measured_duplicates(findings: &mut Vec<TestFinding>) {
    let mut lost_counts = HashMap::<String, usize>::new();
    for finding in &*findings {
        if let TestFinding::Vanished(test) | TestFinding::Skipped(test) = finding {
            *lost_counts.entry(strip_qualifiers(&test.name).to_owned()).or_default() += 1;
        }
    }
    findings.retain(|finding| {
        let TestFinding::Textual(Finding {
            kind: ViolationKind::TestRemoved(name) | ViolationKind::TestSkipped(name),
            ..
        }) = finding
        else {
            return true;
        };
        let count = lost_counts.get_mut(strip_qualifiers(name)).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_none()
    });
}

/// Returns a test's name without its modules, classes, groups and parameters.
fn strip_qualifiers(name: &str) -> &str {
    let name = name.split('[').next().unwrap_or_default();
    name.rsplit([':', '.', '>']).next().unwrap_or_default().trim()
}

fn get_test_name(kind: &ViolationKind) -> Option<&str> {
    match kind {
        ViolationKind::TestRemoved(name)
        | ViolationKind::TestSkipped(name)
        | ViolationKind::AssertionsRemoved(name)
        | ViolationKind::AssertionDropped(name) => Some(name),
        _ => None,
    }
}

impl fmt::Display for TestFinding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Textual(finding) => finding.fmt(formatter),
            Self::OldTestFails { test, .. } => {
                write!(formatter, "the previous version of `{test}` fails on the new code")
            }
            Self::OldCheckFails { command, paths, .. } => write!(
                formatter,
                "`{command}` fails on the new code with the previous version of {}",
                format_list(paths)
            ),
            Self::Vanished(test) => write!(formatter, "`{test}` ran before, and no longer runs"),
            Self::Skipped(test) => write!(formatter, "`{test}` ran before, and is now skipped"),
            Self::Inseparable(path) => write!(
                formatter,
                "{path} changes tests or settings that cannot be separated from its other changes"
            ),
            Self::CheckDeferred(path) => {
                write!(formatter, "{path} changes while the check is deferred to the last task")
            }
        }
    }
}
