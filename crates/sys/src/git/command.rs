//! Runs one git command and parses its output.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncWriteExt;
use tokio::process::Child;

use crate::fs::FileLock;
use crate::process::trace::format_arguments;

/// A git command that has not started. Each method that runs it fails on a nonzero exit code, with git's standard error.
#[must_use]
pub struct GitCommand {
    command: Command,
    /// The subcommand's name, for error messages.
    subcommand: OsString,
    /// The number of leading arguments that every command has. Traces omit them.
    common_argument_count: usize,
    input: Option<Vec<u8>>,
}

impl GitCommand {
    /// Appends `arguments` to `command`. They start with the subcommand, after any `-c NAME=VALUE` pairs.
    pub(super) fn new<S: AsRef<OsStr>>(
        mut command: Command,
        arguments: impl IntoIterator<Item = S>,
    ) -> Self {
        let common_argument_count = command.get_args().len();
        command.args(arguments);
        let subcommand = command
            .get_args()
            .skip(common_argument_count)
            .step_by(2)
            .find(|argument| *argument != "-c")
            .unwrap_or_default()
            .to_owned();
        Self { command, subcommand, common_argument_count, input: None }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Keeps `lock` held until the command exits, even if tickoff exits first.
    pub fn with_lock(mut self, lock: &FileLock) -> Result<Self> {
        self.command.stdin(lock.duplicate_handle()?);
        Ok(self)
    }

    /// Lets the command also read the objects in the object directory `directory`.
    pub(super) fn with_alternate_objects(mut self, directory: &Path) -> Self {
        // Without quotes, a colon would separate two directories.
        let quoted = quote_path(directory);
        self.command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsStr::from_bytes(&quoted));
        self
    }

    /// Returns the command, for a caller that runs it under a supervisor.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// Sets the bytes to write to standard input.
    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    pub async fn run(self) -> Result<()> {
        self.read_bytes().await.map(drop)
    }

    /// Runs the command, and returns its standard output without trailing whitespace.
    pub async fn read_text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes().await?).trim_end().to_owned())
    }

    /// Runs a command that has the `-z` option, and returns the paths that it prints.
    pub async fn read_paths(self) -> Result<Vec<PathBuf>> {
        Ok(parse_paths(&self.read_bytes().await?).collect())
    }

    pub async fn read_bytes(self) -> Result<Vec<u8>> {
        self.run_with_exit_codes(&[]).await.map(|output| output.stdout)
    }

    /// Runs the command. Fails unless its exit code is 0 or in `allowed_codes`.
    pub async fn run_with_exit_codes(self, allowed_codes: &[i32]) -> Result<Output> {
        let subcommand = self.subcommand.display().to_string();
        let output = self.capture_output().await?;
        if !output.status.code().is_some_and(|code| code == 0 || allowed_codes.contains(&code)) {
            bail!("git {subcommand} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(output)
    }

    /// Starts the command with pipes for its output, and for its input if `takes_input`.
    pub(super) fn spawn(self, takes_input: bool) -> Result<Child> {
        let mut command = tokio::process::Command::from(self.command);
        if takes_input {
            command.stdin(Stdio::piped());
        }
        // A separate process group keeps Ctrl-C from interrupting a command that saves work.
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let child = command.spawn().context("cannot start git")?;
        tracing::debug!(
            pid = child.id(),
            arguments = ?format_arguments(command.as_std().get_args().skip(self.common_argument_count)),
            directory = ?command.as_std().get_current_dir(),
            "started git"
        );
        Ok(child)
    }

    async fn capture_output(mut self) -> Result<Output> {
        let input = self.input.take();
        let started_at = Instant::now();
        let mut child = self.spawn(input.is_some())?;
        let pid = child.id();
        let stdin_and_input = child.stdin.take().zip(input);
        let write_input = async {
            if let Some((mut stdin, input)) = stdin_and_input {
                // If git stops reading, its exit code and standard error report the cause.
                _ = stdin.write_all(&input).await;
            }
        };
        let ((), output) = tokio::join!(write_input, child.wait_with_output());
        let output = output?;
        tracing::debug!(pid, status = %output.status, duration = ?started_at.elapsed(), "git exited");
        Ok(output)
    }
}

/// Splits NUL-separated `output` into paths.
pub fn parse_paths(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    let fields = output.split(|&byte| byte == 0).filter(|field| !field.is_empty());
    fields.map(|field| OsStr::from_bytes(field).into())
}

/// Returns `paths` with a NUL after each, as input for a command that has the `-z` option.
pub fn join_paths<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths
        .into_iter()
        .flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0]))
        .collect()
}

/// Returns `path` in double quotes, as git reads it in a configuration file or a list of paths.
pub(super) fn quote_path(path: &Path) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in path.as_os_str().as_bytes() {
        if matches!(byte, b'"' | b'\\') {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}
