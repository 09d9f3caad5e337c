//! The stored records of pending work and of requested follow-up commits.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::outcome::LandingDetails;
use crate::plan::{StatusUpdate, TaskKey};

/// The records of one plan on one branch.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct PendingState {
    pub work: BTreeMap<TaskKey, PendingWork>,
    /// The landed tasks that the user has revised. They stay ticked.
    pub follow_ups: BTreeMap<TaskKey, FollowUpRequest>,
}

/// A task's checked commit. The ref of the task's saved work keeps it reachable.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct PendingWork {
    pub task: TaskKey,
    pub commit: String,
    /// The parent of `commit`: a commit of the branch, that of the only parent, or a merge.
    pub base: String,
    /// The files without the task's tick. The task's own change is the diff from `base` to this.
    pub tree: String,
    /// The first pending commit since an agent last ran. A clean rebase does not change it.
    pub original_commit: String,
    /// The pending tasks whose work is in `base`, without their own ancestors.
    pub parents: Vec<PendingParent>,
    /// The tasks in `base` that the work depends on, and does not only follow. No rebase removes them.
    pub dependencies: Vec<TaskKey>,
    /// The updates for the red tasks that land in `commit`, and then for `task`.
    pub status_updates: Vec<StatusUpdate>,
    pub details: LandingDetails,
    pub checked_state: CheckedState,
    /// The hash of the task's text that the agent has worked from.
    pub content_hash: String,
    /// The number of user messages that the agent has received.
    pub message_count: usize,
    /// Whether the user has approved `original_commit` or a clean rebase of it.
    pub is_approved: bool,
    /// Why an approval of an earlier version does not cover this one, as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reapproval_reason: Option<String>,
    /// Whether the work has to be rebased, although no parent has changed.
    pub is_outdated: bool,
    /// Whether the merge of a pull request replaces the approval. `commit` then has no tick.
    pub is_pull_request: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct PendingParent {
    pub task: TaskKey,
    /// The parent's pending commit when the base was created.
    pub commit: String,
}

/// The inputs of a measurement. Its result holds for every commit that has the same ones.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct CheckedState {
    pub tree: String,
    pub parent_tree: String,
    /// A hash of the checks and of the other requirements.
    pub requirements_hash: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct FollowUpRequest {
    /// The task's last landed commit.
    pub revised_commit: String,
    /// The number of user messages that need no further attempt.
    pub message_count: usize,
}

impl PendingState {
    pub fn is_empty(&self) -> bool {
        self.work.is_empty() && self.follow_ups.is_empty()
    }

    pub fn has_task(&self, task: &TaskKey) -> bool {
        self.work.contains_key(task) || self.follow_ups.contains_key(task)
    }

    /// Stores `work`. It stays approved if it is a clean rebase of approved work.
    pub fn insert_work(&mut self, mut work: PendingWork) {
        work.is_approved = self.is_approved(&work.task, &work.original_commit);
        for task in work.iter_tasks() {
            self.work.remove(task);
        }
        self.work.insert(work.task.clone(), work);
    }

    /// Returns the `reapproval_reason` of `work`, which is about to replace its task's record.
    /// `rejection` is the headline of the last rejection of a pending commit of that task.
    pub fn explain_reapproval(
        &self,
        work: &PendingWork,
        rejection: Option<&str>,
    ) -> Option<String> {
        let previous = self.work.get(&work.task)?;
        if !previous.is_approved {
            return previous.reapproval_reason.clone();
        }
        let change = if work.original_commit == previous.original_commit {
            return None;
        } else if work.message_count > previous.message_count {
            "an agent has received a message about it".into()
        } else if work.content_hash != previous.content_hash {
            "the task was edited".into()
        } else if let Some(rejection) = rejection {
            format!("an agent had to repair it: {rejection}")
        } else {
            "an agent has worked on it again".into()
        };
        Some(format!("Since you approved this work, {change}"))
    }

    /// Returns the work whose commit lands `task`, which may be a red task in another task's work.
    pub fn find_containing_work(&self, task: &TaskKey) -> Option<&PendingWork> {
        self.work.values().find(|work| work.iter_tasks().any(|key| key == task))
    }

    /// Returns the unapproved work that `task` builds on, directly or through other pending work.
    pub fn find_unapproved_ancestors(&self, task: &TaskKey) -> HashSet<&TaskKey> {
        let mut ancestors = HashSet::new();
        let mut stack = Vec::from_iter(self.work.get(task));
        while let Some(work) = stack.pop() {
            let parents = work.parents.iter().filter_map(|parent| self.work.get(&parent.task));
            stack.extend(parents.filter(|parent| ancestors.insert(&parent.task)));
        }
        ancestors.retain(|key| self.work.get(*key).is_some_and(|work| !work.is_approved));
        ancestors
    }

    pub fn approve_work(&mut self, task: &TaskKey) {
        if let Some(work) = self.work.get_mut(task) {
            work.is_approved = true;
            work.reapproval_reason = None;
        }
    }

    /// Stores `request` for a task that has landed, unless an earlier one is still open.
    pub fn request_follow_up(&mut self, task: &TaskKey, request: FollowUpRequest) {
        if !self.follow_ups.contains_key(task) {
            self.work.remove(task);
            self.follow_ups.insert(task.clone(), request);
        }
    }

    /// Returns whether the user has approved the version of `task` that began as `original_commit`.
    pub fn is_approved(&self, task: &TaskKey, original_commit: &str) -> bool {
        let work = self.work.get(task);
        work.is_some_and(|work| work.is_approved && work.original_commit == original_commit)
    }

    /// Returns whether finished work of `task` may land, or else has to become pending. `pending_commit`
    /// is that of its progress. Work that has been pending needs an approval in every later run.
    pub fn may_land(
        &self,
        task: &TaskKey,
        pending_commit: Option<&str>,
        requires_approval: bool,
    ) -> bool {
        match pending_commit {
            Some(commit) => self.is_approved(task, commit),
            None => !requires_approval && !self.work.contains_key(task),
        }
    }

    /// Makes the work of `task` start again, on a base that also has `new_parents`.
    pub fn require_rebase(&mut self, task: &TaskKey, new_parents: Vec<PendingParent>) {
        if let Some(work) = self.work.get_mut(task) {
            work.is_outdated = true;
            work.parents.extend(new_parents);
        }
    }

    /// Records that `task` has landed as `commit`. If it has a record, and its agent has received only
    /// `delivered_count` of the user's `message_count` messages, the others request a follow-up.
    pub fn record_landing(
        &mut self,
        task: &TaskKey,
        commit: &str,
        [delivered_count, message_count]: [usize; 2],
    ) {
        let needs_follow_up = self.has_task(task) && message_count > delivered_count;
        self.remove_task(task);
        if needs_follow_up {
            let request =
                FollowUpRequest { revised_commit: commit.into(), message_count: delivered_count };
            self.follow_ups.insert(task.clone(), request);
        }
    }

    /// Replaces the key `old` with `new` in all records, after the user has reworded that task.
    pub fn rename_task(&mut self, old: &TaskKey, new: &TaskKey) {
        if let Some(work) = self.work.remove(old) {
            self.work.insert(new.clone(), work);
        }
        for work in self.work.values_mut() {
            let parents = work.parents.iter_mut().map(|parent| &mut parent.task);
            let updates = work.status_updates.iter_mut().map(|update| &mut update.task);
            let keys = parents.chain(updates).chain(&mut work.dependencies).chain([&mut work.task]);
            for key in keys.filter(|key| *key == old) {
                key.clone_from(new);
            }
        }
    }

    pub fn remove_task(&mut self, task: &TaskKey) {
        self.work.remove(task);
        self.follow_ups.remove(task);
    }
}

impl PendingWork {
    /// Returns the tasks that land in `commit`.
    pub fn iter_tasks(&self) -> impl Iterator<Item = &TaskKey> {
        self.status_updates.iter().map(|update| &update.task)
    }

    /// Returns whether an agent has received a message since `previous`, and has changed no file.
    pub fn is_unchanged_revision_of(&self, previous: &Self) -> bool {
        self.message_count > previous.message_count && self.tree == previous.tree
    }

    /// Returns whether the hash that starts with `prefix` names this work, as it is or before a clean
    /// rebase.
    pub fn matches_commit(&self, prefix: &str) -> bool {
        let prefix = prefix.to_ascii_lowercase();
        !prefix.is_empty()
            && [&self.commit, &self.original_commit].iter().any(|hash| hash.starts_with(&prefix))
    }

    /// Returns the tasks of `parents` and `dependencies`.
    pub fn iter_prerequisites(&self) -> impl Iterator<Item = &TaskKey> {
        self.parents.iter().map(|parent| &parent.task).chain(&self.dependencies)
    }

    pub fn to_parent(&self) -> PendingParent {
        PendingParent { task: self.task.clone(), commit: self.commit.clone() }
    }

    /// `message_count` is the number of messages that the user has sent about the task.
    pub fn is_revision_requested(&self, message_count: usize) -> bool {
        message_count > self.message_count
    }
}
