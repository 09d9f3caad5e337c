//! The mutable state of a run: what the user has requested from another terminal, and why it aborted.

use std::cell::RefCell;
use std::time::Duration;

use tickoff_sys::process::CancelToken;
use tokio::sync::watch;

use crate::journal::ControlRequest;

#[derive(Clone, Copy, Debug, Default)]
pub struct ControlState {
    pub is_paused: bool,
    pub is_draining: bool,
    /// How many times the user has ended all waits with `tickoff retry`.
    wait_reset_count: usize,
}

#[derive(Default)]
pub struct RunControl {
    /// The receivers are notified of every request, even if the state does not change.
    state: watch::Sender<ControlState>,
    /// Why tickoff itself has cancelled the run.
    abort_reason: RefCell<Option<String>>,
}

impl RunControl {
    pub fn get_state(&self) -> ControlState {
        *self.state.borrow()
    }

    /// Returns a receiver that is notified of every control request.
    pub fn subscribe(&self) -> watch::Receiver<ControlState> {
        self.state.subscribe()
    }

    /// Waits until the run is resumed, drained or cancelled. Returns false if it was not paused.
    pub async fn wait_while_paused(&self, cancel_token: &CancelToken) -> bool {
        let is_blocked = |state: &ControlState| state.is_paused && !state.is_draining;
        let was_blocked = is_blocked(&self.get_state());
        cancel_token
            .run_until_cancelled(self.subscribe().wait_for(|state| !is_blocked(state)))
            .await;
        was_blocked
    }

    /// Sleeps for `duration`. Returns early on `tickoff retry`, a drain request or cancellation.
    pub async fn sleep(&self, duration: Duration, cancel_token: &CancelToken) {
        let initial = self.get_state();
        let should_wake = |current: &ControlState| {
            current.wait_reset_count != initial.wait_reset_count
                || current.is_draining && !initial.is_draining
        };
        let mut receiver = self.subscribe();
        let wait = tokio::time::timeout(duration, receiver.wait_for(should_wake));
        cancel_token.run_until_cancelled(wait).await;
    }

    pub(super) fn apply_request(&self, request: &ControlRequest) {
        self.state.send_modify(|state| match request {
            ControlRequest::Drain => state.is_draining = true,
            ControlRequest::Pause => {
                state.is_paused = true;
                state.is_draining = false;
            }
            ControlRequest::Resume => {
                state.is_paused = false;
                state.is_draining = false;
            }
            ControlRequest::Retry { ends_waits: true, .. } => state.wait_reset_count += 1,
            ControlRequest::Stop
            | ControlRequest::Approve { .. }
            | ControlRequest::Say { .. }
            | ControlRequest::Skip { .. }
            | ControlRequest::Undone { .. }
            | ControlRequest::Retry { .. } => {}
        });
    }

    pub(super) fn set_abort_reason(&self, reason: String) {
        self.abort_reason.replace(Some(reason));
    }

    pub(super) fn take_abort_reason(&self) -> Option<String> {
        self.abort_reason.take()
    }
}
