//! A page that stays open while the run, or the server, changes.

use rustix::process::Signal;

use super::browser::run_in_each_browser;
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn the_page_follows_a_new_run_of_the_plan_and_steers_it() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.run_plan("").assert_exit_code(0);
        let _dashboard = browser.open_dashboard(&project, "");
        browser.wait_for_text("#phase", "finished");

        project.commit_file("plan.md", &(project.read_file("plan.md") + "- [ ] B: Do B\n"));
        let run = project.set_agent_script("block_forever").spawn_tickoff("plan.md");
        let agent_pid = project.wait_for_pid("B.pid");
        browser.wait_for_text("#phase", "running").open_task("B").confirm_action("skip");
        browser.wait_for_text("#task-state", "skipped");
        run.wait();
        assert!(!is_alive(agent_pid));
        assert_eq!(project.read_checkboxes(), "x_");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn an_open_diff_updates_when_the_task_lands() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
        let run = project.spawn_tickoff("plan.md");
        project.wait_for_pid("A.pid");
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=files");
        assert_eq!(browser.wait_for_text("#task-state", "running").count_elements(".file"), 0);
        project.release_agent();
        browser.wait_for_text("#task-state", "landed").wait_for_text("#diff .file", "A.txt");
        run.wait().assert_exit_code(0);
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn updates_keep_the_scroll_position_the_selection_the_focus_and_a_draft() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(2));
        let question = "Which of these is it?\\n".repeat(80);
        project.set_agent_script(&format!(
            "if [ $id = A ]; then emit_result 'OUTCOME: blocked: {question}'; else {WAIT_FOR_RELEASE}; finish_task; fi"
        ));
        let run = project.spawn_tickoff("plan.md -j 2 --order free");
        project.wait_for_pid("B.pid");
        let _dashboard = browser.open_dashboard(&project, "tasks/A");
        browser.wait_for_text("#reason", "Which of these");
        browser.type_text("form[data-action=say] textarea", "a draft");
        // The question's box must overflow at every window size.
        browser.evaluate(
            "document.adoptedStyleSheets = [new CSSStyleSheet()], \
             document.adoptedStyleSheets[0].replaceSync('#reason { max-height: 4em }'), \
             $('#reason').scrollTo(0, 120)",
        );
        let read_state = || {
            browser.evaluate(
                "[$('#reason').scrollTop, String(getSelection()), document.activeElement.tagName, \
                 $('form[data-action=say] textarea').value]",
            )
        };

        let focused_state = read_state();
        assert_eq!((&focused_state[0], &focused_state[2]), (&120.into(), &"TEXTAREA".into()));
        project.run_tickoff("pause").assert_exit_code(0);
        browser.wait_for_text("#phase", "paused");
        assert_eq!(read_state(), focused_state);

        browser.evaluate(
            "document.activeElement.blur(), getSelection().selectAllChildren($('#reason'))",
        );
        let selected_state = read_state();
        assert_contains(selected_state[1].as_str().unwrap(), "Which of these");
        project.run_tickoff("resume").assert_exit_code(0);
        project.release_agent();
        run.wait().assert_exit_code(1);
        browser.wait_for_text("#phase", "unfinished");
        assert_eq!(read_state(), selected_state);
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn the_page_reports_an_unresponsive_or_restarted_server() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script("emit_result 'OUTCOME: blocked: which port?'");
        project.run_plan("").assert_exit_code(1);
        let dashboard = browser.open_dashboard(&project, "tasks/A");
        browser.evaluate(
            "window.errors = [], ['error', 'unhandledrejection'].forEach(name => \
             addEventListener(name, event => errors.push(String(event.message ?? event.reason))))",
        );

        // The connection of a stopped process stays open, so only the missing heartbeat reveals it.
        let process = dashboard.process.send_signal(Signal::STOP);
        browser.wait_for_text("#disconnected", "disconnected");
        let process = process.send_signal(Signal::CONT);
        browser.wait_for_condition("!$('#disconnected').checkVisibility()");

        browser.type_text("form[data-action=say] textarea", "port 80");
        process.send_signal(Signal::TERM).wait();
        let port = dashboard.url.split([':', '/']).nth(4).unwrap();
        let restarted = project.spawn_tickoff(&format!("web --port {port}"));
        restarted.read_first_line();
        browser.wait_for_text("#disconnected", "disconnected");
        browser.click_action("say").wait_for_text("#toast", "did not respond");
        assert_eq!(browser.evaluate("errors.join()"), "");
        assert_eq!(browser.evaluate("$('form[data-action=say] textarea').value"), "port 80");
        assert_eq!(project.read_agent_calls(), "A");
    });
}
