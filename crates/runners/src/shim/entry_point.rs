//! Selects what a shim does with its command line.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::invocation::Invocation;
use super::search_path::SearchPath;
use super::{cargo, go};
use crate::environment::get_variable;
use crate::hooks;
use crate::record::DIRECTORY_VARIABLE;
use tickoff_sys::process::SpawnContext;

/// The exit code with which a shell reports a program that it cannot start.
const NOT_FOUND_EXIT_CODE: u8 = 127;

fn list_shim_names() -> impl Iterator<Item = &'static str> {
    ["cargo", "go"].into_iter().chain(hooks::list_launcher_names())
}

/// Creates the shims in the recorder's `directory`, and puts them first on the `PATH` of `context`.
pub fn install_shims(directory: &Path, context: &mut SpawnContext) -> Result<()> {
    // Without `PATH`, a shell uses a default that a new value would replace.
    if let Some(value) = get_variable(context, "PATH") {
        let mut search_path = SearchPath::parse(&value);
        search_path.prepend_shims(directory, list_shim_names())?;
        context.env.push(("PATH", Some(search_path.format()?)));
    }
    Ok(())
}

/// Returns the name of the shim through which this process was started, if any.
pub fn find_shim_name() -> Option<&'static str> {
    let program = PathBuf::from(env::args_os().next()?);
    list_shim_names().find(|name| program.ends_with(name))
}

/// Runs this process as the shim `name`.
pub async fn run_shim(name: &str) -> ExitCode {
    run_program(name).await.unwrap_or_else(|error| {
        eprintln!("tickoff: cannot run {name}: {error:#}");
        ExitCode::from(NOT_FOUND_EXIT_CODE)
    })
}

async fn run_program(name: &str) -> Result<ExitCode> {
    let search_path = SearchPath::parse(&env::var_os("PATH").unwrap_or_default());
    let program = search_path.find_program(name).context("the program is not on PATH")?;
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let record_directory = env::var_os(DIRECTORY_VARIABLE).map(PathBuf::from);

    // Cargo's build scripts and Go's test cache depend on `PATH`, so they get the original value.
    // A version manager searches `PATH` for the system's program, and would find the shim again.
    let mut command = Command::new(program);
    command.env("PATH", search_path.without_shims().format()?);
    if let Some(directory) = &record_directory {
        hooks::restore_hook(name, &arguments, directory, command.as_std_mut());
    }
    let invocation = record_directory
        .filter(|_| matches!(name, "cargo" | "go"))
        .and_then(|directory| Invocation::load(&mut command, &arguments, directory));
    let exit_code = match (name, invocation) {
        ("cargo", Some(invocation)) => cargo::run_tests(invocation).await?,
        ("go", Some(invocation)) => go::run_tests(invocation).await?,
        _ => None,
    };
    exit_code.ok_or_else(|| command.args(arguments).as_std_mut().exec().into())
}
