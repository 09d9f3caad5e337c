//! Harnesses from `tickoff.toml`, and fallbacks.

use crate::test_project::*;

fn create_project_with_harness(plan: &str, definition: &str, script: &str) -> TestProject {
    let project = TestProject::new(plan);
    project
        .commit_file("tickoff.toml", &format!("[harnesses.mine]\n{definition}\n"))
        .install_stub("mine", script);
    project
}

#[test]
fn a_plain_command_gets_its_prompt_in_any_of_three_ways_and_repairs_in_a_fresh_session() {
    for (command, read) in [
        ("mine", "cat"),
        ("mine -x {prompt}", r#"printf %s "$2""#),
        ("mine {prompt-file}", r#"cat "$1""#),
    ] {
        let script = format!(
            "{read} >$OUT/$TICKOFF_ATTEMPT; echo $TICKOFF_ATTEMPT >n; printf '\\033[1mOUTCOME: done\\r\\n'"
        );
        let project = create_project_with_harness(
            "- [ ] Do $(it)\n",
            &format!("command = '{command}'"),
            &script,
        );
        project
            .run_plan("-H mine --no-base-check --check 'grep 2 n'")
            .assert_exit_code(0)
            .assert_output_contains("cost unknown. Tokens: n/a");
        let repair = project.read_recording("2");
        for part in ["OUTCOME: done", "Do $(it)", "The check `grep 2 n` failed"] {
            assert_contains(&repair, part);
        }
    }
}

#[test]
fn a_prompt_too_long_for_an_argument_comes_in_a_file() {
    let plan = format!("{}\n{}", "Some context. ".repeat(22_000), build_plan(1));
    let script =
        r#"file=${1#Read all of }; grep -c 'Do A' "${file%, and*}" >n; echo OUTCOME: done"#;
    let project = create_project_with_harness(&plan, "command = ['mine', '{prompt}']", script);
    project.run_plan("-H mine").assert_exit_code(0);
    assert_eq!(project.read_file("n"), "1\n");
}

#[test]
fn an_echoed_prompt_is_not_a_response_and_exit_code_0_means_done_only_with_done_on_exit() {
    let project = create_project_with_harness(&build_plan(1), "command = 'mine'", "cat; touch b");
    project
        .run_plan("-H mine")
        .assert_exit_code(1)
        .assert_output_contains("the agent gave no outcome");
    project.run_tickoff("loop -H mine -n 1 --prompt 'Say\nALL DONE'").assert_exit_code(1);
    project.run_shell("rm b");
    project.commit_file("tickoff.toml", "[harnesses.mine]\ncommand = 'mine'\ndone-on-exit = true");
    project
        .install_stub("mine", "touch a; exit 3")
        .run_plan("-H mine --retries 0")
        .assert_exit_code(1)
        .assert_output_contains("exit code 3");
    project
        .install_stub("mine", "sleep 0.5; touch a")
        .run_plan("-H mine --watchdog 0.1")
        .assert_exit_code(0);
}

#[test]
fn the_model_and_the_mode_reach_a_plain_command() {
    let definition = "command = './bin/mine'\nmodel-flag = '--llm'\nbypass-args = '--yes --really'";
    let project = create_project_with_harness(&build_plan(1), definition, "");
    project
        .run_plan("-H mine -m big -P bypass --dry-run -- -v")
        .assert_output_contains("/./bin/mine' --yes --really --llm big -v");
}

#[test]
fn an_invalid_harness_definition_or_name_is_reported() {
    for (definition, arguments, expected_error) in [
        ("command = 'mine'\nprotocoll = 'acp'", "", "line 3: unknown field `protocoll`"),
        ("command = 'mine'\nprotocol = 'grpc'", "", "line 3: unknown variant `grpc`"),
        ("", "", "missing field `command`"),
        ("command = []", "", "the command line is empty"),
        ("command = 3", "", "a list of arguments"),
        (r#"command = "sh -c 'mine {prompt}'""#, "", "whole argument"),
        ("command = 'mine'", "-H min", "kiro, mine, opencode,"),
        ("command = 'absent'", "--fallback mine", "`absent` is not on PATH"),
        ("command = 'mine'", "-H mine -m big", "cannot be given a model"),
        ("command = 'mine'", "-H mine --max-tokens 1M", "neither tokens nor cost"),
        ("command = 'mine'", "-H codex --max-cost 5", "also set --max-tokens"),
    ] {
        let project = create_project_with_harness(&build_plan(1), definition, "");
        project
            .install_stub("codex", "")
            .run_plan(arguments)
            .assert_exit_code(2)
            .assert_output_contains(expected_error);
    }
}

const LIMITED: &str = "echo half >>$id.txt; emit_tool_call Write; emit_usage_limit $(($(date +%s) + $SECONDS_LEFT)); emit_error Limited";

#[test]
fn a_fallback_continues_from_the_work_of_a_limited_agent() {
    let mut project = create_project_with_harness(
        &build_plan(2),
        "command = 'mine'",
        "echo whole >>$TICKOFF_TASK_ID.txt; echo OUTCOME: done",
    );
    project.set_env("SECONDS_LEFT", "3600").set_agent_script(LIMITED);
    let result = project
        .run_plan("--fallback small,mine -m big -- --verbose")
        .assert_exit_code(0)
        .assert_output_lacks("paused");
    result
        .assert_output_contains("fallback A goes to Claude Code, model small")
        .assert_output_contains("fallback B goes to mine");
    assert!(project.read_recording("A.2.args").ends_with("--model\nsmall\n--verbose\n"));
    assert_eq!(
        (project.read_agent_calls(), project.read_file("A.txt")),
        ("A A".into(), "half\nhalf\nwhole\n".into())
    );
}

#[test]
fn a_broken_fallback_is_disabled_and_the_task_waits_for_the_primary_agent() {
    let mut project = TestProject::new(&build_plan(1));
    project.set_env("SECONDS_LEFT", "3").install_stub("codex", "echo 'Not logged in' >&2; exit 1");
    project.set_agent_script(&format!("if [ $attempt = 1 ]; then {LIMITED}; else finish_task; fi"));
    project
        .run_plan("--fallback codex")
        .assert_exit_code(0)
        .assert_output_contains("the fallback agent is disabled: Codex cannot log in");
}

/// An ACP agent that records its arguments, and completes its task.
const ACP_AGENT: &str = r#"
    echo "$*" >"$OUT/arguments"
    read -r request; echo '{"id":0,"result":{"protocolVersion":1}}'
    read -r request || exit 0; echo '{"id":1,"result":{"sessionId":"s"}}'
    read -r request; touch work
    echo '{"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"OUTCOME: done"}}}}'
    echo '{"id":3,"result":{"stopReason":"end_turn"}}'"#;

#[test]
fn each_preset_starts_its_program_as_an_acp_agent() {
    for (name, program) in [("cursor", "cursor-agent"), ("goose", "goose"), ("kiro", "kiro-cli")] {
        let project = TestProject::new(&build_plan(1));
        project
            .install_stub(program, ACP_AGENT)
            .run_plan(&format!("-H {name}"))
            .assert_exit_code(0);
        assert_eq!(project.read_recording("arguments"), "acp\n");
        project
            .run_tickoff(&format!("doctor -H {name}"))
            .assert_exit_code(0)
            .assert_output_contains("supports version 1 of ACP");
    }
}

#[test]
fn an_acp_agent_is_cancelled_at_a_timeout_and_reports_its_usage() {
    let script = r#"
        read -r request; echo '{"id":0,"result":{"protocolVersion":1}}'
        read -r request; echo '{"id":1,"result":{"sessionId":"s"}}'
        read -r request; read -r request; echo "$request" >"$OUT/request"
        echo '{"id":3,"result":{"stopReason":"cancelled","usage":{"inputTokens":77}}}'"#;
    let project =
        create_project_with_harness(&build_plan(1), "command = 'mine'\nprotocol = 'acp'", script);
    project.run_plan("-H mine --timeout 3s").assert_exit_code(1).assert_output_contains("77 in");
    assert_contains(&project.read_recording("request"), "session/cancel");
}

#[test]
fn without_claude_code_the_installed_agent_is_the_default() {
    let mut project = TestProject::new(&build_plan(2));
    project.install_stub("kiro-cli", ACP_AGENT);
    project.run_shell("for name in git sh touch; do ln -s $(command -v $name) ~/bin; done");
    project.run_plan("--dry-run").assert_output_contains("claude -p");

    let path = project.home.join("bin");
    project.set_env("PATH", path);
    project.run_plan("-H claude").assert_exit_code(2).assert_output_contains("is not on PATH");
    project
        .run_plan("--once")
        .assert_output_contains("Claude Code is not installed, so kiro is used");
    assert_eq!(project.read_checkboxes(), "x_");
}
