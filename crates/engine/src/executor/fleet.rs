//! What the engine requires of a fleet. The `tickoff-fleet` crate implements it over NATS.

use std::convert::Infallible;
use std::rc::Rc;

use anyhow::Result;
use async_trait::async_trait;
use tickoff_sys::process::CancelToken;
use tokio::sync::watch;

use super::host::WorkerInfo;
use super::interface::Executor;
use crate::journal::Journal;
use crate::transfer::{TransferRef, TransferRefStore};

#[async_trait(?Send)]
pub trait WorkerFleet {
    /// Returns the `host:port` of the message server, for display.
    fn server_name(&self) -> &str;

    fn list_online_workers(&self) -> Vec<WorkerInfo>;

    /// Returns every worker seen in this run, including offline workers, which can reconnect.
    fn list_known_workers(&self) -> Vec<WorkerInfo>;

    /// Returns why `worker` cannot run agents of `harness` or, if that is `None`, cannot run checks.
    fn find_incompatibility(&self, worker: &WorkerInfo, harness: Option<&str>) -> Option<String>;

    /// Returns the channel that signals changes to the workers. It does not signal the expiry of a
    /// worker's registration.
    fn change_notifier(&self) -> &watch::Sender<()>;

    /// Starts a lease on `worker`. The executor sends and receives code through `transfers`.
    fn open_executor(
        &self,
        worker: &WorkerInfo,
        transfers: Rc<TransferRefStore>,
    ) -> Rc<dyn Executor>;

    /// Asks the worker of `transfer` to stop its job and push all of its work. Returns false if the
    /// worker is offline or does not respond.
    async fn recall_work(&self, transfer: &TransferRef) -> Result<bool>;

    /// Records in `journal` each change of the server's reachability and of the workers that can
    /// run `harness`. Once `cancel_token` is cancelled, stops retrying transfers.
    async fn monitor(
        &self,
        journal: &Journal,
        cancel_token: &CancelToken,
        harness: &str,
    ) -> Infallible;

    /// Waits briefly for unsent messages, and disconnects.
    async fn close(&self);
}
