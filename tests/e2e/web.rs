//! The HTTP interface of `tickoff web`. `real_browser` tests the page.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::pty_session::PtySession;
use crate::test_project::*;

/// A running `tickoff web`.
struct WebServer {
    address: String,
    token: String,
    _process: TickoffProcess,
}

impl WebServer {
    fn start(project: &TestProject) -> Self {
        let process = project.spawn_tickoff("web");
        let url = process.read_first_line();
        let (address, token) =
            url.trim_start_matches("http://").trim_end_matches('/').split_once('/').unwrap();
        Self { address: address.into(), token: token.into(), _process: process }
    }

    /// Sends a request whose line starts with `target`. Each of `headers` ends with a line break.
    fn send_request(&self, target: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let length = body.len();
        let request =
            format!("{target} HTTP/1.0\r\n{headers}Content-Length: {length}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn format_host_header(&self) -> String {
        format!("Host: {}\r\n", self.address)
    }

    fn send_get(&self, path: &str) -> TcpStream {
        self.send_request(&format!("GET /{}/{path}", self.token), &self.format_host_header(), "")
    }

    fn get_path(&self, path: &str) -> String {
        read_response(self.send_get(path))
    }

    fn send_action(&self, idempotency_key: &str, action: &Value) -> TcpStream {
        let headers = format!(
            "{}Content-Type: application/json\r\nIdempotency-Key: {idempotency_key}\r\n",
            self.format_host_header()
        );
        self.send_request(&format!("POST /{}/act", self.token), &headers, &action.to_string())
    }

    fn post_action(&self, idempotency_key: &str, action: &Value) -> String {
        read_response(self.send_action(idempotency_key, action))
    }
}

fn read_response(mut stream: TcpStream) -> String {
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn read_task_key(project: &TestProject, index: usize) -> Value {
    project.read_json_report()["tasks"][index]["key"].take()
}

#[test]
fn every_request_needs_the_token_and_a_local_host_and_origin() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    let server = WebServer::start(&project);
    let (token, host) = (server.token.as_str(), server.format_host_header());
    assert!(server.address.starts_with("127.0.0.1:") && token.len() == 32);
    let page = server.get_path("");
    for text in ["200 OK", "default-src 'none'", "referrer-policy: same-origin"] {
        assert_contains(&page, text);
    }
    assert_lacks(&page, "unsafe-");
    let redirect = read_response(server.send_request(&format!("GET /{token}"), &host, ""));
    assert_contains(&redirect, &format!("location: /{token}/\r\n"));
    for route in [
        "GET /{}/",
        "GET /{}/assets/style.css",
        "GET /{}/events",
        "GET /{}/insights",
        "GET /{}/tasks/A",
        "GET /{}/tasks/A/text",
        "GET /{}/tasks/A/diff",
        "GET /{}/tasks/A/transcript",
        "GET /{}/tasks/A/check-log",
        "GET /{}/tasks/A/logs/1-001.check.log",
        "GET /{}/unknown",
        "POST /{}/act",
        "OPTIONS /{}/act",
    ] {
        for (token, headers) in [
            (&*"0".repeat(32), host.clone()),
            ("", host.clone()),
            (token, "Host: other.invalid\r\n".into()),
            (token, "Host: localhost.other.invalid\r\n".into()),
            (token, format!("{host}Origin: http://other.invalid\r\n")),
            (token, format!("{host}Origin: null\r\n")),
            (token, format!("{host}Sec-Fetch-Site: same-site\r\nSec-Fetch-Dest: iframe\r\n")),
        ] {
            let response = server.send_request(&route.replace("{}", token), &headers, "");
            assert_contains(&read_response(response), "403 Forbidden");
        }
    }
}

#[test]
fn a_repeated_submission_is_executed_once() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    let server = WebServer::start(&project);
    let action = json!({"action": "add", "text": "Write the changelog"});
    let concurrent_requests = ["1", "1"].map(|key| server.send_action(key, &action));
    for response in concurrent_requests.map(read_response) {
        assert_contains(&response, "Added task");
    }
    assert_contains(&server.post_action("1", &action), "Added task");
    assert_eq!(project.read_checkboxes(), "x_");
    assert_contains(&server.get_path(""), "Write the changelog");

    let other_action = json!({"action": "add", "text": "Write the manual"});
    assert_contains(&server.post_action("1", &other_action), "422 Unprocessable");
    assert_contains(&server.post_action("2", &other_action), "200 OK");
    assert_eq!(project.read_checkboxes(), "x__");
}

#[test]
fn an_invalid_request_gets_an_error_that_names_the_problem() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    let server = WebServer::start(&project);
    let task = read_task_key(&project, 0);
    for (key, action, expected) in [
        ("", json!({"action": "stop"}), "Idempotency-Key"),
        ("1", json!({"action": "launch"}), "unknown variant `launch`"),
        ("2", json!({"action": "add"}), "field `text`"),
        ("3", json!({"action": "add", "text": " "}), "must have 1 to"),
        ("4", json!({"action": "skip", "task": task}), "done already"),
        ("5", json!({"action": "approve", "task": task}), "field `commit`"),
        ("6", json!(7), "400 Bad Request"),
    ] {
        let response = server.post_action(key, &action);
        assert_contains(&response, "HTTP/1.0 4");
        assert_contains(&response, expected);
    }
    for (path, expected) in [
        ("?page=first", "400 Bad Request"),
        ("tasks/Z", "404 Not Found"),
        ("tasks/A/transcript?before=1&after=1", "not both"),
        ("tasks/A/check-log", "has no failed check"),
        ("tasks/A/logs/..%2Fjournal.jsonl", "has no log"),
    ] {
        assert_contains(&server.get_path(path), expected);
    }
}

#[test]
fn an_action_that_waits_for_a_lock_blocks_no_other_request() {
    let project = TestProject::new(&build_plan(2));
    let hook = r#"echo $$ >"$OUT/hook.pid"; until [ -f "$OUT/go" ]; do sleep 0.05; done"#;
    project.write_script(".git/hooks/post-merge", hook);
    let run = project.spawn_tickoff("plan.md -j 1");
    project.wait_for_pid("hook.pid");
    let server = WebServer::start(&project);
    let addition = server.send_action("1", &json!({"action": "add", "text": "Write the manual"}));
    assert_contains(&server.post_action("2", &json!({"action": "drain"})), "200 OK");
    assert_lacks(&server.get_path(""), "Write the manual");
    project.release_agent();
    assert_contains(&read_response(addition), "Added task");
    run.wait();
}

#[test]
fn the_event_stream_has_updates_and_a_heartbeat() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once").assert_exit_code(0);
    let server = WebServer::start(&project);
    let lines = BufReader::new(server.send_get("events")).lines().map(Result::unwrap);
    let mut names = lines.filter_map(|line| Some(line.strip_prefix("event: ")?.to_owned()));
    assert_eq!([names.next().unwrap(), names.next().unwrap()], ["update", "heartbeat"]);
    project.run_tickoff("skip B").assert_exit_code(0);
    assert!(names.take(10).any(|name| name == "update"));
}

#[test]
fn a_check_log_is_served_whole_and_redacted() {
    let secret = "c8Vq2LmZx91TbN4w";
    let project = TestProject::new(&build_plan(1));
    project
        .commit_file(".gitignore", ".env\n")
        .write_file(".env", format!("SERVICE_API_KEY={secret}\n"))
        .commit_file("check.sh", r#"[ ! -f A.txt ] || { seq 50000; cat "$REPO/.env"; exit 1; }"#);
    project.run_plan("--check 'sh check.sh'").assert_exit_code(1);
    let server = WebServer::start(&project);
    for path in ["tasks/A/check-log", "tasks/A/logs/1-001.check.log"] {
        let log = server.get_path(path);
        assert_contains(&log, "\n25000\n");
        assert_contains(&log, "SERVICE_API_KEY=[redacted]");
    }
}

#[test]
fn a_page_of_a_plan_with_10000_tasks_is_small_and_finds_any_task() {
    let tasks = (1..=10_000).map(|number| format!("- [ ] T{number}: Port module m{number}x\n"));
    let project = TestProject::new(&String::from_iter(tasks));
    project.run_plan("--once").assert_exit_code(0);
    let server = WebServer::start(&project);
    for (path, expected) in [
        ("", "m100x"),
        ("?page=100", "m10000x"),
        ("?q=M7777X", "m7777x"),
        ("tasks/T9999", "m9999x"),
        ("tasks/T9998/text", "m9998x"),
        ("insights", "200 OK"),
    ] {
        let page = server.get_path(path);
        assert_contains(&page, expected);
        assert!(page.len() < 200_000, "`{path}` has {} bytes", page.len());
    }
}

#[test]
fn an_approval_is_refused_if_an_agent_has_changed_the_work_since_it_was_shown() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("--require-approval").assert_exit_code(3);
    let build_approval = || {
        let task = project.read_json_report()["tasks"][0].take();
        json!({"action": "approve", "task": task["key"], "commit": task["pending"]["commit"]})
    };
    let outdated_approval = build_approval();
    project.run_tickoff("revise A 'Add another line'").assert_exit_code(0);
    let server = WebServer::start(&project);
    assert_contains(&server.post_action("1", &outdated_approval), "409 Conflict");
    assert_eq!(project.read_checkboxes(), "_");
    assert_contains(&server.post_action("2", &build_approval()), "200 OK");
    project.wait_for_status("finished");
    assert_eq!(project.read_file("A.txt"), "A\nA\n");
}

#[test]
fn a_run_that_has_reached_a_limit_continues_with_a_higher_one() {
    for (limit, field, value) in [
        ("--max-cost 0.25", "max_cost", "5"),
        ("--max-tokens 10", "max_tokens", "1k"),
        ("-n 1", "max_iterations", "0"),
    ] {
        let project = TestProject::new(&build_plan(2));
        project.run_plan(limit);
        let server = WebServer::start(&project);
        let refusal = server.post_action("1", &json!({"action": "continue"}));
        assert_contains(&refusal, "tickoff-limit-reached: true");
        assert_contains(&refusal, "is reached");
        assert_lacks(&refusal, "tickoff continue");

        let build_action = |value| json!({"action": "continue_with_limits", (field): value});
        assert_contains(&server.post_action("2", &build_action("--wait")), "invalid value");
        assert_contains(&server.post_action("3", &build_action(value)), "200 OK");
        project.wait_for_status("finished");
        assert_eq!(project.read_checkboxes(), "xx", "{limit}");
    }
}

#[test]
fn suggested_commands_start_with_the_launcher() {
    let mut project = TestProject::new(&build_plan(2));
    project.run_plan("-n 1");
    project.run_tickoff("skip B").assert_exit_code(0);
    project.set_env("TICKOFF_PROGRAM_COMMAND", "npx tickoff");
    let server = WebServer::start(&project);
    for path in ["", "tasks/B"] {
        let page = server.get_path(path);
        assert_contains(&page, "waits for `npx tickoff retry`");
        assert_contains(&page, "<code>npx tickoff web</code>");
    }
    assert_contains(&server.get_path("tasks/Z/diff"), "`npx tickoff report`");

    // The hint to raise a limit comes from a child process, and must still be recognized.
    project.run_tickoff("retry B").assert_exit_code(0);
    let refusal = server.post_action("1", &json!({"action": "continue"}));
    assert_contains(&refusal, "tickoff-limit-reached: true");
}

#[test]
fn ticking_a_manual_task_continues_the_run_with_its_dependant() {
    let project = TestProject::new("- [ ] A: Sign it [manual]\n- [ ] B: Do B (depends on A)\n");
    project.run_plan("");
    let action = json!({"action": "tick", "task": read_task_key(&project, 0)});
    assert_contains(&WebServer::start(&project).post_action("1", &action), "200 OK");
    project.wait_for_status("finished");
    assert_eq!((project.read_checkboxes(), project.read_agent_calls()), ("xx".into(), "B".into()));
}

#[test]
fn a_task_that_needs_another_approval_shows_the_reason() {
    for (outside_file, expected) in
        [("A.txt", "merge conflict in A.txt"), ("broken", "the check failed (exit code 1)")]
    {
        let project = TestProject::new(&build_plan(1));
        let check = "--check 'test ! -f broken -o ! -f A.txt'";
        project.run_plan(&format!("--require-approval {check}")).assert_exit_code(3);
        project.commit_file(outside_file, "outside\n");
        project.set_agent_script("rm -f broken; echo both >A.txt; emit_result 'OUTCOME: done'");
        project.run_tickoff("approve A").assert_exit_code(3);

        let reason = format!("Since you approved this work, an agent had to repair it: {expected}");
        project.run_tickoff("status").assert_output_contains(&reason);
        let server = WebServer::start(&project);
        let key = read_task_key(&project, 0);
        let files_tab = format!("tasks/{}?tab=files", key.as_str().unwrap());
        for path in ["", &files_tab] {
            assert_contains(&server.get_path(path), &reason);
        }
    }
}

#[test]
fn unproved_work_needs_the_user_only_if_it_has_landed_without_an_approval() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--once").assert_exit_code(0);
    project.run_plan("--require-approval").assert_exit_code(3);
    project.run_tickoff("approve B").assert_exit_code(0);
    let tasks = &project.read_json_report()["tasks"];
    assert_eq!(json!([tasks[0]["attention"], tasks[1]["attention"]]), json!(["unproved", null]));
    let page = WebServer::start(&project).get_path("");
    assert_contains(&page, r#"Unproved work <span class="counter">1</span>"#);
}

#[test]
fn an_interactive_run_is_not_offered_for_continuation() {
    for (arguments, expected) in [("", true), ("-i", false)] {
        let project = TestProject::new(&build_plan(2));
        if !expected {
            project.set_agent_script("echo A >A.txt; end_turn 'OUTCOME: done'; block_forever");
        }
        PtySession::open(&project, &format!("tickoff plan.md --once {arguments}"))
            .wait_for_text("exit code 0.");
        let page = WebServer::start(&project).get_path("");
        assert_eq!(page.contains(r#"data-action="continue""#), expected, "{arguments}");
    }
}

#[test]
fn after_the_cost_limit_an_approval_lands_and_a_revision_asks_for_a_higher_limit() {
    let project = TestProject::new(&build_plan(2));
    project.run_plan("--require-approval --order free --max-cost 0.5");
    let server = WebServer::start(&project);
    let task = project.read_json_report()["tasks"][0].take();
    let approval =
        json!({"action": "approve", "task": task["key"], "commit": task["pending"]["commit"]});
    assert_lacks(&server.post_action("1", &approval), "tickoff-limit-reached");
    project.wait_for_checkboxes("the first tick", |checkboxes| checkboxes == "x_");
    project.wait_for_status("unfinished");

    let revision = json!({"action": "revise", "task": read_task_key(&project, 1), "text": "More"});
    let response = server.post_action("2", &revision);
    assert_contains(&response, "200 OK");
    assert_contains(&response, "tickoff-limit-reached: true");
    server.post_action("3", &json!({"action": "continue_with_limits", "max_cost": "1"}));
    wait_until("the revision", || project.read_agent_calls().matches('B').count() == 2);
    project.wait_for_status("unfinished");
}

#[test]
fn only_assets_are_cached() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("");
    let server = WebServer::start(&project);
    assert_contains(&server.get_path("assets/main.js"), "cache-control: private, max-age=");
    for path in ["", "tasks/A/diff", "assets/missing.js"] {
        assert_contains(&server.get_path(path), "cache-control: no-store");
    }
}
