//! Compares the tests of a commit with those of its parent.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::report::{TestCase, TestId, TestReport, TestStatus};

/// The tests whose results matter to a landing. Each list is sorted. `vanished` has the parent's
/// ids, and the other lists have the commit's.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct TestComparison {
    /// If this is false, the parent was not measured, and only `flaky` can have entries.
    pub has_baseline: bool,
    /// The tests that fail on both commits.
    pub known_failures: Vec<TestId>,
    /// The tests that have failed in the check, and are unstable on the parent too.
    pub flaky: Vec<TestId>,
    /// The tests that fail on the parent, and pass now.
    pub fixed: Vec<TestId>,
    /// The tests that pass now, and are absent or skipped on the parent.
    pub added: Vec<TestId>,
    /// The tests that run on the parent, and are absent now without being moved or renamed.
    pub vanished: Vec<TestId>,
    /// The tests that run on the parent, and are skipped now.
    pub skipped: Vec<TestId>,
}

impl TestComparison {
    pub fn new(parent: &TestReport, current: &TestReport) -> Self {
        let mut comparison = Self { has_baseline: true, ..Self::default() };
        let mut missing_tests = MissingTests::new(parent, current);
        for case in &current.cases {
            let previous = parent.find_case(&case.id).or_else(|| missing_tests.take_origin(case));
            let list = match (previous.map(|previous| previous.status), case.status) {
                (Some(TestStatus::Failed), TestStatus::Failed) => &mut comparison.known_failures,
                (Some(TestStatus::Failed), TestStatus::Passed) => &mut comparison.fixed,
                (None | Some(TestStatus::Skipped), TestStatus::Passed) => &mut comparison.added,
                (Some(TestStatus::Passed | TestStatus::Failed), TestStatus::Skipped) => {
                    &mut comparison.skipped
                }
                _ => continue,
            };
            list.push(case.id.clone());
        }
        let new_ids = comparison.added.iter().filter(|id| parent.find_case(id).is_none());
        comparison.vanished = missing_tests.list_vanished(new_ids);
        comparison
    }

    /// Adds the `observed` flaky tests. A test for which `is_flaky` holds is neither a known failure
    /// nor fixed, because its status on either commit is random.
    pub fn with_flaky_tests(
        mut self,
        observed: Vec<TestId>,
        is_flaky: impl Fn(&TestId) -> bool,
    ) -> Self {
        self.fixed.retain(|id| !is_flaky(id));
        let failing = self.known_failures.extract_if(.., |id| is_flaky(id));
        extend_sorted(&mut self.flaky, failing.chain(observed));
        self
    }

    /// Adds the comparison for another check of the same commit.
    pub fn merge(mut self, other: &Self) -> Self {
        self.has_baseline |= other.has_baseline;
        for (list, other_list) in [
            (&mut self.known_failures, &other.known_failures),
            (&mut self.flaky, &other.flaky),
            (&mut self.fixed, &other.fixed),
            (&mut self.added, &other.added),
            (&mut self.vanished, &other.vanished),
            (&mut self.skipped, &other.skipped),
        ] {
            extend_sorted(list, other_list.iter().cloned());
        }
        self
    }
}

fn extend_sorted(list: &mut Vec<TestId>, ids: impl IntoIterator<Item = TestId>) {
    list.extend(ids);
    list.sort();
    list.dedup();
}

/// The parent's tests that the commit lacks, by their unqualified name and by whether they fail.
struct MissingTests<'a>(HashMap<(&'a str, bool), Vec<&'a TestCase>>);

impl<'a> MissingTests<'a> {
    fn new(parent: &'a TestReport, current: &TestReport) -> Self {
        let mut tests: HashMap<_, Vec<_>> = HashMap::new();
        for case in parent.cases.iter().filter(|case| current.find_case(&case.id).is_none()) {
            let (_, name) = split_id(&case.id);
            tests.entry((name, case.status == TestStatus::Failed)).or_default().push(case);
        }
        Self(tests)
    }

    /// Removes and returns the test that has moved to `case`, preferably one with the same result.
    fn take_origin(&mut self, case: &'a TestCase) -> Option<&'a TestCase> {
        let (_, name) = split_id(&case.id);
        let is_failed = case.status == TestStatus::Failed;
        [is_failed, !is_failed].into_iter().find_map(|key| self.0.get_mut(&(name, key))?.pop())
    }

    /// Returns the remaining tests that ran. Those of one scope count as renamed if `new_ids`
    /// has at least as many tests in that scope.
    fn list_vanished<'b>(self, new_ids: impl Iterator<Item = &'b TestId>) -> Vec<TestId> {
        let mut new_counts: HashMap<Scope<'_>, usize> = HashMap::new();
        for id in new_ids {
            *new_counts.entry(split_id(id).0).or_default() += 1;
        }
        let mut ids_by_scope: HashMap<Scope<'_>, Vec<TestId>> = HashMap::new();
        for case in self.0.into_values().flatten().filter(|case| case.status != TestStatus::Skipped)
        {
            ids_by_scope.entry(split_id(&case.id).0).or_default().push(case.id.clone());
        }
        ids_by_scope.retain(|scope, ids| ids.len() > new_counts.get(scope).copied().unwrap_or(0));
        let mut vanished: Vec<_> = ids_by_scope.into_values().flatten().collect();
        vanished.sort();
        vanished
    }
}

/// A suite, and the modules, classes or groups that enclose a test inside it.
type Scope<'a> = (&'a str, &'a str);

/// Returns the scope of `id`, and its unqualified name.
fn split_id(id: &TestId) -> (Scope<'_>, &str) {
    // A parameter, as in `test_parse[a::b]`, can contain a separator.
    let path = id.name.split('[').next().unwrap_or_default();
    let find_end = |separator: &str| Some(path.rfind(separator)? + separator.len());
    let (prefix, name) = id.name.split_at(find_end("::").max(find_end(" > ")).unwrap_or(0));
    ((&id.suite, prefix), name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::{format_ids, parse_ids, parse_report};

    fn format_comparison(comparison: &TestComparison) -> String {
        let lists = [
            ("known", &comparison.known_failures),
            ("flaky", &comparison.flaky),
            ("fixed", &comparison.fixed),
            ("added", &comparison.added),
            ("vanished", &comparison.vanished),
            ("skipped", &comparison.skipped),
        ];
        let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty());
        Vec::from_iter(lists.map(|(label, ids)| format!("{label} {}", format_ids(ids)))).join("; ")
    }

    fn compare(parent: &str, current: &str) -> TestComparison {
        TestComparison::new(&parse_report(parent), &parse_report(current))
    }

    #[test]
    fn each_test_is_classified_by_its_status_on_both_commits() {
        for (parent, current, expected) in [
            ("a !b ~c", "a !b ~c", "known b"),
            ("!a ~b", "a b c", "fixed a; added b c"),
            ("a ~b", "!a !b !c", ""),
            ("a b !c ~d !e", "~a ~e", "vanished b c; skipped a e"),
        ] {
            assert_eq!(
                format_comparison(&compare(parent, current)),
                expected,
                "{parent}, {current}"
            );
        }
    }

    #[test]
    fn moved_test_keeps_its_history() {
        for (parent, current, expected) in [
            ("x/a !x/b", "y/a !y/b", "known y/b"),
            ("x/old::a", "x/new::a", ""),
            ("x/a", "~y/a", "skipped y/a"),
            ("x/a !y/a", "!v/a w/a", "known v/a"),
            ("x/a y/a", "z/a", "vanished x/a"),
            ("x/a[p::q]", "y/b[p::q]", "added y/b[p::q]; vanished x/a[p::q]"),
        ] {
            assert_eq!(
                format_comparison(&compare(parent, current)),
                expected,
                "{parent}, {current}"
            );
        }
    }

    #[test]
    fn rename_needs_a_new_passing_test_in_the_same_scope() {
        for (parent, current, expected) in [
            ("x/a", "x/b", "added x/b"),
            ("x/a", "~x/b", "vanished x/a"),
            ("x/a ~x/b", "x/b", "added x/b; vanished x/a"),
            ("x/a x/b", "x/c", "added x/c; vanished x/a x/b"),
            ("x/m::a", "x/n::b", "added x/n::b; vanished x/m::a"),
        ] {
            assert_eq!(
                format_comparison(&compare(parent, current)),
                expected,
                "{parent}, {current}"
            );
        }
    }

    #[test]
    fn flaky_test_is_neither_fixed_nor_a_known_failure() {
        let comparison = compare("!a !b !c !d e", "a !b c !d e")
            .with_flaky_tests(parse_ids("e"), |id| id.name.as_str() < "c");
        assert_eq!(format_comparison(&comparison), "known d; flaky b e; fixed c");
    }

    #[test]
    fn merged_lists_are_sorted_and_unique() {
        let merged = compare("", "b c").merge(&compare("!d", "a b !d"));
        assert_eq!(format_comparison(&merged), "known d; added a b c");
    }

    #[test]
    fn moving_50_000_tests_with_one_name_loses_none() {
        let build_report = |prefix: &str| {
            String::from_iter((0..50_000).map(|index| format!("{prefix}{index}/works ")))
        };
        assert_eq!(format_comparison(&compare(&build_report("a"), &build_report("b"))), "");
    }
}
