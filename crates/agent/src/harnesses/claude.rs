//! Claude Code: headless with `claude -p --output-format stream-json`, or on the user's terminal.

mod checkout;
mod config;
mod errors;
mod fork;
mod interactive;
mod launch;
mod message_queue;
mod permissions;
mod probes;
mod rules;
mod sandbox;
mod session_logs;
mod stream;
#[cfg(test)]
mod tests;
mod turn_tracker;

use std::path::{Path, PathBuf};

use tickoff_core::outcome::AgentError;
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::quote_for_shell;

use self::errors::LABEL;
pub use self::message_queue::MessageQueue;
use crate::harness::{Harness, LaunchSpec, UsageReporting};
use crate::options::AgentOptions;
use crate::probe::Probe;
use crate::request::LaunchRequest;

const INSTALL_HINT: &str = "install it with `npm install -g @anthropic-ai/claude-code`, select \
    another agent with -H, or try `tickoff demo`, which needs no agent";
/// The user's options that would disable tickoff's hooks in an interactive session.
const HOOK_DISABLING_OPTIONS: [&str; 4] = ["--settings", "--bare", "-p", "--print"];

pub struct Claude;

impl Harness for Claude {
    fn label(&self) -> &str {
        LABEL
    }

    fn install_hint(&self) -> &str {
        INSTALL_HINT
    }

    fn usage_reporting(&self) -> UsageReporting {
        UsageReporting::Cost
    }

    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec {
        if request.options.is_interactive {
            launch::build_interactive_launch_spec(request)
        } else {
            launch::build_headless_launch_spec(request)
        }
    }

    fn format_reopen_command(&self, session_id: &str, _directory: &Path) -> Option<String> {
        Some(format!("claude --resume {}", quote_for_shell(session_id)))
    }

    fn find_incompatibility(&self, options: &AgentOptions) -> Option<String> {
        if options.is_sandboxed
            && let Some(problem) = sandbox::find_login_problem()
        {
            return Some(problem);
        }
        if !options.is_interactive || !options.has_any_option(&HOOK_DISABLING_OPTIONS) {
            return None;
        }
        Some(format_with_hint(
            "-i tracks the session through hooks, which --settings, --bare and --print disable",
            "remove these options; your own settings can go in .claude/settings.local.json",
        ))
    }

    fn classify_startup_error(&self, error_output: &str) -> Option<AgentError> {
        errors::classify_error("", error_output, jiff::Timestamp::now())
    }

    fn api_key_variables(&self) -> &'static [&'static str] {
        &config::API_KEY_VARIABLES
    }

    fn find_configured_key(&self, options: &AgentOptions) -> Option<String> {
        let files = config::read_checkout_settings(options);
        files.iter().rev().find_map(config::SettingsFile::find_api_key)
    }

    fn config_directory_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_CONFIG_DIR")
    }

    fn can_fork(&self, options: &AgentOptions) -> bool {
        fork::can_fork(options)
    }

    fn sandbox_requirements(&self) -> SandboxRequirements {
        sandbox::build_requirements()
    }

    fn create_hook_files(&self, request: &LaunchRequest) -> anyhow::Result<Vec<PathBuf>> {
        sandbox::create_hook_files(request)
    }

    fn build_probes(&self, request: &LaunchRequest) -> Vec<Probe> {
        vec![
            Probe::for_version("claude", INSTALL_HINT),
            probes::build_login_probe(),
            probes::build_permission_probe(request),
        ]
    }
}
