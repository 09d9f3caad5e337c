//! `tickoff revise`, for pending and for landed work.

use crate::approval::{COUNTED_CHECK, create_pending_project, read_pending_commit};
use crate::test_project::*;

/// Returns the argument after `option` in the last first attempt of the task `id`.
fn read_option_value(project: &TestProject, id: &str, option: &str) -> Option<String> {
    let arguments = project.read_recording(&format!("{id}.1.args"));
    arguments.lines().skip_while(|line| *line != option).nth(1).map(Into::into)
}

#[test]
fn a_revision_resumes_the_session_and_rebases_the_dependants_without_an_agent() {
    let project = create_pending_project(3);
    let session_id = read_option_value(&project, "A", "--session-id");
    project.run_tickoff("approve B").assert_exit_code(3);
    project.set_agent_script("echo revised >A.txt; emit_result 'OUTCOME: done'");
    project.run_tickoff("revise A 'Say $revised.'").assert_exit_code(0);
    assert_eq!(read_option_value(&project, "A", "--resume"), session_id);
    assert_contains(&project.read_recording("A.1.prompt"), "Say $revised.");
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("___".into(), "A B C A".into())
    );
    let commit = read_pending_commit(&project, "C");
    assert_eq!(project.run_shell(&format!("git show {commit}:A.txt")), "revised");

    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B");
}

#[test]
fn a_follow_up_resumes_each_session_in_its_own_slot() {
    let project = TestProject::new("- [ ] A: [P] Do A\n- [ ] B: [P] Do B\n");
    project.set_agent_script(
        r#"pwd >>"$OUT/$id.directories"; wait_until test -f "$OUT/A.directories" -a -f "$OUT/B.directories"
        finish_task"#,
    );
    project.run_plan(&format!("-j 2 {COUNTED_CHECK}")).assert_exit_code(0);
    for id in ["B", "A"] {
        let session_id = read_option_value(&project, id, "--session-id");
        project.run_tickoff(&format!("revise {id} 'Add a line.'")).assert_exit_code(0);
        assert_eq!(read_option_value(&project, id, "--resume"), session_id);
        let directories = project.read_recording(&format!("{id}.directories"));
        assert_eq!(directories.lines().next(), directories.lines().nth(1));
    }
}

#[test]
fn a_dependant_that_the_revision_breaks_is_repaired_and_loses_its_approval() {
    let project = create_pending_project(2);
    project.run_tickoff("approve B").assert_exit_code(3);
    project.set_agent_script("echo \"$id again\" >B.txt; emit_result 'OUTCOME: done'");
    project.run_tickoff("revise A 'Also write B.txt.'").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B A B");
    assert_contains(&project.read_recording("B.1.prompt"), "B.txt");
    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn a_new_session_gets_the_task_and_the_request_if_the_original_is_gone() {
    let project = create_pending_project(1);
    project.set_agent_script(
        r#"grep -qx -- --resume "$OUT/$id.$attempt.args" && { echo 'No conversation found' >&2; exit 1; }
        finish_task"#,
    );
    project.run_tickoff("revise A 'Add a line.'").assert_exit_code(0);
    let prompt = project.read_recording("A.2.prompt");
    assert_contains(&prompt, "Do A");
    assert_contains(&prompt, "Add a line.");
    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!(project.read_file("A.txt"), "A\nA\n");
}

#[test]
fn a_landed_task_gets_follow_up_commits_that_an_undo_reverts_too() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan(COUNTED_CHECK).assert_exit_code(0);
    project.set_agent_script("finish_task 'COMMIT: Extend A'");
    for text in ["First request.", "Second request."] {
        project.run_tickoff(&format!("revise A '{text}'")).assert_exit_code(0);
        assert_contains(&project.read_recording("A.1.prompt"), text);
        assert_contains(&project.read_recording("A.1.prompt"), "follow-up commit");
    }
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Extend A|Extend A");
    let trailer = format!("Tickoff-Revises: {}", project.run_shell("git rev-parse main~"));
    assert_contains(&project.run_shell("git log -1 --format=%B"), &trailer);
    assert_eq!(
        (project.read_checkboxes(), project.read_file("A.txt")),
        ("xx".into(), "A\nA\nA\n".into())
    );
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B A A");

    project.run_tickoff("undo A").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_x".into(), false));
}

#[test]
fn a_follow_up_needs_approval_if_the_run_does() {
    let project = create_pending_project(1);
    project.run_tickoff("approve A").assert_exit_code(0);
    project.run_tickoff("revise A 'Add a line.'").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.read_file("A.txt")), ("x".into(), "A\n".into()));
    project.run_plan("").assert_exit_code(3);
    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_file("A.txt")),
        ("A A".into(), "A\nA\n".into())
    );
}

#[test]
fn a_request_outlasts_a_question_and_blocks_the_approval() {
    let project = create_pending_project(1);
    project.set_agent_script("emit_result 'OUTCOME: blocked: Which line?'");
    project
        .run_tickoff("revise A 'Add a line.'")
        .assert_exit_code(1)
        .assert_output_contains("Which line?");
    project.run_tickoff("approve A").assert_exit_code(2).assert_output_contains("revision request");
    project.set_agent_script("emit_result 'OUTCOME: done'");
    project
        .run_tickoff("revise A 'None after all.'")
        .assert_exit_code(0)
        .assert_output_contains("has changed no file");
    project.run_tickoff("approve A").assert_exit_code(0);
}

#[test]
fn a_waiting_run_revises_pending_and_landed_work() {
    let project = TestProject::new(&build_plan(1));
    let run = project.spawn_tickoff("plan.md --require-approval --wait");
    run.wait_for_output("your review of A");
    for (command, expected) in [("say", "A\nA\n"), ("revise", "A\nA\nA\n")] {
        project.run_tickoff(&format!("{command} A 'Add a line.'")).assert_exit_code(0);
        wait_until("pending work", || project.read_json_report()["tasks"][0]["state"] == "pending");
        project.run_tickoff("approve A").assert_exit_code(0);
        assert_eq!(project.read_file("A.txt"), expected);
    }
    project.run_tickoff("stop").assert_exit_code(0);
}

#[test]
fn a_request_that_no_agent_could_act_on_is_refused() {
    let project = TestProject::new("- [x] A: Do A\n- [ ] B: Do B\n- [ ] C: Do C\n");
    project.run_plan("-n 1").assert_exit_code(0);
    for (arguments, expected) in
        [("A text", "no commit"), ("B ' '", "1 to 64000 bytes"), ("C text", "tickoff say C")]
    {
        let output = project.run_tickoff(&format!("revise {arguments}"));
        output.assert_exit_code(2).assert_output_contains(expected);
    }
    assert_eq!(project.read_agent_calls(), "B");
}
