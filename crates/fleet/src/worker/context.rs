//! The state that all jobs on a worker share.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tickoff_agent::{Agent, HarnessRegistry};
use tickoff_engine::executor::LocalResources;
use tickoff_engine::slots::{SavedWork, TaskContext};
use tickoff_engine::transfer::{RemoteClient, TransferCommit};
use tickoff_sys::git::{Oid, Repo};
use tickoff_sys::process::{CancelSource, CancelToken, SpawnContext, run_logged};
use tokio::sync::{Mutex, Semaphore, watch};

use crate::protocol::AgentJob;
use tickoff_engine::state_paths;

pub struct WorkerContext {
    pub repo: Rc<Repo>,
    pub local_resources: Rc<LocalResources>,
    pub remote: RemoteClient,
    pub agent_permits: Semaphore,
    /// Serializes snapshots in the order in which agents end, so that the first is not delayed by others.
    pub snapshot_lock: Mutex<()>,
    /// The worker's own agent configuration. Its permissions are the maximum for every job, and its
    /// arguments apply only to jobs with the same harness.
    pub agent: Agent,
    pub harnesses: HarnessRegistry,
    pub runs_setup: bool,
    pub started_job_count: Cell<usize>,
    /// The base of the latest job. It may be unreachable from the local refs, so git would fetch it
    /// again unless it is named as a common commit.
    pub latest_base: RefCell<Option<Oid>>,
    /// The running jobs, by transfer ref.
    pub active_jobs: watch::Sender<HashMap<String, Rc<CancelSource>>>,
}

impl WorkerContext {
    /// Fails if the harness of `job` is unknown or not installed.
    pub fn create_agent(&self, job: &AgentJob) -> Result<Agent> {
        let mut agent =
            self.harnesses.derive_agent(&self.agent, Some(&job.harness), job.model.as_deref())?;
        agent.options.permissions = job.permissions.limit_to(self.agent.options.permissions);
        agent.options.is_read_only = job.is_read_only;
        agent.ensure_installed()?;
        Ok(agent)
    }

    /// Creates slots at this clone's HEAD, so that a job only has to check out the difference.
    pub async fn warm_up_slots(&self, slot_count: usize, context: &TaskContext<'_>) -> Result<()> {
        let head = self.repo.git.command(["rev-parse", "HEAD"]).read_text().await?;
        self.local_resources.slots.warm_up(slot_count, &head, context).await
    }

    /// Runs `git gc --auto`, which tickoff disables for its other git commands.
    pub async fn collect_garbage(&self) {
        let arguments =
            ["-c", "gc.auto=6700", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"];
        let result = run_logged(
            &self.repo.git.command(arguments).into_command(),
            Stdio::null(),
            &SpawnContext { directory: self.repo.root.clone(), ..SpawnContext::default() },
            &state_paths::get_gc_log_file(&self.repo.state_directory),
            Duration::MAX,
            &CancelToken::never(),
        )
        .await;
        if let Err(error) = result {
            tracing::debug!(%error, "cannot run git gc");
        }
    }

    /// Cancels any job on `reference`, and pushes the work that this clone has for it, including
    /// work from before the worker was killed.
    pub async fn push_saved_work(&self, reference: &str) -> Result<()> {
        if let Some(cancel_source) = self.active_jobs.borrow().get(reference) {
            cancel_source.cancel_gracefully();
        }
        self.active_jobs.subscribe().wait_for(|jobs| !jobs.contains_key(reference)).await?;
        self.local_resources.slots.recover_work(reference).await?;
        let Some(work) = SavedWork::find(&self.repo, reference).await? else { return Ok(()) };
        let transfer =
            TransferCommit::create(&self.repo.objects, &work.base, &work.tree, true).await?;
        let is_pushed = self.remote.update_existing_ref(reference, None, &transfer.commit).await?;
        tracing::debug!(reference, is_pushed, "handled a recall");
        if is_pushed && transfer.withheld_secrets.is_empty() {
            self.repo.delete_ref(reference).await?;
        }
        Ok(())
    }
}
