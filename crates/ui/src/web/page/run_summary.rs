//! The name, state, statistics and controls of a run.

use std::time::Duration;

use askama::Template;
use tickoff_engine::status::{RunAction, RunPhase, StatusReport, TaskStatus, TaskView};
use tickoff_util::program::qualify_commands;
use tickoff_util::text::compute_digest;

use super::controls::ActionButton;
use super::links::PageContext;
use crate::labels::{
    format_alert, format_counts, format_known_failures, format_known_token_count,
    format_whole_seconds, get_phase_label,
};
use crate::report_content::format_run_title;

/// The data of the bar at the top of every page.
pub struct RunHeader<'a> {
    pub name: &'a str,
    pub progress: &'a str,
    pub phase_label: &'static str,
    pub phase_class: &'static str,
    pub base_url: &'a str,
    /// The prefix of the browser's storage keys, which keeps each draft with its plan and its task.
    pub storage_scope: String,
}

#[derive(Template)]
#[template(path = "run_summary.html")]
pub struct RunSummary<'a> {
    title: &'a str,
    subtitle: String,
    can_add_task: bool,
    buttons: Vec<ActionButton>,
    /// The label and the value of each statistic.
    stats: [(&'static str, String); 4],
    progress_segments: Vec<ProgressSegment>,
    evidence_counts: String,
    alerts: Vec<String>,
}

struct ProgressSegment {
    label: &'static str,
    css_class: &'static str,
    task_count: usize,
    x_percent: f64,
    width_percent: f64,
}

impl<'a> RunHeader<'a> {
    /// `task` is the subject of the page, if it has one.
    pub fn new(context: PageContext<'a>, task: Option<&TaskView>) -> Self {
        let report = context.report;
        let task_key = task.map(|task| task.key.to_string()).unwrap_or_default();
        let scope = format!("{}\n{}\n{task_key}", report.root.display(), report.subject);
        Self {
            name: &report.subject,
            progress: &report.progress,
            phase_label: get_phase_label(report.phase),
            phase_class: match report.phase {
                RunPhase::Running => "active",
                RunPhase::Finished => "success",
                _ => "warning",
            },
            base_url: context.base_url.unwrap_or_default(),
            storage_scope: compute_digest(&scope),
        }
    }
}

impl<'a> RunSummary<'a> {
    pub fn new(context: PageContext<'a>) -> Self {
        let report = context.report;
        let actions: &[RunAction] = if context.is_live() { &report.actions } else { &[] };
        let alert = format_alert(report).map(|text| qualify_commands(&text).into_owned());
        let alerts = [alert, format_known_failures(&report.known_failures)];
        Self {
            title: &report.subject,
            subtitle: format_run_title(report),
            can_add_task: actions.contains(&RunAction::AddTask),
            buttons: actions.iter().copied().filter_map(ActionButton::from_run_action).collect(),
            stats: list_stats(report),
            progress_segments: build_progress_segments(report),
            evidence_counts: format_counts(report.count_landings()).trim_start_matches(", ").into(),
            alerts: alerts.into_iter().flatten().collect(),
        }
    }
}

fn list_stats(report: &StatusReport) -> [(&'static str, String); 4] {
    let summary = &report.usage_summary;
    let cost = match summary.attempt_count {
        0 => "none yet".into(),
        _ => summary.format_cost().replace("cost ", ""),
    };
    [
        ("Progress", report.progress.clone()),
        ("Time", format_whole_seconds(Duration::from_secs_f64(report.active_seconds))),
        ("Cost", cost),
        ("Tokens", format_known_token_count(summary.usage.count_tokens())),
    ]
}

fn build_progress_segments(report: &StatusReport) -> Vec<ProgressSegment> {
    use TaskStatus::{Done, Landed, Landing, NeedsYou, NotRun, Pending, Running, Skipped, Waiting};
    let groups: [(_, _, &[TaskStatus]); 5] = [
        ("done", "landed", &[Landed, Done]),
        ("to review", "warning", &[Pending]),
        ("running", "active", &[Running, Landing]),
        ("blocked", "error", &[NeedsYou]),
        ("waiting", "idle", &[Waiting, Skipped, NotRun]),
    ];
    let iter_tasks = || report.tasks.iter().filter(|task| !task.is_background_job);
    let total_count = iter_tasks().count();
    let mut segments = Vec::new();
    let mut x_percent = 0.0;
    for (label, css_class, statuses) in groups {
        let task_count = iter_tasks().filter(|task| statuses.contains(&task.state)).count();
        if task_count > 0 {
            let width_percent = 100.0 * task_count as f64 / total_count as f64;
            segments.push(ProgressSegment {
                label,
                css_class,
                task_count,
                x_percent,
                width_percent,
            });
            x_percent += width_percent;
        }
    }
    segments
}
