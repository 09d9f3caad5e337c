//! Shows a merge conflict in a slot's index, where `git status` and `git diff` look for it.

use std::path::Path;

use anyhow::Result;
use tickoff_core::outcome::Rejection;
use tickoff_sys::git::{Oid, Repo};

use crate::slots::{SavedWork, Slot};

pub struct MergeConflict {
    /// The work as it was before the merge.
    unmerged: SavedWork,
    files: Vec<String>,
}

impl MergeConflict {
    /// Returns `None` unless `rejection` is a conflict.
    pub fn new(unmerged: SavedWork, rejection: &Rejection) -> Option<Self> {
        match rejection {
            Rejection::Conflict { files, .. } => Some(Self { unmerged, files: files.clone() }),
            _ => None,
        }
    }

    /// `tip` is the commit that the work was merged with, and `slot` holds the result.
    pub(super) async fn stage_in_index(&self, repo: &Repo, tip: &Oid, slot: &Slot) -> Result<()> {
        let SavedWork { base, tree, .. } = &self.unmerged;
        for path in self.files.iter().map(Path::new) {
            let original = repo.objects.find_entry(base, path).await?;
            let ours = repo.objects.find_entry(tip, path).await?;
            let theirs = repo.objects.find_entry(tree, path).await?;
            let is_changed_on_both_sides = ours != original && theirs != original;
            let stages = [original, ours, theirs];
            if is_changed_on_both_sides && stages.iter().flatten().all(|entry| entry.is_file()) {
                slot.git().set_conflict_stages(path, stages).await?;
            }
        }
        Ok(())
    }
}
