//! The content that the text, Markdown and HTML reports share. Pure.

use jiff::tz::TimeZone;
use tickoff_engine::status::{
    NewDependency, StatusReport, TaskChanges, TaskStatus, TaskView, UndoAttempt,
};
use tickoff_util::text::{format_count, format_duration, truncate_line};

use crate::labels::{abbreviate_commit, format_diffstat, format_token_count, get_state_label};

/// A graph with more tasks is unreadable.
const MAX_GRAPH_TASKS: usize = 120;

/// The title of a section, and consecutive tasks that are in it.
pub type Section<'a> = (Option<&'a str>, Vec<&'a TaskView>);

/// Returns the tasks that a report lists. It omits background jobs, and tasks done before the run.
pub fn list_sections(report: &StatusReport) -> Vec<Section<'_>> {
    group_by_section(report.tasks.iter().filter(|task| {
        !task.is_background_job && (task.state != TaskStatus::Done || !task.spans.is_empty())
    }))
}

pub fn group_by_section<'a>(tasks: impl Iterator<Item = &'a TaskView>) -> Vec<Section<'a>> {
    let mut sections: Vec<(_, Vec<_>)> = Vec::new();
    for task in tasks {
        match sections.last_mut() {
            Some((title, tasks)) if *title == task.section.as_deref() => tasks.push(task),
            _ => sections.push((task.section.as_deref(), vec![task])),
        }
    }
    sections
}

/// Returns text such as "landed (4f970c5)" or "waits for T3, which has a question".
pub fn format_task_state(task: &TaskView) -> String {
    let label = get_state_label(task);
    match (&task.wait_reason, &task.activity, &task.commit) {
        (Some(reason), ..) => {
            reason.strip_prefix("is ").or(reason.strip_prefix("was ")).unwrap_or(reason).to_owned()
        }
        (None, Some(activity), _) => format!("{label}: {}", truncate_line(activity, 80)),
        (None, None, Some(commit)) if task.state == TaskStatus::Landed => {
            format!("{label} ({})", abbreviate_commit(commit))
        }
        _ => label.to_owned(),
    }
}

/// Returns whether a report with `task_count` tasks includes their dependency graph.
pub fn should_draw_graph(task_count: usize) -> bool {
    (2..=MAX_GRAPH_TASKS).contains(&task_count)
}

/// Returns text such as "mint on main, started Fri 2027-01-08 23:10 CET".
pub fn format_run_title(report: &StatusReport) -> String {
    format!("{}{}", report.name, format_run_start(report))
}

/// Returns the part of [`format_run_title`] after the run's name.
pub fn format_run_start(report: &StatusReport) -> String {
    let start = report.started_at.to_zoned_datetime(TimeZone::system());
    let branch = report.branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    format!("{branch}, started {}", start.strftime("%a %F %R %Z"))
}

/// Returns what a reviewer needs to know about `task`, as labels and text. The text can have several
/// lines, and is not escaped.
pub fn list_task_facts(task: &TaskView) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    let mut add_fact = |label, text: Option<String>| {
        facts.extend(text.filter(|text| !text.is_empty()).map(|text| (label, text)));
    };
    add_fact("summary", Some(task.details.format_lines().join("\n")));
    for answer in &task.answers {
        add_fact("question", answer.question.clone());
        let label = if answer.question.is_some() { "answer" } else { "message" };
        add_fact(label, Some(answer.text.clone()));
    }
    add_fact("changes", task.changes.as_ref().map(format_changes));
    add_fact("new packages", task.changes.as_ref().map(format_new_dependencies));
    add_fact("evidence", task.details.evidence.format_line());
    add_fact("commits", format_commits(task));
    add_fact("undo", task.undo_attempt.as_ref().map(format_undo_attempt));
    add_fact("pull request", task.pull_request.as_ref().map(|link| link.url.clone()));
    add_fact("cost", format_task_cost(task));
    facts
}

fn format_changes(changes: &TaskChanges) -> String {
    const MAX_NAMED_FILES: usize = 5;
    let paths = changes.files.iter().take(MAX_NAMED_FILES);
    let paths: Vec<_> = paths.map(|file| truncate_line(&file.path, usize::MAX)).collect();
    let diffstat = format_diffstat(changes);
    match changes.file_count - paths.len() {
        _ if paths.is_empty() => diffstat,
        0 => format!("{diffstat}: {}", paths.join(", ")),
        omitted_count => format!("{diffstat}: {} and {omitted_count} more", paths.join(", ")),
    }
}

/// Returns a line for each manifest. No package is omitted, because each is code that will run.
pub fn format_new_dependencies(changes: &TaskChanges) -> String {
    let manifests =
        changes.new_dependencies.chunk_by(|left, right| left.manifest == right.manifest);
    let format_line = |dependencies: &[NewDependency]| {
        let names: Vec<_> = dependencies.iter().map(|dependency| &*dependency.name).collect();
        truncate_line(&format!("{} ({})", names.join(", "), dependencies[0].manifest), usize::MAX)
    };
    manifests.map(format_line).collect::<Vec<_>>().join("\n")
}

/// Returns `None` if the task has no other commit than the one that its heading shows.
pub fn format_commits(task: &TaskView) -> Option<String> {
    let commits: Vec<_> = task.commits.iter().map(|commit| abbreviate_commit(commit)).collect();
    let commits = commits.join(", then ");
    match &task.undone {
        Some(undo) if commits.is_empty() => Some(format!("reverted in {:.7}", undo.revert_commit)),
        Some(undo) => Some(format!("{commits}, reverted in {:.7}", undo.revert_commit)),
        None => (task.commits.len() > 1 || task.state != TaskStatus::Landed).then_some(commits),
    }
}

fn format_undo_attempt(attempt: &UndoAttempt) -> String {
    match attempt {
        UndoAttempt::Running { activity } if activity.is_empty() => "in progress".into(),
        UndoAttempt::Running { activity } => format!("in progress: {activity}"),
        UndoAttempt::Failed { reason, .. } => format!("failed: {reason}"),
    }
}

pub fn format_task_cost(task: &TaskView) -> Option<String> {
    let summary = &task.usage_summary;
    if summary.attempt_count == 0 {
        return None;
    }
    let mut parts = vec![summary.format_cost(), format_duration(task.duration())];
    parts.push(format_count(summary.attempt_count, "attempt"));
    match summary.usage.count_tokens() {
        0 => {}
        count => parts.push(format!("{} tokens", format_token_count(count))),
    }
    Some(parts.join(", "))
}
