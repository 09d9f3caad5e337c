//! Draws a status report on the whole screen. Pure.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Cell, LineGauge, Paragraph, Row, Table};
use tickoff_core::outcome::LandingDetails;
use tickoff_engine::status::{RunPhase, StatusReport, TaskStatus, TaskView};
use tickoff_util::program::qualify_commands;
use tickoff_util::text::{format_list, strip_control_characters, truncate_line};

use super::keys::{Dialog, RUN_KEYS, TASK_KEYS, ViewState, sort_rows};
use crate::labels::{
    abbreviate_commit, format_alert, format_stats, format_token_count, format_whole_seconds,
    get_phase_label, get_state_label,
};
use crate::terminal::event_lines::TEXT_COLUMN;

/// The minimum height of a transcript pane, including its title.
const MIN_PANE_ROWS: u16 = 4;
const MAX_ALERT_ROWS: usize = 3;
const MAX_FOOTER_ROWS: usize = 4;
/// The widths of the selection marker, state, name, time, context, cost and detail columns.
const COLUMN_WIDTHS: [Constraint; 7] = [
    Constraint::Length(1),
    Constraint::Length(9),
    Constraint::Fill(3),
    Constraint::Length(7),
    Constraint::Length(6),
    Constraint::Length(7),
    Constraint::Fill(2),
];
/// On a narrower screen, the table has only its first `NARROW_COLUMN_COUNT` columns.
const MIN_FULL_WIDTH: u16 = 64;
const NARROW_COLUMN_COUNT: usize = 4;

/// Draws `report`. `read_transcript` returns the end of a task's transcript.
pub fn draw_screen(
    frame: &mut Frame,
    report: &StatusReport,
    view_state: &ViewState,
    read_transcript: &dyn Fn(&TaskView) -> String,
) {
    let area = frame.area();
    let rows = sort_rows(report);
    let selected_index = view_state.find_selected_index(&rows);
    let banner = format_banner(report, area.width);
    let footer = format_footer(view_state, report, rows.get(selected_index).copied(), area.width);
    let is_zoomed = view_state.zoom_offset.is_some() || view_state.diff.is_some();
    let table_height = if is_zoomed { 0 } else { rows.len().min(usize::from(area.height) * 2 / 5) };
    let to_length_constraint =
        |height: usize| Constraint::Length(height.try_into().unwrap_or(u16::MAX));
    let layout = Layout::vertical([
        to_length_constraint(1),
        to_length_constraint(banner.len()),
        to_length_constraint(table_height),
        Constraint::Fill(1),
        to_length_constraint(footer.len()),
    ]);
    let [heading_area, banner_area, table_area, pane_area, footer_area] = layout.areas(area);

    draw_heading(frame, heading_area, report);
    frame.render_widget(Paragraph::new(banner), banner_area);
    draw_table(frame, table_area, &rows, selected_index);
    if let Some(diff) = &view_state.diff {
        diff.draw_lines(frame, pane_area);
    } else if let Some(&selected_task) = rows.get(selected_index) {
        match view_state.zoom_offset {
            Some(offset) => {
                draw_pane(frame, pane_area, selected_task, &read_transcript(selected_task), offset)
            }
            None => draw_split_panes(frame, pane_area, selected_task, &rows, read_transcript),
        }
    }
    frame.render_widget(Paragraph::new(footer), footer_area);
}

/// Draws the transcripts of `selected_task` and of as many running tasks as fit in `area`.
fn draw_split_panes(
    frame: &mut Frame,
    area: Rect,
    selected_task: &TaskView,
    rows: &[&TaskView],
    read_transcript: &dyn Fn(&TaskView) -> String,
) {
    let running_tasks = rows.iter().copied().filter(|task| {
        matches!(task.state, TaskStatus::Running | TaskStatus::Landing)
            && task.key != selected_task.key
    });
    let max_pane_count = usize::from(area.height / MIN_PANE_ROWS).max(1);
    let tasks: Vec<_> =
        std::iter::once(selected_task).chain(running_tasks).take(max_pane_count).collect();
    let areas = Layout::vertical(vec![Constraint::Fill(1); tasks.len()]).split(area);
    for (task, &area) in tasks.into_iter().zip(areas.iter()) {
        draw_pane(frame, area, task, &strip_prompts(&read_transcript(task)), 0);
    }
}

/// Returns the alert, wrapped to `width`, and the merge queue.
fn format_banner(report: &StatusReport, width: u16) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if let Some(alert) = format_alert(report) {
        lines = wrap_message(&truncate_line(&qualify_commands(&alert), 300), width);
        lines.truncate(MAX_ALERT_ROWS);
    }
    lines.extend(format_merge_queue(report));
    lines
}

fn wrap_message(message: &str, width: u16) -> Vec<Line<'static>> {
    let lines = textwrap::wrap(message, usize::from(width).max(1));
    lines.into_iter().map(|line| Line::from(line.into_owned()).yellow()).collect()
}

fn draw_heading(frame: &mut Frame, area: Rect, report: &StatusReport) {
    let color = match report.phase {
        RunPhase::Running => Color::Cyan,
        RunPhase::Finished => Color::Green,
        _ => Color::Yellow,
    };
    let label = Line::from(vec![
        format!(" {} ", get_phase_label(report.phase)).fg(color).reversed().bold(),
        format!(" {}", truncate_line(&report.subject, 24)).bold(),
        format!("  {} ", format_stats(report)).into(),
    ]);
    let done_count =
        report.filter_by_status(&[TaskStatus::Landed, TaskStatus::Done]).count() as f64;
    let gauge = LineGauge::default()
        .label(label)
        .ratio(done_count / report.tasks.len().max(1) as f64)
        .filled_symbol("━");
    frame.render_widget(gauge.filled_style(Color::Green).unfilled_style(Style::new().dim()), area);
}

fn format_merge_queue(report: &StatusReport) -> Option<Line<'static>> {
    let mut queued: Vec<_> = report.filter_by_status(&[TaskStatus::Landing]).collect();
    queued.sort_by_key(|task| {
        task.activity.as_ref().is_some_and(|activity| activity.ends_with("waiting to land"))
    });
    let ids: Vec<_> = queued.iter().map(|task| truncate_line(&task.id, 20)).collect();
    (!ids.is_empty()).then(|| Line::from(format!("Landing queue: {}", format_list(&ids))).magenta())
}

fn get_task_style(task: &TaskView) -> Style {
    match task.state {
        TaskStatus::NeedsYou => Style::new().red().bold(),
        TaskStatus::Pending => Style::new().yellow().bold(),
        TaskStatus::Running => Style::new().cyan(),
        TaskStatus::Landing => Style::new().magenta(),
        TaskStatus::Landed
            if task.details.evidence.is_unchecked() || task.details.unchanged.is_some() =>
        {
            Style::new().yellow()
        }
        TaskStatus::Landed => Style::new().green(),
        TaskStatus::Waiting | TaskStatus::Skipped | TaskStatus::NotRun | TaskStatus::Done => {
            Style::new().dim()
        }
    }
}

/// Builds only the visible rows, so that the cost does not depend on the length of the plan.
fn draw_table(frame: &mut Frame, area: Rect, tasks: &[&TaskView], selected_index: usize) {
    let height = usize::from(area.height);
    let first_index = (selected_index + 1).saturating_sub(height);
    let visible_tasks = tasks.iter().enumerate().skip(first_index).take(height);
    let rows = visible_tasks.map(|(index, task)| build_table_row(task, index == selected_index));
    let column_count =
        if area.width < MIN_FULL_WIDTH { NARROW_COLUMN_COUNT } else { COLUMN_WIDTHS.len() };
    frame.render_widget(Table::new(rows, &COLUMN_WIDTHS[..column_count]), area);
}

fn build_table_row(task: &TaskView, is_selected: bool) -> Row<'static> {
    let LandingDetails { summary, unchanged, evidence, .. } = &task.details;
    // The column fits one word. The heading and the pane's title show both states.
    let evidence_label = evidence.status.get_label().filter(|_| {
        task.state == TaskStatus::Landed && unchanged.is_none() && task.undo_attempt.is_none()
    });
    let state = evidence_label.unwrap_or(get_state_label(task));
    let time = (!task.spans.is_empty()).then(|| format_whole_seconds(task.duration()));
    let cost = (task.usage_summary.attempt_count > 0).then(|| {
        task.usage_summary.format_cost().replace("at least ", "≥").replace("cost unknown", "$?")
    });
    let detail = match [&task.activity, &task.reason, unchanged, summary, &task.wait_reason]
        .into_iter()
        .flatten()
        .next()
    {
        Some(text) => truncate_line(&qualify_commands(text), 100),
        None => task.commit.as_deref().map(abbreviate_commit).unwrap_or_default(),
    };
    let align_right =
        |text: Option<String>| Cell::from(Line::from(text.unwrap_or_default()).right_aligned());
    let row = Row::new([
        Cell::from(if is_selected { "▸" } else { "" }),
        Cell::from(state).style(get_task_style(task)),
        Cell::from(task.format_name(100)),
        align_right(time),
        align_right(task.context_tokens.map(format_token_count)),
        align_right(cost),
        Cell::from(detail).dim(),
    ]);
    if is_selected { row.bold() } else { row }
}

/// Removes the prompts from `transcript`. In a small pane they would hide the agent's actions.
fn strip_prompts(transcript: &str) -> String {
    let mut is_prompt = false;
    let is_shown = |line: &&str| {
        if !line.starts_with(' ') {
            is_prompt = line.split_whitespace().nth(1) == Some("prompt");
        }
        !is_prompt
    };
    transcript.split_inclusive('\n').filter(is_shown).collect()
}

/// Draws the end of `transcript`, scrolled back by `scroll_offset` rows.
fn draw_pane(
    frame: &mut Frame,
    area: Rect,
    task: &TaskView,
    transcript: &str,
    scroll_offset: usize,
) {
    let mut title = Line::from(vec![
        "─ ".dim(),
        Span::styled(task.format_name(60), get_task_style(task).not_dim()),
        " ".into(),
    ]);
    if let Some(note) = task.repair_reason.clone().or_else(|| task.details.evidence.format_line()) {
        title.push_span(format!("─ {} ", truncate_line(&note, usize::from(area.width).max(1))));
    }
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title);
    let text = if transcript.is_empty() {
        strip_control_characters(&task.title)
    } else {
        transcript.replace('\t', "    ")
    };
    let visible_rows = usize::from(area.height.saturating_sub(1));
    let indent = " ".repeat(TEXT_COLUMN);
    let options =
        textwrap::Options::new(usize::from(area.width).max(20)).subsequent_indent(&indent);
    let mut lines: Vec<_> = text
        .lines()
        .rev()
        .flat_map(|line| textwrap::wrap(line, &options).into_iter().rev())
        .take(visible_rows + scroll_offset)
        .collect();
    lines.reverse();
    lines.truncate(visible_rows);
    frame.render_widget(
        Paragraph::new(Vec::from_iter(lines.into_iter().map(Line::from))).block(block),
        area,
    );
}

/// Returns the open dialog, or else the status message, or else the key hints.
fn format_footer(
    view_state: &ViewState,
    report: &StatusReport,
    selected_task: Option<&TaskView>,
    width: u16,
) -> Vec<Line<'static>> {
    let message = match (&view_state.dialog, &view_state.status_message) {
        (Some(Dialog::Message { prompt, text, .. }), _) => {
            format!("{prompt} (Enter sends, Esc cancels): {text}▏")
        }
        (Some(Dialog::Confirm { question, .. }), _) => format!("{question} [y/N]"),
        (None, Some(message)) => qualify_commands(message).into_owned(),
        (None, None) => return vec![format_key_hints(view_state, report, selected_task)],
    };
    let mut lines = wrap_message(&strip_control_characters(&message), width);
    lines.split_off(lines.len().saturating_sub(MAX_FOOTER_ROWS))
}

/// Lists only the keys that work on `task` and on the run now.
fn format_key_hints(
    view_state: &ViewState,
    report: &StatusReport,
    task: Option<&TaskView>,
) -> Line<'static> {
    let mut hints = vec![('⏎', "log")];
    for (key, action, hint) in TASK_KEYS {
        if task.is_some_and(|task| task.actions.contains(action)) {
            hints.push((*key, *hint));
        }
    }
    for (key, action, hint) in RUN_KEYS {
        if report.actions.contains(action) && hints.iter().all(|(used_key, _)| used_key != key) {
            hints.push((*key, *hint));
        }
    }
    if view_state.diff.is_some() {
        hints.retain(|(key, _)| !matches!(key, '⏎' | 'v'));
    }
    hints.push(('q', if view_state.diff.is_some() { "back" } else { "quit" }));
    let mut line = Line::default();
    for (key, hint) in hints {
        line.push_span(key.to_string().bold());
        line.push_span(format!(" {hint}  ").dim());
    }
    line
}
