//! The loop over a list of checks.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tickoff_core::testing::{CheckRun, TestComparison, TestId, TestStatus};
use tickoff_runners::RecordOptions;
use tickoff_sys::git::Oid;
use tickoff_util::shell_command::ShellCommand;

use super::baseline_store::{BaselineStore, MeasurementGuard};
use super::gate::{test_gate, verify_gate};
use super::history::GateState;
use super::job::{CheckPriority, RunPurpose, RunSpec};
use super::outcome::{CheckOutcome, CheckReport, CheckResult, CheckStatus};
use super::session::{CheckAbort, CheckConfig, CheckSession, CheckSessionResult, SharedCheckState};
use super::subject::{CheckSubject, Version};
use super::verification::{CheckRequest, PassedRun, Verification};
use crate::slots::TaskContext;
use crate::state_paths;

/// Runs all checks of one run, and remembers their known failures, flaky tests and dropped gates.
pub struct CheckRunner {
    state: SharedCheckState,
}

impl CheckRunner {
    pub fn new(config: CheckConfig, state_directory: &Path) -> Self {
        let directory = state_paths::get_baselines_directory(state_directory);
        let store = BaselineStore::new(directory, config.report_globs.clone());
        Self { state: SharedCheckState { config, store, history: RefCell::default() } }
    }

    /// Runs the project's `checks` on `subject`, which has no unfinished work. If known failures are
    /// tolerated, its failing tests become the known failures.
    pub async fn check_base(
        &self,
        subject: &mut impl CheckSubject,
        checks: &[ShellCommand],
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        if !self.state.config.tolerates_known_failures {
            let request = CheckRequest { project_checks: checks, ..CheckRequest::default() };
            return self.check_change(subject, &request, context).await;
        }
        // Boxed, because a debug build copies the future into every caller's stack frame.
        convert_result(Box::pin(self.measure_base(subject, checks, context)).await, context)
    }

    /// Runs the checks of `request` in order until one fails, and compares `subject` with its parent.
    pub async fn check_change(
        &self,
        subject: &mut impl CheckSubject,
        request: &CheckRequest<'_>,
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        convert_result(Box::pin(self.verify_change(subject, request, context)).await, context)
    }

    /// Runs the `selection` of the tests of the project's `check`, or all of them, with no rerun and
    /// no comparison. `timeout` applies to its command, and not to the setup.
    pub async fn run_once(
        &self,
        subject: &mut impl CheckSubject,
        check: &ShellCommand,
        selection: Option<Vec<TestId>>,
        priority: CheckPriority,
        timeout: Option<Duration>,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        let report_globs = self.state.config.report_globs.clone();
        let disables_instrumentation =
            self.state.history.borrow_mut().get_record(check).disables_instrumentation;
        let spec = RunSpec {
            check: check.clone(),
            purpose: RunPurpose::Probe,
            priority: match priority {
                CheckPriority::Normal if self.is_concurrency_disabled() => CheckPriority::Exclusive,
                priority => priority,
            },
            recording: RecordOptions {
                report_globs,
                selection,
                continues_after_failures: true,
                disables_instrumentation,
            },
            timeout,
        };
        match subject.run_check(Version::Current, spec, context).await {
            Err(_) if context.cancel_token.is_cancelled() => Ok(CheckStatus::Cancelled),
            status => status,
        }
    }

    /// Makes the children of `commit` wait for its results of `checks`, until the guards are dropped.
    pub fn start_measurements(
        &self,
        commit: &Oid,
        checks: &[ShellCommand],
    ) -> Vec<MeasurementGuard> {
        checks.iter().map(|check| self.state.store.start_measurement(commit, check)).collect()
    }

    /// Returns whether a check has failed only while it did not run alone.
    pub fn is_concurrency_disabled(&self) -> bool {
        self.state.history.borrow().is_concurrency_disabled
    }

    /// Returns `permit_count`, or 1 once checks have interfered with each other.
    pub fn limit_concurrency(&self, permit_count: usize) -> usize {
        if self.is_concurrency_disabled() { 1 } else { permit_count }
    }

    /// Updates the known failures, because the change that `report` describes has landed.
    pub fn record_landing(&self, report: &CheckReport) {
        let mut history = self.state.history.borrow_mut();
        for CheckResult { check, tests, .. } in &report.results {
            let failures =
                tests.iter().flat_map(|tests| tests.iter_with_status(TestStatus::Failed));
            history.get_record(check).known_failures =
                failures.map(|case| case.id.clone()).collect();
        }
    }

    /// Returns the tests of `checks` that failed on the branch when this runner last checked it.
    pub fn list_known_failures(&self, checks: &[ShellCommand]) -> Vec<TestId> {
        let mut history = self.state.history.borrow_mut();
        checks.iter().flat_map(|check| history.get_record(check).known_failures.clone()).collect()
    }

    /// Returns whether `check` is a gate that no longer runs, because it fails on the base.
    pub fn is_dropped(&self, check: &ShellCommand) -> bool {
        self.state.history.borrow_mut().get_record(check).gate_state == GateState::Dropped
    }

    async fn measure_base(
        &self,
        subject: &mut impl CheckSubject,
        checks: &[ShellCommand],
        context: &TaskContext<'_>,
    ) -> CheckSessionResult<CheckReport> {
        let mut report = CheckReport::default();
        for check in checks {
            let mut session = self.create_session(subject, check, true, context);
            let run = if check.is_optional {
                test_gate(&mut session, Version::Current).await?
            } else {
                Some(session.measure_baseline(Version::Current).await?)
            };
            let Some(run) = run else { continue };
            let comparison = TestComparison {
                known_failures: run.list_failures(),
                flaky: session.get_record().flaky_tests.iter().cloned().collect(),
                ..TestComparison::default()
            };
            report.results.push(create_result(&session, run, comparison));
        }
        Ok(report)
    }

    async fn verify_change(
        &self,
        subject: &mut impl CheckSubject,
        request: &CheckRequest<'_>,
        context: &TaskContext<'_>,
    ) -> CheckSessionResult<CheckReport> {
        // This precedes any `await`, so that a successor in the merge queue finds the guards.
        let commit = subject.get_commit(Version::Current).cloned();
        let start_measurement = |check| {
            let guard =
                commit.as_ref().map(|commit| self.state.store.start_measurement(commit, check));
            (check, true, guard)
        };
        let mut steps: Vec<_> = request.project_checks.iter().map(start_measurement).collect();
        steps.extend(request.task_checks.iter().map(|check| (check, false, None)));

        let mut passed_runs = Vec::new();
        for (check, is_project_check, guard) in steps {
            if check.is_optional && (subject.is_synthetic() || self.is_dropped(check)) {
                continue;
            }
            let mut session = self.create_session(subject, check, is_project_check, context);
            let passed = if check.is_optional {
                verify_gate(&mut session, request).await?
            } else {
                Some(Verification::new(&mut session, request).verify_change().await?)
            };
            let Some(passed) = passed else { continue };
            tracing::debug!(task = %context.logger.key, "check passed");
            if guard.is_some() {
                session.store_baseline(Version::Current, &passed.run).await?;
            }
            passed_runs.push((check, is_project_check, passed));
        }

        // The comparisons come last, because they may wait for the checks of the parent.
        let mut report = CheckReport::default();
        for (check, is_project_check, passed) in passed_runs {
            let mut session = self.create_session(subject, check, is_project_check, context);
            report.results.push(compare_with_parent(&mut session, passed).await?);
        }
        Ok(report)
    }

    fn create_session<'a, S>(
        &'a self,
        subject: &'a mut S,
        check: &'a ShellCommand,
        is_project_check: bool,
        context: &'a TaskContext<'a>,
    ) -> CheckSession<'a, S> {
        let uses_baseline = is_project_check && !check.is_optional;
        CheckSession { state: &self.state, subject, check, uses_baseline, context }
    }
}

async fn compare_with_parent(
    session: &mut CheckSession<'_, impl CheckSubject>,
    PassedRun { run, flaky_tests, baseline }: PassedRun,
) -> CheckSessionResult<CheckResult> {
    let baseline = match baseline {
        Some(baseline) => Some(baseline),
        None => session.load_baseline(&run).await?,
    };
    // A directory has one baseline, which is replaced only after all checks have passed.
    if session.subject.get_commit(Version::Current).is_none() {
        session.store_baseline(Version::Current, &run).await?;
    }
    let record = session.get_record();
    let comparison = baseline
        .map(|baseline| baseline.compare_run(&run))
        .unwrap_or_default()
        .with_flaky_tests(flaky_tests, |id| record.flaky_tests.contains(id));
    drop(record);
    Ok(create_result(session, run, comparison))
}

fn create_result(
    session: &CheckSession<'_, impl CheckSubject>,
    run: CheckRun,
    comparison: TestComparison,
) -> CheckResult {
    let mut record = session.get_record();
    record.longest_duration = record.longest_duration.max(run.duration);
    CheckResult {
        check: session.check.clone(),
        tests: run.tests.map(Rc::new),
        comparison,
        duration: run.duration,
        longest_duration: record.longest_duration,
    }
}

/// An error after cancellation counts as cancellation, because an interrupted checkout or setup
/// ends with an error.
fn convert_result(
    result: CheckSessionResult<CheckReport>,
    context: &TaskContext<'_>,
) -> Result<CheckOutcome> {
    let task = context.logger.key;
    match result {
        Ok(report) => Ok(CheckOutcome::Passed(report)),
        Err(CheckAbort::Rejected(rejection)) => {
            tracing::debug!(%task, "check failed");
            Ok(CheckOutcome::Failed(rejection))
        }
        Err(CheckAbort::Cancelled) => Ok(CheckOutcome::Cancelled),
        Err(CheckAbort::Error(error)) if context.cancel_token.is_cancelled() => {
            tracing::debug!(%task, %error, "ignoring the error of a cancelled check");
            Ok(CheckOutcome::Cancelled)
        }
        Err(CheckAbort::Error(error)) => Err(error),
    }
}
