//! Finds what a task's work does to the existing tests, by running their old versions on its code.

use anyhow::Result;
use tickoff_core::outcome::Rejection;
use tickoff_core::test_review::{
    OldCheckFailure, TestChanges, TestFinding, format_file_diff, list_hidden_failures,
    list_lost_tests,
};
use tickoff_sys::git::{ObjectStore, Oid};
use tickoff_util::command_output::CommandOutput;
use tickoff_util::shell_command::ShellCommand;

use super::requirements::DueChecks;
use crate::check::{
    CheckHost, CheckOutcome, CheckReport, CheckRequest, CheckRunner, CommitKind, CommitSubject,
};
use crate::separation::SeparatedWork;
use crate::slots::{SavedWork, TaskContext};

/// The checks that run the old tests.
#[derive(Clone, PartialEq, serde::Serialize)]
pub enum OldChecks {
    /// The project's checks as they were on the base, and the tasks' own.
    Due(DueChecks),
    /// With `--check-at end`, the project's checks are expected to fail before the last task.
    Deferred,
}

impl OldChecks {
    /// Returns the findings that need no run.
    pub fn list_static_findings(&self, work: &SeparatedWork) -> Vec<TestFinding> {
        let textual = work.list_findings().into_iter().map(TestFinding::Textual);
        let mut findings: Vec<_> = textual.collect();
        match self {
            Self::Due(_) => {
                findings.extend(
                    work.list_inseparable_paths().into_iter().map(TestFinding::Inseparable),
                );
            }
            Self::Deferred => {
                findings
                    .extend(work.list_edited_paths().into_iter().map(TestFinding::CheckDeferred));
            }
        }
        findings
    }
}

/// The inputs from which the findings for the test reviewer are collected.
pub struct TestInspection<'a> {
    pub check_runner: &'a CheckRunner,
    pub objects: &'a ObjectStore,
    pub work: &'a SavedWork,
    pub separated_work: &'a SeparatedWork,
    /// The results of the checks that the work has passed.
    pub report: &'a CheckReport,
    pub old_checks: &'a OldChecks,
}

impl TestInspection<'_> {
    /// Returns all findings, or `None` if the task is cancelled.
    pub async fn collect_findings(
        &self,
        host: &mut impl CheckHost,
        context: &TaskContext<'_>,
    ) -> Result<Option<Vec<TestFinding>>> {
        let comparison = self.report.merge_comparisons();
        let mut findings = self.old_checks.list_static_findings(self.separated_work);
        findings.extend(list_lost_tests(&comparison));
        let OldChecks::Due(checks) = self.old_checks else { return Ok(Some(findings)) };
        if checks.checks.is_empty() {
            return Ok(Some(findings));
        }
        let logger = context.logger.create_child("old-tests");
        let context = TaskContext { logger: &logger, env: context.env.clone(), ..*context };
        for tree in self.separated_work.write_old_tests_trees(self.objects).await? {
            logger.start_attempt();
            findings.extend(match self.run_old_tests(&tree, checks, host, &context).await? {
                CheckOutcome::Passed(report) => {
                    list_hidden_failures(&report.merge_comparisons().known_failures, &comparison)
                }
                CheckOutcome::Failed(rejection) => convert_rejection(rejection, checks)
                    .into_findings(self.separated_work.list_edited_paths(), &comparison),
                CheckOutcome::Cancelled => return Ok(None),
            });
        }
        Ok(Some(findings))
    }

    /// Adds the relevant diff to `findings`. Returns `None` if there is nothing to review.
    pub async fn attach_patch(&self, findings: Vec<TestFinding>) -> Result<Option<TestChanges>> {
        if findings.is_empty() {
            return Ok(None);
        }
        let diffs = self.separated_work.list_test_diffs();
        let patch = if diffs.is_empty() {
            // No test has been edited, so the cause is somewhere in the source.
            self.objects.git().format_patch(&self.work.base, &self.work.tree).await?
        } else {
            diffs.iter().map(|diff| format_file_diff(&diff.path, &diff.hunks)).collect()
        };
        // Work that changes no file cannot be the cause of a finding.
        Ok((!patch.is_empty()).then(|| TestChanges::new(findings, patch)))
    }

    async fn run_old_tests(
        &self,
        tree: &Oid,
        checks: &DueChecks,
        host: &mut impl CheckHost,
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        let base = &self.work.base;
        let commit = self.objects.write_commit(tree, &[base], "Old tests on new code\n").await?;
        tracing::debug!(task = %context.logger.key, %commit, "running the old tests");
        context.logger.append_transcript("old tests", "the next check runs them on the new code");
        let mut subject = CommitSubject {
            host,
            objects: self.objects,
            commit,
            parent: Some(base.clone()),
            kind: CommitKind::Synthetic,
        };
        let request = CheckRequest { reviews_vanished_tests: true, ..checks.to_request() };
        self.check_runner.check_change(&mut subject, &request, context).await
    }
}

fn convert_rejection(rejection: Rejection, checks: &DueChecks) -> OldCheckFailure {
    match rejection {
        Rejection::Check { command, output, tests, .. } => {
            OldCheckFailure { command, output, tests: *tests }
        }
        rejection => OldCheckFailure {
            command: ShellCommand::format_list(&checks.checks).unwrap_or_default(),
            output: CommandOutput {
                excerpt: rejection.format_headline(),
                ..CommandOutput::default()
            },
            tests: Default::default(),
        },
    }
}
