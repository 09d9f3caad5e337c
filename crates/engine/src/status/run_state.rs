//! The state of a run, computed from its events. It is for display only: no decision depends on it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use super::LandingCounts;
use super::task_details::{CheckFailure, FailedTest, PullRequestLink, UndoAttempt};
use crate::journal::{
    AgentRole, ControlRequest, Event, FollowUpKind, JournalRecord, RunEnded, RunMode, RunStarted,
    Stage, WorkerSummary,
};
use tickoff_core::outcome::{Answer, IncompleteReason, LandingDetails, TaskResult, UsageTotals};
use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::PauseReason;
use tickoff_util::text::format_list;

/// The state of one run.
#[derive(Default)]
pub struct RunState {
    /// The start event. `None` until it has been applied.
    pub run: Option<RunStarted>,
    pub started_at: Timestamp,
    pub ended: Option<RunEnded>,
    /// The number of open tasks in the plan.
    pub open_count: usize,
    /// The number of done tasks in the plan.
    pub done_count: usize,
    pub usage_totals: UsageTotals,
    /// The time of the newest event.
    pub last_event_at: Timestamp,
    /// The end and the reason of the latest pause, which may have passed.
    pub latest_pause: Option<(Timestamp, PauseReason)>,
    /// What the run waits for, until its next task starts.
    pub wait_text: Option<String>,
    pub is_paused: bool,
    pub is_draining: bool,
    /// `None` if the run has no fleet.
    pub workers: Option<Vec<WorkerSummary>>,
    /// The tests that failed on the base when the run started.
    pub known_failures: Vec<String>,
    /// The tasks, in the order that they first started.
    pub tasks: Vec<TaskRunState>,
    /// The index of each task in `tasks`.
    task_indices: HashMap<TaskKey, usize>,
    /// The landed tasks that have been removed from `tasks`.
    pub evicted_counts: LandingCounts,
    /// The part of `usage_totals` whose tasks the journal no longer has. All of them have landed.
    pub expired_usage: BTreeMap<AgentRole, UsageTotals>,
}

/// The state of one task or background job within one run.
#[derive(Default)]
pub struct TaskRunState {
    pub key: TaskKey,
    /// The periods in which the task ran, oldest first.
    pub spans: Vec<TaskSpan>,
    pub ended_at: Option<Timestamp>,
    pub stage: Option<Stage>,
    pub is_in_attempt: bool,
    pub id: String,
    pub title: String,
    pub started_at: Timestamp,
    pub activity: String,
    /// The reason for the task's latest repair.
    pub repair_reason: Option<String>,
    /// The ids of the running tasks on whose unlanded work the task has started.
    base_task_ids: Vec<String>,
    /// The `base_task_ids` that the task depends on, in plan order.
    pub parent_ids: Vec<String>,
    /// The tasks that have this task in `base_task_ids`.
    dependants: Vec<TaskKey>,
    /// The fleet worker that runs the task.
    pub worker: Option<String>,
    /// The number of tokens in the agent's context.
    pub context_tokens: Option<u64>,
    /// The shell command with which the user can reopen the task's last session.
    pub reopen_command: Option<String>,
    pub usage_totals: UsageTotals,
    /// The parts of `usage_totals`, one for each role whose agent has started.
    pub usage_by_role: BTreeMap<AgentRole, UsageTotals>,
    /// `None` while the task runs.
    pub result: Option<TaskResult>,
    /// A measurement that is not yet part of `result`. A red task can be measured before it ends.
    pending_fail_to_pass: Option<Vec<String>>,
    /// The ref or directory that holds work which did not land.
    pub work_location: Option<String>,
    /// The landings that `result` has replaced, and the reverts, oldest first.
    pub branch_updates: Vec<(Timestamp, BranchUpdate)>,
    /// The user's answers at each landing of the task. A follow-up repeats the earlier ones.
    pub answers: Vec<Answer>,
    /// The last failed check of the current span.
    pub failure: Option<CheckFailure>,
    pub pull_request: Option<PullRequestLink>,
    pub undo: Option<UndoState>,
    /// The role of the task's newest agent.
    pub role: AgentRole,
    pub is_background_job: bool,
}

/// The state of an undo whose revert has not landed.
pub enum UndoState {
    /// The background job `job` performs it.
    Started {
        job: TaskKey,
    },
    Failed {
        reason: String,
        has_conflict: bool,
    },
}

/// A commit that has reached the branch for a task.
pub enum BranchUpdate {
    Landed { commit: String, details: LandingDetails },
    Reverted { commit: String },
}

/// One period from the start of a task to its end.
pub struct TaskSpan {
    pub start: Timestamp,
    /// `None` until the task ends.
    pub end: Option<Timestamp>,
    /// The file name prefix of the task's logs.
    pub log_prefix: String,
}

impl RunState {
    pub fn mode(&self) -> Option<&RunMode> {
        self.run.as_ref().map(|run| &run.mode)
    }

    /// Returns text such as "3/8 done" or "round 3 of 20".
    pub fn format_progress(&self) -> String {
        match self.mode() {
            Some(RunMode::Loop { max_iterations, .. }) => {
                let limit = max_iterations.map(|max| format!(" of {max}")).unwrap_or_default();
                format!("round {}{limit}", self.tasks.len())
            }
            Some(RunMode::Auxiliary) => "reading".into(),
            // A worker's jobs have numeric ids, and its background jobs have names.
            Some(RunMode::Worker { .. }) => {
                let jobs = self.tasks.iter().filter(|task| task.id.parse::<usize>().is_ok());
                tickoff_util::text::format_count(jobs.count(), "job")
            }
            _ => format!("{}/{} done", self.done_count, self.open_count + self.done_count),
        }
    }

    /// Returns each landed task with its details, in the order that they first started.
    pub fn iter_landed(&self) -> impl Iterator<Item = (&TaskRunState, &LandingDetails)> {
        let tasks = self.tasks.iter().filter(|task| !task.is_background_job);
        tasks.filter_map(|task| Some((task, task.get_landing_details()?)))
    }

    /// Counts all landed tasks, including the evicted ones.
    pub fn count_landings(&self) -> LandingCounts {
        self.evicted_counts.add_tasks(self.iter_landed().map(|(_, details)| details))
    }

    /// Keeps only counts of the landed tasks before the last `max_count`, and only the last span of
    /// each other task.
    pub fn evict_landed_tasks(&mut self, max_count: usize) {
        let mut landed: Vec<_> =
            self.iter_landed().map(|(task, _)| (task.ended_at, task.key.clone())).collect();
        landed.sort_unstable();
        landed.truncate(landed.len().saturating_sub(max_count));
        let evicted =
            landed.iter().filter_map(|(_, key)| self.get_task(key)?.get_landing_details());
        self.evicted_counts = self.evicted_counts.add_tasks(evicted);
        // A late event of an evicted task, such as its proof, has inserted an entry without an id.
        self.tasks
            .retain(|task| !task.id.is_empty() && landed.iter().all(|(_, key)| *key != task.key));
        self.task_indices.clear();
        for (index, task) in self.tasks.iter_mut().enumerate() {
            task.spans.drain(..task.spans.len().saturating_sub(1));
            self.task_indices.insert(task.key.clone(), index);
        }
    }

    /// Describes this run's undo of `task`, if it has one whose revert has not landed.
    pub(super) fn describe_undo(&self, task: &TaskRunState, is_live: bool) -> Option<UndoAttempt> {
        Some(match task.undo.as_ref()? {
            UndoState::Started { job } if is_live => UndoAttempt::Running {
                activity: self.get_task(job).map(|job| job.activity.clone()).unwrap_or_default(),
            },
            UndoState::Started { .. } => UndoAttempt::Failed {
                reason: "the undo was interrupted".into(),
                has_conflict: false,
            },
            UndoState::Failed { reason, has_conflict } => {
                UndoAttempt::Failed { reason: reason.clone(), has_conflict: *has_conflict }
            }
        })
    }

    pub fn get_task(&self, key: &TaskKey) -> Option<&TaskRunState> {
        self.task_indices.get(key).map(|&index| &self.tasks[index])
    }

    /// Updates the state with `record`. Records must be applied in chronological order.
    pub fn apply_record(&mut self, record: &JournalRecord) {
        let at = record.at;
        self.last_event_at = at;
        match &record.event {
            Event::RunStarted(run) => {
                // A compacted journal is applied again from its start.
                *self = Self { started_at: at, last_event_at: at, ..Self::default() };
                if let RunMode::Plan { open_count: open, done_count: done, .. } = run.mode {
                    self.open_count = open;
                    self.done_count = done;
                }
                self.run = Some(*run.clone());
            }
            &Event::PlanRead { open_count: open, done_count: done } => {
                self.open_count = open;
                self.done_count = done;
            }
            Event::WaitingForWork { text } => self.wait_text = Some(text.clone()),
            Event::TaskStarted { task, id, title, log, base_tasks, parent_tasks } => {
                self.wait_text = None;
                let base_task_ids = self.add_dependant(task, base_tasks);
                let parents = parent_tasks.iter().filter_map(|key| self.get_task(key));
                let parent_ids = parents
                    .filter(|parent| base_task_ids.contains(&parent.id))
                    .map(|parent| parent.id.clone())
                    .collect();
                let task = self.start_task(task, id, title, at);
                task.base_task_ids = base_task_ids;
                task.parent_ids = parent_ids;
                task.activity = "preparing".into();
                task.begin_span(at, log.clone());
            }
            Event::StageReached { task, stage } => {
                let task = self.get_or_insert_task(task);
                task.stage = Some(*stage);
                task.activity = describe_stage(*stage).into();
            }
            Event::ManualTaskReached { task, id, title } => {
                let reason = "only a person can do it".into();
                let result = TaskResult::Open { cause: IncompleteReason::Manual, reason };
                self.start_task(task, id, title, at).end_span(at, result);
            }
            Event::BackgroundJobStarted { task: key, title } => {
                let job = self.start_task(key, &key.to_string(), title, at);
                job.is_background_job = true;
                job.begin_span(at, key.to_string());
            }
            Event::BackgroundJobEnded { task, .. } => {
                self.get_or_insert_task(task).end_span(at, TaskResult::from_commit(None))
            }
            Event::TaskPlaced { task, worker } => {
                self.get_or_insert_task(task).worker.clone_from(worker)
            }
            Event::FleetChanged { workers } => self.workers = Some(workers.clone()),
            &Event::AttemptStarted { ref task, role, .. } => {
                let task = self.get_or_insert_task(task);
                task.stage = None;
                task.is_in_attempt = true;
                task.role = role;
                task.usage_by_role.entry(role).or_default();
                task.activity =
                    if role == AgentRole::Reviewer { "in review" } else { "thinking" }.into();
            }
            Event::SessionOpened { task, reopen_command: reopen, .. } => {
                let task = self.get_or_insert_task(task);
                if task.role != AgentRole::Reviewer {
                    task.reopen_command.clone_from(reopen);
                }
            }
            Event::ToolUsed { task, tool, detail } => {
                self.get_or_insert_task(task).activity = format!("{tool} {detail}")
            }
            Event::ContextMeasured { task, token_count: tokens } => {
                self.get_or_insert_task(task).context_tokens = Some(*tokens)
            }
            Event::AttemptEnded { task, usage, .. } => {
                let totals = UsageTotals::from_attempt(*usage, false);
                self.usage_totals += &totals;
                let task = self.get_or_insert_task(task);
                task.usage_totals += &totals;
                *task.usage_by_role.entry(task.role).or_default() += &totals;
                task.is_in_attempt = false;
            }
            Event::FollowUpScheduled {
                task,
                action: FollowUpKind::Retry | FollowUpKind::Wait,
                ..
            } => self.get_or_insert_task(task).activity = "waiting".into(),
            Event::FollowUpScheduled {
                task,
                action: FollowUpKind::Repair | FollowUpKind::Escalate,
                reason,
                ..
            } => {
                self.get_or_insert_task(task).repair_reason = Some(reason.clone());
            }
            Event::TaskEnded { task, result, work_location: work } => {
                self.release_dependants(task);
                let task = self.get_or_insert_task(task);
                task.work_location.clone_from(work);
                task.end_span(at, result.clone());
                task.apply_measurement();
            }
            Event::EvidenceMeasured { task, fail_to_pass } => {
                let task = self.get_or_insert_task(task);
                task.pending_fail_to_pass = Some(fail_to_pass.clone());
                task.apply_measurement();
            }
            Event::RecordsExpired { usage_by_role } => {
                for (role, totals) in usage_by_role {
                    self.usage_totals += totals;
                    *self.expired_usage.entry(*role).or_default() += totals;
                }
            }
            Event::PullRequestChanged { task, id, title, number, url, .. } => {
                // The task's agent may have run in an earlier run.
                if self.get_task(task).is_none_or(|task| task.id.is_empty()) {
                    let reason = "its pull request is open".into();
                    let result = TaskResult::Open { cause: IncompleteReason::Pending, reason };
                    self.start_task(task, id, title, at).end_span(at, result);
                }
                let link = PullRequestLink { number: (*number).into(), url: url.clone() };
                self.get_or_insert_task(task).pull_request = Some(link);
            }
            Event::KnownFailuresFound { tests } => self.known_failures.extend_from_slice(tests),
            Event::CheckFailed { task, tests, test_count, log } => {
                self.get_or_insert_task(task).failure = Some(CheckFailure {
                    tests: tests.iter().map(FailedTest::from).collect(),
                    test_count: *test_count,
                    log_path: (!log.is_empty()).then(|| log.into()),
                });
            }
            Event::AnswersApplied { task, answers } => {
                self.get_or_insert_task(task).answers.extend_from_slice(answers);
            }
            Event::UndoStarted { task, job } => {
                self.get_or_insert_task(task).undo = Some(UndoState::Started { job: job.clone() });
            }
            Event::UndoFailed { task, reason, has_conflict, .. } => {
                self.get_or_insert_task(task).undo =
                    Some(UndoState::Failed { reason: reason.clone(), has_conflict: *has_conflict });
            }
            Event::Undone { task, commit } => {
                let task = self.get_or_insert_task(task);
                task.undo = None;
                let reason = format!("undone in {commit:.7}");
                task.end_span(at, TaskResult::Open { cause: IncompleteReason::Skipped, reason });
                task.branch_updates.push((at, BranchUpdate::Reverted { commit: commit.clone() }));
            }
            &Event::Paused { until, reason } => self.latest_pause = Some((until, reason)),
            Event::ControlRequested(request) => self.apply_control_request(request),
            Event::RunEnded(ended) => self.ended = Some(ended.clone()),
            Event::FollowUpScheduled { .. }
            | Event::FinalMessageReceived { .. }
            | Event::CompletionConfirmed { .. }
            | Event::ConflictResolved { .. }
            | Event::WaitingForPeers
            | Event::Warned { .. } => {}
        }
    }

    fn apply_control_request(&mut self, request: &ControlRequest) {
        match request {
            ControlRequest::Pause => {
                self.is_paused = true;
                self.is_draining = false;
            }
            ControlRequest::Drain => self.is_draining = true,
            ControlRequest::Resume => {
                self.is_paused = false;
                self.is_draining = false;
            }
            ControlRequest::Retry { ends_waits: true, .. } => self.latest_pause = None,
            ControlRequest::Retry { .. }
            | ControlRequest::Stop
            | ControlRequest::Say { .. }
            | ControlRequest::Approve { .. }
            | ControlRequest::Skip { .. }
            | ControlRequest::Undone { .. } => {}
        }
    }

    fn start_task(
        &mut self,
        key: &TaskKey,
        id: &str,
        title: &str,
        at: Timestamp,
    ) -> &mut TaskRunState {
        let task = self.get_or_insert_task(key);
        task.id = id.to_owned();
        task.title = title.to_owned();
        task.started_at = at;
        task
    }

    /// Records that the task `key` has started on `base_tasks`. Returns the ids of the running ones.
    fn add_dependant(&mut self, key: &TaskKey, base_tasks: &[TaskKey]) -> Vec<String> {
        let mut ids = Vec::new();
        for base_key in base_tasks {
            let base_task = self.get_or_insert_task(base_key);
            if base_task.result.is_none() {
                base_task.dependants.push(key.clone());
                ids.push(base_task.id.clone());
            }
        }
        ids
    }

    fn release_dependants(&mut self, key: &TaskKey) {
        let task = self.get_or_insert_task(key);
        let id = task.id.clone();
        for dependant in std::mem::take(&mut task.dependants) {
            let dependant = self.get_or_insert_task(&dependant);
            dependant.base_task_ids.retain(|base_id| *base_id != id);
            dependant.parent_ids.retain(|parent_id| *parent_id != id);
        }
    }

    fn get_or_insert_task(&mut self, key: &TaskKey) -> &mut TaskRunState {
        let index = *self.task_indices.entry(key.clone()).or_insert(self.tasks.len());
        if index == self.tasks.len() {
            self.tasks.push(TaskRunState { key: key.clone(), ..TaskRunState::default() });
        }
        &mut self.tasks[index]
    }
}

impl TaskRunState {
    fn begin_span(&mut self, at: Timestamp, log_prefix: String) {
        self.clear_result();
        self.failure = None;
        self.stage = None;
        self.worker = None;
        self.repair_reason = None;
        self.pending_fail_to_pass = None;
        self.spans.push(TaskSpan { start: at, end: None, log_prefix });
    }

    fn end_span(&mut self, at: Timestamp, result: TaskResult) {
        self.clear_result();
        self.ended_at = Some(at);
        self.result = Some(result);
        if let Some(span) = self.spans.last_mut() {
            span.end.get_or_insert(at);
        }
    }

    /// Keeps a landing in `branch_updates`, because a follow-up adds to its commit.
    fn clear_result(&mut self) {
        if let (Some(at), Some(TaskResult::Landed { commit: Some(commit), details })) =
            (self.ended_at.take(), self.result.take())
        {
            self.branch_updates.push((at, BranchUpdate::Landed { commit, details }));
        }
    }

    fn apply_measurement(&mut self) {
        if let Some(TaskResult::Landed { details, .. }) = &mut self.result
            && let Some(fail_to_pass) = self.pending_fail_to_pass.take()
        {
            details.evidence.add_fail_to_pass(fail_to_pass);
        }
    }

    /// Returns the commits that the task has landed in this run, and the ref of its unlanded work.
    pub(super) fn list_revisions(&self) -> Vec<String> {
        let mut revisions = Vec::new();
        for (_, update) in &self.branch_updates {
            if let BranchUpdate::Landed { commit, .. } = update {
                revisions.push(commit.clone());
            }
        }
        if let Some(TaskResult::Landed { commit, .. }) = &self.result {
            revisions.extend(commit.clone());
        }
        revisions.extend(self.work_location.clone().filter(|work| work.starts_with("refs/")));
        revisions
    }

    /// Returns `None` unless the task has landed.
    pub fn get_landing_details(&self) -> Option<&LandingDetails> {
        match &self.result {
            Some(TaskResult::Landed { details, .. }) => Some(details),
            _ => None,
        }
    }

    /// Returns the task's current activity, prefixed with its worker and its unlanded dependencies.
    pub fn format_activity(&self) -> String {
        let activity = match self.stage {
            Some(Stage::WaitingForBase) if !self.base_task_ids.is_empty() => {
                format!("waiting for {} to land", format_list(&self.base_task_ids))
            }
            _ if self.parent_ids.is_empty() => self.activity.clone(),
            _ => format!("on unchecked {}: {}", format_list(&self.parent_ids), self.activity),
        };
        match &self.worker {
            Some(worker) => format!("{worker}: {activity}"),
            None => activity,
        }
    }

    /// Returns the id and the title in at most `limit` characters, without repeating an id in the title.
    pub fn format_name(&self, limit: usize) -> String {
        format_task_label(&self.id, &self.title, limit)
    }
}

fn describe_stage(stage: Stage) -> &'static str {
    match stage {
        Stage::Waiting => "waiting for a free host",
        Stage::SettingUp => "setting up",
        Stage::Resuming => "resuming",
        Stage::WaitingForBase | Stage::Queued => "waiting to land",
        Stage::WaitingForRepair => "waiting for another task's conflict repair",
        Stage::Committing => "committing",
        Stage::Checking => "checking",
    }
}

/// Returns `id` and a summary of `title` in at most `limit` characters, without repeating the id.
pub fn format_task_label(id: &str, title: &str, limit: usize) -> String {
    let summary = tickoff_core::plan::summarize_title(id, title);
    let summary =
        summary.strip_prefix(id).filter(|rest| rest.starts_with([' ', ':'])).unwrap_or(&summary);
    tickoff_util::text::truncate_line(&format!("{id} {}", summary.trim_start_matches(':')), limit)
}

/// Returns the time between `from` and `to`, or zero if the clock has moved backwards.
pub fn compute_elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}
