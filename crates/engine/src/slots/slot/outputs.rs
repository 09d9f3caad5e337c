//! Removes the untracked files of previous commands from a slot, so that a check runs on the files
//! of a new clone.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_sys::fs;

use super::repository::SlotRepository;
use super::work_tree::WorkTree;
use crate::slots::artifacts::{ArtifactKind, classify_artifact, is_incremental_build};
use crate::slots::inventory::SlotFile;

/// Removes the untracked paths of `first_stale_kind` and all shorter-lived kinds, except the
/// provisioned files and `setup_outputs`.
pub async fn remove_artifacts(
    work_tree: &WorkTree,
    setup_outputs: &HashSet<PathBuf>,
    first_stale_kind: ArtifactKind,
) -> Result<()> {
    let repository = &work_tree.repository;
    tracing::debug!(slot = repository.number, ?first_stale_kind, "removing stale artifacts");
    let protected: HashSet<&Path> =
        work_tree.provisioned_paths.iter().chain(setup_outputs).map(PathBuf::as_path).collect();
    let protected_parents: HashSet<&Path> =
        protected.iter().flat_map(|path| path.ancestors()).collect();
    let mut pending = repository.git.list_untracked_paths().await?;
    while let Some(path) = pending.pop() {
        let absolute_path = repository.directory.join(&path);
        if path.ancestors().any(|ancestor| protected.contains(ancestor))
            || classify_artifact(&absolute_path) < first_stale_kind
        {
            continue;
        }
        if protected_parents.contains(&*path) && !absolute_path.is_symlink() {
            let entries = absolute_path.read_dir().into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| path.join(entry.file_name())));
        } else {
            repository.remove_path(&path)?;
        }
    }
    if first_stale_kind == ArtifactKind::Dependencies {
        for path in list_private_entries(repository) {
            if classify_artifact(&path) != ArtifactKind::Cache {
                fs::remove_path(&path)?;
            }
        }
    }
    Ok(())
}

/// Removes the symlinks into the user's checkout that an agent has left. Through such a link, an
/// install would replace the user's packages.
pub async fn remove_links_into_checkout(work_tree: &WorkTree) -> Result<()> {
    let repository = &work_tree.repository;
    let checkout = &repository.user_repo().root;
    for path in repository.git.list_untracked_paths().await? {
        let absolute_path = repository.directory.join(&path);
        if absolute_path.is_symlink()
            && !work_tree.provisioned_paths.contains(&path)
            && absolute_path.canonicalize().is_ok_and(|target| target.starts_with(checkout))
        {
            tracing::debug!(slot = repository.number, ?path, "removing link into the checkout");
            fs::remove_path(&absolute_path)?;
        }
    }
    Ok(())
}

/// Adds the slot's untracked paths to the runner's generated paths, and returns them.
pub async fn record_generated_paths(repository: &SlotRepository) -> Result<Vec<PathBuf>> {
    let paths = repository.git.list_untracked_paths().await?;
    repository.inventory.generated_paths.borrow_mut().extend(paths.iter().cloned());
    Ok(paths)
}

/// Returns whether `setup_outputs` or the slot's private directory hold an incremental build.
pub fn has_incremental_build(
    repository: &SlotRepository,
    setup_outputs: &HashSet<PathBuf>,
) -> bool {
    let outputs = setup_outputs.iter().map(|path| repository.directory.join(path));
    outputs.chain(list_private_entries(repository)).any(|path| is_incremental_build(&path))
}

fn list_private_entries(repository: &SlotRepository) -> Vec<PathBuf> {
    let private_directory = repository.get_state_path(SlotFile::PrivateDirectory);
    let entries = private_directory.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}
