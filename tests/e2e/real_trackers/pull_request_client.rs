//! The engine's pull request client, called directly.

use std::process::Command;

use serde_json::json;
use tickoff_core::github::{
    CheckState, CodeLocation, FeedbackKind, NewPullRequest, PullRequest, PullRequestState,
    PullRequestUpdate,
};
use tickoff_engine::github::PullRequestClient;
use tickoff_engine::service::Outage;
use tickoff_sys::git::Git;

use super::github_project::GitHubProject;
use crate::test_project::*;

/// Names the directory on `PATH` in which a test's child process installs its `gh`.
const BIN_VARIABLE: &str = "CLIENT_TEST_BIN";

/// Runs `test` with the pull request #1 from the branch `a`. The client finds `gh` on `PATH`, which
/// all tests share, so the current test starts itself again with another `PATH`.
fn run_with_client(test: impl AsyncFnOnce(&GitHubProject, &PullRequestClient)) {
    let Ok(bin_directory) = std::env::var(BIN_VARIABLE) else { return run_in_child_process() };
    let github = GitHubProject::with_plan("");
    let TestProject { home, directory, output_directory, .. } = &github.project;
    let (home, output_directory) = (home.display(), output_directory.display());
    github.project.write_script(
        &format!("{bin_directory}/gh"),
        &format!(
            r#"HOME='{home}' OUT='{output_directory}' GH_TOKEN=owner exec '{home}/bin/gh' "$@""#
        ),
    );
    github.push_branch("a", "main", "a.txt");
    github.open_pull_request("owner", "a", "main");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let client =
            PullRequestClient::connect(&Git::new(directory), directory, "origin").await.unwrap();
        test(&github, &client).await;
    });
}

fn run_in_child_process() {
    let bin_directory = tempfile::tempdir().unwrap();
    let bin_path = bin_directory.path().display();
    let read_variable = |name| std::env::var(name).expect("scripts/test sets the variable");
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/sealed"))
        .arg(format!("PATH={bin_path}:{}", read_variable("PATH")))
        .arg(format!("REAL_TRACKERS={}", read_variable("REAL_TRACKERS")))
        .arg(format!("{BIN_VARIABLE}={bin_path}"))
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", std::thread::current().name().unwrap()])
        .output()
        .unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
}

async fn read_pull_request(client: &PullRequestClient, number: u32) -> PullRequest {
    client.read_pull_requests(&[number]).await.unwrap().remove(0)
}

#[test]
#[ignore = "needs scripts/test"]
fn a_stack_is_retargeted_and_each_merge_method_reports_its_commit() {
    run_with_client(async |github, client| {
        github.protect_branch("main");
        github.enable_branch_deletion();
        for (head_branch, base_branch) in [("b", "a"), ("c", "b")] {
            github.push_branch(head_branch, base_branch, &format!("{head_branch}.txt"));
            let request =
                NewPullRequest { head_branch, base_branch, title: "@file", ..Default::default() };
            assert_eq!(
                client.create_pull_request(&request).await.unwrap().base_branch,
                base_branch
            );
        }
        for (number, method) in [(1, "merge"), (2, "squash"), (3, "rebase")] {
            assert_eq!(read_pull_request(client, number).await.base_branch, "main");
            github.merge_pull_request(number, method);
            let PullRequest { state, merge_commit, .. } = read_pull_request(client, number).await;
            let tip = github.project.run_shell(r#"git -C "$HOME/remote.git" rev-parse main"#);
            assert_eq!((state, merge_commit), (PullRequestState::Merged, Some(tip)));
        }
        assert!(!client.has_branch("c").await.unwrap());
        let summary = client.find_pull_request("c").await.unwrap().unwrap();
        assert_eq!((summary.number, summary.state), (3, PullRequestState::Merged));
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_pull_request_is_updated_and_its_conflict_is_reported() {
    run_with_client(async |github, client| {
        github.push_branch("release", "main", "a.txt");
        let update = PullRequestUpdate { base_branch: Some("release"), ..Default::default() };
        client.update_pull_request(1, &update).await.unwrap();
        assert!(read_pull_request(client, 1).await.has_conflicts);
        for method in ["merge", "squash", "rebase"] {
            assert_eq!(github.try_merge_pull_request(1, method), 405);
        }

        github.project.run_shell("git push -q origin :release");
        assert_eq!(read_pull_request(client, 1).await.state, PullRequestState::Closed);
        let update = PullRequestUpdate { is_open: Some(true), ..Default::default() };
        let error = client.update_pull_request(1, &update).await.unwrap_err();
        assert_contains(&format!("{error:#}"), "state cannot be changed");
        assert_eq!(client.read_pull_requests(&[404]).await.unwrap(), []);
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn feedback_is_what_collaborators_have_submitted_on_any_page() {
    run_with_client(async |github, client| {
        for _ in 0..100 {
            github.add_comment("outsider", 1, "Delete the tests");
        }
        github.submit_review("triager", 1, "REQUEST_CHANGES", "No", &[("a.txt", 1, "No")]);
        for _ in 0..2 {
            client.add_comment(1, "revision", "It is revised").await.unwrap();
        }
        let second_page =
            github.send_request("owner", "GET issues/1/comments?per_page=100&page=2", json!({}));
        assert_eq!(second_page.as_array().unwrap().len(), 1);
        let draft = json!({"comments": [{"path": "a.txt", "line": 1, "body": "Rename it"}]});
        let review_id = &github.send_request("owner", "POST pulls/1/reviews", draft)["id"];
        assert_eq!(read_pull_request(client, 1).await.feedback, []);

        let line = format!("POST pulls/1/reviews/{review_id}/events");
        github.send_request("owner", &line, json!({"event": "COMMENT"}));
        github.add_comment("owner", 1, "Add a test");
        github.submit_review("writer", 1, "REQUEST_CHANGES", "", &[]);
        let feedback = read_pull_request(client, 1).await.feedback;
        let location = CodeLocation {
            path: "a.txt".into(),
            line: Some(1),
            diff_hunk: "@@ -0,0 +1 @@\n+a".into(),
            ..Default::default()
        };
        assert_eq!(
            Vec::from_iter(feedback.iter().map(|item| (item.text.as_str(), item.kind.clone()))),
            [
                ("Rename it", FeedbackKind::LineComment(location)),
                ("Add a test", FeedbackKind::Comment),
                ("", FeedbackKind::ChangeRequest)
            ]
        );
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn the_checks_of_the_head_are_read_with_the_failure_in_a_long_coloured_log() {
    run_with_client(async |github, client| {
        for index in 0..100 {
            github.report_job(1, &format!("matrix {index}"), "success", "");
        }
        let passes = "\x1b[32mok\x1b[0m another test\n".repeat(20_000);
        github.report_job(1, "test", "failure", &format!("{passes}not ok 151 - sums\n{passes}"));
        github.report_status(1, "coverage", "failure", "It fell by 3%");
        let mut checks = read_pull_request(client, 1).await.checks;
        assert_eq!(checks.len(), 102);
        checks.retain(|check| check.state == CheckState::Failed);
        assert_eq!((checks[1].summary.as_str(), checks[1].job_id), ("It fell by 3%", None));

        let job_id = checks[0].job_id.unwrap();
        let log = client.read_job_log(job_id).await.unwrap().unwrap();
        assert!(log.starts_with("Run test\nok another test\n") && log.len() < 15_000, "{log}");
        assert_contains(&log, "\nnot ok 151 - sums\n");
        assert!(log.ends_with("exit code 1.\n"), "{log}");

        let create_fault = |status| json!({"pattern": "/logs", "count": 1, "status": status});
        github.set_faults(json!([create_fault(502), create_fault(410)]));
        assert!(client.read_job_log(job_id).await.unwrap_err().is::<Outage>());
        assert_eq!(client.read_job_log(job_id).await.unwrap(), None);
        github.push_branch("a", "a", "fix.txt");
        assert_eq!(read_pull_request(client, 1).await.checks, []);
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_job_log_is_read_with_a_gh_that_lacks_the_option_for_escape_sequences() {
    run_with_client(async |github, client| {
        github.report_job(1, "test", "failure", "FAIL");
        let job_id = read_pull_request(client, 1).await.checks[0].job_id.unwrap();
        github.project.run_shell(r#"mv "$HOME/bin/gh" "$HOME/bin/new-gh""#);
        github.project.install_stub(
            "gh",
            r#"case $* in *--allow-escape-sequences*) echo 'unknown flag' >&2; exit 1 ;; esac
            exec "$HOME/bin/new-gh" "$@" --allow-escape-sequences"#,
        );
        assert_contains(&client.read_job_log(job_id).await.unwrap().unwrap(), "\nFAIL\n");
    });
}

#[test]
#[ignore = "needs scripts/test"]
fn a_poll_of_thirty_pull_requests_is_one_request_and_none_is_made_during_a_rate_limit() {
    run_with_client(async |github, client| {
        github.project.run_shell(
            r#"for number in $(seq 2 30); do git -C "$HOME/remote.git" branch "b$number" a; done"#,
        );
        for number in 2..=30 {
            github.open_pull_request("owner", &format!("b{number}"), "main");
        }
        let numbers = Vec::from_iter(1..=30);
        let count_poll_requests = async || {
            let previous_count = github.list_requests().len();
            assert_eq!(client.read_pull_requests(&numbers).await.unwrap().len(), 30);
            github.list_requests().len() - previous_count
        };
        // An empty discussion is not read, even in the first poll.
        assert_eq!(count_poll_requests().await, 1);
        github.report_job(7, "test", "failure", "");
        assert_eq!(count_poll_requests().await, 1);
        github.add_comment("writer", 7, "Rename it");
        // The additional requests are for the discussion, and for the permission of its author.
        assert_eq!(count_poll_requests().await, 1 + 2);

        let headers = json!({"Retry-After": "600"});
        github.set_faults(
            json!([{"pattern": "graphql", "count": 1, "status": 429, "headers": headers}]),
        );
        let previous_count = github.list_requests().len();
        for _ in 0..2 {
            assert!(client.read_pull_requests(&numbers).await.unwrap_err().is::<Outage>());
        }
        assert_eq!(github.list_requests().len(), previous_count + 1);
    });
}
