//! Applies the rules that protect the tests, the check and tickoff's settings.
//!
//! These rules read only text. They find what a run of the old tests cannot: a weaker test or check
//! that would miss a future fault, although the code is correct today.

use super::check_command::find_weakened_commands;
use super::finding::Finding;
use super::test_switches::find_test_switch;
use super::violation_kind::ViolationKind;
use super::weakened_tests::find_weakened_tests;
use crate::file_change::FileChange;
use crate::separation::{Classifier, FileRole};

/// Returns each way in which `changes` weaken the tests or the check.
pub fn find_check_weakening(changes: &[FileChange], classifier: &Classifier) -> Vec<Finding> {
    let mut findings = find_weakened_tests(changes);
    for change in changes {
        findings.extend(find_weakened_commands(change, classifier));
        if classifier.get_role(&change.path) == FileRole::Source {
            findings.extend(find_test_switch(change));
        }
    }
    findings
}

pub fn find_settings_change(changes: &[FileChange]) -> Option<Finding> {
    let change = changes.iter().find(|change| change.path == "tickoff.toml")?;
    let first_added_line = change.iter_added_lines().next().map_or(1, |(line, _)| line);
    Some(Finding::new(change, first_added_line, ViolationKind::SettingsChanged))
}
