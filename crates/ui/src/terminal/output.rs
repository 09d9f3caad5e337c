//! Writes to standard output and standard error. A write error, such as a closed pipe, is not fatal.

use std::io::{self, BufWriter, Write};

use anstream::AutoStream;
use tickoff_engine::ops::finding::{Finding, Severity};
use tickoff_util::program::qualify_commands;
use tracing::debug;

use super::style::{
    ERROR, SUCCESS, WARNING, apply_style, format_labeled_line, indent_continuation,
};

/// Writes a message to standard output, with its commands as the user has to type them.
pub fn print(text: &str) {
    print_document(&qualify_commands(text));
}

/// Writes `text`, such as a plan or a diff, to standard output, without colour for a pipe or `NO_COLOR`.
pub fn print_document(text: &str) {
    // Stripping colours directly on the stream would take one system call for each line.
    let choice = AutoStream::choice(&io::stdout());
    let mut buffer = AutoStream::new(Vec::with_capacity(text.len()), choice);
    log_write_error(buffer.write_all(text.as_bytes()));
    print_bytes(&buffer.into_inner());
}

/// Writes `bytes` to standard output unchanged.
pub(super) fn print_bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    log_write_error(stdout.write_all(bytes).and_then(|()| stdout.flush()));
}

/// Writes `value` to standard output as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) {
    let mut writer = BufWriter::new(io::stdout().lock());
    let result = serde_json::to_writer(&mut writer, value).map_err(io::Error::from);
    log_write_error(result.and_then(|()| writeln!(writer)));
}

/// Writes `text` to standard error, which keeps it out of a command's result.
pub fn print_stderr(text: &str) {
    // A failure is not logged, because the log goes to the same stream.
    _ = anstream::stderr().write_all(qualify_commands(text).as_bytes());
}

/// Writes `error` with its causes and hints to standard error.
pub fn print_error(error: &anyhow::Error) {
    print_stderr(&format_labeled_line(ERROR, "error:", &format!("{error:#}"), 1));
}

/// Prints one line of the output of `doctor` or `clean`.
pub fn print_finding(finding: &Finding) {
    let Finding { severity, category, message } = finding;
    let (style, label) = match severity {
        Severity::Ok => (SUCCESS, "ok"),
        Severity::Warning => (WARNING, "note"),
        Severity::Error => (ERROR, "FAIL"),
    };
    let heading = format!("{} {category:<11}", apply_style(style, &format!("{label:>4}")));
    print(&format!("{heading} {}\n", indent_continuation(message, 17)));
}

fn log_write_error(result: io::Result<()>) {
    if let Err(error) = result {
        debug!(%error, "cannot write to standard output");
    }
}
