//! Removes what a failed or killed fast-forward has left in a checkout: files and lock files.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{self, Git, Oid, TreeChange};

/// The longest time that a branch update runs after writing its intent. Later changes are the user's.
const MAX_UPDATE_DURATION: Duration = Duration::from_secs(60);

/// Restores the files that a fast-forward to `commit` wrote or removed after `started_at`. A file with
/// any other content belongs to the user and is not changed.
pub async fn revert_partial_update(
    git: &Git,
    changes: &[TreeChange],
    commit: &Oid,
    started_at: SystemTime,
) -> Result<()> {
    let mut applied_changes = Vec::new();
    for change in changes {
        let is_submodule = change.new.is_submodule() || change.old.is_submodule();
        if !is_submodule && was_applied_by_git(git, change, commit, started_at).await? {
            applied_changes.push(change);
        }
    }
    if applied_changes.is_empty() {
        return Ok(());
    }
    let (additions, other_changes): (Vec<&TreeChange>, Vec<_>) =
        applied_changes.iter().partition(|change| change.old.is_absent());
    for addition in additions {
        fs::remove_path(&git.work_tree.join(&addition.path))?;
    }
    let old_entries: Vec<_> =
        applied_changes.iter().map(|change| (&*change.path, &change.old)).collect();
    git.set_index_entries(&old_entries).await?;
    let restore = git.command(["checkout-index", "--force", "--index", "-z", "--stdin"]);
    restore.input(git::join_paths(other_changes.iter().map(|change| &change.path))).run().await
}

/// Returns whether the path of `change` is in a state that a fast-forward to `commit`, which started
/// at `started_at`, can have left.
async fn was_applied_by_git(
    git: &Git,
    change: &TreeChange,
    commit: &Oid,
    started_at: SystemTime,
) -> Result<bool> {
    let path = git.work_tree.join(&change.path);
    // The removal of a file changes the time of the nearest directory that still exists.
    let nearest = path.ancestors().find_map(|path| path.symlink_metadata().ok());
    let changed_at = nearest.map(|metadata| {
        UNIX_EPOCH + Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32)
    });
    if changed_at < Some(started_at) {
        return Ok(false);
    }
    Ok(match path.symlink_metadata() {
        Ok(metadata) if metadata.is_symlink() => change.new.mode == "120000",
        Ok(metadata) if metadata.is_file() => {
            let actual = fs_err::read(&path)?;
            let expected = git.read_file_at(commit, &change.path).await?;
            // git can be killed between the creation of a file and its last byte.
            let may_be_truncated = changed_at < Some(started_at + MAX_UPDATE_DURATION);
            expected.is_some_and(|expected| {
                expected == actual || may_be_truncated && expected.starts_with(&actual)
            })
        }
        Ok(_) => !change.old.is_absent(),
        Err(_) => true,
    })
}

/// Removes the lock files `names` of a git command that started at `started_at` and was killed.
pub async fn remove_stale_locks(git: &Git, names: &[&str], started_at: SystemTime) -> Result<()> {
    let update_period = started_at..started_at + MAX_UPDATE_DURATION;
    for name in names {
        let command = git.command(["rev-parse", "--path-format=absolute", "--git-path", name]);
        let path = command.read_text().await? + ".lock";
        let modified_at = std::fs::metadata(&path).and_then(|metadata| metadata.modified());
        if modified_at.is_ok_and(|time| update_period.contains(&time)) {
            tracing::debug!(path, "removing a stale lock file");
            fs::remove_path(Path::new(&path))?;
        }
    }
    Ok(())
}
