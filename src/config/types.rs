//! The resolved configuration. All paths in it are absolute or relative to the project root.

use std::path::PathBuf;
use std::time::Duration;

use tickoff_engine::journal::LaunchSettings;
use tickoff_engine::ops::validation::AgentConditions;
use tickoff_engine::project::ProjectConfig;
use tickoff_engine::publish::PublishMode;
use tickoff_engine::run::RunConfig;
use tickoff_fleet::NatsConfig;
use tickoff_ui::terminal::notify::NotificationTarget;

pub struct Config {
    pub project: ProjectConfig,
    pub run: RunConfig,
    pub process: ProcessConfig,
    pub fleet: FleetConfig,
    pub publish_mode: PublishMode,
    pub is_dry_run: bool,
}

impl Config {
    pub fn get_agent_conditions(&self) -> AgentConditions {
        AgentConditions {
            is_in_place: self.project.is_in_place,
            is_detached: self.process.detaches,
            starts_local_agents: self.process.starts_local_agents,
        }
    }
}

/// The output and process settings. The default is for a foreground command without agents.
#[derive(Default)]
pub struct ProcessConfig {
    pub runner_name: Option<String>,
    pub is_json: bool,
    pub detaches: bool,
    pub allows_sleep: bool,
    /// False if this process runs no agent, or runs agents only on workers.
    pub starts_local_agents: bool,
    /// Says which harness replaces the default one, if that is not installed.
    pub harness_notice: Option<String>,
    /// The value of `--log-dir`.
    pub log_root: Option<PathBuf>,
    pub notification_targets: Vec<NotificationTarget>,
    /// The `--notify` values that are URLs, which must not be recorded.
    pub webhook_urls: Vec<String>,
    /// What `tickoff continue` needs to start the run again.
    pub launch: Option<LaunchSettings>,
    /// Whether the usage and the abandoned tasks of the plan's exited runners apply to this run.
    pub continues_previous_run: bool,
    /// The warnings about the settings.
    pub warnings: Vec<String>,
    /// What a detached process prints instead of the notice that its run continues.
    pub detach_message: Option<String>,
}

/// This machine's capacity, and its connection to a fleet.
pub struct FleetConfig {
    /// `None` without `--nats`.
    pub nats: Option<NatsConfig>,
    pub remote_name: String,
    pub lease_timeout: Duration,
    /// The value of `--jobs`. A run in place or an interactive run uses one job regardless.
    pub requested_job_count: usize,
    /// `None` selects the number of jobs.
    pub check_job_count: Option<usize>,
    pub runs_checks_locally: bool,
    /// Whether a worker on this machine may run a coordinator's setup.
    pub allows_setup: bool,
}
