//! The interface between the merge queue and what it lands: a task's work, or a revert.

use std::rc::Rc;

use anyhow::Result;
use tickoff_core::outcome::{Evidence, IncompleteReason, LandingResult, Rejection};
use tickoff_core::plan::{Plan, StatusUpdate, TaskKey};
use tickoff_sys::git::Oid;
use tickoff_util::diagnostic::error_with_hint;

use super::candidate::Candidate;
use super::commit::CommitSpec;
use super::host::LandingHost;
use super::requirements::DueChecks;
use crate::check::CheckReport;
use crate::slots::TaskContext;

/// A change that can be applied to any base commit.
pub trait Change {
    /// What a preparation passes on to the verification of its commit.
    type Conditions;

    /// Applies the change to `base`. The queue calls it again whenever the base changes.
    async fn apply_to_base(
        &mut self,
        base: &ChangeBase<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<Preparation<Self::Conditions>>;

    /// The queue calls this with the commit of the last preparation, before its checks.
    fn record_commit(&mut self, _commit: &Oid) {}

    /// Runs the checks of `candidate`, and decides whether it may land.
    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        conditions: &Self::Conditions,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<VerificationResult>;

    /// The queue calls this if the change has to be verified again, by a check of its own commit.
    fn disable_batching(&mut self) {}

    /// The queue calls this if the last preparation does not land, although its base has.
    fn record_failure(&mut self, _failure: &ChangeFailure) {}
}

pub struct ChangeBase<'a> {
    /// The branch tip, or the last commit in the queue.
    pub commit: &'a Oid,
    pub plan: &'a Rc<Plan>,
    /// The tasks that land with `commit` or before it, and are not yet ticked in `plan`.
    pub preceding_tasks: &'a [TaskKey],
}

pub enum Preparation<Conditions> {
    Ready(PreparedChange, Conditions),
    /// The change cannot land on this base. It is prepared again if the base does not land.
    Rejected(Rejection),
    /// The change cannot land on any base.
    Withdrawn(LandingResult),
}

/// The content of a commit, and the conditions under which it lands.
pub struct PreparedChange {
    /// The merged tree. If `plan_is_tracked`, its plan has `status_updates` applied.
    pub tree: Oid,
    pub plan_is_tracked: bool,
    pub message: String,
    pub status_updates: Vec<StatusUpdate>,
    /// The refs to delete after the landing.
    pub saved_work_refs: Vec<String>,
    pub due_checks: DueChecks,
    /// Whether later commits are created on top of this one. It is false if the checks are expected
    /// to fail, or if the change is expected to leave the queue for a review.
    pub is_likely_to_land: bool,
}

impl PreparedChange {
    pub fn to_commit_spec<'a>(&'a self, parent: &'a Oid) -> CommitSpec<'a> {
        CommitSpec {
            parent,
            tree: &self.tree,
            message: &self.message,
            will_be_checked: !self.due_checks.checks.is_empty(),
        }
    }

    pub fn to_candidate(&self, commit: Oid, parent: Oid) -> Candidate {
        Candidate {
            commit,
            parent,
            saved_work_refs: self.saved_work_refs.clone(),
            status_updates: self.status_updates.clone(),
            plan_is_tracked: self.plan_is_tracked,
        }
    }
}

/// The result of verifying the commit of a prepared change.
pub enum VerificationResult {
    /// With an [`Evidence::checked_commit`], the commit lands only together with that later one.
    Passed {
        report: CheckReport,
        evidence: Evidence,
    },
    Failed(LandingResult),
    /// The change may land, but not as this commit, whose message contradicts the measurement.
    Outdated,
}

/// The reason why a prepared change does not land.
pub struct ChangeFailure {
    pub result: LandingResult,
    /// The tree as a rejecting commit hook has left it.
    pub rewritten_tree: Option<Oid>,
}

impl From<LandingResult> for ChangeFailure {
    fn from(result: LandingResult) -> Self {
        Self { result, rewritten_tree: None }
    }
}

/// Returns the error for a command whose change has not landed with `result`. `rejection_hint`
/// applies if a check, a hook or the guard has rejected it.
pub fn describe_landing_failure(result: LandingResult, rejection_hint: &str) -> anyhow::Error {
    match result {
        LandingResult::Rejected(rejection) => {
            let headline = rejection.add_test_details(&rejection.format_headline());
            let output = match &rejection {
                Rejection::Check { output, .. } | Rejection::Hook { output } => {
                    output.format_tail()
                }
                _ => String::new(),
            };
            error_with_hint(format!("{headline}\n{output}"), rejection_hint)
        }
        LandingResult::Stopped(IncompleteReason::CheckoutConflict, reason) => error_with_hint(
            reason,
            "commit or move the conflicting files, or finish the running git command",
        ),
        _ => anyhow::anyhow!("the landing was interrupted"),
    }
}
