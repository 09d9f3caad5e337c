//! The operations from which the verdict on one check is built: single runs, series of reruns, and
//! the measurement and storage of baselines.

use std::cell::{RefCell, RefMut};

use tickoff_core::outcome::Rejection;
use tickoff_core::testing::{
    Baseline, CheckExit, CheckRun, MAX_RERUN_TEST_COUNT, RerunGoal, RerunLimits, RerunSeries,
    TestFailures, TestId,
};
use tickoff_runners::RecordOptions;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_count;

use super::baseline_store::BaselineStore;
use super::history::{CheckHistory, CheckRecord};
use super::job::{CheckPriority, RunPurpose, RunSpec};
use super::outcome::CheckStatus;
use super::subject::{CheckSubject, Version};
use crate::slots::TaskContext;

/// The settings of a run that apply to all of its checks.
#[derive(Clone, Default)]
pub struct CheckConfig {
    /// The values of `--check-report`.
    pub report_globs: Vec<String>,
    /// Whether the project's checks tolerate the tests that fail without a change too.
    pub tolerates_known_failures: bool,
    /// Whether tasks land unchecked before the last one (`--check-at end`).
    pub checks_only_at_end: bool,
    /// The maximum number of commits that share one run of the project's checks.
    pub max_batch_size: usize,
}

/// The state that all sessions of a run share.
pub struct SharedCheckState {
    pub config: CheckConfig,
    pub store: BaselineStore,
    pub history: RefCell<CheckHistory>,
}

/// The reason why a check ends without passing.
pub enum CheckAbort {
    Rejected(Rejection),
    Cancelled,
    Error(anyhow::Error),
}

impl From<anyhow::Error> for CheckAbort {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub type CheckSessionResult<T> = Result<T, CheckAbort>;

/// All runs of one check for one subject. It is unrelated to an `AgentSession`.
pub struct CheckSession<'a, S> {
    pub state: &'a SharedCheckState,
    pub subject: &'a mut S,
    pub check: &'a ShellCommand,
    /// Whether `check` is compared with a baseline, and writes the `--check-report` files. This is
    /// false for a gate and for a task's own check.
    pub uses_baseline: bool,
    pub context: &'a TaskContext<'a>,
}

impl<'a, S: CheckSubject> CheckSession<'a, S> {
    /// Borrows the history of `check`. The result must not be held across an `await`.
    pub fn get_record(&self) -> RefMut<'a, CheckRecord> {
        RefMut::map(self.state.history.borrow_mut(), |history| history.get_record(self.check))
    }

    pub fn tolerates_known_failures(&self) -> bool {
        self.uses_baseline && self.state.config.tolerates_known_failures
    }

    /// Returns whether a flaky test or a known failure may fail. Otherwise the runners keep
    /// their own exit codes, so that a failure is noticed even without the recorded results.
    pub fn expects_tolerated_failures(&self) -> bool {
        let record = self.get_record();
        !record.flaky_tests.is_empty()
            || self.tolerates_known_failures() && !record.known_failures.is_empty()
    }

    pub fn create_rejection(&self, run: &CheckRun, tests: TestFailures) -> CheckAbort {
        CheckAbort::Rejected(Rejection::Check {
            command: self.check.command.clone(),
            output: run.output.clone(),
            tests: Box::new(tests),
            is_gate: self.check.is_optional,
        })
    }

    /// Runs the whole check on `version`. Any `purpose` but `Check` is exclusive.
    pub async fn run_all_tests(
        &mut self,
        version: Version,
        purpose: RunPurpose,
        continues_after_failures: bool,
    ) -> CheckSessionResult<CheckRun> {
        let recording = RecordOptions { continues_after_failures, ..RecordOptions::default() };
        self.run_check(version, purpose, recording).await
    }

    /// Runs `series` on `version` until it ends, and returns its last run.
    pub async fn run_series(
        &mut self,
        version: Version,
        series: &mut RerunSeries,
    ) -> CheckSessionResult<Option<CheckRun>> {
        let mut last_run = None;
        while let Some(selection) = series.select_tests() {
            if last_run.is_none() {
                self.announce_series(version, selection.len());
            }
            let recording = RecordOptions {
                selection: Some(selection),
                continues_after_failures: true,
                ..RecordOptions::default()
            };
            let run = self.run_check(version, RunPurpose::Rerun, recording).await?;
            series.record_run(&run);
            last_run = Some(run);
        }
        Ok(last_run)
    }

    /// Explains the transcript entries of a series, which look the same for both versions.
    fn announce_series(&self, version: Version, test_count: usize) {
        let subject = match version {
            Version::Current => "",
            Version::Parent => " on the parent commit",
        };
        let tests = format_count(test_count, "test");
        let text = format!("repeating {tests}{subject}, to detect flakiness");
        self.context.logger.append_transcript("tests", &text);
    }

    /// Reports that the check has passed on a second try after `failed_run`.
    pub fn report_passed_retry(&self, failed_run: &CheckRun) {
        let logger = self.context.logger;
        let log = &failed_run.output.log;
        logger.warn(format!("the check is flaky: it failed, and then passed\nfirst output: {log}"));
        let mut history = self.state.history.borrow_mut();
        if failed_run.has_overlapped && !history.is_concurrency_disabled {
            history.is_concurrency_disabled = true;
            logger.warn(format_with_hint(
                "the check failed only while another check or agent was running, so checks run one at a time from now on",
                "--check-jobs 1 does so from the start, and --order file also starts no task during a check",
            ));
        }
    }

    /// Returns a run on `version` whose failing tests are its known failures, and stores it as the
    /// baseline. Rejects `version` if the check fails for any other reason.
    pub async fn measure_baseline(&mut self, version: Version) -> CheckSessionResult<CheckRun> {
        let continues = self.expects_tolerated_failures();
        let mut run = self.run_all_tests(version, RunPurpose::Check, continues).await?;
        if run.exit != CheckExit::SUCCESS || run.has_failures() {
            run = self.confirm_base_failure(version, run).await?;
        }
        self.get_record().known_failures = run.list_failures();
        self.store_baseline(version, &run).await?;
        Ok(run)
    }

    pub async fn store_baseline(&self, version: Version, run: &CheckRun) -> CheckSessionResult<()> {
        if let Some(key) = self.find_baseline_key(version).await? {
            self.state.store.write_baseline(&key, self.check, Baseline::from_run(run).as_ref());
        }
        Ok(())
    }

    /// Waits until the parent has its verdict on this check, if it is a predecessor in the queue.
    pub async fn wait_for_parent_check(&self) -> CheckSessionResult<()> {
        let Some(parent) = self.subject.get_commit(Version::Parent) else { return Ok(()) };
        let wait = self.state.store.wait_for_measurement(parent, self.check);
        self.context.cancel_token.run_until_cancelled(wait).await.ok_or(CheckAbort::Cancelled)
    }

    /// Returns the baseline with which `run` is compared, or `None` if that is unknown. It waits for
    /// a parent whose check is running. It measures the parent only if `run` has per-test results.
    pub async fn load_baseline(&mut self, run: &CheckRun) -> CheckSessionResult<Option<Baseline>> {
        let Some(key) = self.find_baseline_key(Version::Parent).await? else { return Ok(None) };
        let store = &self.state.store;
        let Some(parent) = self.subject.get_commit(Version::Parent).cloned() else {
            return Ok(store.read_baseline(&key, self.check));
        };
        self.wait_for_parent_check().await?;
        let stored = store.read_baseline(&key, self.check);
        if stored.is_some() || run.tests.is_none() || !self.tolerates_known_failures() {
            return Ok(stored);
        }

        tracing::debug!(task = %self.context.logger.key, %parent, "measuring the parent");
        let _guard = store.start_measurement(&parent, self.check);
        match self.measure_baseline(Version::Parent).await {
            Ok(run) => Ok(Some(Baseline::from_run(&run).unwrap_or_default())),
            // The change may be the one that makes the project build, or that adds this check.
            Err(CheckAbort::Rejected(_)) => Ok(Some(Baseline::default())),
            Err(abort) => Err(abort),
        }
    }

    /// Repeats `first_run` without stopping at failures, and finds out which of them are flaky.
    async fn confirm_base_failure(
        &mut self,
        version: Version,
        first_run: CheckRun,
    ) -> CheckSessionResult<CheckRun> {
        if !first_run.is_retryable() {
            return Err(self.reject_base(&first_run));
        }
        let mut run = self.run_all_tests(version, RunPurpose::Recheck, true).await?;
        if run.exit != CheckExit::SUCCESS && !run.is_explained_by_failures() {
            return self.retry_without_instrumentation(version, &run).await;
        }
        if !run.has_failures() {
            self.report_passed_retry(&first_run);
        }

        // Another check may have caused the failures of an overlapped run.
        let first_failures = first_run.iter_failures().filter(|_| !first_run.has_overlapped);
        let failures: Vec<_> = run.iter_failures().chain(first_failures).cloned().collect();
        let mut series = RerunSeries::new(&failures, RerunGoal::Pass, RerunLimits::BASE);
        series.record_run(&first_run);
        // A test that can pass in a full run has to pass again, so it is not a known failure.
        let passed_in_first_run: Vec<TestId> = series.list_tests(|test| test.has_passed);
        series.record_run(&run);
        if run.iter_failures().count() <= MAX_RERUN_TEST_COUNT {
            self.run_series(version, &mut series).await?;
        }
        self.get_record().flaky_tests.extend(series.list_tests(|test| test.has_passed));
        run.mark_passed(&passed_in_first_run);
        Ok(run)
    }

    /// Rejects `version` for `failed_run`, unless the instrumentation has caused that failure. It
    /// does in `! pytest`, and in a command that sets `PYTHONPATH` only if it is empty.
    async fn retry_without_instrumentation(
        &mut self,
        version: Version,
        failed_run: &CheckRun,
    ) -> CheckSessionResult<CheckRun> {
        // After the base check, tests without results would count as vanished.
        if version == Version::Parent || !matches!(failed_run.exit, CheckExit::Code(_)) {
            return Err(self.reject_base(failed_run));
        }
        let recording =
            RecordOptions { disables_instrumentation: true, ..RecordOptions::default() };
        let run = self.run_check(version, RunPurpose::Probe, recording).await?;
        if !run.is_clean() {
            return Err(self.reject_base(failed_run));
        }
        self.get_record().disables_instrumentation = true;
        self.context.logger.warn(format!(
            "`{}` passes only without the recording of per-test results, so its exit code decides\noutput with the recording: {}",
            self.check.command, failed_run.output.log
        ));
        Ok(run)
    }

    fn reject_base(&self, run: &CheckRun) -> CheckAbort {
        let tests = TestFailures::new(run, run.list_failures(), &Baseline::default());
        self.create_rejection(run, tests)
    }

    async fn find_baseline_key(&self, version: Version) -> CheckSessionResult<Option<String>> {
        // A directory's baseline is current only if the run has started with a base check.
        let has_baselines = self.tolerates_known_failures()
            || self.uses_baseline && self.subject.get_commit(version).is_some();
        if !has_baselines {
            return Ok(None);
        }
        Ok(self.subject.find_baseline_key(version).await?)
    }

    async fn run_check(
        &mut self,
        version: Version,
        purpose: RunPurpose,
        recording: RecordOptions,
    ) -> CheckSessionResult<CheckRun> {
        let is_exclusive =
            purpose != RunPurpose::Check || self.state.history.borrow().is_concurrency_disabled;
        let report_globs =
            if self.uses_baseline { self.state.config.report_globs.clone() } else { Vec::new() };
        let disables_instrumentation =
            recording.disables_instrumentation || self.get_record().disables_instrumentation;
        let spec = RunSpec {
            check: self.check.clone(),
            purpose: if version == Version::Parent { RunPurpose::Probe } else { purpose },
            priority: if is_exclusive { CheckPriority::Exclusive } else { CheckPriority::Normal },
            recording: RecordOptions { report_globs, disables_instrumentation, ..recording },
            timeout: None,
        };
        match self.subject.run_check(version, spec, self.context).await? {
            CheckStatus::Completed(run) => Ok(run),
            CheckStatus::Rejected(rejection) => Err(CheckAbort::Rejected(rejection)),
            CheckStatus::Cancelled => Err(CheckAbort::Cancelled),
        }
    }
}
