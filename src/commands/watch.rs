//! `tickoff watch`.

use anyhow::Result;
use tickoff_ui::terminal::watch::run_tui;

use crate::args::selectors::RunSelector;

/// Monitor and control a run in a full-screen terminal interface
#[derive(clap::Args)]
pub struct WatchArgs {
    #[command(flatten)]
    run: RunSelector,
}

pub async fn run_command(args: WatchArgs) -> Result<u8> {
    run_tui(args.run.find_history().await?).await?;
    Ok(0)
}
