//! The result of a failed command, as it is reported to the user and to agents.

use serde::{Deserialize, Serialize};

/// The exit status and output of a failed command.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct CommandOutput {
    /// A description of how the command ended, such as "exit code 1".
    pub status: String,
    /// The start and the end of the output, and the first failure lines between them.
    pub excerpt: String,
    /// The path of the file with the full output. It is empty if there is no such file.
    pub log: String,
}

impl CommandOutput {
    /// Returns the last lines of `excerpt`, followed by the path of the full log.
    pub fn format_tail(&self) -> String {
        const MAX_LINE_COUNT: usize = 6;
        const MAX_LINE_CHARACTERS: usize = 200;
        if self.log.is_empty() {
            return "the command has printed nothing".to_owned();
        }
        let lines: Vec<_> = self.excerpt.lines().filter(|line| !line.trim().is_empty()).collect();
        let last_lines = lines[lines.len().saturating_sub(MAX_LINE_COUNT)..].iter();
        let tail: String = last_lines
            .map(|line| format!("| {}\n", crate::text::truncate_line(line, MAX_LINE_CHARACTERS)))
            .collect();
        format!("{tail}full output: {}", self.log)
    }
}
