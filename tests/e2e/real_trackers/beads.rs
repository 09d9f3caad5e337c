//! `tickoff .beads`.

use serde_json::{Value, json};

use super::beads_project::BeadsProject;
use super::support::ASK_UNTIL_ANSWERED;
use crate::clarify::set_questions;
use crate::fleet::TestFleet;
use crate::test_project::*;

fn create_dependency(id: &str, kind: &str, target: &str) -> Value {
    json!({"issue_id": id, "type": kind, "depends_on_id": target})
}

#[test]
#[ignore = "needs scripts/test"]
fn issues_run_by_priority_and_dependency_and_an_epic_closes_with_its_children() {
    let beads = BeadsProject::new(&[
        json!({"id": "t-a", "design": "Use a trie", "dependencies": [create_dependency("t-a", "related", "t-c")]}),
        json!({"id": "t-b", "priority": 0}),
        json!({"id": "t-e", "issue_type": "epic", "description": "The goal"}),
        json!({"id": "t-c", "priority": 1, "dependencies": [
            create_dependency("t-c", "blocks", "t-a"),
            create_dependency("t-c", "parent-child", "t-e"),
        ]}),
        json!({"id": "t-d", "status": "deferred"}),
    ]);
    let project = &beads.project;
    project.run_shell(r#"bd comments add t-a 'Mind the case'; rm "$OUT/tracker-calls""#);
    beads.run_plan("--dry-run").assert_exit_code(0).assert_output_contains("deferred");
    assert_eq!(project.read_recording("tracker-calls"), "export\ncomments\n");

    set_questions(project, &[("Which case?", &["t-b"])]);
    project.run_tickoff("clarify .beads --accept-defaults").assert_exit_code(0);

    beads.run_plan("").assert_output_contains(r#"its status is "deferred""#);
    assert_eq!(project.read_agent_calls(), "planner t-b t-a t-c");
    assert_contains(&project.read_recording("t-b.1.prompt"), "Which case?");
    assert_eq!(beads.list_closed_ids(), ["t-a", "t-b", "t-c", "t-e"]);
    for text in ["Use a trie", "Mind the case"] {
        assert_contains(&project.read_recording("t-a.1.prompt"), text);
    }
    assert_contains(&project.read_recording("t-c.1.prompt"), "The goal");
    assert_contains(&beads.read_comments("t-c"), &project.run_shell("git rev-parse main"));
    assert_eq!(project.read_git_status(), "");

    project.run_tickoff("undo t-c").assert_exit_code(0);
    assert_eq!(beads.list_closed_ids(), ["t-a", "t-b"]);
    project.run_tickoff("retry t-c").assert_exit_code(0);
    beads.run_plan("");
    assert_eq!(beads.list_closed_ids(), ["t-a", "t-b", "t-c", "t-e"]);

    project.run_tickoff("tick t-d").assert_exit_code(0);
    assert_eq!(beads.list_closed_ids(), ["t-a", "t-b", "t-c", "t-d", "t-e"]);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_failed_close_is_made_by_the_next_run_and_a_reopened_issue_runs_again() {
    for arguments in ["", "--in-place"] {
        let beads = BeadsProject::new(&[json!({"id": "t-a"})]);
        let project = beads.project.write_file("../out/fail-close", "");
        beads.run_plan(arguments).assert_exit_code(0).assert_output_contains("cannot close t-a");
        assert!(beads.list_closed_ids().is_empty());

        project.run_shell("rm ../out/fail-close");
        beads.run_plan(arguments).assert_exit_code(0);
        assert_eq!(
            (project.read_agent_calls(), beads.list_closed_ids()),
            ("t-a".into(), vec!["t-a".into()])
        );

        project.run_shell("bd reopen t-a --reason 'It is still broken'");
        beads.run_plan(arguments).assert_exit_code(0);
        assert_eq!(
            (project.read_agent_calls(), beads.list_closed_ids()),
            ("t-a t-a".into(), vec!["t-a".into()])
        );
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn a_status_that_was_read_just_before_a_peer_closed_the_issue_repeats_no_task() {
    let beads = BeadsProject::new(&[json!({"id": "t-a"})]);
    beads.project.run_shell("bd comments add t-a Hello; bd export >../out/old-export");
    beads.run_plan("").assert_exit_code(0);
    beads.project.run_shell("mv ../out/old-export ../out/output-export");
    beads.run_plan("").assert_exit_code(0);
    assert_eq!(beads.project.read_agent_calls(), "t-a");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_agent_can_neither_close_its_issue_nor_land_changes_to_the_tracker() {
    let beads = BeadsProject::new(&[json!({"id": "t-a"})]);
    let project = beads.project.set_agent_script(
        r#"bd close "$id" 2>"$OUT/close"; echo {} >.beads/issues.jsonl; echo '# a' >>.beads/config.yaml
        finish_task"#,
    );
    beads.run_plan(r#"--check 'test -z "$BD_READONLY"'"#).assert_exit_code(0);
    assert_contains(&project.read_recording("close"), "not allowed in read-only mode");
    assert_eq!(project.run_shell("git show --format= --name-only main"), "t-a.txt");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_worker_does_the_task_and_the_coordinator_closes_its_issue() {
    let BeadsProject { database: _database, project } = BeadsProject::new(&[json!({"id": "t-a"})]);
    let fleet = TestFleet::with_server(project, "");
    fleet.set_agent_script(
        r#"echo "$WORKER $BD_READONLY" >result; echo a >.beads/issues.jsonl; finish_task"#,
    );
    let _worker = fleet.start_ready_worker("one", "");
    fleet.run_tickoff(&format!(".beads --nats 127.0.0.1:{} -j 0", fleet.port)).assert_exit_code(0);
    assert_eq!(
        (fleet.read_file("result"), fleet.has_path(".beads/issues.jsonl")),
        ("one true\n".into(), false)
    );
    assert_contains(&fleet.run_shell("bd list --status closed"), "t-a");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_question_is_posted_once_and_a_comment_answers_it() {
    let mut beads = BeadsProject::new(&[json!({"id": "t-a"})]);
    beads.project.set_env("API_TOKEN", "k8Zq2LmX9vR4tB7nW1yC").set_agent_script(ASK_UNTIL_ANSWERED);
    for _ in 0..2 {
        beads.run_plan("").assert_output_contains("blocked");
    }
    let comments = beads.read_comments("t-a");
    assert_eq!(comments.matches("Which colour").count(), 1, "{comments}");
    assert_lacks(&comments, "k8Zq2");

    beads.project.run_shell("bd comments add t-a 'Use blue'");
    beads.run_plan("").assert_exit_code(0);
    assert_eq!(beads.list_closed_ids(), ["t-a"]);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_that_is_created_during_a_run_is_part_of_it() {
    let beads = BeadsProject::new(&[json!({"id": "t-a"})]);
    let project = beads
        .project
        .set_agent_script(&format!("[ $id != t-a ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    let process = project.spawn_tickoff(".beads -j 2");
    project.wait_for_pid("t-a.pid");
    project.run_tickoff("add -- '--New\nIts details'").assert_exit_code(0);
    wait_until("the new issue to be closed", || beads.list_closed_ids().len() == 1);
    project.release_agent();
    process.wait().assert_exit_code(0);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_missing_cli_or_database_is_reported_before_an_agent_starts() {
    let project = TestProject::new("");
    project.run_tickoff(".beads").assert_output_contains("bd init");
    project.write_file(".beads/issues.jsonl", "");
    for command in [".beads", "doctor .beads"] {
        project.run_tickoff(command).assert_output_contains("`bd`, which is not on PATH");
    }
    super::support::install_tracker_cli(&project, "bd", "");
    project.run_shell(
        "rm .beads/issues.jsonl; echo '{\"id\":\"t-a\",\"title\":\"A\"}' >.beads/issues.jsonl",
    );
    project.run_tickoff(".beads").assert_output_contains("bd init --from-jsonl");
    assert!(!project.has_path("../out/t-a.1.prompt"));
}

#[test]
#[ignore = "needs scripts/test"]
fn an_export_that_was_not_imported_is_no_finished_plan() {
    let beads = BeadsProject::new(&[]);
    beads.run_plan("--dry-run").assert_exit_code(0);
    beads.project.write_file(".beads/issues.jsonl", r#"{"id":"t-a","title":"A"}"#);
    beads.run_plan("").assert_output_contains("the database has no issue");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_closes_only_after_its_approval_and_stays_closed_for_a_follow_up() {
    let beads = BeadsProject::new(&[
        json!({"id": "t-a"}),
        json!({"id": "t-b", "dependencies": [create_dependency("t-b", "blocks", "t-a")]}),
    ]);
    let project = &beads.project;
    beads.run_plan("--require-approval").assert_exit_code(3);
    assert_eq!((project.read_agent_calls(), beads.list_closed_ids().len()), ("t-a t-b".into(), 0));
    project.run_tickoff("approve --all").assert_exit_code(0);
    project.run_tickoff("revise t-a 'Add a line.'").assert_exit_code(0);
    assert_eq!(beads.list_closed_ids(), ["t-a", "t-b"]);
    project.run_tickoff("approve t-a").assert_exit_code(0);
    assert_eq!(beads.list_closed_ids(), ["t-a", "t-b"]);
    assert_eq!(project.read_file("t-a.txt"), "t-a\nt-a\n");
}
