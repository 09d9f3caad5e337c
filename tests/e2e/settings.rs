//! The precedence of settings: flag, environment, the repository's file, then the user's file.

use crate::test_project::*;

#[test]
fn each_layer_overrides_those_below_it() {
    let mut project = TestProject::new(&build_plan(1));
    project.write_file(
        "../home/.config/tickoff/tickoff.toml",
        "model = 'users'\ndry_run = true\nharness-args = ['--x', 'a b']",
    );
    project.run_plan("").assert_output_contains("--model users --x 'a b'");
    project
        .write_file("tickoff.toml", "\u{feff}model = 'projects'\r\n")
        .run_plan("")
        .assert_output_contains("--model projects");
    project.set_env("TICKOFF_MODEL", "environments").set_env("TICKOFF_HARNESS_ARGS", "--y 'c d'");
    project.run_plan("").assert_output_contains("--model environments --y 'c d'");
    project.run_tickoff("run plan.md -m flags -- -z").assert_output_contains("--model flags -z\n");
    project
        .set_env("TICKOFF_DRY_RUN", "0")
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("Landed 1 task");
}

#[test]
fn of_two_opposite_settings_the_higher_layer_wins() {
    let project = TestProject::new(&build_plan(4));
    project
        .write_file("tickoff.toml", "check = 'false'\nonce = true")
        .run_plan("--no-check -n 2")
        .assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "xx__");
    project
        .write_file("tickoff.toml", "no-check = true")
        .run_plan("--check false")
        .assert_exit_code(1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_project_cannot_turn_the_users_sandbox_off() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("../home/.config/tickoff/tickoff.toml", "sandbox = true");
    project.write_file("tickoff.toml", "sandbox = false").install_stub("bwrap", "exit 1");
    project.run_plan("").assert_exit_code(2).assert_output_contains("--sandbox needs");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn test_settings_that_cannot_work_are_rejected_before_an_agent_starts() {
    let project = TestProject::new(&build_plan(1));
    for (arguments, expected) in [
        ("--require-tests --no-check", "--require-tests cannot be used with --no-check"),
        ("--require-tests --in-place", "--require-tests cannot be used with a run in place"),
        ("--require-tests --check-at end", "--require-tests cannot be used with --check-at end"),
        ("--check-report a.xml --no-check", "--check-report cannot be used with --no-check"),
        ("--check-report /reports/a.xml", "expected a relative path"),
        ("--check-report ../a.xml", "expected a relative path"),
        ("--check-report ''", "expected a relative path"),
        ("--check-report 'a[.xml'", "unclosed character class"),
    ] {
        project.run_plan(arguments).assert_exit_code(2).assert_output_contains(expected);
    }
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn no_check_overrides_the_report_globs_of_a_lower_layer() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("tickoff.toml", "check = 'false'\ncheck-report = ['a.xml', '{b,c}/*.xml']");
    project.run_plan("--no-check").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "x");
}
