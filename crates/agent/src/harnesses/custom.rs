//! A harness that `tickoff.toml` or a preset defines: a plain command, or one that implements ACP.

use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::quote_for_shell;

use super::acp::{AcpClient, build_handshake_probe};
use super::opencode;
use super::plain_text::PlainTextParser;
use crate::harness::{
    AgentInput, Harness, LaunchSpec, UsageReporting, format_command_in_directory,
};
use crate::options::{AgentOptions, Permissions};
use crate::probe::Probe;
use crate::request::{GeneratedFiles, LaunchRequest};

/// A `[harnesses.NAME]` table. The field names are its keys.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct CustomHarnessConfig {
    command: Argv,
    #[serde(default)]
    protocol: Protocol,
    /// The option that selects a model.
    model_flag: Option<String>,
    /// Arguments that are added under `-P bypass`.
    bypass_args: Option<Argv>,
    /// Exit code 0 means `OUTCOME: done` if the output has no outcome.
    #[serde(default)]
    done_on_exit: bool,
    /// The shell command that reopens a session, with `{session}` for its id.
    reopen: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    #[default]
    Plain,
    Acp,
}

/// A non-empty list of command-line arguments.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "RawArgv")]
struct Argv(Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a command line in quotes, or a list of arguments")]
enum RawArgv {
    Line(String),
    List(Vec<String>),
}

impl TryFrom<RawArgv> for Argv {
    type Error = &'static str;

    fn try_from(raw_argv: RawArgv) -> Result<Self, Self::Error> {
        let argv = match raw_argv {
            RawArgv::Line(line) => shlex::split(&line).ok_or("a quote is not closed")?,
            RawArgv::List(argv) => argv,
        };
        let is_placeholder = |argument: &str| matches!(argument, "{prompt}" | "{prompt-file}");
        if argv.iter().any(|argument| argument.contains("{prompt") && !is_placeholder(argument)) {
            // Inside `sh -c '…'`, the prompt would be run as a command.
            return Err("{prompt} and {prompt-file} must each be a whole argument");
        }
        if argv.is_empty() { Err("the command line is empty") } else { Ok(Self(argv)) }
    }
}

impl CustomHarnessConfig {
    /// Resolves a relative program path against `directory`, because agents start in other directories.
    pub fn resolve_program_path(mut self, directory: &Path) -> Self {
        let program = &mut self.command.0[0];
        if program.contains('/') {
            *program = directory.join(&program).to_string_lossy().into_owned();
        }
        self
    }

    fn has_prompt_argument(&self) -> bool {
        self.command.0.iter().any(|argument| argument.starts_with("{prompt"))
    }

    /// Returns the configured command, with `message` substituted for the prompt placeholders.
    fn build_command(
        &self,
        request: &LaunchRequest,
        message: &str,
        files: &mut GeneratedFiles,
    ) -> Command {
        let options = request.options;
        let program = &self.command.0[0];
        let mut command = Command::new(program);
        for argument in &self.command.0[1..] {
            match argument.as_str() {
                "{prompt}" => command.arg(request.format_prompt_argument(message, files)),
                "{prompt-file}" => command.arg(request.add_file("prompt.md", message, files)),
                argument => command.arg(argument),
            };
        }
        let bypass_arguments = self.bypass_args.as_ref().map_or(&[][..], |argv| &argv.0);
        if options.permissions == Permissions::Bypass && !options.is_read_only {
            command.args(bypass_arguments);
        }
        if let Some(flag) = &self.model_flag {
            command.args(options.iter_model_arguments(flag));
        }
        // A read-only agent gets none of the user's arguments if one of them bypasses permissions.
        // Dropping only that one could separate an option from its value.
        let has_bypass_argument =
            options.arguments.iter().any(|argument| bypass_arguments.contains(argument));
        if !(options.is_read_only && has_bypass_argument) {
            command.args(&options.arguments);
        }
        // Over ACP, opencode runs its tools without requesting permission.
        if options.is_read_only && Path::new(program).ends_with("opencode") {
            opencode::set_config_variables(&mut command, request, false, files);
        }
        command
    }
}

pub struct CustomHarness {
    name: String,
    config: CustomHarnessConfig,
    install_hint: &'static str,
}

impl CustomHarness {
    pub fn new(name: &str, config: CustomHarnessConfig) -> Self {
        let install_hint = "install it, or correct its `command` in tickoff.toml";
        Self { name: name.into(), config, install_hint }
    }

    /// Returns the harness for the ACP agent that `command` starts. Spaces separate its arguments.
    pub fn for_acp_preset(name: &str, command: &str, install_hint: &'static str) -> Self {
        let config = CustomHarnessConfig {
            command: Argv(command.split(' ').map(str::to_owned).collect()),
            protocol: Protocol::Acp,
            model_flag: None,
            bypass_args: None,
            done_on_exit: false,
            reopen: None,
        };
        Self { name: name.into(), config, install_hint }
    }
}

impl Harness for CustomHarness {
    fn label(&self) -> &str {
        &self.name
    }

    fn install_hint(&self) -> &str {
        self.install_hint
    }

    fn usage_reporting(&self) -> UsageReporting {
        if self.config.protocol == Protocol::Acp {
            UsageReporting::Cost
        } else {
            UsageReporting::None
        }
    }

    fn enforces_read_only(&self) -> bool {
        false
    }

    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec {
        let message = request.format_message();
        let mut files = GeneratedFiles::new();
        let command = self.config.build_command(request, &message, &mut files);
        let launch_spec = match self.config.protocol {
            Protocol::Acp => {
                // Without `model-flag`, the model is selected through the protocol.
                let model = match self.config.model_flag {
                    Some(_) => None,
                    None => request.options.model.clone(),
                };
                let (client, initialize_request) = AcpClient::open(&self.name, request, model);
                LaunchSpec::new(command, AgentInput::Bidirectional(initialize_request), client)
            }
            Protocol::Plain => {
                let parser = PlainTextParser::new(request, &message, self.config.done_on_exit);
                let input = if self.config.has_prompt_argument() { String::new() } else { message };
                LaunchSpec::new(command, AgentInput::Text(input), parser)
            }
        };
        launch_spec.with_files(files)
    }

    fn format_reopen_command(&self, session_id: &str, directory: &Path) -> Option<String> {
        let command =
            self.config.reopen.as_ref()?.replace("{session}", &quote_for_shell(session_id));
        Some(format_command_in_directory(directory, &command))
    }

    fn find_incompatibility(&self, options: &AgentOptions) -> Option<String> {
        let Self { name, config, .. } = self;
        let can_select_model = config.protocol == Protocol::Acp || config.model_flag.is_some();
        if options.model.is_some() && !can_select_model {
            return Some(format_with_hint(
                format!("{name} cannot be given a model"),
                format!(
                    "add `model-flag = \"--model\"`, or its equivalent, under [harnesses.{name}]"
                ),
            ));
        }
        options.reject_interactive_mode(name)
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let LaunchSpec { command, input, .. } = self.build_launch_spec(request);
        match input {
            AgentInput::Bidirectional(initialize_request) if !self.config.has_prompt_argument() => {
                vec![build_handshake_probe(&self.name, command, initialize_request)]
            }
            _ => Vec::new(),
        }
    }
}
