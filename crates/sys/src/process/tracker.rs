//! Follows a supervisor's descendants where it cannot adopt orphans.
//!
//! A thread samples the process table whenever a descendant forks, which is usually before the child
//! can become an orphan. Each descendant is appended to the tree's record as a line `PID START_TIME`,
//! for the runner and for later runs.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, getpid};

use super::descendants::DescendantSet;
use super::platform::{ForkWatcher, has_marker, list_pids, read_process};
use super::table::{ProcessId, TreeSelector};
use super::tree_id::TreeId;

/// The time between samples while no descendant forks. It keeps the observations of a
/// [`DescendantSet`] from expiring.
const IDLE_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
/// Bounds the delay of a caller while descendants keep forking, which also keeps the thread sampling.
const MAX_CONSECUTIVE_SAMPLES: usize = 8;

pub(super) struct DescendantTracker {
    tree_id: Option<TreeId>,
    watcher: ForkWatcher,
    descendants: Mutex<DescendantSet>,
    record: Option<File>,
}

impl DescendantTracker {
    /// Starts the thread, which runs until this process exits. This process must be a session leader
    /// without children.
    pub fn start(tree_id: Option<TreeId>, record_path: Option<&Path>) -> io::Result<Arc<Self>> {
        let tracker = Arc::new(Self {
            tree_id,
            watcher: ForkWatcher::new()?,
            descendants: Mutex::new(DescendantSet::new(getpid(), list_pids(), Instant::now())),
            record: record_path.and_then(|path| File::options().append(true).open(path).ok()),
        });
        let thread_tracker = tracker.clone();
        std::thread::Builder::new().spawn(move || {
            loop {
                thread_tracker.sample_descendants();
                thread_tracker.watcher.wait_for_fork(IDLE_SAMPLE_INTERVAL);
            }
        })?;
        Ok(tracker)
    }

    /// Samples until no new descendant appears, because one may have forked before it was watched.
    pub fn sample_descendants(&self) {
        let has_own_marker = |pid| has_marker(pid, self.tree_id.as_slice());
        for _ in 0..MAX_CONSECUTIVE_SAMPLES {
            let new_members = self.lock_descendants().apply_sample(
                list_pids(),
                Instant::now(),
                read_process,
                has_own_marker,
            );
            if new_members.is_empty() {
                break;
            }
            new_members.iter().for_each(|member| self.watcher.watch_process(member.pid));
            self.append_to_record(&new_members);
        }
    }

    /// Returns a selector for this process, its descendants, and the processes with the tree's id.
    pub fn build_selector(&self) -> TreeSelector {
        self.sample_descendants();
        let ids = Vec::from_iter(self.tree_id);
        TreeSelector { ids, ..self.lock_descendants().build_selector() }
    }

    fn lock_descendants(&self) -> MutexGuard<'_, DescendantSet> {
        self.descendants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn append_to_record(&self, members: &[ProcessId]) {
        if let Some(mut record) = self.record.as_ref() {
            let descendants = members.iter().filter(|member| member.pid != getpid());
            let lines: String = descendants.copied().map(format_record_line).collect();
            // On a full disk, the supervisor still knows its descendants.
            _ = record.write_all(lines.as_bytes());
        }
    }
}

/// Returns a selector for `trees`, each with the path of its record.
pub(super) fn load_selector<'a>(
    trees: impl IntoIterator<Item = (TreeId, Option<&'a Path>)>,
) -> TreeSelector {
    let mut selector = TreeSelector::default();
    for (id, record_path) in trees {
        selector.ids.push(id);
        let record = record_path.and_then(|path| std::fs::read_to_string(path).ok());
        selector
            .descendants
            .extend(record.unwrap_or_default().lines().filter_map(parse_record_line));
    }
    selector
}

fn format_record_line(process: ProcessId) -> String {
    format!("{} {}\n", process.pid, process.start_time)
}

fn parse_record_line(line: &str) -> Option<ProcessId> {
    let (pid, start_time) = line.split_once(' ')?;
    // pid 1 and the start time 0, which stands for an unknown time, never identify a descendant.
    let pid = Pid::from_raw(pid.parse().ok().filter(|&pid| pid > 1)?)?;
    Some(ProcessId { pid, start_time: start_time.parse().ok().filter(|&time| time > 0)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fork_of_a_watched_process_ends_the_wait() {
        const TIMEOUT: Duration = Duration::from_secs(60);
        let watcher = ForkWatcher::new().unwrap();
        watcher.watch_process(getpid());
        std::process::Command::new("true").status().unwrap();
        let start = Instant::now();
        watcher.wait_for_fork(TIMEOUT);
        assert!(start.elapsed() < TIMEOUT);
    }

    #[test]
    fn only_a_valid_record_line_identifies_a_process() {
        let process = ProcessId { pid: Pid::from_raw(7).unwrap(), start_time: 42 };
        assert_eq!(parse_record_line(format_record_line(process).trim_end()), Some(process));
        for line in ["", "7", "7 ", "7 0", "-7 42", "1 42", "7 42 8"] {
            assert_eq!(parse_record_line(line), None, "{line}");
        }
    }
}
