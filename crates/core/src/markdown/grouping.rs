//! Decides which checkboxes and headings are tasks, and records why each other checkbox is not.

use std::collections::HashSet;
use std::ops::Range;

use super::headings;
use super::item_ids::{nest_by_id, parse_item_ids, strip_id};
use super::layout::TaskLayout;
use super::open_work::{find_unparsed_work, has_xml_tasks};
use super::outline::{CheckboxState, Item, Outline};
use super::references::References;
use super::scopes::Scopes;
use super::section_kind::is_manual_title;
use super::status_marks::{describe_invalid_checkbox, has_cancellation_qualifier, is_section_done};
use super::summaries::{SectionName, Summary, find_summaries};
use super::syntax::{has_parallel_marker, is_struck_through, split_lines, strip_list_marker};
use super::task_headings::{TaskHeading, find_task_headings};
use crate::plan::{IgnoredItem, IgnoredKind, Phase, Task};

/// All three lists are in file order, and `layouts` has one entry for each of `tasks`.
pub struct GroupedTasks {
    pub tasks: Vec<Task>,
    pub layouts: Vec<TaskLayout>,
    pub ignored: Vec<IgnoredItem>,
}

/// Finds the tasks of `text`, and adjusts the nesting and spans of the items in its `outline`.
pub fn group_tasks(text: &str, outline: &mut Outline) -> GroupedTasks {
    let ids = parse_item_ids(text, &outline.items);
    nest_by_id(&mut outline.items, &ids);
    attach_unindented_fields(text, outline);

    let scopes = Scopes::new(text, outline, &ids);
    let task_headings = find_task_headings(outline, &scopes, &ids);
    let is_step = vec![false; ids.len()];
    let mut grouper =
        Grouper { text, outline, scopes, ids, is_step, tasks: Vec::new(), ignored: Vec::new() };
    let empty_headings = grouper.add_heading_tasks(&task_headings);
    grouper.add_checkbox_tasks();
    grouper.ignore_empty_headings(&empty_headings);

    let Grouper { scopes, mut tasks, mut ignored, .. } = grouper;
    tasks.sort_by_key(|(task, _)| task.line);
    ignored.extend(find_unparsed_work(text, outline, &scopes, &tasks));
    ignored.sort_by_key(|item| item.line);
    for item in &mut outline.items {
        let position = ignored.binary_search_by_key(&item.line, |ignored| ignored.line);
        item.is_excluded = position.is_ok_and(|index| ignored[index].kind == IgnoredKind::Excluded);
    }
    assign_positional_ids(&mut tasks);
    let (tasks, layouts) = tasks.into_iter().unzip();
    GroupedTasks { tasks, layouts, ignored }
}

struct Grouper<'a> {
    text: &'a str,
    outline: &'a Outline,
    scopes: Scopes<'a>,
    /// The id of each item of `outline`.
    ids: Vec<Option<&'a str>>,
    /// Whether each item of `outline` is under a task heading.
    is_step: Vec<bool>,
    tasks: Vec<(Task, TaskLayout)>,
    ignored: Vec<IgnoredItem>,
}

impl Grouper<'_> {
    /// Adds a task for each of `task_headings` that has a checkbox. Returns the other headings.
    fn add_heading_tasks<'b>(
        &mut self,
        task_headings: &'b [TaskHeading],
    ) -> Vec<&'b TaskHeading<'b>> {
        let mut empty_headings = Vec::new();
        for task_heading in task_headings {
            let TaskHeading { index, id, span } = task_heading;
            let item_range = self.outline.get_item_range(span);
            self.is_step[item_range.clone()].fill(true);
            let steps = self.select_steps(item_range);
            if steps.is_empty() {
                empty_headings.push(task_heading);
                continue;
            }
            let heading = &self.outline.headings[*index];
            let phase = Phase { section: heading.parent, parent: None };
            self.add_task(*id, headings::get_title(&heading.text), span.clone(), steps, phase);
        }
        empty_headings
    }

    /// Returns the items in `item_range` that their task ticks, and records the others as ignored.
    fn select_steps(&mut self, item_range: Range<usize>) -> Vec<usize> {
        let items = &self.outline.items;
        let checkboxes: Vec<_> = item_range.filter(|&item| self.validate_checkbox(item)).collect();
        let (manual_criteria, steps): (Vec<_>, Vec<_>) =
            checkboxes.into_iter().partition(|&item| {
                self.scopes.is_manual(items[item].line)
                    && self.scopes.is_criterion(items[item].line)
            });
        if steps.is_empty() {
            return manual_criteria;
        }
        for item in manual_criteria {
            let reason = "a criterion that a person verifies";
            self.ignore_checkbox(&items[item], reason, IgnoredKind::Excluded);
        }
        steps
    }

    /// Records each of `empty_headings` as ignored, unless it only describes one of the tasks.
    fn ignore_empty_headings(&mut self, empty_headings: &[&TaskHeading]) {
        if empty_headings.is_empty() {
            return;
        }
        let references = References::new(self.text, self.outline, &self.tasks);
        let checkbox_ids = self.ids.iter().zip(&self.is_step).filter(|(_, is_step)| !**is_step);
        let task_ids: HashSet<_> = (self.tasks.iter())
            .filter(|(_, layout)| layout.has_explicit_id)
            .map(|(task, _)| task.id.as_str())
            .chain(checkbox_ids.filter_map(|(id, _)| *id))
            .collect();
        let dotted_ids: HashSet<_> = (self.tasks.iter())
            .filter(|(task, _)| task.id.contains('.'))
            .map(|(task, _)| task.id.as_str())
            .collect();
        // `Task 1.3.1` describes a part of the task `1.3`.
        let is_tracked = |id: &str| {
            task_ids.contains(id)
                || id.rsplit_once('.').is_some_and(|(stem, _)| dotted_ids.contains(stem))
        };
        for &&TaskHeading { index, id, ref span } in empty_headings {
            let text = &self.outline.headings[index].text;
            if id.is_some_and(is_tracked) || references.has_task(&SectionName::parse(text)) {
                continue;
            }
            let line = self.outline.get_line_number(span.start);
            let is_open =
                !is_section_done(text, &self.text[span.clone()]) && !self.scopes.is_excluded(line);
            let reason =
                "a task heading without a checkbox cannot be ticked: add `- [ ] …` under it";
            self.ignored.push(IgnoredItem {
                line,
                reason: reason.into(),
                kind: IgnoredKind::new(is_open),
            });
        }
    }

    /// Adds a task for each checkbox that has no task nested in it.
    fn add_checkbox_tasks(&mut self) {
        let items = &self.outline.items;
        let is_runnable = |index: usize| {
            let item = &items[index];
            matches!(item.state, CheckboxState::Open | CheckboxState::Done)
                && !item.is_quoted
                && (self.is_step[index] || !self.scopes.is_excluded(item.line))
        };
        let is_xml_plan = has_xml_tasks(self.text, self.outline);
        let summaries = find_summaries(self.text, self.outline, is_runnable);
        // For each item, the position in `self.tasks` of the last task at or below it.
        let mut last_tasks: Vec<Option<usize>> = vec![None; items.len()];
        let mut has_open_task = vec![false; items.len()];
        // The reverse order visits children before their parent.
        for (index, item) in items.iter().enumerate().rev() {
            if !self.is_step[index] && self.validate_checkbox(index) {
                if let Some(reason) = self.describe_exclusion(index) {
                    self.ignore_checkbox(item, reason, IgnoredKind::Excluded);
                } else if is_xml_plan {
                    self.ignore_checkbox(
                        item,
                        "a criterion of the XML tasks",
                        IgnoredKind::Excluded,
                    );
                } else if let Some(&summary) = summaries.get(&index) {
                    self.ignore_summary(item, summary);
                } else if let Some(last_task) = last_tasks[index] {
                    if item.state == CheckboxState::Open && !has_open_task[index] {
                        self.ignore_checkbox(
                            item,
                            "a parent checkbox with no open subtask",
                            IgnoredKind::Excluded,
                        );
                    } else {
                        let (_, layout) = &mut self.tasks[last_task];
                        layout.completed_parents.push(index);
                    }
                } else {
                    last_tasks[index] = Some(self.tasks.len());
                    has_open_task[index] = item.state == CheckboxState::Open;
                    let title = &self.text[item.title.clone()];
                    let phase = Phase { section: item.heading, parent: item.parent };
                    self.add_task(self.ids[index], title, item.span.clone(), vec![index], phase);
                }
            }
            if let Some(parent) = item.parent {
                last_tasks[parent] = last_tasks[parent].or(last_tasks[index]);
                has_open_task[parent] |= has_open_task[index];
            }
        }
    }

    /// Returns why the plan excludes the item at `index`, whatever its mark.
    fn describe_exclusion(&self, index: usize) -> Option<String> {
        // Some authors also strike through what they have done.
        let is_deleted = |index: usize| {
            let item = &self.outline.items[index];
            let title = &self.text[item.title.clone()];
            item.state != CheckboxState::Done
                && title.contains("~~")
                && is_struck_through(strip_id(title))
        };
        let scope = self.scopes.get(self.outline.items[index].line);
        scope.and_then(|scope| scope.describe_exclusion()).or_else(|| {
            self.outline
                .iter_item_chain(Some(index))
                .any(is_deleted)
                .then(|| "struck through".into())
        })
    }

    fn ignore_summary(&mut self, item: &Item, Summary { heading, has_tasks }: Summary) {
        let line = self.outline.get_line_number(self.outline.headings[heading].span.start);
        let (reason, is_open) = if has_tasks {
            (format!("a summary of the tasks under line {line}"), false)
        } else {
            let reason = format!(
                "a summary of the section at line {line}, which has no task: add `- [ ] …` there"
            );
            let is_cancelled = has_cancellation_qualifier(&self.text[item.title.clone()]);
            (reason, item.state == CheckboxState::Open && !is_cancelled)
        };
        self.ignore_checkbox(item, reason, IgnoredKind::new(is_open));
    }

    /// Returns whether the item at `index` is an open or done checkbox, and records it as ignored otherwise.
    fn validate_checkbox(&mut self, index: usize) -> bool {
        let items = &self.outline.items;
        let item = &items[index];
        let Some((reason, is_open_mark)) = describe_invalid_checkbox(self.text, item) else {
            return true;
        };
        // The subtasks of a parent tell what is left of it.
        let is_parent = items.get(index + 1).is_some_and(|next| {
            next.parent == Some(index) && next.state != CheckboxState::Optional
        });
        let is_open = is_open_mark && !is_parent && self.describe_exclusion(index).is_none();
        self.ignore_checkbox(item, reason, IgnoredKind::new(is_open));
        false
    }

    fn ignore_checkbox(&mut self, item: &Item, reason: impl Into<String>, kind: IgnoredKind) {
        self.ignored.push(IgnoredItem { line: item.line, reason: reason.into(), kind });
    }

    fn add_task(
        &mut self,
        id: Option<&str>,
        title: &str,
        span: Range<usize>,
        checkboxes: Vec<usize>,
        phase: Phase,
    ) {
        let line = self.outline.get_line_number(span.start);
        let is_ticked = |&index: &usize| self.outline.items[index].state == CheckboxState::Done;
        let task = Task {
            id: id.unwrap_or_default().to_owned(),
            title: title.to_owned(),
            line,
            is_done: checkboxes.iter().all(is_ticked),
            is_manual: self.scopes.is_manual(line)
                || title.contains("anual") && is_manual_title(strip_id(title)),
            is_parallel: has_parallel_marker(title),
            phase,
            ..Task::default()
        };
        let layout = TaskLayout {
            line,
            span,
            has_explicit_id: id.is_some(),
            checkboxes,
            parent: phase.parent,
            heading: phase.section,
            completed_parents: Vec::new(),
        };
        self.tasks.push((task, layout));
    }
}

/// Extends the span of each item to the last unindented field after it, such as `_Depends: …_`.
fn attach_unindented_fields(text: &str, outline: &mut Outline) {
    for index in 0..outline.items.len() {
        let item = &outline.items[index];
        let next_item_start = outline.items.get(index + 1).map(|next| next.span.start);
        let next_heading = outline.headings.get(item.heading.map_or(0, |heading| heading + 1));
        let next_heading_start = next_heading.map(|heading| heading.span.start);
        let gap_end = next_item_start.into_iter().chain(next_heading_start).min();
        let mut offset = item.span.end;
        let gap = text.get(offset..gap_end.unwrap_or(text.len())).unwrap_or_default();
        for line in split_lines(gap) {
            if is_field(line) && !outline.is_literal(offset + line.len() - 1) {
                outline.items[index].span.end = offset + line.len();
            }
            offset += line.len() + 1;
        }
    }
}

fn is_field(line: &str) -> bool {
    let line = line.trim_start();
    let content = strip_list_marker(line).unwrap_or(line);
    let field = content.strip_prefix('_').and_then(|rest| rest.split_once(':'));
    field.is_some_and(|(name, _)| matches!(name, "Depends" | "Requirements" | "Boundary"))
}

/// Sets the id of each task without an explicit one to its position, with `#` if that id is in use.
fn assign_positional_ids(tasks: &mut [(Task, TaskLayout)]) {
    let explicit_ids: HashSet<_> = tasks
        .iter()
        .filter(|(_, layout)| layout.has_explicit_id)
        .map(|(task, _)| task.id.clone())
        .collect();
    for (position, (task, layout)) in (1_usize..).zip(tasks) {
        if !layout.has_explicit_id {
            task.id = position.to_string();
            if explicit_ids.contains(&task.id) {
                task.id.insert(0, '#');
            }
        }
    }
}
