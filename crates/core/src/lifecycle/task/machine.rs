//! The transitions of a task between its states.

use tickoff_util::diagnostic::format_with_hint;

use super::action::{RequestingAgent, ReviewKind, TaskAction, TaskEffect, TaskStep};
use super::evaluation::{Conclusion, Evaluator, get_unchanged_reason};
use super::event::{
    AttemptInputs, BaseResolution, DependencyResult, HostAvailability, ReviewResult, TaskEvent,
    WorkInspection,
};
use super::response_policy::{Decision, Deferral, ResponsePolicy};
use super::review::{ReviewDecision, evaluate_review};
use super::spec::TaskSpec;
use super::speculation::{MissingBase, requires_landed_base};
use super::state::{HostPurpose, TaskState};
use crate::lifecycle::progress::TaskProgress;
use crate::lifecycle::retry_policy::{Continuation, RetryDecision};
use crate::lifecycle::session::{
    AttemptOutcome, AttemptReport, PendingPrompt, SessionEffect, SessionEvent, SessionPhase,
    SessionStateMachine, SessionStep,
};
use crate::lifecycle::termination::Termination;
use crate::outcome::{
    AgentQuestion, AttemptResult, ChangeSummary, Concern, IncompleteReason, LandingResult,
    Rejection, ReportedOutcome, TaskResult,
};
use crate::plan::TaskKey;
use crate::prompt::{self, FollowUp};

/// The next state, and the action whose event that state waits for.
type Transition = (TaskState, TaskAction);

/// Takes one task from its start to its result. See `TaskState` for the life cycle.
pub struct TaskStateMachine {
    spec: TaskSpec,
    state: TaskState,
    session: SessionStateMachine,
    response_policy: ResponsePolicy,
    review_count: usize,
    /// The number of user messages that the current harness session has worked on without
    /// responding. A new session needs them again, so the progress does not count them.
    session_message_count: usize,
    missing_base: MissingBase,
    /// The effects of the event that is being handled.
    effects: Vec<TaskEffect>,
}

impl TaskStateMachine {
    pub fn new(spec: TaskSpec, session: SessionStateMachine) -> Self {
        Self {
            response_policy: ResponsePolicy::new(spec.is_early),
            spec,
            state: TaskState::Created,
            session,
            review_count: 0,
            session_message_count: 0,
            missing_base: MissingBase::default(),
            effects: Vec::new(),
        }
    }

    pub fn get_state_name(&self) -> &'static str {
        (&self.state).into()
    }

    /// Returns the step that follows from `event`, and updates `progress`.
    ///
    /// `progress` is borrowed because it is stored in one commit with the work: when the workspace
    /// recovers work from a lost host, it replaces both together.
    pub fn handle_event(&mut self, event: TaskEvent, progress: &mut TaskProgress) -> TaskStep {
        let state = std::mem::replace(&mut self.state, TaskState::Finished);
        let (state, action) = self.apply_event(state, event, progress);
        self.state = state;
        TaskStep { effects: std::mem::take(&mut self.effects), action }
    }

    /// The transition table. This method and those that it calls append to `effects`.
    fn apply_event(
        &mut self,
        state: TaskState,
        event: TaskEvent,
        progress: &mut TaskProgress,
    ) -> Transition {
        use {TaskEvent as Event, TaskState as State};
        match (state, event) {
            (State::Created, Event::Started { blocker }) => self.start_task(blocker),
            (State::InspectingWork, Event::WorkInspected(inspection)) => {
                self.restore_work(inspection, progress)
            }
            (State::RestoringWork { remaining_red_tasks }, Event::WorkMerged { conflict }) => {
                if let Some(conflict) = conflict {
                    progress.record_rejection(&conflict);
                    progress.repair_prompt = Some(self.missing_base.take_repair_prompt(&conflict));
                    self.effects.push(TaskEffect::SaveWork);
                }
                self.missing_base = MissingBase::default();
                self.stack_next_red_task(remaining_red_tasks, progress)
            }

            (State::AcquiringHost { purpose, has_waited }, Event::HostAcquired { is_new_host }) => {
                self.handle_acquired_host(purpose, has_waited, is_new_host, progress)
            }
            (
                State::AcquiringHost { purpose, has_waited },
                Event::HostUnavailable(availability),
            ) => self.wait_for_host(purpose, has_waited, availability),
            (State::ReloadingTask { purpose, has_host }, Event::TaskReloaded { is_open }) => {
                if !is_open {
                    let reason = "it is no longer open in the plan";
                    stop_task(Termination::new(IncompleteReason::Removed, reason))
                } else if has_host {
                    self.use_host(purpose, progress)
                } else {
                    acquire_host(purpose, false)
                }
            }

            (State::AwaitingBudget, Event::Session(event)) => {
                self.handle_budget_event(event, progress)
            }
            (State::PreparingAttempt, Event::AttemptPrepared(inputs)) => {
                self.start_attempt(inputs, progress)
            }
            (State::RunningAttempt, Event::AttemptEnded { report, delivered_message_count }) => {
                self.handle_attempt(report, delivered_message_count, progress)
            }
            (
                State::CollectingChanges(outcome),
                Event::ChangesCollected { changes, message_count },
            ) => self.handle_changes(outcome, &changes, message_count, progress),
            (State::ResolvingBase(conclusion), Event::BaseResolved(resolution)) => {
                self.handle_resolved_base(conclusion, resolution, progress)
            }
            (State::ReplacingBase, Event::WorkMerged { conflict }) => {
                self.handle_replaced_base(conflict.as_ref(), progress)
            }
            (State::RecordingDependency(deferral), Event::DependencyRecorded(result)) => {
                self.handle_dependency(deferral, result, progress)
            }

            (State::CheckingStackedTasks, Event::DeletedTasksFound(keys)) => {
                self.handle_deleted_tasks(&keys, progress)
            }
            (State::AwaitingBaseTasks, Event::BaseTasksQueued { abandoned_tasks }) => {
                match self.missing_base.add_abandoned_tasks(abandoned_tasks, progress) {
                    Some(termination) => stop_task(termination),
                    None => (State::Queued, TaskAction::ReadUserInput),
                }
            }
            (State::Queued, Event::UserInputRead { is_cancelled, message_count }) => {
                if is_cancelled {
                    stop_task(Termination::interrupted())
                } else if progress.has_undelivered_message(message_count) {
                    self.apply_decision(Decision::ask(FollowUp::UserMessage), progress)
                } else {
                    (State::Landing, TaskAction::Land)
                }
            }
            (State::Landing, Event::LandingEnded { result, message_count }) => {
                self.handle_landing(result, message_count, progress)
            }
            (State::Landing, Event::LandingCancelledByMessage) => {
                self.apply_decision(Decision::ask(FollowUp::UserMessage), progress)
            }
            (State::Landing, Event::OptionsInvalid(reason)) => {
                stop_task(Termination::blocked(reason))
            }
            (State::Reviewing(kind), Event::ReviewEnded(result)) => {
                self.handle_review(kind, result, progress)
            }

            (state, event) => {
                let state: &str = state.into();
                let event: &str = event.into();
                let reason = format!("internal error: unexpected event {event} in state {state}");
                stop_task(Termination::new(IncompleteReason::Halted, reason))
            }
        }
    }

    fn apply_decision(&mut self, decision: Decision, progress: &mut TaskProgress) -> Transition {
        match decision {
            Decision::Land => self.request_landing(progress),
            Decision::Continue(continuation) => {
                let step = self.session.apply_decision(RetryDecision::Continue(continuation));
                self.apply_session_step(step, progress)
            }
            Decision::Defer(deferral) => {
                let action = match &deferral {
                    Deferral::NeedsTask(name) => TaskAction::AddDependency(name.clone()),
                    Deferral::StartedEarly { .. } | Deferral::BlockedEarly { .. } => {
                        TaskAction::RequireFileOrder
                    }
                };
                (TaskState::RecordingDependency(deferral), action)
            }
            Decision::Stop(termination) => stop_task(termination),
        }
    }

    /// Follows the session's cycle, and adds the task's own steps: it acquires a host before the
    /// budget check, checks out the work before the attempt, and collects the changes after it.
    fn apply_session_step(&mut self, step: SessionStep, progress: &mut TaskProgress) -> Transition {
        self.effects.extend(step.effects.into_iter().map(TaskEffect::Session));
        match step.next_phase {
            SessionPhase::CheckBudget => request_attempt(progress),
            SessionPhase::ReserveBudget(reservation) => {
                (TaskState::AwaitingBudget, TaskAction::ReserveBudget(reservation))
            }
            SessionPhase::RunAttempt => {
                progress.is_finished = false;
                progress.is_approved = false;
                progress.pending_commit = None;
                (TaskState::PreparingAttempt, TaskAction::PrepareAttempt)
            }
            SessionPhase::InspectOutcome(outcome) => {
                (TaskState::CollectingChanges(outcome), TaskAction::CollectChanges)
            }
            SessionPhase::Stop(termination) => stop_task(termination),
        }
    }

    // Restoring saved work.

    fn start_task(&mut self, blocker: Option<String>) -> Transition {
        if let Some(reason) = blocker {
            return stop_task(Termination::blocked(reason));
        }
        // In place, the base must be checked before the first agent modifies the directory.
        if self.spec.is_in_place {
            self.effects.push(TaskEffect::WaitForBaseline);
        }
        (TaskState::InspectingWork, TaskAction::InspectWork)
    }

    fn restore_work(
        &mut self,
        inspection: WorkInspection,
        progress: &mut TaskProgress,
    ) -> Transition {
        if inspection.has_saved_work {
            self.effects.push(TaskEffect::ReportResuming);
        }
        progress.has_pending_base = self.spec.has_pending_base;
        if let Some(follow_up) = &self.spec.follow_up
            && progress.revised_commit.is_none()
        {
            progress.revised_commit = Some(follow_up.revised_commit.clone());
            progress.delivered_message_count = follow_up.message_count;
        }
        let is_outdated = inspection.was_modified_externally
            || progress.content_hash != self.spec.content_hash
            || progress.has_undelivered_message(inspection.message_count);
        progress.is_finished &= !is_outdated;
        self.missing_base = MissingBase::from_saved_work(&self.spec, progress);
        progress.is_escalated &= progress.content_hash == self.spec.content_hash;
        if progress.is_escalated
            && let Some(escalation) = self.session.decide_escalation("it had the task before")
        {
            let step = self.session.apply_decision(RetryDecision::Continue(escalation));
            self.effects.extend(step.effects.into_iter().map(TaskEffect::Session));
        }
        progress.id.clone_from(&self.spec.id);
        progress.title.clone_from(&self.spec.title);
        progress.content_hash.clone_from(&self.spec.content_hash);
        let remaining_red_tasks = self.spec.red_tasks.clone();
        if progress.is_finished {
            // The landing merges finished work with the tip.
            return self.stack_next_red_task(remaining_red_tasks, progress);
        }
        (TaskState::RestoringWork { remaining_red_tasks }, TaskAction::UpdateBase)
    }

    /// The last red task of a chain contains the work of those before it, so it is merged first.
    fn stack_next_red_task(
        &mut self,
        mut remaining_red_tasks: Vec<TaskKey>,
        progress: &TaskProgress,
    ) -> Transition {
        match remaining_red_tasks.pop() {
            Some(key) => {
                (TaskState::RestoringWork { remaining_red_tasks }, TaskAction::StackOn(key))
            }
            None if progress.is_finished => self.request_landing(progress),
            None => request_attempt(progress),
        }
    }

    // Acquiring a host and budget.

    fn wait_for_host(
        &mut self,
        purpose: HostPurpose,
        has_waited: bool,
        availability: HostAvailability,
    ) -> Transition {
        if availability.is_cancelled || availability.is_draining && !availability.has_hosts {
            return stop_task(Termination::interrupted());
        }
        if let Some(reason) = availability.exhausted_budget {
            return stop_task(Termination::new(IncompleteReason::RunBudgetExceeded, reason));
        }
        if !has_waited {
            self.effects.push(TaskEffect::ReportWaiting);
        }
        acquire_host(purpose, true)
    }

    fn handle_acquired_host(
        &mut self,
        purpose: HostPurpose,
        has_waited: bool,
        is_new_host: bool,
        progress: &TaskProgress,
    ) -> Transition {
        // A harness can resume a session only in the directory where it started.
        if is_new_host && matches!(purpose, HostPurpose::Attempt { .. }) {
            self.session.discard_session();
        }
        if has_waited {
            let state = TaskState::ReloadingTask { purpose, has_host: true };
            return (state, TaskAction::ReloadTask);
        }
        self.use_host(purpose, progress)
    }

    fn use_host(&mut self, purpose: HostPurpose, progress: &TaskProgress) -> Transition {
        match purpose {
            // A worker that reconnected during the wait has delivered finished work.
            HostPurpose::Attempt { was_finished: false } if progress.is_finished => {
                self.request_landing(progress)
            }
            HostPurpose::Attempt { .. } => {
                self.effects.push(TaskEffect::AttachHost);
                (TaskState::AwaitingBudget, TaskAction::CheckBudget)
            }
            HostPurpose::Review(kind) => {
                self.review_count += 1;
                let action = TaskAction::Review { number: self.review_count, kind: kind.clone() };
                (TaskState::Reviewing(kind), action)
            }
        }
    }

    fn handle_budget_event(
        &mut self,
        event: SessionEvent,
        progress: &mut TaskProgress,
    ) -> Transition {
        let step = self.session.handle_event(event);
        if step.next_phase != SessionPhase::CheckBudget {
            return self.apply_session_step(step, progress);
        }
        // The session repeats the check only after a wait.
        self.effects.extend(step.effects.into_iter().map(TaskEffect::Session));
        let purpose = HostPurpose::Attempt { was_finished: progress.is_finished };
        let state = TaskState::ReloadingTask { purpose, has_host: false };
        (state, TaskAction::ReloadTask)
    }

    // Running an attempt.

    /// Completes the session's pending prompt with the user's messages, and starts the agent.
    fn start_attempt(&mut self, inputs: AttemptInputs, progress: &mut TaskProgress) -> Transition {
        let AttemptInputs {
            agents,
            is_cancelled,
            content_hash,
            messages,
            has_all_predecessors,
            questions,
        } = inputs;
        // A setup can take long, and other attempts may have reached a limit meanwhile.
        if !self.session.confirm_budget(&agents) || is_cancelled {
            self.effects.push(TaskEffect::Session(SessionEffect::ReleaseBudget));
            self.effects.push(TaskEffect::SaveWork);
            return request_attempt(progress);
        }
        if has_all_predecessors {
            self.response_policy.disable_deferral();
        }
        let mut spec = self.session.get_attempt_spec();
        let secrets_notice = prompt::format_withheld_notice(&progress.excluded_secrets);
        match &mut spec.prompt {
            PendingPrompt::Initial { suffix } => {
                progress.content_hash = content_hash;
                self.session_message_count = 0;
                let dialogue = prompt::format_dialogue(&questions, &messages);
                let revised_commit = progress.revised_commit.as_deref();
                let notice =
                    revised_commit.map(prompt::format_follow_up_notice).unwrap_or_default();
                *suffix = format!("{notice}{dialogue}{secrets_notice}{suffix}");
            }
            PendingPrompt::FollowUp(text) => {
                let known_count = progress.delivered_message_count.max(self.session_message_count);
                let new_messages = messages.get(known_count..).unwrap_or_default();
                *text += &prompt::format_user_messages(new_messages);
                *text += &secrets_notice;
            }
        }
        let action = TaskAction::RunAttempt { spec, message_count: messages.len() };
        (TaskState::RunningAttempt, action)
    }

    fn handle_attempt(
        &mut self,
        report: Box<AttemptReport>,
        delivered_message_count: usize,
        progress: &mut TaskProgress,
    ) -> Transition {
        if let AttemptResult::Responded(response) = &report.result {
            progress.delivered_message_count = delivered_message_count;
            progress.excluded_secrets.clear();
            progress.apply_response(response);
            // Set before the snapshot, so that a kill during it does not cause another attempt.
            progress.is_finished =
                matches!(response.outcome, Some(ReportedOutcome::Done | ReportedOutcome::Red(_)));
        } else if report.has_used_tools || report.has_exhausted_allowance {
            self.session_message_count = delivered_message_count;
        }
        let step = self.session.handle_event(SessionEvent::AttemptEnded(report));
        self.apply_session_step(step, progress)
    }

    fn handle_changes(
        &mut self,
        outcome: AttemptOutcome,
        changes: &ChangeSummary,
        message_count: usize,
        progress: &mut TaskProgress,
    ) -> Transition {
        self.effects.extend(changes.withheld_secrets.iter().cloned().map(TaskEffect::Warn));
        let is_unchanged = get_unchanged_reason(&outcome).is_some();
        let conclusion =
            self.create_evaluator(progress).evaluate_attempt(outcome, changes, message_count);
        if !progress.base_tasks.is_empty()
            && changes.uncommittable_reason.is_none()
            && requires_landed_base(&conclusion, is_unchanged)
        {
            progress.is_finished = false;
            self.effects.push(TaskEffect::SaveWork);
            return (TaskState::ResolvingBase(conclusion), TaskAction::ResolveBase);
        }
        self.conclude_attempt(conclusion, progress)
    }

    fn create_evaluator<'a>(&'a mut self, progress: &'a mut TaskProgress) -> Evaluator<'a> {
        Evaluator {
            session: &mut self.session,
            response_policy: &mut self.response_policy,
            progress,
        }
    }

    /// Saves the work as `conclusion` leaves it, and applies its decision.
    fn conclude_attempt(
        &mut self,
        conclusion: Conclusion,
        progress: &mut TaskProgress,
    ) -> Transition {
        let Conclusion { decision, question } = conclusion;
        progress.is_finished = decision == Decision::Land;
        match &decision {
            Decision::Land => {
                progress.repair_prompt = None;
                progress.handoff_summary = None;
            }
            Decision::Continue(Continuation::Repair { prompt, .. }) => {
                progress.repair_prompt = Some(prompt.clone());
            }
            Decision::Continue(Continuation::Handoff { steps }) => {
                progress.handoff_summary = Some(prompt::format_handoff(steps));
            }
            _ => {}
        }
        self.effects.push(TaskEffect::SaveWork);
        if let Some(text) = question {
            let message_count = progress.delivered_message_count;
            self.effects.push(TaskEffect::RecordQuestion(AgentQuestion { text, message_count }));
        }
        self.apply_decision(decision, progress)
    }

    fn handle_dependency(
        &mut self,
        deferral: Deferral,
        result: DependencyResult,
        progress: &mut TaskProgress,
    ) -> Transition {
        match result {
            DependencyResult::Added => {
                progress.reset_for_deferral();
                self.effects.push(TaskEffect::SaveWork);
                stop_task(deferral.into_termination())
            }
            // The agent probably means one of the earlier tasks that are still open.
            DependencyResult::UnknownTask if self.spec.is_early => {
                (TaskState::RecordingDependency(deferral), TaskAction::RequireFileOrder)
            }
            // This would block the task, which counts only on a base that lands.
            DependencyResult::UnknownTask | DependencyResult::Refused
                if !progress.base_tasks.is_empty() =>
            {
                let conclusion = Decision::Defer(deferral).into();
                (TaskState::ResolvingBase(conclusion), TaskAction::ResolveBase)
            }
            DependencyResult::UnknownTask | DependencyResult::Refused => {
                stop_task(deferral.into_blocked())
            }
        }
    }

    // Working on an unlanded base.

    fn handle_resolved_base(
        &mut self,
        conclusion: Conclusion,
        resolution: BaseResolution,
        progress: &mut TaskProgress,
    ) -> Transition {
        if resolution.is_cancelled {
            return stop_task(Termination::interrupted());
        }
        if let Some(termination) =
            self.missing_base.add_abandoned_tasks(resolution.abandoned_tasks, progress)
        {
            return stop_task(termination);
        }
        progress.base_tasks.clear();
        if !resolution.has_landed {
            return (TaskState::ReplacingBase, TaskAction::UpdateBase);
        }
        let is_answerable = matches!(
            conclusion.decision,
            Decision::Land | Decision::Stop(Termination { cause: IncompleteReason::Blocked, .. })
        );
        if is_answerable && progress.has_undelivered_message(resolution.message_count) {
            return self.conclude_attempt(Decision::ask(FollowUp::UserMessage).into(), progress);
        }
        self.conclude_attempt(conclusion, progress)
    }

    fn handle_replaced_base(
        &mut self,
        conflict: Option<&Rejection>,
        progress: &mut TaskProgress,
    ) -> Transition {
        let conflict_prompt =
            conflict.map(|conflict| self.missing_base.take_repair_prompt(conflict));
        progress.repair_prompt.clone_from(&conflict_prompt);
        self.missing_base = MissingBase::default();
        self.response_policy.reset_unclear_response();
        let decision = Decision::ask(FollowUp::BaseChanged { conflict_prompt });
        self.conclude_attempt(decision.into(), progress)
    }

    // Landing and review.

    fn request_landing(&mut self, progress: &TaskProgress) -> Transition {
        if progress.stacked_tasks.is_empty() {
            return self.enter_queue(progress);
        }
        let keys = progress.stacked_tasks.iter().map(|task| task.key.clone()).collect();
        (TaskState::CheckingStackedTasks, TaskAction::FindDeletedTasks(keys))
    }

    /// Asks the agent to remove the work of each red task that the user has deleted from the plan.
    fn handle_deleted_tasks(
        &mut self,
        keys: &[TaskKey],
        progress: &mut TaskProgress,
    ) -> Transition {
        if keys.is_empty() {
            return self.enter_queue(progress);
        }
        let descriptions = progress
            .stacked_tasks
            .extract_if(.., |task| keys.contains(&task.key))
            .map(|task| format!("{} ({})", task.key, task.reason))
            .collect();
        let concern = Concern::DeletedRedTasks(descriptions);
        progress.is_finished = false;
        progress.repair_prompt = Some(concern.format_prompt());
        self.effects.push(TaskEffect::SaveWork);
        self.apply_decision(Decision::ask(FollowUp::Concern(concern)), progress)
    }

    fn enter_queue(&mut self, progress: &TaskProgress) -> Transition {
        self.effects.push(TaskEffect::ReportQueued);
        self.effects.push(TaskEffect::WaitForBaseline);
        if self.spec.base_tasks.is_empty() || progress.base_tasks.is_empty() {
            (TaskState::Queued, TaskAction::ReadUserInput)
        } else {
            (TaskState::AwaitingBaseTasks, TaskAction::WaitForBaseTasks)
        }
    }

    fn handle_landing(
        &mut self,
        result: LandingResult,
        message_count: usize,
        progress: &mut TaskProgress,
    ) -> Transition {
        if result.is_on_landed_base() {
            progress.base_tasks.clear();
        }
        match result {
            LandingResult::Landed { commit, evidence, .. } => {
                if progress.has_undelivered_message(message_count) {
                    self.effects.push(TaskEffect::Warn(format_with_hint(
                        "your message came too late: the task had already landed",
                        "add a task, or `tickoff undo` this one",
                    )));
                }
                let details = progress.get_landing_details(evidence);
                let action = TaskAction::Finish(TaskResult::Landed { commit, details });
                (TaskState::Finished, action)
            }
            LandingResult::Pending { commit, is_approved } => {
                let reason = if is_approved {
                    format!("{commit:.7} is approved, and lands after the work that it is based on")
                } else {
                    format!("{commit:.7} awaits your review")
                };
                stop_task(Termination::new(IncompleteReason::Pending, reason))
            }
            LandingResult::AwaitsBaseTask => {
                (TaskState::AwaitingBaseTasks, TaskAction::WaitForBaseTasks)
            }
            LandingResult::Rejected(rejection) => self.handle_rejection(&rejection, progress),
            LandingResult::AwaitsReview => self.request_review(ReviewKind::Change),
            LandingResult::AwaitsTestReview(request) => {
                self.request_review(ReviewKind::Tests(request))
            }
            LandingResult::Stopped(cause, reason) => stop_task(Termination::new(cause, reason)),
        }
    }

    fn handle_rejection(
        &mut self,
        rejection: &Rejection,
        progress: &mut TaskProgress,
    ) -> Transition {
        progress.record_rejection(rejection);
        let repair_prompt = self.missing_base.take_repair_prompt(rejection);
        let is_in_place = self.spec.is_in_place;
        let decision = self.create_evaluator(progress).evaluate_rejection(
            rejection,
            repair_prompt,
            is_in_place,
        );
        self.effects.push(TaskEffect::SaveWork);
        self.apply_decision(decision, progress)
    }

    fn request_review(&mut self, kind: ReviewKind) -> Transition {
        self.effects.push(TaskEffect::SaveWork);
        acquire_host(HostPurpose::Review(kind), false)
    }

    fn handle_review(
        &mut self,
        kind: ReviewKind,
        result: ReviewResult,
        progress: &mut TaskProgress,
    ) -> Transition {
        match evaluate_review(&kind, result, progress) {
            ReviewDecision::Approved => {
                self.effects.push(TaskEffect::SaveWork);
                self.request_landing(progress)
            }
            ReviewDecision::Rejected(rejection) => self.handle_rejection(&rejection, progress),
            ReviewDecision::HostLost(loss) => match self.session.decide_recovery(&loss) {
                RetryDecision::Continue(_) => acquire_host(HostPurpose::Review(kind), false),
                RetryDecision::Stop(termination) => stop_task(termination),
            },
            ReviewDecision::Stop(termination) => stop_task(termination),
        }
    }
}

fn stop_task(termination: Termination) -> Transition {
    (TaskState::Finished, TaskAction::Finish(termination.into()))
}

fn request_attempt(progress: &TaskProgress) -> Transition {
    acquire_host(HostPurpose::Attempt { was_finished: progress.is_finished }, false)
}

fn acquire_host(purpose: HostPurpose, has_waited: bool) -> Transition {
    let role = match purpose {
        HostPurpose::Attempt { .. } => RequestingAgent::TaskAgent,
        HostPurpose::Review(_) => RequestingAgent::Reviewer,
    };
    (TaskState::AcquiringHost { purpose, has_waited }, TaskAction::AcquireHost(role))
}
