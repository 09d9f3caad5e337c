//! Reads the ancestors of this process, and ends it when the one that launched it exits.

use std::time::Duration;

use anyhow::Result;
use rustix::process::{self as os, Pid, Signal};

use super::platform::{CurrentPlatform, Platform};

/// The kernel's parent-death signal covers neither a grandparent nor macOS, so a thread polls.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Ancestor {
    pub pid: Pid,
    /// Starts with the program. Empty if the process cannot be read.
    pub arguments: Vec<String>,
}

/// Returns the parent of this process, then its grandparent, and so on.
pub fn iter_ancestors() -> impl Iterator<Item = Ancestor> {
    std::iter::successors(os::getppid(), |&pid| CurrentPlatform::find_parent_pid(pid))
        .map(|pid| Ancestor { pid, arguments: CurrentPlatform::read_arguments(pid) })
}

/// Sends SIGTERM to this process once `ancestor` is no longer its parent or its grandparent.
pub fn terminate_with_ancestor(ancestor: Pid) -> Result<()> {
    std::thread::Builder::new().spawn(move || {
        while is_parent_or_grandparent(ancestor) {
            std::thread::sleep(POLL_INTERVAL);
        }
        _ = os::kill_process(os::getpid(), Signal::TERM);
    })?;
    Ok(())
}

fn is_parent_or_grandparent(pid: Pid) -> bool {
    os::getppid().is_some_and(|parent| {
        parent == pid
            || match CurrentPlatform::find_parent_pid(parent) {
                Some(grandparent) => grandparent == pid,
                // An error such as EMFILE must not end a run.
                None => os::test_kill_process(pid).is_ok(),
            }
    })
}
