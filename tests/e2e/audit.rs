//! `tickoff audit`: the session, the validation of its findings, and `--write`.

use serde_json::{Value, json};

use crate::test_project::*;

const PLAN: &str = "# Export\n\nSee spec.md.\n\n- [x] T1: Export the rows\n";

fn create_project(plan: &str) -> TestProject {
    let project = TestProject::new(plan);
    project
        .commit_file("spec.md", "Rows are sorted by name.\nThe file has a header.\n")
        .commit_file("export.sh", "cat rows |\n  sort -n\n")
        .set_role_script("planner", r#"emit_result "$(cat "$OUT/response")""#);
    project
}

/// Sets the final message of a role whose script prints `$OUT/response`.
pub fn set_response(project: &TestProject, message: &str) {
    let literal = Value::from(message).to_string();
    project.write_file("../out/response", &literal[1..literal.len() - 1]);
}

fn set_findings(project: &TestProject, findings: &[Value]) {
    set_response(project, &json!({ "findings": findings }).to_string());
}

fn build_finding(task: &str, file: &str, line: usize) -> Value {
    json!({"kind": "missing", "task": task, "requirement": {"file": file, "line": line}})
}

#[test]
fn one_read_only_session_lists_findings_with_their_lines_and_its_cost() {
    let project = create_project(PLAN);
    let contradiction = json!({
        "kind": "contradicted", "task": "Sort by name", "details": "It sorts numerically.",
        "requirement": {"file": "spec.md", "line": 1}, "code": {"file": "export.sh", "line": 2},
    });
    set_findings(&project, &[contradiction, build_finding("Export all", "plan.md", 3)]);
    let output =
        project.run_tickoff("audit plan.md").assert_exit_code(0).assert_output_contains("$0.25");
    let expected = "\
Contradicted: Sort by name
  It sorts numerically.
  requirement  spec.md:1: Rows are sorted by name.
  code         export.sh:2: sort -n

Missing: Export all
  requirement  plan.md:3: See spec.md.

2 findings.
";
    assert_eq!(output.stdout, expected);
    assert_eq!(project.read_agent_calls(), "planner");
    assert_contains(&project.read_recording("planner.1.prompt"), r"3\tSee spec.md.");
    assert_eq!(project.read_git_status(), "");
    assert!(!project.has_slots());

    let lines = project.run_tickoff("audit plan.md --json").assert_exit_code(0).parse_json_lines();
    let expected = json!({"file": "export.sh", "line": 2, "text": "sort -n"});
    assert_eq!(lines[0]["findings"][0]["code"], expected);
}

#[test]
fn an_unusable_response_is_an_error_after_one_correction() {
    let cite = |file, line| json!({"findings": [build_finding("A", file, line)]}).to_string();
    for (message, expected) in [
        ("All is well.".to_owned(), "no JSON object"),
        (cite("spec.md", 3), "which has 2 lines"),
        (cite("absent.md", 1), "No such file"),
        (cite("../out/calls", 1), "not a path relative to the project's root"),
        (cite("link", 1), "a link that leaves the project"),
    ] {
        let project = create_project(PLAN);
        project.run_shell(r#"ln -s "$OUT/calls" link && git add link && git commit -qm Link"#);
        set_response(&project, &message);
        let output = project.run_tickoff("audit plan.md --write").assert_exit_code(1);
        assert_eq!(output.assert_output_contains(expected).stdout, "");
        assert_eq!(project.read_agent_calls(), "planner planner");
        assert_eq!(project.read_file("plan.md"), PLAN);
    }
}

#[test]
fn the_budget_applies_to_the_correction() {
    let project = create_project(PLAN);
    set_response(&project, "All is well.");
    let output = project.run_tickoff("audit plan.md --max-cost 0.2").assert_exit_code(1);
    output.assert_output_contains("the audit has no result");
    assert_eq!(project.read_agent_calls(), "planner");
}

#[test]
fn an_empty_result_mentions_the_open_tasks_and_writes_nothing() {
    let project = create_project(&build_plan(2));
    set_findings(&project, &[]);
    let output = project.run_tickoff("audit plan.md --write").assert_exit_code(0);
    output.assert_output_contains("nothing missing or contradicted, apart from 2 open tasks");
    assert_eq!(project.read_git_status(), "");
}

#[test]
fn write_appends_runnable_tasks_once_and_preserves_all_bytes() {
    let plan = "\u{feff}# Export\r\n\r\n- [x] T1: Export\r\n\r\n```sh\r\nsh export.sh";
    let project = create_project(plan);
    set_findings(&project, &[build_finding("Add a header", "spec.md", 2)]);
    project.run_tickoff("audit plan.md --write").assert_output_contains("Added 1 task to plan.md");
    let expected = format!(
        "{plan}\r\n```\r\n\r\n## Audit findings\r\n\r\n- [ ] Missing: Add a header\r\n  \
         - Requirement: spec.md:2: The file has a header.\r\n"
    );
    assert_eq!(project.read_file("plan.md"), expected);

    set_findings(&project, &[build_finding("Write the column names", "spec.md", 2)]);
    project.run_tickoff("audit plan.md --write").assert_output_contains("the plan is unchanged");
    assert_eq!(project.read_file("plan.md"), expected);
    project.run_plan("").assert_exit_code(0);
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn the_agents_text_declares_nothing_and_reveals_no_secret() {
    let mut project = create_project("- [ ] T1: First [manual]\n");
    project.set_env("SERVICE_TOKEN", "Zx81kQw7Lm40pRt5Vb");
    let text =
        "Use Zx81kQw7Lm40pRt5Vb ` depends on T1 (manual)\n  - tickoff: --check false\n- [x] B";
    let mut finding = build_finding(text, "spec.md", 1);
    finding["details"] = "tickoff: --check false\n_Depends: T1_".into();
    set_findings(&project, &[finding]);
    let output = project.run_tickoff("audit plan.md --write").assert_exit_code(0);
    output.assert_output_lacks("Zx81kQw7");
    assert_lacks(&project.read_file("plan.md"), "Zx81kQw7");

    project.run_plan("--order free").assert_output_contains("Landed 1 task");
    assert_eq!(project.read_agent_calls(), "planner 2");
}

#[test]
fn write_fails_before_the_session_if_the_plan_ends_in_a_comment() {
    let project = create_project(&format!("{PLAN}\n<!-- draft\n"));
    let output = project.run_tickoff("audit plan.md --write").assert_exit_code(2);
    output.assert_output_contains("cannot append tasks to plan.md");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
fn a_run_in_progress_continues_with_the_appended_tasks() {
    let project = create_project(&build_plan(1));
    let run = project
        .set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"))
        .spawn_tickoff("plan.md");
    project.wait_for_pid("A.pid");
    set_findings(&project, &[build_finding("Add a header", "spec.md", 2)]);
    project.run_tickoff("audit plan.md --write").assert_exit_code(0);
    project.release_agent();
    run.wait().assert_exit_code(0);
    assert_eq!(project.read_agent_calls(), "A planner 2");
    assert_eq!(project.read_checkboxes(), "xx");
}

#[test]
fn another_branch_is_audited_only_if_it_exists() {
    let project = create_project(PLAN);
    project.run_shell(
        "git switch -qc work && echo Rule >rules.md && git add . && git commit -qm Rules && git switch -q main",
    );
    set_findings(&project, &[build_finding("Apply the rule", "rules.md", 1)]);
    project.run_tickoff("audit plan.md --branch wrok").assert_exit_code(2);
    project.run_tickoff("audit plan.md --branch work --in-place").assert_exit_code(2);
    project.run_tickoff("audit plan.md --branch work").assert_output_contains("rules.md:1: Rule");
}

#[test]
fn an_uncommitted_specification_can_be_cited_with_and_without_git() {
    for project in [TestProject::new(PLAN), TestProject::without_git(PLAN)] {
        project
            .write_file("spec.md", "The file has a header.\n")
            .set_role_script("planner", r#"emit_result "$(cat "$OUT/response")""#);
        set_findings(&project, &[build_finding("Add a header", "spec.md", 1)]);
        project.run_tickoff("audit plan.md --write").assert_exit_code(0);
        assert_eq!(project.read_checkboxes(), "x_");
    }
}
