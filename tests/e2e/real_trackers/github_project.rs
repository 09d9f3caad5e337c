//! A clone of the mock's repository `acme/app`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::support::{SupportServer, install_tracker_cli};
use crate::test_project::*;

pub struct GitHubProject {
    server: SupportServer,
    pub project: TestProject,
}

impl GitHubProject {
    /// Creates `issue_count` issues with the label `agent`. tickoff's user is `owner`.
    pub fn new(issue_count: usize) -> Self {
        let github = Self::with_plan("");
        for _ in 0..issue_count {
            github.create_issue("writer", "Do it", "");
        }
        github
    }

    pub fn with_plan(plan: &str) -> Self {
        Self::with_project(TestProject::new(plan))
    }

    /// Copies the branches of `project` to the mock, which becomes its remote `origin`.
    pub fn with_project(mut project: TestProject) -> Self {
        let server = SupportServer::start("mock_github", &project.home.join("remote.git"));
        // `gh` must not see the global setting that redirects the remote's URL to the bare repository.
        let prologue = format!(
            "export GIT_CONFIG_GLOBAL=/dev/null GH_HOST=github.localhost GH_TELEMETRY=0 http_proxy=http://127.0.0.1:{}",
            server.port
        );
        install_tracker_cli(&project, "gh", &prologue);
        project.set_env("GH_TOKEN", "owner").run_shell(
            r#"git clone -q --bare . "$HOME/remote.git"
            git remote add origin http://github.localhost/acme/app.git
            git config --global "url.$HOME/remote.git.insteadOf" http://github.localhost/acme/app.git"#,
        );
        Self { server, project }
    }

    /// Sends the request `line`, such as `POST issues`, as `login`. A path that starts with a slash
    /// is not relative to the repository.
    #[track_caller]
    pub fn send_request(&self, login: &str, line: &str, body: Value) -> Value {
        let (status, body) = self.try_request(login, line, body);
        assert!(status < 300, "{line}: {status} {body}");
        body
    }

    /// Like [`Self::send_request`], but also returns the status, whatever it is.
    pub fn try_request(&self, login: &str, line: &str, body: Value) -> (u16, Value) {
        let (method, path) = line.split_once(' ').unwrap();
        let prefix = if path.starts_with('/') { "" } else { "/repos/acme/app/" };
        let body = body.to_string();
        let mut stream = TcpStream::connect(("127.0.0.1", self.server.port)).unwrap();
        let headers = format!("Authorization: token {login}\r\nContent-Length: {}", body.len());
        let request = format!("{method} {prefix}{path} HTTP/1.0\r\n{headers}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    /// Creates an issue with the label `agent`, and returns its id.
    pub fn create_issue(&self, login: &str, title: &str, body: &str) -> String {
        let fields = json!({"title": title, "body": body, "labels": ["agent"]});
        format!("#{}", self.send_request(login, "POST issues", fields)["number"])
    }

    pub fn add_comment(&self, login: &str, number: u32, body: &str) {
        self.send_request(login, &format!("POST issues/{number}/comments"), json!({"body": body}));
    }

    pub fn list_comments(&self, number: u32) -> Vec<String> {
        let comments =
            self.send_request("owner", &format!("GET issues/{number}/comments"), json!({}));
        comments
            .as_array()
            .unwrap()
            .iter()
            .map(|comment| comment["body"].as_str().unwrap().into())
            .collect()
    }

    /// Returns the ids of the closed issues, oldest first.
    pub fn list_closed_ids(&self) -> Vec<String> {
        let read_page = |page| {
            let issues = self.send_request(
                "owner",
                &format!("GET issues?state=closed&page={page}"),
                json!({}),
            );
            issues.as_array().filter(|issues| !issues.is_empty()).cloned()
        };
        let issues: Vec<_> = (1..).map_while(read_page).flatten().collect();
        issues.iter().rev().map(|issue| format!("#{}", issue["number"])).collect()
    }

    /// Sets the mock's `Fault` values.
    pub fn set_faults(&self, faults: Value) {
        self.send_request("owner", "PUT /_mock/faults", json!({"faults": faults}));
    }

    /// Returns the `line`, `status` and `time` of each request that `gh` has made.
    pub fn list_requests(&self) -> Vec<Value> {
        let requests = self.send_request("owner", "GET /_mock/requests", json!({}));
        requests
            .as_array()
            .unwrap()
            .iter()
            .filter(|request| request["is_from_gh"] == true)
            .cloned()
            .collect()
    }

    /// Waits until tickoff has read the issues as they are now.
    pub fn wait_for_poll(&self) {
        let count_polls = || {
            self.list_requests()
                .iter()
                .filter(|request| request["line"] == "GET /repos/acme/app/issues")
                .count()
        };
        // The start of the second poll shows that the first has ended.
        let expected_count = count_polls() + 2;
        wait_until("a poll", || count_polls() >= expected_count);
    }

    pub fn run_plan(&self, arguments: &str) -> ProcessOutput {
        self.project.run_tickoff(&format!("github:agent {arguments}"))
    }
}
