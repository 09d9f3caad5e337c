//! Decides which mentions declare a dependency, and resolves their ids to tasks.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::item_ids::parse_item_ids;
use super::layout::TaskLayout;
use super::mentions::{MarkerConfidence, Mention, Reference, find_mentions};
use super::outline::Outline;
use super::waves::WaveBlock;
use crate::plan::title::get_id_prefix;
use crate::plan::{DeclaredDependencies, DependencyDeclarations, SharedTasks, Task};

/// Admits a plan of 10,000 tasks after `graph --write`, which can declare 300 distant tasks for each.
const MAX_EDGE_COUNT: usize = 4_000_000;

/// Returns the dependencies that the open `tasks` declare in `text`.
pub fn resolve_dependencies(
    text: &str,
    outline: &Outline,
    layouts: &[TaskLayout],
    tasks: &SharedTasks,
) -> DependencyDeclarations {
    let mut declarations = DependencyDeclarations {
        by_task: vec![DeclaredDependencies::default(); tasks.len()],
        ..DependencyDeclarations::default()
    };
    // Most plans have no marker, and then no id index is built.
    let wave_block = WaveBlock::find(text, outline);
    if wave_block.is_none() && find_mentions(text).next().is_none() {
        return declarations;
    }
    let ids = IdIndex::new(text, outline, layouts, tasks);
    if let Some(wave_block) = wave_block {
        wave_block.assign_waves(|id| ids.find_tasks(id), &mut declarations);
    }
    let resolver = Resolver { text, outline, layouts, tasks, ids };
    let mut edge_count = 0;
    for task in tasks.iter().filter(|task| !task.is_done) {
        resolver.resolve_task(task, &mut declarations);
        edge_count += declarations.by_task[task.index].task_indices.len();
        if edge_count > MAX_EDGE_COUNT {
            let line = task.line;
            let error =
                format!("line {line}: the plan has more than {MAX_EDGE_COUNT} dependencies");
            declarations.errors.push(error);
            break;
        }
    }
    declarations
}

/// What an id refers to.
#[derive(Clone, PartialEq)]
enum IdTarget {
    /// The index of one task, or the indices of all tasks under a parent checkbox.
    Tasks(Range<usize>),
    /// A checkbox that is not run.
    Ignored {
        line: usize,
    },
    Ambiguous,
}

struct IdIndex<'a> {
    /// The keys are lower case.
    targets: HashMap<String, IdTarget>,
    /// Maps `2` to the indices of the tasks `2.1`, `2.2` and so on.
    groups: HashMap<&'a str, Range<usize>>,
    /// The non-empty prefixes of the plan's ids, such as `T`.
    prefixes: HashSet<&'a str>,
}

impl<'a> IdIndex<'a> {
    fn new(
        text: &'a str,
        outline: &Outline,
        layouts: &[TaskLayout],
        tasks: &'a SharedTasks,
    ) -> Self {
        let item_ids = parse_item_ids(text, &outline.items);
        let mut descendants: Vec<Option<Range<usize>>> = vec![None; item_ids.len()];
        let mut groups: HashMap<_, Range<usize>> = HashMap::new();
        let mut task_ranges = Vec::new();
        for (index, (task, layout)) in tasks.iter().zip(layouts).enumerate() {
            task_ranges.push((task.id.as_str(), index..index + 1));
            for parent in outline.iter_item_chain(layout.parent) {
                descendants[parent].get_or_insert(index..index).end = index + 1;
            }
            if let Some((stem, _)) = task.id.rsplit_once('.') {
                groups.entry(stem).or_insert(index..index).end = index + 1;
            }
        }
        task_ranges
            .extend(item_ids.iter().zip(descendants).filter_map(|(id, range)| id.zip(range)));

        let prefixes = task_ranges
            .iter()
            .map(|(id, _)| get_id_prefix(id))
            .filter(|prefix| !prefix.is_empty())
            .collect();
        let mut targets = HashMap::new();
        for (id, range) in task_ranges {
            targets
                .entry(id.to_lowercase())
                .and_modify(|target| *target = IdTarget::Ambiguous)
                .or_insert(IdTarget::Tasks(range));
        }
        // The remaining ids belong to steps of a task, or to ignored checkboxes.
        for (id, item) in item_ids.iter().zip(&outline.items) {
            let Some(id) = id else { continue };
            let preceding_count =
                layouts.partition_point(|layout| layout.span.start <= item.bracket_offset);
            let target = match preceding_count.checked_sub(1) {
                Some(index) if layouts[index].span.contains(&item.bracket_offset) => {
                    IdTarget::Tasks(index..index + 1)
                }
                _ => IdTarget::Ignored { line: item.line },
            };
            targets.entry(id.to_lowercase()).or_insert(target);
        }
        Self { targets, groups, prefixes }
    }

    fn find_exact(&self, id: &str) -> Option<IdTarget> {
        self.targets.get(&id.to_lowercase()).cloned()
    }

    /// Returns the indices of the tasks that `id` names, or `None` if it is unknown or ambiguous.
    fn find_tasks(&self, id: &str) -> Option<Range<usize>> {
        match self.find_exact(id)? {
            IdTarget::Tasks(indices) => Some(indices),
            IdTarget::Ignored { .. } => Some(0..0),
            IdTarget::Ambiguous => None,
        }
    }

    fn find_range(&self, first_id: &str, last_id: &str) -> Option<IdTarget> {
        match (self.find_exact(first_id)?, self.find_exact(last_id)?) {
            (IdTarget::Tasks(first), IdTarget::Tasks(last)) if first.start < last.end => {
                Some(IdTarget::Tasks(first.start..last.end))
            }
            _ => None,
        }
    }

    fn find_target(&self, reference: &Reference, confidence: MarkerConfidence) -> Option<IdTarget> {
        let id = reference.id;
        let range = reference.range_start.and_then(|first_id| self.find_range(first_id, id));
        if let Some(target) = range.or_else(|| self.find_exact(id)) {
            return Some(target);
        }
        if confidence == MarkerConfidence::Field
            && let Some(group) = self.groups.get(id)
        {
            return Some(IdTarget::Tasks(group.clone()));
        }
        // `T1-T3` is parsed as one id.
        id.match_indices('-')
            .find_map(|(offset, _)| self.find_range(&id[..offset], &id[offset + 1..]))
    }

    /// Returns whether `id` consists of a prefix that the plan uses and of digits.
    fn has_known_format(&self, id: &str) -> bool {
        let prefix = get_id_prefix(id);
        let number = &id[prefix.len()..];
        !number.is_empty()
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && self.prefixes.contains(prefix)
    }
}

struct Resolver<'a> {
    text: &'a str,
    outline: &'a Outline,
    layouts: &'a [TaskLayout],
    tasks: &'a SharedTasks,
    ids: IdIndex<'a>,
}

impl Resolver<'_> {
    /// Adds the dependencies in the text of `task` and of its parents to `declarations`.
    fn resolve_task(&self, task: &Task, declarations: &mut DependencyDeclarations) {
        let layout = &self.layouts[task.index];
        let mut has_complete_list = false;
        let mut has_partial_list = false;
        for (line, mention) in self.iter_mentions(task, layout.span.clone()) {
            let resolved_count = self.add_mention(task, line, &mention, declarations);
            if mention.confidence != MarkerConfidence::Word {
                let is_complete =
                    resolved_count == mention.references.len() && mention.is_pure_list;
                has_complete_list |= is_complete;
                has_partial_list |= resolved_count > 0 && !is_complete;
            }
        }
        // A parent's marker adds dependencies, but does not set `is_complete`, so file order still applies.
        for parent in self.outline.iter_item_chain(layout.parent) {
            for (line, mention) in self.iter_mentions(task, self.outline.get_header_span(parent)) {
                self.add_mention(task, line, &mention, declarations);
            }
        }
        let declared = &mut declarations.by_task[task.index];
        declared.is_complete = has_complete_list && !has_partial_list;
        declared.task_indices.sort_unstable();
        declared.task_indices.dedup();
    }

    /// Returns the mentions in `span` that apply to `task`, with their line numbers.
    fn iter_mentions(
        &self,
        task: &Task,
        span: Range<usize>,
    ) -> impl Iterator<Item = (usize, Mention<'_>)> {
        let span_start = span.start;
        find_mentions(&self.text[span]).filter_map(move |mention| {
            let offset = span_start + mention.offset;
            let applies =
                !self.outline.is_literal(offset) && !self.has_other_subject(task, &mention);
            applies.then(|| (self.outline.get_line_number(offset), mention))
        })
    }

    /// Returns whether `mention` is about another task than `task`, as in "T3 depends on T2".
    fn has_other_subject(&self, task: &Task, mention: &Mention) -> bool {
        mention.confidence != MarkerConfidence::Field
            && has_digit(mention.preceding_word)
            && matches!(
                self.ids.find_exact(mention.preceding_word),
                Some(IdTarget::Tasks(indices)) if !indices.contains(&task.index)
            )
    }

    /// Adds the references of `mention` to `declarations`. Returns how many resolved to dependencies.
    fn add_mention(
        &self,
        task: &Task,
        line: usize,
        mention: &Mention,
        declarations: &mut DependencyDeclarations,
    ) -> usize {
        let mut resolved_count = 0;
        for reference in &mention.references {
            let target = self.ids.find_target(reference, mention.confidence);
            if !self.is_dependency(task, mention, reference, target.as_ref()) {
                continue;
            }
            let describe_problem = |problem: &str| {
                format!("line {line}: task {} depends on {}{problem}", task.id, reference.id)
            };
            match target {
                // The id names a step of the task, or its parent, which is ticked after it.
                Some(IdTarget::Tasks(indices))
                    if indices.contains(&task.index) && reference.id != task.id => {}
                Some(IdTarget::Tasks(indices)) => {
                    declarations.by_task[task.index].task_indices.extend(indices);
                    resolved_count += 1;
                }
                Some(IdTarget::Ignored { line }) => {
                    let problem =
                        format!(" (line {line}), which is never run, so the dependency is ignored");
                    declarations.warnings.push(describe_problem(&problem));
                }
                Some(IdTarget::Ambiguous) => {
                    declarations
                        .errors
                        .push(describe_problem(", which is the id of several tasks"));
                }
                None => {
                    declarations.errors.push(describe_problem(", which is not an id in this plan"));
                }
            }
        }
        resolved_count
    }

    /// Returns whether `reference`, which resolves to `target`, is a dependency and not prose.
    fn is_dependency(
        &self,
        task: &Task,
        mention: &Mention,
        reference: &Reference,
        target: Option<&IdTarget>,
    ) -> bool {
        let Reference { id, has_task_keyword, is_in_prose, .. } = *reference;
        let is_bare_number = get_id_prefix(id).is_empty() && !has_task_keyword;
        match (mention.confidence, target) {
            // "⛔ Do not touch" is a warning to the reader.
            (MarkerConfidence::Field, None) if mention.is_emoji && !mention.is_pure_list => false,
            (MarkerConfidence::Field, _) => !is_in_prose || target.is_some(),
            _ if is_bare_number && (is_in_prose || reference.is_quantity) => false,
            (confidence, Some(IdTarget::Tasks(indices))) => {
                let is_word_marker = confidence == MarkerConfidence::Word;
                let has_same_case = self.tasks[indices.start].id == id;
                let is_ordinary_word = !has_digit(id) && (!has_same_case || is_in_prose);
                // "It is removed after Task 2" describes a later event.
                let is_forward_reference =
                    is_word_marker && indices.start > task.index && !mention.is_parenthesized;
                let is_positional_id = !self.layouts[indices.start].has_explicit_id
                    && has_same_case
                    && !has_task_keyword;
                // "after 2" and the issue number in "#2" match a position only by coincidence.
                let is_coincidence =
                    is_positional_id && (is_word_marker || reference.has_hash_sign);
                !is_ordinary_word
                    && !is_forward_reference
                    && !is_coincidence
                    && !indices.contains(&task.index)
            }
            (_, Some(_)) => has_digit(id) && !is_bare_number,
            // `depends on T099` in a plan with T001 to T020 is a typo, and must be reported.
            (confidence, None) => {
                confidence == MarkerConfidence::Phrase
                    && !is_in_prose
                    && self.ids.has_known_format(id)
            }
        }
    }
}

fn has_digit(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}
