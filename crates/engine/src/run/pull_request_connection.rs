//! The clients and the state that all reconciliations of a run with `--pr-per-task` share.

mod remote;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;
use tickoff_core::outcome::TaskResult;
use tickoff_core::plan::TaskKey;
use tickoff_sys::git::Repo;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::format_count;
use tokio::sync::{Mutex, Notify};

use self::remote::Remote;
use super::context::RunContext;
use crate::github::PullRequestClient;

pub struct PullRequestConnection {
    pub(super) client: PullRequestClient,
    pub(super) remote: Remote,
    /// The results that the next pass reports on their tasks' pull requests.
    pub(super) task_results: RefCell<Vec<(TaskKey, TaskResult)>>,
    /// Requests a pass before the next poll.
    pub(super) request: Notify,
    /// Held during a pass, so that the run does not end in the middle of one.
    pub(super) pass_lock: Mutex<()>,
    pub(super) is_finished: Cell<bool>,
    printed_warnings: RefCell<HashSet<String>>,
}

impl PullRequestConnection {
    /// Fails, before any agent starts, if the branch of `repo` cannot be the base of pull requests.
    pub async fn connect(repo: &Rc<Repo>, remote_name: String) -> Result<Self> {
        let client = PullRequestClient::connect(&repo.git, &repo.root, &remote_name).await?;
        if client.is_fork() {
            return Err(error_with_hint(
                format!(
                    "--pr-per-task cannot stack pull requests from {remote_name}, which is a fork"
                ),
                "push to the repository itself, or use --branch NAME --pr",
            ));
        }
        let remote = Remote { repo: repo.clone(), name: remote_name };
        ensure_branch_is_pushed(&remote).await?;
        Ok(Self {
            client,
            remote,
            task_results: RefCell::default(),
            request: Notify::new(),
            pass_lock: Mutex::default(),
            is_finished: Cell::new(false),
            printed_warnings: RefCell::default(),
        })
    }

    pub(super) fn handle_task_result(&self, task: &TaskKey, result: &TaskResult) {
        self.task_results.borrow_mut().push((task.clone(), result.clone()));
        self.request.notify_one();
    }

    /// Each pass finds the same problems again.
    pub(super) fn warn_once(&self, run: &RunContext, warning: String) {
        if self.printed_warnings.borrow_mut().insert(warning.clone()) {
            run.journal.warn(warning);
        }
    }
}

/// Work that builds on an unpushed commit would be incomplete in its pull request.
async fn ensure_branch_is_pushed(remote: &Remote) -> Result<()> {
    let Remote { repo, name } = remote;
    let branch = repo.branch_name();
    let Some(tip) = remote.list_heads().await?.remove(branch) else {
        return Err(error_with_hint(
            format!(
                "--pr-per-task opens pull requests against {branch}, which {name} does not have"
            ),
            "push the branch, or switch to the one into which you will merge",
        ));
    };
    remote.fetch_target(&tip).await?;
    let range = format!("{tip}..{}", repo.branch_ref);
    let count = repo.git.command(["rev-list", "--count", &range, "--"]).read_text().await?;
    match count.parse()? {
        0 => Ok(()),
        count => Err(error_with_hint(
            format!("{branch} has {} that {name} lacks", format_count(count, "commit")),
            "--pr-per-task builds on the remote's branch; push yours, or move the commits to another branch",
        )),
    }
}
