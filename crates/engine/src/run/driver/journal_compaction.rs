//! Removes the records of old landed tasks from a journal, so that its size has a limit in a run
//! with `--wait`. Their commits keep their summaries, and one new record keeps their cost. Pure.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use tickoff_core::outcome::TaskResult;
use tickoff_core::plan::TaskKey;
use tickoff_sys::fs::FORMAT_VERSION;

use crate::journal::{Event, JournalRecord};
use crate::status::run_state::RunState;

struct Line<'a> {
    /// The line with its line feed.
    text: &'a str,
    record: JournalRecord,
    task: Option<TaskKey>,
}

/// Returns `journal` without the landed tasks before the last `retained_count`, or `None` if it has none.
pub fn compact_journal(journal: &str, retained_count: usize) -> Option<String> {
    let lines: Vec<_> = journal.split_inclusive('\n').filter_map(parse_line).collect();
    let cutoff =
        (0..lines.len()).rev().filter(|&index| is_landing(&lines[index])).nth(retained_count)?;
    let (old_lines, recent_lines) = lines.split_at(cutoff + 1);
    let end_indices = find_expired_spans(old_lines, recent_lines);

    let mut compacted = String::new();
    let mut expired_state = RunState::default();
    for (index, line) in old_lines.iter().enumerate() {
        let is_expired = match &line.task {
            Some(task) => end_indices.get(task).is_some_and(|&end_index| index <= end_index),
            None => is_superseded(&line.record.event),
        };
        if is_expired {
            expired_state.apply_record(&line.record);
        } else {
            compacted += line.text;
        }
    }
    let mut usage_by_role = expired_state.expired_usage;
    for (role, totals) in expired_state.tasks.iter().flat_map(|task| &task.usage_by_role) {
        *usage_by_role.entry(*role).or_default() += totals;
    }
    let event = Event::RecordsExpired { usage_by_role: usage_by_role.into_iter().collect() };
    compacted +=
        &JournalRecord { format: FORMAT_VERSION, at: lines[cutoff].record.at, event }.to_line();
    compacted.extend(recent_lines.iter().map(|line| line.text));
    Some(compacted)
}

/// Returns `None` for a line that a failed write has left incomplete.
fn parse_line(text: &str) -> Option<Line<'_>> {
    #[derive(Deserialize)]
    struct Subject {
        task: Option<TaskKey>,
    }
    let Subject { task } = serde_json::from_str(text).ok()?;
    Some(Line { text, record: serde_json::from_str(text).ok()?, task })
}

fn is_landing(line: &Line) -> bool {
    matches!(line.record.event, Event::TaskEnded { result: TaskResult::Landed { .. }, .. })
}

/// Returns whether `event`, which concerns no task, is of no use once later tasks have landed.
fn is_superseded(event: &Event) -> bool {
    matches!(
        event,
        Event::RecordsExpired { .. }
            | Event::WaitingForWork { .. }
            | Event::WaitingForPeers
            | Event::Warned { .. }
    )
}

/// Returns the index in `old_lines` up to which the records of each task or background job expire.
/// A task that was reopened or has any of `recent_lines` keeps all its records.
fn find_expired_spans<'a>(
    old_lines: &'a [Line],
    recent_lines: &[Line],
) -> HashMap<&'a TaskKey, usize> {
    let recent_tasks: HashSet<_> = recent_lines.iter().flat_map(|line| &line.task).collect();
    let mut end_indices = HashMap::new();
    for (index, line) in old_lines.iter().enumerate() {
        let Some(task) = &line.task else { continue };
        match line.record.event {
            Event::BackgroundJobEnded { .. } => _ = end_indices.insert(task, index),
            // A proof can follow the landing.
            _ if is_landing(line) && !recent_tasks.contains(task) => {
                end_indices.insert(task, usize::MAX);
            }
            Event::TaskStarted { .. } | Event::Undone { .. } => _ = end_indices.remove(task),
            _ => {}
        }
    }
    end_indices
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use tickoff_core::outcome::Usage;

    use super::*;

    fn format_events(events: impl IntoIterator<Item = Event>) -> String {
        let to_record =
            |event| JournalRecord { format: FORMAT_VERSION, at: Timestamp::UNIX_EPOCH, event };
        events.into_iter().map(|event| to_record(event).to_line()).collect()
    }

    /// Returns the records of a task that costs one dollar.
    fn format_attempt(name: &str) -> String {
        let task = TaskKey::from_name(name);
        format_events([
            Event::TaskStarted {
                task: task.clone(),
                id: name.into(),
                title: name.into(),
                log: "001".into(),
                base_tasks: Vec::new(),
                parent_tasks: Vec::new(),
            },
            Event::AttemptEnded {
                task,
                attempt_number: 1,
                usage: Usage { cost_usd: Some(1.0), ..Usage::default() },
                denied_tools: Vec::new(),
            },
        ])
    }

    fn format_landed_task(name: &str) -> String {
        let task = TaskKey::from_name(name);
        let landing =
            Event::TaskEnded { task, result: TaskResult::from_commit(None), work_location: None };
        format_attempt(name)
            + &format_events([landing, Event::WaitingForWork { text: "a task".into() }])
    }

    /// Returns the ids of the tasks in `journal`, and its total cost.
    fn summarize_journal(journal: &str) -> (String, Option<f64>) {
        let mut state = RunState::default();
        journal.lines().for_each(|line| state.apply_record(&parse_line(line).unwrap().record));
        (
            state.tasks.iter().map(|task| task.id.as_str()).collect(),
            state.usage_totals.usage.cost_usd,
        )
    }

    #[test]
    fn old_landed_tasks_leave_only_their_cost() {
        let journal = format_attempt("a") + &["b", "c", "d"].map(format_landed_task).concat();
        assert_eq!(compact_journal(&journal, 3), None);
        let compacted = compact_journal(&journal, 1).unwrap();
        assert_eq!(summarize_journal(&compacted), ("ad".into(), Some(4.0)));

        let compacted_again =
            compact_journal(&(compacted.clone() + &format_landed_task("e")), 1).unwrap();
        assert_eq!(summarize_journal(&compacted_again), ("ae".into(), Some(5.0)));
        assert_eq!(compacted_again.len(), compacted.len());
    }

    #[test]
    fn a_reopened_task_keeps_all_its_records() {
        let [a, b, c] = ["a", "b", "c"].map(format_landed_task);
        let reopening = format_attempt("a");
        for parts in [[&a, &reopening, &b, &c], [&a, &b, &c, &reopening]] {
            let compacted = compact_journal(&parts.map(String::as_str).concat(), 1).unwrap();
            assert_eq!(summarize_journal(&compacted), ("ac".into(), Some(4.0)));
            assert_eq!(compacted.matches(r#""task":"a""#).count(), 5);
        }
    }
}
