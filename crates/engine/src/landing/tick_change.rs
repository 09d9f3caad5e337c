//! Prepares the tick of a manual task for the merge queue, for `tickoff tick`. It is a commit like a
//! task's, so that it also reaches a branch that is not checked out, and an outside tracker.

use anyhow::{Context, Result};
use tickoff_core::outcome::{Evidence, LandingResult};
use tickoff_core::plan::{StatusUpdate, TaskKey};
use tickoff_sys::git::format_tree_revision;

use super::candidate::Candidate;
use super::change::{Change, ChangeBase, Preparation, PreparedChange, VerificationResult};
use super::host::LandingHost;
use super::message::{CommitEvidence, compose_message};
use super::requirements::DueChecks;
use super::target::BranchTarget;
use super::tick::apply_updates_to_tree;
use crate::check::CheckReport;
use crate::slots::TaskContext;

pub struct TickChange<'a> {
    pub target: &'a BranchTarget,
    pub key: &'a TaskKey,
    pub uses_conventional_commits: bool,
}

impl Change for TickChange<'_> {
    type Conditions = ();

    async fn apply_to_base(
        &mut self,
        base: &ChangeBase<'_>,
        _host: &mut impl LandingHost,
        _context: &TaskContext<'_>,
    ) -> Result<Preparation<()>> {
        let task = base.plan.get_task(self.key).context("the task is no longer in the plan")?;
        if task.is_done {
            return Ok(Preparation::Withdrawn(LandingResult::Landed {
                commit: None,
                evidence: Evidence::default(),
                has_passed_project_checks: false,
            }));
        }
        let status_updates = vec![StatusUpdate {
            task: self.key.clone(),
            notes: Vec::new(),
            summaries: vec!["A manual task, which `tickoff tick` has marked as done.".into()],
            is_undo: false,
        }];
        let BranchTarget { repo, source, .. } = self.target;
        let tree = format_tree_revision(base.commit);
        let ticked_tree =
            apply_updates_to_tree(repo, &tree, &**source, base.plan, &status_updates).await?;
        let prepared = PreparedChange {
            tree: ticked_tree.tree,
            plan_is_tracked: ticked_tree.plan_is_tracked,
            message: compose_message(
                &[task],
                &status_updates,
                None,
                &CommitEvidence::default(),
                self.uses_conventional_commits,
            ),
            status_updates,
            saved_work_refs: Vec::new(),
            due_checks: DueChecks { checks: Vec::new(), project_check_count: 0 },
            is_likely_to_land: true,
        };
        Ok(Preparation::Ready(prepared, ()))
    }

    /// No check runs, because only the plan changes.
    async fn verify_candidate(
        &mut self,
        _candidate: &Candidate,
        _conditions: &(),
        _host: &mut impl LandingHost,
        _context: &TaskContext<'_>,
    ) -> Result<VerificationResult> {
        let report = CheckReport::default();
        Ok(VerificationResult::Passed { evidence: report.to_evidence(), report })
    }
}
