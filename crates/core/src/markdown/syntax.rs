//! Recognises list markers, and tickoff's own markers within one line.

use std::sync::LazyLock;

use memchr::{memchr2, memchr2_iter};
use regex::Regex;
use tickoff_util::text::compile_regex;

/// Identifies a note for later tasks, and prevents its text from being parsed as a checkbox.
pub const NOTE_PREFIX: &str = "Note: ";
const OPTIONS_PREFIX: &str = "tickoff:";

/// Returns `text` up to its first line feed or carriage return.
pub fn get_first_line(text: &str) -> &str {
    &text[..memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())]
}

/// Splits `text` at every line feed and carriage return, so each separator has a length of one byte.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]).map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}

/// Returns the text after a leading `-`, `*`, `+`, `1.` or `1)`.
pub fn strip_list_marker(line: &str) -> Option<&str> {
    let after_digits = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_ordered = after_digits.len() < line.len();
    let markers: &[char] = if is_ordered { &['.', ')'] } else { &['-', '*', '+'] };
    Some(after_digits.strip_prefix(markers)?.trim_start())
}

/// Returns the content of `line` if it is a list item. Unlike [`strip_list_marker`], it requires a space
/// after the marker, so `**Bold**` is not an item.
pub fn parse_list_item(line: &str) -> Option<&str> {
    let content = strip_list_marker(line.trim_start())?;
    line[..line.len() - content.len()].ends_with(char::is_whitespace).then_some(content)
}

/// Returns whether `title` is `~~deleted~~`, optionally before a qualifier. `~~Old~~ New` is a correction.
pub fn is_struck_through(title: &str) -> bool {
    let is_decoration = |c: char| c.is_whitespace() || matches!(c, '*' | '_');
    let deletion = title.trim_start_matches(is_decoration).strip_prefix("~~");
    deletion.and_then(|rest| rest.split_once("~~")).is_some_and(|(_, rest)| {
        let rest = rest.trim_start_matches(is_decoration);
        !rest.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '`' | '→'))
            && !rest.starts_with("->")
    })
}

pub fn get_indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Returns the note if `line` is a `- Note: …` list item.
pub fn parse_note(line: &str) -> Option<&str> {
    strip_list_marker(line.trim_start())?.strip_prefix(NOTE_PREFIX)
}

/// Returns the option string if `line` is a `- tickoff: …` list item.
pub fn parse_options(line: &str) -> Option<&str> {
    let content = strip_list_marker(line.trim_start())?;
    let (prefix, options) = content.split_at_checked(OPTIONS_PREFIX.len())?;
    let options = options.trim();
    let unquoted = options.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    prefix.eq_ignore_ascii_case(OPTIONS_PREFIX).then(|| unquoted.unwrap_or(options))
}

/// Returns the id in `🆔 a` or `[id:: a]`.
pub fn parse_id_field(title: &str) -> Option<&str> {
    static ID: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?:🆔\u{fe0f}?|[\[(]id::) *([0-9A-Za-z_-]+)"));
    if !title.contains('🆔') && !title.contains("id::") {
        return None;
    }
    Some(ID.captures(title)?.get(1)?.as_str())
}

pub fn has_parallel_marker(title: &str) -> bool {
    split_outside_code(title).any(|prose| prose.contains("[P]") || prose.contains("(P)"))
}

pub fn has_manual_marker(title: &str) -> bool {
    split_outside_code(title).map(str::to_lowercase).any(|prose| {
        // `[manual](` starts a link.
        prose.replace("[manual](", "").contains("[manual]") || prose.contains("(manual)")
    })
}

/// Returns the parts of `line` that are not in inline code spans.
fn split_outside_code(line: &str) -> impl Iterator<Item = &str> {
    line.split('`').step_by(2)
}

/// Returns whether `line` is a list item with only a `_Depends: …_` field.
pub fn is_dependency_item(line: &str) -> bool {
    strip_list_marker(line.trim())
        .is_some_and(|text| text.trim_start().starts_with("_Depends:") && text.ends_with('_'))
}
