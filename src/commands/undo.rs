//! `tickoff undo`.

use anyhow::{Context, Result};
use jiff::Timestamp;
use tickoff_engine::ops::continuation::PreviousRun;
use tickoff_engine::ops::startup::RunMetadata;
use tickoff_engine::ops::undo::{Undo, UndoOptions, UndoStatus, UndoSummary, request_undo};
use tickoff_engine::ops::validation::{AgentConditions, validate_agents};
use tickoff_engine::run::RunConfig;
use tickoff_engine::status::RunHistory;
use tickoff_ui::terminal;
use tickoff_util::text::{format_list, strip_control_characters};

use crate::args::selectors::TaskRunSelector;
use crate::args::setting_flags::{FlagValues, SettingFlags, SettingIds, SettingSubset};
use crate::config::{ProcessConfig, Purpose};
use crate::continuation::{restore_omitted_commands, restore_run};
use crate::detach::{ProcessArgs, spawn_detached};
use crate::launch::Launcher;

/// Revert a landed task and untick it, with the hooks and check that it landed with
#[derive(clap::Args)]
pub struct UndoArgs {
    /// Task id, or part of the task's title
    task: String,

    /// Have the run's agent resolve a conflict with later work, within the run's limits
    #[arg(long)]
    resolve: bool,

    /// Land the revert without running the check
    #[arg(long)]
    no_check: bool,

    /// Continue in the background once the undo has started
    #[arg(long)]
    detach: bool,

    #[command(flatten)]
    run: TaskRunSelector,

    #[command(flatten)]
    settings: SettingFlags<UndoSettings>,
}

struct UndoSettings;

impl SettingSubset for UndoSettings {
    const IDS: SettingIds =
        SettingIds::Only(&["model", "max_cost", "max_task_cost", "max_tokens", "until"]);

    fn adapt_help(arg: clap::Arg) -> clap::Arg {
        arg.requires("resolve")
    }
}

pub async fn run_command(args: UndoArgs, process_args: &ProcessArgs) -> Result<u8> {
    if args.detach && !process_args.is_detached {
        return spawn_detached(process_args);
    }
    let mut history = args.run.find_history(&args.task).await?;
    let _lock = match request_undo(&mut history, &args.task)? {
        UndoStatus::Possible(lock) => lock,
        UndoStatus::Unnecessary(message) => {
            terminal::print(&strip_control_characters(&format!("{message}\n")));
            return Ok(0);
        }
    };
    let restored_config = if args.resolve {
        Some(load_agent_config(&history, args.settings.values).await?)
    } else {
        restore_omitted_commands(&history).await?
    };
    let options = UndoOptions {
        runs_checks: !args.no_check,
        resolves_conflicts: args.resolve,
        restored_config,
    };
    let (undo, run_config) = Undo::prepare(&history, &args.task, options).await?;
    let metadata = if args.resolve {
        PreviousRun::find(&history)?.register_auxiliary_run().await?
    } else {
        let history_id = Some(history.history_id.clone());
        RunMetadata::register_auxiliary(&history.state_directory, history_id).await?
    };
    let detach_message = format!("Undoing {}. `tickoff status` shows the result.\n", undo.task_id);
    let launcher = Launcher {
        project_root: &history.root,
        run_config,
        process_config: ProcessConfig {
            starts_local_agents: args.resolve,
            detach_message: Some(strip_control_characters(&detach_message)),
            ..ProcessConfig::default()
        },
        process_args,
        metadata,
    };
    launcher
        .launch_job(async |run| {
            print_summary(&undo.revert_task(run).await.context("undo failed")?);
            Ok(())
        })
        .await
}

/// Returns the configuration of the latest run in `history`, for an agent on this machine.
async fn load_agent_config(history: &RunHistory, flags: FlagValues) -> Result<RunConfig> {
    let has_own_deadline = flags.contains_key("until");
    let mut config = restore_run(history, flags, &Purpose::Query).await?.config.run;
    if !has_own_deadline {
        // A deadline that has passed has ended the run, and the user is asking for this session now.
        config.budget.until.take_if(|deadline| *deadline <= Timestamp::now());
    }
    let conditions =
        AgentConditions { is_in_place: false, is_detached: false, starts_local_agents: true };
    validate_agents(&config, &[], conditions)?;
    Ok(config)
}

fn print_summary(summary: &UndoSummary) {
    let commits = summary.reverted_commits.iter().map(|commit| format!("{commit:.7}"));
    let mut message = format!(
        "Undid {} ({}) in {:.7}. An undone task does not start until `tickoff retry TASK`.\n",
        format_list(&summary.undone_ids),
        format_list(&Vec::from_iter(commits)),
        summary.revert_commit
    );
    if !summary.dependent_ids.is_empty() {
        let dependents = format_list(&summary.dependent_ids);
        message += &format!("warning: {dependents} landed after it and may depend on it\n");
    }
    terminal::print(&strip_control_characters(&message));
}
