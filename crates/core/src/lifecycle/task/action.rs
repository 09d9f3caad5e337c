//! The outputs of the task state machine, which the engine's `TaskRunner` performs.

use strum::IntoStaticStr;

use crate::lifecycle::session::{AttemptSpec, ReservationSpec, SessionEffect};
use crate::outcome::{AgentQuestion, TaskResult};
use crate::plan::TaskKey;
use crate::test_review::TestReviewRequest;

/// The caller performs `effects` in order, and then `action`, whose result is the next event.
#[derive(Debug)]
pub struct TaskStep {
    pub effects: Vec<TaskEffect>,
    pub action: TaskAction,
}

/// An operation that produces no event.
#[derive(Debug, IntoStaticStr, PartialEq)]
pub enum TaskEffect {
    /// Ensures that no agent in place, no check and no repair precedes the end of the base check.
    WaitForBaseline,
    /// Shows that the task continues from saved work.
    ReportResuming,
    /// Shows that the task waits for a host.
    ReportWaiting,
    /// Shows that the task is queued for landing.
    ReportQueued,
    Warn(String),
    /// Makes the agent's session use the host that was acquired last.
    AttachHost,
    Session(SessionEffect),
    /// Stores the work and its progress, so that they survive a kill.
    SaveWork,
    /// Stores the agent's question, so that a later session can match the user's messages to it.
    RecordQuestion(AgentQuestion),
}

/// An operation that produces exactly one event, or ends the task.
#[derive(Debug, IntoStaticStr, PartialEq)]
pub enum TaskAction {
    /// Produces `WorkInspected`.
    InspectWork,
    /// Merges the saved work with the commit that the task starts from. Produces `WorkMerged`.
    UpdateBase,
    /// Merges the work of a red task into this task's. Produces `WorkMerged`.
    StackOn(TaskKey),
    /// Waits a bounded time for a host. Produces `HostAcquired` or `HostUnavailable`.
    AcquireHost(RequestingAgent),
    /// Reads the plan. Produces `TaskReloaded`.
    ReloadTask,
    /// Produces `Session(BudgetChecked)`.
    CheckBudget,
    /// Produces `Session(BudgetReserved)` or `Session(BudgetUnavailable)`.
    ReserveBudget(ReservationSpec),
    /// Checks out the work on the host, and runs the setup. Produces `AttemptPrepared`.
    PrepareAttempt,
    /// Runs the agent, and forwards each user message after the first `message_count`, which the
    /// session has or gets with the prompt. Produces `AttemptEnded`.
    RunAttempt {
        spec: AttemptSpec,
        message_count: usize,
    },
    /// Produces `ChangesCollected`.
    CollectChanges,
    /// Makes the task depend on the task with this name. Produces `DependencyRecorded`.
    AddDependency(String),
    /// Makes the task depend on all tasks before it in the plan. Produces `DependencyRecorded`.
    RequireFileOrder,
    /// Reads the plan, and looks these tasks up in it. Produces `DeletedTasksFound`.
    FindDeletedTasks(Vec<TaskKey>),
    /// Releases the host, and waits until each base task is queued or has ended. Produces
    /// `BaseTasksQueued`.
    WaitForBaseTasks,
    /// Releases the host, and waits until each base task has ended. Produces `BaseResolved`.
    ResolveBase,
    /// Reads the cancellation state and the number of user messages. Produces `UserInputRead`.
    ReadUserInput,
    /// Submits the work to the guard, the checks and the merge queue, or makes it pending if it
    /// lacks a required approval. Produces `LandingEnded`, `LandingCancelledByMessage` or
    /// `OptionsInvalid`.
    Land,
    /// Runs the task's review with this `number`, from 1. Produces `ReviewEnded`.
    Review {
        number: usize,
        kind: ReviewKind,
    },
    Finish(TaskResult),
}

/// The question that a reviewer decides.
#[derive(Clone, Debug, PartialEq)]
pub enum ReviewKind {
    /// Whether the change does the task correctly, for `--review`.
    Change,
    /// Whether the task asks for the measured changes to existing tests.
    Tests(Box<TestReviewRequest>),
}

/// The agent for which a host is acquired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestingAgent {
    TaskAgent,
    Reviewer,
}
