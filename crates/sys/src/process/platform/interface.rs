//! The operations that each supported operating system implements.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::Result;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::kernel::{list_pids, read_process};
use crate::process::sandbox_rules::Sandbox;
use crate::process::table::{ProcessId, ProcessInfo, TreeSelector};
use crate::process::tree_id::TreeId;

/// An operating system. `CurrentPlatform` is the implementation for the build target.
pub trait Platform {
    /// The name of the program that implements the sandbox.
    const SANDBOX_TOOL: &str;
    /// The hint that is shown if [`Platform::SANDBOX_TOOL`] fails.
    const SANDBOX_HINT: &str;

    /// Returns a path that executes the running binary.
    fn get_current_executable() -> Result<PathBuf>;

    /// Returns the functions that find and signal processes.
    fn get_process_api() -> &'static dyn ProcessApi;

    /// Returns `None` if the process `pid` has exited or cannot be read.
    fn find_parent_pid(pid: Pid) -> Option<Pid> {
        read_process(pid)?.parent_pid
    }

    /// Returns the command line of the process `pid`, which is empty if it cannot be read.
    fn read_arguments(pid: Pid) -> Vec<String>;

    /// Returns `None` if the process `pid` has exited, or if its process group has no id.
    fn find_process_group(pid: Pid) -> Option<Pid>;

    /// Returns whether this process is in the process group of its session leader.
    fn is_in_group_of_session_leader() -> bool;

    /// Returns a command that inhibits system sleep until it is terminated.
    fn build_sleep_inhibitor() -> Command;

    /// Returns a command that shows `message`. `escaped` is the same text, for desktops that parse markup.
    fn build_desktop_notification(message: &str, escaped: &str) -> Command;

    /// Returns the command line that runs `argv` in `directory` under `sandbox`.
    fn build_sandboxed_command(
        sandbox: &Sandbox,
        directory: &Path,
        argv: Vec<OsString>,
    ) -> Result<SandboxedCommand>;

    /// Returns whether a sandboxed process can create another sandbox.
    fn can_nest_sandboxes() -> bool;

    /// Sends `signal` to the command under `leader`, which [`Platform::build_sandboxed_command`] built.
    fn signal_sandboxed_command(leader: Pid, signal: Signal);
}

/// A method of finding and signalling processes.
pub trait ProcessApi {
    /// Returns whether [`ProcessApi::adopt_orphans`] has an effect.
    fn can_adopt_orphans(&self) -> bool;

    /// Makes this process the parent of its orphaned descendants, and requests SIGCONT when its own
    /// parent dies.
    fn adopt_orphans(&self) -> Result<()>;

    /// Does nothing if `process` has exited, even if its pid is in use again.
    fn signal_process(&self, process: &ProcessId, signal: Signal);

    /// Spawns `command` so that its descendants inherit `id`.
    fn spawn_in_tree(&self, command: &mut Command, id: TreeId) -> std::io::Result<Child>;

    /// Returns the processes that `selector` matches.
    fn find_tree_members(&self, selector: &TreeSelector) -> Vec<ProcessInfo>;

    /// Returns whether this process ignores SIGHUP, as it does under `nohup`.
    fn is_hangup_ignored(&self) -> bool;

    /// Returns every process that can be read and has not exited.
    fn list_processes(&self) -> Vec<ProcessInfo> {
        list_pids().into_iter().filter_map(read_process).collect()
    }

    fn list_children(&self, parent: Pid) -> Vec<ProcessId> {
        let processes = self.list_processes().into_iter();
        processes
            .filter(|process| process.parent_pid == Some(parent))
            .map(|child| child.id)
            .collect()
    }
}

/// A command line that starts the sandbox tool.
pub struct SandboxedCommand {
    pub argv: Vec<OsString>,
    /// The command's private temporary directory, on a platform where that is on disk.
    pub temp_directory: Option<TempDir>,
}
