//! Performs the actions of the task state machine with random results, and asserts that each
//! action is safe.

use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::RngExt as _;
use proptest::test_runner::TestRng;

use super::merge_queue::Branch;
use super::random_plan::Workload;
use crate::lifecycle::test_support::*;
use crate::lifecycle::{
    AttemptInputs, AttemptReport, AttemptSpec, BudgetStatus, PendingPrompt, ReviewKind,
    ReviewResult, SessionEffect, SessionEvent, SessionStateMachine, TaskAction, TaskEffect,
    TaskEvent, TaskProgress, TaskSpec, TaskStateMachine, WorkInspection,
};
use crate::outcome::{
    AgentError, AttemptResult, ChangeSummary, IncompleteReason, LandingResult, ReportedOutcome,
    Usage, UsageTotals,
};
use crate::scheduler::{Budget, BudgetDecision, Pause, PauseReason, TaskStart};
use crate::test_review::{TestChanges, TestFinding, TestReviewRequest};

/// The first attempt, 3 retries, 3 handoffs, 2 repairs, and a follow-up before each of 3 landings.
/// A replaced base adds an attempt and a follow-up. Each user message can add one more.
const MAX_ATTEMPTS: usize = 14;
const ATTEMPT_COST_USD: f64 = 0.25;

/// What all runners share: the clock, the API and the budget.
pub struct Environment {
    pub rng: TestRng,
    budget: Budget,
    usage: UsageTotals,
    needs_review: bool,
    /// Whether checks outlast agents, so that the queue fills.
    pub has_slow_checks: bool,
    /// The probability that an attempt or a landing succeeds without a draw of its failures.
    success_bias: f64,
    now: Timestamp,
    /// The pause that the machines have requested.
    pause: Option<Pause>,
    /// The end of the API's usage limit.
    limited_until: Timestamp,
}

/// The state of a task that survives a kill.
#[derive(Clone, Default)]
pub struct SavedTask {
    progress: TaskProgress,
    messages: Vec<String>,
    /// The number of attempts that may have changed the work.
    pub version: usize,
    /// The last attempt ended with the outcome `unchanged`, or with `done` and changed files.
    has_finished_work: bool,
    /// The queued commit that the work is based on, or `None` for a commit of the branch.
    base_commit: Option<String>,
    /// The `base_commit` of the last attempt, if its outcome was `unchanged`.
    pub unchanged_commit: Option<String>,
    /// The indices of the queued parents in the `base_commit` of the last attempt.
    pub parents: Vec<usize>,
    /// A reviewer has approved the work of the last attempt.
    has_approval: bool,
    /// What the work of the last attempt does to existing tests, if it changes any.
    test_changes: Option<TestReviewRequest>,
    /// Each test review so far, and whether it has approved.
    test_reviews: Vec<(TestReviewRequest, bool)>,
}

pub struct SimulatedTask {
    pub index: usize,
    pub saved: SavedTask,
    /// Equals `saved` after each `SaveWork`.
    current: SavedTask,
    machine: TaskStateMachine,
    /// The action that produces the next event. `None` before the start.
    pub pending_action: Option<TaskAction>,
    pub is_cancelled: bool,
    parents: Vec<usize>,
    attempt_count: usize,
    last_result: Option<AttemptResult>,
}

impl SimulatedTask {
    pub fn new(start: &TaskStart, spec: TaskSpec, saved: SavedTask) -> Self {
        let session = SessionStateMachine::new(LIMITS, true);
        Self {
            index: start.task_index,
            current: saved.clone(),
            saved,
            machine: TaskStateMachine::new(spec, session),
            pending_action: None,
            is_cancelled: false,
            parents: start.queued_parents.clone(),
            attempt_count: 0,
            last_result: None,
        }
    }

    pub fn progress_mut(&mut self) -> &mut TaskProgress {
        &mut self.current.progress
    }

    pub fn save_work(&mut self) {
        self.saved = self.current.clone();
    }

    pub fn set_messages(&mut self, messages: Vec<String>) {
        self.saved.messages.clone_from(&messages);
        self.current.messages = messages;
    }

    pub fn count_messages(&self) -> usize {
        self.current.messages.len()
    }

    pub fn has_undelivered_message(&self) -> bool {
        self.count_messages() > self.current.progress.delivered_message_count
    }

    pub fn has_base_landed(&self, branch: &Branch) -> bool {
        self.current.base_commit.as_ref().is_none_or(|commit| branch.contains(commit))
    }

    /// Moves the work to `base_commit`, on which the last response says nothing.
    pub fn rebase_work(&mut self, base_commit: Option<String>, branch: &Branch) {
        let is_response_valid = self.last_result.take().is_some() && self.has_base_landed(branch);
        assert!(!is_response_valid, "a response on a landed base was discarded");
        self.current.base_commit = base_commit;
    }

    /// Records that the merge queue has rebased the work onto the branch.
    pub fn record_landed_base(&mut self) {
        self.current.base_commit = None;
    }
}

impl Environment {
    pub fn new(mut rng: TestRng, workload: Workload) -> Self {
        let is_mixed = workload == Workload::Mixed;
        let max_cost = (is_mixed && rng.random_bool(0.2)).then_some(2.0);
        Self {
            budget: Budget { max_cost, ..Budget::default() },
            usage: UsageTotals::default(),
            needs_review: is_mixed && rng.random_bool(0.2),
            has_slow_checks: !is_mixed || rng.random_bool(0.6),
            success_bias: if is_mixed { 0.0 } else { 0.6 },
            now: Timestamp::UNIX_EPOCH,
            pause: None,
            limited_until: Timestamp::UNIX_EPOCH,
            rng,
        }
    }

    /// Performs the pending action of `task`, which involves no other task.
    pub fn perform_pending_action(&mut self, task: &mut SimulatedTask) -> TaskEvent {
        match task.pending_action.take() {
            None => TaskEvent::Started { blocker: None },
            Some(action) => self.perform_action(action, task),
        }
    }

    /// Sends `event` to the machine of `task`, and performs the effects.
    pub fn send_event(&mut self, event: TaskEvent, task: &mut SimulatedTask) {
        let step = task.machine.handle_event(event, &mut task.current.progress);
        task.pending_action = Some(step.action);
        for effect in step.effects {
            self.perform_effect(&effect, task);
        }
        // No time passes between the last budget check and the start of the agent.
        if matches!(task.pending_action, Some(TaskAction::RunAttempt { .. })) {
            let event = self.perform_pending_action(task);
            self.send_event(event, task);
        }
    }

    pub fn send_message_randomly(&mut self, task: &mut SimulatedTask) {
        if self.rng.random_bool(0.004) {
            let message = format!("<message {}>", task.count_messages());
            task.current.messages.push(message.clone());
            task.saved.messages.push(message);
        }
    }

    fn perform_effect(&mut self, effect: &TaskEffect, task: &mut SimulatedTask) {
        match *effect {
            TaskEffect::SaveWork => task.save_work(),
            TaskEffect::Session(SessionEffect::WaitForPause(pause)) => self.now = pause.until,
            TaskEffect::Session(SessionEffect::PauseForUsageLimit { resets_at }) => {
                self.extend_pause(resets_at);
            }
            _ => {}
        }
    }

    fn perform_action(&mut self, action: TaskAction, task: &mut SimulatedTask) -> TaskEvent {
        let message_count = task.count_messages();
        let is_cancelled = task.is_cancelled;
        match action {
            TaskAction::InspectWork => TaskEvent::WorkInspected(WorkInspection {
                has_saved_work: false,
                was_modified_externally: false,
                message_count,
            }),
            TaskAction::ReloadTask => TaskEvent::TaskReloaded { is_open: true },
            TaskAction::CheckBudget => {
                let status = make_budget_status(&[self.evaluate_budget()]);
                TaskEvent::Session(SessionEvent::BudgetChecked(BudgetStatus {
                    is_cancelled,
                    ..status
                }))
            }
            TaskAction::ReserveBudget(_) if self.rng.random_bool(0.05) => {
                TaskEvent::Session(SessionEvent::BudgetUnavailable { is_draining: false })
            }
            TaskAction::ReserveBudget(_) => TaskEvent::Session(SessionEvent::BudgetReserved),
            TaskAction::PrepareAttempt => TaskEvent::AttemptPrepared(AttemptInputs {
                agents: make_selector(&[self.evaluate_budget()]),
                is_cancelled,
                content_hash: String::new(),
                messages: task.current.messages.clone(),
                has_all_predecessors: false,
                questions: Vec::new(),
            }),
            TaskAction::RunAttempt { spec, message_count } => TaskEvent::AttemptEnded {
                report: Box::new(self.run_attempt(&spec, task)),
                delivered_message_count: message_count,
            },
            TaskAction::CollectChanges => {
                let has_changes = self.rng.random_bool(0.9);
                let is_done = task.last_result == Some(make_response(Some(ReportedOutcome::Done)));
                let is_unchanged = task.last_result == Some(make_unchanged_response());
                task.current.has_finished_work = is_unchanged || is_done && has_changes;
                task.current.unchanged_commit =
                    task.current.base_commit.clone().filter(|_| is_unchanged);
                task.current.test_changes = self.generate_test_changes();
                let changes = ChangeSummary { has_changes, ..ChangeSummary::default() };
                TaskEvent::ChangesCollected { changes, message_count }
            }
            TaskAction::ReadUserInput => TaskEvent::UserInputRead { is_cancelled, message_count },
            TaskAction::Review { kind, .. } => TaskEvent::ReviewEnded(self.run_review(kind, task)),
            action => panic!("{action:?} is not simulated"),
        }
    }

    fn evaluate_budget(&self) -> BudgetDecision {
        self.budget.evaluate(&self.usage, &UsageTotals::default(), self.pause.as_slice(), self.now)
    }

    fn extend_pause(&mut self, resets_at: Option<Timestamp>) {
        let reason = PauseReason::UsageLimit;
        let pause = Pause::extend(self.pause, reason, resets_at, LIMITS.retry_delay, self.now);
        self.pause = Some(pause);
    }

    fn run_attempt(&mut self, spec: &AttemptSpec, task: &mut SimulatedTask) -> AttemptReport {
        self.assert_attempt_is_allowed(spec, task);
        let result = self.generate_result(task.index);
        if let AttemptResult::Failed(AgentError::UsageLimit { resets_at }) = result {
            self.limited_until = resets_at.unwrap();
            // The engine also pauses as soon as the agent reports the limit.
            self.extend_pause(resets_at);
        } else {
            task.attempt_count += 1;
            let usage = Usage { cost_usd: Some(ATTEMPT_COST_USD), ..Usage::default() };
            self.usage += &UsageTotals::from_attempt(usage, true);
        }
        assert!(task.attempt_count <= MAX_ATTEMPTS + task.current.messages.len());
        task.current.has_approval = false;
        task.current.version += 1;
        task.current.parents.clone_from(&task.parents);
        task.last_result = Some(result.clone());
        AttemptReport { has_used_tools: self.rng.random(), ..make_report(result) }
    }

    fn assert_attempt_is_allowed(&self, spec: &AttemptSpec, task: &SimulatedTask) {
        assert!(!task.is_cancelled, "an agent started after its parent had failed");
        assert!(self.now >= self.limited_until, "an agent started during a usage limit");
        assert!(
            self.usage.usage.cost_usd < self.budget.max_cost.or(Some(f64::MAX)),
            "an agent started after --max-cost was reached"
        );
        match &task.last_result {
            Some(AttemptResult::TimedOut) => panic!("a timeout was retried"),
            Some(AttemptResult::Responded(response))
                if matches!(response.outcome, Some(ReportedOutcome::Blocked(_))) =>
            {
                assert!(task.has_undelivered_message(), "a blocked agent was retried");
            }
            _ => {}
        }
        let is_initial = matches!(spec.prompt, PendingPrompt::Initial { .. });
        assert_eq!(
            is_initial,
            spec.resumed_session.is_none(),
            "the prompt does not fit the session"
        );
        let (PendingPrompt::Initial { suffix: text } | PendingPrompt::FollowUp(text)) =
            &spec.prompt;
        for message in &task.current.messages {
            let count = text.matches(message).count();
            assert!(count <= 1, "a prompt repeats a message");
            assert!(count == 1 || !is_initial, "a new session lacks a message");
        }
    }

    fn generate_result(&mut self, task_index: usize) -> AttemptResult {
        if self.rng.random_bool(self.success_bias) {
            return make_response(Some(ReportedOutcome::Done));
        }
        match self.rng.random_range(0..30) {
            0 => {
                let reason = format!("reason {}", ["a", "b"][task_index % 2]);
                make_response(Some(ReportedOutcome::Blocked(reason)))
            }
            1 => AttemptResult::TimedOut,
            2 | 3 => make_response(None),
            4..8 => AttemptResult::Failed(AgentError::Crash("segfault".into())),
            8 | 9 => AttemptResult::ContextFull { steps: Vec::new() },
            10 | 11 => AttemptResult::Failed(AgentError::UsageLimit {
                resets_at: Some(self.now + Duration::from_secs(600)),
            }),
            12 if self.rng.random_bool(0.1) => {
                AttemptResult::Failed(AgentError::Fatal("invalid login".into()))
            }
            13 | 14 => make_unchanged_response(),
            _ => make_response(Some(ReportedOutcome::Done)),
        }
    }

    /// There are only two distinct changes, so that a repair often repeats an earlier one.
    fn generate_test_changes(&mut self) -> Option<TestReviewRequest> {
        let index = self.rng.random_range(0..8);
        let findings = vec![TestFinding::Inseparable(format!("{index}.rs"))];
        let changes = TestChanges::new(findings, String::new());
        (index < 2 && !self.rng.random_bool(self.success_bias))
            .then(|| TestReviewRequest { changes, ..TestReviewRequest::default() })
    }

    fn run_review(&mut self, kind: ReviewKind, task: &mut SimulatedTask) -> ReviewResult {
        let is_approved = self.rng.random_bool(0.8);
        match kind {
            ReviewKind::Change => task.current.has_approval = is_approved,
            ReviewKind::Tests(request) => {
                // This record survives a kill, whether or not the machine saves the verdict.
                let is_new = task.saved.test_reviews.iter().all(|(other, _)| *other != *request);
                assert!(is_new, "a test review was repeated");
                task.saved.test_reviews.push((*request, is_approved));
                task.current.test_reviews.clone_from(&task.saved.test_reviews);
            }
        }
        if is_approved {
            ReviewResult::Approved
        } else {
            ReviewResult::ChangesRequested { findings: String::new() }
        }
    }

    pub fn generate_landing_result(&mut self, task: &SimulatedTask) -> LandingResult {
        assert!(task.saved.has_finished_work, "unfinished or unsaved work was submitted");
        let SavedTask { progress, test_changes, test_reviews, .. } = &task.current;
        let may_fail = !self.rng.random_bool(self.success_bias);
        match self.rng.random_range(0..20) {
            0..5 if may_fail => LandingResult::Rejected(make_check_failure()),
            5 if may_fail => {
                LandingResult::Stopped(IncompleteReason::CheckoutConflict, String::new())
            }
            _ if let Some(result) = test_changes
                .as_ref()
                .and_then(|request| progress.require_test_approval(request)) =>
            {
                result
            }
            _ if self.needs_review && !task.current.progress.is_approved => {
                LandingResult::AwaitsReview
            }
            _ => {
                assert!(!self.needs_review || task.current.has_approval, "unreviewed work landed");
                let is_approved = |request| test_reviews.contains(&(request, true));
                assert!(test_changes.clone().is_none_or(is_approved), "unapproved tests landed");
                LANDED
            }
        }
    }
}

fn make_unchanged_response() -> AttemptResult {
    make_response(Some(ReportedOutcome::Unchanged("it exists".into())))
}
