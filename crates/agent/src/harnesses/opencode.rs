//! opencode: `opencode run --format json`, in versions 1 and 2.

mod config;
mod version;

use std::path::Path;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::text::quote_for_shell;

pub use self::config::set_config_variables;
use self::version::VersionCache;
use super::option_probes::build_option_probes;
use crate::arguments::{Arity, OptionSpec};
use crate::error_classifier::{ErrorClassifier, build_failure_events};
use crate::event::AgentEvent;
use crate::harness::{
    AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting, format_command_in_directory,
};
use crate::json::{self, get_str, get_u64, get_usd};
use crate::options::Permissions;
use crate::probe::Probe;
use crate::request::LaunchRequest;

const INSTALL_HINT: &str = "install it with `npm install -g @opencode/cli`";
const ERROR_CLASSIFIER: ErrorClassifier =
    ErrorClassifier { label: "opencode", login_hint: "run `opencode auth login`" };
/// The user's options that would override read-only mode.
const PERMISSION_OPTIONS: [OptionSpec; 2] = [("--agent", Arity::One), ("--auto", Arity::Zero)];
/// opencode writes this `.gitignore` in its configuration directory, and does not start without it.
const GITIGNORE_CONTENT: &str =
    "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore";
/// opencode repeats a request that gets an empty reply indefinitely, with no delay.
const MAX_EMPTY_REPLIES: usize = 10;

#[derive(Default)]
pub struct Opencode {
    version: VersionCache,
}

impl Harness for Opencode {
    fn label(&self) -> &str {
        ERROR_CLASSIFIER.label
    }

    fn install_hint(&self) -> &str {
        INSTALL_HINT
    }

    fn usage_reporting(&self) -> UsageReporting {
        UsageReporting::Cost
    }

    fn build_version_detection(&self) -> Option<Probe> {
        self.version.build_probe(INSTALL_HINT)
    }

    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec {
        let LaunchRequest { options, session, .. } = request;
        let mut command = Command::new("opencode");
        // Only the log reports retries and the cause of an `UnknownError`.
        command.args(["run", "--format", "json", "--print-logs", "--log-level"]);
        let is_version_2 = self.version.is_version_2();
        if is_version_2 {
            // Otherwise a shared background service does the work, and outlives the attempt.
            command.args(["error", "--standalone"]).env("OPENCODE_LOG_LEVEL", "error");
        } else {
            command.args(["ERROR", "--dir"]).arg(request.directory);
        }
        if session.has_started {
            command.args(["--session", &session.id]);
        } else {
            command.arg(format!("--title={}", request.session_name));
        }
        if options.is_read_only {
            command.args(["--agent", config::READ_ONLY_AGENT]);
        } else if options.permissions == Permissions::Bypass {
            command.arg("--auto");
        }
        let mut files = Vec::new();
        set_config_variables(&mut command, request, is_version_2, &mut files);
        command
            .args(options.iter_model_arguments("-m"))
            .args(options.select_arguments(&PERMISSION_OPTIONS));
        let input = AgentInput::Text(request.format_message());
        LaunchSpec::new(command, input, OpencodeParser::default()).with_files(files)
    }

    fn format_reopen_command(&self, session_id: &str, directory: &Path) -> Option<String> {
        let program = if self.version.is_version_2() {
            // Its terminal interface has no `--agent` option.
            r#"OPENCODE_CONFIG_CONTENT='{"permission":{"edit":"deny","bash":"deny"}}' opencode --standalone"#
        } else {
            "opencode --agent plan"
        };
        let command = format!("{program} --session {}", quote_for_shell(session_id));
        Some(format_command_in_directory(directory, &command))
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        ERROR_CLASSIFIER.classify(None, error_output, Timestamp::now())
    }

    /// The configuration is in a separate directory, which stays read-only.
    fn sandbox_requirements(&self) -> SandboxRequirements {
        let bases = [("XDG_DATA_HOME", ".local/share"), ("XDG_STATE_HOME", ".local/state")];
        let bases = bases
            .into_iter()
            .filter_map(|(name, default)| SandboxRequirements::resolve_directory(name, default));
        let state_directories = bases.map(|base| base.join("opencode")).collect();
        let config_directory = SandboxRequirements::resolve_directory("XDG_CONFIG_HOME", ".config");
        let initial_files = Vec::from_iter(
            config_directory
                .map(|directory| (directory.join("opencode/.gitignore"), GITIGNORE_CONTENT)),
        );
        SandboxRequirements {
            state_directories,
            initial_files,
            ..SandboxRequirements::with_api_keys()
        }
        .with_variables(&["OPENCODE_*"])
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let mut probes = vec![Probe::for_version("opencode", INSTALL_HINT)];
        probes.extend(build_option_probes(
            self,
            request,
            ERROR_CLASSIFIER,
            "must provide a message",
        ));
        probes
    }
}

#[derive(Default)]
struct OpencodeParser {
    usage: Usage,
    /// The agent's text in the latest step.
    message: String,
    awaits_tool_results: bool,
    empty_reply_count: usize,
    /// The latest error on standard error.
    last_logged_error: String,
    /// The latest error event is an `UnknownError`, which names no cause.
    has_unknown_error: bool,
    /// Whether all errors were context overflows, after which opencode compacts the session and
    /// continues. `None` if there was no error.
    has_only_overflow_errors: Option<bool>,
    /// The latest step ended the turn with a response.
    has_responded: bool,
}

impl OutputParser for OpencodeParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        let part = &event["part"];
        match get_str(&event["type"]) {
            _ if self.empty_reply_count == MAX_EMPTY_REPLIES => Vec::new(),
            "step_start" => {
                self.message.clear();
                // opencode reports a tool call only after it has ended.
                vec![
                    AgentEvent::TurnStarted(get_str(&event["sessionID"]).into()),
                    AgentEvent::UnreportedActivity(true),
                ]
            }
            "text" => {
                self.message = get_str(&part["text"]).into();
                vec![AgentEvent::Text(self.message.clone())]
            }
            "tool_use" => {
                self.usage.is_partial |= matches!(get_str(&part["tool"]), "task" | "subagent");
                parse_tool_use(part)
            }
            "step_finish" => self.parse_step_finish(part),
            "error" => {
                let error = &event["error"];
                let is_overflow = error["name"] == "ContextOverflowError";
                *self.has_only_overflow_errors.get_or_insert(true) &= is_overflow;
                self.has_unknown_error = error["name"] == "UnknownError";
                self.has_responded = false;
                let turn = build_failure_events(classify_error(error), get_error_message(error));
                [AgentEvent::UnreportedActivity(is_overflow)].into_iter().chain(turn).collect()
            }
            _ => Vec::new(),
        }
    }

    fn parse_stderr_line(&mut self, line: &str) -> Option<AgentEvent> {
        let (_, error) = line.split_once(" level=ERROR ")?.1.split_once("error=\"")?;
        self.last_logged_error = error.split("\" ").next()?.trim_end_matches('"').to_owned();
        let is_retried = line.contains("message=\"stream error\"") && line.contains("small=false");
        if !is_retried {
            return None;
        }
        ERROR_CLASSIFIER.classify_retry(None, &self.last_logged_error)
    }

    fn is_benign_exit_code(&self, exit_code: i32) -> bool {
        exit_code == 1 && self.has_only_overflow_errors == Some(true) && self.has_responded
    }

    fn finish(&mut self, exit_code: i32) -> Option<AgentEvent> {
        if self.has_unknown_error && !self.last_logged_error.is_empty() {
            return Some(AgentEvent::TurnEnded(Err(
                ERROR_CLASSIFIER.classify_or_crash(None, &self.last_logged_error)
            )));
        }
        let has_exited_mid_turn = exit_code == 0 && self.awaits_tool_results;
        has_exited_mid_turn.then(|| AgentEvent::TurnEnded(Ok(String::new())))
    }
}

impl OpencodeParser {
    fn parse_step_finish(&mut self, part: &Value) -> Vec<AgentEvent> {
        let tokens = &part["tokens"];
        let reason = get_str(&part["reason"]);
        let usage = Usage {
            input: get_u64(&tokens["input"]),
            output: get_u64(&tokens["output"]).saturating_add(get_u64(&tokens["reasoning"])),
            cache_write: get_u64(&tokens["cache"]["write"]),
            cache_read: get_u64(&tokens["cache"]["read"]),
            // A model without configured prices has a cost of 0, whatever is billed.
            cost_usd: get_usd(&part["cost"]).filter(|&cost| cost > 0.0),
            is_partial: false,
        };
        self.usage += usage;
        let is_empty = reason == "unknown" && self.message.is_empty();
        self.empty_reply_count = if is_empty { self.empty_reply_count + 1 } else { 0 };
        self.awaits_tool_results = !is_empty && reason == "tool-calls";
        let turn = match reason {
            _ if self.empty_reply_count == MAX_EMPTY_REPLIES => {
                Some(Err(AgentError::Outage("the model's replies are empty".into())))
            }
            _ if is_empty || self.awaits_tool_results => None,
            _ => Some(Ok(self.message.clone())),
        };
        let usage_events =
            [AgentEvent::Usage(self.usage), AgentEvent::ContextSize(usage.count_tokens())];
        self.has_responded = matches!(turn, Some(Ok(_)));
        // A compaction summary ends like a response, and the next step is reported only once it has begun.
        let end_events =
            [AgentEvent::UnreportedActivity(self.has_responded), AgentEvent::ToolEnded(None)];
        usage_events.into_iter().chain(end_events).chain(turn.map(AgentEvent::TurnEnded)).collect()
    }
}

fn parse_tool_use(part: &Value) -> Vec<AgentEvent> {
    const DENIAL_PHRASES: [&str; 4] = [
        "rejected permission",
        "prevents you from using",
        "the request was rejected",
        "Permission denied: ",
    ];

    let name = get_str(&part["tool"]);
    let mut events = vec![AgentEvent::ToolStarted {
        id: part["callID"].as_str().unwrap_or(get_str(&part["id"])).into(),
        name: name.into(),
        detail: json::describe_tool_input(&part["state"]["input"]),
    }];
    let error = get_str(&part["state"]["error"]);
    if DENIAL_PHRASES.iter().any(|phrase| error.contains(phrase)) {
        events.push(AgentEvent::ToolDenied(name.into()));
    }
    events
}

/// Version 1 has an error's details in `data`, and version 2 in the error itself.
fn get_error_message(error: &Value) -> &str {
    let fields = [&error["data"]["message"], &error["message"], &error["name"]];
    fields.into_iter().find_map(Value::as_str).unwrap_or_default()
}

fn classify_error(error: &Value) -> AgentError {
    let data = &error["data"];
    let body = data["responseBody"].as_str().unwrap_or(get_str(&error["response"]["body"]));
    let status = match get_str(&error["name"]) {
        "ProviderAuthError" => Some(401),
        _ if body.contains("insufficient_quota") => Some(402),
        _ => data["statusCode"].as_u64().or(error["status"].as_u64()),
    };
    let delay =
        get_str(&data["responseHeaders"]["retry-after"]).parse().map(SignedDuration::from_secs);
    match (ERROR_CLASSIFIER.classify_or_crash(status, get_error_message(error)), delay) {
        (AgentError::UsageLimit { resets_at: None }, Ok(delay)) => {
            AgentError::UsageLimit { resets_at: Timestamp::now().checked_add(delay).ok() }
        }
        (failure, _) => failure,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Replay, create_parser};

    fn replay(name: &str, exit_code: i32) -> Replay {
        Replay::from_capture(
            create_parser(&Opencode::default(), Usage::default()),
            &format!("opencode/{name}"),
            exit_code,
        )
    }

    #[test]
    fn a_finished_session_sums_its_steps() {
        let replayed = replay("success", 0);
        assert_eq!(replayed.list_tool_calls()[..2], ["write hello.txt", "bash cat hello.txt"]);
        assert_eq!(
            (replayed.get_last_turn(), replayed.get_token_counts()),
            (Ok("Wrote hello.txt."), [3200, 200, 0, 800])
        );
        assert!((replayed.get_last_usage().cost_usd.unwrap() - 0.0126).abs() < 1e-9);
    }

    #[test]
    fn failures_are_classified() {
        assert!(replay("auth-failure", 1).has_fatal_error("opencode auth login"));
        assert!(replay("quota", 1).has_fatal_error("has no credit"));
        assert!(matches!(
            replay("rate-limit", 1).get_last_turn(),
            Err(AgentError::UsageLimit { resets_at: Some(_) })
        ));
        assert!(matches!(replay("server-error", 1).get_last_turn(), Err(AgentError::Outage(_))));
    }

    #[test]
    fn a_session_that_a_denied_tool_ends_has_no_outcome() {
        let replayed = replay("denied-ends-run", 0);
        assert!(replayed.0.contains(&AgentEvent::ToolDenied("write".into())));
        assert_eq!(replayed.get_last_turn(), Ok(""));
    }

    #[test]
    fn endless_empty_replies_are_an_outage() {
        let mut parser = OpencodeParser::default();
        let step = br#"{"type":"step_finish","part":{"reason":"unknown"}}"#;
        let replayed = Replay((0..30).flat_map(|_| parser.parse_line(step)).collect());
        assert!(matches!(
            replayed.0.last(),
            Some(AgentEvent::TurnEnded(Err(AgentError::Outage(_))))
        ));
    }
}
