//! Reads the files of one directory as a clone of the repository would have them.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::inputs::get_file_name;
use tickoff_sys::git::{self, Git, Repo};

#[derive(Clone)]
pub struct ProjectFiles {
    pub(super) directory: PathBuf,
    pub(super) repository_root: Option<PathBuf>,
    /// Returns whether a program is on `PATH`. Tests replace it.
    pub(super) has_program: fn(&str) -> bool,
    /// Absolute paths, or `None` if untracked files are included. Loaded only once a relevant file
    /// is found on disk, because listing them starts a git process.
    tracked_files: Rc<OnceCell<Option<HashSet<PathBuf>>>>,
}

impl ProjectFiles {
    /// Returns the files in `directory`, limited to tracked files if it is in a repository.
    pub fn with_tracked_files(directory: &Path) -> Self {
        Self {
            directory: directory.to_owned(),
            repository_root: Repo::find_root(directory).map(Path::to_owned),
            has_program: |name| which::which(name).is_ok(),
            tracked_files: Rc::default(),
        }
    }

    /// Returns all files in `directory`, for commands that run in `directory` itself.
    pub fn with_untracked_files(directory: &Path) -> Self {
        Self { tracked_files: Rc::new(OnceCell::from(None)), ..Self::with_tracked_files(directory) }
    }

    /// Returns the project at `path`, which is absolute or relative to this project.
    pub(super) fn join(&self, path: impl AsRef<Path>) -> Self {
        Self { directory: self.directory.join(path), ..self.clone() }
    }

    pub(super) fn has_file(&self, path: impl AsRef<Path>) -> bool {
        let path = self.directory.join(path);
        path.is_file() && self.is_tracked(&path)
    }

    /// Returns whether one of the whitespace-separated `names` is a file.
    pub(super) fn has_any_file(&self, names: &str) -> bool {
        names.split_whitespace().any(|name| self.has_file(name))
    }

    /// Returns the content of `path`, or an empty string if the file is missing.
    pub(super) fn read_text(&self, path: impl AsRef<Path>) -> String {
        let bytes = self.has_file(&path).then(|| std::fs::read(self.directory.join(path)));
        encoding_rs::UTF_8.decode(&bytes.and_then(Result::ok).unwrap_or_default()).0.into_owned()
    }

    /// Parses `path` as JSON. Returns null if the file is missing or invalid.
    pub(super) fn read_json(&self, path: impl AsRef<Path>) -> serde_json::Value {
        serde_json::from_str(&self.read_text(path)).unwrap_or_default()
    }

    /// Parses `path` as TOML into a JSON value, whose missing keys index as null. Returns null if
    /// the file is invalid.
    pub(super) fn read_toml(&self, path: impl AsRef<Path>) -> serde_json::Value {
        toml::from_str(&self.read_text(path)).unwrap_or_default()
    }

    /// Lists the files directly in the project's directory that match `predicate`.
    pub(super) fn list_files(&self, predicate: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
        let mut paths = self.list_entries("");
        paths.retain(|path| predicate(path) && self.has_file(path));
        paths
    }

    /// Lists the visible directories in `parent`, relative to the project.
    pub(super) fn list_directories(&self, parent: &str) -> Vec<PathBuf> {
        let mut paths = self.list_entries(parent);
        paths.retain(|path| {
            !get_file_name(path).starts_with('.')
                && self.directory.join(path).symlink_metadata().is_ok_and(|entry| entry.is_dir())
        });
        paths
    }

    /// Finds the files up to `max_depth` below `start` that match `predicate` and are not ignored.
    /// Paths are relative to the project.
    pub(super) fn find_files(
        &self,
        start: &str,
        max_depth: usize,
        predicate: impl Fn(&Path) -> bool,
    ) -> Vec<PathBuf> {
        if !self.directory.join(start).is_dir() {
            return Vec::new();
        }
        let paths = self.walk_directory(start, Some(max_depth));
        paths.filter(|path| predicate(path) && self.has_file(path)).collect()
    }

    /// Returns whether a file at any depth matches `predicate` and is not ignored.
    pub(super) fn contains_file(&self, predicate: impl Fn(&Path) -> bool) -> bool {
        self.walk_directory("", None).any(|path| predicate(&path) && self.has_file(&path))
    }

    /// Returns whether git tracks `path`, or a visible file below it.
    pub fn has_tracked_path(&self, path: &Path) -> bool {
        let path = self.directory.join(path);
        let is_match = |file: &PathBuf| {
            *file == path || file.starts_with(&path) && !get_file_name(file).starts_with('.')
        };
        self.get_tracked_files().is_some_and(|files| files.iter().any(is_match))
    }

    fn walk_directory(
        &self,
        start: &str,
        max_depth: Option<usize>,
    ) -> impl Iterator<Item = PathBuf> {
        let mut walk = ignore::WalkBuilder::new(self.directory.join(start));
        walk.max_depth(max_depth).require_git(false).sort_by_file_name(Ord::cmp);
        walk.filter_entry(|entry| {
            entry.file_name() != "node_modules" && entry.file_name() != "site-packages"
        });
        walk.build()
            .flatten()
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.directory).ok()?.to_owned()))
    }

    fn list_entries(&self, parent: &str) -> Vec<PathBuf> {
        let entries = self.directory.join(parent).read_dir().into_iter().flatten().flatten();
        let mut paths: Vec<_> =
            entries.map(|entry| Path::new(parent).join(entry.file_name())).collect();
        paths.sort();
        paths
    }

    fn is_tracked(&self, path: &Path) -> bool {
        self.get_tracked_files().is_none_or(|files| files.contains(path))
    }

    fn get_tracked_files(&self) -> Option<&HashSet<PathBuf>> {
        self.tracked_files
            .get_or_init(|| list_tracked_files(self.repository_root.as_ref()?))
            .as_ref()
    }
}

fn list_tracked_files(root: &Path) -> Option<HashSet<PathBuf>> {
    let list = Git::new(root).command(["-c", "core.fsmonitor=false", "ls-files", "-z"]);
    let output = list.into_command().output().ok().filter(|output| output.status.success())?;
    Some(git::parse_paths(&output.stdout).map(|path| root.join(path)).collect())
}
