//! One version of a plan: its tasks, and the queries on them.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::rc::Rc;

use tickoff_util::text::{compute_digest, format_count, format_list, split_words};

use super::details::{DependencyDeclarations, NoteHandling, TaskDetails};
use super::identity::{self, PlanVersion};
use super::key::TaskKey;
use super::shared_tasks::SharedTasks;
use super::task::{Exclusion, IgnoredItem, IgnoredKind, Task};

/// The minimum length of a title substring by which an agent can identify a task.
const MIN_TITLE_QUERY_LENGTH: usize = 4;
const MAX_LISTED_REASONS: usize = 5;

/// One version of a plan. A method's `task` parameter must be one of this version's `tasks`.
#[derive(Debug)]
pub struct Plan {
    /// The open and the done tasks, in source order.
    pub tasks: SharedTasks,
    /// The items that resemble tasks and are not run, in source order.
    pub ignored_items: Vec<IgnoredItem>,
    details: Rc<dyn TaskDetails>,
    /// Whether a task has the same key in every version and every process.
    pub has_stable_keys: bool,
    cache: Rc<QueryCache>,
}

/// Results that a run needs for each task, and that take a pass over the plan. No tick changes
/// them, so the versions that differ only in ticks share them.
#[derive(Default)]
struct QueryCache {
    indices_by_key: OnceCell<HashMap<TaskKey, usize>>,
    duplicate_counts: OnceCell<Vec<usize>>,
    context: OnceCell<String>,
}

/// Omits the results, so that the output for a plan does not depend on the earlier queries.
impl fmt::Debug for QueryCache {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("QueryCache").finish_non_exhaustive()
    }
}

impl Plan {
    /// Creates a plan, and assigns the index and key of each task. A task that also exists in
    /// `previous` keeps its key, even if its title was edited or duplicated.
    pub fn new(
        tasks: Vec<Task>,
        ignored: Vec<IgnoredItem>,
        details: Rc<dyn TaskDetails>,
        previous: Option<&Plan>,
    ) -> Self {
        let mut tasks = SharedTasks::from(tasks);
        let version = PlanVersion { tasks: &tasks, details: &*details };
        let keys = match previous {
            Some(previous) => identity::inherit_keys(previous.as_version(), version),
            None => identity::compute_canonical_keys(&tasks),
        };
        for (index, key) in keys.into_iter().enumerate() {
            tasks[index].key = key;
        }
        Self {
            tasks,
            ignored_items: ignored,
            details,
            has_stable_keys: false,
            cache: Rc::default(),
        }
    }

    /// Creates a plan whose `tasks` have keys that no edit changes, and assigns their indices.
    pub(crate) fn with_stable_keys(tasks: Vec<Task>, details: Rc<dyn TaskDetails>) -> Self {
        Self {
            tasks: tasks.into(),
            ignored_items: Vec::new(),
            details,
            has_stable_keys: true,
            cache: Rc::default(),
        }
    }

    /// Returns the next version, whose `tasks` differ from this one's only in their statuses.
    pub(crate) fn replace_statuses(
        &self,
        tasks: SharedTasks,
        details: Rc<dyn TaskDetails>,
    ) -> Self {
        Self {
            tasks,
            ignored_items: self.ignored_items.clone(),
            details,
            cache: self.cache.clone(),
            ..*self
        }
    }

    /// Returns whether one of the two versions was derived from the other by ticks alone.
    pub fn differs_only_in_ticks(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.cache, &other.cache)
    }

    pub fn get_task(&self, key: &TaskKey) -> Option<&Task> {
        let indices_by_key = self
            .cache
            .indices_by_key
            .get_or_init(|| self.tasks.iter().map(|task| (task.key.clone(), task.index)).collect());
        indices_by_key.get(key).map(|&index| &self.tasks[index])
    }

    pub fn iter_open_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| !task.is_done)
    }

    /// Returns the ignored items that prevent the plan from being finished.
    pub fn iter_ignored_work(&self) -> impl Iterator<Item = &IgnoredItem> {
        self.ignored_items.iter().filter(|item| item.kind == IgnoredKind::OpenWork)
    }

    /// Returns a clause that lists [`Self::iter_ignored_work`], or `None` if that is empty.
    pub fn describe_ignored_work(&self) -> Option<String> {
        let lines: Vec<_> = self.iter_ignored_work().map(|item| item.line.to_string()).collect();
        let IgnoredItem { line, reason, .. } = self.iter_ignored_work().next()?;
        let count = format_count(lines.len(), "line");
        Some(format!(
            "{count} of open work cannot be run ({}); line {line}: {reason}",
            format_list(&lines)
        ))
    }

    /// Returns a clause that lists the open tasks which a tracker does not let start, grouped by
    /// reason, or `None` if there are none.
    pub fn describe_excluded_tasks(&self) -> Option<String> {
        let mut ids_by_reason = BTreeMap::<_, Vec<_>>::new();
        for task in &self.tasks {
            if let Some(Exclusion::Reason(reason)) = &task.exclusion {
                ids_by_reason.entry(reason).or_default().push(&task.id);
            }
        }
        let task_count: usize = ids_by_reason.values().map(Vec::len).sum();
        let mut groups: Vec<_> = ids_by_reason
            .iter()
            .take(MAX_LISTED_REASONS)
            .map(|(reason, ids)| format!("{} ({reason})", format_list(ids)))
            .collect();
        if ids_by_reason.len() > MAX_LISTED_REASONS {
            groups.push("--dry-run shows the others".into());
        }
        let count = format_count(task_count, "open task");
        (task_count > 0).then(|| format!("{count} cannot be run: {}", groups.join("; ")))
    }

    /// Returns the only task that matches `query`, which is an id, `line 12` or part of a title.
    pub fn find_task(&self, query: &str) -> Option<&Task> {
        let query = query.trim_matches(['`', '"', '*', '.', ' ']).to_lowercase();
        let name = query.strip_prefix("task ").unwrap_or(&query);
        let id = name.split([' ', ',', ':']).next()?.trim_matches(['`', '"']);
        let line =
            query.strip_prefix("line ").and_then(|rest| split_words(rest).next()?.parse().ok());
        let matches_title = |task: &Task| {
            name.len() >= MIN_TITLE_QUERY_LENGTH && task.title.to_lowercase().contains(name)
        };
        let find_by_id = |id: &str| self.find_unique_task(|task| task.id.eq_ignore_ascii_case(id));
        self.find_unique_task(|task| Some(task.line) == line)
            .or_else(|| find_by_id(id))
            .or_else(|| find_by_id(id.trim_start_matches('#')))
            .or_else(|| self.find_unique_task(matches_title))
    }

    fn find_unique_task(&self, predicate: impl Fn(&Task) -> bool) -> Option<&Task> {
        let mut matches = self.tasks.iter().filter(|task| predicate(task));
        let first = matches.next()?;
        matches.next().is_none().then_some(first)
    }

    /// Returns the key that `task` has when this version is parsed without a previous one, as a new
    /// process does. It differs from `task.key` only after titles changed during the run.
    pub fn compute_canonical_key(&self, task: &Task) -> TaskKey {
        if self.has_stable_keys {
            return task.key.clone();
        }
        let duplicate_counts =
            self.cache.duplicate_counts.get_or_init(|| identity::count_duplicates(&self.tasks));
        TaskKey::from_title(&task.title, duplicate_counts[task.index])
    }

    /// Returns the task for which [`Self::compute_canonical_key`] returns `key`.
    pub fn find_by_canonical_key(&self, key: &TaskKey) -> Option<&Task> {
        if self.has_stable_keys {
            return self.get_task(key);
        }
        if let Some(task) = self.get_task(key)
            && self.compute_canonical_key(task) == *key
        {
            return Some(task);
        }
        self.tasks.iter().find(|task| self.compute_canonical_key(task) == *key)
    }

    /// Returns the task of this version that has the same id or title as the task `key` of `other`.
    pub fn find_counterpart(&self, other: &Plan, key: &TaskKey) -> Option<&Task> {
        if self.has_stable_keys {
            return self.get_task(key);
        }
        let other_index = other.get_task(key)?.index;
        let matches = identity::match_by_title(other.as_version(), self.as_version());
        let index = matches.iter().position(|&matched| matched == Some(other_index))?;
        Some(&self.tasks[index])
    }

    fn as_version(&self) -> PlanVersion<'_> {
        PlanVersion { tasks: &self.tasks, details: &*self.details }
    }

    /// Returns the full description of `task`, including its steps.
    pub fn get_text(&self, task: &Task) -> String {
        self.details.get_text(task.index)
    }

    /// Returns the text of the sections and parent items that contain `task`, outermost first.
    pub fn list_ancestors(&self, task: &Task) -> Vec<String> {
        self.details.list_ancestors(task.index)
    }

    /// Returns all text that is not part of a task. It is the same after ticks and notes, so a
    /// harness can cache a prompt that contains it.
    pub fn get_context(&self) -> String {
        self.cache.context.get_or_init(|| self.details.get_context()).clone()
    }

    /// Returns the notes of the done tasks, in source order.
    pub fn iter_notes(&self) -> impl DoubleEndedIterator<Item = (&Task, &str)> {
        self.tasks.iter().filter(|task| task.is_done).flat_map(|task| {
            self.details.list_notes(task.index).into_iter().map(move |note| (task, note))
        })
    }

    /// Returns the option strings of `task` and its parents with their line numbers, outermost first.
    pub fn list_options(&self, task: &Task) -> Vec<(usize, &str)> {
        self.details.list_options(task.index)
    }

    /// Returns the lines of the checkboxes of `task`, then of the parents whose last task it is.
    pub fn list_checkbox_lines(&self, task: &Task) -> Vec<usize> {
        self.details.list_checkbox_lines(task.index)
    }

    /// Returns the titles of the ticked items among the steps and parents of `task`.
    pub(crate) fn list_ticked_titles(&self, task: &Task) -> Vec<&str> {
        self.details.list_ticked_titles(task.index)
    }

    /// Returns the number of ticked items that belong neither to `task` nor to its parents.
    pub fn count_ticks_outside(&self, task: &Task) -> usize {
        self.details.count_ticks() - self.list_ticked_titles(task).len()
    }

    /// Returns the status of the task `key` as its tracker spells it.
    pub(crate) fn find_status_name(&self, key: &TaskKey) -> Option<&str> {
        self.details.get_status_name(self.get_task(key)?.index)
    }

    /// Returns the open parents that a tracker completes together with `task`, innermost first.
    pub fn list_completed_parents(&self, task: &Task) -> Vec<&Task> {
        let indices = self.details.list_completed_parents(task.index);
        indices.into_iter().map(|index| &self.tasks[index]).collect()
    }

    /// Returns the context and all tasks as Markdown, for a plan that is not one text file.
    pub fn format_checklist(&self) -> String {
        let mut text = self.get_context() + "\n";
        for task in &self.tasks {
            let mark = if task.is_done { 'x' } else { ' ' };
            let description = self.get_text(task).replace('\n', "\n  ");
            text += &format!("\n- [{mark}] {}: {description}\n", task.id);
        }
        text
    }

    /// Returns the title of the heading above `task`, or else of its parent item. It may be empty.
    pub fn get_section_title(&self, task: &Task) -> &str {
        match self.details.get_phase_titles(task.index) {
            ["", parent_title] => parent_title,
            [section_title, _] => section_title,
        }
    }

    /// Returns a hash of the text of `task` that ignores its status, indentation and options.
    pub fn compute_content_hash(&self, task: &Task) -> String {
        compute_digest(&self.details.get_normalized_text(task.index, NoteHandling::Include))
    }

    /// Returns a hash of the text and the phase titles of `task` that ignores ticks and notes.
    pub fn compute_inference_hash(&self, task: &Task) -> String {
        let text = self.details.get_inference_text(task.index);
        let [section_title, parent_title] = self.details.get_phase_titles(task.index);
        compute_digest(&format!(
            "{section_title}\n{parent_title}\n{}\n{text}",
            task.is_for_person()
        ))
    }

    pub(crate) fn resolve_dependencies(&self) -> DependencyDeclarations {
        self.details.resolve_dependencies(&self.tasks)
    }
}
