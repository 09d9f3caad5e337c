//! Measures a task's commit: runs its checks, and examines its new tests and its changes to old ones.

use anyhow::Result;
use tickoff_core::outcome::{Evidence, EvidenceStatus, LandingResult, Rejection};
use tickoff_core::pending::CheckedState;
use tickoff_core::test_review::TestChanges;
use tickoff_sys::git::{ObjectStore, Oid, format_tree_revision};
use tickoff_util::text::compute_digest;

use super::candidate::Candidate;
use super::check_batcher::{BatchOutcome, BatchRequest, CheckBatcher};
use super::host::LandingHost;
use super::requirements::DueChecks;
use super::test_changes::{OldChecks, TestInspection};
use crate::check::{
    CheckHost, CheckOutcome, CheckPriority, CheckReport, CheckRequest, CheckRunner, CommitKind,
    CommitSubject,
};
use crate::proof::{ProofEnvironment, ProofJob};
use crate::separation::SeparatedWork;
use crate::slots::{SavedWork, TaskContext};

/// Everything that the results of a measurement depend on.
#[derive(Clone, PartialEq)]
pub struct MeasurementKey {
    pub base: Oid,
    pub tree: Oid,
    pub due_checks: DueChecks,
    /// The checks that run the old tests, or `None` if the guard is disabled.
    pub old_checks: Option<OldChecks>,
    /// Whether `--require-tests` is set, and the work changes source code.
    pub is_proof_required: bool,
}

impl MeasurementKey {
    /// Returns the form of the key that holds for other commits and processes. `ticked_tree` is the
    /// tree of the commit.
    pub async fn to_checked_state(
        &self,
        objects: &ObjectStore,
        ticked_tree: &Oid,
    ) -> Result<CheckedState> {
        let requirements = (&self.due_checks, &self.old_checks, self.is_proof_required);
        Ok(CheckedState {
            tree: objects.resolve_revision(ticked_tree).await?,
            parent_tree: objects.resolve_revision(&format_tree_revision(&self.base)).await?,
            requirements_hash: compute_digest(&serde_json::to_string(&requirements)?),
        })
    }
}

/// The results for a commit that has passed its checks. They also hold for the commit that is
/// created from the same work on the same base after a review.
pub struct Measurement {
    pub key: MeasurementKey,
    pub report: CheckReport,
    /// The commit on which the project's checks have run, if `report` is that of a whole batch.
    pub batch_tip: Option<Oid>,
    /// The new tests on the old code. Pending runs take place after the landing.
    pub proof_job: ProofJob,
    /// `None` if there is nothing for a test reviewer to decide.
    pub test_changes: Option<TestChanges>,
}

impl Measurement {
    pub fn list_changed_tests(&self) -> Vec<String> {
        self.test_changes.as_ref().map(TestChanges::list_changed_tests).unwrap_or_default()
    }

    /// Returns whether the results hold for a commit with `key`. Those of a batch hold only for the
    /// commits that were in it.
    pub fn is_valid_for(&self, key: &MeasurementKey) -> bool {
        self.key == *key && self.batch_tip.is_none()
    }

    /// Returns the evidence with which `commit` lands, once its test changes are approved.
    pub fn to_evidence(&self, commit: &Oid) -> Evidence {
        let mut evidence = Evidence {
            changed_tests: self.list_changed_tests(),
            checked_commit: self.batch_tip.clone().filter(|tip| tip != commit),
            ..self.report.to_evidence()
        };
        match self.proof_job.get_proof() {
            Ok(tests) => evidence.add_fail_to_pass(tests),
            Err(missing) if missing.is_conclusive() && !self.proof_job.has_pending_runs() => {}
            Err(_) => evidence.status = EvidenceStatus::Unmeasured,
        }
        evidence
    }
}

/// The inputs from which a [`Measurement`] is made.
pub struct MeasurementJob<'a> {
    pub check_runner: &'a CheckRunner,
    pub batcher: &'a CheckBatcher,
    /// Whether `candidate` may share the project's checks with other commits.
    pub is_batchable: bool,
    pub objects: &'a ObjectStore,
    pub candidate: &'a Candidate,
    /// The work from which `candidate` was created.
    pub work: &'a SavedWork,
    pub key: &'a MeasurementKey,
    pub separated_work: &'a SeparatedWork,
}

impl MeasurementJob<'_> {
    /// Returns the measurement, or else the result with which the landing ends.
    pub async fn measure_candidate(
        &self,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<Result<Measurement, LandingResult>> {
        let BatchOutcome { outcome, batch_tip } = self.run_due_checks(host, context).await?;
        let report = match outcome {
            CheckOutcome::Passed(report) => report,
            CheckOutcome::Failed(rejection) => return Ok(Err(LandingResult::Rejected(rejection))),
            CheckOutcome::Cancelled => return Ok(Err(LandingResult::INTERRUPTED)),
        };
        // This precedes the inspection, so that no review is paid for work that is rejected anyway.
        let proof_job = match self.prove_change(&report, host, context).await? {
            Ok(proof_job) => proof_job,
            Err(result) => return Ok(Err(result)),
        };
        let mut test_changes = None;
        if let Some(old_checks) = &self.key.old_checks {
            let inspection = TestInspection {
                check_runner: self.check_runner,
                objects: self.objects,
                work: self.work,
                separated_work: self.separated_work,
                report: &report,
                old_checks,
            };
            let Some(findings) = inspection.collect_findings(host, context).await? else {
                return Ok(Err(LandingResult::INTERRUPTED));
            };
            test_changes = inspection.attach_patch(findings).await?;
        }
        Ok(Ok(Measurement { key: self.key.clone(), report, batch_tip, proof_job, test_changes }))
    }

    /// Prepares the run of the new tests on the old code, and performs it only if the landing
    /// depends on it. Returns the job, or else the result with which the landing ends.
    async fn prove_change(
        &self,
        report: &CheckReport,
        host: &mut impl CheckHost,
        context: &TaskContext<'_>,
    ) -> Result<Result<ProofJob, LandingResult>> {
        let Self { check_runner: runner, objects, .. } = *self;
        let mut job =
            ProofJob::prepare(objects, &self.key.base, self.separated_work, report).await?;
        if !self.key.is_proof_required || job.get_proof().is_ok() {
            return Ok(Ok(job));
        }
        let priority = CheckPriority::Normal;
        job.run_tests(&mut ProofEnvironment { runner, host, objects, priority }, context).await?;
        Ok(match job.get_proof() {
            _ if job.has_pending_runs() => Err(LandingResult::INTERRUPTED),
            Ok(_) => Ok(job),
            Err(missing) => Err(LandingResult::Rejected(Rejection::Unproved(missing))),
        })
    }

    async fn run_due_checks(
        &self,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<BatchOutcome> {
        let progress = &self.work.progress;
        let request = CheckRequest {
            expects_failure: progress.red_reason.is_some(),
            unstable_tests: &progress.unstable_tests,
            reviews_vanished_tests: self.key.old_checks.is_some(),
            ..self.key.due_checks.to_request()
        };
        if self.batcher.is_enabled() && !request.project_checks.is_empty() {
            return Box::pin(self.run_batched_checks(&request, host, context)).await;
        }
        let parent = self.candidate.parent.clone();
        let outcome = self.check_candidate(&request, parent, host, context).await?;
        Ok(BatchOutcome { outcome, batch_tip: None })
    }

    /// Runs the project's checks in a batch, and then the tasks' own checks on `candidate` itself.
    async fn run_batched_checks(
        &self,
        request: &CheckRequest<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<BatchOutcome> {
        let project_request = CheckRequest { task_checks: &[], ..*request };
        let batch_request = BatchRequest {
            runner: self.check_runner,
            candidate: self.candidate,
            checks: &project_request,
            is_batchable: self.is_batchable,
            permit_count: host.count_check_permits(),
        };
        let check_commit =
            async |base: Oid| self.check_candidate(&project_request, base, host, context).await;
        let mut batch = self.batcher.check_in_batch(&batch_request, check_commit, context).await?;
        if let CheckOutcome::Passed(report) = &mut batch.outcome {
            let task_request = CheckRequest { project_checks: &[], ..*request };
            let parent = self.candidate.parent.clone();
            match self.check_candidate(&task_request, parent, host, context).await? {
                CheckOutcome::Passed(task_report) => report.results.extend(task_report.results),
                outcome => batch.outcome = outcome,
            }
        }
        Ok(batch)
    }

    /// Checks `candidate`, and compares it with its ancestor `base`.
    async fn check_candidate(
        &self,
        request: &CheckRequest<'_>,
        base: Oid,
        host: &mut impl CheckHost,
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        let mut subject = CommitSubject {
            host,
            objects: self.objects,
            commit: self.candidate.commit.clone(),
            parent: Some(base),
            kind: CommitKind::AgentWork,
        };
        self.check_runner.check_change(&mut subject, request, context).await
    }
}
