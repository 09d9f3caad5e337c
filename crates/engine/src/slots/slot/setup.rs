//! Runs the setup command in a slot, and again whenever its result may be stale.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tickoff_core::outcome::Rejection;
use tickoff_sys::git::{Oid, TreeChange, format_tree_revision};
use tickoff_sys::process::CommandResult;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::format_list;

use super::outputs;
use super::repository::SlotRepository;
use super::work_tree::WorkTree;
use crate::detection::{detect_setup, is_dependency_install, is_detection_input, is_manifest};
use crate::journal::Stage;
use crate::slots::artifacts::{ArtifactKind, is_build_script};
use crate::slots::inventory::SlotFile;
use crate::slots::location::SlotKind;
use crate::slots::setup_inputs::{AccessTracker, SetupInputs};
use crate::slots::setup_spec::SetupSpec;
use crate::slots::task_context::TaskContext;

/// The longest interval at which Linux advances file timestamps.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(10);
const SETUP_FAILURE_HINT: &str = "fix the command so that it succeeds in a fresh clone, or pass a different --setup or --no-setup";

/// What is known about the result of the setup in one slot.
pub struct SetupState {
    spec: SetupSpec,
    /// The command that applies to `tree`.
    command: Option<ShellCommand>,
    /// The tree at the last reset, or `None` before the first.
    tree: Option<Oid>,
    /// The installed packages may not match the manifests of `tree`.
    has_stale_dependencies: bool,
    /// The setup modifies tracked files, which every reset reverts.
    modifies_tracked_files: bool,
    /// The setup has passed at least once in this slot.
    has_passed: bool,
    inputs: SetupInputs,
    /// The untracked paths that existed when the setup ended.
    outputs: HashSet<PathBuf>,
}

impl SetupState {
    pub fn new(spec: SetupSpec) -> Self {
        Self {
            command: spec.command.clone(),
            spec,
            tree: None,
            has_stale_dependencies: true,
            modifies_tracked_files: false,
            has_passed: false,
            inputs: SetupInputs::none(),
            outputs: HashSet::new(),
        }
    }

    pub fn set_spec(&mut self, spec: SetupSpec) {
        if self.spec != spec {
            *self = Self::new(spec);
        }
    }

    pub fn invalidate(&mut self) {
        *self = Self::new(self.spec.clone());
    }

    /// Marks the dependencies as stale if the agent's `tree` edits a manifest, because the agent
    /// may have installed other packages.
    pub async fn track_manifest_edits(
        &mut self,
        repository: &SlotRepository,
        tree: &Oid,
    ) -> Result<()> {
        if self.command.is_some() {
            let changes = self.list_changes(repository, tree).await?;
            self.has_stale_dependencies |= has_manifest_change(&changes);
        }
        Ok(())
    }

    /// Returns the changes from the tree of the last reset to `tree`.
    async fn list_changes(
        &self,
        repository: &SlotRepository,
        tree: &Oid,
    ) -> Result<Vec<TreeChange>> {
        match &self.tree {
            Some(previous) if previous != tree => {
                repository.user_repo().objects.diff_trees(previous, tree).await
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Detects the command again, if detection is enabled and `changes` can affect it.
    fn update_command(&mut self, repository: &SlotRepository, changes: &[TreeChange]) {
        let Some(prefix) = &self.spec.detection_prefix else { return };
        if self.tree.is_none() || changes.iter().any(|change| is_detection_input(&change.path)) {
            let command = detect_setup(&repository.directory, prefix);
            self.has_stale_dependencies |= command != self.command;
            self.command = command;
        }
    }

    fn has_stale_outputs(&self, repository: &SlotRepository, changes: &[TreeChange]) -> bool {
        self.modifies_tracked_files
            || changes.iter().any(|change| self.inputs.is_affected_by(change))
            || self.outputs.iter().any(|output| !repository.has_path(output))
    }

    fn find_first_stale_kind(&self, changes: &[TreeChange]) -> ArtifactKind {
        let invalidates_build =
            |change: &TreeChange| change.new.is_absent() || is_build_script(&change.path);
        if self.has_stale_dependencies {
            ArtifactKind::Dependencies
        } else if changes.iter().any(invalidates_build) {
            ArtifactKind::BuildOutput
        } else {
            ArtifactKind::Other
        }
    }

    fn ensure_passed(&self, result: CommandResult) -> Result<()> {
        let command = self.command.as_ref().map_or("", |setup| &setup.command);
        result.ensure_passed(&format!("the setup `{command}`"), SETUP_FAILURE_HINT)
    }
}

/// Performs one reset of a slot, and keeps its [`SetupState`] consistent with its files.
pub struct SetupRunner<'a> {
    state: &'a mut SetupState,
    work_tree: &'a mut WorkTree,
    context: &'a TaskContext<'a>,
}

impl<'a> SetupRunner<'a> {
    pub fn new(
        state: &'a mut SetupState,
        work_tree: &'a mut WorkTree,
        context: &'a TaskContext<'a>,
    ) -> Self {
        Self { state, work_tree, context }
    }

    /// Checks out `tree` on `head` and runs the setup if it is stale. Returns the setup's failure
    /// if `tree` causes it.
    pub async fn reset(&mut self, head: &Oid, tree: &Oid) -> Result<Option<Rejection>> {
        let result = match self.work_tree.repository.kind {
            SlotKind::Agent => self.reset_for_agent(head, tree).await?,
            SlotKind::Check => self.reset_for_check(head, tree).await?,
        };
        match (result, &self.state.command) {
            (CommandResult::Failed(_, output), Some(setup)) => Ok(Some(Rejection::Check {
                command: setup.command.clone(),
                output,
                tests: Box::default(),
                is_gate: false,
            })),
            (result, _) => self.state.ensure_passed(result).map(|()| None),
        }
    }

    /// Checks out `tree` on `head`, after provisioning the slot if necessary. Runs no setup.
    pub async fn reset_work_tree(&mut self, head: &Oid, tree: &Oid) -> Result<()> {
        if !self.work_tree.is_ready() {
            let inventory = self.work_tree.repository.inventory.clone();
            let permit = inventory.checkout_permits.acquire().await?;
            self.state.invalidate();
            self.work_tree.provision(head, permit, self.context).await?;
        }
        self.work_tree.check_out(head, tree, self.context).await
    }

    async fn reset_for_agent(&mut self, head: &Oid, tree: &Oid) -> Result<CommandResult> {
        if !self.work_tree.is_ready() || !self.state.has_passed {
            self.ensure_setup_passes(head).await?;
        }
        let result = self.reset_and_run_if_stale(head, tree).await?;
        // The setup's changes to tracked files must not become part of the agent's work.
        if self.work_tree.checked_out_tree.is_none() {
            self.work_tree.check_out(head, tree, self.context).await?;
        }
        Ok(result)
    }

    async fn reset_for_check(&mut self, head: &Oid, tree: &Oid) -> Result<CommandResult> {
        let result = self.reset_and_run_if_stale(head, tree).await?;
        if !matches!(result, CommandResult::Failed(..)) {
            return Ok(result);
        }
        // If the setup also fails without the change, the cause is this machine, and an agent must
        // not be asked to repair it.
        if !self.state.has_passed {
            let is_committed = *tree == format_tree_revision(head);
            let parent = if is_committed { format!("{head}^") } else { head.clone() };
            let objects = &self.work_tree.repository.user_repo().objects;
            match objects.resolve_revision(&parent).await {
                Ok(parent) => self.ensure_setup_passes(&parent).await?,
                Err(_) => self.state.ensure_passed(result)?,
            }
        }
        self.reset_and_run_if_stale(head, tree).await
    }

    /// Resets the slot to `commit`, and fails unless the setup passes there.
    async fn ensure_setup_passes(&mut self, commit: &Oid) -> Result<()> {
        let result = self.reset_and_run_if_stale(commit, &format_tree_revision(commit)).await?;
        self.state.ensure_passed(result)
    }

    async fn reset_and_run_if_stale(&mut self, head: &Oid, tree: &Oid) -> Result<CommandResult> {
        self.reset_work_tree(head, tree).await?;
        let repository = &self.work_tree.repository;
        let changes = self.state.list_changes(repository, tree).await?;
        self.state.update_command(repository, &changes);
        self.state.tree = Some(tree.clone());
        self.state.has_stale_dependencies |= has_manifest_change(&changes);

        let has_stale_dependencies = self.state.has_stale_dependencies;
        let is_check_slot = repository.kind == SlotKind::Check;
        let is_stale = has_stale_dependencies
            || is_check_slot && self.state.has_stale_outputs(repository, &changes);
        tracing::debug!(slot = repository.number, is_stale, has_stale_dependencies, "setup state");
        if is_check_slot {
            if is_stale {
                self.state.outputs.clear();
                self.work_tree.reset_provisioned_paths();
            }
            let first_stale_kind = self.state.find_first_stale_kind(&changes);
            outputs::remove_artifacts(self.work_tree, &self.state.outputs, first_stale_kind)
                .await?;
        }
        if !is_stale {
            return Ok(CommandResult::Passed);
        }
        // The environments depend only on manifests, so stale outputs alone do not affect them.
        if has_stale_dependencies {
            self.prepare_environments().await?;
        }
        // The flag stays set if the setup fails or is interrupted.
        self.state.has_stale_dependencies = true;
        let result = self.run_setup(tree).await?;
        if matches!(result, CommandResult::Passed) {
            self.state.has_stale_dependencies = false;
            self.state.has_passed = true;
        }
        Ok(result)
    }

    async fn prepare_environments(&self) -> Result<()> {
        let repository = &self.work_tree.repository;
        let toolchains = &repository.inventory.provisioning.toolchains;
        let private_directory = repository.get_state_path(SlotFile::PrivateDirectory);
        let spawn_context = self.work_tree.get_spawn_context();
        toolchains.prepare_slot(spawn_context, &private_directory, self.context).await
    }

    async fn run_setup(&mut self, tree: &Oid) -> Result<CommandResult> {
        let Some(setup) = self.state.command.clone() else { return Ok(CommandResult::Passed) };
        self.context.logger.record_stage(Stage::SettingUp);
        outputs::remove_links_into_checkout(self.work_tree).await?;
        let tracker = start_access_tracker(&self.work_tree.repository, &setup).await?;
        self.work_tree.checked_out_tree = None;
        let spawn_context = self.work_tree.get_spawn_context();
        let result = self.context.run_shell_command("setup", &setup, spawn_context).await?;
        let inputs = tracker.map(|tracker| tracker.finish(&setup.command));
        if matches!(result, CommandResult::Passed) {
            self.work_tree.repository.validate_nested_repositories().await?;
            self.record_unignored_outputs().await?;
            match self.work_tree.repository.kind {
                SlotKind::Check => self.record_inputs_and_outputs(inputs, tree).await?,
                // The setup's files must be older than the agent's start, or they count as its
                // work.
                SlotKind::Agent => tokio::time::sleep(TIMESTAMP_RESOLUTION).await,
            }
        }
        Ok(result)
    }

    /// Records the setup's files that git does not ignore as provisioned, so that they are not
    /// committed.
    async fn record_unignored_outputs(&mut self) -> Result<()> {
        let paths = self.work_tree.list_untracked_files().await?;
        if !paths.is_empty() && self.work_tree.repository.kind == SlotKind::Agent {
            let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            self.context.logger.warn(format!(
                "the setup created files that git does not ignore; they are excluded from commits: {}",
                format_list(&names)
            ));
        }
        self.work_tree.provisioned_paths.extend(paths);
        self.work_tree.save_provisioned_paths()
    }

    async fn record_inputs_and_outputs(
        &mut self,
        measured_inputs: Option<SetupInputs>,
        tree: &Oid,
    ) -> Result<()> {
        let repository = &self.work_tree.repository;
        let state = &mut *self.state;
        state.outputs = outputs::record_generated_paths(repository).await?.into_iter().collect();
        state.modifies_tracked_files = !repository.git.list_modified_files(tree).await?.is_empty();
        let inputs = match measured_inputs {
            // An incremental build does not read the sources that are unchanged.
            Some(_) if outputs::has_incremental_build(repository, &state.outputs) => {
                SetupInputs::All
            }
            Some(inputs) => inputs,
            None => SetupInputs::none(),
        };
        let previous_inputs = std::mem::replace(&mut state.inputs, inputs);
        state.inputs.merge_previous(previous_inputs);
        Ok(())
    }
}

fn has_manifest_change(changes: &[TreeChange]) -> bool {
    changes.iter().any(|change| is_manifest(&change.path))
}

/// Starts measuring which files `setup` reads. Returns `None` if only a manifest change reruns it.
async fn start_access_tracker(
    repository: &SlotRepository,
    setup: &ShellCommand,
) -> Result<Option<AccessTracker>> {
    let directory = repository.directory.join(&setup.directory);
    if repository.kind == SlotKind::Agent || is_dependency_install(&setup.command, &directory) {
        return Ok(None);
    }
    let command = repository.git.command(["ls-files", "-z", "--recurse-submodules"]);
    let tracked_files = command.read_paths().await?;
    Ok(Some(AccessTracker::start(&repository.directory, &tracked_files)))
}
