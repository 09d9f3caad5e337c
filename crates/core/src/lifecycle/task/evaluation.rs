//! Decides what follows from an attempt or from a rejection, and records it in the progress.

use tickoff_util::text::truncate_middle;

use super::response_policy::{Decision, Deferral, ResponsePolicy, has_question};
use crate::lifecycle::progress::TaskProgress;
use crate::lifecycle::retry_policy::{Continuation, RetryDecision};
use crate::lifecycle::session::{AttemptOutcome, SessionStateMachine};
use crate::lifecycle::termination::Termination;
use crate::outcome::{AgentResponse, ChangeSummary, IncompleteReason, Rejection, ReportedOutcome};
use crate::prompt::{self, FollowUp};

const MAX_QUESTION_PROSE_BYTES: usize = 4_000;

/// What follows from an attempt.
#[derive(Debug)]
pub(super) struct Conclusion {
    pub decision: Decision,
    /// The question for the user, if `decision` blocks the task on one.
    pub question: Option<String>,
}

impl From<Decision> for Conclusion {
    fn from(decision: Decision) -> Self {
        Self { decision, question: None }
    }
}

/// Applies the retry limits of `session` and the follow-ups of `response_policy` to one event.
pub(super) struct Evaluator<'a> {
    pub session: &'a mut SessionStateMachine,
    pub response_policy: &'a mut ResponsePolicy,
    pub progress: &'a mut TaskProgress,
}

impl Evaluator<'_> {
    /// `message_count` is the number of messages that the user has sent about the task.
    pub fn evaluate_attempt(
        &mut self,
        outcome: AttemptOutcome,
        changes: &ChangeSummary,
        message_count: usize,
    ) -> Conclusion {
        self.progress.excluded_secrets.extend_from_slice(&changes.withheld_secrets);
        if let Some(reason) = get_unchanged_reason(&outcome) {
            self.progress.record_unchanged(reason, changes.has_changes);
        }
        match (outcome, &changes.uncommittable_reason) {
            (outcome, Some(reason)) => {
                self.evaluate_uncommittable_work(&outcome, reason, changes).into()
            }
            (AttemptOutcome::Failed(decision), None) => Decision::from(decision).into(),
            (AttemptOutcome::Responded(response), None) => {
                let has_new_message = self.progress.has_undelivered_message(message_count);
                let mut decision = self.evaluate_response(&response, changes, has_new_message);
                // The agent has given up on a repair. Only the user can answer a question.
                if self.progress.repair_prompt.is_some() && !has_question(&response.message) {
                    decision = self.escalate_if_blocked(decision);
                }
                Conclusion { question: extract_question(&response, &decision), decision }
            }
        }
    }

    /// `repair_prompt` describes `rejection` for the agent.
    pub fn evaluate_rejection(
        &mut self,
        rejection: &Rejection,
        mut repair_prompt: String,
        is_in_place: bool,
    ) -> Decision {
        let progress = &mut *self.progress;
        if let Rejection::Check { tests, .. } = rejection {
            progress.add_unstable_tests(&tests.unstable);
        }
        let is_command_failure =
            matches!(rejection, Rejection::Check { .. } | Rejection::Hook { .. });
        if is_command_failure && let Some(red_reason) = &progress.red_reason {
            let reason = format!("its test fails until a later task is done: {red_reason}");
            return Decision::Stop(Termination::new(IncompleteReason::Red, reason));
        }

        if is_command_failure && !is_in_place {
            repair_prompt += &prompt::format_clean_copy_notice(&progress.ignored_files);
        }
        progress.repair_prompt = Some(repair_prompt.clone());
        // Unchanged work can pass these in a later run, which then needs no new attempt.
        progress.is_finished = is_command_failure
            || matches!(
                rejection,
                Rejection::Guard { .. } | Rejection::TestChanges { .. } | Rejection::Unproved(_)
            );
        // An initial prompt has this notice already, so `progress.repair_prompt` omits it.
        if matches!(rejection, Rejection::Check { .. }) && !progress.stacked_tasks.is_empty() {
            repair_prompt += prompt::RED_OUTCOME_NOTICE;
        }

        let mut decision = self.decide_repair(rejection, repair_prompt);
        if is_command_failure {
            decision = self.response_policy.defer_if_early(decision);
        }
        // Other tasks and the user cause these two, so a stronger agent would get them as often.
        if !matches!(rejection, Rejection::Conflict { .. } | Rejection::TaskEdited { .. }) {
            decision = self.escalate_if_blocked(decision);
        }
        decision
    }

    /// An agent that has finished is asked once to make its work committable.
    fn evaluate_uncommittable_work(
        &mut self,
        outcome: &AttemptOutcome,
        reason: &str,
        changes: &ChangeSummary,
    ) -> Decision {
        if let AttemptOutcome::Responded(response) = outcome
            && response.outcome.as_ref().is_some_and(ReportedOutcome::is_finished)
            && let Some(concern) = self.response_policy.take_new_concern(changes)
        {
            return Decision::ask(FollowUp::Concern(concern));
        }
        Decision::Stop(Termination::blocked(reason))
    }

    fn evaluate_response(
        &mut self,
        response: &AgentResponse,
        changes: &ChangeSummary,
        has_new_message: bool,
    ) -> Decision {
        let decision = match &changes.loss {
            Some(loss) => self.session.decide_recovery(loss).into(),
            None => match self.response_policy.evaluate_response(response, changes) {
                // The worker excluded files with secrets, so the transferred work is incomplete.
                Decision::Land | Decision::Continue(Continuation::Ask(FollowUp::NoChange))
                    if !changes.withheld_secrets.is_empty() =>
                {
                    let rejection = Rejection::Guard { findings: changes.withheld_secrets.clone() };
                    self.decide_repair(&rejection, prompt::format_repair_prompt(&rejection))
                }
                decision => self.response_policy.defer_response_if_early(decision, response),
            },
        };
        match decision {
            // The message can change the work, or answer what has blocked it.
            Decision::Land | Decision::Stop(_) if has_new_message => {
                Decision::ask(FollowUp::UserMessage)
            }
            decision => decision,
        }
    }

    fn decide_repair(&mut self, rejection: &Rejection, prompt: String) -> Decision {
        let decision = self.session.decide_repair(rejection, prompt);
        if matches!(decision, RetryDecision::Continue(_)) {
            self.response_policy.reset_unclear_response();
        }
        decision.into()
    }

    /// Gives a task that `decision` would block to the agent of `--escalate`, if there is one.
    fn escalate_if_blocked(&mut self, decision: Decision) -> Decision {
        if let Decision::Stop(Termination { cause: IncompleteReason::Blocked, reason }) = &decision
            && let Some(escalation) = self.session.decide_escalation(reason)
        {
            self.progress.is_escalated = true;
            self.response_policy.reset_unclear_response();
            return Decision::Continue(escalation);
        }
        decision
    }
}

/// Returns the agent's reason, if it has responded with the outcome `unchanged`.
pub(super) fn get_unchanged_reason(outcome: &AttemptOutcome) -> Option<&str> {
    match outcome {
        AttemptOutcome::Responded(AgentResponse {
            outcome: Some(ReportedOutcome::Unchanged(reason)),
            ..
        }) => Some(reason),
        _ => None,
    }
}

/// Returns the question in `response`, if `decision` blocks the task on it.
fn extract_question(response: &AgentResponse, decision: &Decision) -> Option<String> {
    let (Decision::Stop(Termination { cause: IncompleteReason::Blocked, reason })
    | Decision::Defer(Deferral::BlockedEarly { reason })) = decision
    else {
        return None;
    };
    match &response.outcome {
        // The prose often lists the options that the outcome only refers to.
        Some(ReportedOutcome::Blocked(text)) if !text.is_empty() && !response.prose.is_empty() => {
            let prose = truncate_middle(&response.prose, MAX_QUESTION_PROSE_BYTES);
            Some(format!("{reason}\n<reply>\n{prose}\n</reply>"))
        }
        // `reason` already quotes any prose.
        _ => Some(reason.clone()),
    }
}
