//! Allocates slots to agents and checks, and reuses them.

mod recovery;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{Oid, Repo, format_tree_revision};
use tickoff_sys::process::SpawnContext;
use tokio::sync::{Mutex, Notify, SemaphorePermit};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::recovery::UncommittableWork;
use super::claim::SlotClaim;
use super::inventory::{SlotFile, SlotInventory, remove_paths};
use super::legacy;
use super::location::{self, LocationRecord, SlotKind};
use super::ports::PortRange;
use super::provisioning::Provisioning;
use super::slot::Slot;
use super::task_context::TaskContext;

/// The size of a git index with about 2,000 files.
const LARGE_INDEX_BYTES: u64 = 200_000;
/// A new slot costs about twice its checkout, which slows the running tasks and is removed later.
const CHECKOUT_DELAY_FACTOR: u32 = 2;
/// See [`SlotPool::wait_for_idle_period`].
const IDLE_PERIOD: Duration = Duration::from_secs(2);

pub struct SlotPool {
    inventory: Rc<SlotInventory>,
    idle_slots: RefCell<Vec<Slot>>,
    /// Each agent slot of this runner, idle or in use, holds a clone until it is dropped.
    agent_slot_counter: Rc<()>,
    agent_slot_released: Notify,
    /// The number of times that an agent slot has been released.
    release_count: Cell<usize>,
    /// The time before which a task waits for a released slot instead of creating one.
    next_checkout_time: Cell<Instant>,
    is_large_repository: bool,
    /// The tracked files that checks modify, and that have been reported to the user.
    reported_files: RefCell<HashSet<PathBuf>>,
    /// Held while [`Self::warm_up`] prepares a slot.
    warm_up_lock: Mutex<()>,
    /// Held by the one task that waits for that slot. Other tasks create their own.
    warm_up_waiter_lock: Mutex<()>,
}

impl SlotPool {
    pub fn new(repo: Rc<Repo>, provisioning: Provisioning) -> Self {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        let index_metadata = repo.git_dir.join("index").metadata();
        let is_large_repository =
            index_metadata.is_ok_and(|metadata| metadata.len() > LARGE_INDEX_BYTES);
        // git runs one large checkout on all cores.
        let max_checkout_count = if is_large_repository { 1 } else { core_count };
        Self {
            inventory: Rc::new(SlotInventory::new(repo, provisioning, max_checkout_count)),
            idle_slots: RefCell::default(),
            agent_slot_counter: Rc::new(()),
            agent_slot_released: Notify::new(),
            release_count: Cell::new(0),
            next_checkout_time: Cell::new(Instant::now()),
            is_large_repository,
            reported_files: RefCell::default(),
            warm_up_lock: Mutex::default(),
            warm_up_waiter_lock: Mutex::default(),
        }
    }

    pub fn repo(&self) -> &Repo {
        &self.inventory.repo
    }

    pub fn provisioning(&self) -> &Provisioning {
        &self.inventory.provisioning
    }

    /// Returns an idle agent slot, or a new one. In a large repository, a new slot is provisioned
    /// at `commit`, unless another task releases its slot before a checkout permit is available.
    pub async fn claim_agent_slot(&self, commit: &Oid, context: &TaskContext<'_>) -> Result<Slot> {
        let has_idle_slot =
            || self.idle_slots.borrow().iter().any(|slot| slot.kind() == SlotKind::Agent);
        if !has_idle_slot()
            && let Ok(_waiter_guard) = self.warm_up_waiter_lock.try_lock()
        {
            drop(self.warm_up_lock.lock().await);
        }
        while self.is_large_repository && !has_idle_slot() {
            tokio::select! {
                biased;
                () = self.agent_slot_released.notified() => {}
                permit = self.acquire_checkout_permit() => {
                    return self.create_agent_slot(commit, permit?, context).await;
                }
            }
        }
        self.claim_slot(SlotKind::Agent, None).await
    }

    /// Returns the agent slot `number`, unless it is in use, or is now a check slot.
    pub async fn try_claim_agent_slot(&self, number: usize) -> Result<Option<Slot>> {
        let is_match = |slot: &Slot| slot.number() == number && slot.kind() == SlotKind::Agent;
        let index = self.idle_slots.borrow().iter().position(is_match);
        let mut slot = if let Some(index) = index {
            self.idle_slots.borrow_mut().remove(index)
        } else {
            fs::create_private_dir(&self.inventory.state_directory)?;
            let Some(claim) = self.try_acquire_claim(SlotKind::Agent, number).await? else {
                return Ok(None);
            };
            self.open_claimed_slot(SlotKind::Agent, claim, Some(self.agent_slot_counter.clone()))?
        };
        slot.set_ports(Some(Rc::new(PortRange::reserve()?)));
        Ok(Some(slot))
    }

    async fn acquire_checkout_permit(&self) -> Result<SemaphorePermit<'_>> {
        let permit = self.inventory.checkout_permits.acquire().await?;
        tokio::time::sleep_until(self.next_checkout_time.get()).await;
        Ok(permit)
    }

    /// If a task ends during the checkout, tasks are shorter than checkouts, and the existing slots
    /// may finish the plan sooner than another one would. The next checkout then waits for a
    /// multiple of this one's duration, which bounds the delay until all slots exist.
    async fn create_agent_slot(
        &self,
        commit: &Oid,
        permit: SemaphorePermit<'_>,
        context: &TaskContext<'_>,
    ) -> Result<Slot> {
        let (start_time, release_count) = (Instant::now(), self.release_count.get());
        let mut slot = self.claim_slot(SlotKind::Agent, None).await?;
        slot.provision(commit, permit, context).await?;
        if self.release_count.get() > release_count {
            self.next_checkout_time
                .set(Instant::now() + CHECKOUT_DELAY_FACTOR * start_time.elapsed());
        }
        Ok(slot)
    }

    /// In a large repository, waits until no agent slot has been created or released for
    /// [`IDLE_PERIOD`], so that the checkout of an optional job delays no task.
    pub async fn wait_for_idle_period(&self) {
        let get_activity = || {
            let is_checking_out = self.inventory.checkout_permits.available_permits() == 0;
            (!is_checking_out).then(|| (self.count_agent_slots(), self.release_count.get()))
        };
        let mut is_idle = !self.is_large_repository;
        while !is_idle {
            let activity = get_activity();
            tokio::time::sleep(IDLE_PERIOD).await;
            is_idle = activity.is_some() && activity == get_activity();
        }
    }

    /// Makes `slot` available for reuse. If it has a work record, it is only unlocked.
    pub fn release_slot(&self, mut slot: Slot) {
        // Another program may bind one of the ports before the next task.
        slot.set_ports(None);
        let has_work = slot.has_work_record();
        tracing::debug!(slot = slot.number(), has_work, "releasing slot");
        if has_work {
            return;
        }
        if slot.kind() == SlotKind::Agent {
            self.release_count.update(|count| count + 1);
            self.agent_slot_released.notify_one();
        }
        self.idle_slots.borrow_mut().push(slot);
    }

    /// Runs `operation` with a check slot, which uses the `ports` of the task's agent if given.
    pub async fn with_check_slot<T>(
        &self,
        ports: Option<Rc<PortRange>>,
        operation: impl AsyncFnOnce(&mut Slot) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.claim_slot(SlotKind::Check, ports).await?;
        let result = operation(&mut slot).await;
        self.release_slot(slot);
        result
    }

    /// Runs `operation` in a slot that has the files of `commit`. Its changes are discarded.
    pub async fn with_read_only_slot<T>(
        &self,
        commit: &Oid,
        context: &TaskContext<'_>,
        operation: impl AsyncFnOnce(SpawnContext) -> Result<T>,
    ) -> Result<T> {
        let mut slot = self.claim_agent_slot(commit, context).await?;
        slot.reset_without_setup(commit, &format_tree_revision(commit), context).await?;
        slot.assign_read_only(commit).await?;
        let result = operation(slot.get_spawn_context()).await;
        self.release_slot(slot);
        result
    }

    /// Returns a slot with the files of `commit`, for a read-only use that lasts until it is dropped.
    /// It is additional to the slots of tasks, so that no task has to repeat a setup or a build.
    pub async fn reserve_extra_slot(
        &self,
        commit: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<Slot> {
        let mut slot = self.open_slot_with_counter(SlotKind::Agent, None).await?;
        slot.reset_without_setup(commit, &format_tree_revision(commit), context).await?;
        slot.assign_read_only(commit).await?;
        Ok(slot)
    }

    /// Returns whether creating a slot takes long enough for [`Self::warm_up`] to save time.
    pub fn is_slot_creation_slow(&self) -> bool {
        self.inventory.provisioning.setup.command.is_some() || self.is_large_repository
    }

    /// Prepares agent slots at `commit`, one at a time, until this runner holds `slot_count`.
    pub async fn warm_up(
        &self,
        slot_count: usize,
        commit: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        while self.count_agent_slots() < slot_count && !context.cancel_token.is_cancelled() {
            let _warm_up_guard = self.warm_up_lock.lock().await;
            let mut slot = self.open_free_slot(SlotKind::Agent).await?;
            tracing::debug!(slot = slot.number(), slot_count, "warming up slot");
            slot.set_ports(Some(Rc::new(PortRange::reserve()?)));
            let result = slot.reset(commit, &format_tree_revision(commit), context).await;
            self.release_slot(slot);
            result?;
        }
        Ok(())
    }

    /// Returns those of the `modified` files that were not passed to a previous call.
    pub fn filter_unreported_files(&self, mut modified: Vec<PathBuf>) -> Vec<PathBuf> {
        modified.retain(|path| self.reported_files.borrow_mut().insert(path.clone()));
        modified
    }

    /// Returns the directory of each slot, and whether it may contain work that no ref holds.
    pub fn list_slots(&self) -> Vec<(PathBuf, bool)> {
        let inventory = &self.inventory;
        inventory
            .list_numbers()
            .map(|number| (inventory.find_directory(number), inventory.has_work_record(number)))
            .filter(|(directory, _)| directory.exists())
            .collect()
    }

    /// Saves the work in each slot whose runner has exited, and returns the work that cannot be
    /// saved. Also removes the slots of version 0.1.0.
    pub async fn recover_all_work(&self) -> Result<Vec<UncommittableWork>> {
        let uncommittable = recovery::recover_all_work(&self.inventory).await?;
        let repo = self.repo();
        if repo.root.join(location::LEGACY_SLOT_PARENT).exists() {
            let is_legacy = |&number: &usize| location::get_legacy_directory(repo, number).exists();
            self.remove_slots(self.inventory.list_numbers().filter(is_legacy)).await?;
        }
        Ok(uncommittable)
    }

    /// Saves the work for the ref `reference` if a slot has it. The caller must have claimed the
    /// task, which guarantees that any other runner will release that slot.
    pub async fn recover_work(&self, reference: &str) -> Result<Option<UncommittableWork>> {
        recovery::recover_work(&self.inventory, reference).await
    }

    /// Discards the uncommittable work in the slot at `directory`.
    pub async fn discard_work(&self, directory: &Path) -> Result<()> {
        recovery::discard_work(&self.inventory, directory).await
    }

    /// Removes every slot that is not in use and has no work.
    pub async fn remove_unused_slots(&self) -> Result<()> {
        self.idle_slots.borrow_mut().clear();
        self.remove_slots(self.inventory.list_numbers()).await
    }

    fn count_agent_slots(&self) -> usize {
        Rc::strong_count(&self.agent_slot_counter) - 1
    }

    /// Removes the slots with `numbers`, except those that are locked or have work.
    async fn remove_slots(&self, numbers: impl Iterator<Item = usize>) -> Result<()> {
        let has_many_files = self.is_slot_creation_slow();
        let mut removals = JoinSet::new();
        for number in numbers {
            let Some(claim) = SlotClaim::try_acquire(&self.inventory, number).await? else {
                continue;
            };
            if self.inventory.has_work_record(number) {
                continue;
            }
            tracing::debug!(slot = number, "removing slot");
            let paths = self.inventory.list_slot_paths(number, claim.location.as_ref());
            removals.spawn_blocking(move || {
                if has_many_files && let Some(location) = &claim.location {
                    fs::remove_files(location.directory());
                }
                let result = remove_paths(&paths);
                drop(claim.lock);
                result
            });
        }
        removals.join_all().await.into_iter().collect::<Result<()>>()?;
        legacy::remove_directory_if_empty(self.repo())
    }

    /// Returns the most recently used idle slot of `kind`, or opens one. Reserves a new port range
    /// if `ports` is `None`.
    async fn claim_slot(&self, kind: SlotKind, ports: Option<Rc<PortRange>>) -> Result<Slot> {
        let index = self.idle_slots.borrow().iter().rposition(|slot| slot.kind() == kind);
        let mut slot = match index {
            Some(index) => self.idle_slots.borrow_mut().remove(index),
            None => self.open_free_slot(kind).await?,
        };
        let ports = match ports {
            Some(ports) => ports,
            None => Rc::new(PortRange::reserve()?),
        };
        slot.set_ports(Some(ports));
        tracing::debug!(slot = slot.number(), ?kind, was_idle = index.is_some(), "claimed slot");
        Ok(slot)
    }

    /// Opens the free slot of `kind` with the lowest number, and creates its directory if
    /// necessary.
    async fn open_free_slot(&self, kind: SlotKind) -> Result<Slot> {
        // Cloned before the first wait, so that `warm_up` counts a slot that is being opened.
        let counter = (kind == SlotKind::Agent).then(|| Rc::clone(&self.agent_slot_counter));
        self.open_slot_with_counter(kind, counter).await
    }

    async fn open_slot_with_counter(
        &self,
        kind: SlotKind,
        counter: Option<Rc<()>>,
    ) -> Result<Slot> {
        fs::create_private_dir(&self.inventory.state_directory)?;
        self.open_claimed_slot(kind, self.acquire_free_claim(kind).await?, counter)
    }

    fn open_claimed_slot(
        &self,
        kind: SlotKind,
        SlotClaim { number, location, lock }: SlotClaim,
        counter: Option<Rc<()>>,
    ) -> Result<Slot> {
        let inventory = &self.inventory;
        let parent = &inventory.provisioning.slot_parent;
        let is_usable = |directory: &Path| directory.parent() == Some(parent) && directory.exists();
        let location = match location {
            Some(location) if is_usable(location.directory()) => location,
            stale_location => {
                remove_paths(&inventory.list_slot_paths(number, stale_location.as_ref()))?;
                legacy::remove_directory_if_empty(&inventory.repo)?;
                let directory = location::create_directory(parent, &inventory.repo.root, number)?;
                tracing::debug!(slot = number, ?directory, "created slot directory");
                let git_dir = inventory.get_state_path(number, SlotFile::GitDirectory);
                LocationRecord::new(kind, &directory, &git_dir)
            }
        };
        inventory.write_location(number, &location)?;
        Ok(Slot::new(inventory.clone(), number, &location, lock, counter))
    }

    /// Locks the lowest slot number that has no work, and is either unused or of `kind`.
    async fn acquire_free_claim(&self, kind: SlotKind) -> Result<SlotClaim> {
        let mut number = 1;
        loop {
            if let Some(claim) = self.try_acquire_claim(kind, number).await? {
                return Ok(claim);
            }
            number += 1;
        }
    }

    async fn try_acquire_claim(&self, kind: SlotKind, number: usize) -> Result<Option<SlotClaim>> {
        let claim = SlotClaim::try_acquire(&self.inventory, number).await?;
        Ok(claim.filter(|claim| {
            !self.inventory.has_work_record(number)
                && claim.location.as_ref().is_none_or(|location| location.kind == kind)
        }))
    }
}

#[cfg(test)]
mod tests {
    use tickoff_sys::git::Git;

    use super::*;

    #[tokio::test]
    async fn an_agent_slot_that_is_dropped_without_a_release_is_not_counted() {
        let directory = tempfile::tempdir().unwrap();
        let slot_parent = directory.path().canonicalize().unwrap();
        let root = slot_parent.join("project");
        fs::create_private_dir(&root).unwrap();
        let git = Git::new(&root);
        git.command(["init", "--quiet"]).run().await.unwrap();
        git.command(["config", "user.name", "Test"]).run().await.unwrap();
        git.command(["config", "user.email", "test@example.invalid"]).run().await.unwrap();
        let options = ["commit", "--allow-empty", "--no-verify", "--no-gpg-sign", "-m", "Start"];
        git.command(options).run().await.unwrap();
        let repo = Repo::open_clone(&root).await.unwrap();
        let provisioning =
            Provisioning::resolve(&repo, &[], Some(slot_parent.as_path())).await.unwrap();
        let pool = SlotPool::new(Rc::new(repo), provisioning);

        let released_slot = pool.open_free_slot(SlotKind::Agent).await.unwrap();
        let dropped_slot = pool.open_free_slot(SlotKind::Agent).await.unwrap();
        assert_eq!(pool.count_agent_slots(), 2);
        pool.release_slot(released_slot);
        drop(dropped_slot);
        assert_eq!(pool.count_agent_slots(), 1);
    }
}
