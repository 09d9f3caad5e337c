//! Formats the parts of a row in a list of landed tasks. Pure.

use std::fmt::Write;

use tickoff_core::outcome::{EvidenceStatus, LandingDetails};
use tickoff_util::text::strip_control_characters;

use super::style::{DIM, SUCCESS, WARNING, apply_style};
use crate::labels::abbreviate_commit;

/// Returns the abbreviated `commit` and a space, or nothing if the task has no commit.
pub(super) fn format_row_prefix(commit: Option<&str>) -> String {
    commit.map(|commit| apply_style(DIM, &(abbreviate_commit(commit) + " "))).unwrap_or_default()
}

/// Returns the end of a task's row in a list of landed tasks, and the indented lines under it.
pub(super) fn format_row_suffix(details: &LandingDetails) -> String {
    let mut text = String::new();
    let evidence = &details.evidence;
    if let Some(label) = evidence.status.get_label() {
        let style = if evidence.status == EvidenceStatus::Proved { SUCCESS } else { WARNING };
        _ = write!(text, " {}", apply_style(style, &format!("({label})")));
    }
    for line in evidence.format_notable_line().into_iter().chain(details.format_lines()) {
        _ = write!(text, "\n    {} {}", apply_style(DIM, "|"), strip_control_characters(&line));
    }
    text
}
