//! A parsed Markdown file, from which a plan reads the details of its tasks.

use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use tickoff_util::text::Document;

use super::dependencies::resolve_dependencies;
use super::grouping::{GroupedTasks, group_tasks};
use super::layout::TaskLayout;
use super::outline::{CheckboxState, Item, Outline};
use super::syntax::{
    get_indent, has_manual_marker, is_dependency_item, parse_note, parse_options, split_lines,
};
use crate::plan::{
    DependencyDeclarations, IgnoredItem, NoteHandling, SharedTasks, Task, TaskDetails,
    decode_plan_file,
};

#[derive(Debug)]
pub struct MarkdownDocument {
    pub source: Document,
    pub outline: Outline,
    /// The location of each task, by task index.
    pub layouts: Rc<[TaskLayout]>,
}

pub struct ParseResult {
    pub document: MarkdownDocument,
    /// The tasks, without their indices and keys.
    pub tasks: Vec<Task>,
    pub ignored: Vec<IgnoredItem>,
}

/// Fails if `bytes` is too large, is not valid text, or is nested too deeply.
pub fn parse_document(bytes: &[u8]) -> Result<ParseResult> {
    let source = decode_plan_file(bytes)?;
    let mut outline = Outline::parse(&source.text)?;
    let GroupedTasks { mut tasks, layouts, ignored } = group_tasks(&source.text, &mut outline);
    let document = MarkdownDocument { source, outline, layouts: layouts.into() };
    if ["manual", "Manual", "MANUAL"].iter().any(|word| document.source.text.contains(word)) {
        for (index, task) in tasks.iter_mut().enumerate() {
            task.is_manual |= document.is_manual(index, &task.title);
        }
    }
    Ok(ParseResult { document, tasks, ignored })
}

impl MarkdownDocument {
    pub fn to_bytes(&self) -> Vec<u8> {
        self.source.encode(&self.source.text)
    }

    /// Returns the item indices of the parents of the task at `index`, innermost first.
    pub fn iter_parents(&self, index: usize) -> impl Iterator<Item = usize> {
        self.outline.iter_item_chain(self.layouts[index].parent)
    }

    /// Returns the ticked items among the checkboxes and parents of the task at `index`.
    pub fn iter_ticked_items(&self, index: usize) -> impl Iterator<Item = &Item> {
        let checkboxes = self.layouts[index].checkboxes.iter().copied();
        checkboxes
            .chain(self.iter_parents(index))
            .map(|item| &self.outline.items[item])
            .filter(|item| item.state == CheckboxState::Done)
    }

    /// Returns the last checkbox of the task at `index`, under which new list items are inserted.
    pub fn get_last_item(&self, index: usize) -> &Item {
        let last = self.layouts[index].checkboxes.last().expect("every task has a checkbox");
        &self.outline.items[*last]
    }

    pub fn get_item_title(&self, item: &Item) -> &str {
        &self.source.text[item.title.clone()]
    }

    fn is_manual(&self, index: usize, title: &str) -> bool {
        let mut parent_titles =
            self.iter_parents(index).map(|item| self.get_item_title(&self.outline.items[item]));
        let is_manual_option =
            |&(_, options): &(usize, &str)| matches!(options, "manual" | "--manual");
        has_manual_marker(title)
            || parent_titles.any(has_manual_marker)
            || self.list_options(index).iter().any(is_manual_option)
    }

    /// Returns the words of the task at `index`, without ticks, options and `is_excluded` lines.
    fn normalize_text(&self, index: usize, is_excluded: impl Fn(&str) -> bool) -> String {
        let text = self.get_text(index).replace("[x]", "[ ]").replace("[X]", "[ ]");
        let lines = text.lines().filter(|line| parse_options(line).is_none() && !is_excluded(line));
        lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    /// Returns the text of `span` with line feeds, and without surrounding blank lines.
    fn extract_text(&self, span: Range<usize>) -> String {
        let text = self.source.text[span].trim_end().trim_start_matches(['\r', '\n']);
        if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n")
        } else {
            text.to_owned()
        }
    }
}

impl TaskDetails for MarkdownDocument {
    fn get_text(&self, index: usize) -> String {
        self.extract_text(self.layouts[index].span.clone())
    }

    fn get_normalized_text(&self, index: usize, notes: NoteHandling) -> String {
        self.normalize_text(index, |line| {
            notes == NoteHandling::Exclude && parse_note(line).is_some()
        })
    }

    fn get_inference_text(&self, index: usize) -> String {
        self.normalize_text(index, |line| parse_note(line).is_some() || is_dependency_item(line))
    }

    fn list_ancestors(&self, index: usize) -> Vec<String> {
        let parents = self.iter_parents(index).map(|item| self.outline.get_header_span(item));
        let headings = self
            .outline
            .iter_heading_chain(self.layouts[index].heading)
            .map(|heading| self.outline.headings[heading].span.clone());
        let mut ancestors: Vec<_> =
            parents.chain(headings).map(|span| self.extract_text(span)).collect();
        ancestors.reverse();
        ancestors
    }

    fn get_phase_titles(&self, index: usize) -> [&str; 2] {
        let layout = &self.layouts[index];
        [
            layout.heading.map_or("", |heading| &self.outline.headings[heading].text),
            layout.parent.map_or("", |item| self.get_item_title(&self.outline.items[item])),
        ]
    }

    fn get_context(&self) -> String {
        let mut task_spans: Vec<_> = (0..self.layouts.len())
            .flat_map(|index| self.iter_parents(index))
            .map(|item| self.outline.get_header_span(item))
            .chain(self.layouts.iter().map(|layout| layout.span.clone()))
            .collect();
        task_spans.sort_unstable_by_key(|span| span.start);
        let mut paragraphs = Vec::new();
        let mut offset = 0;
        for span in task_spans {
            paragraphs.push(self.extract_text(offset..span.start.max(offset)));
            offset = offset.max(span.end);
        }
        paragraphs.push(self.extract_text(offset..self.source.text.len()));
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join("\n\n")
    }

    fn list_notes(&self, index: usize) -> Vec<&str> {
        let lines = split_lines(&self.source.text[self.layouts[index].span.clone()]);
        lines.filter_map(parse_note).map(str::trim_end).collect()
    }

    fn list_options(&self, index: usize) -> Vec<(usize, &str)> {
        let parent_spans = self.iter_parents(index).map(|item| self.outline.get_header_span(item));
        let mut entries = Vec::new();
        for span in parent_spans.chain([self.layouts[index].span.clone()]) {
            let mut offset = span.start;
            for line in split_lines(&self.source.text[span]) {
                if let Some(options) = parse_options(line)
                    && !self.outline.is_literal(offset + get_indent(line).len())
                {
                    entries.push((self.outline.get_line_number(offset), options));
                }
                offset += line.len() + 1;
            }
        }
        entries.sort_unstable();
        entries
    }

    fn list_checkbox_lines(&self, index: usize) -> Vec<usize> {
        let layout = &self.layouts[index];
        let items = layout.checkboxes.iter().chain(&layout.completed_parents);
        items.map(|&item| self.outline.items[item].line).collect()
    }

    fn list_ticked_titles(&self, index: usize) -> Vec<&str> {
        self.iter_ticked_items(index).map(|item| self.get_item_title(item)).collect()
    }

    fn count_ticks(&self) -> usize {
        self.outline.items.iter().filter(|item| item.state == CheckboxState::Done).count()
    }

    fn resolve_dependencies(&self, tasks: &SharedTasks) -> DependencyDeclarations {
        resolve_dependencies(&self.source.text, &self.outline, &self.layouts, tasks)
    }
}
