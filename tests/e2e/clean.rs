//! `clean` and `doctor`.

use rustix::process::Signal;

use crate::test_project::*;

fn create_project_with_blocked_work() -> TestProject {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script(r#"touch $id.new; emit_result "OUTCOME: blocked: may I, $id?""#)
        .run_plan("-k")
        .assert_exit_code(1);
    project
}

#[test]
fn saved_work_is_deleted_only_on_request_and_per_task() {
    let project = create_project_with_blocked_work();
    project
        .run_tickoff("clean")
        .assert_exit_code(0)
        .assert_output_contains("unfinished work on \"A: Do A\"")
        .assert_output_contains("1 slot");
    assert_eq!((project.list_saved_refs().lines().count(), project.has_slots()), (2, false));
    project
        .run_tickoff("clean --discard A --discard Z")
        .assert_exit_code(2)
        .assert_output_contains("--discard Z matches no saved work");
    assert_eq!(project.list_saved_refs().lines().count(), 2);
    project.run_tickoff("clean --discard A --logs").assert_exit_code(0);
    assert_eq!(
        (project.read_saved_file("B.new"), project.has_path(".git/tickoff/runs")),
        (String::new(), false)
    );
}

#[test]
fn saved_work_that_the_user_has_merged_manually_is_removed() {
    let project = create_project_with_blocked_work();
    project
        .commit_file("A.new", "")
        .run_tickoff("clean")
        .assert_exit_code(0)
        .assert_output_contains("already on the branch");
    assert_eq!(project.read_saved_file("B.new"), "");
}

#[test]
fn an_active_runners_slot_is_kept_and_a_dead_runners_slot_is_saved_before_removal() {
    let project = TestProject::new(&build_plan(1));
    let process = project.set_agent_script("touch half; block_forever").spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    project.run_tickoff("clean").assert_exit_code(0);
    assert!(project.has_path("../my project-tickoff-1/half"));
    process.send_signal(Signal::KILL).wait();
    project.run_tickoff("clean").assert_exit_code(0);
    assert_eq!((project.read_saved_file("half"), project.has_slots()), (String::new(), false));
}

#[test]
fn a_slot_with_uncommittable_work_remains_until_it_is_discarded() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("git init -q app; finish_task").run_plan("").assert_exit_code(1);
    project.run_tickoff("clean").assert_exit_code(0).assert_output_contains("--discard");
    project
        .run_tickoff("clean --discard '../my project-tickoff-1'")
        .assert_exit_code(0)
        .assert_output_contains("1 slot");
}

#[test]
fn doctor_reports_every_problem_at_once_and_changes_nothing() {
    let project = create_project_with_blocked_work();
    project.install_stub("claude", r#"echo '{"loggedIn":false}'"#);
    project
        .run_tickoff("doctor missing.md")
        .assert_exit_code(1)
        .assert_output_contains("FAIL plan")
        .assert_output_contains("FAIL login")
        .assert_output_contains("unfinished work")
        .assert_output_contains("tickoff-1");
    project
        .install_stub("claude", "exit 127")
        .run_tickoff("doctor")
        .assert_exit_code(1)
        .assert_output_contains("FAIL harness")
        .assert_output_lacks("login");
    project.run_shell("git switch -q --detach");
    project.run_tickoff("doctor").assert_exit_code(1).assert_output_contains("git switch -c");
    project
        .write_file("tickoff.toml", "job = 1")
        .run_tickoff("doctor")
        .assert_exit_code(1)
        .assert_output_contains("`jobs`");
    assert_eq!(project.list_saved_refs().lines().count(), 2);
}

#[test]
fn clean_works_without_a_branch() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("touch half; emit_result 'OUTCOME: blocked: no'")
        .run_plan("")
        .assert_exit_code(1);
    project.run_shell("git switch -q --detach");
    project
        .run_tickoff("clean")
        .assert_exit_code(0)
        .assert_output_contains("unfinished work")
        .assert_output_contains("1 slot");
}

#[test]
fn doctor_does_not_blame_an_uncommitted_plan_for_a_failing_check() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("plan.md", build_plan(2)).write_file("data.txt", "");
    project
        .run_tickoff("doctor --check false")
        .assert_exit_code(1)
        .assert_output_contains("your uncommitted data.txt;")
        .assert_output_lacks("plan.md");
}

#[test]
fn doctor_tests_the_login_of_codex_unless_it_has_another_provider() {
    let project = TestProject::new(&build_plan(1));
    project.install_stub(
        "codex",
        r#"case $1 in
            --version) echo 1.0 ;;
            login) cat "$OUT/login" ;;
            *) echo No prompt provided; exit 1 ;;
        esac"#,
    );
    let run_doctor = || project.run_tickoff("doctor -H codex");
    run_doctor().assert_exit_code(1).assert_output_contains("hint: run `codex login`");

    project.write_file("../out/login", "API key configured - sk-du***00");
    run_doctor().assert_exit_code(0).assert_output_contains("logged in").assert_output_lacks("sk-");

    project.run_shell(
        r#"rm ../out/login; mkdir ~/.codex; echo 'model_provider = "own"' >~/.codex/config.toml"#,
    );
    run_doctor().assert_exit_code(0).assert_output_contains("not tested for Codex");
}
