//! Formats the report for a terminal.

use std::fmt::Write;

use anstyle::Style;
use tickoff_engine::status::{AttentionKind, StatusReport, TaskStatus, TaskView};
use unicode_width::UnicodeWidthStr;

use crate::cost_table::{COST_COLUMN_NAMES, list_cost_rows};
use crate::labels::{format_known_failures, format_totals};
use crate::report_attention::get_section_note;
use crate::report_content::{format_task_state, list_sections, list_task_facts};
use crate::terminal::status::{format_attention_entry, format_heading, format_section_title};
use crate::terminal::style::{
    ACTIVE, BOLD, DIM, ERROR, SUCCESS, WARNING, apply_style, indent_continuation,
};
use crate::timeline::build_timeline;

/// The width of the longest label of a task's facts.
const LABEL_COLUMNS: usize = "new packages".len();
const TIMELINE_COLUMNS: usize = 60;
const COLUMN_GAP: usize = 2;

pub fn format_text_report(report: &StatusReport) -> String {
    let mut text = format_heading(report);
    for (kind, tasks) in report.list_attention() {
        text += &format_attention_section(kind, &tasks);
    }
    if let Some(line) = format_known_failures(&report.known_failures) {
        _ = writeln!(text, "\n{line}");
    }
    for (title, tasks) in list_sections(report) {
        let title = title.map_or("Tasks".to_owned(), |title| format!("Tasks: {title}"));
        _ = writeln!(text, "\n{}", apply_style(BOLD, &title));
        text.extend(tasks.into_iter().map(|task| format_task_entry(task, 2)));
    }
    let cost_rows = list_cost_rows(report);
    if !cost_rows.is_empty() {
        _ = write!(text, "\n{}", format_table(COST_COLUMN_NAMES, &cost_rows));
    }
    _ = writeln!(text, "\n{}", apply_style(BOLD, "Timeline"));
    _ = writeln!(text, "{}", format_timeline(report));
    _ = writeln!(text, "{}", apply_style(DIM, &format_totals(report)));
    text
}

fn format_attention_section(kind: AttentionKind, tasks: &[&TaskView]) -> String {
    let style = if kind <= AttentionKind::Failure { ERROR } else { WARNING };
    let mut text = format_section_title(style, kind.get_heading(), tasks.len());
    if let Some(note) = get_section_note(kind) {
        _ = writeln!(text, "  {}", apply_style(DIM, note));
    }
    text.extend(tasks.iter().map(|task| format_attention_entry(task, false)));
    text
}

/// Returns the whole name of `task`, indented by `indent` columns, above its state and its facts.
pub fn format_task_entry(task: &TaskView, indent: usize) -> String {
    let mut text = format!("{:indent$}{}\n", "", apply_style(BOLD, &task.format_full_name()));
    let mut add_line = |label: &str, value: &str| {
        let label = apply_style(DIM, &format!("{label:LABEL_COLUMNS$}"));
        _ = writeln!(text, "{:indent$}  {label} {value}", "");
    };
    add_line("state", &apply_style(get_state_style(task), &format_task_state(task)));
    for (label, value) in list_task_facts(task) {
        add_line(label, &indent_continuation(&value, indent + LABEL_COLUMNS + 3));
    }
    text
}

fn get_state_style(task: &TaskView) -> Style {
    match task.state {
        TaskStatus::NeedsYou => ERROR,
        TaskStatus::Pending => WARNING,
        TaskStatus::Running | TaskStatus::Landing => ACTIVE,
        TaskStatus::Landed | TaskStatus::Done => SUCCESS,
        TaskStatus::Waiting | TaskStatus::Skipped | TaskStatus::NotRun => Style::new(),
    }
}

fn format_table<const N: usize>(column_names: [&str; N], rows: &[[String; N]]) -> String {
    let header = column_names.map(String::from);
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).fold(header[column].width(), usize::max)
    });
    let format_row = |row: &[String]| {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(widths) {
            let padding = width + COLUMN_GAP - cell.width();
            _ = write!(line, "{cell}{:padding$}", "");
        }
        line.trim_end().to_owned()
    };
    let mut text = apply_style(BOLD, &format_row(&header)) + "\n";
    for row in rows {
        _ = writeln!(text, "{}", format_row(row));
    }
    text
}

/// Returns `id`, padded with `=` to `width`. A longer id loses its start, which a tracker's ids share.
fn format_span_label(id: &str, width: usize) -> String {
    let id = String::from_iter(id.chars().filter(char::is_ascii_graphic));
    format!("{:=<width$}", &id[id.len().saturating_sub(width)..])
}

pub(super) fn format_timeline(report: &StatusReport) -> String {
    let to_column = |fraction: f64| (fraction * TIMELINE_COLUMNS as f64).round() as usize;
    let mut text = String::new();
    for row in build_timeline(report) {
        let mut cells = vec![' '; TIMELINE_COLUMNS];
        for span in row.spans {
            let span_cells = cells.iter_mut().take(to_column(span.end)).skip(to_column(span.start));
            let label = format_span_label(&span.task.id, span_cells.len());
            for (cell, character) in span_cells.zip(label.chars()) {
                *cell = character;
            }
        }
        _ = writeln!(text, "{:<10}|{}|", row.name, String::from_iter(cells));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::format_span_label;

    #[test]
    fn a_short_span_keeps_the_end_of_its_id() {
        let labels = [8, 3, 0].map(|width| format_span_label("TASK-12", width));
        assert_eq!(labels, ["TASK-12=", "-12", ""]);
    }
}
