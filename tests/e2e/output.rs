//! The console, the journal and the logs.

use crate::test_project::*;

#[test]
fn json_is_the_journal_line_for_line() {
    let project = TestProject::new(&build_plan(1));
    let result = project.run_plan("--json").assert_exit_code(0);
    assert_eq!(result.stdout.trim_end(), project.run_shell("cat .git/tickoff/runs/*/journal.jsonl .git/tickoff/runs/*/activity.jsonl | LC_ALL=C sort -t Z -k 1,1 -s"));
    assert_eq!(project.run_shell("find .git/tickoff/runs -perm -004"), "");
    let events = result.parse_json_lines();
    let ended = events.iter().find(|event| event["event"] == "task_ended").unwrap();
    assert_eq!(
        (&ended["format"], &ended["commit"]),
        (&1.into(), &project.run_shell("git rev-parse HEAD").into())
    );
    assert_eq!(events.last().unwrap()["event"], "run_ended");
}

#[test]
fn the_log_directory_has_the_transcript_and_every_stream() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("[ $attempt = 1 ] && { echo oops >&2; exit 1; }; finish_task");
    let result = project.run_plan("--log-dir logs --check 'echo fine'").assert_exit_code(0);
    assert_eq!(
        project.run_shell("cd logs/*; echo 0*"),
        "001.attempt2.check.log 001.attempt2.jsonl 001.jsonl 001.stderr.log 001.transcript.log"
    );
    assert_eq!(
        (project.run_shell("cat logs/*/tickoff.log"), project.read_git_status()),
        (result.stdout.trim_end().into(), String::new())
    );
}

#[test]
fn text_from_plans_and_agents_is_not_executed_and_loses_its_control_characters() {
    let project =
        TestProject::new("- [ ] $(touch pwned) `touch pwned` ../..@{ \x1b[2Jtitle\n- [ ] second\n");
    project.set_agent_script(r"if [ $id = 1 ]; then finish_task 'NOTE: \u001b]0;x\u0007note'; else emit_result 'OUTCOME: blocked: \u001b[31mred\u009b'; fi");
    project.run_plan("--dry-run").assert_exit_code(0).assert_output_lacks("\x1b");
    project
        .run_plan("--check true")
        .assert_exit_code(1)
        .assert_output_lacks("\x1b")
        .assert_output_lacks("\u{9b}");
    assert_lacks(&project.run_shell("git log --format=%B"), "\x1b");
    assert_eq!(project.run_shell("find . -name pwned"), "");
}

#[test]
fn a_closed_pipe_does_not_stop_the_run() {
    let project = TestProject::new(&build_plan(2));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(
        project.build_command(TICKOFF).arg("plan.md").stdout(writer).status().unwrap().success()
    );
    assert_eq!(project.read_checkboxes(), "xx");
}

/// Runs the plan in a pseudo-terminal, and returns all output.
fn capture_terminal_output(project: &TestProject) -> Vec<u8> {
    use std::io::Read;
    let (mut terminal, mut child) = project.spawn_tickoff_in_pty("plan.md -j 2 --order free");
    let (mut screen, mut raw_output, mut chunk) =
        (vt100::Parser::new(24, 80, 0), Vec::new(), [0; 4096]);
    while let Ok(length @ 1..) = terminal.read(&mut chunk) {
        raw_output.extend(&chunk[..length]);
        screen.process(&chunk[..length]);
        let rows: Vec<_> = screen.screen().rows(0, 80).collect();
        let has_row_with =
            |parts: &[&str]| rows.iter().any(|row| parts.iter().all(|part| row.contains(part)));
        if ["A Do A", "B Do B"]
            .iter()
            .all(|task| has_row_with(&[task, "12.3k ctx", "Bash make test"]))
            && has_row_with(&["0/2 done"])
        {
            project.write_file("../out/seen", "");
        }
    }
    assert!(child.wait().unwrap().success());
    assert_contains(&screen.screen().contents(), "Landed 2 tasks");
    assert_lacks(&screen.screen().contents(), "ctx");
    raw_output
}

#[test]
fn a_terminal_has_a_live_line_for_each_job_and_no_color_is_respected() {
    for (no_color, coloured) in [("", true), ("1", false)] {
        let mut project = TestProject::new(&build_plan(2));
        project.set_env("NO_COLOR", no_color);
        project.set_agent_script(
            r#"echo '{"type":"assistant","message":{"usage":{"input_tokens":12300},"content":[{"type":"tool_use","name":"Bash","input":{"command":"make test"}}]}}'
            wait_until test -f "$OUT/seen"; finish_task"#,
        );
        assert_eq!(
            String::from_utf8_lossy(&capture_terminal_output(&project)).contains("\x1b[32m"),
            coloured
        );
    }
}
