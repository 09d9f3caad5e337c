//! Finds the examples in Rust doc comments and Python docstrings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tickoff_util::text::{contains_word, split_words};

use super::sections::{iter_line_ranges, replace_ranges};
use super::syntax::{Language, TokenKind, tokenize};

/// The doc comments or docstrings of one version of a file.
pub struct Doctests<'a> {
    text: &'a str,
    comments: Vec<DocComment<'a>>,
}

struct DocComment<'a> {
    /// Identifies the documented item. It is not always unique.
    owner: &'a str,
    range: Range<usize>,
    /// The lines of each example that a test runner executes.
    examples: Vec<Vec<&'a str>>,
}

impl<'a> Doctests<'a> {
    pub fn find(text: &'a str, language: Language) -> Self {
        let comments = match language {
            Language::Rust => list_doc_comments(text),
            Language::Python => list_docstrings(text),
            _ => Vec::new(),
        };
        Self { text, comments }
    }

    pub fn has_example_missing_from(&self, other: &Self) -> bool {
        self.iter_comments_missing_from(other).next().is_some()
    }

    /// Returns this text with each comment of `donor` that has an example which this text lacks, in
    /// place of the comment of the same item. Returns `None` if there is no such pair of comments.
    pub fn splice_comments(&self, donor: &Self) -> Option<String> {
        // Among the comments of one owner, those that have changed are paired first.
        let mut candidates = HashMap::<_, Vec<_>>::new();
        let changed: Vec<_> = self.iter_comments_missing_from(donor).collect();
        for comment in self.comments.iter().rev().chain(changed.into_iter().rev()) {
            candidates.entry(comment.owner).or_default().push(&comment.range);
        }
        let mut replacements = HashMap::new();
        for comment in donor.iter_comments_missing_from(self) {
            if let Some(range) = candidates.get_mut(comment.owner).and_then(Vec::pop) {
                let text = donor.text[comment.range.clone()].to_owned();
                replacements.entry(range.clone()).or_insert(text);
            }
        }
        (!replacements.is_empty()).then(|| replace_ranges(self.text, Vec::from_iter(replacements)))
    }

    fn iter_comments_missing_from(&self, other: &Self) -> impl Iterator<Item = &DocComment<'a>> {
        let examples: HashSet<_> =
            other.comments.iter().flat_map(|other| &other.examples).collect();
        self.comments.iter().filter(move |comment| {
            comment.examples.iter().any(|example| !examples.contains(example))
        })
    }
}

fn list_doc_comments(text: &str) -> Vec<DocComment<'_>> {
    let get_prefix = |line: &str| {
        ["///", "//!"].into_iter().find(|prefix| line.trim_start().starts_with(prefix))
    };
    let lines: Vec<_> = iter_line_ranges(text).collect();
    let mut comments = Vec::new();
    let mut owner = "";
    // In reverse, because a comment precedes its item.
    for block in lines.chunk_by(|(_, left), (_, right)| get_prefix(left) == get_prefix(right)).rev()
    {
        let mut trimmed_lines = block.iter().map(|(_, line)| line.trim());
        let Some(prefix) = get_prefix(block[0].1) else {
            let declaration = trimmed_lines.find(|line| !line.starts_with('#'));
            owner = declaration
                .and_then(|line| line.split(['(', '<', '{', '=']).next())
                .unwrap_or(owner);
            continue;
        };
        comments.push(DocComment {
            owner: if prefix == "//!" { prefix } else { owner },
            range: block[0].0.start..block[block.len() - 1].0.end,
            examples: list_rust_examples(trimmed_lines.map(|line| line[prefix.len()..].trim())),
        });
    }
    comments.reverse();
    comments
}

fn list_rust_examples<'a>(mut lines: impl Iterator<Item = &'a str>) -> Vec<Vec<&'a str>> {
    const TEST_ATTRIBUTE_WORDS: &str = "rust should panic no run compile fail";
    let is_fence = |line: &&str| line.starts_with("```");
    let mut examples = Vec::new();
    while let Some(fence) = lines.find(is_fence) {
        let code = lines.by_ref().take_while(|line| !is_fence(line));
        let example = std::iter::once(fence).chain(code).collect();
        let is_test_attribute =
            |word: &str| contains_word(TEST_ATTRIBUTE_WORDS, word) || word.starts_with("edition");
        if split_words(fence).all(is_test_attribute) {
            examples.push(example);
        }
    }
    examples
}

fn list_docstrings(text: &str) -> Vec<DocComment<'_>> {
    let mut comments = Vec::new();
    let mut owner = "";
    let mut previous_text = "";
    for token in tokenize(text, Language::Python).unwrap_or_default() {
        if matches!(previous_text, "def" | "class") {
            owner = token.text;
        }
        previous_text = token.text;
        let content = token.get_unquoted_text();
        if token.kind == TokenKind::Literal && token.text.len() >= content.len() + 6 {
            let lines: Vec<_> = content.lines().map(str::trim).collect();
            let examples = lines.split(|line| line.is_empty()).filter_map(|paragraph| {
                let start = paragraph.iter().position(|line| line.starts_with(">>>"))?;
                Some(paragraph[start..].to_vec())
            });
            let range = token.offset..token.get_end_offset();
            comments.push(DocComment { owner, range, examples: examples.collect() });
        }
    }
    comments
}
