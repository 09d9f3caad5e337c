//! The text with which the reports explain why a task needs the user, and what to do next. Pure.

use std::fmt::Write;

use tickoff_engine::status::{AttentionKind, CheckFailure, TaskAction, TaskView};
use tickoff_util::text::{format_count, quote_for_shell};

use crate::labels::format_diffstat;

/// Later tests are named without their message, because many failures usually have one cause.
const MAX_MESSAGE_COUNT: usize = 5;

/// Returns the unescaped lines that explain why `task` needs the user. It is empty if the heading
/// of its section says all.
pub fn format_attention_details(task: &TaskView) -> String {
    match task.attention {
        Some(AttentionKind::Question | AttentionKind::Failure) => format_problem(task),
        Some(AttentionKind::Approval) => {
            let mut lines = Vec::from_iter(task.get_reapproval_reason().map(str::to_owned));
            lines.extend(task.details.format_lines());
            lines.extend(task.changes.as_ref().map(format_diffstat));
            lines.extend(task.details.evidence.format_line());
            lines.join("\n")
        }
        Some(AttentionKind::ChangedTests) => task.details.evidence.changed_tests.join("\n"),
        Some(AttentionKind::Manual | AttentionKind::Unproved) | None => String::new(),
    }
}

/// Returns the reason why `task` has stopped. If a check has rejected it, the whole messages of the
/// failing tests replace the reason's one-line forms and the end of the check's output.
fn format_problem(task: &TaskView) -> String {
    let reason = task.reason.as_deref().unwrap_or_default();
    let is_cause = |failure: &&CheckFailure| {
        let log_path = failure.log_path.as_ref().map(|path| path.to_string_lossy());
        !failure.tests.is_empty() && log_path.is_some_and(|path| reason.contains(&*path))
    };
    let Some(failure) = task.failure.as_ref().filter(is_cause) else { return reason.to_owned() };
    let is_replaced = |line: &&str| {
        line.starts_with("| ")
            || line.contains(" more failing test")
            || failure.tests.iter().any(|test| line.starts_with(&format!("{} fail", test.name)))
    };
    let other_lines: Vec<_> = reason.lines().filter(|line| !is_replaced(line)).collect();
    format_failed_tests(failure) + &other_lines.join("\n")
}

fn format_failed_tests(failure: &CheckFailure) -> String {
    let mut text = String::new();
    for (index, test) in failure.tests.iter().enumerate() {
        _ = write!(text, "{} failed", test.name);
        if let Some(location) = &test.location {
            _ = write!(text, " at {location}");
        }
        let mut lines = test.message.lines().filter(|line| !line.trim().is_empty());
        if let Some(first_line) = lines.next().filter(|_| index < MAX_MESSAGE_COUNT) {
            _ = write!(text, ": {first_line}");
            text.extend(lines.map(|line| format!("\n  {line}")));
        }
        text.push('\n');
    }
    match failure.test_count.saturating_sub(failure.tests.len()) {
        0 => text,
        count => format!("{text}and {}\n", format_count(count, "more failing test")),
    }
}

/// Returns the commands with which the user continues `task`, unless it needs none.
pub fn format_next_step(task: &TaskView) -> Option<String> {
    let id = quote_for_shell(&task.id);
    let can = |action| task.actions.contains(&action);
    let step = if can(TaskAction::Answer) {
        format!("answer with `tickoff say {id} TEXT`; see `tickoff log {id}`")
    } else if can(TaskAction::Approve) {
        format!("`tickoff diff {id}`, then `tickoff approve {id}` or `tickoff revise {id} TEXT`")
    } else if let Some(link) = task.pull_request.as_ref().filter(|_| task.is_awaiting_merge()) {
        format!("review and merge {}", link.url)
    } else if can(TaskAction::Tick) {
        format!("do it, then `tickoff tick {id}`")
    } else if can(TaskAction::Retry) {
        let diff =
            if can(TaskAction::Diff) { format!(" and `tickoff diff {id}`") } else { String::new() };
        format!("`tickoff say {id} TEXT` or `tickoff retry {id}`; see `tickoff log {id}`{diff}")
    } else {
        return None;
    };
    Some(step)
}

/// Returns what applies to every task of a section that lists landed work.
pub fn get_section_note(kind: AttentionKind) -> Option<&'static str> {
    match kind {
        AttentionKind::ChangedTests => Some(
            "These tasks landed with changes to existing tests, which a reviewing agent approved.",
        ),
        AttentionKind::Unproved => Some(
            "No test is known to fail without these changes. Read them with `tickoff diff TASK`.",
        ),
        _ => None,
    }
}
