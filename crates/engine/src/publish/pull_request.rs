//! The one pull request of `--pr`, whose body is the run's report.

use std::rc::Rc;

use anyhow::Result;
use tickoff_core::github::{
    BranchReport, NewPullRequest, PullRequestState, PullRequestSummary, PullRequestUpdate,
};
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::error_with_hint;

use crate::github::PullRequestClient;
use crate::service::retry_briefly;
use crate::source::TaskSource;

pub struct BranchPullRequest {
    client: PullRequestClient,
    source: Rc<dyn TaskSource>,
    head_branch: String,
    base_branch: String,
}

impl BranchPullRequest {
    /// Fails if a pull request from the branch of `repo` at `remote` could not be opened.
    pub async fn prepare(repo: &Repo, remote: &str, source: Rc<dyn TaskSource>) -> Result<Self> {
        let client = PullRequestClient::connect(&repo.git, &repo.root, remote).await?;
        let head_branch = repo.branch_name().to_owned();
        if head_branch == client.get_head_repository().default_branch {
            return Err(error_with_hint(
                format!("cannot open a pull request from the default branch {head_branch}"),
                "land on another branch with --branch NAME",
            ));
        }
        let current_branch = repo.git.command(["branch", "--show-current"]).read_text().await?;
        let base_branch = Some(current_branch)
            .filter(|branch| !branch.is_empty() && *branch != head_branch)
            .unwrap_or_else(|| client.get_default_branch().into());
        if !retry_briefly(async || client.has_branch(&base_branch).await).await? {
            return Err(error_with_hint(
                format!("the pull request's base, {base_branch}, is not a branch on GitHub"),
                "push it, or check out the branch into which the work is to be merged",
            ));
        }
        if let Some(tracker) = source.as_outside_tracker() {
            tracker.require_merge(client.get_head_repository());
        }
        Ok(Self { client, source, head_branch, base_branch })
    }

    /// Returns the branch's open pull request, or else its newest one.
    pub async fn find_latest(&self) -> Result<Option<PullRequestSummary>> {
        retry_briefly(async || self.client.find_pull_request(&self.head_branch).await).await
    }

    /// Returns the issues whose work is on the branch, and that its merge is to close.
    pub async fn list_closed_issues(&self) -> Result<Vec<String>> {
        let Some(tracker) = self.source.as_outside_tracker() else { return Ok(Vec::new()) };
        self.source.load_tasks().await?;
        Ok(tracker.list_unmerged_issues())
    }

    /// Updates `latest` if it is open, and otherwise creates a pull request. Returns its URL.
    pub async fn create_or_update(
        &self,
        latest: Option<PullRequestSummary>,
        report: &BranchReport,
    ) -> Result<String> {
        let (body, closed_issue_ids) = (&report.format_body(), &report.closed_issue_ids);
        let Some(open) = latest.filter(|latest| latest.state == PullRequestState::Open) else {
            let request = NewPullRequest {
                head_branch: &self.head_branch,
                base_branch: &self.base_branch,
                title: &self.get_title(),
                body,
                closed_issue_ids,
                is_draft: !report.is_finished,
            };
            let created = retry_briefly(async || self.client.create_pull_request(&request).await);
            return Ok(created.await?.url);
        };
        // This comes first, because the new body records that it has been done.
        if report.should_mark_ready(&open) {
            retry_briefly(async || self.client.mark_ready(open.number).await).await?;
        }
        let update = PullRequestUpdate { body: Some(body), closed_issue_ids, ..Default::default() };
        retry_briefly(async || self.client.update_pull_request(open.number, &update).await).await?;
        Ok(open.url)
    }

    /// Returns the plan's first top-level heading, or its file name.
    fn get_title(&self) -> String {
        let plan = self.source.get_cached_plan();
        let plan_context = plan.get_context();
        let heading = plan_context.lines().find_map(|line| line.strip_prefix("# "));
        let file_name = self.source.path().file_name().unwrap_or_default().to_string_lossy();
        heading.unwrap_or(&file_name).to_owned()
    }
}
