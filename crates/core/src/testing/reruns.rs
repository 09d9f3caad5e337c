//! Decides which tests to run again, and how often, in order to learn whether they are flaky.

use std::collections::BTreeMap;
use std::time::Duration;

use super::check_run::CheckRun;
use super::report::{TestId, TestReport, TestStatus};

/// More failures than this have a common cause, so the whole check is repeated instead.
pub const MAX_RERUN_TEST_COUNT: usize = 100;

#[derive(Clone, Copy)]
pub struct RerunLimits {
    min_count: usize,
    max_count: usize,
    /// After `min_count` runs, no run starts once the runs have taken this long.
    time_budget: Duration,
}

impl RerunLimits {
    /// The limits for the failures of the base. The two full runs that have found them count too.
    pub const BASE: Self = Self::new(0, 4, 30);
    /// The limits for new failures, which are usually real, so that each rerun delays a repair.
    pub const NEW_FAILURE: Self = Self::new(1, 5, 30);
    /// The limits for old tests on new code, which often fail for work that then lands.
    pub const OLD_TEST: Self = Self::new(1, 2, 10);
    /// The limits for tests that have both passed and failed. 20 runs miss a failure rate of 20%
    /// once in 87 times.
    pub const UNSTABLE: Self = Self::new(2, 20, 60);

    const fn new(min_count: usize, max_count: usize, seconds: u64) -> Self {
        Self { min_count, max_count, time_budget: Duration::from_secs(seconds) }
    }
}

/// The observation after which a test needs no further run.
#[derive(Clone, Copy)]
pub enum RerunGoal {
    Pass,
    PassAndFailure,
    /// A failure of any test ends the runs of all.
    AnyFailure,
}

/// The results that one test has had.
#[derive(Clone, Copy, Default)]
pub struct Observations {
    pub has_passed: bool,
    pub has_failed: bool,
}

impl Observations {
    pub fn is_unstable(self) -> bool {
        self.has_passed && self.has_failed
    }
}

/// Repeated runs of some tests on one version of the project.
pub struct RerunSeries {
    observations: BTreeMap<TestId, Observations>,
    goal: RerunGoal,
    limits: RerunLimits,
    run_count: usize,
    elapsed: Duration,
    /// Whether a run had no result for any selected test, as after a build error.
    is_stalled: bool,
}

impl RerunSeries {
    pub fn new(ids: &[TestId], goal: RerunGoal, limits: RerunLimits) -> Self {
        Self {
            observations: ids.iter().map(|id| (id.clone(), Observations::default())).collect(),
            goal,
            limits,
            run_count: 0,
            elapsed: Duration::ZERO,
            is_stalled: false,
        }
    }

    /// Returns the tests of the next run, or `None` if the series has ended.
    pub fn select_tests(&self) -> Option<Vec<TestId>> {
        let RerunLimits { min_count, max_count, time_budget } = self.limits;
        let is_exhausted = self.run_count >= max_count
            || self.run_count >= min_count && self.elapsed >= time_budget;
        let selection = self.list_undecided_tests();
        (!is_exhausted && !self.is_stalled && !selection.is_empty()).then_some(selection)
    }

    pub fn record_run(&mut self, run: &CheckRun) {
        let has_result =
            |id| matches!(run.get_status(id), Some(TestStatus::Passed | TestStatus::Failed));
        self.is_stalled = !self.list_undecided_tests().iter().any(has_result);
        self.run_count += 1;
        self.elapsed = self.elapsed.saturating_add(run.duration);
        if let Some(tests) = &run.tests {
            self.record_results(tests);
        }
    }

    /// Adds results that do not count against the limits, such as those of a stored baseline.
    pub fn record_results(&mut self, tests: &TestReport) {
        for (id, observations) in &mut self.observations {
            let status = tests.find_case(id).map(|case| case.status);
            observations.has_passed |= status == Some(TestStatus::Passed);
            observations.has_failed |= status == Some(TestStatus::Failed);
        }
    }

    /// Returns the sorted tests whose observations satisfy `predicate`.
    pub fn list_tests(&self, predicate: impl Fn(Observations) -> bool) -> Vec<TestId> {
        let entries =
            self.observations.iter().filter(|(_, observations)| predicate(**observations));
        entries.map(|(id, _)| id.clone()).collect()
    }

    fn list_undecided_tests(&self) -> Vec<TestId> {
        let has_any_failed = self.observations.values().any(|test| test.has_failed);
        self.list_tests(|test| match self.goal {
            RerunGoal::Pass => !test.has_passed,
            RerunGoal::PassAndFailure => !test.is_unstable(),
            RerunGoal::AnyFailure => !has_any_failed,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::{build_run, format_ids, parse_ids};

    /// Returns the selection of each run, if the runs have `results` and then repeat the last one.
    fn trace_series(
        goal: RerunGoal,
        limits: RerunLimits,
        seconds: u64,
        results: &[&str],
    ) -> String {
        let mut series = RerunSeries::new(&parse_ids("a b"), goal, limits);
        let mut selections = Vec::new();
        while let Some(selection) = series.select_tests() {
            let run = build_run(0, results[selections.len().min(results.len() - 1)]);
            series.record_run(&CheckRun { duration: Duration::from_secs(seconds), ..run });
            selections.push(format_ids(&selection));
        }
        selections.join(", ")
    }

    #[test]
    fn only_undecided_tests_run_again() {
        for (goal, results, expected) in [
            (RerunGoal::Pass, &["a !b", "!b", "b"][..], "a b, b, b"),
            (RerunGoal::PassAndFailure, &["a !b", "!a !b", "b"], "a b, a b, b"),
            (RerunGoal::AnyFailure, &["a b", "a !b"], "a b, a b"),
        ] {
            assert_eq!(trace_series(goal, RerunLimits::UNSTABLE, 0, results), expected);
        }
    }

    #[test]
    fn series_is_bounded_in_count_and_time() {
        for (limits, seconds, expected_count) in [
            (RerunLimits::NEW_FAILURE, 0, 5),
            (RerunLimits::NEW_FAILURE, 12, 3),
            (RerunLimits::NEW_FAILURE, 600, 1),
            (RerunLimits::UNSTABLE, 0, 20),
            (RerunLimits::UNSTABLE, 600, 2),
        ] {
            let trace = trace_series(RerunGoal::Pass, limits, seconds, &["!a !b"]);
            assert_eq!(trace.split(", ").count(), expected_count, "{seconds} s");
        }
    }

    #[test]
    fn series_ends_when_no_selected_test_has_a_result() {
        assert_eq!(trace_series(RerunGoal::Pass, RerunLimits::UNSTABLE, 0, &["a ~b"]), "a b, b");
    }
}
