//! Runs in the user's own directory.

use crate::test_project::*;

#[test]
fn git_is_never_run() {
    for (project, flag) in [
        (TestProject::without_git(&build_plan(2)), ""),
        (TestProject::new(&build_plan(2)), "--in-place"),
    ] {
        project.install_stub("git", r#"touch "$OUT/git-ran""#);
        project
            .run_plan(&format!(
                "{flag} -j 2 --no-base-check --check 'test -f A.txt' --setup 'echo >>setups'"
            ))
            .assert_exit_code(0)
            .assert_output_contains("-j has no effect");
        assert_eq!(
            (project.read_checkboxes(), project.read_file("setups")),
            ("xx".into(), "\n".into())
        );
        assert!(
            project.has_path("B.txt")
                && !project.has_path("../out/git-ran")
                && !project.has_path(".git/tickoff")
                && !project.has_slots()
        );
    }
}

#[test]
fn done_without_a_change_is_not_ticked() {
    let project = TestProject::without_git(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: done'")
        .run_plan("--log-dir logs")
        .assert_exit_code(1)
        .assert_output_contains("changed nothing");
}

#[test]
fn the_agents_tick_waits_for_the_check() {
    let project = TestProject::without_git("- [ ] p\n  - [ ] A: a\n");
    project.set_agent_script(
        r"sed 's/\[ \]/[x]/' plan.md >p; mv p plan.md; echo >>work; emit_result Finished.",
    );
    project.run_plan("--check false").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "__");
    project.run_plan("--check true").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn other_ticks_are_accepted_with_a_warning() {
    let project = TestProject::without_git(&build_plan(2));
    project
        .set_agent_script(r"sed '/B:/s/\[ \]/[x]/' plan.md >p; mv p plan.md; finish_task")
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("other boxes were ticked");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn the_setup_runs_before_the_check_of_a_resumed_finished_task() {
    let project = TestProject::without_git(&build_plan(1));
    project.run_plan("--no-base-check --check false").assert_exit_code(1);
    let calls_before_resume = project.read_agent_calls();

    project
        .run_plan(r#"--setup 'touch "$OUT/installed"' --check 'test -f "$OUT/installed"'"#)
        .assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "x");
    assert_eq!(project.read_agent_calls(), calls_before_resume);
}

#[test]
fn a_resumed_agent_can_confirm_its_earlier_changes() {
    let project = TestProject::without_git(&build_plan(1));
    project.set_agent_script("echo work >work.txt; emit_result 'OUTCOME: blocked: which port?'");
    project.run_plan("").assert_exit_code(1);

    project.set_agent_script("emit_result 'OUTCOME: done'").run_plan("").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "x");
    assert_eq!(project.read_agent_calls(), "A A");
}

#[test]
fn a_resumed_task_without_any_change_is_not_ticked() {
    let project = TestProject::without_git(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: blocked: which port?'")
        .run_plan("")
        .assert_exit_code(1);

    project.set_agent_script("emit_result 'OUTCOME: done'").run_plan("").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn the_setup_runs_again_after_a_message_cancels_it() {
    let project = TestProject::without_git(&build_plan(1));
    project.run_plan("--no-base-check --check false --repairs 0").assert_exit_code(1);

    // Only the first run of the setup blocks.
    let block_once =
        r#"test -f "$OUT/setup.pid" || { echo $$ >"$OUT/setup.pid"; exec sleep 600; }"#;
    let setup = format!(r#"{block_once}; touch "$OUT/installed""#);
    let check = r#"test -f "$OUT/installed""#;
    let process =
        project.spawn_tickoff(&format!("plan.md --repairs 0 --setup '{setup}' --check '{check}'"));
    project.wait_for_pid("setup.pid");
    project.run_tickoff("say A use port 8080").assert_exit_code(0);
    process.wait().assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "x");
    assert_eq!(project.read_agent_calls(), "A A");
}
