//! Decides whether there is anything to publish, and pushes the branch.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_core::github::BranchReport;
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::Repo;
use tickoff_sys::process::SpawnContext;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::format_count;

use super::pull_request::BranchPullRequest;
use crate::run::{PublishScope, RunContext};
use crate::slots::TaskContext;
use crate::source::TaskSource;
use crate::state_paths;
use crate::status::{RunHistory, RunPhase, StatusReport, TaskStatus};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PublishMode {
    Disabled,
    Push,
    /// Pushes the branch, and opens or updates its pull request.
    PullRequest,
    /// Gives each task a pull request, and never pushes the branch.
    PullRequestPerTask,
}

pub struct Publisher {
    repo: Rc<Repo>,
    remote: String,
    pull_request: Option<BranchPullRequest>,
    /// Kept between publications, so that each reads only the journal's new events.
    history: RefCell<Option<RunHistory>>,
    /// Whether the last publication has failed. A pushed branch may then still lack its pull request.
    has_failed: Cell<bool>,
}

impl Publisher {
    /// Validates the remote and `gh` at the start of a run, so that it does not fail only at its end.
    /// Returns `None` if `mode` does not push the branch.
    pub async fn prepare(
        repo: &Rc<Repo>,
        mode: PublishMode,
        source: &Rc<dyn TaskSource>,
    ) -> Result<Option<Self>> {
        if matches!(mode, PublishMode::Disabled | PublishMode::PullRequestPerTask) {
            return Ok(None);
        }
        let remote = find_push_remote(repo).await?;
        tracing::debug!(?mode, "the branch will be published");
        let pull_request = if mode == PublishMode::PullRequest {
            let pull_request = BranchPullRequest::prepare(repo, &remote, source.clone()).await;
            Some(pull_request.context("cannot use --pr")?)
        } else {
            None
        };
        Ok(Some(Self {
            repo: repo.clone(),
            remote,
            pull_request,
            history: RefCell::default(),
            has_failed: Cell::default(),
        }))
    }

    /// Publishes the branch, unless no task has landed. `format_body` renders a pull request's body.
    pub async fn publish_branch(
        &self,
        run: &RunContext,
        scope: PublishScope,
        format_body: fn(&StatusReport) -> String,
    ) -> Result<()> {
        // This precedes the choice of the commit, so that the work of each issue is pushed.
        let closed_issue_ids = match &self.pull_request {
            Some(pull_request) => pull_request.list_closed_issues().await?,
            None => Vec::new(),
        };
        let commit = match scope {
            PublishScope::Branch => {
                Some(self.repo.objects.resolve_revision(&self.repo.branch_ref).await?)
            }
            PublishScope::LandedCommits => self.find_unpushed_landing().await?,
        };
        let is_retry = self.has_failed.get() && self.pull_request.is_some();
        if commit.is_none() && !is_retry {
            return Ok(());
        }
        // A report lists every task, so a push after a landing does without one.
        let needs_report = scope == PublishScope::Branch || self.pull_request.is_some();
        let report = if needs_report { Some(self.build_final_report(run).await) } else { None };
        let landed_count =
            report.as_ref().map(|report| report.filter_by_status(&[TaskStatus::Landed]).count());
        if landed_count == Some(0) && scope == PublishScope::Branch {
            run.journal.warn("no task of this plan has landed, so nothing is pushed");
            return Ok(());
        }
        let job = async |context: &TaskContext| {
            let _lock =
                FileLock::acquire(&state_paths::get_publish_lock_file(&self.repo.state_directory))
                    .await?;
            let mut message = format!("{} is pushed to {}", self.repo.branch_name(), self.remote);
            if let Some(landed_count) = landed_count {
                message += &format!(", with {}", format_count(landed_count, "task"));
            }
            let (Some(pull_request), Some(report)) = (&self.pull_request, &report) else {
                self.push_commit(commit.as_deref(), context).await?;
                return Ok(((), Some(message)));
            };
            let latest = run_request(context, pull_request.find_latest()).await;
            // Another push would restore the branch that the merge has deleted.
            if let Ok(Some(latest)) = &latest
                && let Some(head) = commit.clone().or(self.find_pushed_commit().await)
                && let Some(message) = latest.describe_final_state(&head)
            {
                return Ok(((), Some(message)));
            }
            // The work is pushed even if the API is unavailable.
            self.push_commit(commit.as_deref(), context).await?;
            let is_finished = report.phase == RunPhase::Finished;
            let report =
                BranchReport { markdown: format_body(report), is_finished, closed_issue_ids };
            let update = async { pull_request.create_or_update(latest?, &report).await };
            let url = run_request(context, update)
                .await
                .with_context(|| format!("{message}, but its pull request is not up to date"))?;
            Ok(((), Some(format!("{message}\n{url}"))))
        };
        let result =
            run.run_background_job("push", "pushing the branch", &run.cancel_token, job).await;
        self.has_failed.set(result.is_err());
        result
    }

    fn format_tracking_ref(&self) -> String {
        format!("refs/remotes/{}/{}", self.remote, self.repo.branch_name())
    }

    async fn find_pushed_commit(&self) -> Option<String> {
        self.repo.objects.resolve_revision(&self.format_tracking_ref()).await.ok()
    }

    /// Returns the newest commit of the branch that has a trailer of tickoff, unless the remote's
    /// branch is known to contain it.
    async fn find_unpushed_landing(&self) -> Result<Option<String>> {
        let pushed = format!("^{}", self.format_tracking_ref());
        let options = [
            "rev-list",
            "-1",
            "--first-parent",
            "--ignore-missing",
            "--grep=^Tickoff-[A-Za-z-]*: ",
        ];
        let arguments =
            options.into_iter().chain([self.repo.branch_ref.as_str(), pushed.as_str(), "--"]);
        let commit = self.repo.git.command(arguments).read_text().await?;
        Ok(Some(commit).filter(|commit| !commit.is_empty()))
    }

    /// Returns the report of the run's history, with the phase that it will have once `run` has ended.
    async fn build_final_report(&self, run: &RunContext) -> StatusReport {
        let Some(history_id) = run.history_id.clone() else { return StatusReport::default() };
        let open = || RunHistory::open(&self.repo.root, &self.repo.state_directory, history_id);
        let mut history = self.history.take().unwrap_or_else(open);
        history.refresh();
        if self.pull_request.is_some() {
            history.load_changes().await;
        }
        let mut report = history.build_report(jiff::Timestamp::now());
        self.history.replace(Some(history));
        let done_count = report.filter_by_status(&[TaskStatus::Landed, TaskStatus::Done]).count();
        report.phase = if done_count == report.tasks.len() {
            RunPhase::Finished
        } else {
            RunPhase::Unfinished
        };
        report
    }

    /// Uses an explicit refspec, so that no git setting can force the push or add other refs.
    async fn push_commit(&self, commit: Option<&str>, context: &TaskContext<'_>) -> Result<()> {
        let Some(commit) = commit else { return Ok(()) };
        let git = &self.repo.git;
        let mut command = git.build_user_command();
        command.args(["-c", &format!("remote.{}.mirror=false", self.remote)]);
        // With `only`, git would push the submodules but not the branch, and report success.
        let submodule_mode = git.command(["config", "push.recurseSubmodules"]).read_text().await;
        if submodule_mode.is_ok_and(|mode| mode == "only") {
            command.args(["-c", "push.recurseSubmodules=on-demand"]);
        }
        let refspec = format!("{commit}:{}", self.repo.branch_ref);
        command.args(["push", "--no-follow-tags", "--", &self.remote, &refspec]);
        command.env("GIT_TERMINAL_PROMPT", "0");
        let spawn_context =
            SpawnContext { directory: self.repo.root.clone(), ..Default::default() };
        context.run_command("git", &command, spawn_context).await?.ensure_passed(
            "git push",
            "the work has landed locally; merge the remote's commits or authenticate, then push manually",
        )
    }
}

/// Runs `request` to GitHub until the run is cancelled.
async fn run_request<T>(
    context: &TaskContext<'_>,
    request: impl Future<Output = Result<T>>,
) -> Result<T> {
    context.cancel_token.run_until_cancelled(request).await.context("the run was interrupted")?
}

/// Returns the remote that `git push` would use for the branch. Fails if it does not exist.
pub(crate) async fn find_push_remote(repo: &Repo) -> Result<String> {
    let branch = repo.branch_name();
    let keys_by_precedence = [
        format!("branch.{branch}.pushRemote"),
        "remote.pushDefault".to_owned(),
        format!("branch.{branch}.remote"),
    ];
    let mut remote = "origin".to_owned();
    for key in keys_by_precedence {
        // The remote `.` is the local repository.
        if let Ok(value) = repo.git.command(["config", "--get", &key]).read_text().await
            && value != "."
        {
            remote = value;
            break;
        }
    }
    if repo.git.command(["remote", "get-url", "--", &remote]).run().await.is_err() {
        return Err(error_with_hint(
            format!("cannot push: git remote `{remote}` does not exist"),
            "add it with `git remote add`",
        ));
    }
    Ok(remote)
}
