//! The real `task-master` and `backlog` read what a run has written.

use serde_json::Value;

use crate::test_project::{TestProject, assert_contains, assert_lacks};
use crate::tracker_files::{Format, create_subtask_project};

/// Runs `command`, whose program `scripts/test` has installed, and returns its output.
fn run_tool(project: &TestProject, command: &str) -> String {
    let toolchains = std::env::var("REAL_TOOLCHAINS").expect("scripts/test sets it");
    project.run_shell(&format!(
        "TASKMASTER_SKIP_AUTO_UPDATE=1 {toolchains}/file-trackers/bin/{command}"
    ))
}

/// Returns the statuses of all tasks and subtasks, as `task-master` lists them.
fn list_task_master_statuses(project: &TestProject) -> String {
    let output = run_tool(project, "task-master list --with-subtasks --format json");
    let mut values =
        serde_json::Deserializer::from_str(&output[output.find('{').unwrap()..]).into_iter();
    let listing: Value = values.next().unwrap().unwrap();
    let tasks = listing["tasks"].as_array().unwrap().iter();
    let items =
        tasks.flat_map(|task| [task].into_iter().chain(task["subtasks"].as_array().unwrap()));
    Vec::from_iter(items.map(|item| item["status"].as_str().unwrap())).join(" ")
}

#[test]
#[ignore = "needs scripts/test"]
fn task_master_shows_the_result_of_a_run() {
    let project = create_subtask_project();
    project.set_agent_script("finish_task 'NOTE: reuse-the-helper'");
    Format::TaskMaster.run_plan(&project, "").assert_exit_code(0);
    project.run_tickoff("add 'Say \"hello\"'").assert_exit_code(0);
    assert_eq!(list_task_master_statuses(&project), "done done done done pending");
    assert_contains(&run_tool(&project, "task-master show 2 --format json"), "reuse-the-helper");

    // The tool rewrites the whole file, with ids as strings.
    run_tool(&project, "task-master set-status --id 3 --status in-progress");
    Format::TaskMaster.run_plan(&project, "").assert_exit_code(0);
    project.run_tickoff("undo 3").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "1.1 1.2 2 3");
    assert_eq!(list_task_master_statuses(&project), "done done done done pending");
}

#[test]
#[ignore = "needs scripts/test"]
fn backlog_shows_the_result_of_a_run() {
    let project = Format::Backlog.create_project(&[(1, 1, &[])]);
    run_tool(&project, "backlog task create 'Fix: the parser' --dep 1 --ac Works --notes Earlier");
    run_tool(&project, "backlog task create Child --parent 2");
    project.run_shell("git add -A && git commit -qm 'Add more tasks'");
    project.set_agent_script("finish_task 'NOTE: reuse-the-helper'");
    Format::Backlog.run_plan(&project, "").assert_exit_code(0);
    assert_eq!(project.read_agent_calls().to_lowercase(), "task-1 task-2.1 task-2");
    project.run_tickoff("add \"It's: new\"").assert_exit_code(0);

    let done_tasks = run_tool(&project, "backlog task list --plain --status Done");
    for title in ["Step 1", "Fix: the parser", "Child"] {
        assert_contains(&done_tasks, title);
    }
    assert_lacks(&done_tasks, "It's: new");
    assert_contains(&run_tool(&project, "backlog task list --plain --status 'To Do'"), "It's: new");
    for number in [1, 2] {
        let task = run_tool(&project, &format!("backlog task view {number} --plain"));
        assert_contains(&task, "reuse-the-helper");
    }
}
