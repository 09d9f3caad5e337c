//! The inputs and outputs of the dispatcher.

use std::rc::Rc;

use jiff::Timestamp;
use tickoff_core::outcome::TaskResult;
use tickoff_core::plan::{DependencyOverlay, Graph, Plan, TaskKey};
use tickoff_core::scheduler::{PeerState, QueuedCommit, TaskStart};

use crate::journal::{Event, SkippedTask};
use crate::run::planning::InferenceResult;
use crate::run::task::TaskCompletion;

pub enum RunEvent {
    TaskEnded(TaskCompletion),
    InferenceEnded(InferenceResult),
    /// A merge conflict has gone to an agent.
    ConflictFound,
    SkipRequested(TaskKey),
    /// The user has approved or retried the task, or has sent it a message.
    RetryRequested(TaskKey),
    /// The inputs of scheduling have been read. This event starts a scheduling pass.
    StateRead(Box<RunSnapshot>),
    /// A [`RunAction::ClaimTasks`] has succeeded.
    TasksClaimed(Vec<TaskStart>),
    /// Reading the state or writing a claim has failed with this error.
    SchedulingFailed(String),
    /// The run must end despite `--wait`. A pass that has failed has no snapshot to report that.
    StopRequested,
}

pub enum RunAction {
    /// Claims the tasks among all runners. The reply is `TasksClaimed` or `SchedulingFailed`.
    ClaimTasks(Vec<TaskStart>),
    /// Starts a task. `number` counts the starts of this run from 1, and names the task's logs.
    StartTask {
        start: TaskStart,
        number: usize,
    },
    CancelTask(TaskKey),
    ReleaseClaim {
        task: TaskKey,
        result: TaskResult,
    },
    /// Allows other runners to start a task that has failed in this runner.
    ClearAbandonedTask(TaskKey),
    /// Starts the planner agent for the tasks at these indices. The reply is `InferenceEnded`.
    InferGraph(Vec<usize>),
    CheckBase,
    WarmUpSlots {
        slot_count: usize,
    },
    /// Reports that the run is idle because of `--wait`, with what it waits for.
    BeginWait(String),
    RecordEvent(Box<Event>),
    Warn(String),
}

/// A version of the plan, with the graph that was built from it and `overlay`.
#[derive(Clone)]
pub struct PlanVersion {
    pub plan: Rc<Plan>,
    pub overlay: Rc<DependencyOverlay>,
    pub graph: Rc<Graph>,
}

/// The inputs of one scheduling pass.
pub struct RunSnapshot {
    pub version: PlanVersion,
    pub peers: PeerState,
    /// The unlanded commits on which tasks may start, oldest first.
    pub queue: Vec<QueuedCommit>,
    /// Whether `queue` can ever have a commit.
    pub is_speculative: bool,
    /// How many tasks may run on the available hosts.
    pub capacity: usize,
    /// Whether more than one agent can work on the plan, in this or in other runners.
    pub is_parallel: bool,
    pub is_paused: bool,
    pub is_draining: bool,
    pub is_cancelled: bool,
    /// Why no further agent may start, if a budget limit has been reached.
    pub exhausted_budget: Option<String>,
    pub now: Timestamp,
}

/// What the event loop does after a scheduling pass.
#[derive(Debug, PartialEq)]
pub enum NextStep {
    Wait(WakeConditions),
    Finish,
}

/// The optional reasons for another scheduling pass. The end of a task, a control request and a change
/// of the plan always cause one.
#[derive(Debug, PartialEq)]
pub struct WakeConditions {
    pub on_peer_change: bool,
    pub on_queued_commit: bool,
    pub on_cancellation: bool,
    /// Whether the run is idle because of `--wait`. It then also wakes at `--until`.
    pub is_waiting_for_work: bool,
    /// Whether the pass is repeated after a delay, because its error may be temporary.
    pub retries_pass: bool,
    pub on_capacity_above: Option<usize>,
}

/// The result of a run, before its final check and its publication.
pub struct RunSummary {
    pub has_succeeded: bool,
    /// The ids of the tasks whose work is pending and up to date, in plan order.
    pub pending_ids: Vec<String>,
    /// Why the last scheduling pass could start no task.
    pub scheduling_error: Option<String>,
    /// The description of the identical failures that have halted the run.
    pub repeated_failure: Option<String>,
    pub blocked_tasks: Vec<SkippedTask>,
}
