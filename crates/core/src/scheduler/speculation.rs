//! Decides how far tasks may start ahead of the landings that they wait for.
//!
//! A speculative start uses a commit in the merge queue as its base. If that commit does not land,
//! the task may need further agent turns. Those are paid from an allowance that landings refill, so
//! their cost is bounded at any failure rate.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::outcome::TaskResult;
use crate::plan::{StatusUpdate, TaskKey};

/// The maximum number of unlanded tasks that a starting task may depend on.
const MAX_DEPTH: u32 = 3;

// The unit of these constants is one percent of the tokens of an average task.
const INITIAL_ALLOWANCE: i32 = 50;
const MAX_ALLOWANCE: i32 = 100;
const ALLOWANCE_PER_LANDING: i32 = 4;
const ALLOWANCE_PER_DEPTH_LEVEL: u32 = 40;
/// The estimated cost for a task whose parent lands as another commit, as it does after a repair.
const REBASE_COST: i32 = 15;
/// The estimated cost for a task that is stopped, and has to continue in a new session.
const RESTART_COST: i32 = 50;

/// A commit in the merge queue. It has not landed, and may not have been checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueuedCommit {
    /// The task that has submitted the commit.
    pub task: TaskKey,
    pub commit: String,
    pub parent: String,
    /// The updates for `task`, and for the red tasks that land with it.
    pub status_updates: Vec<StatusUpdate>,
}

/// A task whose unlanded work is part of another task's base commit.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct BaseTask {
    pub key: TaskKey,
    /// Whether the other task depends on it. Otherwise that task can land without it.
    pub is_parent: bool,
}

/// A running task that has started on the unlanded work of `parents`.
struct Dependant {
    /// The parents that are still running, each with the commit that it had in the queue.
    parents: BTreeMap<TaskKey, String>,
    is_rebase_charged: bool,
}

pub(super) struct SpeculationPolicy {
    /// It is negative after failures that have cost more than the remaining allowance.
    allowance: i32,
    dependants: BTreeMap<TaskKey, Dependant>,
}

impl SpeculationPolicy {
    pub fn new() -> Self {
        Self { allowance: INITIAL_ALLOWANCE, dependants: BTreeMap::new() }
    }

    /// Returns how many unlanded tasks a starting task may depend on.
    pub fn get_max_depth(&self) -> usize {
        let allowance = u32::try_from(self.allowance).unwrap_or(0);
        allowance.div_ceil(ALLOWANCE_PER_DEPTH_LEVEL).min(MAX_DEPTH) as usize
    }

    /// Records that the task `key` has started on the commits of `parents`.
    pub fn record_start<'a>(
        &mut self,
        key: &TaskKey,
        parents: impl Iterator<Item = &'a QueuedCommit>,
    ) {
        let parents = parents.map(|parent| (parent.task.clone(), parent.commit.clone())).collect();
        self.dependants.insert(key.clone(), Dependant { parents, is_rebase_charged: false });
    }

    /// Records that the task `key` has ended with `result`. Returns the tasks that have to stop.
    pub fn record_result(&mut self, key: &TaskKey, result: &TaskResult) -> Vec<TaskKey> {
        self.dependants.remove(key);
        let TaskResult::Landed { commit, .. } = result else {
            return self.remove_dependants(key);
        };
        self.allowance = MAX_ALLOWANCE.min(self.allowance + ALLOWANCE_PER_LANDING);
        for dependant in self.dependants.values_mut() {
            let Some(queued_commit) = dependant.parents.remove(key) else { continue };
            if Some(&queued_commit) != commit.as_ref() && !dependant.is_rebase_charged {
                dependant.is_rebase_charged = true;
                self.allowance -= REBASE_COST;
            }
        }
        Vec::new()
    }

    fn remove_dependants(&mut self, parent: &TaskKey) -> Vec<TaskKey> {
        let mut keys = Vec::new();
        for (key, _) in self.dependants.extract_if(.., |_, task| task.parents.contains_key(parent))
        {
            self.allowance -= RESTART_COST;
            keys.push(key);
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::IncompleteReason;

    const BLOCKED: TaskResult =
        TaskResult::Open { cause: IncompleteReason::Blocked, reason: String::new() };

    /// Starts `name` on the commits of `parents`, each of which is named after its task.
    fn start_task(policy: &mut SpeculationPolicy, name: &str, parents: &[&str]) {
        let create_commit = |&parent: &&str| QueuedCommit {
            task: TaskKey::from_name(parent),
            commit: parent.into(),
            ..QueuedCommit::default()
        };
        let commits: Vec<_> = parents.iter().map(create_commit).collect();
        policy.record_start(&TaskKey::from_name(name), commits.iter());
    }

    fn land_task(policy: &mut SpeculationPolicy, name: &str, commit: &str) {
        let result = TaskResult::from_commit(Some(commit.into()));
        assert_eq!(policy.record_result(&TaskKey::from_name(name), &result), []);
    }

    #[test]
    fn a_dependant_is_charged_once_if_its_parents_land_as_other_commits() {
        for (commits, cost) in [(["a", "b"], 0), (["a2", "b2"], REBASE_COST)] {
            let mut policy = SpeculationPolicy::new();
            start_task(&mut policy, "c", &["a", "b"]);
            land_task(&mut policy, "a", commits[0]);
            land_task(&mut policy, "b", commits[1]);
            assert_eq!(policy.allowance, INITIAL_ALLOWANCE + 2 * ALLOWANCE_PER_LANDING - cost);
        }
    }

    #[test]
    fn a_parent_that_does_not_land_stops_each_of_its_dependants_once() {
        let mut policy = SpeculationPolicy::new();
        start_task(&mut policy, "b", &["a"]);
        start_task(&mut policy, "c", &["a", "b"]);
        start_task(&mut policy, "unrelated", &["d"]);
        let [a, b, c] = ["a", "b", "c"].map(TaskKey::from_name);
        assert_eq!(policy.record_result(&a, &BLOCKED), [b.clone(), c]);
        assert_eq!(policy.record_result(&b, &BLOCKED), []);
    }

    #[test]
    fn the_depth_falls_after_a_failure_and_recovers_with_landings() {
        let mut policy = SpeculationPolicy::new();
        assert_eq!(policy.get_max_depth(), 2);
        start_task(&mut policy, "b", &["a"]);
        policy.record_result(&TaskKey::from_name("a"), &BLOCKED);
        let mut depths = Vec::new();
        for _ in 0..40 {
            depths.push(policy.get_max_depth());
            land_task(&mut policy, "other", "other");
        }
        assert_eq!(depths, [&[0][..], &[1; 10], &[2; 10], &[3; 19]].concat());
    }
}
