//! Has a runner act on the user's approvals and revision requests, whether or not a run is active.

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::plan::TaskKey;
use tickoff_engine::journal::ControlRequest;
use tickoff_engine::ops::continuation::PreviousRun;
use tickoff_engine::status::RunHistory;

use super::run::launch_plan;
use crate::args::setting_flags::{FlagValues, SettingIds, SettingSubset};
use crate::config::Purpose;
use crate::continuation::{RestoredRun, acquire_run_lock, restore_run};
use crate::detach::ProcessArgs;

/// The limits that a command can raise for the run that it starts.
pub struct RequestSettings;

impl SettingSubset for RequestSettings {
    const IDS: SettingIds = SettingIds::Only(&["max_cost", "max_task_cost", "max_tokens"]);
}

/// Continues the latest run in `history` for `tasks` only, and returns its exit code. Returns `None`
/// if another process has started a run meanwhile, and that has accepted `tasks`.
pub async fn run_requested_tasks(
    history: &mut RunHistory,
    tasks: &[TaskKey],
    flags: FlagValues,
    is_detached: bool,
) -> Result<Option<u8>> {
    let to_request =
        |task: &TaskKey| ControlRequest::Retry { task: Some(task.clone()), ends_waits: false };
    let requests: Vec<_> = tasks.iter().map(to_request).collect();
    let Some(_lock) = acquire_run_lock(history, &requests).await? else { return Ok(None) };
    let RestoredRun { plan_path, mut config } = restore_run(history, flags, &Purpose::Plan).await?;
    config.run.requested_tasks = Some(tasks.to_vec());
    // These bound unattended work, and the user is asking for these tasks now.
    config.run.waits_for_work = false;
    config.run.budget.until = None;
    config.run.scheduler.max_tasks = None;
    // Nobody would see a detached run end at its limit.
    if is_detached && has_revision_request(history, tasks) {
        PreviousRun::find(history)?.apply_remaining_limits(&mut config.run)?;
    }
    config.process.detaches = is_detached;
    config.process.is_json = false;
    if !is_detached {
        config.process.notification_targets.clear();
    }
    // The run's summary and report offer its command line as the way to continue the plan.
    let process_args = ProcessArgs { arguments: vec!["continue".into()], is_detached };
    Box::pin(launch_plan(&plan_path, config, &process_args)).await.map(Some)
}

/// Returns whether one of `tasks` needs an agent. Approved work lands without one.
fn has_revision_request(history: &RunHistory, tasks: &[TaskKey]) -> bool {
    let report = history.build_report(Timestamp::now());
    report.tasks.iter().any(|task| task.is_being_revised && tasks.contains(&task.key))
}
