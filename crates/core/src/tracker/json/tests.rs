use serde_json::{Value, json};

use super::JsonFormat;
use crate::plan::{FileEdit, Graph, PlanEditKind, SINGLE_FILE, StatusChange, TaskOrder};
use crate::tracker::editing::list_texts;
use crate::tracker::test_support::TestPlan;

const COMPLETE: StatusChange = StatusChange::Complete { notes: &[] };
const REOPEN: StatusChange = StatusChange::Reopen { notes: &[] };

const TASKS: &str = r#"{
  "master": {
    "tasks": [
      {
        "id": 1,
        "title": "Parser",
        "details": "caf\u00e9 in C:\\new",
        "status": "in-progress",
        "subtasks": [
          { "id": 1, "title": "Lexer", "status": "pending" },
          { "id": 2, "title": "Grammar", "status": "pending", "dependencies": [1] }
        ]
      }
    ]
  }
}"#;

const STORIES: &str = r#"{
	"project": "Shop",
	"userStories": [
		{
			"id": "US-009",
			"title": "Cart",
			"acceptanceCriteria": ["Sums up"],
			"priority": 2,
			"passes": false,
			"notes": ""
		},
		{"id": "US-002", "title": "Login", "priority": 1, "passes": false}
	]
}
"#;

fn create_plan(text: &str) -> TestPlan {
    TestPlan::new(JsonFormat::default(), &[(SINGLE_FILE, text)])
}

/// Returns a pending Task Master task, with `members` added or replaced.
fn create_task(id: impl Into<Value>, members: Value) -> Value {
    let mut task = json!({"id": id.into(), "title": "Task", "status": "pending"});
    task.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    task
}

fn create_legacy_plan(tasks: &[Value]) -> TestPlan {
    create_plan(&json!({"meta": {"projectName": "Shop"}, "tasks": tasks}).to_string())
}

#[test]
fn task_master_statuses_decide_what_runs() {
    let plan = create_legacy_plan(&[
        create_task(1, json!({"status": "completed"})),
        create_task("2", json!({"status": "cancelled"})),
        create_task(3, json!({"status": "review", "priority": "low"})),
        create_task(4, json!({"dependencies": [2]})),
        create_task(5.0, json!({"dependencies": ["1"], "priority": "critical"})),
        create_task(6, json!({"status": "done", "subtasks": [create_task(1, json!({}))]})),
    ]);
    let expected = [
        "5",
        "4 (it depends on 2, which will not be done: it is cancelled)",
        "6.1 (its parent 6 is done)",
        "3 (its status is \"review\")",
    ];
    assert_eq!(plan.describe_tasks(), expected);
}

#[test]
fn a_bare_number_in_a_subtask_names_a_sibling_before_a_task() {
    let subtasks = [
        create_task(1, json!({"dependencies": [1]})),
        create_task(2.2, json!({"dependencies": [1]})),
        create_task(3, json!({"dependencies": ["2.2"]})),
    ];
    let tasks = [create_task(1, json!({})), create_task(2, json!({"subtasks": subtasks}))];
    let expected = ["1", "2.1 <1", "2.2 <2.1", "2.3 <2.2", "2 <2.1 <2.2 <2.3 (parent)"];
    assert_eq!(create_legacy_plan(&tasks).describe_tasks(), expected);
}

#[test]
fn only_the_current_tag_runs_and_keys_do_not_depend_on_it() {
    let tag = json!({"tasks": [create_task(1, json!({}))]});
    let text = json!({"feature": tag, "master": tag}).to_string();
    let select_tag = |tag: &str| {
        TestPlan::new(JsonFormat { current_tag: Some(tag.into()) }, &[(SINGLE_FILE, &text)])
    };
    let expected = ["1", "feature:1 (its tag \"feature\" is not the current one)"];
    assert_eq!(create_plan(&text).describe_tasks(), expected);
    let [master, feature] = ["master", "feature"].map(|tag| select_tag(tag).parse());
    assert_eq!(master.plan().tasks[1].key, feature.plan().tasks[0].key);
    assert_ne!(master.plan().tasks[0].key, feature.plan().tasks[0].key);
    assert!(select_tag("other").get_error().starts_with("the current tag is other"));
}

#[test]
fn the_last_subtask_completes_its_parent_and_an_undo_reopens_both() {
    let mut plan = create_plan(TASKS);
    plan.apply_change("1.1", COMPLETE);
    let first_done = TASKS.replacen("pending", "done", 1);
    assert_eq!(plan.get_text(SINGLE_FILE), first_done);

    let earlier = plan.parse();
    plan.apply_change("1.2", COMPLETE);
    let all_done = TASKS.replace("pending", "done").replace("in-progress", "done");
    assert_eq!(plan.get_text(SINGLE_FILE), all_done);
    assert_eq!(list_texts(plan.parse().plan()), list_texts(earlier.plan()));

    plan.apply_change("1.2", StatusChange::RevertTo(earlier.plan()));
    assert_eq!(plan.get_text(SINGLE_FILE), first_done);
    plan.apply_change("1.2", COMPLETE);
    plan.apply_change("1.2", REOPEN);
    assert_eq!(plan.get_text(SINGLE_FILE), first_done.replace("in-progress", "pending"));
}

#[test]
fn a_parent_with_a_cancelled_subtask_runs_after_the_others() {
    let subtasks = [create_task(1, json!({"status": "cancelled"})), create_task(2, json!({}))];
    let mut plan = create_legacy_plan(&[create_task(1, json!({"subtasks": subtasks}))]);
    plan.apply_change("1.2", COMPLETE);
    assert_eq!(plan.describe_tasks(), ["1"]);
}

#[test]
fn notes_are_appended_and_removed_without_changing_another_byte() {
    let notes = ["Use \"quotes\"".to_owned(), "Two\nlines".to_owned()];
    let pending_tasks = TASKS.replace("in-progress", "pending");
    let windows_stories = format!("\u{feff}{}", STORIES.replace('\n', "\r\n"));
    for (text, id) in [(&*pending_tasks, "1"), (STORIES, "US-009"), (&*windows_stories, "US-009")] {
        let mut plan = create_plan(text);
        let texts = list_texts(plan.parse().plan());
        plan.apply_change(id, StatusChange::Complete { notes: &notes });
        let document = plan.parse();
        let read_notes: Vec<_> = document.plan().iter_notes().map(|(_, note)| note).collect();
        assert_eq!(read_notes, ["Use \"quotes\"", "Two lines"]);
        assert_eq!(list_texts(document.plan()), texts);
        plan.apply_change(id, REOPEN);
        assert_eq!(plan.get_text(SINGLE_FILE), text);
    }
}

#[test]
fn a_missing_member_is_inserted_in_the_style_of_its_object() {
    let mut plan = create_plan(STORIES);
    plan.apply_change("US-002", StatusChange::Complete { notes: &["a".into()] });
    let members = r#""passes": true, "notes": "Note from tickoff: a"}"#;
    assert_eq!(plan.get_text(SINGLE_FILE), STORIES.replace(r#""passes": false}"#, members));
}

#[test]
fn stories_run_by_priority_with_their_criteria() {
    let plan = create_plan(STORIES);
    assert_eq!(plan.describe_tasks(), ["US-002", "US-009"]);
    let document = plan.parse();
    let plan = document.plan();
    assert_eq!(plan.get_text(&plan.tasks[1]), "Cart\n\nacceptanceCriteria:\n- Sums up");
    assert_eq!(plan.tasks[1].line, 4);
    assert!(plan.get_context().starts_with("project:\nShop\n"));
}

#[test]
fn stories_are_found_under_any_name() {
    for name in ["stories", "tasks", "features"] {
        let text = STORIES.replace("userStories", name);
        let mut plan = create_plan(&text);
        plan.apply_change("US-009", COMPLETE);
        assert_eq!(plan.get_text(SINGLE_FILE), text.replacen("false", "true", 1));
        assert_eq!(plan.describe_tasks(), ["US-002"]);
    }
}

#[test]
fn the_stories_of_phases_run_in_the_order_of_the_phases() {
    let text = r#"{"description": "A shop", "phases": [
        {"name": "Core", "tasks": [
            {"id": "b", "name": "B", "priority": "P3-Low", "passes": false},
            {"id": "c", "name": "C", "passes": false},
            {"id": "a", "name": "A", "priority": "P1-High", "passes": false}]},
        {"name": "Polish", "tasks": [{"id": "d", "name": "D", "priority": 1, "passes": false}]}]}"#;
    let plan = create_plan(text);
    assert_eq!(plan.describe_tasks(), ["a", "b", "c", "d"]);
    assert!(
        plan.parse().plan().get_context().starts_with("A shop\n\nname:\nCore\n\nname:\nPolish")
    );
}

#[test]
fn blocked_stories_and_those_of_another_list_are_reported() {
    let text = r#"{
        "futureStories": [{"id": "c", "title": "C", "passes": false}],
        "userStories": [
            {"id": "a", "title": "A", "passes": false, "status": "not_started"},
            {"id": "b", "title": "B", "passes": false, "blocked": true}]}"#;
    let expected = ["a", "b (it is blocked)", "c (it is in the list `futureStories`)"];
    assert_eq!(create_plan(text).describe_tasks(), expected);
}

#[test]
fn a_story_without_an_id_is_identified_by_its_text() {
    let story = r#"{"description": "Log in\nwith a name", "passes": false}"#;
    let old = create_plan(&format!("[{story}]")).parse();
    let new = create_plan(&format!(r#"[{{"name": "Cart", "passes": false}}, {story}]"#)).parse();
    let task = new.plan().get_task(&old.plan().tasks[0].key).unwrap();
    assert_eq!([&task.id, &task.title], ["2", "Log in"]);
}

#[test]
fn stories_without_passes_get_the_statuses_that_the_file_uses() {
    let text = r#"{"stories": [{"id": 1, "title": "A", "status": "completed"},
        {"id": 2, "title": "B", "status": "open"}, {"id": 3, "title": "C", "status": "open"}]}"#;
    let mut plan = create_plan(text);
    plan.apply_change("2", COMPLETE);
    assert_eq!(plan.get_text(SINGLE_FILE), text.replacen("open", "completed", 1));
    plan.apply_change("2", REOPEN);
    assert_eq!(plan.get_text(SINGLE_FILE), text);
    plan.add_task("D");
    assert_eq!(plan.describe_tasks(), ["2", "3", "4"]);
}

#[test]
fn subtasks_that_cannot_be_run_separately_reach_the_agent_as_text() {
    let nested = create_task(1, json!({"subtasks": [create_task(1, json!({"title": "Deep"}))]}));
    let plan = create_legacy_plan(&[
        create_task(1, json!({"subtasks": ["Plain step"]})),
        create_task(2, json!({"subtasks": [nested]})),
    ]);
    assert_eq!(plan.describe_tasks(), ["1", "2.1", "2 <2.1 (parent)"]);
    let texts = list_texts(plan.parse().plan());
    assert!(texts[0].contains("- Plain step") && texts[2].contains("Deep"), "{texts:?}");
}

#[test]
fn an_added_task_has_the_next_id_and_runs_last() {
    let texts = [(TASKS, "2"), (STORIES, "US-010"), (r#"{"tasks":[]}"#, "1")];
    for (text, expected_id) in texts {
        let mut plan = create_plan(text);
        assert_eq!(plan.add_task("Say \"hi\"\nto all"), expected_id);
        let document = plan.parse();
        let task = document.plan().tasks.last().unwrap();
        assert_eq!((task.id.as_str(), task.is_done), (expected_id, false));
        assert_eq!(document.plan().get_text(task), "Say \"hi\"\n\nto all");
    }
    let mut plan = create_plan(TASKS);
    plan.add_task("New");
    let start = "      },\n      {\n        \"id\": 2,\n        \"title\": \"New\",\n";
    assert!(plan.get_text(SINGLE_FILE).contains(start));
}

#[test]
fn inferred_dependencies_are_not_written() {
    let document = create_plan(STORIES).parse();
    let graph = Graph::new(document.plan(), TaskOrder::Auto);
    assert!(graph.can_benefit_from_inference);
    let error = document.insert_dependencies(&graph).unwrap_err().to_string();
    assert!(error.starts_with("--write changes only Markdown plans"), "{error}");
}

#[test]
fn an_agents_edit_is_classified() {
    let document = create_plan(STORIES).parse();
    let classify_edit = |content: String| {
        let edit = FileEdit::for_single_file(content.into_bytes());
        let key = &document.plan().tasks[1].key;
        let edit = document.classify_file_edit(Some(STORIES.as_bytes()), &edit, key);
        (edit.kind, edit.has_ticked_own_task)
    };
    let own_tick = STORIES.replacen("false", "true", 1);
    assert_eq!(classify_edit(own_tick), (PlanEditKind::OwnTicksOnly, true));
    let all_ticks = STORIES.replace("false", "true");
    assert_eq!(classify_edit(all_ticks), (PlanEditKind::OtherTasksTicked, true));
    for content in [STORIES.replace("Sums", "Adds"), "{".to_owned()] {
        assert_eq!(classify_edit(content), (PlanEditKind::ContentChanged, false));
    }
}

#[test]
fn a_malformed_file_is_an_error_with_its_line() {
    let cases = [
        (TASKS.replace("\"Parser\",", "\"Parser\""), "line 7, column 9: expected `,`"),
        (TASKS.replace("[1]", "[{}]"), "line 11: an entry of `dependencies` is not an id"),
        (TASKS.replace("\"title\": \"Lexer\",", ""), "line 10: the task has no `title`"),
        (STORIES.replacen("false", "\"no\"", 1), "line 9: `passes` is neither true nor false"),
        (r#"{"userStories": {}}"#.into(), "line 1: `userStories` is not a list"),
        (r#"{"tasks": [{"id": 1, "done": true}]}"#.into(), "line 1: the task has no `status`"),
        (r#"{"userStories": [{}]}"#.into(), "line 1: the story has neither `passes` nor `status`"),
        (r#"{"stories": [{"id": 1}]}"#.into(), "this JSON file is in an unknown format"),
        ("[".repeat(100_000), "line 1, column "),
        (String::new(), "line 1, column 0: EOF"),
    ];
    for (text, expected) in cases {
        let error = create_plan(&text).get_error();
        assert!(error.starts_with(expected), "{error}");
    }
}
