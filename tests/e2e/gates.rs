//! The project's lint, format and type commands, which join a detected check.

use crate::test_project::*;

const LINTER: &str = "ruff check --no-fix --no-fix-only .";
/// The first attempt breaks the linter, and the repair fixes that.
const BREAKS_THEN_REPAIRS: &str =
    "if [ $attempt = 1 ]; then touch unused.txt; else rm unused.txt; fi; finish_task";

/// Adds tests that pass, and a linter that rejects `unused.txt` if it has a configuration.
fn add_tools(project: TestProject) -> TestProject {
    let linter = r#"echo >>"$OUT/linter-runs"
        if [ -f ruff.toml ] && [ -f unused.txt ]; then echo 'F401 unused import'; exit 1; fi"#;
    project.install_stub("make", "true").install_stub("ruff", linter);
    project
        .write_file("Makefile", "test:\n\t./run-tests\n")
        .write_file("ruff.toml", "line-length = 80\n");
    project
}

fn create_project(task_count: u8) -> TestProject {
    let project = add_tools(TestProject::new(&build_plan(task_count)));
    project.run_shell("git add -A && git commit -qm 'Add the project'");
    project
}

fn count_linter_runs(project: &TestProject) -> usize {
    let runs = std::fs::read_to_string(project.output_directory.join("linter-runs"));
    runs.unwrap_or_default().lines().count()
}

#[track_caller]
fn assert_dropped_once(output: &ProcessOutput, gate: &str) {
    let lines = output.stdout.lines().filter(|line| line.contains("dropped"));
    let lines: Vec<_> = lines.collect();
    assert_eq!(lines.len(), 1, "{}", output.stdout);
    assert_contains(lines[0], gate);
}

#[test]
fn a_task_that_breaks_a_gate_is_repaired() {
    for (project, options) in [
        (create_project(1), ""),
        (create_project(1), "--no-base-check"),
        (create_project(1), "--check-at end"),
        (add_tools(TestProject::without_git(&build_plan(1))), ""),
        (add_tools(TestProject::without_git(&build_plan(1))), "--no-base-check"),
    ] {
        project
            .set_agent_script(BREAKS_THEN_REPAIRS)
            .run_plan(options)
            .assert_exit_code(0)
            .assert_output_contains(&format!("gates {LINTER}"));
        assert_eq!(project.read_agent_calls(), "A A", "{options}");
        assert_contains(&project.read_recording("A.1.instructions"), LINTER);
        assert_contains(&project.read_recording("A.2.prompt"), "F401 unused import");
    }
}

#[test]
fn a_repair_names_the_gate_that_failed() {
    create_project(1)
        .set_agent_script(BREAKS_THEN_REPAIRS)
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains(&format!("repair A the gate `{LINTER}` failed (exit code 1)"));
}

#[test]
fn a_gate_that_fails_on_the_base_is_dropped_and_costs_no_repair() {
    for options in ["", "--no-base-check", "--check-at end", "--in-place"] {
        let project = create_project(2);
        project.commit_file("unused.txt", "");
        assert_dropped_once(&project.run_plan(options).assert_exit_code(0), LINTER);
        assert_eq!(project.read_agent_calls(), "A B", "{options}");
    }
}

#[test]
fn a_gate_that_a_predecessor_in_the_queue_breaks_is_not_dropped() {
    let project = create_project(2);
    // The linter fails for B, whose commit is on top of A's, before it fails for A.
    let linter = r#"touch "$OUT/linting-$TICKOFF_TASK_ID"
        if [ "$TICKOFF_TASK_ID" = A ]; then
          until [ -f "$OUT/linting-B" ]; do sleep 0.02; done
        fi
        test ! -f unused.txt"#;
    project.install_stub("ruff", linter);
    project.set_agent_script(
        r#"case $id in A) touch unused.txt;; B) wait_until test -f "$OUT/linting-A";; esac; finish_task"#,
    );
    project
        .run_plan("-j 2 --order free --repairs 0")
        .assert_exit_code(1)
        .assert_output_lacks("dropped");
    assert_eq!(project.read_checkboxes(), "_x");
}

#[test]
fn with_a_check_at_the_end_the_last_task_must_fix_a_gate_that_an_earlier_one_broke() {
    let project = create_project(2);
    project
        .set_agent_script("touch unused.txt; finish_task")
        .run_plan("--check-at end --repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("F401 unused import");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn a_gate_that_is_not_installed_is_dropped_and_omitted_from_later_prompts() {
    let project = create_project(2);
    project.install_stub("ruff", "exit 127");
    project.set_agent_script("[ $id = A ] && wait_until test -f \"$OUT/go\"; finish_task");
    let run = project.spawn_tickoff("plan.md");
    run.wait_for_output("not installed");
    project.release_agent();
    assert_dropped_once(&run.wait().assert_exit_code(0), LINTER);
    assert_lacks(&project.read_recording("B.1.instructions"), LINTER);
}

#[test]
fn a_gate_runs_once_for_each_commit_and_not_beside_a_configured_check() {
    let project = create_project(2);
    project.run_plan("").assert_exit_code(0);
    assert_eq!(count_linter_runs(&project), 3);

    let project = create_project(1);
    project.run_plan("--check 'make test'").assert_exit_code(0).assert_output_lacks("gates");
    assert_eq!(count_linter_runs(&project), 0);
}

#[test]
fn a_tool_that_the_commit_hook_runs_is_not_also_a_gate() {
    let project = create_project(1);
    project.write_script(".git/hooks/pre-commit", "ruff check");
    // A changed Python file makes detection run again, in a slot.
    project.set_agent_script("touch a.py; finish_task");
    project.run_plan("").assert_exit_code(0).assert_output_lacks(LINTER);
    assert_eq!(count_linter_runs(&project), 1);
}

#[test]
fn a_gate_that_a_task_adds_applies_to_later_tasks() {
    let project = create_project(2);
    project.run_shell("git rm -q ruff.toml && git commit -qm 'Remove the linter'");
    project
        .set_agent_script(
            "if [ $id = A ]; then touch ruff.toml; else touch unused.txt; fi; finish_task",
        )
        .run_plan("--repairs 0")
        .assert_exit_code(1)
        .assert_output_contains("F401 unused import");
    assert_eq!(project.read_checkboxes(), "x_");
}

#[test]
fn deleting_or_editing_the_configuration_of_a_gate_needs_a_review() {
    for script in ["rm ruff.toml; touch unused.txt", "echo 'exclude = [\"*\"]' >>ruff.toml"] {
        let project = create_project(1);
        project
            .set_agent_script(&format!("{script}; finish_task"))
            .run_plan("--repairs 0")
            .assert_exit_code(1);
        assert_eq!(project.read_agent_calls(), "A review-A");
        assert_contains(&project.read_recording("review-A.1.prompt"), LINTER);
    }
}

#[test]
fn a_gate_ends_when_the_reviewer_approves_its_removal() {
    let project = create_project(2);
    project
        .set_agent_script("rm -f ruff.toml; finish_task")
        .set_role_script("reviewer", "emit_result 'VERDICT: approve'")
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("approved changes to ruff.toml");
    assert_eq!(count_linter_runs(&project), 1);
}

#[test]
fn in_place_a_gate_stays_after_its_configuration_is_deleted() {
    let project = add_tools(TestProject::without_git(&build_plan(1)));
    project.set_agent_script("rm ruff.toml; finish_task").run_plan("").assert_exit_code(0);
    assert_eq!(count_linter_runs(&project), 2);
}

#[test]
fn dry_run_and_init_list_the_gates_without_running_or_disabling_them() {
    let project = create_project(1);
    project
        .run_tickoff("init")
        .assert_exit_code(0)
        .assert_output_contains(LINTER)
        .assert_output_contains("The check is commented out");
    project.run_plan("--dry-run").assert_output_contains(&format!("Gate: {LINTER}"));
    let dry_run = project.run_plan("--dry-run --json").parse_json_lines().remove(0);
    assert_eq!(dry_run["check"], "make test");
    assert_eq!(dry_run["gates"], serde_json::json!([LINTER]));
    assert_eq!(count_linter_runs(&project), 0);
}

#[test]
fn doctor_reports_a_gate_that_fails_without_an_error() {
    let project = create_project(1);
    project.commit_file("unused.txt", "");
    let output = project.run_tickoff("doctor");
    let line = output.stdout.lines().find(|line| line.contains(LINTER)).unwrap();
    assert!(line.starts_with("note") && line.contains("is dropped"), "{line}");
}
