//! Reads the unsaved work in a slot from another process, without locking or changing the slot.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{Git, Patch, PatchLimits, parse_paths, read_work_tree_patch};

use super::inventory::{SLOTS_DIRECTORY, SlotFile};
use super::location::LocationRecord;
use super::work_record::WorkRecord;

/// Returns the patch of the files in the slot that holds the work `reference`, or `None` if no slot
/// of the checkout at `root` does.
pub async fn read_live_patch(
    root: &Path,
    reference: &str,
    limits: &PatchLimits<'_>,
) -> Result<Option<Patch>> {
    let git_dir = Git::new(root).command(["rev-parse", "--absolute-git-dir"]).read_text().await?;
    let git_dir = PathBuf::from(git_dir);
    let Some((record_path, record)) = find_work_record(&git_dir, reference) else {
        return Ok(None);
    };
    let get_path = |file: SlotFile| record_path.with_extension(file.extension());
    let location: Option<LocationRecord> = fs::read_record(&get_path(SlotFile::Location))?;
    let Some(location) = location.filter(|location| location.directory().is_dir()) else {
        return Ok(None);
    };
    let provisioned_paths = std::fs::read(get_path(SlotFile::ProvisionedPaths)).unwrap_or_default();
    let provisioned_paths: HashSet<_> = parse_paths(&provisioned_paths).collect();
    let is_agent_file = |path: &Path| {
        !record.documents.contains_key(path)
            && !path.ancestors().any(|ancestor| provisioned_paths.contains(ancestor))
    };
    let base = &record.work.base;
    read_work_tree_patch(&git_dir, location.directory(), base, is_agent_file, limits)
        .await
        .map(Some)
}

fn find_work_record(git_dir: &Path, reference: &str) -> Option<(PathBuf, WorkRecord)> {
    let entries = git_dir.join(SLOTS_DIRECTORY).read_dir().ok()?.flatten();
    let is_record = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == SlotFile::WorkRecord.extension())
    };
    entries.map(|entry| entry.path()).filter(is_record).find_map(|path| {
        let record: WorkRecord = fs::read_record(&path).ok()??;
        (record.work.reference == reference).then_some((path, record))
    })
}
