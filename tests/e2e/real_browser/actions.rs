//! Steering a run from the page.

use super::browser::run_in_each_browser;
use crate::test_project::*;

const ASKS_FOR_PORT: &str = r#"if grep -q 'port 80' "$OUT/$id.1.prompt"; then finish_task
    else emit_result 'OUTCOME: blocked: which port?'; fi"#;
const MESSAGE_INPUT: &str = "form[data-action=say] textarea";

#[test]
#[ignore = "needs scripts/test"]
fn answering_the_last_blocked_task_continues_the_ended_run() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(ASKS_FOR_PORT).run_plan("").assert_exit_code(1);
        let _dashboard = browser.open_dashboard(&project, "");
        browser.open_task("A").wait_for_text("#reason", "which port?");
        browser.submit_text("say", "Use port 80").wait_for_text("#task-state", "landed");
        project.wait_for_status("finished");
        assert_eq!(project.read_checkboxes(), "x");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn an_answer_after_the_cost_limit_asks_for_a_higher_one() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(ASKS_FOR_PORT).run_plan("--max-cost 0.25");
        let _dashboard = browser.open_dashboard(&project, "tasks/A");
        browser.submit_text("say", "Use port 80").wait_for_text("#limit-reason", "is reached");
        browser.type_text("[name=max_cost]", "1").click_action("continue_with_limits");
        browser.wait_for_text("#task-state", "landed");
        project.wait_for_status("finished");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_message_goes_to_one_task_once() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(3));
        project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
        let run = project.spawn_tickoff("plan.md -j 1");
        project.wait_for_pid("A.pid");
        let _dashboard = browser.open_dashboard(&project, "");
        browser.open_task("B").type_text(MESSAGE_INPUT, "a draft for B").go_back().open_task("C");
        assert_eq!(browser.evaluate(&format!("$('{MESSAGE_INPUT}').value")), "");

        browser.type_text(MESSAGE_INPUT, "use port 80");
        browser.evaluate("[1, 2].forEach(() => $('form[data-action=say] button').click())");
        browser.wait_for_text("#toast", "gets your message").click_action("say");
        project.release_agent();
        run.wait().assert_exit_code(0);
        let prompts = ["A", "B", "C"].map(|id| project.read_recording(&format!("{id}.1.prompt")));
        assert_eq!(prompts.each_ref().map(|text| text.matches("use port 80").count()), [0, 0, 1]);
        assert_lacks(&prompts.concat(), "a draft");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_drained_or_paused_run_resumes() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(2));
        project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
        let run = project.spawn_tickoff("plan.md -j 1");
        project.wait_for_pid("A.pid");
        let _dashboard = browser.open_dashboard(&project, "");
        browser.confirm_action("drain").wait_for_text("#phase", "draining");
        browser.click_action("resume").wait_for_text("#phase", "running");
        browser.click_action("pause").wait_for_text("#phase", "paused");
        project.release_agent();
        browser.wait_for_text(".task-row .state", "landed").click_action("resume");
        run.wait().assert_exit_code(0);
        assert_eq!(project.read_checkboxes(), "xx");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stopped_run_continues_with_a_task_that_is_added_meanwhile() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        let run = project.set_agent_script("block_forever").spawn_tickoff("plan.md");
        project.wait_for_pid("A.pid");
        let _dashboard = browser.open_dashboard(&project, "");
        browser.confirm_action("stop").wait_for_text("#phase", "stopped");
        run.wait();

        project.set_agent_script("finish_task");
        browser.click("#open-add-dialog").submit_text("add", "Write the changelog");
        browser.wait_for_text(".task-row", "Write the changelog");
        assert_eq!(project.read_agent_calls(), "A");
        browser.click_action("continue").wait_for_text("#phase", "finished");
        project.wait_for_checkboxes("both ticks", |checkboxes| checkboxes == "xx");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn an_undo_with_a_slow_check_shows_its_progress_and_then_both_commits() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        let check = r#"while [ -f "$OUT/slow" ] && [ ! -f "$OUT/go" ]; do sleep 0.05; done"#;
        project
            .commit_file("check.sh", check)
            .run_plan("--check 'sh check.sh'")
            .assert_exit_code(0);
        project.write_file("../out/slow", "");
        let _dashboard = browser.open_dashboard(&project, "tasks/A");
        browser.confirm_action("undo").wait_for_text("#task-state", "undoing");
        browser.reload().wait_for_text("#task-state", "undoing").wait_for_text("main", "checking");
        assert_lacks(&browser.list_task_actions(), "undo");

        project.release_agent();
        browser.wait_for_text("#task-state", "undone");
        for commit in project.run_shell("git log -2 --abbrev=7 --format=%h").lines() {
            browser.wait_for_text("main", commit);
        }
        assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_".into(), false));
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_manual_task_a_ticked_task_and_a_round_offer_only_actions_that_work() {
    let loop_project = TestProject::new("");
    loop_project.run_tickoff("loop 'Improve it' -n 1").assert_exit_code(1);
    run_in_each_browser(|browser| {
        let project = TestProject::new("- [x] A: Do A\n- [ ] B: Do B\n- [ ] C: Sign it [manual]\n");
        project.run_plan("");
        let _dashboard = browser.open_dashboard(&project, "?filter=all");
        assert_eq!(browser.open_task("A").list_task_actions(), "");
        assert_eq!(browser.go_back().open_task("C").list_task_actions(), "skip tick");
        browser.click_action("tick").wait_for_text("#task-state", "done");
        assert_eq!(project.read_checkboxes(), "xxx");

        let _loop_dashboard = browser.open_dashboard(&loop_project, "");
        browser.click("a.task-title").wait_for_condition("$('#task-state') !== null");
        assert_eq!(browser.list_task_actions(), "");
    });
}
