//! Formats a task's diff for a terminal. Pure.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use tickoff_engine::status::TaskView;
use tickoff_engine::status::diff::TaskDiff;

use super::report::format_task_entry;
use super::style::{BOLD, WARNING};

/// What a line of a diff is, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LineKind {
    Title,
    FileHeader,
    HunkHeader,
    Added,
    Deleted,
    Context,
}

/// Returns the report's entry for `task`, followed by `diff`.
pub fn format_diff(task: &TaskView, diff: &TaskDiff) -> String {
    let mut text = format_task_entry(task, 0);
    for (kind, line) in classify_lines(diff) {
        let style = match kind {
            LineKind::Title => WARNING,
            LineKind::FileHeader => BOLD,
            LineKind::HunkHeader => AnsiColor::Cyan.on_default(),
            LineKind::Added => AnsiColor::Green.on_default(),
            LineKind::Deleted => AnsiColor::Red.on_default(),
            LineKind::Context => Style::new(),
        };
        let separator = if kind == LineKind::Title { "\n" } else { "" };
        _ = writeln!(text, "{separator}{style}{line}{style:#}");
    }
    text
}

/// Returns the title and the lines of each part of `diff`. None has a control character but tabs.
pub(super) fn classify_lines(diff: &TaskDiff) -> Vec<(LineKind, &str)> {
    let mut lines = Vec::new();
    for part in &diff.parts {
        lines.push((LineKind::Title, part.title.as_str()));
        if part.patch.is_empty() && !diff.is_truncated {
            lines.push((LineKind::Context, "No file outside the plan is changed."));
        }
        // In a hunk, a line that starts with `---` is a deleted line, and not a header.
        let mut is_in_hunk = false;
        for line in part.patch.lines() {
            let kind = match line.as_bytes().first() {
                Some(b'@') => LineKind::HunkHeader,
                Some(b'+') if is_in_hunk => LineKind::Added,
                Some(b'-') if is_in_hunk => LineKind::Deleted,
                Some(b' ' | b'\\') | None => LineKind::Context,
                Some(_) => LineKind::FileHeader,
            };
            is_in_hunk = kind != LineKind::FileHeader;
            lines.push((kind, line));
        }
    }
    if diff.is_truncated {
        lines.push((
            LineKind::Title,
            "The diff exceeds the size limit. `git show COMMIT` has the rest.",
        ));
    }
    lines
}
