//! The read-only session that has read what a plan's tasks share, and that they fork to get this
//! context from the prompt cache. Core's `PrimingPolicy` makes the decisions.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use jiff::Timestamp;
use tickoff_agent::ParentSession;
use tickoff_core::lifecycle::{FileDrift, PrimingPolicy, get_max_primed_tokens};
use tickoff_core::prompt;
use tickoff_sys::git::Oid;

use super::agent_chain::AgentChain;
use super::context::RunContext;
use super::session::{AgentSession, ReadOnlyQuery, SessionResult};
use crate::executor::ProjectReader;
use crate::slots::{Slot, SlotPool, TaskContext};

pub type SharedPrimingPolicy = Rc<RefCell<PrimingPolicy<Rc<PrimedSession>>>>;

/// A session of the run's primary agent on this machine.
pub struct PrimedSession {
    pub parent: ParentSession,
    /// The system prompt, which a fork cannot replace.
    pub instructions: String,
    pub context_tokens: u64,
    commit: Oid,
    /// The files that the session has read, relative to the project's root.
    read_paths: BTreeSet<PathBuf>,
    slots: Rc<SlotPool>,
    /// The session's transcript has paths in this slot. It stays locked while a fork can use them,
    /// so that they never lead to another task's work.
    _slot: Slot,
}

impl PrimedSession {
    /// Compares the files of `tree` with those that the session had.
    pub async fn measure_drift(&self, tree: &Oid) -> Result<FileDrift> {
        let mut drift = FileDrift { read_count: self.read_paths.len(), ..FileDrift::default() };
        for change in self.slots.repo().objects.diff_trees(&self.commit, tree).await? {
            let paths = if self.read_paths.contains(&change.path) {
                &mut drift.changed_read_paths
            } else {
                &mut drift.changed_other_paths
            };
            paths.push(change.path.display().to_string());
        }
        Ok(drift)
    }
}

/// Allows one query to become the primed session. Dropping it allows another one.
pub struct PrimingPermit {
    policy: SharedPrimingPolicy,
    slots: Rc<SlotPool>,
    /// The system prompt of the plan's tasks.
    instructions: String,
}

/// A query whose session is forked afterwards.
pub struct PrimingQuery<'a> {
    pub chain: AgentChain,
    pub session_title: &'a str,
    /// The query's own instructions, and its prompt.
    pub request: &'a str,
}

impl PrimingPermit {
    /// `policy` must have accepted the start of a priming.
    pub(super) fn new(
        policy: SharedPrimingPolicy,
        slots: Rc<SlotPool>,
        instructions: String,
    ) -> Self {
        Self { policy, slots, instructions }
    }

    /// Runs `query` at the branch's tip, and makes its session the primed one if it can be forked.
    pub(super) async fn run_query<T>(
        self,
        run: &RunContext,
        context: &TaskContext<'_>,
        query: PrimingQuery<'_>,
        parse_response: impl Fn(&str) -> Result<T, String>,
    ) -> Result<SessionResult<T>> {
        let PrimingQuery { mut chain, session_title, request } = query;
        chain.primary.options.is_primer = true;
        let mut session = AgentSession::new(run, context, chain);
        let max_tokens = get_max_primed_tokens(run.config.max_context);
        let prompt = &prompt::format_priming_prompt(request, max_tokens);
        let instructions = &self.instructions;

        let commit = self.slots.repo().read_branch().await?.tip;
        let slot = self.slots.reserve_extra_slot(&commit, context).await?;
        let run_query = async |executor| {
            let query = ReadOnlyQuery { executor, session_title, instructions, prompt };
            query.run_in_session(&mut session, parse_response).await
        };
        let reader = ProjectReader::for_directory(slot.get_spawn_context());
        let result =
            reader.with_executor(&run.config.agent.harness_name, context, run_query).await?;

        let summary = session.into_primary_summary();
        let is_completed = matches!(result, SessionResult::Completed(_));
        // Whatever has blocked the session, such as one task's text, would block every fork.
        let is_forkable =
            is_completed && !summary.is_blocked && summary.context_tokens <= max_tokens;
        tracing::debug!(is_completed, summary.context_tokens, max_tokens, "priming ended");
        let Some(id) = summary.id.filter(|_| is_forkable) else { return Ok(result) };
        let directory = slot.directory().to_owned();
        let working_directory = directory.join(&run.config.subdirectory);
        let to_project_path = |path: &PathBuf| {
            Some(working_directory.join(path).strip_prefix(&directory).ok()?.to_owned())
        };
        let primed = PrimedSession {
            read_paths: summary.read_paths.iter().filter_map(to_project_path).collect(),
            parent: ParentSession { id, directory, usage: summary.usage },
            instructions: instructions.clone(),
            context_tokens: summary.context_tokens,
            commit,
            slots: self.slots.clone(),
            _slot: slot,
        };
        self.policy.borrow_mut().complete_priming(Rc::new(primed), Timestamp::now());
        Ok(result)
    }
}

impl Drop for PrimingPermit {
    fn drop(&mut self) {
        self.policy.borrow_mut().cancel_priming();
    }
}
