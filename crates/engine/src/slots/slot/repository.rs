//! The paths and git handles of one slot, which never change while a runner holds it.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{Git, PartialIndex, RacyEntries, Repo, SharedClone};

use crate::slots::inventory::{SlotFile, SlotInventory};
use crate::slots::location::{LocationRecord, SlotKind};
use crate::slots::sandbox_escape;

pub struct SlotRepository {
    pub number: usize,
    pub kind: SlotKind,
    /// The root of the slot's files.
    pub directory: PathBuf,
    pub git: Git,
    pub clone: SharedClone,
    pub inventory: Rc<SlotInventory>,
}

impl SlotRepository {
    pub fn new(inventory: Rc<SlotInventory>, number: usize, location: &LocationRecord) -> Self {
        let directory = location.directory().to_owned();
        let git_dir = inventory.get_state_path(number, SlotFile::GitDirectory);
        let process_lock_file = inventory.get_state_path(number, SlotFile::ProcessLock);
        Self {
            number,
            kind: location.kind,
            git: Git::with_git_dir(&directory, &git_dir, process_lock_file),
            clone: SharedClone::new(&inventory.repo, git_dir, directory.clone()),
            directory,
            inventory,
        }
    }

    pub fn git_dir(&self) -> &Path {
        &self.clone.git_dir
    }

    /// Returns the user's repository, whose objects the slot borrows.
    pub fn user_repo(&self) -> &Repo {
        &self.inventory.repo
    }

    pub fn get_index_path(&self) -> PathBuf {
        self.git_dir().join("index")
    }

    /// Returns a temporary index for an update of `paths`. Only one may exist at a time.
    pub fn extract_partial_index(
        &self,
        paths: &[&Path],
        racy_entries: RacyEntries,
    ) -> Result<PartialIndex<'_>> {
        let objects = &self.user_repo().objects;
        let index_file = self.get_index_path();
        let directory = self.git_dir().join("tickoff-partial-index");
        PartialIndex::extract(&self.git, objects, paths, racy_entries, &index_file, directory)
    }

    pub fn get_state_path(&self, file: SlotFile) -> PathBuf {
        self.inventory.get_state_path(self.number, file)
    }

    pub fn is_sandboxed(&self) -> bool {
        self.inventory.provisioning.sandbox_policy.is_some()
    }

    /// Makes the objects that were created in the slot available in the user's repository.
    pub fn export_objects(&self) -> Result<()> {
        self.clone.export_objects(self.user_repo())
    }

    /// Fails if a sandboxed command has created a nested repository that git must not enter.
    pub async fn validate_nested_repositories(&self) -> Result<()> {
        let is_sandboxed = self.is_sandboxed();
        sandbox_escape::reject_untrusted_repositories(&self.git, self.git_dir(), is_sandboxed).await
    }

    /// Returns whether the relative `path` exists in the slot, without following a symlink.
    pub fn has_path(&self, path: &Path) -> bool {
        self.directory.join(path).symlink_metadata().is_ok()
    }

    /// Removes the relative `path`, even if a command has made its directory read-only.
    pub fn remove_path(&self, path: &Path) -> Result<()> {
        let absolute_path = self.directory.join(path);
        fs::remove_path(&absolute_path).or_else(|_| {
            fs::make_writable(&self.directory);
            fs::remove_path(&absolute_path)
        })
    }
}
