//! Detects edits by a reviewer whose harness cannot be made read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The size and modification time of each file that git does not ignore, by relative path.
pub struct FileSnapshot {
    root: PathBuf,
    files: BTreeMap<PathBuf, (u64, SystemTime)>,
}

impl FileSnapshot {
    pub fn capture(root: &Path) -> Self {
        let mut walker = ignore::WalkBuilder::new(root);
        walker.hidden(false).ignore(false).filter_entry(|entry| entry.file_name() != ".git");
        let read_entry = |entry: ignore::DirEntry| {
            let metadata = entry.metadata().ok().filter(|metadata| !metadata.is_dir())?;
            let path = entry.path().strip_prefix(root).ok()?.to_owned();
            Some((path, (metadata.len(), metadata.modified().ok()?)))
        };
        Self {
            root: root.to_owned(),
            files: walker.build().flatten().filter_map(read_entry).collect(),
        }
    }

    /// Returns the paths modified, deleted or created since the capture. New hidden files are
    /// excluded, because many agents store their history and caches in the working directory.
    pub fn list_changed_paths(&self) -> Vec<String> {
        let current = Self::capture(&self.root).files;
        let is_hidden =
            |path: &Path| path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        let modified = self.files.keys().filter(|&path| current.get(path) != self.files.get(path));
        let created =
            current.keys().filter(|&path| !self.files.contains_key(path) && !is_hidden(path));
        modified.chain(created).map(|path| path.display().to_string()).collect()
    }
}
