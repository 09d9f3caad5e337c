//! pi: `pi --mode json`. It has no permission modes, so an extension restricts its file tools.

use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::Timestamp;
use serde_json::Value;
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::text::quote_for_shell;

use super::option_probes::build_option_probes;
use crate::arguments::{Arity, OptionSpec};
use crate::edit_hook::{self, set_hook_variables};
use crate::error_classifier::{ErrorClassifier, build_failure_events, parse_leading_status};
use crate::event::AgentEvent;
use crate::harness::{
    AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting, format_command_in_directory,
};
use crate::json::{self, get_str, get_u64, get_usd, iter_array};
use crate::options::Permissions;
use crate::probe::Probe;
use crate::request::LaunchRequest;
use crate::slot_paths::SlotPaths;
use crate::usage_tracker::UsageTracker;

const INSTALL_HINT: &str = "install it with `npm install -g @earendil-works/pi-coding-agent`";
const ERROR_CLASSIFIER: ErrorClassifier =
    ErrorClassifier { label: "pi", login_hint: "run `pi auth login PROVIDER`" };
/// `--tools` does not remove the tools of MCP servers.
const READ_ONLY_ARGUMENTS: [&str; 3] = ["--tools", "read,grep,find,ls", "--no-mcp"];
/// The user's options that would override read-only mode.
const PERMISSION_OPTIONS: [OptionSpec; 2] = [("--tools", Arity::One), ("-t", Arity::One)];
const TRUST_OPTIONS: [&str; 4] = ["--approve", "-a", "--no-approve", "-na"];
const EXTENSION: &str = include_str!("pi/extension.js");
const CONFIG_DIRECTORY_VARIABLE: &str = "PI_CODING_AGENT_DIR";

pub struct Pi;

impl Harness for Pi {
    fn label(&self) -> &str {
        ERROR_CLASSIFIER.label
    }

    fn install_hint(&self) -> &str {
        INSTALL_HINT
    }

    fn usage_reporting(&self) -> UsageReporting {
        UsageReporting::Cost
    }

    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec {
        let LaunchRequest { options, session, .. } = request;
        let mut command = Command::new("pi");
        command.args(["--mode", "json"]);
        if session.has_started {
            command.args(["--session", &session.id]);
        } else {
            command.args(["--name", request.session_name]);
        }
        let mut files = Vec::new();
        if options.is_read_only {
            command.args(READ_ONLY_ARGUMENTS);
        } else if options.permissions == Permissions::Auto
            && set_hook_variables(&mut command, request, &[])
        {
            command.arg("--extension").arg(request.add_file("tickoff.js", EXTENSION, &mut files));
        }
        if !options.has_any_option(&TRUST_OPTIONS)
            && let Some(is_trusted) = read_checkout_trust(request)
        {
            command.arg(if is_trusted { "--approve" } else { "--no-approve" });
        }
        command
            .args(options.iter_model_arguments("--model"))
            .args(options.select_arguments(&PERMISSION_OPTIONS));
        LaunchSpec::new(command, AgentInput::Text(request.format_message()), PiParser::default())
            .with_files(files)
    }

    fn format_reopen_command(&self, session_id: &str, directory: &Path) -> Option<String> {
        let arguments = READ_ONLY_ARGUMENTS.join(" ");
        let command = format!("pi {arguments} --session {}", quote_for_shell(session_id));
        Some(format_command_in_directory(directory, &command))
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        ERROR_CLASSIFIER.classify(None, error_output, Timestamp::now())
    }

    fn config_directory_variable(&self) -> Option<&'static str> {
        Some(CONFIG_DIRECTORY_VARIABLE)
    }

    fn sandbox_requirements(&self) -> SandboxRequirements {
        let requirements = SandboxRequirements {
            state_directories: Vec::from_iter(get_config_directory()),
            read_only_entries: "settings.json trust.json mcp.json APPEND_SYSTEM.md bin/ extensions/ git/ npm/ prompts/ skills/",
            // An empty placeholder for one of these would be invalid, or would replace another file.
            read_only_patterns: &["models.json", "*.md"],
            ..SandboxRequirements::with_api_keys()
        };
        requirements.with_variables(&["PI_*"])
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let mut probes = vec![Probe::for_version("pi", INSTALL_HINT)];
        probes.extend(build_option_probes(self, request, ERROR_CLASSIFIER, r#""type":"session""#));
        probes
    }
}

fn get_config_directory() -> Option<PathBuf> {
    SandboxRequirements::resolve_directory(CONFIG_DIRECTORY_VARIABLE, ".pi/agent")
}

/// Returns the user's saved trust decision for the checkout, if the agent works in a slot. The
/// decision for the nearest ancestor directory applies.
fn read_checkout_trust(request: &LaunchRequest) -> Option<bool> {
    let paths = SlotPaths::find(request)?;
    let trust_file = std::fs::read(get_config_directory()?.join("trust.json")).ok()?;
    let decisions = json::parse_or_null(&trust_file);
    paths.checkout_directory.ancestors().find_map(|path| decisions[path.to_str()?].as_bool())
}

#[derive(Default)]
struct PiParser {
    /// The id until it is reported. pi saves a session only once it has a reply.
    unsaved_session_id: Option<String>,
    usage: UsageTracker,
    /// The events that end the turn if no further reply arrives.
    turn_end_events: Vec<AgentEvent>,
}

impl OutputParser for PiParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        match get_str(&event["type"]) {
            "session" => {
                self.unsaved_session_id = Some(get_str(&event["id"]).into());
                Vec::new()
            }
            "message_end" if event["message"]["role"] == "assistant" => {
                self.parse_reply(&event["message"])
            }
            "tool_execution_start" => vec![AgentEvent::ToolStarted {
                id: get_str(&event["toolCallId"]).into(),
                name: get_str(&event["toolName"]).into(),
                detail: json::describe_tool_input(&event["args"]),
            }],
            "tool_execution_end" => parse_tool_result(&event),
            "compaction_end" => {
                vec![self.usage.add_side_request(None, parse_usage(&event["result"]["usage"]))]
            }
            "auto_retry_start" => {
                let message = get_str(&event["errorMessage"]);
                Vec::from_iter(
                    ERROR_CLASSIFIER.classify_retry(parse_leading_status(message), message),
                )
            }
            "agent_settled" => std::mem::take(&mut self.turn_end_events),
            _ => Vec::new(),
        }
    }

    fn model(&self) -> Option<&str> {
        self.usage.model()
    }
}

impl PiParser {
    fn parse_reply(&mut self, reply: &Value) -> Vec<AgentEvent> {
        let blocks = iter_array(&reply["content"]).filter_map(|block| block["text"].as_str());
        let text = blocks.collect::<Vec<_>>().join("\n");
        // The exit code is 0 even after an error.
        self.turn_end_events = match get_str(&reply["stopReason"]) {
            "stop" | "toolUse" => vec![AgentEvent::TurnEnded(Ok(text.clone()))],
            reason => {
                let default_message =
                    format!("the agent ended its turn early (stopReason: {reason})");
                let message = reply["errorMessage"].as_str().unwrap_or(&default_message);
                let error =
                    ERROR_CLASSIFIER.classify_or_crash(parse_leading_status(message), message);
                build_failure_events(error, message)
            }
        };
        let mut events =
            Vec::from_iter(self.unsaved_session_id.take().map(AgentEvent::TurnStarted));
        events
            .extend(self.usage.add_request(reply["model"].as_str(), parse_usage(&reply["usage"])));
        events.extend((!text.is_empty()).then_some(AgentEvent::Text(text)));
        events
    }
}

fn parse_tool_result(event: &Value) -> Vec<AgentEvent> {
    let end_event = AgentEvent::ToolEnded(Some(get_str(&event["toolCallId"]).into()));
    let is_denied = event["isError"] == true
        && get_str(&event["result"]["content"][0]["text"]).starts_with(edit_hook::DENIAL_PREFIX);
    let denial = is_denied.then(|| AgentEvent::ToolDenied(get_str(&event["toolName"]).into()));
    [end_event].into_iter().chain(denial).collect()
}

fn parse_usage(usage: &Value) -> Usage {
    let [input, output, cache_write, cache_read] =
        ["input", "output", "cacheWrite", "cacheRead"].map(|field| get_u64(&usage[field]));
    // A model without configured prices has a cost of 0, whatever is billed.
    let cost_usd = get_usd(&usage["cost"]["total"]).filter(|&cost| cost > 0.0);
    Usage { input, output, cache_write, cache_read, cost_usd, is_partial: false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Replay, create_parser};

    fn replay(name: &str) -> Replay {
        Replay::from_capture(create_parser(&Pi, Default::default()), &format!("pi/{name}"), 0)
    }

    #[test]
    fn a_finished_session_sums_its_replies() {
        let replayed = replay("success");
        assert_eq!(replayed.list_tool_calls(), ["write a.txt", "bash touch b"]);
        assert_eq!(replayed.get_token_counts(), [2400, 150, 0, 600]);
        assert_eq!(replayed.get_last_turn(), Ok("hi"));
    }

    #[test]
    fn failures_are_classified_despite_exit_code_0() {
        assert!(replay("auth-failure").has_fatal_error("pi auth login"));
        assert_eq!(
            replay("rate-limit").get_last_turn(),
            Err(&AgentError::UsageLimit { resets_at: None })
        );
    }
}
