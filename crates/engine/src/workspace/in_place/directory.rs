//! The state that all tasks of a run in place share.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tickoff_core::plan::{Plan, StatusChange, TaskSelector};
use tickoff_sys::process::{Sandbox, SpawnContext, wait_for_process_lock};
use tickoff_util::shell_command::ShellCommand;

use super::record::InPlaceRecordStore;
use crate::check::{CheckConfig, CheckOutcome, CheckRunner, DetectedChecks, DirectorySubject};
use crate::executor::{ExecutorPool, ProjectReader};
use crate::journal::Stage;
use crate::slots::{PortRange, TaskContext, Toolchains, compute_fingerprint};
use crate::source::TaskSource;
use crate::state_paths;

/// This interval is too short for the user to have changed a file.
const FINGERPRINT_CACHE_TTL: Duration = Duration::from_millis(100);

pub struct InPlaceConfig {
    pub setup: Option<ShellCommand>,
    pub sandbox: Option<Sandbox>,
    /// `None` if the user gave the checks.
    pub detected_checks: Option<Vec<ShellCommand>>,
    /// The directory in which check detection starts, relative to the project's root.
    pub subdirectory: PathBuf,
    pub check_config: CheckConfig,
}

pub struct InPlaceWorkspace {
    pub(super) root: PathBuf,
    pub(super) source: Rc<dyn TaskSource>,
    pub(super) records: InPlaceRecordStore,
    /// `None` if the user gave the checks.
    pub(super) detected_checks: Option<DetectedChecks>,
    check_runner: CheckRunner,
    process_lock_file: PathBuf,
    /// `None` while the setup runs, and once it has passed or failed.
    pending_setup: Cell<Option<ShellCommand>>,
    sandbox: Option<Sandbox>,
    /// False if an earlier run has left unfinished work in the directory.
    has_baseline: bool,
    executor_pool: Rc<ExecutorPool>,
    /// Saves a directory scan between the end of one task and the start of the next.
    cached_fingerprint: Cell<Option<(u64, Instant)>>,
}

impl InPlaceWorkspace {
    pub async fn open(
        root: PathBuf,
        state_directory: PathBuf,
        source: Rc<dyn TaskSource>,
        config: InPlaceConfig,
    ) -> Result<Rc<Self>> {
        let InPlaceConfig { setup, sandbox, detected_checks, subdirectory, check_config } = config;
        let check_runner = CheckRunner::new(check_config, &state_directory);
        let process_lock_file = state_paths::get_in_place_process_lock_file(&state_directory);
        // The agent of a killed run may still be exiting.
        wait_for_process_lock(&process_lock_file).await?;
        let records =
            InPlaceRecordStore { directory: state_directory, plan_path: source.path().into() };
        let mut workspace = Self {
            root,
            source,
            records,
            detected_checks: detected_checks
                .map(|checks| DetectedChecks::new(subdirectory, checks)),
            check_runner,
            process_lock_file,
            pending_setup: Cell::new(setup),
            sandbox,
            has_baseline: true,
            executor_pool: ExecutorPool::new(1, None, None),
            cached_fingerprint: Cell::default(),
        };
        workspace.recover_ticked_tasks().await?;
        let plan = workspace.source.get_cached_plan();
        workspace.has_baseline =
            !plan.iter_open_tasks().any(|task| workspace.records.has_record(&task.key));
        Ok(Rc::new(workspace))
    }

    pub(crate) async fn read_plan(&self) -> Result<Rc<Plan>> {
        self.source.load_tasks().await
    }

    pub(crate) fn executor_pool(&self) -> &ExecutorPool {
        &self.executor_pool
    }

    pub(crate) fn create_reader(&self) -> Result<ProjectReader> {
        let ports = PortRange::reserve()?;
        let spawn_context = self.get_spawn_context(&ports);
        Ok(ProjectReader::Directory { spawn_context, ports: Some(ports) })
    }

    pub(crate) fn has_baseline(&self) -> bool {
        self.has_baseline
    }

    pub(crate) fn check_runner(&self) -> &CheckRunner {
        &self.check_runner
    }

    pub(crate) async fn check_baseline(
        &self,
        checks: &[ShellCommand],
        context: &TaskContext<'_>,
    ) -> Result<CheckOutcome> {
        let ports = PortRange::reserve()?;
        self.run_setup_once(&ports, context).await?;
        self.check_runner.check_base(&mut self.create_check_subject(&ports), checks, context).await
    }

    pub(crate) fn get_detected_checks(&self) -> Option<Vec<ShellCommand>> {
        self.detected_checks.as_ref().map(DetectedChecks::get_landed_checks)
    }

    pub(super) fn get_spawn_context(&self, ports: &PortRange) -> SpawnContext {
        SpawnContext {
            directory: self.root.clone(),
            env: Toolchains::get_in_place_variables(&self.root, ports),
            process_lock_file: Some(self.process_lock_file.clone()),
            outlives_runner: false,
            sandbox: self.sandbox.clone(),
        }
    }

    pub(super) fn create_check_subject(&self, ports: &PortRange) -> DirectorySubject {
        DirectorySubject {
            spawn_context: self.get_spawn_context(ports),
            record_directory: state_paths::get_record_directory(&self.records.directory),
        }
    }

    /// Runs the setup unless this run has already done so. It must precede every agent and check.
    pub(super) async fn run_setup_once(
        &self,
        ports: &PortRange,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        if context.cancel_token.is_cancelled() {
            return Ok(());
        }
        let Some(setup) = self.pending_setup.take() else { return Ok(()) };
        context.logger.record_stage(Stage::SettingUp);
        let spawn_context = self.get_spawn_context(ports);
        let result = context.run_shell_command("setup", &setup, spawn_context).await?;
        self.cached_fingerprint.set(None);
        let description = format!("the setup `{}`", setup.command);
        let result = result.ensure_passed(&description, "correct it and run again");
        // The run continues after `tickoff say` or `tickoff skip`, and still needs the setup.
        if result.is_err() && context.cancel_token.is_cancelled() {
            self.pending_setup.set(Some(setup));
        }
        result
    }

    /// Scans the directory for a value that changes with any file except the plan, and caches it.
    pub(super) fn compute_fingerprint(&self) -> u64 {
        let fingerprint = compute_fingerprint(&self.root, self.source.path());
        self.cached_fingerprint.set(Some((fingerprint, Instant::now())));
        fingerprint
    }

    /// Empties the cache, and returns its fingerprint unless that has expired.
    pub(super) fn take_cached_fingerprint(&self) -> Option<u64> {
        let (fingerprint, computed_at) = self.cached_fingerprint.take()?;
        (computed_at.elapsed() < FINGERPRINT_CACHE_TTL).then_some(fingerprint)
    }

    /// Handles the ticked tasks that still have a record. A tick from the agent of a killed run
    /// only claims that the task is done, so it is converted into finished work to be checked.
    async fn recover_ticked_tasks(&self) -> Result<()> {
        let plan = self.read_plan().await?;
        for task in plan.tasks.iter().filter(|task| task.is_done) {
            let Some(mut record) = self.records.read_record(&task.key)? else { continue };
            if !record.in_attempt {
                self.records.remove_record(&task.key)?;
                continue;
            }
            tracing::debug!(task = %task.key, "reopening a task that a killed agent ticked");
            let reopen = StatusChange::Reopen { notes: &[] };
            self.source.update_status(TaskSelector::Key(&task.key), reopen).await?;
            record.progress.is_finished = true;
            record.in_attempt = false;
            record.fingerprint = compute_fingerprint(&self.root, self.source.path());
            self.records.write_record(&task.key, &record)?;
        }
        Ok(())
    }
}
