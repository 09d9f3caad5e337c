//! Known failures and flaky tests with a real runner, which can select tests and continue after failures.

use serde_json::json;

use crate::sandbox::enable_sandbox;
use crate::scripted_check::read_evidence;
use crate::test_project::*;

const CHECK_ARGUMENTS: &str = "--check 'python3 -B -m unittest && test ! -e lint-error'";

/// Each test appends its name to `$OUT/ran`. `test_clock` fails on its second and fourth run.
const TEST_FILE: &str = r#"import os, unittest

def count_run(name):
    with open(os.environ["OUT"] + "/ran", "a+") as log:
        print(name, file=log)
        log.seek(0)
        return log.read().split().count(name)

class Calc(unittest.TestCase):
    def test_adds(self):
        count_run("adds")

    def test_clock(self):
        self.assertNotIn(count_run("clock"), [2, 4])
"#;

const FAILING_TEST_FILE: &str = "import unittest

class Calc(unittest.TestCase):
    def test_adds(self):
        pass

    def test_old(self):
        self.fail()
";

#[test]
#[ignore = "needs scripts/test"]
fn only_the_flaky_test_runs_again() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("test_calc.py", TEST_FILE);
    project.run_plan(CHECK_ARGUMENTS).assert_exit_code(0);
    assert_eq!(project.run_shell("paste -sd ' ' ../out/ran"), "adds clock adds clock clock clock");
    assert_eq!(read_evidence(&project, "A")["flaky"], json!(["test_calc.py::Calc::test_clock"]));
}

#[test]
#[ignore = "needs scripts/test"]
fn known_failure_does_not_hide_the_rest_of_the_command() {
    let project = TestProject::new(&build_plan(2));
    project.commit_file("test_calc.py", FAILING_TEST_FILE);
    project.set_agent_script("[ $id = A ] || touch lint-error; finish_task");
    project.run_plan(&format!("{CHECK_ARGUMENTS} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
#[ignore = "needs scripts/test"]
fn check_that_a_task_adds_is_compared_with_the_next_task() {
    let project = TestProject::new(&build_plan(2));
    project.write_file(
        "../out/test_calc.py",
        FAILING_TEST_FILE.replace("self.fail()", "import calc; calc.run()"),
    );
    project.set_agent_script(
        r#"case $id in
             A) cp "$OUT/test_calc.py" .; echo 'def run(): pass' >calc.py;;
             B) echo 'def run(): raise ValueError("broken")' >calc.py;;
           esac; finish_task"#,
    );
    project
        .run_plan("--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("test_old failed at ");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
#[ignore = "needs scripts/test"]
fn results_are_recorded_inside_the_sandbox() {
    for arguments in ["", "--in-place"] {
        let project = enable_sandbox(TestProject::new(&build_plan(1)));
        project.commit_file("test_calc.py", FAILING_TEST_FILE);
        project.run_plan(&format!("{CHECK_ARGUMENTS} {arguments}")).assert_exit_code(0);
        let expected = json!(["test_calc.py::Calc::test_old"]);
        assert_eq!(read_evidence(&project, "A")["known_failures"], expected);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn task_check_may_expect_a_runner_to_fail() {
    let project =
        TestProject::new("- [ ] A: Do A\n  - tickoff: --check '! python3 -B -m unittest'\n");
    project.commit_file("test_calc.py", FAILING_TEST_FILE);
    project.run_plan("--no-check --repairs 0").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "x");
}
