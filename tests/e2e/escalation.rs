//! `--escalate`, and the report's costs.

use serde_json::Value;

use crate::test_project::*;

pub const OPTIONS: &str = "--order file -m weak --escalate strong \
    --check 'test ! -f A.txt -o -f fixed || { echo needs fixing; exit 1; }'";
pub const IS_STRONG: &str = r#"grep -qx strong "$OUT/$id.$attempt.args""#;

/// Returns the model of each of the `attempts`, such as `A.1`.
fn list_models(project: &TestProject, attempts: &str) -> String {
    let read_model = |attempt| {
        let arguments = project.read_recording(&format!("{attempt}.args"));
        arguments.lines().skip_while(|&line| line != "--model").nth(1).unwrap().to_owned()
    };
    Vec::from_iter(attempts.split(' ').map(read_model)).join(" ")
}

#[test]
fn a_task_that_exhausts_its_repairs_goes_to_the_strong_agent_with_its_work_and_its_failure() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("{IS_STRONG} && cp A.txt fixed; finish_task"));
    project
        .run_plan(&format!("{OPTIONS} --repairs 1"))
        .assert_exit_code(0)
        .assert_output_contains("; escalates to Claude Code, model strong\n")
        .assert_output_contains("escalate A goes to Claude Code, model strong: the check failed");
    assert_eq!(list_models(&project, "A.1 A.2 A.3 B.1"), "weak weak strong weak");
    assert_eq!(project.read_file("fixed"), "A\nA\n");
    let prompt = project.read_recording("A.3.prompt");
    assert_contains(&prompt, "Do A");
    assert_contains(&prompt, "needs fixing");
    assert_lacks(&project.read_recording("A.3.args"), "--resume");
}

#[test]
fn the_strong_agent_has_its_own_repairs_and_continues_in_a_later_run() {
    let project = TestProject::new(&build_plan(1));
    let options = format!("{OPTIONS} --repairs 1");
    project.run_plan(&options).assert_exit_code(1);
    assert_eq!(project.read_agent_calls(), "A A A A");
    assert_eq!(list_models(&project, "A.2 A.3 A.4"), "weak strong strong");

    project.set_agent_script("touch fixed; finish_task");
    project.run_plan(&options).assert_exit_code(0);
    assert_eq!(list_models(&project, "A.1"), "strong");
}

#[test]
fn giving_up_on_a_repair_escalates_but_a_question_does_not() {
    for (reason, exit_code, expected_calls) in
        [("I cannot fix it", 0, "A A A"), ("Which one?", 1, "A A")]
    {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!(
            "if [ $attempt = 2 ]; then emit_result 'OUTCOME: blocked: {reason}'; exit; fi
            {IS_STRONG} && touch fixed; finish_task"
        ));
        project.run_plan(OPTIONS).assert_exit_code(exit_code);
        assert_eq!(project.read_agent_calls(), expected_calls);
    }
}

#[test]
fn a_task_that_is_blocked_before_any_check_or_already_has_the_strong_agent_is_not_escalated() {
    for (option, script) in [
        ("", "emit_result 'OUTCOME: blocked: the key is missing'"),
        ("  - tickoff: --model strong\n", "finish_task"),
    ] {
        let project = TestProject::new(&(build_plan(1) + option));
        project.set_agent_script(script);
        project.run_plan(&format!("{OPTIONS} --repairs 0")).assert_exit_code(1);
        assert_eq!(project.read_agent_calls(), "A");
    }
}

#[test]
fn an_unusable_strong_agent_blocks_only_its_task() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("{IS_STRONG} && {{ emit_error 'Invalid API key · Please run /login'; exit 1; }}; finish_task"));
    project
        .run_plan(&format!("{OPTIONS} --repairs 0 --keep-going"))
        .assert_exit_code(1)
        .assert_output_contains("the agent of --escalate cannot run");
    assert_eq!(project.read_checkboxes(), "_x");
}

/// A stub of Codex that records its prompt, and makes the check of `OPTIONS` pass.
pub const FIXING_CODEX: &str = r#"test -n "$TICKOFF_TASK_ID" || exit 0
    { echo "$@"; cat; } >"$OUT/codex.prompt"; cp A.txt fixed
    echo '{"type":"thread.started","thread_id":"1"}'
    echo '{"type":"item.completed","item":{"id":"1","type":"agent_message","text":"OUTCOME: done"}}'
    echo '{"type":"turn.completed","usage":{"input_tokens":1,"output_tokens":1}}'"#;

#[test]
fn another_harness_gets_the_work_and_the_failure_but_not_the_first_model() {
    let project = TestProject::new(&build_plan(2));
    project.install_stub("codex", FIXING_CODEX);
    project
        .run_plan(&format!("{} --repairs 0", OPTIONS.replace("strong", "codex")))
        .assert_exit_code(0)
        .assert_output_contains("A goes to Codex");
    assert_eq!(
        (project.read_agent_calls(), project.read_file("fixed")),
        ("A B".into(), "A\n".into())
    );
    assert_contains(&project.read_recording("codex.prompt"), "needs fixing");
    assert_lacks(&project.read_recording("codex.prompt"), " weak ");
}

#[test]
fn a_misspelled_harness_is_rejected_before_any_agent_starts() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("--escalate codx:gpt-5").assert_output_contains("did you mean `codex`?");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn the_parts_of_the_report_add_up_to_its_total() {
    let project = TestProject::new(&build_plan(3));
    project
        .set_role_script("planner", r#"emit_result '{\"tasks\":[{\"id\":\"A\",\"after\":[]}]}'"#);
    project.set_role_script("reviewer", r#"emit_result 'VERDICT: approve' '"total_cost_usd":1'"#);
    project.set_agent_script(
        r#"wait_until grep -rq 'chore_ended.*"graph"' "$REPO/.git/tickoff/runs"
        if [ $id = C ]; then emit_result 'OUTCOME: blocked: Which one?'; else finish_task; fi"#,
    );
    project.run_plan("-j 2 --review").assert_exit_code(1);

    let report = project.read_json_report();
    let get_cost = |part: &Value| part["usage"]["cost_usd"].as_f64().unwrap_or_default();
    let parts = ["landed_tasks", "other_tasks", "reviewers", "planner", "primer"];
    assert_eq!(parts.map(|name| get_cost(&report["costs"][name])), [0.5, 0.25, 2.0, 0.25, 0.0]);
    assert_eq!([&report, &report["tasks"][0]].map(get_cost), [3.0, 1.25]);
    assert_eq!(report["cached_share"], 0.5);

    let output = project.run_tickoff("report");
    for row in [
        "landed tasks  2         20      50%     $0.50",
        "other tasks   1         10      50%     $0.25",
        "reviewers     2         20      50%     $2.00",
        "planner       1         10      50%     $0.25",
        "total         6         60      50%     $3.00",
    ] {
        assert_contains(&output.stdout, row);
    }
}
