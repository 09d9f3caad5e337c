//! Drives the state machine in tests, with a default event for each action that is not scripted.

use crate::lifecycle::progress::{StackedTask, TaskProgress};
use crate::lifecycle::session::{AttemptReport, PendingPrompt, SessionEvent, SessionStateMachine};
use crate::lifecycle::task::action::{TaskAction, TaskEffect};
use crate::lifecycle::task::event::{AttemptInputs, DependencyResult, TaskEvent, WorkInspection};
use crate::lifecycle::task::machine::TaskStateMachine;
use crate::lifecycle::task::spec::TaskSpec;
use crate::lifecycle::test_support::*;
use crate::outcome::{AttemptResult, ChangeSummary, LandingResult, ReportedOutcome, TaskResult};
use crate::plan::TaskKey;

pub struct TestRunner {
    machine: TaskStateMachine,
    pub progress: TaskProgress,
    pub messages: Vec<String>,
    /// Every action so far. The last one has no event yet.
    pub actions: Vec<TaskAction>,
    pub effects: Vec<TaskEffect>,
    /// The names of all effects and actions so far, each followed by a space.
    pub trace: String,
    /// The name of a further action that gets no default event.
    pub breakpoint: &'static str,
}

impl TestRunner {
    pub fn new(spec: TaskSpec) -> Self {
        Self::with_session(spec, SessionStateMachine::new(LIMITS, true))
    }

    pub fn with_session(spec: TaskSpec, session: SessionStateMachine) -> Self {
        Self {
            machine: TaskStateMachine::new(spec, session),
            progress: TaskProgress::default(),
            messages: Vec::new(),
            actions: Vec::new(),
            effects: Vec::new(),
            trace: String::new(),
            breakpoint: "",
        }
    }

    /// Returns a runner whose task has reached its first attempt.
    pub fn start(spec: TaskSpec) -> Self {
        let mut runner = Self::new(spec);
        runner.send_start();
        runner
    }

    pub fn send_start(&mut self) {
        self.send_event(TaskEvent::Started { blocker: None });
    }

    /// Sends `event`, and then default events up to an attempt, a landing, a review or the result.
    pub fn send_event(&mut self, event: TaskEvent) {
        let mut next_event = Some(event);
        while let Some(event) = next_event {
            let step = self.machine.handle_event(event, &mut self.progress);
            for name in step.effects.iter().map(<&str>::from).chain([(&step.action).into()]) {
                self.trace += name;
                self.trace += " ";
            }
            self.effects.extend(step.effects);
            self.actions.push(step.action);
            next_event = self.make_default_event();
        }
    }

    pub fn end_attempt(&mut self, report: AttemptReport, changes: ChangeSummary) {
        let &TaskAction::RunAttempt { message_count, .. } = self.get_pending_action() else {
            panic!("expected an attempt, got {:?}", self.get_pending_action());
        };
        let report = Box::new(report);
        self.send_event(TaskEvent::AttemptEnded { report, delivered_message_count: message_count });
        self.send_event(TaskEvent::ChangesCollected {
            changes,
            message_count: self.messages.len(),
        });
    }

    /// Ends the attempt with `result` and changed files.
    pub fn end_attempt_with(&mut self, result: AttemptResult) {
        self.end_attempt(make_report(result), make_changes());
    }

    pub fn finish_work(&mut self) {
        self.end_attempt_with(make_response(Some(ReportedOutcome::Done)));
    }

    pub fn end_landing(&mut self, result: LandingResult) {
        self.send_event(TaskEvent::LandingEnded { result, message_count: self.messages.len() });
    }

    pub fn get_pending_action(&self) -> &TaskAction {
        self.actions.last().unwrap()
    }

    /// Returns the kind of prompt for an attempt, the cause for a result, and otherwise the name.
    pub fn describe_pending_action(&self) -> String {
        match self.get_pending_action() {
            TaskAction::RunAttempt { spec, .. } => match spec.prompt {
                PendingPrompt::Initial { .. } => "Initial".into(),
                PendingPrompt::FollowUp(_) => "FollowUp".into(),
            },
            TaskAction::Finish(TaskResult::Landed { .. }) => "Landed".into(),
            TaskAction::Finish(TaskResult::Open { cause, .. }) => format!("{cause:?}"),
            action => <&str>::from(action).into(),
        }
    }

    /// Returns the part of the pending attempt's prompt that the machine has written.
    pub fn get_prompt(&self) -> &str {
        let TaskAction::RunAttempt { spec, .. } = self.get_pending_action() else {
            panic!("expected an attempt, got {:?}", self.get_pending_action());
        };
        let (PendingPrompt::Initial { suffix: text } | PendingPrompt::FollowUp(text)) =
            &spec.prompt;
        text
    }

    fn make_default_event(&self) -> Option<TaskEvent> {
        let action = self.get_pending_action();
        if <&str>::from(action) == self.breakpoint {
            return None;
        }
        let message_count = self.messages.len();
        Some(match action {
            TaskAction::InspectWork => TaskEvent::WorkInspected(WorkInspection {
                has_saved_work: false,
                was_modified_externally: false,
                message_count,
            }),
            TaskAction::UpdateBase | TaskAction::StackOn(_) => {
                TaskEvent::WorkMerged { conflict: None }
            }
            TaskAction::AcquireHost(_) => TaskEvent::HostAcquired { is_new_host: false },
            TaskAction::ReloadTask => TaskEvent::TaskReloaded { is_open: true },
            TaskAction::CheckBudget => {
                TaskEvent::Session(SessionEvent::BudgetChecked(make_budget_status(&[ALLOW])))
            }
            TaskAction::ReserveBudget(_) => TaskEvent::Session(SessionEvent::BudgetReserved),
            TaskAction::PrepareAttempt => TaskEvent::AttemptPrepared(AttemptInputs {
                agents: make_selector(&[ALLOW]),
                is_cancelled: false,
                content_hash: String::new(),
                messages: self.messages.clone(),
                has_all_predecessors: false,
                questions: Vec::new(),
            }),
            TaskAction::AddDependency(_) | TaskAction::RequireFileOrder => {
                TaskEvent::DependencyRecorded(DependencyResult::Added)
            }
            TaskAction::FindDeletedTasks(_) => TaskEvent::DeletedTasksFound(Vec::new()),
            TaskAction::ReadUserInput => {
                TaskEvent::UserInputRead { is_cancelled: false, message_count }
            }
            _ => return None,
        })
    }
}

pub fn make_changes() -> ChangeSummary {
    ChangeSummary { has_changes: true, ..ChangeSummary::default() }
}

pub fn make_stacked_task(name: &str) -> StackedTask {
    StackedTask {
        key: TaskKey::from_name(name),
        content_hash: String::new(),
        notes: Vec::new(),
        summaries: Vec::new(),
        reason: "no parser yet".into(),
        commit: String::new(),
    }
}
