//! pytest and unittest.

use super::*;
use crate::real_toolchains::get_toolchains_directory;
use crate::sandbox::enable_sandbox;

const UNITTEST_FILE: &str = "import unittest

class Sum(unittest.TestCase):
    def test_fails(self):
        self.assertEqual(1, 2)

    def test_passes(self):
        pass

    @unittest.skip('slow')
    def test_skips(self):
        pass
";
const CASES: [&str; 3] = [
    "Failed test_a.py::Sum::test_fails",
    "Passed test_a.py::Sum::test_passes",
    "Skipped test_a.py::Sum::test_skips",
];
const UNITTEST: &str = "python3 -m unittest";
const COMMANDS: [&str; 3] = ["pytest", "pytest -n 2", UNITTEST];

fn create_project(test_file: &str) -> TestProject {
    let mut project = TestProject::new(&build_plan(2));
    let programs = get_toolchains_directory().join("runners/python/bin");
    let path = format!("{}:{}", programs.display(), project.run_shell("echo \"$PATH\""));
    project.set_env("PATH", path).set_env("PYTHONDONTWRITEBYTECODE", "1");
    project.write_file("test_a.py", test_file).write_file(".gitignore", ".pytest_cache\n");
    project
}

#[test]
#[ignore = "needs scripts/test"]
fn each_test_has_a_status_and_a_failure_has_details() {
    let project = create_project(UNITTEST_FILE);
    for command in COMMANDS {
        run_default(&project, command)
            .assert_exit_code(1)
            .assert_cases(&CASES)
            .assert_first_failure("test_a.py:5", "1 != 2")
            .assert_explains_exit_code(true);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_continuing_run_does_not_stop_and_reaches_the_next_command() {
    let project = create_project(UNITTEST_FILE);
    for command in ["pytest -x", "pytest -x -n 1", "python3 -m unittest -f"] {
        run_default(&project, command).assert_error_contains("stopped early");
        run_continuing(&project, &format!("{command} && exit 7"))
            .assert_exit_code(7)
            .assert_cases(&CASES)
            .assert_explains_exit_code(false);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_selection_runs_only_its_tests() {
    let project = create_project(UNITTEST_FILE);
    for command in COMMANDS {
        let run = run_selection(&project, command, &["test_a.py::Sum::test_passes [#2]"]);
        run.assert_exit_code(0).assert_cases(&CASES[1..2]);
        run_selection(&project, command, &["a.js::a"]).assert_exit_code(0).assert_cases(&[]);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn an_import_error_or_a_crash_makes_the_report_incomplete() {
    let project = create_project(UNITTEST_FILE);
    project.write_file("test_b.py", "import missing_module\n");
    for command in ["pytest", UNITTEST] {
        let run = run_continuing(&project, command);
        run.assert_exit_code(1).assert_error_contains("missing_module");
        assert_eq!(run.get_report().cases.len(), CASES.len());
    }

    let crashing_file = UNITTEST_FILE.replace("pass\n", "import os; os._exit(0)\n");
    project.write_file("test_b.py", crashing_file);
    for command in COMMANDS {
        run_continuing(&project, command).assert_error_contains("did not finish");
    }

    project.write_file("conftest.py", "import missing_module\n");
    run_continuing(&project, "pytest").assert_exit_code(4).assert_error_contains("conftest.py");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_exit_during_an_import_makes_the_report_incomplete() {
    let project = create_project("import os\nos._exit(0)\n");
    for command in ["pytest", UNITTEST, "python3 -m unittest test_a"] {
        run_default(&project, command).assert_exit_code(0).assert_error_contains("did not finish");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_missed_coverage_threshold_is_not_attributed_to_tests() {
    let project = create_project(UNITTEST_FILE);
    let command = "pytest --cov=. --cov-fail-under=100";
    run_continuing(&project, command).assert_exit_code(1).assert_explains_exit_code(false);
    run_selection(&project, command, &["test_a.py::Sum::test_passes"]).assert_exit_code(0);
}

#[test]
#[ignore = "needs scripts/test"]
fn subtests_and_class_fixtures_fail_their_tests() {
    let project = create_project(
        "import unittest

class Database(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError('no server')

    def test_query(self):
        pass

class Range(unittest.TestCase):
    def test_each(self):
        for index in range(3):
            with self.subTest(index=index):
                self.assertNotEqual(index, 1)
",
    );
    for (command, label) in [("pytest", "[index=1]"), (UNITTEST, "(index=1)")] {
        run_continuing(&project, command).assert_exit_code(0).assert_cases(&[
            "Failed test_a.py::Database::test_query",
            "Failed test_a.py::Range::test_each",
            &format!("Failed test_a.py::Range::test_each {label}"),
        ]);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn pytest_ids_are_stable_and_its_own_options_keep_working() {
    let project = create_project(
        "'''
>>> 1 + 1
2
'''
import pytest, subprocess

@pytest.mark.parametrize('value', [object(), __file__], ids=str)
def test_value(value):
    pass

@pytest.mark.xfail
def test_expected_failure():
    assert False

def test_nested_runner():
    assert subprocess.run(['pytest', '-k', 'test_value']).returncode == 0
",
    );
    let command = "pytest --doctest-modules -W error -p no:cacheprovider --junitxml=own.xml";
    run_default(&project, command).assert_exit_code(0).assert_cases(&[
        "Passed test_a.py::test_a",
        "Skipped test_a.py::test_expected_failure",
        "Passed test_a.py::test_nested_runner",
        "Passed test_a.py::test_value[<object object at <address>>]",
        "Passed test_a.py::test_value[test_a.py]",
    ]);
    assert_contains(&project.read_file("own.xml"), r#"tests="5""#);
}

#[test]
#[ignore = "needs scripts/test"]
fn commands_that_run_no_tests_have_no_report() {
    let project = create_project(UNITTEST_FILE);
    let run = run_default(&project, "pytest --help && pytest --co && python3 -c 'import unittest'");
    assert_eq!(run.assert_exit_code(0).report, None);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_replaced_python_path_and_its_sitecustomize_keep_working() {
    let project = create_project(&format!("{UNITTEST_FILE}\nassert unittest.is_customized\n"));
    project.write_file("src/sitecustomize.py", "import unittest\nunittest.is_customized = True\n");
    for command in COMMANDS {
        run_default(&project, &format!("PYTHONPATH=src {command}")).assert_cases(&CASES);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_run_tolerates_a_known_failure_and_names_a_new_one() {
    for (is_sandboxed, options) in [(false, ""), (true, ""), (true, "--in-place")] {
        let test_file = "import app, os

def test_known():
    assert False

def test_value():
    assert os.is_customized and app.VALUE == 1
";
        let mut project = create_project(test_file);
        project.set_env("PYTHONPATH", project.directory.join("src"));
        project
            .write_file("src/sitecustomize.py", "import os\nos.is_customized = True\n")
            .write_file("src/app.py", "VALUE = 1\n")
            .write_file("requirements.txt", "pytest\n")
            .set_agent_script("if [ $id = B ]; then echo VALUE = 2 > src/app.py; fi; finish_task")
            .run_shell("git add -A && git commit -qm 'Add the project'");
        let project = if is_sandboxed { enable_sandbox(project) } else { project };
        project
            .run_plan(&format!("--repairs 0 --no-setup --check 'python3 -m pytest' {options}"))
            .assert_exit_code(1)
            .assert_output_contains("test_a.py::test_value");
        assert!(project.read_checkboxes().starts_with('x'), "{options}");
        assert!(!project.read_checkboxes().ends_with('x'), "{options}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn the_hook_does_not_count_towards_coverage() {
    let project = create_project(UNITTEST_FILE);
    for runner in ["pytest", "unittest"] {
        let run = run_default(&project, &format!("coverage run -m {runner}; coverage json -o -"));
        assert_contains(&run.assert_cases(&CASES).output, r#""files": {"test_a.py""#);
        assert_lacks(&run.output, "test results");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_coverage_threshold_in_a_slot_counts_only_the_project() {
    let project = create_project("def test_passes():\n    pass\n");
    project.run_shell("echo .coverage >> .gitignore && git add -A && git commit -qm 'Add a test'");
    let check = "coverage run -m pytest && coverage report --fail-under=100";
    project.run_plan(&format!("--no-setup --check '{check}'")).assert_exit_code(0);
}
