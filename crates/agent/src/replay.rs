//! Test support: runs a parser on output that was captured from a real harness.

use tickoff_core::outcome::{AgentError, Usage};

use crate::event::AgentEvent;
use crate::harness::{Harness, OutputParser};
use crate::options::AgentOptions;
use crate::request::{LaunchRequest, SessionState};

pub struct Replay(pub Vec<AgentEvent>);

pub fn create_parser(harness: &dyn Harness, previous_usage: Usage) -> Box<dyn OutputParser> {
    let session = SessionState { usage: previous_usage, ..SessionState::generate() };
    harness
        .build_launch_spec(&LaunchRequest::with_placeholders(&AgentOptions::default(), &session))
        .parser
}

impl Replay {
    /// Parses `tests/streams/{name}.jsonl`.
    pub fn from_capture(mut parser: Box<dyn OutputParser>, name: &str, exit_code: i32) -> Self {
        let path = format!("{}/tests/streams/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
        let stream = fs_err::read_to_string(path).unwrap();
        let mut events: Vec<_> =
            stream.lines().flat_map(|line| parser.parse_line(line.as_bytes())).collect();
        events.extend(parser.finish(exit_code));
        Self(events)
    }

    pub fn get_last_turn(&self) -> Result<&str, &AgentError> {
        let last = self.0.iter().rev().find_map(|event| match event {
            AgentEvent::TurnEnded(turn) => Some(turn.as_deref()),
            _ => None,
        });
        last.expect("no turn has ended")
    }

    pub fn has_fatal_error(&self, cause: &str) -> bool {
        matches!(self.get_last_turn(), Err(AgentError::Fatal(reason)) if reason.contains(cause))
    }

    pub fn get_last_usage(&self) -> Usage {
        let last = self.0.iter().rev().find_map(|event| match event {
            AgentEvent::Usage(usage) => Some(*usage),
            _ => None,
        });
        last.expect("no usage was reported")
    }

    pub fn get_token_counts(&self) -> [u64; 4] {
        let Usage { input, output, cache_write, cache_read, .. } = self.get_last_usage();
        [input, output, cache_write, cache_read]
    }

    pub fn list_tool_calls(&self) -> Vec<String> {
        let calls = self.0.iter().filter_map(|event| match event {
            AgentEvent::ToolStarted { name, detail, .. } => Some(format!("{name} {detail}")),
            _ => None,
        });
        calls.collect()
    }
}
