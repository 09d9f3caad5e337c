//! Reads and writes the pipes of an agent process, line by line.

use std::io::Write;
use std::time::Duration;

use tickoff_sys::process::LineSplitter;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::debug;

/// The length at which a line is truncated for the parser. Only tool output is longer, and the log
/// still receives all of it.
pub const MAX_LINE_BYTES: usize = 4 << 20;
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Supplies the output lines of an agent whose standard output is a terminal.
pub trait LineSource {
    /// Calls `on_line` for each line that has arrived since the last call.
    fn poll(&mut self, on_line: &mut dyn FnMut(&[u8]));
}

pub enum PipeEvent<'a> {
    /// A complete line, without its line feed.
    Line(&'a [u8]),
    /// Some bytes were read. They may be only part of a line.
    Activity,
}

/// Copies `stream` to `log` until it ends, and reports its lines to `on_event`.
pub async fn read_lines(
    stream: Option<impl AsyncRead + Unpin>,
    mut log: impl Write,
    mut on_event: impl FnMut(PipeEvent),
) {
    let Some(mut stream) = stream else { return };
    let mut splitter = LineSplitter::new(MAX_LINE_BYTES);
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        let chunk = &buffer[..length];
        // A failure to write the log must not terminate the agent.
        if let Err(error) = log.write_all(chunk) {
            debug!(%error, "cannot write the agent log");
        }
        splitter.push_chunk(chunk, |line| on_event(PipeEvent::Line(line)));
        on_event(PipeEvent::Activity);
    }
    splitter.finish(|line| on_event(PipeEvent::Line(line)));
}

/// Writes `messages` to `stdin`, then closes it.
pub async fn write_messages(stdin: Option<ChildStdin>, mut messages: UnboundedReceiver<String>) {
    let Some(mut stdin) = stdin else { return };
    while let Some(message) = messages.recv().await {
        // An agent need not read its input.
        if let Err(error) = stdin.write_all(message.as_bytes()).await {
            debug!(%error, "cannot write to the agent's standard input");
        }
    }
}

/// Polls `line_source` forever. Returns immediately if it is `None`.
pub async fn poll_lines(
    line_source: Option<&mut Box<dyn LineSource>>,
    mut on_line: impl FnMut(&[u8]),
) {
    let Some(line_source) = line_source else { return };
    loop {
        line_source.poll(&mut on_line);
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
