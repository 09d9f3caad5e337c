//! Checks the project without any task's unfinished work: before the first landing, so that an
//! existing failure causes no repairs, and at the end of a run with `--check-at end`.

use std::cell::Cell;

use anyhow::{Result, bail};
use tickoff_core::outcome::Rejection;
use tickoff_core::plan::Plan;
use tickoff_core::testing::{TestId, format_test_names};
use tickoff_sys::process::CancelToken;
use tickoff_util::command_output::CommandOutput;
use tickoff_util::diagnostic::{Diagnostic, error_with_hint};
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::{format_count, truncate_line};
use tokio::sync::{Mutex, MutexGuard, OnceCell, watch};

use super::config::CheckAt;
use super::context::RunContext;
use crate::check::{CheckOutcome, CheckReport};
use crate::journal::Event;
use crate::slots::{MissingFiles, TaskContext};
use crate::workspace::Workspace;

const MAX_NAMED_FAILURE_COUNT: usize = 5;

/// The state of the base check, and of the final check of `--check-at end`. The per-test baselines
/// are in `check::baseline_store`.
#[derive(Default)]
pub struct BaselineCheck {
    /// Initialized when the initial check has ended or has been skipped.
    initial_check: OnceCell<()>,
    /// Publishes the state of `initial_check` to the merge queue.
    has_initial_check_ended: watch::Sender<bool>,
    /// Whether a task needs the initial check. Only a run for requested tasks waits for that.
    is_requested: watch::Sender<bool>,
    /// Held by the one approved task that may enter the merge queue before the initial check.
    bypass_lock: Mutex<()>,
    has_first_commit: Cell<bool>,
    /// Whether the project's checks have passed on the last landing of this run, if it has any.
    is_last_landing_checked: Cell<Option<bool>>,
}

impl BaselineCheck {
    /// Runs the initial check, or waits for the caller that runs it. Aborts `run` if it fails.
    pub(super) async fn wait_for_initial_check(
        &self,
        run: &RunContext,
        workspace: &Workspace,
        cancel_token: &CancelToken,
    ) {
        self.initial_check.get_or_init(|| run_initial_check(run, workspace, cancel_token)).await;
        self.has_initial_check_ended.send_replace(true);
    }

    /// Returns a receiver whose value is whether the initial check has ended.
    pub(super) fn subscribe(&self) -> watch::Receiver<bool> {
        self.has_initial_check_ended.subscribe()
    }

    pub(super) fn request_check(&self) {
        self.is_requested.send_replace(true);
    }

    pub(super) async fn wait_for_request(&self) {
        _ = self.is_requested.subscribe().wait_for(|&is_requested| is_requested).await;
    }

    pub(super) fn try_bypass(&self) -> Option<MutexGuard<'_, ()>> {
        self.bypass_lock.try_lock().ok()
    }

    /// Returns true for the first caller only. Its commit may enter the merge queue during the
    /// initial check. Further commits would have to resume in the order of the queue.
    pub(super) fn claim_first_commit(&self) -> bool {
        !self.has_first_commit.replace(true)
    }

    pub(super) fn record_landing(&self, has_passed_project_checks: bool) {
        self.is_last_landing_checked.set(Some(has_passed_project_checks));
    }

    /// With `--check-at end`, checks a finished `plan` unless the last landing was checked. That is
    /// needed if a person or another runner ticked the last task. Warns if this run has landed
    /// unchecked work and `plan` is not finished.
    pub(super) async fn run_final_check(
        &self,
        run: &RunContext,
        workspace: &Workspace,
        plan: &Plan,
    ) -> Result<()> {
        if run.config.check_at == CheckAt::Each
            || get_current_checks(run, workspace).is_empty()
            || self.is_last_landing_checked.get() == Some(true)
        {
            return Ok(());
        }
        if plan.iter_open_tasks().any(|task| !task.is_manual) {
            if self.is_last_landing_checked.get() == Some(false) {
                run.journal.warn("the landed work is not checked yet, because --check-at end runs the check with the last task");
            }
            return Ok(());
        }
        let check = async |context: &TaskContext| {
            if let Err(CheckFailure { command, status, details }) =
                check_branch(run, workspace, context).await?
            {
                let message =
                    format!("no task is left, but `{command}` fails ({status})\n{details}");
                return Err(error_with_hint(message, "add a task that makes it pass"));
            }
            Ok(((), Some("the check passes".to_owned())))
        };
        run.run_background_job("check", "checking the finished plan", &run.cancel_token, check)
            .await
    }
}

/// Returns the checks that were detected in the last landed work, or else the configured ones,
/// without the gates that were dropped.
pub(super) fn get_current_checks(run: &RunContext, workspace: &Workspace) -> Vec<ShellCommand> {
    let mut checks = workspace.get_detected_checks().unwrap_or_else(|| run.config.checks.clone());
    checks.retain(|check| !workspace.check_runner().is_dropped(check));
    checks
}

async fn run_initial_check(run: &RunContext, workspace: &Workspace, cancel_token: &CancelToken) {
    let config = &run.config;
    let is_required =
        !config.checks.is_empty() && config.has_base_check() && workspace.has_baseline();
    tracing::debug!(is_required, "initial check");
    if !is_required {
        return run_initial_gates(run, workspace, cancel_token).await;
    }
    let check = async |context: &TaskContext| {
        let message = match check_branch(run, workspace, context).await? {
            Ok(report) => report_base_results(run, workspace, &report).await?,
            Err(failure) => {
                return Err(failure.describe_on_base(&workspace.find_missing_files().await?));
            }
        };
        Ok(((), Some(message)))
    };
    if let Err(error) =
        run.run_background_job("base", "checking the base", cancel_token, check).await
        && !cancel_token.is_cancelled()
    {
        run.abort(format!("{error:#}"));
    }
}

/// Runs only the gates on the base, if no landing's parent can show later whether they passed there.
async fn run_initial_gates(run: &RunContext, workspace: &Workspace, cancel_token: &CancelToken) {
    let mut gates = run.config.checks.clone();
    gates.retain(|check| check.is_optional);
    let has_checked_parents = run.config.check_at == CheckAt::Each && !workspace.is_in_place();
    if gates.is_empty() || has_checked_parents || !workspace.has_baseline() {
        return;
    }
    // A gate that fails is dropped, and a failed setup is ignored, as a task may fix it.
    let check = async |context: &TaskContext| {
        workspace.check_baseline(&gates, context).await.map(|_| ((), None))
    };
    if let Err(error) =
        run.run_background_job("base", "running the gates", cancel_token, check).await
        && !cancel_token.is_cancelled()
    {
        run.abort(format!("{error:#}"));
    }
}

/// Runs the current checks on the baseline of `workspace`.
async fn check_branch(
    run: &RunContext,
    workspace: &Workspace,
    context: &TaskContext<'_>,
) -> Result<Result<CheckReport, CheckFailure>> {
    let outcome = workspace.check_baseline(&get_current_checks(run, workspace), context).await?;
    CheckFailure::from_outcome(outcome)
}

/// Names the failing and flaky tests in `report`, and returns the result line of the base check.
async fn report_base_results(
    run: &RunContext,
    workspace: &Workspace,
    report: &CheckReport,
) -> Result<String> {
    for warning in list_base_warnings(report) {
        run.journal.warn(warning);
    }
    let known_failures = report.merge_comparisons().known_failures;
    if known_failures.is_empty() {
        return Ok("the check passes before the first task".to_owned());
    }
    let tests = known_failures.iter().map(TestId::to_string).collect();
    run.journal.record(Event::KnownFailuresFound { tests });
    // A test that needs a file which slots lack would otherwise be tolerated without explanation.
    let hints = workspace.find_missing_files().await?.format_hints();
    if !hints.is_empty() {
        let diagnostic = Diagnostic::new("the known failures may pass in your checkout");
        run.journal.warn(diagnostic.with_hints(hints).to_string());
    }
    let count = format_count(known_failures.len(), "known failure");
    Ok(format!("the check passes before the first task, except for {count}"))
}

/// Returns what the user should know about a base that has passed with `report`, except for its
/// known failures.
pub fn list_base_warnings(report: &CheckReport) -> Vec<String> {
    let mut warnings = Vec::new();
    let flaky_tests = report.merge_comparisons().flaky;
    if !flaky_tests.is_empty() {
        warnings.push(format!("flaky on the base: {}", format_test_names(&flaky_tests)));
    }
    let mut reports = report.results.iter().filter_map(|result| result.tests.as_ref());
    if let Some(error) = reports.find_map(|tests| tests.errors.first()) {
        let error = truncate_line(error, 200);
        warnings.push(format!("the check passes, but its test results are incomplete: {error}"));
    }
    warnings
}

/// A check that fails without any task's unfinished work.
pub struct CheckFailure {
    command: String,
    status: String,
    /// The failing tests, and the end of the output.
    details: String,
}

impl CheckFailure {
    /// Returns an error if `outcome` is neither a pass nor the failure of a command.
    pub fn from_outcome(outcome: CheckOutcome) -> Result<Result<CheckReport, Self>> {
        match outcome {
            CheckOutcome::Passed(report) => Ok(Ok(report)),
            CheckOutcome::Failed(Rejection::Check { command, output, tests, .. }) => {
                let failures = if tests.is_empty() {
                    find_failure_lines(&output)
                } else {
                    tests.format_summary()
                };
                let details = failures + &output.format_tail();
                Ok(Err(Self { command, status: output.status, details }))
            }
            CheckOutcome::Failed(rejection) => bail!(rejection.format_headline()),
            CheckOutcome::Cancelled => bail!("the check was interrupted"),
        }
    }

    /// Returns the error with which a run stops, if its base lacks the files `missing` in a slot.
    pub fn describe_on_base(&self, missing: &MissingFiles) -> anyhow::Error {
        let Self { command, status, details } = self;
        let message =
            format!("the check `{command}` fails before any task has landed ({status})\n{details}");
        let mut hints = missing.format_hints();
        hints.push(if hints.is_empty() {
            "fix the check on the branch, or install its dependencies with --setup".into()
        } else {
            "otherwise fix the check on the branch, or set another with --check".into()
        });
        hints.push("if the plan is to make it pass, use --check-at end or --no-base-check".into());
        Diagnostic::new(message).with_hints(hints).into()
    }
}

/// Returns the lines that name failing tests before the end of `output`, for a check without
/// per-test results.
fn find_failure_lines(output: &CommandOutput) -> String {
    let last_lines = output.format_tail();
    output
        .excerpt
        .lines()
        .filter(|line| is_test_failure_line(line))
        .map(|line| format!("| {}\n", truncate_line(line, 200)))
        .filter(|line| !last_lines.contains(line))
        .take(MAX_NAMED_FAILURE_COUNT)
        .collect()
}

/// Returns whether `line` is how a common test runner reports a failing test.
fn is_test_failure_line(line: &str) -> bool {
    const PREFIXES: [&str; 9] =
        ["FAIL", "ERROR:", "ERROR ", "[ERROR]", "--- FAIL", "not ok", "✕", "✖", "●"];
    let line = line.trim();
    line.ends_with("FAILED") || PREFIXES.iter().any(|prefix| line.starts_with(prefix))
}
