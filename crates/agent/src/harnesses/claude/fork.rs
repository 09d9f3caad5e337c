//! Configures a primed session and its forks.
//!
//! A fork reads its parent's context from the prompt cache in any directory and permission mode. It
//! does not if the model differs, or if `--tools` has removed the tools that write from the parent.
//! A primed session therefore has every tool, and its calls are denied instead.

use std::path::Path;

use serde_json::{Value, json};

use super::config::{self, SettingsFile};
use super::rules::format_directory_rules;
use crate::options::AgentOptions;
use crate::request::LaunchRequest;

/// The user's options that replace tickoff's settings, disable hooks, or save no session.
const INCOMPATIBLE_OPTIONS: [&str; 5] =
    ["--settings", "--bare", "--safe-mode", "--restricted", "--no-session-persistence"];
const HOOK_DISABLING_SETTINGS: [&str; 2] = ["disableAllHooks", "allowManagedHooksOnly"];
/// Claude Code offers these tools only if this option names them, and otherwise searches with Bash.
/// The rules allow nothing outside the working directory.
const SEARCH_TOOLS_ARGUMENT: &str = "--allowedTools=Grep(./**),Glob(./**)";
/// The tools that change files or run commands. Those of an MCP server may do either.
const WRITING_TOOLS: [&str; 10] = [
    "Bash",
    "CronCreate",
    "Edit",
    "EnterWorktree",
    "Monitor",
    "NotebookEdit",
    "PowerShell",
    "Workflow",
    "Write",
    "mcp__*",
];

pub fn can_fork(options: &AgentOptions) -> bool {
    let disables_hooks = |file: &SettingsFile| {
        HOOK_DISABLING_SETTINGS.iter().any(|&name| file.content[name] == true)
    };
    !options.is_interactive
        && !options.has_any_option(&INCOMPATIBLE_OPTIONS)
        && !config::read_checkout_settings(options).iter().any(disables_hooks)
}

/// Returns the arguments that a primed session or a fork needs, and extends its `settings`.
pub fn configure_session<'a>(request: &LaunchRequest<'a>, settings: &mut Value) -> Vec<&'a str> {
    let mut arguments = Vec::new();
    if request.options.is_primer {
        deny_writing_tools(settings);
        arguments.push(SEARCH_TOOLS_ARGUMENT);
    }
    if let Some(parent) = &request.session.parent {
        deny_directory(settings, &parent.directory);
        arguments.push(SEARCH_TOOLS_ARGUMENT);
        if !request.session.has_started {
            arguments.extend(["--resume", &parent.id, "--fork-session"]);
        }
    }
    arguments
}

/// The hook also covers tools that `WRITING_TOOLS` does not list. The `ask` rules still hold if it
/// cannot run: they override the user's allow rules, and `dontAsk` mode turns them into denials.
fn deny_writing_tools(settings: &mut Value) {
    let command = "echo 'Only Read, Grep and Glob are allowed for now.' >&2; exit 2";
    settings["hooks"]["PreToolUse"] = json!([{
        "matcher": "^(?!(Read|Grep|Glob)$)",
        "hooks": [{"type": "command", "command": command}],
    }]);
    settings["permissions"]["ask"] = json!(WRITING_TOOLS);
}

fn deny_directory(settings: &mut Value, directory: &Path) {
    settings["permissions"]["deny"] = format_directory_rules(directory).into();
}
