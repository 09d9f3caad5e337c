//! Backdates the files of a new checkout, so that git can compare them by timestamp.
//!
//! git cannot trust a timestamp from the second in which it wrote the index, so every command reads
//! such a file again ("racy git"). Backdating the files, on disk and in the index, avoids that, and
//! a later write still changes the timestamp. No git command sets an entry's timestamps without
//! reading its file.

use std::path::Path;

use anyhow::Result;
use rustix::fs::{AtFlags, Timespec, Timestamps, statat, utimensat};

use super::file::IndexFile;
use super::threads::compute_chunk_size;
use crate::git::object_format::ObjectFormat;

/// Backdates all files in `index_file`. They must not have been modified since git wrote them.
/// Does nothing if the index cannot be decoded, which affects only performance.
pub fn backdate_checkout(work_tree: &Path, index_file: &Path, format: ObjectFormat) -> Result<()> {
    let bytes = fs_err::read(index_file)?;
    let Some(mut index) = IndexFile::decode(&bytes, format) else { return Ok(()) };
    let mut copies: Vec<_> =
        index.entries.iter().map(|entry| (entry.name, entry.bytes.to_vec())).collect();
    let root_directory = &fs_err::File::open(work_tree)?;
    let chunk_size = compute_chunk_size(copies.len());
    std::thread::scope(|threads| {
        for chunk in copies.chunks_mut(chunk_size) {
            threads.spawn(|| {
                for (name, entry) in chunk {
                    // After a failure, git reads the file again.
                    _ = backdate_entry(root_directory, name, entry);
                }
            });
        }
    });
    for (entry, (_, copy)) in index.entries.iter_mut().zip(&copies) {
        entry.bytes = copy;
    }
    crate::fs::write_atomically(index_file, &index.encode(format))
}

/// Backdates the file `name`, and stores its new timestamps in the first fields of `entry`.
fn backdate_entry(root_directory: &fs_err::File, name: &[u8], entry: &mut [u8]) -> Result<()> {
    let past_time = Timespec { tv_sec: jiff::Timestamp::now().as_second() - 2, tv_nsec: 0 };
    let times = Timestamps { last_access: past_time, last_modification: past_time };
    utimensat(root_directory, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    let stat = statat(root_directory, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let fields = [
        stat.st_ctime as u32,
        stat.st_ctime_nsec as u32,
        stat.st_mtime as u32,
        stat.st_mtime_nsec as u32,
    ];
    entry[..16].copy_from_slice(fields.map(u32::to_be_bytes).as_flattened());
    Ok(())
}
