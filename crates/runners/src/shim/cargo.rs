//! The shim for `cargo`.

mod aliases;
mod command_line;
mod libtest;
mod nextest;
mod output;
mod panic_location;
mod test_command;
mod test_report;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;

use self::command_line::CommandLine;
use super::invocation::Invocation;

/// Runs and records the tests. Returns `None`, and starts nothing, for any other command line.
pub async fn run_tests(invocation: Invocation<'_>) -> Result<Option<ExitCode>> {
    let find_alias = |name: &str| aliases::find_alias(name, &invocation.working_directory);
    let Some(command_line) = CommandLine::parse(&invocation.arguments, find_alias) else {
        return Ok(None);
    };
    match command_line.subcommand.as_str() {
        "test" => test_command::run_tests(invocation, command_line).await,
        "nextest" => nextest::run_tests(invocation, command_line).await,
        _ => Ok(None),
    }
}
