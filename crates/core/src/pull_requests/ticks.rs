//! The state of the pull request that ticks merged tasks in the target branch's plan.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tickoff_util::text::compute_digest;

use super::reconciliation::Reconciliation;
use crate::github::PullRequestState;
use crate::plan::{Plan, StatusUpdate};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct TickRecord {
    /// The ticks that the target branch may lack.
    pub updates: Vec<StatusUpdate>,
    /// Empty until a tick has to be published.
    pub branch: String,
    pub number: Option<u32>,
    /// The commits that tickoff may replace on `branch`.
    pub own_heads: BTreeSet<String>,
    /// The digest of the tasks that `branch` ticks.
    published_digest: String,
    /// The target branch's tip when `branch` was last pushed.
    published_base: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TickAction {
    Publish,
    /// The target branch has received the ticks in another way.
    Close {
        number: u32,
    },
}

impl TickRecord {
    pub fn add_updates(&mut self, updates: &[StatusUpdate]) {
        self.updates.retain(|known| updates.iter().all(|update| update.task != known.task));
        self.updates.extend_from_slice(updates);
    }

    pub fn mark_published(&mut self, target_tip: &str) {
        self.published_digest = self.compute_digest();
        target_tip.clone_into(&mut self.published_base);
    }

    /// Drops the ticks that are not missing from `target_plan`, which is `None` if the target branch
    /// has no plan. Returns the step that the remaining ones need.
    pub fn reconcile(
        &mut self,
        target_plan: Option<&Plan>,
        state: &Reconciliation,
    ) -> Option<TickAction> {
        self.updates.retain(|update| {
            let task = target_plan.and_then(|plan| plan.get_task(&update.task));
            task.is_some_and(|task| update.is_pending(task))
        });
        let request = self.number.and_then(|number| state.pull_requests.get(&number));
        let open_request = request.filter(|request| request.state == PullRequestState::Open);
        if self.updates.is_empty() {
            *self = Self::default();
            return open_request.map(|request| TickAction::Close { number: request.number });
        }
        let has_conflicts = open_request.is_some_and(|request| request.has_conflicts)
            && self.published_base != state.target_tip;
        let is_merged = request.is_some_and(|request| request.state == PullRequestState::Merged);
        // A closed pull request is replaced only when there are other ticks.
        if self.published_digest == self.compute_digest() && !has_conflicts && !is_merged {
            return None;
        }
        if self.branch.is_empty() || self.number.is_some() && open_request.is_none() {
            let seed = format!("{} {} {}", self.branch, state.target_tip, self.compute_digest());
            *self = Self {
                updates: std::mem::take(&mut self.updates),
                branch: format!("tickoff/ticks-{}", compute_digest(&seed)),
                ..Self::default()
            };
        }
        Some(TickAction::Publish)
    }

    fn compute_digest(&self) -> String {
        let keys: BTreeSet<_> = self.updates.iter().map(|update| update.task.to_string()).collect();
        compute_digest(&Vec::from_iter(keys).join(" "))
    }
}
