//! Prepares the revert of a task's commits for the merge queue, for `tickoff undo`.

use anyhow::{Result, bail};
use tickoff_core::outcome::{LandingResult, Rejection};
use tickoff_core::plan::trailers::parse_notes;
use tickoff_core::plan::{StatusUpdate, TaskKey};
use tickoff_util::secrets::redact;
use tickoff_util::shell_command::ShellCommand;

use super::candidate::Candidate;
use super::change::{
    Change, ChangeBase, ChangeFailure, Preparation, PreparedChange, VerificationResult,
};
use super::host::LandingHost;
use super::message::compose_revert_message;
use super::rebase::rebase_work;
use super::requirements::{DueChecks, inspect_work};
use super::revert::{AppliedRevert, Revert};
use super::target::BranchTarget;
use super::tick::apply_updates_to_tree;
use crate::check::{CheckOutcome, CheckRequest, CheckRunner, CommitKind, CommitSubject};
use crate::journal::Stage;
use crate::separation::separate_work;
use crate::slots::{SavedWork, TaskContext};

pub struct RevertRequest<'a> {
    pub revert: &'a Revert,
    pub checks: &'a [ShellCommand],
    /// Whether the guard inspects the agent's part of `resolution`.
    pub is_guarded: bool,
    /// The revert as an agent has completed it. After a rejection, it holds the rebased files.
    pub resolution: Option<&'a mut SavedWork>,
}

pub struct RevertChange<'a> {
    pub target: &'a BranchTarget,
    pub check_runner: &'a CheckRunner,
    pub uses_conventional_commits: bool,
    pub request: RevertRequest<'a>,
    /// The revert on the base of the last preparation, without an agent's edits.
    pub applied: Option<AppliedRevert>,
    /// A copy of the request's resolution on that base.
    pub rebased_resolution: Option<SavedWork>,
}

impl RevertChange<'_> {
    fn list_status_updates(&self) -> Vec<StatusUpdate> {
        let Revert { commits, tasks } = self.request.revert;
        // Only these notes are removed from the plan. Any others were written by the user.
        let notes: Vec<_> =
            commits.iter().flat_map(|commit| parse_notes(&commit.message)).collect();
        let create_update = |task: &TaskKey| StatusUpdate {
            task: task.clone(),
            notes: notes.clone(),
            summaries: Vec::new(),
            is_undo: true,
        };
        tasks.iter().map(create_update).collect()
    }

    /// Applies the guard to what the agent has changed in `applied`. The user has asked for the rest.
    async fn inspect_resolution(
        &self,
        applied: &AppliedRevert,
        resolution: &SavedWork,
    ) -> Result<Option<Rejection>> {
        let objects = &self.target.repo.objects;
        let base = objects.write_commit(&applied.tree, &[&applied.base], "Reverted\n").await?;
        let edits = SavedWork { base, ..resolution.clone() };
        let mut findings = inspect_work(objects, &edits, "").await?.rejections;
        for path in separate_work(objects, &edits, self.request.checks).await?.list_edited_paths() {
            if !applied.conflicted_files.contains(&path) {
                findings.push(format!(
                    "{path} has no conflict, so its tests or settings must stay as the revert left them"
                ));
            }
        }
        let findings = Vec::from_iter(findings.iter().map(|finding| redact(finding).into_owned()));
        Ok((!findings.is_empty()).then_some(Rejection::Guard { findings }))
    }
}

impl Change for RevertChange<'_> {
    type Conditions = ();

    async fn apply_to_base(
        &mut self,
        base: &ChangeBase<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<Preparation<()>> {
        let target = self.target;
        let RevertRequest { revert, checks, is_guarded, .. } = self.request;
        let is_open = |key| base.plan.get_task(key).is_some_and(|task| !task.is_done);
        if revert.tasks.iter().all(is_open) {
            bail!("the task is already unticked");
        }
        let applied = revert.apply_to_commit(target, base.commit, host, context).await?;
        self.applied = Some(applied.clone());
        let (tree, rejection) = match self.request.resolution.as_deref().cloned() {
            Some(mut work) => {
                let objects = &target.repo.objects;
                let mut rejection =
                    rebase_work(&mut work, base.commit, objects, host, context).await?;
                if rejection.is_none() && is_guarded {
                    rejection = self.inspect_resolution(&applied, &work).await?;
                }
                (self.rebased_resolution.insert(work).tree.clone(), rejection)
            }
            None if applied.conflicted_files.is_empty() => (applied.tree, None),
            None => {
                let files = applied.conflicted_files;
                (applied.tree, Some(Rejection::Conflict { files, details: String::new() }))
            }
        };
        if let Some(rejection) = rejection {
            return Ok(Preparation::Rejected(rejection));
        }

        context.logger.record_stage(Stage::Committing);
        let status_updates = self.list_status_updates();
        let unticked_tree =
            apply_updates_to_tree(&target.repo, &tree, &*target.source, base.plan, &status_updates)
                .await?;
        let prepared = PreparedChange {
            plan_is_tracked: unticked_tree.plan_is_tracked,
            tree: unticked_tree.tree,
            message: compose_revert_message(
                &revert.list_commit_ids(),
                &revert.get_oldest_commit().message,
                &revert.tasks,
                self.rebased_resolution.is_some(),
                self.uses_conventional_commits,
            ),
            status_updates,
            // An agent's unfinished resolution is obsolete too, if the conflict no longer exists.
            saved_work_refs: vec![target.get_task_ref(context.logger.key)],
            due_checks: DueChecks { checks: checks.to_vec(), project_check_count: checks.len() },
            is_likely_to_land: true,
        };
        Ok(Preparation::Ready(prepared, ()))
    }

    fn record_failure(&mut self, failure: &ChangeFailure) {
        if let (Some(work), Some(rebased)) =
            (&mut self.request.resolution, &self.rebased_resolution)
        {
            **work = rebased.clone();
            if let Some(tree) = &failure.rewritten_tree {
                work.tree.clone_from(tree);
            }
        }
    }

    /// A revert is not reviewed, because the user has asked for it, and so for the loss of its tests.
    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        _conditions: &(),
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<VerificationResult> {
        let mut subject = CommitSubject {
            host,
            objects: &self.target.repo.objects,
            commit: candidate.commit.clone(),
            parent: Some(candidate.parent.clone()),
            kind: CommitKind::Revert,
        };
        let request = CheckRequest {
            project_checks: self.request.checks,
            reviews_vanished_tests: true,
            ..CheckRequest::default()
        };
        Ok(match self.check_runner.check_change(&mut subject, &request, context).await? {
            CheckOutcome::Passed(report) => {
                VerificationResult::Passed { evidence: report.to_evidence(), report }
            }
            CheckOutcome::Failed(rejection) => {
                VerificationResult::Failed(LandingResult::Rejected(rejection))
            }
            CheckOutcome::Cancelled => VerificationResult::Failed(LandingResult::INTERRUPTED),
        })
    }
}
