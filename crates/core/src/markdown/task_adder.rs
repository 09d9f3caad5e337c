//! Adds one task with the user's text to a Markdown plan, in the style of its last task.

use std::collections::HashSet;

use tickoff_util::text::{enclose_in_fence, truncate_line};

use super::document::MarkdownDocument;
use super::edit::detect_line_ending;
use super::headings;
use super::item_ids::parse_item_ids;
use super::markdown_plan::{MarkdownPlan, parse_plan};
use super::syntax::get_indent;
use super::task_writer::{adds_only_tasks, format_code_span, list_section_starts};
use crate::plan::title::parse_leading_id;

const SECTION_TITLE: &str = "Added tasks";

/// Returns the id of the new task, and the file with it. The first line of `text` is its title.
///
/// Each position and each way to escape `text` is tested by parsing the result, the plainest first.
/// Returns `None` if none adds exactly one open task that declares nothing.
pub fn add_task(markdown: &MarkdownPlan, text: &str) -> Option<(String, Vec<u8>)> {
    let MarkdownPlan { plan, document } = markdown;
    let source = &document.source.text;
    let (title, description) = text.split_once('\n').unwrap_or((text, ""));
    let title = truncate_line(title, usize::MAX);
    let description = description.trim_matches('\n');
    let used_ids = list_used_ids(markdown);
    let style = TaskStyle::detect(document, &used_ids, &title);

    let code_span = format_code_span(&title);
    let titles = [title, code_span.clone(), format!("\"{code_span}\"")];
    let mut descriptions = vec![description.to_owned()];
    if !description.is_empty() {
        descriptions.push(enclose_in_fence(description));
    }
    for Insertion { offset, prefix, suffix } in list_insertions(document, &style) {
        for title in &titles {
            for description in &descriptions {
                let task = [&prefix, &style.format_task(title, description), suffix].concat();
                let task = task.replace('\n', detect_line_ending(source));
                let content =
                    document.source.encode(&[&source[..offset], &task, &source[offset..]].concat());
                if let Ok(new_plan) = parse_plan(&content)
                    && adds_only_tasks(plan, &new_plan, 1)
                    && let Some(new_task) = new_plan.tasks.last()
                    && !used_ids.contains(&new_task.id.to_lowercase())
                {
                    return Some((new_task.id.clone(), content));
                }
            }
        }
    }
    None
}

/// Returns the explicit ids of all tasks and checkboxes, in lower case.
fn list_used_ids(MarkdownPlan { plan, document }: &MarkdownPlan) -> HashSet<String> {
    let item_ids = parse_item_ids(&document.source.text, &document.outline.items);
    let is_step = |offset: usize| {
        let count = document.layouts.partition_point(|layout| layout.span.start <= offset);
        document.layouts[..count].last().is_some_and(|layout| layout.span.contains(&offset))
    };
    let items = document.outline.items.iter().zip(item_ids);
    let other_ids =
        items.filter(|(item, _)| !is_step(item.bracket_offset)).filter_map(|(_, id)| id);
    let tasks = plan.tasks.iter().filter(|task| document.layouts[task.index].has_explicit_id);
    tasks.map(|task| task.id.as_str()).chain(other_ids).map(str::to_lowercase).collect()
}

struct TaskStyle {
    /// Such as `### Task 4: `, if the last task is a heading.
    heading_prefix: Option<String>,
    /// The indentation and the list marker.
    marker: String,
    /// Such as `**T004** `, or empty.
    id_prefix: String,
}

impl TaskStyle {
    /// Continues the last task of `document` with an id that is not in `used_ids`, unless `new_title`
    /// starts with such an id itself.
    fn detect(document: &MarkdownDocument, used_ids: &HashSet<String>, new_title: &str) -> Self {
        let MarkdownDocument { source, outline, layouts } = document;
        let mut style =
            Self { heading_prefix: None, marker: "- ".into(), id_prefix: String::new() };
        let Some(layout) = layouts.last() else { return style };
        let is_free = |id: &str| !used_ids.contains(&id.to_lowercase());
        let find_free_id = |id: &str| {
            std::iter::successors(increment_id(id), |id| increment_id(id)).find(|id| is_free(id))
        };
        let first_item = &outline.items[layout.checkboxes[0]];
        if first_item.line != layout.line {
            let index =
                outline.headings.partition_point(|heading| heading.span.start < layout.span.start);
            let heading = &outline.headings[index];
            let title = headings::get_title(&heading.text);
            style.heading_prefix =
                headings::parse_task_id(title).or(headings::parse_number(title)).and_then(|id| {
                    let (keyword, rest) = title.split_once(id)?;
                    let punctuation = if rest.starts_with('.') { '.' } else { ':' };
                    Some(format!(
                        "{} {keyword}{}{punctuation} ",
                        "#".repeat(heading.level),
                        find_free_id(id)?
                    ))
                });
            return style;
        }
        let root = outline.iter_item_chain(Some(layout.checkboxes[0])).last();
        let root = root.map_or(first_item, |index| &outline.items[index]);
        style.marker = continue_marker(&source.text[root.span.start..root.bracket_offset]);
        let has_own_id = parse_leading_id(new_title)
            .is_some_and(|leading| leading.is_certain && is_free(leading.id));
        let title = document.get_item_title(root).trim_start_matches("[P] ");
        if let Some(leading) =
            parse_leading_id(title).filter(|leading| !is_free(leading.id) && !has_own_id)
            && let Some(id) = find_free_id(leading.id)
        {
            let prefix = title[..title.len() - leading.rest.len()].trim_end();
            // Emphasis that ends later in the title is omitted.
            let is_closed = prefix.trim_end_matches(['.', ':']).ends_with(['*', '_', '`', ']']);
            let prefix =
                if is_closed { prefix } else { prefix.trim_start_matches(['*', '_', '`', '[']) };
            if let Some((before, after)) = prefix.rsplit_once(leading.id) {
                style.id_prefix = format!("{before}{id}{after} ");
            }
        }
        style
    }

    /// Returns the lines of the task, without a final line break.
    fn format_task(&self, title: &str, description: &str) -> String {
        let Self { heading_prefix, marker, id_prefix } = self;
        let heading = heading_prefix.as_ref().map(|prefix| format!("{prefix}{title}\n\n"));
        let mut text = format!("{}{marker}[ ] {id_prefix}{title}", heading.unwrap_or_default());
        let indent = marker.replace(|character| character != '\t', " ");
        for line in description.lines() {
            text += format!("\n{indent}{line}").trim_end_matches([' ', '\t']);
        }
        text
    }
}

/// Returns the id after `id`: `T010` after `T009`, `2.0` after `1.0`, and `B` after `A`.
fn increment_id(id: &str) -> Option<String> {
    if let [letter @ b'A'..=b'Y'] = id.as_bytes() {
        return Some(char::from(letter + 1).into());
    }
    let (id, suffix) = id.strip_suffix(".0").map_or((id, ""), |stem| (stem, ".0"));
    let id = id.trim_end_matches(|c: char| !c.is_ascii_digit());
    let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &id[stem.len()..];
    let number = digits.parse::<u64>().ok()?.checked_add(1)?;
    Some(format!("{stem}{number:0width$}{suffix}", width = digits.len()))
}

/// Returns the marker of the list item after one whose checkbox follows `prefix`.
fn continue_marker(prefix: &str) -> String {
    let indent = get_indent(prefix);
    let marker = &prefix[indent.len()..];
    let delimiter = marker.trim_start_matches(|c: char| c.is_ascii_digit());
    match increment_id(&marker[..marker.len() - delimiter.len()]) {
        Some(number) => format!("{indent}{number}{delimiter}"),
        None => prefix.to_owned(),
    }
}

/// A position for a task, with the text that separates it from its surroundings.
struct Insertion {
    offset: usize,
    prefix: String,
    suffix: &'static str,
}

/// Returns the end of the last task's section, and then the ways to start a section at the end of the file.
fn list_insertions(document: &MarkdownDocument, style: &TaskStyle) -> Vec<Insertion> {
    let MarkdownDocument { source, outline, layouts } = document;
    let text = &source.text;
    let last_task_end = layouts.last().map_or(text.len(), |layout| layout.span.end);
    let mut heading_starts = outline.headings.iter().map(|heading| heading.span.start);
    let section_end = heading_starts.find(|&start| start >= last_task_end).unwrap_or(text.len());
    let section = text[..section_end].trim_end();
    let content_end = section.strip_suffix("\n---").map_or(section, str::trim_end).len();
    let offset =
        content_end + text[content_end..].find(['\r', '\n']).unwrap_or(text.len() - content_end);

    let ends_with_item = outline.items.iter().any(|item| item.span.end == offset);
    let (prefix, suffix) = match offset {
        0 => ("", "\n"),
        _ if ends_with_item && style.heading_prefix.is_none() => ("\n", ""),
        _ => ("\n\n", ""),
    };
    let new_sections = list_section_starts(document, SECTION_TITLE)
        .into_iter()
        .map(|prefix| Insertion { offset: text.len(), prefix, suffix: "\n" });
    [Insertion { offset, prefix: prefix.into(), suffix }].into_iter().chain(new_sections).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add_text(content: &str, text: &str) -> (String, String) {
        let (id, result) =
            add_task(&MarkdownPlan::parse(content.as_bytes(), None).unwrap(), text).unwrap();
        (id, String::from_utf8(result).unwrap())
    }

    #[test]
    fn a_task_continues_the_style_of_the_file() {
        // `|` marks the position of the inserted text.
        for (content, expected_insertion, expected_id) in [
            ("|", "- [ ] New\n", "1"),
            ("# Plan|\n", "\n\n- [ ] New", "1"),
            ("\u{feff}* [x] a|\r\n", "\r\n* [ ] New", "2"),
            ("9) [x] a|", "\n10) [ ] New", "2"),
            ("- [x] **T009** [P] a|\n\n---\n\n## Notes\n", "\n- [ ] **T010** New", "T010"),
            ("- [x] **T1: a**\n- [ ]* T2: b|\n", "\n- [ ] T3: New", "T3"),
            ("- [x] 1.0 a\n  - [x] 1.1 b|\n", "\n- [ ] 2.0 New", "2.0"),
            ("- [x] A: a\n\nText|\n", "\n\n- [ ] B: New", "B"),
            ("## Task 1: a\n- [x] 2. b|\n\n## Notes\n", "\n\n## Task 2: New\n\n- [ ] New", "2"),
            ("## Manual testing\n- [ ] a\n|", "\n## Added tasks\n\n- [ ] New\n", "2"),
        ] {
            let expected = (expected_id.into(), content.replace('|', expected_insertion));
            assert_eq!(add_text(&content.replace('|', ""), "New"), expected);
        }
    }

    #[test]
    fn text_is_escaped_only_if_it_would_declare_something() {
        for (text, expected) in [
            ("Retry after 5 failures in `a<b>`", "T2: Retry after 5 failures in `a<b>`"),
            ("T7: Its own id", "T7: Its own id"),
            ("T1: A used id", "T2: T1: A used id"),
            ("It depends on T1 [manual]", "T2: `It depends on T1 [manual]`"),
            ("~~Old~~", "T2: `~~Old~~`"),
            ("Manual test: log in", "T2: `Manual test: log in`"),
            ("Title\nFirst\n\nSecond", "T2: Title\n  First\n\n  Second"),
            (
                "Title\n- tickoff: --no-guard\n```",
                "T2: Title\n  ````text\n  - tickoff: --no-guard\n  ```\n  ````",
            ),
        ] {
            assert_eq!(
                add_text("- [x] T1: a\n", text).1,
                format!("- [x] T1: a\n- [ ] {expected}\n")
            );
        }
    }
}
