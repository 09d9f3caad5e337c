//! How the views show a task's evidence, its failing tests and the known failures.

use serde_json::json;

use crate::pty_session::PtySession;
use crate::test_project::*;

/// Runs each script in `tests/` as a test, and reports as many other failures as `$OUT/broken` says.
const CHECK_SCRIPT: &str = r#"status=0
exec >report.xml
echo '<testsuite>'
for test in tests/test_*.sh; do
  failure=
  sh "$test" || failure='<failure message="expected &lt;b&gt;5"/>' status=1
  echo "<testcase name='$(basename "$test" .sh)' file='$test' line='1'>$failure</testcase>"
done
for number in $(seq 0 "$(cat "$OUT/broken")" | sed 1d); do
  echo "<testcase name='broken_$number'><failure/></testcase>"
  status=1
done
echo '</testsuite>'
exit $status
"#;
const OPTIONS: &str = r#"--check 'sh check.sh' --check-report report.xml
    --notify 'command:echo "$TICKOFF_MESSAGE" >>"$OUT/messages"'"#;
const REPORT_COMMANDS: [&str; 4] =
    ["status", "report", "report --format markdown", "report --format html"];

fn create_project(task_count: u8, known_failure_count: usize) -> TestProject {
    let project = TestProject::new(&build_plan(task_count));
    project
        .write_file("../out/broken", known_failure_count.to_string())
        .write_file(".gitignore", "report.xml\n")
        .write_file("check.sh", CHECK_SCRIPT)
        .write_file("total", "5\n")
        .write_file("tests/test_total.sh", "grep -q 5 total\n")
        .run_shell("git add -A && git commit -qm 'Add tests'");
    project
}

/// Asserts that each of `commands` prints `expected`, which Markdown may escape.
#[track_caller]
fn assert_views_contain(project: &TestProject, commands: &[&str], expected: &str) {
    for command in commands {
        let text = project.run_tickoff(command).assert_exit_code(0).stdout.replace('\\', "");
        assert!(text.contains(expected), "`{command}` lacks {expected:?}:\n{text}");
    }
}

#[test]
fn a_task_without_a_test_is_unproved_in_every_view() {
    let project = create_project(2, 0);
    project
        .run_plan(&format!("--once {OPTIONS}"))
        .assert_output_contains("$0.25, unproved)")
        .assert_output_contains("A Do A (unproved)");
    assert_views_contain(&project, &REPORT_COMMANDS, "1 unproved");
    assert_views_contain(&project, &["log A"], "Evidence: unproved");
    assert_contains(&project.read_recording("messages"), "1 unproved");
    assert_contains(&project.run_shell("git log -1 --format=%b"), "Evidence: unproved");
    PtySession::open(&project, "tickoff watch").wait_for_text("unproved  A Do A").send_keys("q");

    let report = project.read_json_report();
    for (index, status) in ["unproved", "unknown"].into_iter().enumerate() {
        let expected = json!({
            "status": status, "fail_to_pass": [], "changed_tests": [], "known_failures": [],
            "omitted_known_failures": 0, "flaky": [],
        });
        assert_eq!(report["tasks"][index]["evidence"], expected);
    }
}

#[test]
fn every_view_names_the_test_that_proves_a_task() {
    let project = create_project(1, 0);
    project
        .set_agent_script("touch fee; echo 'test -f fee' >tests/test_fee.sh; finish_task")
        .run_plan(OPTIONS)
        .assert_exit_code(0)
        .assert_output_contains("A Do A (proved)")
        .assert_output_lacks("unproved");
    let report = project.read_json_report();
    let test_name = report["tasks"][0]["evidence"]["fail_to_pass"][0].as_str().unwrap();
    assert_contains(test_name, "test_fee");

    let expected = format!("proved by {test_name}");
    assert_views_contain(&project, &REPORT_COMMANDS, &expected);
    assert_views_contain(&project, &["log A"], &expected);
    assert_contains(&project.read_recording("messages"), &expected);
    PtySession::open(&project, "tickoff watch").wait_for_text(&expected).send_keys("q");
}

#[test]
fn every_view_names_the_failing_test_during_a_repair_and_after_it() {
    const FAILURE: &str = "test_total failed at tests/test_total.sh:1: expected";
    let project = create_project(1, 0);
    project.set_agent_script(&format!(
        "echo 6 >total; [ $attempt = 1 ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"
    ));
    let run = project.spawn_tickoff(&format!("plan.md --repairs 1 {OPTIONS}"));
    project.wait_for_pid("A.pid");
    assert_views_contain(
        &project,
        &["status", "report --format html", "report --format json"],
        FAILURE,
    );

    project.release_agent();
    let output = run.wait().assert_exit_code(1);
    for label in [" repair A", " blocked A", "  why "] {
        assert_contains(output.stdout.lines().find(|line| line.contains(label)).unwrap(), FAILURE);
    }
    assert_views_contain(&project, &REPORT_COMMANDS, FAILURE);
    assert_views_contain(&project, &["log A"], FAILURE);
    assert_contains(&project.read_recording("messages"), FAILURE);
    project.run_tickoff("report --format html").assert_output_lacks("<b>5");
    PtySession::open(&project, "tickoff watch").wait_for_text("test_total").send_keys("q");
}

#[test]
fn a_thousand_known_failures_are_recorded_once_and_take_one_line() {
    let project = create_project(3, 1000);
    let output = project.run_plan(OPTIONS).assert_exit_code(0);
    let expected = "1000 known failures on the base, tolerated: broken_1, ";
    assert_contains(&output.stdout, expected);
    assert!(output.stdout.matches("broken_").count() < 10, "{}", output.stdout);
    assert_views_contain(&project, &REPORT_COMMANDS, expected);
    let journal = project.run_shell("cat .git/tickoff/runs/*/journal.jsonl");
    assert_eq!(journal.matches("broken_").count(), 1000 + 3 * 20);

    let report = project.read_json_report();
    assert_eq!(report["known_failures"].as_array().unwrap().len(), 1000);
    assert_eq!(report["tasks"][2]["evidence"]["omitted_known_failures"], 980);
}
