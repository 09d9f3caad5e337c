//! Asks an agent a question that must change no file: a review, a dependency graph or a new plan.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use tickoff_agent::Agent;
use tickoff_core::lifecycle::{
    AttemptOutcome, Continuation, PendingPrompt, RetryDecision, SessionStateMachine, Termination,
};
use tickoff_core::outcome::IncompleteReason;
use tickoff_core::prompt::FollowUp;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::{format_list, truncate_middle};

use super::agent_session::AgentSession;
use super::client::{PromptSpec, SessionClient, SessionResult};
use super::file_snapshot::FileSnapshot;
use crate::executor::AgentExecutor;
use crate::journal::AgentRole;

const MAX_QUOTED_RESPONSE_BYTES: usize = 20_000;

pub struct ReadOnlyQuery<'a> {
    pub executor: Rc<dyn AgentExecutor>,
    /// Describes the query in the session's name.
    pub session_title: &'a str,
    pub instructions: &'a str,
    pub prompt: &'a str,
}

impl ReadOnlyQuery<'_> {
    /// Returns the first response that `parse` accepts. The agent may correct one invalid response.
    pub async fn run_in_session<T>(
        &self,
        session: &mut AgentSession<'_>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<SessionResult<T>> {
        let reviewed_directory = match session.chain.role {
            AgentRole::Reviewer => self.executor.local_directory(),
            AgentRole::Implementer | AgentRole::Planner | AgentRole::Primer => None,
        };
        let mut client = QueryClient {
            query: self,
            parse: &parse,
            reviewed_directory,
            snapshot: None,
            invalid_response: None,
        };
        session.run_until_complete(self.executor.clone(), &mut client).await
    }
}

struct QueryClient<'a, T> {
    query: &'a ReadOnlyQuery<'a>,
    parse: &'a dyn Fn(&str) -> Result<T, String>,
    /// `None` unless the query is a review on the local host.
    reviewed_directory: Option<PathBuf>,
    /// The reviewed files before the current attempt, if its harness could edit them.
    snapshot: Option<FileSnapshot>,
    /// The response that the agent has been asked to correct.
    invalid_response: Option<String>,
}

impl<T> QueryClient<'_, T> {
    fn format_initial_prompt(&self) -> String {
        let prompt = self.query.prompt;
        match &self.invalid_response {
            Some(response) => {
                format!("{prompt}\nYour previous answer:\n<answer>\n{response}\n</answer>\n")
            }
            None => prompt.into(),
        }
    }

    /// A verdict on edited files would not apply to the files that land.
    fn detect_edits(&mut self) -> Option<Termination> {
        let changed_paths = self.snapshot.take()?.list_changed_paths();
        if changed_paths.is_empty() {
            return None;
        }
        Some(Termination::blocked(format_with_hint(
            format!("the reviewer changed {}", format_list(&changed_paths)),
            "choose a --reviewer that does not edit files",
        )))
    }

    fn handle_invalid_response(&mut self, message: &str, parse_error: String) -> RetryDecision {
        let follow_up = FollowUp::InvalidResponse(parse_error);
        if self.invalid_response.is_some() {
            return RetryDecision::Stop(Termination::blocked(follow_up.format_headline()));
        }
        self.invalid_response =
            Some(truncate_middle(message.trim(), MAX_QUOTED_RESPONSE_BYTES).into_owned());
        RetryDecision::Continue(Continuation::Ask(follow_up))
    }
}

impl<T> SessionClient for QueryClient<'_, T> {
    type Output = T;

    fn prepare_attempt(&mut self, agent: &Agent, pending: &PendingPrompt) -> Result<PromptSpec> {
        if !agent.harness.enforces_read_only() {
            self.snapshot = self.reviewed_directory.as_deref().map(FileSnapshot::capture);
        }
        Ok(PromptSpec {
            session_title: self.query.session_title.into(),
            system_prompt: Some(self.query.instructions.into()),
            prompt: pending.render_text(|| self.format_initial_prompt()),
            stop_phrase: None,
            parent_session: None,
        })
    }

    async fn inspect_outcome(
        &mut self,
        outcome: AttemptOutcome,
        _machine: &mut SessionStateMachine,
    ) -> Result<ControlFlow<T, RetryDecision>> {
        if let Some(termination) = self.detect_edits() {
            return Ok(ControlFlow::Continue(RetryDecision::Stop(termination)));
        }
        let decision = match outcome {
            AttemptOutcome::Responded(response) => match (self.parse)(&response.message) {
                Ok(output) => return Ok(ControlFlow::Break(output)),
                Err(parse_error) => self.handle_invalid_response(&response.message, parse_error),
            },
            // A query leaves no work that a new session could continue from.
            AttemptOutcome::Failed(RetryDecision::Continue(Continuation::Handoff { .. })) => {
                RetryDecision::Stop(Termination::blocked("the context filled up"))
            }
            // Only the caller can acquire another host.
            AttemptOutcome::Failed(RetryDecision::Continue(Continuation::ChangeHost {
                reason,
            })) => RetryDecision::Stop(Termination::new(IncompleteReason::Failed, reason)),
            AttemptOutcome::Failed(decision) => decision,
        };
        Ok(ControlFlow::Continue(decision))
    }
}
