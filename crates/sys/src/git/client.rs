//! Builds git commands for one work tree, and queries its index and its commits.

use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;

use super::command::{GitCommand, parse_paths};
use super::tree::{TreeChange, TreeEntry};
use crate::fs::FileLock;

const CHUNK_BYTES: usize = 1 << 20;
const LFS_POINTER_PREFIX: &str = "version https://git-lfs.github.com/spec/v1\n";

/// Variables that redirect git to another repository. They are set inside hooks and by some shells.
pub const REPOSITORY_VARIABLES: [&str; 11] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Builds git commands for one work tree.
#[derive(Clone, Debug)]
pub struct Git {
    pub work_tree: PathBuf,
    git_dir: Option<PathBuf>,
    /// A file that each command holds a shared lock on, so that the next run waits for the commands
    /// of a killed run.
    process_lock_file: Option<PathBuf>,
    /// An index file to use instead of the work tree's.
    index_file: Option<PathBuf>,
}

impl Git {
    /// Creates an instance that lets git discover the repository from `work_tree`.
    pub fn new(work_tree: &Path) -> Self {
        Self {
            work_tree: work_tree.to_owned(),
            git_dir: None,
            process_lock_file: None,
            index_file: None,
        }
    }

    /// Creates an instance that passes `git_dir` explicitly. With discovery, a work tree that lost
    /// its `.git` file would resolve to a repository in a parent directory.
    pub fn with_git_dir(work_tree: &Path, git_dir: &Path, process_lock_file: PathBuf) -> Self {
        Self {
            work_tree: work_tree.to_owned(),
            git_dir: Some(git_dir.to_owned()),
            process_lock_file: Some(process_lock_file),
            index_file: None,
        }
    }

    /// Returns a copy that uses the index `file`.
    pub fn with_index(&self, file: PathBuf) -> Self {
        Self { index_file: Some(file), ..self.clone() }
    }

    /// Returns a command that acts on the user's behalf, and therefore runs the user's hooks.
    pub fn build_user_command(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.work_tree);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        command.envs(self.index_file.iter().map(|file| ("GIT_INDEX_FILE", file)));
        if let Some(git_dir) = &self.git_dir {
            command.arg("--git-dir").arg(git_dir).arg("--work-tree").arg(&self.work_tree);
            command.args(["-c", "core.fsmonitor=false", "-c", "core.ignoreStat=false"]);
        }
        // Automatic maintenance would leave background processes running.
        command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
        command
    }

    /// Returns an internal command with the arguments `args`. It runs no hooks.
    pub fn command<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> GitCommand {
        let mut command = self.build_user_command();
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.quotePath=false"]);
        command.args(["--literal-pathspecs", "--no-optional-locks"]);
        // The command inherits the lock as its standard input, and so holds it until it exits.
        let process_lock =
            self.process_lock_file.as_ref().and_then(|file| FileLock::acquire_shared(file).ok());
        command.stdin(process_lock.map_or_else(Stdio::null, Stdio::from));
        GitCommand::new(command, args)
    }

    /// Returns the differences between `base` and the index.
    pub async fn diff_index(&self, base: &str) -> Result<Vec<TreeChange>> {
        let command =
            self.command(["diff-index", "--cached", "-z", "--ignore-submodules=none", base, "--"]);
        parse_raw_diff(&command.read_bytes().await?)
    }

    /// Returns the ignored paths at or below `scope`, or all if that is empty. A directory that is
    /// entirely ignored is listed instead of its files.
    pub async fn list_ignored_paths(&self, scope: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let options = ["-z", "--others", "--ignored", "--exclude-standard", "--directory", "--"];
        // git fails if an ignored directory without index entries is above the common parent of all
        // paths. `.git` matches nothing, and makes the root that parent.
        let root_path = (!scope.is_empty()).then_some(".git");
        let command = self.command([&["ls-files"][..], &options].concat());
        command.args(scope).args(root_path).read_paths().await
    }

    /// Returns untracked paths, ignored or not. A directory with no tracked file is listed instead of
    /// its files.
    pub async fn list_untracked_paths(&self) -> Result<Vec<PathBuf>> {
        self.command(["ls-files", "-z", "--others", "--directory"]).read_paths().await
    }

    /// Returns the tracked files whose content in the work tree differs from that in `tree`.
    pub async fn list_modified_files(&self, tree: &str) -> Result<Vec<PathBuf>> {
        let options = ["-z", "--name-only", "--no-renames", "--ignore-submodules=dirty"];
        self.command([&["diff"][..], &options, &[tree, "--"]].concat()).read_paths().await
    }

    /// Records `path` as unmerged. `stages` are the merge base's entry, ours and theirs.
    pub async fn set_conflict_stages(
        &self,
        path: &Path,
        stages: [Option<TreeEntry>; 3],
    ) -> Result<()> {
        let format_line =
            |fields: String| [fields.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat();
        let Some(any_entry) = stages.iter().flatten().next() else { return Ok(()) };
        let mut input = format_line(format!("0 {}\t", any_entry.to_absent().oid));
        for (stage, entry) in (1..).zip(&stages) {
            if let Some(TreeEntry { mode, oid }) = entry {
                input.extend(format_line(format!("{mode} {oid} {stage}\t")));
            }
        }
        self.command(["update-index", "-z", "--index-info"]).input(input).run().await
    }

    pub async fn read_index_entry(&self, path: &Path) -> Result<Option<TreeEntry>> {
        let line = self.command(["ls-files", "--stage", "--"]).arg(path).read_text().await?;
        let mut fields = line.split(' ').map(str::to_owned);
        Ok(fields.next().zip(fields.next()).map(|(mode, oid)| TreeEntry { mode, oid }))
    }

    /// Returns the `update-index` option that hides edits of `path` from `git status`, if one is set.
    pub async fn find_hiding_option(&self, path: &Path) -> Result<Option<&'static str>> {
        Ok(match self.command(["ls-files", "-v", "--"]).arg(path).read_bytes().await?.first() {
            Some(b'S' | b's') => Some("--skip-worktree"),
            Some(b'h') => Some("--assume-unchanged"),
            _ => None,
        })
    }

    /// Writes `entries` to the index without changing the work tree.
    pub async fn set_index_entries(&self, entries: &[(&Path, &TreeEntry)]) -> Result<()> {
        let mut input = Vec::new();
        for (path, TreeEntry { mode, oid }) in entries {
            input.extend(
                [format!("{mode} {oid}\t").as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat(),
            );
        }
        self.command(["update-index", "-z", "--index-info"]).input(input).run().await
    }

    /// Returns the patch from `old` to `new` for a human or a reviewer. Files over 2 MiB count as binary.
    pub async fn format_patch(&self, old: &str, new: &str) -> Result<String> {
        let command =
            ["-c", "core.bigFileThreshold=2m", "diff-tree", "-r", "-M", "--stat", "--patch"];
        let operands = ["--ignore-submodules=none", "--end-of-options", old, new, "--"];
        self.command(command.into_iter().chain(operands)).read_text().await
    }

    /// Returns the content of `path` in `tree`, with checkout filters applied.
    pub async fn read_file_at(&self, tree: &str, path: &Path) -> Result<Option<Vec<u8>>> {
        let mut name = OsString::from(format!("{tree}:"));
        name.push(path);
        let output =
            self.command(["cat-file", "--filters"]).arg(name).run_with_exit_codes(&[128]).await?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// Returns whether a file in `commit` contains `text`, or its longest line if it has several.
    pub async fn contains_text(&self, commit: &str, text: &str) -> Result<bool> {
        let output = self
            .build_grep_command(commit)
            .input(get_longest_line(text))
            .run_with_exit_codes(&[1])
            .await?;
        Ok(output.status.success())
    }

    /// Like [`Git::contains_text`] for `HEAD`, but blocks, and returns false on any error.
    /// It must emit no trace, because it runs during redaction, and traces are redacted.
    pub fn head_contains_text(&self, text: &str) -> bool {
        let search = || {
            let mut input = tempfile::tempfile()?;
            input.write_all(get_longest_line(text).as_bytes())?;
            input.rewind()?;
            self.build_grep_command("HEAD").into_command().stdin(input).output()
        };
        search().is_ok_and(|output| output.status.success())
    }

    /// Returns a `git grep` of `commit` that reads its pattern from standard input, because other users
    /// can read a process's arguments.
    fn build_grep_command(&self, commit: &str) -> GitCommand {
        let options = ["--quiet", "--fixed-strings", "--no-recurse-submodules", "-f", "-"];
        self.command([&["grep"][..], &options, &[commit, "--"]].concat())
    }

    /// Returns the number of changed files plus the number of added and deleted lines between the trees
    /// `old` and `new`, ignoring the path `excluded`.
    pub async fn count_changed_lines(
        &self,
        old: &str,
        new: &str,
        excluded: Option<&Path>,
    ) -> Result<usize> {
        let listing = self
            .command(["diff-tree", "-r", "-z", "--numstat", old, new, "--"])
            .read_text()
            .await?;
        let count_lines = |entry: &str| {
            let [added, deleted, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                return 0;
            };
            if excluded.is_some_and(|excluded| Path::new(path).starts_with(excluded)) {
                return 0;
            }
            // A binary file has `-` for both.
            1 + added.parse().unwrap_or(0) + deleted.parse().unwrap_or(0)
        };
        Ok(listing.split_terminator('\0').map(count_lines).sum())
    }

    /// Returns whether `descendant` is or descends from `ancestor`. Returns false if either is missing.
    pub async fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        let command = self.command(["merge-base", "--is-ancestor", ancestor, descendant]);
        Ok(command.run_with_exit_codes(&[1, 128]).await?.status.success())
    }

    /// Returns every file, link and submodule in `tree`.
    pub async fn list_tree_entries(&self, tree: &str) -> Result<Vec<(PathBuf, TreeEntry)>> {
        let listing =
            self.command(["ls-tree", "-r", "-z", "--full-tree", tree]).read_bytes().await?;
        // Each record is `mode SP type SP oid TAB path`.
        let parse_record = |record: PathBuf| {
            let mut halves = record.as_os_str().as_bytes().splitn(2, |&byte| byte == b'\t');
            let mut fields = str::from_utf8(halves.next()?).ok()?.split(' ');
            let entry = TreeEntry { mode: fields.next()?.into(), oid: fields.nth(1)?.into() };
            Some((OsStr::from_bytes(halves.next()?).into(), entry))
        };
        Ok(parse_paths(&listing).filter_map(parse_record).collect())
    }

    /// Passes the content of the blob `oid` to `consume`, in chunks.
    pub async fn stream_blob(&self, oid: &str, mut consume: impl FnMut(&[u8])) -> Result<()> {
        let mut child = self.command(["cat-file", "blob", oid]).spawn(false)?;
        let mut stdout = child.stdout.take().context("git cat-file has no output pipe")?;
        let mut buffer = vec![0; CHUNK_BYTES];
        while let length @ 1.. = stdout.read(&mut buffer).await? {
            consume(&buffer[..length]);
        }
        let output = child.wait_with_output().await?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git cat-file {oid} failed: {}", stderr.trim());
        Ok(())
    }

    /// Passes the content of the object that `pointer` names to `consume`, in chunks. Does nothing
    /// if `pointer` is no LFS pointer, or if the object is not stored locally.
    pub async fn stream_lfs_object(
        &self,
        pointer: &[u8],
        mut consume: impl FnMut(&[u8]),
    ) -> Result<()> {
        let Some(object_path) = parse_lfs_pointer(pointer) else { return Ok(()) };
        let (common_directory, storage) = tokio::try_join!(
            self.command(["rev-parse", "--path-format=absolute", "--git-common-dir"]).read_text(),
            self.command(["config", "--default=lfs", "--get", "lfs.storage"]).read_text(),
        )?;
        let path = PathBuf::from(common_directory).join(storage).join(object_path);
        let Some(mut file) = crate::fs::ignore_not_found(fs_err::File::open(path))? else {
            return Ok(());
        };
        let mut buffer = vec![0; CHUNK_BYTES];
        while let length @ 1.. = file.read(&mut buffer)? {
            consume(&buffer[..length]);
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

/// Parses records of the form `:old_mode new_mode old_oid new_oid status NUL path NUL`.
pub(super) fn parse_raw_diff(raw: &[u8]) -> Result<Vec<TreeChange>> {
    let mut fields = parse_paths(raw);
    let mut changes = Vec::new();
    while let Some((header, path)) = fields.next().zip(fields.next()) {
        let header = header.to_string_lossy();
        let header_fields: Vec<_> = header.trim_start_matches(':').split(' ').collect();
        let &[old_mode, new_mode, old, new] = header_fields
            .first_chunk()
            .context("git printed a raw diff header with fewer than 4 fields")?;
        let create_entry = |mode: &str, oid: &str| TreeEntry { mode: mode.into(), oid: oid.into() };
        changes.push(TreeChange {
            path,
            old: create_entry(old_mode, old),
            new: create_entry(new_mode, new),
        });
    }
    Ok(changes)
}

/// `git grep` treats each line as a separate pattern, and a short line would match almost any file.
fn get_longest_line(text: &str) -> &str {
    text.lines().max_by_key(|line| line.len()).unwrap_or(text)
}

/// Returns the object's path within the LFS storage directory.
fn parse_lfs_pointer(pointer: &[u8]) -> Option<String> {
    let fields = str::from_utf8(pointer.strip_prefix(LFS_POINTER_PREFIX.as_bytes())?).ok()?;
    let hash = fields.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
    let is_hash = hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hash.then(|| format!("objects/{}/{}/{hash}", &hash[..2], &hash[2..4]))
}
