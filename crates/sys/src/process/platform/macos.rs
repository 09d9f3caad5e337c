//! macOS: the portable process API, `caffeinate`, AppleScript and Seatbelt.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use rustix::process::{self as os, Pid, Signal};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::interface::{Platform, ProcessApi, SandboxedCommand};
use super::portable::PortableProcessApi;
use super::seatbelt;
use crate::process::sandbox_rules::{PathAccess, Sandbox};

pub struct MacOs;

impl Platform for MacOs {
    const SANDBOX_TOOL: &str = "sandbox-exec";
    const SANDBOX_HINT: &str = "start tickoff outside any other sandbox, as they cannot be nested";

    fn get_current_executable() -> Result<PathBuf> {
        Ok(std::env::current_exe()?)
    }

    fn get_process_api() -> &'static dyn ProcessApi {
        &PortableProcessApi
    }

    fn read_arguments(pid: Pid) -> Vec<String> {
        let Ok(mut system) = System::new() else { return Vec::new() };
        let pid = sysinfo::Pid::from_u32(pid.as_raw_pid().unsigned_abs());
        let fields = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, fields);
        let arguments = system.process(pid).map(Process::cmd).unwrap_or_default();
        arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
    }

    fn find_process_group(pid: Pid) -> Option<Pid> {
        os::getpgid(Some(pid)).ok()
    }

    fn is_in_group_of_session_leader() -> bool {
        os::getsid(None) == Ok(os::getpgrp())
    }

    fn build_sleep_inhibitor() -> Command {
        let mut command = Command::new("caffeinate");
        command.arg("-i");
        command
    }

    /// Passes `message` as an argument, so that no part of it is interpreted as AppleScript.
    fn build_desktop_notification(message: &str, _escaped: &str) -> Command {
        let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
        let mut command = Command::new("osascript");
        // The title ends the options, so `message` may start with a hyphen.
        command.args(["-e", script, "tickoff", message]);
        command
    }

    fn build_sandboxed_command(
        sandbox: &Sandbox,
        _directory: &Path,
        argv: Vec<OsString>,
    ) -> Result<SandboxedCommand> {
        let temp_directory = tempfile::Builder::new().prefix("tickoff-").tempdir()?;
        let rules =
            sandbox.clone().with_access(PathAccess::Write, [&temp_directory]).resolve_rules();
        let mut sandboxed_argv = vec!["/usr/bin/sandbox-exec".into()];
        sandboxed_argv.extend(seatbelt::build_options(&rules));
        sandboxed_argv.push("/usr/bin/env".into());
        sandboxed_argv.extend(build_temp_assignments(temp_directory.path()));
        sandboxed_argv.extend(argv);
        Ok(SandboxedCommand { argv: sandboxed_argv, temp_directory: Some(temp_directory) })
    }

    fn can_nest_sandboxes() -> bool {
        false
    }

    /// `sandbox-exec` replaces itself with the command, so the command is the group leader.
    fn signal_sandboxed_command(leader: Pid, signal: Signal) {
        _ = os::kill_process_group(leader, signal);
    }
}

/// Returns the `NAME=VALUE` assignments that direct temporary files to writable directories.
fn build_temp_assignments(temp_directory: &Path) -> [OsString; 4] {
    let assign = |name: &str, value: &Path| {
        OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_os_str()])
    };
    [
        assign("TMPDIR", temp_directory),
        // Claude Code and the here-documents of zsh ignore TMPDIR.
        assign("CLAUDE_CODE_TMPDIR", temp_directory),
        assign("TMPPREFIX", &temp_directory.join("zsh")),
        // `mktemp`, `xcrun` and clang use the directories of confstr(3), which appends this suffix.
        assign("DIRHELPER_USER_DIR_SUFFIX", seatbelt::USER_DIRECTORY_SUFFIX.as_ref()),
    ]
}
