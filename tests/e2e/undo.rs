//! `tickoff undo`.

use crate::test_project::*;

#[test]
fn undo_reverts_unticks_warns_of_dependants_and_waits_for_a_retry() {
    for ending in ["\n", "\r\n"] {
        let plan = build_plan(2).replace('\n', ending);
        let project = TestProject::new(&plan);
        project
            .set_agent_script("[ $id = A ] && finish_task 'NOTE: uses port 80' || finish_task")
            .run_plan("")
            .assert_exit_code(0);
        assert_contains(&project.read_file("plan.md"), "port 80");
        project
            .run_tickoff("undo A")
            .assert_exit_code(0)
            .assert_output_contains("Undid A")
            .assert_output_contains("B landed after it");
        assert_eq!(project.read_file("plan.md"), plan.replace("[ ] B", "[x] B"));
        assert_eq!((project.has_path("A.txt"), project.read_git_status()), (false, String::new()));
        assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Revert \"Do A\"");
        project
            .run_tickoff("undo A")
            .assert_exit_code(0)
            .assert_output_contains("A is already undone");
        project.run_tickoff("status").assert_output_contains("Undone (1): A");
        project.run_tickoff("retry A").assert_exit_code(0);
        project
            .run_tickoff("undo A")
            .assert_exit_code(2)
            .assert_output_contains("has no landed commit");
        project.run_plan("").assert_exit_code(0);
        assert!(project.has_path("A.txt"));
    }
}

#[test]
fn a_revert_that_fails_the_check_or_conflicts_changes_nothing() {
    let mut project = TestProject::new(&build_plan(3));
    project.set_env("ANTHROPIC_API_KEY", "dummy");
    project
        .set_agent_script("echo $id >shared; finish_task")
        .run_plan("--check 'test ! -f plan.md -o ! -f B.txt -o -f C.txt -o ! -f armed'")
        .assert_exit_code(0);
    project.commit_file("armed", "");
    project
        .run_tickoff("undo A")
        .assert_exit_code(1)
        .assert_output_contains("the same lines of shared")
        .assert_output_contains("C Do C (commit ")
        .assert_output_contains("B Do B (commit ");
    project.run_tickoff("undo C").assert_exit_code(1).assert_output_contains("without that task");
    assert_eq!(
        (project.read_checkboxes(), project.read_git_status()),
        ("xxx".into(), String::new())
    );
    project
        .run_tickoff("status")
        .assert_output_contains("finished: plan.md")
        .assert_output_lacks("unfinished");
    project.run_tickoff("undo C --no-check").assert_exit_code(0).assert_output_lacks("billed");
    assert_eq!(
        (project.read_checkboxes(), project.read_file("shared")),
        ("xx_".into(), "B\n".into())
    );
}

#[test]
fn undo_works_during_a_run_with_an_untracked_plan_and_starts_no_agent() {
    let project = TestProject::new("");
    project.run_shell("git rm -q plan.md; git commit -qm Gone");
    project
        .write_file("plan.md", build_plan(2))
        .set_agent_script(&format!("[ $id = B ] && {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    let run = project.spawn_tickoff("plan.md");
    project.wait_for_pid("B.pid");
    project.run_tickoff("undo A").assert_exit_code(0);
    project.run_tickoff("status").assert_output_contains("running: plan.md");
    project.release_agent();
    run.wait()
        .assert_exit_code(1)
        .assert_output_contains("1 task")
        .assert_output_contains("undone in");
    assert!(project.read_json_report()["tasks"][0]["undone"]["commit"].is_string());
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls(), project.has_path("A.txt")),
        ("_x".into(), "A B".into(), false)
    );
}

#[test]
fn a_task_is_reverted_only_once() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    let codes = [(); 2].map(|()| project.spawn_tickoff("undo A")).map(|undo| undo.wait().code);
    assert_eq!(codes, [Some(0); 2]);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Revert \"Do A\"");
    project.run_tickoff("status").assert_output_contains("Undone (1): A");
}

#[test]
fn undo_runs_the_recorded_setup_although_packages_are_linked() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file(".gitignore", "node_modules\ngenerated\n");
    project.write_file("node_modules/package/index.js", "");
    project
        .run_plan("--link node_modules --setup 'touch generated' --check 'test -f generated'")
        .assert_exit_code(0);
    assert!(!project.has_slots());

    project.run_tickoff("undo A").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "_");
}

#[test]
fn an_ambiguous_title_is_answered_with_the_ids_of_its_tasks() {
    let project = TestProject::new("- [ ] A: Read the file\n- [ ] B: Write the file\n");
    project.run_plan("").assert_exit_code(0);
    project
        .run_tickoff("undo file")
        .assert_exit_code(2)
        .assert_output_contains("specify one of A (")
        .assert_output_contains("Read the file), B (");
}

#[test]
fn undo_also_reverts_follow_up_commits() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("").assert_exit_code(0);
    project.run_tickoff("revise A Again").assert_exit_code(0);
    assert_eq!(project.read_file("A.txt"), "A\nA\n");
    project.run_tickoff("undo A").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_x".into(), false));
    assert_eq!(project.run_shell("git log -1 | grep -c 'This reverts commit'"), "2");
}
