//! Combines the entries that both sides add at one position of a changelog.
//!
//! A heading either names a release, such as `1.2.0` or `Unreleased`, or a category, such as `Fixed`.
//! Deciding which release has an entry needs judgement, so both sides must agree on the releases.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use tickoff_util::text::{compile_regex, contains_word, measure_indent, split_words};

use super::edits::Insertion;
use crate::paths::{get_extension, get_stem, is_fixture, list_directory_names};

/// A line that starts with a version number, or is a Markdown or AsciiDoc heading.
static HEADING: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(#+\s|=+\s+\w|(?i:v|version |release )?\d+\.\d+)"));

pub fn is_changelog(path: &str) -> bool {
    const NAMES: &str = "changelog changes history news releases releasenotes whatsnew";
    let stem = get_stem(path);
    let has_name = contains_word(NAMES, &String::from_iter(split_words(stem)))
        || split_words(stem).take(1).any(|word| word == "CHANGELOG");
    let is_text = match get_extension(path) {
        // A lowercase name is usually that of a script.
        "" => stem.starts_with(char::is_uppercase),
        extension => contains_word("md mdx markdown rst adoc txt", extension),
    };
    has_name && is_text && !is_fixture(path) && list_directory_names(path).next() != Some("debian")
}

/// Returns the lines that replace the insertions `[ours, theirs]`.
pub fn merge_changelog_insertions(insertions: [Insertion; 2]) -> Option<String> {
    let [ours, theirs] = insertions;
    if find_last_release(ours.before) != find_last_release(theirs.before) {
        return None;
    }
    let blocks = [Block::parse(ours)?, Block::parse(theirs)?];
    // With several indents, an entry could move to another parent.
    let styles: BTreeSet<_> = (blocks.iter().flat_map(Block::iter_entries))
        .map(|entry| (is_bullet(entry), measure_indent(entry)))
        .collect();
    let is_prose = styles.iter().any(|(has_bullet, _)| !has_bullet);
    // A line of prose that both sides add can be part of two different paragraphs.
    if styles.len() > 1 || is_prose && has_common_entry(&blocks) {
        return None;
    }
    let sections = pair_sections(&blocks)?;
    let spacing = if is_prose {
        Spacing::Paragraphs
    } else if blocks.iter().all(Block::has_margin) && is_beside_entry(ours) {
        Spacing::LooseList
    } else {
        Spacing::TightList
    };

    // Each paragraph comes with the block whose margins apply if it is the first or the last.
    let mut paragraphs = Vec::new();
    for pair in sections {
        append_section(&mut paragraphs, pair, &blocks, spacing);
    }
    let ((first_block, _), (last_block, _)) = (paragraphs.first()?, paragraphs.last()?);
    let mut text = first_block.top_margin.clone();
    for (index, (_, paragraph)) in paragraphs.iter().enumerate() {
        if index > 0 {
            text += &paragraph.gap;
        }
        text += &paragraph.text;
    }
    Some(text + &last_block.bottom_margin)
}

/// How the entries at the position of an insertion are separated.
#[derive(Clone, Copy)]
enum Spacing {
    TightList,
    LooseList,
    /// The entries have no bullets, so only a blank line separates two paragraphs.
    Paragraphs,
}

/// A heading or an entry.
#[derive(Clone)]
struct Paragraph {
    /// The blank lines before `text`.
    gap: String,
    text: String,
}

#[derive(Default)]
struct Section {
    /// `None` for the entries that continue the section above the block.
    heading: Option<Paragraph>,
    entries: Vec<Paragraph>,
}

/// The lines that one side inserts.
struct Block {
    /// The blank lines at the start.
    top_margin: String,
    /// The first section has no heading, and all others have one.
    sections: Vec<Section>,
    /// The blank lines at the end.
    bottom_margin: String,
}

impl Section {
    fn get_title(&self) -> &str {
        self.heading.as_ref().map_or("", |heading| heading.text.trim_end())
    }
}

impl Block {
    /// Returns `None` unless `insertion` consists of whole headings and entries.
    fn parse(insertion: Insertion) -> Option<Self> {
        let lines: Vec<_> = insertion.text.split_inclusive('\n').collect();
        let first_bullet = lines.iter().find(|line| is_bullet(line));
        let entry_indent = first_bullet.map_or(0, |line| measure_indent(line));
        let mut sections = vec![Section::default()];
        let mut gap = String::new();
        for (index, &line) in lines.iter().enumerate() {
            let section = sections.last_mut()?;
            let is_indented = measure_indent(line) > entry_indent;
            if is_blank(line) {
                gap += line;
                continue;
            }
            if is_code_fence(line) && !is_indented || line.starts_with("<<<<<<<") {
                return None;
            }
            let paragraph = Paragraph { gap: std::mem::take(&mut gap), text: line.to_owned() };
            // In a list, text without a bullet either continues an entry or labels the next ones.
            let is_prose = first_bullet.is_some() && !is_bullet(line);
            let follows_entry = paragraph.gap.is_empty() && !section.entries.is_empty();
            if is_underline(line) {
                let heading = section.heading.as_mut().filter(|_| section.entries.is_empty())?;
                heading.text += &(paragraph.gap + line);
            } else if is_heading(line, lines.get(index + 1).copied())
                || is_prose && !is_indented && !follows_entry
            {
                sections.push(Section { heading: Some(paragraph), entries: Vec::new() });
            } else if is_indented || is_prose {
                section.entries.last_mut()?.text += &(paragraph.gap + line);
            } else {
                section.entries.push(paragraph);
            }
        }
        let top_margin = lines.iter().copied().take_while(|line| is_blank(line)).collect();
        let block = Self { top_margin, sections, bottom_margin: gap };
        block.fits_before(insertion.after, entry_indent).then_some(block)
    }

    /// Returns false if the text `after` the block continues its last entry or its last heading.
    fn fits_before(&self, after: &str, entry_indent: usize) -> bool {
        let mut lines = after.lines().skip_while(|line| is_blank(line));
        let Some(next_line) = lines.next() else { return true };
        if self.sections.len() > 1 {
            return is_heading(next_line, lines.next());
        }
        measure_indent(next_line) <= entry_indent && !is_underline(next_line)
    }

    fn iter_entries(&self) -> impl Iterator<Item = &str> {
        let entries = self.sections.iter().flat_map(|section| &section.entries);
        entries.map(|entry| entry.text.as_str())
    }

    fn has_margin(&self) -> bool {
        !self.get_margin().is_empty()
    }

    fn get_margin(&self) -> &str {
        if self.top_margin.is_empty() { &self.bottom_margin } else { &self.top_margin }
    }
}

fn has_common_entry([ours, theirs]: &[Block; 2]) -> bool {
    let our_entries: BTreeSet<_> = ours.iter_entries().map(str::trim_end).collect();
    theirs.iter_entries().any(|entry| our_entries.contains(entry.trim_end()))
}

/// One section as each side has it.
type SectionPair<'a> = [Option<&'a Section>; 2];

/// Matches the sections of both `blocks`. They must have the same headings up to the last release.
/// The categories after it must be of one level, and are matched by title.
fn pair_sections(blocks: &[Block; 2]) -> Option<Vec<SectionPair<'_>>> {
    let [ours, theirs] = blocks.each_ref().map(|block| &block.sections);
    let shared_count = ours
        .iter()
        .zip(theirs)
        .take_while(|(our, their)| our.get_title() == their.get_title())
        .count();
    let categories: Vec<_> = ours[shared_count..].iter().chain(&theirs[shared_count..]).collect();
    let is_category = |section: &&Section| {
        !is_release(section.get_title())
            && get_level(section.get_title()) == get_level(categories[0].get_title())
    };
    if !categories.iter().all(is_category) {
        return None;
    }
    let mut pairs: Vec<SectionPair> = ours.iter().map(|section| [Some(section), None]).collect();
    for (index, section) in theirs.iter().enumerate() {
        let has_same_title = |pair: &&mut SectionPair| matches!(pair, [Some(our), None] if our.get_title() == section.get_title());
        match pairs.iter_mut().skip(index.min(shared_count)).find(has_same_title) {
            Some(pair) => pair[1] = Some(section),
            None => pairs.push([None, Some(section)]),
        }
    }
    Some(pairs)
}

/// Appends the heading of `pair` once, and then the entries of both sides without duplicates.
fn append_section<'a>(
    paragraphs: &mut Vec<(&'a Block, Paragraph)>,
    pair: SectionPair,
    blocks: &'a [Block; 2],
    spacing: Spacing,
) {
    let sections: Vec<_> =
        blocks.iter().zip(pair).filter_map(|(block, section)| Some((block, section?))).collect();
    let (first_block, first_section) = sections[0];
    if let Some(mut heading) = first_section.heading.clone() {
        if heading.gap.is_empty() {
            heading.gap = first_block.get_margin().to_owned();
        }
        paragraphs.push((first_block, heading));
    }
    // The gap before a first entry separates it from the heading, and not from another entry.
    let second_entry = sections.iter().find_map(|(_, section)| section.entries.get(1));
    let entry_gap = match (spacing, second_entry) {
        (Spacing::Paragraphs, _) => first_block.get_margin(),
        (_, Some(second_entry)) => second_entry.gap.as_str(),
        (Spacing::LooseList, None) if first_section.heading.is_none() => first_block.get_margin(),
        _ => "",
    };
    paragraphs.extend(first_section.entries.iter().map(|entry| (first_block, entry.clone())));
    for &(block, section) in &sections[1..] {
        for (index, entry) in section.entries.iter().enumerate() {
            let is_equal = |other: &Paragraph| other.text.trim_end() == entry.text.trim_end();
            if first_section.entries.iter().any(is_equal) {
                continue;
            }
            let mut entry = entry.clone();
            if index == 0 && !first_section.entries.is_empty() {
                entry.gap = entry_gap.to_owned();
            }
            paragraphs.push((block, entry));
        }
    }
}

/// Returns whether the nearest text above or below `insertion` is an entry.
fn is_beside_entry(insertion: Insertion) -> bool {
    let previous_line = insertion.before.lines().rfind(|line| !is_blank(line));
    let next_line = insertion.after.lines().find(|line| !is_blank(line));
    previous_line.is_some_and(|line| is_bullet(line) || measure_indent(line) > 0)
        || next_line.is_some_and(is_bullet)
}

/// Returns the last release heading in `text`.
fn find_last_release(text: &str) -> Option<&str> {
    let mut next_line = None;
    text.lines().rev().find(|&line| is_heading(line, next_line.replace(line)) && is_release(line))
}

pub(super) fn is_heading(line: &str, next_line: Option<&str>) -> bool {
    let is_title = !is_blank(line) && !is_bullet(line) && measure_indent(line) == 0;
    HEADING.is_match(line) || is_title && next_line.is_some_and(is_underline)
}

fn is_release(title: &str) -> bool {
    title.contains(|character: char| character.is_ascii_digit())
        || split_words(title).any(|word| contains_word("unreleased upcoming next changelog", word))
}

/// Returns the marks before `title` and the character that underlines it, which determine its level.
fn get_level(title: &str) -> (usize, Option<char>) {
    let mark_count = title.len() - title.trim_start_matches(['#', '=']).len();
    (mark_count, title.lines().nth(1).and_then(|underline| underline.chars().next()))
}

pub(super) fn is_underline(line: &str) -> bool {
    let line = line.trim_end();
    line.len() >= 3 && "=-~^+*\"".chars().any(|mark| line.trim_start_matches(mark).is_empty())
}

fn is_bullet(line: &str) -> bool {
    line.trim_start()
        .strip_prefix(['-', '*', '+'])
        .is_some_and(|rest| rest.starts_with([' ', '\t']))
}

fn is_code_fence(line: &str) -> bool {
    line.trim_start().starts_with("```")
}

pub(super) fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}
