//! Selects what this process does: an internal helper role, or the user's command.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::FromArgMatches;
use tickoff_agent::{edit_hook, scripted};
use tickoff_sys::process::supervisor;
use tickoff_util::diagnostic::error_with_hint;

use crate::args::compatibility::disambiguate_t_flag;
use crate::cli::{Cli, Command, build_command, diagnose_unknown_command};
use crate::commands::doctor::DoctorArgs;
use crate::commands::run::RunArgs;
use crate::detach::{self, ProcessArgs};
use crate::launcher::attach_to_launcher;
use crate::{commands, logging};

/// The first argument with which the Claude Code plugin passes further arguments on standard input.
/// Those arguments are the text after a slash command, which no shell may expand.
const PLUGIN_SUBCOMMAND: &str = "__plugin";

/// `arguments` excludes the program name.
pub async fn run_process(mut arguments: Vec<OsString>) -> Result<ExitCode> {
    let mut is_detached = false;
    match arguments.first().and_then(|argument| argument.to_str()) {
        Some(supervisor::SUBCOMMAND) => return supervisor::main(&arguments[1..]).await,
        Some(scripted::SUBCOMMAND) => return commands::demo::run_scripted_agent(),
        Some(edit_hook::SUBCOMMAND) => return edit_hook::main(),
        Some(detach::SUBCOMMAND) => {
            arguments.remove(0);
            is_detached = true;
        }
        Some(PLUGIN_SUBCOMMAND) => {
            arguments.remove(0);
            arguments.extend(read_plugin_arguments()?);
        }
        _ => {}
    }
    attach_to_launcher()?;
    logging::init_logging()?;
    if arguments.is_empty() {
        return Ok(commands::overview::run_command().await?.into());
    }
    disambiguate_t_flag(&mut arguments)?;
    let mut cli = parse_arguments(&arguments)?;
    let process_args = ProcessArgs { arguments, is_detached };
    let exit_code = match cli.command.take() {
        Some(command) => run_subcommand(command, &process_args).await?,
        None => run_default_command(cli, &process_args).await?,
    };
    tracing::debug!(exit_code, "the command has finished");
    Ok(exit_code.into())
}

fn read_plugin_arguments() -> Result<Vec<OsString>> {
    // `#` is masked, because it must not start a comment in a prompt such as "fix issue #12".
    let input = std::io::read_to_string(std::io::stdin())?.replace('#', "\0");
    let arguments = shlex::split(&input).ok_or_else(|| {
        error_with_hint(
            "the arguments contain an unclosed quote",
            "put the prompt in double quotes",
        )
    })?;
    Ok(arguments.iter().map(|argument| argument.replace('\0', "#").into()).collect())
}

/// Exits the process after `--help`, `--version` and any usage error other than an unknown command.
fn parse_arguments(arguments: &[OsString]) -> Result<Cli> {
    let program_name = OsString::from("tickoff");
    match build_command().try_get_matches_from(std::iter::once(&program_name).chain(arguments)) {
        Ok(matches) => {
            // The other arguments are not logged, because they can contain prompts and credentials.
            let command = matches.subcommand_name().unwrap_or("run");
            tracing::debug!(command, "parsed the command line");
            Ok(Cli::from_arg_matches(&matches)?)
        }
        Err(usage_error) => {
            if usage_error.use_stderr()
                && let Some(first_argument) = arguments.first()
                && let Some(error) = diagnose_unknown_command(first_argument)
            {
                return Err(error);
            }
            usage_error.exit()
        }
    }
}

async fn run_subcommand(command: Command, process_args: &ProcessArgs) -> Result<u8> {
    match command {
        Command::Run(args) => commands::run::run_command(args, process_args).await,
        Command::Loop(args) => commands::prompt_loop::run_command(args, process_args).await,
        Command::Status(args) => commands::status::run_command(args).await,
        Command::Diff(args) => commands::diff::run_command(args).await,
        Command::Log(args) => commands::log::run_command(args).await,
        Command::Report(args) => commands::report::run_command(args).await,
        Command::Watch(args) => commands::watch::run_command(args).await,
        Command::Web(args) => commands::web::run_command(args).await,
        Command::Add(args) => commands::add::run_command(args).await,
        Command::Say(args) => commands::say::run_command(args).await,
        Command::Skip(args) => commands::skip::run_command(args).await,
        Command::Retry(args) => commands::retry::run_command(args).await,
        Command::Tick(args) => commands::tick::run_command(args, process_args).await,
        Command::Continue(args) => commands::continue_run::run_command(args, process_args).await,
        Command::Pause(args) => commands::pause::run_command(args).await,
        Command::Resume(args) => commands::resume::run_command(args).await,
        Command::Stop(args) => commands::stop::run_command(args).await,
        Command::Approve(args) => Box::pin(commands::approve::run_command(args)).await,
        Command::Revise(args) => Box::pin(commands::revise::run_command(args)).await,
        Command::Undo(args) => commands::undo::run_command(args, process_args).await,
        Command::Graph(args) => commands::graph::run_command(args, process_args).await,
        Command::Clarify(args) => commands::clarify::run_command(args, process_args).await,
        Command::Audit(args) => commands::audit::run_command(args, process_args).await,
        Command::Plan(args) => commands::plan::run_command(args, process_args).await,
        Command::Init(_) => commands::init::run_command(),
        Command::Worker(args) => commands::worker::run_command(args, process_args).await,
        Command::Demo(args) => commands::demo::run_command(args).await,
        Command::Doctor(args) => commands::doctor::run_command(args).await,
        Command::Clean(args) => commands::clean::run_command(args).await,
        Command::Completions(args) => commands::completions::run_command(args, build_command()),
        Command::Man(args) => commands::man::run_command(args, build_command()),
    }
}

/// Runs a command line without a subcommand: `tickoff PLAN`, `--loopprompt` or `--doctor`.
async fn run_default_command(cli: Cli, process_args: &ProcessArgs) -> Result<u8> {
    let Cli { plan, settings, loopprompt, doctor, .. } = cli;
    if doctor {
        return commands::doctor::run_command(DoctorArgs { plan, settings }).await;
    }
    if let Some(prompt) = loopprompt {
        return commands::prompt_loop::run_unbounded_loop(prompt, settings.values, process_args)
            .await;
    }
    let plan = plan.expect("clap requires a plan without --doctor and --loopprompt");
    let args = RunArgs { plan: plan.clone(), settings };
    // A mistyped command is diagnosed only after a failure, because a run can restore a missing plan.
    commands::run::run_command(args, process_args)
        .await
        .map_err(|error| diagnose_unknown_command(plan.as_os_str()).unwrap_or(error))
}
