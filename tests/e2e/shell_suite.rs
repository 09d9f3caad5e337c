//! A check whose tests are the shell scripts `tests/test_*.sh`. It writes JUnit XML.

use crate::test_project::TestProject;

pub const CHECK: &str = "--check 'sh check.sh'";
pub const CHECK_WITH_REPORT: &str = "--check 'sh check.sh' --check-report report.xml";

/// A test that exits with 77 is skipped.
const RUN_TESTS: &str = r#"status=0
echo '<testsuite>' >report.xml
for test in tests/test_*.sh; do
  sh "$test"
  case $? in
    0) result= ;;
    77) result='<skipped/>' ;;
    *) result='<failure message="unexpected total"/>' status=1 ;;
  esac
  echo "<testcase name=\"$(basename "$test" .sh)\">$result</testcase>" >>report.xml
done
echo '</testsuite>' >>report.xml
exit $status
"#;

/// Returns the content of `check.sh`. Each run appends the shell word `log_line` to `$OUT/checks`.
pub fn build_check_script(log_line: &str) -> String {
    format!("echo {log_line} >>\"$OUT/checks\"\n{RUN_TESTS}")
}

pub fn count_checks(project: &TestProject) -> usize {
    project.read_recording("checks").lines().count()
}
