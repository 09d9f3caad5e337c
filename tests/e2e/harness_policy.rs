//! The user's configuration, read-only mode and follow-ups, across harnesses.

use serde_json::json;

use crate::test_project::*;

const PLAIN_HARNESS: &str = "[harnesses.mine]\ncommand = 'mine'\n";

#[test]
fn relative_deny_rules_of_every_source_also_cover_the_checkout() {
    let project = TestProject::new(&build_plan(1));
    let format_settings = |rule: &str| json!({"permissions": {"deny": [rule]}}).to_string();
    project
        .commit_file(".claude/settings.json", &format_settings("Read(./.env)"))
        .write_file(".claude/settings.local.json", format_settings("Edit(/keys/**)"))
        .write_file("../home/.claude/settings.json", format_settings("Read(*.pem)"))
        .run_plan("-- --disallowedTools 'WebFetch,Read(./token)'")
        .assert_exit_code(0);
    let checkout = project.directory.display();
    for rule in [
        format!("Read(/{checkout}/**/.env)"),
        format!("Edit(/{checkout}/keys/**)"),
        format!("Read(/{checkout}/**/*.pem)"),
        format!("Read(/{checkout}/**/token)"),
    ] {
        assert_contains(&project.read_recording("A.1.args"), &format!("\n{rule}\n"));
    }
}

#[test]
fn a_linked_worktree_has_the_trust_of_its_main_worktree() {
    let mut project = TestProject::new(&build_plan(1));
    let state = json!({"projects": {project.directory.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    project
        .commit_file(".claude/settings.json", r#"{"permissions": {"allow": ["Bash(make *)"]}}"#)
        .write_file("../home/.claude.json", state.to_string())
        .run_shell("git worktree add -q ../linked");
    project.directory.set_file_name("linked");
    project.run_plan("").assert_exit_code(0);
    assert_contains(&project.read_recording("A.1.args"), r#""allow":["Bash(make *)"]"#);
}

#[test]
fn opencode_gets_the_users_rules_in_their_order() {
    let rules = r#"{"rm *":"allow","* -rf *":"deny"}"#;
    let mut project = TestProject::new("- [ ] a\n- [ ] b\n");
    project
        .set_env("OPENCODE_CONFIG_CONTENT", format!(r#"{{"permission":{{"bash":{rules}}}}}"#))
        .set_env("OPENCODE_PERMISSION", format!(r#"{{"read":{rules}}}"#))
        .install_stub("opencode", r#"env >"$OUT/$TICKOFF_ROLE.env""#);
    project.run_plan("-H opencode --retries 0").assert_exit_code(1);
    assert_contains(&project.read_recording("worker.env"), &format!(r#""bash":{rules}"#));
    project.run_tickoff("graph plan.md -H opencode");
    assert_contains(
        &project.read_recording("planner.env"),
        &format!(r#""read":{rules},"edit":"deny""#),
    );
}

#[test]
fn the_users_arguments_do_not_override_read_only_mode() {
    for (harness, arguments, expected_mode) in [
        ("claude", "--permission-mode acceptEdits", "--permission-mode dontAsk"),
        ("claude", "--dangerously-skip-permissions", "--permission-mode dontAsk"),
        ("claude", "--tools default", "--tools Read,Grep,Glob"),
        ("codex", "-s danger-full-access", "-s read-only"),
        ("codex", "--sandbox=workspace-write", "-s read-only"),
        ("codex", "--yolo", "-s read-only"),
        ("codex", "--approve-for-me", "-s read-only"),
        ("copilot", "--allow-all", "--deny-tool=shell"),
        ("pi", "--tools bash", "--tools read,grep,find,ls"),
        ("qwen", "--yolo", "--approval-mode=default"),
        ("gemini", "--yolo", "--approval-mode default"),
        ("gemini", "--approval-mode auto_edit", "--approval-mode default"),
        ("opencode", "--agent build", "--agent tickoff-reader"),
    ] {
        let project = TestProject::new("- [ ] a\n- [ ] b\n");
        project
            .install_stub(harness, r#"echo "$@" >"$OUT/arguments""#)
            .run_tickoff(&format!("graph plan.md -H {harness} -- {arguments} --other"));
        let recorded = project.read_recording("arguments");
        assert_contains(&recorded, expected_mode);
        assert_contains(&recorded, "--other");
        assert_lacks(&recorded, arguments);
    }
}

#[test]
fn a_review_that_edits_a_file_is_not_an_approval() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("tickoff.toml", PLAIN_HARNESS)
        .install_stub("mine", "echo corrected >A.txt; echo VERDICT: approve")
        .run_plan("--reviewer mine")
        .assert_exit_code(1)
        .assert_output_contains("the reviewer changed A.txt");
    assert_eq!(
        (project.read_checkboxes(), project.read_saved_file("A.txt")),
        ("_".into(), "A".into())
    );

    project.install_stub("mine", "touch .history; echo VERDICT: approve");
    project.run_plan("--reviewer mine").assert_exit_code(0);
}

#[test]
fn a_review_that_runs_a_command_without_requesting_permission_is_not_an_approval() {
    let script = r#"
        send_update() { echo "{\"method\":\"session/update\",\"params\":{\"update\":{$1}}}"; }
        read -r request; echo '{"id":0,"result":{}}'
        read -r request; echo '{"id":1,"result":{"sessionId":"s"}}'
        read -r request
        send_update '"sessionUpdate":"tool_call","kind":"execute","title":"make","status":"completed"'
        send_update '"sessionUpdate":"agent_message_chunk","content":{"text":"VERDICT: approve"}'
        echo '{"id":3,"result":{"stopReason":"end_turn"}}'"#;
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("tickoff.toml", &format!("{PLAIN_HARNESS}protocol = 'acp'"))
        .install_stub("mine", script)
        .run_plan("--reviewer mine")
        .assert_exit_code(1)
        .assert_output_contains("ignored read-only mode: it ran the execute tool call `make`");
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn a_prompt_that_a_hook_rejects_blocks_only_its_task_and_is_not_retried() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"[ $id = A ] || { finish_task; exit; }
        echo '{"type":"system","subtype":"informational","content":"Blocked by hook: name a ticket"}'
        echo '{"type":"result","subtype":"success","is_error":false,"num_turns":0,"result":""}'"#,
    );
    project
        .run_plan("-k")
        .assert_exit_code(1)
        .assert_output_contains("Blocked by hook: name a ticket");
    assert_eq!(
        (project.read_agent_calls(), project.read_checkboxes()),
        ("A B".into(), "_x".into())
    );
}

#[test]
fn an_api_key_that_the_session_reports_is_announced_once() {
    for (source, expected_count) in [("apiKeyHelper", 1), ("none", 0)] {
        let project = TestProject::new(&build_plan(2));
        project.set_agent_script(&format!(
            r#"echo '{{"type":"system","subtype":"init","apiKeySource":"{source}"}}'; finish_task"#
        ));
        let output = project.run_plan("").assert_exit_code(0);
        assert_eq!(output.stdout.matches("billed by the token").count(), expected_count);
    }
}

#[test]
fn an_api_key_in_a_settings_file_is_announced_before_any_agent_starts() {
    let project = TestProject::new(&build_plan(1));
    project.write_file(
        "../home/.claude/settings.json",
        r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "dummy"}}"#,
    );
    let output = project.run_plan("").assert_exit_code(0).assert_output_lacks("dummy");
    assert_contains(output.stdout.split("start A").next().unwrap(), "ANTHROPIC_AUTH_TOKEN in ");
}

#[test]
fn a_plain_command_gets_a_follow_up_with_its_task_and_its_earlier_answer() {
    let project = TestProject::new(&build_plan(1));
    let script = r#"cat >"$OUT/$TICKOFF_ATTEMPT"; touch a
        if [ $TICKOFF_ATTEMPT = 1 ]; then echo Tabs or spaces?; else echo OUTCOME: done; fi"#;
    project.commit_file("tickoff.toml", PLAIN_HARNESS).install_stub("mine", script);
    project.run_plan("-H mine").assert_exit_code(0);
    for expected in ["Do A", "Tabs or spaces?", "did not end with an OUTCOME line"] {
        assert_contains(&project.read_recording("2"), expected);
    }
}

#[test]
fn a_plain_planner_gets_its_rejected_answer_and_the_reason() {
    let project = TestProject::new("- [ ] a\n- [ ] b\n");
    project
        .commit_file("tickoff.toml", PLAIN_HARNESS)
        .install_stub("mine", r#"cat >"$OUT/$TICKOFF_ATTEMPT"; echo Not JSON"#)
        .run_tickoff("graph plan.md -H mine");
    let retry_prompt = project.read_recording("2");
    assert!(retry_prompt.starts_with(&project.read_recording("1")));
    assert_contains(&retry_prompt, "Not JSON");
    assert_contains(&retry_prompt, "Your answer cannot be used");
}
