//! `tickoff github:LABEL`: the order of issues, and when they are closed and reopened.

use serde_json::json;

use super::github_project::GitHubProject;
use super::support::ASK_UNTIL_ANSWERED;
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_is_closed_only_when_its_commit_is_on_github() {
    let github = GitHubProject::new(2);
    let project = github.project.set_agent_script(
        "if [ $id = '#1' ]; then finish_task; else emit_result 'OUTCOME: unchanged: it works'; fi",
    );
    github
        .run_plan("")
        .assert_exit_code(0)
        .assert_output_contains("will be closed once main is pushed");
    assert!(github.list_closed_ids().is_empty());

    project.run_shell("git push -q origin main~:refs/heads/main");
    for command in ["github:agent --dry-run", "graph github:agent", "status", "doctor github:agent"]
    {
        project.run_tickoff(command).assert_output_lacks("cannot read");
    }
    assert!(github.list_closed_ids().is_empty());
    github.run_plan("").assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1"]);

    github.run_plan("--push").assert_exit_code(0).assert_output_lacks("will be closed");
    assert_eq!(github.list_closed_ids(), ["#1", "#2"]);
    assert_eq!(project.read_agent_calls().matches('#').count(), 2);
    assert_contains(&github.list_comments(2)[0], &project.run_shell("git rev-parse main"));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_commit_is_found_on_the_default_branch_below_commits_that_were_not_fetched() {
    let github = GitHubProject::new(2);
    github.run_plan("--branch night").assert_exit_code(0);
    github.project.run_shell(
        r#"git push -q origin night~:refs/heads/main; cd "$HOME/remote.git"
        git update-ref refs/heads/main "$(git commit-tree -p main -m Other 'main^{tree}')""#,
    );
    github
        .run_plan("--branch night")
        .assert_output_contains("#2 will be closed once night is pushed");
    assert_eq!(github.list_closed_ids(), ["#1"]);
}

#[test]
#[ignore = "needs scripts/test"]
fn undo_reopens_an_issue_and_a_reopened_issue_runs_again_even_after_a_squash() {
    let github = GitHubProject::new(1);
    let project = &github.project;
    github.run_plan("--branch night/1 --push").assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1"]);
    project.run_tickoff("undo '#1'").assert_exit_code(0);
    assert!(github.list_closed_ids().is_empty());
    project.run_tickoff("retry '#1'").assert_exit_code(0);
    github.run_plan("--branch night/1 --push").assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1"]);

    project.run_shell("git merge -q --squash night/1; git log --reverse --format=%B main..night/1 | git commit -qF -");
    github.add_comment("writer", 1, "It is still broken");
    github.send_request("writer", "PATCH issues/1", json!({"state": "open"}));
    github.run_plan("--push").assert_exit_code(0);
    assert_eq!(
        (project.read_agent_calls(), github.list_closed_ids().len()),
        ("#1 #1 #1".into(), 1)
    );
    assert_contains(&project.read_recording("#1.1.prompt"), "It is still broken");
}

#[test]
#[ignore = "needs scripts/test"]
fn blockers_and_sub_issues_come_first_and_those_outside_the_plan_make_an_issue_wait() {
    let github = GitHubProject::new(6);
    github.send_request("writer", "PATCH issues/1", json!({"body": "The goal"}));
    github.send_request("writer", "POST issues", json!({"title": "Unlabelled"}));
    github.send_request(
        "writer",
        "POST /repos/acme/other/issues",
        json!({"title": "Foreign", "labels": ["agent"]}),
    );
    github.push_branch("patch", "main", "patch.txt");
    let number = github.open_pull_request("writer", "patch", "main");
    github.send_request(
        "writer",
        &format!("POST issues/{number}/labels"),
        json!({"labels": ["agent"]}),
    );
    for (parent, child) in [(1, 2), (5, 6), (5, 7)] {
        github.send_request(
            "writer",
            &format!("POST issues/{parent}/sub_issues"),
            json!({"sub_issue_id": child}),
        );
    }
    for (number, blocker) in [(2, 3), (4, 8)] {
        let line = format!("POST issues/{number}/dependencies/blocked_by");
        github.send_request("writer", &line, json!({"issue_id": blocker}));
    }
    github
        .run_plan("")
        .assert_output_contains("its blocker acme/other#1 is open")
        .assert_output_contains("its sub-issue #7 is open and does not have the label");
    assert_eq!(github.project.read_agent_calls().replace(" #6", ""), "#3 #2 #1");
    assert!(github.project.has_path("#6.txt"));
    assert_contains(&github.project.read_recording("#2.1.prompt"), "The goal");
}

#[test]
#[ignore = "needs scripts/test"]
fn all_pages_of_issues_and_comments_are_read() {
    let github = GitHubProject::new(205);
    for _ in 0..100 {
        github.add_comment("outsider", 1, "+1");
    }
    github.add_comment("writer", 1, "The last comment");
    github.run_plan("--dry-run").assert_output_contains("205 open");
    github.run_plan("--once");
    assert_contains(&github.project.read_recording("#1.1.prompt"), "The last comment");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_question_is_posted_once_and_a_collaborators_reply_answers_it_during_the_run() {
    let mut github = GitHubProject::new(1);
    github.project.set_env("API_TOKEN", "k8Zq2LmX9vR4tB7nW1yC").set_agent_script(&format!(
        "if [ $id = '#2' ]; then {WAIT_FOR_RELEASE}; finish_task; else {ASK_UNTIL_ANSWERED}; fi"
    ));
    let project = &github.project;
    github.run_plan("").assert_output_contains("blocked");
    github.create_issue("writer", "Keep the run alive", "");
    github.add_comment("outsider", 1, "Use blue");
    let process = project.spawn_tickoff("github:agent -j 2 --keep-going");
    project.wait_for_pid("#2.pid");
    process.wait_for_output("Which colour");
    github.wait_for_poll();
    let comments = github.list_comments(1);
    assert_eq!(comments.len(), 2, "{comments:?}");
    assert_contains(&comments[0], "```text\nWhich colour, @team?");
    assert_lacks(&comments[0], "k8Zq2");

    github.add_comment("writer", 1, "Use blue");
    wait_until("#1 to land", || project.has_path("#1.txt"));
    project.release_agent();
    process.wait().assert_exit_code(0);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_idle_run_makes_only_conditional_requests_and_notices_the_users_push() {
    let github = GitHubProject::new(2);
    let project = github
        .project
        .set_agent_script(&format!("[ $id = '#1' ] || {{ {WAIT_FOR_RELEASE}; }}; finish_task"));
    let process = project.spawn_tickoff("github:agent");
    project.wait_for_pid("#2.pid");
    github.wait_for_poll();
    let request_count = github.list_requests().len();
    github.wait_for_poll();
    let requests = &github.list_requests()[request_count..];
    assert!(requests.iter().all(|request| request["status"] == 304), "{requests:?}");

    project.run_shell("git push -q origin main");
    wait_until("#1 to be closed", || github.list_closed_ids() == ["#1"]);
    project.release_agent();
    process.wait().assert_exit_code(0);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_waiting_run_lands_pushes_and_closes_an_added_issue() {
    let github = GitHubProject::new(0);
    let project = &github.project;
    let process = project.spawn_tickoff("github:agent --wait --push");
    github.wait_for_poll();
    project
        .run_tickoff("add '@Add a flag\nIt is --json'")
        .assert_exit_code(0)
        .assert_output_contains("#1");
    wait_until("#1 to be closed", || github.list_closed_ids() == ["#1"]);
    assert_contains(&project.read_recording("#1.1.prompt"), "It is --json");
    project.run_tickoff("stop").assert_exit_code(0);
    process.wait();
}

#[test]
#[ignore = "needs scripts/test"]
fn add_creates_an_issue_without_reading_the_others() {
    let github = GitHubProject::new(2);
    let output = github.project.run_tickoff("add --run github:agent Do more");
    output.assert_exit_code(0).assert_output_contains("#3");
    let requests = github.list_requests();
    let lines = requests.iter().map(|request| request["line"].as_str().unwrap());
    let issue_lines = Vec::from_iter(lines.filter(|line| line.ends_with("/issues")));
    assert_eq!(issue_lines, ["POST /repos/acme/app/issues"]);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_hook_that_removes_the_trailers_prevents_the_landing() {
    let github = GitHubProject::new(1);
    github.project.write_script(".git/hooks/commit-msg", r#"sed -i /^Tickoff-/d "$1""#);
    github
        .run_plan("")
        .assert_exit_code(1)
        .assert_output_contains("a commit hook has changed the trailers");
    assert_eq!(github.project.read_commit_subjects(), "Start");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_wrong_login_label_or_mode_is_reported_before_an_agent_starts() {
    let mut github = GitHubProject::new(1);
    for (token, arguments, expected) in [
        ("", "github:agent", "`gh` is not logged in"),
        ("", "doctor github:agent", "gh auth login"),
        ("expired", "github:agent", "its token is not valid"),
        ("member", "github:agent", "write access"),
        ("owner", "github:agnet", r#"no label "agnet""#),
        ("owner", "github:a,b", "without a comma"),
        ("owner", "github:agent --in-place", "makes no commit"),
        ("owner", "'github:For Agents/v2' --dry-run", "0 open"),
    ] {
        github
            .project
            .set_env("GH_TOKEN", token)
            .run_tickoff(arguments)
            .assert_output_contains(expected);
    }
    assert!(!github.project.has_path("../out/#1.1.prompt"));
}
