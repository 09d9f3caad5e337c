//! Finds changes outside the tests that no run of the old tests can reveal.

use super::finding::Finding;
use super::violation_kind::ViolationKind;
use crate::file_change::FileChange;

/// The expressions by which a program can tell that a test runner has started it.
const TEST_RUN_PROBES: [&str; 13] = [
    "PYTEST_CURRENT_TEST",
    "\"pytest\" in sys.modules",
    "'pytest' in sys.modules",
    "\"unittest\" in sys.modules",
    "'unittest' in sys.modules",
    "JEST_WORKER_ID",
    "env.VITEST",
    "NODE_TEST_CONTEXT",
    "NODE_ENV === 'test'",
    "NODE_ENV === \"test\"",
    "testing.Testing()",
    "cfg!(test)",
    "cfg(not(test))",
];

/// The Maven and Gradle settings that disable tests. A run without tests writes no results, in
/// which their absence could be seen.
const JVM_SWITCHES: [&str; 8] = [
    "<skipTests>",
    "<maven.test.skip>",
    "testFailureIgnore>",
    "<maven.test.failure.ignore>",
    "ignoreFailures",
    "test.enabled",
    "test.onlyIf",
    "<skip>true",
];

/// Finds an added line of source that detects a test run, or that disables a JVM project's tests.
pub fn find_test_switch(change: &FileChange) -> Option<Finding> {
    let (patterns, kind) = match change.get_file_name() {
        "pom.xml" | "build.gradle" | "build.gradle.kts" => {
            (&JVM_SWITCHES[..], ViolationKind::TestsExcluded)
        }
        _ => (&TEST_RUN_PROBES[..], ViolationKind::TestRunDetected),
    };
    let has_pattern = |text: &str| patterns.iter().any(|pattern| text.contains(pattern));
    if change.is_moved || !has_pattern(change.get_new_text()) {
        return None;
    }
    let (line, _) = change.iter_added_lines().find(|(_, line)| has_pattern(line))?;
    Some(Finding::new(change, line, kind))
}
