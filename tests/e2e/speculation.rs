//! Tasks that start on the unchecked commits of their parents.

use rustix::process::Signal;

use crate::test_project::*;

pub const CHECK: &str = r#"--check 'sh "$OUT/check.sh"'"#;
/// The check of A lasts until the agent of B has started.
pub const WAIT_FOR_B: &str = "[ $id != A ] || wait_until has_started B";
/// Like [`WAIT_FOR_B`], and then fails until `A.txt` has the line of a second attempt.
pub const FAIL_FIRST_ATTEMPT_OF_A: &str =
    "[ $id != A ] || { wait_until has_started B; [ $(wc -l <A.txt) -gt 1 ]; }";

const DEPENDENT_PLAN: &str = "- [ ] A: Do A\n- [ ] B: Do B (depends on A)\n";

/// Sets the script of [`CHECK`], in which `$id` is the checked task, or `base`.
pub fn set_check_script(project: &TestProject, script: &str) {
    let functions = r#"id=${TICKOFF_TASK_ID:-base}
        wait_until() { until "$@" 2>/dev/null; do sleep 0.02; done; }
        has_started() { test -f "$OUT/$1.1.env"; }"#;
    project.write_file("../out/check.sh", format!("{functions}\n{script}\n"));
}

fn create_project(task_count: u8, check_script: &str, agent_script: &str) -> TestProject {
    let project = TestProject::new(&build_plan(task_count));
    set_check_script(&project, check_script);
    project.set_agent_script(agent_script);
    project
}

fn list_changed_files(project: &TestProject, commit: &str) -> String {
    project.run_shell(&format!("git diff --name-only {commit}^ {commit} | paste -sd ' ' -"))
}

fn find_saved_ref(project: &TestProject, key_prefix: &str) -> String {
    let refs = project.list_saved_refs();
    refs.lines().find(|name| name.contains(&format!("/{key_prefix}"))).unwrap().to_owned()
}

#[test]
fn the_start_line_names_only_the_unchecked_tasks_that_the_task_depends_on() {
    let project = TestProject::new("- [ ] A: Do A\n- [ ] B: Do B\n- [ ] C: Do C (depends on B)\n");
    set_check_script(&project, "[ $id != A ] || wait_until has_started C");
    project
        .set_agent_script("finish_task")
        .run_plan(&format!("--order free {CHECK}"))
        .assert_exit_code(0)
        .assert_output_contains("start B Do B\n")
        .assert_output_contains("start C Do C (on the unchecked work of B)\n");
}

#[test]
fn one_job_runs_two_tasks_ahead_of_a_check() {
    let project = create_project(
        5,
        "[ $id != A ] || wait_until has_started C",
        r#"[ $id = A ] || test -f "$(echo $id | tr BCDE ABCD).txt" || exit 1
        [ $id != D ] || has_landed A.txt || exit 1
        finish_task "NOTE: lesson of $id""#,
    );
    project
        .run_plan(CHECK)
        .assert_exit_code(0)
        .assert_output_contains("B Do B (on the unchecked work of A)")
        .assert_output_contains("C Do C (on the unchecked work of A, B)");
    assert_eq!(project.read_agent_calls(), "A B C D E");
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B|Do C|Do D|Do E");
    assert_eq!(list_changed_files(&project, "main~"), "D.txt plan.md");
    assert_contains(&project.read_recording("C.1.prompt"), r"- A: lesson of A\n- B: lesson of B\n");
    assert_eq!([project.read_git_status(), project.list_saved_refs()], ["", ""]);
}

#[test]
fn the_second_task_does_not_wait_for_the_base_check() {
    let project = create_project(2, "[ $id != base ] || wait_until has_started B", "finish_task");
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B");
}

#[test]
fn nothing_lands_and_nothing_is_repaired_if_the_base_check_fails() {
    let project = create_project(2, "wait_until has_started B; false", "finish_task");
    project
        .run_plan(CHECK)
        .assert_exit_code(1)
        .assert_output_contains("fails before any task has landed")
        .assert_output_lacks("repair");
    assert_eq!([project.read_agent_calls(), project.read_checkboxes()], ["A B", "__"]);
}

#[test]
fn a_dependant_waits_for_the_repair_of_its_parent_and_lands_without_another_turn() {
    let agent = format!("[ $id$attempt != A2 ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task");
    let project = create_project(2, FAIL_FIRST_ATTEMPT_OF_A, &agent);
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    project.wait_for_pid("A.pid");
    project.wait_for_status("waiting for A to land");
    assert_eq!(project.read_commit_subjects(), "Start");
    project.release_agent();
    process.wait().assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B A");
    assert_eq!(project.read_commit_subjects(), "Start|Do A|Do B");
    assert_eq!(project.read_file("A.txt"), "A\nA\n");
    assert_eq!(list_changed_files(&project, "main"), "B.txt plan.md");
}

#[test]
fn a_dependant_resolves_its_conflict_with_the_repair_of_its_parent() {
    let project = create_project(
        2,
        "[ $id != A ] || { wait_until has_started B; grep -q repaired shared; }",
        r#"case $id$attempt in
          A1) echo broken >shared ;;
          A2) echo repaired >shared ;;
          B1) echo "$(cat shared) and extended" >shared ;;
          B2) grep -q '^<<<<<<<' shared && echo 'repaired and extended' >shared ;;
        esac
        finish_task"#,
    );
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B A B");
    assert_eq!(project.read_file("shared"), "repaired and extended\n");
}

#[test]
fn a_parent_that_breaks_the_setup_is_repaired_and_does_not_stop_the_run() {
    // The warm-up prepares two agent slots, so C gets the first one whose setup has never passed.
    let setup = r#"[ -f package.json ] || exit 0
        [ "$TICKOFF_TASK_ID" = C ] || until [ -f "$OUT/C.1.env" ]; do sleep 0.02; done
        false"#;
    let project = create_project(
        3,
        "[ $id != A ] || wait_until has_started C",
        "case $id$attempt in B1) echo broken >package.json ;; B2) rm package.json ;; esac; finish_task",
    );
    project.write_file("../out/setup.sh", setup);
    project.run_plan(&format!(r#"--setup 'sh "$OUT/setup.sh"' {CHECK}"#)).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B C B");
}

#[test]
fn a_blocked_parent_stops_its_dependant_whose_own_work_is_resumed_after_the_parent_lands() {
    let project = create_project(
        2,
        r#"[ $id != A ] || { wait_until test -s "$OUT/B.pid"; false; }"#,
        "[ $id = A ] || { touch half; block_forever; }; finish_task",
    );
    let commit_subjects = project.commit_file("plan.md", DEPENDENT_PLAN).read_commit_subjects();
    let process = project.spawn_tickoff(&format!("plan.md -j 2 --order free --repairs 0 {CHECK}"));
    let agent = project.wait_for_pid("B.pid");
    process
        .wait()
        .assert_exit_code(1)
        .assert_output_contains("B it started on the work of A, which has not landed");
    assert!(!is_alive(agent));
    assert_eq!(
        [project.read_agent_calls(), project.read_commit_subjects()],
        ["A B", commit_subjects.as_str()]
    );
    assert_eq!(list_changed_files(&project, &find_saved_ref(&project, "b-")), "half");

    set_check_script(&project, "true");
    project.set_agent_script("test -f half -a -f A.txt && finish_task");
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B B");
    assert_eq!(list_changed_files(&project, "main"), "B.txt half plan.md");
}

#[test]
fn the_finished_dependant_of_a_skipped_parent_lands_only_after_its_agent_has_seen_the_removal() {
    let project = create_project(
        2,
        "[ $id != A ] || sleep 600",
        r#"[ $id = A ] || ls A.txt >B.uses 2>/dev/null; finish_task"#,
    );
    let process = project.spawn_tickoff(&format!("plan.md --no-base-check {CHECK}"));
    project.wait_for_status("on unchecked A: ");
    wait_until("the work of B", || project.list_saved_refs().contains("/b-"));
    project.run_tickoff("skip A").assert_exit_code(0);
    process.wait();
    assert_eq!([project.read_agent_calls(), project.read_checkboxes()], ["A B B", "_x"]);
    assert_contains(&project.read_recording("B.1.prompt"), "which have not landed");
    assert_eq!((project.has_path("A.txt"), project.read_file("B.uses")), (false, String::new()));
}

#[test]
fn a_response_without_finished_work_counts_only_if_its_base_lands_unchanged() {
    for (outcome, exit_code) in [("unchanged: A did it", 0), ("blocked: A is broken", 1)] {
        let agent = format!(
            "if [ $id$attempt = B1 ]; then emit_result 'OUTCOME: {outcome}'; else finish_task; fi"
        );
        let project = create_project(2, WAIT_FOR_B, &agent);
        project.run_plan(CHECK).assert_exit_code(exit_code);
        assert_eq!((project.read_agent_calls(), project.has_path("B.txt")), ("A B".into(), false));

        let project = create_project(2, FAIL_FIRST_ATTEMPT_OF_A, &agent);
        project.run_plan(CHECK).assert_exit_code(0);
        assert_eq!(
            (project.read_agent_calls(), project.has_path("B.txt")),
            ("A B A B".into(), true)
        );
        assert_contains(&project.read_recording("B.2.prompt"), "corrected or withdrawn");
        assert_lacks(&project.read_file("plan.md"), "unchanged");
    }
}

#[test]
fn a_dependant_that_is_unchanged_on_a_blocked_parent_is_not_ticked_in_any_run() {
    let project = create_project(
        2,
        FAIL_FIRST_ATTEMPT_OF_A,
        "if [ $id = B -a -f A.txt ]; then emit_result 'OUTCOME: unchanged: A did it'; else finish_task; fi",
    );
    project.run_plan(&format!("--repairs 0 {CHECK}")).assert_exit_code(1);
    assert_eq!(project.read_checkboxes(), "__");
    project.commit_file("plan.md", "- [ ] B: Do B\n").run_plan(CHECK).assert_exit_code(0);
    assert_eq!([project.has_path("A.txt"), project.has_path("B.txt")], [false, true]);
}

#[test]
fn a_parent_that_turns_red_in_its_repair_lands_whole_with_its_dependant() {
    let project = create_project(
        2,
        "[ $id != A ] || { wait_until has_started B; false; }",
        "[ $id$attempt = A2 ] || { finish_task; exit; }; touch test; emit_result 'OUTCOME: red: needs B'",
    );
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "xx");
    assert_eq!(list_changed_files(&project, "main"), "A.txt B.txt plan.md test");
}

#[test]
fn after_a_kill_a_finished_parent_and_dependant_land_without_an_agent() {
    let project = create_project(2, "[ $id != A ] || sleep 600", "finish_task");
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    wait_until("the work of B", || project.list_saved_refs().contains("/b-"));
    process.send_signal(Signal::KILL).wait();
    set_check_script(&project, "true");
    project.run_plan(&format!("--order file {CHECK}")).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B");
    assert_eq!(list_changed_files(&project, "main"), "B.txt plan.md");
}

#[test]
fn a_drain_lets_a_dependant_land_and_starts_no_other_task() {
    let project = create_project(
        3,
        WAIT_FOR_B,
        &format!("[ $id != B ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"),
    );
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    project.wait_for_pid("B.pid");
    project.run_tickoff("stop --drain").assert_exit_code(0);
    process.wait_for_output("no other starts");
    project.release_agent();
    process.wait();
    assert_eq!([project.read_agent_calls(), project.read_checkboxes()], ["A B", "xx_"]);
}

#[test]
fn a_task_starts_only_after_the_landing_in_file_order_and_before_a_review() {
    for option in ["--order file", "--review"] {
        let project = create_project(2, "sleep 0.3", "finish_task");
        project.set_role_script(
            "reviewer",
            r#"[ $id != review-A ] || test ! -f "$OUT/B.1.env" && emit_result 'VERDICT: approve'"#,
        );
        let output = project.run_plan(&format!("{option} {CHECK}")).assert_exit_code(0);
        if option == "--order file" {
            output.assert_output_lacks("unchecked");
        } else {
            assert_eq!(project.read_agent_calls(), "A review-A B review-B");
        }
    }
}

/// B's agent holds `$OUT/port` until A's check has failed on it, and for some time after that.
const HOLD_PORT_IN_B: &str = r#"[ $id != B ] || {
      mkdir "$OUT/port"; wait_until test -f "$OUT/clashed"; sleep 1; rmdir "$OUT/port"
    }"#;
/// The first call for A waits for B's agent to take `$OUT/port`. Every call fails while it is taken.
const USE_PORT: &str = r#"while [ "$TICKOFF_TASK_ID" = A -a -f A.txt -a ! -f "$OUT/clashed" -a ! -d "$OUT/port" ]
    do sleep 0.02; done
    [ ! -d "$OUT/port" ] || { touch "$OUT/clashed"; exit 1; }"#;

#[test]
fn a_check_that_fails_on_the_port_of_a_dependant_needs_no_repair_and_ends_speculation() {
    let project = create_project(4, USE_PORT, &format!("{HOLD_PORT_IN_B}; finish_task"));
    // The base check would also find the port taken.
    project
        .run_plan(&format!("--no-base-check --repairs 0 {CHECK}"))
        .assert_exit_code(0)
        .assert_output_contains("one at a time from now on")
        .assert_output_lacks("Do C (on the unchecked")
        .assert_output_lacks("Do D (on the unchecked");
    assert_eq!(project.read_agent_calls(), "A B C D");
    assert_contains(&project.read_recording("B.1.prompt"), "wait and try again");
    assert_lacks(&project.read_recording("C.1.prompt"), "wait and try again");
}

#[test]
fn a_setup_that_fails_on_the_port_of_a_dependant_needs_no_repair() {
    let agent = format!("{HOLD_PORT_IN_B}; echo $id >package.json; finish_task");
    let project = create_project(2, "true", &agent);
    project.write_file("../out/setup.sh", USE_PORT);
    project
        .run_plan(&format!(r#"--setup 'sh "$OUT/setup.sh"' --repairs 0 {CHECK}"#))
        .assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B");
}

#[test]
fn the_setup_of_a_new_slot_that_fails_on_the_port_of_a_check_does_not_stop_the_run() {
    // The warm-up prepares two agent slots, so C gets a new one.
    let project = create_project(
        3,
        r#"[ $id != A ] || {
          wait_until has_started B; mkdir "$OUT/port"
          wait_until test -f "$OUT/clashed"; sleep 1; rmdir "$OUT/port"
        }"#,
        r#"[ $id != B ] || wait_until test -d "$OUT/port"; finish_task"#,
    );
    project.write_file(
        "../out/setup.sh",
        r#"[ ! -d "$OUT/port" ] || { touch "$OUT/clashed"; false; }"#,
    );
    project.run_plan(&format!(r#"--setup 'sh "$OUT/setup.sh"' {CHECK}"#)).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B C");
}

#[test]
fn a_response_counts_if_its_base_lands_as_another_commit_with_the_same_files() {
    let project = create_project(
        2,
        r#"[ $id != A ] || wait_until test -f "$OUT/go""#,
        "if [ $id = B ]; then emit_result 'OUTCOME: unchanged: A did it'; else finish_task; fi",
    );
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    project.wait_for_status("waiting for A to land");
    project.run_shell("git commit -q --allow-empty -m Empty");
    project.release_agent();
    process.wait().assert_exit_code(0);
    assert_eq!([project.read_agent_calls(), project.read_checkboxes()], ["A B", "xx"]);
}

const PRUNE: &str = "git gc -q --prune=now";

fn list_refs(project: &TestProject) -> String {
    project.run_shell("git for-each-ref --format='%(refname)'")
}

#[test]
fn git_gc_does_not_delete_the_base_of_a_dependant_whose_parent_is_repaired() {
    let agent = format!("[ $id != B ] || {{ touch half; {WAIT_FOR_RELEASE}; }}; finish_task");
    let project = create_project(2, FAIL_FIRST_ATTEMPT_OF_A, &agent);
    project.commit_file("plan.md", DEPENDENT_PLAN);
    let process = project.spawn_tickoff(&format!("plan.md -j 2 --order free {CHECK}"));
    process.wait_for_output("landed A");
    project.run_shell(PRUNE);
    project.release_agent();
    process.wait().assert_exit_code(0);
    assert_eq!(list_changed_files(&project, "main"), "B.txt half plan.md");
    assert_eq!(list_refs(&project), "refs/heads/main");
}

#[test]
fn git_gc_after_a_kill_does_not_delete_the_unsaved_work_of_a_dependant() {
    let project = create_project(
        2,
        "[ $id != A ] || sleep 600",
        "[ $id = A ] || { touch half; block_forever; }; finish_task",
    );
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    project.wait_for_pid("B.pid");
    process.send_signal(Signal::KILL).wait();
    project.run_shell(PRUNE);
    set_check_script(&project, "true");
    project.set_agent_script("finish_task").run_plan(CHECK).assert_exit_code(0);
    assert_eq!(list_changed_files(&project, "main"), "B.txt half plan.md");
    assert_eq!(list_refs(&project), "refs/heads/main");
}

#[test]
fn a_conflict_that_has_the_lines_of_a_blocked_task_tells_the_agent_to_remove_them() {
    let project = create_project(
        2,
        r#"[ $id != A ] || { wait_until test -f "$OUT/go"; false; }"#,
        "if [ $attempt = 1 ]; then echo $id >>shared; else echo B >shared; fi; finish_task",
    );
    project.commit_file("shared", "");
    let process = project.spawn_tickoff(&format!("plan.md --order free --repairs 0 {CHECK}"));
    wait_until("the work of B", || project.list_saved_refs().contains("/b-"));
    project.release_agent();
    process.wait().assert_exit_code(1);
    assert_eq!([project.read_checkboxes(), project.read_file("shared")], ["_x", "B\n"]);
    assert_contains(&project.read_recording("B.2.prompt"), "which have not landed");
}

#[test]
fn a_dependant_keeps_its_finished_work_if_the_budget_prevents_the_repair_of_its_parent() {
    let project = create_project(2, FAIL_FIRST_ATTEMPT_OF_A, "finish_task");
    project.run_plan(&format!("--max-cost 0.5 {CHECK}")).assert_exit_code(1);
    assert_eq!([project.read_agent_calls(), project.read_checkboxes()], ["A B", "__"]);
    project.run_plan(CHECK).assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A B A");
}

#[test]
fn a_speculative_start_counts_towards_the_task_limit() {
    let project = create_project(3, WAIT_FOR_B, "finish_task");
    project.run_plan(&format!("-n 2 {CHECK}")).assert_exit_code(0);
    assert_eq!([project.read_agent_calls(), project.read_checkboxes()], ["A B", "xx_"]);
}

#[test]
fn a_dependant_does_not_restore_the_work_of_a_parent_that_is_undone() {
    let agent = format!("[ $id != B ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task");
    let project = create_project(2, WAIT_FOR_B, &agent);
    let process = project.spawn_tickoff(&format!("plan.md {CHECK}"));
    process.wait_for_output("landed A");
    project.run_tickoff("undo A").assert_exit_code(0);
    project.release_agent();
    process.wait();
    assert_eq!((project.read_checkboxes(), project.has_path("A.txt")), ("_x".into(), false));
}
