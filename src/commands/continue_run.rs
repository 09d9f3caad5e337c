//! `tickoff continue`.

use anyhow::Result;
use jiff::Timestamp;
use tickoff_engine::ops::continuation::PreviousRun;
use tickoff_engine::status::ProjectState;
use tickoff_ui::terminal;
use tickoff_util::diagnostic::error_with_hint;

use super::requested_run::run_requested_tasks;
use super::run::launch_plan;
use crate::args::setting_flags::{SettingFlags, SettingIds, SettingSubset};
use crate::config::Purpose;
use crate::continuation::{RestoredRun, acquire_run_lock, restore_run};
use crate::detach::{ProcessArgs, spawn_detached};

/// Continue a run that has ended, in the background, with its settings and the rest of its limits
#[derive(clap::Args)]
pub struct ContinueArgs {
    /// Run name, run id or plan file [default: the latest run]
    #[arg(long = "run", value_name = "NAME")]
    run_name: Option<String>,

    /// Start only this task, and the pending work that is related to it; can be repeated
    #[arg(long, value_name = "TASK")]
    only: Vec<String>,

    #[command(flatten)]
    settings: SettingFlags<ContinueSettings>,
}

struct ContinueSettings;

impl SettingSubset for ContinueSettings {
    const IDS: SettingIds = SettingIds::Only(&[
        "wait",
        "max_iterations",
        "max_cost",
        "max_task_cost",
        "max_tokens",
        "until",
        "notify",
    ]);
}

pub async fn run_command(args: ContinueArgs, process_args: &ProcessArgs) -> Result<u8> {
    if !process_args.is_detached {
        return spawn_detached(process_args);
    }
    let project_state = ProjectState::from_current_directory().await?;
    let mut history = project_state.find_history(args.run_name.as_deref())?;
    if !args.only.is_empty() {
        let report = history.build_report(Timestamp::now());
        let find_key = |name: &String| Ok(report.find_task(name)?.key.clone());
        let tasks = args.only.iter().map(find_key).collect::<Result<Vec<_>>>()?;
        let exit_code =
            run_requested_tasks(&mut history, &tasks, args.settings.values, true).await?;
        return Ok(exit_code.unwrap_or(0));
    }
    let Some(_lock) = acquire_run_lock(&mut history, &[]).await? else {
        terminal::print("The plan is already running.\n");
        return Ok(0);
    };
    let RestoredRun { plan_path, mut config } =
        restore_run(&history, args.settings.values, &Purpose::Plan).await?;
    if config.run.agent.options.is_interactive {
        return Err(error_with_hint(
            "a run with --interactive cannot continue in the background",
            "repeat its command in a terminal",
        ));
    }
    PreviousRun::find(&history)?.apply_remaining_limits(&mut config.run)?;
    launch_plan(&plan_path, config, process_args).await
}
