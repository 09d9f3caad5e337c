//! The top-level options and the list of commands. A command's help is on its arguments struct.

use std::path::PathBuf;

use clap::CommandFactory;

use crate::args::setting_flags::{AllSettings, SETTINGS_HELP, SettingFlags};
use crate::commands;

/// Runs a Markdown checklist with coding agents: each task is done, checked, landed and ticked
#[derive(clap::Parser)]
#[command(
    name = "tickoff",
    version,
    after_help = SETTINGS_HELP,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    args_override_self = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Markdown checklist or tracker to run; without arguments, tickoff lists those that it finds
    #[arg(required_unless_present_any = ["loopprompt", "doctor"])]
    pub plan: Option<PathBuf>,

    #[command(flatten)]
    pub settings: SettingFlags<AllSettings>,

    /// ClaudeZero's form of `tickoff loop`, without a limit or a completion string
    #[arg(
        short,
        long,
        value_name = "PROMPT",
        allow_hyphen_values = true,
        conflicts_with = "taskprompt",
        hide = true
    )]
    pub loopprompt: Option<String>,

    /// ClaudeZero's form of `tickoff doctor`
    #[arg(long, hide = true)]
    pub doctor: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    Run(commands::run::RunArgs),
    Loop(commands::prompt_loop::LoopArgs),
    Status(commands::status::StatusArgs),
    Log(commands::log::LogArgs),
    Diff(commands::diff::DiffArgs),
    Report(commands::report::ReportArgs),
    Watch(commands::watch::WatchArgs),
    Web(commands::web::WebArgs),
    Add(commands::add::AddArgs),
    Say(commands::say::SayArgs),
    Skip(commands::skip::SkipArgs),
    Retry(commands::retry::RetryArgs),
    Tick(commands::tick::TickArgs),
    Continue(commands::continue_run::ContinueArgs),
    Pause(commands::pause::PauseArgs),
    Resume(commands::resume::ResumeArgs),
    Stop(commands::stop::StopArgs),
    Approve(commands::approve::ApproveArgs),
    Revise(commands::revise::ReviseArgs),
    Undo(commands::undo::UndoArgs),
    Graph(commands::graph::GraphArgs),
    Plan(commands::plan::PlanArgs),
    Clarify(commands::clarify::ClarifyArgs),
    Audit(commands::audit::AuditArgs),
    Init(commands::init::InitArgs),
    Worker(commands::worker::WorkerArgs),
    Demo(commands::demo::DemoArgs),
    Doctor(commands::doctor::DoctorArgs),
    Clean(commands::clean::CleanArgs),
    Completions(commands::completions::CompletionsArgs),
    Man(commands::man::ManArgs),
}

pub fn build_command() -> clap::Command {
    Cli::command()
}
