//! Runs the real program as a child, and passes on its signals, its output and its exit status.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use tickoff_sys::process::{CancelReason, CancelSignals};

/// A longer line is passed to the filter in parts.
const MAX_LINE_BYTES: usize = 1024 * 1024;
const CHUNK_BYTES: usize = 64 * 1024;

/// Parses a runner's output, and decides what the log shows of it.
pub trait OutputFilter {
    /// Appends the text to show for `line`, which includes its line feed, to `log`.
    fn filter_line(&mut self, line: &[u8], log: &mut Vec<u8>);

    /// Appends any text that is still buffered when the output ends to `log`.
    fn flush(&mut self, _log: &mut Vec<u8>) {}
}

#[derive(PartialEq)]
pub enum CapturedStreams {
    Stdout,
    /// Both streams share one pipe, which preserves their order.
    StdoutAndStderr,
}

/// Returns whether stdout and stderr are the same file, as they are for a check's log. If they
/// differ, another program probably parses the output, so a shim must not alter it.
pub fn has_combined_output() -> bool {
    let identify_file = |descriptor: BorrowedFd| {
        rustix::fs::fstat(descriptor).ok().map(|status| (status.st_dev, status.st_ino))
    };
    identify_file(io::stdout().as_fd()) == identify_file(io::stderr().as_fd())
}

/// Runs `command` with the shim's own streams.
pub async fn run_unfiltered(command: &mut Command) -> Result<ExitStatus> {
    wait_and_forward_signals(command.spawn()?).await
}

/// Runs `command`, and writes what `filter` makes of its `streams` to stdout.
pub async fn run_filtered(
    command: &mut Command,
    streams: CapturedStreams,
    filter: &mut impl OutputFilter,
) -> Result<ExitStatus> {
    // The write end stays open in `command`, so the reads below never reach the end of the file.
    let (reader, writer) = io::pipe()?;
    if streams == CapturedStreams::StdoutAndStderr {
        command.stderr(writer.try_clone()?);
    }
    let child = command.stdout(writer).spawn()?;
    let mut receiver = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
    let mut pump = OutputPump { filter, line: Vec::new() };
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut exit = std::pin::pin!(wait_and_forward_signals(child));
    let status = loop {
        tokio::select! {
            status = &mut exit => break status?,
            byte_count = receiver.read(&mut chunk) => pump.push_chunk(&chunk[..byte_count?]),
        }
    };

    // A process that a test has left running may still write, so only the buffered bytes are read.
    let reader = io::PipeReader::from(receiver.into_blocking_fd()?);
    let buffered_byte_count = rustix::io::ioctl_fionread(&reader)?;
    chunk.clear();
    reader.take(buffered_byte_count).read_to_end(&mut chunk)?;
    pump.push_chunk(&chunk);
    pump.finish();
    Ok(status)
}

/// Returns the exit code of `status`, or terminates this process with its signal.
pub fn propagate_status(status: ExitStatus) -> Result<ExitCode> {
    if let Some(signal) = status.signal() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}

/// Waits for `child`. The signal handlers are installed after its start, so that it inherits
/// ignored signals.
async fn wait_and_forward_signals(mut child: Child) -> Result<ExitStatus> {
    let mut signals = CancelSignals::listen()?;
    loop {
        let signal = tokio::select! {
            status = child.wait() => return Ok(status?),
            reason = signals.recv() => match reason {
                CancelReason::Interrupt | CancelReason::Internal => Signal::INT,
                CancelReason::Terminate => Signal::TERM,
                CancelReason::Hangup => Signal::HUP,
            },
        };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(pid, signal)?;
        }
    }
}

struct OutputPump<'a, F> {
    filter: &'a mut F,
    line: Vec<u8>,
}

impl<F: OutputFilter> OutputPump<'_, F> {
    fn push_chunk(&mut self, chunk: &[u8]) {
        let mut log = Vec::new();
        for segment in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(segment);
            if segment.ends_with(b"\n") || self.line.len() >= MAX_LINE_BYTES {
                self.filter.filter_line(&self.line, &mut log);
                self.line.clear();
            }
        }
        write_log(&log);
    }

    fn finish(self) {
        let mut log = Vec::new();
        if !self.line.is_empty() {
            self.filter.filter_line(&self.line, &mut log);
        }
        self.filter.flush(&mut log);
        write_log(&log);
    }
}

/// Errors are ignored, because the results are needed even if nothing reads the log any more.
fn write_log(text: &[u8]) {
    let mut stdout = io::stdout().lock();
    _ = stdout.write_all(text).and_then(|()| stdout.flush());
}
