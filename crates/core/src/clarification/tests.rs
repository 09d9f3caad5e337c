use serde_json::json;

use super::*;
use crate::plan::Plan;

const PLAN: &str = "- [ ] A: Export the orders\n- [ ] B: Import the users\n";

fn parse_plan(text: &str) -> Plan {
    crate::markdown::parse_plan(text.as_bytes()).unwrap()
}

/// Examines `plan` with an agent that asks `Which format?` about the tasks `ids`.
fn examine_plan(clarification: &mut Clarification, plan: &Plan, ids: &[&str]) {
    let request = ClarificationRequest::new(plan, clarification).unwrap();
    let message =
        json!({"questions": [{"question": "Which format?", "default": "CSV", "tasks": ids}]});
    let questions = request.parse_response(&message.to_string()).unwrap();
    clarification.add_examination(plan, &request.tasks, questions);
}

fn create_answered_clarification() -> Clarification {
    let mut clarification = Clarification::default();
    examine_plan(&mut clarification, &parse_plan(PLAN), &["A"]);
    clarification.questions[0].status = QuestionStatus::Answered("JSON".into());
    clarification
}

fn list_decided_ids(mut clarification: Clarification, plan: &Plan) -> Vec<String> {
    clarification.follow_reworded_tasks(plan);
    let decisions = clarification.list_decisions();
    decisions.keys().filter_map(|key| Some(plan.get_task(key)?.id.clone())).collect()
}

#[test]
fn only_new_and_edited_tasks_are_examined_again() {
    let clarification = create_answered_clarification();
    for (text, expected_ids) in [
        (PLAN.to_owned(), ""),
        (PLAN.replace("[ ] A", "[x] A"), ""),
        (format!("{PLAN}  - With their roles\n- [ ] C: More\n- [ ] D: Sign [manual]\n"), "BC"),
        (format!("Use no dependency.\n\n{PLAN}"), "AB"),
    ] {
        let plan = parse_plan(&text);
        let tasks = clarification.list_unexamined_tasks(&plan);
        assert_eq!(String::from_iter(tasks.iter().map(|task| task.id.as_str())), expected_ids);
    }
}

#[test]
fn an_answer_follows_a_reworded_task_but_not_a_replacement() {
    for (title, expected_ids) in [
        ("Export the orders", vec!["A"]),
        ("Export all open orders", vec!["A"]),
        ("Add the logo", vec![]),
    ] {
        let plan = parse_plan(&PLAN.replace("Export the orders", title));
        assert_eq!(list_decided_ids(create_answered_clarification(), &plan), expected_ids);
    }
}

#[test]
fn a_repeated_question_is_asked_only_for_further_tasks_and_suggests_the_earlier_answer() {
    let mut clarification = create_answered_clarification();
    let plan = parse_plan(&format!("New prose.\n\n{PLAN}"));
    examine_plan(&mut clarification, &plan, &["A", "B"]);
    let Question { tasks, default, .. } = &clarification.questions[1];
    assert_eq!((&tasks[..], default.as_str()), (&[plan.tasks[1].key.clone()][..], "JSON"));
    assert_eq!(list_decided_ids(clarification, &plan), ["A"]);
}

#[test]
fn an_invalid_response_is_refused_with_its_reason() {
    let plan = parse_plan(PLAN);
    let request = ClarificationRequest::new(&plan, &Clarification::default()).unwrap();
    let build_message = |entry| json!({"questions": [entry]}).to_string();
    for (message, expected) in [
        ("Nothing is open.".to_owned(), "no JSON object"),
        (build_message(json!({"question": "Q"})), "missing field `default`"),
        (build_message(json!({"question": "Q", "default": "", "tasks": ["A"]})), "has an empty"),
        (build_message(json!({"question": "Q", "default": "D", "tasks": [7]})), "names `7`"),
    ] {
        let error = request.parse_response(&message).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(request.parse_response("```json\n{\"questions\": []}\n```"), Ok(Vec::new()));
}

#[test]
fn a_large_plan_is_examined_in_several_sessions() {
    let text =
        String::from_iter((1..=10_000).map(|number| format!("- [ ] T{number}: Do {number}\n")));
    let plan = parse_plan(&text);
    let mut clarification = Clarification::default();
    let mut examined_count = 0;
    while let Some(request) = ClarificationRequest::new(&plan, &clarification) {
        assert!(request.prompt.len() < crate::prompt::MAX_CONTEXT_BYTES);
        examined_count += request.tasks.len();
        assert_eq!(examined_count + request.remaining_count, 10_000);
        clarification.add_examination(&plan, &request.tasks, Vec::new());
    }
    assert_eq!(examined_count, 10_000);
}

#[test]
fn a_clarification_is_written_in_the_stored_format() {
    let stored = concat!(
        r#"{"questions":[{"text":"Q","default":"D","tasks":["a"],"status":{"answered":"A"}},"#,
        r#"{"text":"R","default":"D","tasks":["a"],"status":"skipped"}],"#,
        r#""examined_tasks":{"a":{"id":"A","title":"T","hash":"f"}}}"#,
    );
    let clarification: Clarification = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&clarification).unwrap(), stored);
}
