//! `tickoff demo`.

use crate::test_project::*;

#[test]
fn the_demo_repairs_a_check_and_a_conflict_without_any_configuration() {
    let project = TestProject::without_git("");
    project.write_file("../home/.gitconfig", "[commit]\ngpgSign = true\n");
    project
        .run_tickoff("demo calculator")
        .assert_exit_code(0)
        .assert_output_contains("calls no model")
        .assert_output_contains("the check failed")
        .assert_output_contains("merge conflict")
        .assert_output_lacks("retry")
        .assert_output_contains("attempts, $0.00");
    assert_eq!(
        project.run_shell("cd calculator; sh test.sh; git status --porcelain; cat MANUAL.md"),
        "Operations: add div mul sub"
    );
    assert_eq!(project.read_agent_calls(), "");
    project.run_tickoff("demo calculator").assert_exit_code(2).assert_output_contains("not empty");
}

/// On macOS, `/tmp` and `/var` are symbolic links.
#[test]
fn the_demo_runs_in_a_temporary_directory_behind_a_symbolic_link() {
    let mut project = TestProject::without_git("");
    project.run_shell("mkdir private; ln -s private tmp");
    let link = project.directory.join("tmp");
    project.set_env("TMPDIR", link).run_tickoff("demo").assert_exit_code(0);
}
