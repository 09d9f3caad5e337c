//! The command with which the user runs tickoff, such as `npx tickoff`, for the commands that it suggests.

use std::borrow::Cow;
use std::sync::OnceLock;

/// Passes the command to another tickoff process, whose own parent is not the launcher.
pub const PROGRAM_COMMAND_VARIABLE: &str = "TICKOFF_PROGRAM_COMMAND";

static PROGRAM_COMMAND: OnceLock<String> = OnceLock::new();

/// Only the first call has an effect.
pub fn set_program_command(command: String) {
    _ = PROGRAM_COMMAND.set(command);
}

pub fn get_program_command() -> &'static str {
    PROGRAM_COMMAND.get().map_or("tickoff", String::as_str)
}

/// Makes each command that `text` suggests in backticks start with [`get_program_command`].
pub fn qualify_commands(text: &str) -> Cow<'_, str> {
    match PROGRAM_COMMAND.get() {
        Some(command) => text.replace("`tickoff ", &format!("`{command} ")).into(),
        None => text.into(),
    }
}
