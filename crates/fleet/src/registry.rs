//! Worker discovery: each worker keeps its [`WorkerInfo`] in a key-value bucket, which coordinators
//! watch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_nats::jetstream::kv::{Entry, Store};
use async_nats::jetstream::stream;
use tickoff_engine::executor::WorkerInfo;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_stream::StreamExt;

use crate::transport::NatsConnection;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const REGISTRATION_TTL: Duration = Duration::from_secs(15);
const MAX_BUCKET_BYTES: i64 = 1 << 20;

/// A coordinator's view of the bucket.
#[derive(Default)]
pub struct WorkerRegistry {
    /// Every worker that was ever seen, by its `clone_id`.
    entries: RefCell<BTreeMap<String, WorkerEntry>>,
    change_notifier: watch::Sender<()>,
}

#[derive(Clone)]
struct WorkerEntry {
    info: WorkerInfo,
    revision: u64,
    expires_at: Instant,
}

impl WorkerRegistry {
    /// Reads the bucket, and spawns a task that keeps the returned registry up to date.
    pub async fn open(connection: Rc<NatsConnection>) -> Result<Rc<Self>> {
        let registry = Rc::new(Self::default());
        if let Err(error) = registry.load_entries(&connection).await {
            return Err(connection.describe_stream_error(error));
        }
        let watcher = registry.clone();
        tokio::task::spawn_local(async move {
            connection.retry_until_success(async || watcher.watch_entries(&connection).await).await;
        });
        Ok(registry)
    }

    pub fn list_online_workers(&self) -> Vec<WorkerInfo> {
        let now = Instant::now();
        let entries = self.entries.borrow();
        let online_entries = entries.values().filter(|entry| entry.expires_at > now);
        online_entries.map(|entry| entry.info.clone()).collect()
    }

    /// Returns all workers that have registered, including those that are offline.
    pub fn list_known_workers(&self) -> Vec<WorkerInfo> {
        self.entries.borrow().values().map(|entry| entry.info.clone()).collect()
    }

    /// Returns the sender that signals each change, except the expiry of a registration.
    pub fn change_notifier(&self) -> &watch::Sender<()> {
        &self.change_notifier
    }

    pub fn notify_change(&self) {
        self.change_notifier.send_replace(());
    }

    /// Returns once another process serves the clone of `worker`, which proves that it has exited.
    pub async fn wait_for_restart(&self, worker: &WorkerInfo) {
        let is_replaced = || {
            let entries = self.entries.borrow();
            entries.get(&worker.clone_id).is_some_and(|entry| entry.info.address != worker.address)
        };
        _ = self.change_notifier.subscribe().wait_for(|()| is_replaced()).await;
    }

    /// Treats `worker` as offline until it renews its registration.
    pub fn mark_offline(&self, worker: &WorkerInfo) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(&worker.clone_id)
            && entry.info.address == worker.address
        {
            tracing::debug!(worker = worker.name, "a worker is offline");
            entry.expires_at = Instant::now();
            self.notify_change();
        }
    }

    async fn load_entries(&self, connection: &NatsConnection) -> Result<()> {
        let bucket = open_bucket(connection).await?;
        let mut keys = bucket.keys().await?;
        while let Some(key) = keys.try_next().await? {
            if let Some(entry) = bucket.entry(key).await? {
                self.apply_entry(&entry);
            }
        }
        Ok(())
    }

    async fn watch_entries(&self, connection: &NatsConnection) -> Result<()> {
        let mut entries = open_bucket(connection).await?.watch_with_history(">").await?;
        while let Some(entry) = entries.try_next().await? {
            self.apply_entry(&entry);
        }
        bail!("the key-value watch was closed")
    }

    fn apply_entry(&self, Entry { key, value, revision, .. }: &Entry) {
        let previous = self.entries.borrow().get(key).cloned();
        // A deleted key has an empty value.
        let Ok(info) = serde_json::from_slice::<WorkerInfo>(value) else {
            if let Some(previous) = previous {
                self.mark_offline(&previous.info);
            }
            return;
        };
        // A new watch repeats the last registration, even if the worker has died since.
        if previous.as_ref().is_some_and(|previous| previous.revision == *revision) {
            return;
        }
        let now = Instant::now();
        if previous.is_none_or(|previous| previous.info != info || previous.expires_at <= now) {
            tracing::debug!(worker = info.name, job_count = info.job_count, "a worker registered");
            self.notify_change();
        }
        let entry = WorkerEntry { info, revision: *revision, expires_at: now + REGISTRATION_TTL };
        self.entries.borrow_mut().insert(key.clone(), entry);
    }
}

/// Keeps the current value of `info` in the bucket. Deletes it and returns when its sender is
/// dropped.
pub async fn register_worker(connection: &NatsConnection, mut info: watch::Receiver<WorkerInfo>) {
    let renew_registration = async || {
        let bucket = open_bucket(connection).await?;
        loop {
            let current = info.borrow_and_update().clone();
            bucket.put(&current.clone_id, serde_json::to_vec(&current)?.into()).await?;
            if let Ok(Err(_sender_dropped)) = timeout(RENEWAL_INTERVAL, info.changed()).await {
                return Ok(bucket.delete(&current.clone_id).await?);
            }
        }
    };
    connection.retry_until_success(renew_registration).await;
}

/// Creates the bucket as a stream, because `create_key_value` cannot read the account's limits from
/// NATS 2.9.
async fn open_bucket(connection: &NatsConnection) -> Result<Store> {
    let name = format!("tickoff_{}", connection.project_id);
    let config = stream::Config {
        name: format!("KV_{name}"),
        subjects: vec![format!("$KV.{name}.>")],
        max_messages_per_subject: 1,
        max_age: REGISTRATION_TTL,
        ..Default::default()
    };
    connection.get_or_create_stream(config, MAX_BUCKET_BYTES).await?;
    Ok(connection.jetstream.get_key_value(name).await?)
}
