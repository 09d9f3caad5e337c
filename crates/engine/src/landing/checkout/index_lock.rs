//! Holds git's `index.lock` for a whole landing, so that no `git switch`, `commit`, `reset` or
//! `stash` can run between the update of the files and the update of the branch.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use super::work_tree::WorkTree;
use tickoff_sys::fs;
use tickoff_sys::git::Git;

/// The start of the content of a lock file that tickoff created.
const OWNER_PREFIX: &str = "tickoff ";

/// Waits for the end of its input, then removes the lock file `$1` if its only line is `$2`.
const CLEANUP_SCRIPT: &str = r#"read -r line
    { read -r owner && ! read -r notice; } <"$1" && [ "$owner" = "$2" ] && exec rm -f "$1""#;

/// The second line of a lock file from the update of the work tree until that of the index.
const UPDATE_NOTICE: &str =
    "tickoff is updating this checkout. If it was killed, run it again to repair the files.\n";

pub struct IndexLock {
    pub work_tree: WorkTree,
    path: PathBuf,
    /// The length of the file's first line, which names its owner.
    owner_line_length: u64,
}

/// Creates index locks, and has them removed even if this process gets SIGKILL.
pub struct IndexLocker {
    owner: String,
    /// One process for each lock file. It lives for the whole run, so a landing starts no process.
    cleanup_processes: RefCell<HashMap<PathBuf, Child>>,
}

impl IndexLocker {
    pub fn new() -> Self {
        let owner = format!("{OWNER_PREFIX}{}", uuid::Uuid::new_v4());
        Self { owner, cleanup_processes: RefCell::default() }
    }

    /// Returns `None` if another process holds the lock. The caller holds the repository lock.
    pub fn try_lock(&self, work_tree: &WorkTree) -> Result<Option<IndexLock>> {
        let path = work_tree.git_dir.join("index.lock");
        if let Entry::Vacant(entry) = self.cleanup_processes.borrow_mut().entry(path.clone()) {
            entry.insert(self.spawn_cleanup_process(&path)?);
        }
        // The lock file appears together with its content, so its owner is always known.
        let content = format!("{}\n", self.owner);
        let mut file = tempfile::NamedTempFile::new_in(&work_tree.git_dir)?;
        file.write_all(content.as_bytes())?;
        let created =
            file.persist_noclobber(&path).map(drop).or_else(|failure| match failure.error.kind() {
                ErrorKind::AlreadyExists => Err(failure.error),
                // The file system has neither hard links nor an exclusive rename, as exFAT.
                _ => std::fs::File::create_new(&path)?.write_all(content.as_bytes()),
            });
        match created {
            Ok(()) => {
                let owner_line_length = content.len() as u64;
                Ok(Some(IndexLock { work_tree: work_tree.clone(), path, owner_line_length }))
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot create {}", path.display())),
        }
    }

    fn spawn_cleanup_process(&self, path: &Path) -> Result<Child> {
        let mut command = Command::new("sh");
        command.args(["-c", CLEANUP_SCRIPT, "tickoff-unlock"]).arg(path).arg(&self.owner);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.current_dir("/").process_group(0).spawn().context("cannot start sh")
    }
}

impl Drop for IndexLocker {
    fn drop(&mut self) {
        for process in self.cleanup_processes.get_mut().values_mut() {
            // `wait` closes the input first.
            _ = process.wait();
        }
    }
}

impl IndexLock {
    /// Keeps the lock file until the next run if this process is killed. Until the index is updated
    /// too, `git commit -a` would commit a tick without the files that its task has added.
    pub fn begin_file_update(&self) -> Result<()> {
        let mut file = fs_err::File::options().append(true).open(&self.path)?;
        Ok(file.write_all(UPDATE_NOTICE.as_bytes())?)
    }

    /// Removes [`UPDATE_NOTICE`], so that the lock file is removed again if this process is killed.
    pub fn end_file_update(&self) -> Result<()> {
        let file = fs_err::File::options().write(true).open(&self.path);
        // The user may have removed the lock file.
        if let Some(file) = fs::ignore_not_found(file)? {
            file.set_len(self.owner_line_length)?;
        }
        Ok(())
    }

    /// Runs `edit` on a copy of the index, which then replaces the index in one step.
    pub async fn edit_index(&self, edit: impl AsyncFnOnce(&Git) -> Result<()>) -> Result<()> {
        let copy = self.work_tree.copy_index()?;
        let result = edit(&copy.git).await;
        // The index is also replaced after an error, because `edit` may have changed files to match it.
        fs::ignore_not_found(fs_err::rename(&copy.path, self.work_tree.get_index_path()))?;
        result
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}

/// Removes an `index.lock` that tickoff created. The caller holds the repository lock and no
/// [`IndexLock`], so the owner of such a file is dead.
pub fn remove_stale_index_lock(work_tree: &WorkTree) -> Result<()> {
    let path = work_tree.git_dir.join("index.lock");
    let mut prefix = [0; OWNER_PREFIX.len()];
    let read_result = std::fs::File::open(&path)
        .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut prefix));
    if read_result.is_ok() && prefix == OWNER_PREFIX.as_bytes() {
        fs::ignore_not_found(fs_err::remove_file(&path))?;
    }
    Ok(())
}
