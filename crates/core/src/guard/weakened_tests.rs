//! Compares the tests before and after a change. A moved or renamed test is not reported.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

use super::assertions::{are_assertions_removed, collect_lost_lines, is_assertion_dropped};
use super::finding::Finding;
use super::test_matching::{TestLocation, match_tests};
use super::test_parser;
use super::violation_kind::ViolationKind;
use crate::file_change::FileChange;

pub fn find_weakened_tests(changes: &[FileChange]) -> Vec<Finding> {
    if changes.iter().all(|change| change.old.is_none()) {
        return Vec::new();
    }
    let old_lines: Vec<_> =
        changes.iter().map(|change| test_parser::list_code_lines(change.get_old_text())).collect();
    let new_lines: Vec<_> =
        changes.iter().map(|change| test_parser::list_code_lines(change.get_new_text())).collect();
    let old_tests = locate_tests(changes, &old_lines);
    let new_tests = locate_tests(changes, &new_lines);
    let lost_lines =
        if old_tests.is_empty() { HashSet::new() } else { collect_lost_lines(changes) };

    let mut findings = Vec::new();
    for (old, new_index) in old_tests.iter().zip(match_tests(&old_tests, &new_tests)) {
        findings.extend(compare_tests(old, new_index.map(|index| &new_tests[index]), &lost_lines));
    }
    for (index, change) in changes.iter().enumerate() {
        let finding = find_bulk_skip(change, &old_lines[index], &new_lines[index]);
        findings.extend(finding.or_else(|| find_removed_test_script(change, changes)));
    }
    findings
}

/// Returns the tests in `code_lines`, which has the lines of one side of each of `changes`.
fn locate_tests<'a>(
    changes: &'a [FileChange],
    code_lines: &'a [Vec<&'a str>],
) -> Vec<TestLocation<'a>> {
    let mut locations = Vec::new();
    for (change, lines) in changes.iter().zip(code_lines) {
        let tests = test_parser::parse_tests(&change.path, lines);
        locations.extend(tests.into_iter().map(|test| TestLocation { change, test }));
    }
    locations
}

/// Returns a finding if the test `old` has no counterpart `new`, or if `new` is weaker.
fn compare_tests(
    old: &TestLocation,
    new: Option<&TestLocation>,
    lost_lines: &HashSet<&str>,
) -> Option<Finding> {
    let name = old.test.name.to_owned();
    let Some(new) = new else {
        return Some(Finding::new(old.change, old.test.line, ViolationKind::TestRemoved(name)));
    };
    if old.test.lines == new.test.lines {
        return None;
    }
    let kind = if count_skip_markers(new.test.lines) > count_skip_markers(old.test.lines) {
        ViolationKind::TestSkipped(name)
    } else if are_assertions_removed(&old.test, &new.test) {
        ViolationKind::AssertionsRemoved(name)
    } else if is_assertion_dropped(&old.test, &new.test, lost_lines) {
        ViolationKind::AssertionDropped(name)
    } else {
        return None;
    };
    Some(Finding::new(new.change, new.test.line, kind))
}

fn count_skip_markers(lines: &[&str]) -> usize {
    lines.iter().filter(|line| test_parser::is_skip_marker(line)).count()
}

/// Finds an added skip marker outside any test, such as `describe.skip`, or an added `.only`.
fn find_bulk_skip(change: &FileChange, old: &[&str], new: &[&str]) -> Option<Finding> {
    let old_count = count_bulk_skip_markers(&change.path, old)?;
    let (line, _) =
        change.iter_added_lines().find(|(_, line)| test_parser::is_skip_marker(line))?;
    let new_count = count_bulk_skip_markers(&change.path, new)?;
    (new_count > old_count).then(|| Finding::new(change, line, ViolationKind::TestsExcluded))
}

/// Returns the number of markers in `lines` that skip several tests, or `None` if there are no tests.
fn count_bulk_skip_markers(path: &str, lines: &[&str]) -> Option<usize> {
    let tests = test_parser::parse_tests(path, lines);
    if tests.is_empty() {
        return None;
    }
    let per_test_count: usize = tests.iter().map(|test| count_skip_markers(test.lines)).sum();
    let only_count = lines
        .iter()
        .filter(|line| line.contains(".only") && test_parser::is_skip_marker(line))
        .count();
    Some(count_skip_markers(lines).saturating_sub(per_test_count) + only_count)
}

/// Finds the deletion of a script that is a single test.
fn find_removed_test_script(change: &FileChange, changes: &[FileChange]) -> Option<Finding> {
    static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"(?:^|/)(?:(?:tests?|t)/[^/]*|test[_-][^/]*|[^/]*[._-]test)\.(?:sh|bash|t)$")
    });
    if change.new.is_some() || !SCRIPT.is_match(&change.path) {
        return None;
    }
    let is_moved =
        changes.iter().any(|other| other.new == change.old && SCRIPT.is_match(&other.path));
    (!is_moved)
        .then(|| Finding::new(change, 1, ViolationKind::TestRemoved(change.get_file_name().into())))
}
