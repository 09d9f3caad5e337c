//! The worker's main loop: registers the worker, and serves each channel that a coordinator opens.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_agent::{Agent, HarnessRegistry};
use tickoff_engine::executor::{LocalResources, WorkerInfo};
use tickoff_engine::run::RunContext;
use tickoff_engine::slots::{Provisioning, SavedWork, SlotPool, TaskContext, find_documents};
use tickoff_engine::transfer::{RemoteClient, TRANSFER_REF_PREFIX};
use tickoff_sys::fs::{self, FileLock};
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};
use tickoff_util::text::format_count;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::context::WorkerContext;
use super::identity::{compute_default_login, get_host_name, load_clone_id};
use super::lease_handler::LeaseHandler;
use crate::monitor::{disable_retries_on_cancel, report_connection_changes};
use crate::protocol::VERSION;
use crate::registry::register_worker;
use crate::transport::{Channel, Multiplexer, NatsConfig, NatsConnection, SHUTDOWN_TIMEOUT};
use tickoff_engine::state_paths;

/// The clone is garbage-collected after this long without a job.
const GC_IDLE_DELAY: Duration = Duration::from_mins(5);

pub struct WorkerConfig {
    pub nats: NatsConfig,
    pub repo: Rc<Repo>,
    pub remote: RemoteClient,
    pub provisioning: Provisioning,
    /// Defaults to the host name.
    pub name: Option<String>,
    /// Defaults to a digest of the host, the home directory and the harness's account.
    pub login: Option<String>,
    pub job_count: usize,
    pub check_job_count: usize,
    /// The worker's own agent configuration. Its permissions are the maximum for every job, and its
    /// arguments apply only to jobs with the same harness.
    pub agent: Agent,
    pub harnesses: HarnessRegistry,
    /// Whether the worker may run a coordinator's setup.
    pub allows_setup: bool,
    pub is_sandboxed: bool,
    /// The worker exits after this long without a task.
    pub idle_timeout: Duration,
}

pub struct WorkerDaemon {
    context: Rc<WorkerContext>,
    connection: Rc<NatsConnection>,
    multiplexer: Rc<Multiplexer>,
    accepted_channels: UnboundedReceiver<Channel>,
    info: WorkerInfo,
    idle_timeout: Duration,
    _clone_lock: FileLock,
}

impl WorkerDaemon {
    /// The scope in which a worker registers as a runner. It is the last component of
    /// [`TRANSFER_REF_PREFIX`], by which `tickoff clean` sees that those refs are in use.
    pub const RUNNER_SCOPE: &str = "fleet";

    /// Locks the clone, connects to the server, and recovers the work of a killed worker.
    pub async fn open(config: WorkerConfig) -> Result<Self> {
        let WorkerConfig { repo, remote, mut provisioning, job_count, agent, .. } = config;
        fs::create_private_dir(&repo.state_directory)?;
        let Some(clone_lock) =
            FileLock::try_acquire(&state_paths::get_worker_lock_file(&repo.state_directory))?
        else {
            return Err(error_with_hint(
                "another worker is running in this clone",
                "raise that worker's --jobs, or use another clone",
            ));
        };
        let connection = NatsConnection::connect(&config.nats, &repo).await?;
        remote.verify_push_access(&repo.objects).await?;
        let (channel_sender, accepted_channels) = unbounded_channel();
        let multiplexer = Multiplexer::open(connection.clone(), Some(channel_sender)).await?;

        provisioning.documents = find_documents(&repo, None, "").await?;
        // An install into a linked package directory would replace this clone's own packages.
        let runs_setup = config.allows_setup && !provisioning.has_packages();
        let slots = SlotPool::new(repo.clone(), provisioning);
        slots.recover_all_work().await?;
        let info = WorkerInfo {
            version: VERSION.into(),
            name: config.name.unwrap_or_else(get_host_name),
            clone_id: load_clone_id(&repo)?,
            address: multiplexer.address().into(),
            login: config.login.unwrap_or_else(|| compute_default_login(&agent)),
            job_count,
            check_job_count: config.check_job_count,
            is_sandboxed: config.is_sandboxed,
        };
        let context = Rc::new(WorkerContext {
            repo,
            local_resources: LocalResources::new(slots, config.check_job_count),
            remote,
            agent_permits: Semaphore::new(job_count),
            snapshot_lock: Default::default(),
            agent,
            harnesses: config.harnesses,
            runs_setup,
            started_job_count: Default::default(),
            latest_base: Default::default(),
            active_jobs: Default::default(),
        });
        Ok(Self {
            context,
            connection,
            multiplexer,
            accepted_channels,
            info,
            idle_timeout: config.idle_timeout,
            _clone_lock: clone_lock,
        })
    }

    pub fn name(&self) -> &str {
        &self.info.name
    }

    pub fn server_name(&self) -> &str {
        &self.connection.name
    }

    /// Returns a warning if this clone has work that no coordinator has fetched.
    pub async fn describe_unfetched_work(&self) -> Result<Option<String>> {
        let task_count = SavedWork::list(&self.context.repo.git, TRANSFER_REF_PREFIX).await?.len();
        if task_count == 0 {
            return Ok(None);
        }
        let tasks = format_count(task_count, "task");
        let message = format!("this clone has saved work on {tasks} that no run has fetched");
        Ok(Some(format_with_hint(message, "`tickoff clean` lists it")))
    }

    /// Runs jobs until `run` is cancelled or drained, or a time limit ends it. Returns the exit code.
    pub async fn serve_jobs(mut self, run: RunContext) -> u8 {
        let run = Rc::new(run);
        let worker = self.context.clone();
        let connection = self.connection.clone();
        let job_count = self.info.job_count;
        let background_work = async {
            let warm_up = async |context: &TaskContext| {
                worker.warm_up_slots(job_count, context).await.map(|()| ((), None))
            };
            let title = "preparing for tasks";
            if let Err(error) =
                run.run_background_job("slots", title, &run.cancel_token, warm_up).await
            {
                // A job that needs such a slot gets the same error, and reports it.
                tracing::debug!(%error, "cannot warm up the slots");
            }
            disable_retries_on_cancel(&worker.remote, &run.journal, &run.cancel_token).await
        };
        let (published_info, info_receiver) = watch::channel(self.info.clone());
        let mut registration = std::pin::pin!(register_worker(&connection, info_receiver));
        tokio::select! {
            biased;
            () = run.with_control_loop(self.accept_channels(&run, &published_info)) => {}
            never = report_connection_changes(&connection, &run.journal) => match never {},
            never = background_work => match never {},
            () = &mut registration => {}
        }
        // This makes `registration` delete the worker's entry, which would otherwise expire.
        drop(published_info);
        _ = tokio::join!(
            tokio::time::timeout(SHUTDOWN_TIMEOUT, registration),
            self.multiplexer.close()
        );
        run.record_run_end(true, None, Vec::new())
    }

    async fn accept_channels(
        &mut self,
        run: &Rc<RunContext>,
        published_info: &watch::Sender<WorkerInfo>,
    ) {
        let mut handlers = JoinSet::new();
        let mut control_changes = run.control.subscribe();
        loop {
            let remaining_time = run.config.budget.until.map_or(Duration::MAX, |deadline| {
                Duration::try_from(deadline.duration_since(Timestamp::now())).unwrap_or_default()
            });
            let control_state = run.control.get_state();
            let is_cancelled = run.cancel_token.is_cancelled();
            let is_ending = control_state.is_draining || is_cancelled || remaining_time.is_zero();
            let accepts_jobs = !is_ending && !control_state.is_paused;
            let job_count = if accepts_jobs { self.info.job_count } else { 0 };
            published_info.send_if_modified(|info| {
                std::mem::replace(&mut info.job_count, job_count) != job_count
            });
            if is_ending && handlers.is_empty() {
                return;
            }
            tokio::select! {
                Some(channel) = self.accepted_channels.recv() => {
                    let run = run.clone();
                    let worker = self.context.clone();
                    handlers.spawn_local(async move {
                        let handler = LeaseHandler { run: &run, worker: &worker, channel, accepts_jobs };
                        handler.handle_requests().await;
                    });
                }
                Some(result) = handlers.join_next() => {
                    if let Err(error) = result {
                        std::panic::resume_unwind(error.into_panic());
                    }
                }
                _ = control_changes.changed() => {}
                _ = run.cancel_token.cancelled(), if !is_cancelled => {}
                () = tokio::time::sleep(remaining_time), if !is_ending => {}
                () = wait_while_idle(&self.context, self.idle_timeout), if handlers.is_empty() => return,
            }
        }
    }
}

/// Returns after `idle_timeout`. Collects garbage in the meantime, after [`GC_IDLE_DELAY`].
async fn wait_while_idle(worker: &WorkerContext, idle_timeout: Duration) {
    let collect_garbage = async {
        tokio::time::sleep(GC_IDLE_DELAY).await;
        worker.collect_garbage().await;
        std::future::pending::<()>().await;
    };
    _ = tokio::time::timeout(idle_timeout, collect_garbage).await;
}
