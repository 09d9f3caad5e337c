//! Prevents the machine from sleeping during a run, with the platform's own tool.

use std::process::Stdio;
use std::time::Duration;

use super::{CancelToken, CurrentPlatform, Platform, ProcessTree, SpawnContext, StdioStreams};

/// A run shorter than this ends before any machine sleeps, so it starts no inhibitor.
const INHIBIT_DELAY: Duration = Duration::from_secs(2);

/// Runs `work` while system sleep is inhibited. A failure to inhibit is ignored: it occurs over SSH
/// and in containers, where sleep is not a concern.
pub async fn run_with_sleep_inhibited<T>(work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(output) = tokio::time::timeout(INHIBIT_DELAY, &mut work).await {
        return output;
    }
    let command = CurrentPlatform::build_sleep_inhibitor();
    let streams =
        StdioStreams { stdin: Stdio::null(), stdout: Stdio::null(), stderr: Stdio::null() };
    let inhibitor = ProcessTree::spawn(
        &command,
        &SpawnContext { directory: "/".into(), ..SpawnContext::default() },
        streams,
    );
    if let Err(error) = &inhibitor {
        tracing::debug!(%error, "cannot inhibit system sleep");
    }
    let output = work.await;
    if let Ok(mut inhibitor) = inhibitor {
        _ = inhibitor.wait(Duration::ZERO, &CancelToken::never(), std::future::ready(())).await;
    }
    output
}
