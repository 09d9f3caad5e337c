//! The harness for the demo's scripted agent, which is this binary and prints serialized events.

use std::process::Command;

use crate::event::AgentEvent;
use crate::harness::{AgentInput, Harness, LaunchSpec, OutputParser, UsageReporting};
use crate::request::LaunchRequest;

pub const NAME: &str = "scripted";
/// The first argument that makes the binary the scripted agent.
pub const SUBCOMMAND: &str = "__scripted-agent";

pub struct Scripted;

impl Harness for Scripted {
    fn label(&self) -> &str {
        "the built-in scripted agent (no model)"
    }

    fn install_hint(&self) -> &str {
        "reinstall tickoff"
    }

    fn usage_reporting(&self) -> UsageReporting {
        UsageReporting::Cost
    }

    fn build_launch_spec(&self, request: &LaunchRequest) -> LaunchSpec {
        let mut command =
            Command::new(std::env::current_exe().unwrap_or_else(|_| "tickoff".into()));
        command.arg(SUBCOMMAND);
        LaunchSpec::new(command, AgentInput::Text(request.prompt.into()), Self)
    }
}

impl OutputParser for Scripted {
    fn parse_line(&mut self, line: &[u8]) -> Vec<AgentEvent> {
        Vec::from_iter(serde_json::from_slice(line).ok())
    }
}
