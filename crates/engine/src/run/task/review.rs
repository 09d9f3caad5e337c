//! Performs `TaskAction::Review`.

use std::rc::Rc;

use anyhow::Result;
use tickoff_agent::{ReviewVerdict, parse_review_verdict};
use tickoff_core::lifecycle::{ReviewKind, ReviewResult};
use tickoff_core::prompt;

use super::prompts::format_review_prompts;
use super::scope::TaskScope;
use crate::executor::AgentExecutor;
use crate::run::session::{AgentSession, ReadOnlyQuery, SessionResult};
use crate::slots::TaskContext;
use crate::workspace::TaskWork;

/// Runs the reviewer on `executor`, and adds its usage to `task_session`. `number` names its logs.
pub async fn run_review(
    scope: TaskScope<'_>,
    work: &TaskWork,
    executor: Rc<dyn AgentExecutor>,
    task_session: &mut AgentSession<'_>,
    number: usize,
    kind: &ReviewKind,
) -> Result<ReviewResult> {
    let TaskScope { plan_run, unit, context } = scope;
    work.prepare_review(context).await?;
    let (instructions, prompt) = match kind {
        ReviewKind::Change => {
            format_review_prompts(scope, work.progress(), &work.format_patch().await?)
        }
        ReviewKind::Tests(request) => (
            prompt::format_test_review_instructions(request),
            prompt::format_test_review_prompt(request),
        ),
    };
    let query = ReadOnlyQuery {
        executor,
        session_title: &format!("review of {}", unit.get_task().id),
        instructions: &instructions,
        prompt: &prompt,
    };

    let logger = context.logger.create_child(&format!("review{number}"));
    let context = TaskContext { logger: &logger, env: context.env.clone(), ..*context };
    let chain = task_session.chain.derive_reviewers(&plan_run.run.config);
    let mut session = AgentSession::new(&plan_run.run, &context, chain);
    session.task_usage = std::mem::take(&mut task_session.task_usage);
    let result = query.run_in_session(&mut session, parse_review_verdict).await;
    task_session.task_usage = session.task_usage;

    Ok(match result? {
        SessionResult::Completed(ReviewVerdict::Approved) => ReviewResult::Approved,
        SessionResult::Completed(ReviewVerdict::ChangesRequested(findings)) => {
            ReviewResult::ChangesRequested { findings }
        }
        SessionResult::Stopped(termination) => {
            ReviewResult::Stopped { termination, is_host_lost: !query.executor.is_open() }
        }
    })
}
