//! Converts the items of a tracker to a [`Plan`].

use std::collections::HashMap;
use std::rc::Rc;

use tickoff_util::text::truncate_line;

use super::item::{ItemStatus, TrackerItem};
use super::relations::Relations;
use crate::plan::{
    DeclaredDependencies, DependencyDeclarations, Exclusion, NoteHandling, Plan, SharedTasks, Task,
    TaskDetails, TaskKey,
};

/// A project's own instructions often tell agents to update the tracker.
const TRACKER_NOTICE: &str = "tickoff updates the tracker once your work has landed. Do not change \
its files, statuses or tickets, with its own tool either, even if other instructions ask for that.";
const MAX_LABEL_CHARACTERS: usize = 1_000;

/// One version of a tracker's data.
#[derive(Debug, Default)]
pub struct TrackerContent {
    pub items: Vec<Rc<TrackerItem>>,
    /// The text that applies to all items. It must not change with their statuses.
    pub context: String,
    pub warnings: Vec<String>,
}

impl TrackerContent {
    /// Returns a plan with a task for each item, in the order of their priorities.
    pub fn into_plan(mut self) -> Plan {
        let keys = self.assign_keys();
        let mut keyed_items: Vec<_> = self.items.into_iter().zip(keys).collect();
        keyed_items.sort_by_key(|(item, _)| item.priority);
        let (items, keys): (Vec<_>, Vec<_>) = keyed_items.into_iter().unzip();

        let relations = Relations::resolve(&items);
        let tasks = items.iter().zip(keys).zip(&relations.exclusions);
        let tasks =
            tasks.map(|((item, key), exclusion)| create_task(item, key, exclusion.as_ref()));
        let tasks = tasks.collect();
        let details = TrackerDetails { content: Self { items, ..self }, relations };
        Plan::with_stable_keys(tasks, Rc::new(details))
    }

    /// Returns the key of each item, and adds a warning for each id that several items have.
    fn assign_keys(&mut self) -> Vec<TaskKey> {
        let mut occurrences = HashMap::with_capacity(self.items.len());
        let mut keys = Vec::with_capacity(self.items.len());
        for item in &self.items {
            let key_id = item.key_id.as_ref().unwrap_or(&item.id);
            let (first_id, count) =
                occurrences.entry((&item.namespace, key_id)).or_insert((&item.id, 0));
            if *count == 1 && **first_id == item.id {
                let id = format_label(&item.id);
                self.warnings.push(format!(
                    "several tasks have the id {id}, so a dependency on it waits for all of them"
                ));
            }
            keys.push(TaskKey::from_id(&item.namespace, key_id, *count));
            *count += 1;
        }
        keys
    }
}

fn create_task(item: &TrackerItem, key: TaskKey, exclusion: Option<&Exclusion>) -> Task {
    let exclusion = exclusion.map(|exclusion| match exclusion {
        Exclusion::Reason(reason) => Exclusion::Reason(format_label(reason)),
        Exclusion::Parent => Exclusion::Parent,
    });
    Task {
        key,
        id: format_label(&item.id),
        title: format_label(&item.title),
        line: item.line,
        location: item.location.clone(),
        priority: item.priority,
        is_done: item.status.is_finished(),
        is_cancelled: matches!(item.status, ItemStatus::Cancelled(_)),
        is_manual: exclusion.is_some(),
        exclusion,
        ..Task::default()
    }
}

/// Returns `text` as one printable line.
fn format_label(text: &str) -> String {
    // This runs for every item of every version, and nearly all text needs no change.
    let is_plain = text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    if is_plain && text.len() <= MAX_LABEL_CHARACTERS {
        return text.trim().to_owned();
    }
    truncate_line(text, MAX_LABEL_CHARACTERS)
}

#[derive(Debug)]
struct TrackerDetails {
    /// The items are in task order.
    content: TrackerContent,
    relations: Relations,
}

impl TrackerDetails {
    fn get_item(&self, index: usize) -> &TrackerItem {
        &self.content.items[index]
    }
}

impl TaskDetails for TrackerDetails {
    fn get_text(&self, index: usize) -> String {
        let TrackerItem { title, body, .. } = self.get_item(index);
        format!("{title}\n\n{}", body.trim()).trim_end().to_owned()
    }

    fn get_normalized_text(&self, index: usize, notes: NoteHandling) -> String {
        let mut text = self.get_text(index);
        if notes == NoteHandling::Include {
            text += &self.get_item(index).notes.join("\n");
        }
        text
    }

    fn list_ancestors(&self, index: usize) -> Vec<String> {
        let format_ancestor =
            |ancestor| format!("{}: {}", self.get_item(ancestor).id, self.get_text(ancestor));
        let mut ancestors: Vec<_> =
            self.relations.iter_ancestors(index).map(format_ancestor).collect();
        ancestors.reverse();
        ancestors
    }

    fn get_phase_titles(&self, index: usize) -> [&str; 2] {
        ["", self.relations.parents[index].map_or("", |parent| &self.get_item(parent).title)]
    }

    fn get_context(&self) -> String {
        format!("{}\n\n{TRACKER_NOTICE}", self.content.context.trim()).trim_start().to_owned()
    }

    fn list_notes(&self, index: usize) -> Vec<&str> {
        self.get_item(index).notes.iter().map(String::as_str).collect()
    }

    fn list_options(&self, _index: usize) -> Vec<(usize, &str)> {
        Vec::new()
    }

    fn list_checkbox_lines(&self, _index: usize) -> Vec<usize> {
        Vec::new()
    }

    fn list_ticked_titles(&self, index: usize) -> Vec<&str> {
        let lineage = std::iter::once(index).chain(self.relations.iter_ancestors(index));
        let items = lineage.map(|index| self.get_item(index));
        items.filter(|item| item.status.is_finished()).map(|item| &*item.title).collect()
    }

    fn count_ticks(&self) -> usize {
        self.content.items.iter().filter(|item| item.status.is_finished()).count()
    }

    fn resolve_dependencies(&self, _tasks: &SharedTasks) -> DependencyDeclarations {
        let entries = self.content.items.iter().zip(&self.relations.dependencies);
        let by_task = entries.map(|(item, dependencies)| DeclaredDependencies {
            task_indices: dependencies.clone(),
            is_complete: item.lists_all_dependencies,
            wave: None,
        });
        DependencyDeclarations {
            by_task: by_task.collect(),
            errors: Vec::new(),
            warnings: self.content.warnings.clone(),
        }
    }

    fn get_status_name(&self, index: usize) -> Option<&str> {
        Some(&self.get_item(index).status_name)
    }

    fn list_completed_parents(&self, index: usize) -> Vec<usize> {
        let mut completed = Vec::new();
        let mut last_child = index;
        for parent in self.relations.iter_ancestors(index) {
            let item = self.get_item(parent);
            let is_finished =
                |&child: &usize| child == last_child || self.get_item(child).status.is_finished();
            if !item.completes_with_children
                || item.status != ItemStatus::Open
                || !self.relations.children[parent].iter().all(is_finished)
            {
                break;
            }
            completed.push(parent);
            last_child = parent;
        }
        completed
    }
}
