//! `tickoff loop`, `--detach`, `status` and `stop`.

use crate::test_project::*;

/// Returns a script that changes a file in each iteration, and declares completion from `n` on.
fn build_script_done_at(n: u8) -> String {
    format!("touch $id; [ $id -ge {n} ] && emit_result 'ALL DONE' || emit_result 'One more.'")
}

fn read_prompt(project: &TestProject, attempt: &str) -> String {
    let sent = project.read_recording(&format!("{attempt}.prompt"));
    let sent: serde_json::Value = serde_json::from_str(sent.lines().next().unwrap()).unwrap();
    sent["message"]["content"].as_str().unwrap().into()
}

#[test]
fn the_prompt_file_is_read_for_each_iteration_and_passed_unchanged() {
    let project = TestProject::new("");
    project.write_file("P.md", "\u{feff}-x $(a) @b {{A}} {{C}}\r\n");
    project.set_agent_script(&format!("echo second >P.md; {}", build_script_done_at(2)));
    let result = project
        .run_tickoff("loop --file P.md --var 'A={{B}}=' --var B=no")
        .assert_exit_code(0)
        .assert_output_contains("no --var defines {{C}}");
    result
        .assert_output_contains("Complete after 2 rounds")
        .assert_output_contains("$0.50")
        .assert_output_contains("said 1 One more.");
    assert_eq!(read_prompt(&project, "1.1"), "-x $(a) @b {{B}}= {{C}}\r\n");
    assert_eq!(read_prompt(&project, "2.1"), "second\n");
    assert_lacks(&project.read_recording("2.1.args"), "--append-system-prompt");
    assert_lacks(&project.read_recording("2.1.args"), "--resume");
    assert_eq!(
        (project.read_commit_subjects(), project.has_path(".git/tickoff")),
        ("Start".into(), false)
    );
}

#[test]
fn only_the_agents_own_declaration_completes_the_loop() {
    let project = TestProject::without_git("");
    project.set_agent_script(
        r#"touch $id
        echo '{"type":"user","message":{"content":[{"type":"tool_result","content":"ALL DONE"}]}}'
        echo '{"type":"assistant","parent_tool_use_id":"1","message":{"content":[{"type":"text","text":"ALL DONE"}]}}'
        echo 'ALL DONE' >&2; emit_result 'I cannot say ALL DONE yet.'"#,
    );
    let result =
        project.run_tickoff("loop 'ALL DONE' --iteration-string 'ALL DONE'").assert_exit_code(1);
    result
        .assert_output_contains("Not complete after 20 rounds")
        .assert_output_contains("raise --max-iterations");
}

#[test]
fn a_loop_that_changes_nothing_stops() {
    let project = TestProject::new("");
    project.commit_file(".gitignore", "tracker\nbuild/\n");
    project.set_agent_script(
        "mkdir -p build; touch build/$id
        case $id in 2) touch tracker ;; 5) git commit -q --allow-empty -m Empty ;; esac; emit_result Hm.",
    );
    project
        .run_tickoff("loop Go --max-iterations 0 --log-dir logs")
        .assert_exit_code(1)
        .assert_output_contains("3 rounds in a row changed no file");
    assert_eq!(project.read_agent_calls(), "1 2 3 4 5 6 7 8");
    project
        .set_agent_script("emit_result Hm.")
        .run_tickoff("loop Go -n 5 --max-idle 0")
        .assert_exit_code(1)
        .assert_output_contains("after 5 rounds");
}

#[test]
fn completion_counts_only_with_the_check() {
    let project = TestProject::without_git("");
    project
        .set_agent_script("[ $id$attempt = 22 ] && touch fixed; touch $id; emit_result 'ALL DONE'");
    let result = project
        .run_tickoff("loop Go --repairs 1 --check 'test -f fixed || { echo Missing; false; }'");
    result
        .assert_exit_code(0)
        .assert_output_contains("the loop is not complete")
        .assert_output_contains("Complete after 2 rounds");
    assert_eq!(project.read_agent_calls(), "1 1 2 2");
    assert_contains(&read_prompt(&project, "1.2"), "Missing");
    assert_contains(&project.read_recording("1.2.args"), "--resume");
    assert_eq!(read_prompt(&project, "2.1"), "Go");
}

#[test]
fn failures_limits_and_caps_follow_the_same_policy_as_tasks() {
    let project = TestProject::without_git("");
    project.set_agent_script(
        "case $attempt in 1) exit 1 ;; 2) emit_error 'usage limit' ;; *) emit_result 'ALL DONE' ;; esac",
    );
    project
        .run_tickoff("loop Go --retry-delay 0.5")
        .assert_exit_code(0)
        .assert_output_contains("retry 1")
        .assert_output_contains("paused")
        .assert_output_contains("after 1 round in");
    project
        .set_agent_script("emit_error 'Invalid API key'")
        .run_tickoff("loop Go")
        .assert_exit_code(1)
        .assert_output_contains("cannot log in");
    project
        .set_agent_script("block_forever")
        .run_tickoff("loop Go -t 0.2")
        .assert_exit_code(1)
        .assert_output_contains("timeout");
    let result = project
        .set_agent_script(&build_script_done_at(9))
        .run_tickoff("loop Go --max-cost 0.5")
        .assert_exit_code(1);
    result
        .assert_output_contains("--max-cost $0.50 is reached")
        .assert_output_contains("after 2 rounds");
}

#[test]
fn bad_input_is_rejected_before_any_agent() {
    let project = TestProject::without_git("");
    project.write_file("empty.md", " \n");
    for (arguments, expected_error) in [
        ("", "the loop has no prompt"),
        ("a --file b", "several prompts"),
        ("--file none.md", "cannot read the prompt none.md"),
        ("--file .", "not a regular file"),
        ("--file empty.md", "is empty"),
        ("a --subprompt --prompt b", "precedes the first --subprompt"),
        ("--subprompt --prompt a --subprompt", "--subprompt 2 has no prompt"),
        ("empty.md", "put --file before it"),
        ("a --triplecheck 3 -n 2", "raise --max-iterations"),
        ("a --fallback codx", "did you mean `codex`"),
        ("a --var b", "KEY=VALUE"),
        ("a --name ../b", "letters, digits"),
        ("a --triplecheck 0", "--triplecheck"),
        ("a --claude-flags '\"'", "contains an unclosed quote"),
        ("--file none.md --detach", "cannot read the prompt"),
    ] {
        project
            .run_tickoff(&format!("loop {arguments}"))
            .assert_exit_code(2)
            .assert_output_contains(expected_error);
    }
    project
        .run_tickoff("loop 'a {{B}}' --var B=c --dry-run")
        .assert_exit_code(0)
        .assert_output_contains("Prompt 1:\na c\n");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn a_detached_run_is_seen_and_stopped_by_its_name() {
    let project = TestProject::new(&build_plan(1));
    project.run_tickoff("status").assert_exit_code(0).assert_output_contains("Nothing has run");
    project
        .set_agent_script("echo half >$id.txt; emit_tool_call Secret; block_forever")
        .add_tickoff_to_path();
    // The end of the pipe's output shows that no process keeps it open.
    let output = project.run_shell(
        "tickoff plan.md --detach --name one | cat; tickoff loop Go --detach --name two | cat",
    );
    assert_contains(&output, "`tickoff stop one`");
    let [task, iteration] = ["A.pid", "1.pid"].map(|name| project.wait_for_pid(name));
    wait_until("the tool", || project.run_tickoff("status one").stdout.contains("Secret"));
    let brief =
        project.run_tickoff("status --brief").assert_exit_code(0).assert_output_lacks("Secret");
    brief
        .assert_output_contains("running: plan.md, 0/1 done")
        .assert_output_contains("running: loop, round 1 of 20");
    project
        .run_tickoff("loop Go --name two")
        .assert_exit_code(2)
        .assert_output_contains("a run named two is already running");
    project.run_tickoff("stop three").assert_exit_code(2).assert_output_contains("specify one of");

    project.run_tickoff("stop one").assert_exit_code(0).assert_output_contains("Stopped one");
    assert_eq!(
        (is_alive(task), is_alive(iteration), project.read_saved_file("A.txt")),
        (false, true, "half".into())
    );
    project
        .run_tickoff("status one")
        .assert_output_contains("stopped: plan.md")
        .assert_output_contains("Reopen: claude --resume");
    project.run_tickoff("stop").assert_exit_code(0).assert_output_contains("Stopped two");
    assert!(!is_alive(iteration));
    project.run_tickoff("stop").assert_exit_code(0).assert_output_contains("No run is active");
}

#[test]
fn a_killed_run_is_shown_as_killed() {
    let project = TestProject::new(&build_plan(1));
    let process = project.set_agent_script("block_forever").spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    process.send_signal(rustix::process::Signal::KILL).wait();
    project.run_shell(r#"printf '{"torn' >>"$(echo .git/tickoff/runs/*)/journal.jsonl""#);
    project
        .run_tickoff("status")
        .assert_exit_code(0)
        .assert_output_contains("killed: plan.md")
        .assert_output_contains("continue with `tickoff plan.md`");
}

#[test]
fn neither_a_log_nor_the_checks_own_files_are_a_change() {
    let project = TestProject::without_git("");
    project.set_agent_script("emit_result 'ALL DONE'").add_tickoff_to_path();
    project
        .run_shell("tickoff loop Go --repairs 0 --check 'echo $$ >.coverage; false' | tee run.log");
    assert_contains(&project.read_file("run.log"), "but the check fails");
    assert_eq!(project.read_agent_calls(), "1 2 3");
}

#[test]
fn a_cap_in_tokens_stops_a_loop_whose_agent_reports_none() {
    let project = TestProject::without_git("");
    let result = project
        .set_agent_script("touch $id; emit_text NEXT; block_forever")
        .run_tickoff("loop Go --iteration-string NEXT --max-tokens 1M");
    result
        .assert_exit_code(1)
        .assert_output_contains("--max-tokens cannot be enforced")
        .assert_output_contains("after 1 round in");
    project.run_tickoff("status --brief").assert_output_contains("--max-tokens cannot be enforced");
}

#[test]
fn the_plugins_arguments_are_split_without_shell_expansion() {
    let project = TestProject::without_git("");
    let output = project
        .add_tickoff_to_path()
        .run_shell("echo 'Fix issue #12 in $HOME --dry-run' | tickoff __plugin loop");
    assert_contains(&output, "Fix issue #12 in $HOME\n");
}

#[test]
fn the_projects_permissions_apply_to_a_loop() {
    let project = TestProject::without_git("");
    project.write_file("tickoff.toml", "permissions = 'harness'");
    project
        .run_tickoff("loop Work --dry-run")
        .assert_exit_code(0)
        .assert_output_lacks("--permission-mode");
}
