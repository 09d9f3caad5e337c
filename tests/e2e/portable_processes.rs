//! Each kind of orphan that the process API of macOS finds. scripts/test also runs the other process
//! tests with that API.

use rustix::process::{Pid, Signal};
use sysinfo::ProcessStatus;

use crate::processes::{read_state, suspend_run};
use crate::test_project::*;

/// Ignores SIGTERM and records its pid.
const ORPHAN: &str = r#"trap '' TERM; echo $$ >"$1"; exec sleep 600"#;

/// Starts a run whose agent runs `script`, in which `$orphan` is [`ORPHAN`] and `$pid_file` its argument.
fn start_run(script: &str) -> (TestProject, TickoffProcess, Pid) {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env(PROCESS_API_VARIABLE, "portable").write_script("../out/orphan", ORPHAN);
    project.set_agent_script(&format!(
        r#"export orphan="$OUT/orphan" pid_file="$OUT/orphan.pid"; {script}; {WAIT_FOR_RELEASE}; finish_task"#
    ));
    let process = project.spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    let orphan = project.wait_for_pid("orphan.pid");
    (project, process, orphan)
}

/// Asserts that the orphan of `script` stops and continues with the run, and exits with its agent and
/// after SIGKILL to the runner. A process of the user must not be affected.
fn assert_orphan_is_controlled(script: &str) {
    for kills_runner in [false, true] {
        let (project, process, orphan) = start_run(script);
        let mut command = project.build_command("sleep");
        command.arg("600");
        let mut user_process = TickoffProcess::new(command);
        let is_stopped = |pid| read_state(pid) == Some(ProcessStatus::Stop);

        let process = suspend_run(process);
        assert_eq!([orphan, user_process.pid()].map(is_stopped), [true, false]);
        if kills_runner {
            process.send_signal(Signal::KILL).wait();
            wait_until("the orphan to exit", || read_state(orphan).is_none());
        } else {
            let process = process.send_signal(Signal::CONT);
            wait_until("the orphan to continue", || !is_stopped(orphan));
            project.release_agent();
            process.wait().assert_exit_code(0);
            assert_eq!(read_state(orphan), None);
        }
        assert!(!user_process.has_exited());
    }
}

/// Returns a script that runs `script` while the supervisor is stopped, and so between two samples.
fn wrap_in_supervisor_stop(script: &str) -> String {
    format!(r#"kill -STOP $PPID; {script}; wait_until test -s "$pid_file"; kill -CONT $PPID"#)
}

#[test]
fn an_orphan_without_an_id_is_found_by_the_supervisors_session() {
    let script = r#"(close-descriptors env -i "$orphan" "$pid_file" &)"#;
    assert_orphan_is_controlled(&wrap_in_supervisor_stop(script));
}

#[test]
fn an_orphan_without_an_id_is_found_by_the_session_of_a_sampled_shell() {
    // Agent CLIs start each tool call in a new session.
    assert_orphan_is_controlled(
        r#"close-descriptors new-session sh -c 'wait-until-tracked $$; env -i "$orphan" "$pid_file" &'
        wait_until test -s "$pid_file"; wait-until-tracked "$(cat "$pid_file")""#,
    );
}

#[test]
fn a_sampled_process_is_found_after_it_has_discarded_its_session_and_its_id() {
    assert_orphan_is_controlled(
        r#"(sh -c 'wait-until-tracked $$; exec close-descriptors new-session env -i "$orphan" "$pid_file"' &)"#,
    );
}

#[test]
fn an_orphan_in_a_new_session_without_an_environment_is_found_by_its_marker() {
    let script = r#"(new-session env -i "$orphan" "$pid_file" &)"#;
    assert_orphan_is_controlled(&wrap_in_supervisor_stop(script));
}

#[test]
fn a_double_forked_daemon_that_overwrites_its_environment_with_a_title_is_found_by_its_marker() {
    let script = r#"perl -MPOSIX -e 'fork and exit; POSIX::setsid(); fork and exit;
        $0 = "daemon " x 9999; $SIG{TERM} = "IGNORE";
        open FILE, ">", $ARGV[0]; print FILE "$$\n"; close FILE; sleep 600' "$pid_file""#;
    assert_orphan_is_controlled(&wrap_in_supervisor_stop(script));
}

/// macOS hides the environment of `sleep`.
#[test]
#[cfg(target_os = "linux")]
fn an_orphan_in_a_new_session_without_descriptors_is_found_by_its_environment() {
    let script = r#"(close-descriptors new-session "$orphan" "$pid_file" &)"#;
    assert_orphan_is_controlled(&wrap_in_supervisor_stop(script));
}

#[test]
fn the_runner_finds_an_unsampled_orphan_of_a_killed_supervisor_by_its_marker() {
    // The attempt may be retried, which must not start another orphan.
    let (project, _process, orphan) = start_run(
        r#"test -s "$pid_file" || { echo $PPID >"$OUT/supervisor.pid"; kill -STOP $PPID
        (new-session env -i "$orphan" "$pid_file" &); }"#,
    );
    rustix::process::kill_process(project.wait_for_pid("supervisor.pid"), Signal::KILL).unwrap();
    wait_until("the orphan to exit", || read_state(orphan).is_none());
}

#[test]
fn the_open_file_limit_of_macos_is_raised() {
    let project = TestProject::new(&build_plan(1));
    project.add_tickoff_to_path().set_agent_script(r#"ulimit -Sn >"$OUT/limit"; finish_task"#);
    project.run_shell("ulimit -Sn 256; tickoff plan.md");
    assert_eq!(project.read_recording("limit"), "1024\n");
}
