//! Maps tickoff's permission modes to those of Claude Code.

use tickoff_util::diagnostic::format_with_hint;

use crate::arguments::{Arity, OptionSpec};
use crate::options::{AgentOptions, Permissions};

/// If the user passes one of these options, tickoff selects no mode.
const MODE_OPTIONS: [&str; 2] = ["--permission-mode", "--dangerously-skip-permissions"];

/// The user's options that would override read-only mode, starting with `MODE_OPTIONS`.
const PERMISSION_OPTIONS: [OptionSpec; 4] = [
    ("--permission-mode", Arity::One),
    ("--dangerously-skip-permissions", Arity::Zero),
    ("--tools", Arity::Variadic),
    ("--mcp-config", Arity::Variadic),
];

/// Returns the user's arguments that apply. A primed session keeps those that select tools.
pub fn select_user_arguments(options: &AgentOptions) -> Vec<&str> {
    let option_count =
        if options.is_primer { MODE_OPTIONS.len() } else { PERMISSION_OPTIONS.len() };
    options.select_arguments(&PERMISSION_OPTIONS[..option_count])
}

pub fn select_permission_arguments(options: &AgentOptions) -> &'static [&'static str] {
    if options.is_primer {
        return &["--permission-mode", "dontAsk"];
    }
    if options.is_read_only {
        return &[
            "--tools",
            "Read,Grep,Glob",
            "--strict-mcp-config",
            "--permission-mode",
            "dontAsk",
        ];
    }
    if options.has_any_option(&MODE_OPTIONS) {
        return &[];
    }
    match options.permissions {
        Permissions::Auto => &["--permission-mode", "auto"],
        Permissions::Bypass => &["--dangerously-skip-permissions"],
        Permissions::Harness => &[],
    }
}

/// Returns whether tickoff requests auto mode. Claude Code silently uses another mode if the model
/// or the settings do not support it.
pub fn expects_auto_mode(options: &AgentOptions) -> bool {
    options.permissions == Permissions::Auto
        && !options.is_read_only
        && !options.has_any_option(&MODE_OPTIONS)
}

pub fn format_mode_fallback_error(model: &str, mode: &str) -> String {
    format_with_hint(
        format!(
            "Claude Code has no auto permission mode with {model} and these settings, and fell \
             back to `{mode}`, which denies edits"
        ),
        "choose another model with -m, or another mode with -P harness or -P bypass",
    )
}
