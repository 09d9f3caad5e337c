//! Tasks that start as forks of one primed session.

use crate::test_project::*;

/// The smallest plan that leaves enough tasks for a primer after the first has started.
const TASK_COUNT: u8 = 7;
const IN_FILE_ORDER: &str = "--order file";
/// Defines `is_fork`, and `wait_for_primer COUNT`, which returns once that many primers have ended.
const AGENT_FUNCTIONS: &str = r#"
is_fork() { grep -qx -e --fork-session "$OUT/$id.$attempt.args"; }
has_primed() { test "$(cat "$REPO"/.git/tickoff/runs/*/journal.jsonl | grep -c 'chore_ended.*"primer"')" -ge "$1"; }
wait_for_primer() { wait_until has_primed "$1"; }
"#;

/// Creates a project whose primer succeeds, and whose first task ends after it.
fn create_project(plan: &str, agent_script: &str) -> TestProject {
    let project = TestProject::new(plan);
    project.set_role_script("primer", "emit_result Ready");
    project.set_agent_script(&format!("{AGENT_FUNCTIONS}wait_for_primer 1; {agent_script}"));
    project
}

/// Returns the ids of the tasks whose first session was a fork.
fn list_forked_tasks(project: &TestProject) -> String {
    project
        .run_shell(r#"cd "$OUT"; grep -lx -e --fork-session *.1.args | cut -d. -f1 | tr -d '\n'"#)
}

fn read_option(project: &TestProject, attempt: &str, name: &str) -> String {
    let arguments = project.read_recording(&format!("{attempt}.args"));
    arguments.lines().skip_while(|&argument| argument != name).nth(1).unwrap_or_default().into()
}

fn count_primers(project: &TestProject) -> usize {
    project.read_agent_calls().matches("primer").count()
}

#[test]
fn tasks_fork_the_primer_once_it_has_ended_and_learn_which_files_have_changed() {
    let project = create_project(&build_plan(TASK_COUNT), "finish_task");
    project.run_plan(IN_FILE_ORDER).assert_exit_code(0);
    assert_eq!(list_forked_tasks(&project), "BCDEFG");
    assert_eq!(count_primers(&project), 1);
    assert!(!project.has_slots());

    let primer_id = read_option(&project, "primer.1", "--session-id");
    assert_eq!(read_option(&project, "C.1", "--resume"), primer_id);
    assert_ne!(read_option(&project, "C.1", "--session-id"), primer_id);
    assert_eq!(read_option(&project, "primer.1", "--permission-mode"), "dontAsk");
    assert_eq!(read_option(&project, "C.1", "--permission-mode"), "auto");
    assert_eq!(
        project.read_recording("primer.1.instructions"),
        project.read_recording("C.1.instructions")
    );
    assert_contains(
        &project.read_recording("C.1.prompt"),
        r"\n- A.txt\n- B.txt\n- plan.md\n\nYour task (C,",
    );
}

#[test]
fn no_task_runs_in_the_slot_of_the_primed_session() {
    let record_directory = r#"pwd >>"$OUT/$TICKOFF_ROLE.directories""#;
    let project =
        create_project(&build_plan(TASK_COUNT), &format!("{record_directory}; finish_task"));
    project.set_role_script("primer", &format!("{record_directory}; emit_result Ready"));
    project.run_plan(IN_FILE_ORDER).assert_exit_code(0);
    assert_lacks(
        &project.read_recording("worker.directories"),
        &project.read_recording("primer.directories"),
    );
}

#[test]
fn no_task_waits_for_the_primer() {
    let project = TestProject::new(&build_plan(TASK_COUNT));
    project.set_role_script("primer", "block_forever");
    project.set_agent_script(r#"wait_until test -s "$OUT/primer.pid"; finish_task"#);
    project.run_plan(IN_FILE_ORDER).assert_exit_code(0).assert_output_lacks("new sessions");
    assert_eq!(list_forked_tasks(&project), "");
    assert!(!is_alive(project.wait_for_pid("primer.pid")));
}

#[test]
fn no_session_is_primed_unless_enough_tasks_would_fork_it() {
    let plan = build_plan(TASK_COUNT);
    for (plan, options) in [
        (&build_plan(TASK_COUNT - 1), ""),
        (&format!("{plan}  - tickoff: --model other\n"), ""),
        (&plan.replace("B: ", "B: [manual] ").replace("G: Do G", "G: Do G\n- [ ] H: Do H"), ""),
        (&plan, "-n 6"),
        (&plan, "--once"),
        (&plan, "--max-cost 2"),
        (&plan, "--until 10m"),
        (&plan, "--in-place"),
        (&plan, "-- --no-session-persistence"),
    ] {
        let project = TestProject::new(plan);
        project.set_role_script("primer", "emit_result Ready");
        project
            .run_plan(&format!("{IN_FILE_ORDER} {options}"))
            .assert_exit_code(plan.contains("[manual]").into())
            .assert_output_lacks("primer");
    }
}

#[test]
fn the_planner_is_the_primed_session_and_reviewers_and_other_models_start_fresh() {
    let project = TestProject::new(&format!("{}  - tickoff: --model other\n", build_plan(9)));
    project
        .set_role_script("planner", r#"emit_result '{\"tasks\":[{\"id\":\"A\",\"after\":[]}]}'"#);
    project.set_role_script("reviewer", "emit_result 'VERDICT: approve'");
    project.set_agent_script(
        r#"wait_until grep -rq 'chore_ended.*"graph"' "$REPO/.git/tickoff/runs"; finish_task"#,
    );
    project.run_plan("-j 2 --review").assert_exit_code(0).assert_output_lacks("primer");
    assert_eq!(list_forked_tasks(&project), "BCDEFGH");
    assert_contains(&project.read_recording("B.1.prompt"), "its instructions no longer apply");
}

#[test]
fn a_fork_that_fails_to_start_uses_no_retry_and_three_of_them_disable_forks() {
    let script = "if is_fork; then echo 'No conversation found' >&2; exit 1; fi; finish_task";
    let project = create_project(&build_plan(TASK_COUNT), script);
    project
        .run_plan(&format!("{IN_FILE_ORDER} --retries 0"))
        .assert_exit_code(0)
        .assert_output_contains("3 consecutive forks of the primed session failed to start");
    assert_eq!(list_forked_tasks(&project), "BCD");
    assert_lacks(&project.read_recording("B.2.prompt"), "The preparation is over");
}

#[test]
fn forks_that_miss_the_prompt_cache_are_disabled() {
    let script = "emit_tool_call Bash 30000; emit_tool_result; finish_task";
    let project = create_project(&build_plan(TASK_COUNT), script);
    project.set_role_script(
        "primer",
        "emit_tool_call Glob 30000; emit_tool_result; emit_result Ready",
    );
    project
        .run_plan(IN_FILE_ORDER)
        .assert_exit_code(0)
        .assert_output_contains("missed the prompt cache");
    assert_eq!(list_forked_tasks(&project), "BCD");
}

#[test]
fn a_primer_that_fails_refuses_or_reads_too_much_is_neither_forked_nor_repeated() {
    for primer_script in [
        "exit 1",
        r#"emit_result No '"stop_reason":"refusal"'"#,
        "emit_tool_call Glob 80001; emit_tool_result; emit_result Ready",
    ] {
        let project = create_project(&build_plan(TASK_COUNT + 2), "finish_task");
        project.set_role_script("primer", primer_script);
        project
            .run_plan(IN_FILE_ORDER)
            .assert_exit_code(0)
            .assert_output_contains("tasks start in new sessions");
        assert_eq!((list_forked_tasks(&project), count_primers(&project)), (String::new(), 1));
    }
}

#[test]
fn a_session_is_primed_again_after_the_files_that_it_read_have_changed() {
    let script = "case $id in B) echo new >shared.txt ;; D) wait_for_primer 2 ;; esac; finish_task";
    let project = create_project(&build_plan(10), script);
    project.commit_file("shared.txt", "old");
    let read_call =
        r#"{"type":"tool_use","id":"1","name":"Read","input":{"file_path":"'"$PWD"'/shared.txt"}}"#;
    project.set_role_script(
        "primer",
        &format!(r#"echo '{{"type":"assistant","message":{{"content":[{read_call}]}}}}'; emit_result Ready"#),
    );
    project.run_plan(IN_FILE_ORDER).assert_exit_code(0);
    assert_eq!((list_forked_tasks(&project), count_primers(&project)), ("BEFGHIJ".into(), 2));
    assert_lacks(&project.read_recording("E.1.prompt"), "shared.txt");
}

#[test]
fn the_cost_of_a_fork_and_of_its_repair_excludes_that_of_the_primer() {
    // Like Claude Code, the stub reports the total of the conversation. Each process costs $0.25.
    let script = r#"case $id$attempt in A1) total=0.25 ;; B2) total=2.5; touch fixed ;; *) total=2.25 ;; esac
        echo "$id" >>"$id.txt"; emit_result 'OUTCOME: done' "\"total_cost_usd\":$total""#;
    let project = create_project(&build_plan(TASK_COUNT), script);
    project.set_role_script("primer", r#"emit_result Ready '"total_cost_usd":2'"#);
    let check = "--check 'test ! -f B.txt -o -f fixed'";
    project.run_plan(&format!("{IN_FILE_ORDER} {check} --max-cost 7")).assert_exit_code(0);
    assert_lacks(&project.read_recording("B.2.args"), "--fork-session");
    assert_contains(&read_option(&project, "B.2", "--settings"), r#""deny":["Read("#);

    let report = project.read_json_report();
    let costs = [
        &report["tasks"][1],
        &report["costs"]["landed_tasks"],
        &report["costs"]["primer"],
        &report,
    ];
    assert_eq!(costs.map(|part| part["usage"]["cost_usd"].as_f64().unwrap()), [0.5, 2.0, 2.0, 4.0]);
}

#[test]
fn a_drain_cancels_the_primer_before_the_running_task_ends() {
    let project = TestProject::new(&build_plan(TASK_COUNT));
    project.set_role_script("primer", "block_forever");
    project.set_agent_script(r#"wait_until test -f "$OUT/go"; finish_task"#);
    let runner = project.spawn_tickoff(&format!("plan.md {IN_FILE_ORDER}"));
    let primer_pid = project.wait_for_pid("primer.pid");
    project.run_tickoff("stop --drain").assert_exit_code(0);
    wait_until("the end of the primer", || !is_alive(primer_pid));
    project.release_agent();
    runner.wait().assert_output_lacks("new sessions");
    assert_eq!(project.read_checkboxes(), "x______");
}

#[test]
fn a_usage_limit_before_the_first_response_is_no_cache_miss() {
    let script = r#"if is_fork && echo BCD | grep -q $id; then
            emit_usage_limit $(($(date +%s) + 1)); emit_error 'Usage limit reached'; exit 1
        fi; finish_task"#;
    let project = create_project(&build_plan(TASK_COUNT), script);
    project.set_role_script(
        "primer",
        "emit_tool_call Glob 30000; emit_tool_result; emit_result Ready",
    );
    project.run_plan(&format!("{IN_FILE_ORDER} --retry-delay 0s")).assert_exit_code(0);
    assert_eq!(list_forked_tasks(&project), "BCDEFG");
}

#[test]
fn the_denied_calls_of_a_primer_cause_no_warning() {
    let project = create_project(&build_plan(TASK_COUNT), "finish_task");
    project.set_role_script(
        "primer",
        r#"emit_result Ready '"permission_denials":[{"tool_name":"Bash"}]'"#,
    );
    project.run_plan(IN_FILE_ORDER).assert_exit_code(0).assert_output_lacks("denied");
}

#[test]
fn each_terminal_forks_only_its_own_primed_session_and_the_report_counts_both() {
    let project = TestProject::new(&build_plan(16));
    project.set_role_script(
        "primer",
        r#"echo "$RUNNER $session" >>"$OUT/primers"; emit_result Ready '"total_cost_usd":0.125'"#,
    );
    project.set_agent_script(&format!(
        r#"{AGENT_FUNCTIONS}wait_for_primer 2
        if is_fork; then echo "$RUNNER $(grep -xA1 -e --resume "$OUT/$id.1.args" | tail -1)" >>"$OUT/forks"; fi
        finish_task"#
    ));
    let runners = ["one", "two"].map(|name| {
        let mut command = project.build_command(TICKOFF);
        command.args(["plan.md", "--order", "free", "-j", "1"]).env("RUNNER", name);
        TickoffProcess::new(command)
    });
    for runner in runners {
        runner.wait().assert_exit_code(0);
    }
    let primers = project.read_recording("primers");
    let forks = project.read_recording("forks");
    assert!(forks.lines().count() >= 14, "{forks}");
    forks.lines().for_each(|fork| assert_contains(&primers, fork));
    assert_eq!(project.read_json_report()["costs"]["primer"]["usage"]["cost_usd"], 0.25);
    assert!(!project.has_slots());
}
