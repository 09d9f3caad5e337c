//! Adds tickoff's notes to a task's "Implementation Notes", and removes them without a trace.

use crate::tracker::editing::{NOTE_PREFIX, format_note};

const HEADING: &str = "## Implementation Notes";
const END_MARKER: &str = "<!-- SECTION:NOTES:END -->";
const EMPTY_SECTION: &str =
    "\n## Implementation Notes\n\n<!-- SECTION:NOTES:BEGIN -->\n<!-- SECTION:NOTES:END -->\n";

/// Returns `text` with a list item for each of `notes`.
pub fn add_notes(text: &str, notes: &[String]) -> String {
    if notes.is_empty() {
        return text.to_owned();
    }
    let Some(offset) = find_insertion_offset(text) else {
        return add_notes(&(text.to_owned() + &convert_line_endings(EMPTY_SECTION, text)), notes);
    };
    let format_item = |note: &String| format!("- {}\n", escape_markers(&format_note(note)));
    let items = convert_line_endings(&String::from_iter(notes.iter().map(format_item)), text);
    [&text[..offset], &items, &text[offset..]].concat()
}

/// Returns the start of the end marker's line. Early versions of Backlog.md write no markers, and
/// then it returns the start of the line after the heading.
fn find_insertion_offset(text: &str) -> Option<usize> {
    let mut heading_end = None;
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        if line.trim_end() == END_MARKER {
            return Some(offset);
        }
        offset += line.len();
        if line.trim_end() == HEADING && line.ends_with('\n') {
            heading_end = Some(offset);
        }
    }
    heading_end
}

/// Returns `text` as it was before [`add_notes`], and the notes.
pub fn extract_notes(text: &str) -> (String, Vec<String>) {
    if !text.contains(NOTE_PREFIX) {
        return (text.to_owned(), Vec::new());
    }
    let mut rest = String::new();
    let mut notes = Vec::new();
    for line in text.split_inclusive('\n') {
        match line.strip_prefix("- ").and_then(|item| item.strip_prefix(NOTE_PREFIX)) {
            Some(note) => notes.push(note.trim_end().to_owned()),
            None => rest += line,
        }
    }
    let without_section = rest.strip_suffix(&convert_line_endings(EMPTY_SECTION, text));
    (without_section.unwrap_or(&rest).to_owned(), notes)
}

/// Prevents Backlog.md from reading a comment in `text` as the boundary of a section.
pub fn escape_markers(text: &str) -> String {
    text.replace("<!--", "<\\!--")
}

/// Returns `addition` with the line endings of `text`.
fn convert_line_endings(addition: &str, text: &str) -> String {
    if text.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition.to_owned() }
}
