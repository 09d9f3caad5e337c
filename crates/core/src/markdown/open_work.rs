//! Finds the lines that resemble tasks, but are not checkbox list items and so cannot be ticked.

use std::cell::OnceCell;

use super::headings;
use super::keywords::{self, normalize_words};
use super::layout::TaskLayout;
use super::outline::{CheckboxState, Outline, Table, TableRow, parse_checkbox};
use super::references::References;
use super::scopes::Scopes;
use super::status_marks::{StatusMark, parse_status_field, parse_status_mark};
use super::syntax::{
    get_first_line, get_indent, is_struck_through, parse_list_item, strip_list_marker,
};
use super::tables::{is_work_table, list_open_rows};
use crate::plan::{IgnoredItem, IgnoredKind, Task};

const UNPARSED_CHECKBOX: &str =
    "not a Markdown list item: check for a wrong indent or a missing blank line";
const HIDDEN_BY_FENCE: &str =
    "hidden by an unclosed fence, or by a fence that is not longer than one inside it";

/// `tasks` must be in file order.
pub fn find_unparsed_work(
    text: &str,
    outline: &Outline,
    scopes: &Scopes,
    tasks: &[(Task, TaskLayout)],
) -> Vec<IgnoredItem> {
    let scanner = Scanner { text, outline, scopes, tasks, references: OnceCell::new() };
    let mut items = scanner.scan_lines();
    items.extend(outline.tables.iter().flat_map(|table| scanner.scan_table(table)));
    items
}

struct Scanner<'a> {
    text: &'a str,
    outline: &'a Outline,
    scopes: &'a Scopes<'a>,
    tasks: &'a [(Task, TaskLayout)],
    references: OnceCell<References<'a>>,
}

impl Scanner<'_> {
    fn scan_lines(&self) -> Vec<IgnoredItem> {
        let mut found_items = Vec::new();
        let mut item_lines = self.outline.items.iter().map(|item| item.line).peekable();
        let mut list = MarkedList::default();
        for (number, (line_start, line)) in (1..).zip(self.outline.iter_lines(self.text)) {
            let offset = line_start + get_indent(line).len();
            let line = line.trim();
            if std::iter::from_fn(|| item_lines.next_if_eq(&number)).count() > 0 {
                list.mark_count += 1;
                continue;
            }
            let is_hidden = self.outline.is_hidden_by_fence(offset);
            if line.is_empty() || self.outline.is_literal(offset) && !is_hidden {
                continue;
            }
            let item_content = parse_list_item(line);
            let mark = item_content.and_then(parse_status_mark);
            let mark = mark.filter(|(_, title)| !is_legend(title)).map(|(mark, _)| mark);
            if item_content.is_none() && offset == line_start {
                found_items.extend(list.finish());
            }
            list.mark_count += usize::from(mark.is_some());
            if let Some((state, _)) = strip_list_marker(line).and_then(parse_checkbox)
                && matches!(state, CheckboxState::Open | CheckboxState::Done)
            {
                let reason = if is_hidden { HIDDEN_BY_FENCE } else { UNPARSED_CHECKBOX };
                found_items.push(self.create_item(number, reason, state == CheckboxState::Open));
            } else if is_hidden && is_task_heading(line) {
                let reason = format!("a task heading that is {HIDDEN_BY_FENCE}");
                found_items.push(self.create_item(number, &reason, true));
            } else if let Some(reason) = self.describe_open_line(offset, line) {
                let item = self.create_item(number, reason, true);
                if mark == Some(StatusMark::InProgress) {
                    list.items_in_progress.push(item);
                } else {
                    found_items.push(item);
                }
            }
        }
        found_items.extend(list.finish());
        found_items
    }

    /// Returns why `line`, which starts at `offset`, is open work in another notation than a checkbox.
    fn describe_open_line(&self, offset: usize, line: &str) -> Option<&'static str> {
        if is_xml_task(&self.text[offset..]) {
            return Some(
                "an XML `<task>`, as in GSD's plan format, has no status to update: rewrite it as `- [ ] …`",
            );
        }
        let item_content = parse_list_item(line);
        let content = item_content.unwrap_or(line);
        if parse_status_field(content).is_some_and(|status| keywords::OPEN_STATUS.contains(&status))
        {
            let is_untracked = self.find_empty_section(offset).is_some_and(|heading| {
                headings::parse_numbered_title(headings::get_title(heading)).is_some()
            });
            return (is_untracked && !self.is_in_task(offset)).then_some(
                "a section with an open status has no checkbox to tick: add `- [ ] …` under it",
            );
        }
        let (mark, title) =
            parse_status_mark(content.trim_start_matches(['•', '◦', '–', '#', '\\', '-']))?;
        let is_open = match mark {
            StatusMark::Open => !line.starts_with('#') || self.find_empty_section(offset).is_some(),
            StatusMark::InProgress => item_content.and_then(parse_status_mark).is_some(),
            StatusMark::Done => false,
        };
        (is_open && !is_legend(title) && !is_struck_through(title) && !self.is_in_task(offset))
            .then_some(
                "marked as open, but not a checkbox that can be ticked: rewrite it as `- [ ] …`",
            )
    }

    /// Returns the heading of the section at `offset`, if no checkbox tracks that section, and it is not
    /// reported as a task heading.
    fn find_empty_section(&self, offset: usize) -> Option<&str> {
        let headings = &self.outline.headings;
        let index =
            headings.partition_point(|heading| heading.span.start <= offset).checked_sub(1)?;
        let heading = &headings[index];
        let is_empty = headings::parse_task_id(&heading.text).is_none()
            && self.outline.get_item_range(&self.outline.get_section_span(index)).is_empty()
            && !self.is_tracked(&heading.text, offset);
        is_empty.then_some(&heading.text)
    }

    fn scan_table(&self, table: &Table) -> Vec<IgnoredItem> {
        let Some(header) = table.rows.first() else { return Vec::new() };
        // The cell `2` in the column `Phase` names `Phase 2`.
        let is_tracked = |row: &TableRow| {
            header.iter_cells(self.text).zip(row.iter_cells(self.text)).any(|(column, cell)| {
                let numbered = format!("{column} {}", cell.trim_matches('*'));
                self.is_tracked(cell, row.offset) || self.is_tracked(&numbered, row.offset)
            })
        };
        let is_work = is_work_table(self.text, header);
        let reason = if is_work {
            "a table row with an open status cannot be ticked: rewrite it as `- [ ] …`"
        } else {
            "a row of a table that does not list work"
        };
        (list_open_rows(self.text, table).into_iter())
            .filter(|row| !self.is_in_task(row.offset) && !is_tracked(row))
            .map(|row| self.create_item(self.outline.get_line_number(row.offset), reason, is_work))
            .collect()
    }

    /// Returns whether `title`, which is at `offset`, names work that checkboxes already track.
    fn is_tracked(&self, title: &str, offset: usize) -> bool {
        let create_references = || References::new(self.text, self.outline, self.tasks);
        self.references.get_or_init(create_references).has_title(title, offset)
    }

    /// Returns whether `offset` is in the text that the agent of a task receives.
    fn is_in_task(&self, offset: usize) -> bool {
        let count = self.tasks.partition_point(|(_, layout)| layout.span.start <= offset);
        self.tasks[..count].last().is_some_and(|(_, layout)| layout.span.contains(&offset))
    }

    fn create_item(&self, line: usize, reason: &str, is_open: bool) -> IgnoredItem {
        match self.scopes.get(line).and_then(|scope| scope.describe_exclusion()) {
            Some(reason) => IgnoredItem { line, reason, kind: IgnoredKind::Excluded },
            None => IgnoredItem { line, reason: reason.into(), kind: IgnoredKind::new(is_open) },
        }
    }
}

/// The state of the list that is being scanned.
#[derive(Default)]
struct MarkedList {
    /// The number of its items with a checkbox or a status mark.
    mark_count: usize,
    items_in_progress: Vec<IgnoredItem>,
}

impl MarkedList {
    /// Ends the list, and returns its items in progress. A list's only mark is a decoration.
    fn finish(&mut self) -> Vec<IgnoredItem> {
        let Self { mark_count, items_in_progress } = std::mem::take(self);
        if mark_count > 1 { items_in_progress } else { Vec::new() }
    }
}

fn is_task_heading(line: &str) -> bool {
    line.starts_with('#') && headings::parse_task_id(line.trim_start_matches(['#', ' '])).is_some()
}

/// Returns whether the tasks of `text` are XML elements. Its checkboxes then only verify them.
pub fn has_xml_tasks(text: &str, outline: &Outline) -> bool {
    text.match_indices("<task").any(|(offset, _)| {
        let before = text[..offset].trim_end_matches([' ', '\t']);
        (before.is_empty() || before.ends_with(['\n', '\r']))
            && is_xml_task(&text[offset..])
            && !outline.is_literal(offset)
    })
}

/// Returns whether `text` starts with a `<task>` element that has a type or a name. A prompt also uses
/// the bare element, to enclose a checklist.
fn is_xml_task(text: &str) -> bool {
    text.strip_prefix("<task ").is_some_and(|rest| get_first_line(rest).contains("=\""))
        || text.strip_prefix("<task>").is_some_and(|rest| rest.trim_start().starts_with("<name>"))
}

/// Returns whether the `title` after a mark only explains that mark, as in "⬜ = not started".
fn is_legend(title: &str) -> bool {
    let title = title.trim_start_matches(['\u{fe0f}', '*', '`', ' ']);
    let first_clause =
        title.trim_start_matches(['-', ':', ' ']).split(['|', '·', ',', '/', '(']).next();
    let words = normalize_words(first_clause.unwrap_or_default());
    title.starts_with('=') || words.is_empty() || keywords::OPEN_STATUS.contains(&words)
}
