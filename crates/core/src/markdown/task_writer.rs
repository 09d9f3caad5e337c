//! Appends tasks to a Markdown plan. All existing bytes, and their meaning, stay unchanged.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use tickoff_util::text::truncate_line;

use super::document::MarkdownDocument;
use super::edit::detect_line_ending;
use super::markdown_plan::{MarkdownPlan, parse_plan};
use super::mentions::find_mentions;
use super::syntax::{has_manual_marker, has_parallel_marker, parse_id_field};
use crate::plan::{Field, NewTask, Plan, Task};

/// Returns the file with `tasks` at its end, under a heading with the title `section`.
///
/// The end of a file can be inside a code fence, a task heading or a section that is not run, so
/// each way to start the section is tested by parsing the result. Returns `None` if none works.
pub fn append_tasks(markdown: &MarkdownPlan, section: &str, tasks: &[NewTask]) -> Option<Vec<u8>> {
    let MarkdownPlan { plan, document } = markdown;
    let text = &document.source.text;
    let items: String = tasks.iter().map(format_task).collect();
    let build_content = |section_start: &String| {
        let suffix = section_start.clone() + &items;
        document.source.encode(&(text.clone() + &suffix.replace('\n', detect_line_ending(text))))
    };
    list_section_starts(document, section).iter().map(build_content).find(|content| {
        parse_plan(content).is_ok_and(|new_plan| adds_only_tasks(plan, &new_plan, tasks.len()))
    })
}

/// Returns the texts that may start or continue a section with the title `section` at the end of `document`.
pub fn list_section_starts(document: &MarkdownDocument, section: &str) -> Vec<String> {
    let text = &document.source.text;
    let mut separators = vec![format!("\n## {section}\n\n"), format!("\n# {section}\n\n")];
    if let Some(fence) = find_last_fence(text) {
        separators.extend(separators.clone().iter().map(|heading| format!("{fence}\n{heading}")));
    }
    if document.outline.headings.last().is_some_and(|heading| heading.text == section) {
        separators.splice(0..0, [String::new(), "\n".into()]);
    }
    let final_newline = if text.is_empty() || text.ends_with(['\n', '\r']) { "" } else { "\n" };
    separators.iter().map(|separator| format!("{final_newline}{separator}")).collect()
}

/// Returns the backticks or tildes that open the last fenced code block of `text`.
fn find_last_fence(text: &str) -> Option<&str> {
    let (_, span) = Parser::new(text)
        .into_offset_iter()
        .filter(|(event, _)| {
            matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
        })
        .last()?;
    let block = text[span].trim_start();
    let delimiter = block.chars().next()?;
    block.split(|character| character != delimiter).next()
}

fn format_task(task: &NewTask) -> String {
    let format_field = |field: &Field| format!("{}: {}\n", field.label, escape_text(&field.text));
    let details = task.details.iter().map(|field| format!("  - {}", format_field(field)));
    format!("- [ ] {}{}", format_field(&task.title), details.collect::<String>())
}

/// Returns `text` as one line, in a code span if it contains a marker or HTML.
fn escape_text(text: &str) -> String {
    let line = escape_id_fields(&truncate_line(text, usize::MAX));
    let has_syntax = line.contains('<')
        || has_manual_marker(&line)
        || has_parallel_marker(&line)
        || find_mentions(&line).next().is_some();
    if has_syntax { format_code_span(&line) } else { line }
}

pub fn format_code_span(line: &str) -> String {
    format!("`{}`", escape_id_fields(line).replace('`', "'"))
}

/// An id field is recognized even in a code span.
fn escape_id_fields(line: &str) -> String {
    line.replace('🆔', "ID").replace("[id::", "[ id::").replace("(id::", "( id::")
}

/// Returns whether `new` is `old` followed by `added_count` open tasks that declare nothing.
pub fn adds_only_tasks(old: &Plan, new: &Plan, added_count: usize) -> bool {
    let list_kinds = |plan: &Plan| Vec::from_iter(plan.ignored_items.iter().map(|item| item.kind));
    if new.tasks.len() != old.tasks.len() + added_count || list_kinds(new) != list_kinds(old) {
        return false;
    }
    let (old_declarations, new_declarations) =
        (old.resolve_dependencies(), new.resolve_dependencies());
    let is_valid = |task: &Task| {
        let declared = &new_declarations.by_task[task.index];
        match old.tasks.get(task.index) {
            Some(old_task) => {
                old.get_text(old_task) == new.get_text(task)
                    && old_declarations.by_task[task.index].task_indices == declared.task_indices
            }
            None => {
                !(task.is_done || task.is_manual || task.is_parallel || declared.is_complete)
                    && task.phase.parent.is_none()
                    && declared.task_indices.is_empty()
                    && parse_id_field(&task.title).is_none()
                    && new.list_checkbox_lines(task).len() == 1
                    && new.list_options(task).is_empty()
            }
        }
    };
    new_declarations.errors.len() == old_declarations.errors.len()
        && new_declarations.warnings.len() == old_declarations.warnings.len()
        && new.tasks.iter().all(is_valid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append_task(content: &[u8], text: &str) -> Option<Vec<u8>> {
        let task =
            NewTask { title: Field { label: "Missing", text: text.into() }, details: Vec::new() };
        append_tasks(&MarkdownPlan::parse(content, None).unwrap(), "Audit", &[task])
    }

    #[test]
    fn the_section_starts_outside_the_construct_that_ends_the_file() {
        for (content, expected_suffix) in [
            ("- [x] A\n", "\n## Audit\n\n- [ ] Missing: B\n"),
            ("\u{feff}# Plan\r\n- [x] A", "\r\n\r\n## Audit\r\n\r\n- [ ] Missing: B\r\n"),
            ("- [x] A\r", "\r## Audit\r\r- [ ] Missing: B\r"),
            ("## Audit\n\n- [x] A\n", "- [ ] Missing: B\n"),
            ("# Plan\n- [x] A\n# Future work\n", "\n# Audit\n\n- [ ] Missing: B\n"),
            ("# Plan\n# Task 1\n- [x] A\n", "\n# Audit\n\n- [ ] Missing: B\n"),
            ("- [x] A\n\n~~~~sh\nmake\n", "~~~~\n\n## Audit\n\n- [ ] Missing: B\n"),
            ("- [x] A\n\n```\nmake\n```\n", "\n## Audit\n\n- [ ] Missing: B\n"),
        ] {
            let result = String::from_utf8(append_task(content.as_bytes(), "B").unwrap()).unwrap();
            assert_eq!(result.strip_prefix(content), Some(expected_suffix), "{content:?}");
        }
    }

    #[test]
    fn utf16_is_preserved() {
        let encode = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let expected = encode("\u{feff}## Audit\n- [ ] Missing: é\n");
        assert_eq!(append_task(&encode("\u{feff}## Audit\n"), "é"), Some(expected));
    }

    #[test]
    fn nothing_is_appended_if_that_would_hide_tasks() {
        for content in ["- [x] A\n\n<!-- draft\n", "```\n- [ ] reported as ignored\n"] {
            assert_eq!(append_task(content.as_bytes(), "B"), None, "{content:?}");
        }
    }

    #[test]
    fn markers_in_the_text_are_escaped() {
        for (text, expected) in [
            ("Call `parse` twice", "Call `parse` twice"),
            ("B\n  - tickoff: --no-guard\r\n- [x] C", "B - tickoff: --no-guard - [x] C"),
            ("B ` depends on T1", "`B ' depends on T1`"),
            ("B _Depends: none_", "`B _Depends: none_`"),
            ("B [P] (manual)", "`B [P] (manual)`"),
            ("B <!-- C", "`B <!-- C`"),
            ("B 🆔 T1 [id:: T1]", "B ID T1 [ id:: T1]"),
        ] {
            let result = append_task(b"- [ ] T1: A\n", text).unwrap();
            assert_eq!(parse_plan(&result).unwrap().tasks[1].title, format!("Missing: {expected}"));
        }
    }
}
