//! What the editors of the file formats share.

use std::ops::Range;

use tickoff_util::text::truncate_line;

use crate::plan::{NewTask, Plan, PlanEdit, PlanEditKind, TaskKey};

/// Starts each line that tickoff adds to an item's text. It distinguishes them from the user's notes.
pub const NOTE_PREFIX: &str = "Note from tickoff: ";

/// Replaces a byte range of a text.
pub struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    pub fn insert(offset: usize, text: String) -> Self {
        Self { range: offset..offset, text }
    }

    /// Converts a splice of a part of a text, which starts at `offset`, to a splice of the whole.
    pub fn shift(self, offset: usize) -> Self {
        Self { range: self.range.start + offset..self.range.end + offset, ..self }
    }
}

/// Returns `text` with `splices` applied, whose ranges must not overlap.
pub fn apply_splices(text: &str, mut splices: Vec<Splice>) -> String {
    splices.sort_by_key(|splice| splice.range.start);
    let mut result = String::with_capacity(text.len());
    let mut offset = 0;
    for splice in splices {
        result += &text[offset..splice.range.start];
        result += &splice.text;
        offset = splice.range.end;
    }
    result + &text[offset..]
}

pub fn format_note(note: &str) -> String {
    format!("{NOTE_PREFIX}{}", truncate_line(note, usize::MAX))
}

/// The text of a task that is to be added.
pub struct NewItem {
    /// One line.
    pub title: String,
    pub description: String,
}

impl NewItem {
    /// The first line of `text` is the title.
    pub fn from_text(text: &str) -> Self {
        let text = text.trim();
        let (title, description) = text.split_once('\n').unwrap_or((text, ""));
        Self {
            title: truncate_line(title, usize::MAX),
            description: Vec::from_iter(description.trim().lines()).join("\n"),
        }
    }

    pub fn from_task(task: &NewTask) -> Self {
        let fields = std::iter::once(&task.title).chain(&task.details);
        let lines = fields
            .map(|field| format!("{}: {}", field.label, truncate_line(&field.text, usize::MAX)));
        Self::from_text(&Vec::from_iter(lines).join("\n"))
    }
}

/// Returns the `count` ids that follow the highest number among `ids`, with its prefix and its
/// zero padding. Subtask numbers are ignored. Without a number in `ids`, `default_id` is the highest.
pub fn list_next_ids<'a>(
    ids: impl Iterator<Item = &'a str>,
    default_id: &'a str,
    count: usize,
) -> Vec<String> {
    let parse_id = |id: &'a str| {
        let id = id.split('.').next()?;
        let prefix = id.trim_end_matches(|character: char| character.is_ascii_digit());
        let digits = &id[prefix.len()..];
        Some((u128::from(digits.parse::<u64>().ok()?), prefix, digits.len()))
    };
    let highest = ids.filter_map(parse_id).max().or_else(|| parse_id(default_id));
    let (number, prefix, width) = highest.unwrap_or_default();
    (number + 1..).take(count).map(|number| format!("{prefix}{number:0width$}")).collect()
}

/// Classifies the edit from `old` to `new` by the agent of the task `key`. A version is `None` if
/// its file is missing or malformed.
pub fn classify_versions(old: Option<&Plan>, new: Option<&Plan>, key: &TaskKey) -> PlanEdit {
    let Some((old, new)) = old.zip(new) else {
        return PlanEdit { kind: PlanEditKind::ContentChanged, has_ticked_own_task: false };
    };
    let is_own_task_done = |plan: &Plan| plan.get_task(key).is_some_and(|task| task.is_done);
    let count_other_ticks = |plan: &Plan| match plan.get_task(key) {
        Some(task) => plan.count_ticks_outside(task),
        None => plan.tasks.len() - plan.iter_open_tasks().count(),
    };
    let kind = if count_other_ticks(new) > count_other_ticks(old) {
        PlanEditKind::OtherTasksTicked
    } else if list_texts(new) == list_texts(old) {
        PlanEditKind::OwnTicksOnly
    } else {
        PlanEditKind::ContentChanged
    };
    PlanEdit { kind, has_ticked_own_task: is_own_task_done(new) && !is_own_task_done(old) }
}

/// Returns the description of each task, which has neither its status nor its notes.
pub fn list_texts(plan: &Plan) -> Vec<String> {
    plan.tasks.iter().map(|task| plan.get_text(task)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn next_ids_keep_the_prefix_and_the_padding_of_the_highest_id() {
        let list_ids = |ids: &[&'static str]| list_next_ids(ids.iter().copied(), "US-000", 2);
        assert_eq!(list_ids(&["task-9", "task-10.4", "other"]), ["task-11", "task-12"]);
        assert_eq!(list_ids(&["T-008"]), ["T-009", "T-010"]);
        assert_eq!(list_ids(&["first"]), ["US-001", "US-002"]);
    }
}
