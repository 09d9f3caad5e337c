//! A check that writes JUnit XML. Each file in `src/` is a test, and its content selects the result.

use serde_json::Value;

use crate::test_project::TestProject;

pub const CHECK_ARGUMENTS: &str = r#"--check 'sh "$OUT/check.sh"' --check-report report.xml"#;

const CHECK_SCRIPT: &str = r#"
id=${TICKOFF_TASK_ID:-base}
echo "$id" >>"$OUT/runs"
wait_until() { until "$@" 2>/dev/null; do sleep 0.02; done; }
. "$OUT/before-check.sh"
status=0
{
  echo '<testsuite>'
  for path in src/*; do
    name=${path#src/}
    result=$(cat "$path")
    case $result in
      fail-on-*)
        echo >>"$OUT/count-$name"
        [ $(($(wc -l <"$OUT/count-$name") % 2)) = 0 ] && parity=even || parity=odd
        [ "$result" = "fail-on-$parity" ] && result=fail ;;
    esac
    echo "<testcase classname='calc' name='$name'>"
    case $result in
      fail) status=1; echo "<failure message='$name is wrong'/>" ;;
      skip) echo '<skipped/>' ;;
    esac
    echo '</testcase>'
  done
  echo '</testsuite>'
} >report.xml
. "$OUT/after-check.sh"
exit $status
"#;

/// Returns a repository with `plan`, and with `tests` as in [`write_tests`].
pub fn create_project(plan: &str, tests: &str) -> TestProject {
    let project = TestProject::new(plan);
    write_tests(&project, tests);
    project.run_shell("git add -A && git commit -qm 'Add tests'");
    project
}

/// Installs the check, and a test for each `name=result` in `tests`. A result is `pass`, `fail`,
/// `skip`, `fail-on-odd` or `fail-on-even`; the last two count the test's runs.
pub fn write_tests(project: &TestProject, tests: &str) {
    project.write_file("../out/check.sh", CHECK_SCRIPT);
    set_check_hook(project, "before", "");
    set_check_hook(project, "after", "");
    for (name, result) in tests.split(' ').filter_map(|test| test.split_once('=')) {
        project.write_file(&format!("src/{name}"), result);
    }
}

/// Sets the script that runs `before` or `after` the tests.
pub fn set_check_hook(project: &TestProject, position: &str, script: &str) {
    project.write_file(&format!("../out/{position}-check.sh"), script);
}

/// Returns the id of the task of each run of the check, in order.
pub fn read_check_runs(project: &TestProject) -> String {
    project.run_shell("paste -sd ' ' ../out/runs")
}

/// Returns the `evidence` of the task `id` in `tickoff report`.
pub fn read_evidence(project: &TestProject, id: &str) -> Value {
    let output = project.run_tickoff("report --format json").assert_exit_code(0);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let task = report["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id);
    task.unwrap()["evidence"].clone()
}
