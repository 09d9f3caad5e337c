//! Applies status updates to the plan in a git tree, so that ticks never take part in a merge.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use tickoff_core::plan::{Plan, StatusUpdate};
use tickoff_sys::git::{Oid, Repo, TreeChange, TreeEntry};
use tracing::debug;

use crate::source::{TaskSource, VersionedSource};

pub struct TickedTree {
    pub tree: Oid,
    /// Whether `tree` has the file of every updated task.
    pub plan_is_tracked: bool,
}

/// Applies `updates` to the copies of the `source` files that `tree` has. The keys in `updates` are
/// those of `plan`.
pub async fn apply_updates_to_tree(
    repo: &Repo,
    tree: &Oid,
    source: &dyn TaskSource,
    plan: &Plan,
    updates: &[StatusUpdate],
) -> Result<TickedTree> {
    let (Some(versioned), Ok(plan_path)) =
        (source.as_versioned(), source.path().strip_prefix(&repo.root))
    else {
        return Ok(TickedTree { tree: tree.clone(), plan_is_tracked: false });
    };
    versioned.set_update_time(updates, Timestamp::now());
    let updates_by_file = group_updates_by_file(&repo.root, versioned, plan, updates);
    let mut plan_is_tracked =
        !updates_by_file.is_empty() || repo.objects.find_entry(tree, plan_path).await?.is_some();
    let mut changes = Vec::new();
    for (path, updates) in updates_by_file {
        let Some(old) = repo.objects.find_entry(tree, &path).await?.filter(TreeEntry::is_file)
        else {
            debug!(tree, path = %path.display(), "the tree does not contain the plan's file");
            plan_is_tracked = false;
            continue;
        };
        let edit = |content: &[u8]| versioned.apply_updates_to_content(content, plan, &updates);
        if let Some(oid) = edit_blob(repo, tree, &path, &old.oid, edit).await? {
            changes.push(TreeChange { path, new: TreeEntry { oid, ..old.clone() }, old });
        }
    }
    if changes.is_empty() {
        debug!(tree, "no status update is pending in the tree's plan");
        return Ok(TickedTree { tree: tree.clone(), plan_is_tracked });
    }
    Ok(TickedTree { tree: repo.objects.apply_changes(tree, &changes).await?, plan_is_tracked })
}

/// Groups `updates` by the path of their task's file relative to `root`. Omits the tasks that
/// `plan` does not have.
pub fn group_updates_by_file(
    root: &Path,
    source: &dyn VersionedSource,
    plan: &Plan,
    updates: &[StatusUpdate],
) -> BTreeMap<PathBuf, Vec<StatusUpdate>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for update in updates {
        if let Some(task) = plan.get_task(&update.task)
            && let Ok(path) = source.get_task_path(task).strip_prefix(root)
        {
            groups.entry(path.to_owned()).or_default().push(update.clone());
        }
    }
    groups
}

/// Writes the result of `edit` for `blob`, which is at `path` in `tree`, and returns its id.
async fn edit_blob(
    repo: &Repo,
    tree: &Oid,
    path: &Path,
    blob: &Oid,
    edit: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Result<Option<Oid>> {
    let Repo { git, objects, .. } = repo;
    if let Some(content) = edit(&objects.read_object(blob).await?) {
        return objects.write_blob(&content).map(Some);
    }
    // The blob differs from the file under a git filter, such as one that encrypts.
    let Some(content) = git.read_file_at(tree, path).await?.and_then(|file| edit(&file)) else {
        return Ok(None);
    };
    debug!(tree, "updating the plan through its git filter");
    let command = git.command(["hash-object", "-w", "--stdin", "--path"]).arg(path);
    command.input(content).read_text().await.map(Some)
}
