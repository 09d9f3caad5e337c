//! The command of the npm package under the real npx and pnpm, which stay running and forward some signals.

use rustix::process::{Signal, kill_process};

use crate::npm_wrapper::*;
use crate::pty_session::PtySession;
use crate::real_toolchains::get_toolchains_directory;
use crate::test_project::*;

/// bash replaces itself with the command, as on macOS. dash remains its parent, as on Debian.
const NPX_COMMANDS: [&str; 2] =
    ["npx --offline --script-shell=bash tickoff", "npx --offline --script-shell=dash tickoff"];

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn arguments_streams_and_exit_codes_pass_through() {
    NPX_COMMANDS.into_iter().for_each(assert_streams_and_exit_codes_pass_through);
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn killing_npx_leaves_nothing_running() {
    NPX_COMMANDS.into_iter().for_each(assert_a_kill_leaves_nothing_running);
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn ctrl_c_arrives_once() {
    NPX_COMMANDS.into_iter().for_each(assert_ctrl_c_arrives_once);
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn ctrl_z_suspends_the_agent() {
    NPX_COMMANDS.into_iter().for_each(assert_ctrl_z_suspends_the_agent);
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn an_interactive_agent_reads_the_terminal() {
    NPX_COMMANDS.into_iter().for_each(assert_an_interactive_agent_reads_the_terminal);
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn a_detached_run_outlives_npx_and_suggests_commands_that_use_it() {
    for npx in NPX_COMMANDS {
        assert_contains(&assert_a_detached_run_outlives_the_command(npx), "`npx tickoff status`");
    }
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn a_run_that_a_script_starts_with_nohup_or_in_the_background_outlives_npx() {
    for (script, signal) in [
        ("nohup tickoff plan.md >../out/log 2>&1", Signal::HUP),
        ("tickoff plan.md >../out/log 2>&1 & wait", Signal::KILL),
    ] {
        let project = create_project();
        // The agent outlasts several polls for the launcher's exit.
        project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; sleep 1; finish_task"));
        let npx = spawn_command(&project, &format!("npx --offline -c '{script}'"));
        project.wait_for_pid("A.pid");
        kill_process(npx.pid(), signal).unwrap();
        wait_until("npx to exit", || !is_alive(npx.pid()));
        project.release_agent();
        wait_until("the run to end", || project.read_recording("log").contains("Spent:"));
        assert_eq!(project.read_checkboxes(), "x", "{script}");
    }
}

#[test]
#[ignore = "needs npx; run by scripts/test"]
fn watch_suggests_commands_that_use_npx() {
    let project = create_project();
    project.set_agent_script("emit_result 'OUTCOME: blocked'").run_plan("");
    project.run_tickoff("skip A").assert_exit_code(0);
    let screen = PtySession::open(&project, &format!("{} watch", NPX_COMMANDS[0]));
    screen.wait_for_text("skipped").send_keys("r").wait_for_text("`npx tickoff continue`");
}

#[test]
#[ignore = "needs pnpm; run by scripts/test"]
fn killing_pnpm_leaves_nothing_running() {
    let pnpm = get_toolchains_directory().join("bin/pnpm");
    assert_a_kill_leaves_nothing_running(&format!(
        "env PATH=\"$PWD/../node_modules/.bin:$PATH\" '{}' exec tickoff",
        pnpm.display()
    ));
}
