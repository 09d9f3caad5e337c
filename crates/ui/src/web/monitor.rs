//! Follows the runs of a plan, and publishes a report whenever they change.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tickoff_engine::status::{RunHistory, StatusReport};
use tokio::sync::{Mutex, MutexGuard, watch};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(40);
/// Elapsed times and transcripts change without an event, so a live run is published at this interval.
const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);
/// The interval is at least this multiple of a poll's duration, which bounds a large plan's CPU use.
const IDLE_TIME_FACTOR: u32 = 4;

pub type ReportReceiver = watch::Receiver<Arc<StatusReport>>;

pub struct HistoryMonitor {
    history: Mutex<RunHistory>,
    reports: watch::Sender<Arc<StatusReport>>,
}

impl HistoryMonitor {
    pub async fn new(mut history: RunHistory) -> Self {
        let reports = watch::Sender::new(build_report(&mut history).await);
        Self { history: Mutex::new(history), reports }
    }

    pub fn subscribe(&self) -> ReportReceiver {
        self.reports.subscribe()
    }

    /// Reads and publishes any changes, and returns the locked history.
    pub async fn refresh(&self) -> MutexGuard<'_, RunHistory> {
        let mut history = self.history.lock().await;
        if history.follow_new_runs() {
            self.reports.send_replace(build_report(&mut history).await);
        }
        history
    }

    /// Refreshes the history until the future is dropped.
    pub async fn poll_history(&self) -> ! {
        let mut next_publication = Instant::now() + PUBLISH_INTERVAL;
        loop {
            let started_at = Instant::now();
            let mut history = self.refresh().await;
            if started_at >= next_publication {
                next_publication = started_at + PUBLISH_INTERVAL;
                if !history.list_live_runners().is_empty() {
                    self.reports.send_replace(build_report(&mut history).await);
                }
            }
            drop(history);
            let idle_time = started_at.elapsed() * IDLE_TIME_FACTOR;
            tokio::time::sleep(idle_time.clamp(MIN_POLL_INTERVAL, PUBLISH_INTERVAL)).await;
        }
    }
}

async fn build_report(history: &mut RunHistory) -> Arc<StatusReport> {
    history.load_changes().await;
    Arc::new(history.build_report(Timestamp::now()))
}
