//! Decides which headings are tasks, so that the checkboxes under them are steps.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::headings::{self, NumberedTitle};
use super::keywords;
use super::outline::{Item, Outline};
use super::scopes::Scopes;
use super::section_kind::SectionKind;
use crate::plan::title::{get_id_prefix, parse_leading_id};

pub struct TaskHeading<'a> {
    /// The index into `Outline::headings`.
    pub index: usize,
    pub id: Option<&'a str>,
    pub span: Range<usize>,
}

/// Returns the outermost task headings, in file order. `item_ids` has the id of each item of `outline`.
pub fn find_task_headings<'a>(
    outline: &'a Outline,
    scopes: &Scopes,
    item_ids: &[Option<&str>],
) -> Vec<TaskHeading<'a>> {
    let classifier = Classifier::new(outline, scopes, item_ids);
    let mut task_headings: Vec<TaskHeading> = Vec::new();
    for (index, heading) in outline.headings.iter().enumerate() {
        if task_headings.last().is_none_or(|previous| previous.span.end <= heading.span.start) {
            task_headings.extend(classifier.classify_heading(index));
        }
    }
    task_headings
}

struct Classifier<'a, 'b> {
    outline: &'a Outline,
    scopes: &'b Scopes<'b>,
    item_ids: &'b [Option<&'b str>],
    /// For each heading, whether its checkboxes are all criteria. Its text is then the work.
    has_only_criteria: Vec<bool>,
    /// The number of such headings at each level.
    level_counts: HashMap<usize, usize>,
    /// The parent and the word before the number of each such heading, such as `Story`.
    series: HashSet<(Option<usize>, &'a str)>,
}

impl<'a, 'b> Classifier<'a, 'b> {
    fn new(outline: &'a Outline, scopes: &'b Scopes<'b>, item_ids: &'b [Option<&'b str>]) -> Self {
        let has_only_criteria: Vec<_> = (0..outline.headings.len())
            .map(|index| has_only_own_criteria(outline, scopes, index))
            .collect();
        let mut level_counts = HashMap::new();
        let mut series = HashSet::new();
        for (heading, _) in outline.headings.iter().zip(&has_only_criteria).filter(|pair| *pair.1) {
            *level_counts.entry(heading.level).or_default() += 1;
            series.extend(parse_heading(&heading.text).map(|title| (heading.parent, title.word)));
        }
        Self { outline, scopes, item_ids, has_only_criteria, level_counts, series }
    }

    fn classify_heading(&self, index: usize) -> Option<TaskHeading<'a>> {
        let headings = &self.outline.headings;
        let heading = &headings[index];
        let has_other_top_level_task = || {
            let mut top_level = headings[1..].iter().filter(|other| other.level == 1);
            top_level.any(|other| headings::parse_task_id(&other.text).is_some())
        };
        let is_document_title = index == 0 && heading.level == 1 && !has_other_top_level_task();
        let line = self.outline.get_line_number(heading.span.start);
        if is_document_title || self.scopes.has_kind(line, SectionKind::Rejected) {
            return None;
        }
        let span = self.outline.get_section_span(index);
        let item_ids = &self.item_ids[self.outline.get_item_range(&span)];
        let has_item_ids = || item_ids.iter().any(Option::is_some);
        let title = headings::get_title(&heading.text);
        let is_in_tasks_section =
            heading.parent.is_some_and(|parent| headings::is_tasks_section(&headings[parent].text));

        let (is_task, id) = if let Some(id) = headings::parse_task_id(title) {
            // A bare `T1` above `T1.1` and `T1.2` numbers a group of tasks.
            (!(matches!(get_id_prefix(title), "T" | "T-") && has_item_ids()), Some(id))
        } else if is_in_tasks_section && let Some(number) = headings::parse_number(title) {
            (!has_item_ids(), Some(number))
        } else if let Some(NumberedTitle { word, number, rest }) = parse_heading(title) {
            let is_in_series = item_ids.is_empty() && self.series.contains(&(heading.parent, word));
            let label = &title[..title.len() - rest.len()];
            let id = if label.contains(char::is_whitespace) { number } else { label };
            (self.has_only_criteria[index] || is_in_series, Some(id))
        } else {
            // A single such section can be the introduction to the plan.
            let is_task = self.has_only_criteria[index] && self.level_counts[&heading.level] > 1;
            let id = parse_leading_id(title).map(|leading| leading.id);
            (is_task, id.filter(|id| id.starts_with(char::is_numeric)))
        };
        is_task.then_some(TaskHeading { index, id, span })
    }
}

fn parse_heading(heading: &str) -> Option<NumberedTitle<'_>> {
    headings::parse_numbered_title(headings::get_title(heading))
}

/// Returns whether the heading at `index` has checkboxes, all of which are criteria for its own text.
fn has_only_own_criteria(outline: &Outline, scopes: &Scopes, index: usize) -> bool {
    let get_line = |index: usize| outline.get_line_number(outline.headings[index].span.start);
    // Requirements also have subsections of criteria, and a plan lists its tasks elsewhere.
    let is_phase = || {
        let title = parse_heading(&outline.headings[index].text);
        title.is_some_and(|title| keywords::PHASE.contains(&title.word.to_lowercase()))
    };
    let is_own_criterion = |item: &Item| {
        let mut chain = outline.iter_heading_chain(item.heading);
        match chain.find(|&heading| outline.headings[heading].parent == Some(index)) {
            Some(subheading) => scopes.is_criterion(get_line(subheading)) && is_phase(),
            None => scopes.is_criterion(item.line),
        }
    };
    let items = &outline.items[outline.get_item_range(&outline.get_section_span(index))];
    !scopes.is_excluded(get_line(index)) && !items.is_empty() && items.iter().all(is_own_criterion)
}
