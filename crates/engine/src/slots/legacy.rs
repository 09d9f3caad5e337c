//! Migrates the slots of version 0.1.0, which were linked worktrees under `.tickoff/` in the
//! checkout.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::inventory::{SlotFile, SlotInventory};
use super::location::{
    LEGACY_SLOT_PARENT, LocationRecord, SlotKind, get_legacy_directory, read_git_file,
};
use super::sandbox_escape::SANDBOX_MARKER_FILE;
use super::work_record::WorkRecord;
use tickoff_sys::fs;
use tickoff_sys::git::{Git, Repo, SharedClone};

/// Converts the worktree of slot `number` to a separate repository in the same directory, so that
/// its work is saved like any other slot's. Returns `None` if there is no such worktree.
pub async fn convert_slot(
    inventory: &SlotInventory,
    number: usize,
) -> Result<Option<LocationRecord>> {
    let repo = &inventory.repo;
    let directory = get_legacy_directory(repo, number);
    if !directory.exists() {
        return Ok(None);
    }
    let git_dir = inventory.get_state_path(number, SlotFile::GitDirectory);
    let mut record = LocationRecord::new(SlotKind::Agent, &directory, &git_dir);
    let Some(worktree_git_dir) = find_worktree_git_dir(repo, &directory) else {
        return Ok(Some(record));
    };
    let process_lock_file = inventory.get_state_path(number, SlotFile::ProcessLock);
    let git = Git::with_git_dir(&directory, &worktree_git_dir, process_lock_file);
    tracing::debug!(slot = number, "converting a linked worktree to a clone");
    // A worktree has no HEAD, and no work, if the runner was killed while creating it.
    if let Ok(head) = git.command(["rev-parse", "--verify", "HEAD"]).read_text().await {
        let clone = SharedClone::new(repo, git_dir, directory);
        fs_err::create_dir_all(&clone.git_dir)?;
        for entry in fs_err::read_dir(&worktree_git_dir)?.flatten() {
            let name = entry.file_name();
            let prefixes = ["index", "sharedindex.", "MERGE_", SANDBOX_MARKER_FILE];
            if prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())) {
                fs::copy_file(&entry.path(), &clone.git_dir.join(name))?;
            }
        }
        // A worktree shares the user's branches, so the agent's commits would count as the user's.
        let head = match inventory.read_work_record(number)? {
            Some(WorkRecord { work, .. }) if repo.git.is_ancestor(&work.base, &head).await? => {
                work.base
            }
            _ => head,
        };
        clone.reset(repo, inventory.read_refs().await?, &head)?;
        fs::copy_file_within_root(&worktree_git_dir, &clone.git_dir, Path::new("logs/HEAD"))?;
    }
    record.worktree_git_dir = Some(worktree_git_dir.into());
    Ok(Some(record))
}

/// Removes `.tickoff/` if no slot is left in it.
pub fn remove_directory_if_empty(repo: &Repo) -> Result<()> {
    let directory = repo.root.join(LEGACY_SLOT_PARENT);
    let Ok(entries) = directory.read_dir() else { return Ok(()) };
    if entries.flatten().all(|entry| entry.file_name() == ".gitignore") {
        fs::remove_path(&directory)?;
    }
    Ok(())
}

fn find_worktree_git_dir(repo: &Repo, directory: &Path) -> Option<PathBuf> {
    let git_file = directory.join(".git");
    let relative_git_file = git_file.strip_prefix(&repo.root).ok()?;
    let named_git_dir = read_git_file(directory).unwrap_or_default();
    let entries = repo.common_dir.join("worktrees").read_dir().ok()?.flatten();
    entries.map(|entry| entry.path()).find(|git_dir| {
        let content = std::fs::read(git_dir.join("gitdir")).unwrap_or_default();
        let registered = Path::new(OsStr::from_bytes(content.trim_ascii_end()));
        // If the repository was moved, only the suffixes of the two paths still match.
        let was_moved = registered.ends_with(relative_git_file)
            && git_dir.file_name() == named_git_dir.file_name();
        registered == git_file || was_moved
    })
}
