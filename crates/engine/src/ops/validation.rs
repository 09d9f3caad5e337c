//! Validates a plan and its agents before anything is changed or any agent starts.

use anyhow::{Context, Result, bail};
use tickoff_agent::{Agent, ModelPrice, UsageReporting};
use tickoff_core::plan::{Graph, Plan};
use tickoff_core::prompt::MAX_CONTEXT_BYTES;
use tickoff_core::scheduler::Budget;
use tickoff_sys::process::terminal;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{contains_word, format_count, format_list};

use crate::run::{RunConfig, TaskOptions};
use crate::source::TaskSource;

const MAX_REPORTED_GRAPH_ERRORS: usize = 10;

/// The conditions under which a command's agents would run.
#[derive(Clone, Copy)]
pub struct AgentConditions {
    pub is_in_place: bool,
    pub is_detached: bool,
    /// False if agents run only on workers, so that no harness is needed on this machine.
    pub starts_local_agents: bool,
}

/// Fails if `graph`, which was built from the plan `plan_name`, has errors.
pub fn validate_graph(plan_name: &str, graph: &Graph) -> Result<()> {
    if graph.errors.is_empty() {
        return Ok(());
    }
    let errors = graph.errors.iter().take(MAX_REPORTED_GRAPH_ERRORS);
    let lines: Vec<_> = errors.map(|error| format!("{plan_name}, {error}")).collect();
    Err(error_with_hint(
        lines.join("\n"),
        "correct the dependencies; --dry-run shows each task's id",
    ))
}

/// Fails if the cached plan of `source` cannot be run in the order of `graph`, or cannot be ticked.
pub fn validate_plan(source: &dyn TaskSource, graph: &Graph) -> Result<()> {
    validate_graph(source.name(), graph)?;
    source.ensure_writable()
}

/// Returns why the cached plan of `source` has no task, neither open nor done, if it has none.
pub fn describe_missing_tasks(source: &dyn TaskSource) -> Option<String> {
    let plan = source.get_cached_plan();
    // An outside tracker lists only open tickets, so an empty list means that all work is done.
    if !plan.tasks.is_empty() || source.as_versioned().is_none() {
        return None;
    }
    if plan.has_stable_keys {
        return Some("the plan has no tasks: the tracker's list is empty".into());
    }
    let extension = source.path().extension().map(|extension| extension.to_string_lossy());
    let unknown_extension = extension.filter(|name| !contains_word("md markdown mdx txt", name));
    let cause = if let Some(item) = plan.iter_ignored_work().next().or(plan.ignored_items.first()) {
        format!("line {}: {}", item.line, item.reason)
    } else if plan.get_context().trim().is_empty() {
        "the file is empty".to_owned()
    } else if let Some(extension) = unknown_extension {
        format!("this .{extension} file is in an unknown format")
    } else {
        "no line is a Markdown checkbox, outside code blocks and comments".to_owned()
    };
    Some(format!("the plan has no tasks: {cause}"))
}

/// Fails if the cached plan of `source` has no task, neither open nor done.
pub fn ensure_has_tasks(source: &dyn TaskSource) -> Result<()> {
    let Some(problem) = describe_missing_tasks(source) else { return Ok(()) };
    Err(error_with_hint(
        format!("{}: {problem}", source.name()),
        "write each task as `- [ ] …`; `tickoff plan` drafts a checklist from a description",
    ))
}

/// Returns a warning for each part of `plan` that a run ignores or truncates.
pub fn list_plan_warnings(plan: &Plan, graph: &Graph) -> Vec<String> {
    let mut warnings = graph.warnings.clone();
    if !plan.ignored_items.is_empty() {
        let lines: Vec<_> =
            plan.ignored_items.iter().map(|ignored| ignored.line.to_string()).collect();
        warnings.push(format!(
            "{} of the plan will not be run ({}); --dry-run shows the reasons",
            format_count(lines.len(), "line"),
            format_list(&lines)
        ));
    }
    warnings.extend(plan.describe_excluded_tasks());
    if plan.get_context().len() > MAX_CONTEXT_BYTES {
        warnings.push(format!(
            "the plan's prose is truncated to {MAX_CONTEXT_BYTES} bytes for agents; its start and end are kept"
        ));
    }
    warnings
}

/// Returns the primary agent of each open task that has options. Fails if an option is invalid.
pub fn resolve_task_agents(plan: &Plan, config: &RunConfig) -> Result<Vec<Agent>> {
    let mut agents = Vec::new();
    for task in plan.iter_open_tasks().filter(|task| !plan.list_options(task).is_empty()) {
        let chain = TaskOptions::parse(plan, task)?
            .build_agent_chain(config)
            .with_context(|| format!("line {}", task.line))?;
        agents.push(chain.primary);
    }
    Ok(agents)
}

/// Returns the primary agent, the fallbacks, the agent of `--escalate` and the reviewer of `config`.
pub(super) fn iter_agents(config: &RunConfig) -> impl Iterator<Item = &Agent> {
    std::iter::once(&config.agent)
        .chain(&config.fallbacks)
        .chain(&config.escalation)
        .chain(&config.reviewer)
}

/// Fails if an agent of `config` or `task_agents` is not installed, or does not support the options.
pub fn validate_agents(
    config: &RunConfig,
    task_agents: &[Agent],
    conditions: AgentConditions,
) -> Result<()> {
    if conditions.is_in_place && config.reviewer.is_some() {
        return Err(error_with_hint(
            "--review requires a diff, which a run in place does not produce",
            "run the plan in a repository, or without --review",
        ));
    }
    for agent in iter_agents(config).chain(task_agents) {
        if conditions.starts_local_agents {
            agent.ensure_installed()?;
        }
        if let Some(incompatibility) = agent.harness.find_incompatibility(&agent.options) {
            bail!(incompatibility);
        }
        validate_budget(&config.budget, &config.prices, agent)?;
    }
    if !config.agent.options.is_interactive {
        return Ok(());
    }
    if conditions.is_detached {
        return Err(error_with_hint(
            "--interactive cannot be used with --detach",
            "remove one of the two options",
        ));
    }
    terminal::require_foreground()
}

/// Fails if `agent` does not report the usage that `budget` limits.
fn validate_budget(budget: &Budget, prices: &[ModelPrice], agent: &Agent) -> Result<()> {
    let label = agent.harness.label();
    let has_cost_limit = budget.max_cost.is_some() || budget.max_task_cost.is_some();
    let has_token_limit = budget.max_tokens.is_some();
    let has_price = match agent.options.model.as_deref() {
        // The harness's default model is not known before its first request.
        None => !prices.is_empty(),
        model => ModelPrice::find(prices, model).is_some(),
    };
    match agent.harness.usage_reporting() {
        UsageReporting::None if has_cost_limit || has_token_limit => Err(error_with_hint(
            format!(
                "{label} reports neither tokens nor cost, so --max-cost, --max-task-cost and --max-tokens cannot be enforced"
            ),
            "limit the run with --until or -n instead",
        )),
        UsageReporting::Tokens if has_cost_limit && !has_token_limit && !has_price => {
            Err(error_with_hint(
                format!(
                    "{label} reports no cost, so --max-cost and --max-task-cost cannot be enforced"
                ),
                "give the model's prices with --prices, or also set --max-tokens",
            ))
        }
        _ => Ok(()),
    }
}

/// Returns a notice for each API key in the environment to which an agent of `config` is billed.
pub fn list_billing_notices(config: &RunConfig) -> Vec<String> {
    let format_notice =
        |agent: &Agent| Some(agent.format_billing_notice(&agent.find_billed_key()?));
    let mut notices: Vec<_> = iter_agents(config).filter_map(format_notice).collect();
    notices.dedup();
    notices
}
