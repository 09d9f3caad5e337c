//! Formats the output of `tickoff status`. Pure, except for the time zone.

use std::fmt::Write;

use anstyle::Style;
use tickoff_core::outcome::IncompleteReason;
use tickoff_engine::status::{RunPhase, StatusReport, TaskStatus, TaskView, UndoAttempt};
use tickoff_util::text::{format_duration, format_list, truncate_line};

use super::landing_details::{format_row_prefix, format_row_suffix};
use super::style::{
    ACTIVE, BOLD, DIM, ERROR, SUCCESS, WARNING, apply_style, format_labeled_line,
    indent_continuation,
};
use crate::labels::{
    format_alert, format_fleet, format_known_failures, format_stats, format_token_count,
    format_whole_seconds, get_phase_label, get_state_label,
};
use crate::report_attention::{format_attention_details, format_next_step};
use crate::report_content::format_run_start;

const MAX_LISTED_TASKS: usize = 10;
const RECENT_LANDED_COUNT: usize = 5;

/// Formats `report`. If `is_brief`, omits all text that an agent wrote, because the reader may be
/// another agent.
pub fn format_status(report: &StatusReport, is_brief: bool) -> String {
    let mut text = format_heading(report);
    text += &format_attention_list(report, TaskStatus::NeedsYou, "Needs you", is_brief);
    text += &format_attention_list(report, TaskStatus::Pending, "Awaiting approval", is_brief);
    if is_brief {
        return text;
    }
    if let Some(line) = format_known_failures(&report.known_failures) {
        _ = writeln!(text, "\n{line}");
    }
    text += &format_running_tasks(report);
    text += &format_landed_tasks(report);
    text += &format_failed_undos(report);
    text += &format_waiting_tasks(report);
    if !report.phase.is_live()
        && report.phase != RunPhase::Finished
        && !awaits_only_approvals(report)
    {
        text += &format_next_steps(report);
    }
    text
}

fn format_running_tasks(report: &StatusReport) -> String {
    let tasks: Vec<_> =
        report.filter_by_status(&[TaskStatus::Running, TaskStatus::Landing]).collect();
    let mut text = format_section_title(ACTIVE, "Running", tasks.len());
    for task in tasks {
        let mut stats = vec![format_whole_seconds(task.duration())];
        if let Some(token_count) = task.context_tokens {
            stats.push(format!("{} ctx", format_token_count(token_count)));
        }
        stats.push(truncate_line(task.activity.as_deref().unwrap_or_default(), 80));
        _ = writeln!(text, "  {}  {}", task.format_name(50), apply_style(DIM, &stats.join(", ")));
        if let Some(reason) = &task.repair_reason {
            text += &format_labeled_line(WARNING, "    repair:", reason, "    repair: ".len());
        }
    }
    text
}

fn format_landed_tasks(report: &StatusReport) -> String {
    let mut tasks: Vec<_> = report.filter_by_status(&[TaskStatus::Landed]).collect();
    tasks.sort_by_key(|task| task.spans.last().map(|span| span.ended_at));
    let title = if report.branch.is_some() { "Landed" } else { "Done" };
    let mut text = format_section_title(SUCCESS, title, tasks.len());
    let listed_tasks = select_landed(&tasks);
    text += &format_omitted_count(tasks.len() - listed_tasks.len());
    for task in listed_tasks {
        let duration = format_duration(task.duration());
        let stats = format!("{duration}, {}", task.usage_summary.format_cost());
        _ = writeln!(
            text,
            "  {}{}  {}{}",
            format_row_prefix(task.commit.as_deref()),
            task.format_name(50),
            apply_style(DIM, &stats),
            format_row_suffix(&task.details)
        );
    }
    text
}

fn format_failed_undos(report: &StatusReport) -> String {
    let mut text = String::new();
    for task in report.filter_by_status(&[TaskStatus::Landed]) {
        if let Some(UndoAttempt::Failed { reason, .. }) = &task.undo_attempt {
            let label = format!("The undo of {} failed:", truncate_line(&task.id, usize::MAX));
            _ = write!(text, "\n{}", format_labeled_line(WARNING, &label, reason, 2));
        }
    }
    text
}

/// Lists the open tasks that need no action now, by state, and says why the first ones wait.
fn format_waiting_tasks(report: &StatusReport) -> String {
    let get_title = |task: &TaskView| match task.state {
        TaskStatus::Pending if task.is_approved() => "Approved",
        TaskStatus::Waiting => "Waiting",
        TaskStatus::Skipped if task.undone.is_some() => "Undone",
        TaskStatus::Skipped => "Skipped",
        TaskStatus::NotRun => "Not run",
        _ => "",
    };
    let mut text = String::new();
    for title in ["Approved", "Waiting", "Undone", "Skipped", "Not run"] {
        let tasks: Vec<_> = report.tasks.iter().filter(|task| get_title(task) == title).collect();
        if tasks.is_empty() {
            continue;
        }
        let ids: Vec<_> = tasks.iter().map(|task| &task.id).collect();
        let label = format!("{title} ({}):", ids.len());
        _ = write!(text, "\n{}", format_labeled_line(BOLD, &label, &format_list(&ids), 0));
        for task in tasks.iter().take(MAX_LISTED_TASKS) {
            let reason = task.wait_reason.as_deref().unwrap_or_default();
            _ = writeln!(text, "  {}", truncate_line(&format!("{} {reason}", task.id), usize::MAX));
        }
        text += &format_omitted_count(tasks.len().saturating_sub(MAX_LISTED_TASKS));
    }
    text
}

/// Returns whether every open task needs an approval, so that another run would do nothing.
fn awaits_only_approvals(report: &StatusReport) -> bool {
    let needs_approval = |task: &TaskView| {
        task.state == TaskStatus::Pending && !task.is_approved() && !task.is_awaiting_merge()
    };
    let is_done = |task: &TaskView| matches!(task.state, TaskStatus::Landed | TaskStatus::Done);
    report.tasks.iter().any(needs_approval)
        && report
            .tasks
            .iter()
            .all(|task| needs_approval(task) || is_done(task) || task.is_background_job)
}

fn format_next_steps(report: &StatusReport) -> String {
    let command = indent_continuation(&report.command, 0);
    let mut text = format!("\n{} continue with `{command}`\n", apply_style(BOLD, "Next:"));
    let open_tasks = report.filter_by_status(&[TaskStatus::NeedsYou, TaskStatus::Waiting]);
    if let Some(reopen_command) = open_tasks.rev().find_map(|task| task.reopen_command.as_ref()) {
        text += &format_labeled_line(BOLD, "Reopen:", reopen_command, 0);
    }
    text
}

/// Returns the last `RECENT_LANDED_COUNT` of `landed`, after up to `MAX_LISTED_TASKS` older ones that
/// have text from an agent.
fn select_landed<'a>(landed: &[&'a TaskView]) -> Vec<&'a TaskView> {
    let (older, newest) = landed.split_at(landed.len().saturating_sub(RECENT_LANDED_COUNT));
    let has_text = |task: &&TaskView| !task.details.format_lines().is_empty();
    let mut selected: Vec<_> =
        older.iter().copied().rev().filter(has_text).take(MAX_LISTED_TASKS).collect();
    selected.reverse();
    selected.extend(newest);
    selected
}

pub(super) fn format_heading(report: &StatusReport) -> String {
    let style = match report.phase {
        RunPhase::Running => ACTIVE,
        RunPhase::Finished => SUCCESS,
        _ => WARNING,
    };
    let mut text = format!(
        "{} {}, {}\n",
        apply_style(style, &format!("{}:", get_phase_label(report.phase))),
        apply_style(BOLD, &report.subject),
        format_stats(report)
    );
    let live: Vec<_> = report.runners.iter().filter(|runner| runner.phase.is_live()).collect();
    let listed = if live.is_empty() { Vec::from_iter(report.runners.last()) } else { live };
    let names: Vec<_> =
        listed.iter().map(|runner| format!("{} ({})", runner.name, runner.id)).collect();
    let origin = format!("{}{}", format_list(&names), format_run_start(report));
    _ = writeln!(text, "{}", apply_style(DIM, &origin));
    if let Some(workers) = &report.workers {
        _ = writeln!(text, "{}", indent_continuation(&format_fleet(workers), 0));
    }
    if let Some(alert) = format_alert(report) {
        _ = writeln!(text, "{}", apply_style(WARNING, &alert));
    }
    text
}

/// Lists the first tasks that have `status` and need the user. `is_brief` is as in [`format_status`].
fn format_attention_list(
    report: &StatusReport,
    status: TaskStatus,
    title: &str,
    is_brief: bool,
) -> String {
    let tasks = report.list_attention().into_iter().flat_map(|(_, tasks)| tasks);
    let tasks: Vec<_> = tasks.filter(|task| task.state == status).collect();
    let style = if status == TaskStatus::NeedsYou { ERROR } else { WARNING };
    let mut text = format_section_title(style, title, tasks.len());
    let listed_tasks = tasks.iter().take(MAX_LISTED_TASKS);
    text.extend(listed_tasks.map(|task| format_attention_entry(task, is_brief)));
    text + &format_omitted_count(tasks.len().saturating_sub(MAX_LISTED_TASKS))
}

/// Returns the name of `task`, why it needs the user, and the next command. `is_brief` is as in
/// [`format_status`].
pub(super) fn format_attention_entry(task: &TaskView, is_brief: bool) -> String {
    let mut text = match task.state {
        TaskStatus::NeedsYou => format!("  {} ", apply_style(ERROR, get_state_label(task))),
        _ => "  ".to_owned(),
    };
    _ = writeln!(text, "{}", task.format_full_name());
    let may_quote_agent = task.state != TaskStatus::NeedsYou
        || matches!(
            task.cause,
            Some(
                IncompleteReason::Blocked
                    | IncompleteReason::DeferredBlocked
                    | IncompleteReason::Failed
                    | IncompleteReason::Red
            )
        );
    let details = format_attention_details(task);
    if !(details.is_empty() || is_brief && may_quote_agent) {
        _ = writeln!(text, "    {}", indent_continuation(&details, 4));
    }
    if let Some(step) = format_next_step(task) {
        _ = writeln!(text, "    {}", apply_style(DIM, &step));
    }
    text
}

fn format_omitted_count(count: usize) -> String {
    match count {
        0 => String::new(),
        _ => format!("  {}\n", apply_style(DIM, &format!("… {count} more in `tickoff report`"))),
    }
}

pub(super) fn format_section_title(style: Style, name: &str, count: usize) -> String {
    if count == 0 {
        String::new()
    } else {
        format!("\n{}\n", apply_style(style, &format!("{name} ({count})")))
    }
}
