//! Formats the report for a pull request: it has no session ids and no absolute paths of the project.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use regex::Regex;
use tickoff_engine::status::{AttentionKind, StatusReport, TaskStatus, TaskView};

use super::text::format_timeline;
use crate::cost_table::{COST_COLUMN_NAMES, list_cost_rows};
use crate::escape::{escape_markdown, escape_mermaid};
use crate::labels::{
    format_alert, format_known_failures, format_stats, format_totals, get_state_label,
};
use crate::report_attention::{format_attention_details, get_section_note};
use crate::report_content::{
    format_run_title, format_task_state, list_sections, list_task_facts, should_draw_graph,
};

pub fn format_markdown_report(report: &StatusReport) -> String {
    let sanitizer = Sanitizer::new(&report.root);
    let mut text = format!("# {}\n\n", sanitizer.sanitize(&report.subject));
    _ = writeln!(text, "Run {}.\n", escape_markdown(&format_run_title(report)));
    _ = writeln!(text, "{}. {}", format_stats(report), format_totals(report));
    if let Some(alert) = format_alert(report) {
        _ = writeln!(text, "\n> {}", sanitizer.sanitize(&alert));
    }
    if let Some(line) = format_known_failures(&report.known_failures) {
        _ = writeln!(text, "\n{}", sanitizer.sanitize(&line));
    }
    let attention = report.list_attention();
    if !attention.is_empty() {
        text += "\n## Needs you\n";
    }
    for (kind, tasks) in attention {
        text += &format_attention_section(kind, &tasks, &sanitizer);
    }
    text += "\n## Tasks\n";
    for (title, tasks) in list_sections(report) {
        if let Some(title) = title {
            _ = write!(text, "\n### {}\n", escape_markdown(title));
        }
        text.push('\n');
        text.extend(tasks.into_iter().map(|task| format_task_item(task, &sanitizer)));
    }
    let cost_rows = list_cost_rows(report);
    if !cost_rows.is_empty() {
        _ = write!(text, "\n## Costs\n\n{}", format_table(COST_COLUMN_NAMES, cost_rows));
    }
    text += "\n## Timeline\n\n";
    // The block is indented, because a task id could close a fence.
    for line in format_timeline(report).lines() {
        _ = writeln!(text, "    {line}");
    }
    if should_draw_graph(report.tasks.len()) {
        _ = write!(text, "\n## Graph\n\n```mermaid\n{}```\n", format_graph(report));
    }
    text
}

fn format_attention_section(
    kind: AttentionKind,
    tasks: &[&TaskView],
    sanitizer: &Sanitizer,
) -> String {
    let mut text = format!("\n### {}\n\n", kind.get_heading());
    if let Some(note) = get_section_note(kind) {
        _ = writeln!(text, "{note}\n");
    }
    for task in tasks {
        _ = write!(text, "- **{}**", escape_markdown(&task.format_full_name()));
        if task.state == TaskStatus::NeedsYou {
            _ = write!(text, " ({})", get_state_label(task));
        }
        match sanitizer.sanitize(&format_attention_details(task)).as_str() {
            "" => text.push('\n'),
            details => _ = writeln!(text, ": {details}"),
        }
    }
    text
}

fn format_task_item(task: &TaskView, sanitizer: &Sanitizer) -> String {
    let name = escape_markdown(&task.format_full_name());
    let mut text = format!("- **{name}**: {}\n", sanitizer.sanitize(&format_task_state(task)));
    for (label, value) in list_task_facts(task) {
        _ = writeln!(text, "  - {label}: {}", sanitizer.sanitize(&value));
    }
    text
}

fn format_table<const N: usize>(
    column_names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut text = format!("| {} |\n", column_names.join(" | "));
    _ = writeln!(text, "|{}", "---|".repeat(N));
    for row in rows {
        _ = writeln!(text, "| {} |", row.map(|cell| escape_markdown(&cell)).join(" | "));
    }
    text
}

fn format_graph(report: &StatusReport) -> String {
    let mut text = "flowchart LR\n".to_owned();
    for (index, task) in report.tasks.iter().enumerate() {
        _ = writeln!(text, "  t{index}[\"{}\"]", escape_mermaid(&task.format_name(30)));
        for dependency in &task.dependency_indices {
            _ = writeln!(text, "  t{dependency} --> t{index}");
        }
    }
    text
}

/// Removes local paths from text that will be published.
struct Sanitizer {
    project_path_pattern: Option<Regex>,
    /// `None` if the home directory is unknown or is `/`.
    home_directory: Option<PathBuf>,
}

impl Sanitizer {
    fn new(project_root: &Path) -> Self {
        Self {
            project_path_pattern: build_project_path_pattern(project_root),
            home_directory: std::env::home_dir().filter(|home| home.parent().is_some()),
        }
    }

    /// Returns `text` as one line of escaped Markdown, without the path of a log, and with other
    /// paths relative to the project or to `~`.
    fn sanitize(&self, text: &str) -> String {
        let lines: Vec<_> =
            text.lines().take_while(|line| !line.starts_with("full output: ")).collect();
        let mut text = lines.join("\n");
        if let Some(pattern) = &self.project_path_pattern {
            text = pattern.replace_all(&text, "").into_owned();
        }
        if let Some(home_directory) = &self.home_directory {
            text = text.replace(&*home_directory.to_string_lossy(), "~");
        }
        text.lines().map(escape_markdown).collect::<Vec<_>>().join("<br>")
    }
}

/// Matches the path of the checkout at `root` or of one of its slots, which 0.1.0 kept inside it.
fn build_project_path_pattern(root: &Path) -> Option<Regex> {
    let name = root.file_name()?.to_string_lossy();
    let slot_prefix = regex::escape(&format!("{:.50}", name.trim_start_matches('.')));
    let [parent, root] = [root.parent()?, root].map(|path| regex::escape(&path.to_string_lossy()));
    let slot = format!(r"({parent}|(/[^/\s]+)*)/{slot_prefix}-tickoff-\d+(-\d+)?/?");
    Regex::new(&format!(r"{root}/(\.tickoff/slot-\d+/?)?|{slot}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_in_the_checkout_and_in_any_slot_become_relative() {
        let pattern = build_project_path_pattern(Path::new("/my code/app")).unwrap();
        for directory in [
            "/my code/app",
            "/my code/app/.tickoff/slot-2",
            "/my code/app-tickoff-12",
            "/var/slots/app-tickoff-1-2",
        ] {
            let text = format!("/bin/sh failed on {directory}/src/a.rs");
            assert_eq!(pattern.replace_all(&text, ""), "/bin/sh failed on src/a.rs");
        }
    }
}
