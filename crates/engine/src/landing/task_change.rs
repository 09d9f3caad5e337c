//! A task's finished work in the merge queue: rebases it, applies the guard, ticks it, and decides
//! from the measurement of its commit whether it lands.

use anyhow::Result;
use tickoff_core::outcome::{Evidence, IncompleteReason, LandingResult, Rejection};
use tickoff_core::pending::CheckedState;
use tickoff_core::plan::{Exclusion, Plan, Task, TaskKey};
use tickoff_core::test_review::TestReviewRequest;
use tickoff_sys::git::Oid;
use tickoff_util::shell_command::ShellCommand;

use super::candidate::Candidate;
use super::change::{
    Change, ChangeBase, ChangeFailure, Preparation, PreparedChange, VerificationResult,
};
use super::check_batcher::CheckBatcher;
use super::detection::CheckDetector;
use super::host::LandingHost;
use super::measurement::{Measurement, MeasurementJob, MeasurementKey};
use super::message::{CommitEvidence, append_revision_trailer, compose_message};
use super::rebase::rebase_work;
use super::requirements::LandingRequirements;
use super::target::BranchTarget;
use super::test_changes::OldChecks;
use super::tick::apply_updates_to_tree;
use crate::check::{CheckReport, CheckRunner};
use crate::journal::Stage;
use crate::separation::{SeparatedWork, separate_work};
use crate::slots::{SavedWork, TaskContext};
use crate::source::TaskSource;

pub struct TaskChange<'a> {
    pub target: &'a BranchTarget,
    pub detector: Option<&'a CheckDetector>,
    pub check_runner: &'a CheckRunner,
    pub batcher: &'a CheckBatcher,
    /// Whether the work may share the project's checks with other tasks.
    pub allows_batching: bool,
    pub uses_conventional_commits: bool,
    /// Whether the commit has the tick, if the plan is tracked.
    pub ticks_plan: bool,
    pub key: &'a TaskKey,
    pub requirements: &'a LandingRequirements<'a>,
    pub work: &'a mut SavedWork,
    /// The last measurement of `work`, on any base.
    pub measurement: &'a mut Option<Measurement>,
    /// A copy of `work` on the base of the last preparation. That base may never land, so the copy
    /// replaces `work` only in [`Change::record_failure`].
    pub rebased_work: SavedWork,
    /// The project's checks, as they apply to `rebased_work`.
    pub project_checks: Vec<ShellCommand>,
}

/// What one preparation passes on to the verification of its commit.
pub struct TaskConditions {
    key: MeasurementKey,
    separated_work: SeparatedWork,
    expectation: Expectation,
    is_batchable: bool,
    dropped_gate_count: usize,
    pub checked_state: CheckedState,
    /// The result of the task's pending commit, if that has the same `checked_state`.
    reusable_evidence: Option<Evidence>,
}

/// The predicted results of a measurement. A commit is created before it is measured, so its message
/// and its position in the queue depend on them. If the results differ, the commit is created again.
#[derive(PartialEq)]
struct Expectation {
    needs_test_review: bool,
    /// The number of existing tests and files whose change a reviewer has to approve.
    changed_test_count: usize,
    has_known_failures: bool,
}

impl Change for TaskChange<'_> {
    type Conditions = TaskConditions;

    async fn apply_to_base(
        &mut self,
        base: &ChangeBase<'_>,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<Preparation<TaskConditions>> {
        let Some(task) = base.plan.get_task(self.key) else {
            let reason = "it is no longer in the plan".into();
            let result = LandingResult::Stopped(IncompleteReason::Removed, reason);
            return Ok(Preparation::Withdrawn(result));
        };
        let is_follow_up = self.work.progress.revised_commit.is_some();
        if let Some(reason) = describe_withdrawal(task, &*self.target.source, is_follow_up) {
            let result = LandingResult::Stopped(IncompleteReason::Removed, reason);
            return Ok(Preparation::Withdrawn(result));
        }
        let content_hash = base.plan.compute_content_hash(task);
        if content_hash != self.work.progress.content_hash {
            self.work.progress.content_hash = content_hash;
            self.work.progress.title = task.title.clone();
            let rejection = Rejection::TaskEdited { text: base.plan.get_text(task) };
            return Ok(Preparation::Withdrawn(LandingResult::Rejected(rejection)));
        }

        if !(self.requirements.can_follow)(base.preceding_tasks) {
            return Ok(Preparation::Withdrawn(LandingResult::AwaitsBaseTask));
        }

        let repo = &self.target.repo;
        self.rebased_work = self.work.clone();
        if let Some(conflict) =
            rebase_work(&mut self.rebased_work, base.commit, &repo.objects, host, context).await?
        {
            return Ok(Preparation::Rejected(conflict));
        }
        context.logger.record_stage(Stage::Committing);
        if let Some(detector) = self.detector {
            self.project_checks =
                detector.find_checks(repo, &self.rebased_work, host, context).await?;
        }
        self.prepare_rebased_work(base, context).await
    }

    fn record_commit(&mut self, commit: &Oid) {
        if let Some(detector) = self.detector {
            detector.record_commit(commit, &self.project_checks);
        }
    }

    async fn verify_candidate(
        &mut self,
        candidate: &Candidate,
        conditions: &TaskConditions,
        host: &mut impl LandingHost,
        context: &TaskContext<'_>,
    ) -> Result<VerificationResult> {
        let TaskConditions { key, separated_work, expectation, is_batchable, .. } = conditions;
        if let Some(evidence) = conditions.reusable_evidence.clone() {
            return Ok(VerificationResult::Passed { report: CheckReport::default(), evidence });
        }
        if !self.requirements.wait_for_base_check(context.cancel_token).await {
            return Ok(VerificationResult::Failed(LandingResult::INTERRUPTED));
        }
        // The base check finds the known failures. It also drops the gates that fail, which changes
        // what counts as a test edit.
        let has_new_prediction = self.measurement.is_none()
            && self.predict_expectation(key, separated_work) != *expectation;
        if has_new_prediction || conditions.dropped_gate_count != self.count_dropped_gates() {
            return Ok(VerificationResult::Outdated);
        }
        let measurement =
            match self.measurement.take_if(|measurement| measurement.is_valid_for(key)) {
                Some(measurement) => measurement,
                None => {
                    let job = MeasurementJob {
                        check_runner: self.check_runner,
                        batcher: self.batcher,
                        is_batchable: *is_batchable && self.allows_batching,
                        objects: &self.target.repo.objects,
                        candidate,
                        work: &self.rebased_work,
                        key,
                        separated_work,
                    };
                    match job.measure_candidate(host, context).await? {
                        Ok(measurement) => measurement,
                        Err(result) => return Ok(VerificationResult::Failed(result)),
                    }
                }
            };
        let verification = self.evaluate_measurement(candidate, &measurement, expectation);
        *self.measurement = Some(measurement);
        Ok(verification)
    }

    fn disable_batching(&mut self) {
        self.allows_batching = false;
    }

    fn record_failure(&mut self, failure: &ChangeFailure) {
        *self.work = self.rebased_work.clone();
        if let Some(tree) = &failure.rewritten_tree {
            self.work.tree = tree.clone();
        }
    }
}

impl TaskChange<'_> {
    async fn prepare_rebased_work(
        &mut self,
        base: &ChangeBase<'_>,
        context: &TaskContext<'_>,
    ) -> Result<Preparation<TaskConditions>> {
        let target = self.target;
        let plan = base.plan;
        let work = &mut self.rebased_work;
        let updates = work.progress.get_status_updates(self.key, plan);
        let tasks: Vec<_> =
            updates.iter().filter_map(|update| plan.get_task(&update.task)).collect();
        let task_text = Vec::from_iter(tasks.iter().map(|task| plan.get_text(task))).join("\n");
        let tree = work.tree.clone();
        let ticks = if self.ticks_plan { &updates[..] } else { &[] };
        let (rejection, ticked_tree) = tokio::try_join!(
            self.requirements.find_rejection(&target.repo, work, &task_text, context),
            apply_updates_to_tree(&target.repo, &tree, &*target.source, plan, ticks),
        )?;
        if let Some(rejection) = rejection {
            return Ok(Preparation::Rejected(rejection));
        }

        // The guard has recorded the confirmed findings, which belong in the message.
        let progress = &self.rebased_work.progress;
        self.work.progress.confirmed_findings = progress.confirmed_findings.clone();
        let status_updates = progress.get_status_updates(self.key, plan);
        let own_tasks = status_updates.iter().map(|update| &update.task);
        let landing_tasks: Vec<_> = own_tasks.clone().chain(base.preceding_tasks).collect();
        let conditions = self.build_conditions(plan, &landing_tasks, &ticked_tree.tree).await?;
        let follow_up_subject =
            progress.revised_commit.as_ref().map(|commit| format!("Revise {commit:.7}"));
        let mut message = compose_message(
            &tasks,
            &status_updates,
            progress.commit_subject.as_deref().or(follow_up_subject.as_deref()),
            &conditions.to_commit_evidence(),
            self.uses_conventional_commits,
        );
        if let Some(revised_commit) = &progress.revised_commit {
            append_revision_trailer(&mut message, revised_commit);
        }
        let prepared = PreparedChange {
            plan_is_tracked: ticked_tree.plan_is_tracked,
            tree: ticked_tree.tree,
            message,
            saved_work_refs: own_tasks.map(|task| target.get_task_ref(task)).collect(),
            due_checks: conditions.key.due_checks.clone(),
            is_likely_to_land: self.is_likely_to_land(&conditions.expectation),
            status_updates,
        };
        Ok(Preparation::Ready(prepared, conditions))
    }

    /// Returns the conditions for the commit after which `landing_tasks` are done.
    async fn build_conditions(
        &self,
        plan: &Plan,
        landing_tasks: &[&TaskKey],
        ticked_tree: &Oid,
    ) -> Result<TaskConditions> {
        let work = &self.rebased_work;
        let select_due_checks = |checks| {
            LandingRequirements { checks, ..*self.requirements }
                .select_due_checks(plan, landing_tasks)
        };
        let base_checks = match self.detector {
            Some(detector) => detector.get_commit_checks(&work.base),
            None => self.project_checks.clone(),
        };
        let old_checks = self.requirements.is_guarded.then(|| {
            let checks = select_due_checks(&base_checks);
            let is_deferred = !base_checks.is_empty() && !checks.includes_project_checks();
            if is_deferred { OldChecks::Deferred } else { OldChecks::Due(checks) }
        });
        let dropped_gate_count = self.count_dropped_gates();
        let separated_work = self.separate_rebased_work(&base_checks).await?;
        let key = MeasurementKey {
            base: work.base.clone(),
            tree: work.tree.clone(),
            due_checks: select_due_checks(&self.project_checks),
            old_checks,
            is_proof_required: self.requirements.requires_tests && separated_work.changes_source(),
        };
        let checked_state = key.to_checked_state(&self.target.repo.objects, ticked_tree).await?;
        let reusable_evidence = self.find_reusable_evidence(&checked_state);
        let expectation = match (&reusable_evidence, &*self.measurement) {
            (Some(evidence), _) => Expectation {
                needs_test_review: false,
                changed_test_count: evidence.changed_tests.len(),
                has_known_failures: !evidence.known_failures.is_empty(),
            },
            (None, Some(measurement)) => self.derive_expectation(measurement),
            (None, None) => self.predict_expectation(&key, &separated_work),
        };
        let is_batchable =
            reusable_evidence.is_none() && self.is_batchable(&key, &separated_work, &expectation);
        Ok(TaskConditions {
            key,
            separated_work,
            expectation,
            is_batchable,
            dropped_gate_count,
            checked_state,
            reusable_evidence,
        })
    }

    fn find_reusable_evidence(&self, checked_state: &CheckedState) -> Option<Evidence> {
        let work = self.requirements.checked_work?;
        (work.checked_state == *checked_state && !self.needs_review())
            .then(|| Evidence::clone(&work.details.evidence))
    }

    fn count_dropped_gates(&self) -> usize {
        self.project_checks.iter().filter(|check| self.check_runner.is_dropped(check)).count()
    }

    fn is_likely_to_land(&self, expectation: &Expectation) -> bool {
        self.rebased_work.progress.red_reason.is_none()
            && !expectation.needs_test_review
            && !self.needs_review()
    }

    /// Returns false if a decision depends on the results of the work's own commit. An edit of the
    /// tests or of the check could also hide the failure of an earlier commit in the batch.
    fn is_batchable(
        &self,
        key: &MeasurementKey,
        work: &SeparatedWork,
        expectation: &Expectation,
    ) -> bool {
        self.allows_batching
            && key.due_checks.includes_project_checks()
            && !key.is_proof_required
            && self.is_likely_to_land(expectation)
            && expectation.changed_test_count == 0
            && self.rebased_work.progress.unstable_tests.is_empty()
            && work.list_edited_paths().is_empty()
    }

    async fn separate_rebased_work(&self, base_checks: &[ShellCommand]) -> Result<SeparatedWork> {
        // A task may freely edit or remove a gate that no longer runs.
        let is_active = |check: &ShellCommand| !self.check_runner.is_dropped(check);
        let mut base_checks = base_checks.to_vec();
        base_checks.retain(is_active);
        let mut all_checks = [&self.project_checks, self.requirements.task_checks].concat();
        all_checks.retain(is_active);
        all_checks.extend(
            base_checks.iter().filter(|check| !self.project_checks.contains(check)).cloned(),
        );
        let objects = &self.target.repo.objects;
        let mut separated_work = separate_work(objects, &self.rebased_work, &all_checks).await?;
        separated_work.inspect_gates(&base_checks, &self.project_checks);
        Ok(separated_work)
    }

    /// Returns the expectation for work that has never been measured.
    fn predict_expectation(&self, key: &MeasurementKey, work: &SeparatedWork) -> Expectation {
        let has_findings = |checks: &OldChecks| !checks.list_static_findings(work).is_empty();
        let project_checks = key.due_checks.to_request().project_checks;
        Expectation {
            needs_test_review: key.old_checks.as_ref().is_some_and(has_findings),
            changed_test_count: 0,
            has_known_failures: !self.check_runner.list_known_failures(project_checks).is_empty(),
        }
    }

    fn derive_expectation(&self, measurement: &Measurement) -> Expectation {
        let comparison = measurement.report.merge_comparisons();
        Expectation {
            needs_test_review: self.require_test_approval(measurement).is_some(),
            changed_test_count: measurement.list_changed_tests().len(),
            has_known_failures: !comparison.known_failures.is_empty()
                || !comparison.fixed.is_empty(),
        }
    }

    fn evaluate_measurement(
        &self,
        candidate: &Candidate,
        measurement: &Measurement,
        expectation: &Expectation,
    ) -> VerificationResult {
        if let Some(result) = self.require_test_approval(measurement) {
            VerificationResult::Failed(result)
        } else if self.needs_review() {
            VerificationResult::Failed(LandingResult::AwaitsReview)
        } else if self.derive_expectation(measurement) != *expectation {
            VerificationResult::Outdated
        } else {
            VerificationResult::Passed {
                report: measurement.report.clone(),
                evidence: measurement.to_evidence(&candidate.commit),
            }
        }
    }

    /// Returns the result of the landing, unless `measurement` has no unapproved test changes.
    fn require_test_approval(&self, measurement: &Measurement) -> Option<LandingResult> {
        let changes = measurement.test_changes.clone()?;
        let description = (self.requirements.describe_tasks)();
        self.work.progress.require_test_approval(&TestReviewRequest { description, changes })
    }

    fn needs_review(&self) -> bool {
        self.requirements.needs_review && !self.work.progress.is_approved
    }
}

impl TaskConditions {
    fn to_commit_evidence(&self) -> CommitEvidence {
        CommitEvidence {
            is_checked: !self.key.due_checks.checks.is_empty(),
            new_test_count: self.separated_work.changed_tests().len(),
            is_proof_required: self.key.is_proof_required,
            changed_test_count: self.expectation.changed_test_count,
            has_known_failures: self.expectation.has_known_failures,
            is_batchable: self.is_batchable,
        }
    }
}

/// Returns why `task` must not land, if its tracker has withdrawn it since it started.
fn describe_withdrawal(task: &Task, source: &dyn TaskSource, is_follow_up: bool) -> Option<String> {
    if let Some(Exclusion::Reason(reason)) = &task.exclusion {
        return Some(format!("it may no longer run: {reason}"));
    }
    if task.is_cancelled {
        return Some("it was cancelled".into());
    }
    (task.is_done && !is_follow_up && source.as_outside_tracker().is_some())
        .then(|| "its ticket was closed".into())
}
