//! Receives the signals that cancel a run.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::cancel::CancelReason;
use super::platform::get_process_api;

/// Returns whether this process ignores SIGHUP, as it does under `nohup`.
pub fn is_hangup_ignored() -> bool {
    get_process_api().is_hangup_ignored()
}

/// The handlers for SIGINT, SIGTERM and SIGHUP.
pub struct CancelSignals {
    interrupt: Signal,
    terminate: Signal,
    /// `None` under `nohup`, because a handler would replace the ignored disposition.
    hangup: Option<Signal>,
}

impl CancelSignals {
    /// Installs the handlers. The signals then no longer terminate this process.
    pub fn listen() -> Result<Self> {
        let hangup = if is_hangup_ignored() { None } else { Some(signal(SignalKind::hangup())?) };
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup,
        })
    }

    /// Waits for the next signal.
    pub async fn recv(&mut self) -> CancelReason {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        let reason = tokio::select! {
            _ = self.interrupt.recv() => CancelReason::Interrupt,
            _ = self.terminate.recv() => CancelReason::Terminate,
            Some(()) = hangup => CancelReason::Hangup,
        };
        tracing::debug!(?reason, "received a signal");
        reason
    }
}
