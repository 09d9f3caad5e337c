//! The tickoff command line: it parses arguments, resolves the configuration, connects the other
//! crates, and prints results. `docs/architecture.md` follows one task through the crates. This
//! library serves the binary, and has no stable interface.

mod args;
mod cli;
mod commands;
mod config;
mod continuation;
mod detach;
mod dispatch;
mod fleet;
mod launch;
mod launcher;
mod logging;
mod signals;

use std::process::ExitCode;

use anyhow::Result;
use tickoff_engine::status::controller::LimitError;

/// The exit code for invalid usage or input. No agent has started.
const USAGE_ERROR_EXIT_CODE: u8 = 2;

pub fn main() -> ExitCode {
    run_on_local_runtime().unwrap_or_else(|error| {
        tickoff_ui::terminal::print_error(&error);
        let is_limit_reached = error.is::<LimitError>();
        ExitCode::from(if is_limit_reached { LimitError::EXIT_CODE } else { USAGE_ERROR_EXIT_CODE })
    })
}

/// Raises a low soft limit. The default of macOS is 256, and each running task holds pipes, logs and locks.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// The default of Linux, and the most that select(2) supports.
    const MIN_OPEN_FILE_LIMIT: u64 = 1024;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < MIN_OPEN_FILE_LIMIT) {
        let current = Some(
            limit.maximum.map_or(MIN_OPEN_FILE_LIMIT, |maximum| maximum.min(MIN_OPEN_FILE_LIMIT)),
        );
        _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

fn run_on_local_runtime() -> Result<ExitCode> {
    // One thread suffices, because the work is waiting for processes. It is also required: a
    // supervisor gets its parent-death signal when the thread that spawned it exits.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Ok(path) = std::env::current_exe() {
        tickoff_runners::register_executable(path);
    }
    if let Some(name) = tickoff_runners::find_shim_name() {
        return Ok(runtime.block_on(tickoff_runners::run_shim(name)));
    }
    raise_open_file_limit();
    let arguments = std::env::args_os().skip(1).collect();
    let result = tokio::task::LocalSet::new().block_on(&runtime, dispatch::run_process(arguments));
    // A blocking wait for another runner's lock cannot be cancelled, so it must not delay the exit.
    runtime.shutdown_background();
    result
}
