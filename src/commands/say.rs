//! `tickoff say`.

use anyhow::Result;
use tickoff_engine::status::controller::ControlCommand;

use super::shared::control::{ContinueFlag, control_task};
use crate::args::selectors::TaskRunSelector;

/// Send a message to a task's agent, or answer a blocked task and restart it
#[derive(clap::Args)]
pub struct SayArgs {
    /// Task id, or part of the task's title
    task: String,

    /// Message text
    #[arg(required = true)]
    text: Vec<String>,

    #[command(flatten)]
    continuation: ContinueFlag,

    #[command(flatten)]
    run: TaskRunSelector,
}

pub async fn run_command(args: SayArgs) -> Result<u8> {
    let text = args.text.join(" ");
    control_task(&args.run, &args.task, &args.continuation, |task| ControlCommand::Say {
        task,
        text,
    })
    .await
}
