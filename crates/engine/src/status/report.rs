//! The state of a run history at one time, which every view shows and the JSON report contains. Pure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::LandingCounts;
use super::run_state::format_task_label;
use super::task_changes::TaskChanges;
use super::task_details::{
    AttentionKind, CheckFailure, PendingCommit, PullRequestLink, TaskAction, UndoAttempt,
    UndoRecord,
};
use crate::journal::{TaskLogger, WorkerSummary};
use anyhow::Result;
use tickoff_core::outcome::{Answer, IncompleteReason, LandingDetails, Usage, UsageTotals};
use tickoff_core::plan::{Exclusion, TaskKey};
use tickoff_core::scheduler::PauseReason;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{format_list, truncate_line};

/// The output of `tickoff report --format json`. `docs/formats.md` documents the field names.
#[derive(Default, Serialize)]
pub struct StatusReport {
    pub format: u32,
    /// The plan's name, or "loop".
    pub subject: String,
    /// The runner name of the last run.
    pub name: String,
    #[serde(skip)]
    pub is_loop: bool,
    /// See [`crate::journal::RunStarted::can_continue`].
    #[serde(skip)]
    pub can_continue: bool,
    #[serde(skip)]
    pub root: PathBuf,
    /// The plan's file or directory relative to `root`, if it is in the repository.
    #[serde(skip)]
    pub plan_path: Option<PathBuf>,
    /// The path with which the plan's source is opened.
    #[serde(skip)]
    pub plan_location: Option<PathBuf>,
    /// The prefix of the refs that hold saved work. `None` for a loop or an in-place run.
    #[serde(skip)]
    pub work_ref_prefix: Option<String>,
    pub branch: Option<String>,
    pub phase: RunPhase,
    /// Text such as "3/8 done" or "round 3 of 20".
    pub progress: String,
    #[serde(rename = "started")]
    pub started_at: Timestamp,
    /// The current time, or the time at which the last run ended.
    pub at: Timestamp,
    /// The time during which at least one runner was alive.
    #[serde(rename = "seconds")]
    pub active_seconds: f64,
    #[serde(flatten)]
    pub usage_summary: UsageSummary,
    pub costs: CostBreakdown,
    /// The pause that ends last, among the active pauses of the live runners.
    pub wait: Option<ActivePause>,
    /// The reason that the last run ended early, or what a run with `--wait` waits for.
    #[serde(rename = "why")]
    pub reason: Option<String>,
    /// The command line that started the last run.
    pub command: String,
    pub runners: Vec<RunnerView>,
    /// `None` unless a run with a fleet is in progress.
    pub workers: Option<Vec<WorkerSummary>>,
    /// All tests that failed on the base when the last run started.
    pub known_failures: Vec<String>,
    /// The commands that work on the run now.
    pub actions: Vec<RunAction>,
    /// The tasks, in plan order.
    pub tasks: Vec<TaskView>,
}

/// Something that the user can do with a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunAction {
    Pause,
    Resume,
    Drain,
    Stop,
    /// Starts a run that has ended again.
    Continue,
    AddTask,
    /// Ends the wait for a usage limit or an outage.
    EndWait,
}

/// The state of one runner, or of a history as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunPhase {
    #[default]
    Running,
    Paused,
    Draining,
    /// The run ended with exit code 0, and no task is open.
    Finished,
    /// The run ended by itself with open tasks.
    Unfinished,
    /// The run was cancelled.
    Stopped,
    /// The runner is gone, and its journal has no end.
    Killed,
}

#[derive(Clone, Copy, Serialize)]
pub struct ActivePause {
    pub until: Timestamp,
    pub reason: PauseReason,
}

#[derive(Serialize)]
pub struct RunnerView {
    pub id: String,
    pub name: String,
    pub phase: RunPhase,
    /// The runner's log directory.
    #[serde(rename = "logs")]
    pub log_directory: String,
}

/// The state of a task. The variants are ordered by how much they need the attention of the user.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// The task does not continue until the user acts.
    NeedsYou,
    /// The work has passed its checks, and waits for the user's review.
    Pending,
    Running,
    /// The task is in the merge queue, or is being checked.
    Landing,
    #[default]
    Waiting,
    Skipped,
    /// The status in its tracker does not let the task start.
    NotRun,
    Landed,
    /// The task is ticked, but not by these runs.
    Done,
}

/// One task of a report.
#[derive(Default, Serialize)]
pub struct TaskView {
    pub key: TaskKey,
    pub id: String,
    pub title: String,
    /// The heading above the task, or else its parent item.
    pub section: Option<String>,
    pub state: TaskStatus,
    pub attention: Option<AttentionKind>,
    /// Why an open task is not running, as a clause whose subject is the task.
    pub wait_reason: Option<String>,
    /// The commands that work on the task now.
    pub actions: Vec<TaskAction>,
    /// The cause of the task's last result, if it is still open.
    pub cause: Option<IncompleteReason>,
    #[serde(rename = "why")]
    pub reason: Option<String>,
    pub commit: Option<String>,
    /// The task's first commit and its follow-up commits, oldest first.
    pub commits: Vec<String>,
    /// Set from an undo until the user retries the task.
    pub undone: Option<UndoRecord>,
    /// `None` unless the state is `Pending`.
    pub pending: Option<PendingCommit>,
    /// Whether the user has asked for changes to work that was pending or had landed.
    #[serde(skip)]
    pub is_being_revised: bool,
    pub undo_attempt: Option<UndoAttempt>,
    pub pull_request: Option<PullRequestLink>,
    pub answers: Vec<Answer>,
    /// What `commits` and the saved work change. `None` until `RunHistory::load_changes` has run.
    pub changes: Option<TaskChanges>,
    pub failure: Option<CheckFailure>,
    /// Empty unless the task has landed or is pending.
    #[serde(flatten)]
    pub details: LandingDetails,
    /// The ref or directory that holds work which did not land.
    #[serde(rename = "work")]
    pub work_location: Option<String>,
    /// The shell command with which the user can reopen the task's last session.
    #[serde(rename = "reopen")]
    pub reopen_command: Option<String>,
    pub activity: Option<String>,
    /// The reason for the latest repair of a task that is still running.
    #[serde(rename = "repair")]
    pub repair_reason: Option<String>,
    /// The number of tokens in the running agent's context.
    #[serde(rename = "context")]
    pub context_tokens: Option<u64>,
    #[serde(rename = "seconds")]
    pub elapsed_seconds: f64,
    #[serde(flatten)]
    pub usage_summary: UsageSummary,
    /// Indices of the tasks that it waits for.
    #[serde(rename = "after")]
    pub dependency_indices: Vec<usize>,
    pub spans: Vec<Span>,
    #[serde(skip)]
    pub is_background_job: bool,
    #[serde(skip)]
    pub is_manual: bool,
    #[serde(skip)]
    pub exclusion: Option<Exclusion>,
}

/// One period in which a runner worked on a task.
#[derive(Serialize)]
pub struct Span {
    /// An index into [`StatusReport::runners`].
    #[serde(rename = "runner")]
    pub runner_index: usize,
    #[serde(rename = "from")]
    pub started_at: Timestamp,
    #[serde(rename = "to")]
    pub ended_at: Timestamp,
    /// The file name prefix of the task's logs in the runner's log directory.
    #[serde(rename = "log")]
    pub log_prefix: String,
}

/// The usage of a report by purpose. Each attempt is in exactly one part.
#[derive(Default, Serialize)]
pub struct CostBreakdown {
    /// The agents that worked on the tasks that have landed, without their reviewers.
    pub landed_tasks: UsageSummary,
    /// The same for all other tasks, including those that the user has deleted.
    pub other_tasks: UsageSummary,
    pub reviewers: UsageSummary,
    pub planner: UsageSummary,
    pub primer: UsageSummary,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct UsageSummary {
    #[serde(rename = "attempts")]
    pub attempt_count: usize,
    /// The number of attempts whose cost `usage.cost_usd` does not include.
    #[serde(rename = "attempts_of_unknown_cost")]
    pub unpriced_attempt_count: usize,
    pub usage: Usage,
    /// See [`Usage::compute_cached_share`].
    pub cached_share: Option<f64>,
}

impl UsageSummary {
    pub fn format_cost(&self) -> String {
        UsageTotals {
            usage: self.usage,
            unpriced_attempt_count: self.unpriced_attempt_count,
            ..UsageTotals::default()
        }
        .format_cost()
    }

    /// Adds `usage_totals`, and one attempt of unknown cost if `is_attempt_killed`.
    pub(super) fn add_totals(&mut self, usage_totals: &UsageTotals, is_attempt_killed: bool) {
        self.attempt_count += usage_totals.attempt_count + usize::from(is_attempt_killed);
        self.unpriced_attempt_count +=
            usage_totals.unpriced_attempt_count + usize::from(is_attempt_killed);
        self.usage += usage_totals.usage;
        self.cached_share = self.usage.compute_cached_share();
    }
}

impl RunPhase {
    pub fn is_live(self) -> bool {
        matches!(self, Self::Running | Self::Paused | Self::Draining)
    }
}

impl TaskView {
    /// Returns the id and the title in at most `limit` characters.
    pub fn format_name(&self, limit: usize) -> String {
        format_task_label(&self.id, &self.title, limit)
    }

    /// Returns the id and the whole title, on one line.
    pub fn format_full_name(&self) -> String {
        self.format_name(usize::MAX)
    }

    pub fn is_approved(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.is_approved)
    }

    pub fn get_reapproval_reason(&self) -> Option<&str> {
        self.pending.as_ref()?.reapproval_reason.as_deref()
    }

    pub fn is_awaiting_merge(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| pending.is_pull_request)
    }

    /// Returns whether the task is red, and lands with the task that continues its work.
    pub fn is_held(&self) -> bool {
        self.state == TaskStatus::Waiting && self.cause == Some(IncompleteReason::Red)
    }

    /// Returns the ref that holds the task's unlanded work, if its last result names one.
    pub fn get_work_ref(&self) -> Option<&str> {
        self.work_location.as_deref().filter(|location| location.starts_with("refs/"))
    }

    /// Returns the task's commits, and then its pending commit or the ref of its saved work.
    pub(super) fn iter_revisions(&self) -> impl Iterator<Item = &str> {
        let pending_commit = self.pending.as_ref().map(|pending| pending.commit.as_str());
        self.commits.iter().map(String::as_str).chain(pending_commit.or(self.get_work_ref()))
    }

    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.elapsed_seconds)
    }
}

impl StatusReport {
    pub fn count_landings(&self) -> LandingCounts {
        let tasks = self.filter_by_status(&[TaskStatus::Landed]).map(|task| &task.details);
        LandingCounts::default().add_tasks(tasks)
    }

    /// Returns the tasks that need the user, grouped by kind. No group is empty. Work that changes
    /// existing tests comes first in its group, so that a long list does not hide it.
    pub fn list_attention(&self) -> Vec<(AttentionKind, Vec<&TaskView>)> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for task in &self.tasks {
            if let Some(kind) = task.attention {
                groups.entry(kind).or_default().push(task);
            }
        }
        for tasks in groups.values_mut() {
            tasks.sort_by_key(|task| task.details.evidence.changed_tests.is_empty());
        }
        groups.into_iter().collect()
    }

    /// Finds a task by its key, its id, or a part of its title.
    pub fn find_task(&self, name: &str) -> Result<&TaskView> {
        let lowercase_name = name.to_lowercase();
        let matchers: [&dyn Fn(&TaskView) -> bool; 3] = [
            &|task| task.key == TaskKey::from_name(name),
            &|task| task.id.eq_ignore_ascii_case(name),
            &|task| name.len() > 3 && task.title.to_lowercase().contains(&lowercase_name),
        ];
        let matches = matchers
            .iter()
            .map(|matcher| self.tasks.iter().filter(|task| matcher(task)).collect::<Vec<_>>());
        match matches.into_iter().find(|matched| !matched.is_empty()).as_deref() {
            Some([task]) => Ok(task),
            Some(candidates) => {
                let format_selector = |task: &&TaskView| {
                    let has_same_id = |other: &&TaskView| other.id.eq_ignore_ascii_case(&task.id);
                    match self.tasks.iter().filter(has_same_id).count() {
                        1 => format!("{} ({})", task.id, truncate_line(&task.title, 40)),
                        _ => task.key.to_string(),
                    }
                };
                let selectors = Vec::from_iter(candidates.iter().map(format_selector));
                Err(error_with_hint(
                    format!("`{name}` matches several tasks"),
                    format!("specify one of {}", format_list(&selectors)),
                ))
            }
            None => Err(error_with_hint(
                format!("{} has no task `{name}`", self.subject),
                "`tickoff report` lists the ids",
            )),
        }
    }

    pub fn filter_by_status(
        &self,
        states: &[TaskStatus],
    ) -> impl DoubleEndedIterator<Item = &TaskView> {
        self.tasks.iter().filter(|task| states.contains(&task.state))
    }

    /// Returns the paths of the transcripts of `task`, oldest first.
    pub fn list_transcripts(&self, task: &TaskView) -> Vec<PathBuf> {
        let get_path = |span: &Span| {
            TaskLogger::transcript_path(
                Path::new(&self.runners[span.runner_index].log_directory),
                &span.log_prefix,
            )
        };
        task.spans.iter().map(get_path).collect()
    }
}
