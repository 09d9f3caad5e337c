//! The debug log, which `TICKOFF_LOG` enables.

use crate::test_project::*;

#[test]
fn the_debug_log_is_off_by_default() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0).assert_output_lacks("DEBUG");
}

#[test]
fn an_invalid_log_filter_is_rejected_before_any_agent_starts() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("TICKOFF_LOG", "debgu");
    project
        .run_plan("")
        .assert_exit_code(2)
        .assert_output_contains("invalid value `debgu` for TICKOFF_LOG");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn the_debug_log_stays_out_of_standard_output_and_the_output_of_checks() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("TICKOFF_LOG", "debug");
    project.add_tickoff_to_path();
    let result = project
        .run_plan("--json --no-base-check --repairs 0 --check 'tickoff --version; false'")
        .assert_exit_code(1);

    let first_line = result.stderr.lines().next().unwrap();
    assert_contains(first_line, concat!("version=\"", env!("CARGO_PKG_VERSION")));
    assert_contains(first_line, std::env::consts::OS);
    assert_contains(&result.stderr, "command=\"run\"");
    assert!(!result.parse_json_lines().is_empty());
    let logs = project.run_shell("cat .git/tickoff/runs/*/*.log");
    assert_contains(&logs, concat!("tickoff ", env!("CARGO_PKG_VERSION")));
    assert_lacks(&logs, "DEBUG");
}

#[test]
fn the_debug_log_lists_settings_without_credentials_or_prompts() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("TICKOFF_LOG", "debug").set_env("DEPLOY_TOKEN", "vK3q9ZpLw7XbN2mRt8Yc");
    project.write_file(".env", "API_SECRET=Hs5dF1gJ4kQ6uE0aWz3x\n");
    project.write_file("tickoff.toml", "retries = 7\n");
    let result = project
        .run_plan(
            "--check ': vK3q9ZpLw7XbN2mRt8Yc Hs5dF1gJ4kQ6uE0aWz3x' --taskprompt 'private text' \
             --notify 'command:: private-target'",
        )
        .assert_exit_code(0);

    assert_contains(&result.stderr, "name=\"retries\" layer=Project value=7");
    assert_contains(&result.stderr, "name=\"check\" layer=Flag");
    for hidden in ["vK3q9ZpLw7XbN2mRt8Yc", "Hs5dF1gJ4kQ6uE0aWz3x", "private text", "private-target"]
    {
        assert_lacks(&result.stderr, hidden);
    }
}

#[test]
fn the_debug_log_omits_the_credentials_of_urls() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("TICKOFF_LOG", "debug");
    let result = project.run_plan("--setup ': https://user:hunter@example.invalid/simple'");
    let trace = result.assert_exit_code(0).stderr;
    assert_contains(&trace, "https://example.invalid/simple");
    assert_lacks(&trace, "hunter");
}

#[test]
fn the_debug_log_traces_processes_and_git_commands() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("TICKOFF_LOG", "debug");
    let result = project.run_plan("--check 'test -d .'").assert_exit_code(0);

    assert_contains(&result.stderr, r#"program=sh arguments=["-c", "test -d ."] directory="#);
    assert_contains(&result.stderr, "exit=Code(0)");
    assert_contains(&result.stderr, r#"arguments=["version"]"#);
    assert_contains(&result.stderr, "git exited");
}
