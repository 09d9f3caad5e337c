//! Queries the user's toolchains for their configuration.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `argv` in `directory` and returns its standard output, or `None` on failure or timeout.
pub async fn query_tool(argv: &[&str], directory: &Path) -> Option<Vec<u8>> {
    let (program, arguments) = argv.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(directory).stdin(Stdio::null()).kill_on_drop(true);
    match tokio::time::timeout(QUERY_TIMEOUT, command.output()).await {
        Ok(Ok(output)) if output.status.success() => return Some(output.stdout),
        Ok(Ok(output)) => tracing::debug!(?argv, status = %output.status, "toolchain query failed"),
        Ok(Err(error)) => tracing::debug!(?argv, %error, "toolchain query did not start"),
        Err(_) => tracing::debug!(?argv, "toolchain query timed out"),
    }
    None
}
