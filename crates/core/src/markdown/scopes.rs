//! Finds the lines that a heading, a label or an XML element marks as something other than tasks.

use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::{compile_regex, truncate_line};

use super::keywords::{self, normalize_words};
use super::outline::Outline;
use super::section_kind::{SectionKind, classify_heading, classify_label};
use super::syntax::{get_indent, parse_list_item, parse_note};

const MAX_LABEL_BYTES: usize = 200;
const MAX_TITLE_CHARACTERS: usize = 60;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    kind: SectionKind,
    /// Whether the line is in a manual section, even if another kind has precedence.
    is_manual: bool,
    title: &'a str,
}

impl<'a> Scope<'a> {
    fn new(kind: SectionKind, title: &'a str) -> Self {
        Self { kind, is_manual: kind == SectionKind::Manual, title }
    }

    /// Returns why a checkbox in this scope is not a task, or `None` if it is one.
    pub fn describe_exclusion(&self) -> Option<String> {
        let title = truncate_line(self.title, MAX_TITLE_CHARACTERS);
        match self.kind {
            SectionKind::Manual => None,
            SectionKind::Choices => Some(format!("a possible answer to \"{title}\"")),
            _ => Some(format!("under \"{title}\", which is not a task section")),
        }
    }
}

/// The scope of each line of a file.
pub struct Scopes<'a>(Vec<Option<Scope<'a>>>);

impl<'a> Scopes<'a> {
    /// `item_ids` has the id of each item of `outline`.
    pub fn new(text: &'a str, outline: &'a Outline, item_ids: &[Option<&str>]) -> Self {
        let section_scopes = classify_sections(outline);
        let mut headings = outline.headings.iter().zip(section_scopes).peekable();
        let mut section = None;
        let mut element: Option<Scope> = None;
        let mut label: Option<Label> = None;
        let mut scopes = Vec::new();
        for (offset, line) in outline.iter_lines(text) {
            let line_end = offset + line.len();
            if let Some((_, scope)) = headings.next_if(|(next, _)| next.span.start <= line_end) {
                (section, element) = (scope, None);
            }
            label = label.and_then(|label| label.extend(line));
            scopes.push(nest_scopes(section, element.or(label.map(|label| label.scope))));
            if label.is_none() && !outline.is_literal(offset + get_indent(line).len()) {
                label = Label::parse(line);
            }
            element = match element {
                Some(scope) if line.contains(&scope.title.replace('<', "</")) => None,
                None if !outline.is_literal(offset) => parse_criteria_tag(line),
                _ => element,
            };
        }
        restore_task_lists(text, outline, item_ids, &mut scopes);
        Self(scopes)
    }

    /// Returns the scope of the line with the one-based number `line`.
    pub fn get(&self, line: usize) -> Option<Scope<'a>> {
        self.0[line - 1]
    }

    pub fn has_kind(&self, line: usize, kind: SectionKind) -> bool {
        self.get(line).is_some_and(|scope| scope.kind == kind)
    }

    pub fn is_manual(&self, line: usize) -> bool {
        self.get(line).is_some_and(|scope| scope.is_manual)
    }

    pub fn is_criterion(&self, line: usize) -> bool {
        self.has_kind(line, SectionKind::Criteria) || self.has_kind(line, SectionKind::Conditions)
    }

    pub fn is_excluded(&self, line: usize) -> bool {
        self.get(line).is_some_and(|scope| scope.kind != SectionKind::Manual)
    }
}

/// Removes each scope of conditions in which at least half of the checkboxes are written as tasks: with
/// an id, or with a verb such as "Install".
fn restore_task_lists(
    text: &str,
    outline: &Outline,
    item_ids: &[Option<&str>],
    scopes: &mut [Option<Scope>],
) {
    let is_task = |&index: &usize| {
        let words = normalize_words(&text[outline.items[index].title.clone()]);
        let first_word = words.split(' ').next().unwrap_or_default();
        item_ids[index].is_some() || keywords::TASK_VERB.contains(first_word)
    };
    let count_items = |last_line| outline.items.partition_point(|item| item.line <= last_line);
    // Two sections can have equal titles, so the address of a title identifies its scope.
    let get_address = |scope: &Option<Scope>| scope.map(|scope| scope.title.as_ptr());
    let mut line_count = 0;
    for lines in scopes.chunk_by_mut(|first, second| get_address(first) == get_address(second)) {
        let items = count_items(line_count)..count_items(line_count + lines.len());
        line_count += lines.len();
        if lines[0].is_some_and(|scope| scope.kind == SectionKind::Conditions)
            && !items.is_empty()
            && items.clone().filter(is_task).count() * 2 >= items.len()
        {
            for line in lines {
                let manual_scope = line.filter(|scope| scope.is_manual);
                *line = manual_scope.map(|scope| Scope::new(SectionKind::Manual, scope.title));
            }
        }
    }
}

/// Returns the scope of each heading's section.
fn classify_sections(outline: &Outline) -> Vec<Option<Scope<'_>>> {
    let mut scopes: Vec<Option<Scope>> = Vec::new();
    for (index, heading) in outline.headings.iter().enumerate() {
        let is_document_title = index == 0 && heading.level == 1;
        let kind = classify_heading(&heading.text).filter(|_| !is_document_title);
        let scope = kind.map(|kind| Scope::new(kind, &heading.text));
        scopes.push(nest_scopes(heading.parent.and_then(|parent| scopes[parent]), scope));
    }
    scopes
}

/// The outermost exclusion applies, so manual tests under "Success criteria" are not tasks.
fn nest_scopes<'a>(outer: Option<Scope<'a>>, inner: Option<Scope<'a>>) -> Option<Scope<'a>> {
    let scopes = inner.into_iter().chain(outer);
    let is_manual = scopes.clone().any(|scope| scope.is_manual);
    let scope = scopes.max_by_key(|scope| scope.kind.get_precedence())?;
    Some(Scope { is_manual, ..scope })
}

/// Returns the scope that `line` starts, if it is a tag such as `<success_criteria>`.
fn parse_criteria_tag(line: &str) -> Option<Scope<'_>> {
    let tag = line.trim();
    let name = tag.strip_prefix('<')?.strip_suffix('>')?;
    let is_criteria = matches!(name, "verification" | "verify" | "done")
        || name.ends_with("criteria") && !name.contains(['/', '<']);
    is_criteria.then_some(Scope::new(SectionKind::Criteria, tag))
}

/// A line such as `**Acceptance criteria:**`, which applies to the list directly below it.
#[derive(Clone, Copy)]
struct Label<'a> {
    scope: Scope<'a>,
    min_list_indent: usize,
    /// The indentation of the list, once it has started.
    list_indent: Option<usize>,
    follows_blank_line: bool,
}

impl<'a> Label<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let item_content = parse_list_item(line);
        let content = item_content.unwrap_or(line).trim();
        let title = content.trim_matches(['*', '_', '#', ' ']);
        let is_bold = content.starts_with("**") && content.ends_with("**");
        let is_label = (is_bold || title.ends_with([':', '：']))
            && content.len() <= MAX_LABEL_BYTES
            && !content.starts_with(['[', '#'])
            && parse_note(line).is_none();
        let kind = if title.ends_with(['?', '？']) {
            SectionKind::Choices
        } else if is_label {
            classify_label(title)?
        } else {
            return None;
        };
        let title = title.trim_end_matches([':', '：', '*']);
        Some(Self {
            scope: Scope::new(kind, title),
            min_list_indent: item_content.map_or(0, |_| get_indent(line).len() + 1),
            list_indent: None,
            follows_blank_line: false,
        })
    }

    /// Returns the state after the next `line`, or `None` if that line is outside the label's list.
    fn extend(self, line: &str) -> Option<Self> {
        if line.trim().is_empty() {
            return Some(Self { follows_blank_line: true, ..self });
        }
        // A tick can insert a note between a label and its list.
        if parse_note(line).is_some() {
            return Some(self);
        }
        let indent = get_indent(line).len();
        let item_content = parse_list_item(line);
        let is_question = self.scope.kind == SectionKind::Choices;
        let is_choice = is_question && item_content.is_some_and(is_choice);
        let is_in_list = match self.list_indent {
            None => {
                item_content.is_some() && indent >= self.min_list_indent && is_choice == is_question
            }
            // Markdown continues a list after a blank line, but an author resumes the tasks there.
            Some(list_indent) if indent == list_indent => {
                item_content.is_some() && (is_choice || !self.follows_blank_line)
            }
            Some(list_indent) => indent > list_indent,
        };
        let list_indent = self.list_indent.or(Some(indent));
        is_in_list.then_some(Self { list_indent, follows_blank_line: false, ..self })
    }
}

/// Returns whether the list item `content` is a checkbox such as `[ ] A) SQLite` or `[ ] Yes`.
fn is_choice(content: &str) -> bool {
    static CHOICE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?i-u)^\[[ x]\] +[*_]*(?:\(?[a-z]\)|[a-z]\. |option +\w\b|(?:yes|no)\b *(?:$|[,.*(-]))",
        )
    });
    CHOICE.is_match(content)
}
