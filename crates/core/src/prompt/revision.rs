//! Prompts for work that was finished earlier, and that the user has reviewed since.

use std::path::Path;

use super::follow_up::{OUTCOME_REMINDER, format_user_messages};

/// What has happened since a stored session last responded.
pub struct SessionUpdate<'a> {
    /// The session's directory and the current one, if they differ.
    pub moved_directories: Option<[&'a Path; 2]>,
    /// The task's commit, if it has landed.
    pub revised_commit: Option<&'a str>,
    pub repair_prompt: Option<&'a str>,
    /// The user's messages that the session has not received.
    pub new_messages: &'a [String],
}

/// Returns the notice that the task has landed as `revised_commit`.
pub fn format_follow_up_notice(revised_commit: &str) -> String {
    format!(
        "\nThis task has already landed, as commit {revised_commit:.12}, and is ticked. The user has \
         reviewed it and asks for changes. Make only those. They land as a follow-up commit, which \
         your COMMIT and SUMMARY lines describe.\n"
    )
}

/// Returns the first prompt with which a later run continues a task's session.
pub fn format_session_update(update: &SessionUpdate<'_>) -> String {
    let mut text =
        "Time has passed, and the work of other tasks may have changed the files. Read a \
        file again before you edit it.\n"
            .to_owned();
    if let Some([previous, current]) = update.moved_directories {
        text += &format!(
            "The project is now in {}. Never use the old copy in {}; the same relative paths apply.\n",
            current.display(),
            previous.display()
        );
    }
    match update.revised_commit {
        Some(commit) => text += &format_follow_up_notice(commit),
        None => text += "Your work on the task is in the directory, and has not landed yet.\n",
    }
    text += &format_user_messages(update.new_messages);
    match update.repair_prompt {
        Some(repair_prompt) => format!("{text}\n{repair_prompt}\n"),
        None => format!("{text}\nDo as the user asks, and finish the task. {OUTCOME_REMINDER}\n"),
    }
}
