//! `status`, `log`, `report` and `watch`.

use serde_json::Value;

use crate::pty_session::PtySession;
use crate::test_project::*;

pub const PLAN_WITH_MARKUP: &str = "- [ ] A: <img src=x onerror=alert(1)> | `x` \x1b]0;owned\x07 宽字\n- [ ] B: Do B\n- [ ] C: Do C\n";
pub const BLOCKS_B: &str = r#"emit_text '<script>alert(2)</script> \u001b[2J'; emit_tool_call Bash; emit_tool_result
    if [ $id = B ] && ! grep -q 'port 80' "$OUT/B.1.prompt"; then emit_result 'OUTCOME: blocked: <b>which</b> port?'; else finish_task; fi"#;

#[test]
fn every_view_lists_tasks_that_need_the_user_first_and_escapes_text() {
    let project = TestProject::new(PLAN_WITH_MARKUP);
    project.set_agent_script(BLOCKS_B).run_plan("--check 'echo all 7 pass'").assert_exit_code(1);
    for command in ["status", "report", "report --format markdown", "report --format html"] {
        let text = project.run_tickoff(command).assert_exit_code(0).stdout;
        let commit = project.run_shell("git rev-parse --short=7 HEAD");
        assert!(text.find("port?").unwrap() < text.find(&commit).unwrap(), "{text}");
        assert_contains(&text, "$0.50");
        assert_lacks(&text, "\x1b");
    }
    let html = project
        .run_tickoff("report --format html")
        .assert_output_lacks("<img")
        .assert_output_lacks("<b>")
        .stdout;
    assert!(!html.contains("<script") && !html.contains("href=\"http"));
    project
        .run_tickoff("report --format markdown")
        .assert_output_contains("\\<img src=x onerror=alert(1)\\> \\|")
        .assert_output_contains("t0 --> t1");
    project
        .run_tickoff("status --brief")
        .assert_output_contains("blocked B")
        .assert_output_lacks("port?");
    let log = project
        .run_tickoff("log A")
        .assert_exit_code(0)
        .assert_output_contains("agent <script>alert(2)")
        .assert_output_contains("Bash")
        .assert_output_contains("all 7 pass");
    log.assert_output_contains("landed").assert_output_lacks("\x1b");
    project.run_tickoff("log C").assert_exit_code(0).assert_output_contains("has no transcript");
}

/// Returns the output of every view of the last run, each with its command.
fn collect_views(project: &TestProject) -> Vec<(&'static str, String)> {
    let commands =
        ["status", "report", "report --format markdown", "report --format html", "log A"];
    commands
        .map(|command| (command, project.run_tickoff(command).assert_exit_code(0).stdout))
        .into()
}

#[test]
fn work_that_lands_with_no_check_is_marked_in_every_view() {
    for project in [TestProject::new(&build_plan(1)), TestProject::without_git(&build_plan(1))] {
        project
            .run_plan("")
            .assert_exit_code(0)
            .assert_output_contains("$0.25, unchecked)")
            .assert_output_contains(", 1 unchecked; none is left")
            .assert_output_contains("A Do A (unchecked)");
        for (command, text) in collect_views(&project) {
            assert!(text.contains("unchecked"), "{command}: {text}");
        }
        project.run_tickoff("status --brief").assert_output_contains("1 unchecked");
        assert_eq!(project.read_json_report()["tasks"][0]["is_unchecked"], true);
        PtySession::open(&project, "tickoff watch")
            .wait_for_text("unchecked A Do A")
            .send_keys("q");
    }
}

#[test]
fn only_commits_that_no_check_ran_on_are_marked() {
    let own_check = "- [ ] A: a\n  - tickoff: --check true\n- [ ] B: b\n".to_owned();
    for (plan, options, expected) in [
        (build_plan(2), "--check true", [false, false]),
        (build_plan(2), "--check true --review", [false, false]),
        (build_plan(2), "--check true --check-at end", [true, false]),
        (own_check, "", [false, true]),
    ] {
        let project = TestProject::new(&plan);
        project
            .set_role_script("reviewer", "emit_result 'VERDICT: approve'")
            .run_plan(options)
            .assert_exit_code(0);
        let report = project.read_json_report();
        let actual = [0, 1].map(|index| report["tasks"][index]["is_unchecked"].as_bool().unwrap());
        assert_eq!(actual, expected, "{options}");
    }
}

#[test]
fn an_unchanged_task_is_shown_with_its_reason_in_every_view() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: unchanged: I found no way'")
        .run_plan("--check true")
        .assert_exit_code(0)
        .assert_output_contains("unchanged A Do A")
        .assert_output_contains("| unchanged: I found no way")
        .assert_output_lacks("landed A");
    for (command, text) in collect_views(&project) {
        assert!(text.contains("unchanged: I found no way"), "{command}: {text}");
        assert!(!text.contains("unchecked"), "{command}: {text}");
    }
    project
        .run_tickoff("status --brief")
        .assert_output_contains("1 unchanged")
        .assert_output_lacks("no way");
    assert_eq!(project.read_json_report()["tasks"][0]["unchanged"], "I found no way");
    PtySession::open(&project, "tickoff watch")
        .wait_for_text("unchanged A Do A")
        .wait_for_text("I found no way")
        .send_keys("q");
}

#[test]
fn a_task_with_changes_is_not_shown_as_unchanged() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("touch half.txt; emit_result 'OUTCOME: unchanged: I found no way'");
    project
        .run_plan("")
        .assert_output_contains("landed A")
        .assert_output_contains("I found no way");
    assert_eq!(project.read_json_report()["tasks"][0]["unchanged"], Value::Null);
}

#[test]
fn a_summary_survives_a_repair_and_reaches_the_commit_and_every_view() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        "[ $attempt = 2 ] && { touch fixed; finish_task; exit; }; finish_task 'SUMMARY: It breaks old <b>clients.'",
    );
    let result = project.run_plan("--no-base-check --check 'ls fixed'").assert_exit_code(0);
    assert_eq!(result.stdout.matches("It breaks old <b>clients.").count(), 2);
    assert_contains(&project.run_shell("git log -1 --format=%b"), "It breaks old <b>clients.");
    assert_eq!(project.read_file("plan.md"), "- [x] A: Do A\n");
    for (command, text) in collect_views(&project) {
        assert!(text.contains("It breaks old"), "{command}: {text}");
        assert!(!command.contains("--format") || !text.contains("<b>"), "{command}: {text}");
    }
    assert_eq!(project.read_json_report()["tasks"][0]["summary"], "It breaks old <b>clients.");
}

#[test]
fn the_summaries_of_red_and_blocked_tasks_are_reported() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(
        r#"case $id in
          A) touch A.txt; emit_result 'SUMMARY: The test is slow.\nOUTCOME: red: no B' ;;
          B) finish_task ;;
          C) emit_result 'SUMMARY: The key is public.\nOUTCOME: blocked: no access' ;;
        esac"#,
    );
    project.run_plan("--check 'test ! -f A.txt -o -f B.txt'").assert_exit_code(1);
    assert_contains(&project.run_shell("git log -1 --format=%b"), "The test is slow.");
    let report = project.read_json_report();
    assert_eq!(report["tasks"][0]["summary"], "The test is slow.");
    assert_eq!(report["tasks"][2]["why"], "no access\nThe key is public.");
}

#[test]
fn the_markdown_report_has_paths_relative_to_the_project() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script(r#"finish_task "SUMMARY: See $PWD/a.txt and $REPO/b.txt.""#)
        .run_plan("")
        .assert_exit_code(0);
    project.run_tickoff("report --format markdown").assert_output_contains("See a.txt and b.txt.");
}

#[test]
fn a_distant_reset_is_shown_with_its_date_and_the_command_that_ends_the_wait() {
    let reset = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(7 * 24);
    let mut project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!("emit_usage_limit {}; emit_error limit", reset.as_second()));
    let process = project.set_env("TZ", "UTC").spawn_tickoff("plan.md");
    process.wait_for_output("agents resume at");
    PtySession::open(&project, "tickoff watch")
        .wait_for_text("retry` ends the wait")
        .send_keys("q");
    let status = project.run_tickoff("status");
    for result in [status, process.send_signal(rustix::process::Signal::TERM).wait()] {
        result
            .assert_output_contains(&reset.strftime("on %F").to_string())
            .assert_output_contains("`tickoff retry` ends the wait");
    }
}

#[test]
fn a_report_covers_every_run_of_a_plan_until_it_is_finished() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once").assert_exit_code(0);
    assert_eq!(project.read_json_report()["phase"], "unfinished");
    project.run_plan("").assert_exit_code(0);
    project.run_plan("").assert_exit_code(0);
    let final_report = project.read_json_report();
    assert_eq!(
        (&final_report["attempts"], &final_report["phase"]),
        (&2.into(), &"finished".into())
    );
    assert_eq!(final_report["tasks"][1]["commit"], project.run_shell("git rev-parse HEAD"));
    assert_eq!(final_report["tasks"][1]["after"][0], 0);
    project
        .commit_file("plan.md", &(project.read_file("plan.md") + "- [ ] C: Do C\n"))
        .run_plan("")
        .assert_exit_code(0);
    assert_eq!(project.read_json_report()["attempts"], 1);
}

#[test]
fn the_cost_of_a_killed_agent_is_unknown_and_not_zero() {
    let project = TestProject::new(&build_plan(1));
    let run = project.set_agent_script("block_forever").spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    run.send_signal(rustix::process::Signal::KILL).wait();
    project.wait_for_status("killed: plan.md");
    for command in ["status", "report", "report --format markdown", "report --format html"] {
        project.run_tickoff(command).assert_output_contains("unknown").assert_output_lacks("$0");
    }
    assert_eq!(project.read_json_report()["usage"]["cost_usd"], Value::Null);
}

#[test]
fn status_covers_all_terminals_and_a_log_follows_its_task_to_the_end() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!(
        "emit_text before; {WAIT_FOR_RELEASE}; emit_text after; finish_task"
    ));
    let runs = ["one", "two"]
        .map(|name| project.spawn_tickoff(&format!("plan.md --order free --name {name}")));
    project.wait_for_status("Running (2)");
    project.run_tickoff("status").assert_output_contains("one (").assert_output_contains("two (");
    let log = project.spawn_tickoff("log B -f");
    log.wait_for_output("agent before");
    project.release_agent();
    log.wait()
        .assert_exit_code(0)
        .assert_output_contains("agent after")
        .assert_output_contains("landed");
    runs.into_iter().for_each(|run| drop(run.wait().assert_exit_code(0)));
}

#[test]
fn watch_shows_output_takes_keys_follows_a_resize_and_restores_the_terminal() {
    let project = TestProject::new(PLAN_WITH_MARKUP);
    project.set_agent_script(&format!(
        "[ $id = C ] && {{ emit_text 'C is busy'; {WAIT_FOR_RELEASE}; }}; {BLOCKS_B}"
    ));
    let run = project.spawn_tickoff("plan.md -j 3 --order free");
    project.wait_for_status("Landed (1)");
    project.wait_for_status("port?");
    let screen = PtySession::open(&project, "tickoff watch");
    screen.wait_for_text("blocked").wait_for_text("C is busy").wait_for_text("<img src=x");
    screen.send_keys("sport 80\r").wait_for_text("2/3 done");
    screen
        .send_keys("p")
        .wait_for_text("The run is paused")
        .send_keys("p")
        .wait_for_text("Resumed");
    screen.terminal.resize(pty_process::Size::new(6, 30)).unwrap();
    project.release_agent();
    screen.wait_for_text("finished");
    run.wait().assert_exit_code(0);
    screen.send_keys("q").wait_for_text("exit code 0.");
    assert!(screen.is_usable());
    project.run_tickoff("watch").assert_exit_code(2).assert_output_contains("needs a terminal");
}
