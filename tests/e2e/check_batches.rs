//! `--check-batch`: queued commits share one run of the check, and a failure is bisected.

use rustix::process::Signal;

use crate::shell_suite::build_check_script;
use crate::test_project::*;

const RUN_ARGUMENTS: &str =
    "-j 5 --order free --check-jobs 1 --check-batch 4 --keep-going --check 'sh \"$OUT/check.sh\"'";
const REPORT: &str = "--check-report report.xml";

/// `is_queued ID` succeeds once a commit has been created for the task `ID`.
const SHELL_FUNCTIONS: &str = r#"wait_until() { until "$@" 2>/dev/null; do sleep 0.1; done; }
is_queued() { git -C "$REPO" cat-file --batch-all-objects --batch | grep -aqi "^Tickoff-Task: $1-do"; }"#;

/// Creates the tasks A to E, which reach the queue in that order. The check of A lasts until E is
/// queued, so B to E form one batch. Each check records the tasks of its commit, and then runs
/// `check_script`. Each agent runs `agent_script` before it finishes.
pub fn create_project(agent_script: &str, check_script: &str) -> TestProject {
    let project = TestProject::new(&build_plan(5));
    project.set_agent_script(&format!(
        r#"{SHELL_FUNCTIONS}
        case $id in
            B) wait_until test -s "$OUT/checked";;
            C|D|E) wait_until is_queued "$(echo $id | tr CDE BCD)";;
        esac
        {agent_script}
        finish_task"#
    ));
    project.write_file(
        "../out/check.sh",
        format!(
            r#"{SHELL_FUNCTIONS}
            tasks=$(ls | sed -n 's/^\(.\)\.txt$/\1/p' | tr -d '\n')
            [ -z "$tasks" ] || echo "$tasks" >>"$OUT/checked"
            [ "$tasks" != A ] || wait_until is_queued E
            {check_script}"#
        ),
    );
    project
}

/// Like [`create_project`], with a check that reports the results of `tests/test_*.sh`.
fn create_project_with_tests(agent_script: &str) -> TestProject {
    let project = create_project(agent_script, &build_check_script("run"));
    project.commit_file("tests/test_base.sh", "true\n");
    project
}

pub fn read_checks(project: &TestProject) -> String {
    Vec::from_iter(project.read_recording("checked").lines()).join(" ")
}

/// Returns the subjects of the commits to which the branch has moved, oldest first.
pub fn read_branch_tips(project: &TestProject) -> String {
    project.run_shell("git log -g --format=%s main | sed -n '1!G;h;$p' | grep ^Do | paste -sd'|' -")
}

fn read_evidence(project: &TestProject, task_index: usize) -> serde_json::Value {
    let report = project.run_tickoff("report --format json").stdout;
    serde_json::from_str::<serde_json::Value>(&report).unwrap()["tasks"][task_index]["evidence"]
        .clone()
}

#[test]
fn waiting_commits_are_checked_once_and_land_in_one_fast_forward() {
    let project = create_project("", "");
    let output = project.run_plan(RUN_ARGUMENTS).assert_exit_code(0);
    assert_eq!(read_checks(&project), "A ABCDE");
    assert_eq!(read_branch_tips(&project), "Do A|Do E");
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Do C|Do D|Do E");

    let tip = project.run_shell("git rev-parse main");
    output.assert_output_contains(&format!("checked in a batch, at {}", &tip[..7]));
    let checked_commits =
        [0, 1, 4].map(|index| read_evidence(&project, index)["checked_commit"].clone());
    assert_eq!(serde_json::json!(checked_commits), serde_json::json!([null, tip, null]));
    assert_contains(
        &project.run_shell("echo $(git log -1 --format=%b main~)"),
        "at the tip of its batch",
    );
}

#[test]
fn batch_has_at_most_the_requested_size() {
    let project = create_project("", "");
    project.run_plan(&format!("{RUN_ARGUMENTS} --check-batch 3")).assert_exit_code(0);
    assert_eq!(read_checks(&project), "A ABCD ABCDE");
}

#[test]
fn only_the_first_failing_commit_is_repaired_with_its_own_output() {
    let project = create_project(
        r#"[ $id != D ] || if [ $attempt = 1 ]; then touch broken; else wait_until has_landed E.txt; rm broken; fi"#,
        r#"[ ! -e broken ] || { echo "broken with $tasks."; exit 1; }"#,
    );
    project.run_plan(RUN_ARGUMENTS).assert_exit_code(0);
    // A failed check is retried once.
    assert_eq!(read_checks(&project), "A ABCDE ABCDE ABC ABCD ABCD ABCE ABCDE");
    assert_eq!(read_branch_tips(&project), "Do A|Do C|Do E|Do D");
    assert_eq!(project.run_shell("sort ../out/calls | tr -d '\n'"), "ABCDDE");
    assert_contains(&project.read_recording("D.2.prompt"), "broken with ABCD.");
}

#[test]
fn branch_skips_a_failing_commit_that_a_later_one_fixes() {
    let project = create_project("", "[ ! -e B.txt ] || [ -e D.txt ]");
    project.run_plan(RUN_ARGUMENTS).assert_exit_code(0);
    assert_eq!(read_branch_tips(&project), "Do A|Do E");
}

#[test]
fn commits_are_checked_again_if_the_checked_commit_fails_the_check_of_its_task() {
    let project = create_project("", "[ ! -e D.txt ] || [ -e E.txt ]");
    project.commit_file("plan.md", &(build_plan(5) + "  - tickoff: --check false\n"));
    project.run_plan(&format!("{RUN_ARGUMENTS} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "xxx__");
    assert_contains(&read_checks(&project), "A ABCDE ABCD ABCD AB ABC");
}

#[test]
fn check_of_a_task_runs_on_its_own_commit() {
    let project = create_project("", "");
    let plan = build_plan(5).replace("Do C\n", "Do C\n  - tickoff: --check 'test ! -e D.txt'\n");
    project.commit_file("plan.md", &plan);
    project.run_plan(&format!("{RUN_ARGUMENTS} --repairs 0")).assert_exit_code(0);
    assert_eq!(read_checks(&project), "A ABCDE");
}

#[test]
fn skipped_task_leaves_its_batch_and_the_others_land() {
    let project =
        create_project("", r#"[ "$tasks" != ABCDE ] || { echo $$ >"$OUT/pid"; sleep 600; }"#);
    let run = project.spawn_tickoff(&format!("plan.md {RUN_ARGUMENTS}"));
    project.wait_for_pid("pid");
    project.run_tickoff("skip C").assert_exit_code(0);
    run.wait();
    assert_eq!((project.read_checkboxes(), project.has_path("C.txt")), ("xx_xx".into(), false));
    assert_eq!(project.run_shell("sort ../out/calls | tr -d '\n'"), "ABCDE");
}

#[test]
fn batch_is_created_and_checked_again_if_the_branch_moves() {
    let project = create_project(
        "",
        r#"if [ "$tasks" = ABCDE ] && mkdir "$OUT/moved"; then
            cd "$REPO"; wait_until git cat-file -e main:A.txt
            wait_until git commit -q --allow-empty -m User
        fi"#,
    );
    project.run_plan(RUN_ARGUMENTS).assert_exit_code(0);
    assert_contains(&project.read_commit_subjects(), "Start|Do A|User|Do");
    assert_eq!(project.read_checkboxes(), "xxxxx");
    assert_eq!(read_checks(&project).matches("ABCDE").count(), 2);
}

#[test]
fn file_in_the_checkout_stops_only_the_task_that_would_overwrite_it() {
    let project = create_project("", r#"echo mine >"$REPO/D.txt""#);
    project.run_plan(RUN_ARGUMENTS).assert_exit_code(1);
    assert_eq!(
        (project.read_checkboxes(), project.read_file("D.txt")),
        ("xxx_x".into(), "mine\n".into())
    );
}

#[test]
fn kill_during_a_batch_lands_none_of_it_and_loses_no_work() {
    let project = create_project(
        "",
        r#"[ "$tasks" != ABCDE ] || [ -e "$OUT/pid" ] || { echo $$ >"$OUT/pid"; sleep 600; }"#,
    );
    let run = project.spawn_tickoff(&format!("plan.md {RUN_ARGUMENTS}"));
    project.wait_for_pid("pid");
    project.wait_for_checkboxes("A to land", |marks| marks.starts_with('x'));
    run.send_signal(Signal::KILL).wait();
    assert_eq!(project.read_checkboxes(), "x____");
    project.run_plan(RUN_ARGUMENTS).assert_exit_code(0);
    assert_eq!(project.run_shell("sort ../out/calls | tr -d '\n'"), "ABCDE");
}

#[test]
fn known_failure_is_tolerated_and_each_task_is_proved_only_by_its_own_test() {
    let project =
        create_project_with_tests(r#"echo "test -e $id.out" >tests/test_$id.sh; echo 1 >$id.out"#);
    project.commit_file("tests/test_broken.sh", "false\n");
    project.run_plan(&format!("{RUN_ARGUMENTS} {REPORT}")).assert_exit_code(0);
    assert_eq!(read_branch_tips(&project), "Do A|Do E");
    let evidence = read_evidence(&project, 2);
    assert_eq!(evidence["known_failures"], serde_json::json!(["test_broken"]));
    assert_eq!(evidence["fail_to_pass"], serde_json::json!(["test_C"]));
}

#[test]
fn fixed_test_proves_only_the_task_that_fixes_it() {
    let project = create_project_with_tests("");
    project.commit_file("tests/test_fixed.sh", "test -e C.txt\n");
    project.run_plan(&format!("{RUN_ARGUMENTS} {REPORT}")).assert_exit_code(0);
    let statuses = [1, 2, 3, 4].map(|index| read_evidence(&project, index)["status"].clone());
    assert_eq!(statuses, ["unproved", "proved", "unproved", "unproved"]);
}

#[test]
fn lost_test_sends_only_the_task_that_causes_it_to_the_reviewer() {
    let project = create_project_with_tests("");
    project.commit_file("tests/test_lost.sh", "test ! -e D.txt || exit 77\n");
    project.run_plan(&format!("{RUN_ARGUMENTS} {REPORT} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "xxx_x");
    assert_eq!(project.run_shell("grep review ../out/calls"), "review-D");
}

#[test]
fn edit_of_a_test_cannot_hide_the_failure_of_an_earlier_commit() {
    let project = create_project_with_tests("[ $id != D ] || echo true >tests/test_strict.sh");
    project.commit_file("tests/test_strict.sh", "test ! -e C.txt\n");
    project.set_role_script("reviewer", "emit_result 'VERDICT: approve'");
    project.run_plan(&format!("{RUN_ARGUMENTS} {REPORT} --repairs 0")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "xx_xx");
}

#[test]
fn required_proof_is_measured_on_the_commit_of_each_task() {
    let project =
        create_project_with_tests(r#"echo "test -e $id.out" >tests/test_$id.sh; echo 1 >$id.out"#);
    project
        .run_plan(&format!("{RUN_ARGUMENTS} {REPORT} --require-tests"))
        .assert_exit_code(0)
        .assert_output_lacks("in a batch");
}

#[test]
fn first_task_keeps_its_position_if_the_base_check_outdates_its_commit() {
    let project = TestProject::new(&build_plan(3));
    // The known failure changes the message of the commit that A has created during the base check.
    project.commit_file("tests/test_broken.sh", "false\n").set_agent_script(&format!(
        "{SHELL_FUNCTIONS}\n[ $id = A ] || wait_until is_queued A; finish_task"
    ));
    let wait = r#"wait_until test -f "$OUT/go""#;
    let check = format!("{SHELL_FUNCTIONS}\n{wait}\n{}", build_check_script("run"));
    project.write_file("../out/check.sh", check);
    let run = project.spawn_tickoff(&format!("plan.md {RUN_ARGUMENTS} {REPORT}"));
    wait_until("all agents to end", || project.list_saved_refs().lines().count() == 3);
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_contains(&project.read_commit_subjects(), "test_broken.sh|Do A|");
}

#[test]
fn setting_without_an_effect_is_reported() {
    TestProject::new(&build_plan(1))
        .run_plan("--check true --check-batch 2 --check-at end")
        .assert_exit_code(0)
        .assert_output_contains("--check-batch has no effect with --check-at end");
}
