//! The delays between attempts to reach an outside service.

use std::time::Duration;

use anyhow::{Error, Result};

const MAX_BACKOFF_DELAY: Duration = Duration::from_mins(5);
/// The limits of [`retry_briefly`].
const MAX_RETRIES: u32 = 3;
const MAX_RETRY_DELAY: Duration = Duration::from_secs(70);

/// An error that is expected to end by itself, such as a rate limit or a server error.
#[derive(Debug)]
pub struct Outage {
    pub message: String,
    /// The time for which the service accepts no request, if it is known.
    pub duration: Duration,
}

impl std::fmt::Display for Outage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Outage {}

/// Returns the delay after `error`, which follows `failure_count` consecutive failures.
pub fn compute_retry_delay(error: &Error, failure_count: u32) -> Duration {
    let backoff = Duration::from_secs(2u64.saturating_pow(failure_count)).min(MAX_BACKOFF_DELAY);
    backoff.max(error.downcast_ref().map_or(Duration::ZERO, |outage: &Outage| outage.duration))
}

/// Repeats `operation` during a short [`Outage`], for a caller that the user is waiting for.
pub async fn retry_briefly<T>(operation: impl AsyncFn() -> Result<T>) -> Result<T> {
    for failure_count in 0..MAX_RETRIES {
        let error = match operation().await {
            Err(error) if error.is::<Outage>() => error,
            result => return result,
        };
        let delay = compute_retry_delay(&error, failure_count);
        if delay > MAX_RETRY_DELAY {
            return Err(error);
        }
        tracing::debug!(%error, ?delay, "retrying a request to the service");
        tokio::time::sleep(delay).await;
    }
    operation().await
}
