//! `tickoff resume`.

use anyhow::Result;
use tickoff_engine::journal::ControlRequest;

use super::shared::control::control_runners;
use crate::args::selectors::RunnerSelector;

/// Continue after `tickoff pause`, or cancel a drain
#[derive(clap::Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    runners: RunnerSelector,
}

pub async fn run_command(args: ResumeArgs) -> Result<u8> {
    control_runners(&args.runners, ControlRequest::Resume, "Resumed").await
}
