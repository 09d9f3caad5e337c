//! Compares the lines of one side with the base, and finds all positions of each insertion.
//!
//! A diff is ambiguous where an insertion starts or ends with the same lines as its context. It can
//! report a new function as starting with the closing brace of the previous one, or in two parts
//! around a blank line.

use std::collections::HashMap;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Bounds the time of the diff, which is proportional to the number of changed lines.
const MAX_CHANGED_LINE_COUNT: usize = 2_000;

/// Replaces the lines `base` with the lines `side`.
#[derive(Clone, Debug)]
pub struct Edit {
    pub base: Range<usize>,
    pub side: Range<usize>,
    /// The first base line before which an insertion gives the same result. The last one is
    /// `base.start`, which this equals for any other edit.
    pub min_position: usize,
}

/// The text of one side, split around the lines that it inserts.
#[derive(Clone, Copy)]
pub struct Insertion<'a> {
    pub before: &'a str,
    pub text: &'a str,
    pub after: &'a str,
}

impl Insertion<'_> {
    /// Returns the byte range of `text` in the file.
    pub fn get_range(&self) -> Range<usize> {
        self.before.len()..self.before.len() + self.text.len()
    }
}

impl Edit {
    pub fn is_insertion(&self) -> bool {
        self.base.is_empty()
    }

    /// Returns the lines of the side that this inserts if it is moved up to the base line `position`.
    pub fn get_lines_at(&self, position: usize) -> Range<usize> {
        let distance = self.base.start - position;
        self.side.start - distance..self.side.end - distance
    }

    /// Moves an insertion up as far as its lines allow, and at most to the base line `limit`.
    fn slide_up(&mut self, lines: &[&str], limit: usize) {
        while self.is_insertion()
            && self.base.start > limit
            && lines[self.side.start - 1] == lines[self.side.end - 1]
        {
            self.base = self.base.start - 1..self.base.end - 1;
            self.side = self.side.start - 1..self.side.end - 1;
        }
    }

    /// Moves an insertion down as far as its lines allow, and at most to the base line `limit`.
    fn slide_down(&mut self, lines: &[&str], limit: usize) {
        while self.is_insertion()
            && self.base.end < limit
            && lines[self.side.start] == lines[self.side.end]
        {
            self.base = self.base.start + 1..self.base.end + 1;
            self.side = self.side.start + 1..self.side.end + 1;
        }
    }

    fn join(&self, next: &Self) -> Self {
        Self::new(self.base.start..next.base.end, self.side.start..next.side.end)
    }

    fn new(base: Range<usize>, side: Range<usize>) -> Self {
        Self { min_position: base.start, base, side }
    }
}

/// Returns the edits from `base` to `side` in order, or `None` if too many lines differ.
pub fn compute_edits(base: &[&str], side: &[&str]) -> Option<Vec<Edit>> {
    if count_unmatched_lines(base, side) > MAX_CHANGED_LINE_COUNT {
        return None;
    }
    let edits = join_upwards(diff_lines(base, side), side);
    let mut edits = join_downwards(edits, side, base.len());
    let mut limit = 0;
    for edit in &mut edits {
        let mut highest = edit.clone();
        highest.slide_up(side, limit);
        edit.min_position = highest.base.start;
        limit = edit.base.end + 1;
    }
    Some(edits)
}

/// Returns a lower bound of the number of changed lines, in linear time. It compares pairs of
/// adjacent lines, to detect reordered lines too. One changed line affects at most three pairs.
fn count_unmatched_lines(base: &[&str], side: &[&str]) -> usize {
    let mut balances = HashMap::<_, isize>::new();
    for (lines, weight) in [(base, 1), (side, -1)] {
        for pair in lines.windows(2) {
            *balances.entry(pair).or_default() += weight;
        }
    }
    balances.values().map(|balance| balance.unsigned_abs()).sum::<usize>() / 3
}

fn diff_lines(base: &[&str], side: &[&str]) -> Vec<Edit> {
    let mut edits = Vec::new();
    let (mut base_index, mut side_index) = (0, 0);
    for operation in capture_diff_slices(Algorithm::Myers, base, side) {
        let base_lines = base_index..base_index + operation.old_range().len();
        let side_lines = side_index..side_index + operation.new_range().len();
        (base_index, side_index) = (base_lines.end, side_lines.end);
        if operation.tag() != DiffTag::Equal {
            edits.push(Edit::new(base_lines, side_lines));
        }
    }
    edits
}

/// Slides each insertion up, and joins the edits that become adjacent.
fn join_upwards(edits: Vec<Edit>, side: &[&str]) -> Vec<Edit> {
    let mut joined = Vec::<Edit>::new();
    for mut edit in edits {
        loop {
            edit.slide_up(side, joined.last().map_or(0, |previous| previous.base.end));
            match joined.pop_if(|previous| previous.base.end == edit.base.start) {
                Some(previous) => edit = previous.join(&edit),
                None => break,
            }
        }
        joined.push(edit);
    }
    joined
}

/// Slides each insertion down, and joins the edits that become adjacent.
fn join_downwards(edits: Vec<Edit>, side: &[&str], base_line_count: usize) -> Vec<Edit> {
    let mut joined = Vec::<Edit>::new();
    for mut edit in edits.into_iter().rev() {
        loop {
            edit.slide_down(side, joined.last().map_or(base_line_count, |next| next.base.start));
            match joined.pop_if(|next| next.base.start == edit.base.end) {
                Some(next) => edit = edit.join(&next),
                None => break,
            }
        }
        joined.push(edit);
    }
    joined.reverse();
    joined
}
