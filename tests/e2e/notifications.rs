//! `--notify`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::Value;

use crate::test_project::*;

/// Starts an HTTP server. Returns its address, and a channel of each request's path and body.
fn start_http_receiver() -> (String, mpsc::Receiver<(String, String)>) {
    start_http_receiver_with_status("204 No Content")
}

/// `status` can be followed by header lines.
fn start_http_receiver_with_status(
    status: &'static str,
) -> (String, mpsc::Receiver<(String, String)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, requests)) =
        (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<_> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let body = std::io::read_to_string(stream.by_ref().take(length.unwrap())).unwrap();
            sender.send((head[0].split(' ').nth(1).unwrap().to_owned(), body)).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n").unwrap();
        }
    });
    (address, requests)
}

#[test]
fn each_kind_of_target_gets_its_format_without_markup() {
    let project = TestProject::new("- [ ] A: Ask <!channel> @everyone $(touch pwned)\n");
    project
        .install_stub("osascript", r#"echo "$4" >>"$OUT/desktop""#)
        .install_stub("notify-send", r#"echo "$3" >>"$OUT/desktop""#)
        .set_agent_script("emit_result 'OUTCOME: blocked: which port?'");
    let (address, requests) = start_http_receiver();
    let hooks = ["json", "slack", "discord", "ntfy"]
        .map(|kind| format!("--notify {kind}+{address}/{kind}"))
        .join(" ");
    let others = r#"--notify desktop --notify 'command:echo "$TICKOFF_EVENT $TICKOFF_MESSAGE" >>"$OUT/command"'"#;
    project
        .run_plan(&format!("{hooks} {others}"))
        .assert_exit_code(1)
        .assert_output_lacks("notification");

    let requests: Vec<_> = requests.try_iter().collect();
    let first = |path: &str| requests.iter().find(|request| request.0 == path).unwrap().1.clone();
    let json = |path| serde_json::from_str::<Value>(&first(path)).unwrap();
    assert_eq!(
        (requests.len(), &json("/json")["event"], &json("/json")["task"]),
        (8, &"blocked".into(), &"A".into())
    );
    assert_contains(json("/slack")["text"].as_str().unwrap(), "&lt;!channel&gt;");
    assert_eq!(json("/discord")["allowed_mentions"]["parse"], Value::Array(Vec::new()));
    assert!(first("/ntfy").starts_with("plan.md: A Ask <!channel>"));
    assert_contains(
        &project.read_recording("command"),
        "which port?\nfailed plan.md: ended unfinished",
    );
    assert!(!project.has_path("pwned"));
    assert_contains(&project.read_recording("desktop"), "is blocked: which port?");
}

#[test]
fn a_usage_limit_and_a_finish_send_notifications() {
    let project = TestProject::new(&build_plan(1));
    project.set_agent_script(
        "[ $attempt = 2 ] && { finish_task; exit; }; emit_usage_limit $(($(date +%s) + 9000)); emit_error limit",
    );
    let run =
        project.spawn_tickoff(r#"plan.md --notify 'command:echo $TICKOFF_EVENT >>"$OUT/events"'"#);
    run.wait_for_output("paused");
    project.run_tickoff("retry").assert_exit_code(0);
    run.wait().assert_exit_code(0);
    assert_eq!(project.read_recording("events"), "paused\nfinished\n");
}

#[test]
fn a_redirect_is_not_followed_and_counts_as_a_failed_delivery() {
    let (address, requests) = start_http_receiver_with_status("301 Moved\r\nLocation: /hunter2");
    TestProject::new(&build_plan(1))
        .run_plan(&format!("--notify={address}/hook"))
        .assert_exit_code(0)
        .assert_output_contains("did not reach the webhook: status 301")
        .assert_output_lacks("hunter2");
    assert_eq!(Vec::from_iter(requests.try_iter().map(|(path, _)| path)), ["/hook"]);
}

#[test]
fn an_unresponsive_target_delays_nothing_and_its_url_is_not_stored() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hunter2", silent.local_addr().unwrap());
    for (arguments, variable) in
        [(format!("--notify={url}"), "OTHER"), (String::new(), "TICKOFF_NOTIFY")]
    {
        let mut project = TestProject::new(&build_plan(2));
        project.set_env(variable, if arguments.is_empty() { &url } else { "" });
        project
            .set_agent_script("[ $id = A ] && emit_result 'OUTCOME: blocked: no' || finish_task");
        project
            .run_plan(&format!("-k {arguments}"))
            .assert_exit_code(1)
            .assert_output_contains("landed B")
            .assert_output_contains("a notification timed out")
            .assert_output_lacks("hunter2");
        assert_eq!(project.run_shell("grep -rl hunter2 . ../out || true"), "");
    }
    TestProject::new(&build_plan(1))
        .run_plan("--notify ftp://x/hunter2")
        .assert_exit_code(2)
        .assert_output_contains("invalid value for --notify")
        .assert_output_lacks("hunter2");
}

#[test]
fn the_final_notification_marks_unchecked_and_unchanged_tasks_and_has_summaries() {
    let project = TestProject::new(&build_plan(2));
    project.set_agent_script(
        "[ $id = A ] && finish_task 'SUMMARY: It breaks clients.' || emit_result 'OUTCOME: unchanged: no way'",
    );
    project
        .run_plan(r#"--notify 'command:echo "$TICKOFF_MESSAGE" >"$OUT/message"'"#)
        .assert_exit_code(0);
    assert_contains(
        &project.read_recording("message"),
        "2 unchecked, 1 unchanged. [A] It breaks clients. [B] unchanged: no way",
    );
}

#[test]
fn a_webhook_gets_no_secret_from_a_blocked_reason_or_a_check() {
    const API_KEY: &str = "q7Zp2Lx9Vb4Nc8Rt1Ks6";
    let mut project = TestProject::new(&build_plan(2));
    project.set_env("SERVICE_API_KEY", API_KEY);
    project.set_agent_script(
        r#"[ $id = A ] && emit_result "OUTCOME: blocked: $SERVICE_API_KEY expired" || finish_task"#,
    );
    let (address, requests) = start_http_receiver();
    let check = r#"--check 'test ! -f B.txt || { echo "bad key $SERVICE_API_KEY"; false; }'"#;
    project.run_plan(&format!("-k --repairs 0 {check} --notify {address}/")).assert_exit_code(1);
    let bodies: String = requests.try_iter().map(|(_, body)| body).collect();
    assert_contains(&bodies, "[redacted] expired");
    assert_contains(&bodies, "bad key [redacted]");
    assert_lacks(&bodies, API_KEY);
}
