//! Commits that people push to the branch of a pull request.

use super::*;

const SUGGESTION: &str = "echo suggested >B.txt; git commit -qam 'Apply a suggestion'";

#[test]
#[ignore = "needs scripts/test"]
fn a_pushed_commit_reaches_the_agent_and_survives_a_revision_and_a_rebase() {
    let github = create_stack(2);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.edit_branch(&github.get_branch(2, "head"), SUGGESTION);
    let suggestion = github.read_head(2);
    github.add_comment("writer", 2, "Add a line");
    github.merge_pull_request(1, "squash");
    github.run_pull_requests(PENDING_EXIT_CODE);

    assert_eq!(github.read_head_file(2, "B.txt"), "suggested\nB");
    assert_eq!(github.list_changed_files(2), "B.txt");
    github
        .run_remote_git(&format!("merge-base --is-ancestor {suggestion} {}", github.read_head(2)));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_commit_that_is_pushed_during_a_revision_is_kept() {
    let github = create_stack(1);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    github.add_comment("writer", 1, "Add a line");
    let run = github.spawn_waiting_run();
    github.project.wait_for_pid("A.pid");
    let branch = github.get_branch(1, "head");
    github.push_branch(&branch, &branch, "extra.txt");
    github.project.release_agent();
    wait_until("the revision", || github.read_head_file(1, "A.txt") == "A\nA");
    run.send_signal(rustix::process::Signal::INT).wait();
    assert_eq!(github.list_changed_files(1), "A.txt extra.txt");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_updated_branch_is_left_as_it_is() {
    for update in ["git merge -q --no-edit origin/main", "git rebase -q origin/main"] {
        let github = GitHubProject::with_plan(&build_plan(2));
        github.run_pull_requests(PENDING_EXIT_CODE);
        github.push_branch("main", "main", "other.txt");
        github.edit_branch(&github.get_branch(1, "head"), update);
        let head = github.read_head(1);
        github.run_pull_requests(PENDING_EXIT_CODE);

        assert_eq!(github.read_head(1), head);
        assert_eq!(github.list_changed_files(2), "B.txt");
        assert_eq!(github.project.read_agent_calls(), "A B");
    }
}

#[test]
#[ignore = "needs scripts/test"]
fn the_lease_protects_a_commit_that_is_pushed_just_before_a_rebase() {
    let github = create_stack(2);
    github.run_pull_requests(PENDING_EXIT_CODE);
    let branch = github.get_branch(2, "head");
    github.project.run_shell(&format!(
        r#"git clone -q -b {branch} "$HOME/remote.git" "$HOME/other"; cd "$HOME/other"; {SUGGESTION}"#
    ));
    // The hook runs after tickoff has listed the branches.
    github.project.write_script(
        ".git/hooks/pre-push",
        r#"rm "$0"; unset GIT_DIR; git -C "$HOME/other" push -q"#,
    );
    github.merge_pull_request(1, "squash");
    github.project.run_tickoff(COMMAND).assert_output_contains("git push of");
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.read_head_file(2, "B.txt"), "suggested");
    assert_eq!(github.list_changed_files(2), "B.txt");
}
