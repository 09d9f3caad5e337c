//! Finds the checkboxes that only repeat the title of a section with its own checkboxes.

use std::collections::HashMap;

use super::headings::{NumberedTitle, get_title, parse_numbered_title};
use super::keywords::normalize_words;
use super::outline::Outline;

/// The Sørensen-Dice coefficient from which two titles with the same number name the same section.
const MIN_TITLE_SIMILARITY: f64 = 0.5;

/// The parts of a title by which a list or a table refers to a section.
pub struct SectionName {
    /// Such as `phase 1`.
    pub label: Option<String>,
    /// The words after the label and before any description.
    pub words: String,
}

impl SectionName {
    pub fn parse(title: &str) -> Self {
        let title = get_title(title);
        // "Phase 1 tests pass" is a sentence about the phase.
        let numbered = parse_numbered_title(title)
            .filter(|numbered| !numbered.rest.trim_start().starts_with(char::is_lowercase));
        let (label, rest) = match numbered {
            Some(NumberedTitle { word, number, rest }) => {
                (Some(format!("{} {number}", word.to_lowercase())), rest)
            }
            None => (None, title),
        };
        let rest = rest.trim_start_matches(|c: char| !c.is_alphabetic());
        let description_starts = [" - ", " — ", " – ", "(", "**"].map(|start| rest.find(start));
        let name_end = description_starts.into_iter().flatten().min().unwrap_or(rest.len());
        Self { label, words: normalize_words(&rest[..name_end]) }
    }
}

/// Finds a heading by its name.
pub struct SectionIndex {
    names: Vec<SectionName>,
    /// Maps each label, and the words of each name, to a heading index. One with checkboxes wins.
    headings: HashMap<String, usize>,
}

impl SectionIndex {
    pub fn new(outline: &Outline) -> Self {
        let names: Vec<_> =
            outline.headings.iter().map(|heading| SectionName::parse(&heading.text)).collect();
        let mut has_items = vec![false; names.len()];
        for item in &outline.items {
            outline.iter_heading_chain(item.heading).for_each(|index| has_items[index] = true);
        }
        let mut headings = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            for key in name.label.iter().chain([&name.words]).filter(|key| !key.is_empty()) {
                let heading = headings.entry(key.clone()).or_insert(index);
                if !has_items[*heading] {
                    *heading = index;
                }
            }
        }
        Self { names, headings }
    }

    /// Returns the index of a heading with the label of `name`, whatever its other words.
    pub fn find_label(&self, name: &SectionName) -> Option<usize> {
        self.headings.get(name.label.as_ref()?).copied()
    }

    /// Returns the index of the heading to which `name` refers.
    pub fn find_heading(&self, name: &SectionName) -> Option<usize> {
        let has_similar_words = |&index: &usize| {
            let words = &self.names[index].words;
            words.starts_with(&name.words)
                || name.words.starts_with(words)
                || strsim::sorensen_dice(words, &name.words) >= MIN_TITLE_SIMILARITY
        };
        let by_label = self.find_label(name);
        by_label.filter(has_similar_words).or_else(|| self.headings.get(&name.words).copied())
    }
}

#[derive(Clone, Copy)]
pub struct Summary {
    /// The index of the heading that the checkbox repeats.
    pub heading: usize,
    /// False if the section has no checkboxes, unlike others that the same list repeats.
    pub has_tasks: bool,
}

/// Returns the items of `outline` that are summaries, by item index. `is_runnable` tells whether an item
/// would otherwise be part of a task.
pub fn find_summaries(
    text: &str,
    outline: &Outline,
    is_runnable: impl Fn(usize) -> bool,
) -> HashMap<usize, Summary> {
    if outline.headings.is_empty() {
        return HashMap::new();
    }
    let items = &outline.items;
    let sections = SectionIndex::new(outline);
    let top_level: Vec<_> = (0..items.len())
        .filter(|&index| items[index].parent.is_none() && is_runnable(index))
        .collect();
    let lists: Vec<_> = top_level
        .chunk_by(|&first, &second| items[first].heading == items[second].heading)
        .map(|list| (list, match_sections(text, outline, &sections, list)))
        .collect();

    // A list that names sections does not count as tasks, so two lists cannot exclude each other.
    let mut has_tasks = vec![false; outline.headings.len()];
    for (list, _) in lists.iter().filter(|(_, matches)| matches.is_empty()) {
        outline
            .iter_heading_chain(items[list[0]].heading)
            .for_each(|index| has_tasks[index] = true);
    }
    lists
        .into_iter()
        .filter(|(_, matches)| matches.iter().any(|&(_, heading)| has_tasks[heading]))
        .flat_map(|(_, matches)| matches)
        .map(|(item, heading)| (item, Summary { heading, has_tasks: has_tasks[heading] }))
        .collect()
}

/// Returns the item and heading indices of the items in `list` that name another section, or nothing if
/// there are so few that they may be coincidences.
fn match_sections(
    text: &str,
    outline: &Outline,
    sections: &SectionIndex,
    list: &[usize],
) -> Vec<(usize, usize)> {
    let enclosing: Vec<_> = outline.iter_heading_chain(outline.items[list[0]].heading).collect();
    let mut matches = Vec::new();
    let mut has_labels = true;
    for (position, &index) in list.iter().enumerate() {
        if position - matches.len() > list.len() / 2 {
            return Vec::new();
        }
        let name = SectionName::parse(&text[outline.items[index].title.clone()]);
        let is_parent = outline.items.get(index + 1).is_some_and(|next| next.parent == Some(index));
        if let Some(heading) = sections.find_heading(&name)
            && !enclosing.contains(&heading)
            && !is_parent
        {
            has_labels &= name.label.is_some() && name.label == sections.names[heading].label;
            matches.push((index, heading));
        }
    }
    let is_summary = if has_labels {
        matches.len() * 2 > list.len()
    } else {
        // "Backend" and "Frontend" under "Phase 1" are tasks, even if "Phase 2" has such sections.
        let is_in_phase = enclosing.iter().any(|&heading| sections.names[heading].label.is_some());
        matches.len() == list.len() && list.len() > 1 && !is_in_phase
    };
    if is_summary { matches } else { Vec::new() }
}
