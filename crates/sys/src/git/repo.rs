//! Discovers the user's repository and validates that work can land in it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::client::Git;
use super::command::{GitCommand, parse_paths};
use super::loose_objects::LooseObjectWriter;
use super::loose_refs::{has_checked_out, read_loose_ref, write_loose_ref};
use super::object_format::ObjectFormat;
use super::object_store::ObjectStore;
use super::tree::Oid;
use super::version::validate_version;
use crate::fs::{self, FairLock};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::contains_word;

const IN_PLACE_HINT: &str = "or use --in-place, which does not use git";

const STATE_DIRECTORY_NAME: &str = "tickoff";
/// Matches the settings that tickoff reads, so that one git command returns them all.
const SETTINGS_PATTERN: &str = r"^((user|author|committer|commit|gpg|hook)\.|core\.(sharedrepository|filemode|ignorecase|sparsecheckout|fsync|fsyncobjectfiles)$|extensions\.worktreeconfig$)";

/// The user's repository, and the branch that work lands on.
pub struct Repo {
    /// Runs commands in the user's checkout.
    pub git: Git,
    pub objects: ObjectStore,
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// The git directory that all linked work trees share.
    pub common_dir: PathBuf,
    pub hooks_directory: PathBuf,
    /// The checkout's settings that match [`SETTINGS_PATTERN`], as `key=value`.
    settings: Vec<String>,
    /// The full ref of the branch that work lands on.
    pub branch_ref: String,
    /// tickoff's state directory. It is inside the git directory, so `git clean` does not remove it.
    pub state_directory: PathBuf,
    /// Held briefly, while a branch is read or updated.
    pub branch_lock: FairLock,
}

/// The current state of the branch that work lands on.
pub struct Branch {
    pub tip: Oid,
    /// The work tree in which the branch is checked out.
    pub checkout: Option<PathBuf>,
}

impl Repo {
    /// Returns the nearest directory at or above `directory` that has a `.git` entry. Does not run git,
    /// which may not be installed.
    pub fn find_root(directory: &Path) -> Option<&Path> {
        let is_repository = |dot_git: PathBuf| dot_git.is_file() || dot_git.join("HEAD").exists();
        directory.ancestors().find(|directory| is_repository(directory.join(".git")))
    }

    /// Returns [`Repo::state_directory`] without validating that work can land in the repository.
    pub async fn find_state_directory(directory: &Path) -> Result<PathBuf> {
        let git = Git::new(directory);
        let common_dir = git
            .command(["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .read_bytes()
            .await?;
        Ok(Path::new(OsStr::from_bytes(common_dir.trim_ascii_end())).join(STATE_DIRECTORY_NAME))
    }

    /// Creates the branch `name` at HEAD, unless it exists.
    pub async fn ensure_branch(directory: &Path, name: &str) -> Result<()> {
        let git = Git::new(directory);
        let reference = format!("refs/heads/{name}");
        let exists = async || {
            git.command(["show-ref", "--verify", "--quiet", &reference]).run().await.is_ok()
        };
        if !exists().await
            && let Err(error) = git.command(["branch", "--no-track", "--", name, "HEAD"]).run().await
            // Another runner may have created the branch concurrently.
            && !exists().await
        {
            return Err(error_with_hint(
                error,
                "pass a valid branch name to --branch, in a repository with at least one commit",
            ));
        }
        Ok(())
    }

    /// Opens the repository at `directory` for landing on its current branch.
    pub async fn open(directory: &Path) -> Result<Self> {
        Self::open_on_branch(directory, None).await
    }

    /// Opens the repository for landing on `branch`, or on the current branch if that is `None`.
    pub async fn open_on_branch(directory: &Path, branch: Option<&str>) -> Result<Self> {
        let repo =
            Self::discover(directory, branch.map(|name| format!("refs/heads/{name}"))).await?;
        repo.read_branch().await.map_err(|error| {
            if branch.is_some() {
                return error;
            }
            let hint = format!("create one with `git add -A && git commit`, {IN_PLACE_HINT}");
            error_with_hint(format!("the branch {} has no commit yet", repo.branch_name()), hint)
        })?;
        Ok(repo)
    }

    /// Opens a repository in which nothing lands, such as a worker's. It needs no branch.
    pub async fn open_clone(directory: &Path) -> Result<Self> {
        Self::discover(directory, Some("HEAD".into())).await
    }

    async fn discover(directory: &Path, branch_ref: Option<String>) -> Result<Self> {
        let git = Git::new(directory);
        let locations = git.command([
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
            "--show-object-format",
        ]);
        let (version, locations, hooks, settings, head, author, committer) = tokio::join!(
            git.command(["version"]).read_text(),
            locations.read_bytes(),
            find_hooks_directory(&git),
            git.command(["config", "-z", "--get-regexp", SETTINGS_PATTERN]).read_text(),
            git.command(["symbolic-ref", "--quiet", "HEAD"]).read_text(),
            git.command(["var", "GIT_AUTHOR_IDENT"]).run(),
            git.command(["var", "GIT_COMMITTER_IDENT"]).read_text(),
        );
        validate_version(version, Some(IN_PLACE_HINT))?;
        let locations = locations.map_err(|error| {
            error_with_hint(error, format!("repair the repository, {IN_PLACE_HINT}"))
        })?;
        let locations: Vec<_> = parse_path_lines(&locations).collect();
        let Ok([root, git_dir, common_dir, format]) = <[PathBuf; 4]>::try_from(locations) else {
            bail!("the repository path contains a line break");
        };
        if let Some(operation) = find_operation_in_progress(&git_dir) {
            let hint = format!("finish it, or run `git {operation} --abort`");
            return Err(error_with_hint(format!("a git {operation} is in progress"), hint));
        }
        let branch_ref = branch_ref.map_or(head, Ok).map_err(|_| {
            error_with_hint(
                "HEAD is detached, so there is no branch to land on",
                "run `git switch -c NAME`",
            )
        })?;

        let committer = author.and(committer).map_err(|_| {
            let hint = "set your identity with `git config user.name NAME` and `git config user.email ADDRESS`";
            error_with_hint("no git author or committer identity is configured", hint)
        })?;

        let git = Git::new(&root);
        let state_directory = common_dir.join(STATE_DIRECTORY_NAME);
        let settings: Vec<_> = settings
            .unwrap_or_default()
            .split_terminator('\0')
            .map(|entry| entry.replacen('\n', "=", 1))
            .collect();
        let writer = LooseObjectWriter {
            directory: common_dir.join("objects"),
            format: ObjectFormat::parse(&format.to_string_lossy())?,
            // By default, git flushes neither loose objects nor the index.
            is_durable: settings.iter().any(|setting| setting.starts_with("core.fsync")),
            is_shared: find_bool_setting(&settings, "core.sharedrepository") == Some(true),
        };
        Ok(Self {
            objects: ObjectStore::new(&git, writer, &committer),
            branch_lock: FairLock::new(state_directory.join("repository.lock")),
            settings,
            hooks_directory: hooks?,
            state_directory,
            git,
            root,
            git_dir,
            common_dir,
            branch_ref,
        })
    }

    pub fn branch_name(&self) -> &str {
        self.branch_ref.trim_start_matches("refs/heads/")
    }

    /// Reads the branch's tip and checkout. Fails if the branch does not exist.
    pub async fn read_branch(&self) -> Result<Branch> {
        if has_checked_out(&self.root, self.branch_name())
            && let Some(tip) = self.read_ref(&self.branch_ref)
        {
            return Ok(Branch { tip, checkout: Some(self.root.clone()) });
        }
        let format = "--format=%(refname)%00%(objectname)%00%(worktreepath)%00";
        let output =
            self.git.command(["for-each-ref", format, &self.branch_ref]).read_bytes().await?;
        let mut fields = parse_paths(output.trim_ascii_end());
        let tip = fields.next().filter(|name| *name == *self.branch_ref).and(fields.next());
        let tip =
            tip.with_context(|| format!("the branch {} does not exist", self.branch_name()))?;
        // For a submodule or a separate git directory, git reports that directory as the work tree.
        let checkout = fields
            .next()
            .map(|directory| if directory == self.git_dir { self.root.clone() } else { directory });
        Ok(Branch { tip: tip.display().to_string(), checkout })
    }

    /// Returns whether a rebase of the branch is in progress in any work tree.
    pub fn is_being_rebased(&self) -> bool {
        let linked_worktrees =
            self.common_dir.join("worktrees").read_dir().into_iter().flatten().flatten();
        let git_dirs = linked_worktrees.map(|entry| entry.path()).chain([self.common_dir.clone()]);
        let mut names = git_dirs.flat_map(|directory| {
            ["rebase-merge", "rebase-apply"].map(|kind| directory.join(kind).join("head-name"))
        });
        names.any(|file| {
            std::fs::read_to_string(file).is_ok_and(|name| name.trim_end() == self.branch_ref)
        })
    }

    /// Returns the checkout's settings that affect new commits, as `key=value`.
    pub fn list_commit_settings(&self) -> impl Iterator<Item = &str> {
        self.settings
            .iter()
            .map(String::as_str)
            .filter(|setting| !setting.starts_with("core.") && !setting.starts_with("extensions."))
    }

    /// Returns the boolean setting `key`, which must be in lower case, or `None` if it is not set.
    pub fn get_bool_setting(&self, key: &str) -> Option<bool> {
        find_bool_setting(&self.settings, key)
    }

    /// Returns whether a `hook.*` setting defines a hook.
    pub fn has_hooks_in_config(&self) -> bool {
        self.settings.iter().any(|setting| setting.starts_with("hook."))
    }

    /// Returns the hooks directory relative to the root, if it is inside the work tree.
    pub fn get_relative_hooks_directory(&self) -> Option<&Path> {
        self.hooks_directory
            .strip_prefix(&self.root)
            .ok()
            .filter(|relative_path| !relative_path.starts_with(".git"))
    }

    /// Returns the modified, staged and untracked paths of the user's checkout.
    pub async fn list_uncommitted_paths(&self) -> Result<Vec<PathBuf>> {
        let status = self.git.command(["status", "--porcelain", "-z", "--no-renames", "-unormal"]);
        let records = status.read_paths().await?;
        let strip_status_code = |record: &PathBuf| {
            Some(OsStr::from_bytes(record.as_os_str().as_bytes().get(3..)?).into())
        };
        Ok(records.iter().filter_map(strip_status_code).collect())
    }

    /// Returns the subjects of the branch's last 20 non-merge commits, one on each line.
    pub async fn read_recent_subjects(&self) -> Result<String> {
        let args =
            ["rev-list", "--max-count=20", "--no-merges", "--no-commit-header", "--format=%s"];
        self.git.command(args).arg(&self.branch_ref).arg("--").read_text().await
    }

    /// Returns false only if `reference` certainly does not exist.
    pub fn may_have_ref(&self, reference: &str) -> bool {
        !self.is_loose_or_absent(reference) || self.common_dir.join(reference).exists()
    }

    /// Returns the target of `reference`, or `None` if it cannot be determined without running git.
    fn read_ref(&self, reference: &str) -> Option<Oid> {
        let file = self.common_dir.join(reference);
        if !self.uses_file_refs() || file.exists() {
            return read_loose_ref(&file);
        }
        let packed = std::fs::read_to_string(self.common_dir.join("packed-refs")).ok()?;
        packed
            .lines()
            .find_map(|line| Some(line.strip_suffix(reference)?.strip_suffix(' ')?.into()))
    }

    /// Points `reference` at `id`, without running git where possible.
    pub async fn set_ref(&self, reference: &str, id: &Oid) -> Result<()> {
        if self.uses_file_refs() && write_loose_ref(&self.common_dir.join(reference), id).is_ok() {
            tracing::debug!(reference, id, "wrote a loose ref");
            return Ok(());
        }
        self.git.command(["update-ref", reference, id]).run().await
    }

    /// Removes the lock file of `reference`. The caller must be the ref's only writer, so that any
    /// lock file belongs to a killed command.
    pub fn remove_stale_ref_lock(&self, reference: &str) -> Result<()> {
        fs::remove_path(&self.common_dir.join(format!("{reference}.lock")))
    }

    /// Deletes `reference`. The caller must be its only writer.
    pub async fn delete_ref(&self, reference: &str) -> Result<()> {
        self.remove_stale_ref_lock(reference)?;
        if self.is_loose_or_absent(reference) {
            tracing::debug!(reference, "deleting a loose ref");
            return fs::remove_path(&self.common_dir.join(reference));
        }
        self.git.command(["update-ref", "-d", reference]).run().await
    }

    /// Returns whether refs can be written as files. That excludes reftable, and `core.sharedRepository`,
    /// whose refs need the permissions that git sets.
    fn uses_file_refs(&self) -> bool {
        self.get_bool_setting("core.sharedrepository") != Some(true)
            && self.common_dir.join("refs/heads").is_dir()
            && !self.common_dir.join("reftable").exists()
    }

    /// Returns whether `reference` is not packed and has no reflog.
    fn is_loose_or_absent(&self, reference: &str) -> bool {
        let packed =
            fs::ignore_not_found(std::fs::read_to_string(self.common_dir.join("packed-refs")));
        self.uses_file_refs()
            && packed.is_ok_and(|packed| !packed.is_some_and(|packed| packed.contains(reference)))
            && !self.common_dir.join("logs").join(reference).exists()
    }
}

fn find_bool_setting(settings: &[String], key: &str) -> Option<bool> {
    let last = settings.iter().rfind(|setting| setting.split('=').next() == Some(key))?;
    let false_value = last
        .split_once('=')
        .filter(|(_, value)| value.is_empty() || contains_word("false no off 0", value));
    Some(false_value.is_none())
}

/// Uses a user command, because [`Git::command`] overrides `core.hooksPath`.
async fn find_hooks_directory(git: &Git) -> Result<PathBuf> {
    let arguments = ["rev-parse", "--path-format=absolute", "--git-path", "hooks"];
    let output = GitCommand::new(git.build_user_command(), arguments).read_bytes().await?;
    parse_path_lines(&output).next().context("git rev-parse printed no hooks directory")
}

fn parse_path_lines(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    let lines = output.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    lines.map(|line| OsStr::from_bytes(line).into())
}

/// Returns the name of the git command, such as `rebase`, that is unfinished in `git_dir`.
pub fn find_operation_in_progress(git_dir: &Path) -> Option<&'static str> {
    let marker_files = [
        ("rebase-merge", "rebase"),
        ("rebase-apply/applying", "am"),
        ("rebase-apply", "rebase"),
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    marker_files
        .into_iter()
        .find(|(file, _)| git_dir.join(file).exists())
        .map(|(_, command)| command)
}
