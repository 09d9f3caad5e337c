//! Relates a slot to the user's checkout. Harnesses store trust and other per-project state by
//! path, and to them a slot is an unrelated repository.

use std::path::{Path, PathBuf};

use crate::request::LaunchRequest;

pub struct SlotPaths {
    pub slot_root: PathBuf,
    /// The agent's working directory: `slot_root` or a subdirectory.
    pub slot_directory: PathBuf,
    pub checkout_root: PathBuf,
    /// The directory in the checkout that corresponds to `slot_directory`.
    pub checkout_directory: PathBuf,
    /// Differs from `checkout_root` if that is a linked worktree.
    pub main_worktree: PathBuf,
}

impl SlotPaths {
    /// Returns `None` unless `request.directory` is in a slot.
    pub fn find(request: &LaunchRequest) -> Option<Self> {
        let checkout_root = request.options.checkout_root.as_ref()?;
        let slot_root =
            find_repository_root(request.directory).filter(|root| root != checkout_root)?;
        let mut checkout_directory = checkout_root.clone();
        checkout_directory.extend(request.directory.strip_prefix(slot_root).ok()?);
        Some(Self {
            slot_root: slot_root.to_owned(),
            slot_directory: request.directory.to_owned(),
            checkout_root: checkout_root.clone(),
            checkout_directory,
            main_worktree: find_main_worktree(checkout_root).unwrap_or(checkout_root.clone()),
        })
    }
}

pub fn find_repository_root(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|ancestor| ancestor.is_absolute() && ancestor.join(".git").exists())
}

/// Returns `None` unless `root` is a linked worktree. For a bare repository, returns its directory.
fn find_main_worktree(root: &Path) -> Option<PathBuf> {
    let git_file = std::fs::read_to_string(root.join(".git")).ok()?;
    let git_directory = root.join(git_file.strip_prefix("gitdir:")?.trim());
    let common_path = std::fs::read_to_string(git_directory.join("commondir")).ok()?;
    let mut common_directory = git_directory.join(common_path.trim()).canonicalize().ok()?;
    if common_directory.ends_with(".git") {
        common_directory.pop();
    }
    Some(common_directory)
}
