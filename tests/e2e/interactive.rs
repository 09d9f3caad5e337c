//! `-i`, with a stub that calls the hooks as Claude Code does.

use rustix::process::{Signal, kill_process};

use crate::pty_session::PtySession;
use crate::test_project::*;

const FINISH: &str = "echo $id >$id.txt; end_turn 'OUTCOME: done'; block_forever";
const ENTER_RAW_MODE: &str = r"stty raw -echo; printf '\033[?1049h\033[?25l\033[?2004hMine'";

#[test]
fn each_agent_writes_to_the_terminal_and_a_pipe_gets_only_tickoffs_output() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("echo Screen of $id; {FINISH}"));
    let screen = PtySession::open(&project, "tickoff plan.md -i -j 2 --name moss >../out/piped");
    screen.wait_for_text("exit code 0.").wait_for_text("Screen of A\nScreen of B");
    let piped = project.read_recording("piped");
    assert_lacks(&piped, "Screen of");
    assert_contains(&piped, "Tokens: n/a");
    assert_contains(&piped, "more terminals");
    let id = &piped.split(['(', ')']).nth(1).unwrap();
    assert_contains(
        &project.read_recording("A.1.args"),
        &format!("--name\n({id}) moss · A · Do A\n"),
    );
    assert_contains(&project.read_recording("B.1.prompt"), "Do B");
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status()),
        ("xx".into(), String::new())
    );
}

#[test]
fn a_turn_without_an_outcome_waits_for_the_user_regardless_of_timeouts() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!(
        "end_turn 'Which one?'; sleep 2.5; echo Which one?; read -r answer; echo $answer >answer
        call_hook UserPromptSubmit; {FINISH}"
    ));
    let screen = PtySession::open(&project, "tickoff plan.md -i --watchdog 1s --timeout 2s");
    screen.wait_for_text("Which one?").send_keys("the blue\n").wait_for_text("exit code 0.");
    assert_eq!(
        (project.read_file("answer"), project.read_agent_calls()),
        ("the blue\n".into(), "A".into())
    );
}

#[test]
fn a_turn_that_stalls_is_terminated() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!("[ $attempt = 1 ] && block_forever; {FINISH}"));
    PtySession::open(&project, "tickoff plan.md -i --watchdog 1s")
        .wait_for_text("produced no output")
        .wait_for_text("exit code 0.");
}

#[test]
fn closing_the_session_leaves_time_for_ctrl_c() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("echo half >A.txt");
    let screen = PtySession::open(&project, "tickoff plan.md -i");
    screen.wait_for_text("Ctrl-C stops the run").send_keys("\x03").wait_for_text("exit code 130.");
    assert_eq!(
        (project.read_agent_calls(), project.read_saved_file("A.txt")),
        ("A".into(), "half".into())
    );
}

#[test]
fn the_terminal_is_restored_whichever_process_is_killed() {
    for target in ["A.pid", "tickoff.pid"] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!("{ENTER_RAW_MODE}; block_forever"));
        let script = "sh -c 'echo $$ >$OUT/tickoff.pid; exec tickoff plan.md -i --retries 0'";
        let screen = PtySession::open(&project, script);
        assert!(!screen.wait_for_text("Mine").is_usable());
        kill_process(project.wait_for_pid(target), Signal::KILL).unwrap();
        wait_until("a usable terminal", || screen.is_usable());
    }
}

#[test]
fn a_resize_reaches_the_agent_and_ctrl_z_does_not_leave_it_stopped() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!(
        "kill -TSTP $$; trap 'stty size >size' WINCH; echo Ready; wait_until test -s size; {FINISH}"
    ));
    let screen = PtySession::open(&project, "tickoff plan.md -i");
    screen.wait_for_text("Ready").terminal.resize(pty_process::Size::new(24, 70)).unwrap();
    screen.wait_for_text("exit code 0.");
    assert_eq!(project.read_file("size"), "24 70\n");
}

#[test]
fn terminals_share_a_plan() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!(r#"wait_until test -f "$OUT/B.1.env"; {FINISH}"#));
    for screen in [(); 2].map(|()| PtySession::open(&project, "tickoff plan.md -i --order free")) {
        screen.wait_for_text("Total of 2 runners: 2 tasks").wait_for_text("exit code 0.");
    }
}

#[test]
fn a_loop_continues_after_each_turn() {
    let project = TestProject::without_git("");
    project.set_agent_script(
        "touch $id; [ $id = 2 ] && end_turn 'ALL DONE' || end_turn 'One more.'; block_forever",
    );
    PtySession::open(&project, "tickoff loop -i 'Do one'").wait_for_text("Complete after 2 rounds");
    assert_eq!(project.read_recording("2.1.prompt"), "Do one");
}

#[test]
fn incompatible_options_are_rejected_before_any_agent_starts() {
    let project = TestProject::new(&build_plan(1));
    project.install_stub("codex", "true");
    project.run_plan("-i").assert_exit_code(2).assert_output_contains("-i needs a terminal");
    project
        .run_plan("-i --detach")
        .assert_exit_code(2)
        .assert_output_contains("--interactive cannot be used with --detach");
    project
        .run_plan("-i -H codex")
        .assert_exit_code(2)
        .assert_output_contains("does not work with Codex");
    project
        .run_plan("-i -- --settings x.json")
        .assert_exit_code(2)
        .assert_output_contains("through hooks");
    assert_eq!(project.read_agent_calls(), "");
}
