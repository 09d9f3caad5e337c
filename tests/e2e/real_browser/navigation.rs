//! Finding a task, and reading its transcript and its logs.

use super::browser::{ENTER, run_in_each_browser};
use crate::real_claude::{EDITS_AND_BASH, build_write_task, run_with_mock_server};
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn any_of_400_tasks_is_found_by_paging_searching_and_filtering() {
    let build_section = |section: usize| {
        let numbers = section * 100 + 1..=section * 100 + 100;
        let tasks = numbers.map(|number| format!("- [ ] T{number}: Port module m{number}x\n"));
        format!("## Part {section}\n\n{}\n", String::from_iter(tasks))
    };
    let project = TestProject::new(&String::from_iter((0..4).map(build_section)));
    project.run_plan("--once").assert_exit_code(0);
    run_in_each_browser(|browser| {
        let dashboard = browser.open_dashboard(&project, "");
        assert_eq!(browser.count_elements(".task-row"), 100);
        browser.click("a[rel=next]").wait_for_text(".task-row", "m200x");
        browser.click("a[data-filter=done]").wait_for_text(".task-row", "m1x");
        assert_eq!(browser.count_elements(".task-row"), 1);

        browser.open(&format!("{}?section=Part+2", dashboard.url));
        browser.wait_for_text(".task-row", "m201x").wait_for_text(".task-row", "m300x");

        browser.open(&dashboard.url).type_text("#search", &format!("M387X port{ENTER}"));
        browser.wait_for_text(".task-row", "m387x");
        assert_eq!(browser.count_elements(".task-row"), 1);
        browser.open_task("T387").reload().wait_for_text("h1", "Port module m387x");
        browser.go_back().wait_for_condition("$('#search').value === 'M387X port'");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_failing_test_among_300_is_shown_with_its_message_its_location_and_the_full_log() {
    let project = TestProject::new(&build_plan(1));
    let suite = r#"const { test } = require("node:test");
for (let number = 1; number <= 300; number++) {
  test(`case ${number}`, () => {
    if (number === 151 && require("node:fs").existsSync("A.txt")) throw new Error("the total is wrong");
  });
}
"#;
    project.commit_file("totals.test.js", suite);
    project.run_plan("--check 'node --test' --repairs 0").assert_exit_code(1);
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=checks");
        for text in ["case 151", "the total is wrong", "totals.test.js:"] {
            browser.wait_for_text(".failure", text);
        }
        browser.open(browser.evaluate("$('a#check-log').href").as_str().unwrap());
        for text in ["case 2", "case 150", "the total is wrong", "case 300"] {
            browser.wait_for_text("body", text);
        }
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn the_start_of_a_long_transcript_can_be_loaded_and_back_closes_the_task() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"for n in $(seq 100); do emit_text "message-$n. $(seq -s ' ' 550)"; done; finish_task"#,
    );
    project.run_plan("").assert_exit_code(0);
    run_in_each_browser(|browser| {
        let dashboard = browser.open_dashboard(&project, "");
        let list_messages =
            || browser.evaluate(r"$('#transcript').textContent.match(/message-\d+/g)");
        browser.open_task("A").click("a[data-tab=transcript]");
        browser.wait_for_text("#transcript", "message-100.");
        assert_ne!(list_messages()[0], "message-1");
        browser.click("#load-earlier").wait_for_text("#transcript", "message-1.");
        let expected = serde_json::Value::from_iter((1..=100).map(|n| format!("message-{n}")));
        assert_eq!(list_messages(), expected);

        browser.go_back().go_back().wait_for_text(".task-row", "Do A");
        assert_eq!(browser.evaluate("location.href"), dashboard.url);
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_task_of_the_real_claude_code_shows_its_transcript_and_its_diff() {
    let project = TestProject::new(&build_write_task("A"));
    run_with_mock_server(&project, &format!("tickoff plan.md {EDITS_AND_BASH}"))
        .assert_exit_code(0);
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=transcript");
        browser.wait_for_condition(
            r"/prompt[^]*\d\d\s+Write\s+A\.txt[^]*OUTCOME: done/.test($('#transcript').innerText)",
        );
        assert_eq!(browser.evaluate("$('#load-earlier').checkVisibility()"), false);
        browser.click("a[data-tab=files]").wait_for_text("#diff .file", "A.txt");
    });
}
