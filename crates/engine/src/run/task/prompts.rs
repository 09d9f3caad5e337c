//! Gathers the inputs of a task's prompts from the run, the plan and the task's progress.

use std::collections::HashSet;

use tickoff_core::lifecycle::{PendingPrompt, TaskProgress};
use tickoff_core::plan::{Plan, Task, TaskKey, summarize_title};
use tickoff_core::prompt::{
    self, ReviewInput, SystemPromptOptions, TaskDialogue, TaskPromptContext,
};
use tickoff_core::test_review::TaskDescription;
use tickoff_util::secrets::redact;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::truncate_line;

use super::scope::TaskScope;
use crate::coordination::UserOverrides;
use crate::run::config::CheckAt;
use crate::run::plan_run::PlanRun;
use crate::run::session::PromptSpec;
use crate::workspace::TaskWork;

const MAX_SUBJECT_TITLE_CHARS: usize = 60;

pub fn build_task_prompt(
    scope: TaskScope<'_>,
    work: &TaskWork,
    pending: &PendingPrompt,
) -> PromptSpec {
    let Task { id, title, .. } = scope.unit.get_task();
    let short_title = truncate_line(&summarize_title(id, title), MAX_SUBJECT_TITLE_CHARS);
    PromptSpec {
        session_title: format!("{id} · {short_title}"),
        system_prompt: Some(format_system_prompt(scope.plan_run, &scope.unit.plan)),
        prompt: pending.render_text(|| format_task_prompt(scope, work)),
        stop_phrase: None,
        parent_session: None,
    }
}

/// Returns the instructions and the prompt for `--review`. They use the current plan, because the
/// user may have edited a task since it started.
pub fn format_review_prompts(
    scope: TaskScope<'_>,
    progress: &TaskProgress,
    diff: &str,
) -> (String, String) {
    let PlanRun { run, source, state_store, .. } = scope.plan_run;
    let plan = source.get_cached_plan();
    let overrides = state_store.read_overrides();
    let input = ReviewInput {
        tasks: &list_dialogues(&plan, &scope.list_landing_keys(progress), &overrides),
        previous_findings: progress.review_findings.as_deref(),
        replies: &progress.replies,
        diff,
    };
    (
        prompt::format_review_instructions(&plan, source.name(), run.config.task_prompt.as_deref()),
        prompt::format_review_prompt(&plan, &input),
    )
}

/// Returns what the user has asked for in the tasks `keys` of `plan`, for a test review.
pub fn describe_tasks(plan_run: &PlanRun, plan: &Plan, keys: &[&TaskKey]) -> TaskDescription {
    let PlanRun { run, source, state_store, .. } = plan_run;
    let overrides = state_store.read_overrides();
    let dialogues = list_dialogues(plan, keys, &overrides);
    prompt::describe_tasks(plan, source.name(), run.config.task_prompt.as_deref(), &dialogues)
}

fn list_dialogues<'a>(
    plan: &'a Plan,
    keys: &[&TaskKey],
    overrides: &'a UserOverrides,
) -> Vec<TaskDialogue<'a>> {
    let find_dialogue = |&key: &&TaskKey| {
        Some(TaskDialogue {
            task: plan.get_task(key)?,
            decisions: overrides.decisions.get(key).map(Vec::as_slice).unwrap_or_default(),
            questions: overrides.questions.get(key).map(Vec::as_slice).unwrap_or_default(),
            messages: overrides.messages.get(key).map(Vec::as_slice).unwrap_or_default(),
        })
    };
    keys.iter().filter_map(find_dialogue).collect()
}

/// Returns the system prompt of every task of `plan`.
pub fn format_system_prompt(plan_run: &PlanRun, plan: &Plan) -> String {
    let config = &plan_run.run.config;
    let checks: Vec<_> = plan_run.get_checks().iter().map(redact_command).collect();
    let options = SystemPromptOptions {
        taskprompt: config.task_prompt.as_deref(),
        setup: plan_run.get_setup().map(|setup| redact_command(setup).command),
        check: ShellCommand::format_required(&checks),
        gates: ShellCommand::list_gates(&checks),
        checks_only_at_end: config.check_at == CheckAt::End,
        tolerates_known_failures: config.has_base_check(),
        requires_tests: config.requires_tests,
        uses_conventional_commits: plan_run.workspace.has_conventional_commits(),
        is_interactive: config.agent.options.is_interactive,
        is_in_place: plan_run.workspace.is_in_place(),
    };
    prompt::format_system_prompt(plan, plan_run.source.name(), &options)
}

fn redact_command(command: &ShellCommand) -> ShellCommand {
    ShellCommand { command: redact(&command.command).into(), ..command.clone() }
}

/// Uses the current plan, because hours may have passed since the task was selected.
fn format_task_prompt(TaskScope { plan_run, unit, .. }: TaskScope<'_>, work: &TaskWork) -> String {
    let current_plan = plan_run.source.get_cached_plan();
    let (plan, task) = unit.find_current_task(&current_plan);
    let list_open_tasks = |indices: &[usize]| {
        let keys: HashSet<_> = indices.iter().map(|&index| &unit.plan.tasks[index].key).collect();
        plan.iter_open_tasks().filter(|task| keys.contains(&task.key)).collect()
    };
    let progress = work.progress();
    let decisions = plan_run.state_store.read_overrides().decisions.remove(&task.key);
    let context = TaskPromptContext {
        decisions: decisions.as_deref().unwrap_or_default(),
        has_work: work.get_status().has_work,
        repair_prompt: progress.repair_prompt.as_deref(),
        handoff: progress.handoff_summary.as_deref(),
        replies: &progress.replies,
        saved_commits: &progress.saved_commits,
        unlanded_tasks: list_open_tasks(&unit.start.bypassed_tasks),
        pending_tasks: list_open_tasks(&unit.open_predecessors),
        stacked_tasks: progress
            .stacked_tasks
            .iter()
            .filter_map(|stacked| Some((plan.get_task(&stacked.key)?, stacked.reason.as_str())))
            .collect(),
        queued_updates: unit.iter_base_updates().collect(),
        known_failures: plan_run
            .workspace
            .check_runner()
            .list_known_failures(&plan_run.get_checks()),
    };
    prompt::format_task_prompt(plan, task, &context)
}
