//! An inherited file descriptor whose offset identifies a process tree.
//!
//! It survives `setsid`, `env -i` and a rewritten process title, and macOS reveals it even for the
//! programs whose environment it hides. A process that opens the same file has another offset.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{OwnedFd, RawFd};

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::Pid;

use super::kernel::read_file_offset;
use crate::process::tree_id::TreeId;

/// Any regular file would do. This one always exists, and a sandboxed process may read it anyway.
const FILE_PATH: &str = "/bin/sh";
/// Above the numbers that scripts use, and below the default limit of 256 on macOS. A tickoff process
/// that runs under another one takes the next free number.
const DESCRIPTORS: Range<RawFd> = 231..235;
/// Offsets are between 512 GiB and 1 TiB, because Linux limits them to the maximum size of a file.
const MIN_OFFSET: u64 = 1 << 39;

/// Returns the marker for `id`. Every child that is spawned while it is open inherits it.
pub fn open_marker(id: TreeId) -> io::Result<OwnedFd> {
    let mut file = File::open(FILE_PATH)?;
    file.seek(SeekFrom::Start(compute_offset(id)))?;
    let marker = fcntl_dupfd_cloexec(&file, DESCRIPTORS.start)?;
    fcntl_setfd(&marker, FdFlags::empty())?;
    Ok(marker)
}

/// Returns whether the process `pid` has inherited the marker for one of `ids`.
pub fn has_marker(pid: Pid, ids: &[TreeId]) -> bool {
    DESCRIPTORS
        .filter_map(|descriptor| read_file_offset(pid, descriptor))
        .any(|offset| ids.iter().any(|&id| compute_offset(id) == offset))
}

fn compute_offset(id: TreeId) -> u64 {
    MIN_OFFSET + id.get() % MIN_OFFSET
}
