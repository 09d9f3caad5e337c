//! Matches the tests before a change with the tests after it, across moves and renames.

use std::collections::{HashMap, HashSet};

use super::test_parser::TestCase;
use crate::file_change::FileChange;

/// The fraction of a test's bigrams that a renamed test must contain, at the same position and
/// elsewhere. The second is higher because tests in one file are often similar.
const MIN_SIMILARITY_AT_SAME_POSITION: f64 = 0.5;
const MIN_SIMILARITY_ELSEWHERE: f64 = 0.9;
/// Bounds the cost of comparing every unmatched old test with every added test.
const MAX_COMPARISONS: usize = 1_000_000;

pub struct TestLocation<'a> {
    pub change: &'a FileChange,
    pub test: TestCase<'a>,
}

/// Returns, for each test in `old`, the index of the corresponding test in `new`. The criteria are,
/// in order: same source, same name and file, same name, and highest similarity.
pub fn match_tests<'a>(old: &'a [TestLocation], new: &'a [TestLocation]) -> Vec<Option<usize>> {
    let mut matcher = TestMatcher {
        old,
        new,
        matches: vec![None; old.len()],
        is_matched: vec![false; new.len()],
    };
    matcher
        .match_by_key(|location| (&location.change.path, location.test.name, location.test.lines));
    matcher.match_by_key(|location| (&location.change.path, location.test.name));
    matcher.match_by_key(|location| location.test.name);
    matcher.match_by_similarity();
    matcher.matches
}

struct TestMatcher<'a> {
    old: &'a [TestLocation<'a>],
    new: &'a [TestLocation<'a>],
    /// For each of `old`, an index into `new`.
    matches: Vec<Option<usize>>,
    /// For each of `new`, whether `matches` contains its index.
    is_matched: Vec<bool>,
}

impl<'a> TestMatcher<'a> {
    /// Matches the remaining tests that have equal keys, in source order.
    fn match_by_key<K: Eq + std::hash::Hash>(&mut self, get_key: impl Fn(&'a TestLocation) -> K) {
        let mut candidates: HashMap<K, Vec<usize>> = HashMap::new();
        for new_index in self.list_unmatched_new().into_iter().rev() {
            candidates.entry(get_key(&self.new[new_index])).or_default().push(new_index);
        }
        for old_index in self.list_unmatched_old() {
            let key = get_key(&self.old[old_index]);
            if let Some(new_index) = candidates.get_mut(&key).and_then(Vec::pop) {
                self.add_match(old_index, new_index);
            }
        }
    }

    fn match_by_similarity(&mut self) {
        let candidates: Vec<_> = self
            .list_unmatched_new()
            .into_iter()
            .map(|new_index| (new_index, collect_bigrams(&self.new[new_index].test)))
            .collect();
        let max_old_count = MAX_COMPARISONS / candidates.len().max(1);
        for old_index in self.list_unmatched_old().into_iter().take(max_old_count) {
            let old_bigrams = collect_bigrams(&self.old[old_index].test);
            let best_match = candidates
                .iter()
                .filter(|(new_index, _)| !self.is_matched[*new_index])
                .map(|(new_index, new_bigrams)| {
                    let shared_count = old_bigrams.intersection(new_bigrams).count();
                    let similarity = shared_count as f64 / old_bigrams.len().max(1) as f64;
                    (*new_index, similarity - self.get_min_similarity(old_index, *new_index))
                })
                .filter(|&(_, margin)| margin >= 0.0)
                .max_by(|(_, left), (_, right)| left.total_cmp(right));
            if let Some((new_index, _)) = best_match {
                self.add_match(old_index, new_index);
            }
        }
    }

    fn get_min_similarity(&self, old_index: usize, new_index: usize) -> f64 {
        let previous_match = old_index.checked_sub(1).and_then(|previous| self.matches[previous]);
        let has_same_predecessor = previous_match == new_index.checked_sub(1);
        let has_same_successor = self.matches.get(old_index + 1) == Some(&Some(new_index + 1));
        if has_same_predecessor || has_same_successor {
            MIN_SIMILARITY_AT_SAME_POSITION
        } else {
            MIN_SIMILARITY_ELSEWHERE
        }
    }

    fn add_match(&mut self, old_index: usize, new_index: usize) {
        self.matches[old_index] = Some(new_index);
        self.is_matched[new_index] = true;
    }

    fn list_unmatched_old(&self) -> Vec<usize> {
        (0..self.old.len()).filter(|&index| self.matches[index].is_none()).collect()
    }

    fn list_unmatched_new(&self) -> Vec<usize> {
        (0..self.new.len()).filter(|&index| !self.is_matched[index]).collect()
    }
}

/// Returns the pairs of adjacent words in the body of `test`. Single words would not distinguish
/// the tests of one file.
fn collect_bigrams<'a>(test: &TestCase<'a>) -> HashSet<[&'a str; 2]> {
    let words: Vec<_> = test
        .iter_body_lines()
        .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty())
        .collect();
    words.array_windows().copied().collect()
}
