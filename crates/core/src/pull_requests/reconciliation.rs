//! Compares pending work and its records with the state on GitHub, and returns the next step for
//! each task. Every step can be repeated, so an interrupted reconciliation needs no recovery.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::description::{Description, describe_task_request};
use super::feedback::{FeedbackContext, Revision, find_revision};
use super::proposal::{Base, Proposal};
use super::record::{Conflict, Message, Publication, PullRequestRecord};
use crate::github::{CheckState, PullRequest, PullRequestState};
use crate::plan::TaskKey;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Stores the record.
    Record(Box<PullRequestRecord>),
    /// Finds out whether the record's unconfirmed publication is part of this head.
    ConfirmPush {
        head: Option<String>,
    },
    /// Adds the commits that someone else has pushed, up to `head`, to the pending work.
    Adopt {
        head: String,
        base: Base,
    },
    /// Pushes the pending work. It may stay on its previous base unless `needs_rebase`.
    Publish {
        base: Base,
        needs_rebase: bool,
    },
    Open {
        base_branch: String,
        description: Description,
    },
    Retarget {
        number: u32,
        base_branch: String,
    },
    Describe {
        number: u32,
        description: Description,
    },
    /// Reads the logs that the revision needs, and records it.
    Revise(Revision),
    SendRevision(Message),
    SendComment {
        number: u32,
        comment: Message,
    },
    /// Marks the task as done, because the target branch has its work.
    Complete,
    /// Closes the pull request, if there is an open one, and deletes the record.
    Withdraw {
        number: Option<u32>,
    },
}

/// Where the work of a task's pull request is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Location<'a> {
    /// In its own pull request, which is open or does not exist yet.
    Proposed,
    /// In its own pull request, which a person has closed.
    Rejected,
    /// In the pull request of this task, into whose branch it was merged.
    Included(&'a TaskKey),
    Target,
    /// In a branch from which no pull request leads to the target branch.
    Unreachable,
    /// It was merged into the target branch, whose tip lacks the merge.
    Unknown,
}

#[derive(Default)]
pub struct Reconciliation {
    pub target_branch: String,
    pub target_tip: String,
    pub proposals: BTreeMap<TaskKey, Proposal>,
    pub records: BTreeMap<TaskKey, PullRequestRecord>,
    /// The drafts of the tasks that have needed a reply before they had a pull request.
    pub questions: BTreeMap<TaskKey, PullRequestRecord>,
    pub pull_requests: HashMap<u32, PullRequest>,
    /// The remote's branches. GitHub's API can lag behind them.
    pub remote_heads: HashMap<String, String>,
    /// The merged pull requests whose merge commit the target branch contains.
    pub merged_into_target: HashSet<u32>,
    /// For other merged pull requests, the task whose pull request contains the merge commit.
    pub merged_into_task: HashMap<u32, TaskKey>,
    /// The pull requests of which only a summary has been read.
    pub unread_numbers: HashSet<u32>,
    /// The tasks that a dependant needs on the target branch's tip.
    pub restacked_tasks: HashSet<TaskKey>,
    /// The value of `--repairs`.
    pub max_repairs: usize,
    /// False at the end of a run, when no agent would start.
    pub accepts_feedback: bool,
}

impl Reconciliation {
    /// Returns the tasks that have a proposal or a record, each after its parents.
    pub fn list_tasks(&self) -> Vec<TaskKey> {
        let mut order = Vec::new();
        let mut visited = HashSet::new();
        let keys = self.proposals.keys().chain(self.records.keys());
        let mut stack: Vec<_> = keys.rev().map(|key| (key, false)).collect();
        while let Some((key, are_parents_listed)) = stack.pop() {
            if are_parents_listed {
                order.push(key.clone());
            } else if visited.insert(key) {
                stack.push((key, true));
                stack.extend(self.iter_parents(key).map(|parent| (parent, false)));
            }
        }
        order
    }

    pub fn get_pull_request(&self, key: &TaskKey) -> Option<&PullRequest> {
        self.pull_requests.get(&self.records.get(key)?.number?)
    }

    /// Returns the head of the task's branch, or the one that its pull request had when it ended.
    pub fn get_head(&self, key: &TaskKey) -> Option<&String> {
        match self.get_pull_request(key) {
            Some(request) if !is_open(request) => Some(&request.head_commit),
            _ => self.remote_heads.get(&self.records.get(key)?.branch),
        }
    }

    /// Returns whether the task's pull request was merged or closed before tickoff's last push to it.
    pub fn has_missed_last_push(&self, key: &TaskKey) -> bool {
        let Some(request) = self.get_pull_request(key).filter(|request| !is_open(request)) else {
            return false;
        };
        let record = &self.records[key];
        let pushed_head = record.publication.as_ref().map(|publication| &publication.head);
        // A record of version 0.5.0 has no `replaced_heads`, so only its branch shows the order.
        pushed_head.is_some_and(|pushed_head| {
            *pushed_head != request.head_commit
                && (record.replaced_heads.contains(&request.head_commit)
                    || self.remote_heads.get(&record.branch) == Some(pushed_head))
        })
    }

    /// Requests a rebase of the stack below `key`. Returns false if that has been requested before.
    pub fn request_restack(&mut self, key: &TaskKey) -> bool {
        let previous_count = self.restacked_tasks.len();
        let mut stack: Vec<_> = self.iter_parents(key).cloned().collect();
        while let Some(parent) = stack.pop() {
            if self.restacked_tasks.insert(parent.clone()) {
                stack.extend(self.iter_parents(&parent).cloned());
            }
        }
        self.restacked_tasks.len() > previous_count
    }

    /// Returns the records with what a later pass could not find out again: a parent's record is
    /// deleted when it is done, and so may its branch be.
    pub fn list_updated_records(&self) -> Vec<(TaskKey, PullRequestRecord)> {
        let update_record = |(key, record): (&TaskKey, &PullRequestRecord)| {
            let location = self.locate_work(key);
            let (is_in_target, is_rejected) =
                (location == Location::Target, location == Location::Rejected);
            ((is_in_target, is_rejected) != (record.is_in_target, record.is_rejected)).then(|| {
                (key.clone(), PullRequestRecord { is_in_target, is_rejected, ..record.clone() })
            })
        };
        self.records.iter().filter_map(update_record).collect()
    }

    /// Returns the old and the new key of each task that the user has reworded.
    pub fn list_renamed_tasks(&self) -> Vec<[TaskKey; 2]> {
        let new_proposals =
            self.proposals.iter().filter(|(key, _)| !self.records.contains_key(key));
        let new_keys: HashMap<_, _> =
            new_proposals.map(|(key, proposal)| (&proposal.commit, key)).collect();
        let find_new_key = |(key, record): (&TaskKey, &PullRequestRecord)| {
            let new_key = *new_keys.get(&record.publication.as_ref()?.pending_commit)?;
            Some([key.clone(), new_key.clone()])
        };
        self.records.iter().filter_map(find_new_key).collect()
    }

    /// Returns why the task `key` cannot become done without the user, if it cannot.
    pub fn describe_blocker(&self, key: &TaskKey) -> Option<String> {
        let (id, number) = (&self.proposals.get(key)?.id, self.get_pull_request(key)?.number);
        match self.locate_work(key) {
            Location::Rejected => Some(format!(
                "pull request #{number} was closed without a merge, so {id} is not done; reopen it, run `tickoff revise`, or remove the task from the plan"
            )),
            Location::Unknown => Some(format!(
                "pull request #{number} is merged, but {} lacks its commit, so {id} is not done; restore the commit, or tick the task",
                self.target_branch
            )),
            _ => None,
        }
    }

    /// Returns the next step for the task `key`. The caller performs it, updates `self`, and calls
    /// this again.
    pub fn get_next_action(&self, key: &TaskKey) -> Option<Action> {
        let Some(proposal) = self.proposals.get(key) else {
            let open_request = self.get_pull_request(key).filter(|request| is_open(request));
            let number = open_request.map(|request| request.number);
            return self.records.contains_key(key).then_some(Action::Withdraw { number });
        };
        let Some(record) = self.records.get(key) else {
            return Some(Action::Record(Box::new(PullRequestRecord::new(key, &proposal.commit))));
        };
        if let Some(revision) = &record.unsent_revision {
            return Some(Action::SendRevision(revision.clone()));
        }
        if let (Some(comment), Some(number)) = (&record.unsent_comment, record.number) {
            return Some(Action::SendComment { number, comment: comment.clone() });
        }
        let request = self.get_pull_request(key);
        if request.is_some_and(|request| self.unread_numbers.contains(&request.number)) {
            return None;
        }
        let head = self.get_head(key);
        if record.unconfirmed_publication.is_some() {
            return Some(Action::ConfirmPush { head: head.cloned() });
        }
        let location = self.locate_work(key);
        match location {
            Location::Target => return (!proposal.is_running).then_some(Action::Complete),
            Location::Rejected if !is_revised(record, proposal) => return None,
            Location::Included(_) | Location::Unknown => return None,
            Location::Proposed | Location::Rejected | Location::Unreachable => {}
        }
        let base = self.find_base(key)?;
        if let Some(request) = request.filter(|request| is_open(request))
            && request.base_branch != base.branch
        {
            // This precedes the push, so that the checks of the new head run against the new base.
            return Some(Action::Retarget { number: request.number, base_branch: base.branch });
        }
        if let (Some(head), Some(publication)) = (head, &record.publication)
            && *head != publication.head
            && !self.has_missed_last_push(key)
        {
            return (!proposal.is_running).then(|| Action::Adopt { head: head.clone(), base });
        }
        if location != Location::Proposed {
            return Some(Action::Record(Box::new(record.to_replacement(key))));
        }
        let task = TaskView { key, proposal, record, request, base, is_pushed: head.is_some() };
        self.find_update(task)
    }

    fn find_update(&self, task: TaskView) -> Option<Action> {
        let TaskView { key, proposal, record, request, base, is_pushed } = task;
        let publication = record.publication.as_ref().filter(|_| is_pushed);
        // GitHub closes a pull request whose head branch is deleted, which the next poll shows.
        if request.is_some() && publication.is_none() {
            return None;
        }
        let has_current_head = |request: &&PullRequest| {
            publication.is_some_and(|publication| publication.head == request.head_commit)
        };
        let current_request = request.filter(has_current_head);
        let has_conflicts = current_request.is_some_and(|request| request.has_conflicts);
        let needs_rebase = (has_conflicts || self.restacked_tasks.contains(key))
            && publication.is_some_and(|publication| {
                base.parent_heads.is_empty() && publication.base != self.target_tip
            });
        let is_published = !needs_rebase
            && publication.is_some_and(|publication| is_current(publication, proposal, &base));
        let conflict = record
            .conflict
            .as_ref()
            .filter(|conflict| !is_published && is_same_attempt(conflict, proposal, &base));
        if !is_published && conflict.is_none() && proposal.is_settled() {
            return Some(Action::Publish { base, needs_rebase });
        }

        let description = describe_task_request(proposal, record, &base, &self.target_branch);
        if request.is_none() && publication.is_some() {
            return Some(Action::Open { base_branch: base.branch, description });
        }
        if self.accepts_feedback && !proposal.is_running {
            let is_stable = proposal.is_settled() && self.are_parents_settled(key);
            let checked_request = current_request.filter(|_| is_stable && is_published);
            let context = FeedbackContext {
                record,
                request,
                checked_request,
                inherited_failures: self.list_inherited_failures(key),
                conflict: conflict.filter(|_| is_stable),
                max_repairs: self.max_repairs,
            };
            if let Some(revision) = find_revision(&context) {
                return Some(Action::Revise(revision));
            }
        }
        let number = request?.number;
        (is_published && description.compute_digest() != record.description_digest)
            .then_some(Action::Describe { number, description })
    }

    fn locate_work<'a>(&'a self, key: &'a TaskKey) -> Location<'a> {
        let mut owner = key;
        // Each step leads to another record, unless people have merged branches in a cycle.
        for _ in 0..=self.records.len() {
            let location = self.locate_own_request(owner);
            match location {
                Location::Included(next) => owner = next,
                Location::Proposed | Location::Rejected if owner != key => {
                    return Location::Included(owner);
                }
                _ => return location,
            }
        }
        Location::Unreachable
    }

    fn locate_own_request(&self, key: &TaskKey) -> Location<'_> {
        let (number, is_rejected) = match self.records.get(key) {
            Some(PullRequestRecord { is_in_target: true, .. }) => return Location::Target,
            Some(&PullRequestRecord { number: Some(number), is_rejected, .. }) => {
                (number, is_rejected)
            }
            _ => return Location::Proposed,
        };
        // The pull request has been deleted.
        let Some(request) = self.pull_requests.get(&number) else { return Location::Unreachable };
        match request.state {
            PullRequestState::Open => Location::Proposed,
            // Deleting a branch closes the pull requests that are based on it.
            PullRequestState::Closed
                if is_rejected || self.remote_heads.contains_key(&request.base_branch) =>
            {
                Location::Rejected
            }
            PullRequestState::Closed => Location::Unreachable,
            PullRequestState::Merged if self.merged_into_target.contains(&number) => {
                Location::Target
            }
            PullRequestState::Merged => match self.merged_into_task.get(&number) {
                Some(owner) => Location::Included(owner),
                None if request.base_branch == self.target_branch => Location::Unknown,
                None => Location::Unreachable,
            },
        }
    }

    /// Returns `None` until each unmerged parent has a pull request.
    fn find_base(&self, key: &TaskKey) -> Option<Base> {
        let (mut branch, mut parent_heads, mut parent_numbers) = (None, Vec::new(), Vec::new());
        for parent in self.iter_parents(key) {
            let owner = match self.locate_work(parent) {
                Location::Target => continue,
                Location::Proposed | Location::Rejected => parent,
                Location::Included(owner) => owner,
                Location::Unreachable | Location::Unknown => return None,
            };
            let record = self.records.get(owner)?;
            let number = record.number?;
            if owner != key && !parent_numbers.contains(&number) {
                branch.get_or_insert(&record.branch);
                parent_heads.push(self.remote_heads.get(&record.branch)?.clone());
                parent_numbers.push(number);
            }
        }
        let heads =
            if branch.is_some() { parent_heads.clone() } else { vec![self.target_tip.clone()] };
        let branch = branch.unwrap_or(&self.target_branch).clone();
        Some(Base { branch, parent_heads, parent_numbers, heads })
    }

    fn iter_parents(&self, key: &TaskKey) -> impl Iterator<Item = &TaskKey> {
        let parents = self.proposals.get(key).into_iter().flat_map(|proposal| &proposal.parents);
        parents.filter(|parent| self.proposals.contains_key(parent))
    }

    fn are_parents_settled(&self, key: &TaskKey) -> bool {
        self.iter_parents(key).all(|parent| self.proposals[parent].is_settled())
    }

    /// Returns the names of the checks that fail, or may yet fail, without the work of `key`.
    fn list_inherited_failures(&self, key: &TaskKey) -> HashSet<&str> {
        let requests = self.iter_parents(key).filter_map(|parent| self.get_pull_request(parent));
        let checks =
            requests.filter(|request| is_open(request)).flat_map(|request| &request.checks);
        checks
            .filter(|check| matches!(check.state, CheckState::Failed | CheckState::Pending))
            .map(|check| check.name.as_str())
            .collect()
    }
}

/// A task whose pull request is open or does not exist yet.
struct TaskView<'a> {
    key: &'a TaskKey,
    proposal: &'a Proposal,
    record: &'a PullRequestRecord,
    request: Option<&'a PullRequest>,
    base: Base,
    is_pushed: bool,
}

pub(super) fn is_open(request: &PullRequest) -> bool {
    request.state == PullRequestState::Open
}

fn is_revised(record: &PullRequestRecord, proposal: &Proposal) -> bool {
    let publication = record.publication.as_ref();
    publication.is_some_and(|publication| publication.original_commit != proposal.original_commit)
}

fn is_current(publication: &Publication, proposal: &Proposal, base: &Base) -> bool {
    publication.pending_commit == proposal.commit && publication.parent_heads == base.parent_heads
}

fn is_same_attempt(conflict: &Conflict, proposal: &Proposal, base: &Base) -> bool {
    conflict.pending_commit == proposal.commit && conflict.base_heads == base.heads
}
