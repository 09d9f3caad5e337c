//! The inputs of the task state machine. Events contain facts, and no decisions.

use strum::IntoStaticStr;

use crate::lifecycle::agent_selector::AgentSelector;
use crate::lifecycle::session::{AttemptReport, SessionEvent};
use crate::lifecycle::termination::Termination;
use crate::outcome::{AgentQuestion, ChangeSummary, LandingResult, Rejection};
use crate::plan::TaskKey;

/// Each `message_count` is the number of messages that the user has sent about the task so far.
#[derive(Debug, IntoStaticStr)]
pub enum TaskEvent {
    /// The first event. `blocker` describes saved work that the user has to resolve first.
    Started {
        blocker: Option<String>,
    },
    WorkInspected(WorkInspection),
    WorkMerged {
        conflict: Option<Rejection>,
    },
    /// `is_new_host` is false if the agent's last attempt used the same directory.
    HostAcquired {
        is_new_host: bool,
    },
    HostUnavailable(HostAvailability),
    TaskReloaded {
        is_open: bool,
    },
    /// The result of a budget check or a reservation.
    Session(SessionEvent),
    AttemptPrepared(AttemptInputs),
    AttemptEnded {
        report: Box<AttemptReport>,
        /// The number of user messages that the agent had received by the end of the attempt.
        delivered_message_count: usize,
    },
    ChangesCollected {
        changes: ChangeSummary,
        message_count: usize,
    },
    DependencyRecorded(DependencyResult),
    DeletedTasksFound(Vec<TaskKey>),
    /// `abandoned_tasks` are the base tasks that have ended without landing.
    BaseTasksQueued {
        abandoned_tasks: Vec<TaskKey>,
    },
    BaseResolved(BaseResolution),
    UserInputRead {
        is_cancelled: bool,
        message_count: usize,
    },
    LandingEnded {
        result: LandingResult,
        message_count: usize,
    },
    /// The user sent a message before the branch moved.
    LandingCancelledByMessage,
    /// A `- tickoff:` bullet that was edited during the task cannot be parsed.
    OptionsInvalid(String),
    ReviewEnded(ReviewResult),
}

/// The facts that determine whether the saved work needs another attempt.
#[derive(Clone, Copy, Debug)]
pub struct WorkInspection {
    pub has_saved_work: bool,
    /// In place, the files differ from those that the last agent left.
    pub was_modified_externally: bool,
    pub message_count: usize,
}

/// The facts that determine whether to keep waiting for a host.
#[derive(Debug)]
pub struct HostAvailability {
    pub is_cancelled: bool,
    pub is_draining: bool,
    /// Whether any connected host can run the harness.
    pub has_hosts: bool,
    /// The limit that prevents an agent from starting on every host.
    pub exhausted_budget: Option<String>,
}

/// The facts that are read immediately before the agent starts.
#[derive(Debug)]
pub struct AttemptInputs {
    pub agents: AgentSelector,
    pub is_cancelled: bool,
    /// The hash of the task's current text.
    pub content_hash: String,
    /// All messages that the user has sent about the task.
    pub messages: Vec<String>,
    /// The work has been merged with all tasks that it started ahead of.
    pub has_all_predecessors: bool,
    /// The questions of earlier sessions.
    pub questions: Vec<AgentQuestion>,
}

/// The facts that determine whether a response on an unlanded base commit is valid.
#[derive(Debug, Default)]
pub struct BaseResolution {
    /// Whether the branch has a commit with exactly those files.
    pub has_landed: bool,
    /// The base tasks that have ended without landing.
    pub abandoned_tasks: Vec<TaskKey>,
    pub is_cancelled: bool,
    pub message_count: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum DependencyResult {
    Added,
    /// The task cannot wait for the named task, for example because that would create a cycle.
    Refused,
    /// The plan has no task with that name.
    UnknownTask,
}

#[derive(Debug)]
pub enum ReviewResult {
    Approved,
    ChangesRequested {
        findings: String,
    },
    /// The reviewer gave no verdict.
    Stopped {
        termination: Termination,
        is_host_lost: bool,
    },
}
