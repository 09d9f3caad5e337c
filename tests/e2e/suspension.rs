//! Ctrl-Z stops a run's agents and checks with it, and `fg` continues them.

use std::time::Duration;

use rustix::process::{Pid, Signal};
use sysinfo::ProcessStatus;

use crate::processes::{list_processes, read_state, suspend_run};
use crate::pty_session::PtySession;
use crate::test_project::*;

/// Starts a process outside its own session and process tree, then waits for the test.
const SCRIPT: &str = r#"start-daemon "$OUT/daemon.pid"
    echo $$ >"$OUT/command.pid"; until [ -f "$OUT/go" ]; do sleep 0.02; done"#;

/// A shell whose child is stopped between `vfork` and `exec` is in uninterruptible sleep.
fn is_stopped(pid: Pid) -> bool {
    matches!(read_state(pid), Some(ProcessStatus::Stop | ProcessStatus::UninterruptibleDiskSleep))
}

fn wait_for_processes(project: &TestProject) -> [Pid; 2] {
    ["command.pid", "daemon.pid"].map(|name| project.wait_for_pid(name))
}

#[test]
fn agents_and_checks_stop_and_continue_with_the_runner_and_their_timeouts_pause() {
    let scenarios = [
        (format!("{SCRIPT}; finish_task"), "--timeout 5s --watchdog 5s --retries 0"),
        (
            "finish_task".into(),
            "--no-base-check --check '$OUT/check' --check-timeout 5s --repairs 0",
        ),
    ];
    for (agent, options) in scenarios {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&agent).write_script("../out/check", SCRIPT);
        let mut process = project.spawn_tickoff(&format!("plan.md {options}"));
        let processes = wait_for_processes(&project);
        for suspension in [Duration::from_secs(6), Duration::ZERO] {
            process = suspend_run(process);
            assert_eq!(processes.map(is_stopped), [true; 2]);
            // The length of the suspension is the test's input.
            std::thread::sleep(suspension);
            process = process.send_signal(Signal::CONT);
            wait_until("the processes to continue", || !processes.into_iter().any(is_stopped));
        }
        project.release_agent();
        process.wait().assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A");
    }
}

#[test]
fn a_timeout_still_expires_after_a_suspension() {
    let project = TestProject::new(&build_plan(1));
    let process = project.set_agent_script("block_forever").spawn_tickoff("plan.md --timeout 3s");
    project.wait_for_pid("A.pid");
    suspend_run(process).send_signal(Signal::CONT).wait().assert_exit_code(1);
}

#[test]
fn a_run_survives_suspensions_at_any_time() {
    let project = TestProject::new(&build_plan(12));
    let mut process = project.spawn_tickoff("plan.md -j 3 --order free --check true --retries 0");
    process.wait_for_output("start A");
    // The portable API continues processes slowly, and the run needs time between two suspensions.
    let is_portable = cfg!(target_os = "macos") || std::env::var_os(PROCESS_API_VARIABLE).is_some();
    let delay_step = Duration::from_millis(if is_portable { 25 } else { 1 });
    let mut iteration = 0;
    while !process.has_exited() {
        // The time of the signal is the test's input. Some signals arrive during a spawn.
        std::thread::sleep(delay_step * (iteration % 25));
        process = process.send_signal(Signal::TSTP);
        // In the other iterations, SIGCONT arrives before the runner has stopped.
        if iteration % 4 > 0 {
            wait_until("the runner to stop", || {
                matches!(read_state(process.pid()), Some(ProcessStatus::Stop) | None)
            });
        }
        process = process.send_signal(Signal::CONT);
        iteration += 1;
    }
    process.wait().assert_exit_code(0);
}

#[test]
fn no_process_is_left_if_the_runner_is_killed_while_stopped() {
    let project = TestProject::new(&build_plan(1));
    // The shell reports its child's exit on standard error, which has no reader after the kill.
    project.set_agent_script(&format!(
        r#"exec 2>/dev/null; trap 'echo $$ >"$OUT/terminated.pid"; exit' TERM; {SCRIPT}"#
    ));
    let process = project.spawn_tickoff("plan.md");
    let processes = wait_for_processes(&project);
    let process = suspend_run(process);
    assert_eq!(processes.map(is_stopped), [true; 2]);
    rustix::process::kill_process(process.pid(), Signal::KILL).unwrap();
    project.wait_for_pid("terminated.pid");
    wait_until("the processes to end", || processes.map(read_state) == [None; 2]);
    wait_until("all other processes to end", || list_processes(&project).is_empty());
}

#[test]
fn ctrl_z_and_fg_work_in_a_shell() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!("{SCRIPT}; finish_task"));
    let screen =
        PtySession::open(&project, "set -m; tickoff plan.md; echo suspended; read -r _; fg");
    let processes = wait_for_processes(&project);
    screen.send_keys("\x1a").wait_for_text("suspended");
    assert_eq!(processes.map(is_stopped), [true; 2]);
    project.release_agent();
    screen.send_keys("\n").wait_for_text("exit code 0.");
}

#[test]
fn ctrl_z_is_ignored_where_no_shell_could_continue_the_run() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    // The progress display would overwrite the terminal's echo of the key.
    let screen = PtySession::open(&project, "tickoff plan.md >/dev/null 2>&1");
    project.wait_for_pid("A.pid");
    screen.send_keys("\x1a").wait_for_text("^Z");
    project.release_agent();
    screen.wait_for_text("exit code 0.");
}

#[cfg(target_os = "linux")]
mod real_sandbox {
    use super::*;
    use crate::sandbox::enable_sandbox;

    /// Starts a sandboxed agent, suspends the run, and returns the agent's pid outside the sandbox.
    fn start_suspended_run(project: &TestProject) -> (TickoffProcess, Pid) {
        let process = project.set_agent_script("block_forever").spawn_tickoff("plan.md");
        let find_agent = || {
            list_processes(project).into_iter().find(|pid| {
                std::fs::read(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|command| command == b"sleep\x00600\x00")
            })
        };
        wait_until("the agent to start", || find_agent().is_some());
        let (process, agent) = (suspend_run(process), find_agent().unwrap());
        assert!(is_stopped(agent));
        (process, agent)
    }

    #[test]
    #[ignore = "needs scripts/test"]
    fn a_sandboxed_agent_stops_continues_and_exits_when_its_stopped_runner_is_killed() {
        let project = enable_sandbox(TestProject::new(&build_plan(1)));
        let (process, agent) = start_suspended_run(&project);
        let process = process.send_signal(Signal::CONT);
        wait_until("the agent to continue", || read_state(agent) == Some(ProcessStatus::Sleep));
        suspend_run(process).send_signal(Signal::KILL).wait();
        wait_until("all processes to end", || list_processes(&project).is_empty());
    }

    #[test]
    #[ignore = "needs scripts/test"]
    fn the_next_run_terminates_a_sandboxed_orphan() {
        let project = enable_sandbox(TestProject::new(&build_plan(1)));
        let (process, agent) = start_suspended_run(&project);
        let is_outer_supervisor = |pid: &Pid| {
            std::fs::read(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|command| command.starts_with(b"tickoff\0__guard"))
        };
        let supervisor = list_processes(&project).into_iter().find(is_outer_supervisor).unwrap();
        rustix::process::kill_process(supervisor, Signal::KILL).unwrap();
        process.send_signal(Signal::KILL).wait();
        assert!(read_state(agent).is_some());
        project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
        assert_eq!(read_state(agent), None);
    }
}
