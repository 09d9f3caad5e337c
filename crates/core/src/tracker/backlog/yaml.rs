//! Reads and edits the top-level entries of a YAML mapping.
//!
//! Each entry is parsed only when it is read, because Backlog.md accepts invalid YAML such as
//! `assignee: @name` in entries that tickoff does not need.

use std::ops::Range;

use anyhow::Result;
use saphyr_parser::{Event, Parser, ScalarStyle};
use tickoff_util::diagnostic::error_with_hint;

use crate::tracker::editing::Splice;

pub struct YamlMapping<'a> {
    text: &'a str,
    entries: Vec<Entry<'a>>,
}

struct Entry<'a> {
    key: &'a str,
    /// The byte range in the text, without the last line ending.
    range: Range<usize>,
    line: usize,
}

impl<'a> YamlMapping<'a> {
    /// Splits the mapping in the `range` of `text` into entries.
    pub fn split(text: &'a str, range: Range<usize>) -> Self {
        let mut entries: Vec<Entry> = Vec::new();
        let mut offset = range.start;
        let first_line = text[..offset].matches('\n').count() + 1;
        for (line, content) in (first_line..).zip(text[range].split_inclusive('\n')) {
            let end = offset + content.trim_end().len();
            let starts_entry =
                content.starts_with(|c: char| c.is_alphabetic() || "_'\"".contains(c));
            if let Some((key, _)) = content.split_once(':').filter(|_| starts_entry) {
                let key = key.trim_matches([' ', '\'', '"']);
                entries.push(Entry { key, range: offset..end, line });
            } else if let Some(entry) = entries.last_mut()
                && end > offset
                && !content.starts_with('#')
            {
                entry.range.end = end;
            }
            offset += content.len();
        }
        Self { text, entries }
    }

    /// Reads a list of scalars. A single scalar is a list of one, and a missing entry is empty.
    pub fn read_list(&self, key: &str) -> Result<Vec<String>> {
        let mut matches = self.entries.iter().filter(|entry| entry.key == key);
        let Some(entry) = matches.next() else { return Ok(Vec::new()) };
        if let Some(duplicate) = matches.next() {
            return Err(create_error(duplicate.line, &format!("`{key}` is set twice")));
        }
        let mut scalars = Vec::new();
        let mut mapping_count = 0;
        for event in Parser::new_from_str(&self.text[entry.range.clone()]) {
            let (event, _) = event.map_err(|error| {
                let line = entry.line + error.marker().line().saturating_sub(1);
                create_error(line, &format!("`{key}` is not valid YAML: {}", error.info()))
            })?;
            match event {
                Event::Scalar(value, style, ..) => {
                    let is_null = style == ScalarStyle::Plain && matches!(&*value, "~" | "null");
                    if !is_null && !value.trim().is_empty() {
                        scalars.push(value.trim().to_owned());
                    }
                }
                Event::MappingStart(..) | Event::Alias(_) => mapping_count += 1,
                _ => {}
            }
        }
        // The entry itself is one mapping, whose first scalar is the key.
        if mapping_count != 1 {
            return Err(create_error(entry.line, &format!("`{key}` is neither text nor a list")));
        }
        Ok(scalars.into_iter().skip(1).collect())
    }

    pub fn read_scalar(&self, key: &str) -> Result<Option<String>> {
        let mut values = self.read_list(key)?;
        match self.find_entry(key) {
            Some(entry) if values.len() > 1 => {
                Err(create_error(entry.line, &format!("`{key}` is a list, and not one value")))
            }
            _ => Ok(values.pop()),
        }
    }

    /// Sets `key` to `value`. A new entry follows the entry `preceding_key`, or else the last one.
    pub fn set_scalar(&self, key: &str, value: &str, preceding_key: &str) -> Option<Splice> {
        let new_entry = format!("{key}: {}", format_scalar(value));
        let Some(entry) = self.find_entry(key) else {
            let offset = self.find_entry(preceding_key).or(self.entries.last())?.range.end;
            let line_ending = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
            return Some(Splice::insert(offset, format!("{line_ending}{new_entry}")));
        };
        // Replacing only the old value preserves its quotes and a comment.
        Some(match self.find_value_range(entry).filter(|_| is_plain_text(value)) {
            Some(range) => Splice { range, text: value.to_owned() },
            None => Splice { range: entry.range.clone(), text: new_entry },
        })
    }

    fn find_entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    /// Returns `None` if the value is not written literally.
    fn find_value_range(&self, entry: &Entry) -> Option<Range<usize>> {
        let value = self.read_scalar(entry.key).ok()??;
        let (_, rest) = self.text[entry.range.clone()].split_once(':')?;
        let start = entry.range.end - rest.len() + rest.find(&value)?;
        Some(start..start + value.len())
    }
}

/// Returns the single line `value` as a YAML string.
pub fn format_scalar(value: &str) -> String {
    if is_plain_text(value) { value.to_owned() } else { format!("'{}'", value.replace('\'', "''")) }
}

/// Returns whether `value` is the same string with and without quotes.
fn is_plain_text(value: &str) -> bool {
    let keywords = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    value.starts_with(char::is_alphabetic)
        && value.chars().all(|character| character.is_alphanumeric() || " -_".contains(character))
        && !keywords.iter().any(|keyword| value.eq_ignore_ascii_case(keyword))
}

pub fn create_error(line: usize, message: &str) -> anyhow::Error {
    error_with_hint(format!("line {line}: {message}"), "correct the file; it was not changed")
}
