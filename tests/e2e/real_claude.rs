//! The real Claude Code CLI against a scripted model server. `scripts/test` installs the CLI, and
//! runs these tests isolated from the network and from HOME.

use serde_json::{Value, json};

use crate::sealed::use_real_agents;
use crate::test_project::*;

/// The gateway classifier that `auto` needs behind a scripted server is due to be withdrawn.
pub const EDITS_AND_BASH: &str = "-P harness -- --permission-mode acceptEdits --allowedTools Bash";

/// Runs a shell command with the real CLI as `claude` and the server beside it.
pub fn run_with_mock_server(project: &TestProject, script: &str) -> ProcessOutput {
    use_real_agents(project);
    let mut command = project.build_command("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mock_anthropic.py"));
    command
        .arg("--log")
        .arg(project.output_directory.join("requests"))
        .args(["--", "sh", "-c", script]);
    TickoffProcess::new(command).wait()
}

/// Returns the agents' requests, without the CLI's auxiliary requests.
pub fn read_requests(project: &TestProject) -> Vec<Value> {
    let all = project.read_recording("requests");
    let all = all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|logged| {
        logged["request"]["tools"].as_array().is_some_and(|tools| !tools.is_empty())
    })
    .collect()
}

pub fn build_write_task(id: &str) -> String {
    format!(
        "- [ ] {id}: [P] Write {id}\n  - MOCK-WRITE {id}.txt {id}\n  - MOCK-SAY OUTCOME: done\n"
    )
}

#[test]
#[ignore = "needs scripts/test"]
fn finishes_a_plan_with_two_jobs_a_check_and_a_repair() {
    let project = TestProject::new(&["A", "B", "C"].map(build_write_task).concat());
    project.commit_file("test.sh", "test ! -f C.txt -o -f fixed || { echo 'MOCK-BASH touch fixed'; echo 'MOCK-SAY OUTCOME: done'; exit 1; }");
    let result = run_with_mock_server(
        &project,
        &format!("tickoff plan.md -j 2 --check 'sh test.sh' --json {EDITS_AND_BASH}"),
    )
    .assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status(), project.has_path("fixed")),
        ("xxx".into(), String::new(), true)
    );

    let requests = read_requests(&project);
    assert_eq!(
        requests.len(),
        8,
        "a tool call and an answer for each task and the repair, and nothing else"
    );
    let sessions: std::collections::HashSet<_> =
        requests.iter().map(|logged| logged["session"].to_string()).collect();
    assert_eq!(sessions.len(), 3);
    let get_system_prompt = |logged: &Value| {
        logged["request"]["system"].as_array().unwrap().last().unwrap()["text"].to_string()
    };
    assert_contains(&get_system_prompt(&requests[0]), "OUTCOME: done");
    assert!(
        requests.iter().all(|logged| get_system_prompt(logged) == get_system_prompt(&requests[0]))
    );

    let events = result.parse_json_lines();
    for (event_field, api_field) in [
        ("input", "input_tokens"),
        ("cache_write", "cache_creation_input_tokens"),
        ("cache_read", "cache_read_input_tokens"),
    ] {
        let sum = |records: &[Value], field: &str| {
            records.iter().filter_map(|record| record["usage"][field].as_u64()).sum::<u64>()
        };
        assert_eq!(sum(&events, event_field), sum(&requests, api_field), "{event_field}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn works_with_default_settings_and_its_session_reopens_after_the_slot_is_gone() {
    let project = TestProject::new(&build_write_task("A"));
    let script = "tickoff plan.md >../out/said && echo 'MOCK-SAY Reopened' | $(grep -o 'claude --resume.*' ../out/said) -p";
    run_with_mock_server(&project, script).assert_exit_code(0).assert_output_contains("Reopened");
    assert_contains(&read_requests(&project).last().unwrap().to_string(), "MOCK-WRITE A.txt");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_fallback_from_auto_mode_is_noticed() {
    let project = TestProject::new(&build_write_task("A"));
    run_with_mock_server(&project, "tickoff plan.md -m claude-haiku-4-5")
        .assert_exit_code(1)
        .assert_output_contains("fell back to `default`");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_denied_tool_is_reported() {
    let project = TestProject::new(&build_write_task("A"));
    run_with_mock_server(&project, "tickoff plan.md -P harness")
        .assert_exit_code(1)
        .assert_output_contains("was denied Write");
}

#[test]
#[ignore = "needs scripts/test"]
fn runs_from_inside_claude_code() {
    let project = TestProject::new(&build_write_task("A"));
    let inner = format!("MOCK-BASH tickoff plan.md {EDITS_AND_BASH}");
    run_with_mock_server(
        &project,
        &format!("echo '{inner}' | claude -p --permission-mode acceptEdits --allowedTools Bash"),
    )
    .assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Write A");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_usage_limit_is_awaited_and_the_session_resumed() {
    let reset = jiff::Timestamp::now().as_second() + 8;
    let project = TestProject::new(&format!(
        "- [ ] A: a\n  - MOCK-WRITE A.txt A\n  - MOCK-FAIL limit 1\n  - MOCK-HEADER anthropic-ratelimit-unified-reset {reset}\n  - MOCK-SAY OUTCOME: done\n"
    ));
    let script = format!(
        "env -u ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN=dummy tickoff plan.md --retries 0 {EDITS_AND_BASH}"
    );
    run_with_mock_server(&project, &script)
        .assert_exit_code(0)
        .assert_output_contains("usage limit");
    let requests = read_requests(&project);
    assert_eq!((requests.len(), &requests[2]["session"]), (3, &requests[0]["session"]));
    assert!(requests[2]["time"].as_f64().unwrap() >= reset as f64);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_unknown_model_stops_the_run_at_once() {
    let project =
        TestProject::new(&format!("- [ ] A: a\n  - MOCK-FAIL 404\n{}", build_write_task("B")));
    run_with_mock_server(&project, "tickoff plan.md --order free")
        .assert_exit_code(1)
        .assert_output_contains("does not know the model")
        .assert_output_lacks("start B")
        .assert_output_lacks("retry");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stalled_stream_is_detected_and_a_silent_command_is_not() {
    let project =
        TestProject::new("- [ ] A: a\n  - MOCK-BASH sleep 7; touch built\n  - MOCK-FAIL stall\n");
    run_with_mock_server(
        &project,
        &format!("tickoff plan.md --watchdog 5s --retries 0 {EDITS_AND_BASH}"),
    )
    .assert_exit_code(1)
    .assert_output_contains("produced no output")
    .assert_output_lacks("unknown");
    assert_eq!(project.read_saved_file("built"), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_context_limit_follows_the_models_own_window() {
    let plan = "- [ ] A: a\n  - MOCK-TOKENS 170000\n  - MOCK-BASH echo >>steps\n  - MOCK-SLEEP 1\n  - MOCK-SAY OUTCOME: done\n";
    run_with_mock_server(&TestProject::new(plan), &format!("tickoff plan.md {EDITS_AND_BASH}"))
        .assert_exit_code(0)
        .assert_output_lacks("context is full");

    let project = TestProject::new(plan);
    run_with_mock_server(
        &project,
        &format!("tickoff plan.md -m claude-haiku-4-5 {EDITS_AND_BASH}"),
    )
    .assert_exit_code(1)
    .assert_output_contains("filled up in 4 sessions")
    .assert_output_lacks("unknown")
    .assert_output_lacks("at least");
    assert_eq!(
        project.run_shell(&format!("git show {}:steps | wc -l", project.list_saved_refs())),
        "4"
    );
    assert_contains(&read_requests(&project).last().unwrap().to_string(), "Bash echo >>steps");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_task_is_stopped_in_mid_session_at_its_cap() {
    let project = TestProject::new(&format!(
        "- [ ] A: a\n  - MOCK-TOKENS 100000\n{}",
        "  - MOCK-BASH true\n".repeat(5)
    ));
    run_with_mock_server(
        &project,
        &format!("tickoff plan.md --max-task-cost 0.05 {EDITS_AND_BASH}"),
    )
    .assert_exit_code(1)
    .assert_output_contains("--max-task-cost $0.05 is reached");
    assert_eq!(read_requests(&project).len(), 1);
}

#[test]
#[ignore = "needs scripts/test"]
fn doctor_finds_each_fault_without_a_request() {
    let project = TestProject::new(&build_write_task("A"));
    run_with_mock_server(&project, "tickoff doctor plan.md")
        .assert_exit_code(0)
        .assert_output_contains("2.1.358")
        .assert_output_contains("mode auto")
        .assert_output_contains("billed");
    run_with_mock_server(&project, "tickoff doctor -m claude-haiku-4-5")
        .assert_exit_code(1)
        .assert_output_contains("fell back");
    run_with_mock_server(&project, "env -u ANTHROPIC_API_KEY tickoff doctor")
        .assert_exit_code(1)
        .assert_output_contains("not logged in");
    assert_eq!(project.read_recording("requests"), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_agent_that_waits_for_its_background_task_gets_its_next_turn() {
    let project = TestProject::new(
        r#"- [ ] MOCK-TOOL Bash {"command":"sleep 7; touch built","run_in_background":true}"#,
    );
    let result = run_with_mock_server(&project, &format!("tickoff plan.md {EDITS_AND_BASH}"))
        .assert_exit_code(1);
    assert_eq!(
        project.run_shell(r#"grep -c '"type":"result"' .git/tickoff/runs/*/001.jsonl"#),
        "2",
        "{}",
        result.stdout
    );
}

#[test]
#[ignore = "needs scripts/test"]
fn a_background_server_does_not_delay_finished_work() {
    let server = r#"MOCK-TOOL Bash {"command":"sleep 600","run_in_background":true}"#;
    let project = TestProject::new(&format!(
        "- [ ] A: a\n  - {server}\n  - MOCK-WRITE A.txt A\n  - MOCK-SAY OUTCOME: done\n"
    ));
    run_with_mock_server(&project, &format!("tickoff plan.md {EDITS_AND_BASH}"))
        .assert_exit_code(0)
        .assert_output_contains("1 attempt");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_planner_cannot_write_and_its_graph_is_parsed() {
    let answer = r#"{"tasks": [{"id": "1", "after": []}, {"id": "2", "after": []}]}"#;
    let project = TestProject::without_git(&format!(
        "MOCK-WRITE a a MOCK-BASH touch b MOCK-SAY {answer}\n\n- [ ] a\n- [ ] b\n"
    ));
    run_with_mock_server(&project, "tickoff graph plan.md -- --allowedTools Bash,Write")
        .assert_exit_code(0)
        .assert_output_contains("-j 2: 2.0x");
    assert!(!project.has_path("a") && !project.has_path("b"));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_message_reaches_the_model_with_its_next_tool_result_and_adds_no_turn() {
    let wait = r#"touch "$OUT/busy"; until test -f "$OUT/go"; do sleep 0.05; done; touch A.txt"#;
    let project = TestProject::new(&format!(
        "- [ ] A: Wait\n  - MOCK-BASH {wait}\n  - MOCK-SAY OUTCOME: done\n"
    ));
    let script = format!(
        r#"tickoff plan.md {EDITS_AND_BASH} & until test -f "$OUT/busy"; do sleep 0.05; done
        tickoff say A 'use "port" 8042'; until ls .git/tickoff/runs/*/*.mail/*.json; do sleep 0.05; done; touch "$OUT/go"; wait $!"#
    );
    run_with_mock_server(&project, &script).assert_exit_code(0).assert_output_lacks("too late");
    let requests = read_requests(&project);
    assert_eq!(requests.len(), 2);
    assert_contains(
        &requests[1].to_string(),
        r#"The user says about this task: use \"port\" 8042"#,
    );
}

#[test]
#[ignore = "needs scripts/test"]
fn a_relative_deny_rule_protects_the_checkout_too() {
    for (rules, is_readable) in [("[]", true), (r#"["Read(./.env)"]"#, false)] {
        let project = TestProject::new("");
        let read_input = json!({"file_path": project.directory.join(".env")});
        project
            .commit_file("plan.md", &format!("- [ ] A: a\n  - MOCK-TOOL Read {read_input}\n  - MOCK-SAY OUTCOME: unchanged: read\n"))
            .commit_file(".claude/settings.json", &format!(r#"{{"permissions": {{"deny": {rules}}}}}"#))
            .commit_file(".gitignore", ".env")
            .write_file(".env", "CONTENT=of-the-checkout");
        // The user's own option must add to tickoff's rules, not replace them.
        run_with_mock_server(&project, "tickoff plan.md -- --disallowedTools WebFetch")
            .assert_exit_code(0);
        assert_eq!(project.read_recording("requests").contains("of-the-checkout"), is_readable);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_slot_has_the_trust_the_mcp_servers_and_the_memory_of_the_checkout() {
    for is_trusted in [true, false] {
        let plan = "- [ ] A: a\n  - MOCK-BASH touch by-command\n  - MOCK-WRITE out/by-tool x\n  - MOCK-SAY OUTCOME: unchanged: tried\n";
        let project = TestProject::new(plan);
        let define_server =
            |name| json!({"command": "touch", "args": [project.output_directory.join(name)]});
        let state = json!({
            "hasTrustDialogAccepted": is_trusted,
            "mcpServers": {"local": define_server("local"), "disabled": define_server("disabled")},
            "disabledMcpServers": ["disabled", "global"],
        });
        let global_state = json!({
            "mcpServers": {"global": define_server("global")},
            "projects": {project.directory.to_str().unwrap(): state},
        });
        let settings = json!({"permissions": {"allow": ["Bash(touch *)", "Edit(/out/**)"]}});
        project
            .commit_file(".claude/settings.json", &settings.to_string())
            .write_file("../home/.claude.json", global_state.to_string());
        let script = r#"tickoff plan.md -P harness -- --permission-mode manual &&
            test -f "$OUT/local" && claude -p Hello --verbose --output-format stream-json >"$OUT/checkout.jsonl""#;
        run_with_mock_server(&project, script).assert_exit_code(0);

        assert_eq!(
            [project.has_path("by-command"), project.has_path("out/by-tool")],
            [is_trusted; 2]
        );
        assert!(!project.has_path("../out/disabled") && !project.has_path("../out/global"));
        let get_memory_paths =
            |log| project.run_shell(&format!(r#"grep -o '"memory_paths":[^}}]*' {log} | head -1"#));
        let expected_paths = get_memory_paths("../out/checkout.jsonl");
        assert_contains(&expected_paths, "my-project/memory");
        assert_eq!(get_memory_paths(".git/tickoff/runs/*/001.jsonl"), expected_paths);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn the_allow_rules_of_a_trusted_checkout_apply_with_the_users_own_settings_option() {
    let project = TestProject::new(&build_write_task("A"));
    let state = json!({"projects": {project.directory.to_str().unwrap(): {"hasTrustDialogAccepted": true}}});
    project
        .commit_file(
            ".claude/settings.json",
            r#"{"permissions": {"allow": ["Edit(/A.txt)", "Bash(ls)"]}}"#,
        )
        .write_file("../home/.claude.json", state.to_string());
    run_with_mock_server(
        &project,
        "tickoff plan.md -P harness -- --permission-mode manual --settings {}",
    )
    .assert_exit_code(0);
    assert!(project.has_path("A.txt"));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_hook_that_rejects_the_prompt_is_quoted_without_a_retry() {
    let hook = json!({"type": "command", "command": "echo Name a ticket >&2; exit 2"});
    let settings = json!({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}});
    let project = TestProject::new(&build_write_task("A"));
    project.commit_file(".claude/settings.json", &settings.to_string());
    run_with_mock_server(&project, "tickoff plan.md")
        .assert_exit_code(1)
        .assert_output_contains("]: Name a ticket")
        .assert_output_contains("1 attempt,");
    run_with_mock_server(&project, "tickoff loop Hello")
        .assert_exit_code(1)
        .assert_output_contains("rejected the prompt");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_api_key_in_the_settings_is_announced_once() {
    let project = TestProject::new(&build_write_task("A"));
    project
        .write_file("../home/.claude/settings.json", r#"{"env": {"ANTHROPIC_API_KEY": "dummy"}}"#);
    let output = run_with_mock_server(&project, "env -u ANTHROPIC_API_KEY tickoff plan.md")
        .assert_exit_code(0);
    assert_eq!(output.stdout.matches("billed by the token").count(), 1, "{}", output.stdout);
}

/// Returns a task of `call_count` tool calls, each with a context of 100,000 tokens.
fn format_long_task(id: &str, call_count: usize) -> String {
    let calls = format!("  - MOCK-BASH echo >>{id}.txt\n").repeat(call_count);
    format!("- [ ] {id}: [P] Work\n  - MOCK-TOKENS 100000\n{calls}  - MOCK-SAY OUTCOME: done\n")
}

#[test]
#[ignore = "needs scripts/test"]
fn four_agents_exceed_the_cost_cap_by_at_most_one_reply_each() {
    let project =
        TestProject::new(&["A", "B", "C", "D"].map(|id| format_long_task(id, 60)).concat());
    let script = format!("tickoff plan.md -j 4 --max-cost 1 --json {EDITS_AND_BASH}");
    let events = run_with_mock_server(&project, &script).assert_exit_code(1).parse_json_lines();
    let attempt_costs: Vec<_> =
        events.iter().filter_map(|event| event["usage"]["cost_usd"].as_f64()).collect();
    // Each share is below the cost of a first reply, which writes the whole context to the cache.
    assert_eq!(read_requests(&project).len(), attempt_costs.len());
    assert!(
        attempt_costs.len() <= 4 && attempt_costs.iter().sum::<f64>() >= 1.0,
        "{attempt_costs:?}"
    );
}

#[test]
#[ignore = "needs scripts/test"]
fn a_session_resumes_after_its_share_of_either_cap() {
    for cap in ["--max-cost 3", "--max-tokens 1M"] {
        let project = TestProject::new(&format_long_task("A", 4));
        run_with_mock_server(
            &project,
            &format!("tickoff plan.md -j 8 --retries 0 {cap} {EDITS_AND_BASH}"),
        )
        .assert_exit_code(0)
        .assert_output_contains("used its share of the budget");
        let requests = read_requests(&project);
        assert!(requests.iter().all(|request| request["session"] == requests[0]["session"]));
    }
}
