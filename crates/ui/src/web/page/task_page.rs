//! The dashboard's page about one task.

use anyhow::Result;
use askama::Template;
use serde::Deserialize;
use tickoff_engine::status::{AttentionKind, TaskStatus, TaskView};
use tickoff_util::text::compute_digest;

use super::controls::TaskControls;
use super::links::PageContext;
use super::run_summary::RunHeader;
use super::task_checks::TaskChecks;
use super::task_overview::TaskOverview;
use super::task_row::{TaskRow, find_activity};

/// The diff of a running agent changes without an event, so it is loaded again at this interval.
const LIVE_DIFF_INTERVAL_SECONDS: u64 = 5;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TaskPageQuery {
    pub tab: TaskTab,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum TaskTab {
    #[default]
    Overview,
    Files,
    Checks,
    Transcript,
}

#[derive(Template)]
#[template(path = "task.html")]
struct TaskPage<'a> {
    run: RunHeader<'a>,
    row: TaskRow<'a>,
    previous_url: Option<String>,
    next_url: Option<String>,
    next_review_url: Option<String>,
    controls: TaskControls,
    activity: Option<&'a str>,
    tab: TaskTab,
    tab_links: [TabLink; 4],
    overview: TaskOverview<'a>,
    checks: TaskChecks<'a>,
    /// Changes whenever the diff may have changed.
    diff_version: String,
}

struct TabLink {
    tab: TaskTab,
    label: &'static str,
    count: Option<usize>,
}

/// `log_names` are the names of the task's logs that the server can send.
pub fn render_task(
    context: PageContext,
    task: &TaskView,
    query: &TaskPageQuery,
    log_names: &[String],
) -> Result<String> {
    let tasks = &context.report.tasks;
    let index = tasks.iter().position(|other| other.key == task.key).unwrap_or(tasks.len());
    let (earlier_tasks, later_tasks) =
        (&tasks[..index], tasks.get(index + 1..).unwrap_or_default());
    let is_listed = |task: &&TaskView| !task.is_background_job;
    let format_tab_url =
        |task: &TaskView| format!("{}?tab={}", context.format_task_url(task), query.tab.get_name());
    let other_tasks = || later_tasks.iter().chain(earlier_tasks);
    let next_approval = other_tasks().find(|task| task.attention == Some(AttentionKind::Approval));
    let next_review = next_approval.or_else(|| other_tasks().find(|task| task.attention.is_some()));
    let next_approval_url = next_approval.map(|task| context.format_review_url(task));
    let page = TaskPage {
        run: RunHeader::new(context, Some(task)),
        row: TaskRow::new(context, task),
        previous_url: earlier_tasks.iter().rfind(is_listed).map(format_tab_url),
        next_url: later_tasks.iter().find(is_listed).map(format_tab_url),
        next_review_url: next_review.map(|task| context.format_review_url(task)),
        controls: TaskControls::new(task, next_approval_url.as_deref()),
        activity: find_activity(task),
        tab: query.tab,
        tab_links: list_tab_links(task),
        overview: TaskOverview::new(context, task),
        checks: TaskChecks::new(context, task, log_names),
        diff_version: compute_diff_version(task),
    };
    Ok(page.render()?)
}

impl TaskTab {
    /// Returns the tab's value in a query string.
    fn get_name(self) -> &'static str {
        match self {
            Self::Overview => "overview",
            Self::Files => "files",
            Self::Checks => "checks",
            Self::Transcript => "transcript",
        }
    }
}

fn list_tab_links(task: &TaskView) -> [TabLink; 4] {
    let links = [
        (TaskTab::Overview, "Overview", None),
        (TaskTab::Files, "Files", task.changes.as_ref().map(|changes| changes.file_count)),
        (TaskTab::Checks, "Checks", task.failure.as_ref().map(|failure| failure.test_count)),
        (TaskTab::Transcript, "Transcript", None),
    ];
    links.map(|(tab, label, count)| TabLink { tab, label, count: count.filter(|&count| count > 0) })
}

fn compute_diff_version(task: &TaskView) -> String {
    let is_active = matches!(task.state, TaskStatus::Running | TaskStatus::Landing);
    let interval_index = is_active.then(|| task.duration().as_secs() / LIVE_DIFF_INTERVAL_SECONDS);
    let progress = (task.state, task.spans.len(), &task.activity, interval_index);
    let revisions = (&task.commits, &task.pending, &task.work_location);
    compute_digest(&format!("{progress:?} {revisions:?}"))
}
