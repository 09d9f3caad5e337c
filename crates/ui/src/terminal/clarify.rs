//! Formats the questions of `tickoff clarify`.

use std::fmt::Write;

use tickoff_core::clarification::Question;
use tickoff_core::plan::Task;
use tickoff_engine::status::run_state::format_task_label;
use tickoff_util::secrets::redact;
use tickoff_util::text::format_count;

use super::style::{DIM, WARNING, apply_style};

const MAX_LISTED_TASKS: usize = 5;
const MAX_NAME_CHARACTERS: usize = 70;

/// Returns `question`, which is the one at `position` of `count`, with its `tasks` and its default.
pub fn format_question(
    question: &Question,
    tasks: &[&Task],
    position: usize,
    count: usize,
) -> String {
    let number = apply_style(WARNING, &format!("{position}/{count}"));
    let mut text = format!("\n{number} {}\n", question.text);
    for task in tasks.iter().take(MAX_LISTED_TASKS) {
        let name = format_task_label(&task.id, &redact(&task.title), MAX_NAME_CHARACTERS);
        _ = writeln!(text, "  {}", apply_style(DIM, &format!("for {name}")));
    }
    if tasks.len() > MAX_LISTED_TASKS {
        let omitted = format_count(tasks.len() - MAX_LISTED_TASKS, "more task");
        _ = writeln!(text, "  {}", apply_style(DIM, &format!("and {omitted}")));
    }
    _ = writeln!(text, "  Default: {}", question.get_suggested_answer());
    text
}
