//! `tickoff man`.

use std::path::PathBuf;

use anyhow::Result;
use tickoff_util::diagnostic::error_with_hint;

/// Write a man page for each command
#[derive(clap::Args)]
pub struct ManArgs {
    /// Output directory, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    output_directory: PathBuf,
}

pub fn run_command(args: ManArgs, root_command: clap::Command) -> Result<u8> {
    let directory = &args.output_directory;
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(root_command, directory))
        .map_err(|error| {
            error_with_hint(
                format!("cannot write man pages to {}: {error}", directory.display()),
                "specify a writable directory",
            )
        })?;
    Ok(0)
}
