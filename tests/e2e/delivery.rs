//! `--branch` and `--push`.

use crate::test_project::*;

pub fn create_project_with_remote(plan: &str) -> TestProject {
    let project = TestProject::new(plan);
    project.run_shell("git init -q --bare ../remote && git remote add origin ../remote && git push -q origin main");
    project
}

#[test]
fn work_lands_on_another_branch_without_modifying_the_checkout() {
    let project = TestProject::new(&build_plan(2));
    project
        .write_file("mine", "")
        .run_plan("--branch night/1 --once")
        .assert_exit_code(0)
        .assert_output_contains("lands on night/1");
    project
        .run_plan("--branch night/1")
        .assert_exit_code(0)
        .assert_output_contains("1 open task, 1 done");
    assert_eq!(
        (project.read_commit_subjects(), project.read_checkboxes(), project.read_git_status()),
        ("Start".into(), "__".into(), "?? mine".into())
    );
    assert_eq!(
        project.run_shell("git show night/1:plan.md"),
        build_plan(2).replace("[ ]", "[x]").trim_end()
    );
    project.run_tickoff("undo B").assert_exit_code(0);
    assert_eq!(
        (project.run_shell("git ls-tree --name-only night/1"), project.read_checkboxes()),
        ("A.txt\nplan.md".into(), "__".into())
    );
    project
        .write_file("plan.md", build_plan(3))
        .run_plan("--branch night/1")
        .assert_output_contains("without your uncommitted edits");
    for arguments in ["--branch=-f", "--branch a..b", "--branch x --in-place"] {
        project.run_plan(arguments).assert_exit_code(2);
    }
}

#[test]
fn a_push_is_never_forced_and_can_be_retried() {
    let project = create_project_with_remote(&build_plan(1));
    project.run_shell("git config remote.origin.push '+refs/heads/*:refs/heads/*'; git push -q origin $(git commit-tree -p HEAD -m Theirs HEAD^{tree}):refs/heads/main");
    project
        .run_plan("--push")
        .assert_exit_code(1)
        .assert_output_contains("git push failed")
        .assert_output_contains("Landed 1 task");
    assert_eq!(project.run_shell("git -C ../remote log -1 --format=%s main"), "Theirs");
    project.run_shell("git pull -q --no-rebase --no-edit origin main");
    project
        .run_plan("--push")
        .assert_exit_code(0)
        .assert_output_contains("main is pushed to origin");
    assert_eq!(
        project.run_shell("git ls-remote origin"),
        project.run_shell("git rev-parse main") + "\trefs/heads/main"
    );
}

#[test]
fn an_impossible_push_is_rejected_before_any_agent_starts() {
    let project = TestProject::new(&build_plan(1));
    project
        .run_plan("--push")
        .assert_exit_code(2)
        .assert_output_contains("git remote `origin` does not exist");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn a_finished_plan_can_be_pushed_later() {
    let project = create_project_with_remote(&build_plan(1));
    project
        .set_agent_script("emit_result 'OUTCOME: blocked: no'")
        .run_plan("--push")
        .assert_exit_code(1)
        .assert_output_contains("nothing is pushed");
    project.set_agent_script("finish_task").run_plan("").assert_exit_code(0);
    project.run_plan("--push").assert_exit_code(0).assert_output_contains("main is pushed");
}

#[test]
fn the_markdown_report_has_no_absolute_path() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(r#"emit_result "OUTCOME: blocked: $PWD/src/a.js and $HOME/.netrc""#);
    project.run_tickoff(&format!("'{}/plan.md'", project.directory.display())).assert_exit_code(1);
    let report = project
        .run_tickoff("report --format markdown")
        .assert_output_contains("# plan.md")
        .assert_output_contains(": src/a.js and \\~/.netrc");
    report.assert_output_lacks(project.directory.parent().unwrap().to_str().unwrap());
}
