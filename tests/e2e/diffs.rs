//! `tickoff diff`, and the diff in `watch`.

use crate::pty_session::PtySession;
use crate::test_project::*;

fn create_landed_project() -> TestProject {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    project
}

#[test]
fn landed_diff_omits_the_tick_and_can_be_applied() {
    let project = create_landed_project();
    let commit = project.run_shell("git rev-parse --short=7 HEAD");
    project
        .run_tickoff("diff A")
        .assert_exit_code(0)
        .assert_output_contains(&format!("Commit {commit}\ndiff --git a/A.txt b/A.txt"))
        .assert_output_lacks("plan.md");
    project.add_tickoff_to_path().run_shell("tickoff diff A | git apply --reverse");
    assert!(!project.has_path("A.txt"));
}

#[test]
fn control_characters_in_a_diff_are_visible_text() {
    let project = TestProject::new(&build_plan(1));
    project
        .set_agent_script(r"printf 'a\033[2Jb\rc\342\200\256d\n' >text.txt; finish_task")
        .run_plan("")
        .assert_exit_code(0);
    project.run_tickoff("diff A").assert_output_contains(r"+a␛[2Jb␍c\u{202e}d");
}

#[test]
fn saved_work_is_shown_and_a_task_without_work_is_an_error() {
    let project = TestProject::new(&build_plan(2));
    project
        .set_agent_script("echo half >half.txt; emit_result 'OUTCOME: blocked: Which port?'")
        .run_plan("")
        .assert_exit_code(1);
    project
        .run_tickoff("diff A")
        .assert_output_contains("Saved work")
        .assert_output_contains("+half");
    project.run_tickoff("diff B").assert_exit_code(2).assert_output_contains("B has no diff");
}

#[test]
fn running_agent_is_shown_without_a_change_to_its_repository() {
    let project = TestProject::new(&build_plan(1));
    project.commit_file("old.txt", "old\n").commit_file("same.txt", "same\n");
    project.commit_file(".gitignore", "ignored.txt\n").set_agent_script(&format!(
        r#"echo edited >old.txt; git commit -qam Edit; echo new >new.txt; touch ignored.txt
        {WAIT_FOR_RELEASE}; git status --porcelain >"$OUT/status"; finish_task"#
    ));
    let run = project.spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    project
        .run_tickoff("diff A")
        .assert_exit_code(0)
        .assert_output_contains("Work in progress")
        .assert_output_contains("-old\n+edited")
        .assert_output_contains("+new")
        .assert_output_lacks("same.txt")
        .assert_output_lacks("ignored.txt");
    assert_eq!(project.read_git_status(), "");
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_eq!(project.read_recording("status").trim(), "?? new.txt");
}

#[test]
fn work_in_place_has_no_diff() {
    let project = TestProject::without_git(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    project.run_tickoff("diff A").assert_exit_code(2).assert_output_contains("works in place");
}

#[test]
fn pager_is_chosen_as_git_chooses_it() {
    let project = create_landed_project();
    project.install_stub("pager", r#"echo "$1 with $LESS has $(grep -c A.txt) lines""#);
    let assert_shows = |command: &str, expected: &str| {
        PtySession::open(&project, command).wait_for_text(expected).wait_for_text("exit code 0.");
    };
    assert_shows("PAGER='pager variable' tickoff diff A", "variable with FRX has 3 lines");
    project.run_shell("git config core.pager 'pager core'");
    assert_shows("LESS=S PAGER=false tickoff diff A", "core with S");
    project.run_shell("git config pager.diff 'pager diff'");
    assert_shows("tickoff diff A", "diff with FRX");
    assert_shows("GIT_PAGER='pager git' tickoff diff A", "git with FRX");
    assert_shows("GIT_PAGER=missing-pager tickoff diff A", "+++ b/A.txt");
    assert_shows("tickoff diff A --no-pager", "+++ b/A.txt");
    project.run_shell("git config pager.diff false");
    assert_shows("tickoff diff A", "+++ b/A.txt");
}

#[test]
fn watch_opens_and_closes_a_diff() {
    let project = create_landed_project();
    let screen = PtySession::open(&project, "tickoff watch");
    screen.wait_for_text("v diff").send_keys("v").wait_for_text("+++ b/A.txt");
    screen.send_keys("q").wait_for_text("unchecked A Do A");
    screen.send_keys("q").wait_for_text("exit code 0.");
}

#[test]
fn follow_up_is_shown_after_the_first_commit_and_an_undo_with_both_commits() {
    let project = create_landed_project();
    project.set_agent_script("echo second >second.txt; emit_result 'OUTCOME: done'");
    project.run_tickoff("revise A 'Add another file.'").assert_exit_code(0);
    let text = project.run_tickoff("diff A").assert_exit_code(0).stdout;
    let parts = ["Add another file.", "2 files, +2 -0", "+++ b/A.txt", "Follow-up", "+second"];
    assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");

    let follow_up = project.run_shell("git rev-parse --short=7 HEAD");
    project.run_tickoff("undo A").assert_exit_code(0);
    let revert = project.run_shell("git rev-parse --short=7 HEAD");
    project
        .run_tickoff("report")
        .assert_output_contains(&format!("then {follow_up}, reverted in {revert}"));
}

#[test]
fn pending_diff_omits_the_work_that_it_builds_on() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--require-approval").assert_exit_code(3);
    project
        .run_tickoff("diff B")
        .assert_output_contains("Pending commit")
        .assert_output_contains("+++ b/B.txt")
        .assert_output_lacks("A.txt");
    for command in ["status", "report"] {
        project
            .run_tickoff(command)
            .assert_output_contains("Awaiting approval (2)")
            .assert_output_contains("`tickoff approve B`");
    }
}

#[test]
fn watch_revises_and_approves_pending_work() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("--require-approval").assert_exit_code(3);
    project.set_agent_script("echo revised >A.txt; emit_result 'OUTCOME: done'");
    let screen = PtySession::open(&project, "tickoff watch");
    screen.wait_for_text("a approve").send_keys("eRename it.\r");
    screen.wait_for_text("$0.50").wait_for_text("pending   A").wait_for_text("unfinished");
    screen.send_keys("v").wait_for_text("+revised").send_keys("ay").wait_for_text(" finished");
    screen.send_keys("q");
    assert_eq!(project.read_file("A.txt"), "revised\n");
}
