//! Finds the files that match a glob and were written after a snapshot.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::{GlobBuilder, GlobMatcher};
use walkdir::WalkDir;

/// The directories that a wildcard does not enter.
pub const SKIPPED_DIRECTORIES: [&str; 2] = [".git", "node_modules"];

/// Changes when a file is written or replaced. Comparing stamps needs no clock.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    size: u64,
    modification_time: (i64, i64),
}

/// The state of the files that match a glob.
pub struct FileSnapshot {
    /// The part of the glob before its first wildcard.
    base_directory: PathBuf,
    /// Matches paths relative to `base_directory`.
    matcher: GlobMatcher,
    max_depth: usize,
    stamps: HashMap<PathBuf, FileStamp>,
}

impl FileSnapshot {
    /// `glob` is absolute, or relative to `directory`.
    pub fn take(directory: &Path, glob: &str) -> Result<Self> {
        let literal_length = glob.find(['*', '?', '[', '{', '\\']).unwrap_or(glob.len());
        let (base, pattern) =
            glob.split_at(glob[..literal_length].rfind('/').map_or(0, |index| index + 1));
        let mut snapshot = Self {
            base_directory: directory.join(base).components().collect(),
            matcher: GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher(),
            max_depth: if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() },
            stamps: HashMap::new(),
        };
        snapshot.stamps = snapshot.read_stamps().collect();
        Ok(snapshot)
    }

    /// Returns the files that matched when the snapshot was taken.
    pub fn list_previous_files(&self) -> impl Iterator<Item = &Path> {
        self.stamps.keys().map(PathBuf::as_path)
    }

    /// Returns the matching files that have been created or written since the snapshot.
    pub fn list_fresh_files(&self) -> Vec<PathBuf> {
        let fresh_files =
            self.read_stamps().filter(|(path, stamp)| self.stamps.get(path) != Some(stamp));
        fresh_files.map(|(path, _)| path).collect()
    }

    fn read_stamps(&self) -> impl Iterator<Item = (PathBuf, FileStamp)> {
        let entries = WalkDir::new(&self.base_directory).max_depth(self.max_depth).into_iter();
        let entries = entries.filter_entry(|entry| {
            entry.depth() == 0 || !SKIPPED_DIRECTORIES.iter().any(|name| entry.file_name() == *name)
        });
        entries.flatten().filter(|entry| entry.file_type().is_file()).filter_map(|entry| {
            let relative_path = entry.path().strip_prefix(&self.base_directory).ok()?;
            let file = self.matcher.is_match(relative_path).then(|| entry.metadata().ok())??;
            let modification_time = (file.mtime(), file.mtime_nsec());
            Some((
                entry.into_path(),
                FileStamp { inode: file.ino(), size: file.size(), modification_time },
            ))
        })
    }
}
