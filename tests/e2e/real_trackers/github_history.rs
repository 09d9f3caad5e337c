//! Which issues count as done in a rewritten history, in another clone, and with queued commits.

use serde_json::json;

use super::github_project::GitHubProject;
use super::support::ASK_UNTIL_ANSWERED;
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn a_task_is_not_repeated_after_a_rebase_and_a_squash_merge() {
    let github = GitHubProject::new(2);
    github.run_plan("--branch night").assert_exit_code(0);
    github.project.commit_file("other", "").run_shell(
        "git rebase -q main night; git switch -q main
        git merge -q --squash night; git commit -q --no-edit; git push -q origin main",
    );
    github.run_plan("").assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1", "#2"]);
    assert_eq!(github.project.read_agent_calls(), "#1 #2");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_whose_commit_the_user_has_reverted_or_dropped_is_not_closed() {
    let github = GitHubProject::new(3);
    github.run_plan("").assert_exit_code(0);
    github
        .project
        .run_shell("git reset -q --hard HEAD~; git revert --no-edit HEAD; git push -q origin main");
    github.project.set_agent_script("emit_result 'OUTCOME: blocked: Why?'");
    github.run_plan("--keep-going");
    assert_eq!(github.list_closed_ids(), ["#1"]);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_shallow_clone_is_refused() {
    let github = GitHubProject::new(1);
    github.run_plan("").assert_exit_code(0);
    github.project.commit_file("other", "").run_shell(
        r#"git push -q origin main; git fetch -q --depth 1 "file://$HOME/remote.git" main"#,
    );
    github.run_plan("").assert_output_contains("git fetch --unshallow");
    assert_eq!(github.project.read_agent_calls(), "#1");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_fresh_clone_gives_the_agent_a_reply_with_its_question() {
    let github = GitHubProject::new(1);
    let project = github.project.set_agent_script(ASK_UNTIL_ANSWERED);
    github.run_plan("").assert_output_contains("blocked");
    project.run_shell(
        r#"git clone -q "$HOME/remote.git" ../fresh; cp .git/config ../fresh/.git/config"#,
    );
    github.add_comment("writer", 1, "Use blue");
    project.add_tickoff_to_path().run_shell("cd ../fresh; GH_TOKEN=owner tickoff github:agent");
    assert_contains(&project.read_recording("#1.1.prompt"), "stopped here: Which colour");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_question_of_a_task_that_has_landed_is_not_posted_again() {
    let github = GitHubProject::new(1);
    let project = github.project.set_agent_script(ASK_UNTIL_ANSWERED);
    github.run_plan("").assert_output_contains("blocked");
    project.set_agent_script("finish_task");
    project.run_tickoff("retry '#1'").assert_exit_code(0);
    github.create_issue("writer", "Keep the plan unfinished", "");
    github.run_plan("--once").assert_exit_code(0);
    project.run_tickoff("undo '#1'").assert_exit_code(0);
    assert_eq!(github.list_comments(1).concat().matches("Which colour").count(), 1);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_red_task_is_closed_with_the_task_that_makes_it_pass() {
    let github = GitHubProject::new(2);
    github.send_request("writer", "POST issues/2/dependencies/blocked_by", json!({"issue_id": 1}));
    let project = github.project.set_agent_script(
        r#"if [ $id = '#1' ]; then touch test; emit_result 'OUTCOME: red: #2 is next'
        elif [ -e "$OUT/ready" ]; then finish_task; else emit_result 'OUTCOME: blocked: Why?'; fi"#,
    );
    let arguments = r"--push --check '[ ! -e test ] || [ -e ?2.txt ]'";
    github.run_plan(arguments).assert_output_contains("blocked");
    assert!(github.list_closed_ids().is_empty());

    project.write_file("../out/ready", "");
    github.add_comment("writer", 2, "Continue");
    github.run_plan(arguments).assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1", "#2"]);
    assert_eq!(project.read_agent_calls(), "#1 #2 #2");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_queued_commit_that_fails_its_batch_closes_no_issue() {
    let github = GitHubProject::new(4);
    github.run_plan(
        "-j 4 --check-jobs 1 --check-batch 4 --repairs 0 --keep-going --push --check '[ ! -e ?3.txt ]'",
    );
    assert_eq!(github.list_closed_ids(), ["#1", "#2", "#4"]);
}
