//! Groups queued commits into batches that are checked once, and bisects a batch that fails.
//!
//! A batch is formed when a permit is free, from the commits that are waiting at that time. It keeps
//! the permit until all of its commits have a verdict, because a later batch may wait for its results.

use std::collections::VecDeque;

#[cfg(test)]
mod tests;

/// A commit that needs a verdict.
pub struct BatchEntry<Commit, Group> {
    pub commit: Commit,
    pub parent: Commit,
    /// Only commits of the same group share a check. With `None`, the commit is checked alone.
    pub group: Option<Group>,
}

pub enum BatchEvent<Commit, Group> {
    Enqueued(BatchEntry<Commit, Group>),
    /// The [`BatchAction::Check`] whose last commit is `commit` has ended.
    CheckEnded {
        commit: Commit,
        result: BatchResult,
    },
    /// The commit will not land. It and its descendants get no further action.
    Removed(Commit),
    /// Only the number of permits has changed.
    PermitCountChanged,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchResult {
    Passed,
    Failed,
    /// Several commits have passed, with results that must be attributed to one of them.
    Inconclusive,
}

#[derive(Debug, PartialEq)]
pub enum BatchAction<Commit> {
    /// Check the last of `commits`, and compare it with `base`, the parent of the first.
    Check { base: Commit, commits: Vec<Commit> },
    /// The last of the commits has passed. The others may land only together with it.
    Accept(Vec<Commit>),
    /// The commit has failed its last check, and its parent has not. Its descendants are removed.
    Reject(Commit),
}

pub struct BatchScheduler<Commit, Group> {
    max_batch_size: usize,
    waiting_entries: VecDeque<BatchEntry<Commit, Group>>,
    /// The batches that hold a permit.
    batches: Vec<Batch<Commit>>,
}

struct Batch<Commit> {
    /// The parent of the first of `commits`.
    base: Commit,
    /// The commits without a verdict. Each is the parent of the next.
    commits: Vec<Commit>,
    /// The length of the prefix that is being checked.
    running_count: Option<usize>,
    /// The length of the shortest prefix that has failed.
    failed_count: Option<usize>,
    /// The length of the prefix whose commits are checked one at a time.
    inconclusive_count: usize,
}

impl<Commit: Clone + PartialEq, Group: PartialEq> BatchScheduler<Commit, Group> {
    pub fn new(max_batch_size: usize) -> Self {
        Self { max_batch_size, waiting_entries: VecDeque::new(), batches: Vec::new() }
    }

    /// Applies `event`. `permit_count` is the number of checks that can run concurrently.
    pub fn handle_event(
        &mut self,
        event: BatchEvent<Commit, Group>,
        permit_count: usize,
    ) -> Vec<BatchAction<Commit>> {
        let mut actions = Vec::new();
        match event {
            BatchEvent::Enqueued(entry) => {
                // Commits that become ready at the same time arrive in any order.
                let descendants = self.take_waiting_entries(vec![entry.commit.clone()]);
                self.waiting_entries.push_back(entry);
                self.waiting_entries.extend(descendants);
            }
            BatchEvent::CheckEnded { commit, result } => {
                actions = self.finish_check(&commit, result);
            }
            BatchEvent::Removed(commit) => self.remove_with_descendants(commit),
            BatchEvent::PermitCountChanged => {}
        }
        self.batches.retain(|batch| !batch.commits.is_empty());
        while self.batches.len() < permit_count
            && let Some(batch) = self.form_batch()
        {
            self.batches.push(batch);
        }
        actions.extend(self.batches.iter_mut().filter_map(Batch::start_check));
        actions
    }

    fn finish_check(&mut self, commit: &Commit, result: BatchResult) -> Vec<BatchAction<Commit>> {
        let Some(batch) = self.batches.iter_mut().find(|batch| batch.is_checking(commit)) else {
            return Vec::new();
        };
        let mut actions = Vec::from_iter(batch.record_result(result).map(BatchAction::Accept));
        if batch.failed_count == Some(1) {
            let failed_commit = batch.commits[0].clone();
            self.remove_with_descendants(failed_commit.clone());
            actions.push(BatchAction::Reject(failed_commit));
        }
        actions
    }

    fn remove_with_descendants(&mut self, commit: Commit) {
        let mut removed = vec![commit];
        for batch in &mut self.batches {
            let index = match removed.contains(&batch.base) {
                true => Some(0),
                false => batch.commits.iter().position(|commit| removed.contains(commit)),
            };
            if let Some(index) = index {
                removed.extend(batch.split_off(index));
            }
        }
        self.take_waiting_entries(removed);
    }

    /// Removes and returns the waiting entries of `commits` and of their descendants.
    fn take_waiting_entries(
        &mut self,
        mut commits: Vec<Commit>,
    ) -> VecDeque<BatchEntry<Commit, Group>> {
        let is_taken = |entry: &BatchEntry<Commit, Group>| {
            let is_taken = commits.contains(&entry.commit) || commits.contains(&entry.parent);
            commits.extend(is_taken.then(|| entry.commit.clone()));
            is_taken
        };
        let (taken, kept) =
            std::mem::take(&mut self.waiting_entries).into_iter().partition(is_taken);
        self.waiting_entries = kept;
        taken
    }

    /// Returns the index of the waiting child of `commit`. A commit with several children ends its
    /// batch, because they are compared with its results.
    fn find_only_child(&self, commit: &Commit) -> Option<usize> {
        let is_child = |entry: &BatchEntry<Commit, Group>| entry.parent == *commit;
        let index = self.waiting_entries.iter().position(is_child)?;
        (!self.waiting_entries.iter().skip(index + 1).any(is_child)).then_some(index)
    }

    fn form_batch(&mut self) -> Option<Batch<Commit>> {
        let BatchEntry { commit, parent: base, group } = self.waiting_entries.pop_front()?;
        let mut commits = vec![commit];
        while group.is_some()
            && commits.len() < self.max_batch_size
            && let Some(index) = self.find_only_child(&commits[commits.len() - 1])
            && self.waiting_entries[index].group == group
        {
            commits.extend(self.waiting_entries.remove(index).map(|entry| entry.commit));
        }
        Some(Batch {
            base,
            commits,
            running_count: None,
            failed_count: None,
            inconclusive_count: 0,
        })
    }
}

impl<Commit: Clone + PartialEq> Batch<Commit> {
    fn is_checking(&self, commit: &Commit) -> bool {
        self.running_count.is_some_and(|count| self.commits[count - 1] == *commit)
    }

    /// Returns `None` if a check is running.
    fn start_check(&mut self) -> Option<BatchAction<Commit>> {
        if self.running_count.is_some() {
            return None;
        }
        let count = match self.failed_count {
            _ if self.inconclusive_count > 0 => 1,
            Some(failed_count) => failed_count / 2,
            None => self.commits.len(),
        };
        self.running_count = Some(count);
        Some(BatchAction::Check {
            base: self.base.clone(),
            commits: self.commits[..count].to_vec(),
        })
    }

    /// Ends the running check, and returns the commits that have passed with it.
    fn record_result(&mut self, result: BatchResult) -> Option<Vec<Commit>> {
        let count = self.running_count.take()?;
        match result {
            BatchResult::Failed => self.failed_count = Some(count),
            BatchResult::Inconclusive if count > 1 => self.inconclusive_count = count,
            BatchResult::Passed | BatchResult::Inconclusive => {
                self.base = self.commits[count - 1].clone();
                self.failed_count = self.failed_count.map(|failed_count| failed_count - count);
                self.inconclusive_count = self.inconclusive_count.saturating_sub(count);
                return Some(self.commits.drain(..count).collect());
            }
        }
        None
    }

    /// Removes and returns the commits from `index` on. The result of a longer prefix says nothing
    /// about those that remain.
    fn split_off(&mut self, index: usize) -> Vec<Commit> {
        self.running_count.take_if(|count| *count > index);
        self.failed_count.take_if(|count| *count > index);
        if self.inconclusive_count > index {
            self.inconclusive_count = 0;
        }
        self.commits.split_off(index)
    }
}
