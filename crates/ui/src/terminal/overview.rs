//! Formats the output of `tickoff` without arguments. Pure, except for the time zone.

use std::fmt::Write;
use std::path::Path;

use tickoff_engine::ops::overview::Overview;
use tickoff_engine::source::{DiscoveredPlan, PlanContent};
use tickoff_engine::status::{StatusReport, TaskStatus};
use tickoff_util::program::get_program_command;
use tickoff_util::text::{format_count, quote_for_shell, truncate_line};
use unicode_width::UnicodeWidthStr;

use super::status::format_heading;
use super::style::{BOLD, DIM, apply_style};

const MAX_LISTED_PLANS: usize = 10;

/// A command or a path, and its description.
type Row = (String, String);

pub fn format_overview(overview: &Overview) -> String {
    let mut sections: Vec<_> = overview.runs.iter().map(format_run).collect();
    sections.push(format_plans(overview));
    if overview.runs.is_empty() {
        sections.push(format_next_steps(overview));
    }
    sections.push(format!("{}\n", apply_style(DIM, "`tickoff --help` lists all commands.")));
    sections.join("\n")
}

fn format_run(report: &StatusReport) -> String {
    let run_id = report.runners.last().map_or(&report.name, |runner| &runner.id);
    let run_id = quote_for_shell(run_id);
    let attention_count =
        report.filter_by_status(&[TaskStatus::NeedsYou, TaskStatus::Pending]).count();
    let status_description = match attention_count {
        0 => "show its tasks".into(),
        count => format!("show {} waiting for you", format_count(count, "task")),
    };
    let next_step = if report.phase.is_live() {
        (format!("watch {run_id}"), "follow it".into())
    } else {
        (format!("continue --run {run_id}"), "continue it in the background".into())
    };
    let rows = [(format!("status {run_id}"), status_description), next_step];
    format_heading(report) + &format_commands(&rows)
}

fn format_plans(overview: &Overview) -> String {
    let location = if overview.is_repository { "this repository" } else { "this directory" };
    let mut text = if overview.plans.is_empty() {
        format!("No plan was found in {location}.\n")
    } else {
        format!("{}\n", apply_style(BOLD, &format!("Plans in {location}:")))
    };
    let listed_plans = overview.plans.iter().take(MAX_LISTED_PLANS);
    let rows: Vec<_> =
        listed_plans.map(|plan| (format_path(&plan.path), describe_content(plan))).collect();
    text += &format_rows(&rows);
    if overview.plans.len() > rows.len() {
        _ = writeln!(text, "  and {} more", overview.plans.len() - rows.len());
    }
    if !overview.is_search_complete {
        text += "The search timed out. Run `tickoff` in a subdirectory to search that one first.\n";
    }
    text
}

fn describe_content(plan: &DiscoveredPlan) -> String {
    match &plan.content {
        PlanContent::Tasks { total_count: 0, .. } => "no tasks".into(),
        PlanContent::Tasks { open_count: 0, .. } => "finished".into(),
        PlanContent::Tasks { open_count, total_count } => {
            format!("{open_count} of {} open", format_count(*total_count, "task"))
        }
        PlanContent::Beads => "Beads; `--dry-run` lists its open issues".into(),
        PlanContent::Invalid { error } => format!("cannot be read: {}", truncate_line(error, 100)),
    }
}

fn format_next_steps(overview: &Overview) -> String {
    let (introduction, steps) = match overview.plans.iter().find(|plan| plan.may_have_open_tasks())
    {
        Some(plan) => {
            let path = format_path(&plan.path);
            let steps = vec![
                (format!("{path} --dry-run"), "list its tasks and their order"),
                (format!("doctor {path}"), "test the agent and the check, without tokens"),
                (path, "run it"),
            ];
            ("Next:", steps)
        }
        None => {
            let mut steps = vec![
                ("plan.md".to_owned(), "run a file with a `- [ ] task` on each line"),
                ("plan \"GOAL\"".to_owned(), "have an agent draft that file"),
                ("demo".to_owned(), "watch an example, without an account"),
            ];
            if overview.is_repository {
                let command = "github:LABEL --push".to_owned();
                steps.push((command, "run the GitHub issues that have a label"));
            }
            ("To start:", steps)
        }
    };
    let rows: Vec<_> = steps.into_iter().map(|(command, text)| (command, text.into())).collect();
    let mut text = format!("{}\n{}", apply_style(BOLD, introduction), format_commands(&rows));
    if !overview.is_repository {
        text +=
            "This is not a git repository, so agents edit these files directly, one at a time.\n";
    }
    text
}

/// Formats `path` as a shell word that tickoff reads as a plan, not as an option or a command.
fn format_path(path: &Path) -> String {
    let name = path.to_string_lossy();
    let prefix = if name.starts_with('-') || name.starts_with("github:") { "./" } else { "" };
    quote_for_shell(&format!("{prefix}{name}"))
}

/// Formats rows of tickoff's arguments, after the command with which the user starts it.
fn format_commands(rows: &[Row]) -> String {
    let qualify_row = |(arguments, description): &Row| {
        (format!("{} {arguments}", get_program_command()), description.clone())
    };
    format_rows(&rows.iter().map(qualify_row).collect::<Vec<_>>())
}

fn format_rows(rows: &[Row]) -> String {
    let column_width = rows.iter().map(|(name, _)| name.width()).max().unwrap_or_default();
    let mut text = String::new();
    for (name, description) in rows {
        let padding = " ".repeat(column_width - name.width());
        _ = writeln!(text, "  {name}{padding}  {}", apply_style(DIM, description));
    }
    text
}
