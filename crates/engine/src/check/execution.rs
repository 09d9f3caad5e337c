//! Runs one check command once, and records its per-test results.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use tickoff_core::testing::{Baseline, CheckExit, CheckRun, TestFailures, TestReport};
use tickoff_runners::{LastStep, Recorder};
use tickoff_sys::fs;
use tickoff_sys::process::{CommandResult, ProcessExit, SpawnContext, read_output};
use tickoff_util::secrets::redact;

use super::job::{RunPurpose, RunSpec};
use crate::journal::Stage;
use crate::slots::TaskContext;

/// Runs `spec` in the project root of `spawn_context`. Returns `None` if it is interrupted.
///
/// `record_directory` holds the raw results during the run. It becomes part of `PATH`, which is an
/// input of build caches, so it should be the same for every run in one project root.
pub async fn execute_check(
    spec: &RunSpec,
    mut spawn_context: SpawnContext,
    record_directory: &Path,
    context: &TaskContext<'_>,
) -> Result<Option<CheckRun>> {
    if spec.purpose == RunPurpose::Check {
        context.logger.record_stage(Stage::Checking);
    }
    // An error is not ignored: without a report, every test of the parent would count as vanished.
    let recorder = Recorder::prepare(record_directory, &spawn_context.directory, &spec.recording)?;
    recorder.extend_environment(&mut spawn_context)?;

    let log_name = spec.purpose.get_log_name();
    let timeout = spec.timeout.unwrap_or(Duration::MAX).min(context.timeout);
    let context = &TaskContext { timeout, env: context.env.clone(), ..*context };
    let last_step = find_last_step(spec);
    let mut check = spec.check.clone();
    if let Some(last_step) = &last_step {
        check.command = last_step.format_marked_command();
    }
    let start = Instant::now();
    let result = context.execute_shell_command(log_name, &check, spawn_context).await?;
    let duration = start.elapsed();
    let run = match result {
        CommandResult::Passed => Some(CheckRun::default()),
        CommandResult::Failed(ProcessExit::Code(code), output) => {
            Some(CheckRun { exit: CheckExit::Code(code), output, ..CheckRun::default() })
        }
        CommandResult::Failed(_, output) => {
            Some(CheckRun { exit: CheckExit::TimedOut, output, ..CheckRun::default() })
        }
        CommandResult::Interrupted => None,
    };
    let log = context.get_command_log(log_name);
    let mut run = run.map(|run| attach_results(CheckRun { duration, ..run }, &recorder, &log));
    if let Some(last_step) = last_step
        && let Some(CheckRun { tests: Some(tests), .. }) = &mut run
    {
        last_step.verify_completion(record_directory, tests);
    }
    // The raw results are not redacted.
    fs::remove_path(record_directory)?;
    if let Some(run) = &mut run {
        attach_failure_output(run, &log);
        append_to_transcript(run, log_name, context);
    }
    Ok(run)
}

/// Returns the last step of the command, if `spec` is a whole run in which failures are tolerated.
fn find_last_step(spec: &RunSpec) -> Option<LastStep<'_>> {
    let may_tolerate_failures = matches!(spec.purpose, RunPurpose::Check | RunPurpose::Recheck)
        && spec.recording.continues_after_failures
        && !spec.recording.disables_instrumentation;
    LastStep::find(&spec.check.command).filter(|_| may_tolerate_failures)
}

fn attach_results(mut run: CheckRun, recorder: &Recorder, log: &Path) -> CheckRun {
    run.tests = recorder.collect(run.exit == CheckExit::SUCCESS, log).unwrap_or_else(|error| {
        if run.exit != CheckExit::TimedOut {
            run.exit = CheckExit::UnreadableReport;
        }
        Some(TestReport { errors: vec![error.to_string()], ..TestReport::default() })
    });
    if let Some(tests) = &mut run.tests {
        let messages = tests.cases.iter_mut().map(|case| &mut case.message);
        for text in messages.chain(&mut tests.errors).filter(|text| !text.is_empty()) {
            *text = redact(text).into_owned();
        }
    }
    run
}

/// Adds the output and a status to a `run` that is not clean although its exit code is 0.
fn attach_failure_output(run: &mut CheckRun, log: &Path) {
    if run.is_clean() || run.tests.is_none() || !run.output.status.is_empty() {
        return;
    }
    // A command without output leaves no log.
    run.output = read_output(log, String::new()).unwrap_or_default();
    run.output.status = match run.exit {
        CheckExit::UnreadableReport => "unreadable test results",
        _ if run.has_failures() => "failing tests",
        _ => "incomplete test results",
    }
    .into();
}

/// Appends the status of `run`, and not the exit code of its command, which is 0 after failing tests
/// if the runner was told to continue.
fn append_to_transcript(run: &CheckRun, log_name: &str, context: &TaskContext<'_>) {
    if run.output.status.is_empty() {
        return context.append_result(log_name, &CommandResult::Passed);
    }
    context.append_output(log_name, &run.output);
    let failures = TestFailures::new(run, run.list_failures(), &Baseline::default());
    if run.tests.is_some() && !failures.is_empty() {
        context.logger.append_transcript("tests", &failures.format_summary());
    }
}
