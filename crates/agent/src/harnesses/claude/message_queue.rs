//! Delivers the user's messages to a running session, through a hook that runs after each tool call.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tickoff_sys::fs;
use tickoff_util::text::quote_for_shell;
use tracing::debug;

/// A directory with one file for each message. Only Claude Code reads it.
pub struct MessageQueue(PathBuf);

impl MessageQueue {
    pub fn for_log(log: &Path) -> Self {
        Self(log.with_extension("mail"))
    }

    /// Creates the directory before the first message, because a sandbox can allow only existing paths.
    pub(super) fn create_directory(self) -> anyhow::Result<PathBuf> {
        fs::create_private_dir(&self.0).map(|()| self.0)
    }

    /// Returns the hooks for `--settings`. Each tool call of the main agent consumes the oldest message.
    pub(super) fn build_hooks(&self) -> Value {
        let directory = quote_for_shell(&self.0.to_string_lossy());
        let command = format!(
            r#"test -d {directory} || exec cat >/dev/null; grep '"agent_id":' >/dev/null || for m in {directory}/*.json; do mv "$m" "$m.read" 2>/dev/null && exec cat "$m.read"; done; true"#
        );
        json!({"PostToolUse": [{"hooks": [{"type": "command", "command": command}]}]})
    }

    /// Adds the message with the 1-based `number`. If it cannot be written, it stays undelivered.
    pub fn enqueue(&self, number: usize, text: &str) {
        let output = json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": text}});
        let path = self.get_message_path(number, "json");
        let result =
            fs::create_private_dir(&self.0).and_then(|()| fs::write_record(&path, &output));
        match result {
            Ok(()) => debug!(path = %path.display(), "queued a user message"),
            Err(error) => debug!(path = %path.display(), %error, "cannot queue a user message"),
        }
    }

    /// Returns how many messages the agent has received, including the `prompt_message_count` in its prompt.
    pub fn count_delivered(&self, prompt_message_count: usize) -> usize {
        prompt_message_count
            + (prompt_message_count + 1..)
                .take_while(|&number| self.get_message_path(number, "json.read").exists())
                .count()
    }

    fn get_message_path(&self, number: usize, extension: &str) -> PathBuf {
        self.0.join(format!("{number:06}.{extension}"))
    }
}
