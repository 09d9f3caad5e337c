//! Keeps an outside tracker and a run up to date with each other: statuses and questions go to the
//! tickets, and new tickets and replies come back. A tracker's error never ends the run.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tickoff_core::outcome::AgentQuestion;
use tickoff_core::plan::TaskKey;
use tickoff_core::tickets::Reply;
use tickoff_util::diagnostic::format_with_hint;

use super::context::RunContext;
use crate::coordination::{PlanStateStore, UserOverrides};
use crate::journal::ControlRequest;
use crate::service::{compute_retry_delay, retry_briefly};
use crate::source::{OutsideTracker, TaskSource};

/// How long the last synchronization of a cancelled run may take.
const CANCELLED_RUN_TIMEOUT: Duration = Duration::from_secs(5);

/// Each method does nothing unless `source` is an outside tracker.
pub struct TicketSynchronizer<'a> {
    pub run: &'a RunContext,
    pub source: &'a dyn TaskSource,
    pub state_store: &'a PlanStateStore,
}

impl TicketSynchronizer<'_> {
    /// Synchronizes whenever that is due, and retries with a growing delay after an error.
    pub async fn run_in_background(&self) -> Infallible {
        let Some(tracker) = self.source.as_outside_tracker() else {
            return std::future::pending().await;
        };
        let mut failure_count = 0;
        loop {
            tracker.wait_until_due().await;
            let result = self.synchronize(tracker).await;
            self.deliver_replies().await;
            let Err(error) = result else {
                failure_count = 0;
                continue;
            };
            if failure_count == 0 {
                let name = self.source.name();
                self.run.journal.warn(format!("cannot synchronize {name}; retrying: {error:#}"));
            }
            tokio::time::sleep(compute_retry_delay(&error, failure_count)).await;
            failure_count = failure_count.saturating_add(1);
            tracker.request_synchronization();
        }
    }

    /// Makes the last updates of a run, and warns about those that remain.
    pub async fn finish(&self) {
        let Some(tracker) = self.source.as_outside_tracker() else { return };
        let cancel_token = &self.run.cancel_token;
        let timeout = async {
            cancel_token.cancelled().await;
            let delay = tokio::time::sleep(CANCELLED_RUN_TIMEOUT);
            cancel_token.ignoring_first_request().run_until_cancelled(delay).await;
        };
        let result = tokio::select! {
            result = retry_briefly(async || self.synchronize(tracker).await) => result,
            () = timeout => Err(anyhow::anyhow!("the run was interrupted")),
        };
        let warning = match result {
            Ok(()) => tracker.describe_unpublished_tickets(),
            Err(error) => Some(format_with_hint(
                format!("cannot synchronize {}: {error:#}", self.source.name()),
                "the next run updates the tickets, and repeats no landed task",
            )),
        };
        if let Some(warning) = warning {
            self.run.journal.warn(warning);
        }
    }

    async fn synchronize(&self, tracker: &dyn OutsideTracker) -> Result<()> {
        let questions = list_unanswered_questions(self.state_store.read_overrides());
        let plan = self.source.load_tasks().await?;
        // A task can land without an answer. Its question must not be posted if it is reopened.
        for key in
            questions.keys().filter(|key| plan.get_task(key).is_some_and(|task| task.is_done))
        {
            let remove_questions =
                |overrides: &mut UserOverrides| _ = overrides.questions.remove(key);
            self.state_store.update_overrides(remove_questions).await?;
        }
        tracker.synchronize(&questions).await
    }

    /// Sends each new reply on a ticket to its task, as `tickoff say` does.
    pub async fn deliver_replies(&self) {
        let Some(tracker) = self.source.as_outside_tracker() else { return };
        if let Err(error) = self.try_deliver_replies(tracker.list_replies()).await {
            self.run.journal.warn(format!("cannot deliver a reply from a ticket: {error:#}"));
        }
    }

    pub(super) async fn try_deliver_replies(&self, mut replies: Vec<Reply>) -> Result<()> {
        let delivered_ids = self.state_store.read_overrides().delivered_reply_ids;
        replies.retain(|reply| !delivered_ids.contains(&reply.id));
        if replies.is_empty() {
            return Ok(());
        }
        // One write stores the id and the message, so neither a kill nor a peer repeats a reply.
        let store_replies = |overrides: &mut UserOverrides| {
            replies.retain(|reply| overrides.delivered_reply_ids.insert(reply.id.clone()));
            replies.iter().for_each(|reply| store_reply(overrides, reply));
        };
        self.state_store.update_overrides(store_replies).await?;
        for Reply { task, ticket_id, text, .. } in replies {
            self.run.registry.clear_abandoned_task_of_exited_peers(&task)?;
            self.run.registry.broadcast_request(&ControlRequest::Say {
                task,
                id: ticket_id,
                text,
            })?;
        }
        Ok(())
    }
}

/// Also stores the question, if a run in another clone has asked it.
fn store_reply(overrides: &mut UserOverrides, Reply { task, text, question, .. }: &Reply) {
    let messages = overrides.messages.entry(task.clone()).or_default();
    if let Some(question) = question {
        let questions = overrides.questions.entry(task.clone()).or_default();
        if questions.iter().all(|stored| stored.message_count != question.message_count) {
            questions.push(AgentQuestion { message_count: messages.len(), ..question.clone() });
        }
    }
    messages.push(text.clone());
    overrides.release_times.insert(task.clone(), jiff::Timestamp::now());
}

fn list_unanswered_questions(overrides: UserOverrides) -> BTreeMap<TaskKey, AgentQuestion> {
    let UserOverrides { questions, messages, .. } = overrides;
    let find_unanswered = |(task, mut questions): (TaskKey, Vec<AgentQuestion>)| {
        let message_count = messages.get(&task).map_or(0, Vec::len);
        Some((task, questions.pop_if(|question| question.message_count == message_count)?))
    };
    questions.into_iter().filter_map(find_unanswered).collect()
}
