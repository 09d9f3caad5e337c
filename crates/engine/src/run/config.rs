//! The settings of a run, after flags, variables, `tickoff.toml` and detection have been resolved.

use std::path::PathBuf;
use std::time::Duration;

use tickoff_agent::{Agent, HarnessRegistry, ModelPrice};
use tickoff_core::lifecycle::RetryLimits;
use tickoff_core::plan::{TaskKey, TaskOrder};
use tickoff_core::scheduler::{Budget, SchedulerConfig};
use tickoff_sys::sandbox::SandboxPolicy;
use tickoff_util::shell_command::ShellCommand;

use crate::check::CheckConfig;

pub struct RunConfig {
    pub agent: Agent,
    /// The agents to use, in order, while `agent` and earlier fallbacks are at a usage limit.
    pub fallbacks: Vec<Agent>,
    /// The agent that takes over a task whose own agent cannot repair its rejected work.
    pub escalation: Option<Agent>,
    pub reviewer: Option<Agent>,
    /// The name under which this machine shares its usage limits with workers.
    pub login: Option<String>,
    /// The harnesses that a task can select in its own options.
    pub harnesses: HarnessRegistry,
    /// The user's instructions for every task.
    pub task_prompt: Option<String>,
    pub order: TaskOrder,
    pub scheduler: SchedulerConfig,
    /// Whether the run stays alive when no task can start.
    pub waits_for_work: bool,
    pub retry_limits: RetryLimits,
    /// How long an agent may produce no output.
    pub watchdog_timeout: Duration,
    /// The context size, in tokens, at which a new session takes over a task.
    pub max_context: Option<u64>,
    pub budget: Budget,
    /// The prices from which a cost is computed if a harness reports none.
    pub prices: Vec<ModelPrice>,
    /// The project's checks at the start of the run. Only detection yields more than one.
    pub checks: Vec<ShellCommand>,
    pub is_check_detected: bool,
    /// The globs of the JUnit XML files that the checks write, relative to the project root.
    pub check_report_globs: Vec<String>,
    pub check_at: CheckAt,
    /// The value of `--check-batch`.
    pub max_check_batch_size: usize,
    /// Whether `checks` must pass before the first task lands.
    pub checks_base: bool,
    pub is_guarded: bool,
    /// Whether a change to source code lands only with a test that fails without it.
    pub requires_tests: bool,
    /// Whether checked work becomes pending instead of landing.
    pub requires_approval: bool,
    /// Whether a pending commit has its task's tick, so that it can land without another check.
    pub ticks_pending_commits: bool,
    /// If set, the run starts only these tasks, and the pending work that is related to them.
    pub requested_tasks: Option<Vec<TaskKey>>,
    pub setup: Option<ShellCommand>,
    pub is_setup_detected: bool,
    /// The paths of `--link`, which each slot shares with the user's checkout.
    pub links: Vec<PathBuf>,
    /// The absolute path of `--slot-dir`.
    pub slot_directory: Option<PathBuf>,
    pub sandbox: Option<SandboxPolicy>,
    /// The timeout of each check, setup and commit.
    pub command_timeout: Duration,
    /// The working directory of agents, relative to the project root.
    pub subdirectory: PathBuf,
}

impl RunConfig {
    /// Returns whether the project's checks run on the base before the first task lands.
    pub fn has_base_check(&self) -> bool {
        self.checks_base && self.check_at == CheckAt::Each
    }

    pub fn get_check_config(&self) -> CheckConfig {
        CheckConfig {
            report_globs: self.check_report_globs.clone(),
            tolerates_known_failures: self.has_base_check(),
            checks_only_at_end: self.check_at == CheckAt::End,
            max_batch_size: self.max_check_batch_size,
        }
    }
}

/// Which landings have to pass the project's checks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckAt {
    /// The landing of every task.
    Each,
    /// Only the landing that finishes the plan, for a plan that makes failing tests pass.
    End,
}
