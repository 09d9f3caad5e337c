//! `--pr`: the pull request of a whole branch, and when it closes issues.

use serde_json::json;

use super::github_project::GitHubProject;
use crate::test_project::*;

const OPTIONS: &str = "--pr --branch night";

/// Adds the fork of `owner`, with all branches, as a remote of that name.
fn add_fork(github: &GitHubProject, owner: &str) {
    github.project.run_shell(&format!(
        r#"git clone -q --bare "$HOME/remote.git" "$HOME/{owner}.git"
        git remote add {owner} http://github.localhost/{owner}/app.git
        git config --global "url.$HOME/{owner}.git.insteadOf" http://github.localhost/{owner}/app.git"#
    ));
}

#[test]
#[ignore = "needs scripts/test"]
fn the_pull_request_has_the_report_and_is_a_draft_until_the_plan_is_finished() {
    let github = GitHubProject::with_plan(&format!("# --Night work\n\n{}", build_plan(2)));
    let project = &github.project;
    let output = project.run_plan(&format!("{OPTIONS} --once")).assert_exit_code(0);
    output.assert_output_contains("/acme/app/pull/1");
    let pull_request = github.get_pull_request(1);
    assert_eq!(
        json!([pull_request["title"], pull_request["base"]["ref"], pull_request["draft"]]),
        json!(["--Night work", "main", true])
    );

    project.set_agent_script("finish_task 'SUMMARY: It closes GH-7'");
    project.run_plan(OPTIONS).assert_exit_code(0);
    let body = github.read_pull_request_body(1);
    assert_contains(&body, "closes issue GH-7");
    assert_contains(&body, "2/2 done");
    assert_lacks(&body, project.directory.to_str().unwrap());
    assert_eq!(github.get_pull_request(1)["head"]["sha"], project.run_shell("git rev-parse night"));
    assert_eq!(github.get_pull_request(1)["draft"], false);
    // `gh pr edit` fails in the versions that some distributions ship.
    assert!(!project.read_recording("tracker-calls").lines().any(|command| command == "pr"));

    let query = "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }";
    let mutation = json!({"query": query, "variables": {"id": pull_request["node_id"]}});
    github.send_request("writer", "POST /graphql", mutation);
    project.run_plan(OPTIONS).assert_exit_code(0);
    assert_eq!(github.get_pull_request(1)["draft"], true);
    assert_eq!(github.list_pull_requests().len(), 1);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_repository_without_drafts_gets_an_ordinary_pull_request_also_under_its_previous_name() {
    let github = GitHubProject::with_plan(&build_plan(2));
    github.send_request("owner", "PATCH /repos/acme/app", json!({"has_drafts": false}));
    github.project.run_shell(
        r#"git remote set-url origin http://github.localhost/acme/previous.git
        git config --global "url.$HOME/remote.git.insteadOf" http://github.localhost/acme/previous.git"#,
    );
    github.project.run_plan(&format!("{OPTIONS} --once")).assert_exit_code(0);
    assert_eq!(github.get_pull_request(1)["draft"], false);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_pull_request_from_a_fork_is_distinguished_from_others_with_the_same_branch_name() {
    let github = GitHubProject::with_plan(&build_plan(2));
    let project = &github.project;
    github.push_branch("night", "main", "theirs.txt");
    add_fork(&github, "outsider");
    add_fork(&github, "owner");
    github.open_pull_request("writer", "night", "main");
    github.open_pull_request("outsider", "outsider:night", "main");
    project.run_shell(
        r#"git -C "$HOME/owner.git" branch -D night; git config remote.pushDefault owner"#,
    );

    for options in ["--once", ""] {
        let output = project.run_plan(&format!("{OPTIONS} {options}")).assert_exit_code(0);
        output.assert_output_contains("/acme/app/pull/3");
    }
    assert_eq!(github.get_pull_request(3)["head"]["label"], "owner:night");
    assert_contains(&github.read_pull_request_body(3), "2/2 done");
    assert_eq!([1, 2].map(|number| github.read_pull_request_body(number)), ["", ""]);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_impossible_pull_request_is_rejected_before_any_agent_starts() {
    let mut github = GitHubProject::with_plan(&build_plan(1));
    let project = &mut github.project;
    project.run_plan("--pr").assert_exit_code(2).assert_output_contains("default branch main");
    project.run_shell("git switch -qc local");
    project.run_plan(OPTIONS).assert_exit_code(2).assert_output_contains("base, local, is not");
    project.run_shell("git switch -q main");
    for token in ["expired", ""] {
        project.set_env("GH_TOKEN", token);
        project.run_plan(OPTIONS).assert_exit_code(2).assert_output_contains("gh auth login");
    }
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_lost_response_does_not_duplicate_the_pull_request() {
    let github = GitHubProject::with_plan(&build_plan(1));
    let fault = json!({"pattern": "POST .*/pulls", "count": 1, "status": 502, "is_applied": true});
    github.set_faults(json!([fault]));
    github.project.run_plan(OPTIONS).assert_exit_code(0).assert_output_contains("/pull/1");
    assert_eq!(github.list_pull_requests().len(), 1);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_waiting_run_retries_its_pull_request_and_updates_it_as_work_lands() {
    let github = GitHubProject::with_plan(&build_plan(1));
    let project = &github.project;
    project.run_shell("git rm -q --cached plan.md; git commit -qm 'Untrack the plan'");
    github.set_faults(json!([{"pattern": "POST .*/pulls", "count": 1, "status": 403}]));
    let process = project.spawn_tickoff(&format!("plan.md --wait {OPTIONS}"));
    process.wait_for_output("cannot publish the branch; retrying");
    process.wait_for_output("/pull/1");
    project.run_tickoff("add Do B").assert_exit_code(0);
    wait_until("the new report", || github.read_pull_request_body(1).contains("2/2 done"));
    project.run_tickoff("stop --drain").assert_exit_code(0);
    process.wait().assert_exit_code(0);
}

#[test]
#[ignore = "needs scripts/test"]
fn the_body_is_redacted() {
    const API_KEY: &str = "q7Zp2Lx9Vb4Nc8Rt1Ks6";
    let mut github = GitHubProject::with_plan(&build_plan(2));
    let check = r#"--check 'test ! -f B.txt || { echo "bad key $SERVICE_API_KEY"; false; }'"#;
    github.project.set_env("SERVICE_API_KEY", API_KEY);
    github.project.run_plan(&format!("{OPTIONS} --repairs 0 {check}")).assert_exit_code(1);
    assert_contains(&github.read_pull_request_body(1), "redacted");
    assert_lacks(&github.read_pull_request_body(1), API_KEY);
}

fn assert_merge_closes_issues(method: &str) {
    let github = GitHubProject::new(2);
    github.enable_branch_deletion();
    for options in [OPTIONS, "--branch night"] {
        let output = github.run_plan(options).assert_exit_code(0);
        output.assert_output_contains("once the pull request from night is merged");
    }
    assert!(github.list_closed_ids().is_empty());

    github.merge_pull_request(3, method);
    assert_eq!(github.list_closed_ids(), ["#1", "#2", "#3"]);
    github.run_plan(OPTIONS).assert_exit_code(0).assert_output_contains("was merged");
    assert_contains(&github.list_comments(2)[0], "tickoff landed this");
    assert_eq!(github.project.run_shell("git ls-remote origin night"), "");
    assert_eq!(github.project.read_agent_calls().matches('#').count(), 2);
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_stays_open_until_a_merge_commit() {
    assert_merge_closes_issues("merge");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_stays_open_until_a_squash_merge() {
    assert_merge_closes_issues("squash");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_stays_open_until_a_rebase_merge() {
    assert_merge_closes_issues("rebase");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_merge_into_another_branch_closes_only_the_issues_that_were_not_undone() {
    let github = GitHubProject::new(2);
    github.project.run_shell("git switch -qc develop; git push -q origin develop");
    github.run_plan(OPTIONS).assert_exit_code(0);
    github.project.run_tickoff("undo '#2'").assert_exit_code(0);
    github.run_plan(OPTIONS);
    assert!(github.read_pull_request_body(3).starts_with("Closes #1.\n"));

    github.merge_pull_request(3, "squash");
    assert_eq!(github.list_closed_ids(), ["#3"]);
    github.run_plan(OPTIONS);
    assert_eq!(github.list_closed_ids(), ["#1", "#3"]);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_rejected_pull_request_closes_no_issue_and_is_replaced_only_for_new_work() {
    let github = GitHubProject::new(1);
    github.run_plan(OPTIONS).assert_exit_code(0);
    github.close_pull_request(2);
    github.run_plan(OPTIONS).assert_exit_code(0).assert_output_contains("was closed");
    github.create_issue("writer", "Do more", "");
    github.run_plan(OPTIONS).assert_exit_code(0).assert_output_contains("/pull/4");
    assert_eq!(github.list_closed_ids(), ["#2"]);
}
