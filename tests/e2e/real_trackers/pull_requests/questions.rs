//! Tasks that need a reply before they have any checked work.

use rustix::process::Signal;

use super::super::support::ASK_UNTIL_ANSWERED;
use super::*;

#[test]
#[ignore = "needs scripts/test"]
fn a_first_question_is_answered_on_a_draft_by_a_collaborator() {
    let mut github = create_stack(1);
    github.project.set_env("API_TOKEN", "dummy-secret-0123456789");
    github.project.set_agent_script(ASK_UNTIL_ANSWERED);
    let run = github.project.spawn_tickoff(&format!("{COMMAND} --wait"));
    github.wait_for_pull_requests(1);
    wait_until("the question", || !github.list_comments(1).is_empty());
    assert_contains(&github.list_comments(1)[0], "Which colour");
    assert_lacks(&github.list_comments(1)[0], "dummy-secret");
    assert_eq!(github.get_pull_request(1)["draft"], true);
    assert_eq!(github.list_changed_files(1), "");

    github.add_comment("outsider", 1, "Use green");
    github.add_comment("writer", 1, "Use blue");
    wait_until("the draft to be closed", || github.get_pull_request(1)["state"] == "closed");
    run.send_signal(Signal::INT).wait().assert_output_lacks("cannot");
    assert_contains(&github.list_comments(1).join("\n"), "sent 1 comment");
    assert_contains(&github.list_comments(1).join("\n"), "#2");
    assert_eq!(github.list_changed_files(2), "A.txt");
    assert_eq!(github.project.read_agent_calls(), "A A");
    assert_eq!(github.project.read_checkboxes(), "_");
}

#[test]
#[ignore = "needs scripts/test"]
fn a_failed_task_gets_one_draft_whose_reply_reaches_the_next_run() {
    let github = create_stack(1);
    github.project.set_agent_script(
        r#"if grep -q 'Use blue' "$OUT/$id.$attempt.prompt"; then finish_task; else exit 1; fi"#,
    );
    for _ in 0..2 {
        github.project.run_tickoff(&format!("{COMMAND} --retries 0"));
    }
    assert_eq!((github.list_pull_requests().len(), github.list_comments(1).len()), (1, 1));
    github.add_comment("writer", 1, "Use blue");
    github.run_pull_requests(PENDING_EXIT_CODE);
    assert_eq!(github.get_pull_request(1)["state"], "closed");
    assert_eq!(github.list_changed_files(2), "A.txt");
}
