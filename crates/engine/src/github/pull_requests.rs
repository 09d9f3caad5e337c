//! Reads and writes the pull requests from the branches of one git remote.
//!
//! A poll is one GraphQL request for 50 pull requests. Conditional REST requests would take three
//! for each, because a finished check changes no entity tag of its pull request.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::BufRead;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tickoff_core::github::{
    Discussion, DiscussionVersion, Feedback, JobLog, ListedPullRequest, NewPullRequest,
    PullRequest, PullRequestNode, PullRequestState, PullRequestSummary, PullRequestUpdate,
    Repository, RepositoryName, format_comment, format_pull_requests_query,
};
use tickoff_sys::git::Git;
use tickoff_sys::process::build_excerpt;
use tickoff_util::diagnostic::error_with_hint;

use super::api::{GitHubApi, encode_component};
use super::permissions::PermissionCache;
use crate::service::{Outage, retry_briefly};

const PULL_REQUESTS_PER_QUERY: usize = 50;
/// The REST API cannot change whether a pull request is a draft.
const MARK_READY_MUTATION: &str = "mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId }
}";
/// A part of the error for a repository whose billing plan has no drafts.
const UNSUPPORTED_DRAFT_MESSAGE: &str = "Draft pull requests are not supported";

pub struct PullRequestClient {
    api: GitHubApi,
    /// The repository that has the pull requests.
    base_repository: Repository,
    /// The repository to which branches are pushed.
    head_repository: Repository,
    permissions: PermissionCache,
    /// The feedback on each open pull request of the last poll.
    feedback: RefCell<HashMap<u32, (DiscussionVersion, Vec<Feedback>)>>,
}

impl PullRequestClient {
    /// Selects the repository that `gh` uses in `root`, for branches that are pushed to `remote`.
    /// Fails if `gh` is missing or is not logged in.
    pub async fn connect(git: &Git, root: &Path, remote: &str) -> Result<Self> {
        let api = retry_briefly(async || GitHubApi::connect(root).await).await?;
        let base_repository = retry_briefly(async || api.read_repository().await).await?;
        let head_repository = match find_push_repository(git, remote).await {
            Some(name) if name.to_string() != base_repository.full_name => {
                let repository = retry_briefly(async || api.find_repository(&name).await).await?;
                repository.ok_or_else(|| {
                    error_with_hint(
                        format!("git remote `{remote}` names {name}, which `gh` cannot find"),
                        "check `git remote -v` and `gh auth status`",
                    )
                })?
            }
            _ => base_repository.clone(),
        };
        Ok(Self {
            api,
            base_repository,
            head_repository,
            permissions: PermissionCache::default(),
            feedback: RefCell::default(),
        })
    }

    pub fn get_default_branch(&self) -> &str {
        &self.base_repository.default_branch
    }

    pub fn get_head_repository(&self) -> &Repository {
        &self.head_repository
    }

    /// Returns whether branches are pushed to another repository than that of the pull requests.
    pub fn is_fork(&self) -> bool {
        self.head_repository.id != self.base_repository.id
    }

    pub fn get_poll_interval(&self) -> Duration {
        self.api.get_poll_interval()
    }

    /// Returns whether the repository of the pull requests has the branch `name`.
    pub async fn has_branch(&self, name: &str) -> Result<bool> {
        Ok(self.api.find_branch_tip(name).await?.is_some())
    }

    /// Returns the open pull request from `head_branch`, or else the newest one.
    pub async fn find_pull_request(&self, head_branch: &str) -> Result<Option<PullRequestSummary>> {
        let summaries = list_pull_requests(&self.api, &self.head_repository, head_branch).await?;
        Ok(summaries.into_iter().min_by_key(|summary| summary.state != PullRequestState::Open))
    }

    /// Returns the open pull request from the same branch if there is one, as after a lost response.
    pub async fn create_pull_request(
        &self,
        request: &NewPullRequest<'_>,
    ) -> Result<PullRequestSummary> {
        let mut fields = request.build_fields(&self.head_repository, &self.base_repository);
        let mut result = self.api.write("POST", "/pulls", &fields, None).await;
        if result.as_ref().is_err_and(|error| error.to_string().contains(UNSUPPORTED_DRAFT_MESSAGE))
        {
            fields["draft"] = false.into();
            result = self.api.write("POST", "/pulls", &fields, None).await;
        }
        match result {
            Ok(body) => Ok(ListedPullRequest::deserialize(body)?.into_summary()),
            Err(error) if error.is::<Outage>() => Err(error),
            Err(error) => {
                let existing = self.find_pull_request(request.head_branch).await?;
                existing.filter(|summary| summary.state == PullRequestState::Open).ok_or(error)
            }
        }
        .with_context(|| format!("cannot open a pull request from {}", request.head_branch))
    }

    pub async fn update_pull_request(
        &self,
        number: u32,
        update: &PullRequestUpdate<'_>,
    ) -> Result<()> {
        let path = format!("/pulls/{number}");
        let result = self.api.write("PATCH", &path, &update.build_fields(), None).await;
        result.map(drop).with_context(|| format!("cannot update pull request #{number}"))
    }

    /// Marks a draft as ready for review.
    pub async fn mark_ready(&self, number: u32) -> Result<()> {
        let body: Value = self.api.get(&format!("/pulls/{number}")).await?.unwrap_or_default();
        let Some(id) = body["node_id"].as_str().filter(|_| body["draft"] == true) else {
            return Ok(());
        };
        let result = self.api.mutate(MARK_READY_MUTATION, id).await;
        result.with_context(|| format!("cannot mark pull request #{number} as ready for review"))
    }

    /// Posts `markdown`, unless a comment with this `id` has been posted. It is never read as feedback.
    pub async fn add_comment(&self, number: u32, id: &str, markdown: &str) -> Result<()> {
        if self.read_discussion(number).await?.has_own_comment(id) {
            return Ok(());
        }
        let (path, body) = (format!("/issues/{number}/comments"), format_comment(id, markdown));
        let result = self.api.write("POST", &path, &json!({"body": body}), None).await;
        result.map(drop).with_context(|| format!("cannot comment on pull request #{number}"))
    }

    /// Returns those of the pull requests with these `numbers` that exist, in the same order.
    pub async fn read_pull_requests(&self, numbers: &[u32]) -> Result<Vec<PullRequest>> {
        let mut pull_requests = Vec::new();
        for batch in numbers.chunks(PULL_REQUESTS_PER_QUERY) {
            let fields: HashMap<String, Option<PullRequestNode>> =
                self.api.query(&format_pull_requests_query(batch), &[]).await?;
            let mut nodes = Vec::from_iter(fields.into_values().flatten());
            nodes.sort_by_key(|node| batch.iter().position(|&number| number == node.number));
            for mut node in nodes {
                while let Some(query) = node.format_next_checks_query() {
                    node.append_checks(self.api.query(&query, &[]).await?);
                }
                let feedback = self.read_feedback(&node).await?;
                pull_requests.push(node.into_pull_request(feedback));
            }
        }
        Ok(pull_requests)
    }

    /// Makes no request unless the discussion of an open pull request has entries and has changed.
    async fn read_feedback(&self, node: &PullRequestNode) -> Result<Vec<Feedback>> {
        let cached = self.feedback.borrow_mut().remove(&node.number);
        if node.state != PullRequestState::Open || node.discussion_version.is_empty() {
            return Ok(Vec::new());
        }
        let feedback = match cached {
            Some((version, feedback)) if version == node.discussion_version => feedback,
            _ => {
                let discussion = self.read_discussion(node.number).await?;
                self.permissions.refresh(&self.api, discussion.iter_logins()).await?;
                discussion.list_feedback(&|login| self.permissions.is_collaborator(login))
            }
        };
        let entry = (node.discussion_version.clone(), feedback.clone());
        self.feedback.borrow_mut().insert(node.number, entry);
        Ok(feedback)
    }

    async fn read_discussion(&self, number: u32) -> Result<Discussion> {
        let mut discussion = Discussion::default();
        let mut next_query = Some(Discussion::format_first_query(number));
        while let Some(query) = next_query {
            let repository: Value = self.api.query(&query, &[]).await?;
            let page = Option::deserialize(&repository["pullRequest"])?;
            discussion.append_page(page.unwrap_or_default());
            next_query = discussion.format_next_query(number);
        }
        Ok(discussion)
    }

    /// Returns an excerpt of the failed steps of an Actions job, or `None` if its log has expired.
    pub async fn read_job_log(&self, job_id: u64) -> Result<Option<String>> {
        let Some(reader) = self.api.download(&format!("/actions/jobs/{job_id}/logs")).await? else {
            return Ok(None);
        };
        let read_excerpt = move || -> Result<String> {
            let mut log = JobLog::default();
            for line in reader.split(b'\n') {
                log.append_line(&String::from_utf8_lossy(&line?));
            }
            Ok(build_excerpt(log.into_failed_output().as_bytes()))
        };
        tokio::task::spawn_blocking(read_excerpt).await?.map(Some)
    }
}

/// Returns the newest 100 pull requests from `branch` of `head_repository`, newest first. The
/// request is conditional.
pub async fn list_pull_requests(
    api: &GitHubApi,
    head_repository: &Repository,
    branch: &str,
) -> Result<Vec<PullRequestSummary>> {
    let head = encode_component(&format!("{}:{branch}", head_repository.get_owner()));
    let listed: Vec<ListedPullRequest> =
        api.poll(&format!("/pulls?state=all&head={head}&per_page=100")).await?;
    // An organization can own both a repository and its fork.
    let listed = listed.into_iter().filter(|listed| listed.has_head_in(head_repository));
    Ok(listed.map(ListedPullRequest::into_summary).collect())
}

/// Returns `None` if no URL of `remote` names a repository on a host.
async fn find_push_repository(git: &Git, remote: &str) -> Option<RepositoryName> {
    let effective_url =
        git.command(["remote", "get-url", "--push", "--", remote]).read_text().await;
    if let Some(repository) = RepositoryName::from_url(&effective_url.ok()?) {
        return Some(repository);
    }
    // `insteadOf` may have rewritten the URL to that of a local mirror.
    let key = format!("remote.{remote}.url");
    RepositoryName::from_url(&git.command(["config", "--get", &key]).read_text().await.ok()?)
}
