//! Converts the lines of a file's patch to table rows, with syntax classes and changed words.

use std::ops::Range;

use super::patch::{LineKind, PatchLine};
use super::syntax::{Token, Tokenizer};
use super::words::find_changed_ranges;

/// A longer line is truncated.
const MAX_LINE_BYTES: usize = 5_000;
/// A longer line is plain text, because grammars and word diffs take more than linear time.
const MAX_HIGHLIGHTED_LINE_BYTES: usize = 500;
/// The later lines of a file are plain text.
const MAX_HIGHLIGHTED_LINES: usize = 4_000;

pub struct Row<'a> {
    pub line: PatchLine<'a>,
    pub segments: Vec<Segment<'a>>,
    pub omitted_byte_count: usize,
}

/// A part of a line with one style.
pub struct Segment<'a> {
    pub text: &'a str,
    pub css_class: &'static str,
    pub is_changed: bool,
}

impl Row<'_> {
    pub fn get_css_class(&self) -> &'static str {
        match self.line.kind {
            LineKind::HunkHeader => "hunk",
            LineKind::Context => "context",
            LineKind::Added => "added",
            LineKind::Removed => "removed",
            LineKind::Note => "note",
        }
    }

    /// Returns the line number to which a comment refers, or `None` if the row is not source code.
    pub fn get_line_number(&self) -> Option<usize> {
        self.line.new_number.or(self.line.old_number)
    }
}

/// Returns a row for each of `lines`. `path` selects the grammar.
pub fn build_rows<'a>(path: &str, lines: Vec<PatchLine<'a>>) -> Vec<Row<'a>> {
    let initial_tokenizer = Tokenizer::for_path(path);
    let (mut old_tokenizer, mut new_tokenizer) = (None, None);
    let mut changed_ranges = vec![Vec::new(); lines.len()];
    for (old_index, new_index) in pair_replaced_lines(&lines) {
        let (old, new) = (lines[old_index].text, lines[new_index].text);
        if should_highlight(old_index, old) && should_highlight(new_index, new) {
            [changed_ranges[old_index], changed_ranges[new_index]] = find_changed_ranges(old, new);
        }
    }

    let build_row = |(index, line): (usize, PatchLine<'a>)| {
        if line.kind == LineKind::HunkHeader {
            old_tokenizer.clone_from(&initial_tokenizer);
            new_tokenizer.clone_from(&initial_tokenizer);
        }
        let is_highlighted = should_highlight(index, line.text);
        let tokenize = |tokenizer: &mut Option<Tokenizer>, number: Option<usize>| {
            tokenizer
                .as_mut()
                .filter(|_| is_highlighted && number.is_some())?
                .tokenize_line(line.text)
        };
        // A context line advances both tokenizers.
        let old_tokens = tokenize(&mut old_tokenizer, line.old_number);
        let tokens = tokenize(&mut new_tokenizer, line.new_number).or(old_tokens);
        let text = &line.text[..line.text.floor_char_boundary(MAX_LINE_BYTES)];
        Row {
            segments: split_segments(text, &tokens.unwrap_or_default(), &changed_ranges[index]),
            omitted_byte_count: line.text.len() - text.len(),
            line,
        }
    };
    lines.into_iter().enumerate().map(build_row).collect()
}

fn should_highlight(line_index: usize, text: &str) -> bool {
    line_index < MAX_HIGHLIGHTED_LINES && text.len() <= MAX_HIGHLIGHTED_LINE_BYTES
}

/// Returns the indices of each removed line and of the added line at the same offset after it.
fn pair_replaced_lines(lines: &[PatchLine]) -> Vec<(usize, usize)> {
    let blocks: Vec<_> = lines.chunk_by(|a, b| a.kind == b.kind).collect();
    let mut pairs = Vec::new();
    let mut start = 0;
    for adjacent in blocks.windows(2) {
        let (removed, added) = (adjacent[0], adjacent[1]);
        let is_replacement =
            removed[0].kind == LineKind::Removed && added[0].kind == LineKind::Added;
        if is_replacement {
            let added_start = start + removed.len();
            pairs.extend((start..added_start).zip(added_start..added_start + added.len()));
        }
        start += removed.len();
    }
    pairs
}

/// Splits `text` at the boundaries of both `tokens` and `changed_ranges`.
fn split_segments<'a>(
    text: &'a str,
    tokens: &[Token],
    changed_ranges: &[Range<usize>],
) -> Vec<Segment<'a>> {
    let mut offsets = vec![0, text.len()];
    offsets.extend(tokens.iter().map(|token| token.end));
    offsets.extend(changed_ranges.iter().flat_map(|range| [range.start, range.end]));
    offsets.sort_unstable();
    offsets.dedup();
    let segments = offsets.windows(2).map(|pair| {
        let token = tokens.get(tokens.partition_point(|token| token.end <= pair[0]));
        Segment {
            text: &text[pair[0]..pair[1]],
            css_class: token.map_or("", |token| token.css_class),
            is_changed: changed_ranges.iter().any(|range| range.contains(&pair[0])),
        }
    });
    segments.collect()
}
