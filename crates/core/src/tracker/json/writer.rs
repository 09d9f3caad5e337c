//! Edits JSON text in the style that it already has, and changes no other byte.

use jsonc_parser::ast::{Array, Object};
use jsonc_parser::common::Ranged;
use serde_json::Value;

use super::reader::{find_member, get_span};
use crate::tracker::editing::{NOTE_PREFIX, Splice, format_note};

const ESCAPED_LINE_FEED: &str = "\\n";

/// Sets the member `name` of `object`, which was parsed from `text`, to the JSON text `value`.
pub fn set_member(text: &str, object: &Object, name: &str, value: String) -> Splice {
    if let Some(old_value) = find_member(object, name) {
        return Splice { range: get_span(old_value), text: value };
    }
    let last = object.properties.last().expect("every task has an id");
    let indent = get_preceding_whitespace(text, last.start());
    let colon = &text[last.name.end()..last.value.start()];
    Splice::insert(last.end(), format!(",{indent}{}{colon}{value}", Value::from(name)))
}

/// Appends a line for each of `notes` to the string member `name`. Returns `None` if there are no
/// notes or the member has another type.
pub fn append_notes(text: &str, object: &Object, name: &str, notes: &[String]) -> Option<Splice> {
    if notes.is_empty() {
        return None;
    }
    let lines: Vec<_> = notes.iter().map(|note| format_note(note)).collect();
    let literal = Value::from(lines.join("\n")).to_string();
    let Some(value) = find_member(object, name).filter(|value| value.as_null_keyword().is_none())
    else {
        return Some(set_member(text, object, name, literal));
    };
    let separator = if value.as_string_lit()?.value.is_empty() { "" } else { ESCAPED_LINE_FEED };
    Some(Splice::insert(value.end() - 1, format!("{separator}{}", &literal[1..literal.len() - 1])))
}

/// Removes the lines that [`append_notes`] has added. The other lines keep their escape sequences.
pub fn remove_notes(text: &str, object: &Object, name: &str) -> Option<Splice> {
    let string = find_member(object, name)?.as_string_lit()?;
    let range = string.start() + 1..string.end() - 1;
    let mut lines = split_escaped_lines(&text[range.clone()]);
    lines.retain(|line| !line.starts_with(NOTE_PREFIX));
    Some(Splice { text: lines.join(ESCAPED_LINE_FEED), range })
}

/// Splits the content of a string literal at each `\n` whose backslash is not itself escaped.
fn split_escaped_lines(literal: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    let mut line_start = 0;
    let mut bytes = literal.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        if byte == b'\\' && bytes.next().is_some_and(|(_, escaped)| escaped == b'n') {
            lines.push(&literal[line_start..offset]);
            line_start = offset + ESCAPED_LINE_FEED.len();
        }
    }
    lines.push(&literal[line_start..]);
    lines
}

/// Appends `objects` to `array`, which was parsed from `text`, with the indentation of its last element.
pub fn append_objects(text: &str, array: &Array, objects: &[Vec<(&str, Value)>]) -> Splice {
    let last = array.elements.last().and_then(|element| element.as_object());
    let first_member = last.and_then(|object| object.properties.first());
    let (outer, inner) = match last.zip(first_member) {
        Some((object, member)) => (
            get_preceding_whitespace(text, object.start()),
            get_preceding_whitespace(text, member.start()),
        ),
        None => (" ", ""),
    };
    let (separator, closing) = if inner.contains('\n') { (inner, outer) } else { (" ", inner) };
    let format_object = |members: &Vec<(&str, Value)>| {
        let members = members.iter().map(|(name, value)| format!("\"{name}\": {value}"));
        let members = Vec::from_iter(members).join(&format!(",{separator}"));
        format!("{{{inner}{members}{closing}}}")
    };
    let objects = Vec::from_iter(objects.iter().map(format_object)).join(&format!(",{outer}"));
    match last {
        Some(object) => Splice::insert(object.end(), format!(",{outer}{objects}")),
        None => Splice::insert(array.start() + 1, objects),
    }
}

fn get_preceding_whitespace(text: &str, offset: usize) -> &str {
    &text[text[..offset].trim_end().len()..offset]
}
