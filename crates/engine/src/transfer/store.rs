//! Tracks the coordinator's refs on the remote. Each ref has a record on disk from before it is
//! pushed until after it is deleted, so that a later run can recover the work of a killed run and
//! delete its refs.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo, format_tree_revision};

use super::batcher::TransferDirection;
use super::remote::{RemoteClient, generate_ref_name};
use crate::slots::SavedWork;
use crate::state_paths;

/// The extension of a record whose ref may hold work that this repository does not have yet.
const ACTIVE_EXTENSION: &str = "json";
/// The extension of a record whose ref only has to be deleted.
const OBSOLETE_EXTENSION: &str = "spent";

/// The record of one ref on the remote.
#[derive(Clone, Deserialize, Serialize)]
pub struct TransferRef {
    format: u32,
    remote: String,
    pub reference: String,
    /// The last commit of the ref that this repository has.
    pub commit: Oid,
    /// Identifies the clone of the worker that the ref was sent to.
    #[serde(rename = "holder")]
    pub worker_clone_id: Option<String>,
    /// The work that the worker adds to. `None` for a check or a read-only agent.
    pub work: Option<SavedWork>,
    /// The tree at the end of the attempt, once known. `work` then includes the agent's response.
    #[serde(rename = "last_tree")]
    pub final_tree: Option<Oid>,
}

/// The transfer refs of one plan.
pub struct TransferRefStore {
    pub repo: Rc<Repo>,
    directory: PathBuf,
    pub remote: RemoteClient,
    /// These refs are deleted with the next push. Until then, their objects keep that push small.
    obsolete_refs: RefCell<Vec<String>>,
}

impl TransferRefStore {
    pub fn new(repo: Rc<Repo>, scope: &str, remote: RemoteClient) -> Self {
        let directory = state_paths::get_transfers_directory(&repo.state_directory).join(scope);
        Self { repo, directory, remote, obsolete_refs: RefCell::default() }
    }

    /// Returns the scope and the store of each plan that has transfer refs.
    pub fn list_all(repo: &Rc<Repo>) -> Vec<(String, Self)> {
        let entries = state_paths::get_transfers_directory(&repo.state_directory)
            .read_dir()
            .into_iter()
            .flatten();
        let open_store = |scope: String| {
            let remote = RemoteClient::new(repo, "origin", Duration::ZERO);
            let store = Self::new(repo.clone(), &scope, remote);
            (scope, store)
        };
        entries
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .map(open_store)
            .filter(|(_, store)| store.count_refs() > 0)
            .collect()
    }

    pub fn count_refs(&self) -> usize {
        self.read_records(ACTIVE_EXTENSION).len() + self.read_records(OBSOLETE_EXTENSION).len()
    }

    pub fn write_record(&self, transfer: &TransferRef) -> Result<()> {
        fs::write_record(&self.get_record_path(transfer), transfer)
    }

    /// Pushes `commit` to a new ref, and deletes the obsolete refs in the same push.
    pub async fn push_commit(
        &self,
        commit: Oid,
        worker_clone_id: Option<String>,
        work: Option<SavedWork>,
    ) -> Result<TransferRef> {
        let transfer = TransferRef {
            format: fs::FORMAT_VERSION,
            remote: self.remote.name().into(),
            reference: generate_ref_name(),
            commit,
            worker_clone_id,
            work,
            final_tree: None,
        };
        fs::create_private_dir(&self.directory)?;
        self.write_record(&transfer)?;
        let obsolete_refs = self.obsolete_refs.take();
        let mut updates: Vec<_> = obsolete_refs.iter().map(|reference| (reference, None)).collect();
        updates.push((&transfer.reference, Some(&transfer.commit)));
        if let Err(error) = self.remote.update_refs(&updates).await {
            self.mark_obsolete(&transfer)?;
            return Err(error);
        }
        tracing::debug!(reference = transfer.reference, commit = transfer.commit, "pushed");
        for reference in &obsolete_refs {
            fs::remove_path(&self.get_path(reference, OBSOLETE_EXTENSION))?;
        }
        Ok(transfer)
    }

    /// Schedules the ref of `transfer` for deletion. This repository must have all of its work.
    pub fn mark_obsolete(&self, transfer: &TransferRef) -> Result<()> {
        if transfer.work.is_some() {
            let obsolete_path = self.get_path(&transfer.reference, OBSOLETE_EXTENSION);
            fs_err::rename(self.get_record_path(transfer), obsolete_path)?;
        }
        if transfer.remote == self.remote.name() {
            self.obsolete_refs.borrow_mut().push(transfer.reference.clone());
        }
        Ok(())
    }

    /// Returns the active transfer of the work that is saved under the local ref `task_ref`.
    pub fn find_active_transfer(&self, task_ref: &str) -> Result<Option<TransferRef>> {
        fs::read_record(&self.get_path(task_ref, ACTIVE_EXTENSION))
    }

    /// Fetches what the worker has pushed to `transfer`, and saves it under the task's local ref.
    /// Returns the work if its tree differs from the one that was saved there.
    pub async fn recover_work(&self, transfer: &mut TransferRef) -> Result<Option<SavedWork>> {
        let new_commit = self.fetch_new_commit(transfer).await.with_context(|| {
            let path = self.get_record_path(transfer);
            format!("cannot fetch a worker's work; delete {} to discard it", path.display())
        })?;
        let (Some(commit), Some(mut work)) = (new_commit, transfer.work.clone()) else {
            return Ok(None);
        };
        work.tree = self.repo.objects.resolve_revision(&format_tree_revision(&commit)).await?;
        // The recorded response describes the final tree, and not an earlier checkpoint.
        let is_final_tree = transfer.final_tree.take_if(|tree| *tree == work.tree).is_some();
        work.progress.is_finished &= is_final_tree;
        // A checkpoint may have been taken during a merge.
        work.progress.has_conflicted = true;
        // An earlier run may have been killed after it saved the work, with the record unchanged.
        let saved_work = SavedWork::find(&self.repo, &work.reference).await?;
        let is_new = saved_work.as_ref().is_none_or(|saved_work| saved_work.tree != work.tree);
        tracing::debug!(reference = transfer.reference, is_final_tree, is_new, "recovered work");
        if is_new {
            work.commit = saved_work.and_then(|saved_work| saved_work.commit);
            work.save(&self.repo).await?;
        }
        transfer.commit = commit;
        self.write_record(transfer)?;
        Ok(is_new.then_some(work))
    }

    /// Recovers the work of every active ref, and deletes all refs from the remote. No other runner
    /// may be running the plan.
    pub async fn recover_and_delete_all(&self) -> Result<()> {
        for mut transfer in self.read_records(ACTIVE_EXTENSION) {
            self.recover_work(&mut transfer).await?;
            self.mark_obsolete(&transfer)?;
        }
        self.delete_obsolete_refs(true).await
    }

    /// Deletes this runner's obsolete refs and, if `is_only_runner`, those of killed runners.
    pub async fn delete_obsolete_refs(&self, is_only_runner: bool) -> Result<()> {
        let own_refs = self.obsolete_refs.take();
        let mut transfers = self.read_records(OBSOLETE_EXTENSION);
        transfers.retain(|transfer| is_only_runner || own_refs.contains(&transfer.reference));
        transfers.sort_by(|left, right| left.remote.cmp(&right.remote));
        for group in transfers.chunk_by(|left, right| left.remote == right.remote) {
            let deletions: Vec<_> =
                group.iter().map(|transfer| (&transfer.reference, None)).collect();
            self.get_client(&group[0]).update_refs(&deletions).await?;
            for transfer in group {
                fs::remove_path(&self.get_path(&transfer.reference, OBSOLETE_EXTENSION))?;
            }
        }
        Ok(())
    }

    /// Fetches and returns the commit of `transfer`'s ref, or `None` if the ref is unchanged or deleted.
    async fn fetch_new_commit(&self, transfer: &TransferRef) -> Result<Option<Oid>> {
        let client = self.get_client(transfer);
        let commit = client.read_ref(&transfer.reference).await?;
        let Some(commit) = commit.filter(|commit| *commit != transfer.commit) else {
            return Ok(None);
        };
        // The fetch names the commit, because the worker may update the ref in the meantime.
        let direction = TransferDirection::ToCoordinator;
        client.fetch_objects(&commit, Some(&transfer.commit), direction).await?;
        Ok(Some(commit))
    }

    /// Returns a client for the remote of `transfer`. An earlier run may have used another `--remote`.
    fn get_client(&self, transfer: &TransferRef) -> RemoteClient {
        match transfer.remote == self.remote.name() {
            true => self.remote.clone(),
            false => RemoteClient::new(&self.repo, &transfer.remote, Duration::ZERO),
        }
    }

    fn read_records(&self, extension: &'static str) -> Vec<TransferRef> {
        let read_record = |path: PathBuf| {
            fs::read_record(&path)
                .inspect_err(|error| tracing::debug!(?path, %error, "skipped a transfer record"))
                .ok()?
        };
        fs::list_files_with_extension(&self.directory, extension).filter_map(read_record).collect()
    }

    /// Returns the record's path. A ref that receives no work is recorded as obsolete from the start.
    fn get_record_path(&self, transfer: &TransferRef) -> PathBuf {
        match &transfer.work {
            Some(work) => self.get_path(&work.reference, ACTIVE_EXTENSION),
            None => self.get_path(&transfer.reference, OBSOLETE_EXTENSION),
        }
    }

    fn get_path(&self, reference: &str, extension: &str) -> PathBuf {
        let last_component = reference.rsplit('/').next().unwrap_or_default();
        self.directory.join(format!("{last_component}.{extension}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transfer_record_keeps_its_stored_format() {
        let transfer = TransferRef {
            format: 1,
            remote: "origin".into(),
            reference: "refs/tickoff/fleet/a".into(),
            commit: "c".into(),
            worker_clone_id: Some("w".into()),
            work: None,
            final_tree: Some("t".into()),
        };
        assert_eq!(
            serde_json::to_string(&transfer).unwrap(),
            r#"{"format":1,"remote":"origin","reference":"refs/tickoff/fleet/a","commit":"c","holder":"w","work":null,"last_tree":"t"}"#
        );
    }
}
