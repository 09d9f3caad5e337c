//! `tickoff tick`.

use anyhow::Result;
use tickoff_engine::ops::startup::RunMetadata;
use tickoff_engine::ops::tick::ManualTick;
use tickoff_ui::terminal;
use tickoff_util::text::strip_control_characters;

use super::shared::control::ContinueFlag;
use crate::args::selectors::TaskRunSelector;
use crate::config::ProcessConfig;
use crate::continuation::restore_omitted_commands;
use crate::detach::ProcessArgs;
use crate::launch::Launcher;

/// Mark a manual task as done, or one that its tracker keeps from agents
#[derive(clap::Args)]
pub struct TickArgs {
    /// Task id, or part of the task's title
    task: String,

    #[command(flatten)]
    continuation: ContinueFlag,

    #[command(flatten)]
    run: TaskRunSelector,
}

pub async fn run_command(args: TickArgs, process_args: &ProcessArgs) -> Result<u8> {
    let history = args.run.find_history(&args.task).await?;
    let restored_config = restore_omitted_commands(&history).await?;
    let (tick, run_config) = ManualTick::prepare(&history, &args.task, restored_config).await?;
    let history_id = Some(history.history_id.clone());
    let launcher = Launcher {
        project_root: &history.root,
        run_config,
        process_config: ProcessConfig::default(),
        process_args,
        metadata: RunMetadata::register_auxiliary(&history.state_directory, history_id).await?,
    };
    let exit_code = launcher.launch_job(async |run| tick.complete_task(run).await).await?;
    if exit_code == 0 {
        terminal::print(&strip_control_characters(&format!("{} is done.\n", tick.task_id)));
        args.continuation.continue_run(&history).await?;
    }
    Ok(exit_code)
}
