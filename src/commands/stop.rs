//! `tickoff stop`.

use anyhow::Result;
use tickoff_engine::journal::ControlRequest;

use super::shared::control::control_runners;
use crate::args::selectors::RunnerSelector;

/// Stop runs as Ctrl-C does, and wait until they have exited
#[derive(clap::Args)]
pub struct StopArgs {
    /// Let running tasks land before the run stops, and return without waiting
    #[arg(long)]
    drain: bool,

    #[command(flatten)]
    runners: RunnerSelector,
}

pub async fn run_command(args: StopArgs) -> Result<u8> {
    if args.drain {
        control_runners(&args.runners, ControlRequest::Drain, "Draining").await
    } else {
        control_runners(&args.runners, ControlRequest::Stop, "Stopped").await
    }
}
