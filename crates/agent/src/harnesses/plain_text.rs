//! Parses the output of a custom harness that prints text and exits.

use std::collections::HashSet;

use tickoff_util::text::strip_control_characters;

use crate::event::AgentEvent;
use crate::harness::OutputParser;
use crate::request::LaunchRequest;
use crate::response;

/// The final message of a plain command is at least this many trailing bytes of its output.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

pub struct PlainTextParser {
    /// The prompt, which some commands echo before their response.
    prompt_text: String,
    prompt_lines: HashSet<String>,
    /// The end of the output after any echoed prompt.
    output: String,
    /// The prompt is the user's own text, and asks for no outcome.
    is_verbatim: bool,
    /// Exit code 0 means `OUTCOME: done` if the output has no outcome.
    done_on_exit: bool,
}

impl PlainTextParser {
    /// `message` is the text that the command receives.
    pub fn new(request: &LaunchRequest, message: &str, done_on_exit: bool) -> Self {
        let prompt_text = strip_control_characters(message.trim());
        Self {
            prompt_lines: prompt_text.lines().map(|line| line.trim().to_owned()).collect(),
            prompt_text,
            output: String::new(),
            is_verbatim: request.instructions.is_none(),
            done_on_exit: done_on_exit && !request.options.is_read_only,
        }
    }
}

impl OutputParser for PlainTextParser {
    /// Disables the watchdog, because a plain command may print nothing until it exits.
    fn initial_event(&mut self) -> Option<AgentEvent> {
        Some(AgentEvent::UnreportedActivity(true))
    }

    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        let line = strip_control_characters(&String::from_utf8_lossy(line));
        self.output.extend([line.as_str(), "\n"]);
        if self.output.trim_end().ends_with(&self.prompt_text) {
            self.output.clear();
        }
        let retained_bytes = MAX_MESSAGE_BYTES + self.prompt_text.len();
        if self.output.len() > 2 * retained_bytes {
            self.output
                .drain(..self.output.floor_char_boundary(self.output.len() - retained_bytes));
        }
        let is_agent_text = !self.prompt_lines.contains(line.trim());
        Vec::from_iter(is_agent_text.then_some(AgentEvent::Text(line)))
    }

    fn finish(&mut self, exit_code: i32) -> Option<AgentEvent> {
        let mut message = std::mem::take(&mut self.output);
        if self.is_verbatim {
            // In earlier lines, the agent's text is indistinguishable from a file that it printed.
            message = message.trim_end().lines().last().unwrap_or_default().into();
        } else if self.done_on_exit && response::parse_response(&message).outcome.is_none() {
            message += "\nOUTCOME: done";
        }
        (exit_code == 0).then_some(AgentEvent::TurnEnded(Ok(message)))
    }
}
