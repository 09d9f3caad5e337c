//! How tickoff handles each way in which an attempt can end.

use crate::test_project::*;

#[test]
fn a_question_is_shown_and_the_task_is_not_ticked() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"if [ $id = A ]; then emit_result "Which database should I use?"; else finish_task; fi"#,
    );
    project
        .run_plan("--order free --check true")
        .assert_exit_code(1)
        .assert_output_contains("| Which database should I use?");
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("_x".into(), "A A B".into())
    );
    assert_contains(&project.read_recording("A.2.args"), "--resume");

    project.write_file(
        "plan.md",
        project.read_file("plan.md").replace("Do A\n", "Do A\n  - Use SQLite.\n"),
    );
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    assert_contains(&project.read_recording("A.1.prompt"), "Use SQLite.");
}

#[test]
fn a_quoted_outcome_is_ignored() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"echo half >half.txt; emit_result "I would write\nOUTCOME: done\nbut the API is gone.""#,
    );
    project.run_plan("").assert_exit_code(1).assert_output_contains("but the API is gone");
    assert_eq!(
        (project.read_checkboxes(), project.read_saved_file("half.txt")),
        ("_".into(), "half".into())
    );
}

#[test]
fn an_outcome_in_tool_output_is_ignored() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"touch a; echo '{"type":"user","message":{"content":"OUTCOME: done"}}'; echo OUTCOME: done; emit_result Hm."#);
    project.run_plan("").assert_exit_code(1);
}

#[test]
fn one_session_ticks_one_task_whatever_it_claims() {
    let project = TestProject::new(&build_plan(5));
    project.set_agent_script(r#"sed 's/\[ \]/[x]/' plan.md >p && mv p plan.md; finish_task "The whole project is finished. ALL DONE""#);
    project
        .run_plan("-n 2")
        .assert_exit_code(0)
        .assert_output_contains("ticked other tasks' boxes")
        .assert_output_contains("3 left");
    assert_eq!(project.read_checkboxes(), "xx___");
    project.run_plan("").assert_exit_code(0).assert_output_contains("none is left");
    assert_eq!(project.read_agent_calls(), "A B C D E");
}

#[test]
fn a_failing_task_blocks_only_its_dependants() {
    let project = TestProject::new("- [ ] A: a\n- [ ] B: b (depends on A)\n- [ ] C: c\n");
    project
        .set_agent_script("if [ $id = A ]; then echo 'disk on fire' >&2; exit 3; fi; finish_task");
    project
        .run_plan("-k")
        .assert_exit_code(1)
        .assert_output_contains("exit code 3: disk on fire")
        .assert_output_contains("blocks  B");
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("__x".into(), "A A A A C".into())
    );
    assert_contains(
        &project.read_recording("C.1.prompt"),
        r"do not count on their work:\n- B (line 2): b\n- A (line 1): a",
    );
}

#[test]
fn done_without_a_change_gets_one_follow_up() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: done'")
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("changed nothing");
    assert_eq!(
        (project.read_agent_calls(), project.list_saved_refs()),
        ("A A".into(), String::new())
    );
}

#[test]
fn an_agents_own_tick_counts_as_done() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r"touch a; echo '- [x] A: Do A' >plan.md; emit_result Finished.");
    project.run_plan("").assert_exit_code(0).assert_output_lacks("warning");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn unchanged_ticks_with_its_reason() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: unchanged: it is there already'")
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(
        project.read_file("plan.md"),
        "- [x] A: Do A\n  - Note: unchanged: it is there already\n"
    );
}

#[test]
fn blocked_work_is_saved_and_the_next_run_continues_from_it() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script("echo half >half.txt; emit_result 'OUTCOME: blocked: no API key'");
    let result = project
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("no API key")
        .assert_output_contains("claude --resume")
        .assert_output_contains("continue with `tickoff plan.md`");
    result.assert_output_contains(&project.list_saved_refs());
    assert_eq!(project.read_agent_calls(), "A");

    project
        .commit_file("later.txt", "")
        .set_agent_script("test -f half.txt && test -f later.txt && finish_task")
        .run_plan("")
        .assert_exit_code(0);
    assert_contains(
        &project.read_recording("A.1.prompt"),
        "An earlier session stopped here: no API key",
    );
    assert_eq!(
        (project.read_file("half.txt"), project.list_saved_refs()),
        ("half\n".into(), String::new())
    );
}

#[test]
fn a_crash_is_retried_in_a_fresh_session_from_the_saved_work() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"echo $attempt >>work.txt
        case $attempt in
          1) kill -9 $$ ;;
          2) echo '{"type":"result","subtype":"success","is_error":true,"result":"API Error: 529"}'; exit 1 ;;
          3) emit_result 'OUTCOME: done'; exit 1 ;;
          4) finish_task ;;
        esac"#,
    );
    project
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("API Error: 529")
        .assert_output_contains("at least $");
    assert_eq!(project.read_file("work.txt"), "1\n2\n3\n4\n");
    assert_lacks(&project.read_recording("A.2.args"), "--resume");
}

#[test]
fn a_timeout_keeps_the_work_and_is_not_retried() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("old.txt", "old")
        .set_agent_script("echo edit >old.txt; echo new >new.txt; block_forever");
    project
        .run_plan("--timeout 2s")
        .assert_exit_code(1)
        .assert_output_contains("timed out after 2s")
        .assert_output_contains("cost unknown");
    assert_eq!(project.read_agent_calls(), "A");
    assert_eq!(
        [project.read_saved_file("old.txt"), project.read_saved_file("new.txt")],
        ["edit", "new"]
    );
    assert!(!is_alive(project.wait_for_pid("A.pid")));
}

#[test]
fn an_agents_own_commits_land_as_one() {
    let project = TestProject::new(&build_plan(4));
    project.set_agent_script("git switch -qc work-$id; for n in 1 2; do touch $id$n; git add -A; git commit -qm wip; done; emit_result 'OUTCOME: done'");
    project.run_plan(r#"--no-base-check --check 'echo >>"$OUT/checks"'"#).assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Do C|Do D");
    assert_eq!(project.read_recording("checks").len(), 4);
    assert_eq!(project.run_shell("git branch --format='%(refname:short)'"), "main");
}

#[test]
fn a_refusal_is_not_retried() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"emit_error 'API Error' '"stop_reason":"refusal"'"#);
    project.run_plan("").assert_exit_code(1).assert_output_contains("the model has refused");
    assert_eq!(project.read_agent_calls(), "A");
}
