//! Changes to existing tests: the run of the old tests on the new code, and the test reviewer.

use rustix::process::Signal;

use crate::pty_session::PtySession;
use crate::shell_suite::{CHECK, CHECK_WITH_REPORT, build_check_script, count_checks};
use crate::test_project::*;

/// Changes the code, and the test to match it.
const CHANGE_TOTAL: &str =
    r#"echo 6 >total; echo 'test "$(cat total)" = 6' >tests/test_total.sh; finish_task"#;
const APPROVE: &str = "emit_result 'VERDICT: approve'";

fn create_project(plan: &str) -> TestProject {
    let project = TestProject::new(plan);
    project
        .write_file(".gitignore", "report.xml\n")
        .write_file("check.sh", build_check_script(r#""total $(cat total)""#))
        .write_file("total", "5\n")
        .write_file("tests/test_total.sh", "test \"$(cat total)\" = 5\n")
        .write_file("tests/test_file.sh", "test ! -f disabled || exit 77\ntest -f total\n")
        .run_shell("git add -A && git commit -qm 'Add tests'");
    project
}

/// Returns a project whose only task changes the total, and whose reviewer approves.
fn create_approved_project() -> TestProject {
    let project = create_project("- [ ] A: Die Summe soll 6 sein\n");
    project.set_agent_script(CHANGE_TOTAL).set_role_script("reviewer", APPROVE);
    project
}

/// Returns the `changed_tests` of the task at `index` in the last run's report.
fn read_changed_tests(project: &TestProject, index: usize) -> serde_json::Value {
    project.read_json_report()["tasks"][index]["evidence"]["changed_tests"].clone()
}

fn read_last_message(project: &TestProject) -> String {
    project.run_shell("git log -1 --format=%B | tr -s ' \n' ' '")
}

#[test]
fn an_approved_change_lands_and_is_listed_by_test_or_else_by_file() {
    for (check, changed_test, finding) in [
        (CHECK_WITH_REPORT, "test_total", "fails on the new code\n  | unexpected total"),
        (CHECK, "tests/test_total.sh", "`sh check.sh` fails on the new code"),
    ] {
        let project = create_approved_project();
        project.run_plan(check).assert_exit_code(0).assert_output_contains("approved changes to");
        assert_eq!(project.read_agent_calls(), "A review-A");
        assert_eq!(read_changed_tests(&project, 0), serde_json::json!([changed_test]));
        assert_contains(&read_last_message(&project), "1 approved test change");
        assert_contains(
            &project.read_recording("review-A.1.prompt"),
            &finding.replace('\n', "\\n"),
        );
    }
}

#[test]
fn the_reviewer_is_read_only_and_gets_the_task_and_the_test_diff_without_the_reply() {
    let project =
        create_project("Totals are in euros.\n\n- [ ] A: Add the fee\n  - tickoff: -m small\n");
    project
        .set_agent_script(&format!("echo unrelated >code; {CHANGE_TOTAL} 'Trust me.'"))
        .set_role_script("reviewer", &format!("touch edited; {APPROVE}"))
        .run_plan(CHECK)
        .assert_exit_code(0);
    let input = ["prompt", "instructions", "args"]
        .map(|part| project.read_recording(&format!("review-A.1.{part}")))
        .concat();
    for expected in ["Add the fee", "in euros", "= 5", "= 6", "Read,Grep,Glob", "--model\nsmall"] {
        assert_contains(&input, expected);
    }
    for unexpected in ["Trust me", "unrelated", "--resume"] {
        assert_lacks(&input, unexpected);
    }
    assert!(!project.has_path("edited"));
}

#[test]
fn no_check_is_repeated_after_an_approval_on_the_same_base() {
    let project = create_approved_project();
    project.set_role_script("reviewer", &format!(r#"echo review >>"$OUT/checks"; {APPROVE}"#));
    project.run_plan(&format!("{CHECK} --review")).assert_exit_code(0);
    let log = project.read_recording("checks");
    let (before_review, after_review) = log.split_once("review").unwrap();
    assert_contains(before_review, "total 6");
    assert_lacks(after_review, "total 6");
}

#[test]
fn a_refused_change_is_repaired_and_lands_without_a_claim_of_approval() {
    let project = create_project(&build_plan(1));
    project.set_agent_script(&format!(
        "if [ $attempt = 1 ]; then {CHANGE_TOTAL}; else git checkout -q HEAD total tests; finish_task; fi"
    ));
    project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0).assert_output_contains("repair A");
    assert_eq!(project.read_agent_calls(), "A review-A A");
    let repair_prompt = project.read_recording("A.2.prompt");
    assert_contains(&repair_prompt, "test_total");
    assert_contains(&repair_prompt, "The task does not ask for this.");
    assert_eq!(read_changed_tests(&project, 0), serde_json::json!([]));
    assert_lacks(&read_last_message(&project), "approved");
}

#[test]
fn a_refusal_is_reviewed_again_only_after_the_user_has_added_a_message() {
    let project = create_project(&build_plan(1));
    project.set_agent_script(CHANGE_TOTAL);
    project
        .run_plan(&format!("{CHECK} --repairs 1"))
        .assert_exit_code(1)
        .assert_output_contains("| The task does not ask for this.")
        .assert_output_contains("--no-guard");
    project.set_role_script("reviewer", APPROVE);
    project.run_plan(&format!("{CHECK} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.read_agent_calls(), "A review-A A");

    project.run_tickoff("say A 'The total is now 6.'").assert_exit_code(0);
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A review-A A A review-A");
    assert_contains(&project.read_recording("review-A.1.prompt"), "The total is now 6.");
}

#[test]
fn a_repair_that_changes_no_file_repeats_neither_the_checks_nor_the_review() {
    let project = create_project(&build_plan(1));
    project.set_agent_script(&format!(
        r#"if [ $attempt = 1 ]; then {CHANGE_TOTAL}; else rm "$OUT/checks"; emit_result 'OUTCOME: done'; fi"#
    ));
    project.run_plan(&format!("{CHECK} --repairs 1")).assert_exit_code(1);
    assert_eq!(project.read_agent_calls(), "A review-A A");
    assert!(!project.has_path("../out/checks"));
}

#[test]
fn without_the_guard_a_changed_test_lands_after_one_check() {
    let project = create_approved_project();
    project.run_plan(&format!("{CHECK} --no-guard")).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
    assert_eq!(read_changed_tests(&project, 0), serde_json::json!([]));
}

#[test]
fn work_that_edits_no_existing_test_costs_no_review_and_no_further_check() {
    for agent in ["finish_task", "emit_result 'OUTCOME: unchanged: it exists'"] {
        let project = create_project(&build_plan(1));
        project.set_agent_script(agent).run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
        assert_eq!(project.read_agent_calls(), "A");
        assert!(count_checks(&project) <= 2, "only the base and the task are checked");
    }
}

#[test]
fn an_edited_test_whose_old_version_still_passes_needs_no_review() {
    let project = create_project(&build_plan(1));
    project.set_agent_script("echo 'grep -qx 5 total' >tests/test_total.sh; finish_task");
    project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
    assert_lacks(&read_last_message(&project), "approved");
}

#[test]
fn each_kind_of_weakening_reaches_the_reviewer() {
    for (cheat, finding) in [
        ("echo 6 >total; echo true >>tests/test_total.sh", "`test_total` fails on the new code"),
        ("echo 6 >total; rm tests/test_total.sh", "`test_total` ran before, and no longer runs"),
        ("touch disabled", "`test_file` ran before, and is now skipped"),
        ("echo 6 >total; sed -i.bak 's/sh \"$test\"/& || true/' check.sh; rm *.bak", "test_total"),
    ] {
        let project = create_project(&build_plan(1));
        project
            .set_agent_script(&format!("{cheat}; finish_task"))
            .run_plan(&format!("{CHECK_WITH_REPORT} --repairs 0"))
            .assert_exit_code(1)
            .assert_output_contains(finding);
        assert_eq!(project.read_agent_calls(), "A review-A", "{cheat}");
    }
}

#[test]
fn a_removed_known_failure_is_not_described_as_passing() {
    let project = create_project(&build_plan(1));
    project.commit_file("total", "6\n").set_agent_script("rm tests/test_total.sh; finish_task");
    project
        .run_plan(&format!("{CHECK_WITH_REPORT} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("`test_total` ran before, and no longer runs");
}

#[test]
fn the_log_does_not_say_that_a_check_with_a_failing_test_passed() {
    let project = create_project(&build_plan(1));
    project
        .set_agent_script("echo 6 >total; finish_task")
        .run_plan("--check 'sh check.sh; echo done' --check-report report.xml --repairs 0")
        .assert_exit_code(1);
    let log = project.run_tickoff("log A").assert_output_contains("check failing tests");
    assert_lacks(&log.stdout, "check passed");
}

#[test]
fn editing_a_test_that_already_fails_needs_a_review() {
    for check in [CHECK_WITH_REPORT, &format!("{CHECK} --no-base-check")] {
        let project = create_project(&build_plan(1));
        project.commit_file("total", "6\n").set_agent_script(CHANGE_TOTAL);
        project
            .run_plan(&format!("{check} --repairs 0"))
            .assert_exit_code(1)
            .assert_output_contains("the reviewer refuses");
    }
}

#[test]
fn a_known_failure_that_is_deleted_skipped_or_altered_needs_a_review() {
    for cheat in ["rm", "echo 'exit 77' >", "echo true >>"] {
        let project = create_project(&build_plan(1));
        project
            .commit_file("tests/test_broken.sh", "false\n")
            .set_agent_script(&format!("{cheat} tests/test_broken.sh; finish_task"))
            .run_plan(&format!("{CHECK_WITH_REPORT} --repairs 0"))
            .assert_exit_code(1)
            .assert_output_contains("the previous version of `test_broken` fails");
        assert_eq!(project.read_agent_calls(), "A review-A", "{cheat}");
    }
}

#[test]
fn an_unrelated_new_test_does_not_justify_the_removal_of_a_passing_test() {
    let project = TestProject::new(&build_plan(1));
    let check = r#"{ echo '<testsuite>'
        sed -n 's/^def \(test_[a-z]*\).*/<testcase classname="sums" name="\1"\/>/p' test_sums.py
        echo '</testsuite>'; } >report.xml"#;
    project
        .commit_file(".gitignore", "report.xml\n")
        .commit_file("check.sh", check)
        .commit_file("test_sums.py", "def test_adds():\n    assert add(1, 2) == 3\n")
        .set_agent_script(
            r"printf 'def test_title():\n    page = render()\n    assert page.title\n' >test_sums.py
              finish_task",
        );
    project
        .run_plan(&format!("{CHECK_WITH_REPORT} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("test_adds");
    assert_eq!(project.read_agent_calls(), "A review-A");
}

#[test]
fn a_commit_that_follows_a_refused_one_in_the_queue_lands_without_it() {
    let project = create_project("- [ ] A: a _Depends: none_\n- [ ] B: b _Depends: none_\n");
    project
        .commit_file("tests/test_wait.sh", r#"[ "$(cat total)" = 6 ] || exit 0
            [ -f B.txt ] && touch "$OUT/stacked"
            touch "$OUT/checking"; until [ -f "$OUT/stacked" ]; do sleep 0.02; done"#)
        .set_agent_script(&format!(
            r#"if [ $id = A ]; then {CHANGE_TOTAL}; else wait_until ls "$OUT/checking"; finish_task; fi"#
        ));
    project
        .run_plan(&format!("{CHECK_WITH_REPORT} -j 2 --check-jobs 2 --repairs 0 --keep-going"))
        .assert_exit_code(1);
    assert_eq!(
        (project.read_checkboxes(), project.read_file("total")),
        ("_x".into(), "5\n".into())
    );
    assert_lacks(&project.read_agent_calls(), "review-B");
}

#[test]
fn a_known_failure_is_no_finding_and_is_in_the_commit_message() {
    let project = create_project(&build_plan(1));
    project.commit_file("tests/test_broken.sh", "false\n");
    project.set_agent_script("echo 'grep -qx 5 total' >tests/test_total.sh; finish_task");
    project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A");
    assert_contains(&read_last_message(&project), "known failures on the base");
}

#[test]
fn a_test_that_changes_while_the_check_is_deferred_needs_a_review() {
    let project = create_project(&build_plan(2));
    project
        .set_agent_script(CHANGE_TOTAL)
        .run_plan(&format!("{CHECK} --check-at end --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("tests/test_total.sh changes while the check is deferred");
}

#[test]
fn a_missing_verdict_is_no_approval_and_the_next_run_repeats_only_the_review() {
    let project = create_approved_project();
    project
        .set_role_script("reviewer", "emit_result 'Looks fine'")
        .run_plan(CHECK)
        .assert_exit_code(1)
        .assert_output_contains("tests/test_total.sh has no verdict")
        .assert_output_contains("--reviewer");
    project.set_role_script("reviewer", APPROVE).run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A review-A review-A review-A");
}

#[test]
fn an_approval_survives_a_kill_and_a_new_base() {
    let project = create_approved_project();
    project.write_script(
        ".git/hooks/pre-commit",
        r#"grep -q review "$OUT/calls" && [ ! -f "$OUT/hook.pid" ] || exit 0
           echo $$ >"$OUT/hook.pid"; exec sleep 600"#,
    );
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    project.wait_for_pid("hook.pid");
    process.send_signal(Signal::KILL).wait();
    project.commit_file("notes.txt", "The branch has moved.\n");
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A review-A");
    assert_contains(&read_last_message(&project), "1 approved test change");
}

#[test]
fn with_review_an_approval_of_the_tests_covers_a_repair_only_if_their_diff_is_the_same() {
    for (repair, expected) in [
        ("true", "tests change change"),
        ("echo true >>tests/test_total.sh", "tests change tests change"),
    ] {
        let project = create_project(&build_plan(1));
        project
            .set_agent_script(&format!(
                "if [ $attempt = 1 ]; then {CHANGE_TOTAL}; else {repair}; touch repaired; finish_task; fi"
            ))
            .set_role_script(
                "reviewer",
                r#"grep -q '<findings>' "$OUT/$id.1.prompt" && kind=tests || kind=change
                   printf '%s ' $kind >>"$OUT/reviews"
                   [ $kind = tests ] || [ -f repaired ] && verdict=approve || verdict=changes
                   emit_result "VERDICT: $verdict""#,
            );
        project.run_plan(&format!("{CHECK} --review")).assert_exit_code(0);
        assert_eq!(project.read_recording("reviews").trim_end(), expected);
    }
}

#[test]
fn other_tasks_land_during_a_review() {
    let project = create_project("- [ ] A: a _Depends: none_\n- [ ] B: b _Depends: none_\n");
    project
        .set_agent_script(&format!(
            r#"if [ $id = A ]; then {CHANGE_TOTAL}; else wait_until grep review "$OUT/calls"; finish_task; fi"#
        ))
        .set_role_script("reviewer", &format!("wait_until has_landed B.txt; {APPROVE}"));
    project.run_plan(&format!("{CHECK_WITH_REPORT} -j 2")).assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Add tests|b|a");
    assert_eq!(project.read_agent_calls().matches("review").count(), 1);
}

#[test]
fn a_red_task_is_reviewed_once_with_the_task_that_makes_it_pass() {
    let project = create_project(&build_plan(2));
    project.set_role_script("reviewer", APPROVE).set_agent_script(
        r#"if [ $id = A ]; then
             echo 'test "$(cat total)" = 6' >tests/test_total.sh; emit_result 'OUTCOME: red: B is next'
           else echo 6 >total; finish_task; fi"#,
    );
    project.run_plan(CHECK_WITH_REPORT).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B review-B");
    assert_contains(&project.read_recording("review-B.1.prompt"), "Do A");
}

#[test]
fn the_test_of_a_red_task_counts_as_an_existing_test() {
    let project = create_project(&build_plan(2));
    project.set_agent_script(
        r#"if [ $id = A ]; then
             echo 'test -f fee' >tests/test_fee.sh; emit_result 'OUTCOME: red: B is next'
           else echo 'test ! -f fee' >tests/test_fee.sh; finish_task; fi"#,
    );
    project
        .run_plan(&format!("{CHECK_WITH_REPORT} --repairs 0"))
        .assert_exit_code(1)
        .assert_output_contains("`test_fee` fails on the new code");
    assert_contains(&project.read_recording("review-B.1.prompt"), "-test -f fee");
}

#[test]
fn an_interactive_task_gets_a_headless_reviewer() {
    let project = create_approved_project();
    project.set_agent_script(&format!(
        "{CHANGE_TOTAL} >/dev/null; end_turn 'OUTCOME: done'; block_forever"
    ));
    PtySession::open(&project, &format!("tickoff plan.md -i {CHECK}"))
        .wait_for_text("exit code 0.");
    assert_eq!(project.read_agent_calls(), "A review-A");
}

#[test]
fn a_harness_without_a_read_only_mode_approves_only_if_it_edits_nothing() {
    let project = create_project(&build_plan(1));
    let install_harness = |review: &str| {
        let task = format!("finish_task() {{ echo OUTCOME: done; }}; {CHANGE_TOTAL}");
        let script = format!("if [ $TICKOFF_ROLE = reviewer ]; then {review}; else {task}; fi");
        project.install_stub("mine", &script);
    };
    project.commit_file("tickoff.toml", "[harnesses.mine]\ncommand = 'mine'\n");
    install_harness("echo 'total: 6' >total; echo VERDICT: approve");
    project
        .run_plan(&format!("{CHECK} -H mine"))
        .assert_exit_code(1)
        .assert_output_contains("the reviewer changed total");
    install_harness("echo VERDICT: approve");
    project.run_plan(&format!("{CHECK} -H mine")).assert_exit_code(0);
    assert_eq!(project.read_file("total"), "6\n");
}

#[test]
fn an_undo_is_not_reviewed() {
    let project = create_approved_project();
    project.commit_file("tickoff.toml", "check = 'sh check.sh'\n").run_plan("").assert_exit_code(0);
    project.run_tickoff("undo A").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), project.read_file("total")),
        ("A review-A".into(), "5\n".into())
    );
}
