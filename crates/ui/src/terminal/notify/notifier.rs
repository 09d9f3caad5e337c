//! Delivers notifications in the background, so that a run never waits for a target.

use std::time::Duration;

use tickoff_util::text::strip_control_characters;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;
use tracing::debug;

use super::notification::Notification;
use super::target::NotificationTarget;
use crate::terminal::output::print_stderr;

/// The timeout for all notifications that are still queued when the run ends.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const QUEUE_CAPACITY: usize = 64;

/// Each target has its own queue, so that a slow target delays no other.
pub struct Notifier {
    deliveries: JoinSet<()>,
}

impl Notifier {
    /// Returns the notifier and its queues, which must be dropped before [`Notifier::finish`].
    pub fn start(targets: Vec<NotificationTarget>) -> (Self, Vec<Sender<Notification>>) {
        let mut deliveries = JoinSet::new();
        let mut queues = Vec::new();
        for target in targets {
            let (sender, receiver) = channel(QUEUE_CAPACITY);
            deliveries.spawn_local(deliver_all(target, receiver));
            queues.push(sender);
        }
        (Self { deliveries }, queues)
    }

    /// Waits up to `SHUTDOWN_TIMEOUT` for the queued notifications.
    pub async fn finish(self) {
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, self.deliveries.join_all()).await.is_err() {
            print_stderr("warning: a notification timed out\n");
        }
    }
}

/// Delivers `notifications` until their queue closes, and then reports the last failure, if any.
async fn deliver_all(target: NotificationTarget, mut notifications: Receiver<Notification>) {
    let mut last_error = None;
    while let Some(notification) = notifications.recv().await {
        let event = notification.event;
        match target.deliver(&notification).await {
            Ok(()) => debug!(?target, event, "delivered a notification"),
            Err(error) => {
                debug!(?target, event, %error, "cannot deliver a notification");
                last_error = Some(error);
            }
        }
    }
    if let Some(error) = last_error {
        let warning = format!("warning: a notification did not reach {target:?}: {error}\n");
        print_stderr(&strip_control_characters(&warning));
    }
}
