//! Publishes the work of a run with `--wait` as it lands, because such a run may never end.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use crate::run::context::RunContext;
use crate::run::plan_run::PlanRun;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(5 * 60);
const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);

/// The commits that a publication includes.
#[derive(Clone, Copy, PartialEq)]
pub enum PublishScope {
    /// The whole branch, at the end of a run.
    Branch,
    /// The branch up to tickoff's last commit. No check has run on the user's commits after it.
    LandedCommits,
}

/// Calls `publish` after each of `requests`, and again after each error. Returns when the sender of
/// `requests` has been dropped and no call is in progress.
pub async fn publish_on_request(
    plan_run: &PlanRun,
    mut requests: watch::Receiver<()>,
    publish: &impl AsyncFn(&RunContext, PublishScope) -> Result<()>,
) {
    let run = &plan_run.run;
    let mut retry_delay: Option<Duration> = None;
    loop {
        let timeout = retry_delay.unwrap_or(Duration::MAX);
        _ = tokio::time::timeout(timeout, requests.changed()).await;
        let has_run_ended = requests.has_changed().is_err();
        if has_run_ended || run.cancel_token.is_cancelled() {
            return;
        }
        retry_delay = match (Box::pin(publish(run, PublishScope::LandedCommits)).await, retry_delay)
        {
            (Ok(()), _) => {
                // A ticket is closed once its commit is pushed.
                if let Some(tracker) = plan_run.source.as_outside_tracker() {
                    tracker.request_synchronization();
                }
                None
            }
            (Err(_), _) if run.cancel_token.is_cancelled() => return,
            (Err(error), None) => {
                run.journal.warn(format!("cannot publish the branch; retrying: {error:#}"));
                Some(MIN_RETRY_DELAY)
            }
            (Err(error), Some(delay)) => {
                tracing::debug!(%error, "cannot publish the branch");
                Some(MAX_RETRY_DELAY.min(2 * delay))
            }
        };
    }
}
