//! The command of the npm package. `real_npx` runs the same scenarios through npx.

use rustix::process::{Signal, kill_process};

use crate::pty_session::PtySession;
use crate::test_project::*;

/// The wrapper's link, relative to the project.
const WRAPPER: &str = "../node_modules/.bin/tickoff";

/// Creates a project with one task, and npm's layout of both packages in its parent directory.
pub fn create_project() -> TestProject {
    let project = TestProject::new(&build_plan(1));
    project.write_file("../package.json", "{}");
    let source = env!("CARGO_MANIFEST_DIR");
    project.run_shell(&format!(
        "mkdir ../node_modules && cd ../node_modules && mkdir -p .bin tickoff/bin
        cp '{source}/packaging/npm/tickoff' tickoff/bin && ln -s ../tickoff/bin/tickoff .bin
        for package in tickoff-linux-x64 tickoff-linux-arm64 tickoff-darwin-arm64; do
            mkdir -p $package/bin && ln -s '{TICKOFF}' $package/bin/tickoff
        done"
    ));
    project
}

/// Starts `command_line` as the leader of a process group.
pub fn spawn_command(project: &TestProject, command_line: &str) -> TickoffProcess {
    let mut command = project.build_command("sh");
    command.args(["-c", &format!("exec {command_line}")]);
    TickoffProcess::new(command)
}

pub fn assert_streams_and_exit_codes_pass_through(tickoff: &str) {
    let project = create_project();
    project.write_file("../out/input", "Typed on standard input");
    project.set_agent_script("emit_result 'OUTCOME: blocked'");
    let run = |arguments: &str| spawn_command(&project, &format!("{tickoff} {arguments}")).wait();
    run("loop --dry-run '  two $words * '")
        .assert_exit_code(0)
        .assert_output_contains("two $words *");
    run("loop --dry-run --file /dev/stdin <../out/input")
        .assert_exit_code(0)
        .assert_output_contains("Typed on standard input");
    assert_contains(&run("absent.md").assert_exit_code(2).stderr, "absent.md");
    let expected = project.run_plan("").code;
    assert_eq!((run("plan.md").code, expected == Some(0)), (expected, false));
}

pub fn assert_a_kill_leaves_nothing_running(tickoff: &str) {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        let project = create_project();
        project.set_agent_script(r#"ps -o ppid= -p $PPID >"$OUT/runner.pid"; block_forever"#);
        let process = spawn_command(&project, &format!("{tickoff} plan.md"));
        let processes = ["A.pid", "runner.pid"].map(|name| project.wait_for_pid(name));
        kill_process(process.pid(), signal).unwrap();
        assert_ne!(process.wait().code, Some(0));
        wait_until("the run to end", || !processes.into_iter().any(is_alive));
    }
}

pub fn assert_ctrl_c_arrives_once(tickoff: &str) {
    let project = create_project();
    // A second signal would kill the agent during its `sleep`.
    project.set_agent_script(
        r#"trap 'sleep 1; touch "$OUT/cleaned-up"; exit' INT
        echo $$ >"$OUT/A.pid"; while :; do sleep 0.02; done"#,
    );
    let screen = PtySession::open(&project, &format!("{tickoff} plan.md"));
    project.wait_for_pid("A.pid");
    screen.send_keys("\x03").wait_for_text("exit code 130.");
    assert!(project.has_path("../out/cleaned-up") && screen.is_usable());
}

pub fn assert_ctrl_z_suspends_the_agent(tickoff: &str) {
    let project = create_project();
    project.set_agent_script(r#"echo $$ >"$OUT/A.pid"; wait_until test -f "$OUT/go"; finish_task"#);
    let screen = PtySession::open(&project, &format!("set -m; {tickoff} plan.md; read -r _; fg"));
    let agent = project.wait_for_pid("A.pid");
    screen.send_keys("\x1a");
    // A shell whose child is stopped between `vfork` and `exec` is in state `D`.
    wait_until("the agent to stop", || {
        project.run_shell(&format!("ps -o stat= -p {agent}")).starts_with(['T', 'D'])
    });
    project.release_agent();
    screen.send_keys("\n").wait_for_text("exit code 0.");
    assert_eq!(project.read_checkboxes(), "x");
}

pub fn assert_an_interactive_agent_reads_the_terminal(tickoff: &str) {
    let project = create_project();
    project.set_agent_script(
        "echo Which one?; read -r answer; echo $answer >answer; end_turn 'OUTCOME: done'; block_forever",
    );
    let screen = PtySession::open(&project, &format!("{tickoff} plan.md -i"));
    screen.wait_for_text("Which one?").send_keys("blue\n").wait_for_text("exit code 0.");
    assert_eq!(project.read_file("answer"), "blue\n");
}

/// Returns the message that the command has printed.
pub fn assert_a_detached_run_outlives_the_command(tickoff: &str) -> String {
    let project = create_project();
    // The agent outlasts several polls for the launcher's exit.
    project.set_agent_script(r#"wait_until test -f "$OUT/go"; sleep 1; finish_task"#);
    let output = spawn_command(&project, &format!("{tickoff} plan.md --detach")).wait();
    project.release_agent();
    project.wait_for_checkboxes("the tick", |checkboxes| checkboxes == "x");
    wait_until("the run to end", || {
        project.run_tickoff("stop").stdout.contains("No run is active")
    });
    output.assert_exit_code(0).stdout
}

#[test]
fn arguments_streams_and_exit_codes_pass_through() {
    assert_streams_and_exit_codes_pass_through(WRAPPER);
}

#[test]
fn killing_the_wrapper_leaves_nothing_running() {
    assert_a_kill_leaves_nothing_running(WRAPPER);
}

#[test]
fn ctrl_c_arrives_once() {
    assert_ctrl_c_arrives_once(WRAPPER);
}

#[test]
fn ctrl_z_suspends_the_agent() {
    assert_ctrl_z_suspends_the_agent(WRAPPER);
}

#[test]
fn an_interactive_agent_reads_the_terminal() {
    assert_an_interactive_agent_reads_the_terminal(WRAPPER);
}

#[test]
fn a_detached_run_outlives_the_wrapper() {
    assert_contains(&assert_a_detached_run_outlives_the_command(WRAPPER), "`tickoff status`");
}

#[test]
fn a_missing_platform_package_is_reported() {
    let project = create_project();
    project.run_shell("rm -r ../node_modules/tickoff-*");
    let output = spawn_command(&project, WRAPPER).wait().assert_exit_code(2);
    assert_contains(&output.stderr, "without --omit=optional");
}
