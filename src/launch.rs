//! Connects a run, in any mode, to its journal, its console, its notifications and the signals.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use tickoff_agent::Agent;
use tickoff_engine::journal::{Event, Journal, LaunchSettings, RunMode, RunStarted};
use tickoff_engine::ops::startup::{RunMetadata, prepare_run};
use tickoff_engine::ops::validation::list_billing_notices;
use tickoff_engine::run::{RunConfig, RunContext};
use tickoff_sys::process::{LogFile, run_with_sleep_inhibited};
use tickoff_ui::terminal::notify::Notifier;
use tickoff_ui::terminal::{self, Console, ConsoleMode};
use tickoff_util::program::get_program_command;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::quote_for_shell;

use crate::config::ProcessConfig;
use crate::detach::{self, ProcessArgs};
use crate::signals::install_signal_handlers;

pub struct Launcher<'a> {
    pub project_root: &'a Path,
    pub run_config: RunConfig,
    pub process_config: ProcessConfig,
    pub process_args: &'a ProcessArgs,
    pub metadata: RunMetadata,
}

impl Launcher<'_> {
    /// Records the start of the run, and calls `main_loop`, which must end it with
    /// [`RunContext::record_run_end`]. Returns the exit code.
    pub async fn launch_run(self, main_loop: impl AsyncFnOnce(RunContext) -> u8) -> Result<u8> {
        let Self { project_root, run_config, process_config, process_args, metadata } = self;
        let log_root = process_config.log_root.as_deref();
        let paths = prepare_run(project_root, &run_config, &metadata, log_root).await?;
        let RunMetadata { state_directory, registry, history_id, mode, mut warnings } = metadata;

        let console_mode = ConsoleMode {
            is_json: process_config.is_json,
            is_interactive: run_config.agent.options.is_interactive,
            is_detached: process_args.is_detached,
            waits_for_work: run_config.waits_for_work,
            uses_stderr: matches!(mode, RunMode::Auxiliary),
        };
        let (notifier, outboxes) = Notifier::start(process_config.notification_targets);
        let console_log = LogFile::create(&paths.log_directory.join("tickoff.log"))?;
        let console = Console::new(console_mode, console_log, outboxes);
        let journal = Journal::create(&paths.journal_file, Box::new(console))?;
        let cancel_source = install_signal_handlers()?;

        let runner = registry.get_own_summary();
        journal.record(Event::RunStarted(Box::new(RunStarted {
            version: env!("CARGO_PKG_VERSION").into(),
            id: runner.id,
            runner_name: runner.runner_name.clone(),
            history_id: history_id.clone(),
            command: format_command_line(&process_args.arguments, &process_config.webhook_urls),
            launch: process_config.launch.map(LaunchSettings::omit_secrets),
            mode,
            harness: run_config.agent.harness.label().into(),
            model: run_config.agent.options.model.clone(),
            fallbacks: run_config.fallbacks.iter().map(Agent::format_name).collect(),
            escalation: run_config.escalation.as_ref().map(Agent::format_name),
            permissions: run_config.agent.options.permissions,
            is_sandboxed: run_config.sandbox.is_some(),
            is_interactive: run_config.agent.options.is_interactive,
            reviewer: run_config.reviewer.as_ref().map(Agent::format_name),
            check: ShellCommand::format_required(&run_config.checks),
            gates: ShellCommand::list_gates(&run_config.checks),
            log_directory: paths.log_directory.display().to_string(),
        })));
        if process_config.starts_local_agents {
            warnings.extend(process_config.harness_notice);
            warnings.extend(list_billing_notices(&run_config));
        }
        for warning in warnings.into_iter().chain(process_config.warnings) {
            journal.warn(warning);
        }
        if process_args.is_detached {
            if let Some(message) = &process_config.detach_message {
                terminal::print(message);
            } else if !process_config.is_json {
                terminal::print(&format!(
                    "The run continues in the background. See `tickoff status`, or stop it with `tickoff stop {}`.\n",
                    runner.runner_name
                ));
            }
            detach::release_parent()?;
        }

        let run = main_loop(RunContext::new(
            run_config,
            journal,
            paths.log_directory,
            cancel_source,
            registry,
            &state_directory,
            history_id,
        ));
        let exit_code = if process_config.allows_sleep {
            run.await
        } else {
            run_with_sleep_inhibited(run).await
        };
        notifier.finish().await;
        Ok(exit_code)
    }

    /// Launches a run that consists of `job`. An error of `job` ends the run with exit code 1.
    pub async fn launch_job(self, job: impl AsyncFnOnce(&RunContext) -> Result<()>) -> Result<u8> {
        self.launch_run(async |run| {
            let result = run.with_control_loop(job(&run)).await;
            let error_message = result.err().map(|error| format!("{error:#}"));
            run.record_run_end(error_message.is_none(), error_message, Vec::new())
        })
        .await
    }
}

/// Returns the shell command that repeats the run. Each of `webhook_urls` is replaced by a
/// placeholder, because such a URL is a credential.
fn format_command_line(arguments: &[OsString], webhook_urls: &[String]) -> String {
    let mut command_line = get_program_command().to_owned();
    for argument in arguments {
        let mut argument = argument.to_string_lossy().into_owned();
        for url in webhook_urls {
            argument = argument.replace(url, "YOUR_WEBHOOK");
        }
        command_line.push(' ');
        command_line.push_str(&quote_for_shell(&argument));
    }
    command_line
}
