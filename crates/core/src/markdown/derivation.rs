//! Derives the next version of a plan from the previous one if only ticks differ, because a run
//! would otherwise parse its whole plan once for each task.

use std::rc::Rc;

use tickoff_util::text::Document;

use super::document::MarkdownDocument;
use super::markdown_plan::MarkdownPlan;
use super::outline::CheckboxState;
use crate::plan::Task;

impl MarkdownPlan {
    /// Returns the result of parsing `bytes` with this version as the previous one. Returns `None`
    /// unless they only tick checkboxes whose state affects no more than their own task.
    pub fn derive_ticked_version(&self, bytes: &[u8]) -> Option<Self> {
        let old = &*self.document;
        let source = Document::decode(bytes).ok()?;
        let ticks = list_ticks(old, &source.text)?;
        let mut outline = old.outline.clone();
        let mut tasks = self.plan.tasks.clone();
        for &Tick { item_index, task_index } in &ticks {
            outline.items[item_index].state = CheckboxState::Done;
            let mut checkboxes = old.layouts[task_index].checkboxes.iter();
            tasks[task_index].is_done =
                checkboxes.all(|&index| outline.items[index].state == CheckboxState::Done);
        }
        // An open parent without an open subtask is reported as ignored.
        let has_open_sibling = |parent| {
            tasks.iter().any(|task: &Task| !task.is_done && task.phase.parent == Some(parent))
        };
        if !ticks
            .iter()
            .all(|tick| tasks[tick.task_index].phase.parent.is_none_or(has_open_sibling))
        {
            return None;
        }
        let document = Rc::new(MarkdownDocument { source, outline, layouts: old.layouts.clone() });
        Some(Self { plan: Rc::new(self.plan.replace_statuses(tasks, document.clone())), document })
    }
}

struct Tick {
    item_index: usize,
    task_index: usize,
}

/// Returns `None` if `new_text` differs from `old` in anything but the ticks of tasks' checkboxes.
fn list_ticks(old: &MarkdownDocument, new_text: &str) -> Option<Vec<Tick>> {
    let old_text = &old.source.text;
    if old_text.len() != new_text.len() {
        return None;
    }
    iter_differing_offsets(old_text.as_bytes(), new_text.as_bytes())
        .map(|offset| match (old_text.as_bytes()[offset], new_text.as_bytes()[offset]) {
            (b' ', b'x') => find_tick(old, offset),
            _ => None,
        })
        .collect()
}

/// `old` and `new` have the same length.
fn iter_differing_offsets(old: &[u8], new: &[u8]) -> impl Iterator<Item = usize> {
    // Comparing slices is many times faster than comparing their bytes.
    const CHUNK_LENGTH: usize = 256;
    (0..old.len())
        .step_by(CHUNK_LENGTH)
        .map(|start| start..old.len().min(start + CHUNK_LENGTH))
        .filter(|range| old[range.clone()] != new[range.clone()])
        .flatten()
        .filter(|&offset| old[offset] != new[offset])
}

/// Returns the tick of the task's open checkbox whose marker is at `offset`.
fn find_tick(document: &MarkdownDocument, offset: usize) -> Option<Tick> {
    let items = &document.outline.items;
    let item_index = items.binary_search_by_key(&offset, |item| item.bracket_offset + 1).ok()?;
    let item = &items[item_index];
    let task_index =
        document.layouts.partition_point(|layout| layout.line <= item.line).checked_sub(1)?;
    let is_plain_tick = item.state == CheckboxState::Open
        && document.layouts[task_index].checkboxes.contains(&item_index)
        // A title that is struck through excludes nested items only while it is open.
        && !document.get_item_title(item).contains("~~");
    is_plain_tick.then_some(Tick { item_index, task_index })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_version_answers_queries_like_a_parsed_one() {
        let old_text = format!("Context\n\n{}", "- [ ] Same title\n".repeat(100));
        let old = MarkdownPlan::parse(old_text.as_bytes(), None).unwrap();
        assert!(!old.plan.get_task(&old.plan.tasks[70].key).unwrap().is_done);
        let new_text = old_text.replacen("[ ]", "[x]", 71);
        let derived = old.derive_ticked_version(new_text.as_bytes()).unwrap().plan;
        let parsed = MarkdownPlan::parse(new_text.as_bytes(), None).unwrap().plan;
        for task in &parsed.tasks {
            let found = derived.find_by_canonical_key(&task.key).unwrap();
            assert_eq!((found.index, found.is_done), (task.index, task.is_done));
        }
        assert_eq!(derived.get_context(), parsed.get_context());
        assert!(derived.differs_only_in_ticks(&old.plan));
        assert!(!parsed.differs_only_in_ticks(&old.plan));
    }

    #[test]
    fn version_is_derived_only_if_tasks_are_ticked() {
        let old = "- [ ] a\n- [ ] b\n  - [ ] c\n  - [ ] d\n> - [ ] e\n";
        let old = MarkdownPlan::parse(old.as_bytes(), None).unwrap();
        for (new, expected) in [
            ("- [x] a\n- [ ] b\n  - [x] c\n  - [ ] d\n> - [ ] e\n", Some("xx_")),
            ("- [ ] a\n- [ ] b\n  - [x] c\n  - [x] d\n> - [ ] e\n", None),
            ("- [ ] a\n- [x] b\n  - [ ] c\n  - [ ] d\n> - [ ] e\n", None),
            ("- [ ] a\n- [ ] b\n  - [ ] c\n  - [ ] d\n> - [x] e\n", None),
            ("- [x] z\n- [ ] b\n  - [ ] c\n  - [ ] d\n> - [ ] e\n", None),
            ("- [x] a\n", None),
        ] {
            let statuses = old.derive_ticked_version(new.as_bytes()).map(|version| {
                String::from_iter(
                    version.plan.tasks.iter().map(|task| if task.is_done { 'x' } else { '_' }),
                )
            });
            assert_eq!(statuses.as_deref(), expected, "{new}");
        }
    }
}
