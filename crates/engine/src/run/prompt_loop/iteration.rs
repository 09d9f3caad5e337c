//! Runs one prompt of a loop, and the check if the agent declares the loop complete.

use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::Result;
use tickoff_agent::{Agent, is_phrase_declared};
use tickoff_core::lifecycle::{
    AttemptOutcome, Continuation, PendingPrompt, RetryDecision, SessionStateMachine, Termination,
};
use tickoff_core::outcome::{AgentResponse, Rejection, TaskResult};
use tickoff_core::plan::TaskKey;
use tickoff_core::prompt;
use tickoff_core::scheduler::IterationResult;
use tickoff_sys::process::SpawnContext;
use tickoff_util::text::truncate_middle;

use super::definition::{LoopPrompt, PromptLoop};
use crate::check::{CheckConfig, CheckOutcome, CheckRequest, CheckRunner, DirectorySubject};
use crate::executor::DirectoryExecutor;
use crate::journal::{AgentRole, Event, TaskLogger};
use crate::run::agent_chain::AgentChain;
use crate::run::context::RunContext;
use crate::run::session::{AgentSession, PromptSpec, SessionClient, SessionResult};
use crate::slots::{PortRange, TaskContext, Toolchains, compute_activity_fingerprint};
use crate::state_paths;

const MAX_JOURNAL_MESSAGE_BYTES: usize = 1_000;

/// Runs the iteration with this `number`, which the journal records as the task `key`. Returns
/// `None` if it could not be finished, which ends the loop.
pub async fn run_iteration(
    definition: &PromptLoop,
    run: &RunContext,
    prompt: &LoopPrompt,
    key: &TaskKey,
    number: usize,
) -> Option<IterationResult> {
    let id = number.to_string();
    let title = prompt.source.format_name();
    let log_name = format!("{number:03}");
    run.journal.record(Event::TaskStarted {
        base_tasks: Vec::new(),
        parent_tasks: Vec::new(),
        task: key.clone(),
        id: id.clone(),
        title: title.clone(),
        log: log_name.clone(),
    });
    let logger = TaskLogger::new(&run.journal, key, &run.log_directory, log_name);
    let context = TaskContext {
        logger: &logger,
        cancel_token: &run.cancel_token,
        timeout: run.config.command_timeout,
        env: vec![("TICKOFF_TASK_ID", Some(id.into())), ("TICKOFF_TASK_TITLE", Some(title.into()))],
    };
    let (iteration, result) = match run_session(definition, run, prompt, &context, number).await {
        Ok(SessionResult::Completed(iteration)) => (Some(iteration), TaskResult::from_commit(None)),
        Ok(SessionResult::Stopped(termination)) => (None, termination.into()),
        Err(error) => (None, run.classify_error(&error)),
    };
    if let Err(error) = run.registry.release_task(key, &result) {
        // A loop claims no task, so only its statistics are lost.
        tracing::debug!(task = %key, "cannot publish the result: {error:#}");
    }
    run.journal.record(Event::TaskEnded { task: key.clone(), result, work_location: None });
    iteration
}

async fn run_session(
    definition: &PromptLoop,
    run: &RunContext,
    prompt: &LoopPrompt,
    context: &TaskContext<'_>,
    number: usize,
) -> Result<SessionResult<IterationResult>> {
    let root = &definition.root;
    let ports = PortRange::reserve()?;
    let spawn_context = SpawnContext {
        directory: root.clone(),
        env: Toolchains::get_in_place_variables(root, &ports),
        sandbox: run.config.sandbox.as_ref().map(|policy| policy.build_in_place_sandbox(root)),
        ..SpawnContext::default()
    };
    let executor = Rc::new(DirectoryExecutor::new(spawn_context.clone(), 1));
    // A loop has no base check, and is complete only when no test fails.
    let check_config =
        CheckConfig { tolerates_known_failures: false, ..run.config.get_check_config() };
    let record_directory = state_paths::get_record_directory(&run.log_directory);
    let mut client = IterationClient {
        definition,
        run,
        prompt,
        context,
        number,
        check_runner: CheckRunner::new(check_config, &run.log_directory),
        check_subject: DirectorySubject { spawn_context, record_directory },
        initial_fingerprint: None,
        repair_prompt: None,
        result: IterationResult::default(),
    };
    let chain = AgentChain::new(&run.config, AgentRole::Implementer);
    AgentSession::new(run, context, chain).run_until_complete(executor, &mut client).await
}

struct IterationClient<'a> {
    definition: &'a PromptLoop,
    run: &'a RunContext,
    prompt: &'a LoopPrompt,
    context: &'a TaskContext<'a>,
    number: usize,
    check_runner: CheckRunner,
    check_subject: DirectorySubject,
    /// The fingerprint of the files before the current attempt.
    initial_fingerprint: Option<u64>,
    /// Describes the check that failed after the agent declared the loop complete.
    repair_prompt: Option<String>,
    result: IterationResult,
}

impl IterationClient<'_> {
    /// Returns `None` without `--max-idle`, which is the only use of the fingerprint.
    fn compute_fingerprint(&self) -> Option<u64> {
        self.definition.limits.max_idle_count?;
        Some(compute_activity_fingerprint(&self.definition.root, &self.run.log_directory))
    }

    /// Runs the check if the agent declares the loop complete, or has responded to a failed check.
    async fn handle_response(
        &mut self,
        response: &AgentResponse,
        machine: &mut SessionStateMachine,
    ) -> Result<ControlFlow<IterationResult, RetryDecision>> {
        self.run.journal.record(Event::FinalMessageReceived {
            task: self.context.logger.key.clone(),
            text: truncate_middle(response.message.trim(), MAX_JOURNAL_MESSAGE_BYTES).into_owned(),
        });
        let phrase = self.definition.completion_phrase.as_ref();
        let is_declared =
            phrase.is_some_and(|phrase| is_phrase_declared(&response.message, phrase));
        if !is_declared && self.repair_prompt.is_none() {
            return Ok(ControlFlow::Break(self.result));
        }
        let request =
            CheckRequest { project_checks: &self.run.config.checks, ..CheckRequest::default() };
        let check = self.check_runner.check_change(&mut self.check_subject, &request, self.context);
        Ok(match check.await? {
            CheckOutcome::Passed(_) => {
                ControlFlow::Break(IterationResult { is_confirmed: is_declared, ..self.result })
            }
            CheckOutcome::Failed(rejection) => self.handle_failed_check(&rejection, machine),
            CheckOutcome::Cancelled => {
                ControlFlow::Continue(RetryDecision::Stop(Termination::interrupted()))
            }
        })
    }

    /// When no repair remains, only the iteration ends. The next one can still fix the check.
    fn handle_failed_check(
        &mut self,
        rejection: &Rejection,
        machine: &mut SessionStateMachine,
    ) -> ControlFlow<IterationResult, RetryDecision> {
        let repair_prompt = match rejection {
            Rejection::Check { command, output, tests, .. } => {
                prompt::format_incomplete_prompt(command, output, tests)
            }
            rejection => prompt::format_repair_prompt(rejection),
        };
        self.repair_prompt = Some(repair_prompt.clone());
        match machine.decide_repair(rejection, repair_prompt) {
            RetryDecision::Stop(Termination { reason, .. }) => {
                self.context.logger.warn(format!("the loop is not complete: {reason}"));
                ControlFlow::Break(IterationResult { has_failed_check: true, ..self.result })
            }
            decision => ControlFlow::Continue(decision),
        }
    }
}

impl SessionClient for IterationClient<'_> {
    type Output = IterationResult;

    fn prepare_attempt(&mut self, _agent: &Agent, pending: &PendingPrompt) -> Result<PromptSpec> {
        let text = self.definition.render_prompt(self.prompt)?;
        // Computed directly before and after the attempt, because a check can also write files.
        self.initial_fingerprint = self.compute_fingerprint();
        Ok(PromptSpec {
            session_title: format!("round {} · {}", self.number, self.prompt.source.format_name()),
            system_prompt: None,
            prompt: pending.render_text(|| match &self.repair_prompt {
                Some(repair_prompt) => format!("{text}\n\n{repair_prompt}"),
                None => text,
            }),
            stop_phrase: self.prompt.stop_phrase.clone(),
            parent_session: None,
        })
    }

    async fn inspect_outcome(
        &mut self,
        outcome: AttemptOutcome,
        machine: &mut SessionStateMachine,
    ) -> Result<ControlFlow<IterationResult, RetryDecision>> {
        self.result.has_changes |= self.compute_fingerprint() != self.initial_fingerprint;
        match outcome {
            AttemptOutcome::Responded(response) => self.handle_response(&response, machine).await,
            // The next iteration starts a new session anyway.
            AttemptOutcome::Failed(RetryDecision::Continue(Continuation::Handoff { .. })) => {
                self.context.logger.warn("the context is full, which ends the round");
                Ok(ControlFlow::Break(self.result))
            }
            AttemptOutcome::Failed(decision) => Ok(ControlFlow::Continue(decision)),
        }
    }
}
