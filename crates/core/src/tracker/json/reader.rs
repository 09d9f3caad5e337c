//! Reads typed members from JSON objects, with the line number in each error.

use anyhow::{Result, anyhow};
use jsonc_parser::ast::{Array, Object, Value};
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};
use tickoff_util::diagnostic::error_with_hint;

use super::record::Span;
use crate::tracker::editing::NOTE_PREFIX;
use crate::tracker::item::ItemStatus;

const SYNTAX_HINT: &str = "correct the JSON syntax; the file was not changed";

/// Parses `text` as strict JSON. Each value has its byte range.
pub fn parse_json(text: &str) -> Result<Value<'_>> {
    // The parser that has ranges accepts extensions which the trackers' own tools reject.
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        let message = format!("line {}, column {}: {cause}", error.line(), error.column());
        return Err(error_with_hint(message, SYNTAX_HINT));
    }
    let result = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    let value = result.map_err(|error| error_with_hint(error, SYNTAX_HINT))?.value;
    value.ok_or_else(|| anyhow!("the file has no JSON value"))
}

pub fn get_span(node: &impl Ranged) -> Span {
    node.start()..node.end()
}

/// Returns the value of the member `name`, unless it is null. As in JavaScript, the last of several
/// members with that name counts.
pub fn get_member<'a>(object: &'a Object<'a>, name: &str) -> Option<&'a Value<'a>> {
    find_member(object, name).filter(|value| value.as_null_keyword().is_none())
}

/// Like [`get_member`], but also returns null.
pub fn find_member<'a>(object: &'a Object<'a>, name: &str) -> Option<&'a Value<'a>> {
    let member = object.properties.iter().rfind(|member| member.name.as_str() == name)?;
    Some(&member.value)
}

/// Returns a string's value, or a number as it is written: `3.10` is not `3.1` in an id. Only
/// `3.0` becomes `3`.
pub fn get_scalar<'a>(value: &'a Value<'a>) -> Option<&'a str> {
    match value {
        Value::StringLit(string) => Some(&string.value),
        Value::NumberLit(number) => Some(number.value.strip_suffix(".0").unwrap_or(number.value)),
        _ => None,
    }
}

pub struct JsonReader<'a> {
    text: &'a str,
    line_feed_offsets: Vec<usize>,
}

impl<'a> JsonReader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, line_feed_offsets: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    pub fn get_line(&self, node: &impl Ranged) -> usize {
        self.line_feed_offsets.partition_point(|&offset| offset < node.start()) + 1
    }

    pub fn create_error(&self, node: &impl Ranged, message: &str) -> anyhow::Error {
        let message = format!("line {}: {message}", self.get_line(node));
        error_with_hint(message, "correct the task; the file was not changed")
    }

    /// Reads a member that is a string or a number.
    pub fn read_optional(&self, object: &'a Object<'a>, name: &str) -> Result<Option<&'a str>> {
        let Some(value) = get_member(object, name) else { return Ok(None) };
        let create_error = || self.create_error(value, &format!("`{name}` is not a string"));
        get_scalar(value).map(Some).ok_or_else(create_error)
    }

    pub fn read_required(&self, object: &'a Object<'a>, name: &str) -> Result<&'a str> {
        let value = self.read_optional(object, name)?.filter(|value| !value.trim().is_empty());
        value.ok_or_else(|| self.create_error(object, &format!("the task has no `{name}`")))
    }

    /// Reads `title`, or else `name`, or else the first line of `description`.
    pub fn read_title(&self, object: &'a Object<'a>) -> Result<&'a str> {
        for name in ["title", "name", "description"] {
            let text = self.read_optional(object, name)?.unwrap_or_default().trim();
            if let Some(first_line) = text.lines().next() {
                return Ok(if name == "description" { first_line } else { text });
            }
        }
        Err(self.create_error(object, "the task has no `title`"))
    }

    pub fn read_boolean(&self, object: &'a Object<'a>, name: &str) -> Result<Option<bool>> {
        match get_member(object, name) {
            None => Ok(None),
            Some(Value::BooleanLit(literal)) => Ok(Some(literal.value)),
            Some(value) => {
                Err(self.create_error(value, &format!("`{name}` is neither true nor false")))
            }
        }
    }

    pub fn read_ids(&self, object: &'a Object<'a>, name: &str) -> Result<Vec<&'a str>> {
        let Some(array) = self.read_array(object, name)? else { return Ok(Vec::new()) };
        self.convert_elements(array, name, "an id", get_scalar)
    }

    pub fn read_objects(&self, object: &'a Object<'a>, name: &str) -> Result<Vec<&'a Object<'a>>> {
        let Some(array) = self.read_array(object, name)? else { return Ok(Vec::new()) };
        self.convert_to_objects(array, name)
    }

    /// Returns the elements of `array`, which is the member `name`.
    pub fn convert_to_objects(
        &self,
        array: &'a Array<'a>,
        name: &str,
    ) -> Result<Vec<&'a Object<'a>>> {
        self.convert_elements(array, name, "an object", Value::as_object)
    }

    fn read_array(&self, object: &'a Object<'a>, name: &str) -> Result<Option<&'a Array<'a>>> {
        let Some(value) = get_member(object, name) else { return Ok(None) };
        let create_error = || self.create_error(value, &format!("`{name}` is not a list"));
        value.as_array().map(Some).ok_or_else(create_error)
    }

    fn convert_elements<T>(
        &self,
        array: &'a Array<'a>,
        name: &str,
        expected_type: &str,
        convert: impl Fn(&'a Value<'a>) -> Option<T>,
    ) -> Result<Vec<T>> {
        let convert_element = |element: &'a Value<'a>| {
            convert(element).ok_or_else(|| {
                self.create_error(element, &format!("an entry of `{name}` is not {expected_type}"))
            })
        };
        array.elements.iter().map(convert_element).collect()
    }

    /// Returns the members of `object` other than `omitted_names` as text for an agent, and the
    /// notes that tickoff has added to them. Users add members of their own, so none is unknown.
    pub fn format_members(&self, object: &Object, omitted_names: &[&str]) -> (String, Vec<String>) {
        let mut paragraphs = Vec::new();
        let mut notes = Vec::new();
        for member in &object.properties {
            let name = member.name.as_str();
            if omitted_names.contains(&name) {
                continue;
            }
            let mut text = self.format_value(&member.value);
            if text.contains(NOTE_PREFIX) {
                let lines = text.split('\n');
                let (added, own): (Vec<_>, Vec<_>) =
                    lines.partition(|line| line.starts_with(NOTE_PREFIX));
                notes.extend(added.iter().map(|line| line[NOTE_PREFIX.len()..].to_owned()));
                text = own.join("\n");
            }
            match (name, text.trim()) {
                (_, "") => {}
                ("description", text) => paragraphs.push(text.to_owned()),
                (_, text) => paragraphs.push(format!("{name}:\n{text}")),
            }
        }
        (paragraphs.join("\n\n"), notes)
    }

    fn format_value(&self, value: &Value) -> String {
        let format_element = |value: &Value| match value {
            Value::StringLit(string) => string.value.to_string(),
            Value::NullKeyword(_) => String::new(),
            _ => self.text[get_span(value)].to_owned(),
        };
        let Some(array) = value.as_array() else { return format_element(value) };
        array.elements.iter().map(|element| format!("- {}\n", format_element(element))).collect()
    }
}

/// On a board, "Pending" can mean that a task waits. In these files it is the initial status.
pub fn parse_status(name: &str) -> ItemStatus {
    if name.eq_ignore_ascii_case("pending") {
        ItemStatus::Open
    } else {
        ItemStatus::from_name(name)
    }
}

/// Returns the rank of a priority such as `high`. Task Master ranks any other name as `medium`.
pub fn rank_priority(name: Option<&str>) -> u32 {
    let name = name.unwrap_or_default();
    let ranks = [("critical", 0), ("high", 1), ("low", 3)];
    let rank = ranks.iter().find(|(candidate, _)| name.eq_ignore_ascii_case(candidate));
    rank.map_or(2, |&(_, rank)| rank)
}
