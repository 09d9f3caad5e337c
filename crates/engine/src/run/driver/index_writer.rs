//! Writes the task index, from which other processes display the plan.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tickoff_core::plan::{Graph, Plan};
use tickoff_sys::fs;
use tickoff_util::secrets::redact;
use tickoff_util::shell_command::ShellCommand;

use crate::journal::{LandingConfig, TaskIndex};
use crate::run::plan_run::PlanRun;

const MIN_WRITE_INTERVAL: Duration = Duration::from_secs(1);
/// The interval, for each task of the plan, while only ticks are unwritten. Landings are also in the
/// journal, and the time of a write grows with the plan.
const TICK_WRITE_INTERVAL_PER_TASK: Duration = Duration::from_millis(5);

pub struct TaskIndexWriter {
    /// When the current version of the plan was read, unless it has been written.
    unwritten_read_time: Option<Timestamp>,
    last_write_time: Option<Instant>,
    /// The time from the last write to the next.
    write_interval: Duration,
}

impl TaskIndexWriter {
    pub fn new() -> Self {
        Self {
            unwritten_read_time: Some(Timestamp::now()),
            last_write_time: None,
            write_interval: MIN_WRITE_INTERVAL,
        }
    }

    /// Records that a new version of the plan was read at `read_time`.
    pub fn mark_outdated(&mut self, read_time: Timestamp, has_only_new_ticks: bool) {
        self.unwritten_read_time = Some(read_time);
        if !has_only_new_ticks {
            self.write_interval = MIN_WRITE_INTERVAL;
        }
    }

    pub fn is_due(&self) -> bool {
        self.last_write_time.is_none_or(|time| time.elapsed() >= self.write_interval)
    }

    /// Writes the index of `plan`, unless the file is current.
    pub fn write_index(&mut self, plan_run: &PlanRun, plan: &Plan, graph: &Graph) {
        let Some(read_time) = self.unwritten_read_time.take() else { return };
        let Some(history_id) = &plan_run.run.history_id else { return };
        let path = TaskIndex::get_path(&plan_run.run.state_directory, history_id);
        let mut index = TaskIndex::new(plan, graph, get_landing_config(plan_run), read_time);
        match fs::read_record(&path) {
            Ok(Some(previous)) => index.copy_completed_edges(&previous),
            Ok(None) => {}
            Err(error) => tracing::debug!(%error, "replacing an unreadable task index"),
        }
        // No decision of the run depends on the index, so it can continue.
        if let Err(error) = fs::write_record(&path, &index) {
            tracing::debug!(%error, "cannot write the task index");
        }
        self.last_write_time = Some(Instant::now());
        let task_count = plan.tasks.len() as u32;
        self.write_interval = MIN_WRITE_INTERVAL.max(TICK_WRITE_INTERVAL_PER_TASK * task_count);
    }
}

/// Returns the settings with which `tickoff undo` later reverts a task of this run.
fn get_landing_config(plan_run: &PlanRun) -> LandingConfig {
    let config = &plan_run.run.config;
    let has_secret = |command: &ShellCommand| redact(&command.command) != command.command;
    let checks = plan_run.get_checks();
    let omits_checks = checks.iter().any(has_secret);
    let omits_setup = plan_run.get_setup().is_some_and(has_secret);
    LandingConfig {
        plan: plan_run.source.path().to_owned(),
        checks: if omits_checks { Vec::new() } else { checks },
        check_report_globs: config.check_report_globs.clone(),
        tolerates_known_failures: config.has_base_check(),
        setup: plan_run.get_setup().filter(|_| !omits_setup).cloned(),
        links: config.links.clone(),
        slot_directory: config.slot_directory.clone(),
        command_timeout: config.command_timeout,
        sandbox: config.sandbox.as_ref().map(|policy| policy.allowlist.clone()),
        uses_pull_requests: plan_run.pull_requests.is_some(),
        omits_checks,
        omits_setup,
    }
}
