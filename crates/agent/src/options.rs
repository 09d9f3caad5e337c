//! The user's options for an agent, in a form that is the same for all harnesses.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tickoff_util::diagnostic::format_with_hint;

use crate::arguments::{OptionSpec, is_option, remove_options};

/// What an agent may do without asking.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Permissions {
    /// The harness's safest mode that can still edit files and run commands.
    #[default]
    Auto,
    /// Everything is allowed.
    Bypass,
    /// The user's own allow and deny rules apply. Anything that would prompt is denied.
    Harness,
}

impl Permissions {
    /// Returns the more restrictive of `self` and `maximum`. `Harness` is the most restrictive mode,
    /// because only the rules of the machine's owner allow anything in it.
    pub fn limit_to(self, maximum: Self) -> Self {
        std::cmp::min_by_key(self, maximum, |mode| match mode {
            Self::Harness => 0,
            Self::Auto => 1,
            Self::Bypass => 2,
        })
    }
}

impl fmt::Display for Permissions {
    /// Writes the mode as it is spelled in `-P`.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Auto => "auto",
            Self::Bypass => "bypass",
            Self::Harness => "harness",
        })
    }
}

/// The user's options that apply to every session.
#[derive(Clone, Debug, Default)]
pub struct AgentOptions {
    pub model: Option<String>,
    pub permissions: Permissions,
    /// The arguments after `--`, which are passed to the harness.
    pub arguments: Vec<String>,
    /// Directories outside the slot that the agent accesses through symbolic links.
    pub linked_directories: Vec<PathBuf>,
    /// The root of the user's checkout, if the agent works in a slot.
    pub checkout_root: Option<PathBuf>,
    /// The agent uses the user's terminal.
    pub is_interactive: bool,
    /// The agent gets no tool that writes or runs commands, regardless of `permissions`.
    pub is_read_only: bool,
    /// The read-only session will be forked. It is offered the tools of a task, so that both have the
    /// same cacheable prefix, and its calls of those that write are denied.
    pub is_primer: bool,
    /// The agent runs under `--sandbox`.
    pub is_sandboxed: bool,
}

impl AgentOptions {
    /// Returns whether the user's arguments contain one of the options in `names`.
    pub(crate) fn has_any_option(&self, names: &[&'static str]) -> bool {
        self.arguments.iter().any(|argument| names.iter().any(|name| is_option(argument, name)))
    }

    /// Returns the user's arguments, without `permission_options` if the agent is read-only.
    pub(crate) fn select_arguments(&self, permission_options: &[OptionSpec]) -> Vec<&str> {
        remove_options(&self.arguments, if self.is_read_only { permission_options } else { &[] })
    }

    /// Returns `flag` and the model, or nothing if no model is set.
    pub(crate) fn iter_model_arguments<'a>(
        &'a self,
        flag: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        self.model.iter().flat_map(move |model| [flag, model])
    }

    /// Returns an error message if `-i` is set. `label` names a harness that does not support it.
    pub(crate) fn reject_interactive_mode(&self, label: &str) -> Option<String> {
        self.is_interactive.then(|| {
            let message = format!("-i requires Claude Code, and does not work with {label}");
            format_with_hint(message, "remove -i")
        })
    }
}
