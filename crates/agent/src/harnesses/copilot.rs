//! GitHub Copilot CLI: `copilot --output-format json`.

use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use serde_json::Value;
use tickoff_core::outcome::AgentError;
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::text::quote_for_shell;

use super::option_probes::build_option_probes;
use crate::arguments::{Arity, OptionSpec};
use crate::error_classifier::{ErrorClassifier, build_failure_events};
use crate::event::AgentEvent;
use crate::harness::{
    AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting, format_command_in_directory,
};
use crate::json::{self, get_str, get_u64};
use crate::options::Permissions;
use crate::probe::Probe;
use crate::request::LaunchRequest;
use crate::usage_tracker::{UsageTracker, split_cached_input};

const INSTALL_HINT: &str = "install it with `npm install -g @github/copilot`";
const ERROR_CLASSIFIER: ErrorClassifier =
    ErrorClassifier { label: "Copilot CLI", login_hint: "run `copilot login`" };
/// A deny rule takes precedence over every allow rule. Some models get `rg` instead of `grep`.
const READ_ONLY_ARGUMENTS: [&str; 4] = [
    "--available-tools=view,grep,rg,glob",
    "--deny-tool=write",
    "--deny-tool=shell",
    "--disable-builtin-mcps",
];
/// If the user passes one of these options, tickoff selects no mode.
const MODE_OPTIONS: [&str; 4] = ["--allow-all", "--yolo", "--allow-all-tools", "--allow-tool"];
/// The user's options that would override read-only mode.
const PERMISSION_OPTIONS: [OptionSpec; 6] = [
    ("--allow-all", Arity::Zero),
    ("--yolo", Arity::Zero),
    ("--allow-all-tools", Arity::Zero),
    ("--allow-tool", Arity::Variadic),
    ("--available-tools", Arity::Variadic),
    ("--agent", Arity::One),
];
/// Copilot CLI exits silently if it cannot add this key to its `config.json`.
const INITIAL_CONFIG: &str = r#"{"firstLaunchAt": "1970-01-01T00:00:00.000Z"}"#;

pub struct Copilot;

impl Harness for Copilot {
    fn label(&self) -> &str {
        ERROR_CLASSIFIER.label
    }

    fn install_hint(&self) -> &str {
        INSTALL_HINT
    }

    fn usage_reporting(&self) -> UsageReporting {
        UsageReporting::Tokens
    }

    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec {
        let LaunchRequest { options, session, .. } = request;
        let mut command = Command::new("copilot");
        command.args(match options.permissions {
            _ if options.is_read_only => &READ_ONLY_ARGUMENTS[..],
            _ if options.has_any_option(&MODE_OPTIONS) => &[],
            Permissions::Auto => &["--allow-all-tools"],
            Permissions::Bypass => &["--allow-all"],
            Permissions::Harness => &[],
        });
        command.args(["--output-format", "json", "--no-ask-user"]);
        command.args([if session.has_started { "--resume" } else { "--session-id" }, &session.id]);
        for directory in &options.linked_directories {
            command.arg("--add-dir").arg(directory);
        }
        command
            .args(options.iter_model_arguments("--model"))
            .args(options.select_arguments(&PERMISSION_OPTIONS));
        let parser = CopilotParser { session_id: session.id.clone(), ..CopilotParser::default() };
        LaunchSpec::new(command, AgentInput::Text(request.format_message()), parser)
            .with_session_file(|session_id| {
                Some(
                    get_config_directory()?
                        .join(format!("session-state/{session_id}/events.jsonl")),
                )
            })
    }

    fn format_reopen_command(&self, session_id: &str, directory: &Path) -> Option<String> {
        let session_id = quote_for_shell(session_id);
        let command = format!("copilot --deny-tool=write --deny-tool=shell --resume={session_id}");
        Some(format_command_in_directory(directory, &command))
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        ERROR_CLASSIFIER.classify(None, error_output, Timestamp::now())
    }

    fn api_key_variables(&self) -> &'static [&'static str] {
        &["COPILOT_PROVIDER_API_KEY"]
    }

    fn config_directory_variable(&self) -> Option<&'static str> {
        Some("COPILOT_HOME")
    }

    /// `GH_TOKEN` is not granted, because it usually allows far more than model requests.
    fn sandbox_requirements(&self) -> SandboxRequirements {
        let requirements = SandboxRequirements {
            state_directories: Vec::from_iter(get_config_directory()),
            initial_files: Vec::from_iter(
                get_config_directory()
                    .map(|directory| (directory.join("config.json"), INITIAL_CONFIG)),
            ),
            read_only_entries: "config.json settings.json mcp-config.json lsp-config.json permissions-config.json \
                copilot-instructions.md agents/ extensions/ hooks/ installed-plugins/ instructions/ pkg/ skills/",
            ..SandboxRequirements::default()
        };
        requirements.with_variables(&["COPILOT_*"])
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let mut probes = vec![Probe::for_version("copilot", INSTALL_HINT)];
        probes.extend(build_option_probes(self, request, ERROR_CLASSIFIER, "No prompt provided"));
        probes
    }
}

fn get_config_directory() -> Option<PathBuf> {
    SandboxRequirements::resolve_directory("COPILOT_HOME", ".copilot")
}

#[derive(Default)]
struct CopilotParser {
    /// The output has the id only in its last line.
    session_id: String,
    usage: UsageTracker,
    /// The main agent's latest message.
    message: String,
    last_tool_name: String,
    /// The events for the error since that message, if there was one.
    failure_events: Option<Vec<AgentEvent>>,
}

impl OutputParser for CopilotParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        let data = &event["data"];
        match get_str(&event["type"]) {
            "tool.execution_start" => {
                self.last_tool_name = get_str(&data["toolName"]).into();
                vec![AgentEvent::ToolStarted {
                    id: get_str(&data["toolCallId"]).into(),
                    name: self.last_tool_name.clone(),
                    detail: json::describe_tool_input(&data["arguments"]),
                }]
            }
            "tool.execution_complete" => {
                let end_event = AgentEvent::ToolEnded(Some(get_str(&data["toolCallId"]).into()));
                let is_denied = data["error"]["code"] == "denied";
                let denial = is_denied.then(|| AgentEvent::ToolDenied(self.last_tool_name.clone()));
                [end_event].into_iter().chain(denial).collect()
            }
            _ if is_from_subagent(&event) => Vec::new(),
            "user.message" => vec![AgentEvent::TurnStarted(self.session_id.clone())],
            "assistant.message" => {
                self.failure_events = None;
                self.message = get_str(&data["content"]).into();
                let has_text = !self.message.is_empty();
                Vec::from_iter(has_text.then(|| AgentEvent::Text(self.message.clone())))
            }
            "session.error" => {
                let message = get_str(&data["message"]);
                let error =
                    ERROR_CLASSIFIER.classify_or_crash(data["statusCode"].as_u64(), message);
                self.failure_events = Some(build_failure_events(error, message));
                Vec::new()
            }
            "result" => match self.failure_events.take() {
                Some(events) => events,
                None => vec![AgentEvent::TurnEnded(Ok(std::mem::take(&mut self.message)))],
            },
            _ => Vec::new(),
        }
    }

    fn parse_session_record(&mut self, record: &Value) -> Vec<AgentEvent> {
        if record["type"] != "session.usage_record" {
            return Vec::new();
        }
        let request = &record["data"]["usage"];
        let fields = ["inputTokens", "outputTokens", "cacheWriteTokens", "cacheReadTokens"];
        let usage = split_cached_input(fields.map(|field| get_u64(&request[field])));
        let model = request["model"].as_str();
        if is_from_subagent(record) || request["interactionType"] != "conversation-agent" {
            return vec![self.usage.add_side_request(model, usage)];
        }
        let window = request["maxPromptTokens"].as_u64().map(AgentEvent::ContextWindow);
        window.into_iter().chain(self.usage.add_request(model, usage)).collect()
    }

    fn model(&self) -> Option<&str> {
        self.usage.model()
    }
}

fn is_from_subagent(event: &Value) -> bool {
    event["agentId"].is_string() || event["data"]["parentToolCallId"].is_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Replay, create_parser};

    fn replay(name: &str) -> Replay {
        Replay::from_capture(
            create_parser(&Copilot, Default::default()),
            &format!("copilot/{name}"),
            0,
        )
    }

    #[test]
    fn a_finished_session_gives_its_tools_its_denials_and_its_last_message() {
        let replayed = replay("success");
        assert_eq!(replayed.list_tool_calls()[0], "create a.txt");
        assert!(replayed.0.contains(&AgentEvent::ToolDenied("create".into())));
        assert_eq!(replayed.get_last_turn(), Ok("hi"));
    }

    #[test]
    fn a_rejected_key_is_a_fatal_error() {
        assert!(replay("auth-failure").has_fatal_error("copilot login"));
    }
}
