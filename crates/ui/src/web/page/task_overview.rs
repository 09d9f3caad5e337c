//! What a reviewer needs to know about a task, apart from its diff.

use std::borrow::Cow;

use askama::Template;
use tickoff_core::outcome::Answer;
use tickoff_engine::status::{AttentionKind, FileStat, TaskStatus, TaskView, UndoAttempt};
use tickoff_util::program::qualify_commands;

use super::diff::format_file_anchor;
use super::diffstat::Diffstat;
use super::links::{Link, PageContext};
use super::task_checks::Failures;
use super::task_row::get_evidence_class;
use crate::report_content::{format_commits, format_new_dependencies, format_task_cost};

const MAX_LISTED_FILES: usize = 20;
const MAX_LISTED_DEPENDENCIES: usize = 10;

#[derive(Template)]
#[template(path = "task_overview.html")]
pub struct TaskOverview<'a> {
    is_live: bool,
    task_url: String,
    notice: Option<Notice<'a>>,
    failures: Option<Failures<'a>>,
    pub reapproval_reason: Option<&'a str>,
    pub summary: Option<String>,
    answers: &'a [Answer],
    /// The line of evidence and its CSS class.
    evidence: Option<(String, &'static str)>,
    files: Vec<FileRow<'a>>,
    file_count: usize,
    link_groups: Vec<(&'static str, Vec<Link>)>,
    facts: Vec<(&'static str, String)>,
}

/// Explains the state of a task.
struct Notice<'a> {
    heading: &'static str,
    css_classes: &'static str,
    text: Cow<'a, str>,
}

struct FileRow<'a> {
    path: &'a str,
    anchor: String,
    /// `None` for a binary file.
    diffstat: Option<Diffstat>,
}

impl<'a> TaskOverview<'a> {
    pub fn new(context: PageContext, task: &'a TaskView) -> Self {
        let files = task.changes.iter().flat_map(|changes| &changes.files);
        let summary = task.details.format_lines().join("\n");
        Self {
            is_live: context.is_live(),
            task_url: context.format_task_url(task),
            notice: find_notice(task),
            failures: Failures::new(context, task),
            reapproval_reason: task.get_reapproval_reason(),
            summary: Some(summary).filter(|summary| !summary.is_empty()),
            answers: &task.answers,
            evidence: task
                .details
                .evidence
                .format_line()
                .map(|line| (line, get_evidence_class(task))),
            files: files.take(MAX_LISTED_FILES).map(FileRow::new).collect(),
            file_count: task.changes.as_ref().map_or(0, |changes| changes.file_count),
            link_groups: list_link_groups(context, task),
            facts: list_facts(task),
        }
    }

    /// Returns whether there is nothing to show beside the sidebar.
    pub fn is_empty(&self) -> bool {
        self.notice.is_none()
            && self.failures.is_none()
            && self.summary.is_none()
            && self.answers.is_empty()
            && self.evidence.is_none()
            && self.files.is_empty()
    }
}

impl<'a> FileRow<'a> {
    fn new(file: &'a FileStat) -> Self {
        let counts = file.added.zip(file.deleted);
        Self {
            path: &file.path,
            anchor: format_file_anchor(&file.path, 0),
            diffstat: counts
                .map(|(added_count, removed_count)| Diffstat { added_count, removed_count }),
        }
    }
}

fn find_notice(task: &TaskView) -> Option<Notice<'_>> {
    let reason = task.reason.as_ref();
    let (heading, css_classes, text) = match (&task.undo_attempt, task.attention, task.state) {
        (Some(UndoAttempt::Failed { reason, .. }), ..) => ("The undo failed", "error", reason),
        (_, Some(AttentionKind::Question), _) => ("The agent asks", "error", reason?),
        (_, Some(AttentionKind::Manual), _) => ("This task is for you", "error", reason?),
        (.., TaskStatus::NeedsYou) => ("Why the task stopped", "error output", reason?),
        (_, Some(AttentionKind::Approval), _) => return None,
        (.., TaskStatus::Running | TaskStatus::Landing) => {
            ("The agent is repairing its work", "warning", task.repair_reason.as_ref()?)
        }
        _ => ("Status", "idle", task.wait_reason.as_ref().or(reason)?),
    };
    Some(Notice { heading, css_classes, text: qualify_commands(text) })
}

fn list_link_groups(context: PageContext, task: &TaskView) -> Vec<(&'static str, Vec<Link>)> {
    // The URL comes from the forge, and any other scheme could run script.
    let pull_request = task.pull_request.iter().filter(|link| link.url.starts_with("https://"));
    let pull_request =
        pull_request.map(|link| Link { text: format!("#{}", link.number), url: link.url.clone() });
    let indices = task.dependency_indices.iter().rev().take(MAX_LISTED_DEPENDENCIES).rev();
    let dependencies = indices
        .filter_map(|&index| context.report.tasks.get(index))
        .map(|task| Link { text: task.format_name(80), url: context.format_task_url(task) });
    let is_complete = task.dependency_indices.len() <= MAX_LISTED_DEPENDENCIES;
    let label = if is_complete { "Depends on" } else { "Depends on, among others" };
    let mut groups: Vec<(_, Vec<_>)> =
        vec![("Pull request", pull_request.collect()), (label, dependencies.collect())];
    groups.retain(|(_, links)| !links.is_empty());
    groups
}

fn list_facts(task: &TaskView) -> Vec<(&'static str, String)> {
    let facts = [
        ("Section", task.section.clone()),
        ("New packages", task.changes.as_ref().map(format_new_dependencies)),
        ("Commits", format_commits(task)),
        ("Cost", format_task_cost(task)),
    ];
    let facts = facts.into_iter().filter_map(|(label, text)| Some((label, text?)));
    facts.filter(|(_, text)| !text.is_empty()).collect()
}
