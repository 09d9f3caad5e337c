//! Selects the tests that may prove a change, and evaluates their runs on the old code.

use std::collections::{BTreeSet, HashSet};

use super::check_run::{CheckExit, CheckRun};
use super::comparison::TestComparison;
use super::proof::MissingProof;
use super::report::{TestId, TestReport, TestStatus};
use crate::separation::ChangedTest;

/// A shell's exit codes after SIGINT, SIGKILL and SIGTERM, which the tested code does not cause.
const KILLED_EXIT_CODES: [i32; 3] = [130, 137, 143];

/// The tests of one check that pass with a change, and have not passed without it.
#[derive(Clone, Debug, PartialEq)]
pub enum ProofCandidates {
    Tests {
        /// The tests that the change adds or edits. They also count if they do not build.
        changed: Vec<TestId>,
        /// The tests that a changed fixture or helper may affect. They count only if they fail.
        affected: Vec<TestId>,
    },
    /// The check has no per-test results, so the changed test files stand for their tests.
    Files(Vec<String>),
}

impl ProofCandidates {
    pub fn from_files(changed_tests: &[ChangedTest]) -> Self {
        let paths: BTreeSet<_> = changed_tests.iter().map(|test| test.path.clone()).collect();
        Self::Files(paths.into_iter().collect())
    }

    /// Finds `changed_tests` in `report`, which is that of the commit with the change.
    pub fn from_report(
        report: &TestReport,
        comparison: &TestComparison,
        changed_tests: &[ChangedTest],
    ) -> Self {
        // With a baseline, `comparison.added` identifies new tests more reliably than their names.
        let is_compared =
            |test: &ChangedTest| comparison.has_baseline && test.is_added && test.name.is_some();
        let sought_tests: Vec<_> = changed_tests.iter().filter(|test| !is_compared(test)).collect();
        let sought_names: HashSet<_> =
            sought_tests.iter().filter_map(|test| test.name.as_deref()).collect();
        let (changed, mut affected): (Vec<_>, Vec<_>) =
            iter_reliable_passes(report, comparison).cloned().partition(|id| {
                comparison.added.binary_search(id).is_ok()
                    || iter_source_names(id).any(|name| sought_names.contains(name))
            });

        let ids = || report.cases.iter().map(|case| &case.id);
        let reported_names: HashSet<_> = ids().flat_map(iter_source_names).collect();
        let unmatched_paths: HashSet<_> = sought_tests
            .iter()
            .filter(|test| test.name.as_deref().is_none_or(|name| !reported_names.contains(name)))
            .map(|test| test.path.as_str())
            .collect();
        // A file that is not a suite, such as a fixture, can affect any test.
        if unmatched_paths.is_subset(&ids().map(|id| id.suite.as_str()).collect()) {
            affected.retain(|id| unmatched_paths.contains(id.suite.as_str()));
        }
        Self::Tests { changed, affected }
    }

    /// Removes and returns the changed tests that have one of `source_names`.
    pub fn extract_tests(&mut self, source_names: &HashSet<&str>) -> Vec<String> {
        let Self::Tests { changed, .. } = self else { return Vec::new() };
        changed
            .extract_if(.., |id| iter_source_names(id).any(|name| source_names.contains(name)))
            .map(|id| id.to_string())
            .collect()
    }

    pub fn has_changed_tests(&self) -> bool {
        matches!(self, Self::Tests { changed, .. } if !changed.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Tests { changed, affected } => changed.is_empty() && affected.is_empty(),
            Self::Files(paths) => paths.is_empty(),
        }
    }

    /// Returns the tests to run, or `None` if the check cannot select any.
    pub fn to_selection(&self) -> Option<Vec<TestId>> {
        match self {
            Self::Tests { changed, affected } => Some([&changed[..], affected].concat()),
            Self::Files(_) => None,
        }
    }

    pub fn into_names(self) -> Vec<String> {
        match self {
            Self::Tests { changed, affected } => {
                changed.iter().chain(&affected).map(TestId::to_string).collect()
            }
            Self::Files(paths) => paths,
        }
    }

    /// Returns the candidates that have failed in `run` on the old code. Fails if there is none.
    pub fn retain_failures(self, run: &CheckRun) -> Result<Self, MissingProof> {
        let has_failed = match run.exit {
            CheckExit::Code(code) if !KILLED_EXIT_CODES.contains(&code) => code != 0,
            CheckExit::TimedOut => return Err(MissingProof::TimedOut(run.duration)),
            CheckExit::Code(_) | CheckExit::UnreadableReport => return Err(MissingProof::NoResult),
        };
        let Self::Tests { mut changed, mut affected } = self else {
            return if has_failed { Ok(self) } else { Err(MissingProof::PassesOnOldCode) };
        };
        let has_build_error =
            !run.errors().is_empty() || has_failed && !run.is_explained_by_failures();
        let is_any_absent = changed.iter().any(|id| run.get_status(id).is_none());
        changed.retain(|id| {
            run.get_status(id).map_or(has_build_error, |status| status == TestStatus::Failed)
        });
        affected.retain(|id| run.get_status(id) == Some(TestStatus::Failed));
        match (Self::Tests { changed, affected }) {
            failures if !failures.is_empty() => Ok(failures),
            _ if is_any_absent => Err(MissingProof::Inseparable),
            _ => Err(MissingProof::PassesOnOldCode),
        }
    }
}

/// Returns the passing tests of `report`, except flaky ones and those that need no further run.
fn iter_reliable_passes<'a>(
    report: &'a TestReport,
    comparison: &TestComparison,
) -> impl Iterator<Item = &'a TestId> {
    report.iter_with_status(TestStatus::Passed).map(|case| &case.id).filter(|id| {
        comparison.flaky.binary_search(id).is_err() && comparison.fixed.binary_search(id).is_err()
    })
}

/// Returns the names under which the test `id` may be declared in its source file: its title, as in
/// `group > title`, and each identifier of a path such as `Class::function[1]` or `TestSum/empty`.
fn iter_source_names(id: &TestId) -> impl Iterator<Item = &str> {
    let title = id.name.rsplit(" > ").next();
    let path = id.name.split(['[', '(']).next().map(str::trim_end);
    let identifiers = path.filter(|path| !path.contains(' ')).into_iter();
    identifiers.flat_map(|path| path.split([':', '.', '/', '#'])).chain(title)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::{build_run, parse_ids, parse_report};

    fn build_candidates(changed: &str, affected: &str) -> ProofCandidates {
        ProofCandidates::Tests { changed: parse_ids(changed), affected: parse_ids(affected) }
    }

    #[test]
    fn a_source_name_is_a_title_or_an_identifier_of_a_path() {
        for (name, source_name, expected) in [
            ("TestSum::test_empty[a b]", "test_empty", true),
            ("TestSum/empty_list", "TestSum", true),
            ("addsNumbers(int, int)[1]", "addsNumbers", true),
            ("sum > adds 1.5", "adds 1.5", true),
            ("sum > adds 1.5", "adds", false),
            ("test_empty_list", "test_empty", false),
        ] {
            let id = TestId { suite: String::new(), name: name.into() };
            assert_eq!(iter_source_names(&id).any(|name| name == source_name), expected, "{id}");
        }
    }

    #[test]
    fn candidates_are_found_by_comparison_then_by_name_then_by_file() {
        let report = parse_report("a/old a/new !a/known b/flaky b/sum_2");
        let comparison = TestComparison {
            has_baseline: true,
            added: parse_ids("a/new"),
            flaky: parse_ids("b/flaky"),
            ..TestComparison::default()
        };
        for (path, name, is_added, expected) in [
            ("c", Some("old"), true, build_candidates("a/new", "")),
            ("a", Some("old"), false, build_candidates("a/new a/old", "")),
            ("b", Some("flaky"), false, build_candidates("a/new", "")),
            ("a", Some("known"), false, build_candidates("a/new", "")),
            ("b", Some("sum_%d"), false, build_candidates("a/new", "b/sum_2")),
            ("fixture", None, true, build_candidates("a/new", "a/old b/sum_2")),
        ] {
            let test = ChangedTest { path: path.into(), name: name.map(Into::into), is_added };
            let actual = ProofCandidates::from_report(&report, &comparison, &[test]);
            assert_eq!(actual, expected, "{path} {name:?}");
        }
    }

    #[test]
    fn an_absent_test_counts_only_if_it_is_changed_and_the_run_is_incomplete() {
        let build_incomplete_run = |tests| {
            let errors = vec!["cannot import `mul`".into()];
            CheckRun {
                tests: Some(TestReport { errors, ..parse_report(tests) }),
                ..build_run(2, "")
            }
        };
        for (run, expected) in [
            (build_run(1, "!new !old"), Ok(build_candidates("new", "old"))),
            (build_incomplete_run(""), Ok(build_candidates("new", ""))),
            (CheckRun { tests: None, ..build_run(2, "") }, Ok(build_candidates("new", ""))),
            (build_incomplete_run("new"), Err(MissingProof::PassesOnOldCode)),
            (build_run(1, "new old !known"), Err(MissingProof::PassesOnOldCode)),
            (build_run(1, "old !known"), Err(MissingProof::Inseparable)),
            (build_run(137, ""), Err(MissingProof::NoResult)),
        ] {
            assert_eq!(build_candidates("new", "old").retain_failures(&run), expected, "{run:?}");
        }
    }

    #[test]
    fn without_a_report_only_a_failing_exit_code_counts() {
        let files = ProofCandidates::Files(vec!["tests/sum.sh".into()]);
        for (exit, expected) in [
            (CheckExit::Code(1), Ok(files.clone())),
            (CheckExit::Code(0), Err(MissingProof::PassesOnOldCode)),
            (CheckExit::TimedOut, Err(MissingProof::TimedOut(std::time::Duration::ZERO))),
            (CheckExit::UnreadableReport, Err(MissingProof::NoResult)),
        ] {
            let run = CheckRun { exit, ..CheckRun::default() };
            assert_eq!(files.clone().retain_failures(&run), expected);
        }
    }
}
