//! `tickoff plan`.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use tickoff_engine::executor::ProjectReader;
use tickoff_engine::ops::draft::{draft_plan, validate_output_path};
use tickoff_engine::project::{BranchAccess, open_project};
use tickoff_engine::run::RunContext;
use tickoff_ui::terminal;
use tickoff_util::text::{format_count, quote_for_shell};

use super::shared::query::launch_query;
use crate::args::setting_flags::{SettingFlags, SettingIds, SettingSubset};
use crate::config::{Purpose, load_settings, resolve_config};
use crate::detach::ProcessArgs;

/// Have an agent analyze the project and write a plan for a goal
#[derive(clap::Args)]
pub struct PlanArgs {
    /// Goal that the plan must achieve
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    goal: String,

    /// Path of the plan file to create
    #[arg(short, long, value_name = "FILE", default_value = "plan.md")]
    output: PathBuf,

    #[command(flatten)]
    settings: SettingFlags<PlanSettings>,
}

struct PlanSettings;

impl SettingSubset for PlanSettings {
    const IDS: SettingIds = SettingIds::QueryAnd(&[]);
}

pub async fn run_command(args: PlanArgs, process_args: &ProcessArgs) -> Result<u8> {
    let config = resolve_config(&load_settings(args.settings.values, &[])?, &Purpose::Query)?;
    validate_output_path(&args.output)?;
    let project = open_project(&config.project, BranchAccess::ReadOnly).await?;
    let query = async |run: &RunContext, reader: &ProjectReader| {
        let draft = draft_plan(run, reader, &args.goal).await?;
        if let Err(error) = draft.write_new_file(&args.output) {
            // The draft has cost tokens, so it is not discarded.
            terminal::print_document(&draft.text);
            return Err(error);
        }
        let path = quote_for_shell(&args.output.to_string_lossy());
        terminal::print(&format!(
            "Wrote {path}, with {}. Read it, then run `tickoff {path} -j 4`.\n",
            format_count(draft.task_count, "task")
        ));
        Ok(())
    };
    launch_query(config, &project, None, process_args, query).await
}
