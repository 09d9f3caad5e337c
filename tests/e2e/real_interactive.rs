//! The real Claude Code CLI on a terminal, and with the plugin.

use serde_json::json;

use crate::pty_session::PtySession;
use crate::real_claude::{EDITS_AND_BASH, build_write_task, read_requests, run_with_mock_server};
use crate::sealed::use_real_agents;
use crate::test_project::*;

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");

/// Starts an interactive run, with the first-start dialogs already accepted.
fn start_interactive_run(project: &TestProject, arguments: &str) -> PtySession {
    use_real_agents(project);
    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {project.directory.to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    project.write_file("../home/.claude.json", state.to_string());
    let server =
        format!("python3 '{SOURCE}/tests/support/mock_anthropic.py' --log $OUT/requests --");
    PtySession::open(project, &format!("{server} tickoff {arguments} {EDITS_AND_BASH} >$OUT/said"))
}

fn submit_message(screen: &PtySession, message: &str) {
    screen.send_keys(message).wait_for_text(message).send_keys("\r");
}

#[test]
#[ignore = "needs scripts/test"]
fn finishes_two_tasks_with_a_typed_message_a_restart_and_a_repair() {
    let question_task =
        "- [ ] B: Ask\n  - MOCK-BASH echo $TICKOFF_ATTEMPT >>B.txt\n  - MOCK-SAY Which colour?\n";
    let project = TestProject::new(&(build_write_task("A") + question_task));
    project.commit_file(
        "test.sh",
        "test -f fixed -o ! -f A.txt || { echo 'MOCK-BASH touch fixed'; echo 'MOCK-SAY OUTCOME: done'; exit 1; }",
    );
    let screen = start_interactive_run(
        &project,
        "plan.md -i --name moss --check 'sh test.sh' --max-context 50k --json",
    );
    screen.wait_for_text("moss · B · Ask").wait_for_text("● Which colour?");
    submit_message(&screen, "MOCK-TOKENS 60000 MOCK-SAY I am full");
    wait_until("a fresh session", || project.read_recording("said").contains("hand_over"));
    wait_until("its answer", || {
        let last = read_requests(&project).pop().unwrap().to_string();
        last.contains("ran out of context") && last.contains("tool_result")
    });
    screen
        .send_keys("MOCK-SAY OUTCOME: done")
        .wait_for_text("❯\u{a0}MOCK-SAY OUTCOME: done")
        .send_keys("\r");
    assert!(screen.wait_for_text("exit code 0.").is_usable());
    assert_eq!(
        (project.read_checkboxes(), project.read_file("B.txt"), project.has_path("fixed")),
        ("xx".into(), "1\n2\n".into(), true)
    );
    assert!(!project.has_path("../home/.claude/settings.json") && !project.has_path(".claude"));

    let output = project.read_recording("said");
    let events: Vec<serde_json::Value> =
        output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let sum = |records: &[serde_json::Value], field: &str| {
        records.iter().filter_map(|record| record["usage"][field].as_f64()).sum::<f64>()
    };
    assert_eq!(
        sum(&events, "cache_read"),
        sum(&read_requests(&project), "cache_read_input_tokens")
    );
    assert!(sum(&events, "cost_usd") > 0.0);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_slot_of_a_trusted_checkout_starts_its_approved_mcp_servers_without_a_dialog() {
    let project = TestProject::new(&build_write_task("A"));
    let server = json!({"command": "touch", "args": [project.output_directory.join("started")]});
    project
        .commit_file(".mcp.json", &json!({"mcpServers": {"project": server}}).to_string())
        .write_file(".claude/settings.local.json", r#"{"enabledMcpjsonServers": ["project"]}"#);
    start_interactive_run(&project, "plan.md -i").wait_for_text("exit code 0.");
    assert!(project.has_path("A.txt") && project.has_path("../out/started"));
}

#[test]
#[ignore = "needs scripts/test"]
fn the_watchdog_ignores_a_session_that_the_user_has_interrupted() {
    let project = TestProject::new("- [ ] MOCK-SLEEP 600\n");
    let screen = start_interactive_run(&project, "plan.md -i --watchdog 5s");
    wait_until("the request", || {
        project.has_path("../out/requests") && !read_requests(&project).is_empty()
    });
    screen.send_keys("\x1b");
    // Sleeps longer than the watchdog timeout, because no event shows that it did not fire.
    std::thread::sleep(std::time::Duration::from_secs(7));
    screen.send_keys("\x03");
    submit_message(&screen, "MOCK-WRITE a a MOCK-SAY OUTCOME: done");
    screen.wait_for_text("exit code 0.");
    assert_contains(&project.read_recording("said"), "1 attempt,");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_plugin_is_valid_and_installs_from_its_marketplace() {
    let script = format!(
        "cd '{SOURCE}' && claude plugin validate --strict . && claude plugin validate --strict plugin && \
         cd \"$REPO\" && claude plugin marketplace add '{SOURCE}' && claude plugin install tickoff@tickoff"
    );
    run_with_mock_server(&TestProject::without_git(""), &script)
        .assert_exit_code(0)
        .assert_output_contains("Successfully installed");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_plugin_starts_shows_and_cancels_runs_without_receiving_their_conversations() {
    let project = TestProject::new(&build_write_task("A"));
    project.write_file(
        "../out/P.md",
        "MOCK-SAY Secret MOCK-BASH echo $$ >$OUT/child.pid; sleep 600 # {{V}}",
    );
    project.commit_file(
        "tickoff.toml",
        "permissions = 'harness'\nharness-args = '--allowedTools Bash,Write'",
    );
    project.write_file("../out/start", r#"/tickoff:loop --file ../out/P.md --name proofreader --var "V=`touch pwned` $(touch pwned) it's""#);
    let script = format!(
        "set -e; parent() {{ claude -p \"$1\" --plugin-dir '{SOURCE}/plugin' --permission-mode default; }}
        parent \"$(cat $OUT/start)\"
        until test -s $OUT/child.pid; do sleep 0.1; done
        parent '/tickoff:status'
        parent '/tickoff:cancel proofreader'
        if kill -0 $(cat $OUT/child.pid); then exit 1; fi
        parent '/tickoff:run plan.md'
        until tickoff status | grep -q finished; do sleep 0.1; done
        parent '/tickoff:help'"
    );
    run_with_mock_server(&project, &script).assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.has_path("pwned")), ("x".into(), false));

    let all =
        read_requests(&project).into_iter().map(|logged| logged["request"]["messages"].to_string());
    let (parents, children): (Vec<_>, Vec<_>) =
        all.partition(|messages| messages.contains("<command-name>"));
    let expected_texts = [
        "tickoff stop proofreader",
        "running: loop, round 1",
        "Stopped proofreader",
        "1 open task",
        "/tickoff:cancel",
    ];
    assert_eq!(parents.len(), expected_texts.len());
    for (messages, expected_text) in parents.iter().zip(expected_texts) {
        assert_contains(messages, expected_text);
        assert_lacks(messages, "Secret");
    }
    assert_contains(&children[0], "# `touch pwned` $(touch pwned) it's");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_message_that_is_typed_during_the_last_reply_is_handled() {
    let project = TestProject::new("- [ ] MOCK-WRITE a red MOCK-SLEEP 4 MOCK-SAY OUTCOME: done\n");
    let screen = start_interactive_run(&project, "plan.md -i");
    screen.wait_for_text("Wrote 1 line");
    submit_message(&screen, "MOCK-SLEEP 1 MOCK-BASH echo blue >a MOCK-SAY OUTCOME: done");
    screen.wait_for_text("exit code 0.");
    assert_eq!(project.read_file("a"), "blue\n");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_interactive_session_works_in_the_sandbox() {
    let project = TestProject::new(&build_write_task("A"));
    assert!(
        start_interactive_run(&project, "plan.md -i --sandbox")
            .wait_for_text("exit code 0.")
            .is_usable()
    );
    assert_eq!(project.read_commit_subjects(), "Start|Write A");
}
