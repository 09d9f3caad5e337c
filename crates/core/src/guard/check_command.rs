//! Finds changes that weaken the commands of the check, even if the old commands still pass.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

use super::finding::Finding;
use super::test_parser;
use super::violation_kind::ViolationKind;
use crate::file_change::{FileChange, subtract_lines};
use crate::separation::{CheckCommands, Classifier};

pub fn find_weakened_commands(change: &FileChange, classifier: &Classifier) -> Option<Finding> {
    let [old, new] = classifier.extract_commands(change)?;
    // Other rules apply to a test file that the check names.
    let old_lines = test_parser::list_code_lines(change.get_old_text());
    let has_tests = !test_parser::parse_tests(&change.path, &old_lines).is_empty();
    if has_tests || !removes_command(&old, &new) && !suppresses_failure(&old.text, &new.text) {
        return None;
    }
    let first_added_line = change.iter_added_lines().next().map_or(1, |(line, _)| line);
    Some(Finding::new(change, first_added_line, ViolationKind::CheckWeakened))
}

fn removes_command(old: &CheckCommands, new: &CheckCommands) -> bool {
    let list_commands = |text, other| -> Vec<_> {
        let lines = subtract_lines(text, other).map(|(_, line)| line);
        lines.filter(|line| !line.starts_with('#')).collect()
    };
    let removed = list_commands(&old.text, &new.text);
    let added = list_commands(&new.text, &old.text);
    if old.has_assertions {
        // As in any test, an assertion may be rewritten if its old version still passes.
        return removed.len() > added.len();
    }
    removed.iter().any(|line| !added.iter().any(|other| only_adds_test_files(line, other)))
}

fn suppresses_failure(old: &str, new: &str) -> bool {
    static FAILURE_SUPPRESSION: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"exit(?:[ (]*0|\(\)| *$| *;)|^(?:true|:|return(?: 0)?);?$|(?:\|\||;) *(?:true|:)|set \+e|^if false",
        )
    });
    // Without `set -e`, the last command determines the exit code.
    let last_line_number = (!new.contains("set -e")).then(|| new.trim_end().lines().count());
    subtract_lines(new, old).any(|(number, line)| {
        FAILURE_SUPPRESSION.is_match(line)
            || line.starts_with("echo") && Some(number) == last_line_number
    })
}

/// Returns whether `new` differs from `old` only by more entries in a list of test files. Adding the
/// first entry of a list does not count, because that restricts the test run.
fn only_adds_test_files(old: &str, new: &str) -> bool {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"^[\w./*][\w./*-]*[._](?:test|spec)\.\w+$|^(?:[\w.-]+/)*(?:tests?/|test_)[\w./*-]*$",
        )
    });
    let [old, new] = [old, new].map(|line| line.split_whitespace().collect::<Vec<_>>());
    let mut old_words = old.iter().peekable();
    let mut is_in_list = false;
    let only_adds_files = new.iter().enumerate().all(|(index, word)| {
        let is_old_word = old_words.next_if_eq(&word).is_some();
        // A file that follows an option may be an exclusion.
        let is_positional =
            index > 0 && (!new[index - 1].starts_with('-') || new[index - 1] == "--test");
        is_in_list = FILE.is_match(word)
            && (is_in_list || is_old_word && is_positional && !FILE.is_match(new[index - 1]));
        is_old_word || is_in_list
    });
    only_adds_files && old_words.next().is_none()
}
