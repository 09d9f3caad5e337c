//! The state that all tasks of a run in a git repository share.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_core::outcome::LandingResult;
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_core::scheduler::QueuedCommit;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_list;

use super::repair_turns::RepairTurns;
use crate::check::{
    CheckConfig, CheckOutcome, CheckPriority, CheckRunner, CommitKind, CommitSubject,
    SpeculationGuard,
};
use crate::executor::{
    ExecutorHandle, ExecutorPool, ExecutorResources, LocalResources, ProjectReader,
};
use crate::landing::{
    AppliedRevert, BranchTarget, CheckBatcher, CheckDetector, MergeQueue, RevertRequest,
    SpeculativeQueue, adopt_saved_work, describe_landing_failure, message, remove_landed_work,
};
use crate::proof::{ProofEnvironment, ProofJob};
use crate::slots::{
    CheckoutMonitor, MissingFiles, Provisioning, Slot, SlotPool, TaskContext, find_documents,
    is_in_tool_state,
};
use crate::source::is_plan_file;
use crate::state_paths;
use crate::transfer::{RemoteClient, TransferRefStore};

pub struct GitWorkspace {
    pub(super) merge_queue: MergeQueue,
    pub(super) executors: Rc<ExecutorResources>,
    pub(super) repair_turns: Rc<RepairTurns>,
    checkout_monitor: CheckoutMonitor,
}

/// The hosts of a run, and how they run checks.
pub struct ExecutorConfig {
    pub pool: Rc<ExecutorPool>,
    pub remote: RemoteClient,
    /// The maximum number of concurrent checks on this machine.
    pub check_job_count: usize,
    /// Whether this machine also checks the work that workers have done.
    pub runs_checks_locally: bool,
}

impl GitWorkspace {
    /// Recovers the work that killed runs have left. Also returns the warnings for the user.
    pub async fn open(
        mut target: BranchTarget,
        mut provisioning: Provisioning,
        detector: Option<CheckDetector>,
        check_config: CheckConfig,
        config: ExecutorConfig,
    ) -> Result<(Rc<Self>, Vec<String>)> {
        target.runs_hooks = provisioning.sandbox_policy.is_none();
        let repo = target.repo.clone();
        let (_, plan) = target.read_tip_and_plan().await?;
        let plan_text = target.source.get_cached_text();
        provisioning.documents = find_documents(&repo, target.plan_path(), &plan_text).await?;
        let slots = SlotPool::new(repo.clone(), provisioning);
        slots.recover_all_work().await?;
        Box::pin(remove_landed_work(&target, &plan)).await?;
        let (subjects, saved_work_warnings, checkout_monitor) = tokio::try_join!(
            repo.read_recent_subjects(),
            adopt_saved_work(&target, &plan),
            CheckoutMonitor::start(&repo),
        )?;

        let executors = Rc::new(ExecutorResources {
            pool: config.pool,
            local: LocalResources::new(slots, config.check_job_count),
            transfers: Rc::new(TransferRefStore::new(repo.clone(), &target.scope, config.remote)),
            plan_path: target.plan_path().map(Into::into),
            runs_checks_locally: config.runs_checks_locally,
        });
        let queue_lock_file =
            state_paths::get_queue_lock_file(&repo.state_directory, &repo.branch_ref);
        let merge_queue = MergeQueue {
            target,
            uses_conventional_commits: message::are_subjects_conventional(&subjects),
            queue: SpeculativeQueue::new(queue_lock_file),
            detector,
            batcher: CheckBatcher::new(check_config.max_batch_size),
            check_runner: CheckRunner::new(check_config, &repo.state_directory),
        };
        let workspace =
            Self { merge_queue, executors, repair_turns: Rc::default(), checkout_monitor };

        let mut warnings = Vec::new();
        warnings.extend(workspace.describe_uncommitted_files());
        warnings.extend(workspace.describe_uncommitted_plan().await?);
        warnings.extend(saved_work_warnings);
        Ok((Rc::new(workspace), warnings))
    }

    pub async fn read_plan(&self) -> Result<Rc<Plan>> {
        let (_, plan) = self.target().read_tip_and_plan().await?;
        Ok(plan)
    }

    /// See [`MergeQueue::land_revert`].
    pub(crate) async fn land_revert(
        &self,
        request: RevertRequest<'_>,
        context: &TaskContext<'_>,
    ) -> Result<(LandingResult, Option<AppliedRevert>)> {
        self.merge_queue.land_revert(request, &mut self.create_executor_handle(), context).await
    }

    /// Lands a commit that ticks the task `key`, unless it is done.
    pub async fn land_tick(&self, key: &TaskKey, context: &TaskContext<'_>) -> Result<()> {
        let mut handle = self.create_executor_handle();
        match self.merge_queue.land_tick(key, &mut handle, context).await? {
            LandingResult::Landed { .. } => Ok(()),
            result => Err(describe_landing_failure(result, "tick the task by hand")),
        }
    }

    /// Returns whether [`Self::warm_up_slots`] can save time.
    pub fn is_slot_creation_slow(&self) -> bool {
        self.slots().is_slot_creation_slow()
    }

    /// Creates slots in advance for `task_count` concurrent tasks.
    pub async fn warm_up_slots(&self, task_count: usize, context: &TaskContext<'_>) -> Result<()> {
        let (tip, _) = self.target().read_tip_and_plan().await?;
        let _guard = self.start_speculation(context).await;
        self.slots().warm_up(task_count, &tip, context).await
    }

    /// Returns a warning for each change to the user's checkout that this run did not make.
    pub async fn find_checkout_changes(&self) -> Result<Vec<String>> {
        let target = self.target();
        self.checkout_monitor.find_changes(&target.repo, target.plan_path()).await
    }

    pub(crate) fn queue(&self) -> &SpeculativeQueue {
        &self.merge_queue.queue
    }

    /// Returns the queued commits that descend from the branch tip, oldest first. There are none if
    /// someone else has moved the branch, or if the only agent must not run beside a check.
    pub(crate) async fn list_queued_commits(&self) -> Result<Vec<QueuedCommit>> {
        let is_check_exclusive = self.executors.local.check_limiter.has_exclusive_check()
            || self.merge_queue.check_runner.is_concurrency_disabled();
        if self.queue().list_commits().is_empty()
            || is_check_exclusive && self.executor_pool().is_serial()
        {
            return Ok(Vec::new());
        }
        let tip = self.target().repo.read_branch().await?.tip;
        let commits = self.queue().list_commits().into_iter();
        Ok(commits.skip_while(|commit| commit.parent != tip).collect())
    }

    /// Returns a guard for work that runs ahead of a check, or `None` if `context` is cancelled.
    /// There is none with several jobs, where a rerun would stall the queue until all agents end.
    /// With one job, the repair of a real failure has to wait for the running agent anyway.
    pub(crate) async fn start_speculation(
        &self,
        context: &TaskContext<'_>,
    ) -> Option<SpeculationGuard> {
        if !self.executor_pool().is_serial() {
            return None;
        }
        let limiter = &self.executors.local.check_limiter;
        context.cancel_token.run_until_cancelled(limiter.start_speculation()).await
    }

    pub(crate) fn has_conventional_commits(&self) -> bool {
        self.merge_queue.uses_conventional_commits
    }

    /// Returns the number of conflicts that have gone to an agent since the last call.
    pub(crate) fn take_conflict_count(&self) -> usize {
        self.repair_turns.take_conflict_count()
    }

    pub(crate) fn executor_pool(&self) -> &ExecutorPool {
        &self.executors.pool
    }

    pub(crate) fn create_reader(&self) -> ProjectReader {
        match self.executor_pool().local_job_count() {
            0 => ProjectReader::Fleet(self.executors.clone()),
            _ => ProjectReader::Slots(self.executors.local.slots.clone()),
        }
    }

    pub(crate) fn check_runner(&self) -> &CheckRunner {
        &self.merge_queue.check_runner
    }

    pub(crate) async fn check_baseline(
        &self,
        checks: &[ShellCommand],
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        let (commit, _) = self.target().read_tip_and_plan().await?;
        let mut subject = CommitSubject {
            host: &mut self.create_executor_handle(),
            objects: &self.target().repo.objects,
            commit,
            parent: None,
            kind: CommitKind::Base,
        };
        self.check_runner().check_base(&mut subject, checks, context).await
    }

    /// Returns whether `job` needs other packages than the tip of the branch.
    pub(crate) async fn would_replace_packages(&self, job: &ProofJob) -> Result<bool> {
        let repo = &self.target().repo;
        let tip = repo.objects.resolve_revision(&repo.branch_ref).await?;
        job.replaces_packages(&repo.objects, &tip).await
    }

    /// Runs `job` whenever its host has no other check to run.
    pub(crate) async fn run_proof_job(
        &self,
        job: &mut ProofJob,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let mut environment = ProofEnvironment {
            runner: &self.merge_queue.check_runner,
            host: &mut self.create_executor_handle(),
            objects: &self.target().repo.objects,
            priority: CheckPriority::Background,
        };
        job.run_tests(&mut environment, context).await
    }

    pub(crate) fn get_detected_checks(&self) -> Option<Vec<ShellCommand>> {
        self.merge_queue.detector.as_ref().map(CheckDetector::get_landed_checks)
    }

    pub(crate) async fn find_missing_files(&self) -> Result<MissingFiles> {
        let target = self.target();
        let find_files = async |slot: &mut Slot| {
            MissingFiles::find(&target.repo, slot.directory(), target.plan_path()).await
        };
        self.slots().with_check_slot(None, find_files).await
    }

    pub(crate) async fn clean_up(
        &self,
        is_plan_finished: bool,
        is_only_runner: bool,
    ) -> Result<()> {
        let transfers = &self.executors.transfers;
        // A finished plan can still have the refs of tasks that the user has ticked or deleted.
        let deletion_result = if is_plan_finished && is_only_runner {
            transfers.recover_and_delete_all().await
        } else {
            transfers.delete_obsolete_refs(is_only_runner).await
        };
        if let Some(fleet) = self.executor_pool().fleet() {
            fleet.close().await;
        }
        if is_plan_finished {
            self.slots().remove_unused_slots().await?;
        }
        deletion_result
            .context("obsolete refs remain on the remote until the next run, or `tickoff clean`")
    }

    pub(crate) fn target(&self) -> &BranchTarget {
        &self.merge_queue.target
    }

    pub(crate) fn slots(&self) -> &Rc<SlotPool> {
        &self.executors.local.slots
    }

    pub(super) fn create_executor_handle(&self) -> ExecutorHandle {
        ExecutorHandle::new(self.executors.clone())
    }

    /// Returns a warning about the uncommitted files that agents will not see.
    fn describe_uncommitted_files(&self) -> Option<String> {
        let target = self.target();
        let provisioning = self.slots().provisioning();
        let has_fleet = self.executor_pool().fleet().is_some();
        let is_provided = |path: &Path| {
            // Settings are read from the checkout.
            path == Path::new("tickoff.toml")
                || is_plan_file(path, target.plan_path())
                || target.plan_path().is_some_and(|plan_path| plan_path.starts_with(path))
                // A worker's agents get only committed documents.
                || !has_fleet && provisioning.documents.iter().any(|document| document.starts_with(path))
                || provisioning.links.iter().any(|link| path == link)
        };
        let missing_paths: Vec<_> = self
            .checkout_monitor
            .uncommitted_paths()
            .iter()
            .filter(|path| !is_provided(path) && !is_in_tool_state(&target.repo.root, path))
            .map(|path| path.to_string_lossy())
            .collect();
        if missing_paths.is_empty() {
            return None;
        }
        let paths = format_list(&missing_paths);
        Some(format_with_hint(
            format!("agents start from the last commit, without your uncommitted {paths}"),
            "commit what a task needs, or supply it with --link",
        ))
    }

    /// Returns a warning if the plan has uncommitted edits that this run ignores.
    async fn describe_uncommitted_plan(&self) -> Result<Option<String>> {
        let target = self.target();
        let uncommitted_paths = self.checkout_monitor.uncommitted_paths();
        let is_edited = uncommitted_paths.iter().any(|path| is_plan_file(path, target.plan_path()));
        if !is_edited || !target.reads_committed_plan().await? {
            return Ok(None);
        }
        let branch = target.repo.branch_name();
        Ok(Some(format_with_hint(
            format!("the plan is read from {branch}, without your uncommitted edits"),
            "commit them there, or keep the plan out of git",
        )))
    }
}
