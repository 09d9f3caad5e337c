//! `tickoff PLAN` and `tickoff run PLAN`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tickoff_core::plan::{Graph, InferredGraph};
use tickoff_engine::ops::graph::read_stored_dependencies;
use tickoff_engine::ops::plan_setup::{PlanSetup, PreparedPlan, open_or_restore_plan};
use tickoff_engine::ops::validation::{
    describe_missing_tasks, ensure_has_tasks, list_plan_warnings, resolve_task_agents,
    validate_agents, validate_plan,
};
use tickoff_engine::project::{BranchAccess, open_plan, open_project};
use tickoff_engine::run::{PlanRun, PublishScope, RunContext, run_plan};
use tickoff_engine::source::TaskSource;
use tickoff_ui::terminal;
use tickoff_ui::terminal::dry_run::DryRun;
use tickoff_ui::terminal::report::format_markdown_report;
use tickoff_util::shell_command::ShellCommand;

use super::shared::dry_run::build_example_argv;
use crate::args::setting_flags::{AllSettings, SETTINGS_HELP, SettingFlags};
use crate::config::{Config, Purpose, load_settings, resolve_config, validate_plan_config};
use crate::detach::{ProcessArgs, spawn_detached};
use crate::fleet::open_executors;
use crate::launch::Launcher;

/// Run a plan; the same as `tickoff PLAN`
#[derive(clap::Parser)]
#[command(after_help = SETTINGS_HELP)]
pub struct RunArgs {
    /// Markdown checklist or tracker to run
    pub plan: PathBuf,

    #[command(flatten)]
    pub settings: SettingFlags<AllSettings>,
}

pub async fn run_command(args: RunArgs, process_args: &ProcessArgs) -> Result<u8> {
    let settings = load_settings(args.settings.values, &[])?;
    if settings.should_detach(process_args) {
        return spawn_detached(process_args);
    }
    let mut config = resolve_config(&settings, &Purpose::Plan)?;
    config.process.launch = settings.to_launch_settings(&args.plan, config.run.budget.until);
    if config.is_dry_run {
        print_dry_run(&*open_plan(&config.project, &args.plan).await?, &config).await;
        return Ok(0);
    }
    launch_plan(&args.plan, config, process_args).await
}

/// Validates and runs the plan at `plan_path`, and returns the exit code.
pub async fn launch_plan(
    plan_path: &Path,
    config: Config,
    process_args: &ProcessArgs,
) -> Result<u8> {
    let source = open_or_restore_plan(&config.project, plan_path).await?;
    let validation_warnings = validate_run(&*source, &config)?;

    let project = open_project(&config.project, BranchAccess::CreateIfMissing).await?;
    let plan_setup = PlanSetup {
        project: &project,
        config: &config.run,
        source: &source,
        runner_name: config.process.runner_name.as_deref(),
        continues_previous_run: config.process.continues_previous_run,
        publish_mode: config.publish_mode,
    };
    let PreparedPlan {
        mut metadata,
        workspace,
        state_store,
        publisher,
        pull_requests,
        directory_lock,
    } = plan_setup
        .prepare_plan(async |target, setup| {
            open_executors(&config.fleet, &config.run, target, setup).await
        })
        .await?;
    metadata.warnings.splice(0..0, validation_warnings);

    let launcher = Launcher {
        project_root: &project.root,
        run_config: config.run,
        process_config: config.process,
        process_args,
        metadata,
    };
    let publish = async |run: &RunContext, scope: PublishScope| match &publisher {
        Some(publisher) => publisher.publish_branch(run, scope, format_markdown_report).await,
        None => Ok(()),
    };
    let main_loop = async |run| {
        let plan_run = PlanRun::new(run, source, workspace, state_store);
        // Boxed, because a debug build copies the future into every caller's stack frame.
        Box::pin(run_plan(plan_run.with_pull_requests(pull_requests), publish)).await
    };
    let exit_code = launcher.launch_run(main_loop).await?;
    drop(directory_lock);
    Ok(exit_code)
}

/// Fails if the plan, the options or the agents are invalid. Returns the warnings about them.
fn validate_run(source: &dyn TaskSource, config: &Config) -> Result<Vec<String>> {
    let plan = source.get_cached_plan();
    let graph = Graph::new(&plan, config.run.order);
    if requires_tasks(source, config) {
        ensure_has_tasks(source)?;
    }
    validate_plan(source, &graph)?;
    let mut warnings = list_plan_warnings(&plan, &graph);
    warnings.extend(validate_plan_config(config)?);
    let task_agents =
        resolve_task_agents(&plan, &config.run).with_context(|| source.name().to_owned())?;
    validate_agents(&config.run, &task_agents, config.get_agent_conditions())?;
    Ok(warnings)
}

/// A run with `--wait` can start on an empty plan, but not on one whose work it cannot read.
fn requires_tasks(source: &dyn TaskSource, config: &Config) -> bool {
    !config.run.waits_for_work || source.get_cached_plan().iter_ignored_work().next().is_some()
}

/// Prints the plan's errors as part of the result, instead of failing.
async fn print_dry_run(source: &dyn TaskSource, config: &Config) {
    let run_config = &config.run;
    let plan = source.get_cached_plan();
    let job_count = run_config.scheduler.job_count.max(1);
    let mut overlay = read_stored_dependencies(&config.project, source, job_count > 1).await;
    // Without any answer, the plan's own order is more informative than an empty inferred graph.
    overlay.inferred_graph.take_if(|graph| *graph == InferredGraph::default());
    let mut graph = Graph::with_overlay(&plan, run_config.order, &overlay);
    if requires_tasks(source, config) {
        graph.errors.extend(describe_missing_tasks(source));
    }
    if let Err(error) = resolve_task_agents(&plan, run_config) {
        graph.errors.push(format!("{error:#}"));
    }
    let check = ShellCommand::format_required(&run_config.checks);
    let dry_run = DryRun {
        plan_name: source.name(),
        plan: &plan,
        order: run_config.order,
        graph: &graph,
        check: check.as_deref(),
        gates: &ShellCommand::list_gates(&run_config.checks),
        setup: run_config.setup.as_ref().map(|setup| setup.command.as_str()),
        job_count,
        command: &build_example_argv(&run_config.agent, Some("")).await,
    };
    if config.process.is_json {
        terminal::print_json(&dry_run.to_json());
        for error in &graph.errors {
            terminal::print_error(&anyhow!("{}, {error}", source.name()));
        }
    } else {
        terminal::print(&dry_run.format_text());
    }
}
