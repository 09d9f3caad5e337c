//! `--wait` and `tickoff add`.

use rustix::process::Signal;

use crate::delivery::create_project_with_remote;
use crate::test_project::*;

const IDLE_MESSAGE: &str = "waiting for a new task";

fn wait_for_checkboxes(project: &TestProject, expected: &str) {
    project.wait_for_checkboxes(expected, |marks| marks == expected);
}

fn wait_for_remote_subject(project: &TestProject, expected: &str) {
    let command = "git -C ../remote log -1 --format=%s main 2>/dev/null || true";
    wait_until(expected, || project.run_shell(command) == expected);
}

fn drain_run(project: &TestProject, process: TickoffProcess) -> ProcessOutput {
    project.run_tickoff("stop --drain").assert_exit_code(0);
    process.wait()
}

#[test]
fn a_waiting_run_continues_after_an_answer_a_manual_tick_and_a_new_task() {
    let project = TestProject::new("- [ ] A: Do A\n- [ ] B: Look [manual]\n- [ ] C: Do C\n");
    project.set_agent_script(
        r#"if [ $id = A ] && ! grep -q SQLite "$OUT/A.$attempt.prompt"; then emit_result 'OUTCOME: blocked: Which?'; else finish_task; fi"#,
    );
    let process = project.spawn_tickoff("plan.md --wait");
    process.wait_for_output("`tickoff retry` for A");
    project.run_tickoff("status").assert_output_contains("`tickoff retry` for A");
    project.run_tickoff("say A SQLite").assert_exit_code(0);
    process.wait_for_output("waiting for the tick of B");
    project.write_file("plan.md", project.read_file("plan.md").replace("[ ] B", "[x] B"));
    process.wait_for_output(IDLE_MESSAGE);
    project.run_tickoff("add Do D").assert_exit_code(0).assert_output_contains("Added task D");
    wait_until("D to land", || project.read_commit_subjects().ends_with("Do D"));
    let output = drain_run(&project, process).assert_exit_code(0);
    assert_eq!(output.stdout.matches("waiting for the tick of B").count(), 1);
    assert_eq!(project.read_agent_calls(), "A A C D");
}

#[test]
fn a_waiting_run_ends_at_a_signal_a_stop_a_deadline_or_a_cap() {
    let project = TestProject::new("# Empty\n");
    let process = project.spawn_tickoff("plan.md --wait");
    process.wait_for_output(IDLE_MESSAGE);
    process.send_signal(Signal::INT).wait().assert_exit_code(130);

    let process = project.spawn_tickoff("plan.md --wait");
    process.wait_for_output(IDLE_MESSAGE);
    project.run_tickoff("stop").assert_exit_code(0);
    process.wait().assert_exit_code(130);

    project.run_plan("--wait --until 2s").assert_exit_code(0).assert_output_contains("--until");
    for cap in ["-n 1", "--max-cost 0.25"] {
        project.run_tickoff("add Another task").assert_exit_code(0);
        project.run_plan(&format!("--wait {cap}")).assert_exit_code(0);
    }
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn a_waiting_run_survives_an_invalid_or_missing_plan() {
    let project = TestProject::new("- [x] A: Do A\n");
    let process = project.spawn_tickoff("plan.md --wait");
    process.wait_for_output(IDLE_MESSAGE);
    project.write_file("plan.md", "- [ ] B: Do B ⛔ nowhere\n");
    process.wait_for_output("waiting until this error is fixed");
    project.write_file("plan.md", "- [ ] B: Do B\n");
    wait_until("B to land", || project.read_commit_subjects().ends_with("Do B"));
    wait_for_checkboxes(&project, "x");
    project.run_shell("rm plan.md");
    process.wait_for_output("cannot read the plan");
    process.send_signal(Signal::INT).wait().assert_exit_code(130);
}

#[test]
fn a_waiting_run_pushes_what_lands_and_retries_a_failed_push() {
    let project = create_project_with_remote(&build_plan(1));
    project.write_script(".git/hooks/pre-push", r#"test -f "$OUT/go""#);
    let process = project.spawn_tickoff("plan.md --wait --push");
    process.wait_for_output("cannot publish the branch; retrying");
    project.run_shell("git commit -q --allow-empty -m Unchecked");
    project.release_agent();
    wait_for_remote_subject(&project, "Do A");

    project.run_tickoff("add Do B").assert_exit_code(0);
    wait_for_remote_subject(&project, "Do B");
    let output = drain_run(&project, process).assert_exit_code(0);
    assert_eq!(output.stdout.matches("cannot publish").count(), 1);
}

#[test]
fn a_failing_base_is_reported_before_the_first_task_is_added() {
    TestProject::new("# Empty\n")
        .run_plan("--wait --check false")
        .assert_exit_code(1)
        .assert_output_contains("fails before any task has landed");
}

#[test]
fn a_waiting_run_deletes_old_raw_logs_and_keeps_its_history() {
    let plan: String = (1..=102).map(|number| format!("- [ ] T{number}: Do {number}\n")).collect();
    let project = TestProject::without_git(&plan);
    let process = project.spawn_tickoff("plan.md --wait");
    process.wait_for_output(IDLE_MESSAGE);
    let report = project.read_json_report();
    let log_directory = std::path::Path::new(report["runners"][0]["logs"].as_str().unwrap());
    let file_names = ["052.jsonl", "052.transcript.log", "053.jsonl"];
    assert_eq!(file_names.map(|name| log_directory.join(name).exists()), [false, true, true]);
    assert_eq!(report["progress"], "102/102 done");
    drain_run(&project, process)
        .assert_exit_code(0)
        .assert_output_contains("Finished 102 tasks")
        .assert_output_contains("`tickoff report` lists 2 earlier tasks\n  T3 ");
}

#[test]
fn concurrent_additions_and_ticks_are_all_kept() {
    for project in [TestProject::new(&build_plan(3)), TestProject::without_git(&build_plan(3))] {
        let process = project.spawn_tickoff("plan.md --wait");
        process.wait_for_output("start");
        let additions =
            [1, 2, 3, 4].map(|number| project.spawn_tickoff(&format!("add Extra {number}")));
        for addition in additions {
            addition.wait().assert_exit_code(0);
        }
        wait_until("all tasks to start", || project.read_agent_calls() == "A B C D E F G");
        drain_run(&project, process).assert_exit_code(0);
        assert_eq!(project.read_checkboxes(), "xxxxxxx");
    }
}

#[test]
fn a_task_is_added_without_a_run_and_its_text_stays_text() {
    let project = TestProject::new("* [x] T01 Old\r\n");
    project.run_tickoff("add New").assert_exit_code(2).assert_output_contains("--run plan.md");
    project.run_tickoff("add --run plan.md ' '").assert_exit_code(2);
    project.run_tickoff("add --run plan.md 'Fix $(it) [manual]'").assert_exit_code(0);
    project.run_plan("").assert_exit_code(0);
    project.run_tickoff("add Next").assert_output_contains("`tickoff plan.md` runs it");
    assert_eq!(
        project.read_file("plan.md"),
        "* [x] T01 Old\r\n* [x] T02 `Fix $(it) [manual]`\r\n* [ ] T03 Next\r\n"
    );
}

#[test]
fn a_task_is_added_to_a_tracker_during_a_run() {
    let project = TestProject::new("");
    let story = r#"{"id": "US-001", "title": "Old", "priority": 1, "passes": true}"#;
    project.commit_file("prd.json", &format!(r#"{{"userStories": [{story}]}}"#));
    let process = project.spawn_tickoff("prd.json --wait");
    process.wait_for_output(IDLE_MESSAGE);
    project.run_tickoff("add New story").assert_output_contains("Added task US-002");
    wait_until("the story to start", || project.read_agent_calls() == "US-002");
    drain_run(&project, process).assert_exit_code(0).assert_output_contains("none is left");
}

#[test]
fn a_task_is_not_added_to_a_file_that_the_run_does_not_read() {
    let project = TestProject::new("- [x] A: Do A\n");
    let process = project.spawn_tickoff("plan.md --wait --branch agent");
    process.wait_for_output(IDLE_MESSAGE);
    project.run_tickoff("add Do B").assert_exit_code(2).assert_output_contains("branch agent");
    project.run_shell(
        "git worktree add -q ../other agent; cd ../other; echo '- [ ] B: Do B' >>plan.md; git commit -qam Plan",
    );
    wait_until("B to start", || project.read_agent_calls() == "B");
    drain_run(&project, process).assert_exit_code(0);
}

#[test]
fn a_long_waiting_run_keeps_the_last_tasks_in_its_journal_and_the_cost_of_all() {
    let plan: String = (1..=600).map(|number| format!("- [ ] T{number}: Work\n")).collect();
    let project = TestProject::without_git(&plan);
    let process = project.spawn_tickoff("plan.md --wait --in-place");
    // Each wait has its own timeout.
    for number in (50..=600).step_by(50) {
        process.wait_for_output(&format!("done T{number} "));
    }
    process.wait_for_output(IDLE_MESSAGE);
    drain_run(&project, process).assert_exit_code(0);

    let report = project.read_json_report();
    let states = [0, 99, 100, 599].map(|index| report["tasks"][index]["state"].clone());
    assert_eq!(states, ["done", "done", "landed", "landed"]);
    assert_eq!(report["progress"], "600/600 done");
    assert_eq!(report["costs"]["landed_tasks"]["usage"]["cost_usd"], 150.0);
}
