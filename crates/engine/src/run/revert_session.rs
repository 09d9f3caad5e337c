//! Has an agent resolve the conflicts of a revert, and lands the result, for `tickoff undo --resolve`.

use std::ops::ControlFlow;
use std::rc::Rc;

use anyhow::{Context, Result};
use tickoff_agent::Agent;
use tickoff_core::lifecycle::{
    AttemptOutcome, PendingPrompt, RetryDecision, SessionStateMachine, Termination,
};
use tickoff_core::outcome::{LandingResult, ReportedOutcome};
use tickoff_core::prompt::{
    REVERT_INSTRUCTIONS, RevertPromptInput, format_repair_prompt, format_revert_prompt,
};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::secrets::redact;
use tickoff_util::shell_command::ShellCommand;

use super::agent_chain::AgentChain;
use super::budget_tracker::BudgetTracker;
use super::context::RunContext;
use super::session::{AgentSession, PromptSpec, SessionClient, SessionResult};
use crate::executor::HostRequirements;
use crate::journal::AgentRole;
use crate::landing::{AppliedRevert, Revert, RevertRequest};
use crate::slots::TaskContext;
use crate::workspace::{GitTaskWork, GitWorkspace};

/// A revert whose conflicts need an agent.
pub struct RevertConflict<'a> {
    pub task_name: &'a str,
    pub revert: &'a Revert,
    pub applied: &'a AppliedRevert,
    /// A line for each commit that causes a conflict.
    pub later_commits: &'a [String],
}

/// Returns the result of the last landing, which is not a rejection. The agent's work is saved like
/// a task's, so that another call continues from it. If the run requires approval, a call in which an
/// agent has run fails, and only the next one lands the work.
pub async fn resolve_revert_conflict(
    run: &RunContext,
    workspace: &Rc<GitWorkspace>,
    conflict: &RevertConflict<'_>,
    context: &TaskContext<'_>,
) -> Result<LandingResult> {
    let mut work = GitTaskWork::open(workspace.clone(), run.config.is_guarded, context).await?;
    let requirements =
        HostRequirements { harness: &run.config.agent.harness_name, limited_until: &|_| None };
    let executor = work.acquire_executor(&requirements, None, context).await?;
    let executor = executor.context("interrupted before the agent started")?;
    let has_work = work.saved_work.commit.is_some();
    if !has_work {
        let saved_work = &mut work.saved_work;
        saved_work.base.clone_from(&conflict.applied.base);
        saved_work.tree.clone_from(&conflict.applied.tree);
        saved_work.progress.title = format!("the revert of {}", conflict.task_name);
        saved_work.progress.has_conflicted = true;
    }
    let mut client =
        RevertClient { run, workspace, conflict, context, work, has_work, is_agent_active: false };
    // An interruption during the check has left finished work.
    if client.work.saved_work.progress.is_finished {
        match client.land_work().await? {
            LandingResult::Rejected(_) => {}
            result => return Ok(result),
        }
    }
    // Files that are checked out would count as an agent's saved work.
    if let Some(reason) = BudgetTracker::new(run).find_exhausted_budget(&[]) {
        return Err(error_with_hint(
            format!("no agent can resolve the conflict: {reason}"),
            "raise the limit, as in `tickoff undo TASK --resolve --max-cost 30 --until 2h`",
        ));
    }
    client.work.prepare_attempt(context).await?;

    let chain = AgentChain::new(&run.config, AgentRole::Implementer);
    let result =
        AgentSession::new(run, context, chain).run_until_complete(executor, &mut client).await;
    if client.is_agent_active {
        client.save_changes(false).await?;
    }
    match result? {
        SessionResult::Completed(Some(result)) => Ok(result),
        SessionResult::Completed(None) => {
            let saved_work = &client.work.saved_work;
            let commit = saved_work.commit.as_ref().context("the resolution was not saved")?;
            Err(error_with_hint(
                "the agent has resolved the conflict, and the run requires your approval of its work",
                format!(
                    "read it with `git diff {:.7} {commit:.7}`, and repeat this undo to check and land it",
                    saved_work.base
                ),
            ))
        }
        SessionResult::Stopped(Termination { reason, .. }) => Err(error_with_hint(
            format!("the agent has not resolved the conflict: {reason}"),
            "undo the later tasks first, or repeat the command to continue from the agent's work",
        )),
    }
}

struct RevertClient<'a> {
    run: &'a RunContext,
    workspace: &'a GitWorkspace,
    conflict: &'a RevertConflict<'a>,
    context: &'a TaskContext<'a>,
    work: GitTaskWork,
    /// Whether an agent has already edited the revert.
    has_work: bool,
    /// Whether an agent has run since `work` was last saved.
    is_agent_active: bool,
}

impl RevertClient<'_> {
    /// Saves the files in the agent's directory. Returns the reason if they cannot land.
    async fn save_changes(&mut self, is_finished: bool) -> Result<Option<String>> {
        self.is_agent_active = false;
        let changes = self.work.collect_changes(self.context).await?;
        let loss = changes.loss.map(|_| "its directory was deleted".to_owned());
        let failure = changes.uncommittable_reason.or(loss);
        self.work.saved_work.progress.is_finished = is_finished && failure.is_none();
        self.work.save().await?;
        Ok(failure)
    }

    /// After a rejection, the saved work has the rebased files and the prompt for their repair.
    async fn land_work(&mut self) -> Result<LandingResult> {
        let request = RevertRequest {
            revert: self.conflict.revert,
            checks: &self.run.config.checks,
            is_guarded: self.run.config.is_guarded,
            resolution: Some(&mut self.work.saved_work),
        };
        let (result, _) = self.workspace.land_revert(request, self.context).await?;
        if let LandingResult::Rejected(rejection) = &result {
            let progress = &mut self.work.saved_work.progress;
            progress.is_finished = false;
            progress.repair_prompt = Some(format_repair_prompt(rejection));
            self.work.save().await?;
        }
        Ok(result)
    }

    fn format_initial_prompt(&self) -> String {
        let RevertConflict { task_name, revert, applied, later_commits } = *self.conflict;
        let prompt = format_revert_prompt(&RevertPromptInput {
            task_name,
            commits: &revert.list_commit_ids(),
            files: &applied.conflicted_files,
            later_commits,
            has_work: self.has_work,
            check: ShellCommand::format_required(&self.run.config.checks)
                .map(|check| redact(&check).into()),
        });
        match &self.work.saved_work.progress.repair_prompt {
            Some(repair_prompt) => format!("{prompt}\n{repair_prompt}"),
            None => prompt,
        }
    }
}

impl SessionClient for RevertClient<'_> {
    /// `None` if the work awaits approval.
    type Output = Option<LandingResult>;

    fn prepare_attempt(&mut self, _agent: &Agent, pending: &PendingPrompt) -> Result<PromptSpec> {
        let prompt = pending.render_text(|| self.format_initial_prompt());
        self.has_work = true;
        self.is_agent_active = true;
        Ok(PromptSpec {
            session_title: format!("undo {}", self.conflict.task_name),
            system_prompt: Some(REVERT_INSTRUCTIONS.into()),
            prompt,
            stop_phrase: None,
            parent_session: None,
        })
    }

    async fn inspect_outcome(
        &mut self,
        outcome: AttemptOutcome,
        machine: &mut SessionStateMachine,
    ) -> Result<ControlFlow<Self::Output, RetryDecision>> {
        let stop = |reason: String| {
            Ok(ControlFlow::Continue(RetryDecision::Stop(Termination::blocked(reason))))
        };
        let response = match outcome {
            AttemptOutcome::Responded(response) => response,
            AttemptOutcome::Failed(decision) => return Ok(ControlFlow::Continue(decision)),
        };
        match response.outcome {
            Some(ReportedOutcome::Done | ReportedOutcome::Unchanged(_)) => {}
            Some(
                ReportedOutcome::Blocked(reason)
                | ReportedOutcome::Needs(reason)
                | ReportedOutcome::Red(reason),
            ) => return stop(reason),
            None => return stop("its final message has no OUTCOME line".into()),
        }
        if let Some(reason) = self.save_changes(true).await? {
            return stop(reason);
        }
        if self.run.config.requires_approval {
            return Ok(ControlFlow::Break(None));
        }
        Ok(match self.land_work().await? {
            LandingResult::Rejected(rejection) => {
                self.work.prepare_attempt(self.context).await?;
                let prompt = format_repair_prompt(&rejection);
                ControlFlow::Continue(machine.decide_repair(&rejection, prompt))
            }
            result => ControlFlow::Break(Some(result)),
        })
    }
}
