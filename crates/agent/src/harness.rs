//! The interface between tickoff and an agent CLI. The implementations are in `harnesses/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tickoff_core::outcome::AgentError;
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::text::quote_for_shell;

use crate::event::AgentEvent;
use crate::options::AgentOptions;
use crate::pipes::LineSource;
use crate::probe::Probe;
use crate::request::{GeneratedFiles, LaunchRequest};
use crate::session_file::SessionFile;

/// An adapter for one agent CLI. It describes how to run the CLI, and starts no process itself.
pub trait Harness {
    /// The display name, such as "Claude Code". It is part of the account id, so it must not change.
    fn label(&self) -> &str;

    /// The hint to show if the program is not installed.
    fn install_hint(&self) -> &str;

    /// The usage data that the harness reports, which determines the budget limits that can be enforced.
    fn usage_reporting(&self) -> UsageReporting;

    /// Returns a probe that must run before [`Self::build_launch_spec`], if the command line depends
    /// on a version of the CLI that is not known yet.
    fn build_version_detection(&self) -> Option<Probe> {
        None
    }

    /// Returns the command, the input and the output parser for one process.
    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec;

    /// Returns the shell command with which the user reopens a session that ran in the given directory.
    /// A command that returns to that directory must be read-only, because other tasks reuse the slot.
    fn format_reopen_command(&self, _session_id: &str, _directory: &Path) -> Option<String> {
        None
    }

    /// Returns an error message with a hint if the harness does not support `options`.
    fn find_incompatibility(&self, options: &AgentOptions) -> Option<String> {
        options.reject_interactive_mode(self.label())
    }

    /// Classifies the error output of a process that exited before its first tool call.
    fn classify_startup_error(&self, _error_output: &str) -> Option<AgentError> {
        None
    }

    /// The variables that make the harness bill an API key instead of using a login.
    fn api_key_variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Returns whether a personal subscription is an alternative to an API key.
    fn has_subscription(&self) -> bool {
        true
    }

    /// The variable that selects another configuration directory, and with it another login.
    fn config_directory_variable(&self) -> Option<&'static str> {
        None
    }

    /// Returns the API key that the harness's settings files configure, as `NAME in FILE`.
    fn find_configured_key(&self, _options: &AgentOptions) -> Option<String> {
        None
    }

    /// Returns whether `AgentOptions::is_read_only` is known to prevent edits.
    fn enforces_read_only(&self) -> bool {
        true
    }

    /// Returns whether a session still has the prompt and the steps of a turn that was terminated.
    fn keeps_interrupted_turn(&self) -> bool {
        true
    }

    /// Returns whether, with `options`, the harness implements `AgentOptions::is_primer` and
    /// `SessionState::parent`, and a fork in another directory gets its parent's context from the cache.
    fn can_fork(&self, _options: &AgentOptions) -> bool {
        false
    }

    /// Returns the paths and variables that the harness needs in a sandbox.
    fn sandbox_requirements(&self) -> SandboxRequirements {
        SandboxRequirements::with_api_keys()
    }

    /// Creates and returns the paths that the harness's hooks write to, so that a sandbox can allow them.
    fn create_hook_files(&self, _request: &LaunchRequest) -> anyhow::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Returns the commands that `tickoff doctor` runs.
    fn build_probes(&self, _request: &LaunchRequest) -> Vec<Probe> {
        Vec::new()
    }
}

/// The usage data that a harness reports. Each variant includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum UsageReporting {
    None,
    Tokens,
    Cost,
}

/// Everything that is needed to run one agent process.
pub struct LaunchSpec {
    pub command: Command,
    pub input: AgentInput,
    pub files: GeneratedFiles,
    pub parser: Box<dyn OutputParser>,
    pub session_file: Option<SessionFile>,
}

impl LaunchSpec {
    pub(crate) fn new(
        command: Command,
        input: AgentInput,
        parser: impl OutputParser + 'static,
    ) -> Self {
        Self { command, input, files: Vec::new(), parser: Box::new(parser), session_file: None }
    }

    pub(crate) fn with_files(self, files: GeneratedFiles) -> Self {
        Self { files, ..self }
    }

    /// Passes the records of the session's file to [`OutputParser::parse_session_record`]. `locate`
    /// returns the file's path for a session id.
    pub(crate) fn with_session_file(
        self,
        locate: impl Fn(&str) -> Option<PathBuf> + 'static,
    ) -> Self {
        Self { session_file: Some(SessionFile::new(locate)), ..self }
    }
}

/// How tickoff communicates with an agent process.
pub enum AgentInput {
    /// The text is written to standard input, which is then closed.
    Text(String),
    /// The text is written to standard input, followed by each [`AgentEvent::Reply`] until the turn ends.
    Bidirectional(String),
    /// The agent uses the user's terminal, so its output lines come from this source.
    Terminal(Box<dyn LineSource>),
}

/// Converts the output of one agent process to events. An unrecognized line produces no event.
pub trait OutputParser {
    /// Returns the event that describes the state before the first line of output.
    fn initial_event(&mut self) -> Option<AgentEvent> {
        None
    }

    /// Parses one line of standard output.
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent>;

    /// Parses one line of standard error.
    fn parse_stderr_line(&mut self, _line: &str) -> Option<AgentEvent> {
        None
    }

    /// Parses one record of `LaunchSpec::session_file`.
    fn parse_session_record(&mut self, _record: &Value) -> Vec<AgentEvent> {
        Vec::new()
    }

    /// The model of the latest request, if the harness reports it.
    fn model(&self) -> Option<&str> {
        None
    }

    /// Returns the input line that makes the agent end its turn, if its protocol has one.
    fn cancel_turn(&mut self) -> Option<String> {
        None
    }

    /// Returns whether a non-zero exit code only reports an error that the harness recovered from.
    fn is_benign_exit_code(&self, _exit_code: i32) -> bool {
        false
    }

    /// Returns the final event, given the exit code of the process.
    fn finish(&mut self, _exit_code: i32) -> Option<AgentEvent> {
        None
    }
}

/// Returns a shell command that runs `command` in `directory`, which it recreates if necessary.
/// Some harnesses look up a session by its working directory.
pub fn format_command_in_directory(directory: &Path, command: &str) -> String {
    let directory = quote_for_shell(&directory.to_string_lossy());
    format!("(d={directory}; mkdir -p \"$d\"; cd \"$d\" && {command})")
}

/// Returns whether the environment variable `name` has a non-empty value.
pub fn is_variable_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}
