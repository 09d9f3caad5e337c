//! `tickoff pause`.

use anyhow::Result;
use tickoff_engine::journal::ControlRequest;

use super::shared::control::control_runners;
use crate::args::selectors::RunnerSelector;

/// Let running agents finish, and start no new agent until `tickoff resume`
#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    runners: RunnerSelector,
}

pub async fn run_command(args: PauseArgs) -> Result<u8> {
    control_runners(&args.runners, ControlRequest::Pause, "Paused").await
}
