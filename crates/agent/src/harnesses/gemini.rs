//! Gemini CLI: `gemini -o stream-json`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;
use tickoff_core::outcome::{AgentError, Usage};
use tickoff_sys::fs;
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::{compile_regex, quote_for_shell};

use super::option_probes::build_option_probes;
use crate::arguments::{Arity, OptionSpec};
use crate::error_classifier::{ErrorClassifier, build_failure_events};
use crate::event::AgentEvent;
use crate::harness::{
    AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting, format_command_in_directory,
    is_variable_set,
};
use crate::json::{self, get_str, get_u64};
use crate::options::{AgentOptions, Permissions};
use crate::probe::Probe;
use crate::request::{GeneratedFiles, LaunchRequest};
use crate::usage_tracker::{UsageTracker, split_cached_input};

const INSTALL_HINT: &str = "install it with `npm install -g @google/gemini-cli`";
const ERROR_CLASSIFIER: ErrorClassifier = ErrorClassifier {
    label: "Gemini CLI",
    login_hint: "correct GEMINI_API_KEY, or run `gemini` and log in with a licensed account",
};
/// Priority 0 lets any of the user's rules override this one.
const ALLOW_SHELL_RULE: &str =
    "[[rule]]\ntoolName = 'run_shell_command'\ndecision = 'allow'\npriority = 0\n";
/// In a headless session, leaving plan mode switches to the mode that allows everything.
const DENY_PLAN_MODE_RULE: &str =
    "[[rule]]\ntoolName = 'enter_plan_mode'\ndecision = 'deny'\npriority = 0\n";
const READ_ONLY_RULE: &str = "[[rule]]\ntoolName = ['enter_plan_mode', 'write_file', 'replace', 'run_shell_command']\n\
    decision = 'deny'\npriority = 999\n";
/// The user's options that would override read-only mode.
const PERMISSION_OPTIONS: [OptionSpec; 6] = [
    ("--approval-mode", Arity::One),
    ("--approvalMode", Arity::One),
    ("-y", Arity::Zero),
    ("--yolo", Arity::Zero),
    ("--allowed-tools", Arity::Variadic),
    ("--allowedTools", Arity::Variadic),
];
/// The context window of every model whose name starts with `gemini`.
const WINDOW_TOKENS: u64 = 1 << 20;

pub struct Gemini;

impl Harness for Gemini {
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
        let mut command = Command::new("gemini");
        command.args(["-o", "stream-json", "--skip-trust"]);
        let (mode, rules) = match options.permissions {
            _ if options.is_read_only => (Some("default"), Some(READ_ONLY_RULE.to_owned())),
            _ if options.has_any_option(&["--approval-mode", "--approvalMode", "-y", "--yolo"]) => {
                (None, None)
            }
            Permissions::Auto => {
                (Some("auto_edit"), Some([ALLOW_SHELL_RULE, DENY_PLAN_MODE_RULE].concat()))
            }
            Permissions::Bypass => (Some("yolo"), None),
            Permissions::Harness => (None, Some(DENY_PLAN_MODE_RULE.to_owned())),
        };
        command.args(mode.iter().flat_map(|mode| ["--approval-mode", mode]));
        let mut files = Vec::new();
        if let Some(rules) = rules {
            command.arg("--policy").arg(add_policy_file(request, &rules, &mut files));
            // Any `--policy` replaces the user's policies, so they are passed too.
            for policy in list_user_policies(request.directory) {
                command.arg("--policy").arg(policy);
            }
        }
        add_linked_directories(&mut command, options);
        if session.has_started {
            command.args(["--resume", &session.id]);
        }
        command
            .args(options.iter_model_arguments("-m"))
            .args(options.select_arguments(&PERMISSION_OPTIONS));
        let input = AgentInput::Text(format_escaped_message(request));
        let directory = request.directory.to_owned();
        LaunchSpec::new(command, input, GeminiParser::default())
            .with_files(files)
            .with_session_file(move |session_id| find_session_file(&directory, session_id))
    }

    fn find_incompatibility(&self, options: &AgentOptions) -> Option<String> {
        let project_directory = options.checkout_root.as_deref().unwrap_or(Path::new("."));
        let mut paths =
            get_config_directory().into_iter().chain(list_user_policies(project_directory));
        if let Some(path) = paths.find(|path| has_comma(path)) {
            return Some(format_with_hint(
                format!(
                    "Gemini CLI splits --policy at commas, so it would ignore the policies in {}",
                    path.display()
                ),
                "use a path without a comma, through GEMINI_CLI_HOME or `policyPaths`",
            ));
        }
        options.reject_interactive_mode(self.label())
    }

    fn format_reopen_command(&self, session_id: &str, directory: &Path) -> Option<String> {
        Some(format_command_in_directory(
            directory,
            &format!(
                "gemini --skip-trust --approval-mode plan --resume {}",
                quote_for_shell(session_id)
            ),
        ))
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        ERROR_CLASSIFIER.classify(None, error_output, Timestamp::now())
    }

    fn api_key_variables(&self) -> &'static [&'static str] {
        &["GEMINI_API_KEY", "GOOGLE_API_KEY"]
    }

    fn keeps_interrupted_turn(&self) -> bool {
        false
    }

    fn has_subscription(&self) -> bool {
        false
    }

    fn sandbox_requirements(&self) -> SandboxRequirements {
        let requirements = SandboxRequirements {
            state_directories: Vec::from_iter(get_config_directory()),
            read_only_entries: "settings.json trustedFolders.json .env GEMINI.md agents/ bin/ commands/ extensions/ hooks/ policies/ skills/ tickoff/",
            ..SandboxRequirements::default()
        };
        let requirements = requirements.with_variables(&["GEMINI_*", "GOOGLE_API_KEY"]);
        if is_variable_set("GOOGLE_GENAI_USE_VERTEXAI") {
            requirements.with_google_cloud()
        } else {
            requirements
        }
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        let mut probes = vec![Probe::for_version("gemini", INSTALL_HINT)];
        probes.extend(build_option_probes(self, request, ERROR_CLASSIFIER, "No input provided"));
        probes
    }
}

/// Returns the message with each @ escaped. Gemini CLI and its fork Qwen Code would attach the file
/// after it, and insert a space into `a@b.c`.
pub fn format_escaped_message(request: &LaunchRequest) -> String {
    let message = request.format_message();
    if request.instructions.is_none() || !message.contains('@') {
        return message;
    }
    message.replace('@', r"\@") + "\nRead each \\@ above without its backslash.\n"
}

/// Omits a path with a comma, because access would be granted to each of its parts instead.
pub fn add_linked_directories(command: &mut Command, options: &AgentOptions) {
    for directory in options.linked_directories.iter().filter(|path| !has_comma(path)) {
        command.arg("--include-directories").arg(directory);
    }
}

/// Gemini CLI splits the value of each option that takes paths at commas.
pub fn has_comma(path: &Path) -> bool {
    path.to_string_lossy().contains(',')
}

/// Adds a file with `rules` to `files`, and returns the value of `--policy` for it. The file is in
/// the log's directory unless that path has a comma.
fn add_policy_file(request: &LaunchRequest, rules: &str, files: &mut GeneratedFiles) -> PathBuf {
    let Some(directory) = get_config_directory().filter(|_| has_comma(request.log_path)) else {
        return request.add_file("policy.toml", rules, files);
    };
    let log_path = &directory.join("tickoff/log");
    LaunchRequest { log_path, ..*request }.add_file("policy.toml", rules, files)
}

/// Sessions are stored by the name that `projects.json` gives their working `directory`.
fn find_session_file(directory: &Path, session_id: &str) -> Option<PathBuf> {
    let config_directory = get_config_directory()?;
    let registry =
        json::parse_or_null(&std::fs::read(config_directory.join("projects.json")).ok()?);
    let project_name = registry["projects"][directory.canonicalize().ok()?.to_str()?].as_str()?;
    let chats_directory = config_directory.join("tmp").join(project_name).join("chats");
    let suffix = format!("-{}.jsonl", session_id.get(..8)?);
    fs::list_files_with_extension(&chats_directory, "jsonl")
        .filter(|path| path.to_string_lossy().ends_with(&suffix))
        .max_by_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok())
}

fn get_config_directory() -> Option<PathBuf> {
    let home = std::env::var_os("GEMINI_CLI_HOME").map(PathBuf::from).or_else(std::env::home_dir);
    Some(home?.join(".gemini"))
}

/// Returns the policy paths in the user's and the project's settings, or else the default directory.
fn list_user_policies(project_directory: &Path) -> Vec<PathBuf> {
    // The settings may contain comments, so they cannot be parsed as JSON.
    static LIST_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#""policyPaths"\s*:\s*\[([^\]]*)"#));
    static ITEM_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#"//.*|"([^"]*)""#));
    let mut policy_paths = Vec::new();
    for directory in get_config_directory().into_iter().chain([project_directory.join(".gemini")]) {
        let settings = std::fs::read_to_string(directory.join("settings.json")).unwrap_or_default();
        if let Some(list) = LIST_PATTERN.captures(&settings) {
            policy_paths.extend(
                ITEM_PATTERN
                    .captures_iter(&list[1])
                    .filter_map(|item| Some(item.get(1)?.as_str().into())),
            );
        }
    }
    if policy_paths.is_empty() {
        Vec::from_iter(get_config_directory().map(|directory| directory.join("policies")))
    } else {
        policy_paths
    }
}

#[derive(Default)]
struct GeminiParser {
    /// The agent's text since its last tool call.
    message: String,
    last_tool_name: String,
    /// The message of the latest error.
    last_error_message: Option<String>,
    usage: UsageTracker,
    /// The session file repeats a reply after each change to its tool calls.
    counted_reply_ids: HashSet<String>,
}

impl OutputParser for GeminiParser {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let event = json::parse_or_null(line);
        match get_str(&event["type"]) {
            "init" => vec![AgentEvent::TurnStarted(get_str(&event["session_id"]).into())],
            "message" if event["role"] == "assistant" => {
                self.message += get_str(&event["content"]);
                vec![AgentEvent::UnreportedActivity(false)]
            }
            "tool_use" => {
                self.last_tool_name = get_str(&event["tool_name"]).into();
                let message =
                    Some(std::mem::take(&mut self.message)).filter(|message| !message.is_empty());
                let tool = AgentEvent::ToolStarted {
                    id: get_str(&event["tool_id"]).into(),
                    name: self.last_tool_name.clone(),
                    detail: json::describe_tool_input(&event["parameters"]),
                };
                message.map(AgentEvent::Text).into_iter().chain([tool]).collect()
            }
            "tool_result" => {
                let kind = get_str(&event["error"]["type"]);
                let is_denied = matches!(kind, "policy_violation" | "tool_not_registered");
                let end_event = AgentEvent::ToolEnded(Some(get_str(&event["tool_id"]).into()));
                let denial = is_denied.then(|| AgentEvent::ToolDenied(self.last_tool_name.clone()));
                [end_event].into_iter().chain(denial).collect()
            }
            // The result of an empty or blocked reply does not repeat the cause.
            "error" if event["severity"] == "error" => {
                self.last_error_message = Some(get_str(&event["message"]).into());
                Vec::new()
            }
            "result" => {
                let cause = event["error"]["message"]
                    .as_str()
                    .map(Into::into)
                    .or(self.last_error_message.take());
                self.last_error_message =
                    (event["status"] != "success").then(|| cause.unwrap_or_default());
                let turn = match &self.last_error_message {
                    Some(error) => {
                        build_failure_events(ERROR_CLASSIFIER.classify_or_crash(None, error), error)
                    }
                    None => vec![AgentEvent::TurnEnded(Ok(std::mem::take(&mut self.message)))],
                };
                let total =
                    parse_usage(&event["stats"], ["total_tokens", "input_tokens", "cached"]);
                [self.usage.apply_total(total)].into_iter().chain(turn).collect()
            }
            _ => Vec::new(),
        }
    }

    fn parse_session_record(&mut self, record: &Value) -> Vec<AgentEvent> {
        let usage = parse_usage(&record["tokens"], ["total", "input", "cached"]);
        if usage.count_tokens() == 0
            || !self.counted_reply_ids.insert(get_str(&record["id"]).into())
        {
            return Vec::new();
        }
        let model = get_str(&record["model"]);
        let window =
            model.starts_with("gemini").then_some(AgentEvent::ContextWindow(WINDOW_TOKENS));
        window.into_iter().chain(self.usage.add_request(Some(model), usage)).collect()
    }

    fn model(&self) -> Option<&str> {
        self.usage.model()
    }

    /// Gemini CLI reports retries only on standard error.
    fn parse_stderr_line(&mut self, line: &str) -> Option<AgentEvent> {
        let (_, reason) = line.strip_prefix("Attempt ")?.split_once(" failed")?;
        let status =
            reason.strip_prefix(" with status ").and_then(|rest| rest.get(..3)?.parse().ok());
        ERROR_CLASSIFIER.classify_retry(status, line)
    }

    /// Gemini CLI reports the HTTP status only as the exit code, modulo 256.
    fn finish(&mut self, exit_code: i32) -> Option<AgentEvent> {
        let status = u64::try_from(exit_code + 256).ok().filter(|&status| status >= 400)?;
        Some(AgentEvent::TurnEnded(Err(
            ERROR_CLASSIFIER.classify_or_crash(Some(status), self.last_error_message.as_ref()?)
        )))
    }
}

/// `fields` name the total, input and cached counts. Reasoning tokens are only in the total.
fn parse_usage(counts: &Value, fields: [&str; 3]) -> Usage {
    let [total, input, cache_read] = fields.map(|field| get_u64(&counts[field]));
    split_cached_input([input, total.saturating_sub(input), 0, cache_read])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::{Replay, create_parser};

    fn replay(name: &str, exit_code: i32) -> Replay {
        Replay::from_capture(
            create_parser(&Gemini, Usage::default()),
            &format!("gemini/{name}"),
            exit_code,
        )
    }

    #[test]
    fn a_finished_session_gives_its_last_message_and_never_the_echoed_prompt() {
        let replayed = replay("success", 0);
        assert_eq!(
            replayed.list_tool_calls()[..2],
            ["write_file hello.txt", "run_shell_command cat hello.txt"]
        );
        assert_eq!(
            (replayed.get_last_turn(), replayed.get_token_counts()),
            (Ok("Wrote hello.txt."), [3200, 200, 0, 800])
        );
        assert!(!format!("{:?}", replayed.0).contains("Do the task"));
    }

    #[test]
    fn a_result_without_a_cause_has_that_of_the_last_error() {
        let mut parser = GeminiParser::default();
        parser.parse_line(br#"{"type":"error","severity":"error","message":"An empty reply"}"#);
        let replayed = Replay(parser.parse_line(br#"{"type":"result","status":"error"}"#));
        assert_eq!(replayed.get_last_turn(), Err(&AgentError::Crash("An empty reply".into())));
    }

    #[test]
    fn an_ineligible_account_is_not_retried() {
        let error = Gemini.classify_startup_error("Error authenticating: IneligibleTierError: …");
        assert!(matches!(error, Some(AgentError::Fatal(text)) if text.contains("does not serve")));
    }

    #[test]
    fn failures_are_classified() {
        assert!(replay("auth-failure", 145).has_fatal_error("cannot log in"));
        assert_eq!(
            replay("quota", 173).get_last_turn(),
            Err(&AgentError::UsageLimit { resets_at: None })
        );
        let limited = replay("rate-limit", 173);
        assert!(matches!(
            limited.get_last_turn(),
            Err(AgentError::UsageLimit { resets_at: Some(_) })
        ));
        assert!(matches!(replay("server-error", 244).get_last_turn(), Err(AgentError::Outage(_))));
        let denied = AgentEvent::ToolDenied("run_shell_command".into());
        assert!(replay("denied-by-policy", 0).0.contains(&denied));
    }
}
