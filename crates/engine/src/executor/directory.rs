//! Runs agents in a directory on this machine.

use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use tickoff_agent::{Agent, Attempt, AttemptStats, MessageQueue};
use tickoff_core::outcome::AttemptResult;
use tickoff_sys::process::SpawnContext;

use super::host::Host;
use super::interface::{AgentExecutor, AttemptEvent, AttemptEventHandler};
use crate::journal::TaskLogger;
use crate::slots::TaskContext;

const AGENT_LOG_SUFFIX: &str = "jsonl";

pub struct DirectoryExecutor {
    spawn_context: SpawnContext,
    /// The number that the journal shows for the attempts.
    slot_number: usize,
}

impl DirectoryExecutor {
    /// `spawn_context` is that of the project's root directory.
    pub fn new(spawn_context: SpawnContext, slot_number: usize) -> Self {
        Self { spawn_context, slot_number }
    }
}

#[async_trait(?Send)]
impl AgentExecutor for DirectoryExecutor {
    fn host(&self) -> &Host {
        &Host::Local
    }

    fn is_open(&self) -> bool {
        true
    }

    fn local_directory(&self) -> Option<PathBuf> {
        Some(self.spawn_context.directory.clone())
    }

    async fn run_agent(
        &self,
        attempt: Attempt,
        agent: &Agent,
        subdirectory: &Path,
        context: &TaskContext<'_>,
        on_event: AttemptEventHandler<'_>,
    ) -> Result<(AttemptResult, AttemptStats)> {
        let mut spawn_context = self.spawn_context.clone().with_subdirectory(subdirectory)?;
        spawn_context.env.extend(context.env.iter().cloned());
        let directory = &spawn_context.directory;
        let log_path = context.logger.get_log_path(AGENT_LOG_SUFFIX);
        let log = log_path.display().to_string();
        on_event(AttemptEvent::Started { slot_number: self.slot_number, directory, log });
        attempt
            .run(agent, &spawn_context, &log_path, context.cancel_token, |event| {
                on_event(AttemptEvent::Agent(event, directory));
            })
            .await
    }

    fn send_message(&self, number: usize, text: &str, logger: &TaskLogger<'_>) {
        open_message_queue(logger).enqueue(number, text);
    }

    fn count_delivered_messages(
        &self,
        prompt_message_count: usize,
        logger: &TaskLogger<'_>,
    ) -> usize {
        open_message_queue(logger).count_delivered(prompt_message_count)
    }
}

/// Returns the message queue of the current attempt of `logger`, on this machine.
pub fn open_message_queue(logger: &TaskLogger<'_>) -> MessageQueue {
    MessageQueue::for_log(&logger.get_log_path(AGENT_LOG_SUFFIX))
}
