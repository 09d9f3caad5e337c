//! Detects a test that still exists but no longer verifies anything.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::test_parser::TestCase;
use crate::file_change::{FileChange, subtract_lines};
use tickoff_util::text::{compile_regex, contains_word};

pub fn are_assertions_removed(before: &TestCase, after: &TestCase) -> bool {
    // Assertions may have moved into a helper.
    let has_new_calls = || !collect_called_names(after).is_subset(&collect_called_names(before));
    !is_no_op(before) && is_no_op(after)
        || has_assertion(before) && !has_assertion(after) && !has_new_calls()
}

/// Returns the lines of code that `changes` remove from one file and add to no other.
pub fn collect_lost_lines(changes: &[FileChange]) -> HashSet<&str> {
    let added_lines = changes.iter().flat_map(FileChange::iter_added_lines);
    let added_lines: HashSet<_> = added_lines.map(|(_, line)| strip_inert_code(line)).collect();
    changes
        .iter()
        .flat_map(|change| subtract_lines(change.get_old_text(), change.get_new_text()))
        .map(|(_, line)| strip_inert_code(line))
        .filter(|line| !added_lines.contains(line))
        .collect()
}

/// Returns whether `after` is `before` without some lines, one of which is a lost assertion.
pub fn is_assertion_dropped(
    before: &TestCase,
    after: &TestCase,
    lost_lines: &HashSet<&str>,
) -> bool {
    let [old_body, new_body] = [before, after]
        .map(|test| Vec::from_iter(test.iter_body_lines().map(strip_inert_code)).join("\n"));
    subtract_lines(&new_body, &old_body).next().is_none()
        && subtract_lines(&old_body, &new_body)
            .any(|(_, line)| is_assertion(line) && lost_lines.contains(line))
}

/// Returns whether the body of `test` is empty or starts with a return statement.
fn is_no_op(test: &TestCase) -> bool {
    static EMPTY_STATEMENT: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"^(?:[\s{}();]*|pass|\.\.\.)$"));
    let mut body = test.iter_body_lines().map(strip_inert_code);
    let signature = body.next().unwrap_or_default();
    let is_one_line = is_assertion(signature)
        || !signature.ends_with(['{', ':', '}']) && !signature.contains("{}");
    let first = body.find(|line| !EMPTY_STATEMENT.is_match(line));
    !is_one_line && first.is_none_or(|line| matches!(line, "return" | "return;" | "return Ok(());"))
}

fn has_assertion(test: &TestCase) -> bool {
    test.iter_body_lines().map(strip_inert_code).any(is_assertion)
}

fn is_assertion(line: &str) -> bool {
    static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?-u)[aA]ssert|ASSERT|EXPECT_|(?:^|[\s({;>])expect\b|\.expect\([\w'{]|\.[sS]hould|\braises\(",
            r"|\bt\.(?:Error|Fatal|Fail|is\(|\w*[eE]qual)|\brequire\.[A-Z]|\b(?:REQUIRE|CHECK)\w*\(",
        ))
    });
    ASSERTION.is_match(line)
}

/// Returns `line` without its comment, or an empty string if it asserts a constant.
fn strip_inert_code(line: &str) -> &str {
    static CONSTANT: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?-u)^(?:\w+\.)?(?:[aA]ssert|expect)[\w.]*!?[ (]+(?:[tT]rue|\d+)",
            r"(?:[ =,()]|\.to\w+|[tT]rue|\d+|\x22[ -~]*\x22|'[ -~]*')*(?:\)|[e\d\x22']);?$",
            r"|^assert (?:True|\d+)$",
        ))
    });
    let comment = [" # ", " // "].iter().filter_map(|delimiter| line.find(delimiter)).min();
    let code = line[..comment.unwrap_or(line.len())].trim();
    if code.starts_with('#') || CONSTANT.is_match(code) { "" } else { code }
}

fn collect_called_names<'a>(test: &TestCase<'a>) -> HashSet<&'a str> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?-u)(\w+)!?\("));
    let calls = test.iter_body_lines().flat_map(|line| CALL.captures_iter(strip_inert_code(line)));
    let names = calls.filter_map(|call| Some(call.get(1)?.as_str()));
    names.filter(|name| !contains_word("print println printf log logf dbg", name)).collect()
}
