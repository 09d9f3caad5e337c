//! The probes that `tickoff doctor` runs for Claude Code. None of them calls a model.

use std::process::Command;

use serde_json::json;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::truncate_line;

use super::launch::build_headless_launch_spec;
use super::permissions::{expects_auto_mode, format_mode_fallback_error};
use crate::json::parse_or_null;
use crate::probe::Probe;
use crate::request::LaunchRequest;

pub fn build_login_probe() -> Probe {
    let mut command = Command::new("claude");
    command.args(["auth", "status"]);
    let parse_output = Box::new(|output: &str, _| parse_login_status(output));
    Probe::new("login", command, parse_output)
}

/// Returns a probe that initializes a session without a prompt, to read its permission mode.
pub fn build_permission_probe(request: &LaunchRequest) -> Probe {
    let mut command =
        build_headless_launch_spec(&LaunchRequest { instructions: None, ..*request }).command;
    command.arg("--no-session-persistence");
    let initialize_request =
        json!({"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}});
    let expects_auto_mode = expects_auto_mode(request.options);
    let parse_output = move |output: &str, _| parse_permission_mode(output, expects_auto_mode);
    let probe = Probe::new("permissions", command, Box::new(parse_output));
    Probe { input: format!("{initialize_request}\n"), ..probe }
}

fn parse_login_status(output: &str) -> Result<String, String> {
    let status = parse_or_null(output.as_bytes());
    match status["authMethod"].as_str() {
        Some(method) if status["loggedIn"] == true => {
            Ok(format!("logged in ({method}); only a request can show that it is still valid"))
        }
        _ => Err(format_with_hint(
            "not logged in",
            "run `claude` and log in, or export ANTHROPIC_API_KEY",
        )),
    }
}

fn parse_permission_mode(output: &str, expects_auto_mode: bool) -> Result<String, String> {
    let mode = output.lines().find_map(|line| {
        let event = parse_or_null(line.as_bytes());
        event["response"]["response"]["current_permission_mode"].as_str().map(str::to_owned)
    });
    match mode {
        Some(mode) if expects_auto_mode && mode != "auto" => {
            Err(format_mode_fallback_error("this model", &mode))
        }
        Some(mode) => Ok(format!("mode {mode}")),
        None => Err(format_with_hint(
            format!("Claude Code did not start: {}", truncate_line(output, 300)),
            "correct -P or the arguments after `--`, or update Claude Code",
        )),
    }
}
