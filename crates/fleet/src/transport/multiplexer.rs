//! Sends the frames of all channels through one JetStream work queue. Each process has its own
//! subject and pull consumer, so a frame survives a server restart or a network partition, and is
//! deleted once it is acknowledged.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use async_nats::HeaderMap;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{self, RetentionPolicy};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_stream::StreamExt;

use super::channel::Channel;
use super::connection::NatsConnection;
use super::frames::Frame;

const ENVELOPE_HEADER: &str = "Tickoff-Envelope";
/// How long the server keeps the frames and the consumer of a process that has died.
const RETENTION_PERIOD: Duration = Duration::from_hours(1);
const MAX_STREAM_BYTES: i64 = 128 << 20;
/// The server sends a frame again if it is not acknowledged within this time.
const ACK_TIMEOUT: Duration = Duration::from_secs(2);
/// The timeout for the last messages to a server that may be unreachable.
pub const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// The header of one frame.
#[derive(Clone, Deserialize, Serialize)]
struct Envelope {
    #[serde(rename = "from")]
    sender_address: String,
    #[serde(rename = "line")]
    channel_id: String,
    #[serde(rename = "lease")]
    lease_timeout: Duration,
    #[serde(rename = "number")]
    sequence_number: u64,
    is_last: bool,
}

enum ChannelEntry {
    Open(UnboundedSender<Frame>),
    /// The entry is kept, so that a late frame does not reopen the channel.
    Ended,
}

pub struct Multiplexer {
    connection: Rc<NatsConnection>,
    address: String,
    channels: RefCell<HashMap<String, ChannelEntry>>,
    channel_tasks: RefCell<JoinSet<()>>,
    consumer_task: RefCell<JoinSet<()>>,
    /// Receives the channels that other processes open. A coordinator accepts none.
    accepted_channels: Option<UnboundedSender<Channel>>,
}

impl Multiplexer {
    pub async fn open(
        connection: Rc<NatsConnection>,
        accepted_channels: Option<UnboundedSender<Channel>>,
    ) -> Result<Rc<Self>> {
        let multiplexer = Rc::new(Self {
            connection: connection.clone(),
            address: generate_id(),
            channels: RefCell::default(),
            channel_tasks: RefCell::default(),
            consumer_task: RefCell::default(),
            accepted_channels,
        });
        if let Err(error) = multiplexer.get_or_create_consumer().await {
            return Err(connection.describe_stream_error(error));
        }
        let consumer = multiplexer.clone();
        multiplexer.consumer_task.borrow_mut().spawn_local(async move {
            connection.retry_until_success(async || consumer.consume_frames().await).await;
        });
        Ok(multiplexer)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn open_channel(self: &Rc<Self>, peer_address: &str, lease_timeout: Duration) -> Channel {
        self.spawn_channel(generate_id(), peer_address, lease_timeout)
    }

    /// Waits up to [`SHUTDOWN_TIMEOUT`] for the last frames of closed channels. Also deletes the
    /// consumer, because an account may allow only a few.
    pub async fn close(&self) {
        drop(self.consumer_task.take());
        let jetstream = &self.connection.jetstream;
        let delete =
            jetstream.delete_consumer_from_stream(&self.address, self.format_stream_name());
        let (flush_result, delete_result) = tokio::join!(
            timeout(SHUTDOWN_TIMEOUT, self.channel_tasks.take().join_all()),
            timeout(SHUTDOWN_TIMEOUT, delete),
        );
        let is_consumer_deleted = matches!(delete_result, Ok(Ok(_)));
        tracing::debug!(
            is_flushed = flush_result.is_ok(),
            is_consumer_deleted,
            "closed all channels"
        );
    }

    fn format_stream_name(&self) -> String {
        format!("TICKOFF_{}", self.connection.project_id)
    }

    fn format_subject(&self, address: &str) -> String {
        format!("tickoff.{}.{address}", self.connection.project_id)
    }

    fn spawn_channel(
        self: &Rc<Self>,
        channel_id: String,
        peer_address: &str,
        lease_timeout: Duration,
    ) -> Channel {
        let (frame_sender, frames) = unbounded_channel();
        self.channels.borrow_mut().insert(channel_id.clone(), ChannelEntry::Open(frame_sender));
        let connection = self.connection.clone();
        let subject = self.format_subject(peer_address);
        let template = Envelope {
            sender_address: self.address.clone(),
            channel_id: channel_id.clone(),
            lease_timeout,
            sequence_number: 0,
            is_last: false,
        };
        let publish = async move |Frame { sequence_number, bytes, is_last }| {
            let envelope = Envelope { sequence_number, is_last, ..template.clone() };
            publish_frame(&connection, &subject, &envelope, bytes).await;
        };
        let max_frame_bytes = self.connection.max_payload_bytes / 2;
        let (channel, io_task) = Channel::open(lease_timeout, max_frame_bytes, frames, publish);

        let multiplexer = self.clone();
        let mut tasks = self.channel_tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(async move {
            io_task.await;
            multiplexer.channels.borrow_mut().insert(channel_id, ChannelEntry::Ended);
        });
        channel
    }

    async fn get_or_create_consumer(&self) -> Result<PullConsumer> {
        let stream_config = stream::Config {
            name: self.format_stream_name(),
            subjects: vec![self.format_subject("*")],
            retention: RetentionPolicy::WorkQueue,
            max_age: RETENTION_PERIOD,
            ..Default::default()
        };
        let consumer_config = pull::Config {
            durable_name: Some(self.address.clone()),
            filter_subject: self.format_subject(&self.address),
            ack_wait: ACK_TIMEOUT,
            inactive_threshold: RETENTION_PERIOD,
            ..Default::default()
        };
        let stream = self.connection.get_or_create_stream(stream_config, MAX_STREAM_BYTES).await?;
        Ok(stream.get_or_create_consumer(&self.address, consumer_config).await?)
    }

    async fn consume_frames(self: &Rc<Self>) -> Result<()> {
        let mut messages = self.get_or_create_consumer().await?.messages().await?;
        while let Some(message) = messages.try_next().await? {
            let header = message.headers.as_ref().and_then(|headers| headers.get(ENVELOPE_HEADER));
            match header.map(|json| serde_json::from_str(json.as_str())) {
                Some(Ok(envelope)) => self.dispatch_frame(envelope, message.payload.to_vec()),
                _ => tracing::debug!("dropped a message without a valid envelope"),
            }
            message.ack().await.map_err(|error| anyhow!(error))?;
        }
        bail!("the JetStream consumer was closed")
    }

    /// Passes a received frame to its channel, and accepts the channel if it is new. A send error is
    /// ignored, because it means that the receiver has shut down.
    fn dispatch_frame(self: &Rc<Self>, envelope: Envelope, bytes: Vec<u8>) {
        let Envelope { sender_address, channel_id, lease_timeout, sequence_number, is_last } =
            envelope;
        let is_new = !self.channels.borrow().contains_key(&channel_id);
        if is_new && let Some(accepted_channels) = &self.accepted_channels {
            let lease_timeout = lease_timeout.min(RETENTION_PERIOD);
            let channel = self.spawn_channel(channel_id.clone(), &sender_address, lease_timeout);
            _ = accepted_channels.send(channel);
        }
        if let Some(ChannelEntry::Open(frames)) = self.channels.borrow().get(&channel_id) {
            _ = frames.send(Frame { sequence_number, bytes, is_last });
        }
    }
}

/// Retries until the server has stored the frame. The receiver drops duplicates.
async fn publish_frame(
    connection: &NatsConnection,
    subject: &str,
    envelope: &Envelope,
    bytes: Vec<u8>,
) {
    let mut headers = HeaderMap::new();
    headers.insert(ENVELOPE_HEADER, serde_json::to_string(envelope).unwrap_or_default());
    let publish = async || {
        let acknowledgement = connection
            .jetstream
            .publish_with_headers(subject.to_owned(), headers.clone(), bytes.clone().into())
            .await?;
        acknowledgement.await?;
        Ok(())
    };
    connection.retry_until_success(publish).await;
}

fn generate_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn envelope_keeps_its_wire_format() {
        let envelope = Envelope {
            sender_address: "a".into(),
            channel_id: "b".into(),
            lease_timeout: Duration::from_secs(3),
            sequence_number: 4,
            is_last: true,
        };
        assert_eq!(
            serde_json::to_string(&envelope).unwrap(),
            r#"{"from":"a","line":"b","lease":{"secs":3,"nanos":0},"number":4,"is_last":true}"#
        );
    }
}
