//! Read-only agent sessions about a plan as a whole, such as the inference of its dependencies.

use std::rc::Rc;

use anyhow::Result;
use tickoff_core::lifecycle::{Termination, get_max_primed_tokens};
use tickoff_core::outcome::IncompleteReason;
use tickoff_core::plan::{
    InferredGraph, Plan, PlannerRequest, PlannerResponse, parse_planner_response, select_batch,
};
use tickoff_core::prompt::{GRAPH_INSTRUCTIONS, fits_primed_session, format_graph_prompt};
use tickoff_sys::process::CancelToken;
use tickoff_util::text::format_count;

use super::agent_chain::AgentChain;
use super::context::RunContext;
use super::priming::{PrimingPermit, PrimingQuery};
use super::session::{AgentSession, ReadOnlyQuery, SessionResult};
use crate::coordination::PlanStateStore;
use crate::executor::{AgentExecutor, ProjectReader};
use crate::journal::AgentRole;
use crate::slots::TaskContext;

/// One question to an agent in the planner role.
pub struct PlannerQuery {
    /// Describes the query in the session's name, such as `graph`.
    pub session_title: &'static str,
    pub instructions: &'static str,
    pub prompt: String,
}

impl PlannerQuery {
    /// Runs the query on the files of `reader`. `parse_response` validates the agent's final message.
    pub async fn run_on_project<T>(
        &self,
        run: &RunContext,
        reader: &ProjectReader,
        context: &TaskContext<'_>,
        parse_response: impl Fn(&str) -> Result<T, String>,
    ) -> Result<SessionResult<T>> {
        let query_agent =
            async |executor| self.run_on_executor(run, executor, context, parse_response).await;
        reader.with_executor(&run.config.agent.harness_name, context, query_agent).await
    }

    /// Like [`Self::run_on_project`]. With a `permit`, tasks can afterwards fork the query's session.
    async fn run_and_prime<T>(
        &self,
        run: &RunContext,
        reader: &ProjectReader,
        context: &TaskContext<'_>,
        permit: Option<PrimingPermit>,
        parse_response: impl Fn(&str) -> Result<T, String>,
    ) -> Result<SessionResult<T>> {
        let request = &format!("{}\n{}", self.instructions, self.prompt);
        let max_tokens = get_max_primed_tokens(run.config.max_context);
        match permit.filter(|_| fits_primed_session(request, max_tokens)) {
            Some(permit) => {
                let chain = AgentChain::new(&run.config, AgentRole::Planner);
                let query = PrimingQuery { chain, session_title: self.session_title, request };
                permit.run_query(run, context, query, parse_response).await
            }
            None => self.run_on_project(run, reader, context, parse_response).await,
        }
    }

    /// Like [`Self::run_on_project`], for a caller that also reads the files of `executor`.
    pub async fn run_on_executor<T>(
        &self,
        run: &RunContext,
        executor: Rc<dyn AgentExecutor>,
        context: &TaskContext<'_>,
        parse_response: impl Fn(&str) -> Result<T, String>,
    ) -> Result<SessionResult<T>> {
        let Self { session_title, instructions, prompt } = self;
        let query = ReadOnlyQuery { executor, session_title, instructions, prompt };
        let chain = AgentChain::new(&run.config, AgentRole::Planner);
        query.run_in_session(&mut AgentSession::new(run, context, chain), parse_response).await
    }
}

/// What an inference does with the records that are still valid for the plan.
#[derive(Clone, Copy, PartialEq)]
pub enum StoredGraph {
    Reuse,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InferenceResult {
    /// The cache has a record for each task, from this or from another runner.
    Succeeded,
    /// The planner has failed, or was cancelled.
    Failed,
}

/// Has an agent infer the dependencies of tasks of `plan`, and saves them in `state_store`. A failure
/// of the agent is only a warning, because the tasks can still run in file order.
pub struct GraphInference<'a> {
    pub run: &'a RunContext,
    pub plan: &'a Plan,
    pub state_store: &'a PlanStateStore,
    pub reader: &'a ProjectReader,
    pub cancel_token: &'a CancelToken,
    pub stored_graph: StoredGraph,
}

impl GraphInference<'_> {
    /// Infers the tasks at the ascending `task_indices`, one batch after another until one fails.
    pub async fn infer_in_batches(&self, mut task_indices: &[usize]) -> Result<()> {
        while !task_indices.is_empty() {
            let batch = select_batch(task_indices);
            if self.infer_batch(batch, None).await? == InferenceResult::Failed {
                break;
            }
            task_indices = &task_indices[batch.len()..];
        }
        Ok(())
    }

    /// Infers the tasks at `task_indices`, which is a result of [`select_batch`], in one session.
    pub async fn infer_batch(
        &self,
        task_indices: &[usize],
        priming_permit: Option<PrimingPermit>,
    ) -> Result<InferenceResult> {
        let &Self { run, plan, state_store, reader, cancel_token, stored_graph } = self;
        // The lock makes concurrent runners share one inference.
        let Some(lock) = cancel_token.run_until_cancelled(state_store.acquire_planner_lock()).await
        else {
            return Ok(InferenceResult::Failed);
        };
        let _lock = lock?;
        let cache = state_store.read_inferred_graph();
        let task_indices = match stored_graph {
            StoredGraph::Reuse => cache.filter_unrequested(plan, task_indices),
            StoredGraph::Replace => task_indices.to_vec(),
        };
        if task_indices.is_empty() {
            tracing::debug!("reusing the stored dependency graph");
            return Ok(InferenceResult::Succeeded);
        }
        let request = PlannerRequest::new(plan, &cache, task_indices);
        let query = PlannerQuery {
            session_title: "graph",
            instructions: GRAPH_INSTRUCTIONS,
            prompt: format_graph_prompt(plan, &request),
        };
        let job = async |context: &TaskContext| {
            let parse_response = |message: &str| parse_planner_response(&request, message, plan);
            match query.run_and_prime(run, reader, context, priming_permit, parse_response).await? {
                SessionResult::Completed(response) => {
                    let summary = format_inference_summary(plan, &request, &response);
                    self.save_response(cache, &request.task_indices, response)?;
                    return Ok((InferenceResult::Succeeded, Some(summary)));
                }
                SessionResult::Stopped(Termination { cause, reason })
                    if cause != IncompleteReason::Interrupted =>
                {
                    // Records without entries prevent a second query, which would fail in the same
                    // way. They must not replace the valid records that a refresh has asked about.
                    if cause == IncompleteReason::Blocked {
                        let new_indices = cache.filter_unrequested(plan, &request.task_indices);
                        self.save_response(cache, &new_indices, PlannerResponse::default())?;
                    }
                    let fallback = match stored_graph {
                        StoredGraph::Reuse => "using file order",
                        StoredGraph::Replace => "keeping the previous graph",
                    };
                    let warning = format!("dependency inference failed; {fallback}: {reason}");
                    context.logger.warn(warning);
                }
                SessionResult::Stopped(_) => {}
            }
            Ok((InferenceResult::Failed, None))
        };
        run.run_background_job("graph", "inferring task dependencies", cancel_token, job).await
    }

    /// The caller must have held the planner lock since it read `cache`.
    fn save_response(
        &self,
        mut cache: InferredGraph,
        task_indices: &[usize],
        response: PlannerResponse,
    ) -> Result<()> {
        cache.merge_response(self.plan, task_indices, response);
        self.state_store.save_inferred_graph(&cache)
    }
}

fn format_inference_summary(
    plan: &Plan,
    request: &PlannerRequest,
    response: &PlannerResponse,
) -> String {
    let agent_tasks = request.task_indices.iter().filter(|&&index| !plan.tasks[index].is_manual);
    let (resolved, unresolved): (Vec<usize>, Vec<usize>) =
        agent_tasks.partition(|&&index| response.has_entry(index));
    let summary = format!("inferred the dependencies of {}", format_count(resolved.len(), "task"));
    match unresolved.len() {
        0 => summary,
        unresolved_count => format!("{summary}; using file order for {unresolved_count} more"),
    }
}
