//! Lands a commit outside a run, with the settings that were recorded when the plan's tasks landed.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tickoff_agent::{AgentOptions, HarnessRegistry};
use tickoff_core::lifecycle::RetryLimits;
use tickoff_core::plan::TaskOrder;
use tickoff_core::scheduler::{Budget, SchedulerConfig};
use tickoff_sys::sandbox::SandboxPolicy;

use crate::coordination::PlanStateStore;
use crate::executor::ExecutorPool;
use crate::journal::{LandingConfig, RunMode};
use crate::landing::BranchTarget;
use crate::project::{BranchAccess, ProjectConfig, open_plan, open_project, resolve_provisioning};
use crate::run::{CheckAt, RunConfig};
use crate::source::TaskSource;
use crate::status::RunHistory;
use crate::transfer::RemoteClient;
use crate::workspace::{ExecutorConfig, GitWorkspace};

pub(super) struct RecordedLanding<'a> {
    pub history: &'a RunHistory,
    pub state_store: PlanStateStore,
    config: &'a LandingConfig,
    project_config: ProjectConfig,
}

impl<'a> RecordedLanding<'a> {
    pub fn find(history: &'a RunHistory) -> Result<Self> {
        let (task_index, state_store) = history
            .task_index
            .as_ref()
            .zip(history.open_plan_state())
            .context("the run's task index is missing")?;
        let branch = history.get_latest_run().and_then(|run| match &run.mode {
            RunMode::Plan { branch, .. } => branch.clone(),
            _ => None,
        });
        let project_config =
            ProjectConfig { root: history.root.clone(), is_in_place: branch.is_none(), branch };
        Ok(Self { history, state_store, config: &task_index.landing_config, project_config })
    }

    pub fn uses_pull_requests(&self) -> bool {
        self.config.uses_pull_requests
    }

    /// Returns a configuration with the recorded landing settings. Its other settings are those of
    /// `restored_config`, which is required for an agent, and for commands that were not recorded.
    pub fn build_run_config(&self, restored_config: Option<RunConfig>) -> Result<RunConfig> {
        let base = restored_config.map_or_else(build_empty_config, Ok)?;
        let recorded = self.config.clone();
        let create_policy =
            |allowlist| SandboxPolicy::new(allowlist, base.harnesses.iter_sandbox_requirements());
        let sandbox = match &base.sandbox {
            Some(policy) => Some(policy.clone()),
            None => recorded.sandbox.map(create_policy).transpose()?,
        };
        Ok(RunConfig {
            checks: if recorded.omits_checks { base.checks } else { recorded.checks },
            is_check_detected: false,
            check_report_globs: recorded.check_report_globs,
            checks_base: recorded.tolerates_known_failures,
            check_at: CheckAt::Each,
            max_check_batch_size: 1,
            setup: if recorded.omits_setup { base.setup } else { recorded.setup },
            // The recorded setup is the one that ran, so it applies even if packages are linked.
            is_setup_detected: false,
            links: recorded.links,
            slot_directory: recorded.slot_directory,
            command_timeout: recorded.command_timeout,
            sandbox,
            scheduler: SchedulerConfig { job_count: 1, ..base.scheduler },
            waits_for_work: false,
            ..base
        })
    }

    pub async fn open_source(&self) -> Result<Rc<dyn TaskSource>> {
        open_plan(&self.project_config, &self.config.plan).await
    }

    /// Fails if the run was in place, or if its branch no longer exists.
    pub async fn open_workspace(
        &self,
        source: &Rc<dyn TaskSource>,
        config: &RunConfig,
    ) -> Result<Rc<GitWorkspace>> {
        let project = open_project(&self.project_config, BranchAccess::RequireExisting).await?;
        let repo = project.require_repo()?;
        let provisioning = resolve_provisioning(&repo, config).await?;
        let executors = ExecutorConfig {
            pool: ExecutorPool::new(1, None, None),
            // The remote is never contacted, because there is no worker.
            remote: RemoteClient::new(&repo, "origin", config.command_timeout),
            check_job_count: 1,
            runs_checks_locally: true,
        };
        let target = BranchTarget::new(repo, source.clone());
        // The run has already shown the warnings, which are about what its agents would miss.
        let (workspace, _) =
            GitWorkspace::open(target, provisioning, None, config.get_check_config(), executors)
                .await?;
        Ok(workspace)
    }
}

/// Returns a configuration without checks, whose agent is a placeholder.
fn build_empty_config() -> Result<RunConfig> {
    let harnesses = HarnessRegistry::default();
    Ok(RunConfig {
        checks: Vec::new(),
        is_check_detected: false,
        check_report_globs: Vec::new(),
        setup: None,
        is_setup_detected: false,
        links: Vec::new(),
        slot_directory: None,
        command_timeout: Duration::MAX,
        sandbox: None,
        agent: harnesses.create_agent("claude", AgentOptions::default())?,
        harnesses,
        fallbacks: Vec::new(),
        escalation: None,
        reviewer: None,
        login: None,
        task_prompt: None,
        order: TaskOrder::Auto,
        waits_for_work: false,
        scheduler: SchedulerConfig { job_count: 1, keep_going: false, max_tasks: None },
        retry_limits: RetryLimits {
            max_repairs: 0,
            max_retries: 0,
            timeout: Duration::MAX,
            retry_delay: Duration::ZERO,
            extends_outage_retries: false,
        },
        watchdog_timeout: Duration::MAX,
        max_context: None,
        budget: Budget::default(),
        prices: Vec::new(),
        check_at: CheckAt::Each,
        max_check_batch_size: 1,
        checks_base: false,
        is_guarded: true,
        requires_tests: false,
        requires_approval: false,
        ticks_pending_commits: true,
        requested_tasks: None,
        subdirectory: PathBuf::new(),
    })
}
