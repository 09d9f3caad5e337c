//! Approving and revising work from the page.

use super::browser::run_in_each_browser;
use crate::test_project::*;

/// Writes three lines, and changes the second if its prompt has a comment on that line.
const APPLIES_COMMENT: &str = r#"word=two; grep -qs 'Spell it in French' "$OUT/$id".*.prompt && word=deux
    printf '%s\n' one $word three >"$id.txt"; emit_result 'OUTCOME: done'"#;
const EXIT_CODE_PENDING: i32 = 3;

#[test]
#[ignore = "needs scripts/test"]
fn pending_work_is_revised_with_line_comments_and_then_approved() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(APPLIES_COMMENT);
        project.run_plan("--require-approval").assert_exit_code(EXIT_CODE_PENDING);
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=files");
        for (line_number, comment) in [(2, "Spell it in French"), (3, "Keep this line")] {
            let row = format!("tr.line[data-line='{line_number}']");
            browser.click(&format!("{row} .line-number"));
            browser.type_text(&format!("{row} + .comment textarea"), comment);
        }
        browser.reload().wait_for_text("#comment-list", "2 line comments");
        browser.submit_text("revise", "Nearly right").wait_for_text("#diff .file", "deux");
        // The recording has the message as a JSON string.
        assert_contains(
            &project.run_shell(r#"cat "$OUT"/A.*.prompt"#),
            r"Nearly right\n\nA.txt:2\n> two\nSpell it in French\n\nA.txt:3\n> three\nKeep this line",
        );
        assert_eq!(
            (project.read_checkboxes(), browser.count_elements(".comment")),
            ("_".into(), 0)
        );

        browser.click_action("approve").wait_for_text("#task-state", "landed");
        project.wait_for_status("finished");
        assert_eq!(project.read_file("A.txt"), "one\ndeux\nthree\n");
        assert_eq!(project.read_agent_calls(), "A A");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_landed_task_is_revised_with_a_follow_up_commit() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(1));
        project.set_agent_script(APPLIES_COMMENT).run_plan("").assert_exit_code(0);
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=files");
        browser.submit_text("revise", "Spell it in French").wait_for_text("#diff", "follow-up");
        browser.wait_for_text("#phase", "finished");
        assert_eq!(project.read_file("A.txt"), "one\ndeux\nthree\n");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_double_tap_approves_one_task_and_opens_the_next() {
    run_in_each_browser(|browser| {
        let project = TestProject::new(&build_plan(2));
        project.run_plan("--require-approval").assert_exit_code(EXIT_CODE_PENDING);
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=files");
        browser.evaluate(
            "[0, 200].map(delay => setTimeout(() => $('#approve-form button').click(), delay))",
        );
        browser.wait_for_text("h1", "Do B").wait_for_text("#diff .file", "B.txt");
        browser.wait_for_text("#task-state", "pending").click("#previous-task");
        browser.wait_for_text("#task-state", "landed").wait_for_text("#phase", "unfinished");
        assert_eq!(project.read_checkboxes(), "x_");
    });
}
