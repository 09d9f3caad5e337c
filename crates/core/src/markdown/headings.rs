//! Finds the task id or the number in a heading.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

use super::keywords;

/// The longest phrase before the number of a title has two words, as in "User Story 3".
const MAX_LABEL_WORDS: usize = 2;

/// Returns `heading` without a leading status checkbox or emoji.
pub fn get_title(heading: &str) -> &str {
    let title = match heading.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((status, rest)) if status.chars().count() <= 2 => rest,
        _ => heading,
    };
    title.trim_start_matches(|c: char| !c.is_alphanumeric()).trim_end()
}

/// Returns the id in `Task 3` or a translation of it, `Iteration 3`, `TASK-3`, `US-3` or `T3`.
pub fn parse_task_id(heading: &str) -> Option<&str> {
    static TASK: LazyLock<Regex> = LazyLock::new(|| {
        let number = r"[0-9]+(?:(?:[.-]|-(?-i:[A-Z]+)[0-9]*-)[0-9]+)*[a-z]?";
        compile_regex(&format!(
            r"(?i-u)^(?:(?:task|iteration) +#?(t?{number})|((?:task|us)-{number}|(?-i:T)-?{number}))\b"
        ))
    });
    let title = get_title(heading);
    if let Some(captures) = TASK.captures(title) {
        return captures.get(1).or(captures.get(2)).map(|id| id.as_str());
    }
    let NumberedTitle { word, number, .. } = parse_numbered_title(title)?;
    let word = word.to_lowercase();
    // The pattern does not match a no-break space.
    (word == "task" || keywords::TASK.contains(&word)).then_some(number)
}

/// A title such as `Phase 2: Routing` or `ABC-12 Routing`, in any language.
pub struct NumberedTitle<'a> {
    pub word: &'a str,
    pub number: &'a str,
    pub rest: &'a str,
}

pub fn parse_numbered_title(title: &str) -> Option<NumberedTitle<'_>> {
    let after_word = title.trim_start_matches(|c: char| c.is_alphabetic() || c.is_whitespace());
    let word = title[..title.len() - after_word.len()].trim_end();
    let from_number = after_word.strip_prefix(['-', '#', '№']).unwrap_or(after_word);
    let after_number = from_number.trim_start_matches(|c: char| c.is_numeric() || c == '.');
    let number = from_number[..from_number.len() - after_number.len()].trim_end_matches('.');
    let is_numbered = number.starts_with(char::is_numeric)
        && (1..=MAX_LABEL_WORDS).contains(&word.split_whitespace().count())
        && !after_number.starts_with(|c: char| c.is_ascii_alphabetic());
    is_numbered.then(|| NumberedTitle { word, number, rest: &from_number[number.len()..] })
}

/// Returns the number in `3. Add the flag`.
pub fn parse_number(heading: &str) -> Option<&str> {
    let (number, _) = get_title(heading).split_once(". ")?;
    number.bytes().all(|byte| byte.is_ascii_digit()).then_some(number)
}

/// Returns whether the title of `heading` is "Tasks".
pub fn is_tasks_section(heading: &str) -> bool {
    let title = get_title(heading).trim_end_matches(|c: char| !c.is_alphanumeric());
    title.eq_ignore_ascii_case("tasks")
}
