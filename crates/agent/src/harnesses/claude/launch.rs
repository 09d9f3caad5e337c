//! Builds the command line and the input of a Claude Code process.

use std::process::Command;

use serde_json::{Value, json};

use super::checkout::CheckoutConfig;
use super::fork;
use super::interactive::{self, InteractiveParser};
use super::message_queue::MessageQueue;
use super::permissions::{select_permission_arguments, select_user_arguments};
use super::session_logs::SessionLogTailer;
use super::stream::ClaudeParser;
use crate::harness::{AgentInput, LaunchSpec};
use crate::request::{GeneratedFiles, LaunchRequest};

/// `--max-budget-usd` is passed with four decimal places, and must not round to 0.
const MIN_BUDGET_USD: f64 = 0.0001;

/// The variables that Claude Code sets for its child processes. A session that inherited them would
/// act as part of the session that started tickoff.
const PARENT_SESSION_VARIABLES: [&str; 12] = [
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    "CLAUDE_PID",
];

pub fn build_headless_launch_spec(request: &LaunchRequest) -> LaunchSpec {
    let mut arguments = vec!["-p", "--verbose", "--output-format", "stream-json"];
    arguments.extend(["--input-format", "stream-json", "--permission-prompts", "none"]);
    let budget = request.max_cost.map(|cost| format!("{:.4}", cost.max(MIN_BUDGET_USD)));
    if let Some(budget) = &budget {
        arguments.extend(["--max-budget-usd", budget]);
    }
    let settings = if request.is_plan_task() {
        json!({"hooks": MessageQueue::for_log(request.log_path).build_hooks()})
    } else {
        json!({})
    };
    let mut files = GeneratedFiles::new();
    let command = build_command(request, &arguments, settings, &mut files);

    // Only `stream-json` input allows querying the context window before the session ends.
    let message = json!({"type": "user", "message": {"role": "user", "content": request.prompt}});
    let window_request = json!({
        "type": "control_request",
        "request_id": "window",
        "request": {"subtype": "get_context_usage", "detail": "summary"},
    });
    let input = AgentInput::Text(format!("{message}\n{window_request}\n"));
    LaunchSpec::new(command, input, ClaudeParser::new(request)).with_files(files)
}

pub fn build_interactive_launch_spec(request: &LaunchRequest) -> LaunchSpec {
    let mut files = GeneratedFiles::new();
    let settings = json!({"hooks": interactive::build_hooks(request.log_path)});
    let mut command = build_command(request, &[], settings, &mut files);
    command.arg("--").arg(request.format_prompt_argument(request.prompt, &mut files));
    let input = AgentInput::Terminal(Box::new(SessionLogTailer::new(request.log_path)));
    let parser = InteractiveParser::new(request, jiff::Timestamp::now());
    LaunchSpec::new(command, input, parser).with_files(files)
}

fn build_command(
    request: &LaunchRequest,
    mode_arguments: &[&str],
    mut settings: Value,
    files: &mut GeneratedFiles,
) -> Command {
    let LaunchRequest { options, session, .. } = request;
    let mut command = Command::new("claude");
    if let Some(checkout) = CheckoutConfig::read(request) {
        checkout.extend_command(&mut command, request, files);
        checkout.extend_settings(&mut settings, options);
    }
    for directory in &options.linked_directories {
        command.arg("--add-dir").arg(directory);
    }
    command.args(mode_arguments).args(select_permission_arguments(options));
    command.args(fork::configure_session(request, &mut settings));
    if session.has_started {
        command.args(["--resume", &session.id]);
    } else {
        command.args(["--session-id", &session.id, "--name", request.session_name]);
    }
    if let Some(instructions) = request.instructions {
        let file = request.add_file("instructions.md", instructions, files);
        command.arg("--append-system-prompt-file").arg(file);
        // Otherwise the model is told to branch and commit, which is tickoff's job.
        settings["includeGitInstructions"] = false.into();
    }
    // These tools would move the work out of the slot, where it is neither checked nor saved.
    command.args(["--disallowedTools", "EnterWorktree,ExitWorktree"]);
    command.args(["--settings", &settings.to_string()]);
    command.args(options.iter_model_arguments("--model")).args(select_user_arguments(options));
    for name in PARENT_SESSION_VARIABLES {
        command.env_remove(name);
    }
    command
}
