//! What a continued run inherits from the run that has ended: its settings, and what remains of
//! its limits.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::outcome::UsageTotals;
use tickoff_core::scheduler::BudgetDecision;
use tickoff_sys::fs::FileLock;
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};
use tickoff_util::text::format_count;

use super::startup::RunMetadata;
use crate::coordination::{IN_PLACE_RUNNER_SCOPE, RunnerRegistry};
use crate::journal::{LaunchSettings, RunMode, RunStarted, RunnerSummary};
use crate::run::RunConfig;
use crate::state_paths;
use crate::status::controller::LimitError;
use crate::status::{ProjectState, RunHistory};

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The latest run of a plan.
pub struct PreviousRun<'a> {
    pub settings: &'a LaunchSettings,
    /// `None` for a run in place.
    pub branch: Option<&'a str>,
    history: &'a RunHistory,
    start: &'a RunStarted,
    /// The scope in which its runner has registered.
    runner_scope: &'a str,
}

impl<'a> PreviousRun<'a> {
    /// Fails unless the latest run in `history` has recorded its settings.
    pub fn find(history: &'a RunHistory) -> Result<Self> {
        let latest_run = history.get_latest_run();
        let Some((start, settings)) =
            latest_run.zip(latest_run.and_then(RunStarted::get_plan_settings))
        else {
            let command = latest_run.map_or("tickoff PLAN", |start| &start.command);
            return Err(error_with_hint(
                "this run has not recorded its settings; loops, the demo and runs before version 0.5 do not",
                format!("start it with `{command}`"),
            ));
        };
        let (branch, runner_scope) = match &start.mode {
            RunMode::Plan { scope, branch: Some(branch), .. } => {
                (Some(branch.as_str()), scope.as_str())
            }
            _ => (None, IN_PLACE_RUNNER_SCOPE),
        };
        Ok(Self { settings, branch, history, start, runner_scope })
    }

    /// Returns the lock that a continued run holds until it exits, or `None` if the plan is running.
    /// Waits while the lock's holder is starting or exiting.
    pub async fn acquire_lock(&self) -> Result<Option<FileLock>> {
        let state_directory = &self.history.state_directory;
        let path = state_paths::get_continuation_lock_file(state_directory, self.runner_scope);
        let project_state = ProjectState::from_current_directory().await?;
        // After a finished plan, a new run belongs to another history.
        let is_running = |history: &RunHistory| {
            history.get_scope() == self.history.get_scope()
                && history.build_report(Timestamp::now()).phase.is_live()
        };
        loop {
            let lock = FileLock::try_acquire(&path)?;
            if project_state.list_histories(None)?.iter().any(is_running) {
                return Ok(None);
            }
            if lock.is_some() {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_POLL_INTERVAL).await;
        }
    }

    /// Registers a run without tasks, whose agents share the limits of this one.
    pub async fn register_auxiliary_run(&self) -> Result<RunMetadata> {
        let RunHistory { state_directory, history_id, .. } = self.history;
        let is_usage_known = self.list_runners().is_some();
        let registry =
            RunnerRegistry::register(state_directory, self.runner_scope, None, is_usage_known)
                .await?;
        RunMetadata::create_auxiliary(state_directory, Some(history_id.clone()), registry)
    }

    /// Returns whether the runners' records still have this run's usage. Fails if they do not, and
    /// `config` has a limit that depends on it.
    pub fn ensure_known_usage(&self, config: &RunConfig) -> Result<bool> {
        let is_known = self.list_runners().is_some();
        let has_limit = config.budget.max_cost.is_some()
            || config.budget.max_tokens.is_some()
            || config.scheduler.max_tasks.is_some();
        if has_limit && !is_known {
            return Err(error_with_hint(
                "the run's usage is no longer recorded, so its --max-cost, --max-tokens or -n cannot be enforced",
                "start a new run with `tickoff PLAN`",
            ));
        }
        Ok(is_known)
    }

    /// Reduces `-n` in `config` by the tasks that have landed or are pending. Fails with a
    /// [`LimitError`] if any limit is reached.
    pub fn apply_remaining_limits(&self, config: &mut RunConfig) -> Result<()> {
        let runners = self.list_runners().unwrap_or_default();
        let refuse = |reason: String| {
            let message = format_with_hint(
                format!("the run cannot continue: {reason}"),
                "raise the limit, as in `tickoff continue --max-cost 30 --until 2h -n 10`; what the run has used counts towards it",
            );
            Err(anyhow::Error::new(LimitError(message)))
        };
        let usage = RunnerSummary::sum_usage(&runners);
        if let BudgetDecision::RunLimitReached(reason) =
            config.budget.evaluate(&usage, &UsageTotals::default(), &[], Timestamp::now())
        {
            return refuse(reason);
        }
        if let Some(max_tasks) = &mut config.scheduler.max_tasks {
            let completed_count = RunnerRegistry::count_completed_tasks(
                &self.history.state_directory,
                self.runner_scope,
            );
            if completed_count >= *max_tasks {
                let tasks = format_count(completed_count, "task");
                return refuse(format!("-n {max_tasks} is reached: {tasks} landed or pending"));
            }
            *max_tasks -= completed_count;
        }
        Ok(())
    }

    /// Returns this run's runner and those that share its limits, unless their records are gone.
    fn list_runners(&self) -> Option<Vec<RunnerSummary>> {
        let runners =
            RunnerRegistry::list_scope_summaries(&self.history.state_directory, self.runner_scope);
        runners.iter().any(|runner| runner.id == self.start.id).then_some(runners)
    }
}
