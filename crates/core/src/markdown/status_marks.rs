//! Interprets the symbols and fields with which authors mark a status, other than `[ ]` and `[x]`.

use super::keywords::{self, normalize_words};
use super::outline::{CheckboxState, Item};
use super::syntax::split_lines;

const MAX_FIELD_NAME_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusMark {
    /// An empty box, which has no other use.
    Open,
    /// A symbol for work in progress, which is also used as a decoration.
    InProgress,
    Done,
}

fn classify_symbol(symbol: char) -> Option<StatusMark> {
    match symbol {
        '☐' | '⬜' | '🔲' | '🔳' | '◻' | '□' | '❏' => Some(StatusMark::Open),
        '🚧' | '⏳' | '⌛' | '🔄' => Some(StatusMark::InProgress),
        '✅' | '✓' | '✔' | '☑' | '☒' | '√' | '×' => Some(StatusMark::Done),
        _ => None,
    }
}

/// Returns the mark at the start of `text`, and the text after it. The mark can be emphasized, and its
/// brackets can be escaped.
pub fn parse_status_mark(text: &str) -> Option<(StatusMark, &str)> {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "*_\\\u{200b}".contains(c));
    let mut characters = text.chars();
    let first = characters.next()?;
    if !matches!(first, '[' | '［') {
        return Some((classify_symbol(first)?, characters.as_str()));
    }
    let (inner, rest) = characters.as_str().split_once([']', '］'])?;
    let mark = match inner.trim_end_matches('\\').trim() {
        _ if rest.starts_with(['(', '[', ':']) => return None,
        "" if !inner.is_empty() => StatusMark::Open,
        "x" | "X" => StatusMark::Done,
        "-" | "~" | "/" => StatusMark::InProgress,
        _ => return None,
    };
    Some((mark, rest))
}

/// Returns the normalized value if `line` is a field such as `**Status**: Not started (since May)`.
pub fn parse_status_field(line: &str) -> Option<String> {
    let (name, value) = line.split_once([':', '：'])?;
    let is_status = name.len() <= MAX_FIELD_NAME_BYTES
        && keywords::STATUS_COLUMN.contains(&normalize_words(name));
    is_status.then(|| normalize_words(value.split('(').next().unwrap_or_default()))
}

/// Returns whether `title` has a qualifier such as "(deferred to #4)", or Obsidian's mark for a cancellation.
pub fn has_cancellation_qualifier(title: &str) -> bool {
    let is_rejection = |qualifier: &str| {
        let words = normalize_words(qualifier.split(')').next().unwrap_or_default());
        keywords::REJECTED.contains(&words)
            || words.split(' ').next().is_some_and(|word| keywords::REJECTED.contains(word))
    };
    title.contains('❌') || title.split('(').skip(1).any(is_rejection)
}

/// Returns why `item` is neither an open nor a done checkbox, and whether it looks like open work.
pub fn describe_invalid_checkbox(text: &str, item: &Item) -> Option<(String, bool)> {
    let title = &text[item.title.clone()];
    let is_ticked = || text[item.bracket_offset..item.title.start].contains(['x', 'X']);
    let (reason, is_open_mark) = match item.state {
        _ if item.is_quoted => ("inside a quote", false),
        CheckboxState::Open | CheckboxState::Done => return None,
        CheckboxState::Optional => ("optional work (`[ ]*`)", false),
        CheckboxState::MissingText => {
            ("a checkbox with no text", !is_ticked() && item.end_offset > item.title.end)
        }
        CheckboxState::MissingSpace => ("a checkbox must be followed by a space", !is_ticked()),
        CheckboxState::Malformed => ("a checkbox must be exactly `[ ]` or `[x]`", !is_ticked()),
        CheckboxState::Unknown(marker) => {
            // A letter or a digit is a tag or a citation, as in Spec Kit's legend for `[P]`.
            let is_open_mark = !marker.is_alphanumeric()
                && marker != '❌'
                && classify_symbol(marker) != Some(StatusMark::Done)
                && !has_cancellation_qualifier(title);
            let reason = format!("`[{}]` is neither open nor done", marker.escape_debug());
            let hint = if is_open_mark {
                ": change it to `[ ]` or `[x]`, or strike its text through"
            } else {
                ""
            };
            return Some((reason + hint, is_open_mark));
        }
    };
    Some((reason.into(), is_open_mark))
}

/// Returns whether `heading`, or a status field in the text `section` under it, marks the work as done.
pub fn is_section_done(heading: &str, section: &str) -> bool {
    let mut statuses = split_lines(section).filter_map(parse_status_field);
    has_done_mark(heading) || statuses.next().is_some_and(|status| keywords::DONE.contains(&status))
}

/// Returns whether `heading` has a symbol for done work, or ends with a word such as "(done)".
fn has_done_mark(heading: &str) -> bool {
    let qualifier = heading.rsplit_once(['(', '（', '[', '—', '–', '-']);
    parse_status_mark(heading).is_some_and(|(mark, _)| mark == StatusMark::Done)
        || qualifier.is_some_and(|(_, words)| keywords::DONE.contains(&normalize_words(words)))
        || heading.chars().any(|symbol| classify_symbol(symbol) == Some(StatusMark::Done))
}
