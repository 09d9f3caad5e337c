//! Finds the paths at which a work tree can differ from its index, from file metadata alone.
//!
//! `git add` and `git ls-files` each walk the whole work tree, and `git add` also rewrites the whole
//! index. After one scan, both get only these paths. git still decides what is changed or ignored.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, openat, statat};

use super::file::{FileTime, IndexEntry, IndexFile};
use super::partial::read_with_metadata;
use super::threads::split_among_threads;
use crate::git::object_format::ObjectFormat;

/// The most paths that a scan returns, because git compares each with every file that it visits.
const MAX_PATH_COUNT: usize = 256;

/// Returns the files in `root` that may have changed, and the untracked or replaced files and
/// directories. No process may be writing there, and names must be case-sensitive.
///
/// Returns `None` if git has to examine the whole work tree. That includes a scan without any path,
/// because git treats an empty pathspec as all files.
pub fn scan_work_tree(
    root: &Path,
    index_file: &Path,
    format: ObjectFormat,
) -> Option<Vec<PathBuf>> {
    let (bytes, metadata) = read_with_metadata(index_file).ok()?;
    let index = IndexFile::decode(&bytes, format)?;
    if !index.entries.iter().all(IndexEntry::is_plain) {
        return None;
    }
    // Another file system can have coarser timestamps, with which a later edit seems older than the index.
    let is_same_device = root.metadata().ok()?.dev() == metadata.dev();
    let index_nanoseconds = if is_same_device { metadata.mtime_nsec() as u32 } else { 0 };
    let index_time = (metadata.mtime() as u32, index_nanoseconds);
    let empty_blob_id = &format.compute_hash(b"blob 0\0");
    let entries = &index.entries;
    let scan_range = |range| {
        let mut scan = Scan { entries, range, index_time, empty_blob_id, paths: Vec::new() };
        let directory = open_directory(CWD, root.as_os_str().as_bytes())?;
        scan.scan_directory(directory, b"", 0..entries.len())?;
        Some(scan.paths)
    };
    let mut ranges = split_among_threads(entries.len());
    let first_range = ranges.next()?;
    let paths = std::thread::scope(|scope| {
        let threads: Vec<_> = ranges.map(|range| scope.spawn(|| scan_range(range))).collect();
        let mut paths = scan_range(first_range)?;
        for thread in threads {
            paths.extend(thread.join().ok()??);
        }
        Some(paths)
    })?;
    (1..=MAX_PATH_COUNT).contains(&paths.len()).then_some(paths)
}

/// One thread's part of a scan.
struct Scan<'a> {
    entries: &'a [IndexEntry<'a>],
    /// The positions of the entries to examine. The thread that has the first entry of a directory
    /// also lists its untracked files.
    range: Range<usize>,
    index_time: FileTime,
    empty_blob_id: &'a [u8],
    paths: Vec<PathBuf>,
}

impl Scan<'_> {
    /// `prefix` is empty or ends with a slash, and `positions` are of the entries that start with it.
    fn scan_directory(
        &mut self,
        directory: OwnedFd,
        prefix: &[u8],
        positions: Range<usize>,
    ) -> Option<()> {
        let mut tracked_names = Vec::new();
        let mut position = positions.start;
        while let remaining_entries @ [entry, ..] = &self.entries[position..positions.end] {
            let name = entry.name[prefix.len()..].split(|&byte| byte == b'/').next()?;
            let path = &entry.name[..prefix.len() + name.len()];
            tracked_names.push(name);
            let Some(child_prefix) = entry.name.get(..=path.len()) else {
                if self.range.contains(&position) && !self.is_unchanged(&directory, name, entry) {
                    self.add_path(path)?;
                }
                position += 1;
                continue;
            };
            let end = position
                + remaining_entries.partition_point(|entry| entry.name.starts_with(child_prefix));
            if position < self.range.end && self.range.start < end {
                match open_directory(&directory, name) {
                    Some(child) => self.scan_directory(child, child_prefix, position..end)?,
                    None if self.range.contains(&position) => self.add_path(path)?,
                    None => {}
                }
            }
            position = end;
        }
        if !self.range.contains(&positions.start) {
            return Some(());
        }
        // The index sorts a directory as if its name ended with a slash.
        tracked_names.sort_unstable();
        self.add_untracked_paths(directory, prefix, &tracked_names)
    }

    fn add_untracked_paths(
        &mut self,
        directory: OwnedFd,
        prefix: &[u8],
        tracked_names: &[&[u8]],
    ) -> Option<()> {
        for entry in Dir::new(directory).ok()? {
            let entry = entry.ok()?;
            match entry.file_name().to_bytes() {
                b"." | b".." => {}
                b".git" if prefix.is_empty() => {}
                // With a partial index, git would take the directory for a nested repository.
                b".git" => return None,
                name if tracked_names.binary_search(&name).is_ok() => {}
                name => self.add_path(&[prefix, name].concat())?,
            }
        }
        Some(())
    }

    /// Applies the test of a git that is built with `USE_NSEC`, which is stricter than the default.
    fn is_unchanged(&self, directory: &OwnedFd, name: &[u8], entry: &IndexEntry) -> bool {
        // git stores the size 0 to mark a racy entry whose file has changed.
        let is_marked = entry.get_size() == 0 && !entry.has_id(self.empty_blob_id);
        let is_racy = entry.get_modification_time() >= self.index_time;
        !is_marked
            && !is_racy
            && statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|stat| entry.matches_stat(&stat))
    }

    /// Returns `None` once there are more than [`MAX_PATH_COUNT`] paths.
    fn add_path(&mut self, path: &[u8]) -> Option<()> {
        self.paths.push(OsStr::from_bytes(path).into());
        (self.paths.len() <= MAX_PATH_COUNT).then_some(())
    }
}

/// Returns `None` for a symbolic link, which git does not follow.
fn open_directory(parent: impl AsFd, name: &[u8]) -> Option<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    openat(parent, name, flags, Mode::empty()).ok()
}
