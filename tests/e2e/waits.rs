//! What a task waits for: manual tasks, red work and a deferred check.

use crate::test_project::*;

const CHECK_OPTION: &str = "--check 'test ! -f A.txt -o -f fixed'";

#[test]
fn an_agent_cannot_bypass_a_manual_task_by_naming_it() {
    let project = TestProject::new("- [ ] A: Do A\n- [ ] B: Approve [manual]\n- [ ] C: Migrate\n");
    project.set_agent_script(
        "if [ $id = A ]; then emit_result 'OUTCOME: needs B'; else finish_task; fi",
    );
    project.run_plan("").assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "___");
}

#[test]
fn a_manual_task_that_is_reported_still_blocks_later_phases_and_file_order() {
    let named = "- [ ] T1: Approve [manual]\n- [ ] T2: Use it (depends on T1)\n";
    for (plan, order) in [
        (format!("## Phase 1\n{named}## Phase 2\n- [ ] T3: Release\n"), "auto"),
        (format!("{named}- [ ] T3: Release\n"), "file"),
    ] {
        let project = TestProject::new(&plan);
        project.run_plan(&format!("--order {order}")).assert_exit_code(1);
        assert_eq!(project.read_agent_calls(), "", "{order}");
    }
}

#[test]
fn an_unchanged_task_on_top_of_red_work_needs_no_repair() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(
        "case $id in A) echo >A.txt; emit_result 'OUTCOME: red' ;; B) emit_result 'OUTCOME: unchanged: it fails' ;; C) touch fixed; finish_task ;; esac",
    );
    project.run_plan(CHECK_OPTION).assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_checkboxes()),
        ("A B C".into(), "xxx".into())
    );
}

#[test]
fn a_task_continues_from_the_latest_version_of_red_work() {
    let project = TestProject::new(&build_plan(2));
    let red = |version| {
        format!("if [ $id = A ]; then echo {version} >A.txt; emit_result 'OUTCOME: red'; else")
    };
    project.set_agent_script(&format!(
        "{} echo >B.txt; emit_result 'OUTCOME: blocked: the test is wrong'; fi",
        red(1)
    ));
    let result = project.run_plan(CHECK_OPTION).assert_exit_code(1);
    assert_eq!(
        result.stdout.matches("start A").count(),
        1,
        "nothing has landed that could make it pass"
    );
    project.commit_file("plan.md", &build_plan(2).replace("Do A\n", "Do A\n  - test for 2\n"));
    project
        .set_agent_script(&format!("{} touch fixed; finish_task; fi", red(2)))
        .run_plan(CHECK_OPTION)
        .assert_exit_code(0);
    assert_eq!(
        (project.read_file("A.txt"), project.read_agent_calls()),
        ("2\n".into(), "A B A B".into())
    );
}

#[test]
fn the_check_at_the_end_runs_when_the_user_ticks_the_last_task() {
    let project = TestProject::new(&build_plan(2));
    let arguments = format!("{CHECK_OPTION} --check-at end");
    project.run_plan(&format!("{arguments} --once")).assert_exit_code(0);
    project.commit_file("plan.md", &project.read_file("plan.md").replace("[ ]", "[x]"));
    project.run_plan(&arguments).assert_exit_code(1).assert_output_contains("no task is left, but");
    project.commit_file("fixed", "").run_plan(&arguments).assert_exit_code(0);
}

#[test]
fn the_check_at_the_end_runs_if_the_user_ticks_the_other_task_during_a_landing() {
    let project = TestProject::new(&build_plan(2));
    let hook = r#"echo $$ >"$OUT/hook.pid"; until test -f "$OUT/go"; do sleep 0.05; done"#;
    project.write_script(".git/hooks/pre-commit", hook);
    let process = project.spawn_tickoff("plan.md --check-at end --check false");
    project.wait_for_pid("hook.pid");
    project.write_file("plan.md", "- [ ] A: Do A\n- [x] B: Do B\n");
    project.release_agent();
    process.wait().assert_exit_code(1).assert_output_contains("no task is left, but `false` fails");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn the_check_at_the_end_runs_if_the_user_ticks_the_other_task_during_the_review() {
    let project = TestProject::new(&build_plan(2));
    project.set_role_script(
        "reviewer",
        &format!("{WAIT_FOR_RELEASE}; emit_result 'VERDICT: approve'"),
    );
    let process =
        project.spawn_tickoff("plan.md --review --repairs 0 --check-at end --check false");
    project.wait_for_pid("review-A.pid");
    project.write_file("plan.md", "- [ ] A: Do A\n- [x] B: Do B\n");
    project.release_agent();
    process.wait().assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "_x");
}
