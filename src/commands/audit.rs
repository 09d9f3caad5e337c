//! `tickoff audit`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Arg;
use tickoff_engine::executor::ProjectReader;
use tickoff_engine::ops::audit::Audit;
use tickoff_engine::ops::read_only::BranchPlan;
use tickoff_engine::project::BranchAccess;
use tickoff_engine::run::RunContext;
use tickoff_ui::terminal::{self, audit::format_findings};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::format_count;

use super::shared::query::launch_query;
use crate::args::setting_flags::{SettingFlags, SettingIds, SettingSubset};
use crate::config::{Purpose, load_settings, resolve_config};
use crate::detach::ProcessArgs;

/// Have an agent compare the branch with a plan and its specification, and list what is missing or contradicted
#[derive(clap::Args)]
pub struct AuditArgs {
    /// Markdown checklist or tracker to audit
    plan: PathBuf,

    /// Append the findings to the plan as tasks
    #[arg(long)]
    write: bool,

    #[command(flatten)]
    settings: SettingFlags<AuditSettings>,
}

struct AuditSettings;

impl SettingSubset for AuditSettings {
    const IDS: SettingIds = SettingIds::QueryAnd(&["branch", "json"]);

    fn adapt_help(arg: Arg) -> Arg {
        match arg.get_id().as_str() {
            "branch" => arg.help("Audit this branch instead of the checked-out one"),
            "json" => arg.help("Print the findings as one JSON object"),
            _ => arg,
        }
    }
}

pub async fn run_command(args: AuditArgs, process_args: &ProcessArgs) -> Result<u8> {
    let settings = load_settings(args.settings.values, &[])?;
    let config = resolve_config(&settings, &Purpose::Query)?;
    if config.project.is_in_place && config.project.branch.is_some() {
        return Err(error_with_hint(
            "--branch cannot be used in place, where the audit reads the current files",
            "run the command in a repository, without --in-place",
        ));
    }
    let branch_plan =
        BranchPlan::open(&config.project, &args.plan, BranchAccess::RequireExisting).await?;
    let BranchPlan { project, source, plan, .. } = &branch_plan;
    let audit = Audit::new(&branch_plan)?;
    if args.write {
        audit.ensure_writable()?;
    }

    let mut findings = None;
    let query = async |run: &RunContext, reader: &ProjectReader| {
        findings = Some(audit.query_agent(run, reader).await?);
        Ok(())
    };
    let exit_code = launch_query(config, project, Some(&**source), process_args, query).await?;
    let Some(findings) = findings else { return Ok(exit_code) };

    if settings.values.output.json {
        terminal::print_json(&serde_json::json!({ "findings": findings }));
    } else {
        terminal::print(&format_findings(&findings, plan.iter_open_tasks().count()));
    }
    if args.write && exit_code == 0 && !findings.is_empty() {
        terminal::print_stderr(&match audit.write_tasks(&findings).await? {
            0 => "Each finding already has an open task, so the plan is unchanged.\n".into(),
            count => format!("Added {} to {}.\n", format_count(count, "task"), source.name()),
        });
    }
    Ok(exit_code)
}
