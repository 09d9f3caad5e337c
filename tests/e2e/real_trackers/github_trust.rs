//! Whose text in a GitHub issue reaches an agent.

use serde_json::json;

use super::github_project::GitHubProject;
use crate::test_project::*;

/// Asserts that no agent has received text that contains `UNTRUSTED`.
fn assert_no_untrusted_text(project: &TestProject) {
    assert_eq!(project.run_shell(r#"grep -rl UNTRUSTED "$OUT" || true"#), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn only_what_a_collaborator_has_labelled_or_written_reaches_an_agent() {
    let github = GitHubProject::new(0);
    for login in ["outsider", "member", "triager", "writer[bot]"] {
        github.create_issue(login, "UNTRUSTED", "UNTRUSTED");
    }
    for number in 5..=7 {
        github.send_request("outsider", "POST issues", json!({"title": "Report", "body": "Draft"}));
        let body = "It cra\u{e0041}shes <!-- UNTRUSTED -->";
        github.send_request("outsider", &format!("PATCH issues/{number}"), json!({"body": body}));
        github.send_request(
            "writer",
            &format!("POST issues/{number}/labels"),
            json!({"labels": ["agent"]}),
        );
    }
    github.send_request("outsider", "PATCH issues/5", json!({"body": "UNTRUSTED"}));
    github.send_request(
        "writer",
        "PATCH issues/5",
        json!({"body": "UNTRUSTED, with a correction"}),
    );
    github.send_request("outsider", "PATCH issues/6", json!({"title": "UNTRUSTED"}));
    github.send_request("writer", "PATCH issues/7", json!({"title": "Fix the crash"}));
    github.send_request("outsider", "POST issues/1/sub_issues", json!({"sub_issue_id": 7}));
    for login in ["outsider", "member", "writer[bot]"] {
        github.add_comment(login, 7, "UNTRUSTED");
    }
    github.add_comment("writer", 7, "Start in the parser");

    github
        .run_plan("--dry-run")
        .assert_output_contains("triager, who is not a collaborator, labelled it")
        .assert_output_contains("outsider, who is not a collaborator, edited it after")
        .assert_output_contains("outsider, who is not a collaborator, renamed it after");
    github.run_plan("").assert_output_contains("not a collaborator");
    assert_eq!(github.project.read_agent_calls(), "#7");
    for text in ["It crashes", "Start in the parser"] {
        assert_contains(&github.project.read_recording("#7.1.prompt"), text);
    }
    assert_no_untrusted_text(&github.project);
    github.project.run_shell(r#"grep -rq 'Do not read issues' "$OUT""#);

    github.send_request("writer", "DELETE issues/6/labels/agent", json!({}));
    github.send_request("writer", "POST issues/6/labels", json!({"labels": ["agent"]}));
    github.run_plan("");
    assert_eq!(github.project.read_agent_calls(), "#7 #6");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_that_is_closed_unlabelled_or_edited_while_its_task_runs_does_not_land() {
    let github = GitHubProject::new(3);
    let project = github.project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let process = project.spawn_tickoff("github:agent -j 3");
    for number in 1..=3 {
        project.wait_for_pid(&format!("#{number}.pid"));
    }
    github.send_request("writer", "PATCH issues/1", json!({"state": "closed"}));
    github.send_request("writer", "DELETE issues/2/labels/agent", json!({}));
    github.send_request("outsider", "PATCH issues/3", json!({"body": "UNTRUSTED"}));
    github.wait_for_poll();
    project.release_agent();
    process.wait().assert_output_contains("its ticket was closed");
    assert_eq!(
        (project.read_commit_subjects(), project.read_agent_calls().matches('#').count()),
        ("Start".into(), 3)
    );
    assert_no_untrusted_text(project);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_outsider_cannot_repeat_a_landed_task_with_a_marker_or_by_reopening_it() {
    let github = GitHubProject::new(1);
    github.run_plan("").assert_exit_code(0);
    let change_id =
        github.project.run_shell("git log -1 --format='%(trailers:key=Tickoff-Change,valueonly)'");
    github.add_comment("outsider", 1, &format!("<!-- tickoff: change {change_id} -->"));
    github.run_plan("--push").assert_exit_code(0);
    github.send_request("outsider", "PATCH issues/1", json!({"state": "open"}));
    github.run_plan("").assert_output_contains("reopened it after it was labelled");
    assert_eq!(github.project.read_agent_calls(), "#1");
}

#[test]
#[ignore = "needs scripts/test"]
fn neither_a_title_nor_an_agent_closes_another_issue_with_a_keyword() {
    let github = GitHubProject::new(0);
    github.create_issue("writer", "Fix #7", "");
    let project = github.project.set_agent_script(r"finish_task 'SUMMARY: Closes #8'");
    github.run_plan("").assert_exit_code(0);
    project.run_tickoff("undo '#1'").assert_exit_code(0);
    let messages = project.run_shell("git log --format=%B");
    assert_eq!(messages.matches("Fix issue #7").count(), 2, "{messages}");
    assert_contains(&messages, "Closes issue #8");
}
