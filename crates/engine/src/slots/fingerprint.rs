//! Detects changes to a directory without git, from the metadata of its files.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};
use sha1::{Digest, Sha1};
use tickoff_sys::fs::{get_file_id, read_output_metadata};

/// With fewer entries than this, starting threads takes longer than a sequential walk.
const PARALLEL_WALK_THRESHOLD: usize = 1_000;

type MetadataHashFunction = fn(&Path, &Metadata) -> u64;

/// Returns a value that changes when any file in `directory` does, except `plan`, ignored files
/// and tickoff's own output. The value is stored on disk, so its algorithm must not change.
pub fn compute_fingerprint(directory: &Path, plan: &Path) -> u64 {
    compute_fingerprint_with(directory, plan, hash_metadata)
}

/// Returns the fingerprint that versions 0.1.0 and 0.2.0 stored.
pub(super) fn compute_legacy_fingerprint(directory: &Path, plan: &Path) -> u64 {
    compute_fingerprint_with(directory, plan, hash_metadata_legacy)
}

/// Returns a value that changes with any activity in `directory`, including a commit or a write to
/// an ignored file. It excludes ignored directories, which every build changes, and `log_directory`
/// and log files, which may receive tickoff's own output through `tee`.
pub fn compute_activity_fingerprint(directory: &Path, log_directory: &Path) -> u64 {
    let hasher = FileHasher::new(hash_metadata);
    let hash_children = |entry: &DirEntry| {
        let is_directory = entry.file_type().is_some_and(|kind| kind.is_dir());
        if !is_directory || entry.path() == log_directory {
            return 0;
        }
        let children = entry.path().read_dir().into_iter().flatten().flatten();
        children
            .map(|child| child.path())
            .filter(|path| !is_log_file(path))
            .map(|path| hasher.hash_file(&path))
            .fold(0, u64::wrapping_add)
    };
    let reflog_hash = hasher.hash_file(&directory.join(".git/logs/HEAD"));
    sum_entry_hashes(directory, hash_children).wrapping_add(reflog_hash)
}

fn compute_fingerprint_with(directory: &Path, plan: &Path, function: MetadataHashFunction) -> u64 {
    let hasher = FileHasher::new(function);
    let hash_entry = |entry: &DirEntry| {
        if entry.path().starts_with(plan) { 0 } else { hasher.hash_file(entry.path()) }
    };
    sum_entry_hashes(directory, hash_entry)
}

fn is_log_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log" || extension == "out")
}

/// Sums `hash_entry` over the entries in `directory` that are not ignored. A sum does not depend on
/// the order of the walk.
fn sum_entry_hashes(directory: &Path, hash_entry: impl Fn(&DirEntry) -> u64 + Sync) -> u64 {
    let mut walk = WalkBuilder::new(directory);
    walk.hidden(false)
        .ignore(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git");
    let first_entries: Vec<_> = walk.build().flatten().take(PARALLEL_WALK_THRESHOLD).collect();
    if first_entries.len() < PARALLEL_WALK_THRESHOLD {
        return first_entries.iter().map(hash_entry).fold(0, u64::wrapping_add);
    }
    let sum = AtomicU64::new(0);
    walk.build_parallel().run(|| {
        Box::new(|entry| {
            sum.fetch_add(entry.as_ref().map_or(0, &hash_entry), Ordering::Relaxed);
            WalkState::Continue
        })
    });
    sum.into_inner()
}

struct FileHasher {
    hash_metadata: MetadataHashFunction,
    /// The device and inode numbers of standard output and standard error.
    output_file_ids: Vec<(u64, u64)>,
}

impl FileHasher {
    fn new(hash_metadata: MetadataHashFunction) -> Self {
        let output_file_ids = read_output_metadata().iter().map(get_file_id).collect();
        Self { hash_metadata, output_file_ids }
    }

    /// Returns 0 if `path` is missing, is a directory, or receives tickoff's own output.
    fn hash_file(&self, path: &Path) -> u64 {
        let Ok(metadata) = path.symlink_metadata() else { return 0 };
        if metadata.is_dir() || self.output_file_ids.contains(&get_file_id(&metadata)) {
            return 0;
        }
        (self.hash_metadata)(path, &metadata)
    }
}

/// Returns the first 8 bytes of the SHA-1 of a file's path, size, mode and modification time.
fn hash_metadata(path: &Path, metadata: &Metadata) -> u64 {
    let mut hasher = Sha1::new_with_prefix(path.as_os_str().as_bytes());
    hasher.update(metadata.len().to_le_bytes());
    hasher.update(metadata.mode().to_le_bytes());
    hasher.update(metadata.mtime().to_le_bytes());
    hasher.update(metadata.mtime_nsec().to_le_bytes());
    let digest = hasher.finalize();
    u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

/// Hashes the same fields with `DefaultHasher`, whose algorithm can change with the Rust version.
fn hash_metadata_legacy(path: &Path, metadata: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    (path, metadata.len(), metadata.mode(), metadata.modified().ok()).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_stored_hash_does_not_depend_on_the_rust_version() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"text").unwrap();
        file.set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
        let hash = hash_metadata(Path::new("/project/a.txt"), &file.metadata().unwrap());
        assert_eq!(hash, 3_520_161_762_493_481_051);
    }
}
