//! Control commands from another terminal.

use crate::test_project::*;

fn start_run_with_waiting_agent(plan: &str, arguments: &str) -> (TestProject, TickoffProcess) {
    let project = TestProject::new(plan);
    let run = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff(&format!("plan.md {arguments}"));
    project.wait_for_pid("A.pid");
    (project, run)
}

#[test]
fn a_message_reaches_the_next_session_of_its_task_and_restarts_nothing() {
    let (project, run) = start_run_with_waiting_agent(&build_plan(3), "");
    project
        .run_tickoff("say B use the old port")
        .assert_exit_code(0)
        .assert_output_contains("B gets your message when it starts in this run.");
    project.release_agent();
    run.wait().assert_exit_code(0).assert_output_contains("use the old port");
    assert_eq!(project.read_agent_calls(), "A B C");
    assert_contains(&project.read_recording("B.1.prompt"), "use the old port");
    assert_lacks(
        &(project.read_recording("A.1.prompt") + &project.read_recording("C.1.prompt")),
        "old port",
    );
}

#[test]
fn a_message_that_a_running_agent_has_not_read_gets_a_turn_before_the_landing() {
    let (project, run) = start_run_with_waiting_agent(&build_plan(1), "");
    project.run_tickoff("say A 'also $(touch pwned) \"this\"'").assert_exit_code(0);
    project.release_agent();
    run.wait().assert_exit_code(0).assert_output_lacks("too late");
    assert_contains(&project.read_recording("A.2.args"), "--resume");
    assert_contains(&project.read_recording("A.2.prompt"), "also $(touch pwned)");
    assert_eq!((project.read_agent_calls(), project.has_path("pwned")), ("A A".into(), false));
}

#[test]
fn a_message_during_the_check_reaches_the_agent_before_the_work_lands() {
    for project in [TestProject::new(&build_plan(1)), TestProject::without_git(&build_plan(1))] {
        project.set_agent_script("echo $attempt >version; emit_result 'OUTCOME: done'");
        let check = r#"grep -q 2 version || { echo $$ >"$OUT/check.pid"; exec sleep 600; }"#;
        let process = project
            .spawn_tickoff(&format!("plan.md --no-base-check --repairs 0 --check '{check}'"));
        let check_pid = project.wait_for_pid("check.pid");
        project.run_tickoff("say A use version 2").assert_output_contains("goes back to its agent");
        process.wait().assert_exit_code(0).assert_output_lacks("too late");
        assert_contains(&project.read_recording("A.2.prompt"), "use version 2");
        assert_eq!((project.read_file("version"), is_alive(check_pid)), ("2\n".into(), false));
    }
}

#[test]
fn a_message_during_the_review_reaches_the_agent_before_the_work_lands() {
    let project = TestProject::new(&build_plan(1));
    project.set_role_script(
        "reviewer",
        &format!("{WAIT_FOR_RELEASE}; emit_result 'VERDICT: approve'"),
    );
    let process = project.spawn_tickoff("plan.md --review");
    project.wait_for_pid("review-A.pid");
    project.run_tickoff("say A use version 2").assert_exit_code(0);
    project.release_agent();
    process.wait().assert_exit_code(0).assert_output_lacks("too late");
    assert_eq!(project.read_agent_calls(), "A review-A A review-A");
    assert_contains(&project.read_recording("A.2.prompt"), "use version 2");
}

#[test]
fn an_answer_restarts_a_blocked_task_during_a_run_and_after_it() {
    let ask = r#"if grep -q 'port 80' "$OUT/$id.$attempt.prompt"; then finish_task; else emit_result 'OUTCOME: blocked: which port?'; fi"#;
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!(
        "if [ $id = B ]; then {WAIT_FOR_RELEASE}; finish_task; else {ask}; fi"
    ));
    let run = project.spawn_tickoff("plan.md -j 2 --order free");
    project.wait_for_status("which port?");
    project.run_tickoff("say A port 80").assert_exit_code(0);
    run.wait_for_output("landed A");
    project.release_agent();
    run.wait().assert_exit_code(0);

    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(ask).run_plan("").assert_exit_code(1);
    project
        .run_tickoff("say A port 80")
        .assert_exit_code(0)
        .assert_output_contains("in the next run: `tickoff continue`");
    project.run_plan("").assert_exit_code(0);
}

#[test]
fn edits_take_effect_and_a_drain_lands_running_tasks_and_starts_no_more() {
    let project = TestProject::new(&build_plan(4));
    let agent = format!(
        r#"case $id in A) {WAIT_FOR_RELEASE} ;; B) echo $$ >"$OUT/B.pid"; wait_until test -f "$OUT/end" ;; esac; finish_task"#
    );
    let run = project.set_agent_script(&agent).spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    project
        .write_file("plan.md", "- [ ] N: New\n- [ ] A: Do A\n- [ ] B: Do B better\n- [ ] D: Do D\n")
        .release_agent();
    project.wait_for_pid("B.pid");
    project.run_tickoff("stop --drain").assert_exit_code(0).assert_output_contains("Draining");
    project.wait_for_status("draining:");
    project.write_file("../out/end", "");
    run.wait().assert_exit_code(1).assert_output_contains("1 left");
    assert_eq!(
        project.read_file("plan.md"),
        "- [x] N: New\n- [x] A: Do A\n- [x] B: Do B better\n- [ ] D: Do D\n"
    );
    assert_eq!(project.read_agent_calls(), "A N B");
    assert_contains(&project.read_recording("B.1.prompt"), "Do B better");
}

#[test]
fn a_pause_lets_work_land_and_starts_nothing_until_resume() {
    let (project, mut run) = start_run_with_waiting_agent(&build_plan(2), "");
    project.run_tickoff("pause plan.md").assert_exit_code(0).assert_output_contains("Paused");
    project.release_agent();
    project.wait_for_status("paused: plan.md, 1/2 done");
    project.run_tickoff("retry").assert_exit_code(0);
    assert!(!run.has_exited() && project.read_agent_calls() == "A");
    project.run_tickoff("resume").assert_exit_code(0);
    run.wait().assert_exit_code(0);
}

#[test]
fn a_skip_ends_one_agent_keeps_its_work_and_lasts_until_a_retry() {
    let project = TestProject::new(&(build_plan(2) + "- [ ] C: Do C (depends on A)\n"));
    let run = project
        .set_agent_script("[ $id = A ] && { echo half >half; block_forever; }; finish_task")
        .spawn_tickoff("plan.md");
    let agent = project.wait_for_pid("A.pid");
    project.run_tickoff("skip A").assert_exit_code(0);
    run.wait().assert_exit_code(1).assert_output_contains("skipped: A");
    assert!(!is_alive(agent));
    assert_eq!(
        (project.read_checkboxes(), project.read_saved_file("half")),
        ("_x_".into(), "half".into())
    );
    project
        .set_agent_script("finish_task")
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("you have skipped A");
    assert_eq!(project.read_agent_calls(), "A B");
    project.run_tickoff("retry A").assert_exit_code(0);
    project.run_plan("").assert_exit_code(0);
    assert!(project.has_path("half"));
}

#[test]
fn retry_ends_a_wait_for_a_usage_limit_and_a_drain_ends_a_waiting_run() {
    let limited = r#"[ -f "$OUT/go" ] && { finish_task; exit; }; emit_usage_limit $(($(date +%s) + 9000)); emit_error 'limit'"#;
    for (command, code) in [("retry", 0), ("retry A", 0), ("stop --drain", 1)] {
        let project = TestProject::new(&build_plan(1));
        let run = project.set_agent_script(limited).spawn_tickoff("plan.md");
        project.wait_for_status("the usage limit is reached");
        project.release_agent();
        project.run_tickoff(command).assert_exit_code(0);
        run.wait().assert_exit_code(code);
    }
}

#[test]
fn a_retry_restarts_a_task_that_an_exited_runner_abandoned() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!(r#"[ $id = A ] && {{ {WAIT_FOR_RELEASE}; }}; [ $id = B -a ! -f "$OUT/go" ] && emit_result 'OUTCOME: blocked: no' || finish_task"#));
    let first = project.spawn_tickoff("plan.md --order free");
    project.wait_for_pid("A.pid");
    let second = project.spawn_tickoff("plan.md --order free --name second");
    project.wait_for_status("blocked B");
    project.run_tickoff("stop second").assert_exit_code(0);
    second.wait();
    project.run_tickoff("retry B").assert_exit_code(0);
    project.release_agent();
    first.wait().assert_exit_code(0);
}

#[test]
fn a_loop_pauses_and_drains_between_iterations() {
    let project = TestProject::without_git("");
    let run = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("loop work");
    project.wait_for_pid("1.pid");
    project.run_tickoff("pause").assert_exit_code(0);
    project
        .run_tickoff("skip 1")
        .assert_exit_code(2)
        .assert_output_contains("only the tasks of a plan");
    project.release_agent();
    run.wait_for_output("done 1");
    project.run_tickoff("stop --drain").assert_exit_code(0);
    run.wait().assert_exit_code(1);
    assert_eq!(project.read_agent_calls(), "1");
}

#[test]
fn invalid_control_commands_report_the_reason() {
    let project = TestProject::new(&build_plan(1));
    project
        .run_tickoff("say A hello")
        .assert_exit_code(2)
        .assert_output_contains("nothing has run here yet");
    project.run_plan("").assert_exit_code(0);
    project
        .run_tickoff("say A hello")
        .assert_exit_code(2)
        .assert_output_contains("A is done already");
    project.run_tickoff("skip Z").assert_exit_code(2).assert_output_contains("has no task `Z`");
    project.run_tickoff("pause").assert_exit_code(0).assert_output_contains("No run is active");
}

#[test]
fn control_commands_apply_to_a_reworded_task_and_to_a_task_added_during_the_run() {
    let (project, run) = start_run_with_waiting_agent(&build_plan(3), "--once");
    project.write_file("plan.md", build_plan(4)).wait_for_status("0/4 done");
    project.run_tickoff("skip D").assert_exit_code(0);
    project.release_agent();
    run.wait().assert_exit_code(0).assert_output_contains("skip D");
    project.run_tickoff("say B use port 80").assert_exit_code(0);
    project.run_tickoff("skip C").assert_exit_code(0);
    project.write_file("plan.md", "- [x] A: Do A\n- [ ] B: Other words\n- [ ] C: More words\n");
    project.run_tickoff("status").assert_output_contains("Skipped (1): C");
    project.run_plan("").assert_exit_code(1).assert_output_contains("D is no longer in the plan");
    assert_contains(&project.read_recording("B.1.prompt"), "use port 80");
    assert_eq!(project.read_agent_calls(), "A B");
}

#[test]
fn a_waiting_red_task_and_a_manual_task_reject_messages() {
    let project = TestProject::new(&(build_plan(2) + "- [ ] M: Approve [manual]\n"));
    project.set_agent_script(&format!(
        "[ $id = A ] && {{ touch red; emit_result 'OUTCOME: red'; exit; }}; {WAIT_FOR_RELEASE}; rm red; finish_task"
    ));
    let run = project.spawn_tickoff("plan.md -j 2 --order file --check 'test ! -f red'");
    project.wait_for_pid("B.pid");
    for command in ["say A rename it", "skip A", "retry A"] {
        project.run_tickoff(command).assert_exit_code(2).assert_output_contains("A is held");
    }
    project
        .run_tickoff("say M done")
        .assert_exit_code(2)
        .assert_output_contains("is a manual task");
    project.release_agent();
    run.wait().assert_exit_code(1);
    project.run_tickoff("status").assert_output_contains("Needs you");
    project.write_file("plan.md", project.read_file("plan.md").replace("[ ]", "[x]"));
    project
        .run_tickoff("status")
        .assert_output_contains("3/3 done")
        .assert_output_lacks("Needs you");
}

#[test]
fn a_task_that_is_answered_after_its_run_no_longer_needs_the_user() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: blocked: which port?'")
        .run_plan("")
        .assert_exit_code(1);
    project.run_tickoff("status").assert_output_contains("Needs you");
    project.run_tickoff("say A 8080").assert_exit_code(0);
    project.run_tickoff("status").assert_output_lacks("Needs you");
    project.run_plan("").assert_exit_code(1);
    project.run_tickoff("status").assert_output_contains("Needs you");
}

#[test]
fn unreadable_overrides_are_reported_and_never_overwritten() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script("[ $id = A ] && emit_result 'OUTCOME: blocked: no key' || finish_task");
    project.run_plan("").assert_exit_code(1);
    project.run_shell("cd .git/tickoff/plans/*/ && echo 'not JSON' >steering.json");

    project
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("your skips and messages for this plan are ignored");
    project.run_tickoff("skip A").assert_exit_code(0);
    assert_contains(
        &project.run_shell("cat .git/tickoff/plans/*/steering.json.unreadable-*"),
        "not JSON",
    );
}

#[test]
fn a_message_restarts_a_task_after_a_halt_for_identical_failures() {
    let project = TestProject::new(&build_plan(4));
    project.set_agent_script(&format!(
        r#"if [ $id = D ]; then {WAIT_FOR_RELEASE}; finish_task
        elif grep -q 'port 80' "$OUT/$id.$attempt.prompt"; then finish_task
        else emit_result 'OUTCOME: blocked: which port?'; fi"#
    ));
    let process = project.spawn_tickoff("plan.md --jobs 4 --order free");
    for id in ["A", "B", "C"] {
        process.wait_for_output(&format!("blocked {id}"));
    }
    project.run_tickoff("say A port 80").assert_exit_code(0);
    process.wait_for_output("landed A");
    project.release_agent();
    process.wait().assert_exit_code(1).assert_output_lacks("with the same error");
}

#[test]
fn a_message_is_resent_after_a_usage_limit_only_if_the_session_made_no_tool_call() {
    // Without a tool call, the limit came before the session could work on the message.
    for (tool_call, expected_count) in [("", 1), ("emit_tool_call Edit; emit_tool_result;", 0)] {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!(
            "case $attempt in
              1) {WAIT_FOR_RELEASE} ;;
              2) {tool_call} emit_usage_limit $(($(date +%s) + 1)); emit_error limit; exit 1 ;;
            esac; finish_task"
        ));
        let process = project.spawn_tickoff("plan.md --retry-delay 0.01");
        project.wait_for_pid("A.pid");
        project.run_tickoff("say A use port 8080").assert_exit_code(0);
        project.release_agent();
        process.wait().assert_exit_code(0);
        assert_contains(&project.read_recording("A.2.prompt"), "use port 8080");
        assert_contains(&project.read_recording("A.3.args"), "--resume");
        assert_eq!(
            project.read_recording("A.3.prompt").matches("use port 8080").count(),
            expected_count
        );
    }
}
