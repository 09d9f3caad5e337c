//! Slot isolation with real package managers, offline. `scripts/test` installs them.

mod compiled;
mod gates;
mod lock_files;
mod node;
mod python;

use std::path::PathBuf;

pub use self::compiled::write_maven_project;
use crate::test_project::*;

pub fn get_toolchains_directory() -> PathBuf {
    std::env::var_os("REAL_TOOLCHAINS").expect("scripts/test sets REAL_TOOLCHAINS").into()
}

/// Puts programs that `scripts/test` has installed on the project's `PATH`.
fn add_programs(project: &TestProject, names: &[&str]) {
    for name in names {
        let program = get_toolchains_directory().join("bin").join(name);
        project.install_stub(name, &format!("exec '{}' \"$@\"", program.display()));
    }
}

fn commit_all(project: &TestProject) {
    project.run_shell("git add -A && git commit -qm 'Add the project'");
}

/// Runs a harmless task A, and a task B whose agent runs `breaking_script`. Only A may land.
#[track_caller]
fn assert_only_harmless_task_lands(
    project: &TestProject,
    breaking_script: &str,
    options: &str,
) -> ProcessOutput {
    run_harmless_and_breaking_tasks(project, breaking_script, options)
        .assert_output_contains("the check failed")
}

/// Asserts that task A lands, and that task B, which runs `breaking_script`, does not.
#[track_caller]
fn run_harmless_and_breaking_tasks(
    project: &TestProject,
    breaking_script: &str,
    options: &str,
) -> ProcessOutput {
    project.set_agent_script(&format!(
        "if [ $id = B ]; then ({breaking_script}) >&2 || exit; fi; finish_task"
    ));
    let result = project.run_plan(&format!("--repairs 0 {options}")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "x_", "{}", result.stdout);
    assert_eq!(project.read_git_status(), "");
    result
}

#[track_caller]
fn assert_check_log_contains(project: &TestProject, expected: &str) {
    assert_contains(&project.run_shell("cat .git/tickoff/runs/*/*check.log"), expected);
}
