//! Checks out commits and trees in a slot, and tracks its content so that git can skip most files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{self, Oid, RacyEntries, TreeChange};
use tickoff_sys::process::SpawnContext;
use tokio::sync::SemaphorePermit;

use super::repository::SlotRepository;
use super::{git_config, index_flags};
use crate::slots::inventory::{SlotFile, SlotInventory};
use crate::slots::location::SlotKind;
use crate::slots::ports::PortRange;
use crate::slots::submodules;
use crate::slots::task_context::TaskContext;

/// `git restore` compares each path with every entry of the index.
const MAX_RESTORED_FILE_COUNT: usize = 16;
/// The number of partial updates after which the index's cache of tree ids is filled again.
const TREE_CACHE_REFRESH_INTERVAL: usize = 16;

/// The files of a slot, and what is known about them.
pub struct WorkTree {
    pub repository: SlotRepository,
    /// The ports for commands in the slot. A check slot shares those of the task's agent slot.
    pub ports: Option<Rc<PortRange>>,
    /// The untracked files that tickoff or the setup created. They are never cleaned or committed.
    pub provisioned_paths: HashSet<PathBuf>,
    /// The tree that the index and the files are known to match.
    pub checked_out_tree: Option<Oid>,
    /// The git configuration before an agent, a hook or a check ran in the slot. `None` if none has
    /// run since the refs were reset.
    pub config_before_use: Option<Vec<u8>>,
    /// Whether the slot has received its links and copies in this run.
    is_provisioned: bool,
    partial_update_count: usize,
}

impl WorkTree {
    pub fn new(repository: SlotRepository) -> Self {
        Self {
            repository,
            ports: None,
            provisioned_paths: HashSet::new(),
            checked_out_tree: None,
            config_before_use: None,
            is_provisioned: false,
            partial_update_count: 0,
        }
    }

    pub fn get_spawn_context(&self) -> SpawnContext {
        let SlotRepository { number, directory, inventory, .. } = &self.repository;
        let SlotInventory { repo, provisioning, .. } = &**inventory;
        let private_directory = self.repository.get_state_path(SlotFile::PrivateDirectory);
        let mut env: Vec<_> = git::REPOSITORY_VARIABLES.map(|name| (name, None)).into();
        // If `.git` is deleted, the agent's git commands must not find a repository above the slot.
        env.push(("GIT_CEILING_DIRECTORIES", directory.parent().map(Into::into)));
        env.extend(self.ports.iter().flat_map(|ports| ports.get_variables(*number)));
        env.extend(provisioning.toolchains.get_variables(directory, &private_directory));
        let sandbox = provisioning.sandbox_policy.as_ref().map(|policy| {
            let link_targets = provisioning.links.iter().map(|name| repo.root.join(name));
            let writable_paths: Vec<_> = link_targets.chain([private_directory]).collect();
            policy.build_slot_sandbox(directory, [&repo.root, &repo.common_dir], &writable_paths)
        });
        SpawnContext {
            directory: directory.clone(),
            env,
            process_lock_file: Some(self.repository.get_state_path(SlotFile::ProcessLock)),
            outlives_runner: false,
            sandbox,
        }
    }

    /// Returns whether the slot is provisioned, and no command has damaged it since.
    pub fn is_ready(&self) -> bool {
        self.is_provisioned && self.repository.clone.is_intact()
    }

    /// Marks the files as unknown, and saves the configuration for the next checkout to restore.
    pub fn mark_used(&mut self) -> Result<()> {
        self.checked_out_tree = None;
        if self.config_before_use.is_none() {
            self.config_before_use = Some(self.repository.clone.read_config()?);
        }
        Ok(())
    }

    /// Creates or resets the clone at `head`, with its links and copies. This happens once in each
    /// run, and again after the slot has been damaged.
    pub async fn provision(
        &mut self,
        head: &Oid,
        _checkout_permit: SemaphorePermit<'_>,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        self.is_provisioned = false;
        let repository = &self.repository;
        let refs = repository.inventory.read_refs().await?;
        let is_new = !repository.clone.is_intact();
        tracing::debug!(slot = repository.number, %head, is_new, "provisioning slot");
        if is_new {
            fs::remove_path(repository.git_dir())?;
            fs::clear_directory(&repository.directory)?;
        }
        git_config::write_initial_config(repository)?;
        repository.clone.reset(repository.user_repo(), refs, head)?;
        // A sandbox can grant access only to paths that exist.
        fs_err::create_dir_all(repository.get_state_path(SlotFile::PrivateDirectory))?;
        if repository.kind == SlotKind::Check {
            copy_hooks(repository)?;
        }

        self.reset_provisioned_paths();
        self.checked_out_tree = None;
        self.config_before_use = None;
        self.check_out(head, &git::format_tree_revision(head), context).await?;
        if is_new {
            backdate_files(&self.repository).await?;
        }
        self.is_provisioned = true;
        self.save_provisioned_paths()
    }

    /// Moves the slot's branch to `head` and makes the files match `tree`.
    pub async fn check_out(
        &mut self,
        head: &Oid,
        tree: &Oid,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let known_tree = &self.checked_out_tree;
        tracing::debug!(slot = self.repository.number, %head, %tree, ?known_tree, "checking out");
        self.reset_refs(head).await?;
        self.repository.validate_nested_repositories().await?;
        if self.checked_out_tree.as_ref() != Some(tree) {
            self.update_files(tree).await?;
            self.update_submodules(context).await?;
            self.checked_out_tree = Some(tree.clone());
        }
        let provisioning = &self.repository.inventory.provisioning;
        provisioning.apply_to_slot(&self.repository.directory, !self.is_provisioned)
    }

    /// Returns the files that are not tracked, ignored or provisioned.
    pub async fn list_untracked_files(&self) -> Result<Vec<PathBuf>> {
        let argv = ["ls-files", "-z", "--others", "--exclude-standard"];
        let mut paths = self.repository.git.command(argv).read_paths().await?;
        paths.retain(|path| !self.provisioned_paths.contains(path));
        Ok(paths)
    }

    /// Removes the setup's files from `provisioned_paths`, which leaves the links and the copies.
    pub fn reset_provisioned_paths(&mut self) {
        let provisioning = &self.repository.inventory.provisioning;
        self.provisioned_paths = provisioning.list_paths().cloned().collect();
    }

    pub fn save_provisioned_paths(&self) -> Result<()> {
        let file = self.repository.get_state_path(SlotFile::ProvisionedPaths);
        fs::write_atomically(&file, &git::join_paths(&self.provisioned_paths))
    }

    pub fn load_provisioned_paths(&mut self) -> Result<()> {
        let file = self.repository.get_state_path(SlotFile::ProvisionedPaths);
        let content = fs::ignore_not_found(fs_err::read(file))?.unwrap_or_default();
        self.provisioned_paths = git::parse_paths(&content).collect();
        Ok(())
    }

    /// Moves the branch to `head`. If a command has used the slot, also restores the configuration
    /// and all other refs.
    async fn reset_refs(&mut self, head: &Oid) -> Result<()> {
        let repository = &self.repository;
        repository.clone.repair_git_state()?;
        let Some(config) = self.config_before_use.take() else {
            return repository.clone.set_head(head);
        };
        git_config::restore_config(repository, &config)?;
        // The index may refer to objects that only the slot has.
        repository.export_objects()?;
        let refs = repository.inventory.read_refs().await?;
        repository.clone.reset(repository.user_repo(), refs, head)
    }

    /// Makes the index and the files match `tree`, and removes the untracked files.
    async fn update_files(&mut self, tree: &Oid) -> Result<()> {
        let repository = &self.repository;
        if let Some(previous_tree) = self.checked_out_tree.take()
            && let Ok(changes) = apply_tree_changes(repository, [&previous_tree, tree]).await
        {
            if changes.iter().any(can_expose_untracked_files) {
                self.remove_untracked_files().await?;
            }
            self.refresh_tree_cache_if_due().await;
            return Ok(());
        }
        let file_mode_options = index_flags::get_file_mode_options(repository);
        let reset_files = |options: &[&str]| {
            let subcommand = &["read-tree", "-u", "--no-recurse-submodules", "--reset", tree];
            repository.git.command([file_mode_options, options, subcommand].concat()).run()
        };
        // A new slot contains only its `.git` file.
        let has_index = repository.get_index_path().exists();
        if !has_index && repository.directory.read_dir()?.count() == 1 {
            return reset_files(&["-c", "checkout.workers=0"]).await;
        }
        index_flags::unhide_all_files(&repository.git).await?;
        reset_files(&[]).await?;
        self.remove_untracked_files().await
    }

    /// The index caches the tree id of each directory, and `git diff-index` reads the trees of all
    /// directories that lack one. A partial update only removes ids.
    async fn refresh_tree_cache_if_due(&mut self) {
        self.partial_update_count += 1;
        if self.partial_update_count.is_multiple_of(TREE_CACHE_REFRESH_INTERVAL) {
            // A failure affects only performance.
            _ = self.repository.git.command(["write-tree"]).run().await;
        }
    }

    async fn update_submodules(&self, context: &TaskContext<'_>) -> Result<()> {
        let git = &self.repository.git;
        if !submodules::has_submodules(git) {
            return Ok(());
        }
        self.repository.validate_nested_repositories().await?;
        let spawn_context = self.get_spawn_context().without_sandbox();
        let user_git_dir = &self.repository.user_repo().git_dir;
        submodules::update_submodules(git, user_git_dir, spawn_context, context).await
    }

    async fn remove_untracked_files(&self) -> Result<()> {
        loop {
            let untracked_files = self.list_untracked_files().await?;
            for path in &untracked_files {
                self.repository.remove_path(path)?;
                remove_empty_parents(&self.repository.directory, path);
            }
            // A removed `.gitignore` may have hidden further untracked files.
            if !untracked_files.iter().any(|path| path.ends_with(".gitignore")) {
                return Ok(());
            }
        }
    }
}

/// Updates only the files that differ between the checked-out tree `old` and `new`, and returns
/// their changes. Can fail if one of them has been modified.
async fn apply_tree_changes(
    repository: &SlotRepository,
    [old, new]: [&Oid; 2],
) -> Result<Vec<TreeChange>> {
    let objects = &repository.user_repo().objects;
    let changes = objects.diff_trees(old, new).await?;
    let paths: Vec<_> = changes.iter().map(|change| &*change.path).collect();
    let index = repository.extract_partial_index(&paths, RacyEntries::Include)?;
    let options = index_flags::get_file_mode_options(repository);
    let command = if can_restore_files(repository, &changes) {
        let subcommand = ["restore", "--staged", "--worktree", "--no-recurse-submodules"];
        index.build_command(&[options, &subcommand, &["--source", new, "--"]].concat()).args(&paths)
    } else {
        index.build_read_tree_command(options, [old, new], &changes).await?
    };
    command.run().await?;
    index.merge_into(&repository.get_index_path())?;
    Ok(changes)
}

/// Returns whether `git restore` has the same effect as `read-tree`. It is faster, because it does
/// not hash the files that it replaces.
fn can_restore_files(repository: &SlotRepository, changes: &[TreeChange]) -> bool {
    let is_plain_write = |TreeChange { path, old, new }: &TreeChange| {
        new.is_file() && (old.is_file() || old.is_absent()) && !path.ends_with(".gitattributes")
    };
    // `restore` would run a `post-checkout` hook that the configuration defines.
    !repository.user_repo().has_hooks_in_config()
        && (1..=MAX_RESTORED_FILE_COUNT).contains(&changes.len())
        && changes.iter().all(is_plain_write)
}

/// Returns whether `change` can turn ignored files, or a submodule's files, into untracked files.
fn can_expose_untracked_files(change: &TreeChange) -> bool {
    change.path.ends_with(".gitignore") || change.old.is_submodule()
}

/// Removes the empty directories between `root` and the relative `path`.
fn remove_empty_parents(root: &Path, path: &Path) {
    for parent in path.ancestors().skip(1).filter(|parent| parent.file_name().is_some()) {
        if std::fs::remove_dir(root.join(parent)).is_err() {
            break;
        }
    }
}

/// Copies the user's hooks, because a hook can call other scripts by their path in the git
/// directory.
fn copy_hooks(repository: &SlotRepository) -> Result<()> {
    let common_dir = &repository.user_repo().common_dir;
    fs::remove_path(&repository.git_dir().join("hooks"))?;
    for hook in fs::list_files(common_dir, Path::new("hooks"), |_| false) {
        if let Ok(source) = common_dir.join(&hook).canonicalize()
            && hook.extension().is_none_or(|extension| extension != "sample")
        {
            fs::copy_file(&source, &repository.git_dir().join(hook))?;
        }
    }
    Ok(())
}

/// Makes the files of a new checkout older than its index, so that git need not read them again.
async fn backdate_files(repository: &SlotRepository) -> Result<()> {
    let directory = repository.directory.clone();
    let index_file = repository.get_index_path();
    let format = repository.user_repo().objects.format();
    let backdate = move || git::backdate_checkout(&directory, &index_file, format);
    tokio::task::spawn_blocking(backdate).await?
}
