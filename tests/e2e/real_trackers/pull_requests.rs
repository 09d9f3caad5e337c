//! `--pr-per-task`, with the real `gh` and the mock GitHub.

mod feedback;
mod kills;
mod outside_commits;
mod questions;
mod stacks;
mod ticks;
mod whole_plan;

use super::github_project::GitHubProject;
use crate::test_project::*;

const COMMAND: &str = "plan.md --pr-per-task";
/// Nothing has failed, and work is pending.
const PENDING_EXIT_CODE: i32 = 3;

/// Returns a project whose tasks run in file order, so that each is stacked on the one before it.
fn create_stack(task_count: u8) -> GitHubProject {
    let github = GitHubProject::with_plan(&build_plan(task_count));
    github.protect_branch("main");
    github
}

impl GitHubProject {
    #[track_caller]
    fn run_pull_requests(&self, exit_code: i32) -> ProcessOutput {
        self.project.run_tickoff(COMMAND).assert_exit_code(exit_code).assert_output_lacks("cannot")
    }

    fn spawn_waiting_run(&self) -> TickoffProcess {
        self.project.spawn_tickoff(&format!("{COMMAND} --wait --keep-going"))
    }

    fn get_branch(&self, number: u32, side: &str) -> String {
        self.get_pull_request(number)[side]["ref"].as_str().unwrap().to_owned()
    }

    fn run_remote_git(&self, arguments: &str) -> String {
        self.project.run_shell(&format!(r#"git -C "$HOME/remote.git" {arguments}"#))
    }

    fn read_head(&self, number: u32) -> String {
        self.run_remote_git(&format!("rev-parse {}", self.get_branch(number, "head")))
    }

    fn read_head_file(&self, number: u32, path: &str) -> String {
        self.run_remote_git(&format!("show {}:{path}", self.get_branch(number, "head")))
    }

    /// Returns the paths in the diff that GitHub shows.
    fn list_changed_files(&self, number: u32) -> String {
        let [base, head] = ["base", "head"].map(|side| self.get_branch(number, side));
        self.run_remote_git(&format!("diff --name-only {base}...{head}")).replace('\n', " ")
    }

    /// Returns the number of the newest pull request whose title contains `text`.
    #[track_caller]
    fn find_number(&self, text: &str) -> u32 {
        let requests = self.list_pull_requests();
        let request =
            requests.iter().rfind(|request| request["title"].as_str().unwrap().contains(text));
        serde_json::from_value(request.expect(text)["number"].clone()).unwrap()
    }

    fn wait_for_pull_requests(&self, count: usize) {
        wait_until("pull requests", || self.list_pull_requests().len() >= count);
    }

    /// Runs `script` in a new clone that has `branch` checked out, and pushes the result.
    fn edit_branch(&self, branch: &str, script: &str) {
        self.project.run_shell(&format!(
            r#"cd "$(mktemp -d "$HOME/clone.XXXXXX")"; git clone -q -b {branch} "$HOME/remote.git" .
            {script}
            git push -q --force origin HEAD"#
        ));
    }
}
