//! Creates and checks a commit that does not land yet. It takes the steps of the merge queue, but on
//! a base of the caller's choice, and it occupies no position there.

use anyhow::Result;
use tickoff_core::outcome::{Evidence, LandingResult};
use tickoff_core::pending::PendingWork;
use tickoff_sys::git::Oid;

use super::change::{Change, ChangeBase, ChangeFailure, Preparation, VerificationResult};
use super::commit::{CommitResult, create_commit};
use super::host::LandingHost;
use super::task_change::TaskChange;
use crate::check::CheckPriority;
use crate::proof::ProofEnvironment;
use crate::slots::TaskContext;

/// Returns the record of a checked commit of `change` on `base`, without its parents, or else the
/// reason why there is none. In both cases, the work of `change` is rebased and has to be saved.
pub(super) async fn create_pending_commit(
    change: &mut TaskChange<'_>,
    base: &ChangeBase<'_>,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Result<Result<PendingWork, LandingResult>> {
    let failure: ChangeFailure = loop {
        let (prepared, conditions) = match change.apply_to_base(base, host, context).await? {
            Preparation::Ready(prepared, conditions) => (prepared, conditions),
            Preparation::Rejected(rejection) => break LandingResult::Rejected(rejection).into(),
            Preparation::Withdrawn(result) => return Ok(Err(result)),
        };
        let spec = prepared.to_commit_spec(base.commit);
        let commit = match create_commit(change.target, &spec, host, context).await? {
            CommitResult::Created(commit) => commit,
            CommitResult::Rejected { rejection, rewritten_tree } => {
                break ChangeFailure { result: LandingResult::Rejected(rejection), rewritten_tree };
            }
        };
        change.record_commit(&commit);
        let candidate = prepared.to_candidate(commit.clone(), base.commit.clone());
        let verification = change.verify_candidate(&candidate, &conditions, host, context);
        let evidence = match Box::pin(verification).await? {
            VerificationResult::Passed { evidence, .. } => evidence,
            VerificationResult::Failed(result) => break result.into(),
            VerificationResult::Outdated => continue,
        };
        let evidence = complete_proof(change, &commit, host, context).await.unwrap_or(evidence);

        *change.work = change.rebased_work.clone();
        let work = &mut *change.work;
        work.agent_head = Some(commit.clone());
        let progress = &mut work.progress;
        return Ok(Ok(PendingWork {
            task: change.key.clone(),
            base: base.commit.clone(),
            tree: change.target.repo.objects.resolve_revision(&work.tree).await?,
            original_commit: progress.pending_commit.get_or_insert_with(|| commit.clone()).clone(),
            commit,
            status_updates: prepared.status_updates,
            details: progress.get_landing_details(evidence),
            checked_state: conditions.checked_state,
            content_hash: progress.content_hash.clone(),
            message_count: progress.delivered_message_count,
            is_pull_request: !change.ticks_plan,
            ..PendingWork::default()
        }));
    };
    change.record_failure(&failure);
    Ok(Err(failure.result))
}

/// Runs the new tests on the old code now, because the user needs that evidence for the review.
/// Returns the new evidence, if there was anything to run.
async fn complete_proof(
    change: &mut TaskChange<'_>,
    commit: &Oid,
    host: &mut impl LandingHost,
    context: &TaskContext<'_>,
) -> Option<Evidence> {
    let measurement = change.measurement.as_mut()?;
    if !measurement.proof_job.has_pending_runs() {
        return None;
    }
    let mut environment = ProofEnvironment {
        runner: change.check_runner,
        host,
        objects: &change.target.repo.objects,
        priority: CheckPriority::Normal,
    };
    if let Err(error) = Box::pin(measurement.proof_job.run_tests(&mut environment, context)).await {
        context.logger.warn(format!("the new tests have not run on the old code: {error:#}"));
    }
    Some(measurement.to_evidence(commit))
}
