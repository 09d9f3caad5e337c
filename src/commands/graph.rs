//! `tickoff graph`.

use std::path::PathBuf;

use anyhow::Result;
use tickoff_engine::executor::ProjectReader;
use tickoff_engine::ops::graph::PlanDependencies;
use tickoff_engine::ops::read_only::BranchPlan;
use tickoff_engine::run::{GraphInference, RunContext, StoredGraph};
use tickoff_ui::terminal;
use tickoff_ui::terminal::graph::{GraphFormat, GraphRenderer};
use tickoff_util::text::format_count;

use super::shared::query::launch_query;
use crate::args::choices::graph_format_parser;
use crate::args::setting_flags::{SettingFlags, SettingIds, SettingSubset};
use crate::config::{Purpose, load_settings, resolve_config};
use crate::detach::ProcessArgs;

/// Show each task's dependencies and their reasons; an agent infers the undeclared ones, and the result is cached
#[derive(clap::Args)]
pub struct GraphArgs {
    /// Markdown checklist or tracker to analyze
    plan: PathBuf,

    /// Output format
    #[arg(long, default_value = "text", value_parser = graph_format_parser())]
    format: GraphFormat,

    /// Write the inferred dependencies into the plan, where you can edit them
    #[arg(long)]
    write: bool,

    /// Start no agent; show only declared and previously inferred dependencies
    #[arg(long)]
    no_infer: bool,

    /// Infer the dependencies again, even if the tasks have not changed
    #[arg(long, conflicts_with = "no_infer")]
    refresh: bool,

    #[command(flatten)]
    settings: SettingFlags<GraphSettings>,
}

struct GraphSettings;

impl SettingSubset for GraphSettings {
    const IDS: SettingIds = SettingIds::QueryAnd(&["order"]);
}

pub async fn run_command(args: GraphArgs, process_args: &ProcessArgs) -> Result<u8> {
    let config = resolve_config(&load_settings(args.settings.values, &[])?, &Purpose::Query)?;
    let dependencies =
        PlanDependencies::open(&config.project, &args.plan, config.run.order).await?;
    let BranchPlan { project, source, plan, .. } = &dependencies.branch_plan;
    let state_store = &dependencies.state_store;

    let mut exit_code = 0;
    let stored_graph = if args.refresh { StoredGraph::Replace } else { StoredGraph::Reuse };
    let task_indices = dependencies.list_tasks_to_infer(stored_graph);
    if !task_indices.is_empty() && !args.no_infer {
        let query = async |run: &RunContext, reader: &ProjectReader| {
            let cancel_token = &run.cancel_token;
            let inference =
                GraphInference { run, plan, state_store, reader, cancel_token, stored_graph };
            inference.infer_in_batches(&task_indices).await
        };
        exit_code = launch_query(config, project, Some(&**source), process_args, query).await?;
    }
    // A higher exit code means that a signal has cancelled the command.
    if exit_code > 1 {
        return Ok(exit_code);
    }

    let graph = dependencies.build_graph();
    let renderer = GraphRenderer { plan_name: source.name(), plan, graph: &graph };
    terminal::print_document(&renderer.render(args.format));
    if args.no_infer && !task_indices.is_empty() && matches!(args.format, GraphFormat::Text) {
        terminal::print_stderr(&format!(
            "The planner has not seen {} yet. Without --no-infer, it infers the dependencies.\n",
            format_count(task_indices.len(), "task")
        ));
    }
    if args.write && exit_code == 0 {
        let message = match dependencies.write_dependencies(&graph).await? {
            0 => "There are no inferred dependencies to write, so the plan is unchanged.\n".into(),
            task_count => format!(
                "{} now declares the dependencies of {}.\n",
                source.name(),
                format_count(task_count, "task")
            ),
        };
        terminal::print_stderr(&message);
    }
    Ok(exit_code)
}
