//! A task as a row of a list, or as the heading of its page.

use tickoff_core::outcome::EvidenceStatus;
use tickoff_engine::status::{AttentionKind, TaskStatus, TaskView, UndoAttempt};
use tickoff_util::program::qualify_commands;
use tickoff_util::text::{format_count, truncate_line};

use super::diffstat::Diffstat;
use super::links::PageContext;
use crate::labels::{
    abbreviate_commit, format_known_token_count, format_whole_seconds, get_state_label,
};
use crate::report_content::format_task_state;

const MAX_DETAIL_CHARS: usize = 400;

pub struct TaskRow<'a> {
    pub key: String,
    pub id: &'a str,
    pub title: String,
    pub url: String,
    pub state: StateBadge,
    /// The label and its CSS class.
    pub evidence_label: Option<(&'static str, &'static str)>,
    /// What the task is doing, why it is not running, or what it has done.
    pub detail: String,
    pub metadata: Vec<String>,
    pub diffstat: Option<Diffstat>,
}

pub struct StateBadge {
    pub label: &'static str,
    pub css_class: &'static str,
    pub icon: &'static str,
}

impl<'a> TaskRow<'a> {
    pub fn new(context: PageContext, task: &'a TaskView) -> Self {
        let evidence_label = task.details.evidence.status.get_label();
        let changes = task.changes.as_ref().filter(|changes| changes.file_count > 0);
        Self {
            key: task.key.to_string(),
            id: &task.id,
            title: format_title(task),
            url: context.format_task_url(task),
            state: StateBadge::new(task),
            evidence_label: evidence_label.map(|label| (label, get_evidence_class(task))),
            detail: truncate_line(&qualify_commands(&format_detail(task)), MAX_DETAIL_CHARS),
            metadata: list_metadata(task),
            diffstat: changes.map(|changes| Diffstat {
                added_count: changes.added_count,
                removed_count: changes.deleted_count,
            }),
        }
    }
}

impl StateBadge {
    pub fn new(task: &TaskView) -> Self {
        let (css_class, icon) = match task.state {
            _ if is_being_undone(task) => ("active", "spinner"),
            TaskStatus::NeedsYou => match task.attention {
                Some(AttentionKind::Question) => ("error", "question"),
                Some(AttentionKind::Manual) => ("error", "person"),
                _ => ("error", "failed"),
            },
            TaskStatus::Pending => ("warning", "eye"),
            TaskStatus::Running | TaskStatus::Landing => ("active", "spinner"),
            TaskStatus::Waiting => ("idle", "clock"),
            TaskStatus::Skipped | TaskStatus::NotRun => ("idle", "slash"),
            TaskStatus::Landed | TaskStatus::Done => ("landed", "check"),
        };
        Self { label: get_state_label(task), css_class, icon }
    }
}

/// Returns the title without the id, which is shown beside it.
fn format_title(task: &TaskView) -> String {
    let name = task.format_full_name();
    let title = name.strip_prefix(task.id.as_str()).map(str::trim);
    title.filter(|title| !title.is_empty()).unwrap_or(&name).to_owned()
}

fn is_being_undone(task: &TaskView) -> bool {
    matches!(task.undo_attempt, Some(UndoAttempt::Running { .. }))
}

pub fn get_evidence_class(task: &TaskView) -> &'static str {
    if task.details.evidence.status == EvidenceStatus::Proved { "success" } else { "warning" }
}

/// Returns what an agent, a check or an undo is doing for `task` now.
pub fn find_activity(task: &TaskView) -> Option<&str> {
    let activity = match &task.undo_attempt {
        Some(UndoAttempt::Running { activity }) => Some(activity.as_str()),
        _ => task.activity.as_deref(),
    };
    activity.filter(|activity| !activity.is_empty())
}

fn format_detail(task: &TaskView) -> String {
    let agent_text = task.details.format_lines().join(" ");
    let state_text = match task.state {
        TaskStatus::Pending if !task.is_approved() => task.get_reapproval_reason(),
        TaskStatus::NeedsYou if task.attention == Some(AttentionKind::Failure) => {
            // The other lines are a command's output.
            task.reason.as_deref().and_then(|reason| reason.lines().next())
        }
        TaskStatus::NeedsYou => task.reason.as_deref(),
        _ if task.wait_reason.is_some() => return format_task_state(task),
        _ => find_activity(task).or(task.reason.as_deref()),
    };
    state_text.map_or(agent_text, str::to_owned)
}

fn list_metadata(task: &TaskView) -> Vec<String> {
    let mut items = Vec::from_iter(task.commit.as_deref().map(abbreviate_commit));
    if !task.spans.is_empty() {
        items.push(format_whole_seconds(task.duration()));
    }
    if let Some(token_count) = task.context_tokens {
        items.push(format!("{} context", format_known_token_count(token_count)));
    }
    if task.usage_summary.attempt_count > 0 {
        items.push(task.usage_summary.format_cost());
    }
    match task.changes.as_ref().map_or(0, |changes| changes.new_dependencies.len()) {
        0 => {}
        count => items.push(format_count(count, "new package")),
    }
    items
}
