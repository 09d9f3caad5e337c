//! Opens everything that the run of a validated plan needs: its workspace, its registration among
//! the plan's runners, and its stored state.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::plan::Plan;
use tickoff_sys::fs::{self, FileLock};
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::{error_with_hint, format_with_hint};
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_list;

use super::clarify::restore_decisions;
use super::startup::RunMetadata;
use crate::coordination::{IN_PLACE_RUNNER_SCOPE, PlanStateStore, RunnerRegistry, UserOverrides};
use crate::journal::{RunMode, TaskIndex};
use crate::landing::{BranchTarget, CheckDetector};
use crate::project::{Project, ProjectConfig, open_plan, resolve_provisioning};
use crate::publish::{PublishMode, Publisher, find_push_remote};
use crate::run::{CheckAt, PullRequestConnection, RunConfig};
use crate::slots::SetupSpec;
use crate::source::{TaskSource, TicketLocation};
use crate::state_paths;
use crate::workspace::{ExecutorConfig, GitWorkspace, InPlaceConfig, InPlaceWorkspace, Workspace};

/// Opens the plan at `path` for a run. If a killed landing has left a file missing or truncated,
/// restores it.
pub async fn open_or_restore_plan(
    project: &ProjectConfig,
    path: &Path,
) -> Result<Rc<dyn TaskSource>> {
    let result = open_plan(project, path).await;
    let has_tasks = result.as_ref().is_ok_and(|source| !source.get_cached_plan().tasks.is_empty());
    if has_tasks || project.is_in_place || TicketLocation::parse(path, &project.root).is_some() {
        return result;
    }
    if let Err(error) = BranchTarget::restore_plan(&project.root, path).await {
        // The state of the plan is the error to report.
        tracing::debug!(%error, "cannot restore the plan");
    }
    open_plan(project, path).await
}

pub struct PlanSetup<'a> {
    pub project: &'a Project,
    pub config: &'a RunConfig,
    pub source: &'a Rc<dyn TaskSource>,
    /// The value of `--name`.
    pub runner_name: Option<&'a str>,
    /// Whether the usage and the abandoned tasks of the plan's exited runners apply to this run.
    pub continues_previous_run: bool,
    pub publish_mode: PublishMode,
}

pub struct PreparedPlan {
    pub metadata: RunMetadata,
    pub workspace: Workspace,
    pub state_store: PlanStateStore,
    pub publisher: Option<Publisher>,
    pub pull_requests: Option<PullRequestConnection>,
    /// Excludes other runs in place. It must be held until the run ends.
    pub directory_lock: Option<FileLock>,
}

impl PlanSetup<'_> {
    /// `open_executors` connects to the hosts that run agents and checks. A run in place does not
    /// call it.
    pub async fn prepare_plan(
        &self,
        open_executors: impl AsyncFnOnce(&BranchTarget, &SetupSpec) -> Result<ExecutorConfig>,
    ) -> Result<PreparedPlan> {
        let mut prepared = match &self.project.repo {
            Some(repo) => self.prepare_in_repo(repo, open_executors).await?,
            None => self.prepare_in_place().await?,
        };
        let PreparedPlan { metadata, state_store, publisher, .. } = &mut prepared;
        let plan = self.source.get_cached_plan();
        let may_run_tasks = self.config.waits_for_work || plan.iter_open_tasks().next().is_some();
        let new_history_id = may_run_tasks.then(|| metadata.registry.get_own_summary().id);
        metadata.history_id = state_store.ensure_history_id(new_history_id).await?;
        // A history is the sequence of runs that work on a plan until it is finished. A finished plan
        // can still be published, with the report of its last history.
        if metadata.history_id.is_none() && publisher.is_some() {
            metadata.history_id = state_store.read_last_history_id();
        }
        let warnings = restore_overrides(state_store, metadata, &plan).await?;
        metadata.warnings.extend(warnings);
        restore_decisions(self.project, self.source.path(), &plan, state_store).await?;
        Ok(prepared)
    }

    async fn prepare_in_place(&self) -> Result<PreparedPlan> {
        let Project { root, state_directory, .. } = self.project;
        let config = self.config;
        fs::create_private_dir(state_directory)?;
        let Some(lock) =
            FileLock::try_acquire(&state_paths::get_in_place_lock_file(state_directory))?
        else {
            return Err(error_with_hint(
                "another tickoff process is running in this directory",
                "wait for it to exit; only runs in a repository can share a plan",
            ));
        };
        let scope = self.project.compute_plan_scope(self.source.path());
        let registry = self.register_runner(IN_PLACE_RUNNER_SCOPE).await?;
        let in_place_config = InPlaceConfig {
            setup: config.setup.clone(),
            sandbox: config.sandbox.as_ref().map(|policy| policy.build_in_place_sandbox(root)),
            detected_checks: config.is_check_detected.then(|| config.checks.clone()),
            subdirectory: config.subdirectory.clone(),
            check_config: config.get_check_config(),
        };
        let workspace = InPlaceWorkspace::open(
            root.clone(),
            state_directory.clone(),
            self.source.clone(),
            in_place_config,
        )
        .await?;
        Ok(PreparedPlan {
            metadata: RunMetadata {
                state_directory: state_directory.clone(),
                registry,
                history_id: None,
                mode: self.build_run_mode(&scope, config.setup.as_ref(), None),
                warnings: Vec::new(),
            },
            workspace: Workspace::InPlace(workspace),
            state_store: PlanStateStore::new(state_directory, &scope),
            publisher: None,
            pull_requests: None,
            directory_lock: Some(lock),
        })
    }

    async fn prepare_in_repo(
        &self,
        repo: &Rc<Repo>,
        open_executors: impl AsyncFnOnce(&BranchTarget, &SetupSpec) -> Result<ExecutorConfig>,
    ) -> Result<PreparedPlan> {
        let config = self.config;
        let state_directory = &repo.state_directory;
        let publisher = Publisher::prepare(repo, self.publish_mode, self.source).await?;
        let pull_requests = if self.publish_mode == PublishMode::PullRequestPerTask {
            let remote = find_push_remote(repo).await?;
            Some(Box::pin(PullRequestConnection::connect(repo, remote)).await?)
        } else {
            None
        };
        let provisioning = resolve_provisioning(repo, config).await?;
        let setup = provisioning.setup.command.clone();
        let target = BranchTarget::new(repo.clone(), self.source.clone());
        let scope = target.scope.clone();
        let executors = open_executors(&target, &provisioning.setup).await?;
        let server_name = executors.pool.fleet().map(|fleet| fleet.server_name().to_owned());
        let registry = self.register_runner(&scope).await?;
        let detector = if config.is_check_detected {
            Some(CheckDetector::new(repo, config.subdirectory.clone(), config.checks.clone()).await)
        } else {
            None
        };
        // Boxed, because a debug build copies the future into every caller's stack frame.
        let (workspace, warnings) = Box::pin(GitWorkspace::open(
            target,
            provisioning,
            detector,
            config.get_check_config(),
            executors,
        ))
        .await?;
        Ok(PreparedPlan {
            metadata: RunMetadata {
                state_directory: state_directory.clone(),
                registry,
                history_id: None,
                mode: self.build_run_mode(&scope, setup.as_ref(), server_name),
                warnings,
            },
            workspace: Workspace::Git(workspace),
            state_store: PlanStateStore::new(state_directory, &scope),
            publisher,
            pull_requests,
            directory_lock: None,
        })
    }

    async fn register_runner(&self, scope: &str) -> Result<RunnerRegistry> {
        let Self { project, runner_name, continues_previous_run, .. } = *self;
        RunnerRegistry::register(
            &project.state_directory,
            scope,
            runner_name,
            continues_previous_run,
        )
        .await
    }

    fn build_run_mode(
        &self,
        scope: &str,
        setup: Option<&ShellCommand>,
        server_name: Option<String>,
    ) -> RunMode {
        let plan = self.source.get_cached_plan();
        let open_count = plan.iter_open_tasks().count();
        RunMode::Plan {
            plan: self.source.name().into(),
            scope: scope.into(),
            open_count,
            done_count: plan.tasks.len() - open_count,
            branch: self.project.get_branch_name().map(Into::into),
            server: server_name,
            job_count: self.config.scheduler.job_count,
            order: self.config.order,
            is_check_detected: self.config.is_check_detected,
            checks_only_at_end: self.config.check_at == CheckAt::End,
            setup: setup.map(|setup| setup.command.clone()),
        }
    }
}

/// Maps the skips and messages that the user gave in earlier runs to the tasks of `plan`, which may
/// have been edited since. Returns the warnings about them.
async fn restore_overrides(
    state_store: &PlanStateStore,
    metadata: &RunMetadata,
    plan: &Plan,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    if let Err(error) = state_store.validate_overrides() {
        warnings.push(format!("your skips and messages for this plan are ignored: {error:#}"));
    }
    if state_store.read_overrides() == UserOverrides::default() {
        return Ok(warnings);
    }
    let mut history_ids =
        metadata.history_id.iter().cloned().chain(state_store.read_last_history_id());
    let previous_index = history_ids.find_map(|history_id| {
        fs::read_record(&TaskIndex::get_path(&metadata.state_directory, &history_id)).ok()?
    });
    // Live peers still identify a reworded task by its old key.
    if let Some(previous_index) = previous_index
        && !metadata.registry.read_peer_state().has_live_runners
    {
        let removed_ids = state_store.migrate_overrides(&previous_index, plan).await?;
        if !removed_ids.is_empty() {
            warnings.push(format!(
                "{} is no longer in the plan, so your skip or message for it is dropped",
                format_list(&removed_ids)
            ));
        }
    }
    let skipped_keys = state_store.read_overrides().skipped_tasks;
    let skipped_tasks = plan.iter_open_tasks().filter(|task| skipped_keys.contains(&task.key));
    let skipped_ids: Vec<_> = skipped_tasks.map(|task| &task.id).collect();
    if !skipped_ids.is_empty() {
        warnings.push(format_with_hint(
            format!("you have skipped {}", format_list(&skipped_ids)),
            "`tickoff retry TASK` cancels the skip",
        ));
    }
    Ok(warnings)
}
