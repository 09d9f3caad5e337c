//! `tickoff status`.

use anyhow::Result;
use jiff::Timestamp;
use tickoff_engine::status::ProjectState;
use tickoff_ui::terminal::{self, status::format_status};

/// Show the landed tasks, the tasks that need attention, and the cost
#[derive(clap::Args)]
pub struct StatusArgs {
    /// Run name, run id or plan file [default: all active runs, otherwise the latest]
    name: Option<String>,

    /// Omit all agent output, for a caller that is itself an agent
    #[arg(long)]
    brief: bool,

    /// Print one line of JSON for each plan or loop, as `report --format json` does
    #[arg(long, conflicts_with = "brief")]
    json: bool,
}

pub async fn run_command(args: StatusArgs) -> Result<u8> {
    let project_state = ProjectState::from_current_directory().await?;
    let mut histories = project_state.list_histories(args.name.as_deref())?;
    if args.json {
        for history in &mut histories {
            history.load_changes().await;
            terminal::print_json(&history.build_report(Timestamp::now()));
        }
        return Ok(0);
    }
    if histories.is_empty() {
        match project_state.list_live_runners().first() {
            Some(peer) => terminal::print(&format!(
                "{} is running here without a plan. A fleet's run is shown in its coordinator's clone.\n",
                peer.runner.runner_name
            )),
            None => terminal::print("Nothing has run here yet.\n"),
        }
        return Ok(0);
    }
    let sections: Vec<_> = histories
        .iter()
        .map(|history| format_status(&history.build_report(Timestamp::now()), args.brief))
        .collect();
    terminal::print(&sections.join("\n"));
    // Dropping a long history is slower than leaving its memory to the process exit.
    std::mem::forget(histories);
    Ok(0)
}
