//! The result of one agent process, and the agent's response.

use serde::{Deserialize, Serialize};

/// The result of one agent process.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum AttemptResult {
    #[serde(rename = "Answered")]
    Responded(AgentResponse),
    Failed(AgentError),
    /// The context window is full. `steps` are the agent's last actions, for the next session.
    ContextFull {
        steps: Vec<String>,
    },
    /// The user closed the interactive session before the agent responded.
    Closed,
    /// The host disconnected or cannot run the attempt, for the given reason. Another host may.
    #[serde(rename = "Displaced")]
    HostUnavailable(String),
    TimedOut,
    Interrupted,
}

impl AttemptResult {
    /// Returns whether the agent reported that its work is complete.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Responded(AgentResponse { outcome: Some(outcome), .. }) if outcome.is_finished())
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum AgentError {
    /// The agent exited or stalled, or the API rejected its request. A retry may succeed.
    Crash(String),
    /// The API is unavailable, which also affects the other agents.
    Outage(String),
    #[serde(rename = "Limit")]
    UsageLimit { resets_at: Option<jiff::Timestamp> },
    /// The harness stopped at the cost limit that it was given.
    OverBudget,
    /// No session can succeed until the user acts, for example by logging in again.
    #[serde(rename = "Unusable")]
    Fatal(String),
}

/// The parsed final message of an agent.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct AgentResponse {
    pub outcome: Option<ReportedOutcome>,
    /// The agent's `SUMMARY:` text for the user.
    #[serde(default)]
    pub summary: Option<String>,
    pub notes: Vec<String>,
    pub subject: Option<String>,
    /// `message` without its closing status lines.
    pub prose: String,
    pub message: String,
}

impl AgentResponse {
    /// Returns whether the agent reported that it is blocked, or reported no outcome.
    pub fn is_blocked_or_unclear(&self) -> bool {
        matches!(self.outcome, Some(ReportedOutcome::Blocked(_)) | None)
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum ReportedOutcome {
    Done,
    Unchanged(String),
    Blocked(String),
    /// The task depends on another task, which the agent identifies with this text.
    Needs(String),
    /// The work is complete, and includes a test that is expected to fail until a later task.
    Red(String),
}

impl ReportedOutcome {
    /// Returns whether the outcome means that the agent's work is complete.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Done | Self::Unchanged(_) | Self::Red(_))
    }
}

/// The question or blocker that an agent reported when it stopped.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct AgentQuestion {
    pub text: String,
    /// The number of messages that the user had sent at that time. A later one may be the answer.
    pub message_count: usize,
}
