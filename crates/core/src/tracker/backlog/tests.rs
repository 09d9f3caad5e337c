use super::BacklogFormat;
use crate::plan::{Graph, StatusChange, TaskOrder};
use crate::tracker::editing::list_texts;
use crate::tracker::test_support::TestPlan;

const NAME: &str = "tasks/task-1 - Parser.md";
const TASK: &str = "---
id: task-1
title: >-
  Write the
  parser
status: \"To Do\" # reviewed
assignee: @someone
created_date: '2000-01-01'
---

## Acceptance Criteria
<!-- AC:BEGIN -->
- [ ] #1 It parses
<!-- AC:END -->
";

/// Returns a plan with `config`, and a file for each directory, id and additional front matter.
fn create_plan(config: &str, tasks: &[(&str, &str, &str)]) -> TestPlan {
    let format_file = |(directory, id, entries): &(&str, &str, &str)| {
        (
            format!("{directory}/{id} - Task.md"),
            format!("---\nid: {id}\ntitle: Task\n{entries}\n---\n"),
        )
    };
    let files: Vec<_> = tasks.iter().map(format_file).collect();
    let files = files.iter().map(|(name, text)| (name.as_str(), text.as_str()));
    TestPlan::new(BacklogFormat::default(), &Vec::from_iter(files.chain([("config.yml", config)])))
}

#[test]
fn tasks_run_by_priority_then_by_board_position_then_by_number() {
    let tasks = [
        ("tasks", "task-10", ""),
        ("tasks", "task-9", ""),
        ("tasks", "task-11", "ordinal: 1000"),
        ("tasks", "task-12", "priority: Low"),
        ("tasks", "task-13", "priority: high"),
    ];
    let expected = ["task-13", "task-12", "task-11", "task-9", "task-10"];
    assert_eq!(create_plan("", &tasks).describe_tasks(), expected);
}

#[test]
fn the_finished_status_is_done_or_else_the_last_one() {
    let tasks = [("tasks", "task-1", "status: New"), ("tasks", "task-2", "status: Idea")];
    for (statuses, expected) in [("[New, Done, Idea]", "Done"), ("\r  - New\r  - Fertig", "Fertig")]
    {
        let mut plan = create_plan(&format!("statuses: {statuses}"), &tasks);
        assert_eq!(plan.describe_tasks(), ["task-1", "task-2 (its status is \"Idea\")"]);
        plan.apply_change("task-1", StatusChange::Complete { notes: &[] });
        assert!(plan.get_text("tasks/task-1 - Task.md").contains(&format!("status: {expected}\n")));
    }
}

#[test]
fn an_open_or_cancelled_status_is_never_the_finished_one() {
    let tasks = [
        ("tasks", "task-1", "status: to-do"),
        ("tasks", "task-2", "status: In Progress"),
        ("tasks", "task-3", "status: Won't Fix"),
    ];
    for (statuses, expected) in
        [("[To Do, In Progress]", "Done"), ("[New, Fixed, Wontfix]", "Fixed")]
    {
        let mut plan = create_plan(&format!("statuses: {statuses}"), &tasks);
        assert_eq!(plan.describe_tasks(), ["task-1", "task-2"]);
        plan.apply_change("task-1", StatusChange::Complete { notes: &[] });
        assert!(plan.get_text("tasks/task-1 - Task.md").contains(&format!("status: {expected}\n")));
    }
}

#[test]
fn a_task_keeps_its_key_when_the_case_of_its_id_changes() {
    let [old, new] = ["task-1", "TASK-1"].map(|id| create_plan("", &[("tasks", id, "")]).parse());
    assert_eq!(old.plan().tasks[0].key, new.plan().tasks[0].key);
}

#[test]
fn an_open_task_in_a_misnamed_file_is_open_work() {
    let plan = TestPlan::new(BacklogFormat::default(), &[("tasks/parser.md", TASK)]);
    let expected = "task-1 (the name of its file tasks/parser.md starts with no task id)";
    assert_eq!(plan.describe_tasks(), [expected]);
}

#[test]
fn references_ignore_case_and_padding_and_find_moved_tasks() {
    let tasks = [
        ("completed", "task-1", "status: Done"),
        ("archive/tasks", "task-2", "status: To Do"),
        ("tasks", "TASK-003", "dependencies: [task-1]"),
        ("tasks", "task-3.1", "parent_task_id: 3"),
        ("tasks", "task-4", "dependencies:\n- task-3"),
        ("tasks", "task-5", "dependencies: [task-2]"),
    ];
    let expected = [
        "task-3.1",
        "TASK-003 <task-3.1",
        "task-4 <TASK-003",
        "task-5 (it depends on task-2, which does not exist)",
    ];
    assert_eq!(create_plan("", &tasks).describe_tasks(), expected);
}

#[test]
fn completion_changes_only_the_status_and_the_date() {
    let expected = TASK
        .replace("To Do", "Done")
        .replace("'2000-01-01'\n", "'2000-01-01'\nupdated_date: '2001-09-09 01:46'\n");
    for line_ending in ["\n", "\r\n"] {
        let text = TASK.replace('\n', line_ending);
        let mut plan = TestPlan::new(BacklogFormat::default(), &[(NAME, &text)]);
        let document = plan.parse();
        let task_text = document.plan().get_text(&document.plan().tasks[0]);
        assert_eq!(task_text, "Write the parser\n\n## Acceptance Criteria\n- [ ] #1 It parses");
        plan.apply_change("task-1", StatusChange::Complete { notes: &[] });
        assert_eq!(plan.get_text(NAME), expected.replace('\n', line_ending));
    }
}

#[test]
fn notes_are_added_to_the_implementation_notes_and_removed_by_an_undo() {
    let task = TASK.replace("created_date: '2000-01-01'", "updated_date: '2001-09-09 01:46'");
    let sections = [
        "",
        "No final line feed",
        "\n## Implementation Notes\n\nOld\n",
        "\n## Implementation Notes\n<!-- SECTION:NOTES:BEGIN -->\nOld\n<!-- SECTION:NOTES:END -->\n",
    ];
    for text in sections.map(|section| task.clone() + section) {
        let mut plan = TestPlan::new(BacklogFormat::default(), &[(NAME, &text)]);
        let texts = list_texts(plan.parse().plan());
        plan.apply_change("task-1", StatusChange::Complete { notes: &["Use it".into()] });
        assert_eq!(plan.get_text(NAME).matches("## Implementation Notes").count(), 1);
        let document = plan.parse();
        assert_eq!(document.plan().iter_notes().map(|(_, note)| note).next(), Some("Use it"));
        assert_eq!(list_texts(document.plan()), texts);
        plan.apply_change("task-1", StatusChange::Reopen { notes: &[] });
        assert_eq!(plan.get_text(NAME), text);
    }
}

#[test]
fn an_added_task_has_the_next_id_and_its_text_declares_nothing() {
    let mut plan = create_plan("", &[("tasks", "task-1", ""), ("completed", "task-7", "")]);
    assert_eq!(plan.add_task("It's: ../done\n---\nstatus: Done"), "task-8");
    assert_eq!(plan.describe_tasks(), ["task-1", "task-8"]);
    let document = plan.parse();
    let task = &document.plan().tasks[1];
    assert_eq!([&task.title, &task.location], ["It's: ../done", "tasks/task-8 - It-s-done.md"]);
    assert_eq!(create_plan("task_prefix: back", &[]).add_task("First"), "BACK-1");
}

#[test]
fn a_file_without_a_task_name_is_reported_unless_it_is_the_readme() {
    let files = [("tasks/readme.md", "# Tasks"), ("tasks/idea.md", "# Idea"), (NAME, TASK)];
    let document = TestPlan::new(BacklogFormat::default(), &files).parse();
    let warnings = Graph::new(document.plan(), TaskOrder::Auto).warnings;
    assert_eq!(warnings, ["tasks/idea.md is not run, because its name starts with no task id"]);
}

#[test]
fn a_malformed_task_is_an_error_with_its_file_and_line() {
    let cases = [
        ("# Title\n".to_owned(), "line 1: the task has no front matter"),
        ("---\nid: task-1\n".to_owned(), "line 1: the front matter is not closed"),
        (TASK.replace("id: task-1\n", ""), "line 1: the front matter has no `id`"),
        (TASK.replace(">-", "Fix: it"), "line 3: `title` is not valid YAML"),
        (TASK.replace("assignee: @", "status: "), "line 7: `status` is set twice"),
        (TASK.replace("assignee: @someone", "dependencies: {a: b}"), "line 7: `dependencies` is"),
    ];
    for (text, expected) in cases {
        let error = TestPlan::new(BacklogFormat::default(), &[(NAME, &text)]).get_error();
        assert!(error.starts_with(&format!("{NAME}: {expected}")), "{error}");
    }
}
