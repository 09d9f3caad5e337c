//! `tickoff web`.

use anyhow::Result;

use crate::args::selectors::RunSelector;

/// Monitor and control a run in a browser
#[derive(clap::Args)]
pub struct WebArgs {
    #[command(flatten)]
    run: RunSelector,

    /// TCP port on the loopback address [default: a free port]
    #[arg(long, default_value = "0", hide_default_value = true)]
    port: u16,
}

pub async fn run_command(args: WebArgs) -> Result<u8> {
    tickoff_ui::web::serve(args.run.find_history().await?, args.port).await?;
    Ok(0)
}
