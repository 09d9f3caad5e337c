//! The life cycle of a task.

use strum::IntoStaticStr;

use super::action::ReviewKind;
use super::evaluation::Conclusion;
use super::response_policy::Deferral;
use crate::lifecycle::session::AttemptOutcome;
use crate::plan::TaskKey;

/// In each state, one action is in progress. The comment on a state says what holds on entry.
///
/// A task that lands at once passes through `Created`, `InspectingWork`, `RestoringWork`,
/// `AcquiringHost`, `AwaitingBudget`, `PreparingAttempt`, `RunningAttempt`, `CollectingChanges`,
/// `Queued`, `Landing` and `Finished`. Every further attempt starts again at `AcquiringHost`.
#[derive(Debug, IntoStaticStr)]
pub(super) enum TaskState {
    /// The task is claimed, and its saved progress is loaded.
    Created,
    /// The saved work has no blocker. In a run in place, the base check has ended.
    InspectingWork,
    /// `progress.is_finished` is set only if the task's text, the messages and the files are as
    /// the agent last saw them. `remaining_red_tasks` are merged from the last to the first.
    RestoringWork { remaining_red_tasks: Vec<TaskKey> },
    /// All work is saved, no agent runs, and no budget is reserved.
    AcquiringHost { purpose: HostPurpose, has_waited: bool },
    /// The task has waited, so the user may have ticked or deleted it. `has_host` is false if the
    /// wait was for budget, after which the best host can be a different one.
    ReloadingTask { purpose: HostPurpose, has_host: bool },
    /// The agent's session is attached to a host.
    AwaitingBudget,
    /// Budget is reserved, and the work is neither finished nor approved.
    PreparingAttempt,
    /// The work is checked out on the host, and the budget allows the attempt.
    RunningAttempt,
    /// The agent has exited. The progress includes its response, if there is one.
    CollectingChanges(AttemptOutcome),
    /// The work is saved as unfinished, and the conclusion is valid only if its base commit lands.
    ResolvingBase(Conclusion),
    /// All base tasks have ended, and the base commit has not landed, so the agent responds again.
    ReplacingBase,
    /// The work is saved, and the task has to wait for other tasks.
    RecordingDependency(Deferral),
    /// The work is finished and saved, and contains the work of red tasks.
    CheckingStackedTasks,
    /// The work is finished and saved, and its base commit has the work of unlanded tasks.
    AwaitingBaseTasks,
    /// The work is finished and saved, and every red task in it is still in the plan.
    Queued,
    /// The agent has received every user message, and no base task was outside the queue.
    Landing,
    /// The work has passed the guard and the checks, and the reviewer has a host.
    Reviewing(ReviewKind),
    /// The task has its result, and accepts no further event.
    Finished,
}

#[derive(Debug)]
pub(super) enum HostPurpose {
    /// `was_finished` is the value of `progress.is_finished` before the host was acquired.
    Attempt {
        was_finished: bool,
    },
    Review(ReviewKind),
}
