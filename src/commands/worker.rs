//! `tickoff worker`.

use std::time::Duration;

use anyhow::Result;
use clap::Arg;
use tickoff_engine::coordination::RunnerRegistry;
use tickoff_engine::journal::RunMode;
use tickoff_engine::ops::startup::RunMetadata;
use tickoff_engine::project::{BranchAccess, open_project, resolve_slot_files};
use tickoff_engine::transfer::RemoteClient;
use tickoff_fleet::{WorkerConfig, WorkerDaemon};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::parse_timeout;

use crate::args::setting_flags::{SettingFlags, SettingIds, SettingSubset};
use crate::config::{Config, Purpose, load_settings, resolve_config};
use crate::detach::{ProcessArgs, spawn_detached};
use crate::launch::Launcher;

/// The repository's `tickoff.toml` must not raise the permissions that the machine's owner grants.
const USER_ONLY_SETTINGS: &[&str] = &["permissions"];
const USAGE_HINT: &str = "in a clone of the repository, run `tickoff worker --nats URL -j 2`";

/// Run tasks for runs on other machines, in this clone and with this machine's agent login
#[derive(clap::Args)]
pub struct WorkerArgs {
    #[command(flatten)]
    settings: SettingFlags<WorkerSettings>,

    /// Exit after this duration without a task; 0 to disable
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_timeout, help_heading = "Fleet")]
    max_idle: Duration,
}

struct WorkerSettings;

impl SettingSubset for WorkerSettings {
    const IDS: SettingIds = SettingIds::Only(&[
        "jobs",
        "harness",
        "model",
        "permissions",
        "until",
        "allow_sleep",
        "check_jobs",
        "no_setup",
        "link",
        "slot_dir",
        "nats",
        "nats_creds",
        "nats_ca",
        "trust_network",
        "remote",
        "login",
        "sandbox",
        "sandbox_write",
        "sandbox_read",
        "sandbox_env",
        "name",
        "detach",
        "json",
        "log_dir",
        "no_color",
        "harness_args",
    ]);

    fn adapt_help(arg: Arg) -> Arg {
        let help = match arg.get_id().as_str() {
            "jobs" => "Number of agents that run concurrently",
            "harness" => "Agent CLI to which --model and the harness arguments apply",
            "permissions" => {
                "Most permissive mode that an agent may use, regardless of the mode that a run requests"
            }
            "until" => {
                "Deadline after which no task is accepted: a time of day, a date and time, or a duration"
            }
            "name" => "Name of the worker in the fleet [default: the host name]",
            _ => return arg,
        };
        arg.help(help)
    }
}

pub async fn run_command(args: WorkerArgs, process_args: &ProcessArgs) -> Result<u8> {
    let settings = load_settings(args.settings.values, USER_ONLY_SETTINGS)?;
    if settings.should_detach(process_args) {
        return spawn_detached(process_args);
    }
    let Config { project: project_config, run: run_config, process: process_config, fleet, .. } =
        resolve_config(&settings, &Purpose::Worker)?;
    let job_count = fleet.requested_job_count;
    let Some(nats) = fleet.nats else {
        return Err(error_with_hint("tickoff worker requires --nats URL", USAGE_HINT));
    };
    if job_count == 0 {
        return Err(error_with_hint("--jobs must be at least 1 for a worker, got 0", USAGE_HINT));
    }
    if settings.values.landing.in_place {
        return Err(error_with_hint(
            "tickoff worker cannot be used with the setting `in-place`",
            "set TICKOFF_IN_PLACE=false for the worker",
        ));
    }
    let project = open_project(&project_config, BranchAccess::Unused).await?;
    let repo = project.require_repo().map_err(|error| error_with_hint(error, USAGE_HINT))?;

    let daemon = WorkerDaemon::open(WorkerConfig {
        nats,
        remote: RemoteClient::new(&repo, &fleet.remote_name, fleet.lease_timeout),
        provisioning: resolve_slot_files(&repo, &run_config).await?,
        repo,
        name: process_config.runner_name.clone(),
        login: run_config.login.clone(),
        job_count,
        check_job_count: fleet.check_job_count.unwrap_or(job_count),
        agent: run_config.agent.clone(),
        harnesses: run_config.harnesses.clone(),
        allows_setup: fleet.allows_setup,
        is_sandboxed: run_config.sandbox.is_some(),
        idle_timeout: args.max_idle,
    })
    .await?;
    let runner_name = process_config.runner_name.as_deref();
    let registry =
        RunnerRegistry::join(&project.state_directory, WorkerDaemon::RUNNER_SCOPE, runner_name)
            .await?;
    let metadata = RunMetadata {
        state_directory: project.state_directory,
        registry,
        history_id: None,
        mode: RunMode::Worker {
            name: daemon.name().into(),
            server: daemon.server_name().into(),
            job_count,
        },
        warnings: Vec::from_iter(daemon.describe_unfetched_work().await?),
    };
    let launcher = Launcher {
        project_root: &project.root,
        run_config,
        process_config,
        process_args,
        metadata,
    };
    launcher.launch_run(async |run| daemon.serve_jobs(run).await).await
}
