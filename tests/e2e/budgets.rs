//! Caps that several agents share, and limits that never reset.

use rustix::process::Signal;

use crate::test_project::*;

/// Needs `$REPLY_COUNT` replies of $0.10 per task. Like Claude Code, it stops after the reply that
/// reaches `--max-budget-usd`, and reports the cumulative cost of its session.
const METERED_AGENT: &str = r#"
limit=$(grep -A1 -e --max-budget-usd "$OUT/$id.$attempt.args" | awk 'END { print $1 * 10000 }')
count_replies() { grep -c "^$id" "$OUT/replies"; }
format_cost() { echo "\"total_cost_usd\":$(count_replies)e-1"; }
spent=0
while :; do
  echo $id >>"$OUT/replies"
  spent=$((spent + 1000))
  [ "$(count_replies)" -lt "$REPLY_COUNT" ] || break
  if [ $spent -ge "$limit" ]; then
    echo "{\"type\":\"result\",\"subtype\":\"error_max_budget_usd\",\"is_error\":true,$(format_cost)}"
    exit 1
  fi
done
touch $id.txt
echo "{\"type\":\"result\",\"result\":\"OUTCOME: done\",$(format_cost)}"
"#;

fn create_metered_project(task_count: u8, reply_count: &str) -> TestProject {
    let mut project = TestProject::new(&build_plan(task_count));
    project.set_env("REPLY_COUNT", reply_count).set_agent_script(METERED_AGENT);
    project
}

fn count_replies(project: &TestProject) -> usize {
    project.read_recording("replies").lines().count()
}

#[test]
fn parallel_agents_exceed_the_cap_by_at_most_one_reply_each() {
    let project = create_metered_project(8, "100");
    let wait_for_all = r#"for other in A B C D; do wait_until test -f "$OUT/$other.1.env"; done"#;
    project
        .set_agent_script(&format!("{wait_for_all}\n{METERED_AGENT}"))
        .run_plan("-j 4 --order free --max-cost 1")
        .assert_exit_code(1)
        .assert_output_contains("--max-cost $1.00 is reached");
    assert!((10..=14).contains(&count_replies(&project)), "{}", count_replies(&project));
}

#[test]
fn an_agent_that_is_stopped_at_its_share_resumes_while_budget_remains() {
    let project = create_metered_project(1, "8");
    project
        .run_plan("-j 4 --max-cost 1 --retries 0")
        .assert_exit_code(0)
        .assert_output_contains("used its share of the budget")
        .assert_output_lacks("paused");
    assert_eq!((project.read_agent_calls(), count_replies(&project)), ("A A".into(), 8));
    assert_contains(&project.read_recording("A.2.args"), "--resume");
    assert_contains(&project.read_recording("A.2.args"), "--max-budget-usd\n0.8000");
}

#[test]
fn the_task_cap_covers_all_shares_of_a_task() {
    let project = create_metered_project(1, "100");
    project
        .run_plan("-j 4 --max-cost 1 --max-task-cost 0.5")
        .assert_exit_code(1)
        .assert_output_contains("--max-task-cost $0.50 is reached");
    assert_eq!(count_replies(&project), 5);
}

#[test]
fn a_task_waits_for_budget_that_another_terminal_has_reserved() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("[ $id = B ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    // The first runner reserves half of its own cap, which is all of the second runner's cap.
    let first = project.spawn_tickoff("plan.md --order free --max-cost 2 --once");
    project.wait_for_pid("A.pid");
    let second = project.spawn_tickoff("plan.md --order free --max-cost 1");
    second.wait_for_output("waits for budget");
    assert_eq!(project.read_agent_calls(), "A");

    project.release_agent();
    first.wait().assert_exit_code(0);
    second.wait().assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn a_killed_runner_releases_its_reservation_but_its_usage_counts() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"[ -f "$OUT/A.pid" ] || { emit_tool_call Read 60000; block_forever; }; finish_task"#,
    );
    // The first runner reserves half of its own cap, which is all of the second runner's cap.
    let first = project.spawn_tickoff("plan.md --order free --max-cost 2 --once --json");
    project.wait_for_pid("A.pid");
    first.wait_for_output("context_measured");
    let second = project.spawn_tickoff("plan.md --order free --max-cost 1 --once");
    second.wait_for_output("waits for budget");

    first.send_signal(Signal::KILL).wait();
    second.wait().assert_exit_code(0);
    assert_contains(&project.read_recording("B.1.args"), "--max-budget-usd\n0.4000");
}

#[test]
fn an_agent_is_terminated_when_its_stream_reaches_the_token_cap() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("echo partial >A.txt; emit_tool_call Read 600; emit_tool_result; emit_tool_call Read 600; block_forever")
        .run_plan("--max-tokens 1k --timeout 20s")
        .assert_exit_code(1)
        .assert_output_contains("--max-tokens 1000 is reached: 1200 used")
        .assert_output_lacks("timed out after");
    assert_eq!(
        (project.read_agent_calls(), project.read_saved_file("A.txt")),
        ("A".into(), "partial".into())
    );
}

#[test]
fn a_harness_without_its_own_cost_limit_is_terminated_at_the_cap() {
    let step = r#"echo '{"type":"tool_use","part":{"tool":"bash","callID":"1"}}'
        echo '{"type":"step_finish","part":{"reason":"tool-calls","cost":0.6}}'"#;
    for option in ["--max-cost", "--max-task-cost"] {
        TestProject::new(&build_plan(1))
            .install_stub(
                "opencode",
                &format!("[ $1 = run ] || exit 0\n{step}\n{step}\nexec sleep 600"),
            )
            .run_plan(&format!("-H opencode {option} 1 --timeout 20s"))
            .assert_exit_code(1)
            .assert_output_contains(&format!("{option} $1.00 is reached: $1.20 spent"));
    }
}

#[test]
fn a_429_that_requires_payment_stops_the_run_with_its_text() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script(
            r#"emit_error 'API Error: Usage credits required for 1M context' '"api_error_status":429'"#,
        )
        .run_plan("-k --until 20s")
        .assert_exit_code(1)
        .assert_output_contains("Usage credits required for 1M context");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn a_limit_that_never_resets_stops_the_run_with_its_text() {
    let codex =
        r#"echo '{"type":"turn.failed","error":{"message":"429 Too Many Requests: tier 0"}}'"#;
    for harness in ["claude", "codex"] {
        TestProject::new(&build_plan(1))
            .set_agent_script(
                r#"emit_error '429 Too Many Requests: tier 0' '"api_error_status":429'"#,
            )
            .install_stub("codex", codex)
            .run_plan(&format!("-H {harness} --retry-delay 0s --until 30s"))
            .assert_exit_code(1)
            .assert_output_contains("no reset time after 6 pauses: 429 Too Many Requests: tier 0");
    }
}
