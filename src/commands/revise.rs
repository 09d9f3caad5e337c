//! `tickoff revise`.

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickoff_ui::terminal;
use tickoff_util::text::strip_control_characters;

use super::requested_run::{RequestSettings, run_requested_tasks};
use crate::args::selectors::TaskRunSelector;
use crate::args::setting_flags::SettingFlags;

/// Send pending work back to its agent, or have a landed task changed in a follow-up commit
#[derive(clap::Args)]
pub struct ReviseArgs {
    /// Task id, or part of the task's title
    task: String,

    /// What has to change
    #[arg(required = true)]
    text: Vec<String>,

    #[command(flatten)]
    run: TaskRunSelector,

    #[command(flatten)]
    settings: SettingFlags<RequestSettings>,
}

pub async fn run_command(args: ReviseArgs) -> Result<u8> {
    let mut history = args.run.find_history(&args.task).await?;
    let task = history.build_report(Timestamp::now()).find_task(&args.task)?.key.clone();
    let request = history.create_controller().revise_task(task, &args.text.join(" ")).await?;
    terminal::print(&strip_control_characters(&format!("{}\n", request.confirmation)));
    if request.is_accepted {
        return Ok(0);
    }
    let exit_code = run_requested_tasks(&mut history, &request.tasks, args.settings.values, false)
        .await
        .context("the request is stored, but no run has started")?;
    Ok(exit_code.unwrap_or(0))
}
