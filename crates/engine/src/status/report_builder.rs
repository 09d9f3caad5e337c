//! Combines the states of a history's runs into one report. Pure.

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;
use tickoff_core::pending::PendingState;
use tickoff_sys::fs::FORMAT_VERSION;

use super::actions::{list_run_actions, list_task_actions};
use super::report::{
    ActivePause, CostBreakdown, RunPhase, RunnerView, StatusReport, TaskStatus, TaskView,
    UsageSummary,
};
use super::run_state::{RunState, compute_elapsed};
use super::task_list_builder::{RunnerContext, TaskListBuilder};
use super::wait_reasons::list_wait_reasons;
use crate::coordination::UserOverrides;
use crate::journal::{AgentRole, RunEnded, RunMode, RunStarted, TaskIndex};
use crate::state_paths;

/// A run whose start event has been read.
struct StartedRun<'a> {
    start: &'a RunStarted,
    state: &'a RunState,
    phase: RunPhase,
    /// The time of its last event, or the current time if it is live.
    end: Timestamp,
}

pub struct ReportBuilder<'a> {
    /// The runs, in the order that they started.
    runs: Vec<StartedRun<'a>>,
    now: Timestamp,
}

impl<'a> ReportBuilder<'a> {
    pub fn new(
        run_states: impl Iterator<Item = &'a RunState>,
        live_runner_ids: &[String],
        now: Timestamp,
    ) -> Self {
        let mut runs = Vec::new();
        for state in run_states {
            let Some(start) = &state.run else { continue };
            let phase = compute_phase(state, live_runner_ids.contains(&start.id));
            let end = if phase.is_live() { now } else { state.last_event_at };
            runs.push(StartedRun { start, state, phase, end });
        }
        Self { runs, now }
    }

    pub fn build(
        &self,
        root: &Path,
        task_index: Option<&TaskIndex>,
        overrides: &UserOverrides,
        pending: &PendingState,
    ) -> StatusReport {
        let tasks = self.merge_runs(task_index).finish(overrides, pending);
        let is_done =
            |task: &&TaskView| matches!(task.state, TaskStatus::Landed | TaskStatus::Done);
        let done_count = tasks.iter().filter(is_done).count();
        let task_count = tasks.iter().filter(|task| !task.is_background_job).count();

        let last_run = self.iter_primary_runs().next_back();
        let last_started = last_run.map(|run| run.start);
        let last_active =
            self.iter_primary_runs().max_by_key(|run| (run.end, run.phase == RunPhase::Running));
        let (subject, branch, progress) = match last_started.map(|start| &start.mode) {
            Some(RunMode::Plan { plan, branch, .. }) => {
                (plan.clone(), branch.clone(), format!("{done_count}/{task_count} done"))
            }
            _ => {
                let progress = last_active.map(|run| run.state.format_progress());
                ("loop".into(), None, progress.unwrap_or_default())
            }
        };
        let phase = match last_active.map_or(RunPhase::Killed, |run| run.phase) {
            RunPhase::Finished if done_count < task_count && task_index.is_some() => {
                RunPhase::Unfinished
            }
            phase => phase,
        };
        let mode = last_started.map(|start| &start.mode);
        let mut report = StatusReport {
            format: FORMAT_VERSION,
            subject,
            name: last_started.map(|start| start.runner_name.clone()).unwrap_or_default(),
            is_loop: !matches!(mode, Some(RunMode::Plan { .. })),
            can_continue: last_started.is_some_and(RunStarted::can_continue),
            root: root.to_owned(),
            plan_path: task_index.and_then(|task_index| task_index.get_relative_plan_path(root)),
            plan_location: task_index.map(|task_index| task_index.landing_config.plan.clone()),
            work_ref_prefix: match mode {
                Some(RunMode::Plan { scope, branch: Some(_), .. }) => {
                    Some(state_paths::get_work_ref_prefix(scope))
                }
                _ => None,
            },
            branch,
            phase,
            progress,
            started_at: self.runs.first().map_or(self.now, |run| run.state.started_at),
            at: last_active.map_or(self.now, |run| run.end),
            active_seconds: self.sum_active_seconds(),
            usage_summary: self.sum_usage(),
            costs: self.split_usage(&tasks),
            wait: self.find_longest_pause(),
            reason: last_active.and_then(|run| match &run.state.ended {
                Some(ended) => ended.reason.clone(),
                None => run.state.wait_text.clone().filter(|_| run.phase.is_live()),
            }),
            command: last_started.map(|start| start.command.clone()).unwrap_or_default(),
            runners: self.runs.iter().map(build_runner_view).collect(),
            workers: self.iter_live_runs().find_map(|run| run.state.workers.clone()),
            known_failures: last_run
                .map(|run| run.state.known_failures.clone())
                .unwrap_or_default(),
            actions: Vec::new(),
            tasks,
        };
        add_next_steps(&mut report);
        report
    }

    /// Omits auxiliary runs, such as an undo, which do not affect the phase of the history.
    fn iter_primary_runs(&self) -> impl DoubleEndedIterator<Item = &StartedRun<'a>> {
        self.runs.iter().filter(|run| !matches!(run.start.mode, RunMode::Auxiliary))
    }

    fn iter_live_runs(&self) -> impl Iterator<Item = &StartedRun<'a>> {
        self.iter_primary_runs().filter(|run| run.phase.is_live())
    }

    fn merge_runs<'b>(&'b self, task_index: Option<&'b TaskIndex>) -> TaskListBuilder<'b> {
        let oldest_live_start = self.iter_live_runs().map(|run| run.state.started_at).min();
        let mut builder = TaskListBuilder::new(task_index);
        for (index, run) in self.runs.iter().enumerate() {
            let runner = RunnerContext {
                state: run.state,
                index,
                is_live: run.phase.is_live(),
                end: run.end,
                is_superseded: oldest_live_start.is_some_and(|start| start > run.end),
            };
            for task in &run.state.tasks {
                builder.add_task(task, &runner);
            }
        }
        builder
    }

    fn sum_usage(&self) -> UsageSummary {
        let mut summary = UsageSummary::default();
        for run in &self.runs {
            for task in &run.state.tasks {
                summary.add_totals(&task.usage_totals, task.is_in_attempt && !run.phase.is_live());
            }
            for totals in run.state.expired_usage.values() {
                summary.add_totals(totals, false);
            }
        }
        summary
    }

    fn split_usage(&self, tasks: &[TaskView]) -> CostBreakdown {
        let landed_tasks = tasks.iter().filter(|task| task.state == TaskStatus::Landed);
        let landed_keys: HashSet<_> = landed_tasks.map(|task| &task.key).collect();
        let mut costs = CostBreakdown::default();
        for run in &self.runs {
            for task in &run.state.tasks {
                let is_killed = task.is_in_attempt && !run.phase.is_live();
                for (&role, totals) in &task.usage_by_role {
                    let part = select_cost_part(&mut costs, role, landed_keys.contains(&task.key));
                    part.add_totals(totals, is_killed && role == task.role);
                }
            }
            for (&role, totals) in &run.state.expired_usage {
                select_cost_part(&mut costs, role, true).add_totals(totals, false);
            }
        }
        costs
    }

    /// Returns the time during which at least one runner was alive.
    fn sum_active_seconds(&self) -> f64 {
        let mut seconds = 0.0;
        let mut counted_until = Timestamp::MIN;
        for run in &self.runs {
            seconds +=
                compute_elapsed(run.state.started_at.max(counted_until), run.end).as_secs_f64();
            counted_until = counted_until.max(run.end);
        }
        seconds
    }

    fn find_longest_pause(&self) -> Option<ActivePause> {
        self.iter_live_runs()
            .filter_map(|run| run.state.latest_pause)
            .map(|(until, reason)| ActivePause { until, reason })
            .filter(|pause| pause.until > self.now)
            .max_by_key(|pause| pause.until)
    }
}

/// Sets the wait reasons and the actions, which depend on the rest of `report`.
fn add_next_steps(report: &mut StatusReport) {
    report.actions = list_run_actions(report);
    for (index, wait_reason) in list_wait_reasons(report).into_iter().enumerate() {
        report.tasks[index].actions = list_task_actions(report, &report.tasks[index]);
        report.tasks[index].wait_reason = wait_reason;
    }
}

fn select_cost_part(
    costs: &mut CostBreakdown,
    role: AgentRole,
    has_landed: bool,
) -> &mut UsageSummary {
    match role {
        AgentRole::Implementer if has_landed => &mut costs.landed_tasks,
        AgentRole::Implementer => &mut costs.other_tasks,
        AgentRole::Reviewer => &mut costs.reviewers,
        AgentRole::Planner => &mut costs.planner,
        AgentRole::Primer => &mut costs.primer,
    }
}

fn build_runner_view(run: &StartedRun) -> RunnerView {
    RunnerView {
        id: run.start.id.clone(),
        name: run.start.runner_name.clone(),
        phase: run.phase,
        log_directory: run.start.log_directory.clone(),
    }
}

fn compute_phase(run_state: &RunState, is_live: bool) -> RunPhase {
    match run_state.ended.as_ref().map(|ended| ended.exit_code) {
        Some(0) => RunPhase::Finished,
        Some(1 | RunEnded::PENDING_EXIT_CODE) => RunPhase::Unfinished,
        Some(_) => RunPhase::Stopped,
        None if !is_live => RunPhase::Killed,
        None if run_state.is_draining => RunPhase::Draining,
        None if run_state.is_paused => RunPhase::Paused,
        None => RunPhase::Running,
    }
}
