//! The paths and variables that Claude Code needs in a sandbox.

use std::path::PathBuf;

use anyhow::Result;
use tickoff_sys::sandbox::SandboxRequirements;
use tickoff_util::diagnostic::format_with_hint;

use super::message_queue::MessageQueue;
use crate::harness::is_variable_set;
use crate::request::LaunchRequest;

/// The paths that stay read-only. Every command of a running session sources the scripts in
/// `session-env/` and `shell-snapshots/`.
const SETTINGS_PATHS: &str = "settings.json daemon.json CLAUDE.md loop.md agents/ commands/ daemon/ hooks/ jobs/ local/ \
    output-styles/ plugins/ rules/ skills/ session-env/ shell-snapshots/";

/// The variables with which Claude Code does not need the login in the macOS keychain.
const LOGIN_VARIABLES: [&str; 6] = [
    "CLAUDE_CODE_OAUTH_TOKEN",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

/// Returns an error message if Claude Code would need the keychain. The sandbox hides it, because it
/// holds all of the user's passwords.
pub fn find_login_problem() -> Option<String> {
    let needs_keychain =
        cfg!(target_os = "macos") && !LOGIN_VARIABLES.into_iter().any(is_variable_set);
    needs_keychain.then(|| {
        format_with_hint(
            "--sandbox hides the macOS keychain, in which Claude Code stores its login",
            "run `claude setup-token`, and set CLAUDE_CODE_OAUTH_TOKEN to the token that it prints",
        )
    })
}

pub fn build_requirements() -> SandboxRequirements {
    let mut requirements = SandboxRequirements {
        state_directories: Vec::from_iter(SandboxRequirements::resolve_directory(
            "CLAUDE_CONFIG_DIR",
            ".claude",
        )),
        read_only_entries: SETTINGS_PATHS,
        // The legacy location of `.claude.json`. An empty file there could shadow the current one.
        read_only_patterns: &[".config.json"],
        credential_variables: vec!["ANTHROPIC_*".into(), "CLAUDE_*".into()],
        ..SandboxRequirements::default()
    };
    // `.claude.json` has the commands of MCP servers, so it must stay read-only. It is in the writable
    // state directory only if `CLAUDE_CONFIG_DIR` is set.
    let custom_directory = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    requirements
        .credential_files
        .extend(custom_directory.map(|directory| directory.join(".claude.json")));
    if is_variable_set("CLAUDE_CODE_USE_BEDROCK") {
        requirements.credential_files.extend(std::env::home_dir().map(|home| home.join(".aws")));
        requirements = requirements.with_variables(&["AWS_*"]);
    }
    if is_variable_set("CLAUDE_CODE_USE_VERTEX") {
        requirements = requirements.with_google_cloud();
    }
    requirements
}

/// Returns the path that the session's hooks write to, and creates it if it is a directory.
pub fn create_hook_files(request: &LaunchRequest) -> Result<Vec<PathBuf>> {
    let path = if request.options.is_interactive {
        request.log_path.to_owned()
    } else {
        MessageQueue::for_log(request.log_path).create_directory()?
    };
    Ok(vec![path])
}
