//! What the pages show, and how they are used with a keyboard.

use super::browser::{Browser, ENTER, run_in_each_browser};
use crate::test_project::*;

const MARKUP: &str = "<img src=x class=injected>";
/// The WebDriver codes of two keys.
const ARROW_DOWN: &str = "\u{e015}";
const ESCAPE: &str = "\u{e00c}";

/// Returns a finished run of one task, whose agent has run the shell `script`.
fn run_task(script: &str) -> TestProject {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!("{script}; finish_task")).run_plan("").assert_exit_code(0);
    project
}

#[track_caller]
fn assert_shown_as_text(browser: &Browser, selector: &str) {
    browser.wait_for_text(selector, MARKUP);
    assert_eq!(browser.count_elements(".injected"), 0, "{selector}");
}

#[test]
#[ignore = "needs scripts/test"]
fn markup_from_plans_agents_and_comments_stays_text() {
    let project =
        TestProject::new(&format!("## S `{MARKUP}`\n\n- [ ] A: `{MARKUP}`\n  Text `{MARKUP}`\n"));
    project.set_agent_script(&format!(
        r"echo '{MARKUP}' >'{MARKUP}.html'; emit_text '{MARKUP}'
        emit_result 'SUMMARY: {MARKUP}\nOUTCOME: done'"
    ));
    project.run_plan("").assert_exit_code(0);
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "");
        assert_shown_as_text(browser, ".task-row");
        assert_shown_as_text(browser, ".section-heading");
        browser.open_task("A");
        for selector in ["h1", "#description", ".summary", ".file-row"] {
            assert_shown_as_text(browser, selector);
        }
        assert_shown_as_text(browser.click("[data-tab=transcript]"), "#transcript");
        assert_shown_as_text(browser.click("[data-tab=files]"), ".file summary");
        assert_shown_as_text(browser, ".line .code");
        browser.click(".line-number").type_text(".comment textarea", MARKUP).reload();
        assert_shown_as_text(browser.click("#comment-list summary"), "#comment-list p");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_large_file_is_loaded_on_request_and_takes_comments() {
    let project = run_task("seq 1500 >numbers.txt; echo 'def add(): return 1' >small.py");
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=files");
        browser.wait_for_condition("$('.syntax-keyword')?.textContent === 'def'");
        assert_eq!(browser.count_elements("[data-path='numbers.txt'] .line"), 0);
        browser.click(".load-file").click("[data-line='1500'] .line-number");
        browser.type_text(".comment textarea", "Stop earlier");

        // The comment is listed even while its file is collapsed.
        browser.reload().wait_for_text("#comment-list", "1 line comment").click(".load-file");
        browser.wait_for_condition("$('.comment textarea')?.value === 'Stop earlier'");
        browser.click(".comment button");
        browser.wait_for_condition("!$('.comment') && !$('#comment-list').checkVisibility()");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_line_is_found_and_commented_with_the_keyboard_alone() {
    let project = run_task("seq 3 >0.txt");
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "");
        browser.type_text("body", "j").type_text(":focus", ENTER).wait_for_text("h1", "Do A");
        browser.wait_for_condition("document.readyState === 'complete'").type_text("body", "2");
        browser.type_text(".line-number", ARROW_DOWN).type_text(":focus", ENTER);
        browser.wait_for_text(".comment", "0.txt:2").type_text(":focus", ESCAPE);
        browser.wait_for_condition("!$('.comment')").type_text(":focus", ENTER);
        // A shortcut key is text in a field.
        browser.type_text(":focus", "run 1").wait_for_text("#comment-list", "1 line comment");
        assert_eq!(browser.evaluate("$('.comment textarea').value"), "run 1");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn typing_a_message_does_not_scroll_a_long_diff() {
    let project = run_task("seq 200 >numbers.txt");
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "tasks/A?tab=files");
        // `type_text` first centers its element, so the position is read after one call.
        browser.wait_for_text("#diff", "numbers.txt").type_text("body", ESCAPE);
        let expected_position = browser.evaluate("scrollY");
        browser.type_text("body", "mabc");
        browser.wait_for_condition("$('#message').value === 'abc'");
        assert_eq!(browser.evaluate("scrollY"), expected_position);
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn status_colors_have_enough_contrast_in_both_color_schemes() {
    /// The lowest WCAG contrast ratio between a text color and a background.
    const MIN_CONTRAST: &str = r"(() => {
        const getLuminance = name => {
            document.body.style.color = `var(--${name})`;
            const [red, green, blue] = getComputedStyle(document.body).color.match(/\d+/g)
                .map(value => value / 255)
                .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
            return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
        };
        const ratios = ['text', 'muted', 'blue', 'green', 'red', 'amber', 'purple'].flatMap(color =>
            ['background', 'subtle'].map(surface => getLuminance(color) / getLuminance(surface)));
        return Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)));
    })()";
    let project = run_task("true");
    run_in_each_browser(|browser| {
        let _dashboard = browser.open_dashboard(&project, "");
        let backgrounds = ["light", "dark"].map(|scheme| {
            browser.evaluate(&format!("document.documentElement.style.colorScheme = '{scheme}'"));
            let contrast = browser.evaluate(MIN_CONTRAST).as_f64().unwrap();
            assert!(contrast >= 4.5, "{scheme}: {contrast}");
            browser.evaluate("getComputedStyle(document.body).backgroundColor")
        });
        assert_ne!(backgrounds[0], backgrounds[1]);
    });
}
