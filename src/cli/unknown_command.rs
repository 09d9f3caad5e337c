//! Distinguishes a mistyped command from the name of a plan, because both are the first positional argument.

use std::ffi::OsStr;
use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use tickoff_util::diagnostic::error_with_hint;

use super::definition::build_command;

/// Returns an error if `argument` is a bare word that names neither a plan nor a subcommand.
pub fn diagnose_unknown_command(argument: &OsStr) -> Option<anyhow::Error> {
    let argument = argument.to_str()?;
    let is_bare_word = argument.starts_with(char::is_alphabetic)
        && argument.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    let path = Path::new(argument);
    if !is_bare_word || path.exists() && !path.is_dir() || path.join("tasks").is_dir() {
        return None;
    }
    // Without the positional argument, clap looks for similar subcommands.
    let parser = Command::new("tickoff").subcommands(build_command().get_subcommands().cloned());
    let error = parser.try_get_matches_from(["tickoff", argument]).err()?;
    if error.kind() != ErrorKind::InvalidSubcommand {
        return None;
    }
    let suggestion = match error.get(ContextKind::SuggestedSubcommand) {
        Some(ContextValue::Strings(names)) => names.last(),
        _ => None,
    };
    let hint = match suggestion {
        Some(name) => format!("did you mean `tickoff {name}`?"),
        None if path.is_dir() => return None,
        None => "`tickoff --help` lists the commands".to_owned(),
    };
    Some(error_with_hint(
        format!("unknown command `{argument}`, and no plan file has that name"),
        hint,
    ))
}
