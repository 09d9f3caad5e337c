//! What a slot receives in addition to the commit's files: symlinks, copies of ignored files and
//! the setup command.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::environment::Toolchains;
use super::links::validate_link;
use super::location::{self, LEGACY_SLOT_PARENT};
use super::sandbox_escape;
use super::setup_spec::SetupSpec;
use tickoff_sys::fs;
use tickoff_sys::git::{self, Repo};
use tickoff_sys::sandbox::SandboxPolicy;

const INCLUDE_FILE: &str = ".worktreeinclude";
/// The provisioning of every slot in a run. Paths in the lists are relative to the repository root.
#[derive(Default)]
pub struct Provisioning {
    /// The root of the user's checkout.
    root: PathBuf,
    /// The `--link` paths, which each slot gets as symlinks to the checkout.
    pub links: Vec<PathBuf>,
    /// The ignored files that are copied to each slot.
    pub copies: Vec<PathBuf>,
    /// Uncommitted files that agents get, and checks do not.
    pub documents: Vec<PathBuf>,
    pub setup: SetupSpec,
    /// The directory in which slots are created.
    pub(super) slot_parent: PathBuf,
    pub sandbox_policy: Option<SandboxPolicy>,
    pub toolchains: Toolchains,
}

impl Provisioning {
    /// Validates `links` and `slot_directory`, and lists the files to copy. Fails if a link would
    /// make a check test the user's checkout instead of the slot.
    pub async fn resolve(
        repo: &Repo,
        links: &[PathBuf],
        slot_directory: Option<&Path>,
    ) -> Result<Self> {
        let mut validated_links = Vec::new();
        for name in links {
            validated_links.push(
                validate_link(repo, name)
                    .await
                    .with_context(|| format!("cannot link {}", name.display()))?,
            );
        }
        let mut copies = list_included_files(repo).await?;
        // Husky's hooks are ignored files. Without copies, commits in a slot would skip them.
        if let Some(hooks) = repo.get_relative_hooks_directory() {
            let command = repo.git.command(["ls-files", "-z", "--others", "--"]);
            copies.extend(command.arg(Path::new(".").join(hooks)).read_paths().await?);
        }
        copies.retain(|path| {
            !path.starts_with(LEGACY_SLOT_PARENT)
                && !validated_links.iter().any(|link| path.starts_with(link))
        });
        tickoff_util::secrets::register_files(
            validated_links.iter().chain(&copies).map(|path| repo.root.join(path)),
        );
        tracing::debug!(links = ?validated_links, copy_count = copies.len(), "resolved provisioning");
        Ok(Self {
            root: repo.root.clone(),
            toolchains: Toolchains::inspect(&repo.root).await?.with_links(&validated_links),
            links: validated_links,
            slot_parent: location::select_parent_directory(repo, slot_directory)?,
            copies,
            ..Self::default()
        })
    }

    /// Returns the paths that every slot gets as a link or a copy.
    pub fn list_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.links.iter().chain(&self.copies)
    }

    /// Returns whether a link or a copy provides installed packages, which an install would
    /// replace.
    pub fn has_packages(&self) -> bool {
        self.list_paths()
            .flat_map(|path| path.iter())
            .any(|name| name == "node_modules" || name == ".venv")
    }

    /// Creates the links and copies that `slot` lacks. With `overwrite_copies`, also replaces
    /// existing copies.
    pub fn apply_to_slot(&self, slot: &Path, overwrite_copies: bool) -> Result<()> {
        if self.sandbox_policy.is_some() {
            sandbox_escape::reject_symlinked_parents(slot, self.list_paths())?;
        }
        for name in &self.links {
            let target = self.root.join(name);
            let link = slot.join(name);
            // If an agent has replaced a parent with a symlink, this would overwrite the user's
            // file.
            if !link.read_link().is_ok_and(|existing_target| existing_target == target)
                && fs::is_inside_root(slot, name)
            {
                fs::prepare_destination(&link)?;
                fs_err::os::unix::fs::symlink(target, link)?;
            }
        }
        for name in &self.copies {
            if overwrite_copies || slot.join(name).symlink_metadata().is_err() {
                fs::copy_file_within_root(&self.root, slot, name)?;
            }
        }
        Ok(())
    }
}

/// Returns the ignored files that `.worktreeinclude` matches.
async fn list_included_files(repo: &Repo) -> Result<Vec<PathBuf>> {
    if !repo.root.join(INCLUDE_FILE).exists() {
        return Ok(Vec::new());
    }
    let listed = repo.git.command([
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-from",
        INCLUDE_FILE,
    ]);
    let unignored = repo.git.command(["ls-files", "-z", "--others", "--exclude-standard"]);
    let unignored: HashSet<_> = unignored.read_paths().await?.into_iter().collect();
    Ok(git::parse_paths(&listed.read_bytes().await?)
        .filter(|path| !unignored.contains(path))
        .collect())
}
