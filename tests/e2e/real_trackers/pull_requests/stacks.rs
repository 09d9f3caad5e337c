//! Opening pull requests, and what follows when they are merged or closed.

use super::*;

#[test]
#[ignore = "needs scripts/test"]
fn each_task_is_a_stacked_pull_request_and_nothing_lands() {
    let github = create_stack(2);
    github.project.set_agent_script("finish_task 'SUMMARY: Tell @all. Fixes #9'");
    github.run_pull_requests(PENDING_EXIT_CODE).assert_output_contains("/pull/2");

    assert_eq!(github.get_branch(1, "base"), "main");
    assert_eq!(github.get_branch(2, "base"), github.get_branch(1, "head"));
    assert_eq!([1, 2].map(|number| github.list_changed_files(number)), ["A.txt", "B.txt"]);
    let body = github.read_pull_request_body(2);
    assert_contains(&body, "Merge #1 first");
    assert_contains(&body, "```text\nTell @all. Fixes issue #9\n```");
    assert_contains(&body, "unchecked: no check ran");
    assert_eq!(github.project.read_checkboxes(), "__");
    assert_eq!(github.project.read_commit_subjects(), "Start");

    let heads = [1, 2].map(|number| github.read_head(number));
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!([1, 2].map(|number| github.read_head(number)), heads);
    assert_eq!(github.list_pull_requests().len(), 2);
    assert_eq!(github.project.read_agent_calls(), "A B");
    github.project.run_tickoff("approve A").assert_output_contains("pull request");
    assert_eq!(github.project.read_commit_subjects(), "Start");
}

fn merge_stack(method: &str, deletes_branches: bool) {
    let github = create_stack(3);
    if deletes_branches {
        github.enable_branch_deletion();
    }
    // Each task edits the line of the one before it, so a squashed parent conflicts until a rebase.
    github.project.set_agent_script("echo $id >shared.txt; finish_task");
    github.run_pull_requests(PENDING_EXIT_CODE);
    for (number, id, checkboxes) in [(1, "A", "x__"), (2, "B", "xx_"), (3, "C", "xxx")] {
        assert_eq!(github.get_branch(number, "base"), "main");
        assert_eq!(github.list_changed_files(number), format!("{id}.txt shared.txt"));
        github.merge_pull_request(number, method);
        github.run_pull_requests(if number == 3 { 0 } else { PENDING_EXIT_CODE });
        assert_eq!(github.project.read_checkboxes(), checkboxes);
        assert_eq!(github.project.read_file("shared.txt").trim(), id);
    }
    github.merge_pull_request(github.find_number("Tick 3 merged tasks"), method);
    github.run_pull_requests(0);

    assert_eq!(github.project.read_git_status(), "");
    assert_eq!(
        github.project.run_shell("git rev-parse main"),
        github.run_remote_git("rev-parse main")
    );
    assert_eq!(github.project.run_shell("git for-each-ref 'refs/tickoff*/**'"), "");
    assert_eq!(github.project.read_agent_calls(), "A B C");
    assert_eq!(github.list_pull_requests().len(), 4);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stack_follows_merge_commits() {
    merge_stack("merge", false);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stack_follows_squash_merges() {
    merge_stack("squash", false);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stack_follows_squash_merges_that_delete_branches() {
    merge_stack("squash", true);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stack_follows_rebase_merges_that_delete_branches() {
    merge_stack("rebase", true);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_task_that_is_merged_into_its_parent_is_done_with_that_parent() {
    let github = create_stack(3);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.merge_pull_request(2, "squash");
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.project.read_checkboxes(), "___");
    assert_eq!(github.get_branch(3, "base"), github.get_branch(1, "head"));
    assert_eq!(github.list_changed_files(1), "A.txt B.txt");
    assert_eq!(github.list_changed_files(3), "C.txt");

    github.merge_pull_request(1, "squash");
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.project.read_checkboxes(), "xx_");
    assert_eq!(github.project.read_agent_calls(), "A B C");
}

#[test]
#[ignore = "needs scripts/test"]
fn work_that_is_merged_into_an_already_merged_branch_gets_a_new_pull_request() {
    let github = create_stack(2);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.merge_pull_request(1, "squash");
    github.merge_pull_request(2, "squash");
    github.run_pull_requests(PENDING_EXIT_CODE);

    assert_eq!(github.project.read_checkboxes(), "x_");
    let number = github.find_number("Do B");
    assert_contains(&github.read_pull_request_body(number), "continues #2");
    assert_eq!(github.get_branch(number, "base"), "main");
    assert_eq!(github.list_changed_files(number), "B.txt");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_pull_request_that_lost_its_base_branch_is_replaced() {
    let github = create_stack(2);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.merge_pull_request(1, "merge");
    github.project.run_shell(&format!("git push -q origin :{}", github.get_branch(1, "head")));
    github.run_pull_requests(PENDING_EXIT_CODE);

    let number = github.find_number("Do B");
    assert_ne!(number, 2);
    assert_eq!(github.list_changed_files(number), "B.txt");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_closed_pull_request_is_not_done_and_is_not_opened_again() {
    let github = create_stack(1);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.close_pull_request(1);
    github.run_pull_requests(PENDING_EXIT_CODE).assert_output_contains("closed without a merge");
    assert_eq!(github.project.read_checkboxes(), "_");
    assert_eq!(github.list_pull_requests().len(), 1);
    assert_eq!(github.project.read_agent_calls(), "A");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_task_with_two_parents_has_the_work_of_both_until_they_are_merged() {
    let plan = "- [ ] A: Do A\n- [ ] B: Do B\n- [ ] C: Do C (depends on A, B)\n";
    let github = GitHubProject::with_plan(plan);
    let run = || {
        github
            .project
            .run_tickoff(&format!("{COMMAND} --order free"))
            .assert_exit_code(PENDING_EXIT_CODE)
    };
    run();
    let [a, b, c] = ["Do A", "Do B", "Do C"].map(|title| github.find_number(title));
    assert_eq!([a, b].map(|number| github.get_branch(number, "base")), ["main", "main"]);
    assert_eq!(github.list_changed_files(c), "B.txt C.txt");

    github.merge_pull_request(a, "squash");
    run();
    assert_eq!(github.get_branch(c, "base"), github.get_branch(b, "head"));
    assert_eq!(github.list_changed_files(c), "C.txt");
    assert_eq!(github.read_head_file(c, "A.txt"), "A");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_pull_request_follows_a_reworded_task_and_is_closed_with_a_ticked_one() {
    let github = GitHubProject::with_plan("- [ ] A: Write the first file\n");
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.project.write_file("plan.md", "- [ ] A: Write the first text file\n");
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.list_pull_requests().len(), 1);
    assert_contains(&github.read_pull_request_body(1), "first text file");

    github.project.write_file("plan.md", "- [x] A: Write the first text file\n");
    github.run_pull_requests(0);
    assert_eq!(github.get_pull_request(1)["state"], "closed");
}

#[test]
#[ignore = "needs scripts/test"]
fn unpushed_commits_and_conflicting_flags_are_refused_before_any_agent_starts() {
    let github = create_stack(1);
    let project = &github.project;
    project.run_plan("--pr-per-task --push").assert_output_contains("cannot be used with --push");
    project
        .run_plan("--pr-per-task --in-place")
        .assert_output_contains("--pr-per-task requires commits");
    project.commit_file("private.txt", "");
    project.run_tickoff(COMMAND).assert_output_contains("main has 1 commit that origin lacks");
    assert_eq!(project.read_agent_calls(), "");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stack_that_is_merged_between_two_polls_loses_no_work() {
    let github = create_stack(3);
    github.run_pull_requests(PENDING_EXIT_CODE);
    for number in 1..=3 {
        github.merge_pull_request(number, "squash");
    }
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.project.read_checkboxes(), "x__");

    // From the top, each merge carries the work of the one before it.
    for title in ["Do C", "Do B"] {
        github.merge_pull_request(github.find_number(title), "squash");
    }
    github.run_pull_requests(0);
    assert_eq!(github.project.read_checkboxes(), "xxx");
    assert_eq!(github.project.run_shell("cat A.txt B.txt C.txt"), "A\nB\nC");
    assert_eq!(github.project.read_agent_calls(), "A B C");
}
