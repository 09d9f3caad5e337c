//! Adds the agent's ignored and newly unignored files to a snapshot, as warnings and concerns.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_core::outcome::Concern;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::format_list;

use super::assignment::{Assignment, read_start_time};
use super::repository::SlotRepository;
use super::snapshot::TreeSnapshot;
use super::work_tree::WorkTree;
use crate::slots::ignored;
use crate::slots::saved_work::SavedWork;

/// Bounds the list that is stored with the work and shown to the agent.
const MAX_LISTED_FILE_COUNT: usize = 20;

/// Adds a concern if `snapshot` includes existing files only because it edits a `.gitignore`.
pub async fn report_unignored_files(
    repository: &SlotRepository,
    assignment: &Assignment,
    snapshot: &mut TreeSnapshot,
) -> Result<()> {
    let Some(assigned_tree) = &assignment.tree else { return Ok(()) };
    let Some(start_time) = read_start_time(repository) else { return Ok(()) };
    let changes = repository.user_repo().objects.diff_trees(assigned_tree, &snapshot.tree).await?;
    let files = ignored::list_unignored_files(&repository.directory, &changes, start_time);
    if !files.is_empty() {
        snapshot.concerns.push(Concern::Unignored(files));
    }
    Ok(())
}

/// Backs up the files under `ignored_paths` that the agent wrote, and reports them in `snapshot`.
pub fn save_ignored_files(
    work_tree: &WorkTree,
    assignment: &Assignment,
    ignored_paths: &[PathBuf],
    work: &SavedWork,
    snapshot: &mut TreeSnapshot,
) -> Result<()> {
    let repository = &work_tree.repository;
    let Some(start_time) = read_start_time(repository) else { return Ok(()) };
    let slot_directory = &repository.directory;
    let user_repo = repository.user_repo();
    let copy_directory = ignored::get_backup_directory(user_repo, &work.reference);
    let has_copies = copy_directory.exists();
    let is_from_checkout = |path: &Path| {
        let read_file = |root: &Path| std::fs::read(root.join(path)).ok();
        assignment.is_user_document(slot_directory, path)
            || work_tree.provisioned_paths.contains(path)
                && read_file(slot_directory) == read_file(&user_repo.root)
    };
    let is_written = |path: &Path| {
        let absolute_path = slot_directory.join(path);
        let is_recent = ignored::has_changed_since(&absolute_path, start_time)
            || has_copies && copy_directory.join(path).exists();
        is_recent && !absolute_path.is_symlink() && !is_from_checkout(path)
    };
    let mut files = ignored::list_written_files(slot_directory, ignored_paths, is_written);
    for path in assignment.list_edited_instructions(slot_directory) {
        if !files.contains(&path) {
            files.push(path);
        }
    }
    ignored::save_backups(slot_directory, &files, &copy_directory)?;
    if !files.is_empty() {
        report_ignored_files(repository, &files, &copy_directory, snapshot);
    }
    Ok(())
}

fn report_ignored_files(
    repository: &SlotRepository,
    files: &[PathBuf],
    copy_directory: &Path,
    snapshot: &mut TreeSnapshot,
) {
    let format_path = |path: &PathBuf| path.display().to_string();
    let names: Vec<_> = files.iter().map(format_path).collect();
    let message = format!(
        "the agent wrote {}, which git ignores or does not track, so it is excluded from commits and checks",
        format_list(&names)
    );
    let hint = format!("a copy is in {}", copy_directory.display());
    snapshot.warnings.push(format_with_hint(message, hint));
    snapshot.ignored_files = names.into_iter().take(MAX_LISTED_FILE_COUNT).collect();

    let generated_paths = repository.inventory.generated_paths.borrow();
    let is_generated = |path: &Path| path.ancestors().any(|path| generated_paths.contains(path));
    // Without other changes, any ignored file may be the intended result of the task.
    let may_be_work = |path: &Path| ignored::is_source_file(path) || !snapshot.has_changes;
    let suspected_work: Vec<_> = files
        .iter()
        .filter(|path| !is_generated(path) && may_be_work(path))
        .take(MAX_LISTED_FILE_COUNT)
        .map(format_path)
        .collect();
    if !suspected_work.is_empty() {
        snapshot.concerns.push(Concern::IgnoredFiles(suspected_work));
    }
}
