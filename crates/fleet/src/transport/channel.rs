//! An ordered, bidirectional stream of JSON messages between two processes.
//!
//! Both ends send heartbeats, and close the channel permanently after a lease timeout without a
//! frame. That fences a lost peer: no message on an expired channel is ever read.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep_until, timeout};

use super::frames::{Frame, FrameReassembler};

/// Above this size of the send buffer, [`Channel::send_unless_congested`] drops its message.
const MAX_SEND_BUFFER_BYTES: usize = 4 << 20;
const HEARTBEATS_PER_LEASE: u32 = 4;

pub struct Channel {
    state: Rc<ChannelState>,
    incoming: Mutex<UnboundedReceiver<Vec<u8>>>,
}

impl Channel {
    /// Returns the channel, and the future that sends and receives its frames. `publish_frame` must
    /// retry until the server has stored the frame.
    pub(super) fn open(
        lease_timeout: Duration,
        max_frame_bytes: usize,
        frames: UnboundedReceiver<Frame>,
        publish_frame: impl AsyncFn(Frame),
    ) -> (Self, impl Future<Output = ()>) {
        let state = Rc::new(ChannelState::default());
        let (message_sender, incoming) = unbounded_channel();
        let channel = Self { state: state.clone(), incoming: Mutex::new(incoming) };
        let io_task = async move {
            let receive = async {
                state.receive_frames(lease_timeout, frames, message_sender).await;
                state.close();
                // If the last frame can still be sent, the peer need not wait for its own timeout.
                tokio::time::sleep(lease_timeout).await;
            };
            let heartbeat_interval = lease_timeout / HEARTBEATS_PER_LEASE;
            tokio::select! {
                biased;
                () = receive => {}
                () = state.send_frames(heartbeat_interval, max_frame_bytes, publish_frame) => {}
            }
        };
        (channel, io_task)
    }

    pub fn send(&self, message: &impl Serialize) {
        match serde_json::to_vec(message) {
            Ok(json) => {
                self.state.send_buffer.borrow_mut().extend(json.into_iter().chain([b'\n']));
                self.state.sender_wakeup.notify_one();
            }
            Err(error) => tracing::debug!(%error, "cannot serialize a message"),
        }
    }

    pub fn send_unless_congested(&self, message: &impl Serialize) {
        if self.state.send_buffer.borrow().len() < MAX_SEND_BUFFER_BYTES {
            self.send(message);
        }
    }

    /// Returns `None` once the channel has ended. A message that cannot be parsed ends it.
    pub async fn receive<T: DeserializeOwned>(&self) -> Option<T> {
        let json = self.incoming.lock().await.recv().await;
        if let Some(json) = json
            && !self.has_expired()
        {
            match serde_json::from_slice(&json) {
                Ok(message) => return Some(message),
                // The error's text can quote the message.
                Err(error) => tracing::debug!(kind = ?error.classify(), "cannot parse a message"),
            }
        }
        self.close();
        None
    }

    pub fn is_open(&self) -> bool {
        !self.state.is_closed.get()
    }

    /// Returns whether the channel has ended because of the lease timeout.
    pub fn has_expired(&self) -> bool {
        self.state.has_expired.get()
    }

    pub fn close(&self) {
        self.state.close();
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.close();
    }
}

#[derive(Default)]
struct ChannelState {
    send_buffer: RefCell<Vec<u8>>,
    sender_wakeup: Notify,
    is_closed: Cell<bool>,
    has_expired: Cell<bool>,
}

impl ChannelState {
    fn close(&self) {
        self.is_closed.set(true);
        self.sender_wakeup.notify_one();
    }

    async fn receive_frames(
        &self,
        lease_timeout: Duration,
        mut frames: UnboundedReceiver<Frame>,
        message_sender: UnboundedSender<Vec<u8>>,
    ) {
        let mut reassembler = FrameReassembler::default();
        let mut expires_at = Instant::now() + lease_timeout;
        while !reassembler.has_ended {
            let frame = tokio::select! {
                // After this process was suspended, old queued frames must not renew the lease.
                biased;
                () = sleep_until(expires_at) => None,
                frame = frames.recv() => frame,
            };
            let Some(frame) = frame else {
                tracing::debug!(?lease_timeout, "a channel's lease expired");
                return self.has_expired.set(true);
            };
            if let Some(messages) = reassembler.push_frame(frame) {
                expires_at = Instant::now() + lease_timeout;
                for message in messages {
                    // This fails only if the channel was dropped.
                    _ = message_sender.send(message);
                }
            }
        }
    }

    async fn send_frames(
        &self,
        heartbeat_interval: Duration,
        max_frame_bytes: usize,
        publish_frame: impl AsyncFn(Frame),
    ) {
        for sequence_number in 0.. {
            if self.send_buffer.borrow().is_empty() && !self.is_closed.get() {
                _ = timeout(heartbeat_interval, self.sender_wakeup.notified()).await;
            }
            let mut bytes = self.send_buffer.take();
            self.send_buffer.replace(bytes.split_off(bytes.len().min(max_frame_bytes)));
            let is_last = self.is_closed.get() && self.send_buffer.borrow().is_empty();
            publish_frame(Frame { sequence_number, bytes, is_last }).await;
            if is_last {
                return;
            }
        }
    }
}
