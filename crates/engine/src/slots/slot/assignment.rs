//! Gives a slot to an agent, with the files that agents receive and checks do not.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use sha1::{Digest, Sha1};
use tickoff_sys::fs;
use tickoff_sys::git::Oid;

use super::index_flags::IndexStat;
use super::repository::SlotRepository;
use super::work_tree::WorkTree;
use crate::slots::inventory::SlotFile;
use crate::slots::saved_work::SavedWork;
use crate::slots::work_record::DocumentDigests;
use crate::slots::{documents, ignored};

/// What the current agent was given, for comparison with what it leaves.
#[derive(Default)]
pub struct Assignment {
    /// The tree that was checked out for the agent.
    pub tree: Option<Oid>,
    /// The index as the agent received it, if it is known to have hidden no file.
    pub index_stat: Option<IndexStat>,
    pub documents: DocumentDigests,
}

impl Assignment {
    /// Copies the user's documents and the ignored files of `work` into `work_tree`, and records
    /// the start time.
    pub async fn assign_work(&mut self, work_tree: &mut WorkTree, work: &SavedWork) -> Result<()> {
        if work_tree.checked_out_tree.is_some() {
            self.index_stat = IndexStat::read(&work_tree.repository);
        }
        self.assign_read_only(work_tree, &work.tree).await?;
        let repository = &work_tree.repository;
        tracing::debug!(slot = repository.number, reference = work.reference, "assigning work");
        let copy_directory = ignored::get_backup_directory(repository.user_repo(), &work.reference);
        ignored::restore_backups(&copy_directory, &repository.directory)?;
        self.tree = Some(work.tree.clone());
        // A file records the time, because the file system's clock lags the system clock.
        Ok(fs_err::write(repository.get_state_path(SlotFile::StartMarker), "\n")?)
    }

    /// Copies the user's documents into `work_tree`, which has `tree` checked out.
    pub async fn assign_read_only(&mut self, work_tree: &mut WorkTree, tree: &Oid) -> Result<()> {
        work_tree.mark_used()?;
        self.copy_documents(&work_tree.repository, tree).await
    }

    /// Returns whether `path` in `slot_directory` is a copy of one of the user's uncommitted
    /// documents, and so is not part of the work.
    pub fn is_user_document(&self, slot_directory: &Path, path: &Path) -> bool {
        self.documents.get(path).is_some_and(|copied_digest| {
            documents::is_agent_configuration(path)
                || hash_file(&slot_directory.join(path)).as_ref() == Some(copied_digest)
        })
    }

    /// Returns the user's untracked instruction files that the agent has edited. They never land.
    pub fn list_edited_instructions(&self, slot_directory: &Path) -> Vec<PathBuf> {
        let is_edited = |&(path, copied_digest): &(&PathBuf, &String)| {
            // Only Markdown counts, because an agent CLI rewrites its own settings files.
            documents::is_agent_configuration(path)
                && documents::is_markdown(path)
                && hash_file(&slot_directory.join(path))
                    .is_some_and(|digest| digest != *copied_digest)
        };
        self.documents.iter().filter(is_edited).map(|(path, _)| path.clone()).collect()
    }

    async fn copy_documents(&mut self, repository: &SlotRepository, tree: &Oid) -> Result<()> {
        self.documents.clear();
        let paths = &repository.inventory.provisioning.documents;
        if paths.is_empty() {
            return Ok(());
        }
        // The checkout's version of a file that differs in `tree` would overwrite a task's work.
        let user_repo = repository.user_repo();
        let changes = user_repo.objects.diff_trees("HEAD", tree).await?;
        let changed_paths: HashSet<_> = changes.iter().map(|change| &change.path).collect();
        for path in paths.iter().filter(|path| !changed_paths.contains(path)) {
            fs::copy_file_within_root(&user_repo.root, &repository.directory, path)?;
            if let Some(digest) = hash_file(&repository.directory.join(path)) {
                self.documents.insert(path.clone(), digest);
            }
        }
        Ok(())
    }
}

/// Returns when the current agent received the slot, possibly in a previous run.
pub fn read_start_time(repository: &SlotRepository) -> Option<SystemTime> {
    repository.get_state_path(SlotFile::StartMarker).metadata().ok()?.modified().ok()
}

fn hash_file(path: &Path) -> Option<String> {
    Some(format!("{:x}", Sha1::digest(std::fs::read(path).ok()?)))
}
