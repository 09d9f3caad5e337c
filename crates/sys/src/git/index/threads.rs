//! Divides the entries of an index among threads.

use std::num::NonZero;
use std::ops::Range;
use std::sync::LazyLock;

/// Below this number of files, starting a thread costs more than it saves.
const MIN_FILES_PER_THREAD: usize = 1_000;

/// Cached, because on Linux `available_parallelism` reads the files of the process's cgroup.
static CORE_COUNT: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// Returns how many of `entry_count` entries one thread processes.
pub fn compute_chunk_size(entry_count: usize) -> usize {
    entry_count.div_ceil(*CORE_COUNT).max(MIN_FILES_PER_THREAD)
}

/// Returns the positions for each thread.
pub fn split_among_threads(entry_count: usize) -> impl Iterator<Item = Range<usize>> {
    let chunk_size = compute_chunk_size(entry_count);
    (0..entry_count).step_by(chunk_size).map(move |start| start..start + chunk_size)
}
