//! `tickoff clean`.

use anyhow::Result;
use tickoff_engine::ops::clean::{CleanOptions, clean_project};
use tickoff_engine::project::{BranchAccess, ProjectConfig, ProjectLocation, open_project};
use tickoff_ui::terminal;

/// Remove idle slots and saved work that has landed, and list the remaining saved work
#[derive(clap::Args)]
pub struct CleanArgs {
    /// Also discard this task's unlanded work, identified by task id, ref or slot directory
    #[arg(long, value_name = "TASK")]
    discard: Vec<String>,

    /// Also end all usage-limit pauses, for example after logging in to another account
    #[arg(long)]
    pauses: bool,

    /// Also remove the journals and logs of past runs
    #[arg(long)]
    logs: bool,
}

pub async fn run_command(args: CleanArgs) -> Result<u8> {
    let location = ProjectLocation::from_current_directory()?;
    let config =
        ProjectConfig { root: location.root, is_in_place: !location.is_repository, branch: None };
    let project = open_project(&config, BranchAccess::Unused).await?;
    let options = CleanOptions {
        discard_names: args.discard,
        removes_pauses: args.pauses,
        removes_logs: args.logs,
    };
    clean_project(&project, &options, terminal::print_finding).await?;
    Ok(0)
}
