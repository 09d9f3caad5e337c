//! Qwen Code: `qwen -o stream-json`.

mod settings;

use std::path::Path;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::text::quote_for_shell;

use self::settings::set_default_settings;
use super::gemini::{add_linked_directories, format_escaped_message, has_comma};
use super::option_probes::build_option_probes;
use crate::arguments::{Arity, OptionSpec, get_option_values};
use crate::edit_hook::{self, set_hook_variables};
use crate::error_classifier::{ErrorClassifier, build_failure_events, parse_leading_status};
use crate::event::AgentEvent;
use crate::harness::{
    AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting, format_command_in_directory,
};
use crate::json::{self, get_str, get_u64, iter_array};
use crate::options::Permissions;
use crate::probe::Probe;
use crate::request::LaunchRequest;
use crate::response::REFUSAL_RESPONSE;
use crate::usage_tracker::{UsageTracker, split_cached_input};

const INSTALL_HINT: &str = "install it with `npm install -g @qwen-code/qwen-code`";
const ERROR_CLASSIFIER: ErrorClassifier = ErrorClassifier {
    label: "Qwen Code",
    login_hint: "run `qwen` and enter /auth, or correct its API key",
};
/// These tools move the work out of the slot, or keep the process alive for a later turn.
const EXCLUDED_TOOLS_ARGUMENT: &str =
    "--exclude-tools=enter_worktree,exit_worktree,cron_create,loop_wakeup";
/// An exclusion takes precedence over the user's allow rules.
const READ_ONLY_ARGUMENTS: [&str; 3] = [
    "--approval-mode=default",
    "--core-tools=read_file,grep_search,glob,list_directory",
    "--exclude-tools=write_file,edit,notebook_edit,run_shell_command,monitor,agent,skill,manage_memory,mcp__*",
];
/// If the user passes one of these options, tickoff selects no mode.
const MODE_OPTIONS: [&str; 4] = ["--approval-mode", "--approvalMode", "-y", "--yolo"];
/// The user's options that would override read-only mode.
const PERMISSION_OPTIONS: [OptionSpec; 8] = [
    ("--approval-mode", Arity::One),
    ("--approvalMode", Arity::One),
    ("-y", Arity::Zero),
    ("--yolo", Arity::Zero),
    ("--allowed-tools", Arity::Variadic),
    ("--allowedTools", Arity::Variadic),
    ("--core-tools", Arity::Variadic),
    ("--coreTools", Arity::Variadic),
];
/// The user's options that add directories to the workspace.
const DIRECTORY_OPTIONS: [OptionSpec; 3] = [
    ("--include-directories", Arity::Variadic),
    ("--includeDirectories", Arity::Variadic),
    ("--add-dir", Arity::Variadic),
];
/// The text of a tool result if the call needs a confirmation, matches a deny rule, or fails the hook.
const DENIAL_MARKERS: [&str; 3] =
    ["\" was not run: ", "\" invocation was denied by ", edit_hook::DENIAL_PREFIX];

pub struct Qwen;

impl Harness for Qwen {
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
        let mut command = Command::new("qwen");
        command.arg(EXCLUDED_TOOLS_ARGUMENT);
        let mut has_edit_hook = false;
        match options.permissions {
            _ if options.is_read_only => _ = command.args(READ_ONLY_ARGUMENTS),
            _ if options.has_any_option(&MODE_OPTIONS) => {}
            // Its own `auto` mode denies edits and commands if the prompt is plain text.
            Permissions::Auto => {
                command.args(["--approval-mode=auto-edit", "--allowed-tools=run_shell_command"]);
                command.args(format_checkout_exclusion(request));
                // A rule that allows only edits of the slot would deny every command that writes a file.
                let values = get_option_values(&options.arguments, &DIRECTORY_OPTIONS);
                let directories = Vec::from_iter(values.iter().flat_map(|value| value.split(',')));
                has_edit_hook = set_hook_variables(&mut command, request, &directories);
            }
            Permissions::Bypass => _ = command.arg("--approval-mode=yolo"),
            Permissions::Harness => {}
        }
        add_linked_directories(&mut command, options);
        command.args(["-o", "stream-json"]);
        if session.has_started {
            command.args(["--resume", &session.id]);
        }
        command
            .args(options.iter_model_arguments("-m"))
            .args(options.select_arguments(&PERMISSION_OPTIONS));
        let mut files = Vec::new();
        set_default_settings(&mut command, request, has_edit_hook, &mut files);
        let input = AgentInput::Text(format_escaped_message(request));
        let parser = QwenParser { previous_usage: session.usage, ..QwenParser::default() };
        LaunchSpec::new(command, input, parser).with_files(files)
    }

    fn format_reopen_command(&self, session_id: &str, directory: &Path) -> Option<String> {
        let command = format!("qwen --approval-mode plan --resume {}", quote_for_shell(session_id));
        Some(format_command_in_directory(directory, &command))
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        ERROR_CLASSIFIER.classify(None, error_output, Timestamp::now())
    }

    fn config_directory_variable(&self) -> Option<&'static str> {
        Some("QWEN_HOME")
    }

    fn sandbox_requirements(&self) -> SandboxRequirements {
        let config_directory = SandboxRequirements::resolve_directory("QWEN_HOME", ".qwen");
        let requirements = SandboxRequirements {
            state_directories: Vec::from_iter(config_directory),
            read_only_entries: "settings.json trustedFolders.json .env QWEN.md AGENTS.md agents/ bin/ commands/ \
                extensions/ hooks/ memories/ rules/ skills/",
            read_only_patterns: &["output-language.md"],
            ..SandboxRequirements::with_api_keys()
        };
        requirements.with_variables(&["QWEN_*"])
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let mut probes = vec![Probe::for_version("qwen", INSTALL_HINT)];
        probes.extend(build_option_probes(self, request, ERROR_CLASSIFIER, "No input provided"));
        probes
    }
}

/// Returns the argument that denies edits of the user's checkout, unless the agent needs a directory
/// in it. Unlike the edit hook, it also applies to the commands whose paths Qwen Code recognizes.
fn format_checkout_exclusion(request: &LaunchRequest) -> Option<String> {
    let root = request.options.checkout_root.as_deref().filter(|root| !has_comma(root))?;
    let is_needed = request.directory.starts_with(root)
        || request.options.linked_directories.iter().any(|directory| directory.starts_with(root));
    (!is_needed).then(|| format!("--exclude-tools=Edit(/{}/**)", root.display()))
}

#[derive(Default)]
struct QwenParser {
    previous_usage: Usage,
    usage: UsageTracker,
    last_tool_name: String,
}

impl OutputParser for QwenParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        let is_from_subagent = event["parent_tool_use_id"].is_string();
        match get_str(&event["type"]) {
            "system" if event["subtype"] == "init" => {
                vec![AgentEvent::TurnStarted(get_str(&event["session_id"]).into())]
            }
            "assistant" => self.parse_assistant_message(&event["message"], is_from_subagent),
            "user" => iter_array(&event["message"]["content"])
                .filter(|block| block["type"] == "tool_result")
                .flat_map(|block| self.parse_tool_result(block))
                .collect(),
            // A subagent that fails also has a result, which the main agent's next message supersedes.
            "result" if !is_from_subagent => {
                // The result has the usage of the whole session.
                let total = parse_usage(&event["usage"]).subtract_baseline(self.previous_usage);
                let usage_event = self.usage.apply_total(total);
                [usage_event].into_iter().chain(parse_result(&event)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Parses "Retrying in 3600s (attempt 1/7): HTTP 429: …".
    fn parse_stderr_line(&mut self, line: &str) -> Option<AgentEvent> {
        let (delay, details) = line.strip_prefix("Retrying in ")?.split_once(' ')?;
        let mut event = ERROR_CLASSIFIER.classify_retry(parse_status(details, "HTTP "), line)?;
        if let AgentEvent::Retrying { failure: AgentError::UsageLimit { resets_at }, .. } =
            &mut event
            && let Ok(delay) = delay.parse::<SignedDuration>()
        {
            *resets_at = resets_at.or(Timestamp::now().checked_add(delay).ok());
        }
        Some(event)
    }

    fn model(&self) -> Option<&str> {
        self.usage.model()
    }
}

impl QwenParser {
    fn parse_assistant_message(
        &mut self,
        message: &Value,
        is_from_subagent: bool,
    ) -> Vec<AgentEvent> {
        let (model, usage) = (message["model"].as_str(), parse_usage(&message["usage"]));
        if is_from_subagent {
            return vec![self.usage.add_side_request(model, usage)];
        }
        let mut events = self.usage.add_request(model, usage);
        for block in iter_array(&message["content"]) {
            match get_str(&block["type"]) {
                "text" => events.push(AgentEvent::Text(get_str(&block["text"]).into())),
                "tool_use" => {
                    self.last_tool_name = get_str(&block["name"]).into();
                    events.push(AgentEvent::ToolStarted {
                        id: get_str(&block["id"]).into(),
                        name: self.last_tool_name.clone(),
                        detail: json::describe_tool_input(&block["input"]),
                    });
                }
                _ => {}
            }
        }
        events
    }

    fn parse_tool_result(&self, block: &Value) -> Vec<AgentEvent> {
        let end_event = AgentEvent::ToolEnded(Some(get_str(&block["tool_use_id"]).into()));
        let content = get_str(&block["content"]);
        let is_denied = block["is_error"] == true
            && DENIAL_MARKERS.iter().any(|marker| content.contains(marker));
        let denial = is_denied.then(|| AgentEvent::ToolDenied(self.last_tool_name.clone()));
        [end_event].into_iter().chain(denial).collect()
    }
}

fn parse_result(result: &Value) -> Vec<AgentEvent> {
    let denied_tools = iter_array(&result["permission_denials"])
        .map(|denial| AgentEvent::ToolDenied(get_str(&denial["tool_name"]).into()));
    let turn = if result["is_error"] == true {
        let message = get_str(&result["error"]["message"]);
        let status = parse_status(message, "API Error: ");
        build_failure_events(ERROR_CLASSIFIER.classify_or_crash(status, message), message)
    } else if result["terminal_reason"] == "model_refusal" {
        vec![AgentEvent::TurnEnded(Ok(REFUSAL_RESPONSE.into()))]
    } else {
        vec![AgentEvent::TurnEnded(Ok(get_str(&result["result"]).into()))]
    };
    denied_tools.chain(turn).collect()
}

/// Returns the HTTP status that follows `prefix` in `message`.
fn parse_status(message: &str, prefix: &str) -> Option<u64> {
    parse_leading_status(message.split_once(prefix)?.1)
}

fn parse_usage(usage: &Value) -> Usage {
    let fields =
        ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    split_cached_input(fields.map(|field| get_u64(&usage[field])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::AgentOptions;
    use crate::replay::{Replay, create_parser};
    use crate::request::SessionState;

    fn replay(name: &str) -> Replay {
        Replay::from_capture(create_parser(&Qwen, Default::default()), &format!("qwen/{name}"), 0)
    }

    #[test]
    fn a_finished_session_gives_its_tools_its_tokens_and_its_last_message() {
        let replayed = replay("success");
        assert_eq!(replayed.list_tool_calls()[2], "run_shell_command touch b");
        assert_eq!(replayed.get_token_counts(), [3200, 200, 0, 800]);
        assert_eq!(replayed.get_last_turn(), Ok("hi"));
    }

    #[test]
    fn the_checkout_is_excluded_unless_it_contains_a_linked_directory() {
        for (linked_directory, expected) in
            [("/specs", Some("--exclude-tools=Edit(//checkout/**)")), ("/checkout/data", None)]
        {
            let options = AgentOptions {
                checkout_root: Some("/checkout".into()),
                linked_directories: vec![linked_directory.into()],
                ..AgentOptions::default()
            };
            let session = SessionState::generate();
            let request = LaunchRequest::with_placeholders(&options, &session);
            assert_eq!(format_checkout_exclusion(&request).as_deref(), expected);
        }
    }

    #[test]
    fn a_rejected_key_is_a_fatal_error() {
        assert!(replay("auth-failure").has_fatal_error("cannot log in"));
    }

    #[test]
    fn a_retry_delay_is_the_reset_time_of_a_limit() {
        let line = "Retrying in 3600s (attempt 1/7): HTTP 429: no capacity";
        assert!(matches!(
            QwenParser::default().parse_stderr_line(line),
            Some(AgentEvent::Retrying {
                failure: AgentError::UsageLimit { resets_at: Some(_) },
                ..
            })
        ));
    }
}
