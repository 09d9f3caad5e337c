//! Parallel jobs. An agent that waits for another's work proves that they ran concurrently.

use crate::test_project::*;

#[test]
fn a_dependant_starts_from_a_tree_with_its_dependency() {
    let project = TestProject::new("- [ ] B: b (depends on A)\n- [ ] A: a\n");
    project
        .set_agent_script("[ $id = A -o -f A.txt ] && finish_task")
        .run_plan("-j 2")
        .assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B");
}

#[test]
fn a_ready_task_starts_while_an_unrelated_task_is_running() {
    let project = TestProject::new("- [ ] A: [P] a\n- [ ] B: [P] b\n- [ ] C: c (depends on A)\n");
    project
        .set_agent_script("[ $id = B ] && wait_until has_landed C.txt; finish_task")
        .run_plan("-j 2")
        .assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|a|c|b");
}

#[test]
fn notes_reach_later_tasks_and_no_worktree_or_ref_remains() {
    let project = TestProject::new(&build_plan(20));
    project
        .set_agent_script(r#"finish_task "NOTE: lesson of $id""#)
        .run_plan("-j 3 --order free")
        .assert_exit_code(0)
        .assert_output_lacks("repair");
    assert_eq!(
        (project.read_checkboxes(), project.read_file("plan.md").matches("Note: lesson").count()),
        ("x".repeat(20), 20)
    );
    assert!(project.read_recording("T.1.prompt").matches("lesson of").count() >= 17);
    assert_eq!(
        project.read_recording("T.1.instructions"),
        project.read_recording("A.1.instructions")
    );
    assert_eq!(
        (project.run_shell("git worktree list").lines().count(), project.has_path(".tickoff")),
        (1, false)
    );
    assert_eq!([project.read_git_status(), project.list_saved_refs()], ["", ""]);
}

#[test]
fn a_finished_plan_starts_no_agent() {
    let project = TestProject::new("- [x] a\n");
    project.run_plan("").assert_exit_code(0).assert_output_contains("none is left");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn two_plans_of_one_repository_run_concurrently() {
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file("other.md", "- [ ] B: Do B\n")
        .set_agent_script("[ $id = A ] && wait_until has_landed B.txt; finish_task");
    let first = project.spawn_tickoff("plan.md");
    first.wait_for_output("session A");
    project.run_tickoff("other.md").assert_exit_code(0);
    first.wait().assert_exit_code(0);
}
