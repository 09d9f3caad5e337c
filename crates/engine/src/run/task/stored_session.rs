//! Continues the session that has done a task, if its work goes back to an agent in a later start.

use tickoff_agent::ParentSession;
use tickoff_core::lifecycle::{
    AttemptSpec, SessionReuse, SessionTarget, StoredSession, TaskProgress,
};
use tickoff_core::prompt::{self, SessionUpdate};

use super::scope::TaskScope;
use crate::executor::AgentExecutor;
use crate::run::session::{AgentSession, PromptSpec};

/// The first attempt of a task that has a stored session.
pub struct RestoredAttempt<'a> {
    pub scope: TaskScope<'a>,
    pub progress: &'a TaskProgress,
    pub executor: &'a dyn AgentExecutor,
    /// The number of user messages that the attempt has to deliver.
    pub message_count: usize,
}

impl RestoredAttempt<'_> {
    /// Makes `spec` and `prompt` continue `stored`. Returns false if that is not possible.
    pub fn try_continue(
        &self,
        stored: StoredSession,
        session: &mut AgentSession<'_>,
        spec: &mut AttemptSpec,
        prompt: &mut PromptSpec,
    ) -> bool {
        let Self { scope, progress, .. } = *self;
        let Some(directory) = self.executor.local_directory() else { return false };
        let agent = session.chain.get_agent(spec.agent_index);
        let target = SessionTarget {
            harness: &agent.harness_name,
            directory: &directory,
            can_fork: agent.harness.can_fork(&agent.options),
            content_hash: &progress.content_hash,
        };
        let Some(reuse) = stored.select_reuse(&target) else { return false };
        let messages = scope.plan_run.state_store.read_messages(scope.get_key());
        let new_messages = messages.get(progress.delivered_message_count..self.message_count);
        prompt.prompt = prompt::format_session_update(&SessionUpdate {
            moved_directories: (reuse == SessionReuse::Fork)
                .then_some([stored.directory.as_path(), directory.as_path()]),
            revised_commit: progress.revised_commit.as_deref(),
            repair_prompt: progress.repair_prompt.as_deref(),
            new_messages: new_messages.unwrap_or_default(),
        });
        let StoredSession { id, directory, usage, .. } = stored;
        match reuse {
            SessionReuse::Resume => session.adopt_session(spec, id, usage),
            SessionReuse::Fork => {
                prompt.parent_session = Some(ParentSession { id, directory, usage })
            }
        }
        true
    }
}
