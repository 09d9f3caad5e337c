//! Runs the user's commands for a task (setup, hooks and checks), with logging and a timeout.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use tickoff_util::command_output::CommandOutput;

use crate::journal::TaskLogger;
use tickoff_sys::process::{
    CancelToken, CommandResult, SpawnContext, build_shell_command, read_output, run_logged,
};
use tickoff_util::shell_command::ShellCommand;

/// What every command of one task shares: its log, its cancellation and its timeout.
pub struct TaskContext<'a> {
    pub logger: &'a TaskLogger<'a>,
    pub cancel_token: &'a CancelToken,
    /// The timeout of each command.
    pub timeout: Duration,
    /// The environment variables that identify the task.
    pub env: Vec<(&'static str, Option<OsString>)>,
}

impl TaskContext<'_> {
    /// Runs `command`, writes its output to the task's log file `{name}.log`, and appends its result
    /// to the transcript.
    pub async fn run_command(
        &self,
        name: &str,
        command: &Command,
        spawn_context: SpawnContext,
    ) -> Result<CommandResult> {
        let result = self.execute_command(name, command, spawn_context).await?;
        self.append_result(name, &result);
        Ok(result)
    }

    async fn execute_command(
        &self,
        name: &str,
        command: &Command,
        mut spawn_context: SpawnContext,
    ) -> Result<CommandResult> {
        spawn_context.env.extend(self.env.iter().cloned());
        let log = self.get_command_log(name);
        run_logged(command, Stdio::null(), &spawn_context, &log, self.timeout, self.cancel_token)
            .await
    }

    pub fn get_command_log(&self, name: &str) -> PathBuf {
        self.logger.get_log_path(&format!("{name}.log"))
    }

    /// Appends the `result` of the command `name` to the transcript.
    pub fn append_result(&self, name: &str, result: &CommandResult) {
        match result {
            CommandResult::Passed => {
                // A command without output leaves no log.
                if let Ok(output) = read_output(&self.get_command_log(name), "exit code 0".into()) {
                    self.append_output(name, &output);
                }
            }
            CommandResult::Failed(_, output) => self.append_output(name, output),
            CommandResult::Interrupted => {}
        }
    }

    pub fn append_output(&self, name: &str, output: &CommandOutput) {
        self.logger.append_transcript(name, &format!("{}\n{}", output.status, output.excerpt));
    }

    /// Runs an `operation` that saves work, or is unsafe to interrupt. Only a second cancellation
    /// aborts it.
    pub async fn run_critical_section<T>(
        &self,
        operation: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.cancel_token
            .ignoring_first_request()
            .run_until_cancelled(operation)
            .await
            .unwrap_or_else(|| bail!("the operation was interrupted"))
    }

    /// Runs `shell_command` in its subdirectory of `root_context`, logged as `name`.
    pub async fn run_shell_command(
        &self,
        name: &str,
        shell_command: &ShellCommand,
        root_context: SpawnContext,
    ) -> Result<CommandResult> {
        let result = self.execute_shell_command(name, shell_command, root_context).await?;
        self.append_result(name, &result);
        Ok(result)
    }

    /// Like [`Self::run_shell_command`], but the caller appends the result to the transcript.
    pub async fn execute_shell_command(
        &self,
        name: &str,
        shell_command: &ShellCommand,
        root_context: SpawnContext,
    ) -> Result<CommandResult> {
        self.logger.append_transcript(name, &shell_command.command);
        self.execute_command(
            name,
            &build_shell_command(&shell_command.command),
            root_context.with_subdirectory(&shell_command.directory)?,
        )
        .await
    }
}
