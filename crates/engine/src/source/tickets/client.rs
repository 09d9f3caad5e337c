//! The operations that a tracker provides to the ticket source.

use anyhow::Result;
use async_trait::async_trait;
use tickoff_core::github::Repository;
use tickoff_core::tickets::{LandingHistory, Ticket, TicketWrite};
use tickoff_sys::fs::FileLock;
use tickoff_sys::git::Oid;

/// The tickets of which a read must return the current version.
#[derive(Clone, Copy)]
pub enum ReadScope<'a> {
    All,
    /// The tickets with these ids. The others may come from an earlier read.
    Only(&'a [String]),
}

/// The source makes one read or write at a time.
#[async_trait(?Send)]
pub trait TicketClient {
    /// Returns all open tickets with their comments, and at least the closed ones that `history`
    /// has recently landed. Those that it has reverted also have their comments.
    async fn read_tickets(
        &self,
        scope: ReadScope<'_>,
        history: &LandingHistory,
    ) -> Result<Vec<Ticket>>;

    /// Returns when the tickets should be read again. It can be cancelled without delaying that.
    async fn wait_for_poll(&self);

    /// Returns those of `commits` that have not reached the tracker's users. They are on the local
    /// `branch`, oldest first.
    async fn list_unpublished(&self, _branch: &str, _commits: Vec<Oid>) -> Result<Vec<Oid>> {
        Ok(Vec::new())
    }

    /// Makes a commit count as published only once its pull request from `head_repository` is
    /// merged. Only GitHub knows about pull requests.
    fn require_merge(&self, _head_repository: &Repository) {}

    fn is_merge_required(&self) -> bool {
        false
    }

    /// Applies `write` to the ticket `id`. `lock` stays held until it has ended, even after a kill.
    async fn write_ticket(&self, id: &str, write: &TicketWrite, lock: &FileLock) -> Result<()>;

    /// Creates an open ticket, and returns its id.
    async fn create_ticket(&self, title: &str, body: &str) -> Result<String>;

    /// Returns the instructions that every agent gets about this tracker.
    fn get_agent_instructions(&self) -> &'static str {
        ""
    }

    /// Returns the environment variables that keep an agent from changing tickets.
    fn list_agent_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }
}
