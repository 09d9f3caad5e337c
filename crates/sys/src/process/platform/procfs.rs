//! Reads the process table of Linux from `/proc`. It has the same interface as the `darwin` module.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Pid;

use crate::process::table::{ProcessId, ProcessInfo};

const FORK_POLL_INTERVAL: Duration = Duration::from_millis(1);

pub fn list_pids() -> Vec<Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// Returns `None` for a process that has exited.
pub fn read_process(pid: Pid) -> Option<ProcessInfo> {
    parse_stat(pid, &read_proc_file(pid, "stat")?)
}

/// Returns `None` unless the process `pid` has a file open as `descriptor`.
pub fn read_file_offset(pid: Pid, descriptor: RawFd) -> Option<u64> {
    let info = read_proc_file(pid, &format!("fdinfo/{descriptor}"))?;
    info.strip_prefix("pos:")?.split_whitespace().next()?.parse().ok()
}

/// Decodes lossily, because a process can put any bytes in its name and its environment.
pub fn read_proc_file(pid: Pid, name: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/{name}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the field `number`, as numbered in proc_pid_stat(5). `number` must be at least 3.
pub fn get_stat_field(stat: &str, number: usize) -> Option<&str> {
    // "pid (name) state parent …", where the name can hold anything.
    stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)
}

fn parse_stat(pid: Pid, stat: &str) -> Option<ProcessInfo> {
    let get_field = |number| get_stat_field(stat, number);
    let state = get_field(3)?;
    let thread_count = get_field(20)?;
    // The main thread can be a zombie while other threads still run.
    if state == "X" || state == "Z" && thread_count == "1" {
        return None;
    }
    Some(ProcessInfo {
        id: ProcessId { pid, start_time: get_field(22)?.parse().ok()? },
        parent_pid: Pid::from_raw(get_field(4)?.parse().ok()?),
        session_id: Pid::from_raw(get_field(6)?.parse::<i32>().ok()?.max(0)),
        is_stopped: matches!(state, "T" | "t"),
    })
}

/// Emulates the fork events of macOS for the tests of the portable API, by polling the most recently
/// allocated pid. It therefore reports the forks of every process.
pub struct ForkWatcher {
    last_pid: AtomicU32,
}

impl ForkWatcher {
    pub fn new() -> io::Result<Self> {
        Ok(Self { last_pid: read_last_pid()?.into() })
    }

    #[expect(clippy::unused_self, reason = "every process is watched")]
    pub fn watch_process(&self, _pid: Pid) {}

    /// Returns once a process has forked since the previous wait, or after `timeout`.
    pub fn wait_for_fork(&self, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        let has_forked = |pid| self.last_pid.swap(pid, Ordering::Relaxed) != pid;
        while !read_last_pid().is_ok_and(has_forked) && Instant::now() < deadline {
            std::thread::sleep(FORK_POLL_INTERVAL);
        }
    }
}

fn read_last_pid() -> io::Result<u32> {
    let fields = std::fs::read_to_string("/proc/loadavg")?;
    fields.split_whitespace().last().unwrap_or_default().parse().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let pid = Pid::from_raw(7).unwrap();
        let stat = "7 (a) Z 1 (b) T 5 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0";
        let id = ProcessId { pid, start_time: 4242 };
        let expected = ProcessInfo {
            id,
            parent_pid: Pid::from_raw(5),
            session_id: Some(pid),
            is_stopped: true,
        };
        assert_eq!(parse_stat(pid, stat), Some(expected));
        assert_eq!(parse_stat(pid, &stat.replace(") T", ") Z")), None);
    }
}
