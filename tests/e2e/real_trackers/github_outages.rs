//! GitHub's rate limits and server errors.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::github_project::GitHubProject;
use crate::test_project::*;

#[test]
#[ignore = "needs scripts/test"]
fn no_request_is_made_during_a_rate_limit() {
    let github = GitHubProject::new(1);
    let reset_time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 4;
    let primary_headers =
        json!({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset_time.to_string()});
    github.set_faults(json!([
        {"pattern": "GET .*/issues", "count": 1, "status": 403, "message": "API rate limit exceeded", "headers": primary_headers},
        {"pattern": "PATCH", "count": 1, "status": 429, "message": "secondary rate limit", "headers": {"Retry-After": "3"}},
    ]));
    github.run_plan("--push").assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1"]);

    let requests = github.list_requests();
    let find_times = |status: u16| {
        let index = requests.iter().position(|request| request["status"] == status).unwrap();
        [index, index + 1].map(|index| requests[index]["time"].as_f64().unwrap())
    };
    assert!(find_times(403)[1] > reset_time as f64, "{requests:?}");
    let [limited_at, retried_at] = find_times(429);
    assert!(retried_at - limited_at >= 3.0, "{requests:?}");
}

#[test]
#[ignore = "needs scripts/test"]
fn an_outage_ends_no_run_and_loses_no_close() {
    let github = GitHubProject::new(2);
    let project = github.project.set_agent_script(&format!("{WAIT_FOR_RELEASE}; finish_task"));
    let process = project.spawn_tickoff("github:agent --push");
    project.wait_for_pid("#1.pid");
    github.set_faults(json!([{"pattern": "", "count": 1000, "status": 503}]));
    process.wait_for_output("GitHub is unavailable");
    project.release_agent();
    process.wait().assert_exit_code(0).assert_output_contains("the next run updates the tickets");

    // The first comment is stored, but its response is lost.
    github.set_faults(
        json!([{"pattern": "POST .*/comments", "count": 1, "status": 502, "is_applied": true}]),
    );
    github.run_plan("").assert_exit_code(0);
    assert_eq!(github.list_closed_ids(), ["#1", "#2"]);
    assert_eq!((project.read_agent_calls(), github.list_comments(1).len()), ("#1 #2".into(), 1));
}

#[test]
#[ignore = "needs scripts/test"]
fn an_issue_that_cannot_be_closed_holds_up_no_other() {
    let github = GitHubProject::new(2);
    github.set_faults(json!([{"pattern": "PATCH .*/1$", "count": 1000, "status": 422, "message": "Validation Failed"}]));
    github.run_plan("--push").assert_exit_code(0).assert_output_contains("cannot close #1");
    assert_eq!(github.list_closed_ids(), ["#2"]);
}
