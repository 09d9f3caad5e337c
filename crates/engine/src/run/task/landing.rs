//! Performs `TaskAction::Land`.

use std::rc::Rc;

use anyhow::Result;
use tickoff_core::lifecycle::{TaskEvent, TaskProgress};
use tickoff_core::outcome::{IncompleteReason, LandingResult, Rejection};
use tickoff_core::plan::{Plan, TaskKey};
use tickoff_sys::git::Oid;
use tickoff_sys::process::CancelToken;
use tickoff_util::shell_command::ShellCommand;

use super::options::TaskOptions;
use super::pending::PendingRecords;
use super::prompts::describe_tasks;
use super::scope::TaskScope;
use super::user_messages::UserMessages;
use crate::journal::Event;
use crate::landing::{LandingRequirements, PendingTarget};
use crate::run::config::CheckAt;
use crate::run::plan_run::PlanRun;
use crate::slots::TaskContext;
use crate::workspace::TaskWork;

/// What the `- tickoff:` bullets of the landing tasks add to the run's requirements.
#[derive(Default)]
struct TaskRequirements {
    checks: Vec<ShellCommand>,
    disables_guard: bool,
}

/// Submits `work` for landing. A user message cancels the landing until the branch moves, because
/// a check can take long, and the message may say that the work must not land.
///
/// Work that lacks a required approval becomes pending, as does all work on a `pending_base`.
pub async fn land_work(
    scope: TaskScope<'_>,
    work: &mut TaskWork,
    pending_base: Option<&Oid>,
) -> Result<TaskEvent> {
    let TaskScope { plan_run, context, .. } = scope;
    let messages = UserMessages::new(scope);
    // The state machine knows these. It must learn of any other before a rebase removes its work.
    let abandoned_tasks = scope.unit.base.list_abandoned_tasks();
    let new_message = messages.wait_for_message(work.progress().delivered_message_count);
    let current_plan = read_plan_if_changed(plan_run).await?;
    let task_requirements = match collect_requirements(scope, work.progress(), &current_plan) {
        Ok(requirements) => requirements,
        Err(error) => return Ok(TaskEvent::OptionsInvalid(format!("{error:#}"))),
    };
    let keys = Vec::from_iter(scope.list_landing_keys(work.progress()).into_iter().cloned());
    let config = &plan_run.run.config;
    let records = PendingRecords::new(scope);
    let pending = records.prepare_landing(work.progress()).await?;
    let checked_work = pending.work.get(scope.get_key());
    let pending_commit = work.progress().pending_commit.as_deref();
    let may_land = pending_base.is_none()
        && pending.may_land(scope.get_key(), pending_commit, config.requires_approval);
    let pending_target = PendingTarget {
        base_commit: pending_base,
        base_tasks: &Vec::from_iter(scope.unit.start.pending_base.iter_tasks().cloned()),
        ticks_plan: config.ticks_pending_commits
            && !checked_work.is_some_and(|work| work.is_pull_request),
    };
    let requirements = LandingRequirements {
        checked_work,
        checks: &plan_run.get_checks(),
        checks_only_at_end: config.check_at == CheckAt::End,
        task_checks: &task_requirements.checks,
        is_guarded: config.is_guarded && !task_requirements.disables_guard,
        requires_tests: config.requires_tests,
        needs_review: config.reviewer.is_some(),
        has_base_check_ended: &plan_run.baseline.subscribe(),
        request_base_check: &|| plan_run.baseline.request_check(),
        can_follow: &|queued_tasks| {
            scope.unit.base.is_ended_or_queued(queued_tasks)
                && scope.unit.base.list_abandoned_tasks() == abandoned_tasks
        },
        describe_tasks: &|| describe_tasks(plan_run, &current_plan, &Vec::from_iter(&keys)),
    };

    let land = async |cancel_token: &CancelToken| {
        let context = TaskContext { cancel_token, env: context.env.clone(), ..*context };
        let mut result = if may_land {
            work.land(&requirements, &context).await
        } else {
            match work.create_pending_commit(&pending_target, &requirements, &context).await {
                Ok(Ok(pending_work)) => records.store_work(pending_work, work.progress()).await,
                Ok(Err(result)) => Ok(result),
                Err(error) => Err(error),
            }
        };
        let is_final =
            matches!(result, Ok(LandingResult::Landed { .. } | LandingResult::Pending { .. }));
        // A rejection before the checks causes no repair if the base turns out to be broken.
        if !is_final && !requirements.wait_for_base_check(cancel_token).await {
            result = Ok(LandingResult::INTERRUPTED);
        }
        (result, cancel_token.is_cancelled())
    };
    let (result, was_cancelled) =
        context.cancel_token.run_with_cancel_event(new_message, land).await;
    let is_interrupted =
        matches!(result, Ok(LandingResult::Stopped(IncompleteReason::Interrupted, _)) | Err(_));
    if is_interrupted && was_cancelled && !context.cancel_token.is_cancelled() {
        return Ok(TaskEvent::LandingCancelledByMessage);
    }
    let result = result?;
    record_landing_result(scope, &keys, &result);
    let mut message_count = messages.count_messages();
    if let LandingResult::Landed { commit, has_passed_project_checks, .. } = &result {
        plan_run.baseline.record_landing(*has_passed_project_checks);
        if let Some(commit) = commit.as_ref().filter(|_| pending.has_task(scope.get_key())) {
            // A later message is not too late, because it requests a follow-up.
            message_count = work.progress().delivered_message_count;
            plan_run.state_store.record_landing(scope.get_key(), commit, message_count).await?;
        }
        if let Some(job) = work.take_proof_job() {
            plan_run.proof_queue.push(job, keys, context);
        }
    }
    Ok(TaskEvent::LandingEnded { result, message_count })
}

/// Records the details of `result` that only reports need. `keys` are the tasks in the commit.
fn record_landing_result(scope: TaskScope<'_>, keys: &[TaskKey], result: &LandingResult) {
    let journal = &scope.plan_run.run.journal;
    match result {
        LandingResult::Rejected(Rejection::Check { output, tests, .. }) => {
            // The transcript has only an excerpt of the output, which can lack the failing tests.
            if !output.log.is_empty() {
                let text = format!("{}full output: {}", tests.format_details(), output.log);
                scope.context.logger.append_transcript("failed", &text);
            }
            journal.record(Event::CheckFailed {
                task: scope.get_key().clone(),
                tests: tests.cases.clone(),
                test_count: tests.new_failures.len(),
                log: output.log.clone(),
            });
        }
        LandingResult::Landed { .. } => {
            let overrides = scope.plan_run.state_store.read_overrides();
            for task in keys {
                let answers = overrides.list_answers(task);
                if !answers.is_empty() {
                    journal.record(Event::AnswersApplied { task: task.clone(), answers });
                }
            }
        }
        _ => {}
    }
}

/// Avoids `read_plan` where it can, because that waits for any landing that is moving the branch.
async fn read_plan_if_changed(plan_run: &PlanRun) -> Result<Rc<Plan>> {
    if plan_run.source.is_unchanged() {
        return Ok(plan_run.source.get_cached_plan());
    }
    plan_run.workspace.read_plan().await
}

/// Reads the options from `current_plan`, because the user can edit them while the agent works.
fn collect_requirements(
    scope: TaskScope<'_>,
    progress: &TaskProgress,
    current_plan: &Plan,
) -> Result<TaskRequirements> {
    let mut requirements = TaskRequirements::default();
    for key in scope.list_landing_keys(progress) {
        let mut plans = vec![current_plan];
        // The original options also apply in place, where the agent could remove a check, and to a
        // task that is missing from the plan, which the user could restore before it lands.
        if scope.plan_run.workspace.is_in_place() || current_plan.get_task(key).is_none() {
            plans.insert(0, &scope.unit.plan);
        }
        for plan in plans {
            let Some(task) = plan.get_task(key) else { continue };
            let options = TaskOptions::parse(plan, task)?;
            requirements.disables_guard |= options.no_guard;
            for check in options.list_checks(&scope.plan_run.run.config) {
                if !requirements.checks.contains(&check) {
                    requirements.checks.push(check);
                }
            }
        }
    }
    Ok(requirements)
}
