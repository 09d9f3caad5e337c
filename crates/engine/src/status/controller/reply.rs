//! The result of a control command, which can take effect although its run does not continue.

use std::fmt::{self, Display};

/// The message with which a run that has reached a limit refuses to continue.
#[derive(Debug)]
pub struct LimitError(pub String);

impl LimitError {
    /// The exit code of `tickoff continue` for this error, by which its parent process recognizes it.
    pub const EXIT_CODE: u8 = 4;
}

impl Display for LimitError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for LimitError {}

/// The reply to a command that has taken effect.
#[derive(Debug)]
pub struct CommandReply {
    pub text: String,
    /// Whether `text` ends with the [`LimitError`] of the run that was to act on the command.
    pub is_limit_reached: bool,
}

impl CommandReply {
    /// Appends the result of the attempt to continue the run.
    pub(super) fn with_continuation(self, result: anyhow::Result<String>) -> Self {
        let is_limit_reached = result.as_ref().is_err_and(|error| error.is::<LimitError>());
        let continuation = result.unwrap_or_else(|error| format!("{error:#}"));
        Self { text: format!("{}\n{continuation}", self.text), is_limit_reached }
    }
}

impl From<String> for CommandReply {
    fn from(text: String) -> Self {
        Self { text, is_limit_reached: false }
    }
}
