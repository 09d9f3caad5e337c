//! Reads and writes the branches of the git remote that has the pull requests.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, ensure};
use tickoff_sys::git::{Oid, Repo};
use tickoff_sys::process::SpawnContext;

use crate::service::{capture_output, format_error};
use crate::slots::TaskContext;

pub struct Remote {
    pub repo: Rc<Repo>,
    pub name: String,
}

impl Remote {
    /// Returns the heads of the target branch and of tickoff's branches, by their names.
    pub async fn list_heads(&self) -> Result<HashMap<String, Oid>> {
        let arguments =
            ["--heads", "--", &self.name, &self.repo.branch_ref, "refs/heads/tickoff/*"];
        let listing = self.run_git("ls-remote", &arguments).await?;
        let heads = listing.lines().filter_map(|line| line.split_once("\trefs/heads/"));
        Ok(heads.map(|(commit, branch)| (branch.to_owned(), commit.to_owned())).collect())
    }

    /// Fetches `commit` unless it is present. It may belong to a branch that has been deleted.
    pub async fn fetch_commit(&self, commit: &str) -> Result<()> {
        if self.repo.objects.read_size(commit).await.is_ok() {
            return Ok(());
        }
        self.fetch_revision(commit).await
    }

    /// Fetches the target branch, whose tip is `tip`, unless its remote-tracking ref is there already.
    pub async fn fetch_target(&self, tip: &str) -> Result<()> {
        let tracking_ref = format!("refs/remotes/{}/{}", self.name, self.repo.branch_name());
        if self.repo.objects.resolve_revision(&tracking_ref).await.is_ok_and(|known| known == tip) {
            return Ok(());
        }
        self.fetch_revision(&format!("+{}:{tracking_ref}", self.repo.branch_ref)).await?;
        self.fetch_commit(tip).await
    }

    async fn fetch_revision(&self, refspec: &str) -> Result<()> {
        let options = ["--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        self.run_git("fetch", &[&options[..], &["--", &self.name, refspec]].concat())
            .await
            .map(drop)
    }

    /// Points `branch` at `commit`. Fails unless it is at `expected_head`, or is absent if that is
    /// `None`. The `pre-push` hook runs, because Git LFS uploads its files there.
    pub async fn push_branch(
        &self,
        branch: &str,
        commit: &str,
        expected_head: Option<&Oid>,
        context: &TaskContext<'_>,
    ) -> Result<()> {
        let reference = format!("refs/heads/{branch}");
        let expected_head = expected_head.map_or("", String::as_str);
        let mut command = self.repo.git.build_user_command();
        command.args(["-c", &format!("remote.{}.mirror=false", self.name)]);
        command.args(["push", "--no-follow-tags", "--recurse-submodules=no"]);
        command.arg(format!("--force-with-lease={reference}:{expected_head}"));
        command.args(["--", &self.name, &format!("{commit}:{reference}")]);
        command.env("GIT_TERMINAL_PROMPT", "0");
        let spawn_context =
            SpawnContext { directory: self.repo.root.clone(), ..Default::default() };
        context.run_command("git", &command, spawn_context).await?.ensure_passed(
            &format!("git push of {branch}"),
            "the work is saved; correct the cause, and run the same command again",
        )
    }

    async fn run_git(&self, subcommand: &str, arguments: &[&str]) -> Result<String> {
        let mut command = self.repo.git.command([subcommand]).into_command();
        command.args(arguments).env("GIT_TERMINAL_PROMPT", "0");
        let output = capture_output(command, None).await?;
        ensure!(output.status.success(), "git {subcommand} failed: {}", format_error(&output));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
