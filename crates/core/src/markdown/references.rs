//! Tells whether a heading or a table row names work that the plan's checkboxes already track.

use std::collections::HashSet;

use super::keywords::normalize_words;
use super::layout::TaskLayout;
use super::outline::Outline;
use super::summaries::{SectionIndex, SectionName};
use crate::plan::Task;

pub struct References<'a> {
    outline: &'a Outline,
    sections: SectionIndex,
    /// The titles and labels of the tasks and their parents, and the tasks' ids except plain numbers,
    /// which a table has for its own rows.
    task_names: HashSet<String>,
}

impl<'a> References<'a> {
    pub fn new(text: &str, outline: &'a Outline, tasks: &[(Task, TaskLayout)]) -> Self {
        let mut task_names = HashSet::new();
        for (task, layout) in tasks {
            let parents = layout.completed_parents.iter();
            let parent_titles = parents.map(|&index| &text[outline.items[index].title.clone()]);
            for title in parent_titles.chain([task.title.as_str()]) {
                let SectionName { label, words } = SectionName::parse(title);
                task_names.extend(label.into_iter().chain([words]));
            }
            if task.id.parse::<u64>().is_err() {
                task_names.insert(normalize_words(&task.id));
            }
        }
        task_names.remove("");
        Self { outline, sections: SectionIndex::new(outline), task_names }
    }

    pub fn has_task(&self, name: &SectionName) -> bool {
        name.label.iter().chain([&name.words]).any(|key| self.task_names.contains(key))
    }

    /// Returns whether `title`, which is at `offset`, names a task or another section with checkboxes.
    pub fn has_title(&self, title: &str, offset: usize) -> bool {
        let has_other_checkboxes = |heading: usize| {
            let span = self.outline.get_section_span(heading);
            !span.contains(&offset) && !self.outline.get_item_range(&span).is_empty()
        };
        let name = SectionName::parse(title);
        self.task_names.contains(&normalize_words(title))
            || self.has_task(&name)
            || self.sections.find_heading(&name).is_some_and(has_other_checkboxes)
            || self.sections.find_label(&name).is_some_and(has_other_checkboxes)
    }
}
