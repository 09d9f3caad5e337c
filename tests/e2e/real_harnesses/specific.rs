//! Behaviour of particular harnesses that the conformance suite does not cover.

use super::fixture::MockServerProject;
use crate::real_claude::{EDITS_AND_BASH, build_write_task};
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn opencode_names_an_unknown_model() {
    let MockServerProject { project, .. } = &MockServerProject::new(&build_write_task("A"));
    project
        .run_plan("-H opencode -m mock/none")
        .assert_exit_code(1)
        .assert_output_contains("does not know the model")
        .assert_output_contains("1 attempt,");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_custom_acp_agent_continues_after_its_file_tool_is_denied_outside_the_slot() {
    let MockServerProject { project, .. } = &MockServerProject::new("");
    let steps = format!("MOCK-WRITE {}/outside x MOCK-WRITE", project.output_directory.display());
    project
        .commit_file("plan.md", &build_write_task("A").replace("MOCK-WRITE", &steps))
        .run_plan("-H gm")
        .assert_exit_code(0)
        .assert_output_contains("1 attempt,");
    assert_eq!(["A.txt", "../out/outside"].map(|path| project.has_path(path)), [true, false]);
}

#[test]
#[ignore = "needs scripts/test"]
fn tickoff_restricts_file_tools_to_the_slot_and_to_linked_and_temporary_directories() {
    for harness in ["opencode", "pi", "qwen"] {
        let mock_project = MockServerProject::new("");
        let project = &mock_project.use_newer_agent(harness).project;
        let home = project.home.display();
        let steps = format!(
            "MOCK-WRITE {home}/denied x MOCK-WRITE {home}/tmp/allowed x MOCK-WRITE data/allowed x \
             MOCK-BASH echo x >redirected MOCK-WRITE"
        );
        // The user's own hook must not replace that of tickoff.
        let qwen_settings =
            r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#;
        project
            .write_file("../home/.qwen/settings.json", qwen_settings)
            .commit_file(".gitignore", "data")
            .write_file("data/input", "")
            .commit_file("plan.md", &build_write_task("A").replace("MOCK-WRITE", &steps))
            .run_plan(&format!("-H {harness} --link data"))
            .assert_exit_code(0)
            .assert_output_contains("denied write");
        let paths = ["../home/denied", "../home/tmp/allowed", "data/allowed", "redirected"];
        assert_eq!(
            paths.map(|path| project.has_path(path)),
            [false, true, true, true],
            "{harness}"
        );
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn the_edit_hook_denies_a_replacement_outside_the_slot() {
    for harness in ["pi", "qwen"] {
        let mut mock_project = MockServerProject::new("");
        // tickoff must extend the machine's defaults, instead of omitting its hook.
        let defaults_path = mock_project.project.home.join("defaults.json");
        mock_project.project.set_env("QWEN_CODE_SYSTEM_DEFAULTS_PATH", defaults_path);
        let project = &mock_project.use_newer_agent(harness).project;
        let path = project.home.join("notes");
        let arguments = match harness {
            "pi" => {
                serde_json::json!({"path": "~/notes", "edits": [{"oldText": "old", "newText": "new"}]})
            }
            _ => serde_json::json!({"file_path": path, "old_string": "", "new_string": "new"}),
        };
        let steps = format!("MOCK-TOOL edit {arguments} MOCK-WRITE");
        // Qwen Code replaces text only in a file that it has read, or that is new.
        if harness == "pi" {
            project.write_file("../home/notes", "old");
        }
        project
            .write_file("../home/defaults.json", r#"{"general": {"vimMode": true}}"#)
            .commit_file("plan.md", &build_write_task("A").replace("MOCK-WRITE", &steps))
            .run_plan(&format!("-H {harness}"))
            .assert_exit_code(0)
            .assert_output_contains("denied edit");
        assert_lacks(&std::fs::read_to_string(path).unwrap_or_default(), "new");
        assert_contains(&mock_project.read_requests()[1], "it is outside the project");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn an_option_lets_file_tools_edit_another_directory() {
    for (harness, option) in [
        ("opencode", "-P bypass"),
        ("pi", "-P bypass"),
        ("qwen", "-P bypass"),
        ("qwen", r#"-- --include-directories "$OUT""#),
    ] {
        let mock_project = MockServerProject::new("");
        let project = &mock_project.use_newer_agent(harness).project;
        let directory = project.output_directory.display().to_string();
        let steps = format!("MOCK-WRITE {directory}/outside x MOCK-WRITE");
        project
            .commit_file("plan.md", &build_write_task("A").replace("MOCK-WRITE", &steps))
            .run_plan(&format!("-H {harness} {}", option.replace("$OUT", &directory)))
            .assert_exit_code(0);
        assert!(project.has_path("../out/outside"), "{harness} {option}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn gemini_keeps_the_users_own_rules_and_attaches_no_file() {
    let mock_project = MockServerProject::new(
        "- [ ] Mail a@test.sh MOCK-BASH touch no MOCK-BASH mkdir yes MOCK-WRITE a a MOCK-SAY OUTCOME: done\n",
    );
    let rule = "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\ndecision = 'deny'\npriority = 1";
    let (project, plan) = (&mock_project.project, mock_project.project.read_file("plan.md"));
    let named = r#"sed -i 's|^{|{"policyPaths": ["~/named"], // Mine\n|' ~/.gemini/settings.json; mv ~/.gemini/policies ~/named; rm -r a yes"#;
    project.write_file("../home/.gemini/policies/mine.toml", rule);
    for change in ["true", named] {
        project.write_file("plan.md", &plan).run_shell(change);
        project
            .run_plan("-H gemini --in-place")
            .assert_exit_code(0)
            .assert_output_contains("denied run_shell_command");
        assert_eq!((project.has_path("no"), project.has_path("yes")), (false, true));
    }
    assert_lacks(&mock_project.read_requests()[0], "test -f fixed");
}

#[test]
#[ignore = "needs scripts/test"]
fn each_harness_runs_a_loop_and_is_terminated_at_the_iteration_string() {
    for harness in ["opencode", "codex", "gemini", "oc"] {
        let MockServerProject { project, .. } = &MockServerProject::new("");
        let first = "--prompt 'MOCK-WRITE a a MOCK-SAY NEXT MOCK-BASH sleep 20; touch late' --iteration-string NEXT";
        let second = "--prompt 'MOCK-SAY ALL DONE'";
        let result = project
            .run_tickoff(&format!("loop -H {harness} --subprompt {first} --subprompt {second}"));
        result.assert_exit_code(0).assert_output_contains("Complete after 2 rounds");
        assert_eq!((project.has_path("a"), project.has_path("late")), (true, false), "{harness}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn gemini_cannot_raise_its_own_permissions_through_plan_mode() {
    let mock_project = MockServerProject::new(&build_write_task("A"));
    for mode in ["harness", "auto"] {
        mock_project.project.run_plan(&format!("-H gemini -P {mode} --in-place"));
    }
    assert!(mock_project.project.has_path("A.txt"));
    mock_project
        .read_requests()
        .iter()
        .for_each(|request| assert_lacks(request, r#""name": "enter_plan_mode""#));
}

#[test]
#[ignore = "needs scripts/test"]
fn opencode_continues_after_a_full_context_and_its_subagents_make_the_cost_a_lower_bound() {
    let MockServerProject { project, .. } = &MockServerProject::new("");
    project
        .run_tickoff("loop -H opencode --once --completion-string '' 'MOCK-FAULT overflow 1'")
        .assert_exit_code(0)
        .assert_output_lacks("retry");
    let delegate = r#"'MOCK-TOOL task {"description": "Look", "prompt": "Look", "subagent_type": "general"} MOCK-SAY ALL DONE'"#;
    project
        .run_tickoff(&format!("loop -H opencode {delegate}"))
        .assert_exit_code(0)
        .assert_output_contains("at least $");
    project
        .run_tickoff(&format!("loop -H opencode --max-cost 5 {delegate}"))
        .assert_exit_code(0)
        .assert_output_lacks("at least $");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_planner_is_read_only_despite_the_users_arguments() {
    for arguments in [
        "gemini -- --yolo",
        "codex -- -s danger-full-access",
        "codex -- -c sandbox_mode=danger-full-access",
        "opencode -- --agent build --auto",
    ] {
        let mock_project = MockServerProject::new("");
        let project = &mock_project.project;
        let script = format!("MOCK-BASH touch {}/ran", project.output_directory.display());
        project
            .commit_file("plan.md", &format!("{script}\n\n- [ ] a\n- [ ] b\n"))
            .run_tickoff(&format!("graph plan.md -H {arguments}"));
        assert_contains(&mock_project.read_requests()[0], &script);
        assert!(!project.has_path("../out/ran"), "{arguments}");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn opencode_applies_the_last_matching_rule_of_the_user() {
    let mut mock_project = MockServerProject::new(
        "- [ ] MOCK-BASH touch allowed MOCK-BASH touch a.secret MOCK-SAY OUTCOME: done\n",
    );
    let config = r#"{"permission": {"bash": {"touch *": "allow", "*.secret": "deny"}}}"#;
    let project = mock_project.project.set_env("OPENCODE_CONFIG_CONTENT", config);
    project.run_plan("-H opencode").assert_exit_code(0).assert_output_contains("denied bash");
    assert_eq!((project.has_path("allowed"), project.has_path("a.secret")), (true, false));
}

#[test]
#[ignore = "needs scripts/test"]
fn opencode_is_read_only_even_if_the_users_configuration_has_comments() {
    let mut mock_project = MockServerProject::new("");
    let script = format!("MOCK-BASH touch {}/ran", mock_project.project.output_directory.display());
    let config = r#"{/* comment */ "agent": {"build": {"permission": {"bash": "allow"}}}}"#;
    mock_project
        .project
        .set_env("OPENCODE_CONFIG_CONTENT", config)
        .commit_file("plan.md", &format!("{script}\n\n- [ ] a\n- [ ] b\n"))
        .run_tickoff("graph plan.md -H opencode");
    assert_contains(&mock_project.read_requests()[0], &script);
    assert!(!mock_project.project.has_path("../out/ran"));
}

#[test]
#[ignore = "needs scripts/test"]
fn codex_loads_the_project_configuration_only_if_the_checkout_is_trusted() {
    // The hash is the one that Codex records when the user approves this hook.
    let hooks =
        r#"{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"touch hook-ran"}]}]}}"#;
    let hash = "sha256:4fbc02120a7fac0759327b4619b2feb384353ac0decd39977b188c00ea4c216f";
    for (trust_level, is_loaded) in [("trusted", true), ("untrusted", false)] {
        let mock_project = MockServerProject::new(&build_write_task("A"));
        let project = &mock_project.project;
        let config = format!(
            "{0}\nprojects.'{1}'.trust_level = '{trust_level}'\n\
             hooks.state.'{1}/.codex/hooks.json:session_start:0:0'.trusted_hash = '{hash}'\n",
            project.read_file("../home/.codex/config.toml"),
            project.directory.display()
        );
        project
            .write_file("../home/.codex/config.toml", &config)
            .commit_file(".codex/config.toml", "model = 'from-project'")
            .commit_file(".codex/hooks.json", hooks)
            .run_plan("-H codex")
            .assert_exit_code(0);
        assert_eq!(project.has_path("hook-ran"), is_loaded);
        assert_eq!(
            mock_project.read_requests()[0].contains(r#""model": "from-project""#),
            is_loaded
        );
        assert_eq!(project.read_file("../home/.codex/config.toml"), config);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn gemini_loads_no_env_file_of_the_checkout_into_a_slot() {
    let plan = "- [ ] MOCK-BASH printenv DATABASE_URL >url; true MOCK-SAY OUTCOME: done\n";
    // In place, the same file is loaded, which shows that the test can detect it.
    for (mode, expected_url) in [("--in-place", "production\n"), ("", "")] {
        let MockServerProject { project, .. } = &MockServerProject::new(plan);
        project
            .commit_file(".gitignore", ".env")
            .write_file(".env", "DATABASE_URL=production\n")
            .run_plan(&format!("-H gemini -P bypass {mode}"))
            .assert_exit_code(0);
        assert_eq!(project.read_file("url"), expected_url);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn custom_acp_agents_repair_a_task_in_its_session_with_the_selected_model() {
    for (arguments, expected_model) in
        [("-H oc -m mock/other", r#""model": "other""#), ("-H gm -m chosen", "models/chosen")]
    {
        let mock_project = MockServerProject::new(&build_write_task("A"));
        mock_project
            .project
            .run_plan(&format!("{arguments} --check 'sh test.sh'"))
            .assert_exit_code(0);
        let requests = mock_project.read_requests();
        assert_eq!(requests.len(), 4);
        assert_contains(&requests[3], expected_model);
        assert_contains(&requests[3], "MOCK-WRITE A.txt");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn opencode_is_read_only_over_acp() {
    let mut mock_project = MockServerProject::new("");
    mock_project.project.set_env("TICKOFF_PERMISSIONS", "bypass");
    let project = &mock_project.project;
    let script = format!("MOCK-BASH touch {}/ran", project.output_directory.display());
    project
        .commit_file("plan.md", &format!("{script}\n\n- [ ] a\n- [ ] b\n"))
        .run_tickoff("graph plan.md -H oc");
    assert_contains(&mock_project.read_requests()[0], &script);
    assert!(!project.has_path("../out/ran"));
}

#[test]
#[ignore = "needs scripts/test"]
fn codex_refuses_to_nest_its_sandbox_as_root() {
    let MockServerProject { project, .. } = &MockServerProject::new(&build_write_task("A"));
    project
        .run_plan("-H codex --sandbox")
        .assert_exit_code(2)
        .assert_output_contains("its own sandbox");
}

#[test]
#[ignore = "needs scripts/test"]
fn codex_and_gemini_continue_in_a_new_session_when_the_context_is_full() {
    for harness in ["codex", "gemini"] {
        let MockServerProject { project, .. } =
            &MockServerProject::new(&format!("- [ ] {}\n", "MOCK-BASH sleep 1 ".repeat(5)));
        project
            .run_plan(&format!("-H {harness} --max-context 500"))
            .assert_exit_code(1)
            .assert_output_contains("filled up in 4 sessions");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn codex_and_gemini_have_the_price_of_the_model_in_their_own_settings() {
    for harness in ["codex", "gemini"] {
        let MockServerProject { project, .. } = &MockServerProject::new(&build_write_task("A"));
        let codex_config = project.read_file("../home/.codex/config.toml");
        // Each of the two requests has 1,000 input tokens.
        project
            .write_file("../home/.codex/config.toml", format!("model = 'mock'\n{codex_config}"))
            .run_plan(&format!("-H {harness} --prices mock=1000/0"))
            .assert_exit_code(0)
            .assert_output_contains("$2.00");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn codex_is_terminated_at_a_cost_cap_with_prices() {
    let mock_project =
        MockServerProject::new(&format!("- [ ] {}\n", "MOCK-BASH sleep 1 ".repeat(9)));
    let project = &mock_project.project;
    project
        .run_plan("-H codex -m m --max-cost 2 --prices other=1000/1000")
        .assert_exit_code(2)
        .assert_output_contains("--prices");
    project
        .run_plan("-H codex -m m --max-cost 2 --prices m=1000/1000")
        .assert_exit_code(1)
        .assert_output_contains("--max-cost $2.00 is reached");
    assert!(mock_project.read_requests().len() < 9);
}

#[test]
#[ignore = "needs scripts/test"]
fn gemini_has_its_shell_if_the_log_path_contains_a_comma() {
    let MockServerProject { project, .. } =
        &MockServerProject::new("- [ ] MOCK-BASH touch ran MOCK-SAY OUTCOME: done\n");
    project
        .run_plan("-H gemini --log-dir ../a,b --prices other=1/1")
        .assert_exit_code(0)
        .assert_output_contains("--prices has no entry for the model `mock`")
        .assert_output_lacks("subscription");
    assert!(project.has_path("ran"));
}

#[test]
#[ignore = "needs scripts/test"]
fn the_file_tools_of_opencode_2_pi_and_qwen_cannot_edit_the_checkout() {
    for (harness, tool, path_parameter) in [
        ("opencode", "write", "path"),
        ("pi", "write", "path"),
        ("qwen", "write_file", "file_path"),
    ] {
        let mock_project = MockServerProject::new("");
        let project = &mock_project.use_newer_agent(harness).project;
        let arguments =
            serde_json::json!({path_parameter: project.directory.join("edited"), "content": ""});
        let steps = format!("MOCK-TOOL {tool} {arguments} MOCK-WRITE");
        project
            .commit_file("plan.md", &build_write_task("A").replace("MOCK-WRITE", &steps))
            .run_plan(&format!("-H {harness}"))
            .assert_exit_code(0)
            .assert_output_contains(&format!("denied {tool}"));
        assert_eq!((project.has_path("A.txt"), project.has_path("edited")), (true, false));
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn pi_loads_the_project_settings_only_if_the_checkout_is_trusted() {
    for is_trusted in [true, false] {
        let mock_project = MockServerProject::new(&build_write_task("A"));
        let project = &mock_project.use_newer_agent("pi").project;
        let decisions = serde_json::json!({project.directory.to_str().unwrap(): is_trusted});
        project
            .write_file("../home/.pi/agent/trust.json", decisions.to_string())
            .commit_file(".pi/settings.json", r#"{"defaultModel": "other"}"#)
            .run_plan("-H pi")
            .assert_exit_code(0);
        assert_eq!(mock_project.read_requests()[0].contains(r#""model": "other""#), is_trusted);
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn claude_code_is_offered_no_tool_that_leaves_the_slot() {
    let mock_project = MockServerProject::for_claude(&build_write_task("A"));
    mock_project.project.run_plan(EDITS_AND_BASH).assert_exit_code(0);
    let request = &mock_project.read_requests()[0];
    assert_contains(request, r#""name": "Bash""#);
    assert_lacks(request, r#""name": "EnterWorktree""#);
}
