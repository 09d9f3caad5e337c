//! The decision to stop work that has not landed.

use crate::outcome::{IncompleteReason, TaskResult};
use tickoff_util::text::truncate_middle;

const MAX_QUOTE_BYTES: usize = 1_200;

/// Why a task, a query or a loop iteration stops without success.
#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    pub cause: IncompleteReason,
    /// The explanation for the user. It can be empty.
    pub reason: String,
}

impl Termination {
    pub fn new(cause: IncompleteReason, reason: impl Into<String>) -> Self {
        Self { cause, reason: reason.into() }
    }

    pub fn blocked(reason: impl Into<String>) -> Self {
        Self::new(IncompleteReason::Blocked, reason)
    }

    pub fn interrupted() -> Self {
        Self::new(IncompleteReason::Interrupted, "")
    }

    /// Returns the result of a task that has started on the work of `parent_names`.
    pub(super) fn parent_abandoned(parent_names: &str) -> Self {
        let reason = format!("it started on the work of {parent_names}, which has not landed");
        Self::new(IncompleteReason::Deferred, reason)
    }

    /// Returns a `Blocked` termination whose reason is `headline` and a quotation of `text`.
    pub(super) fn blocked_with_quote(headline: &str, text: &str) -> Self {
        let quote: String = truncate_middle(text, MAX_QUOTE_BYTES)
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(|line| format!("\n| {line}"))
            .collect();
        Self::blocked(format!("{headline}{quote}"))
    }
}

impl From<Termination> for TaskResult {
    fn from(Termination { cause, reason }: Termination) -> Self {
        Self::Open { cause, reason }
    }
}
