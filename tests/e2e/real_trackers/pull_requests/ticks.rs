//! How a merged task becomes done in a plan file or a tracker.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs scripts/test"]
fn adjacent_tasks_are_merged_in_any_order_and_share_one_pull_request_for_their_ticks() {
    let github = GitHubProject::with_plan(&build_plan(3));
    github.protect_branch("main");
    let run = |code| {
        github.project.run_tickoff(&format!("{COMMAND} --order free")).assert_exit_code(code)
    };
    run(PENDING_EXIT_CODE);
    github.merge_pull_request(github.find_number("Do B"), "squash");
    run(PENDING_EXIT_CODE);
    for title in ["Do C", "Do A"] {
        github.merge_pull_request(github.find_number(title), "squash");
    }
    run(0);
    assert_eq!(github.list_pull_requests().len(), 4);
    github.merge_pull_request(4, "squash");
    assert_eq!(github.run_remote_git("show main:plan.md").matches("[x]").count(), 3);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_task_that_is_added_on_github_joins_the_uncommitted_ticks() {
    let github = GitHubProject::with_plan(&build_plan(1));
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.merge_pull_request(1, "merge");
    github.run_pull_requests(0);
    github.edit_branch("main", "echo '- [ ] B: Do B' >>plan.md; git commit -qam 'Add B'");
    github.run_pull_requests(PENDING_EXIT_CODE);

    assert_eq!(github.project.read_checkboxes(), "x_");
    assert_eq!(github.project.read_agent_calls(), "A B");
    github.merge_pull_request(github.find_number("Tick"), "merge");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_plan_that_is_read_from_the_branch_is_ticked_by_the_pull_request_of_ticks() {
    let github = create_stack(1);
    github.project.run_shell("git switch -qc other");
    let run = |code| {
        github.project.run_tickoff(&format!("{COMMAND} --branch main")).assert_exit_code(code)
    };
    run(PENDING_EXIT_CODE);
    github.merge_pull_request(1, "squash");
    run(PENDING_EXIT_CODE);
    github.merge_pull_request(2, "squash");
    run(0);
    assert_eq!(github.project.read_git_status(), "");
    assert_eq!(github.project.read_agent_calls(), "A");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_is_closed_only_after_the_merge_even_if_a_squash_drops_the_trailers() {
    let github = GitHubProject::new(2);
    // The list of closed issues also has pull requests.
    let read_closed_flags = || ["#1", "#2"].map(|id| github.list_closed_ids().contains(&id.into()));
    github.run_plan("--pr-per-task").assert_exit_code(PENDING_EXIT_CODE);
    assert_eq!(read_closed_flags(), [false, false]);
    github.merge_pull_request(3, "rebase");
    github.run_plan("--pr-per-task").assert_exit_code(PENDING_EXIT_CODE);
    assert_eq!(read_closed_flags(), [true, false]);

    let fields =
        json!({"merge_method": "squash", "commit_title": "Do it", "commit_message": "No trailer"});
    github.send_request("writer", "PUT pulls/4/merge", fields);
    assert_lacks(&github.run_remote_git("log -1 main"), "Tickoff-Task");
    github.run_plan("--pr-per-task").assert_exit_code(0);
    assert_eq!(read_closed_flags(), [true, true]);
    assert_eq!(github.project.read_agent_calls(), "#1 #2");
    assert_eq!(github.list_pull_requests().len(), 2);
}

#[test]
#[ignore = "needs scripts/test"]
fn neither_a_manual_tick_nor_an_undo_commits_on_the_target_branch() {
    let github = GitHubProject::with_plan("- [ ] A: Do A\n- [ ] B: Sign the contract (manual)\n");
    let project = &github.project;
    project.run_tickoff(COMMAND);
    github.merge_pull_request(1, "squash");
    project.run_tickoff(COMMAND);
    project.run_tickoff("undo A").assert_output_contains("revert its pull request on GitHub");
    project.run_tickoff("tick B").assert_exit_code(0);
    github.run_pull_requests(0);
    assert_eq!(project.read_checkboxes(), "xx");
    assert_eq!(github.read_head_file(2, "plan.md").matches("[x]").count(), 2);
}
