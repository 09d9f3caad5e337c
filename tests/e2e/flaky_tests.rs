//! A test that is unstable on the base is tolerated, and one that a change made unstable is not.

use serde_json::json;

use crate::scripted_check::*;
use crate::test_project::*;

#[test]
fn test_that_is_unstable_on_the_parent_is_reported_and_probed_once() {
    let project = create_project(&build_plan(2), "adds=pass clock=fail-on-even");
    // One run precedes B's, so that B's fails too.
    set_check_hook(
        &project,
        "before",
        r#"[ "$(grep -c B "$OUT/runs")" != 1 ] || echo >>"$OUT/count-clock""#,
    );
    project
        .run_plan(&format!("{CHECK_ARGUMENTS} --order file"))
        .assert_exit_code(0)
        .assert_output_contains("flaky: calc::clock");
    assert_eq!(project.read_agent_calls(), "A B");
    assert_eq!(read_check_runs(&project), "base A A A B B");
    assert_eq!(read_evidence(&project, "B")["flaky"], json!(["calc::clock"]));
}

#[test]
fn test_that_fails_once_in_the_base_check_is_flaky_and_not_a_known_failure() {
    let project = create_project(&build_plan(1), "adds=pass clock=fail-on-odd");
    project
        .run_plan(CHECK_ARGUMENTS)
        .assert_exit_code(0)
        .assert_output_contains("flaky on the base: calc::clock");
    let evidence = read_evidence(&project, "A");
    assert_eq!(
        (&evidence["flaky"], &evidence["known_failures"]),
        (&json!(["calc::clock"]), &json!([]))
    );
}

#[test]
fn flaky_test_that_a_change_breaks_for_good_is_a_failure() {
    let project = create_project(&build_plan(1), "adds=pass clock=fail-on-odd");
    project.set_agent_script("echo fail >src/clock; finish_task");
    project
        .run_plan(&format!("{CHECK_ARGUMENTS} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("calc::clock failed");
}

#[test]
fn test_that_the_change_made_unstable_must_pass_repeatedly() {
    let project = create_project(&build_plan(1), "clock=pass");
    // The second attempt changes nothing, and the first run of its check passes.
    project.set_agent_script(
        r#"case $attempt in
             1) echo fail-on-odd >src/clock;;
             2) echo >"$OUT/count-clock";;
             3) echo pass >src/clock;;
           esac; finish_task"#,
    );
    project.run_plan(&format!("{CHECK_ARGUMENTS} --repairs 2")).assert_exit_code(0);
    for prompt in ["A.2.prompt", "A.3.prompt"] {
        assert_contains(&project.read_recording(prompt), "calc::clock fails intermittently");
    }
    assert_eq!(read_evidence(&project, "A")["flaky"], json!([]));
}

#[test]
fn new_test_that_is_unstable_fails_without_a_probe() {
    let project = create_project(&build_plan(1), "adds=pass");
    project.set_agent_script("echo fail-on-odd >src/clock; finish_task");
    project
        .run_plan(&format!("{CHECK_ARGUMENTS} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("calc::clock fails intermittently");
    assert_eq!(read_check_runs(&project), "base A A");
}

#[test]
fn flaky_test_does_not_hide_a_failure_later_in_the_command() {
    let project = create_project(&build_plan(1), "adds=pass clock=fail-on-even");
    set_check_hook(&project, "after", "[ $status != 0 ] || [ ! -f A.txt ] || exit 1");
    project.run_plan(&format!("{CHECK_ARGUMENTS} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn test_that_fails_only_beside_another_check_needs_no_repair() {
    let project = create_project(&build_plan(2), "port=pass");
    set_check_hook(
        &project,
        "before",
        r#"if [ $id = base ]; then :
           elif mkdir "$OUT/port"; then wait_until test -f "$OUT/clashed"; rmdir "$OUT/port"
           else echo fail >src/port; touch "$OUT/clashed"; fi"#,
    );
    project.set_agent_script(r#"[ $id = A ] || wait_until test -d "$OUT/port"; finish_task"#);
    project
        .run_plan(&format!("{CHECK_ARGUMENTS} -j 2 --order free"))
        .assert_exit_code(0)
        .assert_output_contains("one at a time from now on");
    assert_eq!(project.run_shell("sort ../out/calls"), "A\nB");
}

#[test]
fn test_in_place_is_flaky_if_a_second_full_run_passes() {
    let project = TestProject::without_git(&build_plan(1));
    write_tests(&project, "clock=pass");
    set_check_hook(
        &project,
        "before",
        r#"echo pass >src/clock; [ "$(grep -c A "$OUT/runs")" != 1 ] || echo fail >src/clock"#,
    );
    project.run_plan(CHECK_ARGUMENTS).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
    assert_eq!(read_evidence(&project, "A")["flaky"], json!(["calc::clock"]));
}
