//! Finds dependency markers in a task's text, and the words after them that may be task ids.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::compile_regex;

use super::syntax::{parse_note, strip_list_marker};

/// The number of bytes that are examined before and after a marker.
const MAX_CONTEXT_BYTES: usize = 2_000;
const MAX_PROSE_REFERENCES: usize = 20;

/// How likely a marker is to declare a dependency.
#[derive(Clone, Copy, PartialEq)]
pub enum MarkerConfidence {
    /// `_Depends:_`, `⛔` or `dependsOn::`, which must be followed by an id.
    Field,
    /// `depends on` or `blocked by`, which may be prose.
    Phrase,
    /// `after`, which is usually prose.
    Word,
}

/// One dependency marker, with the possible ids that follow it.
pub struct Mention<'a> {
    pub offset: usize,
    pub confidence: MarkerConfidence,
    pub preceding_word: &'a str,
    /// Whether the marker is `⛔`.
    pub is_emoji: bool,
    pub is_parenthesized: bool,
    pub references: Vec<Reference<'a>>,
    /// Whether the marker is followed only by a list of ids or by "none".
    pub is_pure_list: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Reference<'a> {
    pub id: &'a str,
    /// The first id of the range that ends with `id`.
    pub range_start: Option<&'a str>,
    /// Whether the word "task" precedes it in the list.
    pub has_task_keyword: bool,
    pub has_hash_sign: bool,
    /// Whether a noun follows the list, as in "after 5 failures".
    pub is_quantity: bool,
    /// Whether it is in the prose after the list.
    pub is_in_prose: bool,
}

/// The groups are a field, a phrase and a word, as in [`MarkerConfidence`].
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"(⛔\u{fe0f}?|(?i-u:dependson::|depends[*_]*:))",
        r"|(?i-u:(depends on|blocked by|depend(?:ency|encies)[*_]*:)|(after))[*_:]*",
    ))
});

/// Matches one id with an optional parenthesized comment, and the separator before the next id.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"^[ \t\r\n*_`\[]*(?:- +)?(?<keyword>(?i-u:tasks?) +)?(?<hash>#)?",
        r"(?<id>[0-9A-Za-z]+(?:[._-][0-9A-Za-z]+)*)[*`]*(?: \([^)\n]*\))?",
        r"(?:(?<range> *(?:\.\.+|[–—~]|- |to |through |thru ))",
        r"|(?<separator>\]? *(?:[,;/、，&+] *(?:and )?|and )))?",
    ))
});

pub fn find_mentions(text: &str) -> impl Iterator<Item = Mention<'_>> {
    MARKER.captures_iter(text).filter_map(|captures| {
        let marker = captures.get_match();
        let is_field = captures.get(1).is_some();
        let is_word = captures.get(3).is_some();
        let is_emoji = marker.as_str().starts_with('⛔');

        let context_start =
            text.ceil_char_boundary(marker.start().saturating_sub(MAX_CONTEXT_BYTES));
        let context_end = text.floor_char_boundary(marker.end() + MAX_CONTEXT_BYTES);
        let before = text[context_start..marker.start()].rsplit(['\n', '\r']).next()?;
        let after = &text[marker.end()..context_end];
        let is_word_character = |c: char| c.is_ascii_alphabetic() || c == '-';
        let is_inside_word = before.ends_with(is_word_character)
            || !is_field && after.starts_with(is_word_character);
        if is_inside_word && !is_emoji || parse_note(before).is_some() {
            return None;
        }

        let starts_on_next_line =
            after.trim_start_matches([' ', '*', '_']).starts_with(['\r', '\n']);
        let confidence = if is_field && !starts_on_next_line {
            MarkerConfidence::Field
        } else if is_word {
            MarkerConfidence::Word
        } else {
            MarkerConfidence::Phrase
        };
        let (references, is_pure_list) = parse_references(after, starts_on_next_line);
        let preceding_word = before
            .trim_end()
            .rsplit([' ', '*', '`'])
            .find(|word| !word.is_empty())
            .unwrap_or_default();
        Some(Mention {
            offset: marker.start(),
            confidence,
            preceding_word,
            is_emoji,
            is_parenthesized: before.ends_with('('),
            references,
            is_pure_list,
        })
    })
}

/// Returns the references at the start of `text`, and the value of [`Mention::is_pure_list`].
/// If `allows_list_items` is set, each reference may be a nested list item.
fn parse_references(mut text: &str, allows_list_items: bool) -> (Vec<Reference<'_>>, bool) {
    let mut references = Vec::new();
    let mut range_start = None;
    let mut has_task_keyword = false;
    while let Some(captures) = REFERENCE.captures(text) {
        let id = captures.name("id").map_or("", |id| id.as_str());
        let rest = &text[captures.get_match().end()..];
        let is_not_applicable = id == "N" && rest.starts_with('A');
        if is_not_applicable {
            return (references, true);
        }
        if ["none", "nothing"].iter().any(|word| id.eq_ignore_ascii_case(word)) {
            return (references, get_next_word(rest).is_empty());
        }
        has_task_keyword |= captures.name("keyword").is_some();
        references.push(Reference {
            id,
            range_start,
            has_task_keyword,
            has_hash_sign: captures.name("hash").is_some(),
            ..Reference::default()
        });
        range_start = captures.name("range").map(|_| id);

        if allows_list_items
            && let Some(next_item) = strip_list_marker(rest.trim_start())
            && !next_item.starts_with('[')
        {
            text = next_item;
        } else if range_start.is_some() || captures.name("separator").is_some() {
            text = rest;
        } else if get_next_word(rest).is_empty() {
            return (references, true);
        } else {
            add_prose_references(rest, &mut references);
            return (references, false);
        }
    }
    (references, false)
}

/// Sets `is_quantity` on `references`, and appends the capitalized words in the first sentence of
/// `prose`, which is the text after the list.
fn add_prose_references<'a>(prose: &'a str, references: &mut Vec<Reference<'a>>) {
    let starts_with_verb =
        matches!(get_next_word(prose), "is" | "are" | "has" | "lands" | "completes" | "being");
    for reference in references.iter_mut() {
        reference.is_quantity = !starts_with_verb;
    }
    let line = prose.split(['\r', '\n', ')']).next().unwrap_or_default();
    let sentence = line.split(". ").next().unwrap_or_default();
    let prose_references = sentence
        .split([' ', ',', '`', '*'])
        .map(|word| word.trim_end_matches('.'))
        .filter(|word| word.starts_with(char::is_uppercase))
        .take(MAX_PROSE_REFERENCES)
        .map(|id| Reference { id, is_in_prose: true, ..Reference::default() });
    references.extend(prose_references);
}

fn get_next_word(text: &str) -> &str {
    text.trim_start_matches(' ')
        .split(|c: char| !c.is_alphanumeric() && c != '%')
        .next()
        .unwrap_or_default()
}
