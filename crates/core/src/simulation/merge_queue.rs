//! A model of the engine's merge queue, whose checks are grouped by the real [`BatchScheduler`].

use std::collections::HashSet;

use crate::outcome::{LandingResult, Rejection};
use crate::plan::TaskKey;
use crate::scheduler::{
    BatchAction, BatchEntry, BatchEvent, BatchResult, BatchScheduler, QueuedCommit,
};

/// The target branch, which all runners share. A commit is named by a number.
#[derive(Default)]
pub struct Branch {
    landed_commits: Vec<String>,
    created_commit_count: usize,
}

impl Branch {
    const ROOT_COMMIT: &str = "0";

    pub fn contains(&self, commit: &str) -> bool {
        commit == Self::ROOT_COMMIT || self.landed_commits.iter().any(|other| other == commit)
    }

    fn get_tip(&self) -> &str {
        self.landed_commits.last().map_or(Self::ROOT_COMMIT, String::as_str)
    }
}

struct QueueEntry {
    queued: QueuedCommit,
    is_broken: bool,
    state: EntryState,
}

#[derive(PartialEq)]
enum EntryState {
    Waiting,
    Checking {
        batch_size: usize,
    },
    /// The commit may land in one ref update with `checked_commit`.
    Accepted {
        checked_commit: String,
    },
}

pub struct SimulatedQueue {
    entries: Vec<QueueEntry>,
    batch_scheduler: BatchScheduler<String, ()>,
    check_job_count: usize,
    passed_commits: HashSet<String>,
    rejected_commits: HashSet<String>,
    /// The number of failed checks that several commits have shared.
    pub failed_batch_count: u32,
}

impl SimulatedQueue {
    pub fn new(max_batch_size: usize, check_job_count: usize) -> Self {
        Self {
            entries: Vec::new(),
            batch_scheduler: BatchScheduler::new(max_batch_size),
            check_job_count,
            passed_commits: HashSet::new(),
            rejected_commits: HashSet::new(),
            failed_batch_count: 0,
        }
    }

    pub fn list_commits(&self) -> Vec<QueuedCommit> {
        self.entries.iter().map(|entry| entry.queued.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_task(&self, task: &TaskKey) -> bool {
        self.entries.iter().any(|entry| entry.queued.task == *task)
    }

    pub fn has_commit(&self, commit: &str) -> bool {
        self.find_index(commit).is_some()
    }

    pub fn is_rejected(&self, commit: &str) -> bool {
        self.rejected_commits.contains(commit)
    }

    /// Appends a commit of `task`, whose verification is to end with `result`.
    pub fn enqueue_commit(
        &mut self,
        task: &TaskKey,
        result: &LandingResult,
        branch: &mut Branch,
    ) -> QueuedCommit {
        branch.created_commit_count += 1;
        let commit = branch.created_commit_count.to_string();
        let parent = match self.entries.last() {
            Some(predecessor) => predecessor.queued.commit.clone(),
            None => branch.get_tip().to_owned(),
        };
        let is_broken = !matches!(result, LandingResult::Landed { .. });
        let is_batchable =
            !is_broken || matches!(result, LandingResult::Rejected(Rejection::Check { .. }));
        let entry = BatchEntry {
            commit: commit.clone(),
            parent: parent.clone(),
            group: is_batchable.then_some(()),
        };
        let queued = QueuedCommit { task: task.clone(), commit, parent, ..QueuedCommit::default() };
        let state = EntryState::Waiting;
        self.entries.push(QueueEntry { queued: queued.clone(), is_broken, state });
        self.send_event(BatchEvent::Enqueued(entry));
        queued
    }

    /// Ends the check of `commit`, or lands it if it is first. Returns the tasks that have landed.
    pub fn advance_commit(&mut self, commit: &str, branch: &mut Branch) -> Vec<TaskKey> {
        let index = self.find_index(commit).unwrap();
        match &self.entries[index].state {
            &EntryState::Checking { batch_size } => self.end_check(index, batch_size),
            EntryState::Accepted { checked_commit } if index == 0 => {
                let length = self.find_index(checked_commit).unwrap() + 1;
                return self.update_branch(length, branch);
            }
            EntryState::Accepted { .. } | EntryState::Waiting => {}
        }
        Vec::new()
    }

    /// Removes `commit`, its descendants, and the commits for which one of those was checked.
    pub fn remove_commit(&mut self, commit: &str) {
        let Some(index) = self.find_index(commit) else { return };
        let is_unverified = |entry: &QueueEntry| match &entry.state {
            EntryState::Accepted { checked_commit } => {
                self.find_index(checked_commit) >= Some(index)
            }
            EntryState::Waiting | EntryState::Checking { .. } => false,
        };
        let length = self.entries[..index].iter().position(is_unverified).unwrap_or(index);
        for entry in self.entries.split_off(length) {
            self.send_event(BatchEvent::Removed(entry.queued.commit));
        }
    }

    fn end_check(&mut self, index: usize, batch_size: usize) {
        let commit = self.entries[index].queued.commit.clone();
        self.entries[index].state = EntryState::Waiting;
        let result = if self.entries[..=index].iter().any(|entry| entry.is_broken) {
            self.failed_batch_count += u32::from(batch_size > 1);
            BatchResult::Failed
        } else {
            self.passed_commits.insert(commit.clone());
            BatchResult::Passed
        };
        self.send_event(BatchEvent::CheckEnded { commit, result });
    }

    fn update_branch(&mut self, length: usize, branch: &mut Branch) -> Vec<TaskKey> {
        let mut tasks = Vec::new();
        for QueueEntry { queued, .. } in self.entries.drain(..length) {
            assert_eq!(queued.parent, branch.get_tip(), "the ref update is no fast-forward");
            branch.landed_commits.push(queued.commit);
            tasks.push(queued.task);
        }
        assert!(self.passed_commits.contains(branch.get_tip()), "the branch tip is unchecked");
        tasks
    }

    fn send_event(&mut self, event: BatchEvent<String, ()>) {
        for action in self.batch_scheduler.handle_event(event, self.check_job_count) {
            match action {
                BatchAction::Check { commits, .. } => {
                    let state = EntryState::Checking { batch_size: commits.len() };
                    self.set_state(commits.last().unwrap(), state);
                }
                BatchAction::Accept(commits) => {
                    for commit in &commits {
                        let checked_commit = commits.last().unwrap().clone();
                        self.set_state(commit, EntryState::Accepted { checked_commit });
                    }
                }
                BatchAction::Reject(commit) => {
                    self.remove_commit(&commit);
                    self.rejected_commits.insert(commit);
                }
            }
        }
    }

    fn set_state(&mut self, commit: &str, state: EntryState) {
        if let Some(index) = self.find_index(commit) {
            self.entries[index].state = state;
        }
    }

    fn find_index(&self, commit: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.queued.commit == commit)
    }
}
