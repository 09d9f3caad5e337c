//! Finds and signals processes with only the facilities that both macOS and Linux have.

use std::process::{Child, Command, Stdio};

use anyhow::Result;
use rustix::process::{self as os, Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::interface::ProcessApi;
use super::kernel::read_process;
use super::marker::{has_marker, open_marker};
use crate::process::table::{ProcessId, ProcessInfo, TreeSelector};
use crate::process::tree_id::TreeId;

/// On macOS, the listing of `sysinfo` fails if many processes start while it is read.
const MAX_LISTING_ATTEMPTS: usize = 10;

pub struct PortableProcessApi;

impl ProcessApi for PortableProcessApi {
    fn can_adopt_orphans(&self) -> bool {
        false
    }

    fn adopt_orphans(&self) -> Result<()> {
        Ok(())
    }

    fn signal_process(&self, process: &ProcessId, signal: Signal) {
        if read_process(process.pid).is_some_and(|current| current.id == *process) {
            _ = os::kill_process(process.pid, signal);
        }
    }

    /// The id is passed in two ways. Node.js and Python close the marker in their children, and macOS
    /// hides the environment of Apple's own programs, such as `/bin/sh`.
    fn spawn_in_tree(&self, command: &mut Command, id: TreeId) -> std::io::Result<Child> {
        // This fails under a low limit on open files, which must not prevent the command.
        let _marker = open_marker(id);
        command.env(TreeId::VARIABLE, id.get().to_string()).spawn()
    }

    fn find_tree_members(&self, selector: &TreeSelector) -> Vec<ProcessInfo> {
        let processes = self.list_processes();
        let system = read_environments();
        selector.select_members(processes, |pid| {
            has_marker(pid, &selector.ids)
                || system
                    .as_ref()
                    .and_then(|system| find_tree_id(system, pid))
                    .is_some_and(|id| selector.ids.contains(&id))
        })
    }

    /// Reading a signal's disposition requires unsafe code, but a child inherits an ignored one.
    fn is_hangup_ignored(&self) -> bool {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "kill -HUP $$"]).env_clear().stdin(Stdio::null());
        command.output().is_ok_and(|output| output.status.success())
    }
}

/// Returns every process with its environment. The absence of this process shows that a listing has failed.
fn read_environments() -> Option<System> {
    let fields = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    (0..MAX_LISTING_ATTEMPTS).find_map(|_| {
        let mut system = System::new().ok()?;
        system.refresh_processes_specifics(ProcessesToUpdate::All, false, fields);
        system.process(convert_pid(os::getpid())).is_some().then_some(system)
    })
}

fn find_tree_id(system: &System, pid: Pid) -> Option<TreeId> {
    let entries = system.process(convert_pid(pid))?.environ();
    entries.iter().find_map(|entry| TreeId::from_environment_entry(entry.to_str()?))
}

fn convert_pid(pid: Pid) -> sysinfo::Pid {
    sysinfo::Pid::from_u32(pid.as_raw_pid().cast_unsigned())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// `child` must print something, and then wait for the end of its input.
    fn assert_child_has_id(mut child: Child, id: TreeId) {
        // The first output shows that `exec` has completed.
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let is_found = |id| {
            let selector = TreeSelector { ids: vec![id], ..TreeSelector::default() };
            let members = PortableProcessApi.find_tree_members(&selector);
            members.iter().any(|member| member.id.pid == Pid::from_child(&child))
        };
        assert_eq!([id, TreeId::generate()].map(is_found), [true, false]);
        child.wait().unwrap();
    }

    /// The child is this test binary, because macOS hides the environment of `sh`.
    #[test]
    fn a_process_is_found_by_the_id_in_its_environment() {
        const CHILD_VARIABLE: &str = "IS_TEST_CHILD";
        if std::env::var_os(CHILD_VARIABLE).is_some() {
            std::io::read_to_string(std::io::stdin()).unwrap();
            return;
        }
        let id = TreeId::generate();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.arg("a_process_is_found_by_the_id_in_its_environment").env(CHILD_VARIABLE, "1");
        command.env(TreeId::VARIABLE, id.get().to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        assert_child_has_id(command.spawn().unwrap(), id);
    }

    #[test]
    fn a_process_without_an_environment_is_found_by_its_marker_under_another_tree() {
        let _outer_marker = open_marker(TreeId::generate()).unwrap();
        let id = TreeId::generate();
        let mut command = Command::new("env");
        command.args(["-i", "/bin/sh", "-c", "echo; read line"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        assert_child_has_id(PortableProcessApi.spawn_in_tree(&mut command, id).unwrap(), id);
    }
}
