//! The coordinator's end of the channel to one worker. The worker keeps the task's slot and agent
//! sessions for as long as the channel is open.

use std::rc::Rc;

use anyhow::{Result, bail};
use tickoff_engine::executor::WorkerInfo;
use tickoff_engine::slots::TaskContext;

use super::filter::WorkerFilter;
use crate::protocol::{WorkerRequest, WorkerResponse};
use crate::registry::WorkerRegistry;
use crate::transport::Channel;

/// The lease has ended without a response. The text starts with the worker's name.
pub struct WorkerLost(pub String);

pub struct Lease {
    pub worker: WorkerInfo,
    pub channel: Channel,
    registry: Rc<WorkerRegistry>,
    filter: Rc<WorkerFilter>,
}

impl Lease {
    pub fn new(
        worker: WorkerInfo,
        channel: Channel,
        registry: Rc<WorkerRegistry>,
        filter: Rc<WorkerFilter>,
    ) -> Self {
        Self { worker, channel, registry, filter }
    }

    /// Passes each response to `handle_response`, until that returns a result. Forwards a
    /// cancellation to the worker, and stops waiting at the user's second interrupt.
    pub async fn wait_for_result<T>(
        &self,
        context: &TaskContext<'_>,
        mut handle_response: impl FnMut(WorkerResponse) -> Option<T>,
    ) -> Result<T, WorkerLost> {
        let mut has_sent_cancel = false;
        let second_interrupt = context.cancel_token.ignoring_first_request();
        loop {
            let response = tokio::select! {
                response = self.receive_response() => response,
                _ = context.cancel_token.cancelled(), if !has_sent_cancel => {
                    has_sent_cancel = true;
                    self.channel.send(&WorkerRequest::CancelJob);
                    continue;
                }
                _ = second_interrupt.cancelled() => {
                    return Err(self.close_with_reason("was disconnected by a second interrupt"));
                }
            };
            match response {
                Some(WorkerResponse::LogEntry(entry)) => context.logger.record_entry(entry),
                Some(WorkerResponse::Failed(error)) => {
                    return Err(self.exclude_and_close(None, &error));
                }
                Some(response) => {
                    if let Some(result) = handle_response(response) {
                        return Ok(result);
                    }
                }
                None if self.channel.has_expired() => {
                    return Err(self.close_with_reason("has lost its lease"));
                }
                None => return Err(self.close_with_reason("has disconnected")),
            }
        }
    }

    /// Asks the worker to push its saved work to `reference`. Returns false if it does not respond,
    /// in which case the ref has only its last checkpoint.
    pub async fn recall_work(&self, reference: &str) -> Result<bool> {
        tracing::debug!(worker = self.worker.name, reference, "recalling work");
        self.channel.send(&WorkerRequest::RecallWork(reference.into()));
        match self.receive_response().await {
            Some(WorkerResponse::Failed(error)) => {
                bail!("{} cannot push its saved work: {error}", self.worker.name)
            }
            response => Ok(response.is_some()),
        }
    }

    /// Excludes the worker from agents of `harness` or, if that is `None`, from all jobs.
    pub fn exclude_worker(&self, harness: Option<&str>, reason: &str) {
        tracing::debug!(worker = self.worker.name, harness, "excluding a worker");
        self.filter.exclude_worker(&self.worker, harness, reason);
        self.registry.notify_change();
    }

    pub fn exclude_and_close(&self, harness: Option<&str>, reason: &str) -> WorkerLost {
        self.exclude_worker(harness, reason);
        self.close_with_reason(&format!("cannot be used: {reason}"))
    }

    /// `reason` completes a sentence whose subject is the worker.
    pub fn close_with_reason(&self, reason: &str) -> WorkerLost {
        tracing::debug!(worker = self.worker.name, reason, "closing a lease");
        self.channel.close();
        WorkerLost(format!("{} {reason}", self.worker.name))
    }

    /// Returns `None` once the channel has ended, or the worker has restarted.
    async fn receive_response(&self) -> Option<WorkerResponse> {
        let response = tokio::select! {
            biased;
            response = self.channel.receive() => response,
            () = self.registry.wait_for_restart(&self.worker) => None,
        };
        if response.is_none() {
            self.registry.mark_offline(&self.worker);
        }
        response
    }
}
