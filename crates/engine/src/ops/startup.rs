//! The steps with which every run starts, in every mode, before its first event.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_sys::git::Git;
use tickoff_sys::{fs, process};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::secrets;

use super::retention::prune_runs;
use crate::coordination::RunnerRegistry;
use crate::journal::RunMode;
use crate::run::RunConfig;
use crate::state_paths;
use crate::state_paths::{get_journal_file, get_runs_directory};

/// The identity of a run whose runner has registered.
pub struct RunMetadata {
    pub state_directory: PathBuf,
    pub registry: RunnerRegistry,
    /// See [`crate::journal::RunStarted::history_id`].
    pub history_id: Option<String>,
    pub mode: RunMode,
    /// The warnings to record directly after the first event.
    pub warnings: Vec<String>,
}

impl RunMetadata {
    /// Registers a run that has no tasks of its own, such as that of `undo` or `graph`.
    pub async fn register_auxiliary(
        state_directory: &Path,
        history_id: Option<String>,
    ) -> Result<Self> {
        let registry = RunnerRegistry::create_standalone(state_directory, None).await?;
        Self::create_auxiliary(state_directory, history_id, registry)
    }

    pub(super) fn create_auxiliary(
        state_directory: &Path,
        history_id: Option<String>,
        registry: RunnerRegistry,
    ) -> Result<Self> {
        // Otherwise this runner would accept an approval or a revision, and never act on it.
        registry.end_scheduling()?;
        Ok(Self {
            state_directory: state_directory.to_owned(),
            registry,
            history_id,
            mode: RunMode::Auxiliary,
            warnings: Vec::new(),
        })
    }
}

pub struct RunPaths {
    pub journal_file: PathBuf,
    pub log_directory: PathBuf,
}

/// Prepares the sandbox and the redaction of secrets, cleans up after earlier runs of the project at
/// `root`, and creates this run's directories. `log_root` is the value of `--log-dir`.
pub async fn prepare_run(
    root: &Path,
    config: &RunConfig,
    metadata: &RunMetadata,
    log_root: Option<&Path>,
) -> Result<RunPaths> {
    if let Some(sandbox) = &config.sandbox {
        sandbox.prepare().await?;
    }
    register_project_secrets(root);
    let state_directory = &metadata.state_directory;
    // Loops use the in-place state directory, and their orphans write to the checkout.
    for directory in state_paths::get_in_place_state_directory(root).iter().chain([state_directory])
    {
        process::terminate_orphans(directory).await?;
    }
    process::set_state_directory(state_directory);
    // Each approval is a run, so a review would otherwise expire the logs that it is about.
    if config.requested_tasks.is_none() {
        prune_runs(state_directory);
    }
    create_run_paths(state_directory, &metadata.registry.get_own_summary().id, log_root)
}

/// Registers the uncommitted secrets in the files under `root`, so that they are redacted.
pub fn register_project_secrets(root: &Path) {
    let git = Git::new(root);
    secrets::register_checkout(root, move |value| git.head_contains_text(value));
}

fn create_run_paths(
    state_directory: &Path,
    runner_id: &str,
    log_root: Option<&Path>,
) -> Result<RunPaths> {
    // The name orders the runs of one second, such as a run and an undo, so it is in UTC.
    let run_name = format!("{}-{runner_id}", jiff::Timestamp::now().strftime("%FT%H-%M-%S%.3fZ"));
    let run_directory = get_runs_directory(state_directory).join(run_name);
    let log_directory = match log_root {
        Some(log_root) => create_log_directory(log_root, runner_id).map_err(|error| {
            error_with_hint(format!("{error:#}"), "set --log-dir to a writable directory")
        })?,
        None => run_directory.clone(),
    };
    fs::create_private_dir(&run_directory)?;
    Ok(RunPaths { journal_file: get_journal_file(&run_directory), log_directory })
}

/// Creates `log_root/TIMESTAMP`, or `log_root/TIMESTAMP-RUNNER_ID` if another run has that name.
/// `TIMESTAMP` is the local time.
fn create_log_directory(log_root: &Path, runner_id: &str) -> Result<PathBuf> {
    let timestamp = jiff::ZonedDateTime::now().strftime("%FT%H-%M-%S").to_string();
    fs::create_private_dir(log_root)?;
    let mut directory = log_root.join(&timestamp);
    if fs::create_new_private_dir(&directory).is_err() {
        directory = log_root.join(format!("{timestamp}-{runner_id}"));
        fs::create_private_dir(&directory)?;
    }
    fs::create_ignored_dir(&directory)?;
    Ok(directory)
}
