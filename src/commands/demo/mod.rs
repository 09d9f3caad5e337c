//! `tickoff demo`: runs a plan in a new sample repository.
//!
//! Only the agent is scripted. Its deliberate mistake fails a real check, and its edits really conflict.

mod repository;
mod scripted_agent;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use tickoff_sys::git::{Git, validate_version};
use tickoff_ui::terminal;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::program::get_program_command;
use tickoff_util::text::quote_for_shell;

use self::repository::{PLAN, create_repository};
pub use self::scripted_agent::run_scripted_agent;
use super::run::{RunArgs, launch_plan};
use crate::config::{Purpose, load_flags_only, resolve_config};
use crate::detach::ProcessArgs;

/// The command that the demo runs in its repository, and records in the journal.
const RUN_ARGV: [&str; 8] =
    ["tickoff", "plan.md", "--harness", "scripted", "--jobs", "3", "--check", "sh test.sh"];

/// Run a sample plan in a new repository, with a scripted agent that needs no account
#[derive(clap::Args)]
pub struct DemoArgs {
    /// New or empty directory for the repository [default: a temporary directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
}

pub async fn run_command(args: DemoArgs) -> Result<u8> {
    validate_version(Git::new(Path::new("/")).command(["version"]).read_text().await, None)?;
    let directory = fs_err::canonicalize(create_empty_directory(args.directory)?)?;
    create_repository(&directory).await?;
    std::env::set_current_dir(&directory)?;
    terminal::print(&format!(
        "This is a demo. The agent is a script inside tickoff: it calls no model and costs nothing.\n\
         Everything else is real: the slots, the check, the conflict and the commits.\n\n{PLAN}\n"
    ));

    let run_args = RunArgs::try_parse_from(RUN_ARGV)?;
    let config = resolve_config(&load_flags_only(run_args.settings.values)?, &Purpose::Plan)?;
    let arguments = RUN_ARGV[1..].iter().map(Into::into).collect();
    let process_args = ProcessArgs { arguments, is_detached: false };
    let exit_code = launch_plan(&run_args.plan, config, &process_args).await?;
    terminal::print(&format!(
        "\nSee what landed:  git -C {} log -p\nRun your own:     {} plan.md --check 'your test command'\n",
        quote_for_shell(&directory.to_string_lossy()),
        get_program_command(),
    ));
    Ok(exit_code)
}

/// Creates `directory`, or a temporary directory if it is `None`. Fails if it has entries.
fn create_empty_directory(directory: Option<PathBuf>) -> Result<PathBuf> {
    let Some(directory) = directory else {
        return Ok(tempfile::Builder::new().prefix("tickoff-demo-").tempdir()?.keep());
    };
    if directory.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(error_with_hint(
            format!("{} is not empty", directory.display()),
            "specify a new directory, or omit DIR",
        ));
    }
    fs_err::create_dir_all(&directory)?;
    Ok(directory)
}
