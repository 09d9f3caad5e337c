//! Saves the work that a killed run left in its slots.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tickoff_sys::git::Repo;

use crate::slots::claim::SlotClaim;
use crate::slots::inventory::{SlotInventory, remove_paths};
use crate::slots::saved_work::{InvalidProgress, SavedWork};
use crate::slots::slot::{Slot, SnapshotOutcome, TreeSnapshot};
use crate::slots::work_record::WorkRecord;

const CLAIM_RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// Work that cannot be committed, and so stays in the slot at `directory`.
pub struct UncommittableWork {
    pub directory: PathBuf,
    pub reason: String,
}

/// Saves the work in each slot whose runner has exited, and returns the work that cannot be saved.
pub async fn recover_all_work(inventory: &Rc<SlotInventory>) -> Result<Vec<UncommittableWork>> {
    let mut uncommittable = Vec::new();
    for number in inventory.list_slots_with_work() {
        if let Some(claim) = SlotClaim::try_acquire(inventory, number).await? {
            uncommittable.extend(save_slot_work(inventory, claim).await?);
        }
    }
    Ok(uncommittable)
}

/// Saves the work for the ref `reference` if a slot has it, after waiting for that slot's lock.
pub async fn recover_work(
    inventory: &Rc<SlotInventory>,
    reference: &str,
) -> Result<Option<UncommittableWork>> {
    let is_match = |record: WorkRecord| record.work.reference == reference;
    for number in inventory.list_slots_with_work() {
        while inventory.read_work_record(number)?.is_some_and(is_match) {
            match SlotClaim::try_acquire(inventory, number).await? {
                Some(claim) => return save_slot_work(inventory, claim).await,
                None => tokio::time::sleep(CLAIM_RETRY_INTERVAL).await,
            }
        }
    }
    Ok(None)
}

/// Removes the work record of the slot at `directory`, so that the slot can be reset or removed.
pub async fn discard_work(inventory: &SlotInventory, directory: &Path) -> Result<()> {
    for number in inventory.list_slots_with_work() {
        if inventory.find_directory(number) == directory {
            let claim = SlotClaim::try_acquire(inventory, number).await?;
            let _claim = claim.context("the slot is in use by another runner")?;
            tracing::debug!(slot = number, "discarding the slot's work");
            inventory.remove_work_record(number)?;
        }
    }
    Ok(())
}

async fn save_slot_work(
    inventory: &Rc<SlotInventory>,
    claim: SlotClaim,
) -> Result<Option<UncommittableWork>> {
    let SlotClaim { number, location, lock } = claim;
    let Some(location) = location else {
        tracing::debug!(slot = number, "removing the work record of a slot without a directory");
        inventory.remove_work_record(number)?;
        return Ok(None);
    };
    inventory.write_location(number, &location)?;
    let mut slot = Slot::new(inventory.clone(), number, &location, lock, None);
    let Some(WorkRecord { mut work, plan, .. }) = slot.load_work_record()? else {
        return Ok(None);
    };
    tracing::debug!(slot = number, reference = work.reference, "recovering work");
    // A save would overwrite the ref whose progress cannot be parsed.
    if let Err(error) = SavedWork::find(&inventory.repo, &work.reference).await {
        let reason = error.downcast::<InvalidProgress>()?.to_string();
        return Ok(Some(UncommittableWork { directory: slot.directory().to_owned(), reason }));
    }
    let outcome = match slot.capture_snapshot(&work, plan.as_deref()).await {
        // `git gc --prune=now` has deleted objects that the slot borrows, so the task restarts.
        Err(error) if slot.has_missing_objects().await? => {
            tracing::debug!(slot = number, %error, "removing a slot with missing objects");
            remove_paths(&inventory.list_slot_paths(number, Some(&location)))?;
            return Ok(None);
        }
        result => result?,
    };
    let repo = &inventory.repo;
    match outcome {
        SnapshotOutcome::Uncommittable { reason, .. } => {
            return Ok(Some(UncommittableWork { directory: slot.directory().to_owned(), reason }));
        }
        SnapshotOutcome::Captured(snapshot) => {
            if snapshot.has_work() && !is_already_saved(repo, &work, &snapshot).await? {
                snapshot.apply_to(&mut work);
                save_recovered_work(repo, &mut work).await?;
            }
        }
        SnapshotOutcome::Deleted(saved_commits) => {
            if !saved_commits.is_empty() {
                work.progress.saved_commits.extend(saved_commits);
                save_recovered_work(repo, &mut work).await?;
            }
        }
    }
    work.unpin_base(repo).await?;
    slot.remove_work_record()?;
    Ok(None)
}

/// Returns whether the runner saved `snapshot` and was killed before it removed the work record.
async fn is_already_saved(
    repo: &Repo,
    recorded_work: &SavedWork,
    snapshot: &TreeSnapshot,
) -> Result<bool> {
    let saved = SavedWork::find(repo, &recorded_work.reference).await?;
    Ok(saved
        .is_some_and(|saved| saved.tree == snapshot.tree && saved.commit != recorded_work.commit))
}

async fn save_recovered_work(repo: &Repo, work: &mut SavedWork) -> Result<()> {
    repo.remove_stale_ref_lock(&work.reference)?;
    work.save(repo).await
}
