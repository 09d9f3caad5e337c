//! Errors and warnings that tell the user what to do next.

use std::fmt::{self, Display};

const HINT_PREFIX: &str = "\nhint: ";

/// A message for the user, with hints on how to fix the problem.
///
/// The `Display` implementation is the only code that renders hints. In an [`anyhow::Error`], a
/// diagnostic is the root cause, so `{error:#}` prints the context, the message and then the hints.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    pub hints: Vec<String>,
}

impl Diagnostic {
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), hints: Vec::new() }
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl Display) -> Self {
        self.hints.push(hint.to_string());
        self
    }

    #[must_use]
    pub fn with_hints(self, hints: impl IntoIterator<Item = impl Display>) -> Self {
        hints.into_iter().fold(self, Self::with_hint)
    }
}

impl Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)?;
        for hint in &self.hints {
            write!(formatter, "{HINT_PREFIX}{hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Diagnostic {}

impl From<Diagnostic> for String {
    fn from(diagnostic: Diagnostic) -> Self {
        diagnostic.to_string()
    }
}

/// Returns an error that holds a [`Diagnostic`] with `message` and `hint`.
pub fn error_with_hint(message: impl Display, hint: impl Display) -> anyhow::Error {
    Diagnostic::new(message).with_hint(hint).into()
}

/// Renders a [`Diagnostic`] with `message` and `hint`, for a warning or a stored reason.
pub fn format_with_hint(message: impl Display, hint: impl Display) -> String {
    Diagnostic::new(message).with_hint(hint).to_string()
}

/// Returns `text`, which may end with a rendered [`Diagnostic`], without the hints of that.
pub fn strip_hints(text: &str) -> &str {
    text.split_once(HINT_PREFIX).map_or(text, |(message, _)| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_with_context_keeps_its_type_and_its_hints() {
        let diagnostic = Diagnostic::new("not found").with_hints(["create it", "or pass --plan"]);
        let error = anyhow::Error::new(diagnostic.clone()).context("cannot read PLAN.md");
        assert_eq!(
            format!("{error:#}"),
            "cannot read PLAN.md: not found\nhint: create it\nhint: or pass --plan"
        );
        assert_eq!(error.downcast_ref(), Some(&diagnostic));
    }
}
