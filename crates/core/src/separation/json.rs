//! Reads JSON manifests, and replaces their members without reformatting the rest.

use std::ops::Range;

use serde_json::Value;

use super::syntax::{Language, iter_tree_indexes, tokenize};

pub fn parse_json(text: &str) -> Option<Value> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

/// Returns the object `host` with the members of `donor` for `keys` instead of its own.
pub fn splice_members(host: &str, donor: &str, keys: &[&str]) -> Option<String> {
    let host_members = list_members(host)?;
    let mut donor_members = list_members(donor)?;
    donor_members.retain(|(key, _)| keys.contains(key));
    let mut texts = Vec::new();
    for (key, range) in &host_members {
        match donor_members.iter().position(|(donor_key, _)| donor_key == key) {
            Some(index) => texts.push(&donor[donor_members.remove(index).1]),
            None if keys.contains(key) => {}
            None => texts.push(&host[range.clone()]),
        }
    }
    texts.extend(donor_members.into_iter().map(|(_, range)| &donor[range]));
    let prefix = &host[..host_members.first()?.1.start];
    let suffix = &host[host_members.last()?.1.end..];
    let separator = match &host_members[..] {
        [(_, first), (_, second), ..] => host[first.end..second.start].to_owned(),
        _ => format!(",{}", &prefix[prefix.trim_end().len()..]),
    };
    Some(format!("{prefix}{}{suffix}", texts.join(&separator)))
}

/// Returns the key and the byte range of each member of the object `text`.
fn list_members(text: &str) -> Option<Vec<(&str, Range<usize>)>> {
    // JSON has the same strings and brackets as Java.
    let tokens = tokenize(text, Language::Java)?;
    let [_, content @ .., _] = &tokens[..] else { return None };
    let indexes: Vec<_> = iter_tree_indexes(content).collect();
    let get_member = |indexes: &[usize]| {
        let key = content[*indexes.first()?];
        let value_index = *indexes.last()?;
        let last_token = content[value_index + content[value_index].tree_length - 1];
        Some((key.get_unquoted_text(), key.offset..last_token.get_end_offset()))
    };
    indexes.split(|&index| content[index].text == ",").map(get_member).collect()
}
