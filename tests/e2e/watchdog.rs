//! The watchdog, the context limit, and agents that do not exit.

use crate::test_project::*;

#[test]
fn an_agent_that_does_not_exit_after_its_result_is_terminated_and_its_work_lands() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"finish_task; if [ $id = A ]; then block_forever; else sleep 600 & echo $! >"$OUT/B.pid"; fi"#,
    );
    project.run_plan("-j 2 --order free --check true").assert_exit_code(0);
    assert_eq!(project.read_agent_calls().len(), 3);
    assert!(!["A.pid", "B.pid"].into_iter().any(|name| is_alive(project.wait_for_pid(name))));
}

#[test]
fn neither_agent_nor_check_can_read_the_terminal() {
    let project = TestProject::new(&build_plan(1));
    let reads = "cat >/dev/null && ! sh -c 'cat </dev/tty' 2>/dev/null";
    let (mut terminal, mut child) = project
        .set_agent_script(&format!("{reads} && finish_task"))
        .spawn_tickoff_in_pty(&format!("plan.md --check \"{reads}\""));
    _ = std::io::copy(&mut terminal, &mut std::io::sink());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_silent_agent_is_retried_from_its_work_even_if_it_uses_cpu() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("if [ $attempt = 1 ]; then emit_tool_call Write; touch half; emit_tool_result; while :; do :; done; fi; test -f half && finish_task");
    project
        .run_plan("--watchdog 2s")
        .assert_exit_code(0)
        .assert_output_contains("produced no output for 2s");
}

#[test]
fn a_silent_tool_call_is_allowed_to_finish() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("emit_tool_call Bash; (while :; do :; done) & sleep 4; kill $!; emit_tool_result; finish_task")
        .run_plan("--watchdog 2s")
        .assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn a_fresh_session_continues_after_a_full_context() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("if [ $attempt = 1 ]; then touch half; emit_tool_call Migrate 60000; emit_tool_result; block_forever; fi; test -f half && finish_task");
    project
        .run_plan("--max-context 50k --retries 0")
        .assert_exit_code(0)
        .assert_output_contains("context is full");
    assert_contains(&project.read_recording("A.2.prompt"), r"last steps, oldest first:\n- Migrate");
    assert_lacks(&project.read_recording("A.2.args"), "--resume");
}

#[test]
fn a_repair_does_not_resume_a_full_session() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script(
            "emit_tool_call Write 170000; [ $attempt = 2 ] && touch fixed; finish_task",
        )
        .run_plan("--no-base-check --check 'ls fixed'")
        .assert_exit_code(0);
    assert_lacks(&project.read_recording("A.2.args"), "--resume");
    assert_contains(&project.read_recording("A.2.prompt"), "The check `ls fixed` failed");
}

#[test]
fn a_huge_tool_result_does_not_disable_the_watchdog() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"emit_tool_call Read; printf '{"type":"user","message":{"content":[{"type":"tool_result","content":"%05000000d"}]}}\n' 0; block_forever"#);
    project
        .run_plan("--watchdog 2s --retries 0")
        .assert_exit_code(1)
        .assert_output_contains("produced no output");
}
