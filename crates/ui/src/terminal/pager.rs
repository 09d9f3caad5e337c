//! Shows long output in the pager that git would use for a diff.

use std::io::{IsTerminal, stdout};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use tickoff_sys::git::Git;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{print_bytes, print_document};

/// The exit code of a shell that cannot find a command.
const COMMAND_NOT_FOUND: i32 = 127;
/// git sets these unless the user has, so that the pager shows colours.
const DEFAULT_PAGER_VARIABLES: [(&str, &str); 2] = [("LESS", "FRX"), ("LV", "-c")];

/// Writes `text` to the pager of the repository at `root`, or to standard output if that is no
/// terminal. `uses_pager` is false for `--no-pager`.
pub async fn print_paged(root: &Path, text: &str, uses_pager: bool) -> Result<()> {
    if !stdout().is_terminal() {
        print_document(text);
        return Ok(());
    }
    let git = Git::new(root);
    let colour_setting = git.command(["config", "--get-colorbool", "color.diff", "true"]);
    let uses_colour = colour_setting.read_text().await? == "true"
        && anstream::AutoStream::choice(&stdout()) != anstream::ColorChoice::Never;
    let text =
        if uses_colour { text.to_owned() } else { anstream::adapter::strip_str(text).to_string() };
    let is_shown = match find_pager(&git).await?.filter(|_| uses_pager) {
        Some(pager) => run_pager(&pager, &text).await?,
        None => false,
    };
    if !is_shown {
        print_bytes(text.as_bytes());
    }
    Ok(())
}

/// Returns the first of `GIT_PAGER`, `pager.diff`, `core.pager`, `PAGER` and git's default, or
/// `None` if it disables paging.
async fn find_pager(git: &Git) -> Result<Option<String>> {
    let command =
        git.command(["config", "--type=bool-or-str", "--default=true", "--get", "pager.diff"]);
    let pager = match command.read_text().await?.as_str() {
        "false" => return Ok(None),
        "true" => git.command(["var", "GIT_PAGER"]),
        pager => git.command(["-c", &format!("core.pager={pager}"), "var", "GIT_PAGER"]),
    };
    Ok(Some(pager.read_text().await?).filter(|pager| !matches!(pager.as_str(), "" | "cat")))
}

/// Returns false if the shell command `pager` is not installed.
async fn run_pager(pager: &str, text: &str) -> Result<bool> {
    // Ctrl-C is for the pager. If tickoff exited first, the shell would share the terminal with it.
    let _interrupts = signal(SignalKind::interrupt())?;
    let unset_variables =
        DEFAULT_PAGER_VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    let mut child = tokio::process::Command::new("sh")
        .args(["-c", pager])
        .envs(unset_variables)
        .stdin(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start the pager `{pager}`"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // The user may quit before the end.
        _ = stdin.write_all(text.as_bytes()).await;
    }
    Ok(child.wait().await?.code() != Some(COMMAND_NOT_FOUND))
}
