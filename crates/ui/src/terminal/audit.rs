//! Formats the findings of `tickoff audit`.

use std::fmt::Write;

use tickoff_core::audit::Finding;
use tickoff_util::text::format_count;

use super::style::{WARNING, apply_style};

/// Returns `findings` and a summary. The audit has excluded the work of `open_task_count` tasks.
pub fn format_findings(findings: &[Finding], open_task_count: usize) -> String {
    let mut text = String::new();
    for Finding { kind, task, details, requirement, code } in findings {
        _ = writeln!(text, "{} {task}", apply_style(WARNING, &format!("{}:", kind.get_label())));
        if !details.is_empty() {
            _ = writeln!(text, "  {details}");
        }
        _ = writeln!(text, "  requirement  {requirement}");
        if let Some(code) = code {
            _ = writeln!(text, "  code         {code}");
        }
        text.push('\n');
    }
    let summary = match findings.len() {
        0 => "The agent found nothing missing or contradicted".to_owned(),
        finding_count => format_count(finding_count, "finding"),
    };
    match open_task_count {
        0 => format!("{text}{summary}.\n"),
        count => format!("{text}{summary}, apart from {}.\n", format_count(count, "open task")),
    }
}
