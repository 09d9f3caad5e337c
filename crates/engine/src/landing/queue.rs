//! Orders the commits that are waiting to land. Each commit is created on top of its predecessor,
//! so that their checks can run concurrently. It lands after its predecessor, or in the same ref
//! update.

use std::cell::RefCell;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{Mutex, MutexGuard, watch};

use super::candidate::{Candidate, RefUpdateResult};
use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::QueuedCommit;
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::Oid;
use tickoff_sys::process::CancelToken;

/// How long a ref update waits for further commits to join its batch.
const BATCH_WINDOW: Duration = Duration::from_millis(250);

pub struct SpeculativeQueue {
    /// Locked while this runner has a [`QueuePosition`], so that no other runner updates the branch.
    lock_path: PathBuf,
    file_lock: RefCell<Weak<FileLock>>,
    /// Locked while a commit is being created, because the next commit needs it as its parent.
    commit_mutex: Mutex<()>,
    /// The submission times of the changes that wait for `commit_mutex`.
    waiters: RefCell<Vec<Weak<Instant>>>,
    entries: RefCell<Vec<QueueEntry>>,
    /// Notified when an entry changes its state or leaves the queue.
    change_notifier: watch::Sender<()>,
    enqueue_notifier: watch::Sender<()>,
}

#[derive(Clone)]
struct QueueEntry {
    queued: Rc<QueuedCommit>,
    /// The channel is closed with the value `false` if the commit will never land.
    has_landed: watch::Receiver<bool>,
    state: Rc<RefCell<EntryState>>,
}

#[derive(Default)]
enum EntryState {
    #[default]
    Unchecked,
    /// The commit has passed its checks, so the ref update for its predecessor may include it.
    Ready(ReadyCommit),
    /// A ref update that includes the commit is in progress, or has failed with an error.
    InBatch,
    LandedInBatch,
}

/// A commit that may land.
#[derive(Clone)]
pub struct ReadyCommit {
    pub candidate: Candidate,
    /// The later commit that has passed the checks instead. The branch must not stop before it.
    pub checked_commit: Option<Oid>,
}

type BatchedEntry = (Rc<RefCell<EntryState>>, ReadyCommit);

/// The state of the entries from a commit to its [`ReadyCommit::checked_commit`].
#[derive(PartialEq)]
enum CheckBatchState {
    Ready,
    Pending,
    /// One of them has left the queue.
    Broken,
}

/// The next step for a commit that has passed its checks.
#[derive(Debug, PartialEq)]
pub enum QueueDecision {
    /// All predecessors have landed, so the caller updates the branch.
    UpdateBranch,
    /// The commit has landed in the batch of a predecessor.
    LandedInBatch,
    /// The batch has failed with an error, so the caller must test whether the commit has landed.
    BatchFailed,
    /// The predecessor will not land, so the commit must be created again.
    Invalidated,
    /// The commit that was checked instead will not land, so this one needs another check.
    VerifyAgain,
    Interrupted,
}

/// A position in the queue. Dropping it before [`QueuePosition::mark_landed`] invalidates all commits
/// that were created on top of its commit.
pub struct QueuePosition<'a> {
    queue: &'a SpeculativeQueue,
    commit_guard: Option<MutexGuard<'a, ()>>,
    predecessor: Option<QueueEntry>,
    /// The tasks that will have landed before this position's commit.
    pub preceding_tasks: Vec<TaskKey>,
    has_landed: watch::Sender<bool>,
    state: Rc<RefCell<EntryState>>,
    _file_lock: Rc<FileLock>,
}

impl SpeculativeQueue {
    pub fn new(lock_path: PathBuf) -> Self {
        Self {
            lock_path,
            file_lock: RefCell::default(),
            commit_mutex: Mutex::default(),
            waiters: RefCell::default(),
            entries: RefCell::default(),
            change_notifier: watch::Sender::default(),
            enqueue_notifier: watch::Sender::default(),
        }
    }

    /// Returns the commits that have not landed and still can, oldest first.
    pub fn list_commits(&self) -> Vec<QueuedCommit> {
        self.list_valid_entries().iter().map(|entry| QueuedCommit::clone(&entry.queued)).collect()
    }

    /// Returns the tasks that land with [`Self::list_commits`].
    pub fn list_tasks(&self) -> Vec<TaskKey> {
        let entries = self.list_valid_entries();
        let updates = entries.iter().flat_map(|entry| &entry.queued.status_updates);
        updates.map(|update| update.task.clone()).collect()
    }

    /// Returns a receiver that is notified when a commit is enqueued.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.enqueue_notifier.subscribe()
    }

    /// Waits a short time for the commits that are being created.
    pub async fn wait_for_pending_commits(&self) {
        _ = tokio::time::timeout(BATCH_WINDOW, self.commit_mutex.lock()).await;
    }

    fn list_valid_entries(&self) -> Vec<QueueEntry> {
        let entries = self.entries.borrow();
        let unlanded = entries.iter().filter(|entry| !*entry.has_landed.borrow());
        unlanded.take_while(|entry| entry.has_landed.has_changed().is_ok()).cloned().collect()
    }

    /// Waits until no other commit is being created, and returns the position after the last entry.
    pub async fn acquire_position(&self, submission_time: Instant) -> Result<QueuePosition<'_>> {
        let commit_guard = self.lock_commit_mutex(submission_time).await;
        let file_lock = self.acquire_file_lock().await?;
        let entries = self.list_valid_entries();
        let predecessor = entries.last().cloned();
        self.entries.replace(entries);
        Ok(QueuePosition {
            queue: self,
            commit_guard: Some(commit_guard),
            predecessor,
            preceding_tasks: self.list_tasks(),
            has_landed: watch::Sender::new(false),
            state: Rc::default(),
            _file_lock: file_lock,
        })
    }

    /// Waiters with an earlier `submission_time` go first, so that a change whose commit has to be
    /// created again is not overtaken.
    async fn lock_commit_mutex(&self, submission_time: Instant) -> MutexGuard<'_, ()> {
        let waiter = Rc::new(submission_time);
        self.waiters.borrow_mut().push(Rc::downgrade(&waiter));
        loop {
            // The mutex is fair, so each iteration passes it on to the other waiters.
            let guard = self.commit_mutex.lock().await;
            let mut waiters = self.waiters.borrow_mut();
            waiters.retain(|other| other.strong_count() > 0);
            if waiters.iter().filter_map(Weak::upgrade).all(|other| other >= waiter) {
                return guard;
            }
        }
    }

    /// Locks `lock_path`, or shares the lock that this runner holds. A waiting runner holds a second
    /// lock, which stops the sharing, so that a busy runner cannot starve it.
    async fn acquire_file_lock(&self) -> Result<Rc<FileLock>> {
        let waiter_lock_path = self.lock_path.with_extension("next");
        if let Some(file_lock) = self.file_lock.borrow().upgrade()
            && !FileLock::is_held(&waiter_lock_path)
        {
            return Ok(file_lock);
        }
        let _waiter_lock = FileLock::acquire(&waiter_lock_path).await?;
        let file_lock = Rc::new(FileLock::acquire(&self.lock_path).await?);
        self.file_lock.replace(Rc::downgrade(&file_lock));
        Ok(file_lock)
    }

    async fn wait_until(&self, condition: impl Fn() -> bool) {
        _ = self.change_notifier.subscribe().wait_for(|()| condition()).await;
    }

    fn set_state(&self, state: &RefCell<EntryState>, new_state: EntryState) -> EntryState {
        self.change_notifier.send_replace(());
        state.replace(new_state)
    }
}

impl QueuePosition<'_> {
    /// Returns the parent for this position's commit, or `None` if that is the branch tip.
    pub fn predecessor(&self) -> Option<&Oid> {
        self.predecessor.as_ref().map(|predecessor| &predecessor.queued.commit)
    }

    /// Appends `commit`, and allows the next commit to be created on top of it.
    pub fn enqueue_commit(&mut self, commit: QueuedCommit) {
        let queued = Rc::new(commit);
        let has_landed = self.has_landed.subscribe();
        let state = self.state.clone();
        self.queue.entries.borrow_mut().push(QueueEntry { queued, has_landed, state });
        self.queue.enqueue_notifier.send_replace(());
        self.commit_guard = None;
    }

    /// Invalidates this position. [`Self::wait_for_predecessor`] can still be called.
    pub fn leave_queue(&mut self) {
        self.commit_guard = None;
        self.has_landed = watch::Sender::new(false);
        self.queue.change_notifier.send_replace(());
    }

    /// Returns true when the predecessor has landed or if there is none, and false when it has failed.
    pub async fn wait_for_predecessor(&self) -> bool {
        let Some(QueueEntry { mut has_landed, .. }) = self.predecessor.clone() else { return true };
        has_landed.wait_for(|&landed| landed).await.is_ok()
    }

    /// Returns only if the predecessor fails.
    pub async fn wait_for_predecessor_failure(&self) {
        if self.wait_for_predecessor().await {
            std::future::pending().await
        }
    }

    /// Makes `ready` available to the batch of a predecessor, and waits for the predecessor.
    pub async fn wait_for_decision(
        &self,
        ready: &ReadyCommit,
        cancel_token: &CancelToken,
    ) -> QueueDecision {
        self.queue.set_state(&self.state, EntryState::Ready(ready.clone()));
        let decision = cancel_token.run_until_cancelled(self.wait_for_turn(ready)).await;
        // Cancellation cannot remove the commit from a ref update that is in progress.
        tokio::select! {
            biased;
            () = self.queue.wait_until(|| matches!(*self.state.borrow(), EntryState::Ready(_))) => {}
            _ = self.wait_for_predecessor() => {}
        }
        match self.queue.set_state(&self.state, EntryState::Unchecked) {
            EntryState::LandedInBatch => QueueDecision::LandedInBatch,
            EntryState::InBatch => QueueDecision::BatchFailed,
            _ => decision
                .filter(|_| !cancel_token.is_cancelled())
                .unwrap_or(QueueDecision::Interrupted),
        }
    }

    async fn wait_for_turn(&self, ready: &ReadyCommit) -> QueueDecision {
        let get_batch_state = || self.get_check_batch_state(ready);
        let is_batch_broken = || get_batch_state() == CheckBatchState::Broken;
        let has_predecessor_landed = tokio::select! {
            biased;
            has_landed = self.wait_for_predecessor() => has_landed,
            () = self.queue.wait_until(is_batch_broken) => return QueueDecision::VerifyAgain,
        };
        if !has_predecessor_landed {
            return QueueDecision::Invalidated;
        }
        self.queue.wait_until(|| get_batch_state() != CheckBatchState::Pending).await;
        match get_batch_state() {
            CheckBatchState::Ready => QueueDecision::UpdateBranch,
            _ => QueueDecision::VerifyAgain,
        }
    }

    fn get_check_batch_state(&self, ready: &ReadyCommit) -> CheckBatchState {
        let Some(checked_commit) = &ready.checked_commit else { return CheckBatchState::Ready };
        let mut batch_state = CheckBatchState::Ready;
        let successors = self.list_successors();
        for entry in successors.iter().take_while(|entry| entry.has_landed.has_changed().is_ok()) {
            if matches!(*entry.state.borrow(), EntryState::Unchecked) {
                batch_state = CheckBatchState::Pending;
            }
            if entry.queued.commit == *checked_commit {
                return batch_state;
            }
        }
        CheckBatchState::Broken
    }

    fn list_successors(&self) -> Vec<QueueEntry> {
        let entries = self.queue.entries.borrow();
        let from_self = entries.iter().skip_while(|entry| !Rc::ptr_eq(&entry.state, &self.state));
        from_self.skip(1).cloned().collect()
    }

    /// Calls `update_branch` for `first` and the consecutive ready commits after it. If that batch
    /// does not land, calls it again for its shortest prefix that ends in a checked commit.
    /// Returns the position if `first` may still land after a check of its own.
    pub async fn land_batch(
        self,
        first: &ReadyCommit,
        update_branch: impl AsyncFn(&Candidate) -> Result<RefUpdateResult>,
    ) -> Result<ControlFlow<RefUpdateResult, Self>> {
        // A ref update costs more than a commit, so waiting tasks get time to create theirs.
        self.queue.wait_for_pending_commits().await;
        let mut batch = self.collect_batch(first);
        let mut commits = std::iter::once(first).chain(batch.iter().map(|(_, ready)| ready));
        let Some(required_count) = commits.position(|ready| ready.checked_commit.is_none()) else {
            return Ok(Continue(self));
        };
        let merge_candidates = |batch: &[BatchedEntry]| {
            let successors = batch.iter().map(|(_, next)| &next.candidate);
            successors.fold(first.candidate.clone(), Candidate::append_candidate)
        };
        let mut result = update_branch(&merge_candidates(&batch)).await?;
        if result != RefUpdateResult::Updated && batch.len() > required_count {
            self.release_entries(batch.split_off(required_count));
            result = update_branch(&merge_candidates(&batch)).await?;
        }
        if result == RefUpdateResult::Updated {
            for (state, _) in batch {
                state.replace(EntryState::LandedInBatch);
            }
            self.mark_landed();
            return Ok(Break(result));
        }
        self.release_entries(batch);
        // The cause of a refusal may be in another commit.
        let is_refused = matches!(result, RefUpdateResult::Refused(_));
        Ok(if is_refused && required_count > 0 { Continue(self) } else { Break(result) })
    }

    /// Marks the consecutive ready entries after `first` as batched, up to the last one that was
    /// itself checked, and returns them.
    fn collect_batch(&self, first: &ReadyCommit) -> Vec<BatchedEntry> {
        let plan_is_tracked = first.candidate.plan_is_tracked;
        let find_ready_commit = |QueueEntry { state, .. }: QueueEntry| {
            let EntryState::Ready(next) = &*state.borrow() else { return None };
            (next.candidate.plan_is_tracked == plan_is_tracked)
                .then(|| (state.clone(), next.clone()))
        };
        let mut batch: Vec<_> =
            self.list_successors().into_iter().map_while(find_ready_commit).collect();
        while batch.pop_if(|(_, last)| last.checked_commit.is_some()).is_some() {}
        for (state, _) in &batch {
            state.replace(EntryState::InBatch);
        }
        batch
    }

    fn release_entries(&self, batch: Vec<BatchedEntry>) {
        for (state, ready) in batch {
            self.queue.set_state(&state, EntryState::Ready(ready));
        }
    }

    pub fn mark_landed(self) {
        self.has_landed.send_replace(true);
    }
}

impl Drop for QueuePosition<'_> {
    fn drop(&mut self) {
        self.queue.change_notifier.send_replace(());
    }
}

#[cfg(test)]
mod tests {
    use tickoff_core::plan::StatusUpdate;

    use super::*;

    async fn enqueue_commit<'a>(queue: &'a SpeculativeQueue, commit: &str) -> QueuePosition<'a> {
        let mut position = queue.acquire_position(Instant::now()).await.unwrap();
        let task = TaskKey::from_name(commit);
        let update =
            StatusUpdate { task, notes: Vec::new(), summaries: Vec::new(), is_undo: false };
        position.enqueue_commit(QueuedCommit {
            commit: commit.into(),
            status_updates: vec![update],
            ..QueuedCommit::default()
        });
        position
    }

    #[tokio::test]
    async fn failure_invalidates_later_entries() {
        let directory = tempfile::tempdir().unwrap();
        let queue = SpeculativeQueue::new(directory.path().join("queue.lock"));
        let a = enqueue_commit(&queue, "a").await;
        let b = enqueue_commit(&queue, "b").await;
        let c = enqueue_commit(&queue, "c").await;
        assert_eq!(c.preceding_tasks, [TaskKey::from_name("a"), TaskKey::from_name("b")]);
        drop(b);
        assert_eq!(queue.list_tasks(), [TaskKey::from_name("a")]);
        assert!(!c.wait_for_predecessor().await);
        let d = enqueue_commit(&queue, "d").await;
        assert_eq!(d.predecessor().unwrap(), "a");
        a.mark_landed();
        assert!(d.wait_for_predecessor().await);
        d.mark_landed();
        assert_eq!(queue.acquire_position(Instant::now()).await.unwrap().predecessor(), None);
    }

    #[tokio::test]
    async fn earlier_submission_gets_the_next_position() {
        let directory = tempfile::tempdir().unwrap();
        let queue = SpeculativeQueue::new(directory.path().join("queue.lock"));
        let start_time = Instant::now();
        let position = queue.acquire_position(start_time).await.unwrap();
        let order = RefCell::new(Vec::new());
        let submit = async |seconds| {
            let _position = queue.acquire_position(start_time + Duration::from_secs(seconds)).await;
            order.borrow_mut().push(seconds);
        };
        tokio::join!(biased; submit(2), submit(3), submit(1), async { drop(position) });
        assert_eq!(order.take(), [1, 2, 3]);
    }

    fn create_ready_commit(commit: &str, checked_commit: Option<&str>) -> ReadyCommit {
        let candidate = Candidate {
            commit: commit.into(),
            parent: format!("{commit}^"),
            saved_work_refs: vec![commit.into()],
            status_updates: Vec::new(),
            plan_is_tracked: true,
        };
        ReadyCommit { candidate, checked_commit: checked_commit.map(Into::into) }
    }

    /// Lands `a` while `b` and `d` are ready and `c` is not. Returns the ref updates and the decision
    /// for `b`, which is cancelled during the first update.
    async fn land_test_batch(
        result: fn(&Candidate) -> Result<RefUpdateResult>,
    ) -> (Vec<String>, QueueDecision) {
        let directory = tempfile::tempdir().unwrap();
        let queue = SpeculativeQueue::new(directory.path().join("queue.lock"));
        let a = enqueue_commit(&queue, "a").await;
        let b = enqueue_commit(&queue, "b").await;
        let _c = enqueue_commit(&queue, "c").await;
        let d = enqueue_commit(&queue, "d").await;
        d.state.replace(EntryState::Ready(create_ready_commit("d", None)));
        let updates = RefCell::new(Vec::new());
        let cancel_source = tickoff_sys::process::CancelSource::default();
        let update_branch = async |batch: &Candidate| {
            updates.borrow_mut().push(format!(
                "{}..{} {}",
                batch.parent,
                batch.commit,
                batch.saved_work_refs.concat()
            ));
            cancel_source.cancel_gracefully();
            tokio::task::yield_now().await;
            result(batch)
        };
        let [first, second] = ["a", "b"].map(|commit| create_ready_commit(commit, None));
        let cancel_token = cancel_source.create_token();
        let wait = b.wait_for_decision(&second, &cancel_token);
        let land = async { _ = a.land_batch(&first, update_branch).await };
        let (decision, ()) = tokio::join!(biased; wait, land);
        (updates.take(), decision)
    }

    #[tokio::test]
    async fn one_ref_update_lands_consecutive_ready_entries() {
        assert_eq!(
            land_test_batch(|_| Ok(RefUpdateResult::Updated)).await,
            (vec!["a^..b ab".into()], QueueDecision::LandedInBatch)
        );
    }

    #[tokio::test]
    async fn refused_batch_falls_back_to_its_first_commit() {
        let refuse_b = |batch: &Candidate| {
            Ok(if batch.commit == "b" {
                RefUpdateResult::Refused(String::new())
            } else {
                RefUpdateResult::Updated
            })
        };
        let updates = vec!["a^..b ab".into(), "a^..a a".into()];
        assert_eq!(land_test_batch(refuse_b).await, (updates, QueueDecision::Interrupted));
    }

    #[tokio::test]
    async fn batch_error_leaves_the_result_of_batched_entries_unknown() {
        assert_eq!(
            land_test_batch(|_| anyhow::bail!("no tick")).await.1,
            QueueDecision::BatchFailed
        );
    }
}
