//! Inspects and signals the processes that a test has started.

use std::ffi::OsString;

use rustix::process::{Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::test_project::{TestProject, TickoffProcess, wait_until};

fn read_processes(processes: ProcessesToUpdate, fields: ProcessRefreshKind) -> System {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(processes, false, fields.without_tasks());
    system
}

/// Returns `None` if the process has exited.
pub fn read_state(pid: Pid) -> Option<ProcessStatus> {
    let pid = sysinfo::Pid::from_u32(pid.as_raw_pid().cast_unsigned());
    let system = read_processes(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing());
    Some(system.process(pid)?.status()).filter(|&state| state != ProcessStatus::Zombie)
}

/// Returns the processes that the test started for `project`. They are found by an inherited variable
/// or, because macOS hides the environment of Apple's programs, there also by their working directory.
/// On Linux that would include the database server of a tracker.
pub fn list_processes(project: &TestProject) -> Vec<Pid> {
    let variable = OsString::from(format!("OUT={}", project.output_directory.display()));
    let root = project.output_directory.parent().unwrap();
    let fields =
        ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cwd(UpdateKind::Always);
    let system = read_processes(ProcessesToUpdate::All, fields);
    let processes = system.processes().values().filter(|process| {
        process.environ().contains(&variable)
            || cfg!(target_os = "macos")
                && process.cwd().is_some_and(|directory| directory.starts_with(root))
    });
    processes.filter_map(|process| Pid::from_raw(process.pid().as_u32().cast_signed())).collect()
}

/// Simulates a container stop: supervisors, agents and git are killed too.
pub fn kill_all_processes(project: &TestProject) {
    for signal in [Signal::STOP, Signal::STOP, Signal::KILL, Signal::KILL] {
        list_processes(project)
            .into_iter()
            .for_each(|pid| _ = rustix::process::kill_process(pid, signal));
    }
}

pub fn suspend_run(process: TickoffProcess) -> TickoffProcess {
    let process = process.send_signal(Signal::TSTP);
    wait_until("the runner to stop", || read_state(process.pid()) == Some(ProcessStatus::Stop));
    process
}
