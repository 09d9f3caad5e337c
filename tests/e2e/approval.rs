//! `--require-approval` and `tickoff approve`.

use crate::test_project::*;

/// Counts its runs in `$OUT/checks`.
pub const COUNTED_CHECK: &str = r#"--check 'echo >>"$OUT/checks"; test ! -f broken'"#;
const DIAMOND: &str = "## One\n- [ ] A: [P] Do A\n- [ ] B: [P] Do B\n## Two\n- [ ] C: Do C\n";
const PARALLEL: &str = "-j 2 --require-approval";

/// Returns a project in which all `task_count` tasks are pending.
pub fn create_pending_project(task_count: u8) -> TestProject {
    let project = TestProject::new(&build_plan(task_count));
    project.run_plan(&format!("--require-approval {COUNTED_CHECK}")).assert_exit_code(3);
    project
}

pub fn read_pending_commit(project: &TestProject, id: &str) -> String {
    let report = project.read_json_report();
    let task = report["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id).unwrap();
    task["pending"]["commit"].as_str().unwrap_or_else(|| panic!("not pending: {task}")).into()
}

pub fn count_checks(project: &TestProject) -> usize {
    project.read_recording("checks").lines().count()
}

/// Returns the tasks' agent calls, without the planner's.
fn read_task_calls(project: &TestProject) -> String {
    let calls = project.read_agent_calls();
    let mut ids: Vec<_> = calls.split(' ').filter(|id| *id != "planner").collect();
    ids.sort_unstable();
    ids.join(" ")
}

#[test]
fn a_chain_becomes_pending_in_one_run_and_lands_without_another_check_or_agent() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(r#"ls >"$OUT/$id.files"; finish_task "NOTE: note of $id""#);
    project
        .run_plan(&format!("--require-approval {COUNTED_CHECK}"))
        .assert_exit_code(3)
        .assert_output_contains("pending: A, B, C")
        .assert_output_contains("tickoff approve TASK");
    assert_eq!(project.read_commit_subjects(), "Start");
    assert_eq!((project.read_checkboxes(), project.read_git_status()), ("___".into(), "".into()));
    assert_contains(&project.read_recording("C.files"), "A.txt\nB.txt");
    assert_contains(&project.read_recording("C.1.prompt"), "note of A");
    project.run_tickoff("diff B").assert_output_contains("B.txt").assert_output_lacks("A.txt");

    // A later run needs no flag to leave the work alone, and `git gc` keeps it.
    project.run_shell("git gc -q --prune=now");
    project.run_plan(COUNTED_CHECK).assert_exit_code(3);
    let check_count = count_checks(&project);
    project.run_tickoff("approve --all").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Do C");
    assert_eq!((project.read_checkboxes(), project.read_git_status()), ("xxx".into(), "".into()));
    assert_eq!((project.read_agent_calls(), count_checks(&project)), ("A B C".into(), check_count));
    assert_eq!(project.list_saved_refs(), "");
    project.run_tickoff("approve A").assert_exit_code(0).assert_output_contains("landed already");
}

#[test]
fn a_task_lands_only_after_its_parent_and_starts_no_other_task() {
    let project = TestProject::new(&build_plan(3));
    project.run_plan("--require-approval -n 2").assert_exit_code(3);
    project
        .run_tickoff("approve B")
        .assert_exit_code(3)
        .assert_output_contains("B lands once you have approved A");
    assert_eq!(project.read_checkboxes(), "___");
    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("xx_".into(), "A B".into())
    );
}

#[test]
fn a_task_with_two_parents_starts_on_their_merge() {
    let project = TestProject::new(DIAMOND);
    project.set_agent_script(r#"ls >"$OUT/$id.files"; finish_task"#);
    project.run_plan(&format!("--require-approval {COUNTED_CHECK}")).assert_exit_code(3);
    assert_lacks(&project.read_recording("B.files"), "A.txt");
    assert_contains(&project.read_recording("C.files"), "A.txt\nB.txt");
    project.run_tickoff("diff C").assert_output_contains("C.txt").assert_output_lacks("B.txt");
    project.run_tickoff("approve B").assert_exit_code(0);
    project.run_tickoff("approve C A").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do B|Do A|Do C");
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("xxx".into(), "A B C".into())
    );
}

/// A and B each create `shared`, and a repair keeps both versions.
const CONFLICTING_AGENT: &str = r#"if grep -qs '^<<<<<<<' shared; then echo both >shared
    elif [ $id != C ]; then echo $id >shared; fi; finish_task"#;

#[test]
fn conflicting_parents_are_stacked_before_their_dependant_starts() {
    let project = TestProject::new(DIAMOND);
    project.set_agent_script(CONFLICTING_AGENT).run_plan(PARALLEL).assert_exit_code(3);
    assert_eq!(read_task_calls(&project), "A B B C");
    project.run_tickoff("approve --all").assert_exit_code(0);
    assert_eq!(
        (project.read_file("shared"), read_task_calls(&project)),
        ("both\n".into(), "A B B C".into())
    );
}

#[test]
fn work_that_an_agent_changes_after_the_approval_needs_another() {
    let project = TestProject::new("- [ ] A: [P] Do A\n- [ ] B: [P] Do B\n");
    project.set_agent_script(CONFLICTING_AGENT).run_plan("--require-approval").assert_exit_code(3);
    let reviewed_commit = read_pending_commit(&project, "B");
    project.run_tickoff("approve --all").assert_exit_code(3);
    assert_eq!(
        (project.read_checkboxes(), project.read_file("shared")),
        ("x_".into(), "A\n".into())
    );
    project
        .run_tickoff(&format!("approve B@{reviewed_commit}"))
        .assert_exit_code(2)
        .assert_output_contains("review it again");
    let commit = read_pending_commit(&project, "B");
    project.run_tickoff(&format!("approve B@{commit:.7}")).assert_exit_code(0);
    assert_eq!(project.read_file("shared"), "both\n");
}

#[test]
fn a_check_at_the_end_warns_about_unchecked_work_only_once_some_has_landed() {
    let project = TestProject::new(&build_plan(2));
    project
        .run_plan(&format!("--require-approval --check-at end {COUNTED_CHECK}"))
        .assert_exit_code(3)
        .assert_output_lacks("not checked yet");
    project.run_tickoff("approve A").assert_exit_code(0).assert_output_contains("not checked yet");
    project.run_tickoff("approve B").assert_exit_code(0).assert_output_lacks("not checked yet");
}

#[test]
fn approved_work_is_checked_again_if_the_branch_has_moved() {
    let project = create_pending_project(2);
    project.commit_file("other", "");
    let check_count = count_checks(&project);
    project.run_tickoff("approve A").assert_exit_code(0);
    assert!(count_checks(&project) > check_count);
    project.commit_file("broken", "");
    project.run_tickoff("approve B").assert_exit_code(1);
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("x_".into(), "A B".into())
    );
}

#[test]
fn approved_work_waits_for_an_uncommitted_file_in_its_way() {
    let project = create_pending_project(1);
    project.write_file("A.txt", "mine").run_tickoff("approve A").assert_exit_code(1);
    assert_eq!(project.read_file("A.txt"), "mine");
    project.run_shell("rm A.txt");
    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!([project.read_checkboxes(), project.read_agent_calls()], ["x", "A"]);
}

#[test]
fn concurrent_approvals_all_land_after_the_cost_limit_is_reached() {
    let project = TestProject::new("- [ ] A: [P] Do A\n- [ ] B: [P] Do B\n- [ ] C: [P] Do C\n");
    project.run_plan("--require-approval --max-cost 0.75").assert_exit_code(3);
    let processes = ["A", "B", "C"].map(|id| project.spawn_tickoff(&format!("approve {id}")));
    for process in processes {
        process.wait().assert_exit_code(0);
    }
    assert_eq!([project.read_checkboxes(), project.read_agent_calls()], ["xxx", "A B C"]);
}

#[test]
fn a_new_task_starts_on_the_branch_tip_and_on_pending_work() {
    let project = create_pending_project(2);
    project.commit_file("other", "").run_tickoff("approve A").assert_exit_code(0);
    project.commit_file("plan.md", &(project.read_file("plan.md") + "- [ ] C: Do C\n"));
    project
        .set_agent_script(r#"ls >"$OUT/$id.files"; finish_task"#)
        .run_plan("")
        .assert_exit_code(3);
    assert_eq!(project.read_recording("C.files"), "A.txt\nB.txt\nother\nplan.md\n");
    project.run_tickoff("approve --all").assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("xxx".into(), "A B C".into())
    );
}

#[test]
fn an_active_run_lands_approved_work_while_its_only_agent_is_busy() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(&format!("[ $id = A ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    let run = project.spawn_tickoff(&format!("plan.md --require-approval --wait {COUNTED_CHECK}"));
    project.wait_for_pid("B.pid");
    project.run_tickoff("approve A").assert_exit_code(0).assert_output_contains("A has landed as");
    assert_eq!(project.read_checkboxes(), "x_");
    project.release_agent();
    run.wait_for_output("your review of B");
    project.run_tickoff("approve B").assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B");
    project.run_tickoff("stop").assert_exit_code(0);
}

#[test]
fn a_skipped_task_is_left_out_and_a_discarded_one_starts_again() {
    let project = create_pending_project(3);
    project.run_tickoff("skip A").assert_exit_code(0);
    project.run_tickoff("approve B").assert_exit_code(0);
    assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_x_".into(), false));
    project.run_tickoff("retry A").assert_output_contains("A is pending");
    project.run_tickoff("clean").assert_output_contains("pending work on");
    project.run_tickoff("clean --discard C").assert_exit_code(0);
    project.run_tickoff("approve C").assert_exit_code(2).assert_output_contains("no pending work");
    project.run_plan("--require-approval").assert_exit_code(3);
    assert_eq!(project.read_agent_calls(), "A B C C");
}

#[test]
fn a_red_task_is_approved_with_the_task_that_makes_it_pass() {
    let project = TestProject::new(&build_plan(3));
    project.set_agent_script(
        "case $id in A) touch broken test.txt; emit_result 'OUTCOME: red: B fixes it';; \
         *) rm -f broken; finish_task;; esac",
    );
    project.run_plan(&format!("--require-approval {COUNTED_CHECK}")).assert_exit_code(3);
    project.run_plan(COUNTED_CHECK).assert_exit_code(3);
    project.run_tickoff("approve A").assert_exit_code(2).assert_output_contains("commit of B");
    project.run_tickoff("approve --all").assert_exit_code(0);
    assert_eq!(
        (project.read_checkboxes(), project.read_agent_calls()),
        ("xxx".into(), "A B C".into())
    );
}

#[test]
fn work_is_pending_only_after_its_repair_and_its_review() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script("[ $attempt = 1 ] && touch broken || rm broken; finish_task");
    project.set_role_script("reviewer", "emit_result 'VERDICT: approve'");
    project.run_plan(&format!("--require-approval --review {COUNTED_CHECK}")).assert_exit_code(3);
    project.run_tickoff("approve A").assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A A review-A");
}

#[test]
fn pending_work_lands_on_its_branch_with_a_plan_outside_git() {
    let project = TestProject::new("");
    project.write_file("../tasks.md", build_plan(2));
    project.run_tickoff("../tasks.md --require-approval --branch night").assert_exit_code(3);
    project.run_tickoff("approve --all").assert_exit_code(0);
    assert_eq!(project.run_shell("git log --format=%s night | paste -sd '|' -"), "Do B|Do A|Start");
    assert_eq!(project.read_file("../tasks.md"), build_plan(2).replace("[ ]", "[x]"));
}

#[test]
fn the_notification_names_the_pending_tasks() {
    let project = TestProject::new(&build_plan(2));
    project.install_stub("notify", r#"cat >>"$OUT/notifications""#);
    project.run_plan("--require-approval --notify command:notify").assert_exit_code(3);
    assert_contains(&project.read_recording("notifications"), r#""event":"pending""#);
    assert_contains(&project.read_recording("notifications"), "Pending: A, B.");
}

#[test]
fn a_run_in_place_is_refused() {
    TestProject::without_git(&build_plan(1))
        .run_plan("--require-approval")
        .assert_exit_code(2)
        .assert_output_contains("--require-approval requires commits");
}

#[test]
fn an_approval_names_every_unapproved_ancestor() {
    let project = create_pending_project(4);
    project.run_tickoff("approve C").assert_output_contains("C lands once you have approved A, B.");
    project.run_tickoff("approve D").assert_output_contains("D lands once you have approved A, B.");
}

#[test]
fn pending_work_that_changes_a_test_is_listed_first() {
    let project = TestProject::new(&build_plan(2));
    project
        .commit_file("value", "1\n")
        .commit_file("tests/value_test.sh", "test $(cat value) = 1\n")
        .set_agent_script(
            "[ $id = B ] && echo 2 >value && echo 'test $(cat value) = 2' >tests/value_test.sh; finish_task",
        );
    project.write_file("../out/reviewer.sh", "emit_result 'VERDICT: approve'");
    project.run_plan("--require-approval --check 'sh tests/value_test.sh'").assert_exit_code(3);
    for command in ["status", "report"] {
        project.run_tickoff(command).assert_output_contains("Awaiting approval (2)\n  B ");
    }
}

#[test]
fn an_approval_waits_behind_the_slow_landing_of_another_approved_task() {
    let project = TestProject::new(&build_plan(2));
    let check = r#"while [ -f "$OUT/hold" ]; do echo $$ >"$OUT/check.pid"; sleep 0.05; done"#;
    project
        .run_plan(&format!("--require-approval --order free --check '{check}'"))
        .assert_exit_code(3);
    project.commit_file("other", "").write_file("../out/hold", "");
    let first = project.spawn_tickoff("approve A");
    project.wait_for_pid("check.pid");
    let second = project.spawn_tickoff("approve B");
    // This exceeds the time for which `approve` waits for an idle runner.
    std::thread::sleep(std::time::Duration::from_secs(7));
    project.run_shell(r#"rm "$OUT/hold""#);
    second.wait().assert_exit_code(0).assert_output_contains("B has landed");
    first.wait().assert_exit_code(0);
}

#[test]
fn status_suggests_no_further_run_while_only_approvals_are_missing() {
    create_pending_project(2).run_tickoff("status").assert_output_lacks("Next:");
}
