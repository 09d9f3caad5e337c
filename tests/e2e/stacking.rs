//! Parallel checks, each on a commit that is stacked on the previous one.

use crate::test_project::*;

/// For an agent's script: the tasks reach the queue in the order of the plan.
const IN_ORDER: &str = r#"case $id in B) wait_until test -f "$OUT/checking-A";; C) wait_until test -f "$OUT/checking-B";; esac"#;
const RUN_ARGUMENTS: &str = "-j 3 --order free --no-base-check --check 'sh \"$OUT/check.sh\"'";

fn set_check_script(project: &TestProject, script: &str) {
    let preamble = r#"id=$TICKOFF_TASK_ID; touch "$OUT/checking-$id"; wait_until() { until "$@" 2>/dev/null; do sleep 0.02; done; }"#;
    project.write_file("../out/check.sh", format!("{preamble}\n{script}"));
}

#[test]
fn every_landed_commit_has_passed_a_check_of_its_own_and_they_overlap() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(&format!("{IN_ORDER}; finish_task"));
    set_check_script(
        &project,
        r#"wait_until test -f "$OUT/checking-C"; git rev-parse HEAD >>"$OUT/checked""#,
    );
    project.run_plan(RUN_ARGUMENTS).assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Do C");
    assert_eq!(
        project.run_shell("sort ../out/checked"),
        project.run_shell("git rev-list -3 main | sort")
    );
}

#[test]
fn only_the_failing_commit_is_rejected_and_later_commits_are_checked_again_without_it() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(&format!("{IN_ORDER}; finish_task"));
    set_check_script(&project, r#"wait_until test -f "$OUT/checking-C"; test ! -e A.txt"#);
    project
        .run_plan(&format!("{RUN_ARGUMENTS} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("blocked A")
        .assert_output_lacks("flaky");
    assert_eq!(
        (project.read_checkboxes(), project.run_shell("sort ../out/calls")),
        ("_xx".into(), "A\nB\nC".into())
    );
    assert!(!project.has_path("A.txt"));
}

#[test]
fn a_failed_check_is_not_repeated_before_its_predecessor_has_a_verdict() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("{IN_ORDER}; finish_task"));
    // A's check fails only after the parent process of B's first check has exited.
    set_check_script(
        &project,
        r#"has_b_ended() { pid=$(cat "$OUT/parent-B") && [ -n "$pid" ] && ! kill -0 "$pid"; }
        [ -e "$OUT/parent-$id" ] || echo $PPID >"$OUT/parent-$id"
        [ $id = B ] || wait_until has_b_ended
        echo $id >>"$OUT/checked"; test ! -e A.txt"#,
    );
    project.run_plan(&format!("{RUN_ARGUMENTS} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.run_shell("head -n 3 ../out/checked"), "B\nA\nA");
}

#[test]
fn a_conflict_with_a_commit_that_then_fails_needs_no_repair() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script(&format!("{IN_ORDER}; echo $id >shared; finish_task"))
        .add_tickoff_to_path();
    set_check_script(
        &project,
        r#"[ $id = B ] || { cd "$REPO"; wait_until sh -c 'tickoff status | grep -q "waiting to land" || test -f "$OUT/checking-B"'; false; }"#,
    );
    project
        .run_plan(&format!("{RUN_ARGUMENTS} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_lacks("conflict");
    assert_eq!(
        (project.read_checkboxes(), project.read_file("shared")),
        ("_x".into(), "B\n".into())
    );
}

#[test]
fn checks_that_interfere_need_no_repair_and_then_run_serially() {
    let project = TestProject::new(&build_plan(2));
    set_check_script(
        &project,
        r#"mkdir "$OUT/port" || { touch "$OUT/clashed"; exit 1; }; wait_until test -f "$OUT/clashed"; rmdir "$OUT/port""#,
    );
    project.set_agent_script(r#"[ $id = A ] || wait_until test -d "$OUT/port"; finish_task"#);
    project
        .run_plan(RUN_ARGUMENTS)
        .assert_exit_code(0)
        .assert_output_contains("one at a time from now on");
    assert_eq!(project.run_shell("sort ../out/calls"), "A\nB");
}

#[test]
fn a_task_that_is_being_checked_releases_its_agent_permit() {
    let project = TestProject::new(&build_plan(4));
    set_check_script(&project, r#"wait_until test -f "$OUT/D.1.env""#);
    project.run_plan(&format!("{RUN_ARGUMENTS} -j 2 --check-jobs 1")).assert_exit_code(0);
}

#[test]
fn the_check_at_the_end_runs_once_on_the_last_stacked_commit() {
    let project = TestProject::new(&build_plan(3));
    set_check_script(&project, r#"ls A.txt B.txt C.txt >>"$OUT/checked""#);
    project.run_plan(&format!("{RUN_ARGUMENTS} --check-at end")).assert_exit_code(0);
    assert_eq!(project.read_recording("checked"), "A.txt\nB.txt\nC.txt\n");
}
