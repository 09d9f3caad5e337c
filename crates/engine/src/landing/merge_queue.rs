//! The one path by which a change reaches the branch: prepare it on its base, commit it, check that
//! commit, and update the branch to exactly that commit. The base is the change's predecessor, which
//! is the last commit in the queue, or else the branch tip. With `--check-batch`, a later commit may be
//! checked instead, and the branch is then updated to that one.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use anyhow::Result;
use tickoff_core::outcome::{IncompleteReason, LandingResult};
use tickoff_core::pending::PendingWork;
use tickoff_core::plan::TaskKey;
use tickoff_core::scheduler::QueuedCommit;
use tickoff_sys::git::Oid;

use super::branch_update::BranchUpdater;
use super::candidate::RefUpdateResult;
use super::change::{Change, ChangeBase, ChangeFailure, Preparation, VerificationResult};
use super::check_batcher::CheckBatcher;
use super::commit::{CommitResult, create_commit, run_post_commit_hook};
use super::detection::CheckDetector;
use super::host::LandingHost;
use super::measurement::Measurement;
use super::pending_commit::create_pending_commit;
use super::queue::{QueueDecision, QueuePosition, ReadyCommit, SpeculativeQueue};
use super::requirements::LandingRequirements;
use super::revert::AppliedRevert;
use super::revert_change::{RevertChange, RevertRequest};
use super::target::BranchTarget;
use super::task_change::TaskChange;
use super::tick_change::TickChange;
use crate::check::CheckRunner;
use crate::slots::{SavedWork, TaskContext};

pub struct MergeQueue {
    pub target: BranchTarget,
    pub uses_conventional_commits: bool,
    pub queue: SpeculativeQueue,
    /// Detects the checks of each commit. It is `None` if the user has configured the checks.
    pub detector: Option<CheckDetector>,
    pub check_runner: CheckRunner,
    pub batcher: CheckBatcher,
}

/// A task's finished work.
pub struct TaskSubmission<'a> {
    pub key: &'a TaskKey,
    /// After a rejection, it holds the rebased files from which a repair starts, and the caller must
    /// save it.
    pub work: &'a mut SavedWork,
    /// The last results of `work`, so that a landing after a review repeats no check on the same base.
    pub measurement: &'a mut Option<Measurement>,
    pub requirements: &'a LandingRequirements<'a>,
}

/// Where a pending commit is created.
pub struct PendingTarget<'a> {
    /// `None` for the branch tip.
    pub base_commit: Option<&'a Oid>,
    /// The unlanded tasks in `base_commit`.
    pub base_tasks: &'a [TaskKey],
    pub ticks_plan: bool,
}

/// The result of one attempt to land a change on one base.
enum SubmissionResult {
    Finished(LandingResult),
    /// The predecessor has not landed, so the change needs another base.
    PredecessorFailed,
    /// The commit has passed its checks, but someone else has moved the branch.
    TipChanged,
    /// See [`VerificationResult::Outdated`].
    Outdated,
}

impl MergeQueue {
    /// Lands the work of `submission`.
    pub async fn land_task(
        &self,
        submission: TaskSubmission<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let mut change = self.create_task_change(submission, &self.batcher);
        self.submit_change(&mut change, host, context).await
    }

    /// Commits and checks the work of `submission`, but does not move the branch. Returns its record,
    /// or else the result of the landing.
    pub async fn check_task(
        &self,
        submission: TaskSubmission<'_>,
        target: &PendingTarget<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<Result<PendingWork, LandingResult>> {
        let (tip, plan) = self.target.read_tip_and_plan().await?;
        let commit = target.base_commit.unwrap_or(&tip);
        let base = ChangeBase { commit, plan: &plan, preceding_tasks: target.base_tasks };
        // A batch consists of commits in the queue.
        let batcher = CheckBatcher::new(1);
        let mut change = self.create_task_change(submission, &batcher);
        change.ticks_plan = target.ticks_plan;
        create_pending_commit(&mut change, &base, host, context).await
    }

    fn create_task_change<'a>(
        &'a self,
        submission: TaskSubmission<'a>,
        batcher: &'a CheckBatcher,
    ) -> TaskChange<'a> {
        let TaskSubmission { key, work, measurement, requirements } = submission;
        TaskChange {
            target: &self.target,
            detector: self.detector.as_ref(),
            check_runner: &self.check_runner,
            batcher,
            allows_batching: batcher.is_enabled() && !requirements.checks_only_at_end,
            uses_conventional_commits: self.uses_conventional_commits,
            ticks_plan: true,
            key,
            requirements,
            rebased_work: work.clone(),
            work,
            measurement,
            project_checks: requirements.checks.to_vec(),
        }
    }

    /// Lands a commit that only ticks the task `key`. The result has no commit if the task is done.
    pub async fn land_tick(
        &self,
        key: &TaskKey,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let uses_conventional_commits = self.uses_conventional_commits;
        let mut change = TickChange { target: &self.target, key, uses_conventional_commits };
        self.submit_change(&mut change, host, context).await
    }

    /// Lands a commit that reverts and unticks the tasks of `request`. Also returns the revert on
    /// the last base that was tried.
    pub async fn land_revert(
        &self,
        request: RevertRequest<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<(LandingResult, Option<AppliedRevert>)> {
        let mut change = RevertChange {
            target: &self.target,
            check_runner: &self.check_runner,
            uses_conventional_commits: self.uses_conventional_commits,
            request,
            applied: None,
            rebased_resolution: None,
        };
        let result = self.submit_change(&mut change, host, context).await?;
        Ok((result, change.applied))
    }

    /// Tries to land `change` until it has a result on a base that is on the branch.
    async fn submit_change(
        &self,
        change: &mut impl Change,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<LandingResult> {
        let task = context.logger.key;
        let mut has_passed_before = false;
        let submission_time = Instant::now();
        let acquire_position = || self.queue.acquire_position(submission_time);
        while let Some(position) =
            context.cancel_token.run_until_cancelled(acquire_position()).await
        {
            match self.try_land(change, position?, has_passed_before, host, context).await? {
                SubmissionResult::Finished(result) => {
                    if let LandingResult::Landed { commit: Some(commit), .. } = &result {
                        tracing::debug!(%task, %commit, "landed");
                        self.finish_landing(commit, host, context).await;
                    }
                    return Ok(result);
                }
                SubmissionResult::PredecessorFailed => {
                    tracing::debug!(%task, "resubmitting: the predecessor has not landed");
                }
                SubmissionResult::Outdated => {
                    tracing::debug!(%task, "resubmitting: the commit message is outdated");
                }
                SubmissionResult::TipChanged => {
                    tracing::debug!(%task, "resubmitting: the branch has moved");
                    has_passed_before = true;
                }
            }
        }
        Ok(LandingResult::INTERRUPTED)
    }

    /// Makes one attempt at `position`. `has_passed_before` is whether `change` has passed its checks
    /// on another base.
    async fn try_land(
        &self,
        change: &mut impl Change,
        mut position: QueuePosition<'_>,
        has_passed_before: bool,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<SubmissionResult> {
        // Reading the plan would wait for the predecessor's branch update, which reads it anyway.
        let (parent, plan) = match position.predecessor() {
            Some(predecessor) => (predecessor.clone(), self.target.source.get_cached_plan()),
            None => self.target.read_tip_and_plan().await?,
        };
        let base =
            ChangeBase { commit: &parent, plan: &plan, preceding_tasks: &position.preceding_tasks };
        let (prepared, conditions) = match change.apply_to_base(&base, host, context).await? {
            Preparation::Ready(prepared, conditions) => (prepared, conditions),
            Preparation::Rejected(rejection) => {
                let failure = LandingResult::Rejected(rejection).into();
                return Ok(confirm_failure(change, failure, position, context).await);
            }
            Preparation::Withdrawn(result) => return Ok(SubmissionResult::Finished(result)),
        };

        let spec = prepared.to_commit_spec(&parent);
        let commit = match create_commit(&self.target, &spec, host, context).await {
            Ok(CommitResult::Created(commit)) => commit,
            Err(error) => return confirm_error(error, position, context).await,
            Ok(CommitResult::Rejected { rejection, rewritten_tree }) => {
                let failure =
                    ChangeFailure { result: LandingResult::Rejected(rejection), rewritten_tree };
                return Ok(confirm_failure(change, failure, position, context).await);
            }
        };
        tracing::debug!(task = %context.logger.key, %commit, %parent, "created a candidate");
        change.record_commit(&commit);

        if has_passed_before || prepared.is_likely_to_land {
            position.enqueue_commit(QueuedCommit {
                task: context.logger.key.clone(),
                commit: commit.clone(),
                parent: parent.clone(),
                status_updates: prepared.status_updates.clone(),
            });
        } else {
            position.leave_queue();
        }
        let candidate = prepared.to_candidate(commit, parent);
        // This repeats only if the commit has passed in a batch that cannot land as a whole.
        loop {
            // The verification is cancelled if the predecessor fails, because it then has no meaning.
            let verify = async |cancel_token: &_| {
                let context = TaskContext { cancel_token, env: context.env.clone(), ..*context };
                Box::pin(change.verify_candidate(&candidate, &conditions, host, &context)).await
            };
            let predecessor_failure = position.wait_for_predecessor_failure();
            let verification =
                context.cancel_token.run_with_cancel_event(predecessor_failure, verify);
            let verification = match verification.await {
                Ok(verification) => verification,
                Err(error) => return confirm_error(error, position, context).await,
            };
            let (report, evidence) = match verification {
                VerificationResult::Passed { report, evidence } => (report, evidence),
                VerificationResult::Failed(result) => {
                    return Ok(confirm_failure(change, result.into(), position, context).await);
                }
                VerificationResult::Outdated => return Ok(SubmissionResult::Outdated),
            };
            let checked_commit = evidence.checked_commit.clone();
            let ready = ReadyCommit { candidate: candidate.clone(), checked_commit };
            let landed = LandingResult::Landed {
                commit: Some(candidate.commit.clone()),
                evidence,
                has_passed_project_checks: prepared.due_checks.includes_project_checks(),
            };
            match self.land_candidate(change, ready, landed, position, host, context).await? {
                Continue(same_position) => position = same_position,
                Break(result) => {
                    if matches!(result, SubmissionResult::Finished(LandingResult::Landed { .. })) {
                        self.check_runner.record_landing(&report);
                    }
                    return Ok(result);
                }
            }
        }
    }

    /// Waits for the predecessors of `ready`, and updates the branch, with the result `landed`.
    /// Returns `position` if the commit has to be verified again.
    async fn land_candidate<'a>(
        &self,
        change: &mut impl Change,
        ready: ReadyCommit,
        landed: LandingResult,
        position: QueuePosition<'a>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<ControlFlow<SubmissionResult, QueuePosition<'a>>> {
        let candidate = &ready.candidate;
        let decision = position.wait_for_decision(&ready, context.cancel_token).await;
        tracing::debug!(commit = %candidate.commit, ?decision, "queue decision");
        match decision {
            QueueDecision::UpdateBranch => {}
            QueueDecision::VerifyAgain => return Ok(Continue(position)),
            QueueDecision::Interrupted => {
                return Ok(Break(SubmissionResult::Finished(LandingResult::INTERRUPTED)));
            }
            QueueDecision::Invalidated => return Ok(Break(SubmissionResult::PredecessorFailed)),
            QueueDecision::BatchFailed if !candidate.has_landed(&self.target.repo).await? => {
                return Ok(Break(SubmissionResult::PredecessorFailed));
            }
            QueueDecision::BatchFailed | QueueDecision::LandedInBatch => {
                position.mark_landed();
                return Ok(Break(SubmissionResult::Finished(landed)));
            }
        }
        let updater = BranchUpdater::new(&self.target);
        let update =
            position.land_batch(&ready, async |batch| updater.advance_branch(batch, context).await);
        let (result, ()) =
            tokio::join!(biased; update, host.preload_commit(&candidate.commit, context));
        let result = result?;
        if result.is_continue() {
            change.disable_batching();
        }
        Ok(result.map_break(|result| match result {
            RefUpdateResult::Updated => SubmissionResult::Finished(landed),
            RefUpdateResult::TipChanged => SubmissionResult::TipChanged,
            RefUpdateResult::Refused(reason) => SubmissionResult::Finished(LandingResult::Stopped(
                IncompleteReason::CheckoutConflict,
                reason,
            )),
        }))
    }

    /// Runs the steps after `commit` has landed. An error cannot undo that, so it is only a warning.
    async fn finish_landing(
        &self,
        commit: &Oid,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) {
        if let Some(detector) = &self.detector {
            detector.record_landing(commit);
        }
        if let Err(error) = run_post_commit_hook(&self.target, commit, host, context).await {
            context.logger.warn(format!("the post-commit hook did not run: {error:#}"));
        }
    }
}

/// Returns `error` unless the predecessor fails, which may have caused it by breaking the setup.
async fn confirm_error(
    error: anyhow::Error,
    mut position: QueuePosition<'_>,
    context: &TaskContext<'_>,
) -> Result<SubmissionResult> {
    position.leave_queue();
    match context.cancel_token.run_until_cancelled(position.wait_for_predecessor()).await {
        Some(false) => Ok(SubmissionResult::PredecessorFailed),
        Some(true) | None => Err(error),
    }
}

/// Leaves the queue and waits for the predecessor, because `failure` counts only on a base that lands.
async fn confirm_failure(
    change: &mut impl Change,
    failure: ChangeFailure,
    mut position: QueuePosition<'_>,
    context: &TaskContext<'_>,
) -> SubmissionResult {
    position.leave_queue();
    match context.cancel_token.run_until_cancelled(position.wait_for_predecessor()).await {
        None => SubmissionResult::Finished(LandingResult::INTERRUPTED),
        Some(false) => SubmissionResult::PredecessorFailed,
        Some(true) => {
            change.record_failure(&failure);
            SubmissionResult::Finished(failure.result)
        }
    }
}
