//! The events of a run. They are stored, so read `docs/formats.md` before changing a serialized name.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ControlRequest, LaunchSettings};
use tickoff_agent::Permissions;
use tickoff_core::merge::MergeRule;
use tickoff_core::outcome::{Answer, TaskResult, Usage, UsageTotals};
use tickoff_core::plan::{TaskKey, TaskOrder};
use tickoff_core::scheduler::PauseReason;
use tickoff_core::testing::TestCase;

/// One line of a journal.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct JournalRecord {
    pub format: u32,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

impl JournalRecord {
    /// Returns the record's line in a journal, with its line feed.
    pub fn to_line(&self) -> String {
        serde_json::to_string(self).expect("events have no maps, so they serialise") + "\n"
    }
}

/// Something that happened in a run. In each variant, `task` is the key of a task or a background job.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Box<RunStarted>),
    /// The numbers of open and done tasks have changed.
    PlanRead {
        #[serde(rename = "open")]
        open_count: usize,
        #[serde(rename = "done")]
        done_count: usize,
    },
    TaskStarted {
        task: TaskKey,
        id: String,
        title: String,
        /// The file name prefix of the task's logs.
        log: String,
        /// The unlanded tasks whose work is in the commit that it starts from.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        base_tasks: Vec<TaskKey>,
        /// The `base_tasks` that it depends on, in plan order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        parent_tasks: Vec<TaskKey>,
    },
    StageReached {
        task: TaskKey,
        stage: Stage,
    },
    /// The task's agents now run on the fleet worker `worker`, or locally if that is `None`.
    TaskPlaced {
        task: TaskKey,
        worker: Option<String>,
    },
    AttemptStarted {
        task: TaskKey,
        #[serde(rename = "attempt")]
        attempt_number: usize,
        #[serde(rename = "slot")]
        slot_number: usize,
        log: String,
        role: AgentRole,
        /// Whether the agent controls the terminal until the attempt ends.
        #[serde(rename = "has_screen")]
        is_interactive: bool,
        /// The fallback agent that replaces one that has reached a usage limit.
        fallback: Option<String>,
    },
    SessionOpened {
        task: TaskKey,
        #[serde(rename = "session")]
        session_id: String,
        /// The shell command with which the user can reopen the session.
        #[serde(rename = "reopen")]
        reopen_command: Option<String>,
    },
    ToolUsed {
        task: TaskKey,
        tool: String,
        detail: String,
    },
    ContextMeasured {
        task: TaskKey,
        #[serde(rename = "tokens")]
        token_count: u64,
    },
    AttemptEnded {
        task: TaskKey,
        #[serde(rename = "attempt")]
        attempt_number: usize,
        usage: Usage,
        /// The names of the tools whose use was denied.
        #[serde(rename = "denied")]
        denied_tools: Vec<String>,
    },
    /// The task continues with another attempt after `delay_ms`.
    #[serde(rename = "sent_back")]
    FollowUpScheduled {
        task: TaskKey,
        action: FollowUpKind,
        #[serde(rename = "why")]
        reason: String,
        delay_ms: u64,
    },
    /// A check has rejected the task's work.
    CheckFailed {
        task: TaskKey,
        /// The first failing tests, with their messages and locations.
        tests: Vec<TestCase>,
        /// The number of all failing tests.
        test_count: usize,
        /// The path of the check's full output. It is empty if there is none.
        log: String,
    },
    /// The task has landed with these `answers`, which the plan's state files keep only until the
    /// plan is finished.
    AnswersApplied {
        task: TaskKey,
        answers: Vec<Answer>,
    },
    /// `rules` have resolved the merge conflict in `path`, without an agent.
    ConflictResolved {
        task: TaskKey,
        path: String,
        rules: Vec<MergeRule>,
    },
    TaskEnded {
        task: TaskKey,
        #[serde(flatten)]
        result: TaskResult,
        /// The ref or directory that holds work which did not land.
        #[serde(rename = "work")]
        work_location: Option<String>,
    },
    /// The tests that the commit of `task` adds have run on the old code. `fail_to_pass` adds to the
    /// evidence in the task's result.
    EvidenceMeasured {
        task: TaskKey,
        fail_to_pass: Vec<String>,
    },
    /// `tests` fail on the base, and are tolerated.
    KnownFailuresFound {
        tests: Vec<String>,
    },
    /// The dependencies of a manual task are done, so it waits for the user.
    #[serde(rename = "person_needed")]
    ManualTaskReached {
        task: TaskKey,
        id: String,
        title: String,
    },
    /// A job that is not in the plan has started. Other events refer to it by `task`.
    #[serde(rename = "chore_started")]
    BackgroundJobStarted {
        task: TaskKey,
        title: String,
    },
    #[serde(rename = "chore_ended")]
    BackgroundJobEnded {
        task: TaskKey,
        result: Option<String>,
    },
    /// `text` is the start and the end of the agent's final message in a loop iteration.
    #[serde(rename = "said")]
    FinalMessageReceived {
        task: TaskKey,
        text: String,
    },
    /// An iteration has declared the loop complete.
    #[serde(rename = "confirmed")]
    CompletionConfirmed {
        task: TaskKey,
        count: usize,
        #[serde(rename = "needed")]
        required_count: usize,
    },
    /// No agent starts before `until`.
    Paused {
        until: Timestamp,
        reason: PauseReason,
    },
    /// A control request from the user has arrived.
    #[serde(rename = "steered")]
    ControlRequested(ControlRequest),
    /// The background job `job` has started to revert the task.
    UndoStarted {
        task: TaskKey,
        job: TaskKey,
    },
    /// The task's revert has not landed.
    UndoFailed {
        task: TaskKey,
        #[serde(rename = "why")]
        reason: String,
        /// Whether the revert conflicts with later commits, which an agent can resolve.
        has_conflict: bool,
        /// The tasks of those commits.
        conflicting_tasks: Vec<TaskKey>,
    },
    /// `commit` reverts the task and reopens it. A runner that is alive then repeats the event.
    Undone {
        task: TaskKey,
        commit: String,
    },
    /// tickoff has pushed the task's pull request, or has found it merged.
    PullRequestChanged {
        task: TaskKey,
        id: String,
        title: String,
        number: u32,
        url: String,
        change: PullRequestChange,
    },
    /// Every task that could start is claimed by another runner.
    WaitingForPeers,
    /// No task can start, and `--wait` keeps the run alive. `text` tells what would let it continue.
    WaitingForWork {
        text: String,
    },
    /// Replaces the records of old landed tasks and background jobs, whose agents had this usage.
    RecordsExpired {
        #[serde(rename = "spending")]
        usage_by_role: Vec<(AgentRole, UsageTotals)>,
    },
    /// `workers` lists all workers that currently accept jobs.
    FleetChanged {
        workers: Vec<WorkerSummary>,
    },
    Warned {
        task: Option<TaskKey>,
        text: String,
    },
    RunEnded(RunEnded),
}

impl Event {
    /// Returns whether the event describes only the current activity, so that no history needs it.
    pub(super) fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::ToolUsed { .. }
                | Self::ContextMeasured { .. }
                | Self::StageReached { .. }
                | Self::PlanRead { .. }
        )
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestChange {
    Opened,
    Updated,
    /// The work has reached the target branch. The task's end follows.
    Merged,
}

/// The configuration of a run. It is the first record of every journal.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunStarted {
    pub version: String,
    pub id: String,
    #[serde(rename = "nickname")]
    pub runner_name: String,
    /// Shared by all runs of a plan until it is finished. `None` for a run that status views omit.
    #[serde(rename = "effort")]
    pub history_id: Option<String>,
    /// The command line, quoted for a shell, without any webhook URL.
    pub command: String,
    /// `None` for a loop, the demo and a run before version 0.5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<LaunchSettings>,
    #[serde(flatten)]
    pub mode: RunMode,
    pub harness: String,
    pub model: Option<String>,
    pub fallbacks: Vec<String>,
    /// The agent of `--escalate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalation: Option<String>,
    pub permissions: Permissions,
    #[serde(default, rename = "is_confined")]
    pub is_sandboxed: bool,
    /// The value of `--interactive`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_interactive: bool,
    pub reviewer: Option<String>,
    pub check: Option<String>,
    /// The detected gates, including those that are dropped later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<String>,
    /// The run's log directory.
    #[serde(rename = "logs")]
    pub log_directory: String,
}

impl RunStarted {
    /// Returns the settings from which the configuration of this run can be restored.
    pub fn get_plan_settings(&self) -> Option<&LaunchSettings> {
        self.launch.as_ref().filter(|_| matches!(self.mode, RunMode::Plan { .. }))
    }

    /// Returns whether `tickoff continue`, which has no terminal, can start this run again.
    pub fn can_continue(&self) -> bool {
        self.get_plan_settings().is_some() && !self.is_interactive
    }

    /// Returns whether the path of the run's plan ends with `name`.
    pub fn matches_plan_name(&self, name: &str) -> bool {
        matches!(&self.mode, RunMode::Plan { plan, .. } if Path::new(plan).ends_with(name.trim_start_matches("./")))
    }
}

/// The kind of work that a run does.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum RunMode {
    Plan {
        plan: String,
        /// Identifies the branch and the plan in the names of state files.
        scope: String,
        #[serde(rename = "open")]
        open_count: usize,
        #[serde(rename = "done")]
        done_count: usize,
        /// `None` for an in-place run.
        branch: Option<String>,
        #[serde(rename = "jobs")]
        job_count: usize,
        order: TaskOrder,
        is_check_detected: bool,
        checks_only_at_end: bool,
        setup: Option<String>,
        /// The NATS server through which workers join.
        server: Option<String>,
    },
    Loop {
        prompts: Vec<String>,
        max_iterations: Option<usize>,
        /// The phrase with which an agent declares the loop complete.
        #[serde(rename = "completion")]
        completion_phrase: Option<String>,
    },
    /// The run executes jobs for runs on other machines.
    Worker {
        name: String,
        server: String,
        #[serde(rename = "jobs")]
        job_count: usize,
    },
    /// The run executes no task: `graph`, `plan` or `undo`.
    #[serde(rename = "study")]
    Auxiliary,
}

/// The result of a run. A killed run has none.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunEnded {
    pub exit_code: u8,
    /// The reason that the run stopped early, if no task result explains it.
    #[serde(rename = "why")]
    pub reason: Option<String>,
    #[serde(rename = "skipped")]
    pub skipped_tasks: Vec<SkippedTask>,
    /// The ids of the tasks whose work is pending, including that of earlier runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending_tasks: Vec<String>,
    /// Whether `pending_tasks` are merged as pull requests instead of being approved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_pull_requests: bool,
    /// This runner, followed by all others that worked on the plan concurrently.
    pub runners: Vec<RunnerSummary>,
}

impl RunEnded {
    /// No task has failed, and the run can do nothing more until pending work is approved.
    pub const PENDING_EXIT_CODE: u8 = 3;
}

/// The totals of one runner.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunnerSummary {
    pub id: String,
    #[serde(rename = "nickname")]
    pub runner_name: String,
    /// The number of tasks that the runner has landed.
    #[serde(rename = "landed")]
    pub landed_count: usize,
    #[serde(rename = "spending")]
    pub usage_totals: UsageTotals,
}

impl RunnerSummary {
    pub fn sum_usage(runners: &[Self]) -> UsageTotals {
        let mut totals = UsageTotals::default();
        for runner in runners {
            totals += &runner.usage_totals;
        }
        totals
    }
}

/// A fleet worker and the number of jobs that it runs concurrently.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct WorkerSummary {
    pub name: String,
    #[serde(rename = "jobs")]
    pub job_count: usize,
}

/// A task that did not start, because a task that it depends on did not land.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct SkippedTask {
    pub id: String,
    /// The id of the task that it waits for.
    #[serde(rename = "behind")]
    pub blocked_by: String,
}

/// The purpose for which an agent is started.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentRole {
    /// Edits files for a task or a loop iteration. Its stored name, `worker`, does not refer to the fleet.
    #[default]
    #[serde(rename = "worker")]
    Implementer,
    Reviewer,
    Planner,
    /// Reads the files that a plan's tasks share, in a session that the tasks then fork.
    Primer,
}

impl AgentRole {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Implementer => "worker",
            Self::Reviewer => "reviewer",
            Self::Planner => "planner",
            Self::Primer => "primer",
        }
    }
}

/// The step that tickoff itself is performing for a task.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Waiting for a host on which an agent can start.
    Waiting,
    SettingUp,
    /// Restoring work that a previous run saved.
    Resuming,
    /// Waiting for the unlanded tasks on whose work it has started.
    WaitingForBase,
    /// Waiting until another task has repaired a conflict in one of the same files.
    WaitingForRepair,
    Queued,
    Committing,
    Checking,
}

/// The way in which a task continues after it is returned to an agent.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FollowUpKind {
    /// The agent is asked to state an outcome.
    Ask,
    /// The agent must fix a rejected change.
    Repair,
    /// The agent of `--escalate` must fix a change that the first agent could not.
    Escalate,
    /// The attempt is repeated after an error.
    Retry,
    /// A new session continues the work.
    #[serde(rename = "hand_over")]
    Restart,
    /// The task waits for a usage limit to reset.
    Wait,
    /// The task moves to another host.
    Move,
}

impl FollowUpKind {
    /// Returns the label that the console shows, which differs from the serialized name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ask => "ask",
            Self::Repair => "repair",
            Self::Escalate => "escalate",
            Self::Retry => "retry",
            Self::Restart => "restart",
            Self::Wait => "limit",
            Self::Move => "move",
        }
    }
}
