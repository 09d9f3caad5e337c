//! Interprets the loaded settings once: resolves paths and conflicts between settings, creates the
//! agents, and detects the checks and the setup.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tickoff_agent::{Agent, AgentOptions};
use tickoff_core::lifecycle::RetryLimits;
use tickoff_core::scheduler::{Budget, SchedulerConfig};
use tickoff_engine::detection::{detect_checks, detect_checks_in_place, detect_setup};
use tickoff_engine::project::ProjectConfig;
use tickoff_engine::publish::PublishMode;
use tickoff_engine::run::RunConfig;
use tickoff_fleet::NatsConfig;
use tickoff_sys::sandbox::{SandboxAllowlist, SandboxPolicy};
use tickoff_ui::terminal::notify::NotificationTarget;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::diagnostic::format_with_hint;
use tickoff_util::shell_command::ShellCommand;

use super::layers::Layer;
use super::load::LoadedSettings;
use super::types::{Config, FleetConfig, ProcessConfig};
use crate::args::settings::Settings;

const NATS_TOKEN_VARIABLE: &str = "TICKOFF_NATS_TOKEN";

/// What a command does with agents. Settings files apply to every command, so each purpose ignores
/// the settings that it cannot use.
pub enum Purpose {
    /// Runs or examines a plan. Only this purpose has a reviewer, and detects checks and the setup.
    Plan,
    /// Repeats prompts. The check verifies a completion, so it requires a completion phrase.
    Loop { extra_harness_args: Vec<String>, has_completion_phrase: bool },
    /// Runs other machines' tasks, never interactively.
    Worker,
    /// Runs one read-only agent in the foreground, and prints the command's own output.
    Query,
}

pub fn resolve_config(settings: &LoadedSettings, purpose: &Purpose) -> Result<Config> {
    let values = &settings.values;
    let location = &settings.location;
    let is_in_place = values.landing.in_place || !location.is_repository;
    let resolver = Resolver { settings, values, root: &location.root, purpose, is_in_place };
    if values.landing.pr_per_task && (values.landing.pr || values.landing.push) {
        return Err(error_with_hint(
            "--pr-per-task cannot be used with --push or --pr, because it lands nothing to push",
            "remove one of them; TICKOFF_PUSH=0 and TICKOFF_PR=0 override a settings file",
        ));
    }
    let (agent, harness_notice) = resolver.resolve_agent()?;
    let config = Config {
        project: ProjectConfig {
            root: location.root.clone(),
            is_in_place,
            branch: values.landing.branch.clone(),
        },
        run: resolver.resolve_run_config(agent)?,
        process: resolver.resolve_process_config(harness_notice)?,
        fleet: resolver.resolve_fleet_config(),
        publish_mode: match (values.landing.pr, values.landing.push) {
            _ if values.landing.pr_per_task => PublishMode::PullRequestPerTask,
            (true, _) => PublishMode::PullRequest,
            (false, true) => PublishMode::Push,
            (false, false) => PublishMode::Disabled,
        },
        is_dry_run: values.tasks.dry_run,
    };
    tracing::debug!(
        root = %location.root.display(),
        subdirectory = %location.subdirectory.display(),
        is_in_place,
        agent = config.run.agent.format_name(),
        job_count = config.run.scheduler.job_count,
        check = %ShellCommand::format_list(&config.run.checks).unwrap_or_default(),
        is_check_detected = config.run.is_check_detected,
        setup = %config.run.setup.as_ref().map_or("", |setup| &setup.command),
        is_setup_detected = config.run.is_setup_detected,
        "resolved the configuration"
    );
    Ok(config)
}

/// The result of a setting such as `check` together with its negation, `no_check`.
enum CommandChoice {
    Disabled,
    Configured(ShellCommand),
    Unset,
}

struct Resolver<'a> {
    settings: &'a LoadedSettings,
    values: &'a Settings,
    root: &'a Path,
    purpose: &'a Purpose,
    is_in_place: bool,
}

impl Resolver<'_> {
    /// Returns the primary agent, and a notice if it replaces a default that is not installed.
    fn resolve_agent(&self) -> Result<(Agent, Option<String>)> {
        let harnesses = self.settings.harnesses();
        let agent =
            harnesses.create_agent(&self.values.agent.harness, self.build_agent_options())?;
        // A worker's harness is chosen by each coordinator.
        let is_replaceable = self.settings.get_layer("harness") == Layer::Default
            && !agent.options.is_interactive
            && !matches!(self.purpose, Purpose::Worker)
            && !self.uses_only_workers();
        let replacement = is_replaceable.then(|| harnesses.find_installed_replacement(&agent));
        let Some(replacement) = replacement.flatten() else { return Ok((agent, None)) };
        let (default_label, label) = (agent.harness.label(), replacement.harness.label());
        let notice = format_with_hint(
            format!("{default_label} is not installed, so {label} is used"),
            format!(
                "select a harness with -H, or with `harness = \"{}\"` in tickoff.toml",
                replacement.harness_name
            ),
        );
        Ok((replacement, Some(notice)))
    }

    fn uses_only_workers(&self) -> bool {
        let Settings { tasks, fleet, .. } = self.values;
        matches!(self.purpose, Purpose::Plan) && fleet.nats.is_some() && tasks.jobs == 0
    }

    fn resolve_run_config(&self, agent: Agent) -> Result<RunConfig> {
        let Settings { tasks, agent: agent_settings, spending, landing, fleet, .. } = self.values;
        let harnesses = self.settings.harnesses();
        let reviewer = self.resolve_reviewer(&agent)?;
        let sandbox = self.resolve_sandbox()?;
        let fallbacks = agent_settings
            .fallback
            .iter()
            .map(|choice| harnesses.parse_agent_choice(choice, &agent))
            .collect::<Result<_>>()?;
        let escalation = agent_settings
            .escalate
            .as_ref()
            .map(|choice| harnesses.parse_agent_choice(choice, &agent))
            .transpose()?;
        let (checks, is_check_detected) = self.resolve_checks();
        let (setup, is_setup_detected) = self.resolve_setup();
        Ok(RunConfig {
            scheduler: SchedulerConfig {
                job_count: if self.is_in_place || agent.options.is_interactive {
                    1
                } else {
                    tasks.jobs
                },
                keep_going: tasks.keep_going,
                max_tasks: self.resolve_max_tasks(),
            },
            agent,
            fallbacks,
            escalation,
            reviewer,
            login: fleet.login.clone(),
            harnesses: harnesses.clone(),
            task_prompt: agent_settings.taskprompt.clone(),
            order: tasks.order,
            waits_for_work: tasks.wait,
            retry_limits: RetryLimits {
                max_repairs: landing.repairs,
                max_retries: agent_settings.retries,
                timeout: agent_settings.timeout,
                retry_delay: agent_settings.retry_delay,
                extends_outage_retries: tasks.wait,
            },
            watchdog_timeout: agent_settings.watchdog,
            max_context: agent_settings.max_context,
            budget: Budget {
                max_cost: spending.max_cost,
                max_task_cost: spending.max_task_cost,
                max_tokens: spending.max_tokens,
                until: spending.until,
                allow_overage: spending.allow_overage,
            },
            prices: spending.prices.clone(),
            checks,
            is_check_detected,
            check_report_globs: self.resolve_report_globs(),
            check_at: landing.check_at,
            max_check_batch_size: landing.check_batch,
            checks_base: !landing.no_base_check,
            is_guarded: !landing.no_guard,
            requires_tests: landing.require_tests,
            requires_approval: landing.require_approval || landing.pr_per_task,
            ticks_pending_commits: !landing.pr_per_task,
            requested_tasks: None,
            setup,
            is_setup_detected,
            links: landing.link.clone(),
            slot_directory: self.resolve_path("slot_dir", landing.slot_dir.as_deref()),
            sandbox,
            command_timeout: landing.check_timeout,
            subdirectory: self.settings.location.subdirectory.clone(),
        })
    }

    fn resolve_process_config(&self, harness_notice: Option<String>) -> Result<ProcessConfig> {
        let Settings { spending, output, .. } = self.values;
        let is_query = matches!(self.purpose, Purpose::Query);
        let notification_targets = output.notify.iter().map(|text| NotificationTarget::parse(text));
        Ok(ProcessConfig {
            runner_name: output.name.clone(),
            is_json: output.json && !is_query,
            detaches: output.detach && !is_query,
            allows_sleep: spending.allow_sleep,
            starts_local_agents: !self.uses_only_workers(),
            harness_notice,
            log_root: self.resolve_path("log_dir", output.log_dir.as_deref()),
            notification_targets: notification_targets.collect::<Result<_>>()?,
            webhook_urls: output
                .notify
                .iter()
                .filter(|text| text.contains("://"))
                .cloned()
                .collect(),
            ..ProcessConfig::default()
        })
    }

    fn resolve_fleet_config(&self) -> FleetConfig {
        let Settings { tasks, landing, fleet, .. } = self.values;
        FleetConfig {
            nats: fleet.nats.clone().map(|url| NatsConfig {
                url,
                token: read_nats_token(),
                credentials_file: fleet.nats_creds.clone(),
                ca_file: fleet.nats_ca.clone(),
                trusts_network: fleet.trust_network,
            }),
            remote_name: fleet.remote.clone(),
            lease_timeout: fleet.lease,
            requested_job_count: tasks.jobs,
            check_job_count: landing.check_jobs,
            runs_checks_locally: fleet.check_here,
            allows_setup: !matches!(self.choose_setup(), CommandChoice::Disabled),
        }
    }

    fn build_agent_options(&self) -> AgentOptions {
        let Settings { agent, landing, sandbox, harness_args, .. } = self.values;
        let mut options = AgentOptions {
            model: agent.model.clone(),
            permissions: agent.permissions,
            arguments: harness_args.clone(),
            linked_directories: Vec::new(),
            checkout_root: None,
            is_interactive: agent.interactive
                && matches!(self.purpose, Purpose::Plan | Purpose::Loop { .. }),
            is_read_only: false,
            is_primer: false,
            is_sandboxed: sandbox.sandbox,
        };
        if let Purpose::Loop { extra_harness_args, .. } = self.purpose {
            options.arguments.extend_from_slice(extra_harness_args);
        }
        if !self.is_in_place {
            let link_targets =
                landing.link.iter().filter_map(|link| self.root.join(link).canonicalize().ok());
            options.linked_directories = link_targets.filter(|target| target.is_dir()).collect();
            options.checkout_root = Some(self.root.to_owned());
        }
        options
    }

    fn resolve_reviewer(&self, primary_agent: &Agent) -> Result<Option<Agent>> {
        if !matches!(self.purpose, Purpose::Plan) {
            return Ok(None);
        }
        let landing = &self.values.landing;
        let mut reviewer = match &landing.reviewer {
            Some(choice) => self.settings.harnesses().parse_agent_choice(choice, primary_agent)?,
            None if landing.review => primary_agent.clone(),
            None => return Ok(None),
        };
        reviewer.options.is_interactive = false;
        Ok(Some(reviewer))
    }

    /// The sandbox's paths are relative to the project root in every layer, like those of `--link`.
    fn resolve_sandbox(&self) -> Result<Option<SandboxPolicy>> {
        let Settings { sandbox, fleet, .. } = self.values;
        if !sandbox.sandbox {
            return Ok(None);
        }
        let to_absolute =
            |paths: &[PathBuf]| paths.iter().map(|path| self.root.join(path)).collect();
        let allowlist = SandboxAllowlist {
            write: to_absolute(&sandbox.sandbox_write),
            read: to_absolute(&sandbox.sandbox_read),
            env: sandbox.sandbox_env.clone(),
        };
        let requirements = self.settings.harnesses().iter_sandbox_requirements();
        let policy = SandboxPolicy::new(allowlist, requirements)?;
        Ok(Some(policy.with_hidden_paths(fleet.nats_creds.iter())))
    }

    fn resolve_max_tasks(&self) -> Option<usize> {
        let tasks = &self.values.tasks;
        if tasks.once && self.has_precedence("once", "max_iterations") {
            return Some(1);
        }
        tasks.max_iterations.filter(|&limit| limit > 0)
    }

    /// Returns the checks, and whether they were detected.
    fn resolve_checks(&self) -> (Vec<ShellCommand>, bool) {
        let landing = &self.values.landing;
        let choice = if self.is_check_disabled() {
            CommandChoice::Disabled
        } else {
            self.get_configured_command("check", landing.check.as_deref())
        };
        match (choice, self.purpose) {
            (_, Purpose::Loop { has_completion_phrase: false, .. }) => (Vec::new(), false),
            (CommandChoice::Configured(check), _) => (vec![check], false),
            (CommandChoice::Unset, Purpose::Plan) => {
                let detect = if self.is_in_place { detect_checks_in_place } else { detect_checks };
                (detect(self.root, &self.settings.location.subdirectory), true)
            }
            _ => (Vec::new(), false),
        }
    }

    /// Returns the globs of `--check-report`, relative to the project root. A `--no-check` in a
    /// higher layer disables them together with their check.
    fn resolve_report_globs(&self) -> Vec<String> {
        let landing = &self.values.landing;
        if self.is_check_disabled() && !self.has_precedence("check_report", "no_check") {
            return Vec::new();
        }
        let directory = self.get_base_directory("check_report").to_string_lossy();
        let prefix = PathBuf::from(globset::escape(&directory));
        landing.check_report.iter().map(|glob| prefix.join(glob).display().to_string()).collect()
    }

    fn is_check_disabled(&self) -> bool {
        self.values.landing.no_check && self.has_precedence("no_check", "check")
    }

    /// Returns the setup, and whether it was detected. A run in place detects none, because the
    /// user's directory already has its dependencies.
    fn resolve_setup(&self) -> (Option<ShellCommand>, bool) {
        match (self.choose_setup(), self.purpose) {
            (CommandChoice::Configured(setup), _) => (Some(setup), false),
            (CommandChoice::Unset, Purpose::Plan) if !self.is_in_place => {
                (detect_setup(self.root, &self.settings.location.subdirectory), true)
            }
            _ => (None, false),
        }
    }

    fn choose_setup(&self) -> CommandChoice {
        let landing = &self.values.landing;
        if landing.no_setup && self.has_precedence("no_setup", "setup") {
            return CommandChoice::Disabled;
        }
        self.get_configured_command("setup", landing.setup.as_deref())
    }

    fn get_configured_command(&self, id: &str, command: Option<&str>) -> CommandChoice {
        let Some(command) = command else { return CommandChoice::Unset };
        let directory = self.get_base_directory(id).to_owned();
        CommandChoice::Configured(ShellCommand::new(command, directory))
    }

    /// Returns `path`, which is the value of the setting `id`, as an absolute path.
    fn resolve_path(&self, id: &str, path: Option<&Path>) -> Option<PathBuf> {
        Some(self.root.join(self.get_base_directory(id)).join(path?))
    }

    /// Returns the directory to which the setting `id` refers, relative to the project root: the
    /// root itself for the project's file, and the current directory for every other layer.
    fn get_base_directory(&self, id: &str) -> &Path {
        match self.settings.get_layer(id) {
            Layer::Project => Path::new(""),
            _ => &self.settings.location.subdirectory,
        }
    }

    /// Returns whether the setting `id` overrides `other_id`, which it does within the same layer.
    fn has_precedence(&self, id: &str, other_id: &str) -> bool {
        self.settings.get_layer(id) >= self.settings.get_layer(other_id)
    }
}

fn read_nats_token() -> Option<String> {
    let token = std::env::var(NATS_TOKEN_VARIABLE).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}
