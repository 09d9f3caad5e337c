//! `tickoff init`.

use std::io::Write;

use anyhow::Result;
use tickoff_engine::ops::init::{DetectedCommands, detect_commands};
use tickoff_engine::project::ProjectLocation;
use tickoff_ui::terminal;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::strip_control_characters;

use crate::config::CONFIG_FILE_NAME;

/// Write the detected check and setup commands to a new tickoff.toml
#[derive(clap::Args)]
pub struct InitArgs {}

pub fn run_command() -> Result<u8> {
    let root = ProjectLocation::from_current_directory()?.root;
    let commands = detect_commands(&root);

    let path = root.join(CONFIG_FILE_NAME);
    let mut file = fs_err::File::create_new(&path)
        .map_err(|error| error_with_hint(error, "edit that file, or remove it first"))?;
    file.write_all(format_config_file(&commands).as_bytes())?;

    let format_command =
        |command: Option<&str>| strip_control_characters(command.unwrap_or("none found"));
    terminal::print(&format!(
        "Wrote {}\n  check: {}\n  setup: {}\n",
        path.display(),
        format_command(commands.check.as_deref()),
        format_command(commands.setup.as_deref())
    ));
    for gate in &commands.gates {
        terminal::print(&format!("   gate: {}\n", strip_control_characters(gate)));
    }
    if commands.check.is_some() && !commands.gates.is_empty() {
        terminal::print(
            "The check is commented out, because setting it would disable the gates. Each run detects both.\n",
        );
    }
    Ok(0)
}

fn format_config_file(commands: &DetectedCommands) -> String {
    let check_line = match &commands.check {
        Some(check) if !commands.gates.is_empty() => format!(
            "# Setting it would disable the detected lint, format and type commands.\n# check = {}",
            // A line feed in a directory's name would end the comment.
            toml::Value::from(check.replace('\n', " "))
        ),
        check => format_setting("check", check.as_deref(), "make test"),
    };
    let setup_line = format_setting("setup", commands.setup.as_deref(), "make install");
    format!(
        "\
# Settings for tickoff. Any option of `tickoff --help` is a valid key, without its leading dashes.

# Must pass on the merged tree before a task lands.
{check_line}

# Installs the dependencies in each slot, and runs again when a manifest changes.
{setup_line}

# Ignored files and directories that the check needs, linked from your checkout.
# link = [\".env\"]

# Number of tasks that run concurrently.
# jobs = 4

# The agent CLI, such as claude, codex, copilot, gemini, opencode, pi or qwen.
# harness = \"claude\"

# Maximum total cost in USD. No agent starts once it is reached.
# max-cost = 20
"
    )
}

/// Returns the TOML line that sets `key` to `value`, or a comment with `example` if there is none.
fn format_setting(key: &str, value: Option<&str>, example: &str) -> String {
    match value {
        Some(value) => format!("{key} = {}", toml::Value::from(value)),
        None => format!("# {key} = \"{example}\""),
    }
}
