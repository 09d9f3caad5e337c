//! A check or setup command, as the user configured it.

use std::path::PathBuf;

/// A user-defined shell command.
#[derive(Clone, Debug, Eq, Hash, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct ShellCommand {
    pub command: String,
    /// The working directory, relative to the project root.
    #[serde(rename = "dir")]
    pub directory: PathBuf,
    /// Whether this is a gate: a detected lint, format or type command, which is dropped if it fails
    /// without a task's change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_optional: bool,
}

impl ShellCommand {
    pub fn new(command: impl Into<String>, directory: impl Into<PathBuf>) -> Self {
        Self { command: command.into(), directory: directory.into(), is_optional: false }
    }

    /// Returns a warning that names the checks which differ between `previous` and `current`.
    pub fn describe_changes(previous: &[Self], current: &[Self]) -> Option<String> {
        let describe_difference = |verb: &str, checks: &[Self], others: &[Self]| {
            let difference: Vec<_> =
                checks.iter().filter(|check| !others.contains(check)).cloned().collect();
            Self::format_list(&difference).map(|commands| format!("{verb} the check `{commands}`"))
        };
        let removed = describe_difference("removes", previous, current);
        let added = describe_difference("adds", current, previous);
        let changes: Vec<_> = removed.into_iter().chain(added).collect();
        (!changes.is_empty()).then(|| format!("the task {}", changes.join(" and ")))
    }

    /// Like [`Self::format_list`], without the gates.
    pub fn format_required(checks: &[Self]) -> Option<String> {
        let required: Vec<_> = checks.iter().filter(|check| !check.is_optional).cloned().collect();
        Self::format_list(&required)
    }

    /// Returns the commands of the gates among `checks`.
    pub fn list_gates(checks: &[Self]) -> Vec<String> {
        checks.iter().filter(|check| check.is_optional).map(|gate| gate.command.clone()).collect()
    }

    /// Joins `shell_commands` with `&&`. Returns `None` if there are none.
    pub fn format_list(shell_commands: &[Self]) -> Option<String> {
        let commands: Vec<_> =
            shell_commands.iter().map(|shell_command| shell_command.command.as_str()).collect();
        (!commands.is_empty()).then(|| commands.join(" && "))
    }
}
