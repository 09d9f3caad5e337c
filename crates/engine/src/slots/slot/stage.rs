//! Converts a slot's files to a git tree, without the plan and the files that tickoff provisioned.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_sys::fs;
use tickoff_sys::git::{self, Git, Oid, RacyEntries, TreeChange};
use tickoff_util::text::format_list;

use super::assignment::Assignment;
use super::index_flags;
use super::repository::SlotRepository;
use super::snapshot::EditedPlanFile;
use super::work_tree::WorkTree;
use crate::slots::submodules;
use crate::source::is_plan_file;

/// An agent can rewrite a whole directory of tasks, and a few files suffice for the warning.
const MAX_REPORTED_PLAN_FILES: usize = 16;

pub enum StagingResult {
    Staged(StagedFiles),
    Uncommittable(UncommittableFiles),
}

pub struct StagedFiles {
    /// The commit that the files were compared with.
    pub base: Oid,
    pub tree: Oid,
    pub has_changes: bool,
    /// The files of the plan that the agent changed. `tree` has the plan of `base`.
    pub edited_plan_files: Vec<EditedPlanFile>,
    pub plan_was_moved: bool,
    /// Whether the slot has a plan or a document that differs from `tree`.
    pub differs_from_files: bool,
}

/// The reason why a slot's work cannot be committed.
pub struct UncommittableFiles {
    pub reason: String,
    /// Whether the agent can remove the cause. Only the user can publish a submodule's commits.
    pub is_repairable: bool,
}

/// Stages the files of `work_tree`, except those that are not the agent's work.
pub struct Stager<'a> {
    pub work_tree: &'a WorkTree,
    pub assignment: &'a Assignment,
    /// The plan's path in the repository. Edits to it are reported, and never staged.
    pub plan: Option<&'a Path>,
}

impl Stager<'_> {
    /// Stages the files in the slot's index, as a change to the commit `base`.
    pub async fn stage_files(&self, base: &Oid) -> Result<StagingResult> {
        self.stage_files_with(&self.work_tree.repository.git, base).await
    }

    /// Like [`Self::stage_files`], for a work tree that differs from the index only at `paths`.
    pub async fn stage_paths(&self, paths: &[PathBuf], base: &Oid) -> Result<StagingResult> {
        let repository = &self.work_tree.repository;
        match add_paths(repository, paths).await {
            Ok(()) => self.read_staged_files(&repository.git, base).await,
            Err(error) => {
                tracing::debug!(%error, "staging the whole work tree instead of its changed paths");
                self.stage_files(base).await
            }
        }
    }

    /// Like [`Self::stage_files`], but uses the index file of `git`.
    pub async fn stage_files_with(&self, git: &Git, base: &Oid) -> Result<StagingResult> {
        let repository = &self.work_tree.repository;
        if ignores_case(repository) {
            stage_case_renames(git).await?;
        }
        let file_mode_options = index_flags::get_file_mode_options(repository);
        let add_command = git.command([file_mode_options, &["add", "--all", "--sparse"]].concat());
        // This fails, for example, on a nested repository that has no commit.
        if let Err(error) = add_command.run().await {
            let reason = error.to_string();
            return Ok(StagingResult::Uncommittable(UncommittableFiles {
                reason,
                is_repairable: true,
            }));
        }
        self.read_staged_files(git, base).await
    }

    /// Unstages what is not the agent's work from the index of `git`, and returns the rest.
    async fn read_staged_files(&self, git: &Git, base: &Oid) -> Result<StagingResult> {
        let repository = &self.work_tree.repository;
        let user_repo = repository.user_repo();
        repository.export_objects()?;

        let all_changes = git.diff_index(base).await?;
        let deleted_plan_names: HashSet<_> = all_changes
            .iter()
            .filter(|change| self.is_plan(change) && change.new.is_absent())
            .filter_map(|change| Some(change.path.file_name()?.to_owned()))
            .collect();
        // A moved plan would land with its tasks open, beside the original that is restored.
        let is_moved_plan = |change: &TreeChange| {
            change.old.is_absent()
                && change.path.file_name().is_some_and(|name| deleted_plan_names.contains(name))
        };
        let plan_was_moved = all_changes.iter().any(is_moved_plan);
        let (excluded, changes): (Vec<_>, Vec<_>) = all_changes
            .into_iter()
            .partition(|change| is_moved_plan(change) || self.is_excluded(change));
        if let Some(uncommittable) = find_nested_work(git, base, &changes).await? {
            return Ok(StagingResult::Uncommittable(uncommittable));
        }
        unstage_changes(git, &excluded).await?;

        let edited_plan_files = excluded
            .iter()
            .filter(|change| self.is_plan(change) && !self.is_provisioned(change))
            .take(MAX_REPORTED_PLAN_FILES)
            .map(|change| EditedPlanFile {
                path: change.path.to_string_lossy().into_owned(),
                content: std::fs::read(repository.directory.join(&change.path)).unwrap_or_default(),
            })
            .collect();
        Ok(StagingResult::Staged(StagedFiles {
            base: base.clone(),
            tree: user_repo.objects.apply_changes(base, &changes).await?,
            has_changes: !changes.is_empty(),
            edited_plan_files,
            plan_was_moved,
            differs_from_files: !excluded.iter().all(|change| self.is_provisioned(change)),
        }))
    }

    fn is_plan(&self, change: &TreeChange) -> bool {
        is_plan_file(&change.path, self.plan)
    }

    fn is_provisioned(&self, change: &TreeChange) -> bool {
        change.old.is_absent() && self.work_tree.provisioned_paths.contains(&change.path)
    }

    fn is_excluded(&self, change: &TreeChange) -> bool {
        // The prefix test also matches a file or a symlink that replaces the plan's directory.
        self.plan.is_some_and(|plan| plan.starts_with(&change.path))
            || self.is_plan(change)
            || self.is_provisioned(change)
            || self.assignment.is_user_document(&self.work_tree.repository.directory, &change.path)
    }
}

/// Returns the only paths at which the slot's files can differ from its index, or `None` if git has to
/// examine all files. No command may be running in the slot.
pub async fn scan_changed_paths(repository: &SlotRepository) -> Result<Option<Vec<PathBuf>>> {
    if ignores_case(repository) {
        return Ok(None);
    }
    let directory = repository.directory.clone();
    let index_file = repository.get_index_path();
    let format = repository.user_repo().objects.format();
    let scan = move || git::scan_work_tree(&directory, &index_file, format);
    Ok(tokio::task::spawn_blocking(scan).await?)
}

fn ignores_case(repository: &SlotRepository) -> bool {
    repository.user_repo().get_bool_setting("core.ignorecase") == Some(true)
}

async fn add_paths(repository: &SlotRepository, paths: &[PathBuf]) -> Result<()> {
    let paths: Vec<_> = paths.iter().map(PathBuf::as_path).collect();
    let index = repository.extract_partial_index(&paths, RacyEntries::Omit)?;
    index.add_paths(index_flags::get_file_mode_options(repository), &paths).await?;
    index.merge_into(&repository.get_index_path())
}

/// Restores the old index entry of each of `changes`.
async fn unstage_changes<'a>(
    git: &Git,
    changes: impl IntoIterator<Item = &'a TreeChange>,
) -> Result<()> {
    let entries: Vec<_> = changes.into_iter().map(|change| (&*change.path, &change.old)).collect();
    if entries.is_empty() {
        return Ok(());
    }
    git.set_index_entries(&entries).await
}

/// Stages the renames that change only the case of a path. On a case-insensitive file system,
/// `git add` keeps the spelling that the index has.
async fn stage_case_renames(git: &Git) -> Result<()> {
    const CASE_SENSITIVE: [&str; 2] = ["-c", "core.ignoreCase=false"];
    let build_command = |arguments: &[&str]| git.command([&CASE_SENSITIVE, arguments].concat());
    let untracked =
        build_command(&["ls-files", "-z", "--others", "--exclude-standard"]).read_paths().await?;
    if untracked.is_empty() {
        return Ok(());
    }
    let fold_case = |path: &PathBuf| path.to_string_lossy().to_lowercase();
    let untracked: HashMap<_, _> = untracked.iter().map(|path| (fold_case(path), path)).collect();
    let mut old_paths = Vec::new();
    let mut new_paths = Vec::new();
    for old_path in build_command(&["ls-files", "-z"]).read_paths().await? {
        let Some(&new_path) = untracked.get(&fold_case(&old_path)) else { continue };
        new_paths.push(new_path);
        if !fs::exists_with_exact_case(&git.work_tree, &old_path) {
            old_paths.push(old_path);
        }
    }
    if new_paths.is_empty() {
        return Ok(());
    }
    let update_index = |option, paths| {
        build_command(&["update-index", option, "-z", "--stdin"]).input(paths).run()
    };
    update_index("--force-remove", git::join_paths(&old_paths)).await?;
    update_index("--add", git::join_paths(new_paths)).await
}

/// Finds work in a repository inside the slot, of which a commit would store only the id.
async fn find_nested_work(
    git: &Git,
    base: &Oid,
    changes: &[TreeChange],
) -> Result<Option<UncommittableFiles>> {
    let has_submodules = submodules::has_submodules(git);
    let mut nested: Vec<_> = changes.iter().filter(|change| change.new.is_submodule()).collect();
    if has_submodules && !nested.is_empty() {
        let registered = submodules::list_submodules(git).await?;
        nested.retain(|change| !registered.iter().any(|(_, path)| change.path == **path));
    }
    if let Some(&first) = nested.first() {
        // While it is staged, git treats each as a repository even after its `.git` is removed.
        unstage_changes(git, nested).await?;
        let reason = format!(
            "{} is a nested git repository, so its files cannot be committed",
            first.path.display()
        );
        return Ok(Some(UncommittableFiles { reason, is_repairable: true }));
    }
    if !has_submodules {
        return Ok(None);
    }
    let modified = submodules::list_modified_submodules(git, base).await?;
    if modified.is_empty() {
        return Ok(None);
    }
    let reason = format!(
        "the submodule {} has changed or untracked files, or commits that are not pushed",
        format_list(&modified)
    );
    Ok(Some(UncommittableFiles { reason, is_repairable: false }))
}
