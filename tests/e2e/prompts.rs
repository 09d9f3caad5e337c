//! The prompts of agents and reviewers.

use serde_json::Value;

use crate::test_project::*;

/// Makes the session too full to resume, so that the next attempt gets a fresh one.
const FILL_CONTEXT: &str = "emit_tool_call Write 170000";

/// Returns the text of the first message of `attempt`, such as `A.1`.
fn read_prompt(project: &TestProject, attempt: &str) -> String {
    let input = project.read_recording(&format!("{attempt}.prompt"));
    let record: Value = serde_json::from_str(input.lines().next().unwrap()).unwrap();
    record["message"]["content"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_contains_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in order in:\n{text}")).1;
    }
}

#[test]
fn instructions_describe_the_clone_the_setup_and_when_to_ask() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("--setup 'echo installed' --check 'echo tested'").assert_exit_code(0);
    let instructions = project.read_recording("A.1.instructions");
    for expected in [
        "choose a default and name it in SUMMARY",
        "separate clone",
        "This setup has run here: echo installed",
        "on a clean copy of the commit: echo tested",
        "update the lock files",
    ] {
        assert_contains(&instructions, expected);
    }
    assert_lacks(&instructions, "nobody can answer");
}

#[test]
fn in_place_no_prompt_mentions_a_clone_or_a_clean_copy() {
    let project = TestProject::without_git(&build_plan(1));
    project.set_agent_script("[ $attempt = 2 ] && touch fixed; finish_task");
    project.run_plan("--no-base-check --check 'ls fixed'").assert_exit_code(0);
    let text = project.read_recording("A.1.instructions") + &read_prompt(&project, "A.2");
    assert_contains(&text, "The check `ls fixed` failed");
    assert_lacks(&text, "clone");
    assert_lacks(&text, "clean copy");
}

#[test]
fn the_next_tasks_are_named_with_their_titles() {
    let project =
        TestProject::new("- [ ] Parse it\n- [x] Old work\n- [ ] Print it\n  - Use tabs.\n");
    project.run_plan("--once").assert_exit_code(0);
    let prompt = read_prompt(&project, "1.1");
    assert!(prompt.ends_with("not yours:\n- 3 (line 3): Print it\n"), "{prompt}");
}

#[test]
fn a_fresh_repair_session_gets_the_earlier_reply() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(&format!(
        "{FILL_CONTEXT}; [ $attempt = 2 ] && touch fixed; finish_task 'I moved the parser to lib.'"
    ));
    project.run_plan("--no-base-check --check 'ls fixed'").assert_exit_code(0);
    let prompt = read_prompt(&project, "A.2");
    assert_contains_in_order(
        &prompt,
        &["Do A", "I moved the parser to lib.", "The check `ls fixed` failed", "clean copy"],
    );
    assert_lacks(&prompt, "as before");
}

#[test]
fn a_resumed_repair_prompt_states_where_the_check_ran() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("[ $attempt = 2 ] && touch fixed; finish_task");
    project.run_plan("--no-base-check --check 'ls fixed'").assert_exit_code(0);
    assert_contains(&project.read_recording("A.2.args"), "--resume");
    assert_contains(&read_prompt(&project, "A.2"), "ran in a clean copy of the commit");
}

#[test]
fn an_answer_comes_with_its_question_although_no_file_changed() {
    for first_reply in [
        "OUTCOME: blocked: 5.0 or 6.0?",
        r"The options are 5.0 or 6.0.\nOUTCOME: blocked: see above",
        "Is it 5.0 or 6.0?",
    ] {
        let project = TestProject::new(&build_plan(1));
        project
            .set_agent_script(&format!("emit_result '{first_reply}'"))
            .run_plan("")
            .assert_exit_code(1);
        project.run_tickoff("say A 'the later one'").assert_exit_code(0);
        project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
        let prompt = read_prompt(&project, "A.1");
        assert_contains_in_order(&prompt, &["5.0 or 6.0", "the later one"]);
        assert_lacks(&prompt, "Go on from it");
    }
}

#[test]
fn each_answer_follows_its_own_question_after_the_task_is_reworded() {
    let project = TestProject::new(&build_plan(1));
    for (question, answer) in [("5.0 or 6.0?", "the later one"), ("TCP or UDP?", "the first")] {
        project.set_agent_script(&format!("emit_result 'OUTCOME: blocked: {question}'"));
        project.run_plan("").assert_exit_code(1);
        project.run_plan("").assert_exit_code(1);
        project.run_tickoff(&format!("say A '{answer}'")).assert_exit_code(0);
    }
    project.commit_file("plan.md", "- [ ] A: Do A well\n");
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    let prompt = read_prompt(&project, "A.1");
    assert_contains_in_order(
        &prompt,
        &["5.0 or 6.0?", "the later one", "TCP or UDP?", "the first"],
    );
    assert_eq!(prompt.matches("An earlier session stopped here").count(), 2);
}

#[test]
fn a_question_does_not_replace_the_failure_that_led_to_it() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        "[ $attempt = 1 ] && finish_task || emit_result 'OUTCOME: blocked: May I add it?'",
    );
    let options = "--no-base-check --check 'ls fixed'";
    project.run_plan(options).assert_exit_code(1);
    project.run_tickoff("say A yes").assert_exit_code(0);
    project.set_agent_script("touch fixed; finish_task").run_plan(options).assert_exit_code(0);
    assert_contains_in_order(
        &read_prompt(&project, "A.1"),
        &["The check `ls fixed` failed", "May I add it?", "yes"],
    );
}

#[test]
fn the_reviewer_gets_the_plan_prose_the_dialogue_and_the_replies() {
    let project = TestProject::new(&format!("Support only current releases.\n\n{}", build_plan(1)));
    project
        .set_agent_script("emit_result 'OUTCOME: blocked: 5.0 or 6.0?'")
        .run_plan("")
        .assert_exit_code(1);
    project.run_tickoff("say A 'the later one'").assert_exit_code(0);
    project.set_agent_script(
        r#"[ $attempt = 1 ] && finish_task 'I dropped 5.0.' || finish_task 'The finding is wrong.'"#,
    );
    project.set_role_script(
        "reviewer",
        r#"[ -f "$OUT/A.2.prompt" ] && emit_result 'VERDICT: approve' || emit_result 'Keep 5.0.\nVERDICT: changes'"#,
    );
    project.run_plan("--review --taskprompt 'Use tabs.'").assert_exit_code(0);
    assert_contains_in_order(
        &project.read_recording("review-A.1.instructions"),
        &["Use tabs.", "Support only current releases."],
    );
    assert_contains_in_order(
        &read_prompt(&project, "review-A.1"),
        &[
            "5.0 or 6.0?",
            "the later one",
            "Keep 5.0.",
            "I dropped 5.0.",
            "The finding is wrong.",
            "<diff>",
        ],
    );
}

#[test]
fn the_reviewer_gets_the_task_as_the_user_has_edited_it() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        r#"[ $attempt = 1 ] && echo '  - Make it blue.' >>"$REPO/plan.md"; finish_task"#,
    );
    project
        .set_role_script("reviewer", "emit_result 'VERDICT: approve'")
        .run_plan("--review")
        .assert_exit_code(0);
    assert_contains(&read_prompt(&project, "review-A.1"), "Make it blue.");
}
