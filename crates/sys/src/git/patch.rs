//! Reads patches for display, in bounded memory and without changing any repository.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;

use super::client::Git;
use super::command::GitCommand;
use super::tree::TreeEntry;

/// Files over 2 MiB count as binary. `--no-literal-pathspecs` enables the exclusions.
pub(super) const GLOBAL_OPTIONS: [&str; 3] =
    ["--no-literal-pathspecs", "-c", "core.bigFileThreshold=2m"];

/// Which part of a patch is read.
pub struct PatchLimits<'a> {
    /// Paths relative to the repository's root. Each may be a directory.
    pub excluded_paths: &'a [PathBuf],
    pub max_bytes: usize,
}

pub struct Patch {
    pub text: String,
    /// Whether lines are missing from the end of `text`.
    pub is_truncated: bool,
}

impl Git {
    /// Returns the patch from the first parent of `commit` to `commit`.
    pub async fn read_commit_patch(&self, commit: &str, limits: &PatchLimits<'_>) -> Result<Patch> {
        let parent = format!("{commit}^");
        let options = ["diff-tree", "-r", "-M", "--patch", "--ignore-submodules=none"];
        let arguments = [&GLOBAL_OPTIONS[..], &options, &["--end-of-options", &parent, commit]];
        read_patch(self.command(arguments.concat()), limits).await
    }
}

/// Returns the patch from `base` to the files in `work_tree`, including the untracked ones that
/// `is_included` accepts. Only the repository at `git_dir` is consulted, so the configuration and
/// the index of the repository that owns `work_tree` have no effect and do not change.
pub async fn read_work_tree_patch(
    git_dir: &Path,
    work_tree: &Path,
    base: &str,
    is_included: impl Fn(&Path) -> bool,
    limits: &PatchLimits<'_>,
) -> Result<Patch> {
    let temp_directory = tempfile::tempdir()?;
    let git = Git::with_git_dir(work_tree, git_dir, temp_directory.path().join("lock"))
        .with_index(temp_directory.path().join("index"));
    git.command(["-c", "core.splitIndex=false", "read-tree", "--end-of-options", base])
        .run()
        .await?;
    let untracked_paths =
        git.command(["ls-files", "-z", "--others", "--exclude-standard"]).read_paths().await?;
    // An entry without file metadata makes git read the file, so its object is never needed.
    let empty_blob = git.command(["hash-object", "--stdin"]).input("").read_text().await?;
    let placeholder = TreeEntry { mode: "100644".into(), oid: empty_blob };
    let is_file = |path: &Path| {
        work_tree.join(path).symlink_metadata().is_ok_and(|metadata| !metadata.is_dir())
    };
    let new_paths = untracked_paths.iter().filter(|path| is_file(path) && is_included(path));
    let entries: Vec<_> = new_paths.map(|path| (path.as_path(), &placeholder)).collect();
    git.set_index_entries(&entries).await?;
    // To inspect a submodule's files, git would run with that submodule's configuration.
    let options = ["diff-index", "-M", "--patch", "--ignore-submodules=all"];
    let arguments = [&GLOBAL_OPTIONS[..], &options, &["--end-of-options", base]];
    read_patch(git.command(arguments.concat()), limits).await
}

/// Appends the pathspecs that exclude `paths` to `command`, which must have [`GLOBAL_OPTIONS`].
pub(super) fn exclude_paths(mut command: GitCommand, paths: &[PathBuf]) -> GitCommand {
    command = command.arg("--");
    for path in paths {
        let mut pathspec = OsString::from(":(top,literal,exclude)");
        pathspec.push(path);
        command = command.arg(pathspec);
    }
    command
}

async fn read_patch(command: GitCommand, limits: &PatchLimits<'_>) -> Result<Patch> {
    let mut child = exclude_paths(command, limits.excluded_paths).spawn(false)?;
    let stdout = child.stdout.take().context("git has no output pipe")?;
    let mut bytes = Vec::new();
    let read_output = async {
        stdout.take((limits.max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes).await
    };
    // The pipe closes at the limit, which ends git.
    let (_, output) = tokio::try_join!(read_output, child.wait_with_output())?;
    let is_truncated = bytes.len() > limits.max_bytes;
    if is_truncated {
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1));
    } else {
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git cannot produce the patch: {}", stderr.trim());
    }
    Ok(Patch { text: String::from_utf8_lossy(&bytes).into_owned(), is_truncated })
}
