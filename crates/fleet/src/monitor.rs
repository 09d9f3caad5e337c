//! Background tasks that a coordinator and a worker both run for as long as they are connected.

use std::convert::Infallible;
use std::time::Duration;

use tickoff_engine::journal::Journal;
use tickoff_engine::transfer::RemoteClient;
use tickoff_sys::process::CancelToken;
use tickoff_util::diagnostic::format_with_hint;

use crate::transport::NatsConnection;

const SLOW_SHUTDOWN_WARNING_DELAY: Duration = Duration::from_secs(3);

/// Warns whenever the server becomes unreachable or reachable.
pub async fn report_connection_changes(
    connection: &NatsConnection,
    journal: &Journal,
) -> Infallible {
    let mut is_connected = connection.is_connected.clone();
    while is_connected.changed().await.is_ok() {
        let state = match *is_connected.borrow_and_update() {
            true => "is reachable again",
            false => "is unreachable; agents continue until their leases expire (--lease)",
        };
        journal.warn(format!("the NATS server at {} {state}", connection.name));
    }
    std::future::pending().await
}

/// Once `cancel_token` is cancelled, stops retrying transfers, and warns if the run does not end soon.
pub async fn disable_retries_on_cancel(
    remote: &RemoteClient,
    journal: &Journal,
    cancel_token: &CancelToken,
) -> Infallible {
    cancel_token.cancelled().await;
    remote.disable_retries();
    tokio::time::sleep(SLOW_SHUTDOWN_WARNING_DELAY).await;
    journal.warn(format_with_hint(
        "work is still being transferred between machines",
        "a second Ctrl-C leaves it for the next run",
    ));
    std::future::pending().await
}
