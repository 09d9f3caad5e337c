//! `tickoff skip`.

use anyhow::Result;
use tickoff_engine::status::controller::ControlCommand;

use super::shared::control::{ContinueFlag, control_task};
use crate::args::selectors::TaskRunSelector;

/// Skip a task until `tickoff retry`; its work is saved
#[derive(clap::Args)]
pub struct SkipArgs {
    /// Task id, or part of the task's title
    task: String,

    #[command(flatten)]
    run: TaskRunSelector,
}

pub async fn run_command(args: SkipArgs) -> Result<u8> {
    control_task(&args.run, &args.task, &ContinueFlag::default(), |task| ControlCommand::Skip {
        task,
    })
    .await
}
