//! Reviews, failed checks and conflicts that go back to the agent.

use rustix::process::Signal;

use super::*;

/// Appends each prompt to `$OUT/ID.prompts`, because every run counts its attempts from 1.
const RECORDING_AGENT: &str = r#"cat "$OUT/$id.$attempt.prompt" >>"$OUT/$id.prompts"; finish_task"#;

fn wait_for_revision(github: &GitHubProject, number: u32, path: &str, expected: &str) {
    wait_until("the revision", || github.read_head_file(number, path) == expected);
}

#[test]
#[ignore = "needs scripts/test"]
fn a_review_reaches_the_agent_with_its_file_and_line_but_an_outsiders_comment_does_not() {
    let github = create_stack(2);
    github.project.set_agent_script(RECORDING_AGENT);
    let run = github.spawn_waiting_run();
    github.wait_for_pull_requests(2);
    let first_head = github.read_head(1);
    github.add_comment("outsider", 1, "Use green");
    github.submit_review("writer", 1, "REQUEST_CHANGES", "Nearly", &[("A.txt", 1, "Use blue")]);
    wait_for_revision(&github, 2, "A.txt", "A\nA");
    run.send_signal(Signal::INT).wait();

    let prompts = github.project.read_recording("A.prompts");
    assert_contains(&prompts, "writer commented on A.txt:1");
    assert_contains(&prompts, "Use blue");
    assert_lacks(&prompts, "Use green");
    assert_eq!(github.project.read_agent_calls(), "A B A");
    assert_eq!(github.run_remote_git(&format!("rev-parse {}^", github.read_head(1))), first_head);
    assert_eq!(github.list_changed_files(2), "B.txt");
    assert_contains(&github.list_comments(1).join("\n"), "sent 2 comments to the agent");
}

#[test]
#[ignore = "needs scripts/test"]
fn failed_ci_reaches_the_agent_with_its_log_until_the_repairs_are_used_up() {
    let github = create_stack(1);
    github.project.set_agent_script(RECORDING_AGENT);
    github.run_pull_requests(PENDING_EXIT_CODE);
    for _ in 0..4 {
        github.report_job(1, "lint", "failure", "A.txt: line too short");
        github.run_pull_requests(PENDING_EXIT_CODE);
    }
    assert_contains(&github.project.read_recording("A.prompts"), "A.txt: line too short");
    assert_eq!(github.project.read_agent_calls(), "A A A");
    let comments = github.list_comments(1);
    assert_eq!(comments.len(), 3);
    assert_contains(&comments[2], "`--repairs`");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_change_request_without_text_gets_a_reply_and_starts_no_agent() {
    let github = create_stack(1);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.submit_review("writer", 1, "REQUEST_CHANGES", " ", &[]);
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_contains(&github.list_comments(1)[0], "does not say what to change");
    assert_eq!(github.project.read_agent_calls(), "A");
}

#[test]
#[ignore = "needs scripts/test"]
fn the_question_of_a_revision_is_asked_and_answered_on_the_pull_request() {
    let github = create_stack(1);
    let run = github.spawn_waiting_run();
    github.wait_for_pull_requests(1);
    github.project.set_agent_script("emit_result 'OUTCOME: blocked: Which colour?'");
    github.add_comment("writer", 1, "Change the colour");
    wait_until("the question", || github.list_comments(1).join("\n").contains("Which colour?"));
    github.project.set_agent_script(RECORDING_AGENT);
    github.add_comment("writer", 1, "Blue");
    wait_for_revision(&github, 1, "A.txt", "A\nA");
    run.send_signal(Signal::INT).wait();
    assert_contains(&github.project.read_recording("A.prompts"), "Blue");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_conflict_with_the_target_branch_is_resolved_by_the_agent() {
    let github = GitHubProject::with_plan(&build_plan(1));
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.push_branch("main", "main", "A.txt");
    github
        .project
        .set_agent_script("grep -q main A.txt && echo both >A.txt; emit_result 'OUTCOME: done'");
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.read_head_file(1, "A.txt"), "both");
    assert_eq!(github.project.read_agent_calls(), "A A");
    github.merge_pull_request(1, "squash");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_revision_that_the_merge_has_missed_gets_its_own_pull_request() {
    let github = create_stack(1);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    github.add_comment("writer", 1, "Add a line");
    let run = github.spawn_waiting_run();
    github.project.wait_for_pid("A.pid");
    github.merge_pull_request(1, "squash");
    github.project.release_agent();
    github.wait_for_pull_requests(2);
    assert_eq!(github.read_head_file(2, "A.txt"), "A\nA");
    assert_eq!(github.project.read_checkboxes(), "_");

    github.merge_pull_request(2, "squash");
    github.project.wait_for_checkboxes("the tick", |checkboxes| checkboxes == "x");
    run.send_signal(Signal::INT).wait();
    assert_eq!(github.project.read_agent_calls(), "A A");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_merge_keeps_the_changes_of_a_blocked_revision() {
    let github = create_stack(1);
    let project = &github.project;
    let run = github.spawn_waiting_run();
    github.wait_for_pull_requests(1);
    project
        .set_agent_script("echo draft >draft.txt; emit_result 'OUTCOME: blocked: Which colour?'");
    github.add_comment("writer", 1, "Change the colour");
    wait_until("the question", || github.list_comments(1).join("\n").contains("Which colour?"));
    github.merge_pull_request(1, "squash");
    run.wait_for_output("was merged without its unfinished revision");
    run.send_signal(Signal::INT).wait();
    assert_eq!(project.read_checkboxes(), "x");
    let reference = "$(git for-each-ref --format='%(refname)' refs/tickoff/commits)";
    assert_eq!(project.run_shell(&format!("git show {reference}:draft.txt")), "draft");
}

#[test]
#[ignore = "needs scripts/test"]
fn two_runners_share_the_pull_requests_and_check_each_revision() {
    let github = create_stack(2);
    let project = &github.project;
    project.write_script("../out/check", r#"cat A.txt 2>/dev/null | wc -l >>"$OUT/line-counts""#);
    let arguments = format!(r#"{COMMAND} --wait --order file --check '"$OUT/check"'"#);
    let runs = [(); 2].map(|()| project.spawn_tickoff(&arguments));
    github.wait_for_pull_requests(2);
    github.add_comment("writer", 1, "Add a line");
    wait_for_revision(&github, 2, "A.txt", "A\nA");
    for run in runs {
        run.send_signal(Signal::INT).wait().assert_output_lacks("cannot");
    }
    assert_eq!(project.read_recording("line-counts").matches('2').count(), 2);
    assert_eq!(project.read_agent_calls(), "A B A");
    assert_eq!((github.list_pull_requests().len(), github.list_comments(1).len()), (2, 2));
}

#[test]
#[ignore = "needs scripts/test"]
fn a_rebased_revision_that_is_pushed_after_the_merge_gets_its_own_pull_request() {
    assert_late_revision_is_proposed(":");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_revision_that_is_pushed_after_the_merge_survives_the_deletion_of_its_branch() {
    let github = assert_late_revision_is_proposed(
        r#"read -r old new ref; case $ref in */tickoff/b-*) git update-ref -d "$ref"; rm "$0";; esac"#,
    );
    assert_eq!(
        github.run_remote_git(&format!("branch --list {}", github.get_branch(2, "head"))),
        ""
    );
}

/// `post_receive_hook` is installed on the remote between the merge and the push of the revision.
fn assert_late_revision_is_proposed(post_receive_hook: &str) -> GitHubProject {
    let github = create_stack(2);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.add_comment("writer", 2, "Add a line");
    // A is merged during the revision of B, and B between the poll and the push of that revision.
    github.project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    github.project.write_script(
        ".git/hooks/pre-push",
        r#"grep -q tickoff/ticks && exit 0
        touch "$OUT/pushing"; until [ -e "$OUT/merged" ]; do sleep 0.05; done"#,
    );
    let run = github.spawn_waiting_run();
    github.project.wait_for_pid("B.pid");
    github.merge_pull_request(1, "squash");
    wait_until("the new base", || github.get_branch(2, "base") == "main");
    github.project.release_agent();
    wait_until("the push", || github.project.run_shell(r#"ls "$OUT""#).contains("pushing"));
    github.merge_pull_request(2, "squash");
    github.project.write_script("../home/remote.git/hooks/post-receive", post_receive_hook);
    github.project.run_shell(r#"touch "$OUT/merged""#);
    github.wait_for_pull_requests(4);
    run.send_signal(Signal::INT).wait();
    assert_eq!(github.project.read_checkboxes(), "x_");
    assert_eq!(github.read_head_file(4, "B.txt"), "B\nB");
    github
}

#[test]
#[ignore = "needs scripts/test"]
fn feedback_reaches_a_new_session_with_the_work_if_the_original_is_gone() {
    let github = create_stack(1);
    github.run_pull_requests(PENDING_EXIT_CODE);
    github.project.set_agent_script(&format!(
        r#"grep -qx -- --resume "$OUT/$id.$attempt.args" && {{ echo 'No conversation found' >&2; exit 1; }}
        {RECORDING_AGENT}"#
    ));
    github.add_comment("writer", 1, "Use blue");
    let output = github.project.run_tickoff(COMMAND).assert_exit_code(PENDING_EXIT_CODE);
    output.assert_output_contains("its earlier session cannot continue");
    let prompts = github.project.read_recording("A.prompts");
    assert_contains(&prompts, "Do A");
    assert_contains(&prompts, "Use blue");
    assert_eq!(github.read_head_file(1, "A.txt"), "A\nA");
    assert_contains(github.list_comments(1).last().unwrap(), "sent 1 comment to the agent");
}
