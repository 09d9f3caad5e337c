//! Shares the user's terminal with a command, and restores its settings afterwards.
//!
//! The command gets the terminal as its standard streams, but not as its controlling terminal. It is
//! therefore supervised like any other command, and reads the keyboard directly.

use std::io::{Write, stdin};
use std::os::fd::AsFd;
use std::process::Stdio;

use anyhow::Result;
use rustix::termios::{self, OptionalActions, Termios};

use tickoff_util::diagnostic::error_with_hint;

/// Disables what a full-screen program enables: the alternate screen, mouse and focus reports,
/// bracketed paste, extended keys, a hidden cursor and colours.
const RESET_SEQUENCE: &str = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<u\x1b[>4m\x1b[?25h\x1b[0m\n";

/// Fails unless tickoff is in the terminal's foreground process group. In the background, a command
/// would read the keystrokes that are intended for the shell.
pub fn require_foreground() -> Result<()> {
    if termios::tcgetpgrp(stdin()) == Ok(rustix::process::getpgrp()) {
        return Ok(());
    }
    Err(error_with_hint(
        "-i needs a terminal on standard input, with tickoff in its foreground",
        "start tickoff from a terminal, without `&` or `<`, or omit -i",
    ))
}

/// Returns tickoff's standard input as a stream for a command.
pub fn duplicate_stdin() -> Result<Stdio> {
    Ok(stdin().as_fd().try_clone_to_owned()?.into())
}

/// The saved terminal settings, which are restored on drop.
pub(super) struct SavedTermios(Termios);

impl SavedTermios {
    pub fn from_stdin() -> Option<Self> {
        termios::tcgetattr(stdin()).ok().map(Self)
    }
}

impl Drop for SavedTermios {
    fn drop(&mut self) {
        let is_left_raw = termios::tcgetattr(stdin())
            .is_ok_and(|current| current.local_modes != self.0.local_modes);
        _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
        if is_left_raw {
            _ = std::io::stdout().write_all(RESET_SEQUENCE.as_bytes());
        }
    }
}
