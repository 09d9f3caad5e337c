//! The end of a plan run: the remaining proofs, the final check, publication, cleanup and the exit code.

use std::collections::HashSet;

use anyhow::Result;
use tickoff_core::plan::Plan;

use super::events::RunSummary;
use crate::journal::{RunEnded, SkippedTask};
use crate::run::context::RunContext;
use crate::run::plan_run::PlanRun;
use crate::run::pull_requests::PullRequestSynchronizer;

/// Ends a run in which no task or background job is running, and returns its exit code.
pub async fn finish_run(
    plan_run: &PlanRun,
    plan: &Plan,
    summary: RunSummary,
    publish: impl AsyncFnOnce(&RunContext) -> Result<()>,
) -> u8 {
    let PlanRun { run, workspace, baseline, proof_queue, .. } = plan_run;
    let mut error = summary.scheduling_error;
    if error.is_none()
        && let Some(exhausted_budget) = plan_run.find_exhausted_budget()
    {
        run.journal.warn(exhausted_budget);
    }
    // This precedes the publication, because a pull request's body shows each task's evidence.
    if let Err(wait_error) = proof_queue.wait_until_empty(run, workspace).await {
        run.journal.warn(format!("{wait_error:#}"));
    }
    if !run.cancel_token.is_cancelled() {
        let check_and_publish = async {
            baseline.run_final_check(run, workspace, plan).await?;
            publish(run).await
        };
        if let Err(final_error) = check_and_publish.await {
            error = Some(format!("{final_error:#}"));
        }
    }
    if let Some(synchronizer) = PullRequestSynchronizer::new(plan_run)
        && let Err(final_error) = synchronizer.finish().await
    {
        error = Some(format!("{final_error:#}"));
    }
    Box::pin(plan_run.get_ticket_synchronizer().finish()).await;

    let is_plan_finished = plan.iter_open_tasks().next().is_none()
        && plan_run.state_store.read_pending().follow_ups.is_empty();
    let cleanup = clean_up(plan_run, is_plan_finished, error.is_some());
    let cancel_token = run.cancel_token.ignoring_first_request();
    if let Some(Err(cleanup_error)) = cancel_token.run_until_cancelled(cleanup).await {
        run.journal.warn(format!("{cleanup_error:#}"));
    }

    if error.is_none() && (is_plan_finished || !summary.has_succeeded) {
        let work = describe_remaining_work(plan, &summary.blocked_tasks);
        error = work.map(|work| format!("the plan is not finished: {work}"));
    }
    let error = error.or(summary.repeated_failure);
    let exit_code = if error.is_some() || !summary.has_succeeded {
        1
    } else if summary.pending_ids.is_empty() || run.config.requested_tasks.is_some() {
        0
    } else {
        RunEnded::PENDING_EXIT_CODE
    };
    run.record_end_with_pending_work(exit_code, error, summary.blocked_tasks, summary.pending_ids)
}

/// Describes the work that no run can do, if nothing else is left.
fn describe_remaining_work(plan: &Plan, blocked_tasks: &[SkippedTask]) -> Option<String> {
    let blocked_ids: HashSet<_> = blocked_tasks.iter().map(|task| &task.id).collect();
    if plan
        .iter_open_tasks()
        .any(|task| task.exclusion.is_none() && !blocked_ids.contains(&task.id))
    {
        return None;
    }
    plan.describe_excluded_tasks().or_else(|| plan.describe_ignored_work())
}

/// Cleans up the workspace, and concurrently warns about unexpected changes to the user's checkout.
async fn clean_up(plan_run: &PlanRun, is_plan_finished: bool, has_error: bool) -> Result<()> {
    let PlanRun { run, workspace, state_store, .. } = plan_run;
    let clean_up_workspace = async {
        let is_only_runner = !run.registry.read_peer_state().has_live_runners;
        workspace.clean_up(is_plan_finished, is_only_runner).await?;
        if is_plan_finished && !has_error {
            state_store.finish_history()?;
        }
        anyhow::Ok(())
    };
    let report_checkout_changes = async {
        if let Some(workspace) = workspace.as_git() {
            for warning in workspace.find_checkout_changes().await? {
                run.journal.warn(warning);
            }
        }
        Ok(())
    };
    let (cleanup_result, report_result) = tokio::join!(clean_up_workspace, report_checkout_changes);
    cleanup_result.and(report_result)
}
