//! The shim for `go`, which records `go test` through its option `-json`.

mod command_line;
mod events;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;

use self::command_line::{CommandLine, build_run_pattern};
use self::events::{EventParser, LogFormat};
use super::invocation::{Invocation, Runner};
use super::process::{CapturedStreams, has_combined_output, run_filtered};

const RUNNER: Runner = Runner { name: "go test", failure_exit_code: 1 };

/// Runs and records the tests. Returns `None`, and starts nothing, for any other command line.
pub async fn run_tests(mut invocation: Invocation<'_>) -> Result<Option<ExitCode>> {
    let default_flags = std::env::var("GOFLAGS").unwrap_or_default();
    let Some(mut command_line) = CommandLine::parse(&invocation.arguments, &default_flags) else {
        return Ok(None);
    };
    invocation.disable_nested_recording();
    let log_format = command_line.get_log_format();
    if !command_line.is_recordable() || (log_format != LogFormat::Json && !has_combined_output()) {
        return Ok(None);
    }
    if let Some(selection) = invocation.get_selection() {
        let Some(pattern) = build_run_pattern(selection) else {
            return Ok(Some(ExitCode::SUCCESS));
        };
        command_line.select_tests(&pattern);
    }
    let Some(recording) = invocation.start_record(RUNNER) else { return Ok(None) };

    let mut parser = EventParser::new(log_format);
    let command = invocation.command.args(command_line.into_arguments());
    let status = run_filtered(command, CapturedStreams::Stdout, &mut parser).await?;
    let report = parser.finish(&invocation.working_directory, &invocation.settings.project_root);
    recording.finish(Some(report), status).map(Some)
}
