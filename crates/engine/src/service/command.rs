//! Runs a service's CLI. It has no supervisor, which would terminate the database server that `bd` starts.

use std::fs::File;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tickoff_sys::fs::FileLock;
use tickoff_util::secrets::redact_line;
use tickoff_util::text::format_duration;

use super::backoff::Outage;

const TIMEOUT: Duration = Duration::from_mins(2);
const MAX_ERROR_CHARACTERS: usize = 500;

/// Runs `command` to its end. It holds `lock` as its standard input.
pub async fn capture_output(command: Command, lock: Option<&FileLock>) -> Result<Output> {
    let stdin = lock.map(FileLock::duplicate_handle).transpose()?.map_or(Stdio::null(), Into::into);
    run_command(command, stdin, Stdio::piped()).await
}

/// Runs `command` to its end, and writes its standard output to `file`.
pub async fn capture_to_file(command: Command, file: &File) -> Result<Output> {
    run_command(command, Stdio::null(), file.try_clone()?.into()).await
}

async fn run_command(command: Command, stdin: Stdio, stdout: Stdio) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let mut command = tokio::process::Command::from(command);
    // A separate process group keeps Ctrl-C from interrupting a write.
    command.stdin(stdin).stdout(stdout).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    let started_at = Instant::now();
    let child = command.spawn().with_context(|| format!("cannot start `{program}`"))?;
    let Ok(output) = tokio::time::timeout(TIMEOUT, child.wait_with_output()).await else {
        let message = format!("`{program}` timed out after {}", format_duration(TIMEOUT));
        return Err(Outage { message, duration: Duration::ZERO }.into());
    };
    let output = output.with_context(|| format!("cannot read the output of `{program}`"))?;
    tracing::debug!(program, status = %output.status, duration = ?started_at.elapsed(), "service command exited");
    Ok(output)
}

/// Returns the standard error of `output` as one line without secrets.
pub fn format_error(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    match redact_line(&stderr, MAX_ERROR_CHARACTERS) {
        line if line.is_empty() => output.status.to_string(),
        line => line,
    }
}
