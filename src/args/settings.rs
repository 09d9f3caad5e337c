//! Every setting, declared once, in one group for each heading of the help.
//!
//! A field's name is the setting's id, from which its flag, its `TICKOFF_*` variable and its key in
//! `tickoff.toml` are derived. Renaming a field therefore breaks users' configuration.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Arg, CommandFactory};
use jiff::Timestamp;
use tickoff_agent::{ModelPrice, Permissions};
use tickoff_core::plan::TaskOrder;
use tickoff_engine::run::CheckAt;
use tickoff_util::text::{parse_duration, parse_timeout};

use super::choices::{check_at_parser, permissions_parser, task_order_parser};
use super::compatibility::get_fallback_variable;
use super::parsers::{
    parse_deadline, parse_dollars, parse_lease, parse_name, parse_relative_glob, parse_token_count,
    path_parser, ranged_integer_parser,
};

/// Returns the definition of each setting, in the order of declaration.
pub fn list_settings() -> impl Iterator<Item = &'static Arg> {
    static DEFINITION: LazyLock<clap::Command> = LazyLock::new(Settings::command);
    DEFINITION.get_arguments()
}

/// Returns the environment variables that set `setting`, in descending order of precedence.
pub fn list_variable_names(setting: &Arg) -> Vec<String> {
    let id = setting.get_id().as_str();
    let mut names = vec![format!("TICKOFF_{}", id.to_uppercase())];
    names.extend(get_fallback_variable(id).map(String::from));
    names
}

#[derive(clap::Parser)]
#[command(no_binary_name = true)]
pub struct Settings {
    #[command(flatten)]
    pub tasks: TaskSettings,

    #[command(flatten)]
    pub agent: AgentSettings,

    #[command(flatten)]
    pub spending: SpendingSettings,

    #[command(flatten)]
    pub landing: LandingSettings,

    #[command(flatten)]
    pub fleet: FleetSettings,

    #[command(flatten)]
    pub sandbox: SandboxSettings,

    #[command(flatten)]
    pub output: OutputSettings,

    /// Arguments passed unchanged to the harness
    #[arg(last = true, help_heading = None)]
    pub harness_args: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tasks")]
pub struct TaskSettings {
    /// Number of agents that run concurrently on this machine; 0 requires --nats
    #[arg(short, long, value_name = "N", default_value = "1", value_parser = ranged_integer_parser(0..=256))]
    pub jobs: usize,

    /// How the dependencies between tasks are determined
    #[arg(long, default_value = "auto", value_parser = task_order_parser())]
    pub order: TaskOrder,

    /// Continue after a task fails to land; only tasks that explicitly depend on it are held back
    #[arg(short, long)]
    pub keep_going: bool,

    /// When no task can start, wait for an answer, a retry, a manual tick or a new task instead of ending
    #[arg(long)]
    pub wait: bool,

    /// Stop after N tasks have landed; 0 for no limit
    #[arg(short = 'n', long, value_name = "N")]
    pub max_iterations: Option<usize>,

    /// Stop after one task
    #[arg(long)]
    pub once: bool,

    /// Print the tasks, their order, the ignored checkboxes and the agent command without running them
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Agent")]
pub struct AgentSettings {
    /// Agent CLI: claude, codex, copilot, cursor, droid, gemini, goose, kiro, opencode, pi, qwen, or a harness defined in tickoff.toml; without Claude Code, the default is an installed one
    #[arg(short = 'H', long, value_name = "NAME", default_value = "claude")]
    pub harness: String,

    /// Model name to pass to the harness
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    pub model: Option<String>,

    /// Harness, model or HARNESS:MODEL to use while the primary agent is at a usage limit; several are tried in order
    #[arg(long, value_name = "AGENT", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub fallback: Vec<String>,

    /// Harness, model or HARNESS:MODEL that takes over a task whose own agent cannot get it through the check
    #[arg(long, value_name = "AGENT", value_parser = NonEmptyStringValueParser::new())]
    pub escalate: Option<String>,

    /// Run Claude Code in its interactive terminal interface
    #[arg(short, long)]
    pub interactive: bool,

    /// Permission mode of the agent
    #[arg(short = 'P', long, value_name = "MODE", default_value = "auto", value_parser = permissions_parser())]
    pub permissions: Permissions,

    /// Additional instructions for the agent of every task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub taskprompt: Option<String>,

    /// Timeout of each agent attempt; 0 for none
    #[arg(short, long, value_name = "TIME", default_value = "1h", value_parser = parse_timeout)]
    pub timeout: Duration,

    /// Timeout for an agent that produces no output while no tool is running; 0 for none
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = parse_timeout)]
    pub watchdog: Duration,

    /// Context size at which a new session continues the task [default: 80% of the context window, at most 200k]
    #[arg(long, value_name = "TOKENS", value_parser = parse_token_count)]
    pub max_context: Option<u64>,

    /// Maximum number of retries of a task after a crash, a stall or an API failure
    #[arg(long, value_name = "N", default_value = "3")]
    pub retries: u32,

    /// Delay before the first retry; it doubles with each retry, up to 15m
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    pub retry_delay: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Spending")]
pub struct SpendingSettings {
    /// Maximum total cost of all runners on the plan, in USD; no agent starts once it is reached
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub max_cost: Option<f64>,

    /// Maximum cost of one task, in USD
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub max_task_cost: Option<f64>,

    /// Maximum total tokens of all runners on the plan, such as 20M; no agent starts once it is reached
    #[arg(long, value_name = "TOKENS", value_parser = parse_token_count)]
    pub max_tokens: Option<u64>,

    /// Prices of a model in USD per million tokens, for a harness that reports no cost: MODEL=INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]]; can be repeated
    #[arg(long, value_name = "PRICES", value_delimiter = ',')]
    pub prices: Vec<ModelPrice>,

    /// Deadline after which no agent starts: a time of day, a date and time, or a duration (7am, 06:30, 8h)
    #[arg(long, value_name = "WHEN", value_parser = parse_deadline)]
    pub until: Option<Timestamp>,

    /// Continue when a subscription starts to bill for extra usage
    #[arg(long)]
    pub allow_overage: bool,

    /// Allow the machine to sleep during the run
    #[arg(long)]
    pub allow_sleep: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Landing")]
pub struct LandingSettings {
    /// Shell command that must pass on the merged tree before work lands [default: detected from the project's files]
    #[arg(long, value_name = "CMD", value_parser = NonEmptyStringValueParser::new())]
    pub check: Option<String>,

    /// Run no check, even if one is configured or detected
    #[arg(long)]
    pub no_check: bool,

    /// JUnit XML files that the check writes, such as 'reports/*.xml'; can be repeated
    #[arg(long, value_name = "GLOB", value_parser = parse_relative_glob)]
    pub check_report: Vec<String>,

    /// Landings for which the check runs
    #[arg(long, value_name = "WHEN", default_value = "each", value_parser = check_at_parser())]
    pub check_at: CheckAt,

    /// Number of checks that run concurrently on this machine [default: the value of --jobs]
    #[arg(long, value_name = "N", value_parser = ranged_integer_parser(1..=256))]
    pub check_jobs: Option<usize>,

    /// Maximum number of waiting commits that share one run of the check
    #[arg(long, value_name = "N", default_value = "1", value_parser = ranged_integer_parser(1..=256))]
    pub check_batch: usize,

    /// Allow the check to fail before the first task, which must then make it pass
    #[arg(long)]
    pub no_base_check: bool,

    /// Allow work to land that weakens the tests or the check, or adds a secret
    #[arg(long)]
    pub no_guard: bool,

    /// Require each change to source code to have a test that fails without it
    #[arg(long)]
    pub require_tests: bool,

    /// Keep each task's checked work pending until `tickoff approve`
    #[arg(long)]
    pub require_approval: bool,

    /// Require a separate, read-only agent to approve each task's diff
    #[arg(long)]
    pub review: bool,

    /// Harness, model or HARNESS:MODEL that reviews each task's diff; implies --review
    #[arg(long, value_name = "AGENT", value_parser = NonEmptyStringValueParser::new())]
    pub reviewer: Option<String>,

    /// Timeout of each check, setup, and commit including its hooks; 0 for none
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = parse_timeout)]
    pub check_timeout: Duration,

    /// Maximum number of times that a failed check, a hook, an unresolved conflict, the guard or a review returns a task to its agent
    #[arg(long, value_name = "N", default_value = "2")]
    pub repairs: usize,

    /// Shell command that prepares each slot, and runs again when its inputs change [default: detected from the project's files]
    #[arg(long, value_name = "CMD", value_parser = NonEmptyStringValueParser::new())]
    pub setup: Option<String>,

    /// Run no setup command, even if one is configured or detected
    #[arg(long)]
    pub no_setup: bool,

    /// Comma-separated untracked files or directories to link into each slot
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub link: Vec<PathBuf>,

    /// Directory in which slots are created [default: the checkout's parent directory]
    #[arg(long, value_name = "DIR", value_parser = path_parser())]
    pub slot_dir: Option<PathBuf>,

    /// Work in the current directory, one task at a time, without using git
    #[arg(long)]
    pub in_place: bool,

    /// Land on this branch instead of the checked-out one; it is created if it does not exist
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub branch: Option<String>,

    /// Push the branch when the run ends, and with --wait as tasks land; never a force push
    #[arg(long)]
    pub push: bool,

    /// Push the branch and open a pull request with `gh`, using the report as its body
    #[arg(long)]
    pub pr: bool,

    /// Open a pull request for each task instead of landing it; a task is done when that is merged
    #[arg(long)]
    pub pr_per_task: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub struct FleetSettings {
    /// NATS server that connects a run to its workers; a token is read from TICKOFF_NATS_TOKEN
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    pub nats: Option<String>,

    /// Credentials file for the NATS server
    #[arg(long, value_name = "FILE", value_parser = path_parser())]
    pub nats_creds: Option<PathBuf>,

    /// CA certificate that verifies the NATS server [default: the system's root certificates]
    #[arg(long, value_name = "FILE", value_parser = path_parser())]
    pub nats_ca: Option<PathBuf>,

    /// Allow a non-loopback NATS server without authentication or TLS
    #[arg(long)]
    pub trust_network: bool,

    /// Git remote through which the run and its workers exchange commits
    #[arg(long, value_name = "NAME", default_value = "origin")]
    pub remote: String,

    /// Heartbeat timeout after which a worker's task is reassigned; also the interval at which partial work is pushed
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_lease)]
    pub lease: Duration,

    /// Name of this machine's agent login; a usage limit pauses all machines with the same name
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub login: Option<String>,

    /// Run every check on this machine instead of on workers
    #[arg(long)]
    pub check_here: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxSettings {
    /// Run agents, checks, setup commands and hooks in a sandbox that limits writes to their working directory and hides credentials
    #[arg(long)]
    pub sandbox: bool,

    /// Comma-separated additional files or directories that sandboxed processes may write
    #[arg(long, value_name = "PATHS", value_delimiter = ',', value_parser = path_parser())]
    pub sandbox_write: Vec<PathBuf>,

    /// Comma-separated hidden files or directories that sandboxed processes may read, such as ~/.npmrc
    #[arg(long, value_name = "PATHS", value_delimiter = ',', value_parser = path_parser())]
    pub sandbox_read: Vec<PathBuf>,

    /// Comma-separated secret environment variables to pass to sandboxed processes, such as NPM_TOKEN or 'AWS_*'
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub sandbox_env: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputSettings {
    /// Notification target for a blocked task, a pause and the end of the run: `desktop`, a webhook URL, or `command:CMD`
    #[arg(long, value_name = "TARGET")]
    pub notify: Vec<String>,

    /// Name of the run, for commands such as `tickoff stop` [default: a generated word]
    #[arg(long, value_parser = parse_name)]
    pub name: Option<String>,

    /// Continue in the background once the run has started
    #[arg(long)]
    pub detach: bool,

    /// Print events as JSON lines, or a dry run as one JSON object
    #[arg(long)]
    pub json: bool,

    /// Write each run's logs to a new subdirectory of DIR
    #[arg(long, value_name = "DIR", value_parser = path_parser())]
    pub log_dir: Option<PathBuf>,

    /// Disable coloured output, as NO_COLOR does
    #[arg(long)]
    pub no_color: bool,
}
