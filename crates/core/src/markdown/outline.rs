//! Finds the headings, checkboxes and tables of a Markdown file, with their byte ranges.

use std::iter::successors;
use std::ops::Range;

use anyhow::Result;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use tickoff_util::diagnostic::error_with_hint;

use super::fences::{find_intended_blocks, has_nested_fence};
use super::spaces::{NormalizedText, is_space};
use super::syntax::{get_first_line, strip_list_marker};

const MAX_NESTING_DEPTH: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub headings: Vec<Heading>,
    pub items: Vec<Item>,
    pub tables: Vec<Table>,
    /// The ranges of the closed code fences, in file order.
    pub code_blocks: Vec<Range<usize>>,
    unclosed_fence_offset: Option<usize>,
    /// The code blocks that the author intended, if they differ because fences are nested.
    intended_code_blocks: Option<Vec<Range<usize>>>,
    /// The ranges of front matter, code fences, comments and inline code, in file order.
    literal_spans: Vec<Range<usize>>,
    line_starts: Vec<usize>,
    text_length: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The first row is the header.
    pub rows: Vec<TableRow>,
}

#[derive(Clone, Debug)]
pub struct TableRow {
    pub offset: usize,
    pub cells: Vec<Range<usize>>,
}

impl TableRow {
    pub fn get_cell<'a>(&self, text: &'a str, column: usize) -> &'a str {
        self.cells.get(column).and_then(|span| text.get(span.clone())).unwrap_or_default().trim()
    }

    pub fn iter_cells<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        (0..self.cells.len()).map(move |column| self.get_cell(text, column))
    }
}

#[derive(Clone, Debug)]
pub struct Heading {
    pub level: usize,
    pub span: Range<usize>,
    pub text: String,
    pub parent: Option<usize>,
}

/// A list item that starts with a checkbox.
#[derive(Clone, Debug)]
pub struct Item {
    pub state: CheckboxState,
    pub line: usize,
    /// The whole lines of the item, including nested content and following unindented fields.
    pub span: Range<usize>,
    /// The offset at which the Markdown list item ends, which excludes unindented fields.
    pub end_offset: usize,
    /// The offset of the checkbox's `[`.
    pub bracket_offset: usize,
    pub title: Range<usize>,
    pub is_quoted: bool,
    /// Whether the plan excludes the item, so that its parent can be ticked without it.
    pub is_excluded: bool,
    /// The index of the nearest enclosing item.
    pub parent: Option<usize>,
    /// The index of the last heading before the item.
    pub heading: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckboxState {
    Open,
    Done,
    /// `[ ]*`
    Optional,
    MissingText,
    MissingSpace,
    Unknown(char),
    /// `[]`, `[  ]` or `[ x]`
    Malformed,
}

impl Outline {
    /// Fails if lists and quotes are nested more than [`MAX_NESTING_DEPTH`] levels deep.
    pub fn parse(source: &str) -> Result<Self> {
        let text = &replace_lone_carriage_returns(source);
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(line_ends).collect();
        let mut outline = Self { line_starts, text_length: text.len(), ..Self::default() };
        let body_start = measure_front_matter(text);
        outline.literal_spans.push(0..body_start);

        // For each enclosing list item, the index of the nearest checkbox item at or above it.
        let mut item_stack: Vec<Option<usize>> = Vec::new();
        let mut quote_depth = 0;
        let mut is_in_heading = false;
        let body = NormalizedText::new(&text[body_start..]);
        let to_offset = |offset| body_start + body.to_source_offset(offset);
        let parser = Parser::new_ext(&body.text, Options::ENABLE_TABLES);
        for (event, span) in parser.into_offset_iter() {
            let span = to_offset(span.start)..to_offset(span.end);
            let depth = item_stack.len() + quote_depth;
            if depth > MAX_NESTING_DEPTH {
                let line = outline.get_line_number(span.start);
                return Err(error_with_hint(
                    format!("line {line} is nested more than {MAX_NESTING_DEPTH} levels deep"),
                    "flatten its lists and quotes",
                ));
            }
            match event {
                Event::Start(Tag::Item) => {
                    let parent = item_stack.last().copied().flatten();
                    let item = outline.add_item(text, span, parent, quote_depth > 0);
                    item_stack.push(item.or(parent));
                }
                Event::End(TagEnd::Item) => {
                    item_stack.pop();
                }
                Event::Start(Tag::BlockQuote(_)) => quote_depth += 1,
                Event::End(TagEnd::BlockQuote(_)) => quote_depth -= 1,
                Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                    outline.add_heading(level as usize, span);
                    is_in_heading = true;
                }
                Event::End(TagEnd::Heading(_)) => is_in_heading = false,
                Event::Text(content) | Event::Code(content) if is_in_heading => {
                    if let Some(heading) = outline.headings.last_mut() {
                        heading.text.push_str(&content);
                    }
                }
                // An unclosed fence extends to the end of the file. It is not recorded as a literal,
                // so that the checkboxes after it are reported.
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
                    if span.end == text.len() && !text.trim_end().ends_with(['`', '~']) =>
                {
                    outline.unclosed_fence_offset = Some(span.start);
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                    outline.code_blocks.push(span.clone());
                    outline.literal_spans.push(span);
                }
                Event::Code(_) => outline.literal_spans.push(span),
                Event::Start(Tag::Table(_)) => outline.tables.push(Table::default()),
                Event::Start(Tag::TableHead | Tag::TableRow) => outline.add_table_row(span.start),
                Event::Start(Tag::TableCell) => outline.add_table_cell(span),
                Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)
                    if text[span.clone()].trim_start().starts_with("<!--") =>
                {
                    outline.literal_spans.push(span);
                }
                _ => {}
            }
        }
        if outline.code_blocks.iter().any(|span| has_nested_fence(&text[span.clone()])) {
            outline.intended_code_blocks = Some(find_intended_blocks(text));
        }
        Ok(outline)
    }

    /// Returns the one-based number of the line that contains `offset`.
    pub fn get_line_number(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// Returns whether `offset` is in front matter, code or a comment.
    pub fn is_literal(&self, offset: usize) -> bool {
        is_in_spans(&self.literal_spans, offset)
    }

    /// Returns whether `offset` is in a code block only because a fence is unclosed or paired wrongly.
    pub fn is_hidden_by_fence(&self, offset: usize) -> bool {
        self.unclosed_fence_offset.is_some_and(|start| start <= offset)
            || self.intended_code_blocks.as_ref().is_some_and(|intended_blocks| {
                is_in_spans(&self.code_blocks, offset) && !is_in_spans(intended_blocks, offset)
            })
    }

    /// Returns the offset and the content of each line of `text`, from which this outline was parsed.
    pub fn iter_lines<'a>(&self, text: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
        self.line_starts.iter().map(move |&start| (start, get_first_line(&text[start..])))
    }

    /// Returns the span of the heading at `index`, up to the next heading of its level or above.
    pub fn get_section_span(&self, index: usize) -> Range<usize> {
        let heading = &self.headings[index];
        let next = self.headings[index + 1..].iter().find(|next| next.level <= heading.level);
        heading.span.start..next.map_or(self.text_length, |next| next.span.start)
    }

    /// Returns the indices of the items in `span`.
    pub fn get_item_range(&self, span: &Range<usize>) -> Range<usize> {
        let count_before = |offset| self.items.partition_point(|item| item.bracket_offset < offset);
        count_before(span.start)..count_before(span.end)
    }

    /// Returns the span of the item at `index`, up to the first checkbox that is nested in it.
    pub fn get_header_span(&self, index: usize) -> Range<usize> {
        let span = &self.items[index].span;
        let next_start = self.items.get(index + 1).map_or(span.end, |next| next.span.start);
        span.start..span.end.min(next_start)
    }

    /// Returns the item index `first` and the indices of its ancestors, innermost first.
    pub fn iter_item_chain(&self, first: Option<usize>) -> impl Iterator<Item = usize> {
        successors(first, |&index| self.items[index].parent)
    }

    /// Returns the heading index `first` and the indices of its ancestors, innermost first.
    pub fn iter_heading_chain(&self, first: Option<usize>) -> impl Iterator<Item = usize> {
        successors(first, |&index| self.headings[index].parent)
    }

    fn add_heading(&mut self, level: usize, span: Range<usize>) {
        let parent = self
            .iter_heading_chain(self.headings.len().checked_sub(1))
            .find(|&index| self.headings[index].level < level);
        self.headings.push(Heading { level, span, text: String::new(), parent });
    }

    /// Adds the list item at `span` and returns its index, if it starts with a checkbox.
    fn add_item(
        &mut self,
        text: &str,
        span: Range<usize>,
        parent: Option<usize>,
        is_quoted: bool,
    ) -> Option<usize> {
        // After a tab, the parser's span can start before the item's first line.
        let item = text[span.clone()].trim_start_matches(|c: char| c.is_whitespace() || c == '>');
        let content = strip_list_marker(item)?;
        let (state, rest) = parse_checkbox(content)?;
        let bracket_offset = span.end - content.len();
        let rest = rest.strip_prefix(is_space).unwrap_or(rest);
        let title_start = span.end - rest.trim_start_matches([' ', '\t']).len();
        let title_end = title_start + get_first_line(&text[title_start..]).trim_end().len();
        let content_end = span.start + text[span.clone()].trim_end().len();
        let end_offset = content_end + get_first_line(&text[content_end..]).len();
        let line = self.get_line_number(bracket_offset);
        self.items.push(Item {
            state,
            line,
            span: self.line_starts[line - 1]..end_offset,
            end_offset,
            bracket_offset,
            title: title_start..title_end,
            is_quoted,
            is_excluded: false,
            parent,
            heading: self.headings.len().checked_sub(1),
        });
        Some(self.items.len() - 1)
    }

    fn add_table_row(&mut self, offset: usize) {
        if let Some(table) = self.tables.last_mut() {
            table.rows.push(TableRow { offset, cells: Vec::new() });
        }
    }

    fn add_table_cell(&mut self, span: Range<usize>) {
        if let Some(row) = self.tables.last_mut().and_then(|table| table.rows.last_mut()) {
            row.cells.push(span);
        }
    }
}

/// Returns whether `offset` is in one of `spans`, which must be sorted and disjoint.
fn is_in_spans(spans: &[Range<usize>], offset: usize) -> bool {
    let preceding_count = spans.partition_point(|span| span.start <= offset);
    spans[..preceding_count].last().is_some_and(|span| span.contains(&offset))
}

/// Replaces each carriage return that is not part of a CRLF with a line feed. Offsets are unchanged.
fn replace_lone_carriage_returns(source: &str) -> String {
    source.split("\r\n").map(|part| part.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n")
}

/// Returns the length of the front matter, or 0. The parser's own option accepts front matter
/// anywhere in a file, which would hide the checkboxes between two thematic breaks.
fn measure_front_matter(text: &str) -> usize {
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| matches!(line.trim_end(), "---" | "+++")) else {
        return 0;
    };
    let mut length = opening.len();
    for (index, line) in lines.enumerate() {
        length += line.len();
        if index == 0 && (!line.contains([':', '=']) || strip_list_marker(line).is_some()) {
            break;
        }
        if line.trim_end() == opening.trim_end() {
            return length;
        }
    }
    0
}

/// Returns the state of the checkbox at the start of `content`, and the text after it.
pub fn parse_checkbox(content: &str) -> Option<(CheckboxState, &str)> {
    let after_bracket = content.strip_prefix('[')?;
    let (length, _) = after_bracket.char_indices().take(4).find(|&(_, c)| c == ']')?;
    let marker = after_bracket[..length].trim_end_matches('\u{fe0f}');
    let rest = &after_bracket[length + 1..];
    let is_link = rest.starts_with(['(', '[', ':']);
    let mut characters = marker.chars();
    let state = match (characters.next(), characters.next()) {
        (Some(space), None) if is_space(space) => CheckboxState::Open,
        _ if is_link => return None,
        (Some('x' | 'X'), None) => CheckboxState::Done,
        (Some(other), None) => return Some((CheckboxState::Unknown(other), rest)),
        _ if matches!(marker.trim(), "" | "x" | "X") => {
            return Some((CheckboxState::Malformed, rest));
        }
        _ => return None,
    };
    let after_asterisk = rest.strip_prefix('*').or_else(|| rest.strip_prefix("\\*"));
    Some(match after_asterisk {
        Some(rest) if !rest.starts_with('*') => (CheckboxState::Optional, rest),
        _ if get_first_line(rest).trim().is_empty() => (CheckboxState::MissingText, rest),
        _ if !rest.starts_with(is_space) => (CheckboxState::MissingSpace, rest),
        _ => (state, rest),
    })
}
