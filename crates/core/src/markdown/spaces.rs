//! Replaces typographic spaces in the markup of checkboxes and headings, for the Markdown parser.
//!
//! Text that is pasted from a web page or typed with an input method has such spaces. They look like
//! ordinary ones, but CommonMark recognizes no list item or heading with them.

use std::borrow::Cow;

pub struct NormalizedText<'a> {
    pub text: Cow<'a, str>,
    /// For each replacement, the offset after it in `text`, and the total of removed bytes up to it.
    shifts: Vec<(usize, usize)>,
}

impl<'a> NormalizedText<'a> {
    pub fn new(source: &'a str) -> Self {
        let mut shifts = Vec::new();
        if source.is_ascii() {
            return Self { text: source.into(), shifts };
        }
        let mut text = String::with_capacity(source.len());
        let mut removed_length = 0;
        for line in source.split_inclusive('\n') {
            let (markup, content) = line.split_at(measure_markup(line));
            for character in markup.chars() {
                if is_space(character) && !character.is_ascii() {
                    let replacement = if character == '\u{3000}' { "  " } else { " " };
                    text.push_str(replacement);
                    removed_length += character.len_utf8() - replacement.len();
                    shifts.push((text.len(), removed_length));
                } else {
                    text.push(character);
                }
            }
            text.push_str(content);
        }
        Self { text: text.into(), shifts }
    }

    /// Converts an `offset` in the normalized text to an offset in the source.
    pub fn to_source_offset(&self, offset: usize) -> usize {
        let shift_count = self.shifts.partition_point(|&(end, _)| end <= offset);
        offset + self.shifts[..shift_count].last().map_or(0, |&(_, removed_length)| removed_length)
    }
}

/// Returns whether `character` is a tab or a visible space of any width.
pub fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}')
}

/// Returns the length of the indentation and markers of `line`, if it is a heading or a checkbox.
fn measure_markup(line: &str) -> usize {
    let content = line
        .trim_start_matches(|c: char| is_space(c) || c.is_ascii_digit() || "-*+.)>".contains(c));
    if content.starts_with('[') {
        line.len() - content.len()
    } else if let Some(heading) = line.strip_prefix('#') {
        line.len() - heading.trim_start_matches('#').trim_start_matches(is_space).len()
    } else {
        0
    }
}
