//! Usage limits, budgets and configuration errors.

use rustix::process::Signal;

use crate::test_project::*;

/// For an agent's script: `$reset` is a few seconds after the first call of `set_reset`.
const RESET: &str = r#"set_reset() { (set -C; echo $(($(date +%s) + 4)) >"$OUT/reset") 2>/dev/null; wait_until test -s "$OUT/reset"; reset=$(cat "$OUT/reset"); }
is_early() { [ "$(date +%s)" -lt "$reset" ]; }"#;

#[test]
fn overage_lets_the_task_land_and_then_pauses_also_across_runs() {
    let project = TestProject::new(&build_plan(4));
    project.set_agent_script(
        r#"emit_usage_limit $(($(date +%s) + 3600)) '"isUsingOverage":true'; finish_task"#,
    );
    for _run in 0..2 {
        let process = project.spawn_tickoff("plan.md");
        process.wait_for_output("paid overage has begun");
        process.send_signal(Signal::INT).wait().assert_exit_code(130);
        assert_eq!(
            (project.read_checkboxes(), project.read_agent_calls()),
            ("x___".into(), "A".into())
        );
    }
    project
        .run_plan("--until 10m")
        .assert_exit_code(1)
        .assert_output_contains("ends after the --until deadline");
    project.run_plan("--allow-overage -n 2").assert_exit_code(0);
    project.run_tickoff("clean --pauses").assert_exit_code(0);
    project.run_plan("").assert_exit_code(0);
}

#[test]
fn only_an_exported_key_is_used_and_it_causes_a_notice() {
    let mut project = TestProject::new(&build_plan(2));
    project
        .commit_file(".env", "ANTHROPIC_API_KEY=dummy-from-file\n")
        .run_plan("--once")
        .assert_output_lacks("billed");
    assert_lacks(&project.read_recording("A.1.env"), "dummy");
    let result = project
        .set_env("ANTHROPIC_API_KEY", "dummy-exported")
        .run_plan("")
        .assert_output_lacks("dummy");
    assert!(result.stdout.find("billed").unwrap() < result.stdout.find("start B").unwrap());
}

#[test]
fn nothing_starts_past_the_cap_and_failed_sessions_count() {
    let project = TestProject::new(&build_plan(12));
    project.set_agent_script(r#"for other in A B C D; do wait_until test -f "$OUT/$other.1.env"; done; emit_error Broken '"total_cost_usd":0.4'; exit 1"#);
    project
        .run_plan("-j 4 --order free --max-cost 1 --retry-delay 3s")
        .assert_exit_code(1)
        .assert_output_contains("$1.60 spent, $0.60 over");
    assert_eq!(project.read_agent_calls().split(' ').count(), 4);
    assert_contains(&project.read_recording("A.1.args"), "--max-budget-usd\n0.2000");
}

#[test]
fn an_unknown_cost_is_not_zero_and_tokens_can_be_capped_instead() {
    let project = TestProject::new(&build_plan(5));
    project.set_agent_script(r#"touch $id; echo '{"type":"result","result":"OUTCOME: done","usage":{"output_tokens":600}}'"#);
    project
        .run_plan("--max-cost 1")
        .assert_exit_code(1)
        .assert_output_contains("cost unknown")
        .assert_output_contains("--max-tokens")
        .assert_output_lacks("$0.00");
    project
        .run_plan("--max-cost 1 --max-tokens 1k")
        .assert_exit_code(1)
        .assert_output_contains("1200 used");
    assert_eq!(project.read_checkboxes(), "xxx__");
}

#[test]
fn a_task_past_its_own_cap_blocks_no_other() {
    let project = TestProject::new(&build_plan(2));
    project
        .run_plan("-k --order file --max-task-cost 0.5 --check '! test -f A.txt'")
        .assert_exit_code(1)
        .assert_output_contains("--max-task-cost $0.50 is reached");
    assert_eq!(
        (project.read_agent_calls(), project.read_checkboxes()),
        ("A A B".into(), "_x".into())
    );
}

#[test]
fn after_the_deadline_running_work_lands_and_nothing_starts() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script("sleep 3; finish_task")
        .run_plan("--until 3s")
        .assert_exit_code(1)
        .assert_output_contains("--until");
    assert_eq!(project.read_checkboxes(), "x_");
    project
        .run_plan("--until 2020-01-01T07:00")
        .assert_exit_code(2)
        .assert_output_contains("expected a future time");
}

#[test]
fn an_unknown_model_is_a_configuration_error() {
    let project = TestProject::new(&build_plan(20));
    project.set_agent_script("echo 'Error: unknown model \"gpt\"' >&2; exit 1");
    project
        .run_plan("--order free")
        .assert_exit_code(1)
        .assert_output_contains("does not know the model")
        .assert_output_contains("gpt")
        .assert_output_lacks("failed")
        .assert_output_lacks("blocked");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn the_run_stops_when_consecutive_tasks_fail_with_the_same_error() {
    let project = TestProject::new(&build_plan(20));
    project
        .run_plan(
            "--order free --repairs 0 --no-base-check --check 'echo no database at $$; false'",
        )
        .assert_exit_code(1)
        .assert_output_contains("with the same error");
    assert_eq!(project.read_agent_calls(), "A B C");
}

#[test]
fn a_usage_limit_is_awaited_with_the_work_saved_and_no_retry_used() {
    let by_event =
        "set_reset; if is_early; then emit_usage_limit $reset; emit_error 'Limit'; exit 1; fi";
    let without_a_time = r#"if [ $attempt -lt 6 ]; then emit_error 'Slow down' '"api_error_status":429'; exit 1; fi"#;
    for (limited, calls) in [(by_event, 2), (without_a_time, 6)] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!(
            "{RESET}\nemit_tool_call Write; echo >>steps; {limited}; finish_task"
        ));
        project
            .run_plan("--retries 0")
            .assert_exit_code(0)
            .assert_output_contains("agents resume at");
        assert_eq!(project.read_file("steps").len(), calls);
        assert_contains(&project.read_recording("A.2.args"), "--resume");
    }
}

#[test]
fn a_reset_is_read_from_a_clock_time_in_another_zone() {
    let mut project = TestProject::new(&build_plan(1));
    let reset =
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(2)).in_tz("Asia/Tokyo").unwrap();
    project.set_agent_script(&format!(
        "emit_error \"You've hit your limit · resets {} (Asia/Tokyo)\"; exit 1",
        reset.strftime("%-I:%M%P")
    ));
    let process = project.set_env("TZ", "UTC").spawn_tickoff("plan.md");
    process.wait_for_output(&reset.timestamp().strftime("resume at %a %H:%M:00 UTC").to_string());
    process.send_signal(Signal::TERM).wait().assert_exit_code(143);
}

#[test]
fn one_pause_applies_to_all_jobs_of_all_terminals() {
    let project = TestProject::new(&build_plan(12));
    project.set_agent_script(&format!(
        r#"{RESET}
        case $id in A|B) ;; *) set_reset; if is_early; then echo >>"$OUT/refused"; emit_usage_limit $reset; emit_error Limit; exit 1; fi ;; esac; finish_task"#
    ));
    let terminals =
        [(); 2].map(|()| project.spawn_tickoff("plan.md -j 2 --order free --retries 0"));
    terminals.into_iter().for_each(|terminal| {
        drop(terminal.wait().assert_exit_code(0).assert_output_lacks("failed"))
    });
    assert!(
        project.read_recording("refused").len() <= 4,
        "only sessions that had started before the first report"
    );
}

#[test]
fn an_expired_login_stops_the_run_which_can_continue_later() {
    for report in [
        "emit_error 'OAuth token has expired. Please run /login'",
        "echo 'Invalid API key · Please run /login'",
    ] {
        let project = TestProject::new(&build_plan(5));
        project.set_agent_script(&format!("case $id in A|B) finish_task ;; *) {report} ;; esac"));
        project.run_plan("--order free").assert_exit_code(1).assert_output_contains("log in again");
        assert_eq!(
            (project.read_checkboxes(), project.read_agent_calls()),
            ("xx___".into(), "A B C".into())
        );
        project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    }
}

#[test]
fn an_outage_delays_the_other_jobs_too() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(
        r#"case $id$attempt in
          A1) emit_error Overloaded '"api_error_status":529'; exit 1 ;;
          B1) wait_until grep -rq outage "$REPO/.git/tickoff/pauses" ;;
        esac; finish_task"#,
    );
    project
        .run_plan("-j 2 --order free --retry-delay 4s")
        .assert_exit_code(0)
        .assert_output_contains("the API is failing");
}

#[test]
fn text_about_limits_in_the_agents_output_is_ignored() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"words="429 rate_limit: You've hit your limit. Invalid API key, please run /login"
        echo "{\"type\":\"user\",\"message\":{\"content\":\"$words\"}}"; emit_tool_call Bash; echo "$words" >&2
        [ $attempt = 1 ] && exit 1; finish_task "$words""#,
    );
    project.run_plan("").assert_exit_code(0).assert_output_lacks("paused");
}

#[test]
fn the_machine_is_kept_awake_for_as_long_as_the_run_lasts() {
    let mut project = TestProject::new(&build_plan(1));
    let inhibitor = if cfg!(target_os = "linux") { "systemd-inhibit" } else { "caffeinate" };
    project.install_stub(inhibitor, r#"echo $$ >"$OUT/inhibitor"; exec sleep 600"#);
    project
        .set_env("TICKOFF_ALLOW_SLEEP", "0")
        .set_agent_script(r#"wait_until test -s "$OUT/inhibitor"; finish_task"#)
        .run_plan("")
        .assert_exit_code(0);
    assert!(!is_alive(project.wait_for_pid("inhibitor")));
}

#[test]
fn attempts_that_die_without_a_cost_still_count_against_the_cap() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("emit_tool_call Read 60000; kill -9 $$")
        .run_plan("--max-cost 1")
        .assert_exit_code(1)
        .assert_output_contains("an estimated $1.20 spent");
    assert_eq!(project.read_agent_calls(), "A A");
}

#[test]
fn a_short_usage_limit_does_not_end_the_overage_pause() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"emit_usage_limit $(($(date +%s) + 3600)) '"isUsingOverage":true'; emit_error Slow '"api_error_status":429'; exit 1"#);
    project
        .run_plan("--until 10m")
        .assert_exit_code(1)
        .assert_output_contains("ends after the --until deadline");
    assert_eq!(project.read_agent_calls(), "A");
}

#[test]
fn a_task_that_the_user_ticks_during_a_pause_gets_no_agent() {
    let project = TestProject::new(&build_plan(1));
    let process = project
        .set_agent_script("emit_usage_limit $(($(date +%s) + 3600)); emit_error Limit; exit 1")
        .spawn_tickoff("plan.md");
    process.wait_for_output("agents resume at");
    project.write_file("plan.md", "- [x] A: Do A\n");
    process.wait().assert_exit_code(0).assert_output_contains("no longer open");
}

#[test]
fn a_crash_is_retried_after_outages() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        r#"case $id$attempt in
          B[123]) emit_error Overloaded '"api_error_status":529'; exit 1 ;;
          B4) exit 1 ;;
        esac; finish_task"#,
    );
    project.run_plan("--retry-delay 0.01").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B B B B B");
}
