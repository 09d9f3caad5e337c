//! `tickoff clarify`: the session, the questions in a terminal, and the delivery of the answers.

use serde_json::{Value, json};

use crate::fleet::TestFleet;
use crate::pty_session::PtySession;
use crate::test_project::*;

/// Makes the read-only agent ask each question about its tasks, with the default `Default N`.
pub fn set_questions(project: &TestProject, questions: &[(&str, &[&str])]) {
    let build_entry = |(number, (question, tasks)): (usize, &(&str, &[&str]))| json!({"question": question, "default": format!("Default {number}"), "tasks": tasks});
    let message = json!({"questions": Vec::from_iter((1..).zip(questions).map(build_entry))});
    let literal = Value::from(message.to_string()).to_string();
    project
        .write_file("../out/response", &literal[1..literal.len() - 1])
        .set_role_script("planner", r#"emit_result "$(cat "$OUT/response")""#);
}

/// Returns the text of the first message that the agent `id` has received.
fn read_prompt(project: &TestProject, id: &str) -> String {
    let input = project.read_recording(&format!("{id}.1.prompt"));
    let message: Value = serde_json::from_str(input.lines().next().unwrap()).unwrap();
    message["message"]["content"].as_str().unwrap().into()
}

#[test]
fn answers_survive_ctrl_c_and_reach_exactly_their_tasks() {
    let project = TestProject::new(&build_plan(3));
    set_questions(&project, &[("Colour?", &["A", "C"]), ("Port?", &["B"]), ("Name?", &["A"])]);
    let session = PtySession::open(&project, "tickoff clarify plan.md");
    session.wait_for_text("Default 1").send_keys("Use blue\n");
    session.wait_for_text("Default 2").send_keys("\x03").wait_for_text("exit code 130.");

    let session = PtySession::open(&project, "tickoff clarify plan.md");
    session.wait_for_text("1/2 Port?").send_keys("\n");
    session.wait_for_text("2/2 Name?").send_keys("-\n").wait_for_text("exit code 0.");
    project
        .run_tickoff("clarify plan.md")
        .assert_output_contains("2 answered, 1 skipped, 0 open")
        .assert_output_lacks("Name?");
    assert_eq!(project.read_agent_calls(), "planner");

    project.run_plan("").assert_exit_code(0);
    for (id, expected) in [("A", ["Use blue"]), ("B", ["Default 2"]), ("C", ["Use blue"])] {
        let prompt = read_prompt(&project, id);
        let answers = prompt.lines().filter_map(|line| line.strip_prefix("The user has decided: "));
        assert_eq!(Vec::from_iter(answers), expected);
    }
    project
        .run_tickoff("report")
        .assert_output_contains("Colour?")
        .assert_output_contains("Use blue");
}

#[test]
fn without_a_terminal_the_questions_are_listed_and_stay_open() {
    let project = TestProject::new(&build_plan(1));
    set_questions(&project, &[("Colour?\u{1b}[2J", &["A"])]);
    project
        .run_tickoff("clarify plan.md")
        .assert_exit_code(0)
        .assert_output_contains("for A Do A")
        .assert_output_contains("1 open")
        .assert_output_contains("$0.25")
        .assert_output_lacks("\u{1b}");
    project.run_tickoff("clarify plan.md --accept-defaults").assert_output_contains("1 answered");
    assert_eq!(project.read_agent_calls(), "planner");
    assert_eq!((project.read_git_status(), project.has_slots()), (String::new(), false));
}

#[test]
fn a_changed_answer_follows_its_task_to_another_branch_and_to_the_reviewer() {
    let project = TestProject::new("- [ ] A: Paint the door\n");
    set_questions(&project, &[("Colour?", &["A"])]);
    project.run_tickoff("clarify plan.md --accept-defaults").assert_exit_code(0);
    let session = PtySession::open(&project, "tickoff clarify plan.md --ask-again");
    session.wait_for_text("Default 1").send_keys("Use red\n").wait_for_text("exit code 0.");

    project
        .commit_file("plan.md", "- [ ] A: Paint the front door\n")
        .set_role_script("reviewer", "emit_result 'VERDICT: approve'");
    project.run_plan("--branch night --review").assert_exit_code(0);
    for recording in ["A.1.prompt", "review-A.1.prompt"] {
        assert_contains(&project.read_recording(recording), "Use red");
        assert_lacks(&project.read_recording(recording), "Default 1");
    }
}

#[test]
fn an_answer_still_applies_after_the_plan_was_finished() {
    let project = TestProject::new(&build_plan(1));
    set_questions(&project, &[("Colour?", &["A"])]);
    for command in ["clarify plan.md --accept-defaults", "plan.md", "undo A", "retry A", "plan.md"]
    {
        project.run_tickoff(command).assert_exit_code(0);
    }
    assert_eq!(project.read_agent_calls(), "planner A A");
    assert_contains(&project.read_recording("A.1.prompt"), "Default 1");
}

#[test]
fn a_second_session_examines_only_the_new_task() {
    let project = TestProject::new(&build_plan(1));
    set_questions(&project, &[("Colour?", &["A"])]);
    project.run_tickoff("clarify plan.md --accept-defaults").assert_exit_code(0);
    set_questions(&project, &[]);
    project.write_file("plan.md", build_plan(2)).run_tickoff("clarify plan.md").assert_exit_code(0);
    let prompt = read_prompt(&project, "planner");
    assert_contains(&prompt, "<earlier tasks=\"A\">\nColour?\nDefault 1");
    assert_contains(&prompt, "<task id=\"B\">");
    assert_lacks(&prompt, "<task id=\"A\">");
}

#[test]
fn a_response_that_names_an_unknown_task_stores_nothing() {
    let project = TestProject::new(&build_plan(1));
    set_questions(&project, &[("Colour?", &["Z"])]);
    project.run_tickoff("clarify plan.md").assert_exit_code(1).assert_output_contains("names `Z`");
    set_questions(&project, &[]);
    project.run_tickoff("clarify plan.md").assert_output_contains("no open decision");
}

#[test]
fn an_answer_reaches_a_trackers_task_in_place() {
    let project = TestProject::without_git("");
    let stories = json!({"userStories": [
        {"id": "US-1", "title": "Paint", "priority": 1, "passes": false},
        {"id": "US-2", "title": "Dry", "priority": 2, "passes": false},
    ]});
    set_questions(project.write_file("prd.json", stories.to_string()), &[("Colour?", &["US-2"])]);
    project.run_tickoff("clarify prd.json --accept-defaults").assert_exit_code(0);
    project.run_tickoff("prd.json").assert_exit_code(0);
    assert_lacks(&project.read_recording("US-1.1.prompt"), "Colour?");
    assert_contains(&project.read_recording("US-2.1.prompt"), "Colour?");
}

#[test]
#[ignore = "needs nats-server"]
fn an_answer_reaches_an_agent_on_a_worker() {
    let fleet = TestFleet::new(&build_plan(1));
    set_questions(&fleet, &[("Colour?", &["A"])]);
    fleet.run_tickoff("clarify plan.md --accept-defaults").assert_exit_code(0);
    let _worker = fleet.start_ready_worker("one", "");
    fleet.spawn_coordinator("").wait().assert_exit_code(0);
    assert_contains(&fleet.read_recording("A.1.env"), "WORKER=one");
    assert_contains(&read_prompt(&fleet, "A"), "Default 1");
}
