//! One line of the output of `tickoff doctor` or `tickoff clean`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Ok,
    Warning,
    Error,
}

pub struct Finding {
    pub severity: Severity,
    /// A one-word label, such as `check` or `removed`.
    pub category: &'static str,
    pub message: String,
}

/// Receives each finding at once, because a later step can be slow or can fail.
pub type FindingSink = fn(&Finding);

impl Finding {
    pub fn ok(category: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Ok, category, message: message.into() }
    }

    pub fn warning(category: &'static str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, category, message: message.into() }
    }

    pub fn error(category: &'static str, error: &anyhow::Error) -> Self {
        Self { severity: Severity::Error, category, message: format!("{error:#}") }
    }
}
