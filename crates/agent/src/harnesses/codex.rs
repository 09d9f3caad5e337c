//! Codex: `codex exec --json`.

mod login;
mod trust;

use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_sys::fs;
use tickoff_sys::process::{CurrentPlatform, Platform};
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::quote_for_shell;

use super::option_probes::build_option_probes;
use crate::arguments::{Arity, OptionSpec};
use crate::error_classifier::{ErrorClassifier, build_failure_events};
use crate::event::AgentEvent;
use crate::harness::{AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting};
use crate::json::{self, get_str, get_u64, iter_array};
use crate::options::{AgentOptions, Permissions};
use crate::probe::Probe;
use crate::request::LaunchRequest;
use crate::slot_paths::SlotPaths;
use crate::usage_tracker::{UsageTracker, split_cached_input};

const INSTALL_HINT: &str = "install it with `npm install -g @openai/codex`";
const ERROR_CLASSIFIER: ErrorClassifier =
    ErrorClassifier { label: "Codex", login_hint: "run `codex login`" };
const BYPASS_OPTION: &str = "--dangerously-bypass-approvals-and-sandbox";
/// The user's options that select a permission mode, and would override read-only mode.
const PERMISSION_OPTIONS: [OptionSpec; 5] = [
    ("-s", Arity::One),
    ("--sandbox", Arity::One),
    (BYPASS_OPTION, Arity::Zero),
    ("--yolo", Arity::Zero),
    ("--approve-for-me", Arity::Zero),
];

pub struct Codex;

impl Harness for Codex {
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
        let mut command = Command::new("codex");
        command.args(["exec", "--json", "--skip-git-repo-check"]);
        command.args(match options.permissions {
            // A command that a rule allows would run outside the sandbox.
            _ if options.is_read_only => &["-s", "read-only", "--ignore-rules"][..],
            _ if options.has_any_option(&PERMISSION_OPTIONS.map(|(name, _)| name)) => &[],
            Permissions::Auto => &["-s", "workspace-write", "-c", "approval_policy=never"],
            Permissions::Bypass => &[BYPASS_OPTION],
            Permissions::Harness => &[],
        });
        for directory in &options.linked_directories {
            command.arg("--add-dir").arg(directory);
        }
        if let Some(paths) = SlotPaths::find(request)
            && let Some(config) = read_user_config()
        {
            for setting in trust::format_overrides(&config, &paths) {
                command.args(["-c", &setting]);
            }
        }
        // Options after `resume` would not apply to the sandbox.
        command
            .args(options.iter_model_arguments("-m"))
            .args(options.select_arguments(&PERMISSION_OPTIONS));
        if options.is_read_only {
            // The last `-c` for a key takes precedence.
            command.args(["-c", "approval_policy=never"]);
        }
        if session.has_started {
            command.args(["resume", &session.id]);
        }
        command.arg("-");
        let parser = CodexParser { previous_usage: session.usage, ..CodexParser::default() };
        LaunchSpec::new(command, AgentInput::Text(request.format_message()), parser)
            .with_session_file(find_session_file)
    }

    fn format_reopen_command(&self, session_id: &str, _directory: &Path) -> Option<String> {
        Some(format!("codex resume -s read-only {}", quote_for_shell(session_id)))
    }

    fn find_incompatibility(&self, options: &AgentOptions) -> Option<String> {
        let uses_own_sandbox = options.permissions == Permissions::Auto
            && !options.has_any_option(&PERMISSION_OPTIONS.map(|(name, _)| name));
        if uses_own_sandbox && options.is_sandboxed && !CurrentPlatform::can_nest_sandboxes() {
            return Some(format_with_hint(
                "Codex cannot start its own sandbox inside that of --sandbox, as root or on macOS",
                "add -P bypass, so that only the sandbox of tickoff applies, or remove --sandbox",
            ));
        }
        options.reject_interactive_mode(self.label())
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        ERROR_CLASSIFIER.classify(None, error_output, Timestamp::now())
    }

    fn api_key_variables(&self) -> &'static [&'static str] {
        &["CODEX_API_KEY"]
    }

    fn config_directory_variable(&self) -> Option<&'static str> {
        Some("CODEX_HOME")
    }

    fn sandbox_requirements(&self) -> SandboxRequirements {
        let requirements = SandboxRequirements {
            state_directories: Vec::from_iter(get_config_directory()),
            read_only_entries: "config.toml hooks.json .env AGENTS.md AGENTS.override.md agents/ packages/ prompts/ rules/ \
                skills/ plugins/ shell_snapshots/",
            read_only_patterns: &["*.config.toml"],
            credential_variables: read_user_config()
                .as_ref()
                .and_then(list_provider_key_variables)
                .unwrap_or_default(),
            ..SandboxRequirements::default()
        };
        requirements.with_variables(&["CODEX_*", "OPENAI_*"])
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let mut probes = vec![Probe::for_version("codex", INSTALL_HINT)];
        probes.extend(build_option_probes(self, request, ERROR_CLASSIFIER, "No prompt provided"));
        probes.extend(login::build_login_probe(request.options));
        probes
    }
}

fn get_config_directory() -> Option<PathBuf> {
    SandboxRequirements::resolve_directory("CODEX_HOME", ".codex")
}

/// Sessions are stored by the local date of their start, which their version 7 UUID contains.
fn find_session_file(session_id: &str) -> Option<PathBuf> {
    let (seconds, _) = uuid::Uuid::parse_str(session_id).ok()?.get_timestamp()?.to_unix();
    let started_at = Timestamp::from_second(seconds.try_into().ok()?).ok()?;
    let sessions_directory = get_config_directory()?.join("sessions");
    let suffix = format!("{session_id}.jsonl");
    [0, -24, 24].into_iter().find_map(|hours| {
        let date = started_at.checked_add(SignedDuration::from_hours(hours)).ok()?;
        let directory = sessions_directory.join(date.strftime("%Y/%m/%d").to_string());
        let mut paths = fs::list_files_with_extension(&directory, "jsonl");
        paths.find(|path| path.to_string_lossy().ends_with(&suffix))
    })
}

fn read_user_config() -> Option<toml::Table> {
    let path = get_config_directory()?.join("config.toml");
    let config = std::fs::read_to_string(&path).ok()?.parse().ok();
    if config.is_none() {
        // The parse error is not logged, because it quotes the file.
        tracing::debug!(path = %path.display(), "ignoring a Codex configuration that is not valid TOML");
    }
    config
}

/// Returns the variables from which the model providers in `config` read their API keys.
fn list_provider_key_variables(config: &toml::Table) -> Option<Vec<String>> {
    let providers = config.get("model_providers")?.as_table()?.values();
    Some(providers.filter_map(|provider| Some(provider.get("env_key")?.as_str()?.into())).collect())
}

#[derive(Default)]
struct CodexParser {
    previous_usage: Usage,
    usage: UsageTracker,
    /// The agent's text since its last tool call.
    message: String,
}

impl OutputParser for CodexParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        match get_str(&event["type"]) {
            "thread.started" => vec![AgentEvent::TurnStarted(get_str(&event["thread_id"]).into())],
            "item.started" => Vec::from_iter(self.parse_started_item(&event["item"])),
            "item.completed" => self.parse_completed_item(&event["item"]),
            "error" => {
                Vec::from_iter(ERROR_CLASSIFIER.classify_retry(None, get_str(&event["message"])))
            }
            "turn.completed" => {
                let message = std::mem::take(&mut self.message);
                // Codex reports the usage of the whole session.
                let total = parse_usage(&event["usage"]).subtract_baseline(self.previous_usage);
                vec![self.usage.apply_total(total), AgentEvent::TurnEnded(Ok(message))]
            }
            "turn.failed" => {
                let message = get_str(&event["error"]["message"]);
                build_failure_events(ERROR_CLASSIFIER.classify_or_crash(None, message), message)
            }
            _ => Vec::new(),
        }
    }

    fn parse_session_record(&mut self, record: &Value) -> Vec<AgentEvent> {
        let payload = &record["payload"];
        match get_str(&record["type"]) {
            "token_usage_record" => {
                self.usage.add_request(payload["model"].as_str(), parse_usage(&payload["usage"]))
            }
            _ => Vec::from_iter(
                payload["model_context_window"].as_u64().map(AgentEvent::ContextWindow),
            ),
        }
    }

    fn model(&self) -> Option<&str> {
        self.usage.model()
    }
}

impl CodexParser {
    fn parse_started_item(&mut self, item: &Value) -> Option<AgentEvent> {
        let (name, detail) = match get_str(&item["type"]) {
            "command_execution" => ("shell", strip_shell_wrapper(get_str(&item["command"]))),
            "file_change" => {
                let paths = iter_array(&item["changes"]).map(|change| get_str(&change["path"]));
                ("edit", paths.collect::<Vec<_>>().join(" "))
            }
            "mcp_tool_call" | "collab_tool_call" => (get_str(&item["tool"]), String::new()),
            "web_search" => ("search", json::describe_tool_input(item)),
            _ => return None,
        };
        self.message.clear();
        Some(AgentEvent::ToolStarted { id: get_str(&item["id"]).into(), name: name.into(), detail })
    }

    fn parse_completed_item(&mut self, item: &Value) -> Vec<AgentEvent> {
        let end_event = AgentEvent::ToolEnded(Some(get_str(&item["id"]).into()));
        match (get_str(&item["type"]), get_str(&item["status"])) {
            ("agent_message", _) => {
                self.message = get_str(&item["text"]).into();
                vec![AgentEvent::Text(self.message.clone())]
            }
            ("file_change", "failed") => vec![end_event, AgentEvent::ToolDenied("edit".into())],
            ("command_execution", "declined") => {
                vec![end_event, AgentEvent::ToolDenied("shell".into())]
            }
            _ => vec![end_event],
        }
    }
}

fn parse_usage(usage: &Value) -> Usage {
    let fields =
        ["input_tokens", "output_tokens", "cache_write_input_tokens", "cached_input_tokens"];
    split_cached_input(fields.map(|field| get_u64(&usage[field])))
}

/// Returns the script in `/bin/bash -lc 'script'`, or any other `command` unchanged.
fn strip_shell_wrapper(command: &str) -> String {
    match shlex::split(command).as_deref() {
        Some([_, flag, script]) if flag == "-lc" => script.clone(),
        _ => command.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Replay, create_parser};

    fn replay(name: &str) -> Replay {
        Replay::from_capture(create_parser(&Codex, Usage::default()), &format!("codex/{name}"), 0)
    }

    #[test]
    fn a_finished_session_gives_its_tools_its_last_message_and_its_tokens() {
        let replayed = replay("success");
        assert_eq!(
            replayed.list_tool_calls()[..2],
            ["edit /repo/hello.txt", "shell cat hello.txt"]
        );
        assert_eq!(
            (replayed.get_last_turn(), replayed.get_token_counts()),
            (Ok("Wrote hello.txt."), [3200, 200, 0, 800])
        );
    }

    #[test]
    fn a_resumed_session_counts_only_what_it_added() {
        let previous_usage = replay("denied").get_last_usage();
        let replayed =
            Replay::from_capture(create_parser(&Codex, previous_usage), "codex/success", 0);
        assert_eq!(replayed.get_token_counts(), [800, 50, 0, 200]);
    }

    #[test]
    fn an_endless_wait_for_the_network_is_an_outage() {
        let event = br#"{"type":"error","message":"Reconnecting... waiting for network"}"#;
        let events = create_parser(&Codex, Usage::default()).parse_line(event);
        assert!(matches!(
            events[..],
            [AgentEvent::Retrying { failure: AgentError::Outage(_), .. }]
        ));
    }

    #[test]
    fn failures_are_classified() {
        assert!(replay("auth-failure").has_fatal_error("codex login"));
        assert!(replay("quota").has_fatal_error("has no credit"));
        assert_eq!(
            replay("rate-limit").get_last_turn(),
            Err(&AgentError::UsageLimit { resets_at: None })
        );
        assert!(matches!(replay("server-error").get_last_turn(), Err(AgentError::Outage(_))));
        assert_eq!(replay("error-then-success").get_last_turn(), Ok("Recovered."));
        assert!(replay("denied").0.contains(&AgentEvent::ToolDenied("edit".into())));
    }
}
