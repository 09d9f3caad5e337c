//! Runs a change's tests on the old code, to find those that fail without the change.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tickoff_core::testing::{MissingProof, Proof, ProofCandidates, TestId, merge_proofs};
use tickoff_sys::git::{ObjectStore, Oid};
use tickoff_util::shell_command::ShellCommand;

use crate::check::{
    CheckHost, CheckPriority, CheckReport, CheckResult, CheckRunner, CheckStatus, CommitKind,
    CommitSubject,
};
use crate::detection::is_manifest;
use crate::separation::SeparatedWork;
use crate::slots::TaskContext;

/// A test has to fail this many times on the old code, so that a flaky one proves nothing.
const REQUIRED_FAILURE_COUNT: usize = 2;
const TIMEOUT_MARGIN: Duration = Duration::from_secs(10);

/// The measurement of one change. It holds no report or file content, as many jobs can be queued.
#[derive(Clone, Default)]
pub struct ProofJob {
    /// The results that need no run.
    known_proofs: Vec<Proof>,
    pending_runs: Vec<PendingRun>,
}

/// One check that has yet to run on the old code, up to `REQUIRED_FAILURE_COUNT` times.
#[derive(Clone)]
struct PendingRun {
    /// The commit that has the old source with the new tests.
    commit: Oid,
    check: ShellCommand,
    candidates: ProofCandidates,
    timeout: Duration,
}

/// Where and when the runs of a [`ProofJob`] take place.
pub struct ProofEnvironment<'a, H> {
    pub runner: &'a CheckRunner,
    pub host: &'a mut H,
    pub objects: &'a ObjectStore,
    pub priority: CheckPriority,
}

impl ProofJob {
    /// Prepares the job for `work`, whose commit on `parent` has passed the checks in `report`.
    pub async fn prepare(
        objects: &ObjectStore,
        parent: &Oid,
        work: &SeparatedWork,
        report: &CheckReport,
    ) -> Result<Self> {
        let mut job = Self::default();
        let results: Vec<_> =
            report.results.iter().filter(|result| !result.check.is_optional).collect();
        let fixed_tests = results.iter().flat_map(|result| &result.comparison.fixed);
        job.add_proving_tests(fixed_tests.map(TestId::to_string).collect());
        if work.changed_tests().is_empty() {
            job.known_proofs.push(Err(MissingProof::NoTest));
        } else if work.changes_source() && !results.is_empty() {
            job.add_pending_runs(objects, parent, work, &results).await?;
        }
        Ok(job)
    }

    /// Returns the result so far. It is final unless [`Self::has_pending_runs`].
    pub fn get_proof(&self) -> Proof {
        merge_proofs(self.known_proofs.clone())
    }

    pub fn has_pending_runs(&self) -> bool {
        !self.pending_runs.is_empty()
    }

    /// Returns whether a pending run would replace the packages that are installed for `commit`.
    pub async fn replaces_packages(&self, objects: &ObjectStore, commit: &Oid) -> Result<bool> {
        let Some(pending_run) = self.pending_runs.first() else { return Ok(false) };
        let changes = objects.diff_trees(commit, &pending_run.commit).await?;
        Ok(changes.iter().any(|change| is_manifest(&change.path)))
    }

    /// Performs the pending runs. If `context` is cancelled, some remain pending.
    pub async fn run_tests(
        &mut self,
        environment: &mut ProofEnvironment<'_, impl CheckHost>,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        // The child logger has its own files, so the logs of the task's check are not overwritten.
        let logger = context.logger.create_child("old-code");
        logger.start_attempt();
        let context = TaskContext { logger: &logger, env: context.env.clone(), ..*context };
        while let Some(pending_run) = self.pending_runs.last()
            && let Some(proof) = pending_run.measure_proof(environment, &context).await?
        {
            self.pending_runs.pop();
            self.known_proofs.push(proof);
        }
        Ok(())
    }

    fn add_proving_tests(&mut self, names: Vec<String>) {
        if !names.is_empty() {
            self.known_proofs.push(Ok(names));
        }
    }

    async fn add_pending_runs(
        &mut self,
        objects: &ObjectStore,
        parent: &Oid,
        work: &SeparatedWork,
        results: &[&CheckResult],
    ) -> Result<()> {
        let commit = match work.write_new_tests_tree(objects).await? {
            Some(tree) => Some(objects.write_commit(&tree, &[parent], "Add the new tests").await?),
            None => None,
        };
        let old_code = commit.as_ref().unwrap_or(parent);
        let inline_tests = find_tests_in_new_source(objects, old_code, work).await?;
        for (result, mut candidates) in select_candidates(work, results) {
            self.add_proving_tests(candidates.extract_tests(&inline_tests));
            match &commit {
                _ if candidates.is_empty() => {}
                None => self.known_proofs.push(Err(MissingProof::Inseparable)),
                Some(commit) => self.pending_runs.push(PendingRun {
                    commit: commit.clone(),
                    check: result.check.clone(),
                    candidates,
                    timeout: compute_timeout(result),
                }),
            }
        }
        Ok(())
    }
}

impl PendingRun {
    /// Returns `None` if `context` is cancelled.
    async fn measure_proof(
        &self,
        environment: &mut ProofEnvironment<'_, impl CheckHost>,
        context: &TaskContext<'_>,
    ) -> Result<Option<Proof>> {
        let ProofEnvironment { runner, host, objects, priority } = environment;
        let mut subject = CommitSubject {
            host: *host,
            objects,
            commit: self.commit.clone(),
            parent: None,
            kind: CommitKind::Synthetic,
        };
        let timeout = Some(self.timeout);
        let mut candidates = self.candidates.clone();
        for _ in 0..REQUIRED_FAILURE_COUNT {
            context.logger.append_transcript("proof", "running the new tests on the old code");
            let selection = candidates.to_selection();
            let run =
                runner.run_once(&mut subject, &self.check, selection, *priority, timeout, context);
            let failures = match run.await? {
                CheckStatus::Completed(run) => candidates.retain_failures(&run),
                CheckStatus::Rejected(_) => Err(MissingProof::SetupFailed),
                CheckStatus::Cancelled => return Ok(None),
            };
            match failures {
                Ok(failures) => candidates = failures,
                Err(missing_proof) => return Ok(Some(Err(missing_proof))),
            }
        }
        Ok(Some(Ok(candidates.into_names())))
    }
}

/// A new test may hang on the old code, so the timeout is derived from the runs that have passed.
/// It allows for a full build, because the old code can invalidate the slot's build output.
fn compute_timeout(result: &CheckResult) -> Duration {
    result.longest_duration + 2 * result.duration + TIMEOUT_MARGIN
}

/// Returns the candidates of each check. A check without per-test results, such as a type checker,
/// gets some only if no other check runs a changed test.
fn select_candidates<'a>(
    work: &SeparatedWork,
    results: &[&'a CheckResult],
) -> Vec<(&'a CheckResult, ProofCandidates)> {
    let find_candidates = |result: &CheckResult| match &result.tests {
        Some(tests) => {
            ProofCandidates::from_report(tests, &result.comparison, work.changed_tests())
        }
        None => ProofCandidates::from_files(work.changed_tests()),
    };
    let mut pairs: Vec<_> =
        results.iter().map(|&result| (result, find_candidates(result))).collect();
    if pairs.iter().any(|(_, candidates)| candidates.has_changed_tests()) {
        pairs.retain(|(result, _)| result.tests.is_some());
    }
    pairs
}

/// Returns the names of the inline tests whose source file `old_code` lacks. They cannot be built
/// without the change, which needs no run to show.
async fn find_tests_in_new_source<'a>(
    objects: &ObjectStore,
    old_code: &Oid,
    work: &'a SeparatedWork,
) -> Result<HashSet<&'a str>> {
    let mut names = HashSet::new();
    for file_tests in work.changed_tests().chunk_by(|left, right| left.path == right.path) {
        if objects.find_entry(old_code, Path::new(&file_tests[0].path)).await?.is_none() {
            names.extend(file_tests.iter().filter_map(|test| test.name.as_deref()));
        }
    }
    Ok(names)
}
