//! Rejects files that a sandboxed process can create in a slot to make tickoff's own, unsandboxed
//! commands run code or write outside the slot.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::submodules;
use tickoff_sys::git::Git;
use tickoff_util::diagnostic::error_with_hint;

/// Marks a slot's git directory, so that a later run without `--sandbox` still validates the slot.
pub const SANDBOX_MARKER_FILE: &str = "tickoff-confined";

/// Fails if a nested repository has a git directory outside `git_dir/modules`, the only location
/// that is read-only in the sandbox. git runs the filters that a submodule's configuration names.
pub async fn reject_untrusted_repositories(
    git: &Git,
    git_dir: &Path,
    is_sandboxed: bool,
) -> Result<()> {
    if is_sandboxed {
        fs_err::write(git_dir.join(SANDBOX_MARKER_FILE), "")?;
    } else if !git_dir.join(SANDBOX_MARKER_FILE).exists() {
        return Ok(());
    }
    let modules = fs_err::canonicalize(git_dir)?.join("modules");
    let mut pending = list_nested_repositories(git).await?;
    while let Some(directory) = pending.pop() {
        if !resolve_git_file(&directory)
            .is_some_and(|nested_git_dir| nested_git_dir.starts_with(&modules))
        {
            return Err(error_with_hint(
                format!(
                    "a sandboxed process created {}, whose configuration git would execute outside the sandbox",
                    directory.join(".git").display()
                ),
                "remove that path without running git in its directory, then run again",
            ));
        }
        pending.extend(list_nested_repositories(&Git::new(&directory)).await?);
    }
    Ok(())
}

/// Fails if a parent directory of one of `provisioned_paths` is a symlink in `slot`, because the
/// path would then be written and removed outside the slot.
pub fn reject_symlinked_parents<'a>(
    slot: &Path,
    provisioned_paths: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let parents = provisioned_paths.into_iter().flat_map(|path| path.ancestors().skip(1));
    let parents: BTreeSet<_> =
        parents.filter(|directory| directory.file_name().is_some()).collect();
    match parents
        .into_iter()
        .map(|directory| slot.join(directory))
        .find(|directory| directory.is_symlink())
    {
        Some(link) => Err(error_with_hint(
            format!(
                "{} is a symlink, so linked or copied files would be written outside the slot",
                link.display()
            ),
            "remove the symlink, or remove the paths below it from --link and .worktreeinclude",
        )),
        None => Ok(()),
    }
}

/// Returns the paths that the index records as submodules.
pub async fn list_gitlinks(git: &Git) -> Result<BTreeSet<PathBuf>> {
    let entries = git.command(["ls-files", "-z", "--stage"]).read_bytes().await?;
    let gitlink_entries =
        entries.split(|&byte| byte == 0).filter(|entry| entry.starts_with(b"160000 "));
    let gitlink_entries =
        gitlink_entries.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
    Ok(gitlink_entries.flat_map(tickoff_sys::git::parse_paths).collect())
}

/// Returns the submodule directories that contain a `.git` entry.
async fn list_nested_repositories(git: &Git) -> Result<Vec<PathBuf>> {
    let mut paths = list_gitlinks(git).await?;
    if submodules::has_submodules(git) {
        paths.extend(
            submodules::list_submodules(git).await?.into_iter().map(|(_, path)| path.into()),
        );
    }
    let directories = paths.into_iter().map(|path| git.work_tree.join(path));
    Ok(directories.filter(|directory| directory.join(".git").symlink_metadata().is_ok()).collect())
}

/// Returns the git directory that the `.git` file in `directory` names. Returns `None` if
/// `directory` is a symlink or has no such file.
fn resolve_git_file(directory: &Path) -> Option<PathBuf> {
    let git_file = directory.join(".git");
    if directory.is_symlink() || !git_file.is_file() {
        return None;
    }
    let text = std::fs::read_to_string(git_file).ok()?;
    let git_dir = text.strip_prefix("gitdir: ")?.trim_end_matches(['\r', '\n']);
    directory.join(git_dir).canonicalize().ok()
}
