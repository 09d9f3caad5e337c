//! Rebases saved work onto a newer commit.

use anyhow::Result;

use super::host::LandingHost;
use super::lock_files::regenerate_lock_files;
use crate::merge::{ResolvedFile, TreeMerge};
use crate::slots::{SavedWork, TaskContext};
use tickoff_core::guard;
use tickoff_core::outcome::Rejection;
use tickoff_core::plan::trailers::TASK_TRAILER;
use tickoff_sys::git::{MergeResult, ObjectStore, Oid, format_tree_revision};
use tickoff_util::text::truncate_line;

/// Rebases `work` onto `tip`. Returns the conflict, if `work` then has conflict markers.
pub async fn rebase_work(
    work: &mut SavedWork,
    tip: &Oid,
    objects: &ObjectStore,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<Option<Rejection>> {
    if work.base != *tip {
        let MergeResult { tree, conflict } = match &work.commit {
            Some(commit) => merge_work(objects, [&work.base, tip, commit], host, context).await?,
            None => MergeResult { tree: format_tree_revision(tip), conflict: None },
        };
        let old_base = std::mem::replace(&mut work.base, tip.clone());
        work.tree = tree;
        if let Some((files, details)) = conflict {
            work.progress.has_conflicted = true;
            let details = describe_other_side(objects, [&old_base, tip], &files).await? + &details;
            return Ok(Some(Rejection::Conflict { files, details }));
        }
    }
    if !work.progress.has_conflicted {
        return Ok(None);
    }
    let files =
        objects.find_added_conflict_markers(tip, &work.tree, guard::may_quote_markers).await?;
    let details = "Conflict markers remain.".into();
    Ok((!files.is_empty()).then_some(Rejection::UnresolvedConflict { files, details }))
}

/// Applies the changes from `base` to `work` on top of `tip`, where `commits` is `[base, tip, work]`.
/// Resolves and reports the conflicts that need no agent.
pub async fn merge_work(
    objects: &ObjectStore,
    commits: [&Oid; 3],
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<MergeResult> {
    finish_merge(TreeMerge::merge_commits(objects, commits).await?, host, context).await
}

/// Regenerates the conflicted lock files of `merge`, and reports all conflicts that are resolved.
pub(super) async fn finish_merge(
    mut merge: TreeMerge<'_>,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<MergeResult> {
    if merge.result.conflict.is_some() && host.runs_checks_locally() {
        Box::pin(regenerate_lock_files(&mut merge, host, context)).await?;
    }
    for ResolvedFile { path, rules } in merge.resolved_files {
        context.logger.record_resolved_conflict(path, rules.into_iter().collect());
    }
    Ok(merge.result)
}

/// Names the commits in `range` that have changed `files`, and their tasks. The range also has the
/// commits ahead in the queue, because its tip is the last of them.
async fn describe_other_side(
    objects: &ObjectStore,
    range: [&str; 2],
    files: &[String],
) -> Result<String> {
    let mut commits = objects.list_commits(range, files, TASK_TRAILER).await?;
    // After a rename, the commits may have changed the file under another path.
    if commits.is_empty() {
        commits = objects.list_commits(range, &[], TASK_TRAILER).await?;
    }
    if commits.is_empty() {
        return Ok(String::new());
    }
    let mut text = "The other side comes from:\n".to_owned();
    for [hash, subject, task_keys] in commits {
        let origin = if task_keys.is_empty() {
            format!("commit {hash}")
        } else {
            format!("task {}, commit {hash}", truncate_line(&task_keys, 200))
        };
        text += &format!("- {} ({origin})\n", truncate_line(&subject, 200));
    }
    Ok(text + "\n")
}
