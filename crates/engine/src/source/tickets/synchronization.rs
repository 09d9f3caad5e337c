//! Polls the tracker, and makes the updates that the tickets of a [`TicketSource`] need.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tickoff_core::github::Repository;
use tickoff_core::outcome::AgentQuestion;
use tickoff_core::plan::TaskKey;
use tickoff_core::tickets::{Reconciliation, Reply, TicketUpdate, TicketWrite};
use tickoff_sys::fs::{self, FileLock};
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::text::format_list;

use super::client::ReadScope;
use super::source::TicketSource;
use crate::service::Outage;
use crate::source::task_source::{OutsideTracker, TaskSource};

/// The number of tickets that are updated after one read. It limits how outdated that read can be.
const BATCH_SIZE: usize = 10;

type Questions = BTreeMap<TaskKey, AgentQuestion>;

#[async_trait(?Send)]
impl OutsideTracker for TicketSource {
    async fn wait_until_due(&self) {
        tokio::select! {
            biased;
            () = self.client.wait_for_poll() => self.is_poll_due.set(true),
            () = self.synchronization_request.notified() => {}
        }
    }

    fn request_synchronization(&self) {
        self.synchronization_request.notify_one();
    }

    async fn synchronize(&self, questions: &Questions) -> Result<()> {
        let _client_lock = self.client_lock.lock().await;
        self.refresh_history().await?;
        while self.is_poll_due.get() {
            self.read_tickets(ReadScope::All).await?;
        }
        let mut errors = Vec::new();
        for batch in self.list_due_updates(questions).await?.chunks(BATCH_SIZE) {
            errors.extend(self.write_batch(batch, questions).await?);
        }
        errors.into_iter().next().map_or(Ok(()), Err)
    }

    async fn close_ticket(&self, key: &TaskKey) -> Result<()> {
        let _client_lock = self.client_lock.lock().await;
        let ticket_id = self.get_cached_plan().get_task(key).map(|task| task.id.clone());
        let Some(ticket_id) = ticket_id else { return Ok(()) };
        let writes = vec![TicketWrite::Close];
        let update = TicketUpdate { ticket_id, writes, required_commit: None };
        self.write_update(&update, &self.acquire_write_lock().await?).await?;
        self.read_tickets(ReadScope::Only(&[update.ticket_id])).await
    }

    fn list_replies(&self) -> Vec<Reply> {
        let cache = self.cache.borrow();
        Reconciliation::new(&cache.tickets, &cache.history).list_replies()
    }

    fn require_merge(&self, head_repository: &Repository) {
        self.client.require_merge(head_repository);
    }

    fn list_unmerged_issues(&self) -> Vec<String> {
        if self.client.is_merge_required() { self.list_unclosed_tickets() } else { Vec::new() }
    }

    fn describe_unpublished_tickets(&self) -> Option<String> {
        let ids = Some(self.list_unclosed_tickets()).filter(|ids| !ids.is_empty())?;
        let (ids, branch) = (format_list(&ids), &self.config.branch);
        Some(if self.client.is_merge_required() {
            format!("{ids} will be closed once the pull request from {branch} is merged")
        } else {
            format_with_hint(
                format!("{ids} will be closed once {branch} is pushed"),
                "push it and run the plan again, or pass --push",
            )
        })
    }

    fn list_agent_variables(&self) -> &'static [(&'static str, &'static str)] {
        self.client.list_agent_variables()
    }
}

impl TicketSource {
    /// Returns the ids of the open tickets whose tasks have landed.
    fn list_unclosed_tickets(&self) -> Vec<String> {
        let updates = self.list_updates(&Questions::new()).into_iter();
        let closes = updates.filter(|update| update.writes.contains(&TicketWrite::Close));
        closes.map(|update| update.ticket_id).collect()
    }

    fn list_updates(&self, questions: &Questions) -> Vec<TicketUpdate> {
        let cache = self.cache.borrow();
        let reconciliation = Reconciliation::new(&cache.tickets, &cache.history);
        let updates = reconciliation.list_updates(&self.config.branch, questions);
        let completed_updates = &mut *self.completed_updates.borrow_mut();
        let (completed, pending): (Vec<_>, _) =
            updates.into_iter().partition(|update| completed_updates.contains(update));
        *completed_updates = completed.into_iter().collect();
        pending
    }

    /// Returns the pending updates whose commit, if they need one, is published.
    async fn list_due_updates(&self, questions: &Questions) -> Result<Vec<TicketUpdate>> {
        let mut updates = self.list_updates(questions);
        let commits = updates.iter().filter_map(|update| update.required_commit.clone()).collect();
        let unpublished = self.client.list_unpublished(&self.config.branch, commits).await?;
        let unpublished: HashSet<_> = unpublished.into_iter().map(Some).collect();
        updates.retain(|update| !unpublished.contains(&update.required_commit));
        Ok(updates)
    }

    /// Reads the tickets of `batch` again, and makes the updates that they still need. Returns the
    /// errors that concern only one ticket, so that it does not hold up the others.
    async fn write_batch(
        &self,
        batch: &[TicketUpdate],
        questions: &Questions,
    ) -> Result<Vec<anyhow::Error>> {
        let lock = self.acquire_write_lock().await?;
        let ids: Vec<_> = batch.iter().map(|update| update.ticket_id.clone()).collect();
        self.read_tickets(ReadScope::Only(&ids)).await?;
        let mut updates = self.list_updates(questions);
        updates.retain(|update| batch.iter().any(|due| due.has_same_conditions(update)));

        let mut errors = Vec::new();
        for update in updates {
            match self.write_update(&update, &lock).await {
                Ok(()) => _ = self.completed_updates.borrow_mut().insert(update),
                Err(error) if error.is::<Outage>() => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        Ok(errors)
    }

    async fn acquire_write_lock(&self) -> Result<FileLock> {
        fs::create_private_dir(self.config.lock_file.parent().unwrap_or(Path::new("")))?;
        FileLock::acquire(&self.config.lock_file).await
    }

    async fn write_update(&self, update: &TicketUpdate, lock: &FileLock) -> Result<()> {
        let id = &update.ticket_id;
        for write in &update.writes {
            let verb = match write {
                TicketWrite::Close => "close",
                TicketWrite::Reopen => "reopen",
                TicketWrite::Comment(_) => "comment on",
            };
            tracing::debug!(id, verb, "updating a ticket");
            let result = self.client.write_ticket(id, write, lock).await;
            result.with_context(|| format!("cannot {verb} {id}"))?;
        }
        Ok(())
    }
}
