//! How Claude Code is called, and what is read from it.

use crate::test_project::*;

#[test]
fn each_task_gets_a_fresh_named_session_and_the_users_options() {
    let mut project = TestProject::new(&build_plan(2));
    project
        .set_env("CLAUDECODE", "1")
        .set_env("CLAUDE_CODE_SESSION_ID", "parent")
        .set_env("CLAUDE_CODE_USE_BEDROCK", "1");
    let result = project
        .run_plan("-m big --taskprompt 'Be brief.' -- --add-dir '../a b'")
        .assert_exit_code(0);
    let [first, second] = ["A.1.args", "B.1.args"].map(|name| project.read_recording(name));
    assert_contains(&first, "--name\ntickoff A · Do A\n");
    assert!(first.ends_with("--model\nbig\n--add-dir\n../a b\n"), "{first}");
    assert_contains(&project.read_recording("A.1.instructions"), "Be brief.");

    let session = first.lines().skip_while(|word| *word != "--session-id").nth(1).unwrap();
    assert_lacks(&second, session);
    result
        .assert_output_contains(&format!("claude --resume {session}"))
        .assert_output_contains("$0.50")
        .assert_output_contains("2 in, 4 out, 6 cache write, 8 cache read");

    let env = project.read_recording("A.1.env");
    for variable in
        ["TICKOFF_TASK_TITLE=A: Do A\n", "TICKOFF_SLOT=1\n", "CLAUDE_CODE_USE_BEDROCK=1\n"]
    {
        assert_contains(&env, variable);
    }
    assert_lacks(&env, "CLAUDECODE");
    assert_lacks(&env, "parent");
}

#[test]
fn each_permission_mode_has_its_flags() {
    for (mode, flags) in [
        ("auto", "--permission-mode auto "),
        ("bypass", "--dangerously-skip-permissions "),
        ("harness", ""),
    ] {
        let result =
            TestProject::without_git(&build_plan(1)).run_plan(&format!("--dry-run -P {mode}"));
        result.assert_output_contains(&format!("--permission-prompts none {flags}--session-id"));
    }
}

#[test]
fn a_fallback_from_auto_mode_stops_the_run_at_once() {
    let mut project = TestProject::new(&build_plan(2));
    project
        .set_env("MODE", "default")
        .set_agent_script("block_forever")
        .run_plan("--order free")
        .assert_exit_code(1)
        .assert_output_contains("fell back to `default`");
    assert_eq!(project.read_agent_calls(), "A");
    project.set_agent_script("finish_task").run_plan("--once -P harness").assert_exit_code(0);
    project.run_plan("-- --permission-mode default").assert_exit_code(0);
}

#[test]
fn a_huge_plan_is_delivered_and_a_huge_failure_is_truncated() {
    let project =
        TestProject::new(&format!("{}\n{}", "Some context. ".repeat(22_000), build_plan(1)));
    project.write_script("../out/check", "test -f fixed -o ! -f A.txt && exit; yes ok | head -c 2500000; echo; echo 'FAIL: needle'; yes ok | head -c 2500000; exit 1");
    project
        .set_agent_script("[ $attempt = 2 ] && touch fixed; finish_task")
        .run_plan("--check '$OUT/check'")
        .assert_exit_code(0);
    assert_eq!(project.read_recording("A.1.instructions").matches("Some context.").count(), 22_000);
    let repair = project.read_recording("A.2.prompt");
    assert!(repair.len() < 20_000 && repair.contains("FAIL: needle"), "{repair}");
}

#[test]
fn an_oversized_line_and_invalid_json_are_only_logged() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r"head -c 20000000 /dev/zero | tr '\0' x; printf '\nnot \377 JSON\n[]\n'; finish_task",
    );
    project.run_plan("--log-dir logs").assert_exit_code(0);
    assert_eq!(project.run_shell("sed -n 2p logs/*/001.jsonl | cut -c1-3"), "xxx");
    assert_eq!(project.run_shell("grep -ac 'JSON$' logs/*/001.jsonl"), "1");
}

#[test]
fn a_denied_tool_is_reported_and_the_task_lands() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"touch a; emit_result 'OUTCOME: done' '"permission_denials":[{"tool_name":"WebFetch"}]'"#,
    );
    project
        .run_plan("--check true")
        .assert_exit_code(0)
        .assert_output_contains("warning A the agent was denied WebFetch");
}
