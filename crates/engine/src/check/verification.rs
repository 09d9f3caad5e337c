//! Decides whether a change passes one check.
//!
//! A clean run passes at once. Otherwise the failing tests are compared with the parent's, the new
//! ones are run again, and those that then pass are rerun on the parent. The whole check runs at
//! most three times: once more to get past tolerated failures, and once more as a retry.

use tickoff_core::outcome::Rejection;
use tickoff_core::testing::{
    Baseline, CheckExit, CheckRun, MAX_RERUN_TEST_COUNT, RerunGoal, RerunLimits, RerunSeries,
    TestFailures, TestId, TestStatus,
};
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_list;

use super::job::RunPurpose;
use super::session::{CheckAbort, CheckSession, CheckSessionResult};
use super::subject::{CheckSubject, Version};

/// The checks that a change has to pass.
#[derive(Default)]
pub struct CheckRequest<'a> {
    pub project_checks: &'a [ShellCommand],
    /// The tasks' own checks, which run after `project_checks` and tolerate no known failure.
    pub task_checks: &'a [ShellCommand],
    /// Whether a failure is expected, as after `OUTCOME: red`, so that nothing is rerun.
    pub expects_failure: bool,
    /// The tests that an earlier version of the change made unstable. They must pass repeatedly.
    pub unstable_tests: &'a [TestId],
    /// Whether a test reviewer sees the tests that no longer run. See [`Baseline::tolerates_run`].
    pub reviews_vanished_tests: bool,
}

/// The run with which a change has passed one check. It can contain tolerated failures.
pub struct PassedRun {
    pub run: CheckRun,
    /// The tests that have failed and then passed, and were tolerated as flaky.
    pub flaky_tests: Vec<TestId>,
    /// The parent's baseline, if the verdict has required it.
    pub baseline: Option<Baseline>,
}

#[derive(PartialEq)]
enum RunDecision {
    Accept,
    RepeatCheck,
}

/// A failed run after which the whole check is retried.
struct Retry {
    failed_run: CheckRun,
    /// The tests that count as flaky if the retry passes.
    flaky_tests: Vec<TestId>,
}

/// The state of the decision on one check, across its runs.
pub struct Verification<'a, 'session, S> {
    session: &'a mut CheckSession<'session, S>,
    request: &'a CheckRequest<'a>,
    baseline: Option<Baseline>,
    /// Replaces `baseline` if that is unknown, or if the check tolerates no known failure.
    empty_baseline: Baseline,
    continues_after_failures: bool,
    retry: Option<Retry>,
    flaky_tests: Vec<TestId>,
}

impl<'a, 'session, S: CheckSubject> Verification<'a, 'session, S> {
    pub fn new(session: &'a mut CheckSession<'session, S>, request: &'a CheckRequest<'a>) -> Self {
        Self {
            // A reviewer has to see all failures of a synthetic commit.
            continues_after_failures: session.subject.is_synthetic()
                || session.expects_tolerated_failures(),
            session,
            request,
            baseline: None,
            empty_baseline: Baseline::default(),
            retry: None,
            flaky_tests: Vec::new(),
        }
    }

    pub async fn verify_change(mut self) -> CheckSessionResult<PassedRun> {
        let mut run = self.run_all_tests(RunPurpose::Check).await?;
        while self.examine_run(&mut run).await? == RunDecision::RepeatCheck {
            run = self.run_all_tests(RunPurpose::Recheck).await?;
        }
        if let Some(Retry { failed_run, flaky_tests }) = self.retry.take() {
            self.session.report_passed_retry(&failed_run);
            self.tolerate_flaky_tests(&flaky_tests);
        }
        if !run.outdated_lock_files.is_empty() {
            let finding = format!(
                "{} is out of date, as the check had to rewrite it; update it with the package manager",
                format_list(&run.outdated_lock_files)
            );
            return Err(CheckAbort::Rejected(Rejection::Guard { findings: vec![finding] }));
        }
        self.require_stability(&run).await?;
        Ok(PassedRun { run, flaky_tests: self.flaky_tests, baseline: self.baseline })
    }

    async fn run_all_tests(&mut self, purpose: RunPurpose) -> CheckSessionResult<CheckRun> {
        self.session.run_all_tests(Version::Current, purpose, self.continues_after_failures).await
    }

    /// Fails if `run` rejects the change. Marks the flaky tests of `run` as passed.
    async fn examine_run(&mut self, run: &mut CheckRun) -> CheckSessionResult<RunDecision> {
        if run.is_clean() || self.has_expected_failures(run) {
            return Ok(RunDecision::Accept);
        }
        // A failure is usually inherited from a failing predecessor, whose reruns must go first.
        self.session.wait_for_parent_check().await?;
        if run.tests.is_some() {
            self.load_baseline(run).await?;
        }
        let has_exit_code = matches!(run.exit, CheckExit::Code(_));
        let may_have_stopped_early =
            has_exit_code && run.has_failures() && !self.continues_after_failures;
        let mut new_failures = self.get_effective_baseline().find_new_failures(run);
        if has_exit_code
            && !self.request.expects_failure
            && (1..=MAX_RERUN_TEST_COUNT).contains(&new_failures.len())
        {
            if self.examine_new_failures(run, &new_failures).await? == RunDecision::RepeatCheck {
                return Ok(RunDecision::RepeatCheck);
            }
            new_failures.clear();
        }

        if self.get_effective_baseline().tolerates_run(run, self.request.reviews_vanished_tests) {
            return Ok(RunDecision::Accept);
        }
        if new_failures.is_empty() && may_have_stopped_early {
            self.continues_after_failures = true;
            return Ok(RunDecision::RepeatCheck);
        }
        if self.start_retry(run, Vec::new()) {
            return Ok(RunDecision::RepeatCheck);
        }
        Err(self.reject_failures(run, new_failures, Vec::new()))
    }

    /// Runs the tests `ids`, which have failed in `run`, again. Accepts them if all are flaky.
    async fn examine_new_failures(
        &mut self,
        run: &mut CheckRun,
        ids: &[TestId],
    ) -> CheckSessionResult<RunDecision> {
        let unexplained_ids = self.exclude_flaky_tests(ids);
        let is_synthetic = self.session.subject.is_synthetic();
        let limits = if is_synthetic { RerunLimits::OLD_TEST } else { RerunLimits::NEW_FAILURE };
        let (goal, limits) = match (unexplained_ids.is_empty(), run.has_overlapped) {
            (true, _) => (RerunGoal::Pass, RerunLimits::UNSTABLE),
            (false, false) => (RerunGoal::Pass, limits),
            // Only a failure in an exclusive run shows that no other check is the cause.
            (false, true) => (RerunGoal::PassAndFailure, limits),
        };
        let mut series = RerunSeries::new(ids, goal, limits);
        let last_rerun = self.session.run_series(Version::Current, &mut series).await?;
        let persistent_failures = series.list_tests(|test| !test.has_passed);
        if !persistent_failures.is_empty() {
            return Err(self.reject_failures(run, persistent_failures, Vec::new()));
        }

        // A test that passes alone may still fail in every full run, so these cases need one.
        let failed_alone = series.list_tests(|test| test.has_failed);
        let may_be_interference =
            run.has_overlapped && !unexplained_ids.iter().any(|id| failed_alone.contains(id));
        let is_origin_unknown =
            !self.has_parent() && !unexplained_ids.iter().any(|id| self.is_new_test(id));
        if !unexplained_ids.is_empty() && (may_be_interference || is_origin_unknown) {
            let flaky_tests = if is_origin_unknown { unexplained_ids.clone() } else { Vec::new() };
            if self.start_retry(run, flaky_tests) {
                return Ok(RunDecision::RepeatCheck);
            }
        }

        self.require_flaky_on_parent(run, unexplained_ids).await?;
        self.tolerate_flaky_tests(ids);
        if let Some((baseline, rerun)) = self.baseline.as_ref().zip(last_rerun)
            && baseline.is_run_completed_by(run, &rerun)
        {
            run.exit = rerun.exit;
        }
        run.mark_passed(ids);
        Ok(RunDecision::Accept)
    }

    /// Rejects the change unless the unstable tests of the request pass many times in a row.
    async fn require_stability(&mut self, run: &CheckRun) -> CheckSessionResult<()> {
        let mut ids = self.exclude_flaky_tests(self.request.unstable_tests);
        ids.retain(|id| run.get_status(id) == Some(TestStatus::Passed));
        let mut series = RerunSeries::new(&ids, RerunGoal::AnyFailure, RerunLimits::UNSTABLE);
        let last_run = self.session.run_series(Version::Current, &mut series).await?;
        let failures = series.list_tests(|test| test.has_failed);
        if let Some(failed_run) = last_run.filter(|_| !failures.is_empty()) {
            self.load_baseline(run).await?;
            // The last probe may have missed a rare failure.
            self.require_flaky_on_parent(&failed_run, failures.clone()).await?;
            self.tolerate_flaky_tests(&failures);
        }
        Ok(())
    }

    /// Rejects the change unless all `ids`, which have failed in `run` and have also passed, do the
    /// same on the parent.
    async fn require_flaky_on_parent(
        &mut self,
        run: &CheckRun,
        mut ids: Vec<TestId>,
    ) -> CheckSessionResult<()> {
        if self.has_parent() {
            let old_ids: Vec<_> = ids.iter().filter(|id| !self.is_new_test(id)).cloned().collect();
            let mut series =
                RerunSeries::new(&old_ids, RerunGoal::PassAndFailure, RerunLimits::UNSTABLE);
            if let Some(baseline) = &self.baseline {
                series.record_results(&baseline.tests);
            }
            match self.session.run_series(Version::Parent, &mut series).await {
                // If the parent's setup fails, no test counts as flaky.
                Ok(_) | Err(CheckAbort::Rejected(_)) => {}
                Err(abort) => return Err(abort),
            }
            self.session
                .get_record()
                .flaky_tests
                .extend(series.list_tests(|test| test.is_unstable()));
            ids = self.exclude_flaky_tests(&ids);
        }
        if ids.is_empty() {
            return Ok(());
        }
        let is_caused_by_change = |id: &&TestId| self.has_parent() || self.is_new_test(id);
        let unstable = ids.iter().filter(is_caused_by_change).cloned().collect();
        Err(self.reject_failures(run, ids, unstable))
    }

    /// Returns whether a task's own check has passed with failing tests, as `! pytest new_test.py`
    /// does. Such a check has no baseline in which those failures could be known.
    fn has_expected_failures(&self, run: &CheckRun) -> bool {
        !self.session.uses_baseline
            && !self.continues_after_failures
            && run.exit == CheckExit::SUCCESS
            && run.errors().is_empty()
    }

    async fn load_baseline(&mut self, run: &CheckRun) -> CheckSessionResult<()> {
        if self.baseline.is_none() {
            self.baseline = self.session.load_baseline(run).await?;
        }
        Ok(())
    }

    /// Returns whether the whole check may run again after `run`, which is allowed once.
    fn start_retry(&mut self, run: &CheckRun, flaky_tests: Vec<TestId>) -> bool {
        let is_allowed =
            self.retry.is_none() && !self.request.expects_failure && run.is_retryable();
        if is_allowed {
            self.retry = Some(Retry { failed_run: run.clone(), flaky_tests });
        }
        is_allowed
    }

    fn tolerate_flaky_tests(&mut self, ids: &[TestId]) {
        self.flaky_tests.extend_from_slice(ids);
        self.session.get_record().flaky_tests.extend(ids.iter().cloned());
    }

    fn exclude_flaky_tests(&self, ids: &[TestId]) -> Vec<TestId> {
        let record = self.session.get_record();
        ids.iter().filter(|id| !record.flaky_tests.contains(id)).cloned().collect()
    }

    fn reject_failures(
        &self,
        run: &CheckRun,
        ids: Vec<TestId>,
        unstable: Vec<TestId>,
    ) -> CheckAbort {
        let tests =
            TestFailures { unstable, ..TestFailures::new(run, ids, self.get_effective_baseline()) };
        self.session.create_rejection(run, tests)
    }

    fn get_effective_baseline(&self) -> &Baseline {
        let baseline = self.baseline.as_ref().filter(|_| self.session.tolerates_known_failures());
        baseline.unwrap_or(&self.empty_baseline)
    }

    fn has_parent(&self) -> bool {
        self.session.subject.get_commit(Version::Parent).is_some()
    }

    fn is_new_test(&self, id: &TestId) -> bool {
        self.baseline.as_ref().is_some_and(|baseline| baseline.tests.find_case(id).is_none())
    }
}
