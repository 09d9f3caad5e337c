//! The results of a check on a commit's parent, and the failures that they allow.

use serde::{Deserialize, Serialize};

use super::check_run::{CheckExit, CheckRun};
use super::comparison::TestComparison;
use super::report::{TestId, TestReport};

/// The stored results of one check on one commit. The default has no tests, and tolerates no failure.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Baseline {
    exit_code: i32,
    /// The cases have no messages and no locations.
    pub tests: TestReport,
}

impl Baseline {
    /// Returns the baseline for a `run` that has passed or [is explained by its
    /// failures](CheckRun::is_explained_by_failures), or `None` if it has no per-test results.
    pub fn from_run(run: &CheckRun) -> Option<Self> {
        let CheckExit::Code(exit_code) = run.exit else { return None };
        let mut tests = run.tests.clone()?;
        for case in &mut tests.cases {
            case.message = String::new();
            case.location = None;
        }
        Some(Self { exit_code, tests })
    }

    pub fn compare_run(&self, run: &CheckRun) -> TestComparison {
        TestComparison::new(&self.tests, run.tests.as_ref().unwrap_or(&TestReport::default()))
    }

    /// Returns the sorted tests that fail in `run`, and not in this baseline.
    pub fn find_new_failures(&self, run: &CheckRun) -> Vec<TestId> {
        let known_failures = self.compare_run(run).known_failures;
        run.iter_failures()
            .filter(|id| known_failures.binary_search(id).is_err())
            .cloned()
            .collect()
    }

    /// Returns whether nothing is wrong with `run` that is not wrong with this baseline.
    ///
    /// A runner that stops early without saying so has the same exit code as one with known
    /// failures. Missing tests therefore fail such a run, unless `reviews_vanished_tests`.
    pub fn tolerates_run(&self, run: &CheckRun, reviews_vanished_tests: bool) -> bool {
        let comparison = self.compare_run(run);
        if run.iter_failures().count() > comparison.known_failures.len() {
            return false;
        }
        if run.exit == CheckExit::SUCCESS {
            // A baseline has errors only if the command itself ignores them.
            return run.errors().len() <= self.tests.errors.len();
        }
        run.exit == CheckExit::Code(self.exit_code)
            && run.is_explained_by_failures()
            && (reviews_vanished_tests || comparison.vanished.is_empty())
    }

    /// Returns whether `run` and a `rerun` of its failing tests together equal one complete run:
    /// `run` has reached every test, and `rerun` has passed the rest of the command, such as the
    /// linter in `pytest && mypy`.
    pub fn is_run_completed_by(&self, run: &CheckRun, rerun: &CheckRun) -> bool {
        run.is_explained_by_failures()
            && self.tests.cases.iter().all(|case| run.get_status(&case.id).is_some())
            && !self.tests.cases.is_empty()
            && rerun.exit == CheckExit::SUCCESS
            && rerun.errors().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::{build_run, format_ids};

    fn build_baseline(exit_code: i32, tests: &str) -> Baseline {
        Baseline::from_run(&build_run(exit_code, tests)).unwrap()
    }

    fn edit_report(mut run: CheckRun, edit: impl FnOnce(&mut TestReport)) -> CheckRun {
        run.tests.as_mut().map(edit);
        run
    }

    fn add_error(run: CheckRun) -> CheckRun {
        edit_report(run, |tests| tests.errors.push("cannot build".into()))
    }

    /// Returns runs in which only `b` fails, but that have another cause of failure too.
    fn list_abnormal_runs() -> Vec<CheckRun> {
        let run = build_run(1, "a !b");
        vec![
            add_error(run.clone()),
            edit_report(run.clone(), |tests| tests.explains_exit_code = false),
            CheckRun { exit: CheckExit::Code(127), ..run.clone() },
            CheckRun { exit: CheckExit::Code(137), ..run.clone() },
            CheckRun { exit: CheckExit::TimedOut, ..run.clone() },
            CheckRun { exit: CheckExit::UnreadableReport, ..run.clone() },
            CheckRun { tests: None, ..run },
            build_run(1, "a b"),
        ]
    }

    #[test]
    fn build_error_crash_or_timeout_is_never_a_known_failure() {
        let baseline = build_baseline(1, "a !b");
        for run in list_abnormal_runs() {
            assert!(!run.is_explained_by_failures(), "{run:?}");
            assert!(!baseline.tolerates_run(&run, true), "{run:?}");
        }
    }

    #[test]
    fn only_the_failures_and_the_exit_code_of_the_parent_are_tolerated() {
        for (parent, current, expected) in [
            ((1, "a !b"), (1, "a !b c"), true),
            ((1, "a !b"), (0, "a b"), true),
            ((0, "a !b"), (0, "a !b"), true),
            ((0, "a !b"), (1, "a !b"), false),
            ((1, "a !b"), (2, "a !b"), false),
            ((1, "a !b"), (1, "!a b"), false),
            ((1, "a !b"), (1, "a !b !c"), false),
            ((0, "a"), (0, "!a"), false),
        ] {
            let run = build_run(current.0, current.1);
            let is_tolerated = build_baseline(parent.0, parent.1).tolerates_run(&run, false);
            assert_eq!(is_tolerated, expected, "{parent:?}, {current:?}");
        }
    }

    #[test]
    fn nonzero_exit_code_with_vanished_tests_needs_a_review() {
        let (baseline, run) = (build_baseline(1, "!a b"), build_run(1, "!a"));
        assert!(!baseline.tolerates_run(&run, false));
        assert!(baseline.tolerates_run(&run, true));
    }

    #[test]
    fn error_with_exit_code_zero_is_tolerated_only_if_the_parent_has_one() {
        let run = add_error(build_run(0, "a"));
        assert!(!build_baseline(0, "a").tolerates_run(&run, true));
        let baseline = Baseline::from_run(&run).unwrap();
        assert!(baseline.tolerates_run(&run, true));
        assert!(!baseline.tolerates_run(&add_error(run), true));
    }

    #[test]
    fn new_failures_exclude_known_ones() {
        let failures = build_baseline(1, "a !b").find_new_failures(&build_run(1, "!a !b !c"));
        assert_eq!(format_ids(&failures), "a c");
    }

    #[test]
    fn rerun_completes_only_a_run_that_has_reached_every_test() {
        let baseline = build_baseline(0, "a b");
        let (run, rerun) = (build_run(1, "a !b"), build_run(0, "b"));
        assert!(baseline.is_run_completed_by(&run, &rerun));
        assert!(!baseline.is_run_completed_by(&build_run(1, "!b"), &rerun));
        assert!(!baseline.is_run_completed_by(&run, &build_run(1, "b")));
        assert!(!Baseline::default().is_run_completed_by(&run, &rerun));
        for run in list_abnormal_runs() {
            assert!(!baseline.is_run_completed_by(&run, &rerun), "{run:?}");
        }
    }
}
