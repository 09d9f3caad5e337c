//! Reads what the guard's rules need from git, and applies them to a task's work. A whole tree is
//! listed only after a rule has found a candidate, so an ordinary change starts no process.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::slots::{SavedWork, load_change_set};
use crate::source::is_plan_file;
use tickoff_core::guard::{self, DeletedFiles, GeneratedDirectories, Verdict, Violation};
use tickoff_sys::git::{ObjectStore, TreeChange, TreeEntry};

/// Applies the guard's content rules to `work`. `task_text` can permit a change that a rule would reject.
pub async fn inspect_work(
    objects: &ObjectStore,
    work: &SavedWork,
    task_text: &str,
) -> Result<Verdict> {
    // While `repair_prompt` is set, no agent has responded to it, so no finding is confirmed.
    let mut verdict = match work.progress.repair_prompt {
        None => Verdict::new(&work.progress.reported_findings),
        Some(_) => Verdict::default(),
    };
    let mut changes = objects.diff_trees(&work.base, &work.tree).await?;
    verdict.add_violations(find_generated_directories(objects, work, &changes, task_text).await?);
    // A rejected directory can have many thousands of files, each with findings of its own.
    changes.retain(|change| !verdict.rejects_path(&change.path.to_string_lossy()));
    verdict.add_violations(find_escaping_links(objects, work, &changes).await?);

    let change_set = load_change_set(objects, &changes).await?;
    verdict.add_violations(guard::find_artifacts(&change_set.file_changes, task_text));
    let secrets =
        change_set.find_secret_violations(&work.base, |path| !verdict.rejects_path(path)).await?;
    verdict.add_violations(secrets);
    verdict.add_violations(change_set.find_conflict_markers(task_text).await?);
    if let Some(deleted_files) = DeletedFiles::find(&change_set.file_changes) {
        let base_paths = list_base_paths(objects, work).await?;
        verdict.add_violations(deleted_files.find_violation(&base_paths, task_text));
    }
    Ok(verdict)
}

async fn find_generated_directories(
    objects: &ObjectStore,
    work: &SavedWork,
    changes: &[TreeChange],
    task_text: &str,
) -> Result<Vec<Violation>> {
    let format_path = |change: &TreeChange| {
        format!("{}{}", change.path.display(), if is_link(&change.new) { "/" } else { "" })
    };
    let added = list_new_files(changes);
    let directories =
        GeneratedDirectories::find(&Vec::from_iter(added.map(format_path)), task_text);
    if directories.is_empty() {
        return Ok(Vec::new());
    }
    Ok(directories.find_violations(&list_base_paths(objects, work).await?, task_text))
}

/// Returns the additions that are not moves. A move keeps the blob, or else the names of the file
/// and of its directory.
fn list_new_files(changes: &[TreeChange]) -> impl Iterator<Item = &TreeChange> {
    fn get_names(change: &TreeChange) -> [Option<&OsStr>; 2] {
        [change.path.parent().and_then(Path::file_name), change.path.file_name()]
    }
    let deletions = changes.iter().filter(|change| change.new.is_absent());
    let (deleted_oids, deleted_names): (HashSet<_>, HashSet<_>) =
        deletions.map(|change| (&change.old.oid, get_names(change))).unzip();
    changes.iter().filter(move |change| {
        change.old.is_absent()
            && !deleted_oids.contains(&change.new.oid)
            && !deleted_names.contains(&get_names(change))
    })
}

/// Finds symbolic links in `changes` that lead out of the repository to a new destination.
async fn find_escaping_links(
    objects: &ObjectStore,
    work: &SavedWork,
    changes: &[TreeChange],
) -> Result<Vec<Violation>> {
    let links: Vec<_> = changes.iter().filter(|change| is_link(&change.new)).collect();
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let mut old_destinations = HashSet::new();
    let old_links: Vec<_> = changes.iter().filter(|change| is_link(&change.old)).collect();
    if !old_links.is_empty() {
        let old_targets = read_link_targets(objects, &work.base).await?;
        old_destinations.extend(
            old_links
                .iter()
                .filter_map(|link| guard::resolve_external_path(&link.path, &old_targets)),
        );
    }
    let targets = read_link_targets(objects, &work.tree).await?;
    let find_violation =
        |link: &&TreeChange| guard::find_escaping_link(&link.path, &targets, &old_destinations);
    Ok(links.iter().filter_map(find_violation).collect())
}

async fn read_link_targets(objects: &ObjectStore, tree: &str) -> Result<HashMap<PathBuf, PathBuf>> {
    let mut targets = HashMap::new();
    for (path, entry) in objects.git().list_tree_entries(tree).await? {
        if is_link(&entry) {
            targets.insert(path, OsString::from_vec(objects.read_object(&entry.oid).await?).into());
        }
    }
    Ok(targets)
}

/// Returns the paths of the base commit, without the plan, which no agent can delete.
async fn list_base_paths(objects: &ObjectStore, work: &SavedWork) -> Result<Vec<String>> {
    let entries = objects.git().list_tree_entries(&work.base).await?;
    let paths = entries.into_iter().map(|(path, _)| path);
    let without_plan = paths.filter(|path| !is_plan_file(path, work.progress.plan_path.as_deref()));
    Ok(without_plan.map(|path| path.to_string_lossy().into_owned()).collect())
}

fn is_link(entry: &TreeEntry) -> bool {
    entry.mode == "120000"
}
