//! Signals and kills: nothing is left running, and nothing is lost.

use rustix::process::Signal;

use crate::test_project::*;

const AGENT_WITH_CHILD: &str =
    r#"touch half-$id; sleep 600 & echo $! >"$OUT/$id.child"; block_forever"#;

#[test]
fn a_signal_ends_the_agents_and_keeps_their_work() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let project = TestProject::new(&build_plan(4));
        let process =
            project.set_agent_script(AGENT_WITH_CHILD).spawn_tickoff("plan.md -j 3 --order free");
        let agents = ["A.pid", "B.pid", "C.pid", "A.child", "B.child", "C.child"]
            .map(|name| project.wait_for_pid(name));
        process
            .send_signal(signal)
            .wait()
            .assert_exit_code(code)
            .assert_output_contains("refs/tickoff/");
        assert!(!agents.into_iter().any(is_alive));
        project
            .set_agent_script("[ $id = D -o -f half-$id ] && finish_task")
            .run_plan("")
            .assert_exit_code(0);
    }
}

#[test]
fn after_a_kill_the_old_agent_exits_before_a_new_one_continues_its_work() {
    for mode in ["", "--in-place"] {
        let project = TestProject::new(&build_plan(1));
        let process = project
            .set_agent_script("touch half; trap '' TERM; block_forever")
            .spawn_tickoff(&format!("plan.md {mode}"));
        project.wait_for_pid("A.pid");
        process.send_signal(Signal::KILL).wait();
        project
            .set_agent_script(r#"! kill -0 "$(cat "$OUT/A.pid")" && test -f half && finish_task"#)
            .run_plan(mode)
            .assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A A");
        assert_contains(&project.read_recording("A.1.prompt"), "An earlier session's work");
    }
}

#[test]
fn finished_work_lands_without_an_agent_after_a_kill_in_the_check() {
    for mode in ["", "--in-place"] {
        let project = TestProject::new(&build_plan(1));
        let process = project.spawn_tickoff(&format!(
            r#"plan.md {mode} --no-base-check --check 'echo $$ >"$OUT/check.pid"; exec sleep 600'"#
        ));
        project.wait_for_pid("check.pid");
        process.send_signal(Signal::KILL).wait();
        project
            .run_plan(&format!(r#"{mode} --check '! kill -0 "$(cat "$OUT/check.pid")"'"#))
            .assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A");
    }
}

#[test]
fn in_place_the_tick_of_a_killed_agent_must_still_pass_the_check() {
    let project = TestProject::without_git(&build_plan(1));
    let process = project
        .set_agent_script("echo '- [x] A: Do A' >plan.md; block_forever")
        .spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    process.send_signal(Signal::KILL).wait();
    project.run_plan("--check false --repairs 0").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn processes_that_an_agent_a_setup_or_a_check_leaves_end_with_it_and_no_others_do() {
    let project = TestProject::new(&build_plan(1));
    let mut sleeper = project.build_command("sleep");
    sleeper.arg("600");
    let mut user_process = TickoffProcess::new(sleeper);
    project.write_script(
        "../out/orphan",
        r#"have-exited "$OUT"/*.orphan && start-daemon "$OUT/$1.orphan""#,
    );
    project
        .set_agent_script(r#""$OUT/orphan" agent && finish_task"#)
        .run_plan("--setup '$OUT/orphan setup' --no-base-check --check '$OUT/orphan check'")
        .assert_exit_code(0);
    assert!(!is_alive(project.wait_for_pid("check.orphan")) && !user_process.has_exited());
}

#[test]
fn an_agent_that_ignores_signals_is_killed_and_a_second_signal_does_not_wait_for_it() {
    for twice in [false, true] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(
            r#"trap 'echo $$ >"$OUT/heard"; sleep 3; touch "$OUT/late"' INT
            echo $$ >"$OUT/A.pid"; while :; do sleep 0.02; done"#,
        );
        let mut process = project.spawn_tickoff("plan.md");
        project.wait_for_pid("A.pid");
        process = process.send_signal(Signal::INT);
        let agent = project.wait_for_pid("heard");
        if twice {
            process = process.send_signal(Signal::INT);
        }
        process.wait().assert_exit_code(130);
        assert_eq!((is_alive(agent), project.has_path("../out/late")), (false, !twice));
    }
}

#[test]
fn a_closed_terminal_ends_the_run() {
    let project = TestProject::new(&build_plan(1));
    let (terminal, mut child) =
        project.set_agent_script(AGENT_WITH_CHILD).spawn_tickoff_in_pty("plan.md");
    let processes = ["A.pid", "A.child"].map(|name| project.wait_for_pid(name));
    drop(terminal);
    assert_eq!(child.wait().unwrap().code(), Some(129));
    assert!(!processes.into_iter().any(is_alive));
    assert_eq!(project.read_saved_file("half-A"), "");
}

#[test]
fn nohup_keeps_the_run_alive() {
    let project = TestProject::new(&build_plan(1));
    let mut command = project
        .set_agent_script(r#"wait_until test -f "$OUT/go"; finish_task"#)
        .build_command("nohup");
    command.args([TICKOFF, "plan.md"]);
    let process = TickoffProcess::new(command);
    process.wait_for_output("session A");
    let process = process.send_signal(Signal::HUP);
    project.write_file("../out/go", "");
    process.wait().assert_exit_code(0);
}

#[test]
fn a_truncated_journal_is_tolerated() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("touch half; emit_result 'OUTCOME: blocked: later'")
        .run_plan("")
        .assert_exit_code(1);
    project.run_shell(
        r#"for journal in .git/tickoff/runs/*/journal.jsonl; do printf '{"form' >"$journal"; done"#,
    );
    project.set_agent_script("test -f half && finish_task").run_plan("").assert_exit_code(0);
}

#[test]
fn a_second_signal_ends_a_hook_that_blocks_the_merge() {
    let project = TestProject::new(&build_plan(2));
    let process = project
        .write_script(".git/hooks/post-merge", r#"echo $$ >"$OUT/hook.pid"; exec sleep 600"#)
        .spawn_tickoff("plan.md");
    let hook = project.wait_for_pid("hook.pid");
    process
        .send_signal(Signal::INT)
        .send_signal(Signal::TERM)
        .wait()
        .assert_output_contains("landed A");
    assert_eq!((project.read_checkboxes(), is_alive(hook)), ("x_".into(), false));
}
