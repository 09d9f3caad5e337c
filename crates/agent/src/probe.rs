//! Commands that examine a harness without using tokens.

use std::io::{Seek, Write};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tempfile::TempDir;
use tickoff_sys::process::{CancelToken, ProcessExit, ProcessTree, SpawnContext, StdioStreams};
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};
use tickoff_util::text::truncate_line;

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// A diagnostic command that uses no tokens.
pub struct Probe {
    pub name: &'static str,
    pub(crate) command: Command,
    /// The text to write to the command's standard input.
    pub(crate) input: String,
    pub(crate) parse_output: Box<ProbeParser>,
    /// Holds the generated files that the command names.
    pub(crate) _temp_directory: Option<TempDir>,
}

/// Takes a probe's output and whether it succeeded. Returns a status line, or an error with a hint.
type ProbeParser = dyn Fn(&str, bool) -> Result<String, String>;

impl Probe {
    /// Returns a probe without input.
    pub(crate) fn new(
        name: &'static str,
        command: Command,
        parse_output: Box<ProbeParser>,
    ) -> Self {
        Self { name, command, input: String::new(), parse_output, _temp_directory: None }
    }

    /// Returns the probe that runs `program --version`.
    pub(crate) fn for_version(program: &'static str, install_hint: &'static str) -> Self {
        let mut command = Command::new(program);
        command.arg("--version");
        let parse_output = move |output: &str, has_succeeded: bool| {
            if !has_succeeded {
                let message = format!("`{program}` does not start: {}", truncate_line(output, 300));
                return Err(format_with_hint(message, install_hint));
            }
            // Notices can precede or follow the version.
            let has_version = |line: &&str| {
                let is_decimal = |bytes: &[u8]| bytes[0].is_ascii_digit() && bytes[1] == b'.';
                line.as_bytes().windows(2).any(is_decimal)
            };
            let version = output.lines().rfind(has_version).unwrap_or(output);
            let version = version.strip_prefix(&format!("{program} ")).unwrap_or(version);
            Ok(format!("{program} {}", truncate_line(version, 300)))
        };
        Self::new("harness", command, Box::new(parse_output))
    }

    /// Runs the command, and returns its parsed output.
    pub async fn run(
        &self,
        spawn_context: &SpawnContext,
        cancel_token: &CancelToken,
    ) -> Result<String> {
        let mut input_file = tempfile::tempfile()?;
        input_file.write_all(self.input.as_bytes())?;
        input_file.rewind()?;
        let output_file = tempfile::NamedTempFile::new()?;
        let streams = StdioStreams {
            stdin: input_file.into(),
            stdout: output_file.as_file().try_clone()?.into(),
            stderr: output_file.as_file().try_clone()?.into(),
        };
        let mut process_tree = ProcessTree::spawn(&self.command, spawn_context, streams)?;
        let exit = process_tree.wait(PROBE_TIMEOUT, cancel_token, std::future::pending()).await?;
        let output = fs_err::read(output_file.path())?;
        match (self.parse_output)(&String::from_utf8_lossy(&output), exit == ProcessExit::Code(0)) {
            Err(_) if exit == ProcessExit::TimedOut => Err(error_with_hint(
                format!("the harness did not respond within {}s", PROBE_TIMEOUT.as_secs()),
                "run it manually to see whether it is waiting for input",
            )),
            result => result.map_err(|message| anyhow!(message)),
        }
    }
}
