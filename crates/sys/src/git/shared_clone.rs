//! A second repository that borrows the user's objects, as `git clone --shared` makes one.
//!
//! It has its own refs, stash, configuration and new objects. Its files are written directly, as
//! specified in `gitrepository-layout(5)`, because it is reset for every task and running git is slower.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::command::quote_path;
use super::loose_objects::create_in_subdirectory;
use super::loose_refs::read_loose_ref;
use super::object_format::ObjectFormat;
use super::repo::Repo;
use super::tree::Oid;
use crate::fs;
use tickoff_util::text::contains_word;

/// The directories that git and tickoff define. Any other belongs to a tool such as git-crypt.
const STANDARD_DIRECTORIES: &str = "branches fsmonitor--daemon hooks info lfs logs modules objects \
    rebase-apply rebase-merge refs reftable remotes rr-cache sequencer tickoff worktrees";
/// Files left by an unfinished merge, rebase or killed git command, which would affect the next commit.
const OPERATION_STATE_FILES: &str = "MERGE_HEAD MERGE_MSG SQUASH_MSG CHERRY_PICK_HEAD REVERT_HEAD \
    rebase-merge rebase-apply sequencer index.lock HEAD.lock config.lock packed-refs.lock";
/// Files that are copied from the user's repository, if they exist.
const INHERITED_FILES: [&str; 3] = ["info/attributes", "info/exclude", "shallow"];

/// The user's branches, remote-tracking branches and tags, as every clone starts with them.
pub struct RefSnapshot {
    /// The direct refs, in the format of `packed-refs`.
    packed_refs: Vec<u8>,
    /// The name and the target of each symbolic ref, such as `origin/HEAD`.
    symbolic_refs: Vec<(PathBuf, Vec<u8>)>,
}

impl RefSnapshot {
    pub async fn read(repo: &Repo) -> Result<Self> {
        let format = "--format=%(objectname) %(refname) %(symref)";
        let arguments = ["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"];
        let listing = repo.git.command(arguments).read_bytes().await?;
        let mut snapshot = Self { packed_refs: Vec::new(), symbolic_refs: Vec::new() };
        for line in listing.split(|&byte| byte == b'\n') {
            match line.split(|&byte| byte == b' ').collect::<Vec<_>>()[..] {
                [id, name, b""] => snapshot.packed_refs.extend([id, b" ", name, b"\n"].concat()),
                [_, name, target] => {
                    snapshot.symbolic_refs.push((OsStr::from_bytes(name).into(), target.into()))
                }
                _ => {}
            }
        }
        Ok(snapshot)
    }

    pub fn list_object_ids(&self) -> impl Iterator<Item = &str> {
        let lines = self.packed_refs.split(|&byte| byte == b'\n');
        lines.filter_map(|line| {
            let id_length = line.iter().position(|&byte| byte == b' ')?;
            str::from_utf8(&line[..id_length]).ok()
        })
    }
}

/// The git directory and the work tree of a repository that borrows the user's objects.
#[derive(Clone)]
pub struct SharedClone {
    pub git_dir: PathBuf,
    work_tree: PathBuf,
    /// The full ref that HEAD names after a reset.
    branch_ref: String,
}

impl SharedClone {
    pub fn new(repo: &Repo, git_dir: PathBuf, work_tree: PathBuf) -> Self {
        // A worker's repository has no target branch.
        let has_target = repo.branch_ref.starts_with("refs/heads/");
        let branch_ref = if has_target { &repo.branch_ref } else { "refs/heads/main" };
        Self { git_dir, work_tree, branch_ref: branch_ref.to_owned() }
    }

    /// Returns whether the git directory exists and the work tree still has its `.git` file.
    pub fn is_intact(&self) -> bool {
        self.has_git_dir() && self.work_tree.join(".git").is_file()
    }

    pub fn has_git_dir(&self) -> bool {
        self.git_dir.join("HEAD").exists()
    }

    /// Writes the files that locate the user's repository, and keeps refs, objects and the index.
    /// `overrides` is configuration text that takes precedence over the user's.
    pub fn link_to_repository(&self, repo: &Repo, overrides: &str) -> Result<()> {
        fs_err::create_dir_all(&self.git_dir)?;
        self.write_config(&format_config(repo, overrides))?;
        self.write_alternates(repo)?;
        self.link_tool_directories(repo)?;
        self.write_git_file()
    }

    /// Replaces the clone's refs with `refs` and its branch with `head`, and deletes its reflogs, stashes
    /// and objects. Does not change the work tree.
    pub fn reset(&self, repo: &Repo, refs: &RefSnapshot, head: &Oid) -> Result<()> {
        for name in ["refs", "logs", "objects", "worktrees", "info", "shallow", "rr-cache"] {
            fs::remove_path(&self.git_dir.join(name))?;
        }
        self.write_alternates(repo)?;
        fs_err::create_dir(self.git_dir.join("info"))?;
        for name in INHERITED_FILES {
            fs::ignore_not_found(fs_err::copy(
                repo.common_dir.join(name),
                self.git_dir.join(name),
            ))?;
        }
        fs_err::write(self.git_dir.join("packed-refs"), &refs.packed_refs)?;
        for (name, target) in &refs.symbolic_refs {
            let file = self.git_dir.join(name);
            fs::prepare_destination(&file)?;
            fs_err::write(file, [b"ref: ", &target[..], b"\n"].concat())?;
        }
        self.set_head(head)
    }

    /// Points the branch at `head`, and HEAD at the branch.
    pub fn set_head(&self, head: &Oid) -> Result<()> {
        let branch_file = self.git_dir.join(&self.branch_ref);
        fs_err::create_dir_all(branch_file.parent().unwrap_or(&self.git_dir))?;
        fs_err::write(branch_file, format!("{head}\n"))?;
        Ok(fs_err::write(self.git_dir.join("HEAD"), self.format_head())?)
    }

    /// Points HEAD at `commit`, and leaves every branch where it is.
    pub fn detach_head(&self, commit: &Oid) -> Result<()> {
        Ok(fs_err::write(self.git_dir.join("HEAD"), format!("{commit}\n"))?)
    }

    /// Returns whether HEAD is on the branch at `head`, and no git command has moved a ref since the reset.
    pub fn is_head_unchanged(&self, head: &Oid) -> bool {
        let head_file = std::fs::read_to_string(self.git_dir.join("HEAD"));
        !self.git_dir.join("logs").exists()
            && head_file.is_ok_and(|content| content == self.format_head())
            && read_loose_ref(&self.git_dir.join(&self.branch_ref)).as_ref() == Some(head)
    }

    /// Restores the `.git` file and abandons any unfinished git operation.
    /// No process may be running in the work tree.
    pub fn repair_git_state(&self) -> Result<()> {
        self.write_git_file()?;
        let mut names = OPERATION_STATE_FILES.split_whitespace();
        names.try_for_each(|name| fs::remove_path(&self.git_dir.join(name)))
    }

    pub fn read_config(&self) -> Result<Vec<u8>> {
        Ok(fs::ignore_not_found(fs_err::read(self.git_dir.join("config")))?.unwrap_or_default())
    }

    pub fn write_config(&self, content: &[u8]) -> Result<()> {
        fs::write_atomically(&self.git_dir.join("config"), content)
    }

    /// Links the clone's objects into the user's repository. The clone keeps them until its reset,
    /// because `git gc --prune=now` in the user's repository deletes them while no ref points to them.
    pub fn export_objects(&self, repo: &Repo) -> Result<()> {
        // Git LFS has a store for each repository, and reads the user's through the alternates.
        for path in fs::list_files(&self.git_dir, Path::new("lfs/objects"), |_| false) {
            let destination = repo.common_dir.join(&path);
            if !destination.exists() {
                fs_err::create_dir_all(destination.parent().unwrap_or(&repo.common_dir))?;
                export_file(&self.git_dir.join(path), &destination)?;
            }
        }
        let user_objects = repo.common_dir.join("objects");
        for directory in list_entries(&self.git_dir.join("objects")) {
            let name = directory.file_name().unwrap_or_default();
            if name != "pack" && name.len() != 2 {
                continue;
            }
            let destination = user_objects.join(name);
            let mut files: Vec<_> =
                list_entries(&directory).filter(|f| is_object_file(f)).collect();
            // git finds a pack by its `.idx` file, so that file is exported last.
            files.sort_by_key(|file| file.extension() == Some(OsStr::new("idx")));
            for file in files {
                let path = destination.join(file.file_name().unwrap_or_default());
                create_in_subdirectory(&user_objects, &destination, || export_file(&file, &path))?;
            }
        }
        Ok(())
    }

    /// Returns the directories of the clone's own linked worktrees.
    pub fn list_worktrees(&self) -> Vec<PathBuf> {
        let find_directory = |git_dir: PathBuf| {
            let registered = std::fs::read(git_dir.join("gitdir")).ok()?;
            let git_file = git_dir.join(OsStr::from_bytes(registered.trim_ascii_end()));
            Some(git_file.canonicalize().ok()?.parent()?.to_owned())
        };
        list_entries(&self.git_dir.join("worktrees")).filter_map(find_directory).collect()
    }

    fn format_head(&self) -> String {
        format!("ref: {}\n", self.branch_ref)
    }

    fn write_git_file(&self) -> Result<()> {
        let git_file = self.work_tree.join(".git");
        let content = [b"gitdir: ", self.git_dir.as_os_str().as_bytes(), b"\n"].concat();
        if !git_file.is_symlink()
            && std::fs::read(&git_file).is_ok_and(|existing| existing == content)
        {
            return Ok(());
        }
        fs::remove_path(&git_file)?;
        Ok(fs_err::write(git_file, content)?)
    }

    fn write_alternates(&self, repo: &Repo) -> Result<()> {
        let info = self.git_dir.join("objects/info");
        fs_err::create_dir_all(&info)?;
        let objects = repo.common_dir.join("objects");
        Ok(fs_err::write(info.join("alternates"), objects.as_os_str().as_bytes())?)
    }

    /// Links the non-standard directories of the user's git directory into the clone's, because filters
    /// such as git-crypt look for their keys in the current git directory.
    fn link_tool_directories(&self, repo: &Repo) -> Result<()> {
        for directory in list_entries(&repo.common_dir).chain(list_entries(&repo.git_dir)) {
            let name = directory.file_name().unwrap_or_default();
            if directory.is_dir() && !contains_word(STANDARD_DIRECTORIES, &name.to_string_lossy()) {
                let link = self.git_dir.join(name);
                fs::remove_path(&link)?;
                fs_err::os::unix::fs::symlink(&directory, link)?;
            }
        }
        Ok(())
    }
}

/// Returns the clone's configuration, which includes the user's. It sets the repository format
/// itself, because git reads that without following includes.
fn format_config(repo: &Repo, overrides: &str) -> Vec<u8> {
    let mut config = Vec::from(match repo.objects.format() {
        ObjectFormat::Sha256 => {
            "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
        }
        ObjectFormat::Sha1 => "[core]\nrepositoryFormatVersion = 0\n",
    });
    config.extend(format_path_setting("[include]\npath", &repo.common_dir.join("config")));
    if repo.get_bool_setting("extensions.worktreeconfig") == Some(true) {
        config.extend(format_path_setting("path", &repo.git_dir.join("config.worktree")));
    }
    config.extend(b"[index]\nsparse = false\n");
    config.extend(b"[core]\nbare = false\nsparseCheckout = false\nlogAllRefUpdates = true\n");
    if repo.hooks_directory != repo.common_dir.join("hooks") {
        // The user's hooks are for commits that can land. Those run through tickoff's wrappers.
        config.extend(b"hooksPath = /dev/null\n");
    }
    config.extend(overrides.as_bytes());
    config
}

fn format_path_setting(key: &str, path: &Path) -> Vec<u8> {
    [key.as_bytes(), b" = ", &quote_path(path), b"\n"].concat()
}

/// Creates a hard link or, like git, renames `source` if the file system has no hard links.
fn export_file(source: &Path, destination: &Path) -> std::io::Result<()> {
    match fs_err::hard_link(source, destination) {
        Err(_) if destination.exists() => Ok(()),
        // A missing directory says nothing about the support for hard links.
        Err(error) if error.kind() != ErrorKind::NotFound => fs_err::rename(source, destination),
        result => result,
    }
}

/// Returns whether `file` is a loose object or part of a complete pack, and not a temporary file.
fn is_object_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().as_bytes();
    if name.starts_with(b"pack-") {
        return file.with_extension("idx").exists();
    }
    name.iter().all(u8::is_ascii_hexdigit)
}

fn list_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
