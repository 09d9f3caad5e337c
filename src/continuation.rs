//! Restores the configuration of a run that has ended, for a command that continues its work.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tickoff_engine::journal::{ControlRequest, NOTIFY_SETTING_ID};
use tickoff_engine::ops::continuation::PreviousRun;
use tickoff_engine::project::{BranchAccess, open_project};
use tickoff_engine::run::RunConfig;
use tickoff_engine::status::RunHistory;
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::has_checked_out;
use tickoff_ui::terminal;
use tickoff_util::diagnostic::format_with_hint;

use crate::args::setting_flags::FlagValues;
use crate::config::{Config, Purpose, load_recorded_settings, resolve_config};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct RestoredRun {
    pub plan_path: PathBuf,
    pub config: Config,
}

/// Returns the configuration of the latest run in `history`, in which `flags` replace the recorded
/// settings, and changes to that run's working directory. A run with this configuration shares the
/// spending and the abandoned tasks of the previous one.
pub async fn restore_run(
    history: &RunHistory,
    mut flags: FlagValues,
    purpose: &Purpose,
) -> Result<RestoredRun> {
    let previous_run = PreviousRun::find(history)?;
    let launch = previous_run.settings;
    let directory = history.root.join(&launch.directory);
    std::env::set_current_dir(&directory).with_context(|| {
        format!("cannot enter {}, in which the run was started", directory.display())
    })?;
    // The user may have switched branches since the run started on the checked-out one.
    if let Some(branch) = previous_run.branch.filter(|name| !has_checked_out(&history.root, name)) {
        flags.insert("branch".into(), vec![branch.into()]);
    }
    let deadline = launch.deadline.filter(|_| !flags.contains_key("until"));

    let settings = load_recorded_settings(launch, flags)?;
    let mut config = resolve_config(&settings, purpose)?;
    config.run.budget.until = deadline.or(config.run.budget.until);
    // A new run would create a deleted branch again, without the work that had landed on it.
    open_project(&config.project, BranchAccess::RequireExisting).await?;

    let plan_path = PathBuf::from(&launch.plan);
    config.process.launch = settings.to_launch_settings(&plan_path, config.run.budget.until);
    config.process.continues_previous_run = previous_run.ensure_known_usage(&config.run)?;
    if launch.omitted_ids.contains(NOTIFY_SETTING_ID) && config.process.webhook_urls.is_empty() {
        config.process.warnings.push(format_with_hint(
            "the run's webhook is not notified, because its URL is never recorded",
            "set it with TICKOFF_NOTIFY, or as `notify` in ~/.config/tickoff/tickoff.toml",
        ));
    }
    Ok(RestoredRun { plan_path, config })
}

/// Returns the latest run's configuration if the task index lacks a check or a setup that it has.
pub async fn restore_omitted_commands(history: &RunHistory) -> Result<Option<RunConfig>> {
    let landing_config = history.task_index.as_ref().map(|index| &index.landing_config);
    if !landing_config.is_some_and(|config| config.omits_checks || config.omits_setup) {
        return Ok(None);
    }
    Ok(Some(restore_run(history, FlagValues::default(), &Purpose::Query).await?.config.run))
}

/// Returns the lock for continuing the run in `history`, or `None` if a runner that still starts
/// tasks has accepted `requests`. Waits for a run that is ending.
pub async fn acquire_run_lock(
    history: &mut RunHistory,
    requests: &[ControlRequest],
) -> Result<Option<FileLock>> {
    let mut has_waited = false;
    loop {
        if let Some(lock) = PreviousRun::find(history)?.acquire_lock().await? {
            history.refresh();
            return Ok(Some(lock));
        }
        history.follow_new_runs();
        if history.create_controller().deliver_requests(requests).await? {
            return Ok(None);
        }
        if !std::mem::replace(&mut has_waited, true) {
            terminal::print_stderr("Waiting for the end of the active run.\n");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
