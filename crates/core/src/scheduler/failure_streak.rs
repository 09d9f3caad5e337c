//! Detects consecutive tasks that fail with the same error, which would also fail later tasks.

use crate::outcome::IncompleteReason;
use crate::plan::TaskKey;

const MAX_IDENTICAL_FAILURES: usize = 3;

/// Consecutive failures that have the same [`FailureKey`].
#[derive(Debug, Default)]
pub struct FailureStreak {
    pub tasks: Vec<TaskKey>,
    /// The message of the last failure.
    pub message: String,
    key: Option<FailureKey>,
}

/// The identity of a failure. Its cause alone is too coarse, because unrelated tasks also fail their
/// checks, and only the free text of an agent or a command tells them apart.
#[derive(Debug, PartialEq)]
struct FailureKey {
    cause: IncompleteReason,
    /// The message without its digits, which hold process ids, durations and log file numbers.
    text: String,
}

impl FailureStreak {
    /// Returns whether the streak is long enough to halt the run. It then no longer changes.
    pub(super) fn has_reached_limit(&self) -> bool {
        self.tasks.len() >= MAX_IDENTICAL_FAILURES
    }

    pub(super) fn record_failure(
        &mut self,
        task: &TaskKey,
        cause: IncompleteReason,
        message: &str,
    ) {
        let is_failure = matches!(
            cause,
            IncompleteReason::Blocked | IncompleteReason::Failed | IncompleteReason::TimedOut
        );
        if !is_failure || self.has_reached_limit() {
            return;
        }
        let key =
            Some(FailureKey { cause, text: message.replace(|c: char| c.is_ascii_digit(), "") });
        if key != self.key {
            self.key = key;
            self.tasks.clear();
        }
        self.tasks.push(task.clone());
        self.message = message.to_owned();
    }

    pub(super) fn record_landing(&mut self) {
        if !self.has_reached_limit() {
            *self = Self::default();
        }
    }
}
