//! Writes ticks and notes. Each function returns the new file, in which all other bytes are unchanged.

use tickoff_util::text::truncate_line;

use super::document::{MarkdownDocument, parse_document};
use super::outline::{CheckboxState, Item};
use super::syntax::{NOTE_PREFIX, get_indent, parse_list_item, parse_note, split_lines};

const MAX_NOTE_CHARACTERS: usize = 1000;

/// Ticks the task at `index` and each parent that has no other open task, and adds `notes`.
pub fn tick_task(document: &MarkdownDocument, index: usize, notes: &[String]) -> Vec<u8> {
    let mut ticked_items = document.layouts[index].checkboxes.clone();
    for parent in document.iter_parents(index) {
        if iter_blocking_descendants(document, parent).all(|item| ticked_items.contains(&item)) {
            ticked_items.push(parent);
        }
    }
    let mut text = document.source.text.clone();
    // The reverse order keeps the remaining offsets valid when a wider space is replaced.
    ticked_items.sort_unstable();
    for item in ticked_items.into_iter().rev().map(|item| &document.outline.items[item]) {
        if item.state == CheckboxState::Open {
            set_checkbox(&mut text, item, "x");
        }
    }
    insert_notes(document, &text, index, notes).unwrap_or_else(|| document.source.encode(&text))
}

/// Unticks the task at `index` and its parents, except the items that have one of `kept_titles`.
pub fn untick_task(document: &MarkdownDocument, index: usize, kept_titles: &[&str]) -> Vec<u8> {
    document.source.encode(&clear_checkboxes(document, index, kept_titles))
}

/// Unticks the task at `index` and its parents, and removes `notes` from the task.
pub fn reopen_task(document: &MarkdownDocument, index: usize, notes: &[String]) -> Vec<u8> {
    let mut text = clear_checkboxes(document, index, &[]);
    let notes: Vec<_> = notes.iter().map(|note| truncate_line(note, MAX_NOTE_CHARACTERS)).collect();
    let item = document.get_last_item(index);
    // The lines are visited backwards, so that a removal does not shift the remaining offsets.
    let mut line_end = item.end_offset;
    while let Some(break_offset) = text[..line_end].rfind(['\n', '\r'])
        && break_offset > item.span.start
    {
        let is_crlf = text[..=break_offset].ends_with("\r\n");
        let previous_line_end = break_offset - usize::from(is_crlf);
        let note = parse_note(&text[break_offset + 1..line_end]);
        if note.is_some_and(|note| notes.iter().any(|removed| removed == note)) {
            text.replace_range(previous_line_end..line_end, "");
        }
        line_end = previous_line_end;
    }
    document.source.encode(&text)
}

/// Formats `contents` as list items nested in `item`. Each starts with a line break.
pub fn format_nested_items(
    document: &MarkdownDocument,
    item: &Item,
    contents: impl IntoIterator<Item = String>,
) -> String {
    let text = &document.source.text;
    let line_ending = detect_line_ending(text);
    let prefix = &text[item.span.start..item.bracket_offset];
    let content_indent: String = prefix.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
    let sibling_indent = split_lines(&text[item.span.start..item.end_offset])
        .skip(1)
        .find(|line| parse_list_item(line).is_some())
        .map(get_indent)
        .filter(|indent| indent.len() > get_indent(prefix).len());
    let indent = sibling_indent.unwrap_or(&content_indent);
    contents.into_iter().map(|content| format!("{line_ending}{indent}- {content}")).collect()
}

/// Returns `text` encoded, with `notes` under the task at `index`.
///
/// A new list item can change the nesting of the lines after it, for example after a code block.
/// A blank line is then added after the notes. Returns `None` if the nesting still changes, or if
/// there are no notes.
fn insert_notes(
    document: &MarkdownDocument,
    text: &str,
    index: usize,
    notes: &[String],
) -> Option<Vec<u8>> {
    if notes.is_empty() {
        return None;
    }
    let item = document.get_last_item(index);
    let contents = notes
        .iter()
        .map(|note| format!("{NOTE_PREFIX}{}", truncate_line(note, MAX_NOTE_CHARACTERS)));
    let note_items = format_nested_items(document, item, contents);
    let removed_length = document.source.text.len() - text.len();
    let (before, after) = text.split_at(item.end_offset - removed_length);
    ["", detect_line_ending(text)]
        .into_iter()
        .map(|separator| document.source.encode(&[before, &note_items, separator, after].concat()))
        .find(|bytes| {
            parse_document(bytes).is_ok_and(|new| has_same_nesting(document, &new.document))
        })
}

fn has_same_nesting(old: &MarkdownDocument, new: &MarkdownDocument) -> bool {
    let get_parent = |item: &Item| item.parent;
    old.layouts.len() == new.layouts.len()
        && old.outline.items.iter().map(get_parent).eq(new.outline.items.iter().map(get_parent))
}

fn clear_checkboxes(document: &MarkdownDocument, index: usize, kept_titles: &[&str]) -> String {
    let mut text = document.source.text.clone();
    for item in document.iter_ticked_items(index) {
        if !kept_titles.contains(&document.get_item_title(item)) {
            set_checkbox(&mut text, item, " ");
        }
    }
    text
}

fn set_checkbox(text: &mut String, item: &Item, marker: &str) {
    let start = item.bracket_offset + 1;
    text.replace_range(start..text.ceil_char_boundary(start + 1), marker);
}

/// Returns the indices of the items under the item `parent` that prevent it from being ticked: those
/// that are not done, not excluded and not parents themselves.
fn iter_blocking_descendants(
    document: &MarkdownDocument,
    parent: usize,
) -> impl Iterator<Item = usize> {
    let items = &document.outline.items;
    let is_task = move |index: usize| {
        document.layouts.binary_search_by_key(&items[index].line, |layout| layout.line).is_ok()
    };
    let is_parent = move |index: usize| {
        items.get(index + 1).is_some_and(|next| next.parent == Some(index)) && !is_task(index)
    };
    (parent + 1..items.len())
        .take_while(move |&index| items[index].parent.is_some_and(|ancestor| ancestor >= parent))
        .filter(move |&index| {
            items[index].state != CheckboxState::Done
                && !items[index].is_excluded
                && !is_parent(index)
        })
}

pub fn detect_line_ending(text: &str) -> &'static str {
    match text.find(['\r', '\n']).map(|offset| &text[offset..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}
