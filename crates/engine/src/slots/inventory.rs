//! The slots of one checkout on disk: their numbers and state files.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{RefSnapshot, Repo};
use tokio::sync::{OnceCell, Semaphore};

use super::location::{self, LocationRecord};
use super::provisioning::Provisioning;
use super::work_record::WorkRecord;

/// The directory of the slots' state files, relative to the checkout's git directory.
pub(super) const SLOTS_DIRECTORY: &str = "tickoff/slots";

/// An entry that each slot has in the state directory, named `{number}.{extension}`.
#[derive(Clone, Copy)]
pub enum SlotFile {
    /// The slot's git directory.
    GitDirectory,
    /// The directory with the slot's language environments and build directories.
    PrivateDirectory,
    /// Locked by the runner that has claimed the slot.
    RunnerLock,
    /// Locked by the processes that run in the slot.
    ProcessLock,
    /// A [`LocationRecord`].
    Location,
    /// A [`WorkRecord`].
    WorkRecord,
    /// The untracked paths that tickoff or the setup created, separated by NUL.
    ProvisionedPaths,
    /// A marker whose modification time is when the current agent received the slot.
    StartMarker,
}

impl SlotFile {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::GitDirectory => "git",
            Self::PrivateDirectory => "private",
            Self::RunnerLock => "lock",
            Self::ProcessLock => "busy",
            Self::Location => "location",
            Self::WorkRecord => "json",
            Self::ProvisionedPaths => "supplied",
            Self::StartMarker => "began",
        }
    }
}

/// The state that all slots of a runner share.
pub struct SlotInventory {
    pub repo: Rc<Repo>,
    pub provisioning: Provisioning,
    /// Limits concurrent initial checkouts. More than one per core would delay the first agents.
    pub checkout_permits: Semaphore,
    /// The untracked paths that the setup and the check create, relative to a slot.
    pub generated_paths: RefCell<HashSet<PathBuf>>,
    refs: OnceCell<RefSnapshot>,
    /// The directory of the slots' state files. It is inside the git directory, so that `git clean`
    /// does not remove it.
    pub state_directory: PathBuf,
}

impl SlotInventory {
    pub fn new(repo: Rc<Repo>, provisioning: Provisioning, max_checkout_count: usize) -> Self {
        Self {
            state_directory: repo.git_dir.join(SLOTS_DIRECTORY),
            repo,
            provisioning,
            checkout_permits: Semaphore::new(max_checkout_count),
            generated_paths: RefCell::default(),
            refs: OnceCell::new(),
        }
    }

    pub fn get_state_path(&self, number: usize, file: SlotFile) -> PathBuf {
        self.state_directory.join(format!("{number}.{}", file.extension()))
    }

    /// Returns the user's refs, which are read once, at the first call.
    pub async fn read_refs(&self) -> Result<&RefSnapshot> {
        self.refs.get_or_try_init(|| RefSnapshot::read(&self.repo)).await
    }

    /// Returns `None` if slot `number` has no record, or its directory belongs to another
    /// repository.
    pub fn read_location(&self, number: usize) -> Result<Option<LocationRecord>> {
        let record: Option<LocationRecord> =
            fs::read_record(&self.get_state_path(number, SlotFile::Location))?;
        let git_dir = self.get_state_path(number, SlotFile::GitDirectory);
        Ok(record.and_then(|record| record.relocate(&self.repo.root, &git_dir)))
    }

    pub fn write_location(&self, number: usize, record: &LocationRecord) -> Result<()> {
        fs::write_record(&self.get_state_path(number, SlotFile::Location), record)
    }

    /// Returns the directory of slot `number`, which may not exist.
    pub fn find_directory(&self, number: usize) -> PathBuf {
        match self.read_location(number) {
            Ok(Some(record)) => return record.directory().to_owned(),
            Ok(None) => {}
            Err(error) => tracing::debug!(slot = number, %error, "unreadable slot location"),
        }
        location::get_legacy_directory(&self.repo, number)
    }

    pub fn read_work_record(&self, number: usize) -> Result<Option<WorkRecord>> {
        fs::read_record(&self.get_state_path(number, SlotFile::WorkRecord))
    }

    pub fn write_work_record(&self, number: usize, record: &WorkRecord) -> Result<()> {
        fs::write_record(&self.get_state_path(number, SlotFile::WorkRecord), record)
    }

    pub fn remove_work_record(&self, number: usize) -> Result<()> {
        fs::remove_path(&self.get_state_path(number, SlotFile::WorkRecord))
    }

    pub fn has_work_record(&self, number: usize) -> bool {
        self.get_state_path(number, SlotFile::WorkRecord).exists()
    }

    /// Returns the number of every slot that has ever been claimed.
    pub fn list_numbers(&self) -> impl Iterator<Item = usize> {
        (1..).take_while(|&number| self.get_state_path(number, SlotFile::RunnerLock).exists())
    }

    /// Returns the number of every slot that has a work record.
    pub fn list_slots_with_work(&self) -> impl Iterator<Item = usize> {
        self.list_numbers().filter(|&number| self.has_work_record(number))
    }

    /// Returns the paths to delete in order to remove slot `number`. The location record is last,
    /// so that an interrupted removal can be repeated.
    pub fn list_slot_paths(
        &self,
        number: usize,
        location: Option<&LocationRecord>,
    ) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Some(location) = location {
            paths.push(location.directory().to_owned());
            paths.extend(location.worktree_git_dir.clone().map(PathBuf::from));
        }
        let files = [
            SlotFile::GitDirectory,
            SlotFile::PrivateDirectory,
            SlotFile::WorkRecord,
            SlotFile::Location,
        ];
        paths.extend(files.map(|file| self.get_state_path(number, file)));
        paths
    }
}

pub fn remove_paths(paths: &[PathBuf]) -> Result<()> {
    paths.iter().try_for_each(|path| fs::remove_path(path))
}
