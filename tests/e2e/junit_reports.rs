//! `--check-report`, with a shell script that writes JUnit XML.

use crate::test_project::*;

/// Reports the test `legacy` as failed, and `value` as failed if the file `broken` exists.
const WRITE_REPORT: &str = r#"mkdir -p out
failure='<failure message="1 != 2"/>'
cat >out/report.xml <<END
<testsuite name="app">
  <testcase name="legacy">$failure</testcase>
  <testcase name="value" file="value.sh" line="3">$([ ! -e broken ] || echo "$failure")</testcase>
</testsuite>
END
exit 1"#;
const OPTIONS: &str = "--check 'sh check.sh' --check-report 'out/*.xml' --repairs 0";

fn create_project(task_count: u8, check_script: &str) -> TestProject {
    let project = TestProject::new(&build_plan(task_count));
    project.commit_file(".gitignore", "out\n").commit_file("check.sh", check_script);
    project
}

#[test]
fn a_known_failure_is_tolerated_and_a_new_one_is_named() {
    let project = create_project(2, WRITE_REPORT);
    project
        .set_agent_script("[ $id = A ] || touch broken; finish_task")
        .run_plan(OPTIONS)
        .assert_exit_code(1)
        .assert_output_contains("app::legacy")
        .assert_output_contains("value.sh::value failed at value.sh:3: 1 != 2");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn a_committed_report_does_not_count() {
    let project = create_project(1, "true");
    project
        .commit_file("out/report.xml", "<testsuite><testcase name='a'/></testsuite>")
        .run_plan(OPTIONS)
        .assert_output_contains("out/*.xml: the check passed, but wrote no file that matches");
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn an_unreadable_report_fails_a_passing_check() {
    for (command, expected) in [
        ("echo '<testsuite>' >out/a.xml", "a.xml: the file ends before its root element is closed"),
        (
            "dd if=/dev/null of=out/a.xml bs=1048576 seek=65",
            "a.xml: the file exceeds the limit of 64 MiB",
        ),
    ] {
        let script =
            format!("mkdir -p out; echo '<testsuite/>' >out/a.xml; [ ! -e A.txt ] || {command}");
        let project = create_project(1, &script);
        project.run_plan(OPTIONS).assert_exit_code(1).assert_output_contains(expected);
        assert_eq!(project.read_checkboxes(), "_");
    }
}
