//! Tests that fail on the base are tolerated, and the baseline only improves.

use serde_json::json;

use crate::scripted_check::*;
use crate::test_project::*;

fn run_plan(project: &TestProject, arguments: &str) -> ProcessOutput {
    project.run_plan(&format!("{CHECK_ARGUMENTS} {arguments}"))
}

#[test]
fn known_failure_is_named_tolerated_and_costs_a_task_no_further_run() {
    let project = create_project(&build_plan(2), "adds=pass old=fail");
    project.set_agent_script("[ $id = A ] || wait_until has_landed A.txt; finish_task");
    run_plan(&project, "--order file").assert_exit_code(0).assert_output_contains("calc::old");
    assert_eq!(read_check_runs(&project), "base base base base A B");
    assert_eq!(read_evidence(&project, "B")["known_failures"], json!(["calc::old"]));
    assert_contains(&project.read_recording("A.1.instructions"), "also fails without your work");
    assert_contains(&project.read_recording("B.1.prompt"), r"is about them:\n- calc::old");
}

#[test]
fn passing_project_runs_the_check_once_for_each_commit() {
    let project = create_project(&build_plan(3), "adds=pass");
    run_plan(&project, "-j 3 --order free").assert_exit_code(0);
    assert_eq!(project.run_shell("sort ../out/runs | paste -sd ' ' -"), "A B C base");
}

#[test]
fn repair_leads_with_the_new_failure_and_tolerates_the_known_one() {
    let project = create_project(&build_plan(1), "adds=pass old=fail");
    project.set_agent_script(
        "echo fail >src/adds; [ $attempt = 1 ] || printf pass >src/adds; finish_task",
    );
    run_plan(&project, "")
        .assert_exit_code(0)
        .assert_output_contains("calc::adds failed: adds is wrong");
    let prompt = project.read_recording("A.2.prompt");
    assert_contains(&prompt, r"<failures>\ncalc::adds failed\n  adds is wrong\n</failures>");
    assert_contains(&prompt, r"is about them:\n- calc::old");
}

#[test]
fn recorded_failure_is_rejected_even_if_the_command_exits_with_zero() {
    let project = create_project(&build_plan(1), "adds=pass");
    set_check_hook(&project, "after", "exit 0");
    project.set_agent_script("echo fail >src/adds; finish_task");
    run_plan(&project, "--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("calc::adds failed");
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn log_explains_reruns_and_shows_no_success_for_a_failing_one() {
    let project = create_project(&build_plan(1), "adds=pass");
    set_check_hook(&project, "after", "echo output; exit 0");
    project.set_agent_script("echo fail >src/adds; finish_task");
    run_plan(&project, "--repairs 0").assert_exit_code(1);
    project
        .run_tickoff("log A")
        .assert_output_contains("repeating 1 test, to detect flakiness")
        .assert_output_contains("rerun failing tests")
        .assert_output_lacks("rerun exit code 0");
}

#[test]
fn known_failure_that_keeps_a_later_step_from_running_stops_the_run() {
    let project = create_project(&build_plan(1), "adds=pass old=fail");
    project
        .run_plan(r#"--check 'sh "$OUT/check.sh" && echo lint' --check-report report.xml"#)
        .assert_output_contains("`echo lint` did not run");
    assert_eq!(project.read_checkboxes(), "_");
    project
        .run_plan(r#"--check 'echo lint && sh "$OUT/check.sh"' --check-report report.xml"#)
        .assert_exit_code(0);
}

#[test]
fn fixed_test_stays_fixed() {
    let project = create_project(&build_plan(2), "adds=pass old=fail");
    project.set_agent_script(
        "case $id in A) echo pass >src/old;; B) echo fail >src/old;; esac; finish_task",
    );
    run_plan(&project, "--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("calc::old failed");
    assert_eq!(project.read_checkboxes(), "x_");
    assert_eq!(read_evidence(&project, "A")["fail_to_pass"], json!(["calc::old"]));
}

#[test]
fn fix_by_a_predecessor_whose_check_is_still_running_stays_fixed() {
    let project = create_project(&build_plan(2), "adds=pass old=fail");
    project.set_agent_script(
        r#"case $id in A) echo pass >src/old;; B) wait_until grep -q A "$OUT/runs";; esac; finish_task"#,
    );
    // B's commit breaks the test again, and its run ends before that of A.
    set_check_hook(&project, "before", "[ $id != B ] || echo fail >src/old");
    set_check_hook(
        &project,
        "after",
        r#"case $id in A) wait_until test -f "$OUT/B-ended";; B) touch "$OUT/B-ended";; esac"#,
    );
    run_plan(&project, "-j 2 --order free --repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("calc::old failed");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn failure_that_the_user_commits_during_a_run_is_known_too() {
    let project = create_project(&build_plan(1), "adds=pass divides=pass");
    project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let process = project.spawn_tickoff(&format!("plan.md {CHECK_ARGUMENTS}"));
    process.wait_for_output("the check passes before the first task");
    project.commit_file("src/divides", "fail").release_agent();
    process.wait().assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
    assert_eq!(read_evidence(&project, "A")["known_failures"], json!(["calc::divides"]));
}

#[test]
fn runner_reuses_the_results_of_the_commit_that_another_runner_has_landed() {
    let project = create_project(&build_plan(2), "adds=pass");
    project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let spawn_runner = || {
        let process = project.spawn_tickoff(&format!("plan.md --order free {CHECK_ARGUMENTS}"));
        process.wait_for_output("the check passes before the first task");
        process
    };
    let runners = [spawn_runner(), spawn_runner()];
    project.wait_for_pid("B.pid");
    project.release_agent();
    for runner in runners {
        runner.wait().assert_exit_code(0);
    }
    assert_eq!(project.run_shell("sort ../out/runs | paste -sd ' ' -"), "A B base base");
}

#[test]
fn crash_other_exit_code_or_unreadable_report_is_not_hidden_by_a_known_failure() {
    for (fault, expected) in [
        ("kill -KILL $$", "exit code 137"),
        ("exit 2", "exit code 2"),
        ("rm report.xml", "exit code 1"),
        ("echo '<testsuite><testcase' >report.xml; exit 0", "report.xml"),
    ] {
        let project = create_project(&build_plan(1), "adds=pass old=fail");
        set_check_hook(&project, "after", &format!("if [ -f A.txt ]; then {fault}; fi"));
        run_plan(&project, "--repairs 0").assert_exit_code(1).assert_output_contains(expected);
        assert_eq!(project.read_checkboxes(), "_", "{fault}");
    }
}

#[test]
fn base_that_crashes_after_a_failing_test_stops_the_run() {
    let project = create_project(&build_plan(1), "adds=pass old=fail");
    set_check_hook(&project, "after", "kill -KILL $$");
    run_plan(&project, "")
        .assert_exit_code(1)
        .assert_output_contains("fails before any task has landed")
        .assert_output_contains("calc::old failed: old is wrong");
}

#[test]
fn check_that_passes_only_without_instrumentation_is_judged_by_its_exit_code() {
    let project = TestProject::new(&build_plan(2));
    project
        .run_plan(r#"--repairs 0 --check 'test -z "$TICKOFF_RECORD_DIRECTORY" && test ! -f B.txt'"#)
        .assert_exit_code(1)
        .assert_output_contains("passes only without the recording");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn no_failure_is_tolerated_without_a_base_check() {
    for arguments in ["--no-base-check", "--check-at end"] {
        let project = create_project(&build_plan(1), "adds=pass old=fail");
        run_plan(&project, &format!("--repairs 0 {arguments}"))
            .assert_exit_code(1)
            .assert_output_contains("calc::old failed");
    }
}

#[test]
fn task_check_tolerates_no_known_failure() {
    let plan = "- [ ] A: Do A\n  - tickoff: --check 'sh \"$OUT/check.sh\"'\n";
    let project = create_project(plan, "adds=pass old=fail");
    run_plan(&project, "--repairs 0").assert_exit_code(1).assert_output_contains("blocked A");
}

#[test]
fn task_is_red_only_if_it_adds_a_failure() {
    for (script, expected_checkboxes) in [("", "x"), ("echo fail >src/new", "_")] {
        let project = create_project(&build_plan(1), "adds=pass old=fail");
        project
            .set_agent_script(&format!("{script}\ntouch A.txt; emit_result 'OUTCOME: red: later'"));
        run_plan(&project, "");
        assert_eq!(project.read_checkboxes(), expected_checkboxes);
        assert_eq!(read_check_runs(&project).matches('A').count(), 1);
    }
}

#[test]
fn baseline_in_place_improves_and_survives_a_restart() {
    let project = TestProject::without_git(&build_plan(2));
    write_tests(&project, "adds=pass old=fail other=fail");
    project.set_agent_script(
        "case $id in A) echo pass >src/old;; B) echo fail >src/old;; esac; finish_task",
    );
    run_plan(&project, "--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("calc::old failed");
    assert_eq!(project.read_checkboxes(), "x_");

    project.set_agent_script("echo pass >src/old; echo skip >src/adds; finish_task");
    run_plan(&project, "").assert_exit_code(0).assert_output_contains("no longer run: calc::adds");
    assert_eq!(read_evidence(&project, "B")["known_failures"], json!(["calc::other"]));
}

#[test]
fn run_in_place_that_stops_at_a_known_failure_is_rejected() {
    let project = TestProject::without_git(&build_plan(1));
    write_tests(&project, "adds=fail divides=pass");
    project.set_agent_script("rm src/divides; finish_task");
    run_plan(&project, "--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("no result for calc::divides");
}

#[test]
fn undo_tolerates_known_failures_and_the_loss_of_the_tasks_tests() {
    let project = create_project(&build_plan(1), "old=fail");
    project.set_agent_script("echo pass >src/new; finish_task");
    run_plan(&project, "").assert_exit_code(0);
    project.run_tickoff("undo A").assert_exit_code(0);
    assert!(!project.has_path("src/new"));
}

#[test]
fn doctor_names_known_failures() {
    let project = create_project(&build_plan(1), "adds=pass old=fail");
    project
        .run_tickoff(&format!("doctor {CHECK_ARGUMENTS}"))
        .assert_output_contains("known failures, which a run tolerates: calc::old");
}

#[test]
fn loop_is_complete_only_when_no_test_fails() {
    let project = create_project("", "old=fail");
    project.set_agent_script("[ $attempt = 1 ] || echo pass >src/old; emit_result FINISHED");
    project
        .run_tickoff(&format!("loop Fix -n 1 --completion-string FINISHED {CHECK_ARGUMENTS}"))
        .assert_exit_code(0);
    assert_contains(&project.read_recording("1.2.prompt"), r"calc::old failed\n  old is wrong");
}
