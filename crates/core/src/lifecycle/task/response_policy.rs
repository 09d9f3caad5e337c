//! Decides what follows from an agent's response, given the changes that the agent made.

use std::mem::{Discriminant, discriminant};

use crate::lifecycle::retry_policy::{Continuation, RetryDecision};
use crate::lifecycle::termination::Termination;
use crate::outcome::{AgentResponse, ChangeSummary, Concern, IncompleteReason, ReportedOutcome};
use crate::prompt::FollowUp;

/// What a task does after an attempt or a rejected landing.
#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Land,
    Continue(Continuation),
    Defer(Deferral),
    Stop(Termination),
}

impl Decision {
    pub fn ask(follow_up: FollowUp) -> Self {
        Self::Continue(Continuation::Ask(follow_up))
    }
}

impl From<RetryDecision> for Decision {
    fn from(decision: RetryDecision) -> Self {
        match decision {
            RetryDecision::Continue(continuation) => Self::Continue(continuation),
            RetryDecision::Stop(termination) => Self::Stop(termination),
        }
    }
}

/// Why a task runs again after other tasks have landed.
#[derive(Debug, PartialEq)]
pub(super) enum Deferral {
    /// The agent needs the task with this name.
    NeedsTask(String),
    /// The task started ahead of file order, and found nothing to change or failed its check.
    StartedEarly { reason: String },
    /// The task started ahead of file order, and its agent is blocked. The user is shown `reason`.
    BlockedEarly { reason: String },
}

impl Deferral {
    /// Returns the task's result after its new dependencies are recorded.
    pub fn into_termination(self) -> Termination {
        match self {
            Self::NeedsTask(name) => {
                Termination::new(IncompleteReason::Deferred, format!("it needs {name}"))
            }
            Self::StartedEarly { reason } => Termination::new(
                IncompleteReason::Deferred,
                format!("it started too early: {reason}"),
            ),
            Self::BlockedEarly { reason } => Termination::new(
                IncompleteReason::DeferredBlocked,
                format!("{reason}\nit started ahead of file order, and runs again in that order"),
            ),
        }
    }

    /// Returns the task's result if it has no task to wait for.
    pub fn into_blocked(self) -> Termination {
        Termination::blocked(match self {
            Self::NeedsTask(name) => {
                format!("it needs {name}, which is not a task that it can wait for")
            }
            Self::StartedEarly { reason } | Self::BlockedEarly { reason } => reason,
        })
    }
}

/// Remembers which follow-ups the agent has had, so that none is repeated.
pub(super) struct ResponsePolicy {
    /// The task started before earlier open tasks, which only the inferred graph permits.
    is_early: bool,
    /// The prose of the unclear response that the agent was last asked to clarify.
    unclear_prose: Option<String>,
    raised_concerns: Vec<Discriminant<Concern>>,
}

impl ResponsePolicy {
    pub fn new(is_early: bool) -> Self {
        Self { is_early, unclear_prose: None, raised_concerns: Vec::new() }
    }

    /// Returns the decision for `response`. The agent is asked once about an unclear response.
    pub fn evaluate_response(
        &mut self,
        response: &AgentResponse,
        changes: &ChangeSummary,
    ) -> Decision {
        let follow_up = match &response.outcome {
            Some(ReportedOutcome::Blocked(reason)) if reason.is_empty() => {
                let text = append_summary(&response.prose, response);
                return Decision::Stop(Termination::blocked_with_quote("the agent gave up", &text));
            }
            Some(ReportedOutcome::Blocked(reason)) => {
                return Decision::Stop(Termination::blocked(append_summary(reason, response)));
            }
            Some(ReportedOutcome::Needs(name)) => {
                return Decision::Defer(Deferral::NeedsTask(name.clone()));
            }
            Some(ReportedOutcome::Unchanged(_)) if self.is_early => {
                let reason = "it found nothing to change".into();
                return Decision::Defer(Deferral::StartedEarly { reason });
            }
            None if !changes.has_ticked_own_task => FollowUp::NoOutcome,
            _ if let Some(concern) = self.take_new_concern(changes) => {
                return Decision::ask(FollowUp::Concern(concern));
            }
            Some(ReportedOutcome::Unchanged(_)) => return Decision::Land,
            _ if changes.has_changes => return Decision::Land,
            Some(ReportedOutcome::Done | ReportedOutcome::Red(_)) | None => FollowUp::NoChange,
        };
        let Some(mut prose) = self.unclear_prose.replace(response.prose.clone()) else {
            return Decision::ask(follow_up);
        };
        // The first response often holds the question, and the second only refers to it.
        if prose != response.prose {
            prose = format!("{prose}\n{}", response.prose);
        }
        Decision::Stop(Termination::blocked_with_quote(&follow_up.format_headline(), &prose))
    }

    /// Stops treating the task as early, because file order would give its agent the same files.
    pub fn disable_deferral(&mut self) {
        self.is_early = false;
    }

    /// Lets the agent be asked about an unclear response again, because a repair is new work.
    pub fn reset_unclear_response(&mut self) {
        self.unclear_prose = None;
    }

    /// Returns the first concern of a kind that the agent has not been asked about, and records it.
    pub fn take_new_concern(&mut self, changes: &ChangeSummary) -> Option<Concern> {
        let is_new = |concern: &&Concern| !self.raised_concerns.contains(&discriminant(*concern));
        let concern = changes.concerns.iter().find(is_new)?;
        self.raised_concerns.push(discriminant(concern));
        Some(concern.clone())
    }

    /// Defers an early task that `decision` would block. An error in the inferred graph may cost
    /// time, but must not change a task's result.
    pub fn defer_if_early(&self, decision: Decision) -> Decision {
        match decision {
            Decision::Stop(Termination { cause: IncompleteReason::Blocked, reason })
                if self.is_early =>
            {
                Decision::Defer(Deferral::StartedEarly { reason })
            }
            decision => decision,
        }
    }

    /// Like [`Self::defer_if_early`], for a `decision` that follows from `response`. If the agent is
    /// blocked or unclear, the user is shown its reason, and a question is not deferred.
    pub fn defer_response_if_early(
        &self,
        decision: Decision,
        response: &AgentResponse,
    ) -> Decision {
        match decision {
            decision if !response.is_blocked_or_unclear() => self.defer_if_early(decision),
            // No earlier task can answer a question, so another session would only repeat it.
            Decision::Stop(Termination { cause: IncompleteReason::Blocked, reason })
                if self.is_early && !has_question(&reason) && !has_question(&response.prose) =>
            {
                Decision::Defer(Deferral::BlockedEarly { reason })
            }
            decision => decision,
        }
    }
}

/// Returns whether a sentence in `text` ends with a question mark.
pub(super) fn has_question(text: &str) -> bool {
    text.split_whitespace().any(|word| {
        word.trim_end_matches(['"', '\'', '”', '*', '_', ')']).ends_with(['?', '؟'])
            || word.contains('？')
    })
}

/// A blocked task has no commit message, so the summary of `response` is shown with `reason`.
fn append_summary(reason: &str, response: &AgentResponse) -> String {
    match &response.summary {
        Some(summary) => format!("{reason}\n{summary}"),
        None => reason.to_owned(),
    }
}
