//! What people and CI do to the pull requests of a [`GitHubProject`].

use serde_json::{Value, json};

use super::github_project::GitHubProject;

impl GitHubProject {
    /// Pushes a commit to `branch` from another clone. Its parent is the branch `parent`, and it
    /// writes the branch's name to `path`.
    pub fn push_branch(&self, branch: &str, parent: &str, path: &str) {
        self.project.run_shell(&format!(
            r#"cd "$(mktemp -d "$HOME/clone.XXXXXX")" && git clone -q -b {parent} "$HOME/remote.git" . &&
            echo {branch} >{path} && git add -A && git commit -qm 'Write {path}' &&
            git push -q origin HEAD:refs/heads/{branch}"#
        ));
    }

    /// Returns the number of the new pull request.
    pub fn open_pull_request(&self, login: &str, head: &str, base: &str) -> u32 {
        let fields = json!({"title": head, "head": head, "base": base});
        serde_json::from_value(self.send_request(login, "POST pulls", fields)["number"].take())
            .unwrap()
    }

    /// Returns up to 100 pull requests in any state, oldest first.
    pub fn list_pull_requests(&self) -> Vec<Value> {
        let listed = self.send_request("owner", "GET pulls?state=all&per_page=100", json!({}));
        listed.as_array().unwrap().iter().rev().cloned().collect()
    }

    #[track_caller]
    pub fn get_pull_request(&self, number: u32) -> Value {
        self.send_request("owner", &format!("GET pulls/{number}"), json!({}))
    }

    pub fn read_pull_request_body(&self, number: u32) -> String {
        self.get_pull_request(number)["body"].as_str().unwrap_or_default().to_owned()
    }

    /// `method` is `merge`, `squash` or `rebase`.
    #[track_caller]
    pub fn merge_pull_request(&self, number: u32, method: &str) {
        assert_eq!(self.try_merge_pull_request(number, method), 200);
    }

    /// Returns the response's status, which is 405 for a draft or a conflict.
    pub fn try_merge_pull_request(&self, number: u32, method: &str) -> u16 {
        let fields = json!({"merge_method": method});
        self.try_request("writer", &format!("PUT pulls/{number}/merge"), fields).0
    }

    pub fn close_pull_request(&self, number: u32) {
        self.send_request("writer", &format!("PATCH pulls/{number}"), json!({"state": "closed"}));
    }

    /// Makes a merge delete its head branch, and retarget the pull requests that are based on it.
    pub fn enable_branch_deletion(&self) {
        self.send_request(
            "owner",
            "PATCH /repos/acme/app",
            json!({"delete_branch_on_merge": true}),
        );
    }

    /// Makes the remote refuse every push to `branch`. A merge still moves it.
    pub fn protect_branch(&self, branch: &str) {
        self.project.run_shell(&format!(
            r#"cd "$HOME/remote.git" && mkdir -p hooks &&
            printf '%s\n' '#!/bin/sh' 'test "$1" != refs/heads/{branch}' >hooks/update &&
            chmod +x hooks/update"#
        ));
    }

    /// `event` is `APPROVE`, `REQUEST_CHANGES` or `COMMENT`. Each of `comments` is a path, a line of
    /// the diff and a text.
    #[track_caller]
    pub fn submit_review(
        &self,
        login: &str,
        number: u32,
        event: &str,
        body: &str,
        comments: &[(&str, u32, &str)],
    ) {
        let comments = comments
            .iter()
            .map(|(path, line, body)| json!({"path": path, "line": line, "body": body}));
        let fields = json!({"event": event, "body": body, "comments": Value::from_iter(comments)});
        self.send_request(login, &format!("POST pulls/{number}/reviews"), fields);
    }

    /// Adds a finished Actions job to the pull request's head. `log` is the output of its main step.
    pub fn report_job(&self, number: u32, name: &str, conclusion: &str, log: &str) {
        let head = self.read_head_commit(number);
        let fields = json!({"head_sha": head, "name": name, "conclusion": conclusion, "log": log});
        self.send_request("writer[bot]", "POST check-runs", fields);
    }

    /// Sets a commit status of the pull request's head.
    pub fn report_status(&self, number: u32, context: &str, state: &str, description: &str) {
        let line = format!("POST statuses/{}", self.read_head_commit(number));
        let fields = json!({"context": context, "state": state, "description": description});
        self.send_request("writer[bot]", &line, fields);
    }

    fn read_head_commit(&self, number: u32) -> String {
        self.get_pull_request(number)["head"]["sha"].as_str().unwrap().to_owned()
    }
}
