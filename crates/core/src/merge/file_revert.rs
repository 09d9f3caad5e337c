//! Removes a commit's changes from a text file in which later commits have added adjacent lines.
//!
//! A result counts only if a [`MergeRule`] merges the commit into it again and thereby reproduces
//! the current file, so a revert is as safe as that rule.

use std::collections::BTreeSet;
use std::ops::Range;

use super::changelog::{is_blank, is_changelog, is_heading, is_underline};
use super::edits::{Edit, compute_edits};
use super::file_merge::{MergedFile, decode_text, merge_file};
use super::rule::MergeRule;

/// Reverts the change from `parent` to `landed` in `current`, where `versions` is
/// `[landed, current, parent]`. Returns `None` unless a rule resolves every conflict.
pub fn revert_file(path: &str, versions: [&[u8]; 3]) -> Option<MergedFile> {
    let [landed, current, parent] = versions.map(decode_text);
    let [landed, current, parent] = [landed?, current?, parent?];
    let revert = LineRevert::new([landed, current, parent])?;
    let verify = |content: String, ignores_order: fn(&BTreeSet<MergeRule>) -> bool| {
        let rules =
            [[landed, &content], [&content, landed]].into_iter().find_map(|[ours, theirs]| {
                let merged = merge_file(path, [parent, ours, theirs].map(str::as_bytes))?;
                let is_equivalent = merged.content == current
                    || ignores_order(&merged.rules)
                        && sort_lines(&merged.content) == sort_lines(current);
                is_equivalent.then_some(merged.rules)
            })?;
        Some(MergedFile { content, rules })
    };
    let has_only_imports =
        |rules: &BTreeSet<_>| rules.iter().all(|rule| *rule == MergeRule::Imports);
    verify(revert.build_text(false), has_only_imports).or_else(|| {
        // Later entries can stand under the commit's headings, and on both sides of its entries.
        is_changelog(path).then(|| verify(revert.build_text(true), |_| true))?
    })
}

fn sort_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().filter(|line| !is_blank(line)).collect();
    lines.sort_unstable();
    lines
}

/// The edits of the revert and of the later commits, by the index of a line in the landed version.
struct LineRevert<'a> {
    landed: Vec<&'a str>,
    states: Vec<LineState>,
    /// The lines before each line, and before the end of the file.
    insertions: Vec<Vec<&'a str>>,
}

#[derive(Clone, Copy, PartialEq)]
enum LineState {
    Kept,
    Removed,
    /// The commit has inserted the line, and later lines are adjacent to that insertion.
    InConflict,
}

impl<'a> LineRevert<'a> {
    /// Returns `None` if two edits touch, unless the commit and a later one both only insert lines.
    fn new(versions: [&'a str; 3]) -> Option<Self> {
        let [landed, current, parent] =
            versions.map(|text| Vec::from_iter(text.split_inclusive('\n')));
        let own_edits = compute_edits(&parent, &landed)?;
        let later_edits = compute_edits(&landed, &current)?;
        let mut revert = Self {
            states: vec![LineState::Kept; landed.len()],
            insertions: vec![Vec::new(); landed.len() + 1],
            landed,
        };
        for own in &own_edits {
            revert.replace_lines(own.side.clone(), &parent[own.base.clone()]);
        }
        for later in &later_edits {
            let touches = |own: &&Edit| {
                own.side.start <= later.base.end && later.min_position <= own.side.end
            };
            let mut position = later.base.start;
            for own in own_edits.iter().filter(touches) {
                if !own.is_insertion() || !later.is_insertion() {
                    return None;
                }
                revert.states[own.side.clone()].fill(LineState::InConflict);
                // An insertion that starts like the commit's own is reported inside it.
                if position < own.side.end
                    && (later.min_position..position).contains(&own.side.start)
                {
                    position = own.side.start;
                }
            }
            let replaced = position..position + later.base.len();
            revert.replace_lines(replaced, &current[later.get_lines_at(position)]);
        }
        Some(revert)
    }

    fn replace_lines(&mut self, replaced: Range<usize>, lines: &[&'a str]) {
        self.insertions[replaced.start].extend(lines);
        self.states[replaced].fill(LineState::Removed);
    }

    /// With `keeps_headings`, the changelog headings in a conflict remain, with their blank lines.
    fn build_text(&self, keeps_headings: bool) -> String {
        let mut lines: Vec<&str> = Vec::new();
        for (index, (&line, state)) in self.landed.iter().zip(&self.states).enumerate() {
            lines.extend(&self.insertions[index]);
            let is_structure = || {
                is_heading(line, self.landed.get(index + 1).copied())
                    || is_underline(line)
                    || is_blank(line) && lines.last().is_some_and(|last| !is_blank(last))
            };
            let is_kept = match state {
                LineState::Kept => true,
                LineState::Removed => false,
                LineState::InConflict => keeps_headings && is_structure(),
            };
            if is_kept {
                lines.push(line);
            }
        }
        lines.extend(&self.insertions[self.landed.len()]);
        lines.concat()
    }
}
