//! Finds out which commits have been pushed or merged. It asks GitHub, because remote-tracking refs can be
//! missing or outdated, and can belong to a fork.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use tickoff_core::github::{PullRequestState, PullRequestSummary, Repository};
use tickoff_sys::git::{Git, Oid};

use crate::github::{GitHubApi, list_pull_requests};
use crate::service::Outage;

pub struct RemoteBranches {
    git: Git,
    default_branch: String,
    /// The repository to which the branch is pushed.
    head_repository: RefCell<Repository>,
    is_merge_required: Cell<bool>,
    /// For each branch or pull request, the last comparison that did not find its commit.
    failed_comparisons: RefCell<HashMap<String, String>>,
}

impl RemoteBranches {
    pub fn new(root: &Path, repository: Repository) -> Self {
        Self {
            git: Git::new(root),
            default_branch: repository.default_branch.clone(),
            head_repository: RefCell::new(repository),
            is_merge_required: Cell::new(false),
            failed_comparisons: RefCell::default(),
        }
    }

    pub fn require_merge(&self, head_repository: &Repository) {
        self.head_repository.replace(head_repository.clone());
        self.is_merge_required.set(true);
    }

    pub fn is_merge_required(&self) -> bool {
        self.is_merge_required.get()
    }

    /// Returns those of the local `commits` of `branch` that are neither on the default branch, nor
    /// in a merged pull request, nor on a pushed `branch` that needs no merge. They must be oldest first.
    pub async fn list_unpublished(
        &self,
        api: &GitHubApi,
        branch: &str,
        commits: Vec<Oid>,
    ) -> Result<Vec<Oid>> {
        let mut commits = self.list_unpushed(api, &self.default_branch, commits).await?;
        if commits.is_empty() || branch == self.default_branch {
            return Ok(commits);
        }
        let head_repository = self.head_repository.borrow().clone();
        let pull_requests = match list_pull_requests(api, &head_repository, branch).await {
            // A token for issues need not have the permission to read pull requests.
            Err(error) if !error.is::<Outage>() && !self.is_merge_required() => Vec::new(),
            result => result?,
        };
        // A squash or a rebase creates other commits, so only the pull request shows the merge.
        if let Some(merged) =
            pull_requests.iter().find(|listed| listed.state == PullRequestState::Merged)
        {
            commits = self.list_missing(api, &merged.url, &merged.head_commit, commits).await?;
        }
        if pull_requests.first().is_some_and(PullRequestSummary::is_unmerged_report) {
            self.is_merge_required.set(true);
        }
        if self.is_merge_required() {
            Ok(commits)
        } else {
            self.list_unpushed(api, branch, commits).await
        }
    }

    /// Returns those of `commits` that GitHub's `branch` lacks.
    async fn list_unpushed(
        &self,
        api: &GitHubApi,
        branch: &str,
        commits: Vec<Oid>,
    ) -> Result<Vec<Oid>> {
        if commits.is_empty() {
            return Ok(commits);
        }
        let Some(tip) = api.find_branch_tip(branch).await? else { return Ok(commits) };
        self.list_missing(api, branch, &tip, commits).await
    }

    /// Returns those of `commits` that are not ancestors of `tip`, whose branch or pull request is `name`.
    async fn list_missing(
        &self,
        api: &GitHubApi,
        name: &str,
        tip: &str,
        mut commits: Vec<Oid>,
    ) -> Result<Vec<Oid>> {
        let revisions = format!("{}\n^{tip}\n", commits.join("\n"));
        match self.git.command(["rev-list", "--stdin"]).input(revisions).read_text().await {
            Ok(output) => {
                let missing: HashSet<_> = output.lines().collect();
                commits.retain(|commit| missing.contains(commit.as_str()));
                Ok(commits)
            }
            // Someone else has pushed the tip, and it has not been fetched.
            Err(_) => {
                let contained_count = self.count_contained(api, name, tip, &commits).await?;
                Ok(commits.split_off(contained_count))
            }
        }
    }

    /// Returns how many of `commits` precede the first one that is not an ancestor of `tip`.
    async fn count_contained(
        &self,
        api: &GitHubApi,
        name: &str,
        tip: &str,
        commits: &[Oid],
    ) -> Result<usize> {
        for (index, commit) in commits.iter().enumerate() {
            let path = format!("/compare/{tip}...{commit}?per_page=1");
            if self.failed_comparisons.borrow().get(name) == Some(&path) {
                return Ok(index);
            }
            let comparison: Value = api.get(&path).await?.unwrap_or_default();
            if !matches!(comparison["status"].as_str(), Some("behind" | "identical")) {
                self.failed_comparisons.borrow_mut().insert(name.into(), path);
                return Ok(index);
            }
        }
        Ok(commits.len())
    }
}
