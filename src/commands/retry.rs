//! `tickoff retry`.

use anyhow::Result;
use tickoff_engine::ops::control::end_all_waits;
use tickoff_engine::status::ProjectState;
use tickoff_engine::status::controller::ControlCommand;
use tickoff_ui::terminal;

use super::shared::control::{ContinueFlag, control_task, wait_for_acknowledgements};
use crate::args::selectors::TaskRunSelector;

/// Restart a blocked or skipped task, or end a wait for a usage limit
#[derive(clap::Args)]
#[command(mut_arg("continues_run", |arg| arg.requires("task")))]
pub struct RetryArgs {
    /// Task id, or part of the task's title [default: only end all waits]
    task: Option<String>,

    #[command(flatten)]
    continuation: ContinueFlag,

    #[command(flatten)]
    run: TaskRunSelector,
}

pub async fn run_command(args: RetryArgs) -> Result<u8> {
    if let Some(task_name) = &args.task {
        let build_command = |task| ControlCommand::Retry { task: Some(task) };
        return control_task(&args.run, task_name, &args.continuation, build_command).await;
    }
    let runners = end_all_waits(&ProjectState::from_current_directory().await?)?;
    wait_for_acknowledgements(&runners).await;
    terminal::print("Ended all waits for a usage limit or a retry.\n");
    Ok(0)
}
