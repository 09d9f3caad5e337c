//! The events that every harness's output is converted to.

use serde::{Deserialize, Serialize};
use tickoff_core::outcome::{AgentError, Usage};

/// An event in an agent's output. The serialized names are part of the fleet protocol.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum AgentEvent {
    /// A turn starts in the session with this id, which a later process can resume.
    #[serde(rename = "Session")]
    TurnStarted(String),
    /// Text from the main agent, excluding subagents, tool output and the prompt.
    Text(String),
    /// A call of the tool `name` has started. `detail` is its main argument.
    #[serde(rename = "Tool")]
    ToolStarted { id: String, name: String, detail: String },
    /// The tool call with this id has ended. The id is `None` if it cannot be parsed.
    ToolEnded(Option<String>),
    /// Whether the agent may be running a tool call or a new turn that the harness has not reported.
    /// While it is true, the watchdog is disabled for a running turn.
    #[serde(rename = "Unseen")]
    UnreportedActivity(bool),
    /// The number of the agent's background tasks, which keep the process alive.
    #[serde(rename = "Background")]
    BackgroundTaskCount(usize),
    /// The current size of the context, in tokens.
    #[serde(rename = "Context")]
    ContextSize(u64),
    /// The size of the model's context window, in tokens.
    #[serde(rename = "Window")]
    ContextWindow(u64),
    /// Permission to use the tool with this name was denied.
    #[serde(rename = "Denied")]
    ToolDenied(String),
    /// The cumulative usage of this process.
    #[serde(rename = "Spent")]
    Usage(Usage),
    /// `--prices` has no entry for this model, so the cost is unknown.
    UnpricedModel(String),
    /// Paid extra usage has begun.
    Overage { resets_at: Option<jiff::Timestamp> },
    /// A request has failed, and the harness may keep retrying it for hours.
    Retrying { failure: AgentError, message: String },
    /// The harness's text for the failure that follows.
    ErrorMessage(String),
    /// The session bills an API key, which comes from this source.
    BilledKey(String),
    /// Whether the agent is waiting for input from the user at the terminal.
    #[serde(rename = "AwaitsPerson")]
    AwaitingUser(bool),
    /// A message that the user has typed may start another turn after the one that has ended.
    InputPending,
    /// A line to write to the agent's standard input.
    Reply(String),
    /// A turn has ended with this final message or error. Only the last turn counts.
    TurnEnded(Result<String, AgentError>),
}
