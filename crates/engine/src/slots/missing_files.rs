//! Finds the files that the user's checkout has and a check slot lacks, to explain a check that
//! fails on the base commit.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::artifacts::{ArtifactKind, classify_artifact, is_in_tool_state, is_tool_state};
use super::links::validate_link;
use tickoff_sys::git::Repo;
use tickoff_util::text::{format_list, quote_for_shell};

const MAX_SUGGESTED_LINK_COUNT: usize = 8;

/// The paths that a check slot lacks, relative to the repository root.
#[derive(Default)]
pub struct MissingFiles {
    /// Ignored paths that `--link` accepts.
    linkable_paths: Vec<String>,
    /// Installed packages and build output, which only a setup can provide.
    installable_paths: Vec<String>,
    uncommitted_paths: Vec<String>,
    /// Python virtual environments. A slot has its own, outside its directory.
    environments: BTreeSet<String>,
}

impl MissingFiles {
    /// Compares the checkout with the check slot at `slot`, excluding `plan`.
    pub async fn find(repo: &Repo, slot: &Path, plan: Option<&Path>) -> Result<Self> {
        let format_path = |path: &PathBuf| path.display().to_string();
        let (ignored, uncommitted) =
            tokio::try_join!(repo.git.list_ignored_paths(&[]), repo.list_uncommitted_paths())?;
        let is_relevant = |path: &&PathBuf| {
            **path != Path::new("tickoff.toml")
                && !plan.is_some_and(|plan| plan.starts_with(path) || path.starts_with(plan))
        };
        let uncommitted = uncommitted
            .iter()
            .filter(is_relevant)
            .filter(|path| !is_in_tool_state(&repo.root, path))
            .map(format_path)
            .collect();
        let mut missing = Self { uncommitted_paths: uncommitted, ..Self::default() };
        for path in ignored.iter().filter(is_relevant) {
            let path: PathBuf = path.components().collect();
            let absolute = repo.root.join(&path);
            let mut directories = path.ancestors().filter(|path| path.file_name().is_some());
            if let Some(environment) =
                directories.find(|path| repo.root.join(path).join("pyvenv.cfg").exists())
            {
                if !slot.join(environment).exists() {
                    missing.environments.insert(environment.display().to_string());
                }
                continue;
            }
            let is_inside_tool_state =
                path.parent().is_some_and(|parent| is_in_tool_state(&repo.root, parent));
            if slot.join(&path).exists() || is_inside_tool_state {
                continue;
            }
            let is_installed = matches!(
                classify_artifact(&absolute),
                ArtifactKind::Dependencies | ArtifactKind::BuildOutput
            );
            if is_installed {
                missing.installable_paths.push(format_path(&path));
            } else if !is_tool_state(&absolute) && has_authored_files(repo, &path) {
                if validate_link(repo, &path).await.is_ok() {
                    missing.linkable_paths.push(format_path(&path));
                } else {
                    missing.installable_paths.push(format_path(&path));
                }
            }
        }
        Ok(missing)
    }

    pub fn format_hints(&self) -> Vec<String> {
        let Self {
            linkable_paths: linkable,
            installable_paths: installable,
            uncommitted_paths: uncommitted,
            environments,
        } = self;
        let mut hints = Vec::new();
        if !linkable.is_empty() {
            let suggested_links = &linkable[..linkable.len().min(MAX_SUGGESTED_LINK_COUNT)];
            hints.push(format!(
                "a slot has no {}; generate what the check needs with --setup, list it in .worktreeinclude, or pass --link {}",
                format_list(linkable),
                quote_for_shell(&suggested_links.join(","))
            ));
        }
        if !installable.is_empty() {
            hints.push(format!(
                "a slot has no {}; install or build it with --setup",
                format_list(installable)
            ));
        }
        if let Some(environment) = environments.first() {
            hints.push(format!(
                "a slot has no {environment}; if the check needs it, run python3, which has your packages, instead of {environment}/bin/python, or create it with --setup"
            ));
        }
        if !uncommitted.is_empty() {
            hints.push(format!(
                "the check does not see your uncommitted {}; commit what it needs",
                format_list(uncommitted)
            ));
        }
        hints
    }
}

/// Returns whether `path` contains more than tool state. git also lists a directory that contains
/// only a cache.
fn has_authored_files(repo: &Repo, path: &Path) -> bool {
    !tickoff_sys::fs::list_files(&repo.root, path, is_tool_state).is_empty()
}
