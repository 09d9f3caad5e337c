//! Finds the ids of checkboxes, and the nesting that they imply.

use std::collections::HashMap;

use super::outline::Item;
use super::syntax::parse_id_field;
use crate::plan::title::{LeadingId, get_id_prefix, parse_leading_id};

pub fn strip_id(title: &str) -> &str {
    parse_leading_id(title).map_or(title, |leading| leading.rest)
}

/// Returns the id that `text` gives each of `items`.
pub fn parse_item_ids<'a>(text: &'a str, items: &[Item]) -> Vec<Option<&'a str>> {
    let titles = items.iter().map(|item| &text[item.title.clone()]);
    let leading_ids: Vec<_> = titles.clone().map(parse_leading_id).collect();
    let mut prefix_counts: HashMap<&str, usize> = HashMap::new();
    for leading in leading_ids.iter().flatten() {
        *prefix_counts.entry(get_id_prefix(leading.id)).or_default() += 1;
    }
    let is_id = |leading: &LeadingId| {
        let prefix = get_id_prefix(leading.id);
        leading.is_certain || prefix == "T" || prefix_counts[prefix] >= items.len().min(2)
    };
    titles
        .zip(leading_ids)
        .map(|(title, leading)| {
            parse_id_field(title).or(leading.filter(is_id).map(|leading| leading.id))
        })
        .collect()
}

/// Makes `1.` or `1.0` the parent of a `1.1` that follows it at the same indentation. `1.a` is not
/// nested: it denotes a task that was inserted after `1`, and `1` must still be run.
pub fn nest_by_id(items: &mut [Item], ids: &[Option<&str>]) {
    let markdown_levels: Vec<_> =
        items.iter().map(|item| (item.heading, item.parent, item.is_quoted)).collect();
    for index in 1..items.len() {
        let Some((stem, suffix)) = ids[index].and_then(|id| id.rsplit_once('.')) else { continue };
        if !suffix.starts_with(|c: char| c.is_ascii_digit()) {
            continue;
        }
        let is_parent = |&candidate: &usize| {
            markdown_levels[candidate] == markdown_levels[index]
                && ids[candidate]
                    .is_some_and(|id| id == stem || id.strip_suffix(".0") == Some(stem))
        };
        let parent = std::iter::successors(Some(index - 1), |&candidate| items[candidate].parent)
            .find(is_parent);
        items[index].parent = parent.or(items[index].parent);
    }
}
