//! `--detach`: runs the command in a child process, which leaves the terminal's session once the run
//! has started. Until then, the child's errors reach the user.

use std::ffi::OsString;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::Result;
use rustix::stdio;
use tickoff_util::program::{PROGRAM_COMMAND_VARIABLE, get_program_command};

/// The first argument of the child process. The user's arguments follow it.
pub const SUBCOMMAND: &str = "__detached";

pub struct ProcessArgs {
    /// The user's arguments, without the program name.
    pub arguments: Vec<OsString>,
    /// Whether this process is the child that [`spawn_detached`] has started.
    pub is_detached: bool,
}

/// Returns 0 once the child's run has started, or the child's exit code if it exits before that.
pub fn spawn_detached(process_args: &ProcessArgs) -> Result<u8> {
    let (mut parent_socket, child_socket) = UnixStream::pair()?;
    let mut child = Command::new(std::env::current_exe()?)
        .arg(SUBCOMMAND)
        .args(&process_args.arguments)
        .env(PROGRAM_COMMAND_VARIABLE, get_program_command())
        .stdin(OwnedFd::from(child_socket))
        .spawn()?;
    tracing::debug!(pid = child.id(), "started the detached process");
    if parent_socket.read(&mut [0])? > 0 {
        return Ok(0);
    }
    Ok(child.wait()?.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
}

/// Starts a new session, and lets the parent exit. Also closes the inherited standard streams,
/// because the parent's caller may be waiting for their end of file.
pub fn release_parent() -> Result<()> {
    let null_device = fs_err::File::options().read(true).write(true).open("/dev/null")?;
    rustix::process::setsid()?;
    stdio::dup2_stdout(null_device.file())?;
    stdio::dup2_stderr(null_device.file())?;
    // Standard input is the socket on which the parent is waiting.
    rustix::io::write(stdio::stdin(), b".")?;
    Ok(stdio::dup2_stdin(null_device.file())?)
}
