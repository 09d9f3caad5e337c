//! `tickoff loop`.

mod prompts;

use anyhow::{Context, Result};
use clap::Arg;
use tickoff_core::scheduler::LoopLimits;
use tickoff_engine::ops::loop_setup::register_loop;
use tickoff_engine::ops::validation::validate_agents;
use tickoff_engine::run::{LoopPrompt, PromptLoop, PromptSource, run_prompt_loop};
use tickoff_ui::terminal;
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::text::{quote_for_shell, strip_control_characters};

use self::prompts::PromptGroups;
use super::shared::dry_run::build_example_argv;
use crate::args::parsers::ranged_integer_parser;
use crate::args::setting_flags::{FlagValues, SettingFlags, SettingIds, SettingSubset};
use crate::config::{Config, Layer, LoadedSettings, Purpose, load_settings, resolve_config};
use crate::detach::{ProcessArgs, spawn_detached};
use crate::launch::Launcher;

const DEFAULT_MAX_ITERATIONS: usize = 20;
const DEFAULT_MAX_IDLE: usize = 3;
const HELP_HEADING: &str = "Loop";

/// Repeat prompts, each time with a new agent session, until an agent declares the work complete
#[derive(clap::Args)]
#[command(next_help_heading = HELP_HEADING)]
pub struct LoopArgs {
    #[command(flatten)]
    prompts: PromptGroups,

    /// End the loop when a round's final message contains TEXT; '' to disable
    #[arg(long, value_name = "TEXT", default_value = "ALL DONE")]
    completion_string: String,

    /// Number of rounds that must report the completion string
    #[arg(long, value_name = "N", default_value = "1", value_parser = ranged_integer_parser(1..=1000))]
    triplecheck: usize,

    /// Replace {{KEY}} in the prompts with VALUE
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_variable)]
    var: Vec<(String, String)>,

    /// Stop once each prompt has changed no file for N consecutive rounds; 0 to disable
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_IDLE)]
    max_idle: usize,

    /// Arguments for the harness, split by shell quoting rules
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    claude_flags: Option<String>,

    #[command(flatten)]
    settings: SettingFlags<LoopSettings>,
}

struct LoopSettings;

impl SettingSubset for LoopSettings {
    const IDS: SettingIds = SettingIds::AllExcept(&[
        "jobs",
        "order",
        "keep_going",
        "wait",
        "escalate",
        "taskprompt",
        "check_at",
        "check_jobs",
        "check_batch",
        "no_base_check",
        "no_guard",
        "require_approval",
        "require_tests",
        "review",
        "reviewer",
        "setup",
        "no_setup",
        "link",
        "in_place",
        "branch",
        "push",
        "pr",
        "pr_per_task",
        "nats",
        "nats_creds",
        "nats_ca",
        "trust_network",
        "remote",
        "lease",
        "login",
        "check_here",
    ]);

    fn adapt_help(arg: Arg) -> Arg {
        let help = match arg.get_id().as_str() {
            "max_iterations" => {
                &format!("Stop after N rounds; 0 for no limit [default: {DEFAULT_MAX_ITERATIONS}]")
            }
            "once" => "Stop after one round",
            "dry_run" => "Print the prompts and the agent command without running them",
            "check" => "Shell command that must pass before completion is accepted",
            "no_check" => "Run no check, even if one is configured",
            "check_timeout" => "Timeout of each check; 0 for none",
            "repairs" => {
                "Maximum number of times per round that a failed check is returned to the agent"
            }
            _ => return arg,
        };
        arg.help(help.to_owned()).help_heading(HELP_HEADING)
    }
}

fn parse_variable(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && !key.contains(['{', '}']) => {
            Ok((key.into(), value.into()))
        }
        _ => Err("expected KEY=VALUE, such as REPO=myapp"),
    }
}

pub async fn run_command(args: LoopArgs, process_args: &ProcessArgs) -> Result<u8> {
    let prompts = args.prompts.into_prompts()?;
    let extra_harness_args = shlex::split(args.claude_flags.as_deref().unwrap_or_default())
        .context("--claude-flags contains an unclosed quote")?;
    let completion_phrase =
        Some(args.completion_string.trim().to_owned()).filter(|phrase| !phrase.is_empty());
    let settings = load_settings(args.settings.values, &[])?;
    if settings.should_detach(process_args) {
        return spawn_detached(process_args);
    }
    let has_completion_phrase = completion_phrase.is_some();
    let config =
        resolve_config(&settings, &Purpose::Loop { extra_harness_args, has_completion_phrase })?;

    let max_iterations = resolve_max_iterations(&settings);
    if max_iterations.is_some_and(|limit| limit < args.triplecheck) {
        return Err(error_with_hint(
            format!("--triplecheck {} exceeds the maximum number of rounds", args.triplecheck),
            "raise --max-iterations",
        ));
    }
    let prompt_loop = PromptLoop {
        limits: LoopLimits {
            prompt_count: prompts.len(),
            max_iterations,
            required_confirmations: args.triplecheck,
            max_idle_count: Some(args.max_idle).filter(|&limit| limit > 0),
        },
        prompts,
        variables: args.var.into_iter().collect(),
        completion_phrase,
        root: config.project.root.clone(),
    };
    launch_loop(prompt_loop, config, process_args).await
}

/// Runs `tickoff --loopprompt PROMPT`, which has no completion phrase and no default round limit.
pub async fn run_unbounded_loop(
    prompt: String,
    flags: FlagValues,
    process_args: &ProcessArgs,
) -> Result<u8> {
    let settings = load_settings(flags, &[])?;
    if settings.should_detach(process_args) {
        return spawn_detached(process_args);
    }
    let purpose = Purpose::Loop { extra_harness_args: Vec::new(), has_completion_phrase: false };
    let config = resolve_config(&settings, &purpose)?;
    let prompt_loop = PromptLoop {
        prompts: vec![LoopPrompt { source: PromptSource::Text(prompt), stop_phrase: None }],
        variables: Default::default(),
        completion_phrase: None,
        limits: LoopLimits {
            prompt_count: 1,
            max_iterations: config.run.scheduler.max_tasks,
            required_confirmations: 1,
            max_idle_count: Some(DEFAULT_MAX_IDLE),
        },
        root: config.project.root.clone(),
    };
    launch_loop(prompt_loop, config, process_args).await
}

/// Returns the round limit, or `None` for no limit. Only flags count, because `max-iterations` in a
/// file or a variable is a number of a plan's tasks.
fn resolve_max_iterations(settings: &LoadedSettings) -> Option<usize> {
    if settings.get_layer("max_iterations") == Layer::Flag {
        settings.values.tasks.max_iterations.filter(|&limit| limit > 0)
    } else if settings.get_layer("once") == Layer::Flag {
        Some(1)
    } else {
        Some(DEFAULT_MAX_ITERATIONS)
    }
}

async fn launch_loop(
    prompt_loop: PromptLoop,
    config: Config,
    process_args: &ProcessArgs,
) -> Result<u8> {
    let prompt_texts = prompt_loop.prompts.iter().map(|prompt| prompt_loop.render_prompt(prompt));
    let prompt_texts = prompt_texts.collect::<Result<Vec<_>>>()?;
    if config.is_dry_run {
        print_dry_run(&prompt_texts, &config).await;
        return Ok(0);
    }
    validate_agents(&config.run, &[], config.get_agent_conditions())?;
    let runner_name = config.process.runner_name.as_deref();
    let launcher = Launcher {
        metadata: register_loop(&prompt_loop, &prompt_texts, runner_name).await?,
        project_root: &config.project.root,
        run_config: config.run,
        process_config: config.process,
        process_args,
    };
    launcher.launch_run(async |run| run_prompt_loop(prompt_loop, run).await).await
}

async fn print_dry_run(prompt_texts: &[String], config: &Config) {
    let argv = build_example_argv(&config.run.agent, None).await;
    if config.process.is_json {
        return terminal::print_json(
            &serde_json::json!({"prompts": prompt_texts, "command": argv}),
        );
    }
    for (number, text) in (1..).zip(prompt_texts) {
        let text = strip_control_characters(text);
        terminal::print_document(&format!("Prompt {number}:\n{}\n\n", text.trim_end()));
    }
    let quoted_argv: Vec<_> = argv.iter().map(|argument| quote_for_shell(argument)).collect();
    terminal::print(&format!("Command: {}\n", quoted_argv.join(" ")));
}
