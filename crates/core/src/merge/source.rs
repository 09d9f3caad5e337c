//! Combines the imports and the whole tests that both sides add at one position of a source file.

use std::ops::Range;

use super::edits::Insertion;
use super::import_order::{SortKey, SortOrder};
use super::outline::{Element, ElementKind};
use super::rule::MergeRule;
use crate::separation::syntax::Language;

/// Returns the lines that replace the insertions `[ours, theirs]`, whose files have `outlines`.
pub fn merge_source_insertions(
    insertions: [Insertion; 2],
    outlines: [&[Element]; 2],
    language: Language,
    newline: &str,
) -> Option<(MergeRule, String)> {
    let [ours, theirs] = [0, 1].map(|side| {
        let Insertion { text, before, .. } = insertions[side];
        let (depth, siblings) = find_scope(outlines[side], &insertions[side].get_range());
        Some((depth, Block::parse(text, before.len(), siblings)?))
    });
    let ((our_depth, ours), (their_depth, theirs)) = (ours?, theirs?);
    // After a Python class, one side can add a method and the other a function.
    if our_depth != their_depth {
        return None;
    }
    BlockMerger { language, newline }.merge_blocks(&ours, &theirs)
}

/// Returns the innermost list of elements whose parent's body contains `range`, and its depth.
fn find_scope<'a>(outline: &'a [Element], range: &Range<usize>) -> (usize, &'a [Element]) {
    match find_overlapping_elements(outline, range) {
        [parent] if parent.body.start <= range.start && range.end <= parent.body.end => {
            let (depth, siblings) = find_scope(&parent.children, range);
            (depth + 1, siblings)
        }
        _ => (0, outline),
    }
}

fn find_overlapping_elements<'a>(elements: &'a [Element], range: &Range<usize>) -> &'a [Element] {
    let elements = &elements[elements.partition_point(|element| element.span.end <= range.start)..];
    &elements[..elements.partition_point(|element| element.span.start < range.end)]
}

/// The whole lines of one element.
#[derive(Clone, Copy)]
struct Entry<'a> {
    element: &'a Element,
    /// The blank lines before `text`.
    gap: &'a str,
    /// The element's lines, after any lines of comments.
    text: &'a str,
    /// The offset of `text` in the file.
    offset: usize,
}

/// Consecutive lines that consist of whole elements.
struct Block<'a> {
    /// All elements of the scope.
    siblings: &'a [Element],
    /// At least one entry.
    entries: Vec<Entry<'a>>,
    /// The blank lines at the end.
    bottom_margin: &'a str,
}

impl<'a> Block<'a> {
    /// Splits `text`, which is at `offset` in its file. Returns `None` if it has a part of one of
    /// `siblings`, or ends with a comment, which belongs to the element after it.
    fn parse(text: &'a str, offset: usize, siblings: &'a [Element]) -> Option<Self> {
        let mut entries = Vec::new();
        let mut start = 0;
        for element in find_overlapping_elements(siblings, &(offset..offset + text.len())) {
            if element.span.start < offset + start {
                return None;
            }
            let element_end = element.span.end - offset;
            let line_rest = text.get(element_end..)?.split_inclusive('\n').next()?;
            if line_rest.contains("/*") {
                return None;
            }
            let end = element_end + line_rest.len();
            let (gap, lines) = text[start..end].split_at(measure_blank_lines(&text[start..end]));
            entries.push(Entry { element, gap, text: lines, offset: offset + start + gap.len() });
            start = end;
        }
        let bottom_margin = &text[start..];
        let is_complete = !entries.is_empty() && bottom_margin.trim().is_empty();
        is_complete.then_some(Self { siblings, entries, bottom_margin })
    }

    /// Returns the keys of the sorted list that contains `entry`. Formatters sort each group of
    /// lines between blank lines separately.
    fn list_sort_keys(&self, entry: &Entry) -> Vec<&'a SortKey> {
        let mut lists = self
            .siblings
            .chunk_by(|previous, next| previous.kind == next.kind && !next.follows_blank_line);
        let list = lists.find(|list| list.iter().any(|other| std::ptr::eq(other, entry.element)));
        list.unwrap_or_default().iter().map(|element| &element.sort_key).collect()
    }
}

impl<'a> Entry<'a> {
    /// Returns whether the entry starts its file with a comment. A shebang, a licence or a module's
    /// documentation must neither move nor occur twice.
    fn has_file_header(&self) -> bool {
        let comment = &self.text[..self.element.span.start - self.offset];
        self.offset == self.gap.len() && !comment.trim().is_empty()
    }

    /// Splits a module, class or `describe` block into its first lines, its body and its last lines.
    fn split_group(&self) -> Option<(&'a str, Block<'a>, &'a str)> {
        let Element { body, children, .. } = self.element;
        let find_line_end = |offset: usize| {
            let index = offset.checked_sub(self.offset)?;
            Some(index + self.text.get(index..)?.find('\n')? + 1)
        };
        let end = find_line_end(children.last()?.span.end)?;
        let start = find_line_end(body.start)?;
        let block = Block::parse(self.text.get(start..end)?, self.offset + start, children)?;
        let is_complete = block.entries.len() == children.len() && self.offset + end <= body.end;
        is_complete.then_some((&self.text[..start], block, &self.text[end..]))
    }
}

struct BlockMerger<'a> {
    language: Language,
    newline: &'a str,
}

impl BlockMerger<'_> {
    /// Keeps the equal entries at the start of both blocks once. The rest of each block must consist
    /// of imports followed by tests.
    fn merge_blocks(&self, ours: &Block, theirs: &Block) -> Option<(MergeRule, String)> {
        let pairs = ours.entries.iter().zip(&theirs.entries);
        let shared_count = pairs.take_while(|(our, their)| our.text == their.text).count();
        if shared_count == 0
            && [ours, theirs].iter().any(|block| block.entries[0].has_file_header())
        {
            return None;
        }
        let (our_imports, our_tests) = split_imports_and_tests(&ours.entries[shared_count..])?;
        let (their_imports, their_tests) =
            split_imports_and_tests(&theirs.entries[shared_count..])?;

        let mut text = join_entries(&ours.entries[..shared_count]);
        text += &self.merge_imports([(ours, our_imports), (theirs, their_imports)])?;
        if our_tests.is_empty() && their_tests.is_empty() {
            // Different margins put the imports into different groups.
            let has_one_margin = ours.bottom_margin == theirs.bottom_margin;
            return has_one_margin.then(|| (MergeRule::Imports, text + ours.bottom_margin));
        }
        text += &self.merge_tests(our_tests, their_tests, ours.bottom_margin)?;
        let last_block = if their_tests.is_empty() { ours } else { theirs };
        Some((MergeRule::Tests, text + last_block.bottom_margin))
    }

    /// Returns the imports of both `sides` without duplicates, sorted if both sides' lists are.
    fn merge_imports(&self, sides: [(&Block, &[Entry]); 2]) -> Option<String> {
        let [(_, ours), (_, theirs)] = sides;
        let (Some(our_first), Some(their_first)) = (ours.first(), theirs.first()) else {
            return Some(join_entries(ours) + &join_entries(theirs));
        };
        let kind = our_first.element.kind;
        let is_one_list = our_first.gap == their_first.gap
            && ours[1..].iter().chain(&theirs[1..]).all(|entry| entry.gap.is_empty())
            && ours.iter().chain(theirs).all(|entry| entry.element.kind == kind);
        if !is_one_list {
            return None;
        }
        let mut entries = ours.to_vec();
        for entry in theirs {
            if ours.iter().any(|our| our.text == entry.text) {
                continue;
            }
            // A formatter would combine two imports from one module.
            if ours.iter().any(|our| our.element.sort_key == entry.element.sort_key) {
                return None;
            }
            entries.push(*entry);
        }
        let lists = sides.map(|(block, entries)| block.list_sort_keys(&entries[0]));
        if let Some(order) = SortOrder::detect(&lists, self.language) {
            entries.sort_by_cached_key(|entry| order.normalize_key(&entry.element.sort_key));
        }
        Some([our_first.gap].into_iter().chain(entries.iter().map(|entry| entry.text)).collect())
    }

    /// Returns `ours` followed by `theirs`. `our_margin` is the blank lines after `ours` in its file.
    fn merge_tests(&self, ours: &[Entry], theirs: &[Entry], our_margin: &str) -> Option<String> {
        if let ([our], [their]) = (ours, theirs)
            && our.element.names == their.element.names
        {
            return Some(our.gap.to_owned() + &self.merge_groups(our, their)?);
        }
        let separator = match theirs.first() {
            Some(first) if first.gap.is_empty() && !ours.is_empty() => match our_margin {
                "" => self.format_separator(first),
                margin => margin.to_owned(),
            },
            _ => String::new(),
        };
        Some([join_entries(ours), separator, join_entries(theirs)].concat())
    }

    /// Merges the bodies of a group that both sides add, such as Rust's `mod tests`.
    fn merge_groups(&self, ours: &Entry, theirs: &Entry) -> Option<String> {
        let (header, our_body, footer) = ours.split_group()?;
        let (their_header, their_body, their_footer) = theirs.split_group()?;
        if (header, footer) != (their_header, their_footer) {
            return None;
        }
        let (_, body) = self.merge_blocks(&our_body, &their_body)?;
        Some([header, &body, footer].concat())
    }

    /// Returns the blank lines that formatters expect before `test`.
    fn format_separator(&self, test: &Entry) -> String {
        let is_indented = test.text.starts_with([' ', '\t']);
        let line_count = match self.language {
            Language::Python if !is_indented => 2,
            Language::Python => 1,
            _ => usize::from(test.text.trim_end().contains('\n')),
        };
        self.newline.repeat(line_count)
    }
}

fn split_imports_and_tests<'a, 'b>(
    entries: &'b [Entry<'a>],
) -> Option<(&'b [Entry<'a>], &'b [Entry<'a>])> {
    let import_count =
        entries.iter().take_while(|entry| entry.element.kind.is_list_entry()).count();
    let (imports, tests) = entries.split_at(import_count);
    tests.iter().all(|entry| entry.element.kind == ElementKind::Test).then_some((imports, tests))
}

fn join_entries(entries: &[Entry]) -> String {
    entries.iter().flat_map(|entry| [entry.gap, entry.text]).collect()
}

/// Returns the length of the blank lines at the start of `text`.
fn measure_blank_lines(text: &str) -> usize {
    text.split_inclusive('\n').take_while(|line| line.trim().is_empty()).map(str::len).sum()
}
