//! Saved work after the user changes the branch or the plan, or prunes the repository.

use crate::test_project::*;

const PLAN: &str = "- [ ] T1: Add teh parser\n- [ ] T2: Document the parser\n";
const BLOCKED_AGENT: &str = "echo partial >partial.txt; emit_result 'OUTCOME: blocked: later'";

/// Task T1 has saved work, and the agent finishes its next task.
fn create_project_with_saved_work() -> TestProject {
    let project = TestProject::new(PLAN);
    project.set_agent_script(BLOCKED_AGENT).run_plan("").assert_exit_code(1);
    project.set_agent_script("finish_task");
    project
}

#[track_caller]
fn assert_work_is_resumed(project: &TestProject, plan: &str) {
    project.run_tickoff(plan).assert_exit_code(0).assert_output_lacks("--discard");
    assert_eq!(project.run_shell("git show HEAD~:partial.txt"), "partial");
    assert_eq!(project.list_saved_refs(), "");
}

#[track_caller]
fn assert_work_is_only_reported(project: &TestProject, plan: &str) {
    let reference = project.list_saved_refs();
    project.run_tickoff(plan).assert_exit_code(0).assert_output_contains(&reference);
    assert_eq!((project.has_path("partial.txt"), project.list_saved_refs()), (false, reference));
}

const FIX_TYPO: &str = "sed s/teh/the/ plan.md >new; mv new plan.md";

#[test]
fn saved_work_follows_its_task_to_another_branch_path_or_title() {
    for (change, plan) in [
        ("git switch -qc feature", "plan.md"),
        ("git branch -m trunk; git commit -q --amend -m Reworded", "plan.md"),
        ("mkdir docs; git mv plan.md docs/todo.md; git commit -qm Move", "docs/todo.md"),
        ("mv plan.md todo.md", "todo.md"),
        (FIX_TYPO, "plan.md"),
        (&format!("git switch -qc feature; {FIX_TYPO}; git commit -qam Typo"), "plan.md"),
    ] {
        let project = create_project_with_saved_work();
        project.run_shell(change);
        assert_work_is_resumed(&project, plan);
    }
}

#[test]
fn saved_work_that_records_no_branch_or_plan_is_resumed_too() {
    let project = create_project_with_saved_work();
    project.run_shell(&format!(
        r#"git log -1 --format=%B {0} | sed -E 's/,"(branch|plan)":"[^"]*"//g' >../out/message
        git update-ref {0} $(git commit-tree -p {0}^ -F ../out/message {0}^{{tree}})
        git branch -m trunk; git mv plan.md todo.md; git commit -qm Move"#,
        project.list_saved_refs()
    ));
    assert_lacks(&project.read_recording("message"), "refs/heads/main");
    assert_work_is_resumed(&project, "todo.md");
}

#[test]
fn finished_work_lands_on_a_new_branch_without_an_agent() {
    let project = TestProject::new(&build_plan(1));
    project.write_file("A.txt", "mine").run_plan("").assert_exit_code(1);
    project.run_shell("rm A.txt; git switch -qc feature");
    project.run_plan("").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_file("A.txt")),
        ("A".into(), "A\n".into())
    );
}

#[test]
fn the_work_of_another_plan_or_task_is_reported_and_not_resumed() {
    let unrelated_plan = r"printf -- '- [ ] T1: Add teh parser\n- [ ] T2: Ship it\n'";
    for (change, plan) in [
        ("cp plan.md copy.md".to_owned(), "copy.md"),
        (format!("rm plan.md; {unrelated_plan} >other.md"), "other.md"),
        (format!("git switch -qc other; {unrelated_plan} >plan.md"), "plan.md"),
        ("git switch -qc other; git commit -q --amend -m Unrelated".to_owned(), "plan.md"),
        ("echo '- [ ] T1: Upgrade all dependencies' >plan.md".to_owned(), "plan.md"),
    ] {
        let project = create_project_with_saved_work();
        project.run_shell(&change);
        assert_work_is_only_reported(&project, plan);
    }
}

#[test]
fn an_active_runner_keeps_its_work() {
    let project = create_project_with_saved_work();
    let reference = project.list_saved_refs();
    let first = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("plan.md");
    project.wait_for_pid("T1.pid");
    project.set_agent_script("finish_task").run_shell("git switch -qc feature");
    project.run_plan("").assert_exit_code(0).assert_output_lacks(&reference);
    assert_eq!((project.has_path("partial.txt"), project.list_saved_refs()), (false, reference));
    project.release_agent();
    first.wait().assert_exit_code(0);
    assert_eq!(project.run_shell("git show main:partial.txt"), "partial");
}

/// Deletes a loose object, as `git gc --prune=now` does before a ref points at it. The slots' copies
/// are deleted too, because tickoff would restore it from them.
fn format_object_removal(name: &str) -> String {
    let path = format!(r#"$(git -C "$REPO" rev-parse "{name}" | sed 's|..|&/|')"#);
    format!(r#"find "$REPO/.git" -path "*/objects/{path}" -delete"#)
}

#[track_caller]
fn assert_repository_is_usable(project: &TestProject) {
    project.run_shell(
        "git clone -q --no-local . ../clone; git -C ../clone commit -q --allow-empty -m New
        git fetch -q ../clone; git gc -q; git fsck --no-dangling",
    );
}

#[test]
fn a_ref_with_missing_objects_is_dropped_and_its_task_is_redone() {
    for suffix in ["", "^{tree}", ":partial.txt"] {
        let project = create_project_with_saved_work();
        let reference = project.list_saved_refs();
        project.run_shell(&format_object_removal(&format!("{reference}{suffix}")));
        project
            .run_plan("")
            .assert_exit_code(0)
            .assert_output_contains(&format!("dropped {reference}"));
        assert_eq!(
            (project.read_checkboxes(), project.has_path("partial.txt")),
            ("xx".into(), false)
        );
        assert_repository_is_usable(&project);
    }
}

#[test]
fn clean_and_doctor_drop_a_ref_with_missing_objects() {
    for (command, suffix) in [("clean", ""), ("clean", "^{tree}"), ("doctor", "")] {
        let project = create_project_with_saved_work();
        let reference = project.list_saved_refs();
        project.run_shell(&format_object_removal(&format!("{reference}{suffix}")));
        project
            .run_tickoff(command)
            .assert_output_contains(&format!("dropped {reference}"))
            .assert_output_lacks("fatal");
        assert_repository_is_usable(&project);
    }
}

#[test]
fn intact_work_survives_the_loss_of_an_earlier_save() {
    let project = create_project_with_saved_work();
    project.set_agent_script("echo more >>partial.txt; emit_result 'OUTCOME: blocked: later'");
    project.run_plan("").assert_exit_code(1);
    project.run_shell(&format_object_removal(&format!("{}^2", project.list_saved_refs())));
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(project.read_file("partial.txt"), "partial\nmore\n");
}

#[test]
fn the_run_that_loses_an_object_lands_nothing_and_leaves_no_broken_ref() {
    for branch_option in ["", "--branch feature"] {
        let project = TestProject::new(&build_plan(1));
        let removal = format_object_removal("$(echo A | git hash-object --stdin)");
        project.write_file("../out/check.sh", removal);
        project
            .run_plan(&format!("{branch_option} --no-base-check --check 'sh \"$OUT/check.sh\"'"))
            .assert_exit_code(1)
            .assert_output_contains("dropped refs/tickoff/");
        assert_repository_is_usable(&project);
        project.run_plan(branch_option).assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A A");
    }
}

#[test]
fn a_commit_that_loses_an_object_during_its_check_is_made_again() {
    for branch in ["main", "feature"] {
        let project = TestProject::new(&build_plan(1));
        let removal = format_object_removal("$(git hash-object plan.md)");
        project.write_file("../out/check.sh", format!(r#"! mkdir "$OUT/pruned" || {removal}"#));
        project
            .run_plan(&format!("--branch {branch} --no-base-check --check 'sh \"$OUT/check.sh\"'"))
            .assert_exit_code(0);
        assert_eq!(project.run_shell(&format!("git show {branch}:plan.md")), "- [x] A: Do A");
        assert_eq!(project.read_agent_calls(), "A");
        assert_repository_is_usable(&project);
    }
}

/// Replaces `reference` with a commit of the branch's tree whose progress cannot be parsed.
fn write_invalid_progress(project: &TestProject, reference: &str) -> String {
    project.run_shell(&format!(
        "git update-ref {reference} $(git commit-tree main^{{tree}} -p main \
         -m 'Kept by tickoff: A' -m '{{\"notes\":7}}'); git rev-parse {reference}"
    ))
}

#[test]
fn saved_work_with_invalid_progress_blocks_only_its_task_until_it_is_discarded() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script("echo draft > draft.txt; emit_result 'OUTCOME: blocked: no key'");
    project.run_plan("").assert_exit_code(1);
    let reference = project.list_saved_refs().trim().to_owned();
    let commit = write_invalid_progress(&project, &reference);
    let discard_arguments = format!("clean --discard {reference}");

    project
        .set_agent_script("finish_task")
        .run_plan("-k")
        .assert_exit_code(1)
        .assert_output_contains("cannot parse the task progress");
    assert_eq!(project.read_checkboxes(), "_x");
    project.run_tickoff("clean").assert_exit_code(0).assert_output_contains(&discard_arguments);
    assert_eq!(project.run_shell(&format!("git rev-parse {reference}")), commit);

    project.run_tickoff(&discard_arguments).assert_exit_code(0);
    assert_eq!(project.list_saved_refs(), "");
    project.run_plan("").assert_exit_code(0);
}

#[test]
fn saved_work_with_invalid_progress_does_not_affect_another_plan() {
    let project = TestProject::new(&build_plan(1));
    let reference = "refs/tickoff/other-scope/task";
    let commit = write_invalid_progress(&project, reference);

    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(project.run_shell(&format!("git rev-parse {reference}")), commit);
}
