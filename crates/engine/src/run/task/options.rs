//! Parses the options in a task's `- tickoff: …` bullets.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tickoff_core::plan::{Plan, Task};
use tickoff_util::diagnostic::error_with_hint;
use tickoff_util::shell_command::ShellCommand;
use tickoff_util::text::parse_timeout;

use crate::journal::AgentRole;
use crate::run::agent_chain::AgentChain;
use crate::run::config::RunConfig;

const USAGE_HINT: &str =
    "a task takes --check, --harness, --model, --timeout and --no-guard, or `manual` alone";

/// `--check` can be repeated. For each other option, the last value applies.
#[derive(Debug, Default, PartialEq)]
pub struct TaskOptions {
    checks: Vec<String>,
    harness: Option<String>,
    model: Option<String>,
    timeout: Option<Duration>,
    pub(super) no_guard: bool,
}

impl TaskOptions {
    /// Parses the bullets of `task` and of its parent items. An error names the line.
    pub fn parse(plan: &Plan, task: &Task) -> Result<Self> {
        let mut options = Self::default();
        if task.is_manual {
            return Ok(options);
        }
        for (line_number, text) in plan.list_options(task) {
            options.parse_line(text).with_context(|| format!("line {line_number}"))?;
        }
        Ok(options)
    }

    /// Returns the run's agents, with the task's harness, model and timeout applied.
    pub fn build_agent_chain(&self, config: &RunConfig) -> Result<AgentChain> {
        let mut chain = AgentChain::new(config, AgentRole::Implementer);
        chain.primary = config.harnesses.derive_agent(
            &config.agent,
            self.harness.as_deref(),
            self.model.as_deref(),
        )?;
        chain.escalation =
            config.escalation.clone().filter(|agent| !agent.has_same_model(&chain.primary));
        chain.limits.timeout = self.timeout.unwrap_or(chain.limits.timeout);
        Ok(chain)
    }

    pub(super) fn list_checks(&self, config: &RunConfig) -> impl Iterator<Item = ShellCommand> {
        self.checks.iter().map(|command| ShellCommand::new(command, &config.subdirectory))
    }

    fn parse_line(&mut self, text: &str) -> Result<()> {
        let mut arguments = shlex::split(text).context("a quote is not closed")?.into_iter();
        while let Some(argument) = arguments.next() {
            self.parse_option(&argument, &mut arguments)
                .map_err(|error| error_with_hint(error, USAGE_HINT))?;
        }
        Ok(())
    }

    /// Applies `argument`. Its value, unless attached, is the next of `remaining_arguments`.
    fn parse_option(
        &mut self,
        argument: &str,
        remaining_arguments: &mut impl Iterator<Item = String>,
    ) -> Result<()> {
        let (name, attached_value) = split_option(argument);
        let mut take_value = || {
            let value = match attached_value {
                Some(value) => Some(value.to_owned()),
                None => remaining_arguments.next().filter(|next| !next.starts_with('-')),
            };
            value
                .filter(|value| !value.is_empty())
                .with_context(|| format!("a value is required for '{name}'"))
        };
        match name {
            "--check" => self.checks.push(take_value()?),
            "--harness" | "-H" => self.harness = Some(take_value()?),
            "--model" | "-m" => self.model = Some(take_value()?),
            "--timeout" | "-t" => {
                let value = take_value()?;
                let timeout = parse_timeout(&value)
                    .map_err(|error| anyhow!("invalid value '{value}' for '{name}': {error}"))?;
                self.timeout = Some(timeout);
            }
            "--no-guard" if attached_value.is_none() => self.no_guard = true,
            _ => bail!("unexpected argument '{argument}' found"),
        }
        Ok(())
    }
}

/// Splits `--name=value`, `-nvalue` or `-n=value` into the option's name and its value.
fn split_option(argument: &str) -> (&str, Option<&str>) {
    if argument.starts_with("--") {
        return match argument.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (argument, None),
        };
    }
    match argument.split_at_checked(2) {
        Some((name, value)) if !value.is_empty() => {
            (name, Some(value.strip_prefix('=').unwrap_or(value)))
        }
        _ => (argument, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_text(text: &str) -> Result<TaskOptions> {
        let mut options = TaskOptions::default();
        options.parse_line(text).map(|()| options)
    }

    #[test]
    fn a_value_is_separate_or_attached_and_the_last_one_applies() {
        for text in ["--model opus", "--model=opus", "-m opus", "-mopus", "-m=opus", "-m a -m opus"]
        {
            assert_eq!(parse_text(text).unwrap().model.as_deref(), Some("opus"), "{text}");
        }
    }

    #[test]
    fn all_options_can_share_a_line() {
        let text = "--check 'make test' --no-guard -H codex --check=lint -t 2h";
        let expected = TaskOptions {
            checks: vec!["make test".into(), "lint".into()],
            harness: Some("codex".into()),
            model: None,
            timeout: Some(Duration::from_hours(2)),
            no_guard: true,
        };
        assert_eq!(parse_text(text).unwrap(), expected);
    }

    #[test]
    fn an_error_names_the_option_and_the_value() {
        for (text, expected) in [
            ("--modle x", "unexpected argument '--modle'"),
            ("日本語", "unexpected argument '日本語'"),
            ("--no-guard=false", "unexpected argument '--no-guard=false'"),
            ("--check", "a value is required for '--check'"),
            ("--check ''", "a value is required for '--check'"),
            ("-m --no-guard", "a value is required for '-m'"),
            ("-t soon", "invalid value 'soon' for '-t'"),
            ("--check 'make", "a quote is not closed"),
        ] {
            let message = format!("{:#}", parse_text(text).unwrap_err());
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
