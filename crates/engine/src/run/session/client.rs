//! What a query or a loop iteration supplies to `AgentSession::run_until_complete`.

use std::ops::ControlFlow;

use anyhow::Result;
use tickoff_agent::{Agent, ParentSession};
use tickoff_core::lifecycle::{
    AttemptOutcome, PendingPrompt, RetryDecision, SessionStateMachine, Termination,
};

/// The text that an agent gets for one attempt.
pub struct PromptSpec {
    /// Describes the work in the session's name.
    pub session_title: String,
    pub system_prompt: Option<String>,
    pub prompt: String,
    /// The agent's process is ended when it prints this phrase.
    pub stop_phrase: Option<String>,
    /// The session of which a new session is a fork.
    pub parent_session: Option<ParentSession>,
}

pub enum SessionResult<T> {
    Completed(T),
    Stopped(Termination),
}

pub trait SessionClient {
    type Output;

    /// Returns the text for `agent`, which starts immediately afterwards.
    fn prepare_attempt(&mut self, agent: &Agent, pending: &PendingPrompt) -> Result<PromptSpec>;

    /// Returns `Break` with the output if the work is complete, and otherwise what to do next.
    async fn inspect_outcome(
        &mut self,
        outcome: AttemptOutcome,
        machine: &mut SessionStateMachine,
    ) -> Result<ControlFlow<Self::Output, RetryDecision>>;
}
