//! Runs a command with its output in a log file.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};

use super::excerpt::build_excerpt;
use super::{CancelToken, LogFile, ProcessExit, ProcessTree, SpawnContext};
use tickoff_util::command_output::CommandOutput;
use tickoff_util::text::format_duration;

/// The result of [`run_logged`].
pub enum CommandResult {
    Passed,
    Failed(ProcessExit, CommandOutput),
    Interrupted,
}

impl CommandResult {
    /// Fails with `description` and `hint` unless the command passed.
    pub fn ensure_passed(self, description: &str, hint: &str) -> Result<()> {
        match self {
            Self::Passed => Ok(()),
            Self::Interrupted => bail!("{description} was interrupted"),
            Self::Failed(_, output) => Err(tickoff_util::diagnostic::error_with_hint(
                format!("{description} failed ({})\n{}", output.status, output.format_tail()),
                hint,
            )),
        }
    }
}

/// Runs `command` with its output in the file `log`, which is removed if the command passes silently.
pub async fn run_logged(
    command: &Command,
    stdin: Stdio,
    spawn_context: &SpawnContext,
    log: &Path,
    timeout: Duration,
    cancel_token: &CancelToken,
) -> Result<CommandResult> {
    let mut tree = ProcessTree::spawn_logged(command, spawn_context, stdin, LogFile::create(log)?)?;
    let exit = tree.wait(timeout, cancel_token, std::future::pending()).await?;
    let status = match exit {
        ProcessExit::Code(0) => {
            if fs_err::metadata(log)?.len() == 0 {
                fs_err::remove_file(log)?;
            }
            return Ok(CommandResult::Passed);
        }
        ProcessExit::Interrupted => return Ok(CommandResult::Interrupted),
        ProcessExit::Code(code) => format!("exit code {code}"),
        ProcessExit::TimedOut => format!("timed out after {}", format_duration(timeout)),
    };
    Ok(CommandResult::Failed(exit, read_output(log, status)?))
}

/// Reads the output in `log`, which is a [`LogFile`] and therefore fits in memory.
pub fn read_output(log: &Path, status: String) -> Result<CommandOutput> {
    let excerpt = build_excerpt(&fs_err::read(log)?);
    Ok(CommandOutput { status, excerpt, log: log.display().to_string() })
}
