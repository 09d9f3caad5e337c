//! What a page of another origin can do with the dashboard, even if it knows the token.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;

use super::browser::run_in_each_browser;
use crate::test_project::*;

/// Serves an empty page on a free loopback port. Returns its URL and the head of each request.
fn spawn_other_origin() -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let sender = sender.clone();
            // A browser may open a connection before it has a request for it.
            std::thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                _ = sender
                    .send(Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n"));
                let head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close";
                _ = write!(stream, "{head}\r\n\r\n<h1>Other origin</h1>");
            });
        }
    });
    (url, receiver)
}

#[test]
#[ignore = "needs scripts/test"]
fn another_origin_can_link_to_the_page_but_cannot_act_read_or_see_the_token() {
    let project = TestProject::new(&build_plan(1));
    project.run_plan("").assert_exit_code(0);
    let (other_url, requests) = spawn_other_origin();
    run_in_each_browser(|browser| {
        let dashboard = browser.open_dashboard(&project, "");
        let follow_link = |url: &str| {
            let properties = json!({"id": "link", "href": url, "textContent": "link"});
            browser.evaluate(&format!(
                "document.body.append(Object.assign(document.createElement('a'), {properties})), $('#link').click()"
            ));
        };
        follow_link(&other_url);
        browser.wait_for_text("h1", "Other origin");
        let request_heads = String::from_iter(requests.try_iter());
        assert_contains(&request_heads, "GET / ");
        assert_lacks(&request_heads, dashboard.url.split('/').nth(3).unwrap());
        assert_eq!(browser.evaluate("document.referrer"), "");

        let body = json!({"action": "add", "text": "From another origin"}).to_string();
        let headers = json!({"Content-Type": "application/json", "Idempotency-Key": "1"});
        for (path, options) in [
            ("", json!({})),
            ("tasks/A/transcript", json!({})),
            ("act", json!({"method": "POST", "headers": headers, "body": body})),
            ("act", json!({"method": "POST", "mode": "no-cors", "body": body})),
        ] {
            let request = format!("fetch('{}{path}', {options})", dashboard.url);
            let outcome =
                browser.evaluate(&format!("{request}.then(() => 'read', () => 'refused')"));
            assert_eq!(outcome, "refused", "{path} {options}");
        }

        let form = json!({"action": format!("{}act", dashboard.url), "method": "post"});
        browser.evaluate(&format!(
            "document.body.appendChild(Object.assign(document.createElement('form'), {form})).submit()"
        ));
        browser.wait_for_text("body", "Open the URL that");
        assert_eq!(project.read_checkboxes(), "x");

        browser.open(&other_url);
        follow_link(&dashboard.url);
        browser.wait_for_text(".task-row", "Do A");
    });
}
