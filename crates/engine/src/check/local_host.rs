//! Checks a commit in a check slot of this machine.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::testing::CheckExit;
use tickoff_sys::git::format_tree_revision;
use tickoff_sys::process::CancelToken;
use tickoff_util::text::format_list;

use super::execution::execute_check;
use super::job::{CheckHost, CheckJob, CheckPriority};
use super::limiter::{CheckLimiter, CheckPermit};
use super::outcome::CheckStatus;
use crate::detection::{is_lock_file, is_manifest};
use crate::slots::{PortRange, SetupSpec, Slot, SlotPool, TaskContext};

pub struct LocalCheckHost<'a> {
    pub pool: &'a SlotPool,
    pub limiter: &'a CheckLimiter,
    /// The ports of the task's agent, which the check reuses.
    pub ports: Option<Rc<PortRange>>,
    /// On a worker, the coordinator's setup, which replaces that of `pool`.
    pub setup: Option<SetupSpec>,
}

impl CheckHost for LocalCheckHost<'_> {
    async fn run_check(
        &mut self,
        job: &CheckJob,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        let cancel_token = context.cancel_token;
        let mut priority = job.run.priority;
        // The permit is acquired first, so that a waiting check does not occupy a slot.
        while let Some(permit) =
            cancel_token.run_until_cancelled(self.limiter.acquire(priority)).await
        {
            let permit = permit?;
            let run_job = async |cancel_token: &CancelToken| {
                let context = TaskContext { cancel_token, env: context.env.clone(), ..*context };
                let run =
                    async |slot: &mut Slot| self.run_in_slot(job, slot, &permit, &context).await;
                match self.pool.with_check_slot(self.ports.clone(), run).await {
                    // An interrupted checkout or setup ends with an error.
                    Err(_) if cancel_token.is_cancelled() => Ok(CheckStatus::Cancelled),
                    status => status,
                }
            };
            match cancel_token.run_with_kill_event(permit.wait_for_preemption(), run_job).await? {
                CheckStatus::Cancelled => {}
                // A dependant's slot runs the setup for the same commit at the same time.
                CheckStatus::Rejected(_)
                    if priority == CheckPriority::Normal && permit.has_overlapped_speculation() =>
                {
                    priority = CheckPriority::Exclusive;
                }
                status => return Ok(status),
            }
        }
        Ok(CheckStatus::Cancelled)
    }
}

impl LocalCheckHost<'_> {
    async fn run_in_slot(
        &self,
        job: &CheckJob,
        slot: &mut Slot,
        permit: &CheckPermit<'_>,
        context: &TaskContext<'_>,
    ) -> Result<CheckStatus> {
        if let Some(setup) = &self.setup {
            slot.set_setup_spec(setup.clone());
        }
        let tree = format_tree_revision(&job.commit);
        let rejection = slot.reset(&job.commit, &tree, context).await?;
        slot.mark_used()?;
        if let Some(rejection) = rejection {
            return Ok(CheckStatus::Rejected(rejection));
        }
        let record_directory = slot.get_record_directory();
        let run = execute_check(&job.run, slot.get_spawn_context(), &record_directory, context);
        let Some(mut run) = run.await? else { return Ok(CheckStatus::Cancelled) };
        run.has_overlapped = permit.has_overlapped();
        let may_pass = run.exit == CheckExit::SUCCESS || run.is_explained_by_failures();
        if job.examines_files && may_pass {
            run.outdated_lock_files = self.examine_modified_files(job, slot, context).await?;
        }
        Ok(CheckStatus::Completed(run))
    }

    /// Returns the lock files that the check or the setup had to rewrite, and that therefore do not
    /// match the commit's manifests. Any other modified file is only reported.
    async fn examine_modified_files(
        &self,
        job: &CheckJob,
        slot: &Slot,
        context: &TaskContext<'_>,
    ) -> Result<Vec<String>> {
        slot.validate_nested_repositories().await?;
        if job.parent.is_none() {
            slot.record_generated_paths().await?;
        }
        let modified = slot.git().list_modified_files(&job.commit).await?;
        let format_path = |path: &PathBuf| path.display().to_string();
        let lock_files: Vec<_> =
            modified.iter().filter(|path| is_lock_file(path)).map(format_path).collect();
        if !lock_files.is_empty() && self.has_manifest_change(job).await? {
            return Ok(lock_files);
        }
        let unreported = self.pool.filter_unreported_files(modified);
        if !unreported.is_empty() {
            let names: Vec<_> = unreported.iter().map(format_path).collect();
            context.logger.warn(format!(
                "the check or the setup modifies the tracked {}; that change is not committed",
                format_list(&names)
            ));
        }
        Ok(Vec::new())
    }

    async fn has_manifest_change(&self, job: &CheckJob) -> Result<bool> {
        let Some(parent) = &job.parent else { return Ok(false) };
        let changes = self.pool.repo().objects.diff_trees(parent, &job.commit).await?;
        Ok(changes.iter().any(|change| is_manifest(&change.path)))
    }
}
