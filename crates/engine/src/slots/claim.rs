//! Locks a slot number, so that only one runner uses the slot at a time.

use anyhow::Result;
use tickoff_sys::fs::FileLock;
use tickoff_sys::process::wait_for_process_lock;

use super::inventory::{SlotFile, SlotInventory};
use super::legacy;
use super::location::LocationRecord;

/// An exclusive lock on a slot number. No process of a previous run is left in the slot.
pub struct SlotClaim {
    pub number: usize,
    /// `None` if the slot has no directory.
    pub location: Option<LocationRecord>,
    pub lock: FileLock,
}

impl SlotClaim {
    /// Locks slot `number` and waits for its orphaned processes to exit. Returns `None` if a runner
    /// holds the lock.
    pub async fn try_acquire(inventory: &SlotInventory, number: usize) -> Result<Option<Self>> {
        let lock_file = inventory.get_state_path(number, SlotFile::RunnerLock);
        let Some(lock) = FileLock::try_acquire(&lock_file)? else { return Ok(None) };
        wait_for_process_lock(&inventory.get_state_path(number, SlotFile::ProcessLock)).await?;
        let location = match inventory.read_location(number)? {
            Some(location) => Some(location),
            None => legacy::convert_slot(inventory, number).await?,
        };
        Ok(Some(Self { number, location, lock }))
    }
}
