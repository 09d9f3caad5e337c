//! The parts of a landed commit's message that tickoff reads back.

use tickoff_util::text::truncate_line;

/// The key of the trailer that names a task which the commit lands.
pub const TASK_TRAILER: &str = "Tickoff-Task";
/// The key of the trailer that names a task which the commit reverts.
pub const UNDO_TRAILER: &str = "Tickoff-Undo";
/// The key of the trailer that names the commit which a follow-up commit of the same task revises.
pub const REVISION_TRAILER: &str = "Tickoff-Revises";
/// The key of the trailer that follows those above if the tasks are tickets. Its value is a random
/// id, which survives a rebase or a squash, unlike the commit's hash.
pub const CHANGE_TRAILER: &str = "Tickoff-Change";

/// Returns the value of the trailer `key`, if `line` is one.
pub fn parse_trailer<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.strip_prefix(key)?.strip_prefix(": ")
}

/// Indents each line of `text` that could be read as one of these trailers.
pub fn escape_trailers(text: &str) -> String {
    let escape_line = |line: &str| {
        let indent = if line.starts_with("Tickoff-") { " " } else { "" };
        format!("{indent}{line}")
    };
    text.split_inclusive('\n').map(escape_line).collect()
}

/// Returns the notes in the commit message `message`, each unwrapped to one line.
pub fn parse_notes(message: &str) -> Vec<String> {
    let unwrap_note = |text: &str| {
        let first_paragraph = text.split("\n\n").next().unwrap_or_default();
        truncate_line(first_paragraph, usize::MAX)
    };
    message.split("\n- ").skip(1).map(unwrap_note).collect()
}
