//! Reads and forwards the messages that the user sends about a task with `tickoff say`.

use std::convert::Infallible;

use anyhow::Result;
use tickoff_core::outcome::AgentQuestion;
use tickoff_core::prompt;

use super::scope::TaskScope;
use crate::coordination::UserOverrides;
use crate::executor::AgentExecutor;

pub struct UserMessages<'a> {
    scope: TaskScope<'a>,
}

impl<'a> UserMessages<'a> {
    pub fn new(scope: TaskScope<'a>) -> Self {
        Self { scope }
    }

    pub fn count_messages(&self) -> usize {
        self.read_messages().len()
    }

    /// Returns once the user has sent more than `delivered_count` messages.
    pub fn wait_for_message(&self, delivered_count: usize) -> impl Future {
        // Subscribing before the first poll ensures that no request in between is missed.
        let mut requests = self.scope.plan_run.run.control.subscribe();
        async move {
            while requests.changed().await.is_ok() {
                if self.count_messages() > delivered_count {
                    return;
                }
            }
            std::future::pending().await
        }
    }

    /// Sends each message after the first `sent_count` to the agent that runs on `executor`.
    pub async fn forward_messages(
        &self,
        executor: &dyn AgentExecutor,
        mut sent_count: usize,
    ) -> Infallible {
        let logger = self.scope.context.logger;
        let mut requests = self.scope.plan_run.run.control.subscribe();
        while requests.changed().await.is_ok() {
            for message in self.read_messages().into_iter().skip(sent_count) {
                sent_count += 1;
                logger.append_transcript("you", &message);
                executor.send_message(
                    sent_count,
                    &prompt::format_user_messages(&[message]),
                    logger,
                );
            }
        }
        std::future::pending().await
    }

    /// Stores `question`. It replaces one that got no message, so repeated runs add nothing.
    pub async fn record_question(&self, question: AgentQuestion) -> Result<()> {
        let append_question = |overrides: &mut UserOverrides| {
            let questions = overrides.questions.entry(self.scope.get_key().clone()).or_default();
            questions.pop_if(|last| last.message_count == question.message_count);
            questions.push(question);
        };
        self.scope.plan_run.state_store.update_overrides(append_question).await?;
        if let Some(tracker) = self.scope.plan_run.source.as_outside_tracker() {
            tracker.request_synchronization();
        }
        Ok(())
    }

    fn read_messages(&self) -> Vec<String> {
        self.scope.plan_run.state_store.read_messages(self.scope.get_key())
    }
}
