//! `tickoff completions`.

use anyhow::Result;
use tickoff_ui::terminal;

/// Print a shell completion script
#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// Shell for which the script is generated
    shell: clap_complete::Shell,
}

pub fn run_command(args: CompletionsArgs, mut root_command: clap::Command) -> Result<u8> {
    // The script is buffered, because `generate` panics if it writes to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root_command, "tickoff", &mut script);
    terminal::print_document(&String::from_utf8_lossy(&script));
    Ok(0)
}
