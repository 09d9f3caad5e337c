//! Runs `git push` and `git fetch` in batches. Requests that arrive during one command share the
//! next, so the number of connections does not grow with the number of agents.

use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use tickoff_sys::git::{Git, Repo};
use tickoff_sys::process::{CancelToken, CommandResult, ProcessExit, SpawnContext, run_logged};
use tickoff_util::text::truncate_line;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::Instant;

const COMMAND_TIMEOUT: Duration = Duration::from_mins(10);
const MAX_BATCH_SIZE: usize = 200;
const MAX_BATCH_DELAY: Duration = Duration::from_secs(3);
const MAX_ERROR_CHARS: usize = 600;

pub const PUSH_ARGUMENTS: &[&str] =
    &["push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
pub const FETCH_ARGUMENTS: &[&str] = &[
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-prune",
    "--no-write-fetch-head",
    "--no-recurse-submodules",
    "--refmap=",
    // In a partial clone, the blobs would stay on the remote, under a ref that is then deleted.
    "--no-filter",
];

#[derive(Clone, Copy, PartialEq)]
pub enum TransferDirection {
    /// The transfer is urgent, because an agent permit is idle until it completes.
    ToWorker,
    /// The transfer can be delayed, because the next task already has the agent permit.
    ToCoordinator,
}

pub struct GitRemoteError {
    pub message: String,
    /// `None` if git did not start, was killed or timed out.
    pub exit_code: Option<i32>,
}

/// Runs git commands against one remote.
pub struct GitRemote {
    pub git: Git,
    pub name: String,
    /// The LFS object directory, which exists only if Git LFS has stored a file.
    lfs_directory: PathBuf,
}

impl GitRemote {
    pub fn new(repo: &Repo, name: &str) -> Self {
        Self {
            git: repo.git.clone(),
            name: name.into(),
            lfs_directory: repo.common_dir.join("lfs/objects"),
        }
    }

    /// Runs `subcommand` with `arguments`, which are options and refspecs, and returns its output.
    /// It runs under a supervisor, so that ssh can neither prompt nor outlive tickoff.
    pub async fn run_command(
        &self,
        subcommand: &[&str],
        arguments: &[String],
    ) -> Result<String, GitRemoteError> {
        let (options, refspecs): (Vec<_>, Vec<_>) =
            arguments.iter().partition(|argument| argument.starts_with("--"));
        let no_mirror = format!("remote.{}.mirror=false", self.name);
        let mut command =
            self.git.command([&["-c", &no_mirror], subcommand].concat()).into_command();
        command
            .args(options)
            .args(["--", &self.name])
            .args(refspecs)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C");
        let run = async {
            let directory = tempfile::tempdir().context("cannot create a temporary directory")?;
            let log_path = directory.path().join("log");
            let spawn_context =
                SpawnContext { directory: self.git.work_tree.clone(), ..SpawnContext::default() };
            let result = run_logged(
                &command,
                Stdio::null(),
                &spawn_context,
                &log_path,
                COMMAND_TIMEOUT,
                &CancelToken::never(),
            )
            .await?;
            anyhow::Ok((result, std::fs::read_to_string(log_path).unwrap_or_default()))
        };
        match run.await {
            Ok((CommandResult::Failed(exit, output), _)) => {
                let message = format!("{} ({})", output.excerpt, output.status);
                Err(GitRemoteError {
                    message: truncate_line(&message, MAX_ERROR_CHARS),
                    exit_code: if let ProcessExit::Code(code) = exit { Some(code) } else { None },
                })
            }
            Ok((_, output)) => Ok(output),
            Err(error) => Err(GitRemoteError { message: format!("{error:#}"), exit_code: None }),
        }
    }

    /// Runs a push or fetch. Hooks are disabled, so this uploads Git LFS objects itself.
    async fn transfer_refs(
        &self,
        subcommand: &[&str],
        arguments: &[String],
    ) -> Result<(), GitRemoteError> {
        if subcommand == PUSH_ARGUMENTS && self.lfs_directory.exists() {
            let commits: Vec<_> = arguments
                .iter()
                .filter(|argument| !argument.starts_with("--"))
                .filter_map(|refspec| refspec.trim_start_matches('+').split(':').next())
                .filter(|source| !source.is_empty())
                .map(str::to_owned)
                .collect();
            if !commits.is_empty() {
                // A file that this clone has never downloaded is already on the remote.
                let lfs_push = ["-c", "lfs.allowIncompletePush=true", "lfs", "push"];
                self.run_command(&lfs_push, &commits).await?;
            }
        }
        self.run_command(subcommand, arguments).await.map(drop)
    }
}

struct TransferRequest {
    arguments: Vec<String>,
    direction: TransferDirection,
    result_sender: oneshot::Sender<Result<(), GitRemoteError>>,
}

/// The queue of requests for one git subcommand.
#[derive(Clone)]
pub struct Batcher {
    requests: UnboundedSender<TransferRequest>,
}

impl Batcher {
    pub fn spawn(remote: Rc<GitRemote>, subcommand: &'static [&'static str]) -> Self {
        let (requests, receiver) = unbounded_channel();
        tokio::task::spawn_local(run_batches(remote, subcommand, receiver));
        Self { requests }
    }

    /// Adds `arguments` to the next batch, and waits for its result.
    pub async fn submit_request(
        &self,
        arguments: Vec<String>,
        direction: TransferDirection,
    ) -> Result<(), GitRemoteError> {
        let (result_sender, result) = oneshot::channel();
        // If the request is dropped, `result` reports that.
        _ = self.requests.send(TransferRequest { arguments, direction, result_sender });
        result
            .await
            .map_err(|error| GitRemoteError { message: error.to_string(), exit_code: None })?
    }
}

async fn run_batches(
    remote: Rc<GitRemote>,
    subcommand: &'static [&'static str],
    mut requests: UnboundedReceiver<TransferRequest>,
) {
    let mut batch = Vec::new();
    while requests.recv_many(&mut batch, MAX_BATCH_SIZE).await > 0 {
        batch.retain(|request| !request.result_sender.is_closed());
        let started_at = Instant::now();
        let can_delay =
            batch.iter().all(|request| request.direction == TransferDirection::ToCoordinator);
        let arguments: Vec<_> =
            batch.iter().flat_map(|request| request.arguments.clone()).collect();
        let has_batch_succeeded =
            batch.len() > 1 && remote.transfer_refs(subcommand, &arguments).await.is_ok();
        // One bad ref can fail the whole batch, so each request is then run separately.
        for request in batch.drain(..) {
            let result = match has_batch_succeeded {
                true => Ok(()),
                false => remote.transfer_refs(subcommand, &request.arguments).await,
            };
            _ = request.result_sender.send(result);
        }
        // The delay is proportional to the batch's duration. A slow remote therefore gets fewer
        // `ToCoordinator` batches, and has more capacity for `ToWorker` transfers.
        if can_delay {
            tokio::time::sleep(MAX_BATCH_DELAY.min(2 * started_at.elapsed())).await;
        }
    }
}
