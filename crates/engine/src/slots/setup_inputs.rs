//! Measures which tracked files a setup command reads, by their access times.
//!
//! A setup that generates code must run again when its sources change, and one that only installs
//! tools must not run before every check. The command's text does not distinguish the two.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};

use super::artifacts::is_build_script;
use tickoff_sys::git::TreeChange;

/// The access time that marks a file as unread. It is older than any modification time, so that a
/// read updates it under `relatime` too.
const UNREAD_ACCESS_TIME: i64 = 1;

/// The tracked paths on which a setup's result depends.
pub enum SetupInputs {
    Measured {
        /// The files that the setup read and the directories that it listed.
        paths: HashSet<PathBuf>,
        /// The command and the build scripts that it read. Testing whether a file exists changes
        /// no access time, but needs the file's name.
        source_text: String,
    },
    All,
}

impl SetupInputs {
    pub fn none() -> Self {
        Self::Measured { paths: HashSet::new(), source_text: String::new() }
    }

    pub fn is_affected_by(&self, change: &TreeChange) -> bool {
        let Self::Measured { paths, source_text } = self else { return true };
        if paths.contains(&change.path) || change.new.is_submodule() {
            return true;
        }
        let name = change.path.file_name().unwrap_or_default().to_string_lossy();
        let is_added_or_deleted = change.old.is_absent() || change.new.is_absent();
        is_added_or_deleted
            && (source_text.contains(&*name)
                || change.path.ancestors().any(|directory| paths.contains(directory)))
    }

    /// Adds the paths of the `previous` run, because a setup may skip steps whose results exist.
    pub fn merge_previous(&mut self, previous: Self) {
        if let (Self::Measured { paths, .. }, Self::Measured { paths: previous_paths, .. }) =
            (self, previous)
        {
            paths.extend(previous_paths);
        }
    }
}

pub struct AccessTracker {
    root: PathBuf,
    /// `None` if the file system does not record accesses.
    paths: Option<HashSet<PathBuf>>,
}

impl AccessTracker {
    /// Marks the tracked `files` of `root`, and their directories, as unread.
    pub fn start(root: &Path, files: &[PathBuf]) -> Self {
        let paths: HashSet<_> =
            files.iter().flat_map(|file| file.ancestors()).map(Path::to_owned).collect();
        let is_tracking =
            supports_access_times(root) && paths.iter().all(|path| mark_unread(&root.join(path)));
        Self { root: root.to_owned(), paths: is_tracking.then_some(paths) }
    }

    pub fn finish(self, command: &str) -> SetupInputs {
        let Some(mut paths) = self.paths else { return SetupInputs::All };
        paths.retain(|path| was_read(&self.root.join(path)));
        let scripts = paths.iter().filter(|path| is_build_script(path));
        let texts = scripts.filter_map(|path| std::fs::read_to_string(self.root.join(path)).ok());
        let source_text = texts.chain([command.to_owned()]).collect();
        SetupInputs::Measured { paths, source_text }
    }
}

/// Returns whether the file system updates access times. Probes both the `.git` file and the
/// directory `root`, because mount options can disable either kind.
fn supports_access_times(root: &Path) -> bool {
    let file = root.join(".git");
    mark_unread(&file)
        && mark_unread(root)
        && std::fs::read(&file).is_ok()
        && root.read_dir().is_ok_and(|entries| entries.count() > 0)
        && was_read(&file)
        && was_read(root)
}

fn mark_unread(path: &Path) -> bool {
    let times = Timestamps {
        last_access: Timespec { tv_sec: UNREAD_ACCESS_TIME, tv_nsec: 0 },
        last_modification: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
    };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

fn was_read(path: &Path) -> bool {
    !path.symlink_metadata().is_ok_and(|metadata| metadata.atime() == UNREAD_ACCESS_TIME)
}
