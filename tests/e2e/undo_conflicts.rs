//! `tickoff undo` when later work has changed the same lines.

use rustix::process::Signal;

use crate::test_project::*;

/// A and C append to `shared`, and B changes an unrelated line of it. The check fails while
/// `broken` exists, and waits while `$OUT/hold` does.
fn create_conflict(arguments: &str) -> TestProject {
    let project = TestProject::new(&build_plan(3));
    project
        .commit_file("shared", "first\n1\n2\n3\n4\n")
        .commit_file("tests/test_old.py", "def test_old():\n    assert 1 == 1\n")
        .set_agent_script(
            r#"if [ $id = B ]; then printf 'B\n1\n2\n3\n4\nA\n' >shared; else echo $id >>shared; fi
            finish_task"#,
        );
    let check = r#"while [ -f "$OUT/hold" ]; do echo $$ >"$OUT/check.pid"; sleep 0.05; done; test ! -f broken"#;
    project.run_plan(&format!("--check '{check}' {arguments}")).assert_exit_code(0);
    project.run_shell(r#"rm "$OUT/calls""#);
    project
}

const RESOLVE: &str = r"printf 'B\n1\n2\n3\n4\nC\n' >shared";
const REPORT_DONE: &str = "emit_result 'OUTCOME: done'";

#[test]
fn a_conflict_names_only_the_tasks_in_the_way_and_starts_no_agent() {
    let project = create_conflict("");
    project
        .run_tickoff("undo A")
        .assert_exit_code(1)
        .assert_output_contains("C Do C (commit ")
        .assert_output_contains("tickoff undo A --resolve")
        .assert_output_lacks("Do B");
    let task = &project.read_json_report()["tasks"][0];
    assert_eq!(task["state"], "landed");
    assert_eq!(task["undo_attempt"]["has_conflict"], true);
    project.run_tickoff("status").assert_output_contains("The undo of A failed");

    project.run_tickoff("undo C").assert_exit_code(0);
    project.run_tickoff("undo A").assert_exit_code(0);
    assert_eq!(project.read_file("shared"), "B\n1\n2\n3\n4\n");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn adjacent_changelog_entries_and_imports_need_no_agent() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file("CHANGELOG.md", "# Changes\n")
        .commit_file("app.py", "import abc\n")
        .set_agent_script(
            r#"[ $id = A ] && printf '\n## Unreleased\n\n' >>CHANGELOG.md
            echo "- Add $id" >>CHANGELOG.md; echo "import mod$id" >>app.py; finish_task"#,
        )
        .run_plan("")
        .assert_exit_code(0);
    project.run_tickoff("undo A --resolve").assert_exit_code(0);
    assert_eq!(project.read_file("CHANGELOG.md"), "# Changes\n\n## Unreleased\n\n- Add B\n");
    assert_eq!(project.read_file("app.py"), "import abc\nimport modB\n");
    assert_eq!(project.read_agent_calls(), "A B");
}

#[test]
fn an_agents_resolution_lands_only_after_the_guard_and_the_check_accept_it() {
    let project = create_conflict("-m recorded --repairs 3");
    project.set_agent_script(&format!(
        r"case $attempt in
            1) ;;
            2) {RESOLVE}; printf 'def test_old():\n    pass\n' >tests/test_old.py;;
            3) git checkout HEAD tests; touch broken;;
            4) rm broken;;
        esac; {REPORT_DONE}"
    ));
    project.run_tickoff("undo A --resolve").assert_exit_code(0).assert_output_contains("$");
    for (attempt, expected) in [
        (1, "C Do C (commit "),
        (2, "markers remain"),
        (3, "test_old.py has no conflict"),
        (4, "The check"),
    ] {
        assert_contains(&project.read_recording(&format!("undo-A.{attempt}.prompt")), expected);
    }
    assert_contains(&project.read_recording("undo-A.1.args"), "recorded");
    assert_eq!(project.read_file("shared"), "B\n1\n2\n3\n4\nC\n");
    assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_xx".into(), false));
    assert_eq!((project.read_git_status(), project.list_saved_refs()), Default::default());
    assert_eq!(project.read_json_report()["attempts"], 7);
}

#[test]
fn a_blocked_agent_changes_nothing_and_the_next_one_continues_its_work() {
    let project = create_conflict("");
    project.set_agent_script(&format!("{RESOLVE}; emit_result 'OUTCOME: blocked: C needs A'"));
    project.run_tickoff("undo A --resolve").assert_exit_code(1).assert_output_contains("C needs A");
    assert_eq!(project.read_checkboxes(), "xxx");

    project.set_agent_script(REPORT_DONE).run_tickoff("undo A --resolve").assert_exit_code(0);
    assert_contains(&project.read_recording("undo-A.1.prompt"), "An earlier session");
    assert_eq!(project.read_file("shared"), "B\n1\n2\n3\n4\nC\n");
}

#[test]
fn a_resolution_that_is_interrupted_in_its_check_is_not_paid_for_again() {
    let project = create_conflict("");
    project.set_agent_script(&format!(r#"{RESOLVE}; touch "$OUT/hold"; {REPORT_DONE}"#));
    let undo = project.spawn_tickoff("undo A --resolve");
    project.wait_for_pid("check.pid");
    undo.send_signal(Signal::INT).wait().assert_exit_code(130);
    project.run_shell(r#"rm "$OUT/hold""#);
    project.run_tickoff("undo A --resolve").assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("_xx".into(), "undo-A".into())
    );
}

#[test]
fn the_runs_cost_limit_applies_to_the_agent() {
    let project = create_conflict("--max-cost 0.75");
    project.set_agent_script(&format!("{RESOLVE}; {REPORT_DONE}"));
    project
        .run_tickoff("undo A --resolve")
        .assert_exit_code(1)
        .assert_output_contains("--max-cost $0.75");
    assert_eq!(project.read_agent_calls(), "");
    project.run_tickoff("undo A --resolve --max-cost 2").assert_exit_code(0);
    assert_lacks(&project.read_recording("undo-A.1.prompt"), "An earlier session");
}

#[test]
fn a_resolution_does_not_wait_for_a_usage_limit_beyond_the_deadline() {
    for (run_arguments, undo_arguments) in [("--until 10m", ""), ("", "--until 10m")] {
        let project = create_conflict(run_arguments);
        project
            .set_agent_script("emit_usage_limit $(($(date +%s) + 3600)); emit_error Limit; exit 1")
            .run_tickoff(&format!("undo A --resolve {undo_arguments}"))
            .assert_exit_code(1)
            .assert_output_contains("ends after the --until deadline");
        assert_eq!(project.read_checkboxes(), "xxx");
    }
}

#[test]
fn a_deadline_that_has_ended_the_run_does_not_prevent_a_resolution() {
    let project = create_conflict("--until 1h");
    project.run_shell(
        r#"journal=$(echo .git/tickoff/runs/*/journal.jsonl)
        sed 's/"deadline":"2.../"deadline":"2020/' "$journal" >"$OUT/journal"; cp "$OUT/journal" "$journal"
        grep -q '"deadline":"2020' "$journal""#,
    );
    project.set_agent_script(&format!("{RESOLVE}; {REPORT_DONE}"));
    project.run_tickoff("undo A --resolve").assert_exit_code(0);
}

#[test]
fn a_detached_undo_shows_its_progress_and_then_both_commits() {
    let project = create_conflict("");
    let commit = project.run_shell("git rev-parse main");
    project.write_file("../out/hold", "");
    project.run_tickoff("undo C --detach").assert_exit_code(0).assert_output_contains("Undoing C");
    project.wait_for_pid("check.pid");
    project.wait_for_status("undoing");
    project
        .run_tickoff("undo C")
        .assert_exit_code(0)
        .assert_output_contains("already being undone");

    project.run_shell(r#"rm "$OUT/hold""#);
    project.wait_for_status("Undone (1): C");
    let expected = serde_json::json!({"commit": commit, "revert_commit": project.run_shell("git rev-parse main")});
    assert_eq!(project.read_json_report()["tasks"][2]["undone"], expected);
}

#[test]
fn a_resolution_lands_only_on_a_second_request_if_the_run_requires_approval() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("shared", "first\n").set_agent_script("echo $id >>shared; finish_task");
    project.run_plan("--require-approval").assert_exit_code(3);
    project.run_tickoff("approve --all").assert_exit_code(0);

    project.set_agent_script(&format!(r"printf 'first\nresolved\n' >shared; {REPORT_DONE}"));
    let output = project.run_tickoff("undo A --resolve").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "xx");
    let text = format!("{}{}", output.stdout, output.stderr);
    let diff_command = text.split('`').find(|part| part.starts_with("git diff ")).unwrap();
    assert_contains(&project.run_shell(diff_command), "+resolved");

    project.run_tickoff("undo A --resolve").assert_exit_code(0);
    assert_eq!(project.read_file("shared"), "first\nresolved\n");
    assert_eq!(project.read_agent_calls(), "A B undo-A");
}

#[test]
fn a_revision_during_an_undo_is_not_left_to_the_undos_process() {
    let project = create_conflict("");
    project.set_agent_script(&format!(
        "if [ $id = B ]; then finish_task; else {WAIT_FOR_RELEASE}; {RESOLVE}; {REPORT_DONE}; fi"
    ));
    let undo = project.spawn_tickoff("undo A --resolve");
    project.wait_for_pid("undo-A.pid");
    project.run_tickoff("revise B Add a line").assert_exit_code(0);
    project.release_agent();
    undo.wait().assert_exit_code(0);
    assert_eq!(project.read_file("B.txt"), "B\nB\n");
}
