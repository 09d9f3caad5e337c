//! Pushes, fetches and deletes transfer refs on the git remote, with retries.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use tickoff_sys::git::{ObjectStore, Oid, Repo};
use tickoff_sys::process::CancelSource;
use tickoff_util::diagnostic::error_with_hint;
use tokio::time::Instant;

use super::batcher::{
    Batcher, FETCH_ARGUMENTS, GitRemote, GitRemoteError, PUSH_ARGUMENTS, TransferDirection,
};

/// The prefix of transfer refs, on the remote and in a worker's clone.
pub const TRANSFER_REF_PREFIX: &str = "refs/tickoff/fleet/";
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(100);
/// The attempt count for any failed git command. A command fails transiently while another process
/// creates a worktree in this repository, or packs refs on the remote.
const MIN_ATTEMPT_COUNT: u32 = 4;
/// git's exit code for a fatal error, such as a remote that does not respond.
const FATAL_EXIT_CODE: i32 = 128;

#[derive(Clone)]
pub struct RemoteClient {
    remote: Rc<GitRemote>,
    push_batcher: Batcher,
    fetch_batcher: Batcher,
    /// How long a request is retried while the remote is unreachable.
    retry_timeout: Duration,
    retry_cancel_source: Rc<CancelSource>,
}

impl RemoteClient {
    pub fn new(repo: &Repo, name: &str, retry_timeout: Duration) -> Self {
        let remote = Rc::new(GitRemote::new(repo, name));
        Self {
            push_batcher: Batcher::spawn(remote.clone(), PUSH_ARGUMENTS),
            fetch_batcher: Batcher::spawn(remote.clone(), FETCH_ARGUMENTS),
            remote,
            retry_timeout,
            retry_cancel_source: Rc::default(),
        }
    }

    /// Stops waiting for an unreachable remote, in all clones of this client.
    pub fn disable_retries(&self) {
        self.retry_cancel_source.cancel_gracefully();
    }

    pub fn name(&self) -> &str {
        &self.remote.name
    }

    /// Creates and deletes a test ref, so that a remote that rejects pushes fails at startup.
    pub async fn verify_push_access(&self, objects: &ObjectStore) -> Result<()> {
        let name = self.name();
        let get_urls =
            self.remote.git.command(["remote", "get-url", "--push", "--all", "--", name]);
        let urls = get_urls.read_text().await.map_err(|_| {
            error_with_hint(
                format!("the git remote `{name}` (--remote) does not exist"),
                "add it with `git remote add`, or name another with --remote",
            )
        })?;
        if urls.lines().count() > 1 {
            return Err(error_with_hint(
                format!(
                    "the git remote `{name}` has several push URLs, which would all receive unfinished work"
                ),
                "add a remote with one URL, and name it with --remote",
            ));
        }
        let empty_tree = objects.write_empty_tree()?;
        let commit = objects.write_commit(&empty_tree, &[], "Probe\n").await?;
        let reference = generate_ref_name();
        let client = Self { retry_timeout: Duration::ZERO, ..self.clone() };
        client.update_refs(&[(&reference, Some(&commit))]).await?;
        client.update_refs(&[(&reference, None)]).await
    }

    /// Sets each ref in `updates` to its commit, or deletes it if the commit is `None`.
    pub(super) async fn update_refs(&self, updates: &[(&String, Option<&Oid>)]) -> Result<()> {
        let refspecs = updates.iter().map(|(reference, commit)| match commit {
            Some(commit) => format!("+{commit}:{reference}"),
            None => format!("+:{reference}"),
        });
        self.push_refs(refspecs.collect(), TransferDirection::ToWorker).await
    }

    /// Sets `reference` to `commit` only if it exists, and returns whether it does. A coordinator
    /// deletes the ref of an expired lease, so a late push leaves nothing on the remote.
    /// `expected` is the ref's last known value.
    pub async fn update_existing_ref(
        &self,
        reference: &str,
        expected: Option<Oid>,
        commit: &Oid,
    ) -> Result<bool> {
        let compare_and_swap = async |old: &Oid| {
            let arguments = vec![
                format!("--force-with-lease={reference}:{old}"),
                format!("{commit}:{reference}"),
            ];
            self.push_refs(arguments, TransferDirection::ToCoordinator).await.map(|()| true)
        };
        let Some(expected) = expected else {
            return match self.read_ref(reference).await? {
                Some(current) => compare_and_swap(&current).await,
                None => Ok(false),
            };
        };
        let Err(push_error) = compare_and_swap(&expected).await else { return Ok(true) };
        // The response to an earlier push may have been lost, which makes `expected` stale.
        match self.read_ref(reference).await {
            Ok(None) => Ok(false),
            Ok(Some(current)) if current != expected => compare_and_swap(&current).await,
            Ok(Some(_)) | Err(_) => Err(push_error),
        }
    }

    /// Fetches the objects of `reference` without setting a local ref. `common_commit` is a recent
    /// commit that both sides have.
    pub async fn fetch_objects(
        &self,
        reference: &str,
        common_commit: Option<&Oid>,
        direction: TransferDirection,
    ) -> Result<()> {
        let mut arguments =
            Vec::from_iter(common_commit.map(|commit| format!("--negotiation-tip={commit}")));
        arguments.push(reference.into());
        self.submit_with_retries(&self.fetch_batcher, arguments, direction).await.map_err(|error| {
            error_with_hint(
                format!("cannot fetch from {}: {}", self.name(), error.message),
                "check that `git fetch` works here without a prompt, and that all machines use one remote",
            )
        })
    }

    /// Returns the commit of `reference` on the remote, or `None` if the ref does not exist.
    pub(super) async fn read_ref(&self, reference: &str) -> Result<Option<Oid>> {
        match self.remote.run_command(&["ls-remote", "--quiet"], &[reference.into()]).await {
            Ok(output) => {
                let commit = output.lines().find_map(|line| line.strip_suffix(reference));
                Ok(commit.map(|commit| commit.trim().into()))
            }
            Err(error) => bail!("cannot reach {}: {}", self.name(), error.message),
        }
    }

    async fn push_refs(&self, arguments: Vec<String>, direction: TransferDirection) -> Result<()> {
        self.submit_with_retries(&self.push_batcher, arguments, direction).await.map_err(|error| {
            error_with_hint(
                format!("cannot push to {}: {}", self.name(), error.message),
                "check that this machine has permission to create and delete refs under refs/tickoff/ there, without a prompt",
            )
        })
    }

    async fn submit_with_retries(
        &self,
        batcher: &Batcher,
        arguments: Vec<String>,
        direction: TransferDirection,
    ) -> Result<(), GitRemoteError> {
        let deadline = Instant::now() + self.retry_timeout;
        let cancel_token = self.retry_cancel_source.create_token();
        let mut attempt_count = 0;
        loop {
            let Err(error) = batcher.submit_request(arguments.clone(), direction).await else {
                return Ok(());
            };
            attempt_count += 1;
            tracing::debug!(attempt_count, exit_code = error.exit_code, "transfer failed");
            let delay =
                tokio::time::sleep(INITIAL_RETRY_DELAY * 2u32.pow(attempt_count.min(7) - 1));
            let is_unreachable = error.exit_code == Some(FATAL_EXIT_CODE)
                && !error.message.contains("couldn't find remote ref");
            if error.exit_code.is_some() && attempt_count < MIN_ATTEMPT_COUNT {
                delay.await;
            } else if is_unreachable && !cancel_token.is_cancelled() && Instant::now() < deadline {
                cancel_token.run_until_cancelled(delay).await;
            } else {
                return Err(error);
            }
        }
    }
}

pub(super) fn generate_ref_name() -> String {
    format!("{TRANSFER_REF_PREFIX}{}", uuid::Uuid::new_v4().simple())
}
