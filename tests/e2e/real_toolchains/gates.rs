//! Real linters, formatters and type checkers reject a task, and change no file.

use super::compiled::{commit_crate, create_crate};
use super::*;

const UNITTEST_MODULE: &str = "import unittest


class AppTest(unittest.TestCase):
    def test_nothing_is_broken(self) -> None:
        self.assertEqual(1 + 1, 2)
";

fn create_python_project(config_file: &str, config: &str) -> TestProject {
    let project = TestProject::new(&build_plan(2));
    add_programs(&project, &["mypy", "pre-commit", "ruff"]);
    project
        .write_file(".gitignore", "__pycache__\n")
        .write_file("test_app.py", UNITTEST_MODULE)
        .write_file(config_file, config);
    commit_all(&project);
    project
}

#[track_caller]
fn assert_gate_rejects_task(project: &TestProject, breaking_script: &str) -> ProcessOutput {
    run_harmless_and_breaking_tasks(project, breaking_script, "")
        .assert_output_contains("blocked B the gate `")
}

#[test]
#[ignore = "needs scripts/test"]
fn rustfmt_and_clippy_reject_a_task() {
    for (code, expected) in [
        ("pub const  M: u8 = 1;", "Diff in"),
        ("pub fn get_one() -> u8 {\n    return 1;\n}", "needless_return"),
    ] {
        let project = create_crate("[lints.clippy]\nall = 'warn'\n");
        project.write_file("rustfmt.toml", "").run_shell("cargo fmt");
        commit_crate(&project);
        assert_gate_rejects_task(&project, &format!("echo '{code}' >>src/lib.rs"));
        assert_contains(&project.run_tickoff("log B").stdout, expected);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn ruff_and_mypy_reject_a_task() {
    let config = "[tool.ruff.format]\n[tool.mypy]\n";
    for (code, expected) in
        [("import os", "F401"), ("N  = 1", "would be reformatted"), ("N: str = 1", "[assignment]")]
    {
        let project = create_python_project("pyproject.toml", config);
        assert_gate_rejects_task(&project, &format!("echo '{code}' >app.py"));
        assert_contains(&project.run_tickoff("log B").stdout, expected);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn ruff_fixes_no_file_in_place_even_if_its_settings_say_so() {
    let project = create_python_project("ruff.toml", "fix = true\nfix-only = true\n");
    project.write_file("app.py", "import os\n");
    project.run_plan("--in-place").assert_exit_code(0).assert_output_contains("is dropped");
    assert_eq!(project.read_file("app.py"), "import os\n");
}

#[test]
#[ignore = "needs scripts/test"]
fn pre_commit_rejects_a_task_and_installs_no_hook() {
    let config = "repos:
  - repo: local
    hooks:
      - id: no-debugger
        name: no debugger
        entry: breakpoint
        language: pygrep
        types: [python]
";
    let project = create_python_project(".pre-commit-config.yaml", config);
    assert_gate_rejects_task(&project, "echo 'breakpoint()' >app.py")
        .assert_output_contains("app.py:1:breakpoint()");
    assert!(!project.has_path(".git/hooks/pre-commit"));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_package_script_rejects_a_task() {
    let project = TestProject::new(&build_plan(2));
    let scripts = r#"{"scripts": {"test": "node -e 0", "lint": "node --check app.js"}}"#;
    project.write_file("package.json", scripts).write_file("app.js", "");
    commit_all(&project);
    assert_gate_rejects_task(&project, "echo '}' >app.js");
    assert_contains(&project.run_tickoff("log B").stdout, "SyntaxError");
}
