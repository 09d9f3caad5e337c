//! Writes a slot's git configuration, and reverts the changes that commands make to it.

use std::collections::HashSet;

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::Git;

use super::repository::SlotRepository;
use crate::slots::location::SlotKind;
use crate::slots::submodules::PUSH_REJECTION_MESSAGE;

/// Makes git ignore ctime, which changes for every file when `AccessTracker` resets access times.
const CHECK_SLOT_CONFIG: &str = "[core]\ntrustctime = false\n";
/// git writes these sections itself for a new branch, a submodule or a sparse checkout.
const AUTOMATIC_SECTIONS: [&str; 3] = ["branch.", "submodule.", "extensions."];

/// Writes the slot's initial configuration, which replaces whatever an agent or a setup has added.
pub fn write_initial_config(repository: &SlotRepository) -> Result<()> {
    let overrides = match repository.kind {
        // The branch has the target's name, so a push would publish work that has not landed.
        SlotKind::Agent => format!("[push]\nrecurseSubmodules = {PUSH_REJECTION_MESSAGE}\n"),
        SlotKind::Check => CHECK_SLOT_CONFIG.to_owned(),
    };
    repository.clone.link_to_repository(repository.user_repo(), &overrides)
}

/// Writes `original` as the slot's configuration, if that has changed.
pub fn restore_config(repository: &SlotRepository, original: &[u8]) -> Result<()> {
    if repository.clone.read_config()? != original {
        repository.clone.write_config(original)?;
        fs::remove_path(&repository.git_dir().join("config.worktree"))?;
    }
    Ok(())
}

/// Like [`restore_config`], and returns the sorted keys that an agent had set.
pub async fn revert_agent_settings(
    repository: &SlotRepository,
    original: &[u8],
) -> Result<Vec<String>> {
    if repository.clone.read_config()? == original {
        return Ok(Vec::new());
    }
    let agent_settings = list_settings(&repository.git).await;
    restore_config(repository, original)?;
    let original_settings = list_settings(&repository.git).await;
    let mut keys: Vec<_> = agent_settings
        .difference(&original_settings)
        .filter_map(|setting| setting.lines().next())
        .filter(|key| !AUTOMATIC_SECTIONS.iter().any(|section| key.starts_with(section)))
        .map(str::to_owned)
        .collect();
    keys.sort_unstable();
    Ok(keys)
}

/// Returns each setting in the slot's configuration file, as its key, a line feed and its value.
/// Returns none if git cannot parse the file.
async fn list_settings(git: &Git) -> HashSet<String> {
    let listing = git.command(["config", "--local", "--list", "-z"]).read_text().await;
    listing.unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
}
