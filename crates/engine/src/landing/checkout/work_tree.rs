//! A work tree of the user's repository, and the files in its git directory that git commands write.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use tickoff_sys::fs;
use tickoff_sys::git::{Git, Repo, copy_index_file};

/// How far a file's modification time can lag behind the system clock.
const FILE_TIME_RESOLUTION: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct WorkTree {
    pub git: Git,
    pub git_dir: PathBuf,
}

/// A private index file, which git commands can change while `index.lock` is held.
pub struct IndexCopy {
    pub git: Git,
    pub path: PathBuf,
}

impl WorkTree {
    pub fn new(repo: &Repo, directory: &Path) -> Self {
        let git_dir = if directory == repo.root {
            repo.git_dir.clone()
        } else {
            let link = std::fs::read_to_string(directory.join(".git")).unwrap_or_default();
            directory.join(link.trim_end().strip_prefix("gitdir: ").unwrap_or(".git"))
        };
        Self { git: Git::new(directory), git_dir }
    }

    /// Returns the main work tree and all linked ones.
    pub fn list_all(repo: &Repo) -> Vec<Self> {
        let linked = repo.common_dir.join("worktrees").read_dir().into_iter().flatten().flatten();
        let linked = linked.filter_map(|entry| {
            let link = std::fs::read_to_string(entry.path().join("gitdir")).ok()?;
            Some(Self::new(repo, entry.path().join(link.trim_end()).parent()?))
        });
        let main = if repo.git_dir == repo.common_dir {
            Some(&*repo.root)
        } else {
            repo.common_dir.parent()
        };
        linked.chain(main.map(|directory| Self::new(repo, directory))).collect()
    }

    /// Returns whether one of the files `names` in the git directory of any work tree of `repo` may
    /// have been modified after `since`.
    pub fn was_any_file_modified(repo: &Repo, names: &[&str], since: SystemTime) -> bool {
        Self::list_all(repo).iter().any(|work_tree| {
            let mut times = names.iter().filter_map(|name| work_tree.read_modification_time(name));
            times.any(|time| time + FILE_TIME_RESOLUTION >= since)
        })
    }

    pub fn get_index_path(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// Returns a value that changes whenever git replaces the index.
    pub fn read_index_version(&self) -> Option<(u64, SystemTime)> {
        let metadata = self.get_index_path().metadata().ok()?;
        Some((metadata.ino(), metadata.modified().ok()?))
    }

    /// `name` is relative to the git directory.
    pub fn read_modification_time(&self, name: &str) -> Option<SystemTime> {
        self.git_dir.join(name).metadata().and_then(|metadata| metadata.modified()).ok()
    }

    pub fn copy_index(&self) -> Result<IndexCopy> {
        fs::create_private_dir(&self.get_copy_directory())?;
        let path = self.generate_copy_path();
        copy_index_file(&self.get_index_path(), &path)?;
        Ok(IndexCopy { git: self.git.with_index(path.clone()), path })
    }

    /// Returns a unique path, because a git process of a killed runner may still write its copy.
    pub fn generate_copy_path(&self) -> PathBuf {
        self.get_copy_directory().join(uuid::Uuid::new_v4().to_string())
    }

    /// Removes the copies that a killed runner left. The caller holds the repository lock.
    pub fn remove_index_copies(&self) -> Result<()> {
        fs::remove_path(&self.get_copy_directory())
    }

    fn get_copy_directory(&self) -> PathBuf {
        self.git_dir.join("tickoff/index-copies")
    }
}

impl Drop for IndexCopy {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.path);
    }
}
