//! Merges three versions of a text file, and applies a rule wherever both sides insert lines at the
//! same position.

use std::collections::BTreeSet;
use std::ops::Range;

use super::changelog::{is_changelog, merge_changelog_insertions};
use super::edits::{Edit, Insertion, compute_edits};
use super::outline::{has_new_duplicate, parse_outline};
use super::rule::MergeRule;
use super::source::merge_source_insertions;
use crate::separation::syntax::Language;

/// No rule applies to a larger text file.
pub const MAX_FILE_BYTES: usize = 2 << 20;
/// The number of equivalent positions that are tried for one pair of insertions.
const MAX_POSITION_COUNT: usize = 32;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The lines that replace a pair of insertions, and the rule that has produced them.
type Resolution = (MergeRule, String);

#[derive(Debug, PartialEq)]
pub struct MergedFile {
    pub content: String,
    /// At least one rule.
    pub rules: BTreeSet<MergeRule>,
}

/// Returns whether [`merge_file`] can succeed for `path`.
pub fn has_text_rule(path: &str) -> bool {
    is_changelog(path) || Language::from_path(path).is_some()
}

/// Merges the versions `[base, ours, theirs]` of the file `path`. `base` is empty if both sides have
/// created it. Returns `None` unless the versions conflict, and a rule resolves every conflict.
/// Where no order applies, the lines of `ours` come first.
pub fn merge_file(path: &str, versions: [&[u8]; 3]) -> Option<MergedFile> {
    let [base, ours, theirs] = versions.map(decode_text);
    let texts = [base?, ours?, theirs?];
    let newline = if texts.iter().any(|text| text.contains("\r\n")) { "\r\n" } else { "\n" };
    let normalized = texts.map(|text| normalize_text(text, newline));
    let sides = normalized.each_ref().map(|text| Lines::new(text));
    let mut merged = if is_changelog(path) {
        merge_lines(&sides, |insertions| {
            Some((MergeRule::Changelog, merge_changelog_insertions(insertions)?))
        })?
    } else {
        merge_source_file(&sides, Language::from_path(path)?, newline)?
    };
    if merge_flag(texts.map(lacks_final_newline)) {
        let length = merged.content.strip_suffix(newline)?.len();
        merged.content.truncate(length);
    }
    if merge_flag(texts.map(|text| text.starts_with(BYTE_ORDER_MARK))) {
        merged.content.insert_str(0, BYTE_ORDER_MARK);
    }
    Some(merged)
}

pub(super) fn decode_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_FILE_BYTES && !text.contains('\0'))
}

/// Removes a byte order mark and completes the last line, so that an insertion at the start or the
/// end of `text` modifies no other line.
fn normalize_text(text: &str, newline: &str) -> String {
    let suffix = if lacks_final_newline(text) { newline } else { "" };
    [text.trim_start_matches(BYTE_ORDER_MARK), suffix].concat()
}

fn lacks_final_newline(text: &str) -> bool {
    !text.trim_start_matches(BYTE_ORDER_MARK).is_empty() && !text.ends_with('\n')
}

fn merge_flag([base, ours, theirs]: [bool; 3]) -> bool {
    if ours == base { theirs } else { ours }
}

fn merge_source_file(sides: &[Lines; 3], language: Language, newline: &str) -> Option<MergedFile> {
    let ours = parse_outline(sides[1].text, language)?;
    let theirs = parse_outline(sides[2].text, language)?;
    let outlines = [&ours[..], &theirs[..]];
    let merged = merge_lines(sides, |insertions| {
        merge_source_insertions(insertions, outlines, language, newline)
    })?;
    // In Python and JavaScript, a second definition replaces the first without an error.
    let outline = parse_outline(&merged.content, language)?;
    (!has_new_duplicate(&outline, outlines)).then_some(merged)
}

/// Applies the edits of both sides to the base. Edits that overlap or are adjacent conflict, as in
/// git, unless they are equal or are insertions that `resolve` combines.
fn merge_lines(
    [base, ours, theirs]: &[Lines; 3],
    resolve: impl Fn([Insertion; 2]) -> Option<Resolution>,
) -> Option<MergedFile> {
    let mut edits = Vec::new();
    for side in [ours, theirs] {
        let side_edits = compute_edits(&base.lines, &side.lines)?;
        edits.extend(side_edits.into_iter().map(|edit| (side, edit)));
    }
    edits.sort_by_key(|(_, edit)| edit.min_position);

    let mut merged = MergedFile { content: String::new(), rules: BTreeSet::new() };
    let mut base_index = 0;
    for group in group_colliding_edits(&edits) {
        let (replaced, text) = match group {
            [(side, edit)] => (edit.base.clone(), side.get_text(edit.side.clone()).to_owned()),
            [first, second] => {
                let pair =
                    if std::ptr::eq(first.0, ours) { [first, second] } else { [second, first] };
                merge_edit_pair(pair, &resolve, &mut merged.rules)?
            }
            _ => return None,
        };
        merged.content += base.get_text(base_index..replaced.start);
        merged.content += &text;
        base_index = replaced.end;
    }
    merged.content += base.get_text(base_index..base.lines.len());
    (!merged.rules.is_empty()).then_some(merged)
}

/// An edit, and the side that makes it.
type SideEdit<'a> = (&'a Lines<'a>, Edit);

/// Splits `edits`, which are sorted by position, wherever an unchanged line separates them.
fn group_colliding_edits<'a, 'b>(mut edits: &'b [SideEdit<'a>]) -> Vec<&'b [SideEdit<'a>]> {
    let mut groups = Vec::new();
    while let Some((_, first)) = edits.first() {
        let mut end = first.base.end;
        let extends_group = |(_, edit): &&SideEdit| {
            let collides = edit.min_position <= end;
            end = end.max(edit.base.end);
            collides
        };
        let (group, rest) = edits.split_at(edits.iter().take_while(extends_group).count());
        groups.push(group);
        edits = rest;
    }
    groups
}

/// Returns the base lines that the colliding edits `[ours, theirs]` replace, and their replacement.
fn merge_edit_pair(
    pair: [&SideEdit; 2],
    resolve: &impl Fn([Insertion; 2]) -> Option<Resolution>,
    rules: &mut BTreeSet<MergeRule>,
) -> Option<(Range<usize>, String)> {
    let [(_, ours), (_, theirs)] = pair;
    let [our_text, their_text] = pair.map(|(side, edit)| side.get_text(edit.side.clone()));
    if ours.base == theirs.base && our_text == their_text {
        return Some((ours.base.clone(), our_text.to_owned()));
    }
    if !ours.is_insertion() || !theirs.is_insertion() {
        return None;
    }
    let positions =
        ours.min_position.max(theirs.min_position)..=ours.base.start.min(theirs.base.start);
    positions.rev().take(MAX_POSITION_COUNT).find_map(|position| {
        let insertions = pair.map(|(side, edit)| side.split_around(edit.get_lines_at(position)));
        let (rule, text) = resolve(insertions)?;
        rules.insert(rule);
        Some((position..position, text))
    })
}

/// A text, and its lines with their line endings.
struct Lines<'a> {
    text: &'a str,
    lines: Vec<&'a str>,
    /// The offset of each line, and then the length of `text`.
    offsets: Vec<usize>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let offsets = [0].into_iter().chain(line_ends).collect();
        Self { text, lines: text.split_inclusive('\n').collect(), offsets }
    }

    fn get_text(&self, lines: Range<usize>) -> &'a str {
        self.split_around(lines).text
    }

    fn split_around(&self, lines: Range<usize>) -> Insertion<'a> {
        let (rest, after) = self.text.split_at(self.offsets[lines.end]);
        let (before, text) = rest.split_at(self.offsets[lines.start]);
        Insertion { before, text, after }
    }
}
