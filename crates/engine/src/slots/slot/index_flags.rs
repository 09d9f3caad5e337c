//! Clears the index flags and overrides the settings that hide changes to files from git. Otherwise
//! a check could pass with edits that the commit does not include.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_sys::git::{self, Git};

use super::repository::SlotRepository;

/// The metadata of the index file, which changes whenever git writes the index.
#[derive(Clone, Copy, PartialEq)]
pub struct IndexStat {
    inode: u64,
    change_seconds: i64,
    change_nanoseconds: i64,
}

impl IndexStat {
    /// Returns `None` if the slot has no index.
    pub fn read(repository: &SlotRepository) -> Option<Self> {
        let metadata = repository.get_index_path().metadata().ok()?;
        Some(Self {
            inode: metadata.ino(),
            change_seconds: metadata.ctime(),
            change_nanoseconds: metadata.ctime_nsec(),
        })
    }
}

/// Clears the flags of each hidden file that exists. Returns whether all hidden files exist.
pub async fn unhide_existing_files(repository: &SlotRepository) -> Result<bool> {
    let hidden_files = list_hidden_files(&repository.git).await?;
    let (existing, missing): (Vec<_>, Vec<_>) =
        hidden_files.into_iter().partition(|path| repository.has_path(path));
    clear_index_flags(&repository.git, &existing).await?;
    Ok(missing.is_empty())
}

/// Clears the flags of all hidden files, so that the next checkout also restores the missing ones.
pub async fn unhide_all_files(git: &Git) -> Result<()> {
    clear_index_flags(git, &list_hidden_files(git).await?).await
}

/// Returns the options that make git compare file modes even if `core.fileMode` is false.
pub fn get_file_mode_options(repository: &SlotRepository) -> &'static [&'static str] {
    let is_disabled = repository.user_repo().get_bool_setting("core.filemode") == Some(false);
    if is_disabled && supports_file_modes(&repository.directory) {
        &["-c", "core.fileMode=true"]
    } else {
        &[]
    }
}

/// Lists the files that have the flag skip-worktree or assume-unchanged.
async fn list_hidden_files(git: &Git) -> Result<Vec<PathBuf>> {
    let listing = git.command(["ls-files", "-z", "-v"]).read_bytes().await?;
    let hidden_files = listing.split(|&byte| byte == 0).filter_map(|entry| match entry {
        [b'S' | b'a'..=b'z', b' ', path @ ..] => git::parse_paths(path).next(),
        _ => None,
    });
    Ok(hidden_files.collect())
}

async fn clear_index_flags(git: &Git, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    tracing::debug!(file_count = paths.len(), "clearing index flags that hide files");
    for option in ["--no-assume-unchanged", "--no-skip-worktree"] {
        let command = git.command(["update-index", option, "-z", "--stdin"]);
        command.input(git::join_paths(paths)).run().await?;
    }
    Ok(())
}

/// Returns whether the file system of `directory` stores the executable bit.
fn supports_file_modes(directory: &Path) -> bool {
    let Ok(file) = tempfile::tempfile_in(directory) else { return false };
    let preserves_mode = |mode| {
        file.set_permissions(PermissionsExt::from_mode(mode)).is_ok()
            && file.metadata().is_ok_and(|metadata| metadata.mode() & 0o777 == mode)
    };
    preserves_mode(0o700) && preserves_mode(0o600)
}
