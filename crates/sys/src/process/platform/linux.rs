//! Linux: subreapers, `/proc`, systemd and bubblewrap.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use rustix::process::{self as os, Pid, PidfdFlags, Resource, Rlimit, Signal};

use super::bubblewrap;
use super::interface::{Platform, ProcessApi, SandboxedCommand};
use super::portable::PortableProcessApi;
use super::procfs::{get_stat_field, read_proc_file, read_process};
use crate::process::sandbox_rules::Sandbox;
use crate::process::supervisor_arguments::SupervisorArguments;
use crate::process::table::{ProcessId, ProcessInfo, TreeSelector};
use crate::process::tree_id::TreeId;

/// Resolved once, before a sandboxed process could put another `bwrap` on the `PATH`.
static BWRAP: LazyLock<Option<PathBuf>> = LazyLock::new(|| which::which("bwrap").ok());
/// Used inside a sandbox, where `/proc/self/exe` is not tickoff. After an upgrade, it is the newer binary.
static EXECUTABLE_PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
/// Lets the tests run the method of macOS on Linux.
static USES_PORTABLE_API: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("TICKOFF_PROCESS_API").is_some_and(|name| name == "portable")
});

pub struct Linux;

impl Platform for Linux {
    const SANDBOX_TOOL: &str = "bubblewrap";
    const SANDBOX_HINT: &str = "install the bubblewrap package and allow it to create user namespaces, which containers and AppArmor may forbid";

    /// The path remains valid after an upgrade has replaced the file.
    fn get_current_executable() -> Result<PathBuf> {
        Ok("/proc/self/exe".into())
    }

    fn get_process_api() -> &'static dyn ProcessApi {
        if *USES_PORTABLE_API { &PortableProcessApi } else { &LinuxProcessApi }
    }

    fn read_arguments(pid: Pid) -> Vec<String> {
        let arguments = read_proc_file(pid, "cmdline").unwrap_or_default();
        arguments.split_terminator('\0').map(str::to_owned).collect()
    }

    /// rustix's `getpgid` cannot return 0, as for a kernel thread or a group outside this PID namespace.
    fn find_process_group(pid: Pid) -> Option<Pid> {
        let stat = read_proc_file(pid, "stat")?;
        Pid::from_raw(get_stat_field(&stat, 5)?.parse::<i32>().ok()?.max(0))
    }

    /// The id of a leader outside this PID namespace is 0, which rustix's `getsid` cannot return.
    fn is_in_group_of_session_leader() -> bool {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
        let [group, session] = [5, 6].map(|number| get_stat_field(&stat, number));
        group == session && session.is_some_and(|id| id != "0")
    }

    fn build_sleep_inhibitor() -> Command {
        let mut command = Command::new("systemd-inhibit");
        command.args(["--what=idle:sleep", "--who=tickoff", "--why=Agents are at work"]);
        command.args(["sleep", "infinity"]);
        command
    }

    fn build_desktop_notification(_message: &str, escaped: &str) -> Command {
        let mut command = Command::new("notify-send");
        command.args(["--", "tickoff", escaped]);
        command
    }

    /// bubblewrap forwards no signals and hides the processes inside the sandbox. The first of those
    /// is therefore a second supervisor, which gives the others the usual grace period.
    fn build_sandboxed_command(
        sandbox: &Sandbox,
        directory: &Path,
        argv: Vec<OsString>,
    ) -> Result<SandboxedCommand> {
        let bwrap = BWRAP.as_ref().context("`bwrap` is not on PATH")?;
        let tickoff =
            EXECUTABLE_PATH.as_ref().context("cannot find the path of the tickoff executable")?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let required_paths = std::env::split_paths(&path)
            .chain([tickoff.clone(), directory.to_owned()])
            .chain(argv.first().map(PathBuf::from))
            .chain(std::env::home_dir())
            .chain(Path::new("/etc/resolv.conf").canonicalize());
        let required_paths: Vec<_> =
            required_paths.filter(|path| path.is_absolute() && path.exists()).collect();

        let mut sandboxed_argv = vec![bwrap.into()];
        sandboxed_argv.extend(bubblewrap::build_options(
            &sandbox.resolve_rules(),
            &required_paths,
            directory,
            Path::is_dir,
        ));
        sandboxed_argv.push(tickoff.into());
        let inner_supervisor = SupervisorArguments { argv, ..SupervisorArguments::default() };
        sandboxed_argv.extend(inner_supervisor.into_arguments());
        Ok(SandboxedCommand { argv: sandboxed_argv, temp_directory: None })
    }

    /// Mapping root into a user namespace requires a capability, and a sandboxed process has none.
    fn can_nest_sandboxes() -> bool {
        !os::geteuid().is_root()
    }

    fn signal_sandboxed_command(leader: Pid, signal: Signal) {
        // The inner supervisor leads a process group once its signal handlers are installed.
        let inner = LinuxProcessApi.list_children(leader).pop().map(|child| child.pid);
        if inner.is_none_or(|supervisor| os::kill_process_group(supervisor, signal).is_err()) {
            _ = os::kill_process_group(leader, signal);
        }
    }
}

struct LinuxProcessApi;

impl ProcessApi for LinuxProcessApi {
    fn can_adopt_orphans(&self) -> bool {
        true
    }

    fn adopt_orphans(&self) -> Result<()> {
        os::set_child_subreaper(Some(os::getpid()))?;
        // The signal is sent when the spawning thread exits, which is the parent's main thread.
        Ok(os::set_parent_process_death_signal(Some(Signal::CONT))?)
    }

    fn signal_process(&self, process: &ProcessId, signal: Signal) {
        // The descriptor is opened before the comparison, so it refers to the compared process.
        let pidfd = os::pidfd_open(process.pid, PidfdFlags::empty());
        if read_process(process.pid).is_some_and(|current| current.id == *process) {
            _ = match pidfd {
                Ok(pidfd) => os::pidfd_send_signal(pidfd, signal),
                // Linux before 5.3, or a seccomp filter.
                Err(_) => os::kill_process(process.pid, signal),
            };
        }
    }

    /// The id becomes the soft `RLIMIT_LOCKS`, which Linux has not enforced since 2.4.25. Only a
    /// descendant inherits it, and it survives `setsid`, `env -i` and closed descriptors.
    fn spawn_in_tree(&self, command: &mut Command, id: TreeId) -> std::io::Result<Child> {
        let original = os::getrlimit(Resource::Locks);
        if os::setrlimit(Resource::Locks, Rlimit { current: Some(id.get()), ..original }).is_err() {
            // This fails if the hard limit is below the id, so the environment carries the id instead.
            command.env(TreeId::VARIABLE, id.get().to_string());
        }
        let child = command.spawn();
        _ = os::setrlimit(Resource::Locks, original);
        child
    }

    fn find_tree_members(&self, selector: &TreeSelector) -> Vec<ProcessInfo> {
        selector.select_members(self.list_processes(), |pid| {
            read_tree_id(pid).is_some_and(|id| selector.ids.contains(&id))
        })
    }

    fn is_hangup_ignored(&self) -> bool {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        ignored.is_some_and(|mask| mask & 1 << (Signal::HUP.as_raw() - 1) != 0)
    }
}

fn read_tree_id(pid: Pid) -> Option<TreeId> {
    let from_limit = || {
        let limits = read_proc_file(pid, "limits")?;
        TreeId::parse(limits.split_once("Max file locks")?.1.split_whitespace().next()?)
    };
    let from_environment =
        || read_proc_file(pid, "environ")?.split('\0').find_map(TreeId::from_environment_entry);
    from_limit().or_else(from_environment)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_process_with_the_same_pid_and_another_start_time_is_not_signalled() {
        for api in [&LinuxProcessApi as &dyn ProcessApi, &PortableProcessApi] {
            let mut child = Command::new("sleep").arg("600").spawn().unwrap();
            let mut children = api.list_children(os::getpid()).into_iter();
            let id = children.find(|id| id.pid == Pid::from_child(&child)).unwrap();
            api.signal_process(&ProcessId { start_time: 1, ..id }, Signal::KILL);
            api.signal_process(&id, Signal::TERM);
            assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
        }
    }
}
